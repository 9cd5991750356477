"""What a backend may override and return, and how trivet's own modules depend on each other."""

import graphlib
import sys

import grimp
import numpy as np
import pytest

import trivet as tv
from trivet.backend import OVERRIDES, PRIMITIVES, register_backend, use_overrides
from trivet.ops.methods import METHODS
from trivet_conformance import Outcome, run_suite
from trivet_numpy.backend import NumPyBackend

pytestmark = pytest.mark.usefixtures("own_registry")

PUBLIC = {name for module in (tv, tv.nn, tv.linalg, tv.random, tv.fft) for name in module.__all__}
PACKAGES = ["numpy", "torch", "triton", "numba", "dask", "conformance"]


def ones_on(**attributes):
    return tv.ones(2, device=register_backend("mine", type("Mine", (NumPyBackend,), attributes)))


def decline(*_):
    return NotImplemented


def test_at_most_a_hundred_overrides_are_not_public_functions():
    assert len(OVERRIDES.keys() - PUBLIC) <= 100


def test_every_override_has_a_typed_contract():
    assert not OVERRIDES.keys() & set(PRIMITIVES)
    for name, contract in OVERRIDES.items():
        assert contract.doc, f"{name} needs a docstring"
        assert "Tensor" not in str(contract.signature), name
        assert not any(name.startswith("_") for name in contract.signature.parameters), name


def test_a_record_is_in_the_backends_terms():
    assert str(OVERRIDES["eye"].signature) == "(shape: 'Shape', k: 'int', dtype: 'DType', /) -> 'A'"
    assert list(OVERRIDES["hypot"].signature.parameters) == ["x1", "x2"]
    assert OVERRIDES["write_broadcast"].consumes
    assert OVERRIDES["counted_rows"].is_counted
    assert OVERRIDES["layer_norm"].has_residuals
    assert not OVERRIDES["linalg_inv"].has_definition


def test_every_override_gets_the_arguments_that_it_declares_and_may_decline():
    counts = {}

    def counting(name):
        def call(*args):
            counts.setdefault(name, set()).add(len(args))
            is_needed = not OVERRIDES[name].has_definition
            return NumPyBackend.overrides[name](*args) if is_needed else NotImplemented

        return call

    device = ones_on(overrides={name: counting(name) for name in OVERRIDES}).device
    (report,) = run_suite(device, patterns=["float32"]).devices
    assert [result.id for result in report.results if result.outcome is Outcome.FAILED] == []
    assert len(counts) > 100
    assert counts == {name: {len(OVERRIDES[name].signature.parameters)} for name in counts}


@pytest.mark.parametrize(
    "transform",
    [lambda f: f, tv.compile, tv.grad, lambda f: tv.compile(tv.grad(f))],
    ids=["plain", "compile", "grad", "both"],
)
@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("exp", lambda x: tv.exp(x).sum()),
        ("add", lambda x: (x + x).sum()),
        ("add", lambda x: (x + 1).sum()),
        ("max", lambda x: x.max()),
    ],
)
def test_a_primitive_may_not_decline(name, function, transform):
    x = ones_on(**{name: decline})
    for _ in range(2):  # the second call finds the first one's loop
        with pytest.raises(tv.BackendError, match=f"{name}: mine:cpu returned NotImplemented"):
            transform(function)(x)


def add_in_place(x):
    x += 1.0


@pytest.mark.parametrize("function", [add_in_place, tv.compile(add_in_place)])
def test_a_call_in_place_may_not_decline(function):
    x = ones_on(elementwise=lambda *_: decline)
    for _ in range(2):
        with pytest.raises(tv.BackendError, match="add: mine:cpu returned NotImplemented"):
            function(x)
    assert x.tolist() == [1, 1]


def test_a_primitive_that_casts_may_not_decline_and_one_on_complex_numbers_may():
    x = ones_on(elementwise=lambda *_: decline)
    with pytest.raises(tv.BackendError, match="add: mine:cpu returned NotImplemented"):
        x + x.astype(tv.int8)
    z = x.astype(tv.complex64)
    assert (z + z).tolist() == [2, 2]


