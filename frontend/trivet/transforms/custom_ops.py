"""Operations that the user declares."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from trivet.backend.protocol import Backend
from trivet.core import primitives
from trivet.core.bind import Native
from trivet.core.op import Op, Types
from trivet.core.tensor import Tensor, keepers_of
from trivet.interop import kernels
from trivet.ops.checks.arguments import (
    as_dtype,
    as_shape,
    check_callable,
    check_same_device,
    describe,
    show,
)
from trivet.transforms.autodiff.custom import CustomVJP
from trivet.transforms.batching.call import BatchedCall
from trivet.transforms.trees import flatten
from trivet.types.errors import TrivetTypeError, TrivetValueError, UnsupportedError
from trivet.types.symbolic import Symbolic, fixed

__all__ = ["custom_op"]

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)

_HOST = "host"


class Kernels:
    """An operation's kernels by backend. `compile` does not look into it, so it never changes."""

    def __init__(self, by_backend: Mapping[str, Function]) -> None:
        self.by_backend = by_backend


class CustomOp(CustomVJP):
    """An operation with kernels and rules of its own; see `custom_op`."""

    def __init__(self, definition: Function | None, type_rule: Function | None, name: str) -> None:
        declaration: Any = definition or type_rule

        @functools.wraps(declaration)
        def apply(*args: Any, **kwargs: Any) -> Any:
            bound = inspect.signature(declaration).bind(*args, **kwargs)
            bound.apply_defaults()
            return _Call(self, bound.args, bound.kwargs).run()

        apply.__name__ = apply.__qualname__ = name
        super().__init__(apply)
        self.name, self.definition, self.type_rule = name, definition, type_rule
        self.kernels = Kernels({})
        self.batching: Function | None = None

    def defkernel(self, *backends: str) -> Callable[[F], F]:
        """A decorator for the kernel of the backends with these names.

        It takes the operation's arguments, with a contiguous array of the backend's library for
        each tensor, and writes to none. It returns a new array or a tuple of them, or
        `NotImplemented` for the definition. The kernel of "host" serves any other backend, on
        NumPy copies.
        """
        if not backends or not all(isinstance(name, str) and ":" not in name for name in backends):
            got = ", ".join(map(show, backends)) or "none"
            raise TrivetTypeError(f"defkernel: needs names of backends, such as 'numba', got {got}")

        def register(kernel: F) -> F:
            check_callable("defkernel", kernel)
            self.kernels = Kernels({**self.kernels.by_backend, **dict.fromkeys(backends, kernel)})
            return kernel

        return register

    def defvmap(self, rule: F) -> F:
        """Give `vmap` a way to keep the kernel, as `custom_op` describes."""
        check_callable("defvmap", rule)
        self.batching = rule
        return rule

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return (self._function if self._rule is None else super().__call__)(*args, **kwargs)


