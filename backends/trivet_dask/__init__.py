"""The plugin that offers the `dask` backend, and the exchange with `dask.array`."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from trivet.backend import BackendPlugin, hookimpl

if TYPE_CHECKING:
    from trivet_dask.exchange import from_dask, to_dask

__all__ = ["from_dask", "to_dask"]


@hookimpl
def trivet_backends() -> list[BackendPlugin]:
    install = "pip install 'trivet[dask]'"
    return [BackendPlugin("dask", "trivet_dask.backend:DaskBackend", protocol=1, install=install)]


def __getattr__(name: str) -> Any:
    # On first use, as finding the plugin must import no dask.
    if name in __all__:
        return getattr(importlib.import_module("trivet_dask.exchange"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
