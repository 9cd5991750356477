"""`trivet new-backend`: a package that passes the suite, for its author to make their own."""

from __future__ import annotations

import importlib.resources
import importlib.util
import re
from pathlib import Path
from string import Template

from trivet.backend import PRIMITIVES, PROTOCOL_VERSION, installed_names

# It must do for a backend, a module, a distribution and the start of a class.
_NAME = re.compile(r"[a-z](_?[a-z0-9])*")
_LONGEST_NAME = 32
_TEMPLATES = {
    "pyproject.toml": "pyproject.toml",
    "trivet_$name/__init__.py": "plugin.py",
    "trivet_$name/py.typed": None,
    "tests/test_conformance.py": "test_conformance.py",
}
_EAGER = {"README.md": "README.md", "trivet_$name/backend.py": "backend.py"}
_FUSING = {
    "README.md": "fusing_README.md",
    "trivet_$name/backend.py": "fusing_backend.py",
    "trivet_$name/generator.py": "fusing_generator.py",
    "trivet_$name/render.py": "fusing_render.py",
    "trivet_$name/prelude.h": "fusing_prelude.h",
    "trivet_$name/compiler.py": "fusing_compiler.py",
}


class ScaffoldError(Exception):
    """Why no package was written."""


def new_backend(name: str, folder: Path | None = None, *, fusing: bool = False) -> Path:
    """Write the package into a new or empty folder, by default `trivet-NAME`, and give that."""
    _check_name(name)
    distribution = f"trivet-{name.replace('_', '-')}"
    folder = folder or Path(distribution)
    fields = {
        "name": name,
        "distribution": distribution,
        "Name": "".join(part.capitalize() for part in name.split("_")),
        "protocol": PROTOCOL_VERSION,
        "primitives": len(PRIMITIVES),
    }
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise ScaffoldError(f"{folder} is in use; name a new or empty folder with --folder")
        for target, template in (_TEMPLATES | (_FUSING if fusing else _EAGER)).items():
            path = folder / Template(target).substitute(fields)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                file.write(Template(_text_of(template)).substitute(fields))
    except OSError as error:
        raise ScaffoldError(f"cannot write to {folder}: {error.strerror}") from None
    return folder


def _text_of(template: str | None) -> str:
    files = importlib.resources.files(__name__)
    return files.joinpath(f"{template}.template").read_text("utf-8") if template else ""


def _check_name(name: str) -> None:
    if len(name) > _LONGEST_NAME or not _NAME.fullmatch(name):
        raise ScaffoldError(
            f"a name is a lowercase letter and then more of them, digits or single inner "
            f"underscores, {_LONGEST_NAME} at most in all; got {name!r}"
        )
    if name in installed_names():
        raise ScaffoldError(f"the name {name!r} is in use by an installed backend")
    if importlib.util.find_spec(f"trivet_{name}"):
        raise ScaffoldError(f"the name {name!r} is in use by the module trivet_{name}")
