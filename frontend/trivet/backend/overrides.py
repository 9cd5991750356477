"""The native calls that a backend may offer, as the declared operations give them."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

import inspect
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from trivet.core.op import OPS, Op, Primitive, like_first
from trivet.core.tensor import Tensor

_ELEMENTWISE = "The public function, on operands that broadcast and have one dtype, not complex."


class Override(NamedTuple):
    """The contract of one entry of `Backend.overrides`. Any of them may decline."""

    signature: inspect.Signature
    """Its annotations are strings in the backend's terms, where `A` is its array."""
    doc: str
    has_definition: bool
    """Without one, a call that is missing or declines is an `UnsupportedError`."""
    consumes: bool
    is_counted: bool
    has_residuals: bool
    is_elementwise: bool


def _getitem(x: Tensor, key: object) -> Tensor:
    """NumPy's `x[key]`, for an unchecked basic key. Where NumPy raises, it raises or declines.

    The result has a `shape`. It is a copy if the key is just an integer for each axis, and
    otherwise a view that shows later writes to `x`. `x` is not 0-d.
    """


def _setitem(x: Tensor, key: object, value: Tensor) -> None:
    """`x[key] = value` in place, for a key as for `getitem`.

    The value has the dtype of `x` and shares no memory with it, and may be a `scalar`. That it
    broadcasts to the key's shape is unchecked. If the call raises or declines, it must have written
    nothing.
    """


# Subscripts are tried before any check, and so are no operations.
_DECLARED = ChainMap(
    OPS,
    {"getitem": Op("getitem", like_first, definition=_getitem)},
    {"setitem": Op("setitem", like_first, definition=_setitem)},
)


class _Overrides(Mapping[str, Override]):
    """A view of `OPS`, which is still being filled when this module is imported."""

    def __iter__(self) -> Iterator[str]:
        return (name for name, op in _DECLARED.items() if not isinstance(op, Primitive))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, name: str) -> Override:
        if isinstance(op := _DECLARED[name], Primitive):
            raise KeyError(name)
        declaration: Any = op.declaration or op.definition
        declared = inspect.signature(declaration)
        parameters = [
            inspect.Parameter(
                "dtype" if own.annotation == "Kind" else own.name,
                own.POSITIONAL_ONLY,
                annotation="A" if op.is_elementwise else _in_backend_terms(own.annotation),
            )
            for own in declared.parameters.values()
        ]
        results = "A" if op.is_elementwise else _in_backend_terms(declared.return_annotation)
        if op.has_residuals or not re.match(r"(A|bool|int|None|tuple)\b", results):
            results = "tuple[A, ...]"
        results = f"tuple[int, *{results}]" if op.is_counted else results
        doc = (inspect.getdoc(declaration) or "").partition("\n\n>>>")[0]  # without its example
        return Override(
            inspect.Signature(parameters, return_annotation=results),
            _ELEMENTWISE if op.is_elementwise else doc,
            op.definition is not None, op.consumes, op.is_counted, op.has_residuals,
            op.is_elementwise,
        )  # fmt: skip


def _in_backend_terms(annotation: str) -> str:
    return annotation.replace("Tensor", "A").replace("Kind", "DType")


OVERRIDES: Mapping[str, Override] = _Overrides()
