"""The plugin that offers the `triton` backend."""

from trivet.backend import BackendPlugin, hookimpl


@hookimpl
def trivet_backends() -> list[BackendPlugin]:
    return [
        BackendPlugin(
            "triton",
            "trivet_triton.backend:TritonBackend",
            protocol=1,
            install="on Linux, install PyTorch and Triton 3.6 or newer: pip install torch triton",
        )
    ]
