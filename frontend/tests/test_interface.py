import ast
import inspect

import numpy as np
import pytest

import trivet as tv
from trivet.backend import PRIMITIVES, use_overrides
from trivet.ops.methods import METHODS
from trivet.ops.numpy_methods import NUMPY_METHODS


def test_a_backend_needs_at_most_60_primitives():
    assert 0 < len(PRIMITIVES) <= 60


def test_type_checkers_see_exactly_the_attached_methods():
    tensor = ast.parse(inspect.getsource(tv.Tensor)).body[0]
    (declarations,) = [statement for statement in tensor.body if isinstance(statement, ast.If)]
    declared = set()
    for statement in declarations.body:
        if isinstance(statement, ast.FunctionDef):
            declared.add(statement.name)
        else:
            is_alias = isinstance(statement, ast.Assign)
            declared |= {x.id for x in (statement.targets if is_alias else [statement.target])}
    assert declared == {*METHODS, *NUMPY_METHODS} - {
        "__repr__",
        "__str__",
        "__format__",
        "__reduce__",
    }


@pytest.mark.parametrize("name", [n for n in tv.__all__ if inspect.isfunction(getattr(tv, n))])
def test_every_function_has_an_example(name):
    assert ">>> " in getattr(tv, name).__doc__


def test_an_unknown_operand_may_bring_its_own_operator():
    class Unit:
        def __rmul__(self, other):
            return "mine"

    assert tv.ones(1) * Unit() == "mine"
    assert (tv.ones(1) == None) is False  # noqa: E711
    with pytest.raises(tv.TrivetError, match="multiply: an operand must be"):
        tv.ones(1) * "text"


def test_profile_counts_library_calls_and_held_memory():
    x = tv.asarray(np.ones(1000, np.float32))
    with tv.profile() as outer:
        for _ in range(3):
            x[::2] + 1
        with tv.profile() as inner:
            tv.sum(x)
    tv.sum(x)
    assert [k.name for k in outer.kernels] == ["add", "add", "add", "sum"]
    assert inner.kernels == [("sum", ("sum",), None, 4000, 4)]
    assert outer.peak_bytes == 2000
    assert str(inner).splitlines()[1].split() == ["sum", "(library)", "4,000", "4", "sum"]


def test_overrides_can_be_switched_off():
    def calls():
        with tv.profile() as p:
            tv.square(x)
        return [k.name for k in p.kernels]

    x = tv.ones(3)
    assert calls() == ["square"]
    with use_overrides(False):
        assert calls() == ["multiply"]
    assert calls() == ["square"]
