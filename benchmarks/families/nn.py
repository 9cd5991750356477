"""The functions of `trivet.nn`."""

from typing import Any

from ..workload import Array, Draw, Workload

_RTOL = 1e-4
_CLASSES, _CHANNELS, _FEATURES = 50_000, 16, 64


def _rows(draw: Draw) -> tuple[Array, ...]:
    return (draw.floats(*draw.shape(4, 1)) * 8 - 2,)


def _affine_rows(draw: Draw) -> tuple[Array, ...]:
    (x,) = _rows(draw)
    return x, draw.floats(x.shape[1]), draw.floats(x.shape[1]) + 3


def _logits(draw: Draw) -> tuple[Array, ...]:
    (elements,) = draw.shape(1)
    classes = min(_CLASSES, elements // 4)
    return draw.floats(elements // classes, classes) * 8, draw.indices(classes, elements // classes)


def _images(draw: Draw) -> tuple[Array, ...]:
    batch, height, width = draw.shape(1, 16, 16)
    x = draw.floats(max(batch // _CHANNELS, 1), _CHANNELS, height, width)
    return x, draw.floats(_CHANNELS, _CHANNELS, 3, 3)


def _sequences(draw: Draw) -> tuple[Array, ...]:
    """The scores, which need not be stored, are what has the chosen size."""
    heads, length, _ = draw.shape(1, 40, 40)
    return tuple(draw.floats(1, heads, length, _FEATURES) for _ in range(3))


def _numpy_softmax(np: Any, x: Any) -> Any:
    powers = np.exp(x - x.max(-1, keepdims=True))
    powers /= powers.sum(-1, keepdims=True)
    return powers


def _layer_norm(xp: Any, x: Any, weight: Any, bias: Any) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return centred / xp.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5) * weight + bias


def _cross_entropy(xp: Any, logits: Any, labels: Any) -> Any:
    shifted = logits - logits.max(-1, keepdims=True)
    return (xp.log(xp.exp(shifted).sum(-1)) - shifted[xp.arange(len(labels)), labels]).mean()


def _numpy_conv2d(np: Any, x: Any, weight: Any) -> Any:
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, weight.shape[2:], (2, 3))
    return np.einsum("ncyxij,ocij->noyx", windows, weight, optimize=True)


def _numpy_attention(np: Any, query: Any, key: Any, value: Any) -> Any:
    scores = query * _FEATURES**-0.5 @ key.mT
    np.copyto(scores, -np.inf, where=~np.tri(scores.shape[-1], dtype=bool))
    return _numpy_softmax(np, scores) @ value


def _jax_attention(jax: Any, *operands: Any) -> Any:
    by_position = [x.swapaxes(1, 2) for x in operands]
    return jax.nn.dot_product_attention(*by_position, is_causal=True).swapaxes(1, 2)


WORKLOADS = [
    Workload(
        "softmax",
        _rows,
        trivet=lambda tv, x: tv.nn.softmax(x),
        numpy=_numpy_softmax,
        torch=lambda torch, x: torch.softmax(x, -1),
        jax=lambda jax, x: jax.nn.softmax(x),
        rtol=_RTOL,
    ),
    Workload(
        "layer norm",
        _affine_rows,
        trivet=lambda tv, x, weight, bias: tv.nn.layer_norm(x, weight.shape, weight, bias),
        numpy=_layer_norm,
        torch=lambda torch, x, weight, bias: torch.layer_norm(x, weight.shape, weight, bias),
        jax=lambda jax, *operands: _layer_norm(jax.numpy, *operands),
        rtol=_RTOL,
    ),
    Workload(
        "cross entropy",
        _logits,
        trivet=lambda tv, logits, labels: tv.nn.cross_entropy(logits, labels),
        numpy=_cross_entropy,
        torch=lambda torch, logits, labels: torch.nn.functional.cross_entropy(logits, labels),
        jax=lambda jax, *operands: _cross_entropy(jax.numpy, *operands),
        rtol=_RTOL,
    ),
    Workload(
        "3x3 convolution",
        _images,
        trivet=lambda tv, x, weight: tv.nn.conv2d(x, weight, padding=1),
        numpy=_numpy_conv2d,
        torch=lambda torch, x, weight: torch.conv2d(x, weight, padding=1),
        jax=lambda jax, x, weight: jax.lax.conv(x, weight, (1, 1), "SAME", precision="highest"),
        rtol=1e-3,  # on a GPU, torch takes TF32 by default
    ),
    Workload(
        "causal attention",
        _sequences,
        trivet=lambda tv, *operands: tv.nn.attention(*operands, causal=True),
        numpy=_numpy_attention,
        torch=lambda torch, *operands: torch.nn.functional.scaled_dot_product_attention(
            *operands, is_causal=True
        ),
        jax=_jax_attention,
        rtol=1e-3,  # and so does JAX
    ),
]
