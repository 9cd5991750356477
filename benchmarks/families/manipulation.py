"""Copies, joins and changes of shape. A view alone costs nothing, so each is used."""

from ..workload import Workload, alike, operands

WORKLOADS = [
    Workload(
        "copy",
        operands(1),
        trivet=lambda _, x: x.copy(),
        numpy=lambda _, x: x.copy(),
        torch=lambda _, x: x.clone(),
        jax=lambda _, x: x.copy(),
    ),
    Workload(
        "row-major copy of a transpose",
        operands(1),
        trivet=lambda _, x: x.T.copy(),
        numpy=lambda _, x: x.T.copy(),
        torch=lambda _, x: x.T.contiguous(),
        jax=lambda _, x: x.T.copy(),
    ),
    alike("asarray of a transpose", operands(1), lambda xp, x: xp.asarray(x.T, copy=True)),
    alike("reshape of a transpose", operands(1), lambda xp, x: xp.reshape(x.T, (-1,))),
    alike("transpose times 2", operands(1), lambda _, x: x.T * 2),
    alike("stepped slice times 2", operands(1), lambda _, x: x[1::2, ::3] * 2),
    alike("concat of rows", operands(2), lambda xp, x, y: xp.concat([x, y])),
    alike("concat of columns", operands(2), lambda xp, x, y: xp.concat([x, y], axis=1)),
    alike("stack", operands(2), lambda xp, x, y: xp.stack([x, y], axis=1)),
]
