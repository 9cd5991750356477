"""`trivet.numpy`: new arrays, ranges, grids, diagonals, and questions about types."""

from trivet_conformance.specs._numpy import calls

SPECS = calls("""
    array([v, w], ndmin=3)
    array(x)
    array([[1, 2.5], [True, s]], "f4")
    array(x, copy=None)
    array([["1.5", "-2"]], "f4")
    array([k[0], 2**24 + 1, np.float32(1.5)], "i4")
    array(["one"], float) -> ValueError
    array([[1, 2], [3]]) -> ValueError
    asarray(x)
    asarray(i, "h")
    asarray(x, "no dtype") -> TypeError
    asanyarray([1, 2], float)
    asarray_chkfinite(x)
    asarray_chkfinite(e) -> ValueError
    ascontiguousarray(x[:, ::2])
    asfortranarray(x[::2, ::2])
    require(x[:, ::2], None, ["C", "W"])
    copy(x)
    astype(i, np.int8)
    from_dlpack(i, copy=True)
    zeros((2, 3), np.int32)
    ones(3, "f4")
    full((2, 7), v)
    full(3, 2.5, int)
    empty: np.empty((2, 3), bool).shape
    empty_like: np.empty_like(x, shape=3).shape
    zeros_like(x)
    ones_like([1, 2], float, shape=(2, 2))
    full_like(i, 2.5)
    arange(1, 9, 2, np.int8)
    arange(0.5, stop=3)
    linspace(v, w, 4, axis=1)
    linspace(0, 1, 5, False, True)
    linspace(-3, 4, 6, dtype=int)
    linspace([0, -5], 7, 4, dtype=int)
    linspace(s, 2, 1)
    linspace(0, 1, -1) -> ValueError
    logspace(v, 1, 3)
    logspace(0, 2, 3, base=[2.0, 3.0], axis=-1)
    geomspace(p, 8, 3, dtype=p.dtype)
    geomspace(-1, -1000, 4)
    geomspace(1j, -8, 3, endpoint=False)
    geomspace(0, 1) -> ValueError
    meshgrid(v, k)
    meshgrid(v, w, [1, 2], sparse=True, indexing="ij")
    indices((2, 3))
    indices((2, 3), float, True)
    fromfunction(lambda row, column: row * 2 + column, (2, 3))
    mgrid: np.mgrid[0:2, -1:1:3j]
    mgrid: np.mgrid[1:8:2]
    ogrid: np.ogrid[:2, 1:4]
    r_: np.r_[v, 0, 1.5, w]
    r_: np.r_["0,2", 1:3, [4, 5]]
    r_: np.r_["1,3,1", v, w]
    c_: np.c_[x, y[:, 0]]
    eye(2, 3, 1, int)
    identity(3)
    tri(3, 4, -1)
    tril(x, 1)
    triu(v, -1)
    diag(v, -2)
    diag: np.diag(x, 1).copy()
    diag(t) -> ValueError
    diagflat(x, 1)
    diagonal: np.diagonal(t, -1, 2, 0).copy()
    vander(v, 3)
    vander(k, increasing=True)
    vander(v, 0)
    diag_indices(3, 3)
    diag_indices_from(a)
    diag_indices_from(x) -> ValueError
    tril_indices(3, 1, 4)
    triu_indices(4, 1)
    triu_indices(4, -1, 2)
    triu_indices(1)
    tril_indices(4, -2)
    tril_indices(0)
    tril_indices_from(x, -1)
    triu_indices_from(x)
    mask_indices(3, np.triu, 1)
    fill_diagonal: (np.fill_diagonal(c := x.copy(), v[:3]), c)[1]
    fill_diagonal: (np.fill_diagonal(c := np.zeros((8, 2)), [1, 2, 3], True), c)[1]
    fill_diagonal: (np.fill_diagonal(c := np.zeros((2, 2, 2)), 5), c)[1]
    shape: np.shape(x), np.shape([[1, 2]]), np.shape(1)
    ndim(t)
    size: np.size(t), np.size(t, -1)
    broadcast_shapes((2, 1), 3)
    result_type: np.result_type(x, 1j, np.int8).name
    promote_types: np.promote_types(x.dtype, "i2").name
    can_cast: np.can_cast(x.dtype, int), np.can_cast(x, np.float16, "same_kind")
    issubdtype: np.issubdtype(x.dtype, np.floating), np.issubdtype(i.dtype, np.floating)
    isdtype(x.dtype, ("bool", "real floating"))
    min_scalar_type: np.min_scalar_type(300).name, np.min_scalar_type(x).name
    common_type: np.common_type(x, i).__name__
    finfo: float(np.finfo(x.dtype).eps)
    iinfo: np.iinfo(i.dtype).max
    isscalar: np.isscalar(v[0]), np.isscalar(np.ones(())), np.isscalar(1.5)
    iterable: np.iterable(v), np.iterable(s), np.iterable(1)
    iscomplexobj([1])
    iscomplexobj(z)
    isrealobj(x)
    isfortran: np.isfortran(np.ones((2, 3)).T), np.isfortran(np.ones((2, 3)))
    shares_memory: np.shares_memory(v[::2], v[1::2]), np.shares_memory(v[::2], v[4:])
    may_share_memory: np.may_share_memory(v[::2], v[1::2]), np.may_share_memory(v, w)
    array2string(i, separator=",")
    array_repr(m)
    array_str(k)
    format_float_positional(np.asarray(0.25)[()], 4)
    format_float_scientific(1250.0)
    binary_repr(k[0], 4)
    base_repr(k[0] + 30, 16)
    frombuffer(bytearray(b"ab"), np.uint8)
    fromiter(range(3), np.float32)
    fromstring("1 2.5", sep=" ")
    fromstring("1 2.5", int, sep="") -> ValueError
    loadtxt(["1,2", "3,4"], delimiter=",")
    genfromtxt(["1,", "3,4"], delimiter=",")
""")
