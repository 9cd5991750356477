"""`trivet.numpy`: joining and splitting."""

from trivet_conformance.specs._numpy import calls

SPECS = calls("""
    concatenate([x, y], 1)
    concatenate((i, [[1.5] * 5]), axis=None)
    concatenate([v, k], dtype=np.float32)
    concatenate([v, 2.5], None)
    concatenate([v, w], out=np.zeros(14, np.float32))
    concatenate([x, v]) -> ValueError
    concatenate([x, y], dtype=int) -> TypeError
    concat(t)
    stack([x, y], -1)
    stack([i, j], dtype=np.int8, casting="unsafe")
    stack([]) -> ValueError
    hstack([v, s, 1])
    hstack((x, y))
    vstack([v, w])
    row_stack: (np.row_stack if np.__name__ != "numpy" else np.vstack)([x, y[0]])
    dstack([x, y])
    column_stack([x, y[:, 0]])
    append(x, v)
    append(x, [[1] * 5], 0)
    block([[x, y], [np.ones(10, x.dtype)]])
    block([[[s]], [[1]]])
    block(x)
    block([[t, t], [t, t]])
    block([[x, y], [x]]) -> ValueError
    block([v, [w]]) -> ValueError
    unstack(t, axis=1)
    split(v, [2, 5])
    split(x, 2)
    split(v, 2) -> ValueError
    array_split(x, 3, 1)
    hsplit(x, [2])
    vsplit(x, 2)
    vsplit(v, 1) -> ValueError
    dsplit(t, 2)
""")
