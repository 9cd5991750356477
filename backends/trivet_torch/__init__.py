"""The plugin that offers the `torch` backend."""

from trivet.backend import BackendPlugin, hookimpl


@hookimpl
def trivet_backends() -> list[BackendPlugin]:
    return [
        BackendPlugin(
            "torch",
            "trivet_torch.backend:TorchBackend",
            protocol=1,
            install="install PyTorch 2.11 or newer: pip install torch",
        )
    ]
