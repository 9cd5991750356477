"""What keeps torch's network kernels right on a GPU, where no value may be looked at."""

import math

import pytest

torch = pytest.importorskip("torch")

from torch.nn import functional  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

from trivet_torch.nn import activations, attention, classes, cuda_attention, normalization  # noqa: E402

EPS = 1e-5
NORMS = {
    "layer_norm": (((1,), EPS), lambda x: functional.layer_norm(x, x.shape[1:])),
    "batch_norm": ((EPS,), lambda x: functional.batch_norm(x, None, None, training=True)),
}


def there_and_back(name, x, g):
    """The result, its residuals and the cotangent of `x`, by the overrides that a GPU has."""
    options = NORMS[name][0]
    out, *residuals = normalization.OVERRIDES[name](x, None, None, *options)
    backward = normalization.OVERRIDES[f"{name}_backward"]
    return out, residuals, backward(g, (x.shape, None, None), x, None, *options, *residuals)[0]


def seeded(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize("spread", [0, 1])
def test_an_offset_costs_no_digits(name, spread):
    x, g = seeded(7, 9) * spread + 1234567.8, seeded(9, 7).T
    out, residuals, cotangent = there_and_back(name, x, g)
    exact, pull = torch.func.vjp(NORMS[name][1], x.double() - 1234567.75)
    torch.testing.assert_close(out, exact.float())
    torch.testing.assert_close(cotangent, pull(g.double())[0].float(), rtol=1e-4, atol=1e-5)
    if name == "batch_norm":
        torch.testing.assert_close(residuals[0], x.double().mean(0).float())


@pytest.mark.parametrize("name", NORMS)
def test_an_overflow_gives_nan_and_spares_the_rest(name):
    x = seeded(4, 4)
    x[0, 0] = 1e20
    out, _, cotangent = there_and_back(name, x, seeded(4, 4))
    for result in (out, cotangent):
        result = result if name == "layer_norm" else result.T
        assert result.isnan().sum(1).tolist() == [4, 0, 0, 0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_no_value_is_read(dtype):
    """A tensor on the meta device has none."""
    x = torch.empty((4, 8), dtype=dtype, device="meta")
    labels = torch.empty(4, dtype=torch.int64, device="meta")
    results = [there_and_back(name, x, x)[::2] for name in NORMS]
    results += [[activations.OVERRIDES[f"{name}_backward"](x, x) for name in ("tanh", "logistic")]]
    results += [
        (
            normalization.OVERRIDES["rms_norm"](x, None, (1,), EPS),
            classes.OVERRIDES["cross_entropy_backward"](x[:, 0].float(), x, labels, 1),
        )
    ]
    assert {(part.shape, part.dtype) for pair in results for part in pair} == {(x.shape, dtype)}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_least_biases_stay_finite_and_in_order(dtype):
    bias = torch.tensor([-math.inf, torch.finfo(dtype).min, -3e38, -1e38, -1, 5], dtype=dtype)
    moved = cuda_attention.within_range(bias)
    assert torch.equal((moved * math.log2(math.e)).isinf(), bias.isinf())
    assert (moved.diff() > 0).all()
    assert torch.equal(moved[3:], bias[3:])


@pytest.mark.parametrize("mask_out", [None, torch.tensor([[[[True, False], [False, False]]]])])
@pytest.mark.parametrize("size", [1.0, 1e20])
def test_scores_that_all_overflow_do_not_pass_for_a_mask(monkeypatch, size, mask_out):
    class OnGPU(torch.Tensor):
        is_cpu = False

    def forward(query, key, value, terms, causal, scale):
        options = {"attn_mask": terms, "scale": scale}
        return torch._scaled_dot_product_flash_attention_for_cpu(query, key, value, **options)

    monkeypatch.setattr(cuda_attention, "takes", lambda *_: True)
    monkeypatch.setattr(cuda_attention, "forward", forward)
    ones = torch.ones((1, 1, 2, 8))
    query = (ones * torch.tensor([[-size], [1 / size]])).as_subclass(OnGPU)
    out, _ = attention.OVERRIDES["attention"](query, ones * size, ones, None, mask_out, False, 1.0)
    assert out[0, 0, :, 0].tolist() == pytest.approx([1 if size == 1 else math.nan, 1], nan_ok=True)


def test_a_bias_sends_the_backward_pass_to_the_definition():
    x = torch.empty((1, 1, 8, 8), device="meta")
    backward = attention.OVERRIDES["attention_backward"]
    shapes = (x.shape, None, None, None)
    assert backward(x, shapes, x, x, x, x, None, False, 1.0, x, x[..., 0]) is NotImplemented


def test_a_logsumexp_that_has_lost_its_digits_becomes_nan():
    seen = []

    class Kernel(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if function is not torch.ops.aten._efficient_attention_backward.default:
                return function(*args, **kwargs)
            seen.append(args[10])
            return (*args[1:4], None)

    x, logsumexp = torch.ones((1, 1, 4, 8)), torch.tensor([[[0, 1e4, 1e9, -1e9]]])
    with Kernel():
        cuda_attention.backward(x, x, x, x, None, False, 1.0, x, logsumexp)
    assert seen[0][0, 0, :4].isnan().tolist() == [False, False, True, True]
