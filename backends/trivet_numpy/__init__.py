"""The plugin that offers the `numpy` backend."""

from trivet.backend import BackendPlugin, hookimpl


@hookimpl
def trivet_backends() -> list[BackendPlugin]:
    return [BackendPlugin("numpy", "trivet_numpy.backend:NumPyBackend", protocol=1)]
