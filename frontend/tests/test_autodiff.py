"""What gradients cost in memory, traffic and kernels. Their values are in the conformance suite."""

import gc
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import trivet as tv
from trivet.core.bind import active_modes
from trivet.transforms.autodiff import tape
from trivet_conformance import usable_devices

DEVICES = usable_devices()
FUSING = [device for device in DEVICES if device.startswith("triton")]
SIZE = 2**17
NBYTES = 8 * SIZE


@pytest.fixture
def held():
    """How many vectors' worth of NumPy memory is alive. No cycle is collected meanwhile."""
    gc.collect()
    gc.disable()
    tracemalloc.start()
    with tv.use_backend("numpy"):
        yield lambda: round(tracemalloc.get_traced_memory()[0] / NBYTES)
    tracemalloc.stop()
    gc.enable()


def repeated(step, count):
    def function(x):
        for _ in range(count):
            x = step(x)
        return x

    return function


@pytest.mark.parametrize(
    ("step", "saved"),
    [
        (lambda x: -(x + 1) * 2 / 3, 0),
        (lambda x: tv.flip(tv.cumulative_sum(x)).copy(), 0),
        (lambda x: tv.concat([x[1:], x[:1]]), 0),
        (lambda x: tv.sqrt(x + 1), 1),
        (lambda x: tv.sin(x + 1), 1),
        (lambda x: (tv.sin(x + 1), x + 1)[1], 0),
    ],
    ids=["affine", "scan", "movement", "needs-result", "needs-operand", "unused-branch"],
)
def test_the_tape_keeps_only_what_rules_need(held, step, saved):
    x = tv.ones(SIZE)
    _, pullback = tv.vjp(lambda x: tv.sum(repeated(step, 10)(x)), x)
    assert held() == 1 + 10 * saved
    assert pullback(1.0)[0].shape == x.shape


def test_the_tape_is_freed_as_the_backward_pass_goes(held):
    seen = []
    watched = tv.custom_vjp(lambda x: x)
    watched.defvjp(lambda x: (x, None), lambda _, g: (seen.append(held()) or g,))
    half = repeated(tv.tanh, 10)
    tv.grad(lambda x: tv.sum(half(watched(half(watched(x))))))(tv.ones(SIZE))
    assert seen[0] <= 14
    assert seen[1] <= 4


def test_results_that_outlive_a_gradient_keep_nothing_else(held):
    def function(x):
        y = repeated(tv.tanh, 10)(x)
        return tv.sum(y), repeated(tv.tanh, 10)(y)

    results = tv.value_and_grad(function, has_aux=True)(tv.ones(SIZE))
    assert held() == 2
    del results
    assert held() == 0


def test_saved_values_go_with_the_pullback(held):
    y, pullback = tv.vjp(repeated(tv.sqrt, 10), tv.ones(SIZE))
    assert held() == 10
    del pullback
    assert held() == 1
    assert y.shape == (SIZE,)


def test_an_error_leaves_no_tape_behind(held):
    outside = []

    def function(x):
        outside.append(repeated(tv.tanh, 10)(x))
        raise KeyError

    with pytest.raises(KeyError):
        tv.grad(function)(tv.ones(SIZE))
    assert not active_modes()
    assert held() <= 2
    assert outside[0].numpy().shape == (SIZE,)


def test_nested_gradients_and_writes_make_no_cycles(held):
    def function(x):
        y = tv.tanh(x)
        y[1::2] *= y[::2]
        y[tv.asarray([0, 0])] = x[:2]
        return tv.sum(y * y)

    tv.grad(lambda x: tv.sum(tv.grad(function)(x) ** 2))(tv.ones(SIZE))
    assert held() == 0


def test_a_long_chain_needs_no_recursion():
    chain, x = repeated(tv.negative, 100_000), tv.asarray(1.0)
    assert tv.grad(chain)(x).item() == 1
    # This chain is freed by its last reference, and not node by node.
    assert tv.grad(lambda x: (chain(x), x * 2)[1])(x).item() == 2


def look_up(table, position):
    return table[position]


def look_up_column(table, position):
    return tv.permute_dims(table[:, None], range(table.ndim, -1, -1))[..., position]


def look_up_in_part(table, position):
    return tv.reshape(table[16:], (-1, 2))[position]


def write(table, position):
    table[position] = tv.sin(table[position - 1]) * table[position]
    return table[position]


