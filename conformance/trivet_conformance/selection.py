"""Choosing which of a device's cases to run."""

from __future__ import annotations

import difflib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import translate

from trivet_conformance.gradient_sweeps import NARROW
from trivet_conformance.results import function_of, primitive_of


def matching(ids: Sequence[str], patterns: Iterable[str]) -> list[str]:
    """The ids that have any of these globs in them."""
    chosen = {case_id for pattern in patterns for case_id in _matching(ids, pattern)}
    return [case_id for case_id in ids if case_id in chosen]


def _matching(ids: Sequence[str], pattern: str) -> list[str]:
    """A glob that finds nothing is tried without namespaces, so `/softmax/` finds `nn.softmax`."""
    matches = re.compile(translate(f"*{pattern}*")).match
    return list(filter(matches, ids)) or [i for i in ids if matches(_without_namespace(i))]


def _without_namespace(case_id: str) -> str:
    family, function, rest = case_id.split("/", 2)
    return f"{family}/{function.rpartition('.')[2]}/{rest}"


def unmatched(ids: Sequence[str], patterns: Iterable[str]) -> list[str]:
    """A sentence for each pattern that finds nothing."""
    return [
        f"no case has {pattern!r} in its id{_suggestion(ids, pattern)}"
        for pattern in patterns
        if not _matching(ids, pattern)
    ]


def _suggestion(ids: Sequence[str], pattern: str) -> str:
    functions = {function_of(case_id) for case_id in ids}
    names = {name.rpartition(".")[2] for name in functions} | functions
    close = difflib.get_close_matches(pattern.strip("/*"), names, 1, 0.8)
    return f"; did you mean {close[0]!r}?" if close else ""


def briefly(ids: Sequence[str], dtypes: Collection[str]) -> list[str]:
    """The cases of what a backend has written, and a sample of what trivet composes from that.

    The sample has the examples, and of each function one generated call and one gradient.
    """
    known = set(ids)
    kept: set[str] = set()
    others = defaultdict(list)
    for case_id in ids:
        if primitive_of(case_id) or f"{case_id}/composed" in known or case_id.count("/") == 2:
            kept.add(case_id)
        elif not case_id.endswith("/composed"):
            others[function_of(case_id), "/gradient/" in case_id].append(case_id)

    def rank(case_id: str) -> tuple[bool, ...]:
        """The commonest dtypes and shapes come first, since other cases share their kernels."""
        *_, sweep, label = case_id.split("/")
        dtype, *traits = label.split("-")
        is_plain = not any(word in sweep for word in ("degenerate", "vmap", "jvp"))
        is_common = dtype == "float32", dtype == "int32", "odd" in traits
        return dtype in dtypes, is_plain, sweep == NARROW, *is_common

    kept.update(max(own, key=rank) for own in others.values())
    return [case_id for case_id in ids if case_id in kept]


@dataclass(frozen=True)
class Shard:
    """One of `count` parts of a run, numbered from 1."""

    number: int
    count: int

    @classmethod
    def parse(cls, text: str) -> Shard:
        found = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", str(text))
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise ValueError(f"a shard is I/N with I from 1 to N, such as 2/4; got {text!r}")
        return cls(int(found[1]), int(found[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    def share(self, ids: Sequence[str]) -> list[str]:
        """Whole functions are dealt out in turn, since the cases of one share their kernels."""
        functions = list(dict.fromkeys(map(function_of, ids)))
        own = set(functions[self.number - 1 :: self.count])
        return [case_id for case_id in ids if function_of(case_id) in own]
