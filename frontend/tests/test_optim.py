import dataclasses
import math

import numpy as np
import pytest

import trivet as tv
from trivet import optim
from trivet_conformance import usable_devices

torch = pytest.importorskip("torch")

DEVICES = usable_devices()
SETTINGS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.8, "nesterov": True}),
    ("Adam", {}),
    ("Adam", {"betas": (0.0, 0.5), "eps": 1e-2, "weight_decay": 0.1}),
    ("AdamW", {}),
    ("AdamW", {"betas": (0.8, 0.95), "weight_decay": 0.3}),
]


@dataclasses.dataclass
class Layer:
    weight: tv.Tensor
    bias: tv.Tensor
    name: str = "layer"


def layer(seed, dtype=tv.float32):
    normal = np.random.default_rng(seed).standard_normal
    return Layer(tv.asarray(normal((2, 3)), dtype=dtype), tv.asarray(normal(2), dtype=dtype))


def train(optimizer, model, state, steps):
    for step in steps:
        model, state = optimizer.step(model, layer(step + 1, model.weight.dtype), state)
    return model, state


def in_torch(tree):
    return [torch.tensor(x.numpy()) for x in tv.tree_leaves(tree)]


def train_in_torch(optimizer, weights, steps, dtype, after=lambda: None):
    for step in range(steps):
        for weight, gradient in zip(weights, in_torch(layer(step + 1, dtype))):
            weight.grad = gradient
        optimizer.step()
        after()


def assert_close(tree, expected):
    for x, wanted in zip(tv.tree_leaves(tree), expected, strict=True):
        assert x.dtype == wanted.numpy().dtype
        bound = 8 * tv.finfo(x.dtype).eps
        np.testing.assert_allclose(x.numpy(), wanted.numpy(), rtol=bound, atol=bound)


def bits(tree):
    return [(x.dtype, x.numpy().tobytes()) for x in tv.tree_leaves(tree)]


@pytest.mark.parametrize("dtype", [tv.float32, tv.float64], ids=str)
@pytest.mark.parametrize(("name", "settings"), SETTINGS)
def test_steps_are_torchs(name, settings, dtype):
    optimizer, model = getattr(optim, name)(0.1, **settings), layer(0, dtype)
    weights = in_torch(model)
    train_in_torch(getattr(torch.optim, name)(weights, 0.1, **settings), weights, 9, dtype)
    assert_close(train(optimizer, model, optimizer.init(model), range(9))[0], weights)


@pytest.mark.parametrize("device", DEVICES)
def test_schedules_and_exempt_biases_are_torchs(device):
    weights, schedulers = in_torch(layer(0)), torch.optim.lr_scheduler
    groups = [{"params": weights[:1]}, {"params": weights[1:], "weight_decay": 0}]
    theirs = torch.optim.AdamW(groups, 0.1, weight_decay=0.5)
    parts = schedulers.LinearLR(theirs, 1 / 3, 1, 2), schedulers.CosineAnnealingLR(theirs, 4, 0.01)
    train_in_torch(theirs, weights, 7, tv.float32, schedulers.SequentialLR(theirs, parts, [3]).step)
    schedule = optim.warm_up(optim.cosine(0.1, 4, end=0.01), 3)
    ours = optim.AdamW(schedule, weight_decay=0.5, decays=lambda path, _: path != "bias")
    with tv.use_backend(device):
        assert_close(train(ours, layer(0), ours.init(layer(0)), range(7))[0], weights)


@pytest.mark.parametrize("max_norm", [0, 0.5, 100])
def test_clipping_is_torchs(max_norm):
    weights = in_torch(layer(0))
    for weight in weights:
        weight.grad = weight.clone()
    norm = torch.nn.utils.clip_grad_norm_(weights, max_norm)
    assert_close(optim.clip_by_global_norm(layer(0), max_norm), [w.grad for w in weights] + [norm])


@pytest.mark.parametrize(("dtype", "size"), [(tv.float16, 1e4), (tv.float32, 1e30)], ids=str)
def test_clipping_survives_squares_that_overflow(dtype, size):
    gradients = [tv.full(1, 3 * size, dtype=dtype), tv.full(1, 4 * size, dtype=dtype), tv.arange(1)]
    clipped, norm = optim.clip_by_global_norm(gradients, 1)
    assert [x.item() for x in clipped] == pytest.approx([0.6, 0.8, 0], rel=1e-3)
    assert [x.dtype for x in clipped] == [dtype, dtype, tv.int64]
    assert norm.item() == pytest.approx(5 * size)


