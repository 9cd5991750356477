"""NumPy's own functions and dtypes, on tensors."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import special

import trivet as tv
import trivet.numpy
from trivet_conformance import usable_devices

A = np.array([[4.0, 1.0], [2.0, 3.0]])


@pytest.mark.parametrize("device", usable_devices())
@pytest.mark.parametrize(
    "text",
    [
        "np.exp(x)", "A - x", "A @ x", "np.add.reduce(x)", "np.multiply.outer(A, x)",
        "np.add(A, 1, out=x)", "np.concatenate([A, x])", "np.where(x > 2, A, 0)", "np.mean(x, 1)",
        "np.linalg.solve(x, A)", "np.fft.rfft(x)", "np.ones(2, like=x)", "np.zeros_like(x)",
    ],
)  # fmt: skip
def test_numpys_call_keeps_a_tensor_on_its_device(device, text):
    x = tv.asarray(A, device=device)
    result = eval(text, {"np": np, "A": A, "x": x})
    assert result.device is x.device
    expected = eval(text, {"np": np, "A": A, "x": A.copy()})
    np.testing.assert_allclose(result.numpy(), expected, 1e-12, strict=True)


def test_a_gradient_follows_numpys_calls():
    gradient = tv.grad(lambda x: np.sum(np.sin(np.hstack([x, x]))))(tv.asarray(A))
    np.testing.assert_allclose(gradient, 2 * np.cos(A))


def test_numpy_answers_questions_about_a_tensor():
    x = tv.asarray(A)
    assert (np.shape(x), np.ndim(x), np.size(x), np.iscomplexobj(x)) == ((2, 2), 2, 4, False)
    assert np.result_type(x, np.complex64) == np.complex128
    assert type(np.asarray(x)) is type(np.array([x, x])) is np.ndarray


@pytest.mark.parametrize(
    "check",
    ["allclose", "array_equal", "almost_equal", "array_almost_equal", "array_max_ulp"],
)
@pytest.mark.parametrize("values", [A, 2.0], ids=["matrix", "0-d"])
def test_numpys_assertions_take_tensors(check, values):
    check = getattr(np.testing, f"assert_{check}")
    check(tv.asarray(values), values)
    with pytest.raises(AssertionError):
        check(tv.asarray(values), values + 1)


@pytest.mark.parametrize("function", [special.dawsn, np.is_busday, np.isnat])
def test_what_the_layer_lacks_is_refused(function):
    with pytest.raises(tv.TrivetError, match=r"no such function; pass x.numpy\(\)"):
        function(tv.ones(2))


def test_another_array_type_gets_its_turn():
    class Other:
        def __array_function__(self, *_):
            return "mine"

        __array_ufunc__ = __array_function__

    assert np.add(tv.ones(1), Other()) == np.concatenate([tv.ones(1), Other()]) == "mine"


def test_the_layer_is_imported_at_first_use():
    program = (
        "import sys, trivet as tv; x = tv.ones(2); (x @ x).item(); x.sum(); x.astype(int).copy()\n"
        "assert 'trivet.numpy' not in sys.modules\n"
        "f = tv.compile(lambda x: x.cumsum())\n"
        "assert [f(x * n).tolist() for n in (1, 2, 3)] == [[1, 2], [2, 4], [3, 6]]"
    )
    subprocess.run([sys.executable, "-W", "error", "-c", program], check=True)


def test_a_ufunc_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(trivet.numpy.abs)) is trivet.numpy.abs


def test_where_keeps_what_it_leaves_out_from_the_gradient():
    def total(x):
        return trivet.numpy.divide(1, x, out=tv.zeros(2), where=x != 0).sum()

    assert tv.grad(total)(tv.asarray([0.0, 2.0])).tolist() == [0, -0.25]


@pytest.mark.parametrize("name", ["bool", "uint8", "int64", "float16", "float64", "complex64"])
def test_a_dtype_serves_as_numpys(name):
    own, theirs = getattr(tv, name), np.dtype(name)
    for spelling in (theirs, theirs.type, name, theirs.str):
        assert own == spelling
        assert spelling == own
        assert spelling != tv.int16
    assert own not in (None, "nothing", 3, list, tv.int16)
    assert np.dtype(own) == np.zeros(3, own).dtype == theirs
    assert (own.kind, own.char, own.type) == (theirs.kind, theirs.char, theirs.type)
    assert np.issubdtype(own, np.inexact) == own.is_inexact
    assert not own.is_inexact or np.finfo(own).eps == np.finfo(theirs).eps
    assert hash(own) == object.__hash__(own)


@pytest.mark.parametrize("part", ["z.real", "z.imag", "np.real(z)", "z.real[:1]", "z.view(float)"])
def test_a_write_to_a_part_is_never_lost(part):
    z = tv.asarray([1 + 2j, 3 + 4j])
    with pytest.raises(ValueError, match=r"read-only copy; write to a copy\(\)"):
        eval(part, {"np": np, "z": z})[...] = 0


def test_the_part_of_a_temporary_takes_writes():
    def doubled(z):
        y = (z * 1).real
        y *= 2
        return y

    compiled = tv.compile(doubled)
    for function in (doubled, compiled, compiled):
        assert function(tv.asarray([1 + 2j, 3 + 4j])).tolist() == [2, 6]


def test_attributes_can_be_assigned():
    z = tv.asarray([1 + 2j, 3 + 4j])
    z[:1].imag = np.inf
    z.real = [5, 6]
    assert z.tolist() == [complex(5, np.inf), 6 + 4j]
    x = tv.zeros((2, 2))
    x.T.flat = [1, 2, 3]
    x.real += 1
    assert x.tolist() == [[2, 4], [3, 2]]
    with pytest.raises(TypeError, match="imag: a tensor of float64 has no imaginary part"):
        x.imag = 0


@pytest.mark.parametrize(
    "text", ["np.where(x > 2, 'a', 'b')", "np.broadcast_arrays(x, None)", "np.vstack([x, [*'ab']])"]
)
def test_numpy_itself_combines_a_tensor_with_text_or_objects(text):
    np.testing.assert_equal(*[eval(text, {"np": np, "x": x}) for x in (tv.asarray(A), A)])


@pytest.mark.parametrize("name", ["assert_equal", "assert_almost_equal"])
def test_the_layers_assertions_compare_two_tensors(name):
    check, x = getattr(trivet.numpy.testing, name), tv.asarray(A)
    check([x], desired=[x.copy()])
    with pytest.raises(AssertionError):
        check(x, x.T)


def test_a_constant_lane_does_not_spoil_the_gradient_of_nanstd():
    x = tv.asarray([[1.0, 1.0, np.nan], [0.0, 2.0, np.nan]])
    gradient = tv.grad(lambda x: np.nanstd(x, axis=1).sum())(x)
    assert gradient.tolist() == [[0, 0, 0], [-0.5, 0.5, 0]]
