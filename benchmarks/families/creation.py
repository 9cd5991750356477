"""New tensors. The input only gives the size and the device."""

from ..workload import Workload, alike, named, operands

WORKLOADS = [
    named("zeros_like", operands(1)),
    alike("full_like", operands(1), lambda xp, x: xp.full_like(x, 2.5)),
    Workload(
        "arange",
        operands(1),
        trivet=lambda tv, x: tv.arange(x.size, device=x.device),
        numpy=lambda np, x: np.arange(x.size),
        torch=lambda torch, x: torch.arange(x.numel(), device=x.device),
        jax=lambda jax, x: jax.numpy.arange(x.size),
    ),
    Workload(
        "arange with a step",
        operands(1),
        trivet=lambda tv, x: tv.arange(5, x.size, 3, device=x.device),
        numpy=lambda np, x: np.arange(5, x.size, 3),
        torch=lambda torch, x: torch.arange(5, x.numel(), 3, device=x.device),
        jax=lambda jax, x: jax.numpy.arange(5, x.size, 3),
    ),
    Workload(
        "linspace",
        operands(1),
        trivet=lambda tv, x: tv.linspace(1, 2, x.size, device=x.device),
        numpy=lambda np, x: np.linspace(1, 2, x.size),
        torch=lambda torch, x: torch.linspace(
            1, 2, x.numel(), dtype=torch.float64, device=x.device
        ),
        jax=lambda jax, x: jax.numpy.linspace(1, 2, x.size),
        rtol=1e-6,
    ),
    Workload(
        "eye",
        operands(1),
        trivet=lambda tv, x: tv.eye(*x.shape, dtype=x.dtype, device=x.device),
        numpy=lambda np, x: np.eye(*x.shape, dtype=x.dtype),
        torch=lambda torch, x: torch.eye(*x.shape, device=x.device),
        jax=lambda jax, x: jax.numpy.eye(*x.shape),
    ),
]