@pytest.mark.parametrize("dtype", [tv.float16, tv.bfloat16], ids=str)
def test_half_precision_keeps_steps_that_rounding_would_lose(dtype):
    optimizer, weight = optim.Adam(1e-4), tv.ones(1, dtype=dtype)
    state = optimizer.init(weight)
    for _ in range(100):
        weight, state = optimizer.step(weight, tv.full(1, 1e-4, dtype=dtype), state)
    assert {x.dtype for x in tv.tree_leaves(state["slots"])} == {tv.float32}
    assert (weight.dtype, weight.item()) == (dtype, tv.asarray(0.99, dtype=dtype).item())


@pytest.mark.parametrize("dtype", [tv.bfloat16, tv.float32], ids=str)
@pytest.mark.parametrize("device", DEVICES[:2])
def test_a_saved_state_resumes_bit_for_bit(tmp_path, device, dtype):
    optimizer = optim.AdamW(optim.warm_up(optim.cosine(0.1, 4), 2))
    with tv.use_backend(device):
        start = layer(0, dtype), optimizer.init(layer(0, dtype))
        model, state = train(optimizer, *start, range(3))
        tv.save(tmp_path / "saved", [model, state])
        fields, state = tv.load(tmp_path / "saved")
        resumed = train(optimizer, Layer(**fields), state, range(3, 6))
        assert bits(resumed) == bits(train(optimizer, *start, range(6)))


@pytest.mark.parametrize("dtype", [tv.float16, tv.bfloat16], ids=str)
def test_a_half_precision_mask_keeps_its_infinities(dtype):
    optimizer, mask = optim.AdamW(), tv.asarray([-math.inf, 0], dtype=dtype)
    state = optimizer.init(mask)
    for _ in range(2):
        mask, state = optimizer.step(mask, tv.zeros_like(mask), state)
    assert mask.tolist() == [-math.inf, 0]


def test_a_schedule_counts_exactly_under_a_half_default():
    with tv.default_dtype(tv.bfloat16):
        rate = optim.cosine(1, 1000)(999).item()
    assert rate == pytest.approx(math.sin(math.pi / 2000) ** 2)


def test_an_infinite_max_norm_only_measures():
    clipped, norm = optim.clip_by_global_norm(tv.asarray([3.0, 4.0]), math.inf)
    assert (clipped.tolist(), norm.item()) == ([3, 4], 5)


def test_a_step_leaves_its_arguments_and_what_has_no_gradient_alone():
    model = {"frozen": layer(0), "count": tv.asarray(3), "w": tv.ones(2)}
    gradients = {"w": tv.ones(2), "count": tv.asarray(0), "frozen": None}
    optimizer = optim.SGD(0.25, momentum=0.5, weight_decay=1)
    state = optimizer.init(model)
    before = bits((model, gradients, state))
    new, _ = optimizer.step(model, gradients, state)
    assert bits((model, gradients, state)) == before
    assert bits(new) == bits(model | {"w": tv.full(2, 0.5)})


def test_the_state_follows_names_and_not_their_order():
    optimizer, model = optim.SGD(1, momentum=0.5), {"a": tv.zeros(()), "b": tv.zeros(())}
    gradients = {"a": tv.ones(()), "b": tv.zeros(())}
    model, state = optimizer.step(model, gradients, optimizer.init(model))
    model, _ = optimizer.step(dict(reversed(model.items())), gradients, state)
    assert tv.tree_map(float, model) == {"a": -2.5, "b": 0}


@pytest.mark.parametrize("rate", [0.5, np.float64(0.5), tv.asarray(0.5), lambda step: 0.5])
def test_no_kind_of_rate_widens_the_parameters(rate):
    optimizer, weight = optim.SGD(rate), tv.ones(1, dtype=tv.float32)
    new, _ = optimizer.step(weight, tv.ones(1), optimizer.init(weight))
    assert bits(new) == bits(weight / 2)


def test_a_rate_can_be_differentiated():
    def after_a_step(rate):
        weight, optimizer = tv.ones(()), optim.SGD(rate)
        return optimizer.step(weight, 3 * weight, optimizer.init(weight))[0]

    assert tv.grad(after_a_step)(0.1).item() == -3


