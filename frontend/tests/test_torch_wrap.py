import weakref

import pytest

import trivet as tv
from trivet_conformance import usable_devices

torch = pytest.importorskip("torch")
wrap = pytest.importorskip("trivet.torch").wrap


@pytest.fixture(params=usable_devices())
def device(request):
    with tv.use_backend(request.param) as opened, opened.backend.under_test():
        yield opened


def place(device):
    return torch.from_dlpack(tv.zeros(1, device=device)).device


def test_a_layer_of_a_model_moves_over(device):
    def layer(xp, weights, x, rows, *, scale):
        h = xp.exp(x[rows] @ weights["w"].T) * scale
        return {"h": h, "again": x, "best": xp.argmax(h), "name": "layer"}

    def gradients(layer):
        torch.manual_seed(0)
        linear = torch.nn.Linear(3, 3, device=place(device), dtype=torch.float64)
        x = linear(torch.rand(2, 3, device=place(device), dtype=torch.float64))
        out = layer({"w": linear.weight}, x, torch.tensor([1, 1], device=x.device), scale=2)
        assert (out["name"], out["best"].requires_grad) == ("layer", False)
        (out["h"].sum() + (out["again"] ** 2).sum()).backward()
        return linear.weight.grad, linear.bias.grad

    ours = gradients(wrap(lambda *args, **options: layer(tv, *args, **options)))
    torch.testing.assert_close(ours, gradients(lambda *a, **options: layer(torch, *a, **options)))


def test_writes_reach_the_buffers_and_spare_the_weights(device):
    @wrap
    def step(w, total):
        w *= total
        total += 1
        return w

    w = torch.ones(2, device=place(device), requires_grad=True)
    total = torch.full((2,), 3.0, device=w.device)
    out = step(w, total)
    out += 1
    out.sum().backward()
    assert [x.tolist() for x in (out, w, total, w.grad)] == [[4, 4], [1, 1], [4, 4], [3, 3]]
    with torch.no_grad():
        assert step(w, total).tolist() == w.tolist() == [4, 4]
    assert total.tolist() == [5, 5]


def test_memory_is_shared_both_ways():
    x, seen = torch.ones(3, requires_grad=True), []

    def peek(own):
        x.detach()[0] = 5
        seen.append(own * 2)
        return seen[0]

    out = wrap(peek, backend="numpy")(x)
    assert out.tolist() == [10, 2, 2]
    assert out.data_ptr() == torch.from_dlpack(seen[0]).data_ptr()


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_torch_s_own_check(dtype):
    function = wrap(tv.compile(lambda x: (tv.fft.fft(x * x), abs(x)[::-1])))
    x = torch.randn(3, dtype=dtype, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: function(x.conj().expand(2, 3)), x)


def test_the_tape_goes_with_torch_s_graph():
    kept = []

    def function(x):
        y = tv.exp(x)
        kept.append(weakref.ref(y._array))
        return tv.sum(y)

    loss = wrap(function, backend="numpy")(torch.ones(2, requires_grad=True))
    loss.backward(retain_graph=True)
    assert kept[0]() is not None
    loss.backward()
    assert kept[0]() is None
    with pytest.raises(RuntimeError, match="backward through the graph a second time"):
        loss.backward()


def test_what_would_give_a_wrong_gradient_raises():
    x, cube = torch.ones((), requires_grad=True), wrap(lambda x: x * x * x)
    with pytest.raises(tv.UnsupportedError, match="no second derivative"):
        torch.autograd.grad(cube(x), x, create_graph=True)
    y = cube(x)
    x.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()
    with pytest.raises(ValueError, match="cannot use tensors on meta"):
        cube(torch.ones(1, device="meta"))


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")  # torch's own, from its forward mode
def test_torchs_transforms_are_refused():
    x, double = torch.ones(2), wrap(lambda x: 2 * x)
    for transform in (torch.func.vmap, torch.func.grad):
        with pytest.raises(tv.UnsupportedError, match="cannot run under"):
            transform(double)(x)
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(tv.UnsupportedError, match="forward mode"):
        double(forward.make_dual(x, x))


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_write_that_another_argument_would_miss_raises(requires_grad):
    def bump(a, b):
        a += 1
        return a + b

    x = torch.ones(4)
    rest = x[2:].detach().requires_grad_(requires_grad)
    assert wrap(bump)(x[:2], rest).tolist() == [3, 3]
    with pytest.raises(ValueError, match="may overlap"):
        wrap(bump)(x[1:3], rest)


def test_torch_learns_of_a_write_to_what_it_has_saved(device):
    def write(w, scale):
        scale[0] = 5
        return w * scale

    w = torch.ones(2, requires_grad=True, device=place(device))
    scale = torch.ones(2, device=place(device))
    earlier = (w * scale).sum()
    wrap(lambda w, scale: w * scale * tv.from_dlpack(scale))(w, scale)
    earlier.backward(retain_graph=True)
    wrap(write)(w, scale)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        earlier.backward()


@pytest.mark.parametrize(
    "function",
    [
        *[tv.sum, tv.exp, tv.linalg.inv, tv.nn.relu, tv.vmap(tv.exp)],
        lambda x: tv.ones(2) + x,
        lambda x: x @ tv.ones(2),
        lambda x: tv.scan(lambda c, row: (c, row), 0, x),
    ],
)
def test_a_torch_tensor_passed_by_mistake_is_named(function):
    with pytest.raises(TypeError, match=r"got torch\.Tensor; convert.* trivet\.torch\.wrap"):
        function(torch.nn.Parameter(torch.ones(2)))
