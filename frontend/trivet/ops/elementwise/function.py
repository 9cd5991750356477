"""What all elementwise functions share: promotion, broadcasting and the way to a backend.

All that a call decides, it decides from its operands' dtypes and device. The outcome is a `Loop`,
which the function keeps, so that a call with any shapes has only those left to compare.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from trivet.core import primitives
from trivet.core.bind import Native, active_modes, bind, plain_array, reraise, unwrap
from trivet.core.op import (
    OPS,
    Composite,
    Op,
    Primitive,
    Rule,
    Type,
    function_caches,
    like_first,
    overrides,
)
from trivet.core.scopes import call_with
from trivet.core.tensor import Operand, Tensor, scalar_like, wrap
from trivet.core.tracking import is_tracked
from trivet.ops.checks.arguments import broadcast_together, describe
from trivet.ops.checks.operands import Settled, first_tensor, promoted, settle
from trivet.types import dtypes
from trivet.types.defaults import process, scoped_float
from trivet.types.device import Device, Kind
from trivet.types.dtypes import DType
from trivet.types.errors import TrivetOverflowError, TrivetTypeError
from trivet.types.layout import Shape, common_shape
from trivet.types.scalars import Scalar, exact_scalar

Binary = Callable[[Operand, Operand], Tensor]

# The dtype to compute in, given the promoted one; None refuses it.
Domain = Callable[[DType], DType | None]
# The name of a primitive, or a composite's definition.
Recipe = str | Callable[..., Tensor]
# The position of each operand that is a number, Python's or NumPy's, and the kind that it takes.
Numbers = list[tuple[int, Kind]]
F = TypeVar("F", bound=Callable[..., Tensor])

FUNCTIONS: dict[str, Elementwise] = {}
_chosen_or = scoped_float.get  # `chosen_float`, without the cost of a call in Python


def any_dtype(dtype: DType) -> DType:
    return dtype


def numbers(dtype: DType) -> DType | None:
    return None if dtype.is_bool else dtype


def bools_as_numbers(dtype: DType) -> DType:
    return dtypes.int8 if dtype.is_bool else dtype


def bits(dtype: DType) -> DType | None:
    return None if dtype.is_inexact else dtype


def integers(dtype: DType) -> DType | None:
    return bits(bools_as_numbers(dtype))


def truth(dtype: DType) -> DType:
    return dtypes.bool


def quotients(dtype: DType) -> DType:
    return dtype if dtype.is_inexact else dtypes.float64


floats = dtypes.smallest_float


class Loop(Op):
    """An elementwise function, for tensors of certain dtypes and numbers of certain types."""

    def __init__(
        self, name: str, numbers: Numbers, result: Kind, call: Native | None, **traits: Any
    ) -> None:
        super().__init__(name, self._type, **traits)
        self.numbers = numbers
        self.result = result
        self.call = call
        """The backend's function, which takes each number as its `scalar`."""

    def _type(self, *operands: Any) -> Type:
        shape: Shape = ()
        for x in operands:
            if type(x) is Tensor and x._shape and x._shape != shape:
                shape = common_shape(shape, x._shape) if shape else x._shape  # type: ignore[assignment]
        return shape, self.result

    def native(self, backend: object) -> Native | None:
        # One that may decline is given Python's numbers, of which its definition makes tensors.
        is_wrapped = self.numbers and self.may_decline and self.call
        return self._call_with_numbers if is_wrapped else self.call

    def _call_with_numbers(self, *operands: Any) -> Any:
        arrays = list(operands)
        for at, kind in self.numbers:
            arrays[at] = kind.scalar(self.name, arrays[at])
        return self.call(*arrays)  # type: ignore[misc]

    def declined(self, *operands: Any) -> Any:
        """The array by the definition, after the backend has declined a call that no mode saw."""
        self.check_may_decline(operands)
        return unwrap(self.fall_back(operands))

    def run(self, *operands: Any) -> Tensor:
        """For operands that broadcast together."""
        if self.numbers and not self.may_decline:
            operands = list(operands)  # type: ignore[assignment]
            for at, kind in self.numbers:
                operands[at] = primitives.operand(self.name, operands[at], kind)  # type: ignore[index]
        return bind(self, *operands)  # type: ignore[no-any-return]


