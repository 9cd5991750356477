"""The suite catches a derivative rule that is wrong or missing."""

import pytest

import trivet as tv
from trivet.core.op import OPS, clear_function_caches, define_rule
from trivet_conformance import Outcome, generate, run_case


def forgets_a_factor(g, x):
    return g


def wrong_in_one_element(g, x):
    result = g * tv.cos(x)
    result[(0,) * x.ndim] *= 1.01
    return result


def right_only_to_first_order(g, x):
    return g * tv.stop_gradient(tv.cos(x))


def ignores_a_varying_cotangent(g, x):
    return tv.stop_gradient(g) * tv.cos(x)


@pytest.mark.parametrize(
    "pull",
    [
        forgets_a_factor,
        wrong_in_one_element,
        right_only_to_first_order,
        ignores_a_varying_cotangent,
        None,
    ],
)
def test_a_wrong_or_missing_derivative_rule_is_caught(monkeypatch, pull):
    case = next(case for case in generate("numpy") if "/sin/gradient/floats/" in case.id)
    assert run_case(case, "numpy").outcome is Outcome.PASSED
    try:
        with monkeypatch.context() as patch:
            patch.setattr(OPS["sin"], "derivative", None)
            clear_function_caches()
            if pull:
                define_rule("sin", x=pull)
            assert run_case(case, "numpy").outcome is Outcome.FAILED
    finally:
        clear_function_caches()
