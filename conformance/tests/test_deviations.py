"""A declaration lets a device pass with that deviation, and with nothing else."""

import io
import json
import re

import numpy as np
import pytest

import trivet as tv
from conformance.tests.deviant_backend import deviant, flushing, off_by, plain, right
from trivet.backend import BackendError, Gap, LargestShape, register_backend
from trivet_conformance import Call, Outcome, Spec, Suite, gives, run_suite, tensor
from trivet_conformance.fuzz import Fuzzer, random_program
from trivet_conformance.reports import as_html, as_json, as_junit
from trivet_conformance.reports.terminal import print_report
from trivet_conformance.specs import families
from trivet_numpy.backend import NumPyBackend

COMPOSED = {name: deviant()[name] for name in ("overrides", "elementwise")}


def specs_of(functions):
    names = functions.split()
    return {family: [s for s in own if s.name in names] for family, own in families().items()}


def run(device, functions, *patterns, **options):
    report = run_suite(device, specs=specs_of(functions), patterns=patterns, **options)
    assert {result.function for result in report.devices[0].results} == set(functions.split())
    return report


def failing(device, functions, *patterns, **options):
    (own,) = run(device, functions, *patterns, **options).devices
    return {r.function for r in own.results if r.outcome in (Outcome.FAILED, Outcome.BLOCKED)}


def inexact(name, ulps):
    return lambda self, *args: off_by(ulps, getattr(right, name)(*args))


def test_a_device_passes_by_declaring_how_it_deviates(altered_numpy):
    functions = "sign logaddexp nn.sigmoid nn.softmax sort unique_values nonzero Tensor.__imul__"
    assert not failing(altered_numpy(**deviant()), functions)


@pytest.mark.parametrize(
    ("withheld", "function"),
    [
        ({"flushes_subnormals": False}, "Backend.multiply"),
        ({"flushes_subnormals": [tv.float32]}, "Backend.multiply"),
        ({"ulps": {}}, "nn.sigmoid"),
        ({"ulps": {"exp": 34}}, "Backend.exp"),
        ({"ulps": {"exp": {tv.float32: 40}}}, "Backend.exp"),
        ({"ulps": {"log": 40}}, "Backend.exp"),
    ],
)
def test_it_fails_if_it_declares_less(altered_numpy, withheld, function):
    assert failing(altered_numpy(**deviant() | withheld), function, "/edges/", "/dense/", "/any/")


def test_flushing_excuses_neither_a_normal_number_nor_a_move(altered_numpy):
    def multiply(self, a, b):
        product = right.multiply(a, b)
        return (
            np.where(abs(product) < 2.0**-125, product * 0, product) if a.dtype == "f4" else product
        )

    device = altered_numpy(**deviant(multiply=multiply), copy=flushing(plain("copy")))
    assert failing(device, "Backend.multiply", "float32")
    tiny = gives(Call(tensor([1e-40])), [1e-40])
    assert not run_suite(
        device, specs={"mine": [Spec("Backend.copy", examples={"x": tiny})]}
    ).passed


def test_a_composite_gets_the_errors_of_its_own_primitives_only(altered_numpy):
    overrides = {"tan": lambda x: off_by(20, np.tan(x)), "cosh": lambda x: off_by(900, np.cosh(x))}
    device = altered_numpy(**deviant(overrides=overrides))
    assert failing(device, "tan cosh", "dense/float32") == {"tan", "cosh"}
    assert not failing(device, "tan cosh", "dense/float32*/composed")


def test_a_function_that_is_wrong_everywhere_is_not_excused(altered_numpy):
    wrong = gives(Call(tensor([1e-40, 1])), [2, 3])
    specs = {"mine": [Spec("exp", examples={"wrong": wrong})]}
    assert not run_suite(altered_numpy(**deviant()), specs=specs).passed


def test_division_may_be_inexact(altered_numpy):
    members = {**COMPOSED, "divide": inexact("divide", 2)}
    device = altered_numpy(**members, ulps={"divide": 2})
    assert not failing(device, "Backend.divide mean", "float")
    assert failing(altered_numpy(**members, ulps={"divide": 1}), "Backend.divide", "dense")


def test_the_fuzzer_takes_no_quotient_for_exact_then(altered_numpy):
    seed = next(n for n in range(0, 100, 2) if " / " in "".join(random_program(n).steps))
    device = altered_numpy(**COMPOSED, divide=lambda self, a, b: 1 / 0, ulps={"divide": 2})
    assert Fuzzer(device).run(seed) is None


