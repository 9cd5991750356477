"""What the functions of `trivet.nn` cost in kernels and memory, and the CUDA calls they make."""

import numpy as np
import pytest

import trivet as tv
from trivet import nn

torch = pytest.importorskip("torch")

from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

from trivet_torch import precision  # noqa: E402
from trivet_torch.nn import cuda_attention  # noqa: E402


def floats(*shape):
    return tv.asarray(np.random.default_rng(0).standard_normal(shape, np.float32))


ROWS, WIDTH = 37, 50
FUSED = {
    "relu": (lambda x, w: nn.relu(x), 1, 1),
    "sigmoid": (lambda x, w: nn.sigmoid(x), 1, 1),
    "silu": (lambda x, w: nn.silu(x), 1, 1),
    "gelu": (lambda x, w: nn.gelu(x), 1, 1),
    "gelu-tanh": (lambda x, w: nn.gelu(x, "tanh"), 1, 1),
    "leaky_relu": (lambda x, w: nn.leaky_relu(x), 1, 1),
    "softplus": (lambda x, w: nn.softplus(x), 1, 1),
    "nearest": (lambda x, w: nn.interpolate(x[None, None], scale_factor=2), 1, 1),
    "bilinear": (lambda x, w: nn.interpolate(x[None, None], (50, 70), mode="bilinear"), 1, 2),
    "group_norm": (lambda x, w: nn.group_norm(x, 5, w, w), 1, 3),
    "dropout": (lambda x, w: nn.dropout(x, tv.random.key(0)), 1, 1),
    "softmax": (lambda x, w: nn.softmax(x), 1, 1),
    "log_softmax": (lambda x, w: nn.log_softmax(x), 1, 1),
    "logsumexp": (lambda x, w: nn.logsumexp(x, 1), 1, 1),
    "layer_norm": (lambda x, w: nn.layer_norm(x, WIDTH, w, w), 1, 2),
    "layer_norm-of-a-sum": (lambda x, w: nn.layer_norm(x + w, WIDTH, eps=0), 1, 2),
    "rms_norm": (lambda x, w: nn.rms_norm(x, WIDTH, w), 1, 2),
    "batch_norm": (lambda x, w: nn.batch_norm(x, None, None, w, w, training=True), 2, 2),
    "cross_entropy": (lambda x, w: nn.cross_entropy(x, list(range(ROWS))), 2, 1),
}


@pytest.mark.parametrize("name", FUSED)
def test_kernels_on_triton(name):
    pytest.importorskip("triton")
    function, most_forward, most_backward = FUSED[name]
    with tv.use_backend("triton:cpu"):
        x, weight = floats(ROWS, WIDTH), floats(WIDTH)
        with tv.profile() as forward:
            result, pull = tv.vjp(function, x, weight)
            tv.evaluate(result)
        cotangent = floats(*result.shape)
        with tv.profile() as backward:
            tv.evaluate(*pull(cotangent)[: 1 + name.endswith("norm")])
    assert 1 <= len(forward.kernels) <= most_forward
    assert 1 <= len(backward.kernels) <= most_backward


def test_standardising_rows_is_one_kernel_on_triton():
    pytest.importorskip("triton")
    with tv.use_backend("triton:cpu"):
        x = floats(ROWS, WIDTH)
        with tv.profile() as profile:
            tv.evaluate((x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True))
    assert len(profile.kernels) == 1


def test_attention_never_holds_its_scores():
    """NumPy runs the definition, as a GPU does for whatever its fused kernels decline."""
    x = floats(4, 4096, 4)
    with tv.profile() as profile:
        tv.grad(lambda x: tv.sum(nn.attention(x, x, x, causal=True)))(x)
    assert profile.peak_bytes < 4 * 4096**2 * x.dtype.itemsize / 2


def test_cross_entropy_adds_only_its_gradient_to_the_logits():
    with tv.use_backend("torch:cpu"):
        logits = floats(64, 20_000)
        with tv.profile() as profile:
            tv.grad(lambda logits: nn.cross_entropy(logits, list(range(64))))(logits)
    assert profile.peak_bytes < 1.1 * logits.nbytes


def test_lookups_share_one_gradient_table():
    table = floats(5000, 16)
    with tv.profile() as profile:
        tv.grad(lambda table: sum(tv.sum(nn.embedding([row], table)) for row in range(20)))(table)
    assert sum(kernel.bytes_written for kernel in profile.kernels) < 1.1 * table.nbytes


def test_torch_runs_one_library_call_each_way():
    with tv.use_backend("torch:cpu"):
        x, weight = floats(2, 2, 8, 8), floats(2, 2, 3, 3)

        def model(x, weight):
            x = nn.max_pool2d(nn.gelu(nn.conv2d(x, weight)), 2)
            return nn.softmax(nn.layer_norm(nn.attention(x, x, x, causal=True), 3))

        with tv.profile() as profile:
            result, pull = tv.vjp(model, x, weight)
            pull(result)
    names = ["conv2d", "gelu", "max_pool2d", "attention", "layer_norm", "softmax"]
    launched = [kernel.name for kernel in profile.kernels if kernel.name.startswith(tuple(names))]
    assert launched == names + [f"{name}_backward" for name in reversed(names)]


def test_cudnn_is_exact_and_repeatable_only_inside(monkeypatch):
    cudnn = torch.backends.cudnn
    monkeypatch.setattr(cudnn, "benchmark", True)

    def flags():
        return cudnn.conv.fp32_precision, cudnn.deterministic, cudnn.benchmark

    before = flags()
    with precision.of_convolutions(torch.empty(0, device="meta")):
        assert flags() == ("ieee", True, False)
    assert flags() == before


class BackwardOnMeta(TorchDispatchMode):
    """torch's own meta function for this kernel disagrees with its schema, which still applies."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch.ops.aten._efficient_attention_backward.default:
            return (*map(torch.empty_like, args[1:4]), None)
        return function(*args, **kwargs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_cuda_attention_calls_fit_the_schemas(dtype):
    def meta(*shape):
        return torch.empty(shape, dtype=dtype, device="meta")

    query, key, value = meta(2, 4, 5, 8), meta(2, 2, 7, 8), meta(2, 2, 7, 16)
    arguments = query, key, value, meta(1, 4, 1, 7), True, 0.5
    out, logsumexp = cuda_attention.forward(*arguments)
    assert (out.shape, logsumexp.shape) == ((2, 4, 5, 16), (2, 4, 5))
    with BackwardOnMeta():
        cotangents = cuda_attention.backward(out, *arguments, out, logsumexp)
    assert [part.shape for part in cotangents] == [query.shape, key.shape, value.shape]


def test_cuda_attention_operands_are_aligned():
    query, key = torch.randn(2, 4, 5, 9)[..., 1:], torch.randn(2, 1, 8, 7).mT
    value, terms = torch.randn(2 * 7 * 8 + 1)[1:].view(2, 1, 7, 8), torch.randn(2, 1, 5, 1)
    *operands, bias = cuda_attention._arguments(query, key, value, terms)
    for x in (*operands, bias):
        assert x.stride(3) == 1
        assert not any(n % 8 for n in (*x.stride()[:3], x.storage_offset()))
    for given, x in zip((query, key, value), operands):
        assert torch.equal(x.transpose(1, 2), given.expand(-1, 4, -1, -1))
    assert torch.equal(bias, terms.expand(2, 4, 5, 7))
