"""Values and gradients of `trivet.nn` beside those of `torch.nn.functional` in float64."""

import numpy as np
import pytest

import trivet as tv
from trivet.backend import use_overrides
from trivet.nn import dot_product_attention

torch = pytest.importorskip("torch")
F = torch.nn.functional

RNG = np.random.default_rng(0)
LABELS = np.array([2, 0, -100, 4, 2])
MASK = RNG.random((2, 1, 5, 7)) < 0.4
MASK[1, 0, 2] = True


def constant(array, like):
    if isinstance(like, tv.Tensor):
        return tv.asarray(array, device=like.device)
    return torch.asarray(array)


def same(name, shapes, *args, **options):
    """A call that is spelled alike in both libraries."""
    return both(lambda nn, *tensors: getattr(nn, name)(*tensors, *args, **options), shapes)


def both(call, shapes):
    return shapes, lambda *x: call(tv.nn, *x), lambda *x: call(F, *x)


def attending(shapes, mask=None, causal=False, scale=None):
    def ours(query, key, value, bias=None):
        mask_out = None if mask is None else constant(mask, query)
        options = {"mask_out": mask_out, "bias": bias, "causal": causal, "scale": scale}
        return tv.nn.attention(query, key, value, **options)

    def theirs(query, key, value, bias=None):
        rows, columns = query.shape[-2], key.shape[-2]
        hidden = np.triu(np.full((rows, columns), causal), columns - rows + 1)
        hidden = torch.asarray(hidden if mask is None else hidden | mask)
        terms = torch.where(hidden, -np.inf, query.new_zeros(()) if bias is None else bias)
        grouped = min(query.ndim, key.ndim) > 2
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            return F.scaled_dot_product_attention(
                query, key, value, terms, scale=scale, enable_gqa=grouped
            )

    return shapes, ours, theirs


def classifying(shapes, labels, **options):
    return both(lambda nn, x, *w: nn.cross_entropy(x, constant(labels, x), *w, **options), shapes)


def weighted_by_constant(nn, x):
    weight = constant(np.arange(1, 7, dtype=np.float64), x)
    weight = weight.astype(x.dtype) if nn is tv.nn else weight
    return nn.cross_entropy(x, constant(LABELS, x), weight, label_smoothing=0.2)


def frozen_batch_norm(nn, x, weight, bias):
    mean, var = constant(np.float32([1, -1, 0]), x), constant(np.float32([1, 2, 4]), x)
    mean, var = [v.astype(x.dtype) if nn is tv.nn else v.double() for v in (mean, var)]
    return nn.batch_norm(x, mean, var, weight, bias)


