"""Random programs of views, writes, gathers and reductions, against plain NumPy.

Values are int64, so every result is exact however the work is fused. Names are dropped and values
read at random points, which is what decides where a fusing backend cuts its kernels. Gradients
have programs of their own.
"""

import math
import random

import numpy as np
import pytest

import trivet as tv
from trivet.backend import backend_statuses

DEVICES = [device for status in backend_statuses() for device in status.devices]
MAX_SIZE = 60_000
TINY = 1e-30


def random_slice(rng, size):
    bounds = [rng.choice([None, None, rng.randint(-size, size)]) for _ in range(2)]
    return slice(*bounds, rng.choice([None, None, 1, -1, 2, -2, 3]))


def basic_key(rng, shape):
    key = [
        rng.randrange(-size, size) if size and rng.random() < 0.2 else random_slice(rng, size)
        for size in shape[: rng.randint(0, len(shape))]
    ]
    if rng.random() < 0.2:
        key.insert(rng.randint(0, len(key)), None)
    return (*key, ...)


def array_key(rng, shape):
    count = rng.choice([1, 3, 40, 70])
    key = [random_slice(rng, size) if rng.random() < 0.5 else slice(None) for size in shape]
    for axis in rng.sample(range(len(shape)), rng.randint(1, min(2, len(shape)))):
        key[axis] = np.array([rng.randrange(-shape[axis], shape[axis]) for _ in range(count)])
    return tuple(key)


def on_device(key):
    return tuple(tv.asarray(entry) if isinstance(entry, np.ndarray) else entry for entry in key)


def regrouped(rng, size):
    shape = []
    for factor in rng.choices([1, 2, 3, 4, 5, 7], k=rng.randint(0, 3)):
        if size % factor == 0:
            shape.append(factor)
            size //= factor
    shape.insert(rng.randint(0, len(shape)), size)
    return tuple(shape)


def own(result):
    """trivet's fresh results are row-major as far as `reshape` can tell, and NumPy's may not be."""
    return np.array(result, order="C")


