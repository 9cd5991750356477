"""`trivet.numpy`: reading and writing by position or condition, and calls of the user's code."""

from trivet_conformance.specs._numpy import calls

SPECS = calls("""
    take(x, k, 1)
    take(x, i * 3, mode="wrap")
    take(v, i, mode="clip")
    take(v, [])
    take(x, [4], 0) -> IndexError
    take_along_axis(x, j % 4, 0)
    take_along_axis(x, k, None)
    put: (np.put(c := x.copy(), [7, -1, 3], v[:2]), c)[1]
    put: (np.put((c := x.copy()).T, [1, 99], 5, "clip"), c)[1]
    put_along_axis: (np.put_along_axis(c := x.copy(), j[:, :1] % 5, y[:, :1], 1), c)[1]
    putmask: (np.putmask(c := x.copy(), m, v), c)[1]
    putmask: (np.putmask(c := x.copy(), m, 0), c)[1]
    place: (np.place(c := x.copy(), m, v[:3]), c)[1]
    copyto: (np.copyto(c := x.copy(), y[0], where=m), c)[1]
    copyto: (np.copyto(c := i.copy(), 2.5, "unsafe"), c)[1]
    copyto(i, x) -> TypeError
    choose(j % 3, [x, y[0], 1])
    choose(i, x, mode="wrap")
    choose(-j, [x, y]) -> ValueError
    compress([1, 0, 1], x, 1)
    extract(m, x)
    select([m, i > 0], [x, y], 2)
    select([b], [1.5])
    select([i], [x]) -> TypeError
    where(i, x, 0)
    where(m)
    where([True, False], 1, 2.5)
    where(m, x) -> ValueError
    nonzero(i)
    flatnonzero(m)
    argwhere(m)
    argwhere(s)
    ix_(k, b, [])
    unravel_index(j, (2, 3, 4))
    unravel_index(7, (3, 4), "F")
    unravel_index([12], (3, 4)) -> ValueError
    ravel_multi_index((k, 1), (4, 3))
    ravel_multi_index((i, j), (4, 3), ("wrap", "clip"), "F")
    ravel_multi_index(([-1], [0]), (4, 3)) -> ValueError
    piecewise(x, [m, i > 5], [lambda part: part * part, 1, lambda part: -part])
    piecewise(s, True, [2])
    apply_along_axis(lambda line: line[:2] * line[1], 0, x)
    apply_along_axis(np.diag, 1, t)
    apply_over_axes(np.sum, t, [0, -1])
    vectorize: np.vectorize(lambda one, other: one * other)(i[:2, :1], j[0, :2])
    vectorize: np.vectorize(lambda one, by: (one // by, one / by), excluded=["by"])(k[:2], by=2)
    vectorize: np.vectorize(lambda row: row[::-1] * 2, signature="(n)->(n)")(x)
    vectorize: np.vectorize(abs, otypes="f")(o)
    ndenumerate: [(index, int(one)) for index, one in np.ndenumerate(i[:2, :2])]
""")
