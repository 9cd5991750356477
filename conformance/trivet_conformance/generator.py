"""From specs to cases."""

from __future__ import annotations

import dataclasses
import functools
import operator
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import trivet as tv
from trivet.backend import backend_statuses
from trivet_conformance.batch_trial import BatchTrial
from trivet_conformance.draw import Draw, Pattern, Traits, covering
from trivet_conformance.gradient_sweeps import NARROW, gradient_sweeps
from trivet_conformance.gradient_trial import GradientTrial, smooth_loss
from trivet_conformance.inputs import Call, own_dtype
from trivet_conformance.oracle import COMPLEX128, DTYPES, FLOAT32, FLOAT64, FLOATS, DType
from trivet_conformance.overridden import (
    is_native_in_place,
    is_native_on_complex,
    is_native_ufunc,
    is_overridden,
)
from trivet_conformance.primitive_trial import PrimitiveTrial
from trivet_conformance.spec import Example, Function, Spec, Sweep
from trivet_conformance.specs import families
from trivet_conformance.transformed_trials import (
    GradientOfMapTrial,
    MapOfGradientTrial,
    TangentTrial,
)
from trivet_conformance.trial import Aliasing, Trial
from trivet_conformance.vmap_refusals import READ_BY_THEIR_SPECS, refusals_of
from trivet_conformance.warming import AnyTrial, check_warm

_FULL_RUN_FACTOR = 5
_GRADIENTS_APART = 8  # the quick run warms the gradient of one function in this many
_TRANSFORMS_APART = 12  # and has each kind of case under a transform for one function in this many
# Sweeps of few dtypes, as for gradients, fall into groups, or all would have one shape and axis.
_FEW_DTYPES, _PATTERN_GROUPS = 3, 6
_UNDER_TRANSFORMS = {
    "jvp": TangentTrial,
    "grad-of-vmap": GradientOfMapTrial,
    "vmap-of-grad": MapOfGradientTrial,
}


@dataclasses.dataclass(frozen=True)
class Case:
    """One test. Its data is made only when it runs."""

    id: str
    """`family/function/...`, the same for every seed and backend."""
    trial: Callable[[], Any]
    overrides: bool = True
    needs: Sequence[DType] = ()
    warm: bool = False
    """Whether the call is then repeated."""
    refusals: tuple[str, ...] = ()
    """The reasons for which `vmap` is right to refuse the call."""

    def check(self, trial: Any) -> float | None:
        """Raise unless the case's trial is right. It returns the cold call's worst error."""
        try:
            ulps: float | None = trial.check()
        except tv.BatchError as error:
            if any(reason in str(error) for reason in self.refusals):
                return None
            raise
        if self.warm:
            check_warm(trial)
        return ulps

    @property
    def family(self) -> str:
        return self.id.partition("/")[0]

    @property
    def is_complex(self) -> bool:
        return "complex" in self.id.split("/", 2)[-1]

    @property
    def is_gradient(self) -> bool:
        return "/gradient/" in self.id


def usable_devices() -> list[str]:
    """Every device of every backend that can run here. This imports each one's library."""
    return [device for status in backend_statuses() for device in status.devices]


def open_device(device: tv.Device | str) -> tv.Device:
    with tv.use_backend(device) as opened:
        return opened


def generate(
    device: tv.Device | str,
    *,
    full: bool = False,
    seed: int = 0,
    specs: Mapping[str, Sequence[Spec]] | None = None,
) -> list[Case]:
    """The cases for a device, from `specs` by family or else from all of trivet's own.

    The full run includes the quick one. Where the backend overrides a composite, each of its cases
    has a twin, with an id that ends in `/composed`, which runs without overrides.
    """
    backend = open_device(device).backend
    held = {dtype for dtype in DTYPES if own_dtype(dtype) in backend.dtypes}
    cases = []
    for family, members in (families() if specs is None else specs).items():
        for spec in members:
            if "/" in family + spec.name:
                raise ValueError(f"{spec.name!r} of family {family!r}: a name cannot have a '/'")
            given = f"{family}/{spec.name}", spec, full, seed, held
            own = [*_expand(*given), *_under_transforms(*given)]
            cases += own
            always = is_overridden(backend, spec) or is_native_in_place(backend, spec)
            always = always or is_native_ufunc(backend, spec)
            if_complex = is_native_on_complex(backend, spec)
            if_gradient = is_overridden(backend, spec, "_backward")
            cases += [
                dataclasses.replace(case, id=f"{case.id}/composed", overrides=False)
                for case in own
                if always or (if_complex and case.is_complex) or (if_gradient and case.is_gradient)
            ]
    for case_id, times in Counter(case.id for case in cases).most_common(1):
        if times > 1:
            raise ValueError(f"{times} cases have the id {case_id!r}; rename a spec or a sweep")
    return cases


