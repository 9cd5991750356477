"""Each program is run with `checkpoint` or `scan`, and compared with the same in plain Python."""

import contextvars
import dataclasses
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import trivet as tv
import trivet.numpy as tnp
from trivet_conformance import usable_devices

DEVICES = usable_devices()


def python_scan(function, carry, xs=None, length=None, *, reverse=False):
    ys = {}
    for at in range(length or len(tv.tree_leaves(xs)[0]))[:: -1 if reverse else 1]:
        carry = tv.tree_map(tv.Tensor.copy, carry)
        carry, y = function(carry, tv.tree_map(lambda x, at=at: x[at], xs))
        ys[at] = tv.tree_map(tv.Tensor.copy, y)
    return carry, tv.tree_map(lambda *y: tv.stack(y), *[ys[at] for at in sorted(ys)])


PROGRAMS = {}


def program(function):
    """It takes the two transforms and a 3 x 3 matrix."""
    PROGRAMS[function.__name__] = function
    return function


@tv.custom_vjp
def square_as_cube(x):
    return x * x


square_as_cube.defvjp(
    lambda x: (square_as_cube(x), (x, square_as_cube(x))), lambda r, g: (g * (r[0] + r[1]),)
)


@program
def closed_over_weights(scan, checkpoint, x):
    w = tv.sin(x)
    block = checkpoint(lambda h, scale: tv.tanh(h @ w.T + w[0]) * scale)
    return block(block(x[:2], 2.0), scale=x[2])


@program
def dropout_and_running_statistics(scan, checkpoint, x):
    mean, variance = tv.zeros_like(x[0]), tv.ones_like(x[0])

    def block(h):
        h = tv.nn.dropout(h, tv.random.key(1, device=x.device), 0.3) + h
        return tv.nn.batch_norm(h, mean, variance, training=True)

    return checkpoint(block)(x), mean, variance


@program
def writes_in_a_checkpoint(scan, checkpoint, x):
    outer, argument, stored = x * 1, x * 2, []
    column = outer.T[1]

    def block(a):
        e = tv.exp(a * column)
        stored.append(e * e)
        e[0] *= column
        a[1:] = e[:2]
        outer[tv.argmax(a[0])] += a[1]
        return e.T, column * tv.stop_gradient(e)

    before = tv.sin(argument)
    return checkpoint(block)(argument), outer, argument, stored, before


@program
def nested_checkpoints_and_rules(scan, checkpoint, x):
    inner = checkpoint(lambda h: square_as_cube(tv.sin(h)) * x)
    return checkpoint(lambda h: tv.cos(inner(tv.nn.softmax(h))) + square_as_cube(h))(x)


@program
def transforms_in_a_checkpoint(scan, checkpoint, x):
    def row(r):
        r = r * x[0]
        r[1:][0] += r[0]
        return square_as_cube(r)

    return checkpoint(
        lambda h: tv.vmap(tv.grad(lambda r: tv.sum(row(r) ** 2)))(h) + tv.vmap(row)(h)
    )(x)


@program
def recurrence(scan, checkpoint, x):
    w = tv.cos(x)

    def step(state, row):
        h = tv.tanh(w @ state["h"] + row[0] * row[1])
        return {"h": h, "n": state["n"] + 1}, (h[state["n"]], None)

    return scan(step, {"h": x[0], "n": tv.asarray(0)}, (x, x[0]), reverse=True)


@program
def leapfrog_in_place(scan, checkpoint, x):
    def step(pair, _):
        old, now = pair
        old[1:] += tv.sin(now[:-1]) * x[0]
        old[0] = now[-1]
        return (now, old), old[1]

    return scan(step, (x, x * 2), length=4), x * 1


@program
def carries_that_share_memory(scan, checkpoint, x):
    def step(carry, row):
        a, b, c, d = carry
        for each in carry:
            each[0] += row[1] * each[1]
        return (a, a, row, x[0]), b * c * d

    return scan(step, (x[0],) * 4, x), x * 1


@program
def closed_over_state(scan, checkpoint, x):
    table, rows = tv.ones_like(x), x * 1
    first = table[0]

    def step(n, row):
        y = tv.hypot(first, 1) * row
        table[n] *= y
        table[n][1:] += row[:2]
        first[...] += y
        row[1] = y[0]
        return n + 1, y

    return scan(step, tv.asarray(0), rows), table, rows


@program
def nested_scans_and_rules(scan, checkpoint, x):
    def inner(total, element):
        return checkpoint(lambda t: square_as_cube(tv.sin(t + element)))(total), total

    return checkpoint(lambda: scan(lambda total, row: scan(inner, total, row), x[0, 0], x))()


