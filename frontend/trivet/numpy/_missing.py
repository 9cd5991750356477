"""The names of NumPy's that this layer leaves out, and what to do instead."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from trivet.types.errors import TrivetAttributeError

# These are NumPy's own, but slow to import or read only rarely.
_ON_DEMAND = ("typing", "__version__")

_ADVICE = {
    "use plain 2-D arrays, with @ and block": ("matrix", "asmatrix", "bmat"),
    "use vectorize": ("frompyfunc",),
    "loop over ndindex or ndenumerate": ("nditer", "nested_iters", "flatiter"),
    "use broadcast_arrays or broadcast_shapes": ("broadcast",),
    "use where, the where= option or the nan functions": ("ma",),
    "cast the operand to a complex dtype first": ("emath",),
    "use polyfit, polyval and their kin": ("polynomial", "poly1d"),
    "tensors hold only numbers, so keep dates, text and records in NumPy itself": (
        "busday_count", "busday_offset", "busdaycalendar", "is_busday", "datetime_as_string",
        "datetime_data", "isnat", "char", "strings", "rec", "recarray", "record", "fromregex",
    ),
    "the widest dtypes are float64 and complex128": ("float128", "complex256"),
}  # fmt: skip
_OTHERWISE = "call NumPy's on x.numpy(), and bring the result back with asarray"


def missing_name(name: str) -> Any:
    if name == "testing":
        return importlib.import_module("trivet.numpy.testing")
    if name in _ON_DEMAND:
        return getattr(np, name)
    if name in np.__all__:
        advice = next((text for text, names in _ADVICE.items() if name in names), _OTHERWISE)
        raise TrivetAttributeError(f"trivet.numpy leaves out {name!r}; {advice}")
    try:
        if not name.startswith("_"):
            getattr(np, name)
    except AttributeError as error:  # which says what replaces a name that NumPy has dropped
        raise TrivetAttributeError(str(error).replace("'numpy'", "'trivet.numpy'")) from None
    raise TrivetAttributeError(f"module 'trivet.numpy' has no attribute {name!r}")
