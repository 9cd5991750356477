"""What a device's declarations allow in one case, beyond the suite's own tolerances.

A result is first held to its reference. An element that fails is excused only if the deviation,
made in the model's primitives, moves that very element, and the device's value is where it leads.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

import trivet as tv
from trivet.backend import Deviations, Gap
from trivet_conformance import distortions, gaps, tolerances
from trivet_conformance.comparison import differing
from trivet_conformance.distortions import Change, error_of
from trivet_conformance.expectations import Near
from trivet_conformance.findings import Finding
from trivet_conformance.gradient_trial import GradientTrial
from trivet_conformance.model import Behaviour, Step, arrays_in, findings_on_model
from trivet_conformance.oracle import (
    COMPLEXES,
    HALVES,
    INEXACT,
    Array,
    DType,
    Shape,
    cast,
    float_limits,
    from_parts,
    part_dtype,
    precise,
)
from trivet_conformance.primitive_trial import Operand

# The model tries only some of the ways in which errors can add up.
_MARGIN = 2


class _TooLarge(BaseException):
    """Not an `Exception`, which a case might catch."""


class _Survey:
    """What a case does on the model when nothing deviates."""

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self.computed: list[tuple[str, DType]] = []
        """The steps that compute with floats, each with the dtype of its result."""
        self.meet_subnormals: dict[str, None] = {}
        self.meet_zeros: dict[str, None] = {}
        self.accumulates = False
        self.uploads: list[Array] = []
        self.gaps: set[Gap] = set()
        self.too_large: Shape | None = None
        self.findings: dict[str, Finding] = {}
        try:
            self.findings = findings_on_model(allowance.trial, allowance.device, self._watch)
        except _TooLarge as stop:
            self.too_large = stop.args[0]

    def _watch(self, step: Step) -> Any:
        if step.name in ("full", "iota"):  # before it takes the memory
            self._check_shape(step.args[0] if step.name == "full" else step.args[:1])
        self.gaps |= {
            g for g in self._allowance.gaps if gaps.covered(g, step.name, step.args).any()
        }
        self.accumulates |= distortions.is_float_accumulation(step)
        self._note_values(step, step.operands)
        result = step.run()
        self._note_values(step, results := list(arrays_in(result)))
        for x in results:
            self._check_shape(x.shape)
        if step.name == "from_host":
            self.uploads.append(np.array(result))
        if (
            results
            and step.computes
            and any(x.dtype in INEXACT for x in [*step.operands, *results])
        ):
            self.computed.append((step.name, results[0].dtype))
        return result

    def _check_shape(self, shape: Any) -> None:
        if (largest := self._allowance.deviations.largest_shape) and not largest.admits(shape):
            raise _TooLarge(tuple(shape))

    def _note_values(self, step: Step, arrays: list[Array]) -> None:
        floats = [x for x in arrays if x.dtype in INEXACT] if step.computes else []
        for part in (part for x in floats for part in _parts(x)):
            if distortions.is_subnormal(part).any():
                self.meet_subnormals[step.name] = None
            if not part.all():
                self.meet_zeros[step.name] = None


class Allowance:
    """The review of one trial of a function. The model runs only once something is wrong."""

    def __init__(
        self, function: str, trial: Any, device: tv.Device, known_gaps: Mapping[Any, str]
    ) -> None:
        self.function, self.trial, self.device = function, trial, device
        self.deviations = device.deviations
        self.gaps = {gap: why for gap, why in known_gaps.items() if isinstance(gap, Gap)}
        self.gap_met: Gap | None = None
        """One that has covered a wrong element."""
        self.unexcused: Finding | None = None
        """What failed the trial, with just the elements that are still wrong."""
        self._excused: dict[str, Finding] = {}

    @functools.cached_property
    def survey(self) -> _Survey:
        return _Survey(self)

    def review(self, finding: Finding) -> Array:
        """The elements that are wrong in spite of all that the backend declares."""
        if not finding.wrong.any() or self._is_repeated(finding):
            return np.zeros_like(finding.wrong)
        wrong = self.left_by(self.deviations, finding)
        for gap in self.gaps:
            if wrong.any() and (in_gap := wrong & self._in_gap(gap, finding, wrong)).any():
                self.gap_met, wrong = gap, wrong & ~in_gap
        if wrong.any():
            self.unexcused = finding._replace(wrong=wrong)
        else:
            self._excused[finding.what] = finding
        return wrong

    def _is_repeated(self, finding: Finding) -> bool:
        """Whether a warm call has the result that was excused in the cold one."""
        before = self._excused.get(finding.what)
        return before is not None and not (
            _moved(before.wrong, finding.wrong).any() or _moved(before.actual, finding.actual).any()
        )

    @np.errstate(all="ignore")
    def left_by(self, deviations: Deviations, finding: Finding) -> Array:
        """The wrong elements that these deviations do not explain."""
        wrong = finding.wrong
        if deviations and (plain := self.survey.findings.get(finding.what)):
            # A composite that is wrong on the model too has a fault of its own.
            is_sound = ~plain.wrong if plain.wrong.shape == wrong.shape else ~plain.wrong.any()
            for excused in self._excuses(deviations, finding, plain.actual):
                if not (wrong := np.asarray(wrong & ~(excused & is_sound))).any():
                    break
        return wrong

    def _excuses(self, deviations: Deviations, finding: Finding, plain: Any) -> Iterator[Array]:
        """Masks of excused elements, from the cheapest to find, since each may be the last."""
        if not self.survey.computed:
            return
        targets = []
        for target in self._targets(deviations, finding, plain):
            yield target.is_met()
            targets.append(target)
        errors = _errors(deviations)
        behaviours: list[Behaviour] = []
        if self._is_inexact(errors):
            if name := self.only_primitive(finding):
                ulps = error_of(errors, name, finding.actual.dtype)
                yield from (target.is_within_ulps(ulps) for target in targets)
            else:
                behaviours += distortions.with_errors(errors)
        if deviations.unordered_scatter and self.survey.accumulates:
            behaviours[:0] = distortions.scattering_in_any_order()
        spread = precise(0)
        for value in self._on_model(behaviours, finding):
            yield _moved_to(finding, value, plain).is_met()
            if _has_floats(finding) and np.shape(value) == np.shape(plain):
                for a, b in zip(_parts(precise(value)), _parts(precise(plain))):
                    spread = np.maximum(spread, np.nan_to_num(np.abs(a - b), posinf=0))
                yield np.any([own.is_within(_MARGIN * spread) for own in targets], axis=0)

    def _targets(self, deviations: Deviations, finding: Finding, plain: Any) -> Iterator[_Target]:
        """The reference's answer, and then the others that flushing or lost signs lead to."""
        survey = self.survey
        # An input is a result too once the call has written to it.
        is_result = not finding.is_of_an_input or all(
            _moved(upload, plain).any() for upload in survey.uploads
        )
        flushed = [dtype.numpy for dtype in deviations.flushes_subnormals]
        if is_result and _has_floats(finding):
            restored = _with_zeros_restored(finding, flushed, deviations.loses_zero_signs)
            yield _Target(restored, finding.expected, np.asarray(True))
        changes: list[tuple[Change, Iterable[str]]] = []
        if flushed and survey.meet_subnormals:
            changes.append((distortions.flushing(flushed), survey.meet_subnormals))
        if deviations.loses_zero_signs and survey.meet_zeros:
            changes.append((distortions.clearing_zero_signs, survey.meet_zeros))
            changes.append((distortions.flipping_zero_signs, survey.meet_zeros))
        seen = [plain]
        for change, primitives in changes:
            behaviours = [*distortions.in_some_primitives(change, list(primitives))]
            behaviours[1:1] = [distortions.in_the_inputs(change)] * is_result
            for value in self._on_model(behaviours, finding):
                if all(_moved(value, other).any() for other in seen):
                    seen.append(value)
                    yield _moved_to(finding, value, plain)
        if flushed and self._is_inexact(errors := _errors(deviations)):
            # An error may take a number below the normal ones, where it then vanishes.
            lowering = distortions.erring(errors, distortions.towards_zero)
            both = distortions.followed_by(lowering, distortions.flushing(flushed))
            if len(values := list(self._on_model([both, lowering], finding))) == 2:
                yield _moved_to(finding, *values)

    def _is_inexact(self, errors: distortions.Errors) -> bool:
        return any(error_of(errors, *step) for step in self.survey.computed)

    def _on_model(self, behaviours: Iterable[Behaviour], finding: Finding) -> Iterator[Any]:
        for behaviour in behaviours:
            if own := findings_on_model(self.trial, self.device, behaviour).get(finding.what):
                yield own.actual

    def only_primitive(self, finding: Finding) -> str | None:
        """The primitive whose own result this is, if the case computes nothing else."""
        steps = [step for step in self.survey.computed if step[0] != "cast"]
        if len(steps) != 1 or not _has_floats(finding):
            return None
        ((name, dtype),) = steps
        return name if finding.actual.dtype in (dtype, *HALVES) else None

    def _in_gap(self, gap: Gap, finding: Finding, wrong: Array) -> Array:
        if gap not in self.survey.gaps:
            mask = self._covers_the_call(gap)
            is_aligned = finding.what == "the result" and finding.expected is not None
            return mask if is_aligned else np.asarray(mask.any())
        if (plain := self.survey.findings.get(finding.what)) is None:
            return np.asarray(True)
        depends = np.zeros_like(wrong)
        for behaviour in gaps.spoiling(gap):
            spoilt = findings_on_model(self.trial, self.device, behaviour).get(finding.what)
            moved = np.asarray(True) if spoilt is None else _moved(spoilt.actual, plain.actual)
            depends |= moved if moved.shape == wrong.shape else moved.any()
            if depends[wrong].all():
                break
        return depends

    def _covers_the_call(self, gap: Gap) -> Array:
        if not gaps.names(gap, self.function):
            return np.asarray(False)
        call = self.trial.call.on_host()
        args = [x.value if type(x) is Operand else x for x in (*call.args, *call.kwargs.values())]
        if isinstance(self.trial, GradientTrial) or not args:
            # The values are made on the way, and have no place in the result.
            return np.asarray(
                any(
                    gaps.covered(gap, self.function, x).any()
                    for x in [[], *zip(self.survey.uploads)]
                )
            )
        floats = [x.dtype for x in arrays_in(args) if x.dtype in INEXACT]
        if floats and gaps.is_elementwise(self.function):
            args = [cast(x, floats[0]) if type(x) in (int, float) else x for x in args]
        return gaps.covered(gap, self.function, args)

    def gap_of_the_case(self) -> Gap | None:
        """One that covers a failure with no elements to tell apart, such as an exception."""
        if self.unexcused:
            return None
        met = (g for g in self.gaps if g in self.survey.gaps or self._covers_the_call(g).any())
        return next(met, None)

    def input_beyond_the_largest(self) -> Shape | None:
        if (largest := self.deviations.largest_shape) is None:
            return None
        shapes = (shape for x in self.trial.call.inputs() for shape in (x.shape, x.base.shape))
        return next((shape for shape in shapes if not largest.admits(shape)), None)

    def shape_beyond_the_largest(self) -> Shape | None:
        """One that the case needs, among its inputs or on the way."""
        if self.deviations.largest_shape is None:
            return None
        return self.input_beyond_the_largest() or self.survey.too_large