@program
def descent_in_a_scan(scan, checkpoint, x):
    def step(w, row):
        slopes = tv.vmap(tv.grad(lambda w, r: tv.sum(tv.sin(w * r * row))), (None, 0))(w, x)
        return w - 0.1 * tv.mean(slopes, axis=0), None

    return scan(step, x[0], x)[0]


@program
def keys_and_factorisations(scan, checkpoint, x):
    def step(a, key):
        lower = tv.linalg.cholesky(a @ a.T + tv.asarray(np.eye(3)))
        return lower + tv.random.normal(key, (3, 3)), abs(tv.fft.rfft(lower[2]))

    return scan(step, x, tv.random.split(tv.random.key(0), 2))


def total(function):
    return lambda x: sum(tv.sum(tv.sin(y * 0.5)) for y in tv.tree_leaves(function(x)))


def batch(x):
    return tv.stack([x, x.T * 0.5])


def replayed(function):
    def run(x):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            compiled = tv.compile(function)
            return [compiled(x * scale) for scale in (1, 0.5, 0.25)]

    return run


TRANSFORMS = {
    "plain": lambda f: f,
    "grad": lambda f: tv.value_and_grad(lambda x: (total(f)(x), f(x)), has_aux=True),
    "twice": lambda f: tv.grad(total(tv.grad(total(f)))),
    "jvp": lambda f: lambda x: tv.jvp(f, (x,), (x.T,)),
    "vmap of grad": lambda f: lambda x: tv.vmap(tv.grad(total(f)))(batch(x)),
    "grad of vmap": lambda f: lambda x: tv.grad(total(tv.vmap(f)))(batch(x)),
    "compile of grad": lambda f: replayed(tv.value_and_grad(total(f))),
}


def compare(name, transform):
    x = tv.asarray(np.random.default_rng(0).uniform(-1, 1, (3, 3)))
    ours = TRANSFORMS[transform](lambda x: PROGRAMS[name](tv.scan, tv.checkpoint, x))(x)
    with tv.use_backend("numpy"):
        plain = TRANSFORMS[transform](lambda x: PROGRAMS[name](python_scan, lambda f: f, x))
        expected = plain(x.to_device("numpy"))
    assert tv.tree_paths(ours) == tv.tree_paths(expected)
    for a, b in zip(tv.tree_leaves(ours), tv.tree_leaves(expected)):
        np.testing.assert_allclose(a.numpy(), b.numpy(), rtol=1e-9, atol=1e-11, strict=True)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_under_each_transform(name, transform):
    with tv.use_backend("numpy"):
        compare(name, transform)


