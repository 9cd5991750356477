"""A device with only the required primitives, and with no complex or 64-bit dtypes."""

import dataclasses
import runpy
from pathlib import Path

import numpy as np
import pytest

import trivet as tv
from trivet_conformance import Outcome, Spec, generate, run_case, run_suite, scenario, tensor
from trivet_conformance.specs import families

SOURCE = Path(__file__).with_name("narrow_backend.py")
FACTORISED = (
    "cholesky det eig eigh eigvals eigvalsh inv matrix_rank pinv qr slogdet solve svd svdvals"
)
TRANSFORMS = "fft fftn hfft ifft ifftn ihfft irfft irfftn rfft rfftn"
OPTIONAL = {
    *[f"linalg.{name}" for name in FACTORISED.split()],
    *[f"fft.{name}" for name in TRANSFORMS.split()],
    *[f"Backend.{name}" for name in ("real", "imag", "make_complex")],
}
BUILT_ON_THOSE = (
    "fft.fft2 fft.ifft2 fft.irfft2 fft.rfft2 linalg.cond linalg.lstsq linalg.tensorinv "
    "linalg.tensorsolve ndarray.conj ndarray.conjugate ndarray.imag ndarray.real polyfit roots "
    "sort_complex"
)
OPTIONAL |= {f"numpy.{name}" for name in (*OPTIONAL, *BUILT_ON_THOSE.split())}


@pytest.fixture
def narrow():
    with tv.use_backend(
        tv.Device("narrow", "cpu", runpy.run_path(SOURCE)["Mine"]("cpu"))
    ) as device:
        yield device


def test_it_passes_all_but_what_is_optional(installed):
    installed(source=SOURCE.read_text())
    (device,) = run_suite("mine", jobs=1).devices
    assert [f"{result.id}: {result.detail}" for result in device.failures] == []

    def functions(mark, *outcomes):
        return {r.function for r in device.results if mark in r.id and r.outcome in outcomes}

    swept = functions("", *Outcome) & {s.name for f in families().values() for s in f if s.sweeps}
    computed = {
        r.function for r in device.results if r.id.count("/") > 2 and r.outcome is Outcome.PASSED
    }
    assert swept - computed <= OPTIONAL
    assert computed >= {
        f"random.{name}" for name in ("uniform", "normal", "integers", "permutation")
    }
    underived = functions("/gradient/", *Outcome) - functions("/gradient/", Outcome.PASSED)
    assert underived <= OPTIONAL | {"astype", "Tensor.astype"}  # whose cases cast to float64


def test_a_function_that_needlessly_takes_64_bits_fails(narrow):
    def through_doubles(x):
        return x.astype(tv.float64).astype(x.dtype)

    example = scenario(through_doubles, np.float32(1), tensor(1))
    examples = {"unasked": example, "asked": dataclasses.replace(example, needs=[np.dtype("f8")])}
    cases = generate(narrow, specs={"mine": [Spec("positive", examples=examples)]})
    unasked, asked = [run_case(case, narrow) for case in cases]
    assert (unasked.outcome, asked.outcome) == (Outcome.FAILED, Outcome.UNSUPPORTED)
    assert "nothing in this call asks for 64 bits" in unasked.detail


def test_so_does_a_derivative_rule(narrow):
    function = tv.custom_vjp(lambda x: tv.sin(x))
    function.defvjp(lambda x: (tv.sin(x), x), lambda x, g: (g.astype(tv.float64) * tv.cos(x),))
    (sin,) = [spec for spec in families()["trigonometry"] if spec.name == "sin"]
    specs = {"mine": [dataclasses.replace(sin, function=function)]}
    (device,) = run_suite(narrow, specs=specs, patterns=["/gradient/floats"]).devices
    assert "nothing in this call asks for 64 bits" in device.failures[0].detail


@pytest.mark.usefixtures("narrow")
def test_host_data_is_narrowed_and_a_wide_dtype_is_refused():
    assert [tv.asarray(np.ones(1, name)).dtype for name in ("f8", "i8")] == [tv.float32, tv.int32]
    with pytest.raises(OverflowError, match="4294967296 is out of range for int32"):
        tv.asarray(np.array([2**32]))
    with pytest.raises(tv.UnsupportedError, match="zeros: narrow:cpu does not support float64"):
        tv.zeros(1, dtype=tv.float64)