QKV = [(2, 4, 5, 8), (2, 4, 7, 8), (2, 4, 7, 8)]
IMAGES, VOLUMES = (2, 4, 7, 6), (2, 2, 3, 4, 5)
CASES = {
    "relu": same("relu", [(3, 5)]),
    "sigmoid": same("sigmoid", [(3, 5)]),
    "silu": same("silu", [(3, 5)]),
    "gelu": same("gelu", [(3, 5)]),
    "gelu-tanh": same("gelu", [(3, 5)], approximate="tanh"),
    "leaky_relu": same("leaky_relu", [(3, 5)], 0.2),
    "softplus": same("softplus", [(3, 5)], 2, 1.5),
    "softmax": same("softmax", [(3, 5)], -1),
    "softmax-leading": same("softmax", [(3, 5, 2)], 0),
    "log_softmax": same("log_softmax", [(3, 5, 2)], 1),
    "logsumexp": (
        [(3, 5, 2)],
        lambda x: tv.nn.logsumexp(x, (0, 2), True),
        lambda x: torch.logsumexp(x, (0, 2), True),
    ),
    "layer_norm": both(lambda nn, x, w, b: nn.layer_norm(x, (6,), w, b), [(2, 3, 6), (6,), (6,)]),
    "layer_norm-plain": same("layer_norm", [(2, 3, 6)], (3, 6), eps=0.1),
    "layer_norm-bias": (
        [(6,), (6,)],
        lambda x, b: tv.nn.layer_norm(x, 6, bias=b),
        lambda x, b: F.layer_norm(x, (6,)) + b,
    ),
    "rms_norm": both(lambda nn, x, w: nn.rms_norm(x, (3, 6), w), [(2, 3, 6), (3, 6)]),
    "group_norm": both(lambda nn, x, w, b: nn.group_norm(x, 2, w, b), [IMAGES, (4,), (4,)]),
    "group_norm-plain": same("group_norm", [(3, 6)], 2, eps=0.1),
    "batch_norm": both(
        lambda nn, x, w, b: nn.batch_norm(x, None, None, w, b, True), [(4, 3, 5), (3,), (3,)]
    ),
    "batch_norm-plain": same("batch_norm", [(6, 3)], None, None, training=True),
    "batch_norm-frozen": both(frozen_batch_norm, [(4, 3, 5), (3,), (3,)]),
    "embedding": both(lambda nn, w: nn.embedding(constant(MASK[0] * 2, w), w), [(3, 4)]),
    "embedding-padded": both(lambda nn, w: nn.embedding(constant(LABELS % 5, w), w, -3), [(5, 4)]),
    "linear": same("linear", [(2, 3, 5), (4, 5), (4,)]),
    "linear-vector": same("linear", [(5,), (4, 5)]),
    "conv1d": same("conv1d", [(2, 4, 9), (6, 2, 3), (6,)], 2, 3, 2, 2),
    "conv1d-unbatched": same("conv1d", [(4, 9), (3, 4, 3)], padding="same"),
    "conv2d": same("conv2d", [IMAGES, (3, 4, 3, 2), (3,)], padding=1),
    "conv2d-grouped": same("conv2d", [IMAGES, (6, 2, 2, 3), (6,)], (2, 3), (0, 2), (3, 1), 2),
    "conv2d-pointwise": same("conv2d", [IMAGES, (3, 4, 1, 1)]),
    "conv3d": same("conv3d", [VOLUMES, (4, 1, 2, 3, 2), (4,)], (1, 2, 1), 1, (2, 1, 1), 2),
    "conv_transpose1d": same("conv_transpose1d", [(4, 5), (4, 3, 3), (3,)], 1, 1, 2, 1, 3),
    "conv_transpose2d": same("conv_transpose2d", [IMAGES, (4, 3, 2, 2), (3,)], 2),
    "conv_transpose2d-grouped": same(
        "conv_transpose2d", [IMAGES, (4, 3, 3, 2), (6,)], (2, 3), (1, 2), (1, 0), 2, (1, 2)
    ),
    "conv_transpose3d": same("conv_transpose3d", [VOLUMES, (2, 3, 2, 1, 3)], None, 2, (0, 1, 1), 1),
    "interpolate": same("interpolate", [IMAGES], scale_factor=(2, 3)),
    "interpolate-exact": same("interpolate", [VOLUMES], (5, 3, 7), mode="nearest-exact"),
    "interpolate-linear": same("interpolate", [(2, 3, 7)], scale_factor=1.7, mode="linear"),
    "interpolate-corners": same("interpolate", [IMAGES], (9, 4), None, "bilinear", True),
    "interpolate-trilinear": same("interpolate", [VOLUMES], None, 1.5, "trilinear", False, True),
    "interpolate-bicubic": same("interpolate", [IMAGES], (4, 15), mode="bicubic"),
    "interpolate-antialias": same("interpolate", [IMAGES], (3, 8), mode="bicubic", antialias=True),
    "adaptive_avg_pool2d": same("adaptive_avg_pool2d", [IMAGES], 1),
    "adaptive_avg_pool2d-uneven": same("adaptive_avg_pool2d", [IMAGES[1:]], (3, None)),
    "max_pool2d": same("max_pool2d", [IMAGES], 2),
    "max_pool2d-overlapping": same("max_pool2d", [IMAGES], 3, (2, 1), 1, ceil_mode=True),
    "max_pool2d-dilated": same("max_pool2d", [IMAGES[1:]], (2, 3), 1, 1, 2),
    "max_pool2d-ties": both(lambda nn, x: nn.max_pool2d(nn.relu(-x * x) + x * 0, 2, 1), [IMAGES]),
    "max_pool1d": same("max_pool1d", [(2, 3, 21)], 10),
    "max_pool3d": same("max_pool3d", [VOLUMES], (2, 3, 2), (1, 2, 2), (1, 1, 0), 1, True),
    "adaptive_max_pool2d": same("adaptive_max_pool2d", [IMAGES], (3, 2)),
    "avg_pool1d": same("avg_pool1d", [(3, 21)], 10),
    "avg_pool3d": same("avg_pool3d", [VOLUMES], 3, 2, 1, True, False),
    "avg_pool2d": same("avg_pool2d", [IMAGES], 2),
    "avg_pool2d-overhanging": same("avg_pool2d", [IMAGES], 3, 2, 1, True),
    "avg_pool2d-inside": same("avg_pool2d", [IMAGES[1:]], (3, 2), 2, 1, True, False),
    "avg_pool2d-divisor": same("avg_pool2d", [IMAGES], 2, 1, divisor_override=3),
    "cross_entropy": classifying([(5, 6)], LABELS),
    "cross_entropy-each": classifying([(1, 6, 5)], LABELS[None], reduction="none"),
    "cross_entropy-vector": classifying([(6,)], np.array(3), reduction="sum"),
    "cross_entropy-weighted": both(weighted_by_constant, [(5, 6)]),
    "cross_entropy-soft": both(
        lambda nn, x, y: nn.cross_entropy(x, nn.softmax(y, 1), label_smoothing=0.1), [(5, 6)] * 2
    ),
    "binary_cross_entropy": both(
        lambda nn, x, y, w: nn.binary_cross_entropy(x / 8 + 0.5, y / 4 + 0.5, reduction="none") * w,
        [(3, 5), (3, 5), (5,)],
    ),
    "binary_cross_entropy_with_logits": both(
        lambda nn, x, y: nn.binary_cross_entropy_with_logits(x, y / 4 + 0.5), [(3, 5)] * 2
    ),
    "attention": attending(QKV, scale=0.7),
    "attention-causal": attending([QKV[0]] * 3, causal=True),
    "attention-cached": attending(QKV, causal=True),
    "attention-few-keys": attending([QKV[1], QKV[0], QKV[0]], causal=True),
    "attention-masked": attending(QKV, MASK),
    "attention-masked-causal": attending([QKV[0]] * 3, MASK[..., :5], causal=True),
    "attention-bias": attending([*QKV, (4, 1, 7)], MASK, causal=True),
    "attention-grouped": attending([QKV[0], (2, 2, 7, 8), (2, 2, 7, 8)], causal=True),
    "attention-narrow-values": attending([QKV[0], (2, 1, 7, 8), (2, 1, 7, 3), (5, 7)]),
    "attention-matrices": attending([(5, 3), (7, 3), (7, 3)], MASK[0, 0]),
    "attention-broadcast": attending([(3, 2, 2, 5, 4), (2, 2, 7, 4), (2, 2, 7, 4)], MASK),
}
TOLERANCES = {"float64": 1e-11, "float32": 2e-5, "bfloat16": 2e-2}
DEVICES = ["numpy", "torch:cpu", "triton:cpu"]
DEVICES += ["torch:cuda", "triton:cuda"] * torch.cuda.is_available()


