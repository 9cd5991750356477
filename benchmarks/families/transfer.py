"""Copies from the host and back."""

from ..workload import COMPILERS, Array, Draw, Workload, operands


def _with_anchor(draw: Draw) -> tuple[Array, ...]:
    return draw.floats(*draw.shape(1, 1)), draw.floats(1)


WORKLOADS = [
    Workload(
        "asarray",
        _with_anchor,
        trivet=lambda tv, host, anchor: tv.asarray(host, device=anchor.device),
        numpy=lambda np, host, _: np.array(host),
        torch=lambda torch, host, anchor: torch.tensor(host, device=anchor.device),
        jax=lambda jax, host, _: jax.numpy.array(host),
        host_inputs=1,
        not_for=COMPILERS,
    ),
    Workload(
        "numpy()",
        operands(1),
        trivet=lambda _, x: x.numpy(),
        numpy=lambda np, x: np.array(x),
        torch=lambda _, x: x.to("cpu", copy=True),
        jax=lambda jax, x: jax.device_get(x),
        not_for=COMPILERS,
    ),
]
