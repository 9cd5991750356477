"""The spec of an operation that a user has declared with `custom_op`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import trivet as tv
from trivet_conformance import tolerances
from trivet_conformance.oracle import FLOAT32, FLOAT64, INEXACT, DType
from trivet_conformance.spec import Function, Gradient, Sampler, Spec, everywhere, one_tensor

_TO_ORDER_TWO = Gradient()


def op_spec(
    op: Any,
    sample: Sampler = one_tensor,
    *,
    reference: Function | None = None,
    dtypes: Sequence[DType] = (FLOAT32, FLOAT64),
    gradient: Gradient | None = _TO_ORDER_TWO,
) -> Spec:
    """Cases for its values and derivatives, also under `vmap` and `jvp`, on any layout.

    They are checked against `reference`, a function of NumPy arrays, or else against the
    operation's definition on the NumPy backend. `sample` draws the arguments of a call.
    """
    if reference is None and op.definition is None:
        raise ValueError(f"op_spec: {op.name} has no definition, so it needs a reference")

    def by_definition(*args: Any, **kwargs: Any) -> Any:
        with tv.use_backend("numpy"):
            args, kwargs = tv.tree_map(_as_tensor, (args, kwargs))
            return tv.tree_map(tv.Tensor.numpy, op.definition(*args, **kwargs))

    def expected(*args: Any, **kwargs: Any) -> Any:
        results = (reference or by_definition)(*args, **kwargs)
        return tuple(map(_near, results)) if isinstance(results, tuple | list) else _near(results)

    sweeps = everywhere(sample, 8, dtypes=list(map(np.dtype, dtypes)), values=("ordinary",))
    return Spec(op.name, expected, sweeps, function=op, gradient=gradient)


def _as_tensor(leaf: Any) -> Any:
    return tv.asarray(leaf) if isinstance(leaf, np.ndarray) else leaf


def _near(result: Any) -> Any:
    values = np.array(result)
    return tolerances.of_a_few_steps(values) if values.dtype in INEXACT else values