def test_signs_of_zero_may_be_lost(altered_numpy):
    members = {**COMPOSED, "negative": lambda self, x: right.subtract(np.zeros_like(x), x)}
    functions = "Backend.negative negative copysign"
    (report,) = run(altered_numpy(**members), functions, "edges").devices
    assert report.suggestions == ["loses_zero_signs = True"]
    assert not failing(altered_numpy(**members, loses_zero_signs=True), functions, "edges")
    assert failing(altered_numpy(negative=plain("abs"), loses_zero_signs=True), "negative", "edges")


def test_a_float_scatter_may_have_any_order(altered_numpy):
    rng = np.random.default_rng(1)

    def scatter(self, x, indices, updates, reduce, checks):
        order = rng.permutation(len(updates))
        indices, updates = [index[order] for index in indices], updates[order]
        if reduce != "add" or x.dtype != np.float32:
            return right.scatter(x, indices, updates, reduce, checks)
        np.add.at(x, tuple(indices), updates)
        return x

    sums = "long-sum", "repeatable"
    (report,) = run(altered_numpy(**COMPOSED, scatter=scatter), "scatter", *sums).devices
    assert len(report.failures) == 2
    assert report.suggestions == ["unordered_scatter = True"]
    device = altered_numpy(**COMPOSED, scatter=scatter, unordered_scatter=True)
    assert not failing(device, "scatter", *sums)
    assert failing(device, "scatter", "last-of-many-wins")


def test_a_case_beyond_the_largest_shape_is_unsupported(altered_numpy):
    def total(self, x, axes, dtype):
        assert x.size <= 100_000
        return right.sum(x, axes, dtype)

    cases = "split", "repeatable", "any/float32"
    limited = altered_numpy(**COMPOSED, sum=total, largest_shape=LargestShape(size=100_000))
    (report,) = run(limited, "Backend.sum sum", *cases).devices
    assert {result.outcome for result in report.results} == {Outcome.PASSED, Outcome.UNSUPPORTED}
    assert any("cannot hold shape (300000,)" in result.detail for result in report.results)
    boastful = altered_numpy(**COMPOSED, sum=total, largest_shape=LargestShape(size=10**6))
    assert failing(boastful, "sum", *cases)


def test_the_suggested_declarations_are_enough(altered_numpy):
    members = deviant() | {"flushes_subnormals": False, "ulps": {}}
    functions = "Backend.multiply Backend.exp"
    report = run(altered_numpy(**members), functions, "edges", "dense")
    (device,) = report.devices
    assert all(result.suggestions for result in device.failures)
    assert "Declaring `flushes_subnormals = True` would" in device.failures[-1].explanation
    print_report(report, text := io.StringIO())
    assert "\n    ulps = {'exp': {tv.float32: " in text.getvalue()
    exec("\n".join(device.suggestions), {"tv": tv}, members)
    assert not failing(altered_numpy(**members), functions, "edges", "dense")


def test_nothing_is_suggested_for_a_fault(altered_numpy):
    device = altered_numpy(exp=plain("expm1"), maximum=staticmethod(np.fmax))
    (report,) = run(device, "Backend.exp Backend.maximum", "edges/float32").devices
    assert (len(report.failures), report.suggestions) == (2, [])


def test_users_and_reports_show_the_declarations(altered_numpy):
    gaps = {Gap("sin", values="large"): "a short reduction"}
    device = altered_numpy(**deviant() | {"flushes_subnormals": [tv.float32]}, known_gaps=gaps)
    assert device.deviations.ulps["exp"] == {tv.float32: 40, tv.float64: 40}
    lines = ["flushes_subnormals = [float32]", "ulps = {'exp': {float32: 40, float64: 40}}"]
    assert str(device.deviations).splitlines() == lines
    assert not altered_numpy().deviations
    report = run(device, "abs", "edges/int8")
    print_report(report, text := io.StringIO())
    assert all(line in text.getvalue() for line in [*lines, "Gap('sin', values='large'): a short"])
    assert json.loads(as_json(report))["devices"][0]["deviations"]["flushes_subnormals"]
    assert all("float64: 40" in written(report) for written in (as_html, as_junit))


def test_a_case_is_reproduced_with_the_declarations(altered_numpy):
    suite = Suite(altered_numpy(**deviant()), specs=specs_of("Backend.exp"))
    for case_id in suite.cases:
        suite.check(case_id)


def sin_of_small_numbers(self, x):
    return right.sin(
        np.where(np.isfinite(x) & (abs(x) > 1e4), 0, x) if x.dtype == np.float32 else x
    )


LARGE_SINES = {Gap("sin", dtypes=[tv.float32], values="large"): "a short reduction"}