class Program:
    """Pairs of an array and a tensor that have been through the same steps."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.data = np.random.default_rng(seed)
        self.pairs = []
        self.log = []

    def fresh(self, shape):
        choice = self.rng.random()
        if choice < 0.15:
            return np.full(shape, 3), tv.full(shape, 3)
        if choice < 0.3:
            size = math.prod(shape)
            return np.arange(size).reshape(shape), tv.reshape(tv.arange(size), shape)
        array = self.data.integers(-9, 9, shape)
        return array, tv.asarray(array)

    def partner(self, shape):
        """Something that broadcasts to `shape`, from the program if it has one."""
        fits = [
            (a, t)
            for a, t in self.pairs
            if a.ndim <= len(shape) and all(n in (1, m) for n, m in zip(a.shape[::-1], shape[::-1]))
        ]
        if fits and self.rng.random() < 0.8:
            return self.rng.choice(fits)
        return self.fresh(tuple(self.rng.choice([size, size, 1]) for size in shape))

    def create(self, a, t):
        sizes = self.rng.choices([1, 2, 3, 4, 6, 12, 33], k=self.rng.randint(1, 4))
        if self.rng.random() < 0.1:
            sizes = self.rng.choice([[50_000], [3, 9000], [9000, 3], [2, 4500, 2], [600, 70]])
        return self.fresh(tuple(sizes))

    def slice(self, a, t):
        key = basic_key(self.rng, a.shape)
        return a[key], t[key]

    def permute(self, a, t):
        axes = self.rng.sample(range(a.ndim), a.ndim)
        return a.transpose(axes), tv.permute_dims(t, axes)

    def reshape(self, a, t):
        shape = regrouped(self.rng, a.size)
        return a.reshape(shape), tv.reshape(t, shape)

    def broadcast(self, a, t):
        shape = (2, *[3 if size == 1 else size for size in a.shape])
        return own(np.broadcast_to(a, shape)), tv.broadcast_to(t, shape).copy()

    def arithmetic(self, a, t):
        b, u = self.partner(a.shape)
        name = self.rng.choice(["add", "subtract", "multiply", "maximum", "bitwise_xor"])
        return own(getattr(np, name)(a, b) % 101), getattr(tv, name)(t, u) % 101

    def where(self, a, t):
        b, u = self.partner(a.shape)
        return own(np.where(a > b, a, 7)), tv.where(t > u, t, 7)

    def reduce(self, a, t):
        name = self.rng.choice(["sum", "max", "min", "argmax", "argmin"])
        axis = tuple(self.rng.sample(range(a.ndim), self.rng.randint(1, a.ndim)))
        options = {"axis": axis[0] if "arg" in name else axis, "keepdims": self.rng.random() < 0.6}
        return own(getattr(np, name)(a, **options)), getattr(tv, name)(t, **options)

    def normalise(self, a, t):
        options = {"axis": self.rng.randrange(a.ndim), "keepdims": True}
        a, t = a - a.max(**options), t - t.max(**options)
        return own(a + a.sum(**options)), t + t.sum(**options)

    def scan(self, a, t):
        axis = self.rng.randrange(a.ndim)
        return own(np.cumsum(a, axis)), tv.cumulative_sum(t, axis=axis)

    def concat(self, a, t):
        b, u = self.partner(a.shape)
        axis, repeats = self.rng.randrange(a.ndim), self.rng.choice([1, 1, 1, 5])
        arrays = [a, np.broadcast_to(b, a.shape)] * repeats
        tensors = [t, tv.broadcast_to(u, a.shape)] * repeats
        return own(np.concat(arrays, axis=axis)), tv.concat(tensors, axis=axis)

    def gather(self, a, t):
        key = array_key(self.rng, a.shape)
        return own(a[key]), t[on_device(key)]

    def gather_along(self, a, t):
        axis, (b, u) = self.rng.randrange(a.ndim), self.partner(a.shape)
        at, places = (a + b) % a.shape[axis], (t + u) % a.shape[axis]
        return own(np.take_along_axis(a, at, axis)), tv.take_along_axis(t, places, axis=axis)

    def accumulate(self, a, t):
        key = array_key(self.rng, a.shape)
        b, u = self.partner(a[key].shape)
        reduce, ufunc = self.rng.choice([("add", np.add), ("max", np.maximum)])
        result = own(a)
        ufunc.at(result, key, np.broadcast_to(b, a[key].shape).copy())
        return result, tv.index_put(t, on_device(key), u, reduce=reduce)

    def write(self, a, t):
        key = self.rng.choice([basic_key, basic_key, array_key])(self.rng, a.shape)
        b, u = self.partner(a[key].shape)
        a[key] = b.copy()
        t[on_device(key)] = u

    def update(self, a, t):
        b, u = self.partner(a.shape)
        a += b.copy()
        t += u

    def read(self, a, t):
        np.testing.assert_array_equal(t.numpy(), a, strict=True, err_msg="\n".join(self.log))

    STEPS = (
        create, slice, slice, permute, reshape, reshape, broadcast, arithmetic, arithmetic, where,
        reduce, normalise, scan, concat, gather, gather_along, accumulate, write, update, read,
    )  # fmt: skip

    def step(self):
        usable = [pair for pair in self.pairs if pair[0].ndim and 0 < pair[0].size <= MAX_SIZE]
        step = self.rng.choice(self.STEPS) if usable else Program.create
        a, t = self.rng.choice(usable[-3:]) if usable else (None, None)
        self.log.append(f"{step.__name__} {a.shape if usable else ''}")
        pair = step(self, a, t)
        if pair and pair[0].size <= 10 * MAX_SIZE and pair[0].ndim <= 6:
            self.pairs.append(pair)
        if len(self.pairs) > 3 and self.rng.random() < 0.6:
            self.pairs.pop(self.rng.randrange(len(self.pairs) - 1))


def run_program(seed):
    program = Program(seed)
    for _ in range(30):
        program.step()
    if seed % 2:
        tv.evaluate(*[tensor for _, tensor in program.pairs])
    for pair in reversed(program.pairs):
        program.read(*pair)


@pytest.mark.parametrize("seed", range(150))
@pytest.mark.parametrize("device", DEVICES)
def test_random_program(device, seed):
    with tv.use_backend(device):
        run_program(seed)


class Polynomial:
    """A program of floats. The same seed takes the same steps on arrays and on tensors.

    Run by NumPy on `x + 1j * TINY * v`, it gives its slope along `v` to the last bits.
    """

    def __init__(self, xp, seed, inputs):
        self.xp, self.rng, self.values = xp, random.Random(seed), list(inputs)

    def key(self, x, *kinds):
        key = self.rng.choice(kinds)(self.rng, x.shape)
        key = tuple(entry[:3] if isinstance(entry, np.ndarray) else entry for entry in key)
        return np.empty(x.shape)[key].shape, on_device(key) if self.xp is tv else key

    def partner(self, shape):
        """A value that broadcasts to `shape`, or else an element of one."""
        fits = [
            x
            for x in self.values
            if x.ndim <= len(shape) and all(n in (1, m) for n, m in zip(x.shape[::-1], shape[::-1]))
        ]
        x = self.rng.choice(fits or [x for x in self.values if x.size])
        return x if fits else x[(0,) * x.ndim]

    def fresh(self, x):
        return own(x) if self.xp is np else x

    def slice(self, x):
        return x[self.key(x, basic_key)[1]]

    def permute(self, x):
        return self.xp.permute_dims(x, self.rng.sample(range(x.ndim), x.ndim))

    def reshape(self, x):
        return self.xp.reshape(x, regrouped(self.rng, x.size))

    def add(self, x):
        return self.fresh(x + self.partner(x.shape))

    def multiply(self, x):
        return self.fresh(x * self.partner(x.shape) / 2)

    def reduce(self, x):
        return self.fresh(self.xp.mean(x, axis=self.rng.randrange(x.ndim), keepdims=True))

    def concat(self, x):
        other = self.xp.broadcast_to(self.partner(x.shape), x.shape)
        return self.fresh(self.xp.concat([x, other, x], axis=self.rng.randrange(x.ndim)))

    def gather(self, x):
        return self.fresh(x[self.key(x, array_key)[1]])

    def write(self, x):
        shape, key = self.key(x, basic_key, array_key)
        value = self.partner(shape)
        x[key] = value.copy() if self.xp is np else value

    def scale(self, x):
        x *= self.partner(x.shape) / 2

    def update(self, x):
        shape, key = self.key(x, basic_key, array_key)
        value = self.partner(shape)
        x[key] += value.copy() if self.xp is np else value

    STEPS = (slice, permute, reshape, add, multiply, reduce, concat, gather, write, scale, update)

    def loss(self):
        for _ in range(14):
            usable = [x for x in self.values if 0 < x.ndim < 5 and 0 < x.size < 200]
            result = self.rng.choice(self.STEPS)(self, self.rng.choice(usable))
            if result is not None:
                self.values.append(result)
        weights = np.random.default_rng(0)
        return sum(
            self.xp.sum(x ** self.rng.choice([1, 2]) * weights.uniform(-1, 1, x.shape))
            for x in self.rng.sample(self.values, min(4, len(self.values)))
        )


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("device", DEVICES)
def test_gradients_of_a_random_program(device, seed):
    data = np.random.default_rng(seed)
    point, along, across = [[data.uniform(-1, 1, s) for s in [(4, 6), (6,)]] for _ in range(3)]

    def host_slope(shift):
        inputs = [x + shift * u + TINY * 1j * v for x, u, v in zip(point, across, along)]
        return Polynomial(np, seed, inputs).loss().imag / TINY

    def dot(tensors, arrays):
        return sum(tv.sum(t * a) for t, a in zip(tensors, arrays))

    def slope(inputs):
        return dot(tv.grad(lambda inputs: Polynomial(tv, seed, inputs).loss())(inputs), along)

    with tv.use_backend(device):
        inputs = [tv.asarray(x) for x in point]
        alone = slope(inputs).item()
        nested, second = tv.value_and_grad(slope)(inputs)
        assert [alone, nested.item()] == pytest.approx([host_slope(0)] * 2, rel=1e-9, abs=1e-9)
        expected = (host_slope(1e-6) - host_slope(-1e-6)) / 2e-6
        assert dot(second, across).item() == pytest.approx(expected, rel=1e-6, abs=1e-6)
        assert [x.tolist() for x in inputs] == [x.tolist() for x in point]
