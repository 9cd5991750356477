"""What the conformance suite's comparison with a loop leaves out: trees, writes and refusals."""

import contextvars
import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import trivet as tv
import trivet.numpy
from trivet.core.op import Op, like_first

ROWS = np.arange(1.0, 13.0).reshape(4, 3)


@pytest.fixture(autouse=True)
def _on_numpy():
    with tv.use_backend("numpy"):
        yield


def rows():
    return tv.asarray(ROWS)


def looped(function):
    return lambda *args: tv.stack([function(*example) for example in zip(*args)])


def assert_close(actual, expected):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual.numpy(), np.asarray(expected), rtol=1e-12)


@dataclasses.dataclass
class Layer:
    weight: tv.Tensor
    bias: tv.Tensor
    name: str = "dense"


def test_axes_may_be_trees():
    def apply(layer, data):
        return {"y": layer.weight * data["x"] + layer.bias, "same": data["scale"], "n": 7}

    mapped = tv.vmap(
        apply, (Layer(-1, None), {"x": 0, "scale": None}), {"y": 1, "same": None, "n": 0}
    )
    result = mapped(Layer(rows().T, tv.ones(3)), {"x": ROWS, "scale": 2.5})
    assert_close(result["y"], (ROWS * ROWS + 1).T)
    assert (result["same"], result["n"].tolist()) == (2.5, [7] * 4)


def test_arrays_passed_by_keyword_are_mapped_and_options_are_not():
    result = tv.vmap(lambda x, y, power: x + y**power)(rows(), y=rows(), power=2)
    assert_close(result, ROWS + ROWS**2)


def test_nested_maps_keep_their_axes_apart():
    x = rows()
    table = tv.vmap(lambda a: tv.vmap(lambda b: tv.sum(a * b) - a[0])(x))(x)
    assert_close(table, ROWS @ ROWS.T - ROWS[:, :1])


def test_each_key_gives_the_draws_that_it_would_alone():
    def draw(key):
        first, second = tv.random.split(key)
        return tv.nn.dropout(tv.random.normal(first, (5,)), tv.random.fold_in(second, 3))

    keys = tv.random.split(tv.random.key(1), 4)
    assert_close(tv.vmap(draw)(keys), looped(draw)(keys))


def test_a_tensor_made_inside_becomes_batched_by_a_write():
    def fill(x, i):
        table = tv.zeros((3, 3))
        row = table[1]
        table.T[0] = x
        row += x
        table[i] *= 2
        table[i, i] = -1
        return table

    picks = tv.asarray([0, 1, -1, 1])
    assert_close(tv.vmap(fill)(rows(), picks), looped(fill)(rows(), picks))


def test_a_write_to_a_mapped_argument_reaches_the_caller():
    def normalise(row):
        row -= row[0]
        row[1:] *= 2
        return row

    x = rows()
    result = tv.vmap(tv.vmap(normalise), in_axes=1)(x.reshape(2, 2, 3))
    assert x.tolist() == [[0, 2, 4]] * 4
    result[...] = 9
    assert x.tolist() == [[0, 2, 4]] * 4


def test_an_error_leaves_a_mapped_argument_as_it_was():
    def spoil(row, i):
        row[0] = 0
        return row[i]

    x = rows()
    with pytest.raises(IndexError, match="getitem: index 3 is out of range for axis 0 of size 3"):
        tv.vmap(spoil)(x, tv.asarray([0, 1, 3, 2]))
    assert_close(x, ROWS)


def test_results_share_no_memory():
    def views(row):
        doubled = row * 2
        return row, row[::-1], doubled, doubled, doubled[None], tv.broadcast_to(row[0], (2,)), x

    x = rows()
    results = tv.vmap(views)(x)
    for number, result in enumerate(results):
        result[...] = number
    assert [set(r.numpy().flat) for r in results] == [{n} for n in range(len(results))]
    assert_close(x, ROWS)


def test_a_write_to_a_result_does_not_reach_a_gradient():
    def loss(x):
        y = tv.vmap(tv.exp)(x)
        total = tv.sum(y)
        y[...] = 0
        return total

    assert_close(tv.grad(loss)(rows()), np.exp(ROWS))