def _errors(deviations: Deviations) -> distortions.Errors:
    return {
        name: {dtype.numpy: ulps for dtype, ulps in own.items()}
        for name, own in deviations.ulps.items()
    }


def _parts(x: Array) -> tuple[Array, ...]:
    return (x.real, x.imag) if np.iscomplexobj(x) else (x,)


def _has_floats(finding: Finding) -> bool:
    return finding.expected is not None and finding.actual.dtype in INEXACT


def _as_near(expected: Any) -> Near:
    if isinstance(expected, Near):
        return expected._replace(referee=None)
    return Near(precise(expected), expected.dtype, precise(0), True)


def _moved(a: Any, b: Any) -> Array:
    """Where two arrays differ, or else whether two values do."""
    if not isinstance(a, np.ndarray):
        return np.asarray(a != b)
    return differing(a, b) if (a.shape, a.dtype) == (b.shape, b.dtype) else np.asarray(True)


class _Target(NamedTuple):
    """An answer that a declaration makes right for some elements."""

    actual: Any
    expected: Any
    """None if there are no elements to compare, and `applies` has the verdict."""
    applies: Array

    def is_met(self) -> Array:
        return self._is_near(self.expected)

    def is_within(self, more: Array) -> Array:
        """With this much more error allowed."""
        if self.expected is None:
            return self.applies
        near = _as_near(self.expected)
        allowed = near.allowed + more * (1 + 1j if np.iscomplexobj(near.allowed) else 1)
        return (more > 0) & self._is_near(near._replace(allowed=allowed, signed_zeros=False))

    def is_within_ulps(self, ulps: float) -> Array:
        if self.expected is None:
            return self.applies
        near = _as_near(self.expected)
        # An exact answer has been rounded, and so has a reference that needs a referee.
        is_rounded = not isinstance(self.expected, Near) or self.expected.referee is not None
        own = tolerances.within_ulps(
            math.ceil(ulps) if is_rounded else ulps, near.values, near.dtype
        )
        return self._is_near(near._replace(allowed=np.maximum(near.allowed, own.allowed)))

    def _is_near(self, expected: Any) -> Array:
        if expected is None:
            return self.applies
        return np.asarray(self.applies & ~differing(self.actual, expected))


