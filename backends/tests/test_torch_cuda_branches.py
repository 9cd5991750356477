"""What the torch backend does only on CUDA, with tensors that have a device and no data."""

import contextlib
import threading

import pytest

torch = pytest.importorskip("torch")

from torch._subclasses import FakeTensorMode  # noqa: E402

import trivet as tv  # noqa: E402
from trivet_torch import streams, waiting  # noqa: E402
from trivet_torch.backend import TorchBackend  # noqa: E402
from trivet_torch.nn import cuda_attention, normalization  # noqa: E402
from trivet_torch.transfer import GpuExport  # noqa: E402


def meta(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="meta")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_changes_no_dtype(dtype):
    registered = torch._C._dispatch_get_registrations_for_dispatch_key("AutocastCUDA")
    cast = {name.removeprefix("aten::").partition(".")[0] for name in registered}
    with FakeTensorMode():
        backend, x = TorchBackend("cuda:0"), torch.empty((2, 2), dtype=dtype, device="cuda:0")
        natives = {name: getattr(backend, name, None) for name in cast} | backend.overrides
        calls = {name: (x,) for name in cast if callable(getattr(torch.Tensor, name + "_", None))}
        calls |= {"pow": (x, x), "atan2": (x, x), "trace": (x, 0)}
        del calls["cumsum"], calls["cumprod"]  # which get float32
        torch.set_autocast_enabled("cuda", True)
        try:
            assert torch.exp(x).dtype is torch.float32
            dtypes = {n: natives[n](*args).dtype for n, args in calls.items() if natives[n]}
        finally:
            torch.set_autocast_enabled("cuda", False)
    assert len(dtypes) > 10
    assert dtypes == dict.fromkeys(dtypes, dtype)


@pytest.mark.parametrize(
    ("shape", "dtype", "wants_weight", "is_native"),
    [
        ((2**16, 2, 3), torch.float16, False, True),
        ((2**16 + 1, 6), torch.float32, True, True),
        ((2**16 + 1, 2, 3), torch.float32, True, False),
        ((2**16 + 1, 6), torch.float32, False, False),
        ((2**16 + 1, 6), torch.float16, True, False),
    ],
)
def test_layer_norm_backward_over_many_rows(shape, dtype, wants_weight, is_native):
    x, weight = meta(*shape, dtype=dtype), meta(*shape[1:], dtype=dtype)
    statistic = meta(shape[0], *[1] * weight.ndim)
    shapes = shape, shape[1:] if wants_weight else None, shape[1:]
    result = normalization.OVERRIDES["layer_norm_backward"](
        x, shapes, x, weight, tuple(range(1, x.ndim)), 1e-5, statistic, statistic
    )
    assert (result is not NotImplemented) == is_native


def test_attention_offsets_fit_32_bits(monkeypatch):
    monkeypatch.setattr(cuda_attention, "_has_kernels", lambda device: True)
    x = meta(1, 1, 70_000, 8)
    assert [cuda_attention.takes(x, x, x, terms, False) for terms in (False, True)] == [True, False]
    far_apart = meta(1, 1, 70_000, 2**15)[..., :8]
    assert cuda_attention._operand(far_apart, 1).is_contiguous()


def test_an_export_makes_its_device_the_current_one(monkeypatch):
    entered = []
    monkeypatch.setattr(torch.cuda, "device", lambda d: contextlib.nullcontext(entered.append(d)))
    x = torch.arange(3)
    assert torch.from_dlpack(GpuExport(x)).data_ptr() == x.data_ptr()
    assert entered == [x.device]


def test_a_users_graph_shares_no_filled_scalar_with_other_work(monkeypatch):
    backend = TorchBackend("cpu")
    backend._is_cpu, backend.device = False, torch.device("meta")
    two = backend.scalar(2.0, tv.float32)
    with monkeypatch.context() as patch:
        patch.setattr(streams, "is_capturing", lambda device: True)
        first = backend._resident(two)
        assert backend._resident(two) is not first
    outside = backend._resident(two)
    assert backend._resident(two) is outside is not first


def test_a_wait_is_put_off_during_a_capture(monkeypatch):
    device, waits = torch.device("cuda:0"), []
    monkeypatch.setattr(torch.cuda, "synchronize", waits.append)
    other = threading.Thread(target=waiting.wait_for, args=[device])
    with waiting.no_waits(device):
        other.start()
        other.join(0.05)
        assert not waits
    other.join()
    assert waits == [device]