@pytest.mark.parametrize(("seed", "full"), [(0, False), (1, False), (2, True)])
def test_a_gap_holds_for_any_seed_and_covers_what_is_built_on_it(altered_numpy, seed, full):
    device = altered_numpy(**COMPOSED, sin=sin_of_small_numbers, known_gaps=LARGE_SINES)
    report = run(device, "Backend.sin sin tan", "float32", "float64", seed=seed, full=full)
    assert report.passed
    in_gap = [r for r in report.devices[0].results if r.outcome is Outcome.KNOWN_GAP]
    assert {r.function for r in in_gap} == {"Backend.sin", "sin", "tan"}
    assert {r.detail for r in in_gap} == {"a short reduction"}


@pytest.mark.parametrize(
    "gap",
    [Gap("cos"), Gap("sin", dtypes=[tv.float64]), Gap("sin", values="nan infinite tiny")],
    ids=repr,
)
def test_a_gap_covers_no_other_function_dtype_or_value(altered_numpy, gap):
    device = altered_numpy(**COMPOSED, sin=sin_of_small_numbers, known_gaps={gap: "no"})
    assert failing(device, "Backend.sin sin", "dense/float32") == {"Backend.sin", "sin"}


def test_a_fault_beside_a_gap_in_one_array_shows(altered_numpy):
    def sin(self, x):
        return sin_of_small_numbers(self, np.where(x == 2.5, 0, x))

    device = altered_numpy(**COMPOSED, sin=sin, known_gaps=LARGE_SINES)
    (report,) = run(device, "tan", "edges/float32").devices
    assert "wrong in 3 of" in report.failures[0].detail


def test_a_gap_covers_an_override_and_an_exception(altered_numpy):
    def tan(x):
        return np.where(np.isinf(x), 0, right.overrides["tan"](x)).astype(x.dtype)

    members = {"overrides": {"tan": tan}, "cumprod": lambda self, x, axis: 1 / 0}
    gaps = {Gap("tan", values="infinite"): "zero", Gap("cumprod"): "missing"}
    cases = "tan/edges/float32", "prod/any/"
    assert len(failing(altered_numpy(**members), "tan cumulative_prod", *cases)) == 2
    assert not failing(altered_numpy(**members, known_gaps=gaps), "tan cumulative_prod", *cases)


def test_a_gap_covers_a_crash(installed):
    installed("""
        from trivet.backend import Gap
        known_gaps = {Gap("remainder", values="negative"): "it aborts"}
        def remainder(self, a, b): os.abort()
    """)
    (device,) = run_suite("mine", patterns=["arithmetic/remainder/signs"], jobs=1).devices
    assert [result[1:3] for result in device.results] == [(Outcome.KNOWN_GAP, "it aborts")]


@pytest.mark.parametrize(
    ("name", "value", "problem"),
    [
        ("flushes_subnormals", "yes", "must be True, False or a list of trivet's float dtypes"),
        ("flushes_subnormals", [tv.int8], "must be True, False or a list"),
        ("ulps", 40, "must be a mapping such as {'exp': 40}, got 40"),
        ("ulps", {"add": 1}, "cannot be stated for 'add', only for divide, sqrt"),
        ("ulps", {"exp": float("nan")}, "of exp must be a finite number above 0, got nan"),
        ("ulps", {"exp": {"float32": 9}}, "of exp must have trivet's float dtypes as keys"),
        ("loses_zero_signs", 1, "must be True or False, got 1"),
        ("unordered_scatter", None, "must be True or False, got None"),
        ("largest_shape", (8, 8), "must be a trivet.backend.LargestShape, got (8, 8)"),
        ("largest_shape", LargestShape(ndim=0), "must have integers above 0"),
        ("known_gaps", [Gap("sin")], "must be a mapping of gaps to reasons, got list"),
        ("known_gaps", {("sin",): ""}, "must have a trivet.backend.Gap or a glob as each key"),
        ("known_gaps", {Gap(["sin"]): ""}, "must name functions in a string"),
        ("known_gaps", {Gap("sin", dtypes=tv.float32): ""}, "of sin must have a list"),
        ("known_gaps", {Gap("sin", values="big"): ""}, "of sin has the values 'big', but"),
    ],
)
def test_a_malformed_declaration_is_refused(name, value, problem):
    on_the_class = {name: value}
    on_opening = {"__init__": lambda self, device: setattr(self, name, value)}
    for members in (on_the_class, on_opening):
        with pytest.raises(BackendError, match=re.escape(f"{name} {problem}")):
            register_backend("malformed", type("Malformed", (NumPyBackend,), members))
