"""Trivet functions inside PyTorch programs. Importing it imports torch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.autograd.forward_ad import unpack_dual
from torch.utils.dlpack import from_dlpack

from trivet.backend.registry import device_at
from trivet.backend.selection import get_backend, use_backend
from trivet.core import views
from trivet.core.tensor import DeviceLike, Tensor, keepers_of
from trivet.interop import dlpack
from trivet.interop.sharing import borrow
from trivet.ops.checks.arguments import as_device, check_callable
from trivet.ops.creation.conversion import convert
from trivet.ops.execution import evaluate
from trivet.transforms.autodiff.gradients import with_pullback
from trivet.transforms.trees import Structure, flatten, flatten_transparent
from trivet.types.device import Device
from trivet.types.errors import TrivetValueError, UnsupportedError

__all__ = ["wrap"]

_NAME = "torch.wrap"


def wrap(
    function: Callable[..., Any], /, *, backend: DeviceLike | None = None
) -> Callable[..., Any]:
    """A function of trivet's tensors as one of torch's, which torch's autograd can differentiate.

    It runs on `backend`, or else the current one, on the device where the arguments lie. Arguments
    and results may be trees. They share torch's memory, except on Dask and for expanded tensors.

    A write to an argument reaches torch's tensor, unless a gradient is being taken by that
    argument. It raises if another argument lies in the same stretch of memory. Torch raises if an
    argument that requires a gradient changes before the backward pass. Do not keep an argument's
    tensor after the call, since work on it may be put off until torch has changed it.

    >>> import torch, trivet.torch
    >>> x = torch.tensor([1.0, 3.0], requires_grad=True)
    >>> trivet.torch.wrap(lambda x: tv.sum(x * x))(x).backward()
    >>> x.grad.tolist()
    [2.0, 6.0]
    """
    check_callable(_NAME, function)

    @functools.wraps(function, updated=())
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = flatten(_NAME, (args, kwargs))
        tensors = [x for x in leaves if isinstance(x, torch.Tensor)]
        if any(map(_is_transformed, tensors)):
            raise UnsupportedError(
                f"{_NAME}: cannot run under torch.func or torch's forward mode; "
                "use trivet's vmap, grad or jvp inside the function"
            )
        call = _Call(function, leaves, structure, _device_of(tensors, backend))
        if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
            return call.tree_of(_Differentiable.apply(call, *tensors))  # type: ignore[no-untyped-call]
        return call.tree_of(call.run(tensors))

    return wrapped


def _is_transformed(x: torch.Tensor) -> bool:
    """Whether it carries a tangent or a batch, which its memory does not show."""
    is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(x)
    return is_wrapped or unpack_dual(x).tangent is not None  # type: ignore[no-untyped-call]


def _device_of(tensors: list[torch.Tensor], backend: DeviceLike | None) -> Device:
    near = get_backend() if backend is None else as_device(_NAME, backend)
    if not tensors:
        return near
    if len(places := sorted({str(x.device) for x in tensors})) > 1:
        raise TrivetValueError(f"{_NAME}: the arguments are on {' and '.join(places)}, not on one")
    if places == ["meta"] or not (device := device_at(dlpack.location_of(tensors[0]), near)):
        raise TrivetValueError(
            f"{_NAME}: backend {near.backend_name!r} cannot use tensors on {places[0]}; "
            "pass another backend"
        )
    return device


class _Lender:
    """Keeps torch's memory as a tape would, so that a write moves its target elsewhere."""

    def __init__(self, *, is_spent: bool = False) -> None:
        self.is_spent = is_spent


def _lent(x: torch.Tensor, device: Device) -> Tensor:
    """A tensor that only reads torch's memory. Work on it can fuse, as that on shared cannot."""
    x = dlpack.resolved(x.detach())
    try:
        result = borrow(_NAME, x, device, is_shared=False)
    except BufferError:
        result = convert(_NAME, x, device)
    keepers_of(result).append(_Lender())  # type: ignore[arg-type]
    return result


def _exported(results: Sequence[Tensor]) -> tuple[torch.Tensor, ...]:
    evaluate(*results)  # together, so that they can share kernels
    return tuple(map(from_dlpack, results))


def _span(x: torch.Tensor) -> range:
    """The addresses from its first byte to its last."""
    last = sum([(size - 1) * stride for size, stride in zip(x.shape, x.stride())])
    return range(x.data_ptr(), x.data_ptr() + (last + 1) * x.element_size() * (x.numel() > 0))


