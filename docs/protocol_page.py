"""Writes protocol.md from the protocol's own docstrings: `python docs/protocol_page.py`."""

import ast
import inspect
import re
from pathlib import Path

from trivet.backend import PRIMITIVES, PROTOCOL_VERSION, Backend

PAGE = Path(__file__).with_name("protocol.md")

INTRODUCTION = f"""\
<!-- Written by protocol_page.py from frontend/trivet/backend/protocol.py. Edit that. -->
# The backend protocol

This is version {PROTOCOL_VERSION} of `trivet.backend.Backend`. A backend has all \
{len(PRIMITIVES)} primitives, and arguments come by position.
The [tutorial](new-backend.md) builds one, and [Conformance](conformance.md#tolerances) has the \
tolerances.

| Type | What it is |
| --- | --- |
| `Shape`, `Axes` | Tuples of integers |
| `DType` | One of trivet's, such as `trivet.float32`; its `numpy` is NumPy's, and `from_numpy` \
goes back. It has `name`, `bits`, `is_bool`, `is_integer`, `is_float` and `is_half`. \
`REAL_DTYPES` are all but the complex ones |
| `Scalar` | A Python bool, int, float or complex |
| `Box` | A tuple with an integer or a slice for each axis, all in range |
| `Checks` | For each index array, None or an `IndexCheck`, which has `size` and `error(index)` |
| `Reduce` | `"add"`, `"mul"`, `"min"` or `"max"` |
"""


def members(body):
    """The line, declaration and docstring of each method and attribute."""
    for node, following in zip(body, [*body[1:], None]):
        if isinstance(node, ast.FunctionDef):
            node.args.args = node.args.args[1:]
            declared = f"{node.name}({ast.unparse(node.args)}) -> {ast.unparse(node.returns)}"
            yield node.lineno, declared, ast.get_docstring(node)
        elif isinstance(node, ast.AnnAssign):
            declared = f"{node.target.id}: {ast.unparse(node.annotation)}"
            yield node.lineno, declared, inspect.cleandoc(following.value.value)


def page():
    source = inspect.getsource(Backend)
    sections = {}
    for number, line in enumerate(source.splitlines(), 1):
        if comment := re.fullmatch(r"    # (.*?)(?:[.;] (.*))?", line):
            title, note = comment.groups()
            remark = f"{note[0].upper()}{note[1:].rstrip('.')}.\n\n" if note else ""
            sections[number] = f"\n## {title}\n\n{remark}| Member | Contract |\n| --- | --- |\n"
    for number, declared, contract in members(ast.parse(source).body[0].body):
        assert contract, f"{declared} needs a docstring"
        row = [f"`{declared}`", " ".join(contract.split())]
        section = max(start for start in sections if start < number)
        sections[section] += "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |\n"
    required_first = sorted(sections.values(), key=lambda text: "## Optional" in text)
    return f"{INTRODUCTION}\n{inspect.getdoc(Backend)}\n{''.join(required_first)}"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
