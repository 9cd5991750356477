"""The draws of `trivet.numpy.random` have their distributions, and are never repeated."""

import collections
import concurrent.futures
import itertools
import pickle

import numpy
import pytest
from scipy import stats

import trivet as tv
import trivet.numpy as np
from trivet.numpy.random import default_rng

COUNT = 100_000
UNLIKELY = 1e-4

CONTINUOUS = [
    ("random", (), stats.uniform()),
    ("uniform", (-2, 5), stats.uniform(-2, 7)),
    ("standard_normal", (), stats.norm()),
    ("normal", (3, 0.5), stats.norm(3, 0.5)),
    ("lognormal", (1, 2), stats.lognorm(2, scale=numpy.e)),
    ("standard_exponential", (), stats.expon()),
    ("exponential", (1e-200,), stats.expon(scale=1e-200)),
    ("laplace", (1, 2), stats.laplace(1, 2)),
    ("logistic", (1, 2), stats.logistic(1, 2)),
    ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
    ("rayleigh", (3,), stats.rayleigh(scale=3)),
    ("standard_cauchy", (), stats.cauchy()),
    ("power", (2.5,), stats.powerlaw(2.5)),
    ("gamma", (2, 3), stats.gamma(2, scale=3)),
    *[("weibull", (a,), stats.weibull_min(a)) for a in (0.05, 300)],
    *[("pareto", (a,), stats.lomax(a)) for a in (0.1, 1e12)],
    *[("triangular", (1, 1 + 4 * c, 5), stats.triang(c, 1, 4)) for c in (0, 0.3, 1)],
    *[("standard_gamma", (a,), stats.gamma(a)) for a in (0.02, 0.999, 1, 40)],
    ("standard_gamma", (1e18,), stats.norm(1e18, 1e9)),
    *[("beta", ab, stats.beta(*ab)) for ab in ((0.02, 3), (0.5, 0.5), (2, 5), (1e6, 2))],
    *[("chisquare", (df,), stats.chi2(df)) for df in (0.5, 7)],
    *[("standard_t", (df,), stats.t(df)) for df in (0.2, 3, 1e9)],
    ("f", (3, 8), stats.f(3, 8)),
]
DISCRETE = [
    ("integers", (-3, 9), stats.randint(-3, 9)),
    *[("geometric", (p,), stats.geom(p)) for p in (1e-12, 0.3)],
    *[("poisson", (mean,), stats.poisson(mean)) for mean in (1e-3, 1, 9.99, 10, 35, 1e4)],
    ("poisson", (1e15,), stats.norm(1e15, 1e15**0.5)),
    *[
        ("binomial", case, stats.binom(*case))
        for case in [(1, 0.3), (19, 0.5), (20, 0.5), (100, 0.87), (1000, 0.999), (10**14, 3e-14)]
    ],
    ("binomial", (10**12, 2e-11), stats.poisson(20)),
    ("binomial", (10**15, 0.5), stats.norm(5e14, 1e15**0.5 / 2)),
    ("negative_binomial", (2.5, 0.2), stats.nbinom(2.5, 0.2)),
]


def assert_counts_follow(draws, law):
    edges = numpy.unique(numpy.floor(law.ppf([1e-4, *numpy.linspace(0.001, 0.999, 100)])))
    edges = edges[law.cdf(edges) < 1]
    seen = numpy.bincount(numpy.searchsorted(edges, numpy.asarray(draws)), minlength=len(edges) + 1)
    shares = numpy.diff(law.cdf(edges), prepend=0, append=1)
    assert stats.chisquare(seen, shares * len(draws)).pvalue > UNLIKELY


def assert_rows_follow(rows, shares):
    seen = collections.Counter(map(tuple, rows))
    assert seen.keys() == shares.keys()
    expected = [share * len(rows) for share in shares.values()]
    assert stats.chisquare([seen[row] for row in shares], expected).pvalue > UNLIKELY


@pytest.mark.parametrize(("name", "parameters", "law"), CONTINUOUS)
def test_continuous(name, parameters, law):
    draws = getattr(default_rng(1), name)(*parameters, size=COUNT)
    assert draws.dtype is tv.float64
    assert stats.kstest(numpy.asarray(draws), law.cdf).pvalue > UNLIKELY


@pytest.mark.parametrize(("name", "parameters", "law"), DISCRETE)
def test_discrete(name, parameters, law):
    draws = getattr(default_rng(2), name)(*parameters, size=COUNT)
    assert draws.dtype is tv.int64
    assert_counts_follow(draws, law)


