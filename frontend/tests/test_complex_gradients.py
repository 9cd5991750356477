"""Against PyTorch, whose convention they follow. The suite checks them against differences."""

import re

import numpy as np
import pytest

import trivet as tv
import trivet.numpy as tnp
from trivet_conformance import Outcome, generate, run_case
from trivet_conformance.specs import families

torch = pytest.importorskip("torch")


def hermitian(z):
    return z @ z.conj().mT


def written(z):
    z = z * 1
    z[0] *= 2 - 1j
    z.T[1] = z[2].real * 1
    z.imag = z.real * 3
    return z


def rebuilt(u, s, vh):
    return (u * s**2) @ vh


# Each is run with `np` as `trivet.numpy` and as torch. Results that have a free phase are made free
# of it, since torch refuses the others.
CALLS = [
    *[f"np.{name}(z)" for name in ("abs", "angle", "conj", "sqrt", "log", "tan", "tanh", "arctan")],
    "np.arcsinh(z * 3)",
    "np.arccosh(z * 3)",
    "z / abs(z) * x + z.imag",
    "z ** z.T + z**3 + 2**z + x**z",
    "np.exp(1j * x) @ z",
    "np.prod(z * (x > 0), 0)",
    "np.cumprod(z, 1)",
    "np.var(z, correction=1)",
    "abs(z * 0)",
    "np.fft.fft(z, 5, 0, 'ortho')",
    "np.fft.ifft2(z, (2, 4))",
    "np.fft.rfft(x, 4)",
    "np.fft.irfft(z, 5)",
    "np.fft.irfft2(z)",
    "np.fft.hfft(z)",
    "np.fft.ihfft(x)",
    "abs(np.fft.rfft2(x))",
    "np.linalg.solve(z, x + 0j)",
    "np.linalg.slogdet(z)[0]",
    "np.linalg.cholesky(hermitian(z))",
    "abs(np.linalg.qr(z[:, :2])[0])",
    "abs(np.linalg.eigh(hermitian(z))[1])",
    "rebuilt(*np.linalg.svd(z[:2], full_matrices=False))",
    "np.linalg.pinv(z[:2])",
    "np.linalg.norm(z, 'nuc')",
    "np.exp(np.linalg.eigvals(x)).sum()",
    "(abs(np.linalg.eig(z)[1]) ** 3).sum()",
    "written(z)",
]


@pytest.mark.parametrize("call", CALLS)
def test_against_torch(call):
    rng = np.random.default_rng(0)
    z, x = rng.normal(size=(3, 3)) + 1j * rng.normal(size=(3, 3)), rng.normal(size=(3, 3))

    def loss(np, z, x):
        result = eval(call, globals() | {"np": np, "z": z, "x": x})
        return (abs(result - (0.3 + 2j)) ** 2).sum()

    leaves = [torch.tensor(each, requires_grad=True) for each in (z, x)]
    expected = torch.autograd.grad(loss(torch, *leaves), leaves, materialize_grads=True)
    for ours, theirs in zip(tv.grad(loss, (1, 2))(tnp, z, x), expected):
        theirs = theirs.resolve_conj().numpy()
        np.testing.assert_allclose(ours.numpy(), theirs, rtol=1e-9, atol=1e-10, strict=True)


def test_every_function_against_differences():
    """The quick suite has only some of these, since the rules are the same on every device."""
    specs = {name: own for name, own in families().items() if not name.startswith("numpy_")}
    first = re.compile(r".*/gradient/(?!jvp|vmap|grad-of)[^/]*-complex/.*-0")
    cases = [case for case in generate("numpy", full=True, specs=specs) if first.fullmatch(case.id)]
    assert len(cases) > 100
    assert [c.id for c in cases if run_case(c, "numpy").outcome is not Outcome.PASSED] == []


def test_a_pseudoinverse_follows_the_values_that_it_drops():
    rng = np.random.default_rng(0)
    z, step = rng.normal(size=(2, 3, 3)) + 1j * rng.normal(size=(2, 3, 3))

    def loss(z):
        return tv.sum(abs(tv.linalg.pinv(tv.asarray(z), rtol=0.5) - 1j) ** 2)

    slope = (loss(z + 1e-6 * step) - loss(z - 1e-6 * step)).item() / 2e-6
    assert np.vdot(tv.grad(loss)(z).numpy(), step).real == pytest.approx(slope, rel=1e-6)


def test_the_determinant_of_a_singular_matrix_has_the_conjugate_cofactors():
    z = tv.asarray([[1j, 2], [1, -2j]])
    gradient = tv.grad(lambda z: tv.real(tv.linalg.det(z)))(z)
    np.testing.assert_allclose(gradient.numpy(), [[2j, -1], [-2, -1j]], atol=1e-14)


def test_a_python_number_and_a_custom_rule():
    turned = tv.custom_vjp(lambda z: z * 1j)
    turned.defvjp(lambda z: (z * 1j, None), lambda _, g: (g * -1j,))
    assert tv.grad(lambda z: tv.real(turned(z)))(1 + 2j).item() == -1j
    with pytest.raises(ValueError, match="gave complex numbers for an argument of float64"):
        tv.grad(lambda x: tv.real(turned(x)))(1.0)


def test_tanh_keeps_its_slope_far_out():
    slope = tv.grad(lambda z: tv.real(tv.tanh(z)))
    assert slope(20 + 0j).item() == pytest.approx(4 * np.exp(-40), rel=1e-12, abs=0)
    assert slope(-1000 + 1j).item() == 0
