"""How a package offers backends, and how they are found."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import pluggy

from trivet.backend.protocol import PROTOCOL_VERSION
from trivet.backend.validation import name_problem

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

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
    # Imported here, so that `import trivet` does not pay for it.
    from importlib.metadata import entry_points

    offers: dict[str, BackendPlugin] = {}
    problems: list[tuple[str, str, str]] = []
    # trivet's own come first, so that no other package can take their names.
    for entry in sorted(entry_points(group=_GROUP), key=_priority):
        try:
            found = _offered_by(entry)
            problem = None if found else "offers nothing from trivet_backends"
        except (Exception, SystemExit) as error:
            found, problem = [], f"failed: {error!r}"
        if problem:
            problems.append((entry.name, entry.value, f"its plugin {entry.value} {problem}"))
        for plugin in found:
            if problem := _problem_of(plugin, offers):
                problems.append((str(plugin.name), entry.value, problem))
            else:
                offers[plugin.name] = plugin
    refusals: dict[str, str] = {}
    for name, module, problem in problems:
        refusals[f"{name} ({module})" if name in offers or name in refusals else name] = problem
    return offers, refusals


def _offered_by(entry: EntryPoint) -> list[BackendPlugin]:
    # A manager each: one hook call over all plugins would end at the first that raises.
    manager = pluggy.PluginManager(_GROUP)
    manager.add_hookspecs(sys.modules[__name__])
    manager.register(entry.load(), entry.name)
    manager.check_pending()
    (plugins,) = manager.hook.trivet_backends() or [()]
    return [
        BackendPlugin(*p) for p in ([plugins] if isinstance(plugins, BackendPlugin) else plugins)
    ]


def _problem_of(plugin: BackendPlugin, offers: dict[str, BackendPlugin]) -> str | None:
    if problem := name_problem(plugin.name):
        return problem
    if plugin.name in offers:
        return f"the name {plugin.name!r} is in use by {offers[plugin.name].backend}"
    if plugin.protocol != PROTOCOL_VERSION:
        return (
            f"it is written for protocol {plugin.protocol!r}, "
            f"and this trivet has protocol {PROTOCOL_VERSION}"
        )
    return None


def _priority(entry: EntryPoint) -> tuple[bool, str]:
    return entry.dist is None or entry.dist.name != "trivet", entry.name