def add_in_place(table, position):
    table[position] += table[position - 1] ** 2
    return table[position]


@pytest.mark.parametrize("shape", [(4096, 8), (32768,)], ids=["rows", "elements"])
@pytest.mark.parametrize(
    "index", [int, tv.asarray, lambda n: tv.asarray([n, n + 7])], ids=["int", "0d", "1d"]
)
@pytest.mark.parametrize("step", [look_up, look_up_column, look_up_in_part, write, add_in_place])
@pytest.mark.parametrize("device", DEVICES)
def test_a_step_on_one_row_costs_no_whole_table(device, step, index, shape):
    def traffic(count):
        def function(table):
            return sum(tv.sum(step(table, index(n + 1)) ** 2) for n in range(count))

        with tv.profile() as profile:
            tv.evaluate(tv.grad(function)(table))
        return sum(kernel.bytes_written for kernel in profile.kernels if kernel.name != free)

    # After a scatter through a view, a library assigns the view to itself, which moves nothing.
    free = "write_slice" if step in (look_up_column, look_up_in_part) else None
    with tv.use_backend(device):
        table = tv.asarray(np.full(shape, 0.5, np.float32))
        assert traffic(6) - traffic(2) < table.nbytes / 4


def test_an_argument_is_not_copied_by_a_gradient_or_by_the_update_after_it():
    table = tv.ones((4096, 8), device="numpy")
    with tv.profile() as profile:
        gradient = tv.grad(lambda table: tv.sum(table[:2048] * table[2048:]))(table)
        table[0] -= gradient[0]
    assert "copy" not in [kernel.name for kernel in profile.kernels]


@pytest.mark.parametrize("device", FUSING)
def test_the_backward_pass_of_an_elementwise_chain_is_one_kernel(device):
    with tv.use_backend(device):
        x, g = tv.asarray(np.linspace(1, 2, 500)), tv.asarray(np.ones(500))
        y, pullback = tv.vjp(lambda x: tv.tanh(x * x + 1) * tv.exp(-x) / tv.sqrt(x) + x, x)
        tv.evaluate(y)
        with tv.profile() as profile:
            tv.evaluate(*pullback(g))
        assert len(profile.kernels) == 1


def training_step(parameters, x, rate):
    def loss(parameters):
        hidden = tv.tanh(parameters["table"][x] @ parameters["weight"] + parameters["bias"])
        return tv.mean(hidden**2)

    value, gradients = tv.value_and_grad(loss)(parameters)
    parameters["bias"] -= rate * gradients["bias"]
    for name in ("table", "weight"):
        parameters[name] = parameters[name] - rate * gradients[name]
    return value.item()


@pytest.mark.parametrize("device", DEVICES)
def test_training_leaks_nothing_and_stops_compiling(device):
    def census():
        kinds = tv.Tensor, tape.Tape, tape.Node
        return sum(type(thing) in kinds for thing in gc.get_objects())

    with tv.use_backend(device):
        shapes = {"table": (9, 4), "weight": (4, 3), "bias": (3,)}
        parameters = {name: tv.asarray(np.full(shape, 0.3)) for name, shape in shapes.items()}
        x = tv.asarray([1, 5, 5, 2])
        losses = [training_step(parameters, x, 0.1) for _ in range(4)]
        gc.collect()
        before = census()
        with tv.profile() as profile:
            losses += [training_step(parameters, x, 0.1 / n) for n in range(2, 8)]
        assert census() <= before
        assert profile.compiles == 0
        assert losses == sorted(losses, reverse=True)


@pytest.mark.parametrize("device", DEVICES)
def test_threads_take_gradients_by_one_tensor_at_once(device):
    shared, barrier = tv.asarray([1.0, 2.0], device=device), threading.Barrier(4, timeout=60)

    def slope(power):
        def function(x):
            barrier.wait()
            constant = tv.asarray(shared.numpy(), device=device)
            y = tv.sum(x**power * shared / constant)
            barrier.wait()
            return y

        return tv.grad(function)(shared).tolist()

    with ThreadPoolExecutor(4) as pool:
        slopes = list(pool.map(slope, range(1, 5)))
    np.testing.assert_allclose(slopes, [[1, 1], [2, 4], [3, 12], [4, 32]])


def test_a_gradient_follows_work_into_another_thread():
    with ThreadPoolExecutor(1) as pool:
        assert tv.grad(lambda x: pool.submit(tv.square, x).result())(3.0).item() == 6