@pytest.mark.parametrize("device", [device for device in DEVICES if device != "numpy:cpu"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_on_each_device(name, device):
    with tv.use_backend(device) as opened, opened.backend.under_test():
        compare(name, "compile of grad")


def peak_of(function, *args):
    with tv.profile() as profile:
        tv.evaluate(*tv.tree_leaves(function(*args)))
    return profile.peak_bytes


@pytest.mark.parametrize("device", [d for d in DEVICES if d.startswith(("numpy", "numba"))])
def test_a_checkpoint_for_each_of_24_layers_takes_a_third_of_the_memory(device):
    def layer(h, weights):
        return h + tv.tanh(h @ weights[0]) @ weights[1]

    def loss(layers, h, layer):
        for weights in layers:
            h = layer(h, weights)
        return tv.sum(h)

    with tv.use_backend(device):
        layers = [(tv.ones((16, 128)) / 99, tv.ones((128, 16)) / 99) for _ in range(24)]
        h = tv.ones((4096, 16))
        plain, less = [peak_of(tv.grad(loss), layers, h, f) for f in (layer, tv.checkpoint(layer))]
    assert plain > 3 * less > 3 * 24 * h.nbytes


def test_a_checkpoint_runs_its_function_once_and_may_read_values():
    calls = []

    @tv.checkpoint
    def block(x):
        calls.append(tv.stop_gradient(x).numpy().tolist())
        return tv.sum(x[x > 1] ** 2) * (2 if x[0] > 0 else 3)

    _, pullback = tv.vjp(block, tv.asarray([1.0, 2.0]))
    assert [pullback(1.0)[0].tolist() for _ in range(2)] == [[0, 8]] * 2
    assert calls == [[1, 2]]
    with pytest.raises(TypeError, match="a gradient cannot follow this tensor out"):
        tv.grad(tv.checkpoint(lambda x: (x * 2).numpy()))(1.0)


def test_a_value_that_an_error_lets_out_of_a_checkpoint_is_no_constant():
    def loss(x):
        def fail():
            raise KeyError(x * 2)

        try:
            tv.checkpoint(fail)()
        except KeyError as error:
            return error.args[0]

    with pytest.raises(tv.UnsupportedError, match="left checkpoint by an error"):
        tv.grad(loss)(1.0)


def test_shared_memory_is_written_once():
    host = np.ones(2)
    shared = tv.from_dlpack(host, device="numpy")

    def step(total, _):
        shared[...] *= total
        return total + 1, None

    def loss(x):
        tv.checkpoint(step)(x, None)
        tv.scan(step, x, length=2)
        return tv.sum(shared)

    assert tv.grad(loss)(tv.asarray(2.0, device="numpy")).item() == 32
    assert host.tolist() == [12, 12]


@pytest.mark.filterwarnings("error")
def test_a_compiled_gradient_logs_the_same_at_any_length():
    def held_by_a_trace(length):
        def loss(x, rate):
            return tv.scan(lambda h, _: (h + rate * tv.sin(h), None), x, length=length)[0]

        compiled, x = tv.compile(tv.grad(loss)), tv.asarray(1.0, device="numpy")
        tracemalloc.start()
        slopes = [compiled(x, 0.001 * n).item() for n in range(1, 12)]
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert slopes[-1] == tv.grad(loss)(x, 0.001 * 11).item()
        return held

    held_by_a_trace(1)
    assert held_by_a_trace(300) < 2 * held_by_a_trace(3)


def test_the_function_is_called_once():
    calls = []

    def step(h, x):
        calls.append(None)
        return h * x, None

    assert tv.grad(tv.grad(lambda h: tv.scan(step, h, h * tv.ones(9))[0]))(1.0).item() == 90
    assert len(calls) == 1


@pytest.mark.filterwarnings("error")
def test_a_compiled_scan_follows_what_its_function_closes_over():
    data, settings = tv.arange(6.0), {"power": 2}

    @tv.compile
    def run(part):
        return tv.scan(lambda h, _: (h + part ** settings["power"], None), 0 * part, length=2)[0]

    assert [run(data[i : i + 1]).item() for i in range(6)] == [0, 2, 8, 18, 32, 50]
    settings["power"] = 3
    assert run(data[2:3]).item() == 16


def test_numbers_take_the_precision_of_the_tensors():
    def step(time, x):
        time += 0.5
        return time, x * time

    time, ys = tv.scan(step, 0.0, tv.ones(2, dtype=tv.float32))
    assert (time.dtype, ys.dtype, ys.tolist()) == (tv.float32, tv.float32, [0.5, 1])
    assert tv.scan(lambda *_: (None, 7), None, length=2)[1].tolist() == [7, 7]


def test_no_steps():
    def run(h):
        return tv.scan(lambda h, x: (h * x, x * h), h, tv.ones((0, 2)))

    assert [x.shape for x in run(tv.ones(2))] == [(2,), (0, 2)]
    assert tv.grad(lambda h: tv.sum(run(h)[0]))(tv.ones(2)).tolist() == [1, 1]


def test_a_carry_that_the_loss_does_not_use_cannot_spoil_the_gradient():
    def loss(x):
        return tv.scan(lambda c, _: ((c[0] * 2, tv.sqrt(c[0] * 0)), None), (x, x), length=3)[0][0]

    assert tv.grad(loss)(1.0).item() == 8


def test_the_parts_of_a_half_precision_gradient_add_up_in_float32():
    def loss(w):
        return tv.sum(tv.scan(lambda _, x: (None, w * x), None, tv.ones(512, dtype=w.dtype))[1])

    assert tv.grad(loss)(tv.ones((), dtype=tv.bfloat16)).item() == 512


def test_every_step_is_checked_also_in_a_batch():
    def pick(indices):
        return tv.scan(lambda _, i: (None, tv.arange(3)[i]), None, indices)[1]

    def factorise(scales):
        return tv.scan(lambda _, s: (None, tv.linalg.eigvalsh(s * tv.eye(2))), None, scales)[1]

    with pytest.raises(IndexError, match="index 3 is out of range"):
        tv.vmap(pick)(tv.asarray([[0, 1], [2, 3]])).tolist()
    with pytest.raises(np.linalg.LinAlgError, match="holds NaN"):
        tv.vmap(factorise)(tv.asarray([[1, 1], [1, np.nan]]))


@dataclasses.dataclass
class Counted:
    x: tv.Tensor
    steps: int = 0


@pytest.mark.parametrize(
    ("step", "text"),
    [
        (lambda c, x: c, r"must return a pair \(carry, y\), got Counted"),
        (lambda c, x: ([c], None), "must keep its form: the trees differ at the top"),
        (lambda c, x: (Counted(c.x, 1), None), r"static value at \.steps has changed"),
        (lambda c, x: (Counted(x), None), r"carry\.x must keep its type.* into .* shape \(\)"),
        (lambda c, x: (c, x if x > 0 else -x), "cannot read a tensor's values"),
        (lambda c, x: (c, tv.nonzero(c.x)), "could differ between steps"),
        (
            lambda c, x: (c, tnp.random.default_rng(0).normal(size=2)),
            "every step of a scan the same draw",
        ),
    ],
)
def test_what_a_step_cannot_do(step, text):
    count = tv.zeros(1)

    def counting(carry, x):
        count[0] += 1
        return step(carry, x)

    with pytest.raises(tv.TrivetError, match=text):
        tv.scan(counting, Counted(tv.ones(2)), tv.ones(3))
    assert count.tolist() == [0]


def test_a_value_that_a_step_stores_cannot_pass_for_a_result():
    stored = []
    tv.scan(lambda c, x: (c, stored.extend([x * 2, tv.ones(1)])), None, tv.ones(3))
    assert stored[1].tolist() == [1]
    for use in (tv.Tensor.item, tv.negative, lambda x: x + 1):
        with pytest.raises(RuntimeError, match="scan: a tensor of one step was used after"):
            use(stored[0])


def test_a_write_that_the_rows_would_not_show_is_refused():
    xs = tv.ones(3)
    with pytest.raises(RuntimeError, match="also gets another way"):
        tv.scan(lambda c, x: (c, xs.fill(x + 1)), None, xs)


def in_thread(function, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


def in_thread_with_context(function, *args):
    return in_thread(contextvars.copy_context().run, function, *args)


@pytest.mark.parametrize(
    "work",
    [
        lambda c: c * 2,
        lambda c: c[::-1].T * 1,
        lambda c: c @ c * tv.ones(2, dtype=c.dtype),
        lambda c: c.__iadd__(1),
        lambda c: c.__setitem__(0, 5) or c,
    ],
)
@pytest.mark.parametrize("dtype", [tv.int64, tv.float64])
def test_a_step_is_repeated_or_refused_in_another_thread(work, dtype):
    def loop(scan, start):
        return scan(lambda c, _: (start(work, c), None), tv.asarray([1, 2], dtype=dtype), length=3)

    want = loop(python_scan, in_thread)[0]
    assert loop(tv.scan, in_thread_with_context)[0].tolist() == want.tolist()
    with pytest.raises(RuntimeError, match=r"scan: .* another thread"):
        loop(tv.scan, in_thread)


@pytest.mark.parametrize("read", [tv.Tensor.tolist, np.from_dlpack])
def test_another_thread_cannot_read_a_step(read):
    with pytest.raises(RuntimeError, match=r"scan: .* another thread"):
        tv.scan(lambda c, _: (c + in_thread(read, c + 1)[0], None), tv.ones(2), length=3)


def test_another_thread_cannot_write_to_what_a_checkpoint_made():
    def loss(x, start):
        scale = tv.ones(2)
        start(scale.__iadd__, 2)
        return tv.sum(x * scale)

    gradient = tv.grad(tv.checkpoint(loss))
    assert gradient(tv.ones(2), in_thread_with_context).tolist() == [3, 3]
    with pytest.raises(RuntimeError, match=r"checkpoint: .* another thread"):
        gradient(tv.ones(2), in_thread)


@pytest.mark.parametrize("part", [lambda x: x, lambda x: x[:]], ids=["base", "view"])
@pytest.mark.parametrize("writer", ["thread", "library", "library, inside"])
def test_a_checkpoint_sees_a_write_that_it_does_not_log(writer, part):
    outer = tv.full(2, 2.0)
    memory = np.from_dlpack(outer) if writer == "library" else None

    def loss(x):
        base = tv.full(2, 2.0) if writer == "library, inside" else outer
        scale = part(base)
        before = x * scale
        if writer == "thread":
            in_thread(base.__iadd__, 1)
        else:
            (np.from_dlpack(base) if memory is None else memory)[:] = 3
        return tv.sum(before * scale)

    value, gradient = tv.value_and_grad(tv.checkpoint(loss))(tv.ones(2))
    assert (value.item(), gradient.tolist()) == (12, [6, 6])
