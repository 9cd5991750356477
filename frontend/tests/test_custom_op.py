import numpy as np
import pytest

import trivet as tv
from trivet_conformance import Call, Outcome, generate, op_spec, run_case, usable_devices

pytestmark = pytest.mark.filterwarnings("error:compile")
DEVICES = usable_devices()
IN_TORCH = ("torch", "triton")


@pytest.fixture(params=DEVICES)
def device(request):
    with tv.use_backend(request.param) as opened, opened.backend.under_test():
        yield opened


def like(x, *_, **__):
    return x.shape, x.dtype


def scaled_product(calls):
    @tv.custom_op
    def scaled_product(x, y, *, scale=2.0):
        return x * y * scale, tv.sum(x)

    @scaled_product.defkernel("numpy", "numba", *IN_TORCH, "host")
    def _(x, y, *, scale):
        calls.append(tuple(x.shape))
        assert x.flags.c_contiguous if isinstance(x, np.ndarray) else x.is_contiguous()
        return x * y * scale, x.sum()

    return scaled_product


def test_a_kernel_runs_amid_pending_work_views_and_writes(device):
    calls = []
    op, x = scaled_product(calls), tv.reshape(tv.arange(4.0), (2, 2))
    pending = x + 1
    product, total = op(pending.T, x[::-1])
    pending[0] = 0
    product[0] += 1
    assert (product.tolist(), total.item(), calls) == ([[5, 19], [0, 8]], 10, [(2, 2)])


def test_a_compiled_function_repeats_the_kernel(device):
    op = scaled_product([])
    step = tv.compile(lambda x, scale: op(x + 1, x, scale=scale)[0] - 1)
    for n, scale in enumerate([1.0, 1.0, 1.0, 1.0, 3.0, 3.0]):
        assert step(tv.full((2,), float(n)), scale).tolist() == [(n + 1) * n * scale - 1] * 2
    op.defkernel(device.backend_name, "host")(lambda x, y, scale: NotImplemented)
    assert step(tv.ones(2), 3.0).tolist() == [5, 5]


def test_a_rule_keeps_the_kernel_under_the_other_transforms(device):
    calls = []
    cube = tv.custom_op(type_rule=like, name="cube")
    cube.defkernel("numpy", "numba", *IN_TORCH, "host")(lambda x: calls.append(x.ndim) or x**3)
    cube.defvjp(lambda x: (cube(x), x), lambda x, g: (3 * g * x * x,))
    x = tv.asarray([1.0, 2.0])
    assert (tv.vmap(tv.grad(cube))(x).tolist(), calls) == ([3, 12], [0, 0])
    cube.defvmap(lambda batched, x: cube(x))
    assert tv.grad(lambda x: tv.sum(tv.vmap(cube)(x)))(x).tolist() == [3, 12]
    assert calls[2:] == [1]
    assert tv.jvp(cube, (x,), (x,))[1].tolist() == [3, 24]

    def ninth_power(x):
        return tv.scan(lambda x, _: (tv.checkpoint(cube)(x), None), x, length=2)[0]

    slopes = tv.compile(tv.vmap(tv.grad(ninth_power)))
    assert [slopes(x).tolist() for _ in range(3)] == [[9, 2304]] * 3


def test_a_result_never_shares_memory(device):
    op = tv.custom_op(lambda x: (x, x[::1]))
    for _ in ("by the definition", "by the kernel"):
        x = tv.ones(2)
        first, second = op(x)
        first += 1
        second += 2
        assert [each.tolist() for each in (x, first, second)] == [[1, 1], [2, 2], [3, 3]]
        op.defkernel("numpy", "numba", *IN_TORCH, "host")(lambda x: (x, x[::1]))


def test_a_kernel_never_gets_the_result_of_a_bad_lookup(device):
    op = scaled_product([])
    pick = tv.compile(lambda x, i: op(x[i], x[:1])[0])
    for _ in range(3):
        assert pick(tv.ones(2), tv.asarray([1])).tolist() == [2]
    for function in (pick, pick.__wrapped__):
        with pytest.raises(IndexError, match="index 2 is out of range"):
            function(tv.ones(2), tv.asarray([2])).tolist()


def test_a_numba_function_is_a_kernel():
    numba = pytest.importorskip("numba")
    op = tv.custom_op(type_rule=like)

    @op.defkernel("numba")
    @numba.njit
    def _(x):
        out = np.empty(len(x))
        for i in range(len(x)):
            out[i] = x[i] + i
        return out

    run = tv.compile(lambda x: op(x * 2) + 1)
    assert [run(tv.full((2,), n, device="numba")).tolist() for n in (1.0, 2.0)] == [[3, 4], [5, 6]]


def test_the_suite_passes_a_right_kernel_and_finds_wrong_ones():
    def failures(kernel, slope):
        op = tv.custom_op(lambda x, y: x * x * y)
        op.defkernel("numpy")(kernel)
        op.defvjp(
            lambda *args: (op(*args), args), lambda r, g: (g * slope * r[0] * r[1], g * r[0] ** 2)
        )
        spec = op_spec(op, lambda draw: Call(x := draw.tensor(), draw.other(draw.array(x.shape))))
        cases = generate("numpy", specs={"mine": [spec]})
        return [c.id for c in cases if run_case(c, "numpy").outcome is not Outcome.PASSED]

    assert not failures(lambda x, y: x**2 * y, 2)
    assert failures(lambda x, y: x**2 * abs(y), 2)
    assert failures(lambda x, y: np.square(x, out=x) * y, 2)
    wrong_rule = failures(lambda x, y: x**2 * y, 3)
    assert wrong_rule
    assert all("/gradient/" in name for name in wrong_rule)


@pytest.mark.parametrize(
    ("type_rule", "kernel", "text"),
    [
        (like, lambda x: x[:1], r"kernel gave float64 of shape \(1,\), where .* \(2,\) is due"),
        (like, lambda x: (x, x), "kernel gave float64 .* and float64"),
        (like, lambda x: x.tolist()[0], "must return arrays like those that it gets"),
        (like, lambda x: x.astype(object), "no shape and dtype that a tensor can have"),
        (like, lambda x: NotImplemented, "may not decline"),
        (like, None, "has no definition, and no kernel for numpy"),
        (lambda x: x.shape, np.copy, r"type rule must return \(shape, dtype\)"),
    ],
)
def test_mistakes_are_named(type_rule, kernel, text):
    op = tv.custom_op(type_rule=type_rule, name="mine")
    op.defkernel("numpy" if kernel else "torch")(kernel or np.copy)
    with pytest.raises(tv.TrivetError, match=f"mine: .*{text}"):
        op(tv.ones(2, device="numpy"))


def test_what_is_missing_is_named():
    op = tv.custom_op(type_rule=like, name="mine")
    op.defkernel("host")(np.copy)
    with pytest.raises(tv.UnsupportedError, match="mine has no derivative rule"):
        tv.grad(op)(1.0)
    with pytest.raises(TypeError, match="mine: needs a Tensor among its arguments, got float"):
        op(1.0)
    with pytest.raises(TypeError, match="defkernel: needs names of backends"):
        op.defkernel(np.copy)
    op.defvmap(lambda batched, x: x[0])
    with pytest.raises(ValueError, match=r"vmap rule gave shape \(\) for a batch of 2"):
        tv.vmap(op)(tv.ones(2))