def test_an_empty_batch_gives_empty_results():
    def example(x):
        return tv.linalg.inv(x) @ tv.nn.softmax(tv.sort(x)), tv.argmax(x)

    assert [r.shape for r in tv.vmap(example)(tv.ones((0, 2, 2)))] == [(0, 2, 2), (0,)]


def _write_whole(target, x):
    target[...] = x


def _write_by_index(target, x):
    target[[0, 1]] = x[:2]


def _write_view(target, x):
    target[1:] += x[1:]


def _write_masked(target, x):
    target[x > 5] = 1


@pytest.mark.parametrize(
    "write", [_write_whole, _write_by_index, _write_view, _write_masked, tv.Tensor.__iadd__]
)
def test_a_shared_tensor_refuses_batched_values(write):
    target = tv.zeros(3)
    with pytest.raises(
        tv.TrivetError, match="cannot write batched values to a tensor from outside"
    ):
        tv.vmap(write, in_axes=(None, 0))(target, rows())
    assert target.tolist() == [0, 0, 0]


def test_a_tensor_of_an_outer_map_refuses_an_inner_one_s_values():
    def outer(row):
        total = row[0] * tv.ones(())
        tv.vmap(lambda x: _write_whole(total, x))(row)

    with pytest.raises(tv.TrivetError, match="from outside the function"):
        tv.vmap(outer)(rows())


def test_a_write_that_another_argument_should_show_is_refused():
    x = rows()
    with pytest.raises(tv.TrivetError, match="view of the same tensor as another argument"):
        tv.vmap(lambda a, b: _write_whole(a, 0) or b)(x, x[:, ::-1])
    assert_close(x, ROWS)


@pytest.mark.parametrize(
    "read",
    [
        lambda x: bool(x[0] > 0),
        lambda x: x[0].item(),
        lambda x: float(x[0]),
        lambda x: x.tolist(),
        lambda x: np.asarray(x[1:]),
        lambda x: np.from_dlpack(x),
        lambda x: x[: x[0].astype(tv.int64)],
        lambda x: hash(x[0]),
    ],
)
def test_reading_a_batched_tensor_is_refused(read):
    with pytest.raises(tv.TrivetError, match="vmap: cannot read a batched tensor"):
        tv.vmap(read)(rows())


@pytest.mark.parametrize(
    "function", [lambda x: x[x > 2], tv.nonzero, tv.unique_values, lambda x: tv.repeat(x, x > 2)]
)
def test_a_shape_that_depends_on_batched_values_is_refused(function):
    with pytest.raises(tv.TrivetError, match="vmap: the shape of this result depends on"):
        tv.vmap(function)(rows().astype(tv.int64))


def test_a_shared_mask_gives_one_shape():
    mask = tv.asarray([True, False, True])
    assert_close(tv.vmap(lambda x: x[mask])(rows()), ROWS[:, ::2])


@pytest.mark.parametrize(
    "use", [lambda x: x + 1, lambda x: x[0], tv.Tensor.tolist, tv.compile(tv.sum), tv.vmap(tv.exp)]
)
def test_a_batched_tensor_is_of_no_use_afterwards(use):
    kept = []
    tv.vmap(kept.append)(rows())
    with pytest.raises(tv.TrivetError, match="used after its function returned"):
        use(kept[0])


def test_a_batched_tensor_is_no_loss_afterwards():
    def loss(weight):
        kept = []
        tv.vmap(lambda x: kept.append(tv.sum(x * weight)))(rows())
        return kept[0]

    with pytest.raises(tv.BatchError, match="used after its function returned"):
        tv.grad(loss)(tv.ones(3))


def test_another_thread_needs_the_context():
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(tv.TrivetError, match="used in another thread"):
            tv.vmap(lambda x: pool.submit(tv.exp, x).result())(rows())
        mapped = tv.vmap(lambda x: pool.submit(contextvars.copy_context().run, tv.exp, x).result())
        assert_close(mapped(rows()), np.exp(ROWS))


