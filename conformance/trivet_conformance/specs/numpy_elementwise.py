"""`trivet.numpy`: functions of single elements that are no ufuncs."""

from trivet_conformance.specs._numpy import calls

SPECS = calls("""
    clip(x, -1, p)
    clip(i, None, 2.5)
    clip(e, min=0)
    clip([1, 5, 9], 2, [3, 4, 20])
    clip(x, 0, 1, y * 1, where=m)
    clip(x, 0, 1, min=0) -> ValueError
    round(x, 2)
    round(i * 5, -1)
    round(e)
    round: np.round(i, 1) + 0
    round(z, 1)
    round(x * 100, -1, y * 0)
    round(x, 1.5) -> TypeError
    around(v, 1)
    fix(x)
    real(x)
    real: np.real(z) + 1
    imag: np.imag(z) + 1
    imag(i)
    angle(z, deg=True)
    angle(e)
    angle(i)
    real_if_close(v)
    real_if_close: np.real_if_close(v + 1e-20j) + 1
    real_if_close(z)
    isreal(z * b + v)
    isreal(v)
    iscomplex(z * b + v)
    iscomplex(v)
    isposinf(e)
    isposinf(z) -> TypeError
    isneginf(e)
    isneginf(k)
    isclose(e, e[:, None], 0.1, 1, equal_nan=True)
    isclose(i, 2, atol=j)
    isclose(1, 1.000001)
    isclose(z, z + 1e-9j)
    allclose(x, x + 1e-9)
    allclose(n, n)
    allclose([1, 2], 1, atol=1)
    array_equal(n, n, equal_nan=True)
    array_equal(n, n)
    array_equal(v, v[None])
    array_equiv(v, [v, v])
    array_equiv(v, x)
    sinc(x)
    sinc(k)
    i0(v)
    i0: np.i0(x * 12) / 2.718 ** abs(x * 12)
    i0(k)
    i0(z) -> TypeError
""")