@pytest.mark.parametrize("function", [lambda x: -x, lambda x: tv.exp(-x)])
def test_a_primitive_may_not_decline_in_a_replay(function):
    x = ones_on(negative=lambda self, x: -x if x[0] else NotImplemented)
    compiled = tv.compile(function)
    for _ in range(3):
        compiled(x)
    with pytest.raises(tv.BackendError, match="negative: mine:cpu returned NotImplemented"):
        compiled(x * 0)


def test_an_override_may_decline_in_a_replay():
    x = ones_on(overrides={"relu": lambda x: x + 6 if x[0] > 0 else NotImplemented})
    compiled = tv.compile(tv.nn.relu)
    assert [compiled(y).tolist() for y in (x, x, x, -x)] == [[7, 7]] * 3 + [[0, 0]]


@pytest.mark.parametrize(
    ("name", "call", "function", "problem"),
    [
        ("linalg_inv", np.linalg.inv, tv.linalg.inv, "must return a tuple"),
        ("linalg_inv", lambda x: (x, x), tv.linalg.inv, "returned 2 arrays, not 1"),
        ("linalg_qr", lambda x, _: (x,), tv.linalg.qr, "returned 1 arrays, not 2"),
        ("layer_norm", lambda x, *_: (x, x), lambda x: tv.nn.layer_norm(x, 2), "returned 2 arrays"),
        ("counted_nonzero", np.nonzero, tv.nonzero, "returned 1 arrays, not 2"),
    ],
)
def test_the_results_of_an_override_are_counted(name, call, function, problem):
    x = tv.eye(2, device=ones_on(overrides={name: call}).device)
    with pytest.raises(tv.BackendError, match=f"{name}: the override {problem}"):
        function(x)


def test_a_replay_does_not_ask_again_for_a_constant_that_was_declined():
    asked = []
    x = ones_on(overrides={"eye": lambda *args: asked.append(args) or NotImplemented})
    compiled = tv.compile(lambda x: x * tv.eye(2, k=1, device=x.device))
    compiled(x), compiled(x)
    assert asked
    asked.clear()
    assert compiled(3 * x).tolist() == [[0, 3], [0, 0]]
    assert not asked


def test_no_modules_import_each_other_but_for_types():
    roots = ["trivet", *[f"trivet_{name}" for name in PACKAGES]]
    graph = grimp.build_graph(*roots, exclude_type_checking_imports=True, cache_dir=None)

    def with_packages(module):
        parts = module.split(".")
        return {".".join(parts[: end + 1]) for end in range(len(parts))}

    # An import also runs the packages above its module, unless the importer lies in them too.
    imports = {
        module: {
            reached
            for imported in graph.find_modules_directly_imported_by(module)
            for reached in with_packages(imported) - with_packages(module) | {imported}
        }
        for module in graph.modules
    }
    assert "trivet.core.bind" in imports["trivet.core.op"]
    graphlib.TopologicalSorter(imports).prepare()  # raises CycleError


@pytest.mark.parametrize("overridden", [True, False])
def test_core_calls_none_of_the_methods_that_ops_attaches(monkeypatch, overridden):
    callers = set()

    def watched(name, method):
        def call(*args, **kwargs):
            callers.add((sys._getframe(1).f_globals["__name__"], name))
            return method(*args, **kwargs)

        return call

    for name, method in METHODS.items():
        is_property = isinstance(method, property)
        call = watched(name, method.fget if is_property else method)
        monkeypatch.setattr(tv.Tensor, name, property(call) if is_property else call)

    def step(x):
        y = x.T.copy()
        row = y[0]
        y[1] = row[::-1]
        y[:, 1:] += x[0, 0]
        y[[0, 0]] = tv.astype(tv.astype(row, tv.int64), tv.bfloat16)
        y[y > 1] = 2
        row[0] = 3
        return tv.concat([y, x]).reshape(-1).sum() + (row @ x).max()

    with use_overrides(overridden), tv.profile():
        for function in (step, tv.grad(step), tv.compile(step), tv.compile(tv.grad(step))):
            for _ in range(3):
                function(tv.ones((2, 2)))
    assert (__name__, "__setitem__") in callers
    assert {
        call for call in callers if call[0].startswith(("trivet.core", "trivet.types"))
    } == set()
