"""Writes overrides.md from `trivet.backend.OVERRIDES`: `python docs/overrides_page.py`."""

import itertools
from pathlib import Path

import trivet as tv
from trivet.backend import OVERRIDES

PAGE = Path(__file__).with_name("overrides.md")

PUBLIC = {
    name: f"{module.__name__}.{name}".removeprefix("trivet.")
    for module in (tv.fft, tv.random, tv.linalg, tv.nn, tv)
    for name in module.__all__
    if name in OVERRIDES
}
"""The public function of each override that has the name of one."""

INTRODUCTION = """\
<!-- Written by overrides_page.py from the operations' declarations. Edit those. -->
# Overrides

These are the names that `Backend.overrides` may have. [Backends](backends.md#overrides) gives the \
rules for all of them, and explains the notes. [The protocol](protocol.md) has the other types.

| Type | What it is |
| --- | --- |
| `IndexCheck` | The `size` and `axis` that indices are for. Raise `error(index)` for a bad one |
| `Mode` | `"constant"`, `"edge"`, `"reflect"`, `"symmetric"` or `"wrap"` |
| `Norm` | `"backward"`, `"ortho"` or `"forward"` |
| `Pairs` | For each axis, one item for its start and one for its end |
| `Settings` | A tuple that the forward operation's row describes |
| `Shapes` | For each cotangent its shape, or None if it is not wanted |
| `Sizes` | A length for each spatial axis |
| `Streams` | Streams of `random_words`. Element `i` takes word `i` of each, the highest first |
"""

NOTES = {"consumes": "Consumes", "is_counted": "Counted", "has_residuals": "Residuals"}


def declaration(name):
    signature = OVERRIDES[name].signature
    parameters = ", ".join(f"{p.name}: {p.annotation}" for p in signature.parameters.values())
    return f"`{name}({parameters}) -> {signature.return_annotation}`"


def row(name):
    contract = OVERRIDES[name]
    notes = [note for flag, note in NOTES.items() if getattr(contract, flag)]
    if name in PUBLIC:
        notes.insert(0, f"`{PUBLIC[name]}`")
    cells = [declaration(name), " ".join(contract.doc.split()), ", ".join(notes)]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def section(name):
    contract = OVERRIDES[name]
    if not contract.has_definition:
        return 4, "Capabilities"
    if name.endswith("_backward"):
        return 3, "Backward passes"
    if name not in PUBLIC:
        return 2, "Parts of functions"
    is_elementwise = contract.doc == OVERRIDES["hypot"].doc
    return (0, "Elementwise functions") if is_elementwise else (1, "Other public functions")


def page():
    text = INTRODUCTION
    for (_, title), names in itertools.groupby(sorted(sorted(OVERRIDES), key=section), section):
        text += f"\n## {title}\n\n| Override | Contract | Notes |\n| --- | --- | --- |\n"
        text += "".join(map(row, names))
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