def _check_apart(written: Iterable[int], tensors: Sequence[torch.Tensor]) -> None:
    for at in written:
        own, others = _span(tensors[at]), map(_span, [*tensors[:at], *tensors[at + 1 :]])
        if any(max(own.start, other.start) < min(own.stop, other.stop) for other in others):
            raise TrivetValueError(
                f"{_NAME}: the function writes to an argument whose memory may overlap another's, "
                "which would not show the write; pass that tensor once, or a clone()"
            )


class _Call:
    def __init__(
        self, function: Callable[..., Any], leaves: list[Any], structure: Structure, device: Device
    ) -> None:
        self._function, self._structure, self.device = function, structure, device
        self._outline = [Tensor if isinstance(x, torch.Tensor) else x for x in leaves]

    def _flat(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """The function from the tensors among its arguments to those among its results."""
        args, kwargs = self._structure.unflatten(_filled(self._outline, tensors))
        with use_backend(self.device):
            leaves, self._results = flatten_transparent(_NAME, self._function(*args, **kwargs))
        self._others = [Tensor if type(x) is Tensor else x for x in leaves]
        return [x for x in leaves if type(x) is Tensor]

    def tree_of(self, results: Sequence[torch.Tensor]) -> Any:
        return self._results.unflatten(_filled(self._others, results))

    def run(self, tensors: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        """Without a gradient. Writes to the arguments reach torch's tensors at the end."""
        own = [_lent(x, self.device) for x in tensors]
        arrays = [x._array for x in own]
        results = self._flat(own)
        written = [at for at, x in enumerate(own) if x._array is not arrays[at]]
        _check_apart(written, tensors)
        exported = _exported([*results, *[own[at] for at in written]])
        for at, values in zip(written, exported[len(results) :]):
            tensors[at].copy_(values)
        return exported[: len(results)]

    def run_with_pullback(
        self, tensors: Sequence[torch.Tensor]
    ) -> tuple[tuple[torch.Tensor, ...], Callable[..., Any]]:
        """The pullback gives a dictionary, by the places of the tensors that require a gradient."""
        varied = {at: _lent(x, self.device) for at, x in enumerate(tensors) if x.requires_grad}
        # The others may be written to, and the tape copies what it needs of shared memory.
        shared = {at: self._shared(x) for at, x in enumerate(tensors) if at not in varied}
        in_place = {at for at, x in shared.items() if views.is_shared(x)}
        keepers = {at: x._keepers for at, x in shared.items()}  # which any write replaces

        def of_varied(varied: dict[int, Tensor]) -> list[Tensor]:
            return self._flat([(varied | shared)[at] for at in range(len(tensors))])

        results, pullback, _ = with_pullback(_NAME, of_varied, [varied], False)
        written = [at for at, x in shared.items() if x._keepers is not keepers[at]]
        _check_apart(written, tensors)
        for at in written:
            if at in in_place:  # torch may have saved it for another operation
                torch.autograd.graph.increment_version(tensors[at])
            else:
                tensors[at].copy_(_exported([shared[at]])[0])
        return _exported(results), pullback

    def _shared(self, x: torch.Tensor) -> Tensor:
        try:
            result = borrow(_NAME, x, self.device)
        except BufferError:
            return _lent(x, self.device)
        keepers_of(result).append(_Lender(is_spent=True))  # type: ignore[arg-type]
        return result


def _filled(outline: list[Any], tensors: Sequence[Any]) -> list[Any]:
    given = iter(tensors)
    return [next(given) if x is Tensor else x for x in outline]


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, call: _Call, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results, context.pullback = call.run_with_pullback(tensors)
        context.device = call.device
        context.set_materialize_grads(False)
        # The tape reads their memory, and torch checks that what it has saved is unchanged.
        context.save_for_backward(*[x for x in tensors if x.requires_grad])
        return results

    @staticmethod
    def backward(context: Any, *cotangents: torch.Tensor | None) -> Any:
        if torch.is_grad_enabled():
            raise UnsupportedError(
                f"{_NAME}: has no second derivative in torch, so it refuses create_graph=True; "
                "take the inner gradient with trivet.grad, inside the function"
            )
        _ = context.saved_tensors
        given = [g if g is None else _lent(g, context.device) for g in cotangents]
        with use_backend(context.device):
            (parts,) = context.pullback(given)
        # Torch has no public way to tell whether `retain_graph` is set.
        if not getattr(torch._C._autograd, "_get_current_graph_task_keep_graph", lambda: True)():
            context.pullback = None
        gradients = dict(zip(parts, _exported(list(parts.values()))))
        return None, *map(gradients.get, range(len(context.needs_input_grad) - 1))