@dataclasses.dataclass(eq=False)
class Elementwise:
    """The definition of an elementwise function, which is called with any operands."""

    name: str
    domain: Domain
    recipe: Recipe
    on_bools: Recipe | None = None
    """The recipe for bool operands, where it differs."""
    on_integers: Recipe | None = None
    """The same for integers."""
    on_complex: Recipe | None = None
    """The recipe for complex operands; without one they are refused."""
    complex_derivative: Rule | None = None
    """The derivative of that recipe, unless it is a primitive, which has its own."""
    gives: DType | None = None
    """The dtype of the result, if it is always the same."""
    gives_real: bool = False
    """Whether complex operands give the dtype of their parts."""
    mirrored: bool = False
    """Whether the primitive takes the operands in reverse."""
    has_condition: bool = False
    """Whether the first operand is a truth value, which stays out of promotion."""
    has_exponent: bool = False
    """Whether the last operand is a tensor of integers, which keeps its dtype."""
    special: Callable[..., Tensor | None] | None = None
    """Answers for operands that promotion would get wrong."""
    is_listed: bool = True
    """Whether backends know it as an override. For any other, `Backend.elementwise` is asked."""

    def __post_init__(self) -> None:
        self.loops: dict[tuple[Any, ...], Loop] = {}
        """By each operand's kind or Python type, and the default float."""
        self.updates: dict[tuple[Any, ...], Loop | None] = {}
        """The same, for a result that takes the memory of the first operand."""
        function_caches.extend([self.loops, self.updates])
        if self.is_listed and not isinstance(self.recipe, str):
            op: Op = Composite(self.name, like_first, definition=self.recipe, is_elementwise=True)
            OPS.setdefault(self.name, op)

    def __call__(self, *given: Any) -> Tensor:
        result = self._compute(given)
        return result if result._shape else scalar_like(result, *given)

    def _compute(self, given: Sequence[Any]) -> Tensor:
        operands: Sequence[Any] = given
        if (loop := self.loops.get(key_of(given))) is None:
            operands = settle(self.name, given, first_tensor(given))
        shapes = [x._shape for x in operands if type(x) is Tensor]
        if shapes.count(shapes[0]) < len(shapes):
            broadcast_together(self.name, *shapes)
        if self.special and (loop is None or loop.numbers):
            answer = self.special(*operands)
            if answer is not None:
                return answer
        if loop is None:
            operands = list(map(_unsettled, given, operands))
            key = key_of(operands)
            loop = self.loops[key] = self.loops.get(key) or self.resolve(operands, key[-1])
        if loop.numbers and loop.may_decline and is_tracked(*operands):
            return self(*_as_tensors(self.name, operands, loop.numbers))  # as a rule needs them
        return loop.run(*operands)

    def resolve(
        self, operands: Sequence[Any], default_float: DType | None, *, in_place: bool = False
    ) -> Loop:
        """Decide how to compute with operands like these.

        The default is the one in the loop's key, since another thread may have changed it since.
        """
        name, device = self.name, next(x.device for x in operands if isinstance(x, Tensor))
        typed = [_dtype_of(x) or x for x in operands]
        promoting = typed[self.has_condition : len(operands) - self.has_exponent]
        # No default may round an integer before it is compared.
        default_float = None if self.gives is dtypes.bool else default_float
        kind = call_with(scoped_float, default_float, lambda: self._working_kind(promoting, device))
        dtype, kinds = kind.dtype, [kind] * len(operands)
        if self.has_condition:
            kinds[0] = device.kind(name, dtypes.bool)
        if self.has_exponent:
            kinds[-1] = device.kind(name, typed[-1])
        numbers = [(at, kinds[at]) for at, x in enumerate(operands) if type(x) is not Tensor]
        sources = [x.dtype if type(x) is Tensor else k.dtype for x, k in zip(operands, kinds)]
        casts = {own: k.dtype for own, k in zip(sources, kinds) if own is not k.dtype}
        gives = dtypes.part_of(dtype) if self.gives_real else dtype
        result = device.kind(name, self.gives or gives)
        own = self.on_bools if dtype.is_bool else self.on_complex if dtype.is_complex else None
        recipe = (self.on_integers if dtype.is_integer else own) or self.recipe
        is_primitive = isinstance(recipe, str)
        declared = OPS[recipe] if isinstance(recipe, str) else self._listed
        call = None
        # A backend casts neither the target of an update nor a condition.
        first = result.dtype if in_place else dtypes.bool if self.has_condition else sources[0]
        is_offered = sources[0] is first
        if declared and not (casts or in_place or (dtype.is_complex and not is_primitive)):
            call = declared.native(kind.backend) if is_primitive or declared.may_decline else None
        elif overrides.are_on and is_offered and all(map(_is_plain_cast, casts, casts.values())):
            order = sources[::-1] if self.mirrored else sources
            asked = recipe if isinstance(recipe, str) else name
            call = kind.backend.elementwise(asked, tuple(order), dtype, in_place)
        loop = Loop(name, numbers, result, _mirror(call) if call and self.mirrored else call)
        loop.may_decline, loop.consumes = not (is_primitive or in_place), in_place
        if casts:
            loop.definition = lambda *given: self(*map(_cast, given, kinds))
        else:
            if dtype.is_complex and not is_primitive:
                loop.derivative = self.complex_derivative
            elif declared and is_primitive == isinstance(declared, Primitive):
                loop.derivative = declared.derivative
            if not isinstance(recipe, str):
                loop.definition = lambda *given: primitives.cast(
                    recipe(*_as_tensors(name, given, numbers)), result.dtype
                )
        return loop

    @property
    def _listed(self) -> Op | None:
        """The operation on real numbers."""
        name = self.recipe if isinstance(self.recipe, str) else self.name
        return OPS[name] if self.is_listed else None

    def _working_kind(self, operands: Sequence[DType | Scalar], device: Device) -> Kind:
        common = promoted(operands, device)
        given = [operand for operand in operands if type(operand) is DType]
        dtype = self.domain(common)
        if common.is_complex and not (self.on_complex or dtype is dtypes.bool):
            raise TrivetTypeError(f"{self.name}: needs real numbers, got {common}")
        if dtype is None:
            got = " and ".join(
                str(o) if type(o) is DType else f"a Python {describe(o)}" for o in operands
            )
            needs = "numbers" if common.is_bool else "integers or bools with a common dtype"
            raise TrivetTypeError(f"{self.name}: needs {needs}, got {got}")
        if dtype.is_float and not any(own.is_float for own in given):
            if self.domain is floats and len(given) == len(operands):
                dtype = functools.reduce(dtypes.promote, map(device.smallest_float, given))
            elif dtype is dtypes.float64 and len(given) < len(operands):
                dtype = device.default_float
            elif self.domain is floats:
                dtype = device.smallest_float(common)
        return device.kind(self.name, device.promotion(dtype, given))

    def of_one(self) -> Callable[[Tensor], Tensor]:
        """The function of one operand, which goes past `bind` as that of two does."""
        loops = self.loops

        def call(x: Tensor, /) -> Tensor:
            loop = loops.get((x._kind, _chosen_or(process.float))) if type(x) is Tensor else None
            if loop is None:
                return self(x)
            native = None if active_modes() else loop.call
            if native is not None and (array := plain_array(x)) is not None:
                try:
                    data = native(array)
                except Exception as error:
                    reraise(error, loop.result.device)
                if data is NotImplemented:
                    data = loop.declined(x)
                return wrap(data, x._shape, loop.result, x._is_scalar)
            result: Tensor = bind(loop, x)
            result._is_scalar = x._is_scalar
            return result

        return call

    def of_two(self, otherwise: Binary | None = None, *, is_reflected: bool = False) -> Binary:
        """The function of two operands. With no mode to visit, it does the work of `bind` itself.

        Operators are most of a program's calls, and this halves what each costs.
        """
        name, general, loops = self.name, otherwise or self, self.loops

        def through_modes(x1: Any, x2: Any) -> Tensor:
            loop = None
            if type(x1) is Tensor and type(x2) is Tensor and (x1._shape or x2._shape):
                loop = loops.get((x1._kind, x2._kind, _chosen_or(process.float)))
            if loop is None:
                return general(x1, x2)
            if x1._shape != x2._shape:
                broadcast_together(name, x1._shape, x2._shape)
            return bind(loop, x1, x2)  # type: ignore[no-any-return]

        def call(x1: Any, x2: Any, /) -> Tensor:
            if is_reflected:
                x1, x2 = x2, x1
            if active_modes():
                return through_modes(x1, x2)
            try:
                if type(x1) is not Tensor:
                    kind = x2._kind if type(x2) is Tensor else None
                    loop = loops[type(x1), kind, _chosen_or(process.float)]
                    shape, is_scalar = x2._shape, x2._is_scalar
                    x, y = loop.numbers[0][1].scalar(name, x1), plain_array(x2)
                elif type(x2) is not Tensor:
                    loop = loops[x1._kind, type(x2), _chosen_or(process.float)]
                    shape, is_scalar = x1._shape, x1._is_scalar
                    x, y = plain_array(x1), loop.numbers[0][1].scalar(name, x2)
                else:
                    loop = loops[x1._kind, x2._kind, _chosen_or(process.float)]
                    shape, is_scalar = x1._shape or x2._shape, x1._is_scalar or x2._is_scalar
                    if x2._shape and x2._shape != shape:
                        shape = broadcast_together(name, shape, x2._shape)
                    x, y = plain_array(x1), plain_array(x2)
            except (KeyError, TrivetOverflowError):  # a comparison takes a number out of range
                x = None
            if x is None or y is None or (native := loop.call) is None:
                return general(x1, x2)
            try:
                data = native(x, y)
            except Exception as error:
                reraise(error, loop.result.device)
            if data is NotImplemented:
                data = loop.declined(x1, x2)
            return wrap(data, shape, loop.result, is_scalar and not shape)

        return call


