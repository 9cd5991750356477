"""`trivet.numpy`: the ufuncs, their options and their methods."""

from trivet_conformance.specs._numpy import calls

# These are trivet's own functions, whose specs hold them to more.
_RENAMED = {
    "v": """absolute arcsinh arctan ceil cos cosh exp expm1 floor negative positive sign signbit sin
        sinh square tanh trunc""",
    "v / 4": "arccos arcsin arctanh tan",
    "p + 1": "arccosh log log10 log1p log2 sqrt",
    "e": "isfinite isinf isnan logical_not",
    "v, w": "arctan2 copysign divide hypot logaddexp matmul maximum minimum multiply nextafter",
    "k, 2": """bitwise_and bitwise_or bitwise_xor equal floor_divide greater greater_equal
        left_shift less less_equal logical_and logical_or logical_xor not_equal remainder
        right_shift subtract""",
    "k": "invert",
}
_CALLS = {name: f"{name}({given})" for given, names in _RENAMED.items() for name in names.split()}
_STEPWISE = {
    "bitwise_count", "gcd", "heaviside", "lcm", "rint", "spacing", "ufunc.traits", "ufunc.aliases",
}  # fmt: skip

SPECS = calls("\n".join(_CALLS.values())) + calls(
    """
    add(v, [1, 2, 3, 4, 5, 6, 7], np.negative(w))
    add(x, 1, out=(y * 2,), where=m)
    add(2, 0.5)
    add(np.float32(2), k, dtype=np.float32, casting="unsafe")
    add: np.add(c := x * 1, y[0], out=c) is c, c
    add(v, s, out=k + 0, casting="unsafe")
    add(s, 1, out=v * 1)
    add(v, 1, out=k + 0) -> TypeError
    add(v, 1, dtype=np.int32) -> TypeError
    add(v, k, casting="no") -> TypeError
    add(x, 1, out=v * 1) -> ValueError
    add(v, w, where=k) -> TypeError
    add(v, x) -> ValueError
    bitwise_count(i * 1001)
    cbrt(v)
    cbrt(e * 27)
    conjugate(v)
    conjugate: np.conj(z), np.conjugate(b)
    deg2rad(v)
    degrees(v)
    divmod(v, 0.7)
    divmod(i, j, None, j + 0)
    divmod: np.divmod(i, -j), np.divmod(-7, j), np.divmod(m, True)
    exp2(v)
    exp2: np.exp2(e), np.exp2(z), np.exp2(k)
    fabs(v)
    fabs(z) -> TypeError
    float_power(p, i)
    fmax(v, w)
    fmax(e, e[::-1])
    fmin(n, 0.5)
    fmod(v, -0.7)
    fmod(i, j - 5)
    fmod(e, e[:, None])
    frexp(v)
    frexp: np.frexp(e), np.frexp(e * 1e-40)
    gcd(k * 6, -4)
    gcd(i, j)
    gcd(v, 2) -> TypeError
    heaviside(e, 0.25)
    lcm(k, -2)
    ldexp(v, k - 2)
    ldexp(e, [[-140], [3000], [-3000]])
    ldexp: np.ldexp(k, 2), np.ldexp(v, b), np.ldexp(1.5, k), np.ldexp(v, k.astype(np.uint8))
    ldexp(v, w) -> TypeError
    logaddexp2(v, w)
    logaddexp2(e, e)
    matvec(t, x[:2, :4])
    matvec(v, v) -> ValueError
    modf(v)
    modf(e)
    power(p, x)
    power(j, [2, -1, 0, 1, 3], out=j + 0, where=[True, False, True, True, True])
    power(j, i - 20) -> ValueError
    rad2deg(v)
    radians(v)
    reciprocal(p)
    reciprocal: np.reciprocal(2 * (i // 6) + 1), np.reciprocal(j.astype(np.uint8))
    rint(k)
    spacing(v)
    spacing(e[2:])
    vecdot(x, y, axis=0, keepdims=True)
    vecmat(v[:4], x)
    vecmat(z[:4], x)
    ufunc.traits: np.add.nin, np.frexp.nout, np.multiply.identity, np.abs.__name__ == "absolute"
    ufunc.aliases: np.mod is np.remainder, np.true_divide is np.divide, np.pow is np.power
    ufunc.reduce: np.add.reduce(x, 1, initial=2, where=m)
    ufunc.reduce: np.bitwise_or.reduce(j, None), np.subtract.reduce(x)
    ufunc.reduce: np.logaddexp.reduce(t, (0, 2), keepdims=True), np.hypot.reduce(v[:1])
    ufunc.reduce: np.maximum.reduce(o, initial=1), np.add.reduce(m), np.logical_and.reduce(x)
    ufunc.reduce: np.divide.reduce(j, 1, None, x[:, 0] * 1)
    ufunc.reduce: np.subtract.reduce(x, 1, initial=1, where=m)
    ufunc.reduce: np.maximum.reduce(o) -> ValueError
    ufunc.reduce: np.subtract.reduce(x, None) -> ValueError
    ufunc.reduce: np.sin.reduce(x) -> ValueError
    ufunc.accumulate: np.maximum.accumulate(v)
    ufunc.accumulate: np.add.accumulate(m, 1), np.subtract.accumulate(x)
    ufunc.accumulate: np.logical_xor.accumulate(b)
    ufunc.accumulate: np.add.accumulate(s) -> TypeError
    ufunc.reduceat: np.add.reduceat(x, [0, 3, 1], 1)
    ufunc.reduceat: np.subtract.reduceat(v, k), np.minimum.reduceat(i, [0, 2])
    ufunc.reduceat: np.add.reduceat(g.ravel(), [3, 400, 400, 410, 90]), np.add.reduceat(x, [0, 2])
    ufunc.reduceat: np.maximum.reduceat(g.reshape(-1, 2), [0, 7, 599]), np.add.reduceat(v, k[:0])
    ufunc.reduceat: np.add.reduceat(v, [7]) -> IndexError
    ufunc.outer: np.subtract.outer(v, x)
    ufunc.at: (np.add.at(c := v * 1, k, w), c)[1]
    ufunc.at: (np.negative.at(c := v * 1, k), np.subtract.at(c, [0, 0], 1), c)[2]
    ufunc.at: (np.bitwise_xor.at(c := i + 0, ([0, 0, 1], slice(2)), j[:3, :2]), c)[1]
    ufunc.at: (np.bitwise_xor.at((c := i + 0).T, [-1, 4, 0], j[:3, :4]), c)[1]
    ufunc.at: (np.negative.at(c := x * 1, m), np.negative.at(c, (k, [[-1], [4]])), c)[2]
    ufunc.at: (np.add.at(c := v * 1, np.arange(1200) % 9 - 4, g.ravel()), c)[1]
    ufunc.at: np.add.at(v * 1, [7], 1) -> IndexError
    """,
    without_gradient=_STEPWISE,
    frexp="frexp_exponent ldexp",
)
