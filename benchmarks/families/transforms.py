"""Derivatives of a two-layer network by `vmap`. NumPy's spellings are the formulas, by hand."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..workload import Array, Draw, Inputs, Workload


class _Transforms(NamedTuple):
    xp: Any
    vmap: Any
    grad: Any
    jacobian: Any
    hessian: Any


def _weights(draw: Draw, width: int) -> list[Array]:
    return [(draw.floats(width, width) - 0.5) * (3 / width**0.5) for _ in range(2)]


def _samples(draw: Draw) -> tuple[Array, ...]:
    """At medium size, about 256 samples and 110 features: the gradients have its elements."""
    count, width, _ = draw.shape(2.4, 1, 1, share=0.5)
    return *_weights(draw, width), draw.floats(count, width) - 0.5, draw.floats(count, width)


def _point(draw: Draw) -> tuple[Array, ...]:
    """At medium size, about 256 features."""
    width = draw.shape(1, 1, share=0.011)[0]
    return *_weights(draw, width), draw.floats(width) - 0.5


def _network(xp: Any, first: Any, second: Any, x: Any) -> Any:
    return xp.tanh(second @ xp.tanh(first @ x))


def _per_sample(t: _Transforms, *inputs: Any) -> Any:
    def loss(first: Any, second: Any, x: Any, y: Any) -> Any:
        return t.xp.sum((_network(t.xp, first, second, x) - y) ** 2)

    return t.vmap(t.grad(loss, (0, 1)), (None, None, 0, 0))(*inputs)


def _per_sample_by_hand(np: Any, first: Any, second: Any, x: Any, y: Any) -> Any:
    hidden = np.tanh(x @ first.T)
    out = np.tanh(hidden @ second.T)
    to_second = 2 * (out - y) * (1 - out * out)
    to_first = to_second @ second * (1 - hidden * hidden)
    return to_first[:, :, None] * x[:, None], to_second[:, :, None] * hidden[:, None]


def _clipped(xp: Any, gradients: Any) -> Any:
    """The mean of the gradients once each has a norm of at most 1, as private training takes it."""
    norms = xp.sqrt(sum((g * g).sum((1, 2)) for g in gradients))
    scales = 1 / xp.clip(norms, 1, None)
    return tuple((g * scales[:, None, None]).mean(0) for g in gradients)


def _jacobian(t: _Transforms, first: Any, second: Any, x: Any) -> Any:
    return t.jacobian(lambda x: _network(t.xp, first, second, x))(x)


def _jacobian_by_hand(np: Any, first: Any, second: Any, x: Any) -> Any:
    hidden = np.tanh(first @ x)
    out = np.tanh(second @ hidden)
    return ((1 - out * out)[:, None] * second * (1 - hidden * hidden)) @ first


def _hessian(t: _Transforms, first: Any, second: Any, x: Any) -> Any:
    return t.hessian(lambda x: t.xp.sum(_network(t.xp, first, second, x)))(x)


def _hessian_by_hand(np: Any, first: Any, second: Any, x: Any) -> Any:
    hidden = np.tanh(first @ x)
    out = np.tanh(second @ hidden)
    inner = second * (1 - hidden * hidden) @ first
    bends = (1 - out * out) @ second * (-2 * hidden * (1 - hidden * hidden))
    return inner.T * (-2 * out * (1 - out * out)) @ inner + first.T * bends @ first


def _row(
    name: str, inputs: Inputs, spelling: Callable[..., Any], by_hand: Callable[..., Any]
) -> Workload:
    def in_trivet(tv: Any, *arrays: Any) -> Any:
        return spelling(_Transforms(tv, tv.vmap, tv.grad, tv.jacobian, tv.hessian), *arrays)

    def in_torch(torch: Any, *arrays: Any) -> Any:
        f = torch.func
        # This is faster than `f.hessian`.
        transforms = _Transforms(torch, f.vmap, f.grad, f.jacrev, lambda g: f.jacrev(f.grad(g)))
        return spelling(transforms, *arrays)

    def in_jax(jax: Any, *arrays: Any) -> Any:
        transforms = _Transforms(jax.numpy, jax.vmap, jax.grad, jax.jacobian, jax.hessian)
        return spelling(transforms, *arrays)

    return Workload(name, inputs, in_trivet, by_hand, in_torch, in_jax, rtol=1e-3, atol=1e-4)


WORKLOADS = [
    _row("per-sample gradients", _samples, _per_sample, _per_sample_by_hand),
    _row(
        "clipped per-sample gradients",
        _samples,
        lambda t, *inputs: _clipped(t.xp, _per_sample(t, *inputs)),
        lambda np, *inputs: _clipped(np, _per_sample_by_hand(np, *inputs)),
    ),
    _row("Jacobian", _point, _jacobian, _jacobian_by_hand),
    _row("Hessian", _point, _hessian, _hessian_by_hand),
]