def elementwise(domain: Domain, recipe: Recipe | None = None, **options: Any) -> Callable[[F], F]:
    """Declare a public function. By default it is the primitive of its name, or else its body."""

    def declare(declaration: Any) -> Any:
        name = declaration.__name__
        own = recipe or (name if name in OPS else declaration)
        function = FUNCTIONS[name] = Elementwise(name, domain, own, **options)
        if callable(recipe):
            OPS[name].declaration = declaration
        is_unary = len(inspect.signature(declaration).parameters) == 1
        call = function.of_one() if is_unary else function.of_two()
        return functools.update_wrapper(call, declaration)

    return declare


def in_float32(formula: F) -> F:
    """`formula` with half types widened, so that only its result is rounded to them."""
    return functools.wraps(formula)(lambda *operands: formula(*map(primitives.wide, operands)))  # type: ignore[return-value]


def key_of(operands: Sequence[object]) -> tuple[Any, ...]:
    # Only its `__class__` says whether a varying number is real or complex.
    kinds = [x._kind if type(x) is Tensor else x.__class__ for x in operands]
    return *kinds, _chosen_or(process.float)


def is_numpy_number(x: object, device: Device) -> bool:
    """Whether it is a NumPy scalar, which promotes as a tensor but is passed as a number."""
    return isinstance(x, np.generic) and _dtype_of(x) in device.dtypes


def _unsettled(given: Any, settled: Settled) -> Any:
    is_number = type(settled) is Tensor and is_numpy_number(given, settled.device)
    return given if is_number else settled


def _dtype_of(x: object) -> DType | None:
    if isinstance(x, np.generic):
        return dtypes.from_numpy(x.dtype)
    return x._kind.dtype if type(x) is Tensor else None


def _is_plain_cast(source: DType, target: DType) -> bool:
    """Whether the `cast` primitive alone does it."""
    return target is not dtypes.bfloat16 and (target.is_complex or not source.is_complex)


def _cast(operand: Settled, kind: Kind) -> Settled:
    return primitives.cast(operand, kind.dtype) if type(operand) is Tensor else operand


def _mirror(function: Native) -> Native:
    return lambda a, b: function(b, a)


def _as_tensors(operation: str, operands: Sequence[Any], numbers: Numbers) -> list[Tensor]:
    tensors = list(operands)
    for at, kind in numbers:
        number = tensors[at].item() if isinstance(tensors[at], np.generic) else tensors[at]
        tensors[at] = primitives.full((), exact_scalar(operation, number, kind.dtype), kind)
    return tensors
