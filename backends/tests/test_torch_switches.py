"""No call leaves one of torch's precision switches changed, or following another than before.

Each test runs in a forked child, since torch cannot give cuDNN's switch its initial state again.
"""

import itertools
import multiprocessing
import os
import threading
import traceback

import pytest

import trivet as tv

torch = pytest.importorskip("torch")

from trivet_torch import precision  # noqa: E402
from trivet_torch.nn import layers  # noqa: E402

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]

read, write = torch._C._get_fp32_precision_getter, torch._C._set_fp32_precision_setter
WIDE = ("generic", "all"), ("cuda", "all"), ("mkldnn", "all")
NARROW = list(itertools.product(("cuda", "mkldnn"), ("matmul", "conv", "rnn")))
OLDER_READERS = (
    torch.get_float32_matmul_precision,
    lambda: torch.backends.cuda.matmul.allow_tf32,
    lambda: torch.backends.cudnn.allow_tf32,
    lambda: (torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic),
)
SETTINGS = {
    "untouched": lambda: None,
    "old high": lambda: torch.set_float32_matmul_precision("high"),
    "old medium": lambda: torch.set_float32_matmul_precision("medium"),
    "old cudnn": lambda: setattr(torch.backends.cudnn, "allow_tf32", True),
    "benchmark": lambda: setattr(torch.backends.cudnn, "benchmark", True),
    "widest": lambda: write("generic", "all", "tf32"),
    "widest bf16": lambda: write("generic", "all", "bf16"),
    "libraries": lambda: [write(*switch, "tf32") for switch in WIDE[1:]],
    "wide ones": lambda: [write(*switch, "tf32") for switch in WIDE],
    "every one": lambda: [write(*switch, "tf32") for switch in (*WIDE, *NARROW)],
    "against the widest": lambda: [write(*WIDE[0], "ieee"), *[write(*s, "tf32") for s in NARROW]],
}
ON_GPU = torch.empty(0, device="meta")


def in_child(function):
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def run():
        try:
            sender.send((function(), None))
        except BaseException:
            sender.send((None, traceback.format_exc()))

    child = multiprocessing.get_context("fork").Process(target=run, daemon=True)
    child.start()
    sender.close()
    result, error = receiver.recv()
    child.join()
    assert error is None, error
    return result


def readings():
    found = [read(*switch) for switch in (*WIDE, *NARROW)]
    for reader in OLDER_READERS:
        try:
            found.append(reader())
        except RuntimeError:  # torch's answer when the two interfaces disagree
            found.append("mixed")
    return found


def behaviour():
    """What the switches read now, and after each later change of a wide one."""
    found = [readings()]
    for switch, value in itertools.product(WIDE, ("ieee", "tf32", "none")):
        write(*switch, value)
        found.append(readings())
    return found


def assert_full(library):
    assert {read(library, "matmul"), read(library, "conv")} <= {"none", "ieee"}


def products_and_convolutions():
    x = tv.ones((1, 1, 2, 2), dtype=tv.float32, device="torch:cpu")
    gradient = tv.grad(lambda w: tv.sum(tv.nn.conv2d(x, w) * (w @ x)))(x)
    assert gradient.tolist() == [[[[16, 16], [16, 16]]]]
    for library, like in (("mkldnn", torch.empty(0)), ("cuda", ON_GPU)):
        with precision.of_convolutions(like), precision.of_products(like):
            assert_full(library)


@pytest.mark.parametrize("setting", SETTINGS.values(), ids=SETTINGS)
def test_the_switches_behave_as_if_trivet_had_not_run(setting):
    expected = in_child(lambda: (setting(), behaviour())[-1])
    assert in_child(lambda: (setting(), products_and_convolutions(), behaviour())[-1]) == expected


def test_a_product_stays_exact_when_another_thread_s_convolution_ends():
    def scenario():
        write("cuda", "all", "tf32")
        before, convolution = readings(), precision.of_convolutions(ON_GPU)
        convolution.__enter__()
        with precision.of_products(ON_GPU):
            other = threading.Thread(target=convolution.__exit__)
            other.start()
            other.join()
            assert_full("cuda")
        assert readings() == before

    in_child(scenario)


@pytest.mark.parametrize("chosen", ["highest", "medium"])
def test_a_choice_made_during_a_product_stands(chosen):
    def scenario():
        torch.set_float32_matmul_precision("high")
        with precision.of_products(ON_GPU), precision.of_products(torch.empty(0)):
            torch.set_float32_matmul_precision(chosen)
        return readings()

    expected = in_child(lambda: (torch.set_float32_matmul_precision(chosen), readings())[-1])
    assert in_child(scenario) == expected


def test_a_child_forked_during_a_convolution_has_the_user_s_switches():
    before = readings()
    with precision.of_convolutions(ON_GPU):
        assert in_child(readings) == before != readings()


def test_a_forward_convolution_on_a_gpu_touches_no_switch(monkeypatch):
    convolve, seen = torch._convolution, []

    def spy(*args, **flags):
        seen.append((readings(), flags["allow_tf32"], flags["deterministic"], flags["benchmark"]))
        return convolve(*args, **flags)

    monkeypatch.setattr(torch, "_convolution", spy)
    x, weight, bias = torch.rand(2, 4, 9, 8), torch.rand(6, 2, 3, 2), torch.rand(6)
    settings = (2, 1), (1, 0), (1, 3), 2
    result = layers._convolve_on_gpu(x, weight, bias, *settings[:3], False, (0, 0), settings[3])
    assert torch.equal(result, torch.conv2d(x, weight, bias, *settings))
    assert seen == [(readings(), False, True, False)]
