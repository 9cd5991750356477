"""Names from NumPy, PyTorch and JAX that trivet spells otherwise, so that the error can say how."""

from __future__ import annotations

import importlib
from typing import Any

from trivet.types.errors import TrivetAttributeError

FUNCTIONS = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **dict.fromkeys(("array", "tensor", "as_tensor", "from_numpy", "asanyarray"), "asarray"),
    **dict.fromkeys(("concatenate", "cat", "hstack", "vstack"), "concat"),
    **dict.fromkeys(("transpose", "permute"), "permute_dims"),
    **dict.fromkeys(("dot", "mm", "bmm"), "matmul"),
    **dict.fromkeys(("ravel", "flatten"), "reshape"),
    **dict.fromkeys(("div", "true_divide"), "divide"),
    **dict.fromkeys(("invert", "bitwise_not"), "bitwise_invert"),
    **dict.fromkeys(("around", "rint"), "round"),
    **dict.fromkeys(("jacfwd", "jacrev"), "jacobian"),
    **dict.fromkeys(("outer", "cross", "trace", "diagonal", "det"), "linalg.{}"),
    "absolute": "abs", "amax": "max", "amin": "min", "bool_": "bool", "clamp": "clip",
    "conjugate": "conj", "cumprod": "cumulative_prod", "cumsum": "cumulative_sum",
    "double": "float64", "eq": "equal", "ge": "greater_equal", "gt": "greater", "half": "float16",
    "identity": "eye", "le": "less_equal", "left_shift": "bitwise_left_shift", "long": "int64",
    "lt": "less", "mod": "remainder", "movedim": "moveaxis", "mul": "multiply", "ndarray": "Tensor",
    "ne": "not_equal", "neg": "negative", "norm": "linalg.vector_norm", "power": "pow",
    "promote_types": "result_type", "put_along_axis": "scatter_along_axis",
    "repeat_interleave": "repeat", "right_shift": "bitwise_right_shift", "sub": "subtract",
    "take_along_dim": "take_along_axis", "unbind": "unstack", "unique": "unique_values",
    "unsqueeze": "expand_dims", "jit": "compile", "remat": "checkpoint",
}  # fmt: skip

METHODS = {
    **dict.fromkeys(("to", "cpu", "cuda"), "x.to_device(device) or x.astype(dtype)"),
    **dict.fromkeys(("float", "double", "half", "long"), "x.astype(dtype)"),
    **dict.fromkeys(("byteswap", "ctypes", "flags", "strides", "tofile"), "that of x.numpy()"),
    **dict.fromkeys(("backward", "requires_grad_"), "trivet.grad(function)(x)"),
    "detach": "trivet.stop_gradient(x)",
    "clone": "x.copy()", "dim": "x.ndim", "numel": "x.size", "permute": "x.transpose(axes)",
    "resize": "x = trivet.numpy.resize(x, shape)", "unsqueeze": "trivet.expand_dims(x, axis)",
}  # fmt: skip


def missing_function(name: str) -> Any:
    if name == "lib":  # where xarray's `rolling` looks for `sliding_window_view`
        return importlib.import_module("trivet.numpy.lib")
    advice = f"; use trivet.{FUNCTIONS[name].format(name)}" if name in FUNCTIONS else ""
    raise TrivetAttributeError(f"module 'trivet' has no attribute {name!r}{advice}")


class MissingMethod:
    """Stands in for one name. A `__getattr__` on Tensor would slow every attribute down."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type) -> MissingMethod:
        if instance is None:
            return self
        raise TrivetAttributeError(
            f"a Tensor has no attribute {self.name!r}; use {METHODS[self.name]}"
        )