def _expand(prefix: str, spec: Spec, full: bool, seed: int, held: set[DType]) -> Iterator[Case]:
    widest = FLOAT64 if FLOAT64 in held else FLOAT32
    sweeps: list[tuple[str, Sweep, Callable[..., AnyTrial]]] = [
        *[
            (f"{prefix}/{sweep.name}", sweep, _sampled)
            for sweep in spec.sweeps
            if full or not sweep.heavy
        ],
        *[
            (f"{prefix}/gradient/{sweep.name}", sweep, _differentiated)
            for sweep in (gradient_sweeps(spec, widest) if full or not spec.is_thin else ())
            if full or not sweep.heavy
        ],
    ]
    for position, (key, sweep, make) in enumerate(sweeps):
        count = (sweep.count or len(sweep.dtypes)) * (_FULL_RUN_FACTOR if full else 1)
        # A short sweep goes on until it reaches a dtype that the device has.
        usable = (n for n in range(len(sweep.dtypes)) if covering(sweep.dtypes, n, key) in held)
        warmed = None
        if (
            position == 0
            or (full and sweep.smooth and "odd" in sweep.shapes)
            or _is_warmed_gradient(key)
        ):
            warmed = _typical_case(sweep, key, held)
        for number in range(max(count, next(usable, 0) + 1)):
            traits, label = _traits(sweep, key, number)
            is_quick = not sweep.heavy and number < (sweep.count or len(sweep.dtypes))
            pattern = _pattern(spec, sweep, traits, seed, number) if is_quick else None
            trial = functools.partial(make, spec, sweep, traits, f"{key}/{seed}", number, pattern)
            yield Case(f"{key}/{label}", trial, warm=number == warmed and not spec.is_thin)
    for position, (name, example) in enumerate(spec.examples.items(), len(sweeps)):
        if full or not example.heavy:
            trial = functools.partial(_written_down, spec, example)
            is_warmed = (position == 0 or full) and not (example.program or example.heavy)
            yield Case(f"{prefix}/{name}", trial, needs=example.needs, warm=is_warmed)


def _under_transforms(
    prefix: str, spec: Spec, full: bool, seed: int, held: set[DType]
) -> Iterator[Case]:
    """The quick cases again under `vmap`, and the gradients' under each of the other transforms.

    These are the frontend's own work, so the quick run has only a sample: a typical first case.
    """

    def cases(group: str, name: str, sweeps: Sequence[Sweep], make: Any) -> Iterator[Case]:
        is_sampled = zlib.crc32(f"{prefix}/{name}".encode()) % _TRANSFORMS_APART == 0
        sweeps = sorted(sweeps, key=lambda sweep: "odd" not in sweep.shapes)
        for sweep in sweeps if full else sweeps[:is_sampled]:
            key = f"{prefix}/{group}{name}-{sweep.name}"
            count = sweep.count or len(sweep.dtypes)
            quick = [_typical_case(sweep, key, held)] if is_sampled and sweep is sweeps[0] else []
            for number in range(count) if full else quick:
                traits, label = _traits(sweep, key, number)
                pattern = _pattern(spec, sweep, traits, seed, number) if number in quick else None
                given = spec, sweep, traits, f"{key}/{seed}", number, pattern
                trial = functools.partial(make, *given)
                yield Case(f"{key}/{label}", trial, refusals=refusals_of(spec.name))

    if not (spec.name.startswith("Backend.") or spec.name in READ_BY_THEIR_SPECS):
        yield from cases("", "vmap", spec.sweeps, _mapped)
    if full or not spec.is_thin:
        sweeps = gradient_sweeps(spec, FLOAT64 if FLOAT64 in held else FLOAT32)
        wide = [sweep for sweep in sweeps if sweep.name != NARROW]
        for name, trial in _UNDER_TRANSFORMS.items():
            yield from cases(
                "gradient/", name, wide, functools.partial(_differentiated, kind=trial)
            )