def test_threads_map_independently():
    barrier = threading.Barrier(2, timeout=10)

    def total(x):
        barrier.wait()
        return tv.sum(x)

    with ThreadPoolExecutor(2) as pool:
        by_row, by_column = pool.map(lambda axis: tv.vmap(total, axis)(rows()), (0, 1))
    assert_close(by_row, ROWS.sum(1))
    assert_close(by_column, ROWS.sum(0))


def test_an_operation_with_no_rule_or_definition_runs_on_each_example():
    class Reversal(Op):
        def native(self, backend):
            return lambda x: x[::-1].copy()

    assert_close(tv.vmap(Reversal("reversal", like_first))(rows()), ROWS[:, ::-1])


def test_a_compiled_map_is_replayed():
    def step(row, weights):
        total = tv.zeros(3)
        total[1:] = row[1:] * weights[1:]
        row[0] = 0
        return tv.grad(lambda w: tv.sum(tv.sin(w * total)))(weights)

    compiled, weights = tv.compile(tv.vmap(step, (0, None))), tv.asarray([0.1, 0.2, 0.3])
    for scale in (1, 2, 3):
        x, expected = rows() * scale, rows() * scale
        assert_close(compiled(x, weights), tv.stack([step(row, weights) for row in expected]))
        assert_close(x, expected)


def test_per_example_gradients_take_as_many_kernels_for_any_batch():
    def kernels(size):
        gradient = tv.grad(lambda w, x: tv.sum(tv.tanh(tv.nn.linear(x, w))))
        weight, x = tv.ones((2, 3)), tv.ones((size, 3))
        with tv.profile() as profile:
            tv.vmap(gradient, (None, 0))(weight, x)
        return [kernel.name for kernel in profile.kernels]

    assert kernels(2) == kernels(50)


def test_a_view_that_a_batched_scalar_picks_takes_writes():
    def update(table, i):
        row = table[i]
        row[0, 0] = 7
        row.T[1] += row[:, 0]
        tv.reshape(row, (4,))[1::2] *= 2
        table[i][1][[0, 0]] = tv.asarray([1.0, 2.0])
        return row * table[0]

    picks, tables = tv.asarray([0, 2, -2]), np.arange(36.0).reshape(3, 3, 2, 2)
    x, expected = tv.asarray(tables), tv.asarray(tables)
    assert_close(tv.vmap(update)(x, picks), looped(update)(expected, picks))
    assert_close(x, expected)


def test_memory_that_another_library_has_refuses_batched_values():
    def spill(x):
        target = tv.zeros(3)
        np.from_dlpack(target)
        target[...] = x

    with pytest.raises(tv.BatchError, match="memory that another library shares"):
        tv.vmap(spill)(rows())


def test_a_write_to_a_mapped_argument_lands_in_shared_memory():
    array = ROWS.copy()
    tv.vmap(lambda row: _write_whole(row, row[::-1]))(tv.from_dlpack(array))
    np.testing.assert_array_equal(array, ROWS[:, ::-1])


def test_a_batched_tensor_prints_all_its_examples():
    texts = []
    tv.vmap(lambda x: texts.extend([repr(x), str(x), f"{x}"]))(tv.asarray([1, 2]))
    examples = "Tensor([1, 2], dtype=int64, device='numpy:cpu')"
    assert texts == [f"Batched(shape=(), examples={examples})"] * 3


def test_a_generator_with_a_state_is_refused():
    with pytest.raises(tv.BatchError, match="every example would get the same draw"):
        tv.vmap(lambda x: x + trivet.numpy.random.normal(size=3))(rows())


def test_a_check_of_values_covers_every_example():
    weights = tv.asarray([[1.0, 1.0, 1.0], [1.0, -1.0, 0.0]])
    with pytest.raises(ZeroDivisionError, match="the weights sum to zero"):
        tv.vmap(lambda w: trivet.numpy.average(ROWS[0], weights=w))(weights)
    with pytest.raises(np.linalg.LinAlgError, match="inv: the matrix is singular"):
        tv.vmap(tv.linalg.inv)(tv.stack([tv.eye(2), tv.ones((2, 2))]))


@pytest.mark.parametrize("name", ["eig", "eigh", "qr", "svd"])
def test_a_factorisation_has_the_factors_of_a_loop(name):
    factorise, x = getattr(tv.linalg, name), tv.random.normal(tv.random.key(0), (4, 3, 3))
    for number, factor in enumerate(tv.vmap(factorise)(x)):
        assert_close(factor, tv.stack([factorise(matrix)[number] for matrix in x]))


