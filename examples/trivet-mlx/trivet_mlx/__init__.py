"""Offers the `mlx` backend. Every user of trivet imports this, so it does not import MLX."""

from trivet.backend import BackendPlugin, hookimpl

_CLASS = "trivet_mlx.backend:MLXBackend"


@hookimpl
def trivet_backends() -> list[BackendPlugin]:
    return [BackendPlugin("mlx", _CLASS, protocol=1, install='pip install "mlx[cpu]"')]
