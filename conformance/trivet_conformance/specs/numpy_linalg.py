"""`trivet.numpy.linalg` and `trivet.numpy.fft`. Signs that are left open are squared away."""

from trivet_conformance.specs._numpy import calls

SPECS = calls(
    """
    linalg.cholesky(h, upper=True)
    linalg.cholesky(-h) -> LinAlgError
    linalg.cond(a, 1)
    linalg.cond(a)
    linalg.cond(h, -2)
    linalg.cond([[[1, 2], [2, 4]], [[1, 2], [3, 4]]], "fro")
    linalg.cond([[0, 0], [0, 0]])
    linalg.cond(v) -> LinAlgError
    linalg.cross(x[:, :3], [1, 2, 3])
    linalg.det(a / 8)
    linalg.diagonal: np.linalg.diagonal(t, offset=1) + 1
    linalg.eig: [abs(part) for part in np.linalg.eig([[1, 2], [0, 3]])]
    linalg.eig: np.linalg.eig([[0, 1], [-1, 0]]).eigenvalues ** 2
    linalg.eigvals: np.linalg.eigvals(a).sum()
    linalg.eigh: [part**2 for part in np.linalg.eigh(a, "U")]
    linalg.eigh(a, "X") -> ValueError
    linalg.eigvalsh(a)
    linalg.eigvalsh(a + 1j * x[:, :4], "U")
    linalg.inv(a)
    linalg.inv([[1, 2], [2, 4]]) -> LinAlgError
    linalg.lstsq(np.concatenate([a, x.T]), v[[0, 1, 2, 3, 4, 5, 6, 0, 1]])
    linalg.lstsq(a[:3], x[:3], rcond=-1)
    linalg.lstsq([[1, 2], [2, 4], [3, 6]], [1, 2, 4])[:3]
    linalg.lstsq(np.concatenate([a, 1j * x.T]), np.concatenate([x, y, x[:1]]))
    linalg.lstsq(o, o)
    linalg.lstsq(x, v) -> LinAlgError
    linalg.matmul(x, [1, 2, 3, 4, 5])
    linalg.matrix_norm(t, ord=1)
    linalg.matrix_power(a / 8, 3)
    linalg.matrix_power(a, 1)
    linalg.matrix_rank(a, 5.5)
    linalg.matrix_rank([[1, 2], [2, 4]])
    linalg.matrix_rank(a, hermitian=True, rtol=0.4)
    linalg.matrix_rank(a, 1, rtol=1) -> ValueError
    linalg.matrix_transpose(t)
    linalg.multi_dot([x.T, a, y, x[0]])
    linalg.multi_dot([v[:4], a, w[:4]])
    linalg.multi_dot([a]) -> ValueError
    linalg.norm(t)
    linalg.norm(t, 1, (2, 0), True)
    linalg.norm(i, axis=1)
    linalg.norm(x, "nuc")
    linalg.norm(z, np.inf)
    linalg.norm(v, 3, keepdims=True)
    linalg.norm(t, 2) -> ValueError
    linalg.outer(v, [1, 2])
    linalg.pinv(a[:3])
    linalg.pinv(v[:, None] ** 0 * w)
    linalg.pinv(a, 0.4, True)
    linalg.pinv(a, rtol=None)
    linalg.qr: [part**2 for part in np.linalg.qr(a[:, :3])]
    linalg.qr: np.linalg.qr(x, "r") ** 2
    linalg.qr: np.linalg.qr(a[:, :3], "complete").Q ** 2
    linalg.slogdet(a)
    linalg.solve(a, [1, 2, 3, 4])
    linalg.svd(x, compute_uv=False)
    linalg.svd: [part**2 for part in np.linalg.svd(a[:3], False)]
    linalg.svd(a, hermitian=True).S
    linalg.svdvals(x)
    linalg.tensordot(t, x, axes=1)
    linalg.tensorinv(a.reshape(4, 2, 2), 1)
    linalg.tensorinv(t) -> LinAlgError
    linalg.tensorsolve(a.reshape(2, 2, 4), x[:2, :2])
    linalg.tensorsolve(a.reshape(2, 2, 4), v[:4], (1, 0))
    linalg.trace(t, offset=1)
    linalg.vecdot(x, y, axis=0)
    linalg.vector_norm(t, axis=(0, 1), ord=1)
    fft.fft(x, 6, 0, "ortho")
    fft.fft([1, 2, 3])
    fft.fft(z, out=z * 0)
    fft.fft(v, 0) -> ValueError
    fft.ifft(z)
    fft.rfft(v)
    fft.irfft(z, 9)
    fft.hfft(z)
    fft.ihfft(v)
    fft.fftn(t, (3, 5), (0, 2))
    fft.ifftn(t)
    fft.rfftn(t)
    fft.irfftn(t)
    fft.fft2(t)
    fft.ifft2(t, (2, 6))
    fft.rfft2(t, axes=(2, 0))
    fft.irfft2(t)
    fft.fftshift(x, 1)
    fft.ifftshift(x)
    fft.fftfreq(5, 0.5)
    fft.rfftfreq(6, j[0, 0])
""",
)
