"""`trivet.numpy`: products."""

from trivet_conformance.specs._numpy import calls

SPECS = calls(
    """
    dot(x, y.T)
    dot(t, t.mT)
    dot(v, w)
    dot(t, x)
    dot(v, 2.0)
    dot(m, m.T)
    dot([1, 2, 3, 4], i)
    dot(z, z)
    dot(x, y.T, x @ x.T)
    dot(x, y) -> ValueError
    vdot(x, y)
    vdot(z, z[::-1])
    vdot(x, v) -> ValueError
    inner(t, a)
    inner(2, v)
    outer(x, v)
    outer([1, 2], k)
    kron(x, v)
    kron(i, t)
    kron(s, 2)
    kron(o, x)
    cross(x[:, :3], y[0, :3])
    cross(x[:2], y[:3], axis=0)
    cross(i[:, :2], j[:, :2])
    cross(t, x[:3, :4].T, 1, 1, 0)
    cross(x, y) -> ValueError
    tensordot(t, x, 1)
    tensordot(t, t, ([0, 2], [0, 2]))
    tensordot(v, [1, 2], 0)
    trace(t, 1, 2, 1)
    trace(i, dtype=np.float32)
    trace(m)
    trace(v) -> ValueError
    einsum("ij,kj->ik", x, y, optimize=True)
    einsum("...ji", t)
    einsum("ijk -> kij", t)
    einsum(x, [0, 1], y, [2, 1], [2, 0])
    einsum("ii", a)
    einsum: np.einsum("ii->i", a) + 1
    einsum("i,->i", v, 2)
    einsum("ij,kj", x, y, out=a * 0)
    einsum("ij->j", i, dtype=np.float32, casting="unsafe")
    einsum("ij,jk,kl", x.T, a, y, optimize=np.einsum_path("ij,jk,kl", x.T, a, y)[0])
    einsum("ij->", x, dtype=np.int32) -> TypeError
    einsum("ij,jk", x, y) -> ValueError
    einsum_path: np.einsum_path("ij,jk,kl", x.T, a, y[:, :1])[0][1:]
""",
    without_gradient=["einsum_path"],
    vdot="dot conjugated_dot",
)
