"""`trivet.numpy`: joining and splitting."""

from trivet_conformance.specs._numpy import calls

SPECS = calls("""
    concatenate([x, y], 1)
    concatenate((i, [[1.5] * 5]), axis=None)
    concatenate([v, k], dtype=np.float32)
    concatenate([x, v]) -> ValueError
""")
