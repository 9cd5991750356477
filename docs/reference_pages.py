"""A Sphinx extension that writes the API reference from each namespace's `__all__`."""

import importlib
import inspect
from pathlib import Path

import trivet as tv

NAMESPACES = [
    "trivet", "trivet.linalg", "trivet.fft", "trivet.random", "trivet.nn", "trivet.optim",
    "trivet.torch", "trivet.backend", "trivet.backend.verdicts", "trivet.fusion",
    "trivet_conformance", "trivet_dask",
]  # fmt: skip


def heading(text, mark):
    return f"{text}\n{mark * len(text)}\n"


def entry(name, item):
    if item is tv.Device or item is tv.DType:  # their members serve backends and the frontend
        return f".. autoclass:: {name}()\n"
    if inspect.isclass(item):
        hints = [
            own for own, member in vars(item).items() if type(member).__name__ == "MissingMethod"
        ]
        options = f"   :members:\n   :undoc-members:\n   :exclude-members: {', '.join(hints)}\n"
        return f".. autoclass:: {name}\n{options}"
    if inspect.isroutine(item):
        return f".. autofunction:: {name}\n"
    return f".. py:data:: {name}\n"


def family(item):
    """The module that defines it, by which the main namespace is grouped."""
    is_defined = (inspect.isclass(item) or inspect.isroutine(item)) and item.__module__ != "trivet"
    if not is_defined:
        return "Dtypes and constants"
    _, layer, *rest = item.__module__.split(".")
    titles = {
        "autodiff": "Gradients",
        "backend": "Backends",
        "core": "Core",
        "tracing": "Execution",
        "transforms": "Transforms",
    }
    return titles.get(layer) or rest[0].replace("_", " ").capitalize()


def page(namespace):
    module = importlib.import_module(namespace)
    families = {}
    for name in sorted(module.__all__):
        item = getattr(module, name)
        if not inspect.ismodule(item) and (module is tv or item is not getattr(tv, name, None)):
            families.setdefault(family(item) if module is tv else "", []).append(entry(name, item))
    parts = [heading(namespace, "="), f".. automodule:: {namespace}\n"]
    for title, entries in sorted(families.items(), key=lambda pair: (pair[0] != "Core", pair[0])):
        parts += [heading(title, "-")] * bool(title) + entries
    return "\n".join(parts)


def write_pages(app):
    folder = Path(app.srcdir, "reference")
    folder.mkdir(exist_ok=True)
    for namespace in NAMESPACES:
        (folder / f"{namespace}.rst").write_text(page(namespace), "utf-8")


def setup(app):
    app.connect("builder-inited", write_pages)
