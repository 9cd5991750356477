"""The plugin that offers the `numba` backend."""

from trivet.backend import BackendPlugin, hookimpl


@hookimpl
def trivet_backends() -> list[BackendPlugin]:
    return [
        BackendPlugin(
            "numba",
            "trivet_numba.backend:NumbaBackend",
            protocol=1,
            install="install Numba's compiler: pip install llvmlite",
        )
    ]
