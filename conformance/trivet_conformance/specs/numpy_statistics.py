"""`trivet.numpy`: reductions that skip NaNs, quantiles, covariance and histograms."""

from trivet_conformance.specs._numpy import calls

_METHODS = """
    inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen weibull
    median_unbiased normal_unbiased lower higher midpoint nearest
"""
_RULES = "auto doane fd rice scott sqrt stone sturges"

SPECS = calls("""
    nansum(n, 0)
    nanprod(n, 1, initial=2, where=m)
    nancumsum(n, 1)
    nancumprod(n, 0)
    nanmax(n, 1)
    nanmax(n[:, :1], 1, keepdims=True)
    nanmax(n, 0, initial=np.nan, where=m)
    nanmax(i, 0)
    nanmax(n * 1j + x, 0)
    nanmax(e[:, None], 1)
    nanmax(s, 0)
    nanmax(o, 1)
    nanmax(o, 0, initial=2)
    nanmax(o) -> ValueError
    nanmax(n, where=m) -> ValueError
    nanmin(n, 0, initial=0, where=m)
    nanargmax(n, 1)
    nanargmax(n[1, :1]) -> ValueError
    nanargmin(n)
    nanmean(n, 0)
    nanmean(n, dtype=np.int32) -> TypeError
    nanvar(n, 1, ddof=1)
    nanvar(n, 0, ddof=3)
    nanvar(n, 1, where=m, mean=y[:, :1])
    nanstd(n, 0, keepdims=True)
    nan_to_num(n, nan=2)
    nan_to_num(e, posinf=9)
    nan_to_num(z + e, nan=1, posinf=2, neginf=3)
    nan_to_num(i)
    median(x, 0)
    median(n, 1, keepdims=True)
    median(t, (0, 2))
    median(i)
    median(o, 0)
    nanmedian(n, 1)
    quantile(x, [0.1, 0.5, 1], 1)
    quantile(v, [0, 0.4], method="inverted_cdf", weights=k + b)
    quantile(x, [[0.3], [0.8]], 1, method="inverted_cdf", weights=j[0], keepdims=True)
    quantile(n, 0.3, 0)
    quantile(i, [0, 1])
    quantile(t, p[0] / 4, (2, 0))
    quantile(x, 1.5) -> ValueError
    quantile(x, 0.5, method="cubic") -> ValueError
    quantile(x, 0.5, weights=p) -> ValueError
    quantile(x, 0.5, method="inverted_cdf", weights=-p) -> ValueError
    percentile(v, 30)
    percentile(v, [50, 101]) -> ValueError
    nanquantile(n, 0.4, 0)
    nanquantile(n, [0.2, 1], 1, method="inverted_cdf", weights=j)
    nanpercentile(n, [10, 75], 1, method="hazen")
    cov(x)
    cov(x, y, False, True)
    cov(x, fweights=j[0], aweights=p[0])
    cov(z, w)
    cov(k, ddof=2)
    cov(t) -> ValueError
    cov(x, aweights=v) -> RuntimeError
    corrcoef(v, w)
    corrcoef(z, w)
    bincount(k, v, 6)
    histogram(v, 4, (-2, 2), weights=w)
    histogram(i, [-5, 0, 0, 2, 9], density=True)
    histogram(x, 7)
    histogram(i, 6, (-6, 6), weights=j)
    histogram(e, u, weights=z)
    histogram(e, 5, (-2.5, 1))
    histogram(o)
    histogram(s, 3)
    histogram(n) -> ValueError
    histogram(x, [2, 1]) -> ValueError
    histogram(x, 2.5) -> TypeError
    histogram_bin_edges(v, 3)
    histogram_bin_edges(i, "auto", (-4, 4))
    histogram2d(v, w, (2, [-3, 0, 1]), weights=u)
    histogram2d(k, v, [-3, 0, 1, 3], density=True)
    histogramdd(x[:, :2], (2, 3), [(-3, 3), None], weights=y[:, 0])
    histogramdd([v, w, k], 2, density=True)
    histogramdd(x, (2, 3)) -> ValueError
"""
    + "".join(f"quantile(x, [0, 0.125, 0.3, 0.5, 1], method={m!r})\n" for m in _METHODS.split())
    + "".join(f"histogram_bin_edges(x * y, {rule!r})\n" for rule in _RULES.split()),
    nanmax="extreme_of_numbers", nanmin="extreme_of_numbers",
)  # fmt: skip