class _Call(Op):
    """One call, as an operation on its tensors. It holds the other arguments."""

    def __init__(self, declared: CustomOp, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        super().__init__(declared.name, lambda *_: self._types)
        leaves, self._structure = flatten(self.name, (args, kwargs))
        self._tensors = [x for x in leaves if type(x) is Tensor]
        # A kernel may use a float in any way, so a trace holds only for its present value.
        self._outline = [
            Tensor if type(x) is Tensor else fixed(x) if type(x) is Symbolic else x for x in leaves
        ]
        self._declared = declared
        self._types: Types | None = None
        """From the type rule, or else from the kernel's first results."""
        self._is_single = True

    def run(self) -> Any:
        declared, tensors, self._tensors = self._declared, self._tensors, []
        if not tensors:
            got = ", ".join(map(describe, self._outline)) or "nothing"
            raise TrivetTypeError(f"{self.name}: needs a Tensor among its arguments, got {got}")
        for x in tensors:
            check_same_device(self.name, tensors[0], x)
        self._device = device = tensors[0].device
        if declared.type_rule:
            self._types = self._checked_types(self._call(declared.type_rule, tensors))
        by_backend = declared.kernels.by_backend
        self._kernel = by_backend.get(device.backend_name) or by_backend.get(_HOST)
        self.reads_values = device.backend_name not in by_backend
        self.definition = declared.definition and self._by_definition
        self.batching = declared.batching and self._by_rule
        self.may_decline = declared.definition is not None
        if self._kernel is None and self.definition is None:
            raise UnsupportedError(
                f"{self.name}: has no definition, and no kernel for {device.backend_name}; "
                f"it has kernels for {', '.join(by_backend) or 'no backend'}"
            )
        results = self(*tensors) if self._kernel else self.fall_back(tensors)
        return results[0] if self._is_single else results

    def _arguments(self, operands: Sequence[Any]) -> Any:
        given = iter(operands)
        return self._structure.unflatten([next(given) if x is Tensor else x for x in self._outline])

    def _call(self, function: Any, operands: Sequence[Any]) -> Any:
        args, kwargs = self._arguments(operands)
        return function(*args, **kwargs)

    def _checked_types(self, given: Any) -> Types:
        self._is_single = not isinstance(given, list)
        pairs = [given] if self._is_single else given
        if not (pairs and all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs)):
            raise TrivetTypeError(
                f"{self.name}: the type rule must return (shape, dtype), or a list of such pairs, "
                f"got {describe(given)}"
            )
        device, name = self._device, self.name
        return [(as_shape(name, s), device.kind(name, as_dtype(name, d, device))) for s, d in pairs]

    def _listed(self, given: Any) -> Sequence[Any]:
        is_several = isinstance(given, tuple | list)
        if self._declared.type_rule is None:
            self._is_single = not is_several
        return given if is_several else [given]

    def _check(self, source: str, types: Types) -> None:
        if self._types is not None and types != self._types:
            got, due = [
                " and ".join(f"{kind.dtype} of shape {shape}" for shape, kind in each)
                for each in (types, self._types)
            ]
            raise TrivetValueError(f"{self.name}: {source} gave {got}, where {due} is due")

    def _new_tensors(self, source: str, given: Any, operands: Sequence[Tensor]) -> list[Tensor]:
        """The results in memory of their own, as a kernel's are."""
        results, taken = [], [keepers_of(x) for x in operands]
        for x in self._listed(given):
            if type(x) is not Tensor:
                raise TrivetTypeError(
                    f"{self.name}: {source} must return a tensor or a tuple of them, "
                    f"got {describe(x)}"
                )
            is_shared = x._view is not None or any(keepers_of(x) is own for own in taken)
            results.append(primitives.copy(x) if is_shared else x)
            taken.append(keepers_of(x))
        return results

    def _by_definition(self, *operands: Tensor) -> tuple[Tensor, ...]:
        given = self._call(self._declared.definition, operands)
        results = self._new_tensors("the definition", given, operands)
        self._check("the definition", [(x._shape, x._kind) for x in results])
        return tuple(results)

    def _by_rule(self, call: BatchedCall, *operands: Tensor) -> Any:
        args, kwargs = self._arguments(operands)
        flags = iter(map(call.is_batched, operands))
        batched = self._structure.unflatten([x is Tensor and next(flags) for x in self._outline])
        if any(flatten(self.name, batched[1])[0]):  # the rule is not told about keywords
            return NotImplemented
        rule: Any = self._declared.batching
        if (given := rule(batched[0], *args, **kwargs)) is NotImplemented:
            return given
        results = self._new_tensors("the vmap rule", given, operands)
        for x in results:
            if x._shape[:1] != (call.size,):
                raise TrivetValueError(
                    f"{self.name}: the vmap rule gave shape {x.shape} for a batch of {call.size}"
                )
        self._check("the vmap rule", [(x._shape[1:], x._kind) for x in results])
        return tuple(results)

    def native(self, backend: Backend[Any]) -> Native:
        return functools.partial(self._on_host if self.reads_values else self._on_device, backend)

    def _on_host(self, backend: Backend[Any], *arrays: Any) -> Any:
        results = self._by_kernel(*map(backend.to_host, arrays))
        if results is NotImplemented:
            return results
        return tuple([backend.from_host(array, True) for array in results])

    def _on_device(self, backend: Backend[Any], *arrays: Any) -> Any:
        for array in arrays:
            backend.raise_if_failed(array)
        if call_library := getattr(backend, "call_library", None):
            return call_library(self.name, self._by_kernel, *arrays)
        return self._by_kernel(*arrays)

    def _by_kernel(self, *arrays: Any) -> Any:
        operands = list(map(kernels.contiguous, arrays))
        if (given := self._call(self._kernel, operands)) is NotImplemented:
            return given
        results: list[Any] = []
        for array in self._listed(given):
            if not kernels.is_like(array, operands[0]):
                raise TrivetTypeError(
                    f"{self.name}: the kernel must return arrays like those that it gets, on their "
                    f"device, got {describe(array)}"
                )
            results.append(kernels.owned(array, [*operands, *results]))
        types = list(map(kernels.type_of, results))
        if all(types):
            kinds = [(own[0], self._device.kind(self.name, own[1])) for own in types if own]
            self._check("the kernel", kinds)
            self._types = kinds
        elif self._types is None or any(hasattr(array, "dtype") for array in results):
            raise TrivetTypeError(
                f"{self.name}: the kernel's result has no shape and dtype that a tensor can have"
            )
        return tuple(results)


def custom_op(
    definition: Callable[..., Any] | None = None,
    /,
    *,
    type_rule: Callable[..., Any] | None = None,
    name: str | None = None,
) -> CustomOp:
    """Declare an operation by its definition in other functions, by its type rule, or by both.

    The type rule takes the same arguments and gives `(shape, dtype)`, or a list of such pairs. On
    the result, `defkernel` adds a backend's own function, `defvjp` a derivative as for
    `custom_vjp`, and `defvmap` a batching rule. All of these must depend on their arguments alone.

    A batching rule is called as `rule(batched, *args, **kwargs)`. `batched` has True for each
    tensor with the batch as a first axis more, and each result must have that axis too.

    >>> import numpy as np
    >>> bessel = tv.custom_op(type_rule=lambda x: (x.shape, x.dtype), name="bessel")
    >>> _ = bessel.defkernel("host")(np.i0)
    >>> tv.vmap(bessel)(tv.zeros(2)).tolist()
    [1.0, 1.0]
    """
    if definition is None and type_rule is None:
        raise TrivetTypeError("custom_op: needs a definition or a type_rule")
    for function in (definition, type_rule):
        if function is not None:
            check_callable("custom_op", function)
    if not (name is None or isinstance(name, str)):
        raise TrivetTypeError(f"custom_op: name must be a string, got {describe(name)}")
    name = name or getattr(definition or type_rule, "__name__", "custom_op")
    return CustomOp(definition, type_rule, str(name))