def test_a_tensor_does_not_collect_the_maps_that_it_has_been_through():
    x = rows()
    for _ in range(5):
        tv.vmap(tv.sum)(x)
    assert len(x._keepers) == 1


def test_a_compiled_map_takes_a_float_that_varies():
    compiled = tv.compile(lambda x, rate: tv.vmap(lambda row: tv.clip(row * rate, rate, 9))(x))
    for rate in (0.5, 1.5, 2.5, 3.5):
        assert_close(compiled(rows(), rate), np.clip(ROWS * rate, rate, 9))


def _steeper(x, scale):
    """Its rule is not its derivative, so that it shows which was used."""
    return x * scale


steeper = tv.custom_vjp(_steeper)
steeper.defvjp(lambda x, s: (steeper(x, s), (x, s)), lambda r, g: (3 * g * r[1], tv.sum(g * r[0])))


@pytest.mark.parametrize("in_axes", [(0, None), (None, 0), (0, 0)])
def test_a_custom_rule_holds_outside_nested_maps(in_axes):
    x, scale = rows(), tv.asarray([1.0, 2.0, 3.0, 4.0])
    args = [a if axis == 0 else a[0] for a, axis in zip((x, scale), in_axes)]

    def mapped(*args):
        inner = lambda t: tv.vmap(lambda x, s: steeper(x * t, s), in_axes)(*args)  # noqa: E731
        return tv.sum(tv.vmap(inner)(tv.asarray([1.0, 2.0])) ** 2)

    def by_loops(*args):
        examples = [
            [a if axis is None else a[i] for a, axis in zip(args, in_axes)] for i in range(4)
        ]
        return sum(tv.sum(steeper(x * t, s) ** 2) for x, s in examples for t in (1.0, 2.0))

    for own, expected in zip(tv.grad(mapped, (0, 1))(*args), tv.grad(by_loops, (0, 1))(*args)):
        assert_close(own, expected)


def test_a_rule_holds_outside_a_map_where_the_operation_is_batched_by_its_definition():
    tables, labels = tv.ones((2, 3, 2)), tv.asarray([0, 1, 1])
    lookup = tv.vmap(lambda table: tv.nn.embedding(labels, table, padding_idx=1))
    assert tv.grad(lambda t: tv.sum(lookup(t)))(tables)[..., 0].tolist() == [[1, 0, 0]] * 2


def test_stop_gradient_holds_outside_a_map():
    loss = lambda x: tv.sum(tv.vmap(lambda row: row * tv.stop_gradient(row))(x))  # noqa: E731
    assert_close(tv.grad(loss)(rows()), ROWS)


@pytest.mark.parametrize("axes", [(0, 0), (0, None), (None, 0)])
@pytest.mark.parametrize("vector_first", [False, True])
@pytest.mark.parametrize("shape", [(3,), (2, 3), (4, 2, 3), (2, 0, 3), (2, 0), (0,)])
def test_products_with_a_vector_have_the_gradients_of_sums(shape, vector_first, axes):
    rng = np.random.default_rng(0)
    shapes = [(5, *own) if axis == 0 else own for own, axis in zip((shape, shape[-1:]), axes)]
    x, v = [tv.asarray(rng.normal(size=own) + 1j * rng.normal(size=own)) for own in shapes]

    def results(product):
        def loss(x, v):
            return tv.sum(tv.real(tv.sin(product(x, v))))

        inside = tv.vmap(tv.grad(loss, (0, 1)), axes)(x, v)
        outside = tv.grad(lambda x, v: tv.sum(tv.vmap(loss, axes)(x, v)), (0, 1))(x, v)
        return [tv.vmap(product, axes)(x, v), *inside, *outside]

    found = results(lambda x, v: v @ (x.mT if x.ndim > 1 else x) if vector_first else x @ v)
    for got, want in zip(found, results(lambda x, v: tv.sum(x * v, axis=-1))):
        np.testing.assert_allclose(got.numpy(), want.numpy(), rtol=1e-10, strict=True)
