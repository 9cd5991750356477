"""What the conformance suite cannot reach: missing capabilities, and einsum's many forms."""

import random

import numpy as np
import pytest

import trivet as tv


def test_a_missing_capability_names_the_device_the_call_and_the_dtype(monkeypatch):
    x = tv.eye(2, dtype=tv.float32)
    monkeypatch.setattr(x.device.backend, "overrides", {})
    with pytest.raises(tv.UnsupportedError, match=r"pinv: numpy:cpu .* linalg_svd on float32"):
        tv.linalg.pinv(x)
    with pytest.raises(tv.UnsupportedError, match=r"ihfft: numpy:cpu .* fft_rfftn on float32"):
        tv.fft.ihfft(x)
    assert tv.linalg.matrix_norm(x * 3, ord=1).item() == 3


def test_a_failure_to_converge_has_trivets_text(monkeypatch):
    def diverge(*_):
        raise np.linalg.LinAlgError("the library's own text")

    x = tv.eye(2)
    monkeypatch.setattr(x.device.backend, "overrides", {"linalg_eigh": diverge})
    with pytest.raises(tv.linalg.LinAlgError, match=r"^eigh: the iteration did not converge$"):
        tv.linalg.eigh(x)


def test_random_einsums_agree_with_numpy():
    choose, rng = random.Random(0), np.random.default_rng(0)
    for _ in range(500):
        sizes = {label: choose.choice([1, 2, 2, 3, 4]) for label in "abcdeF"}
        texts, arrays = [], []
        for _ in range(choose.randint(1, 4)):
            labels = choose.choices(list(sizes), k=choose.randint(0, 4))
            own = {label: choose.choice([size, size, size, 1]) for label, size in sizes.items()}
            batch = choose.choice([None, None, (), (2,), (3, 1), (3, 2)])
            texts.append(("" if batch is None else "...") + "".join(labels))
            arrays.append(rng.integers(-3, 4, (*(batch or ()), *map(own.get, labels))))
        used = sorted(set("".join(texts)) - {"."})
        output = "".join(choose.sample(used, choose.randint(0, len(used))))
        subscripts = ",".join(texts) + choose.choice(["", f"->{output}...", f"->...{output}"])
        result = tv.einsum(subscripts, *map(tv.asarray, arrays)).numpy()
        np.testing.assert_array_equal(
            result, np.einsum(subscripts, *arrays), subscripts, strict=True
        )