def _moved_to(finding: Finding, value: Any, plain: Any) -> _Target:
    """The answer where a deviation has moved the model's result from `plain` to `value`."""
    actual, near = finding.actual, finding.expected
    if near is None or np.shape(value) != actual.shape:
        return _Target(actual, None, np.asarray(not _moved(actual, value).any()))
    if not isinstance(near, Near):
        return _Target(actual, value, _moved(value, plain))
    tolerance = tolerances.complex_function if near.dtype in COMPLEXES else tolerances.function
    around = tolerance(value, near.dtype)
    if not near.signed_zeros:  # so its terms may cancel, and its own size tells nothing
        allowed = np.fmax(np.abs(around.allowed), np.nan_to_num(np.abs(near.allowed), posinf=0))
        around = around._replace(allowed=allowed, signed_zeros=False)
    return _Target(actual, around._replace(unsigned=near.unsigned), _moved(value, plain))


def _with_zeros_restored(finding: Finding, flushed: list[DType], loses_signs: bool) -> Array:
    """The result, with the right value for each zero that stands for a subnormal or the other."""
    near = _as_near(finding.expected)
    dtype, parts = part_dtype(near.dtype), []
    smallest = float(float_limits(dtype).smallest_normal)
    for actual, values in zip(_parts(finding.actual), _parts(near.values)):
        may_vanish = (np.abs(values) - np.abs(near.allowed) < smallest) & (dtype in flushed)
        may_be_zero = np.where(values == 0, loses_signs, may_vanish)
        right = np.asarray(values).astype(float).astype(dtype)
        parts.append(np.where((actual == 0) & may_be_zero, right, actual))
    return from_parts(*parts) if near.dtype in COMPLEXES else parts[0]
