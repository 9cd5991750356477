"""What the namespace says of dtypes, devices and itself."""

from __future__ import annotations

import itertools
from typing import Any

import ml_dtypes
import numpy as np

import trivet as tv
from trivet_conformance.expectations import Raises
from trivet_conformance.inputs import Call, counting
from trivet_conformance.oracle import COMPLEX64, DTYPES, have_room, holds, narrowed
from trivet_conformance.spec import Example, Spec, refuses, scenario

# NumPy has no rules for bfloat16.
_NAMES = [dtype.name for dtype in DTYPES if dtype.name != "bfloat16"]
_PAIRS = list(itertools.product(_NAMES, repeat=2))
_KINDS = [
    "bool", "signed integer", "unsigned integer", "integral", "real floating", "complex floating",
    "numeric", ("bool", "real floating"),
]  # fmt: skip
_finfo: Any = ml_dtypes.finfo
_FLOAT_FIELDS = ("bits", "eps", "max", "min", "smallest_normal")


def _table(ask: Any) -> Example:
    """The same questions to trivet and to NumPy."""
    return scenario(lambda: ask(tv), lambda: ask(np))


def _dtype(xp: Any, name: str) -> Any:
    return getattr(xp, name)


def _float_limits(name: str) -> Example:
    def limits(info: Any) -> list[Any]:
        return [*[float(getattr(info, field)) for field in _FLOAT_FIELDS], info.dtype.name]

    return scenario(lambda: limits(tv.finfo(name)), limits(_finfo(np.dtype(name))))


def _integer_limits(xp: Any) -> list[Any]:
    infos = [xp.iinfo(_dtype(xp, name)) for name in _NAMES if "int" in name]
    return [(info.bits, info.min, info.max, info.dtype.name) for info in infos]


def _promotions(xp: Any) -> list[str]:
    pairs = [pair for pair in _PAIRS if all(map(holds, map(np.dtype, pair)))]
    names = [name for name in _NAMES if holds(np.dtype(name))]
    numbers = itertools.product(names, (True, 1, 1.0, *[1j] * holds(COMPLEX64)))
    operands = [
        *[(_dtype(xp, a), _dtype(xp, b)) for a, b in pairs if have_room(np.dtype(a), np.dtype(b))],
        *[(_dtype(xp, name), number) for name, number in numbers],
    ]
    results = [xp.result_type(*pair) for pair in operands]
    return [(narrowed(dtype) if xp is np else dtype).name for dtype in results]


def _describes_the_device() -> list[bool]:
    info, x = tv.__array_namespace_info__(), tv.zeros(1)
    return [
        info.default_device() is x.device,
        all(device.backend_name == x.device.backend_name for device in info.devices()),
        info.default_dtypes()["real floating"] is x.dtype,
        info.default_dtypes(device=x.device)["indexing"] is tv.argmax(x).dtype,
        info.dtypes(kind="bool") == {"bool": tv.bool},
        info.capabilities()["max dimensions"] == 32,
        len({x.dtype, x.dtype, x.device, x.device}) == 2,
    ]


def _namespaces(x: tv.Tensor) -> list[bool]:
    return [x.__array_namespace__(api_version=v) is tv for v in (None, "2021.12", "2025.12")]


SPECS = [
    Spec(
        "finfo",
        examples={
            **{d.name: _float_limits(d.name) for d in DTYPES if d.kind not in "biu"},
            "integer": refuses(
                Call("int8"),
                ValueError,
                "finfo: needs a float or complex dtype, got int8; use iinfo",
            ),
        },
    ),
    Spec(
        "iinfo",
        examples={
            "all": _table(_integer_limits),
            "bool": refuses(Call("bool"), ValueError, "iinfo: needs an integer dtype, got bool"),
        },
    ),
    Spec(
        "isdtype",
        examples={
            "all": _table(
                lambda xp: [xp.isdtype(_dtype(xp, n), k) for n in _NAMES for k in _KINDS]
            ),
            "bfloat16": Example(Call(tv.bfloat16, (tv.int8, "real floating")), True),
        },
    ),
    Spec(
        "can_cast",
        examples={
            "all": _table(lambda xp: [xp.can_cast(_dtype(xp, a), _dtype(xp, b)) for a, b in _PAIRS])
        },
    ),
    Spec(
        "result_type",
        examples={
            "all": _table(_promotions),
            "both-halves": scenario(
                lambda: tv.result_type(tv.float16, tv.bfloat16).name, "float32"
            ),
            "nothing": refuses(
                Call(), TypeError, "result_type: needs at least one tensor, dtype or number"
            ),
        },
    ),
    Spec(
        "__array_namespace_info__", examples={"device": scenario(_describes_the_device, [True] * 7)}
    ),
    Spec(
        "Tensor.__array_namespace__",
        examples={
            "one-for-all": scenario(_namespaces, [True] * 3, counting(2)),
            "numpy-name": scenario(
                lambda: getattr(tv, "cumsum"),  # noqa: B009
                Raises(
                    AttributeError,
                    "module 'trivet' has no attribute 'cumsum'; use trivet.cumulative_sum",
                ),
            ),
            "torch-method": scenario(
                lambda x: x.numel(),
                Raises(AttributeError, "a Tensor has no attribute 'numel'; use x.size"),
                counting(2),
            ),
        },
    ),
]
