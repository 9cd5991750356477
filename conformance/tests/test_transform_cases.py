"""The cases under `vmap` and `jvp`, of which the quick run has only a sample."""

import dataclasses

import pytest

import trivet as tv
from trivet.backend import clear_function_caches
from trivet.core.op import OPS, define_rule
from trivet_conformance import Outcome, generate, run_case
from trivet_conformance.fuzz import Fuzzer
from trivet_conformance.runner import on_device
from trivet_conformance.specs import families
from trivet_conformance.vmap_refusals import READ_BY_THEIR_SPECS, REFUSED

KINDS = ["vmap", "gradient/jvp", "gradient/grad-of-vmap", "gradient/vmap-of-grad"]
# The whole of `trivet.numpy` is run by another test.
SPECS = {name: specs for name, specs in families().items() if not name.startswith("numpy_")}

LEAVE_TRIVET = {
    *[f"Tensor.__{name}__" for name in ("array", "bool", "complex", "dlpack", "index", "reduce")],
    *["Tensor.item", "Tensor.numpy", "Tensor.tolist", "from_dlpack", "load"],
}
HAVE_DATA_DEPENDENT_SHAPES = {"mask-among-indices", "nonzero"}


@pytest.fixture(scope="module")
def cases():
    return [case for case in generate("numpy", full=True, specs=SPECS) if case.overrides]


def of_kind(cases, kind, function=None):
    return [
        case
        for case in cases
        if case.id.split("/", 2)[2].startswith(f"{kind}-")
        and function in (None, case.id.split("/")[1])
    ]


def run_unexcused(case):
    return run_case(dataclasses.replace(case, refusals=()), "numpy")


@pytest.mark.parametrize("kind", KINDS)
def test_every_function_passes_a_case(cases, kind):
    passed, tried = set(), set()
    for case in of_kind(cases, kind):
        if (function := case.id.split("/")[1]) not in passed:
            result = run_unexcused(case)
            if result.outcome is Outcome.PASSED:
                passed.add(function)
            else:
                assert run_case(case, "numpy").outcome is Outcome.PASSED, result.detail
            tried.add(function)
    if kind == "vmap":
        swept = {s.name for specs in SPECS.values() for s in specs if s.sweeps}
        swept.difference_update(READ_BY_THEIR_SPECS)
        assert tried == {name for name in swept if not name.startswith("Backend.")}
        assert tried - passed == LEAVE_TRIVET | HAVE_DATA_DEPENDENT_SHAPES
    else:
        assert passed == {case.id.split("/")[1] for case in cases if case.is_gradient}


@pytest.mark.parametrize("reason", REFUSED)
def test_each_listed_function_is_refused_for_its_reason(reason):
    specs = {k: [s for s in own if s.name in REFUSED[reason]] for k, own in families().items()}
    waiting = set(REFUSED[reason])
    for case in generate("numpy", full=True, specs=specs):
        _, function, rest = case.id.split("/", 2)
        if function in waiting and "vmap" in rest:
            with on_device(case, "numpy"):
                try:
                    case.trial().check()
                except tv.BatchError as error:
                    waiting -= {function} if reason in str(error) else set()
    assert not waiting


def test_a_refusal_that_is_not_listed_is_caught(cases, monkeypatch):
    monkeypatch.setattr(OPS["cumsum"], "batching", lambda *_: tv.vmap(bool)(tv.ones(2)))
    results = [run_case(case, "numpy") for case in of_kind(cases, "vmap", "cumulative_sum")]
    assert any("cannot read a batched" in r.detail and r.outcome is Outcome.FAILED for r in results)


def mixes_the_examples(call, x, axis):
    return call.op(tv.broadcast_to(x[:1], x.shape), axis + 1)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "vmap" in kind])
def test_a_wrong_batching_rule_is_caught(cases, monkeypatch, kind):
    monkeypatch.setattr(OPS["cumsum"], "batching", mixes_the_examples)
    outcomes = (run_case(case, "numpy").outcome for case in of_kind(cases, kind, "cumulative_sum"))
    assert Outcome.FAILED in outcomes


def test_a_rule_that_cannot_be_transposed_is_caught(cases, monkeypatch):
    try:
        with monkeypatch.context() as patch:
            patch.setattr(OPS["sin"], "derivative", None)
            define_rule("sin", x=lambda g, x: tv.stop_gradient(g) * tv.cos(x))
            result = run_case(of_kind(cases, "gradient/jvp", "sin")[0], "numpy")
    finally:
        clear_function_caches()
    assert "the tangent by the storage of tensor 1 is wrong" in result.detail


def test_the_fuzzer_finds_a_wrong_batching_rule(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(OPS["cumsum"], "batching", mixes_the_examples)
        fuzzer = Fuzzer("numpy")
        failure = next(filter(None, (fuzzer.run(seed, "transforms") for seed in range(100))))
        with pytest.raises(AssertionError, match="are wrong"):
            exec(str(failure), {})
    exec(str(failure), {})
    assert "vmap" in failure.mode
    assert len(failure.program.steps) <= 3