def test_a_compiled_step_follows_the_optimizer_that_it_finds():
    step = tv.compile(lambda model, state: optimizer.step(model, model, state))
    for optimizer in (
        optim.SGD(0.5),
        optim.SGD(0.25),
        *[optim.SGD(optim.cosine(r, 9)) for r in (1, 2)],
    ):
        model, state = layer(0), optimizer.init(layer(0))
        for _ in range(3):
            assert bits(step(model, state)) == bits(optimizer.step(model, model, state))


def stepped(model=None, gradients=None, state=None):
    model = model or layer(0)
    optim.Adam().step(model, gradients or model, state or optim.Adam().init(layer(0)))


ONE = tv.ones(2, dtype=tv.float32)
REFUSALS = [
    (lambda: optim.SGD(-1), ValueError, "SGD: lr must be 0 or more and finite, got -1"),
    (lambda: optim.Adam(math.nan), ValueError, "Adam: lr must be 0 or more"),
    (lambda: optim.Adam("1e-3"), TypeError, "Adam: lr must be a real number, got str"),
    (lambda: optim.Adam(layer(0)), TypeError, "Adam: lr must be a real number, got Layer"),
    (lambda: optim.Adam(ONE), TypeError, "lr must be a number or a 0-d float tensor"),
    (lambda: optim.AdamW(betas=(0.9, 1)), ValueError, r"AdamW: betas\[1\] .* less than 1, got 1"),
    (lambda: optim.AdamW(betas=0.9), TypeError, "betas must be two numbers"),
    (lambda: optim.AdamW(eps=-1), ValueError, "eps must be 0 or more"),
    (lambda: optim.AdamW(weight_decay=math.inf), ValueError, "weight_decay must be"),
    (lambda: optim.AdamW(decays=["bias"]), TypeError, "decays must be a function"),
    (lambda: optim.SGD(1, momentum=1.5), ValueError, "momentum must be"),
    (lambda: optim.SGD(1, nesterov=True), ValueError, "nesterov needs a momentum"),
    (lambda: optim.cosine(1, 0), ValueError, "cosine: steps must be 1 or more"),
    (lambda: optim.cosine(1, 9)("3"), TypeError, "cosine: step must be a real number"),
    (lambda: optim.warm_up(1, 0.5), TypeError, "warm_up: steps must be an integer"),
    (lambda: optim.warm_up(lambda _: None, 2)(0), TypeError, "the schedule's result must be"),
    (lambda: optim.clip_by_global_norm(ONE, -1), ValueError, "max_norm must be 0 or more"),
    (lambda: optim.clip_by_global_norm([1.0], 1), TypeError, "each gradient must be a Tensor"),
    (lambda: optim.clip_by_global_norm({}, 1), ValueError, "hold no float tensor"),
    (lambda: optim.SGD(1).init([tv.arange(2)]), ValueError, "SGD.init: .* hold no float tensor"),
    (lambda: optim.SGD(1).init({"w": np.ones(2)}), TypeError, "parameter 'w' must be a Tensor"),
    (lambda: optim.SGD(1).init({"w": ONE * 1j}), TypeError, "parameter 'w' is complex64"),
    (lambda: optim.SGD(1).init({"a.0": ONE, "a": [ONE]}), ValueError, "have the path 'a.0'"),
    (lambda: stepped(gradients=[ONE, ONE]), ValueError, "Adam.step: the trees differ at the top"),
    (lambda: stepped(gradients=Layer(ONE, ONE)), ValueError, r"of 'weight' .* shape \(2, 3\)"),
    (lambda: stepped(gradients=Layer(None, ONE > 0)), TypeError, "'bias' must be a float tensor"),
    (lambda: stepped(state=layer(0)), TypeError, "state must be one that init or step gave"),
    (lambda: stepped({"weight": ONE}), ValueError, "'bias' is in the state and not in the param"),
    (lambda: stepped(Layer(ONE, ONE)), ValueError, r"mean of 'weight' .* must have shape \(2,\)"),
    (lambda: stepped(state=optim.SGD(1).init(layer(0))), ValueError, "for another optimizer"),
]


@pytest.mark.parametrize(("call", "error", "text"), REFUSALS, ids=[row[2] for row in REFUSALS])
def test_refusals(call, error, text):
    with pytest.raises(error, match=text) as caught:
        call()
    assert isinstance(caught.value, tv.TrivetError)
