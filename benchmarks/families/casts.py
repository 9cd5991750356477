"""Changes of dtype."""

from ..workload import Workload, operands


def _cast(source: str, target: str) -> Workload:
    return Workload(
        f"{source} to {target}",
        operands(1, source),
        trivet=lambda tv, x: tv.astype(x, target),
        numpy=lambda _, x: x.astype(target),
        torch=lambda torch, x: x.to(getattr(torch, target)),
        jax=lambda _, x: x.astype(target),
    )


WORKLOADS = [
    *[_cast("float32", target) for target in ("float16", "float64", "int32", "uint8", "bool")],
    *[_cast(source, "float32") for source in ("float16", "int32")],
    _cast("float16", "int32"),
]
