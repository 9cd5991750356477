"""`trivet.numpy`: sorting, searching and sets."""

from trivet_conformance.specs._numpy import calls

SPECS = calls("""
    sort(x, 0)
    sort(n, None, "stable")
    sort(z)
    sort(x, order="a") -> ValueError
    argsort(i, 0, stable=True)
    argsort(k + 1j * b, kind="stable")
    lexsort((v, k))
    lexsort(j // 4)
    lexsort((x, m), 0)
    lexsort((v, x)) -> ValueError
    sort_complex(k + 1j * v)
    sort_complex(k)
    partition(x, 2)[:, 2]
    partition: np.sort((c := np.partition(g, 9, 0))[:9], 0), c[9], np.sort(c[10:], 0)
    partition: np.sort((c := np.partition(g, [-3, 5]))[:, 6:-3]), c[:, 5], c[:, -3]
    partition: np.sort((c := np.partition(np.sqrt(g), 99, None))[:99]), c[99], np.sort(c[100:])
    partition(np.sqrt(g), -2)[:, -2]
    partition(z, 2)[2]
    partition(o, 0)
    partition(v, 7) -> ValueError
    argpartition(x, [1, -1], 0)[1::2]
    argpartition: np.sort((c := np.argpartition(g, 9, 0))[:9], 0), c[9], np.sort(c[10:], 0)
    argpartition: np.sort((c := np.argpartition(g, [-3, 5]))[:, 6:-3]), c[:, 5], c[:, -3]
    argpartition: np.sort((c := np.floor(g).ravel())[np.argpartition(c, 500)[:501]])
    argpartition: (c := np.sqrt(g).ravel())[np.argpartition(c, [9, -9])[[9, -9]]]
    argpartition(z, 2)[2]
    argpartition(v, 1.0) -> TypeError
    searchsorted(u, x, "right")
    searchsorted(v, 0.5, sorter=np.argsort(v))
    searchsorted(u + 1j, u + 2j * b)
    digitize(i, [4, 0, -3], True)
    digitize(x, u)
    digitize(x, [1, 3, 2]) -> ValueError
    unique(v)
    unique(i, True, True, True)
    unique(n, True, True, True)
    unique(n, return_counts=True, equal_nan=False)
    unique(j[:3] // 8, True, True, True, 1)
    unique(t > 2, return_inverse=True, axis=-1)
    unique(n * 0 + 1, return_counts=True, axis=0)
    unique(o, axis=0)
    unique_all(k)
    unique_counts(k)
    unique_inverse(i)
    unique_values(v)
    isin(i, [1, 2.0, -3], invert=True)
    intersect1d(i, k, return_indices=True)
    intersect1d(j, [1, 5, 5, 2.5])
    union1d(v, k)
    setdiff1d(i, k)
    setdiff1d(v, v[:2], True)
    setxor1d(j, k)
""", partition="partition", argpartition="partition_order")  # fmt: skip
