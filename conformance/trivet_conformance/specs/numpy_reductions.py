"""`trivet.numpy`: sums, extremes, moments and running totals."""

from trivet_conformance.specs._numpy import calls

SPECS = calls("""
    sum(x, 1, where=m, initial=2)
    sum(i, (0, 1), np.float32, None, True)
    sum(s, 0)
    sum(m, 0, bool)
    sum([[1, 2], [3, 4]], -1, initial=1.5)
    sum(x, 0, out=y[0] * 0)
    sum(x, where=i) -> TypeError
    sum(x, 2) -> IndexError
    prod(x, 0, where=m[0], initial=2)
    max(x, 1, where=m, initial=-1)
    max(i, keepdims=True)
    max(o, 0, initial=3)
    max(z)
    max(n, 0)
    max(x, where=m) -> ValueError
    max(o) -> ValueError
    min(x, (1, 0))
    amax(x, 0)
    amin(x, 1)
    amin(z, initial=0)
    ptp(x, 1)
    argmax(x, 1, keepdims=True)
    argmax(z)
    argmin(n)
    argmin(z * b, 0)
    any(i, 0, where=m)
    all(x > -2, 1, where=m)
    count_nonzero(i, 0)
    mean(x, 1, where=[True, False, True, True, False])
    mean(i, None, np.float32, keepdims=True)
    mean(i, 0, np.int32)
    mean(i, 0, 'f')
    mean(i.astype('f4'))
    mean(z, where=b)
    var(x, 0, ddof=1)
    var(x, 1, where=m, keepdims=True)
    var(x, 0, ddof=4)
    var(z, where=b, correction=1)
    var(i, 1, np.float32)
    var(x, ddof=1, correction=1) -> ValueError
    std(x, 1, mean=y[:, :1])
    std(i)
    average(x, 1, p[0], True)
    average(i, 0, returned=True, keepdims=True)
    average(t, (2, 0), p[:, :2])
    average(i, weights=j)
    average(x, weights=v) -> TypeError
    average(x, 0, v) -> ValueError
    average(v[:2], weights=[1, -1]) -> ZeroDivisionError
    cumsum(x)
    cumsum(m, 1, bool)
    cumsum(i, 0, np.float32)
    cumprod(x, 1)
    cumulative_sum(x, axis=0, include_initial=True)
    cumulative_sum(x) -> ValueError
    cumulative_prod(v, include_initial=True)
""")