def on(device):
    if device.startswith("triton"):
        pytest.importorskip("triton")
    return tv.use_backend(device)


def sample(shape, seed):
    """Values that every float dtype holds exactly."""
    return np.random.default_rng(seed).integers(-127, 128, shape) / 64


def assert_close(got, wanted, dtype):
    assert got.dtype is getattr(tv, dtype)
    wanted, tolerance = wanted.detach().numpy(), TOLERANCES[dtype]
    assert got.shape == wanted.shape
    allowed = tolerance * max(np.abs(wanted).max(), 1)
    np.testing.assert_allclose(got.numpy().astype(np.float64), wanted, rtol=0, atol=allowed)


def compare(case, dtype):
    shapes, ours, theirs = case
    arrays = [sample(shape, seed) for seed, shape in enumerate(shapes)]
    leaves = [torch.tensor(array, requires_grad=True) for array in arrays]
    wanted = theirs(*leaves)
    cotangent = np.asarray(sample(wanted.shape, 99))
    got, pull = tv.vjp(ours, *[tv.asarray(array, dtype=dtype) for array in arrays])
    assert_close(got, wanted, dtype)
    gradients = torch.autograd.grad(wanted, leaves, torch.tensor(cotangent))
    for own, other in zip(pull(tv.asarray(cotangent, dtype=dtype)), gradients, strict=True):
        assert_close(own, other, dtype)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name, device, dtype):
    with on(device):
        compare(CASES[name], dtype)


