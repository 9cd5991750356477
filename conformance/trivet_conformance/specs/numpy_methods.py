"""The methods and attributes that Tensor has of ndarray."""

from trivet_conformance.specs._numpy import calls

_LINES = """
    ndarray.argpartition: x.argpartition(2)[:, 2]
    ndarray.argsort: v.argsort()
    ndarray.choose: k.choose([v, w, 1, 2])
    ndarray.clip: x.clip(-1, max=1)
    ndarray.compress: x.compress([True, False, True], axis=1)
    ndarray.conj: z.conj(), v.conj()
    ndarray.conjugate: z.conjugate()
    ndarray.cumprod: x.cumprod(1)
    ndarray.cumsum: x.cumsum()
    ndarray.diagonal: x.diagonal(1) * 1
    ndarray.dot: x.dot(v[:5])
    ndarray.fill: (c := x * 1).fill(s) or c
    ndarray.fill: x.fill(v) -> ValueError
    ndarray.flat: x.flat[::6], x.T.flat[3], len(x.flat), list(v[:2].flat), k.flat == 1
    ndarray.flat: (c := x * 1).T.flat.__setitem__(slice(1, 8), [1, 2]) or c
    ndarray.flatten: x.flatten(), x.flatten("F"), x.T.flatten()
    ndarray.imag: z.imag * 1, v.imag * 1
    ndarray.item: x.item(7), x.item(1, -2), x.item((1, 1))
    ndarray.item: x.item(20) -> IndexError
    ndarray.itemsize: x.itemsize
    ndarray.nonzero: m.nonzero()
    ndarray.partition: (c := v * 1).partition(3) or c[3]
    ndarray.put: (c := x * 1).put([1, 7], s) or c
    ndarray.ravel: x.ravel()
    ndarray.real: z.real * 1, v.real
    ndarray.repeat: x.repeat(2, 1)
    ndarray.round: x.round(1)
    ndarray.searchsorted: u.searchsorted(w, "right")
    ndarray.sort: (c := x * 1).sort(0) or c
    ndarray.sort: x.sort(None) -> TypeError
    ndarray.squeeze: x[None].squeeze()
    ndarray.swapaxes: t.swapaxes(0, 2)
    ndarray.take: x.take([1, -1], 1)
    ndarray.tobytes: i.tobytes() == i.T.tobytes("F")
    ndarray.trace: x.trace()
    ndarray.transpose: t.transpose(1, 0, 2), t.transpose(), t.transpose((2, 0, 1))
    ndarray.view: v.astype(np.float32).view(np.int32) * 1, x.view()
    ndarray.view: z.copy().view(v.dtype) * 1, x[:, :4].copy().view(z.dtype) * 1
    ndarray.view: m.view(np.int8) * 1
    ndarray.view: i.copy().view("u1") * 1, i.astype("i2")[:, :4].copy().view("i4") * 1
    ndarray.view: k.astype(np.int8).view(np.int32) -> ValueError
    ndarray.options: x.sum(0, np.float32, None, True), x.max(1, initial=0, where=m), x.std(ddof=1)
    ndarray.options: x.reshape(5, 4, order="F"), x.copy("F"), x.astype(np.float32, "C", "same_kind")
    ndarray.options: x.mean(0, None, y[0] * 1), m.any(1, where=m[0]), x.argmin(1, keepdims=True)
    ndarray.options: j.mean(dtype=np.int32), j.var(1, dtype=np.float32, ddof=1)
    ndarray.__divmod__: divmod(v, 0.7)
    ndarray.__rdivmod__: divmod(5, j)
    ndarray.__array_function__: __import__("numpy").hstack([v, w])
    ndarray.__hash__: hash(k[0]) == hash(int(k[0]))
    ndarray.__str__: str(k[0])
    ndarray.__trunc__: (v[0] if hasattr(v[0], "__trunc__") else float(v[0])).__trunc__()
    ndarray.is_integer: v[0].is_integer(), np.floor(v)[0].is_integer()
    ndarray.__round__: round(s[()]), round(s[()], 1)
"""
# The functions that they hand on to are differentiated by their own specs.
SPECS = calls(_LINES, without_gradient=["ndarray.options"])  # which casts to float32
