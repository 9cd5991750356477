"""A module for each family of functions, with its `SPECS`. Private modules hold what they share."""

from __future__ import annotations

import importlib
import pkgutil

from trivet_conformance.spec import Spec


def families() -> dict[str, list[Spec]]:
    """The primitives come first, as everything else rests on them."""
    names = ["primitives", *[module.name for module in pkgutil.iter_modules(__path__)]]
    return {
        name: importlib.import_module(f"{__name__}.{name}").SPECS
        for name in names
        if not name.startswith("_")
    }