def test_each_element_follows_its_own_parameters():
    rng, size = default_rng(3), (COUNT // 4, 3)
    for column, a in zip(rng.gamma(shapes := [0.1, 1, 50], size=size).T, shapes):
        assert stats.kstest(numpy.asarray(column), stats.gamma(a).cdf).pvalue > UNLIKELY
    for column, mean in zip(rng.poisson(means := [0.5, 12, 900], size).T, means):
        assert_counts_follow(column, stats.poisson(mean))
    for column, *case in zip(rng.binomial(n := [4, 50, 50], p := [0.9, 0.1, 0.6], size).T, n, p):
        assert_counts_follow(column, stats.binom(*case))
    for column, high in zip(rng.integers(1, highs := [2, 6, 99], size, endpoint=True).T, highs):
        assert_counts_follow(column, stats.randint(1, high + 1))


def test_parameters_that_leave_no_choice():
    rng = default_rng(4)
    assert rng.binomial([0, 7, 7, 10**15], [0.5, 0, 1, 1]).tolist() == [0, 0, 7, 10**15]
    assert (rng.poisson(0), rng.geometric(1), rng.gamma(0), rng.normal(2, 0)) == (0, 1, 0, 2)
    assert rng.multinomial([3, 0], [0, 1, 0]).tolist() == [[0, 3, 0], [0, 0, 0]]
    assert rng.choice(4, 50, p=[0, 0, 1, 0]).tolist() == [2] * 50
    for empty in (rng.gamma(2, size=0), rng.poisson([]), rng.choice(0, 0), rng.integers(0, 0, 0)):
        assert empty.shape == (0,)


def test_ratios_of_gamma_draws_survive_underflow():
    rng = default_rng(5)
    assert_counts_follow(tv.round(rng.beta(1e-9, 3e-9, COUNT)), stats.bernoulli(0.25))
    corners = rng.dirichlet([1e-9, 0, 3e-9], COUNT)
    assert tv.allclose(tv.sum(corners, axis=1), 1)
    assert_counts_follow(tv.round(corners[:, 0]), stats.bernoulli(0.25))


def test_vectors():
    rng = default_rng(6)
    for column, a in zip(rng.dirichlet(alpha := [0.5, 2, 3.5], COUNT).T, alpha):
        assert stats.kstest(numpy.asarray(column), stats.beta(a, 6 - a).cdf).pvalue > UNLIKELY
    counts = rng.multinomial(60, p := [0.1, 0.2, 0.05, 0.4, 0.25], COUNT // 4)
    assert tv.all(tv.sum(counts, axis=1) == 60)
    for column, share in zip(counts.T, p):
        assert_counts_follow(column, stats.binom(60, share))
    assert_counts_follow(counts[:, 1] + counts[:, 4], stats.binom(60, 0.45))
    cov = [[2, -1], [-1, 3]]
    for method in ("svd", "cholesky"):
        draws = numpy.asarray(rng.multivariate_normal([1, 5], cov, COUNT, method=method))
        for way in numpy.array([[1, 0], [0, 1], [1, 2]]):
            law = stats.norm(way @ [1, 5], numpy.sqrt(way @ cov @ way))
            assert stats.kstest(draws @ way, law.cdf).pvalue > UNLIKELY
    line = rng.multivariate_normal([0, 0], [[1, 1], [1, 1]], 9, "raise")
    assert tv.allclose(line[:, 0], line[:, 1], atol=1e-6)


def test_choice():
    rng, p = default_rng(7), [0.5, 0.3, 0.2]
    assert_rows_follow(rng.choice(3, (COUNT, 1), p=p).tolist(), {(k,): p[k] for k in range(3)})
    pairs = [rng.choice(3, 2, False, p).tolist() for _ in range(1000)]
    orders = itertools.permutations(range(3), 2)
    assert_rows_follow(pairs, {(a, b): p[a] * p[b] / (1 - p[a]) for a, b in orders})
    for population in (5000, 40_000, 10**12):
        picks = rng.choice(population, 5000, replace=False)
        assert len(set(picks.tolist())) == 5000
        assert_counts_follow(picks[:1000] * 10 // population, stats.randint(0, 10))
    columns = rng.choice([[1, 2, 3], [11, 12, 13]], (4, 5), axis=1)
    assert (columns[1] - columns[0]).tolist() == [[10] * 5] * 4


def test_orders():
    rng, even = default_rng(8), dict.fromkeys(itertools.permutations(range(3)), 1 / 6)
    assert_rows_follow(rng.permuted([[0, 1, 2]] * 6000, axis=1).tolist(), even)
    assert_rows_follow([rng.permutation(3).tolist() for _ in range(300)], even)
    items, matrix = list(range(50)), tv.reshape(tv.arange(100), (2, 50))
    rng.shuffle(items)
    rng.shuffle(matrix, axis=1)
    for order in (items, matrix[0].tolist(), rng.permuted(matrix[0]).tolist()):
        assert order != sorted(order) == list(range(50))
    assert tv.all(matrix[1] - matrix[0] == 50)


def test_types_and_shapes_are_numpys():
    for call in [
        "random.rand()", "random.randn(2, 3)", "random.randint(5)", "random.choice(5)",
        "random.randint(0, 256, 3, 'uint8')", "random.randint(2, size=3, dtype=bool)",
        "random.normal([[0], [1]], [1, 2, 3])", "random.poisson(3)", "random.bytes(3)",
        "random.RandomState([1, 2]).random_sample((2, 0))", "random.multinomial(5, [0.5, 0.5], 3)",
        "random.default_rng(1).random(3, 'float32')", "random.dirichlet([1, 2], (3, 4))",
        "random.Generator(random.PCG64(1)).spawn(2)[1].integers(2**64, size=2, dtype='uint64')",
    ]:  # fmt: skip
        own, theirs = (eval(call, {"random": module.random}) for module in (np, numpy))
        if isinstance(theirs, numpy.ndarray):
            assert (own.shape, own.dtype.name) == (theirs.shape, theirs.dtype.name), call
        else:
            assert type(own) is type(theirs), call


@pytest.mark.parametrize(
    "call",
    [
        "normal(0, -1)", "normal([0, 1], 1, 3)", "gamma([1, -1])", "beta(0, 1)", "poisson(1e19)",
        "binomial(3, float('nan'))", "geometric(0)", "integers(3, 3)", "integers([1, 5], 3)",
        "integers(300, dtype='uint8')", "choice(3, 4, False)", "choice(2, p=[0.5, 0.6])",
        "choice(3, 2, False, [1, 0, 0])", "choice([])", "multinomial(3, [0.7, 0.7, 0])",
        "multivariate_normal([0, 0], [[1, 2], [2, 1]], check_valid='raise')", "random(-1)",
        "triangular(0, 2, 1)",
    ],
)  # fmt: skip
def test_refusals(call):
    with pytest.raises(ValueError):  # noqa: PT011  (the text is NumPy's own)
        eval(f"rng.{call}", {"rng": numpy.random.default_rng(0)})
    with pytest.raises(ValueError, match=f"^{call.partition('(')[0]}: ") as raised:
        eval(f"rng.{call}", {"rng": default_rng(0)})
    assert isinstance(raised.value, tv.TrivetError)


@pytest.mark.parametrize("owner", [np.random, default_rng(0)])
def test_a_distribution_that_is_left_out_says_what_to_do(owner):
    with pytest.raises(AttributeError, match="draw it with NumPy"):
        owner.zipf(2)


def test_a_state_comes_back():
    np.random.seed(9)
    state, first = np.random.get_state(), np.random.rand(3).tolist()
    assert np.random.rand(3).tolist() != first == np.random.RandomState(9).rand(3).tolist()
    np.random.set_state(state)
    assert np.random.rand(3).tolist() == first
    rng = default_rng(9)
    assert pickle.loads(pickle.dumps(rng)).random() == rng.random()


@pytest.mark.parametrize("backend", ["torch:cpu", "numba", "dask", "triton:cpu"])
def test_backends_draw_alike(backend):
    pytest.importorskip(backend.partition(":")[0])

    def draws():
        rng = default_rng(10)
        return [rng.normal(size=9), rng.permutation(9), rng.standard_gamma(2, 9)]

    expected = draws()
    with tv.use_backend(backend):
        for own, theirs in zip(draws(), expected):
            assert own.device is tv.get_backend()
            numpy.testing.assert_allclose(own.tolist(), theirs.tolist(), rtol=1e-9)


def test_threads_share_out_one_stream():
    shared, alone = default_rng(11), default_rng(11)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        draws = list(pool.map(lambda _: shared.random(), range(400)))
    assert sorted(draws) == sorted(alone.random() for _ in range(400))


@pytest.mark.parametrize("source", ["np.random", "rng", "default_rng()"])
@pytest.mark.parametrize("draw", ["{}.normal(size=3)", "{}.random()"])
def test_a_compiled_function_draws_anew(source, draw):
    def results(transform):
        np.random.seed(12)
        names = {"np": np, "rng": default_rng(12), "default_rng": default_rng}
        f = transform(eval(f"lambda x: x + {draw.format(source)}", names))
        return [tuple(f(tv.zeros(3)).tolist()) for _ in range(6)]

    with pytest.warns(RuntimeWarning, match="runs uncompiled"):
        compiled = results(tv.compile)
    assert len(set(compiled)) == 6
    assert source == "default_rng()" or compiled == results(lambda f: f)


def test_gradients_pass_through_location_and_scale_but_not_through_rejection():
    noise = default_rng(13).normal(size=5)
    slope = tv.grad(lambda scale: default_rng(13).normal(1, scale, 5).sum())(2.0)
    assert tv.allclose(slope, noise.sum())
    assert tv.allclose(
        tv.grad(lambda b: default_rng(13).gamma(3, b))(2.0), default_rng(13).gamma(3)
    )
    with pytest.raises(tv.UnsupportedError, match="no derivative"):
        tv.grad(lambda a: default_rng(13).gamma(a))(2.0)


@pytest.mark.parametrize("source", [np.random, default_rng(0)], ids=["global", "generator"])
def test_text_is_drawn_into_numpys_arrays(source):
    assert source.choice(["heads", "tails"], p=[0, 1]) == "tails"
    assert source.choice(numpy.array(["a", "b"]), (1, 2), p=[1, 0]).tolist() == [["a", "a"]]
    assert sorted(source.permutation([*"cab"])) == sorted(source.choice([*"abc"], 3, False))
    with pytest.raises(tv.TrivetError, match="choice: cannot take 3 of 2"):
        source.choice(["a", "b"], 3, replace=False)
