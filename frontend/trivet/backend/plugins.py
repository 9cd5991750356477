"""How a package offers backends, and how they are found."""

from __future__ import annotations

import importlib.metadata
import sys
from collections.abc import Iterable
from typing import NamedTuple

import pluggy

from trivet.backend.protocol import PROTOCOL_VERSION

_GROUP = "trivet"

hookimpl = pluggy.HookimplMarker(_GROUP)
hookspec = pluggy.HookspecMarker(_GROUP)


class BackendPlugin(NamedTuple):
    """An offer of one backend that imports nothing heavy."""

    name: str
    backend: str
    """The class, as `module:Class`. It is imported when the backend is first used."""
    protocol: int
    """The `PROTOCOL_VERSION` that the class was written for, as a literal."""
    install: str = ""
    """What to tell a user for whom the import fails."""


@hookspec
def trivet_backends() -> Iterable[BackendPlugin]:  # type: ignore[empty-body]
    """The backends of a module named in the `trivet` entry point group."""


def discover() -> tuple[dict[str, BackendPlugin], dict[str, str]]:
    """The offered backends by name, and why each of the others was turned down."""
    offers: dict[str, BackendPlugin] = {}
    refusals: dict[str, str] = {}
    # trivet's own come first, so that no other package can take their names.
    for entry in sorted(importlib.metadata.entry_points(group=_GROUP), key=_priority):
        try:
            # A manager each: one hook call over all plugins would end at the first that raises.
            manager = pluggy.PluginManager(_GROUP)
            manager.add_hookspecs(sys.modules[__name__])
            manager.register(entry.load(), entry.name)
            manager.check_pending()
            (plugins,) = manager.hook.trivet_backends() or [()]
            found = [BackendPlugin(*plugin) for plugin in plugins]
        except Exception as error:
            refusals[entry.name] = f"its plugin {entry.value} failed: {error!r}"
            continue
        if not found:
            refusals[entry.name] = f"its plugin {entry.value} offers nothing from trivet_backends"
        for plugin in found:
            if plugin.name in offers:
                refusals[f"{plugin.name} ({entry.value})"] = "another plugin has that name"
            elif plugin.protocol != PROTOCOL_VERSION:
                refusals[plugin.name] = (
                    f"it is written for protocol {plugin.protocol}, "
                    f"and this trivet has protocol {PROTOCOL_VERSION}"
                )
            else:
                offers[plugin.name] = plugin
    return offers, refusals


def _priority(entry: importlib.metadata.EntryPoint) -> tuple[bool, str]:
    return entry.dist is None or entry.dist.name != "trivet", entry.name