def _pattern(spec: Spec, sweep: Sweep, traits: Traits, seed: int, number: int) -> Pattern | None:
    """What a quick case shares with those of its dtype in other sweeps.

    A sweep's cases have distinct patterns, so they still go through a sampler's options. The
    primitives are what a backend has written, so their cases keep every shape.
    """
    if spec.name.startswith("Backend."):
        return None
    lap_start = number - number % len(sweep.dtypes)
    key = f"pattern/{seed}"
    if len(sweep.dtypes) <= _FEW_DTYPES:
        key += f"/{zlib.crc32(spec.name.encode()) % _PATTERN_GROUPS}"
    return Pattern(key, lap_start + list(sweep.dtypes).index(traits.dtype))


def _typical_case(sweep: Sweep, key: str, held: set[DType]) -> int:
    """The number of a quick case that is cheap to repeat, and unlikely to be refused."""

    def rank(number: int) -> tuple[bool, ...]:
        traits, _ = _traits(sweep, key, number)
        has_variety = traits.layout != "broadcast"
        return traits.dtype in held, traits.shape == "odd", has_variety, traits.dtype in FLOATS

    return max(range(sweep.count or len(sweep.dtypes)), key=rank)


def _is_warmed_gradient(key: str) -> bool:
    return key.endswith(f"/gradient/{NARROW}") and zlib.crc32(key.encode()) % _GRADIENTS_APART == 0


def _traits(sweep: Sweep, key: str, number: int) -> tuple[Traits, str]:
    """The traits of a case, and a label of its dtype and those that vary in the sweep."""
    dtype = covering(sweep.dtypes, number, key)
    choices = sweep.shapes, sweep.layouts, sweep.values
    chosen = [covering(options, number, f"{key}/{n}") for n, options in enumerate(choices)]
    varying = [trait for trait, options in zip(chosen, choices) if len(options) > 1]
    return Traits(dtype, *chosen), "-".join([dtype.name, *varying, str(number)])


def _function(spec: Spec) -> Function:
    return spec.function or operator.attrgetter(spec.name)(tv)


def _trial(spec: Spec, reference: Function, call: Call, aliasing: Aliasing) -> AnyTrial:
    if spec.name.startswith("Backend."):
        return PrimitiveTrial(spec.name.removeprefix("Backend."), spec.function, reference, call)
    return Trial(_function(spec), reference, call, aliasing)


def _sampled(
    spec: Spec, sweep: Sweep, traits: Traits, key: str, number: int, pattern: Pattern | None
) -> AnyTrial:
    reference = sweep.reference or spec.reference
    assert reference is not None, f"{spec.name} has sweeps, so it needs a reference"
    call = sweep.sample(Draw(traits, key, number, pattern))
    return _trial(spec, reference, call, "as-reference" if spec.views else "none")


def _mapped(
    spec: Spec, sweep: Sweep, traits: Traits, key: str, number: int, pattern: Pattern | None
) -> BatchTrial:
    plain: Any = _sampled(spec, sweep, traits, key, number, pattern)
    return BatchTrial(
        plain.function, plain.reference, plain.call, zlib.crc32(key.encode()) + number
    )


def _differentiated(
    spec: Spec,
    sweep: Sweep,
    traits: Traits,
    key: str,
    number: int,
    pattern: Pattern | None,
    kind: type[GradientTrial] = GradientTrial,
) -> GradientTrial:
    def draw(attempt: int) -> Draw:
        widest = COMPLEX128 if traits.dtype.kind == "c" else FLOAT64
        # A pattern's own choices may be what is not smooth.
        shared = pattern and pattern._replace(number=pattern.number + attempt)
        return Draw(traits._replace(dtype=widest), f"{key}/{attempt}", number, shared)

    assert spec.gradient is not None
    assert sweep.reference is not None
    call, loss = smooth_loss(sweep.sample, sweep.reference, draw, traits.dtype)
    order = spec.gradient.order if sweep.name != NARROW else 1
    return kind(spec.gradient.function or _function(spec), call, loss, traits.dtype, order)


def _written_down(spec: Spec, example: Example) -> AnyTrial:
    def reference(*args: object, **kwargs: object) -> object:
        return example.expected() if callable(example.expected) else example.expected

    if example.program:
        return Trial(example.program, reference, example.call, "unchecked")
    return _trial(spec, reference, example.call, "unchecked" if spec.views else "none")