@pytest.mark.parametrize("name", CASES)
def test_definitions(name):
    with use_overrides(False):
        compare(CASES[name], "float64")


@pytest.mark.parametrize("device", ["numpy", "torch:cpu"])
@pytest.mark.parametrize("name", CASES)
def test_second_derivatives(name, device):
    shapes, ours, theirs = CASES[name]
    arrays = [sample(shape, seed) for seed, shape in enumerate(shapes)]
    leaves = [torch.tensor(array, requires_grad=True) for array in arrays]
    slopes = torch.autograd.grad(theirs(*leaves).sin().sum(), leaves, create_graph=True)
    wanted = torch.autograd.grad(sum((slope**2).sum() for slope in slopes), leaves)

    def steepness(tensors):
        slopes = tv.grad(lambda inner: tv.sum(tv.sin(ours(*inner))))(tensors)
        return sum(tv.sum(slope * slope) for slope in slopes)

    with on(device):
        got = tv.grad(steepness)([tv.asarray(array) for array in arrays])
    for own, other in zip(got, wanted, strict=True):
        assert_close(own, other, "float64")


def network(nn, x, filters, scale, enlarging):
    """Large enough that torch's CPU kernels get its images with their channels last."""
    x = nn.batch_norm(nn.conv2d(x, filters, scale, padding=1), None, None, scale, scale, True)
    x = nn.conv_transpose2d(nn.avg_pool2d(x, 2), enlarging, stride=2)
    return nn.interpolate(nn.group_norm(x, 2, scale, scale), scale_factor=2)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_images_with_their_channels_last(dtype):
    def pooled(nn, x):
        return nn.max_pool2d(x, 3, 2, 1)

    with on("torch:cpu"):
        compare(both(network, [(2, 4, 48, 46), (8, 4, 3, 3), (8,), (8, 8, 2, 2)]), dtype)
        compare(both(pooled, [(2, 9, 7, 6)]), dtype)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("images", "filters", "options"),
    [
        ((1, 16, 2, 1), (8, 8, 3, 1), ((3, 2), (2, 1), 2, 2)),
        ((1, 34, 8, 1), (8, 34, 1, 1), ((3, 2), 1)),
        ((1, 16, 1, 2, 13), (32, 1, 5, 3, 2), (1, (3, 2, 0), 1, 16)),
        ((3, 16, 5, 8, 8), (2, 16, 5, 1, 3), ((3, 3, 1), (4, 0, 0))),
    ],
)
def test_convolutions_that_onednn_gets_wrong(images, filters, options, dtype, monkeypatch):
    monkeypatch.setattr("trivet_torch.nn.layers._LEAST_REORDERED", 1)

    def convolved(nn, x, weight):
        last = tv.moveaxis(tv.moveaxis(x, 1, -1).copy(), -1, 1) if nn is tv.nn else x
        return getattr(nn, f"conv{x.ndim - 2}d")(last, weight, None, *options)

    with on("torch:cpu"):
        compare(both(convolved, [images, filters]), dtype)


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("attention")])
def test_attention_in_several_blocks(name, monkeypatch):
    monkeypatch.setattr(dot_product_attention, "_BLOCK_SCORES", 1)
    monkeypatch.setattr(dot_product_attention, "_LEAST_BLOCK_ROWS", 2)
    compare(CASES[name], "float64")


@pytest.mark.parametrize("device", DEVICES)
def test_running_statistics_move_under_a_gradient(device):
    x = sample((4, 3, 5), 0)
    wanted = torch.zeros(3, dtype=torch.float64), torch.ones(3, dtype=torch.float64)
    F.batch_norm(torch.tensor(x), *wanted, training=True)
    with on(device):
        running = tv.zeros(3), tv.ones(3)
        tv.grad(lambda x: tv.nn.batch_norm(x, *running, training=True).sum())(tv.asarray(x))
    for own, other in zip(running, wanted, strict=True):
        assert_close(own, other, "float64")
