"""A user's `torch.autocast` block changes nothing that trivet computes."""

import pytest

import trivet as tv
from trivet_conformance import Outcome, generate, run_case

torch = pytest.importorskip("torch")

from torch.overrides import TorchFunctionMode  # noqa: E402

CHANGED_BY_AUTOCAST = {
    name.removeprefix("aten::").partition(".")[0]
    for key in ("AutocastCPU", "AutocastCUDA")
    for name in torch._C._dispatch_get_registrations_for_dispatch_key(key)
}


class Exposed(TorchFunctionMode):
    """The names of torch's calls that were made while autocast was on."""

    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if torch.is_autocast_enabled("cpu"):
            self.names.add(function.__name__)
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("on_host", [True, False])
def test_no_function_makes_a_call_that_autocast_changes(monkeypatch, on_host):
    native = [case for case in generate("torch:cpu") if case.overrides and not case.warm]
    last_of_each = {(case.id.split("/")[1], "/float16" in case.id): case for case in native}
    with tv.use_backend("torch:cpu") as device:
        monkeypatch.setattr(device.backend, "on_host", on_host)
    cases = last_of_each.values()
    with torch.autocast("cpu"), Exposed() as exposed:
        failed = [case for case in cases if run_case(case, device).outcome is Outcome.FAILED]
    assert "add" in exposed.names
    assert not exposed.names & CHANGED_BY_AUTOCAST
    # A few cases demand what only a real host gives, such as an index error at the call.
    assert not [case.id for case in failed if run_case(case, device).outcome is not Outcome.FAILED]


def program(x):
    half = tv.astype(x, tv.float16)
    layer = tv.nn.linear(x, x, x[0])
    return tv.linalg.pinv(x), tv.concat([half, half]), tv.linalg.trace(half), x @ x, layer


@pytest.mark.parametrize("device", ["torch:cpu", "triton:cpu"])
@pytest.mark.parametrize("compiled", [False, True])
def test_warm_and_compiled_calls_give_the_same_bits_inside(device, compiled):
    pytest.importorskip(device.partition(":")[0])

    def bits():
        return [(y.numpy().dtype, y.tolist()) for y in function(x)]

    function = tv.compile(program) if compiled else program
    x = tv.asarray([[1.001, 2.003], [3.007, 5.011]], dtype=tv.float32, device=device)
    outside = [bits() for _ in range(9)]
    with torch.autocast("cpu"):
        assert bits() == outside[0]
        assert (torch.ones(1, 1) @ torch.ones(1, 1)).dtype is torch.bfloat16


def test_autocast_is_on_again_after_an_error():
    with torch.autocast("cpu"):
        with pytest.raises(ValueError, match="inv: "):
            tv.linalg.inv(tv.zeros((2, 2), device="torch:cpu"))
        assert torch.is_autocast_enabled("cpu")
