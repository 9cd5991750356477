import dataclasses
import enum
import functools
import math
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import trivet as tv

pytestmark = pytest.mark.filterwarnings("error:compile")


@pytest.fixture(params=[{}, {"slots": True}, {"frozen": True}, {"slots": True, "frozen": True}])
def model(request):
    @dataclasses.dataclass(**request.param)
    class Layer:
        w: tv.Tensor
        b: object = None
        activation: object = tv.tanh

        def __post_init__(self):
            assert isinstance(self.w, tv.Tensor)

    @dataclasses.dataclass(**request.param)
    class Model:
        layers: list
        order: tv.Tensor
        sizes: tuple = (2, 2)
        rate: float = 0.5

    layers = [Layer(tv.eye(2)), tv.sin, Layer(2 * tv.eye(2), tv.ones(2), tv.square)]
    return Model(layers, tv.asarray([1, 0]))


def loss(model, x):
    first, between, last = model.layers
    x = between(first.activation(x @ first.w))[model.order]
    return model.rate * tv.sum(last.activation(x @ last.w + last.b))


def listed(tree):
    return [leaf.tolist() for leaf in tv.tree_leaves(tree)]


def test_only_the_tensors_of_a_dataclass_are_leaves(model):
    assert tv.tree_paths(model) == ["layers.0.w", "layers.2.w", "layers.2.b", "order"]
    shapes = tv.tree_map(lambda x: x.ndim, model)
    assert (type(shapes), shapes.sizes, shapes.rate, shapes.order) == (type(model), (2, 2), 0.5, 1)
    assert shapes.layers[1] is tv.sin
    assert listed(tv.tree_map(lambda x, n: x * n, model, shapes))[0] == [[2, 0], [0, 2]]


def test_a_gradient_has_the_form_of_the_model(model):
    x, (first, _, last) = tv.asarray([0.3, -0.7]), model.layers

    def of_tensors(w1, w2, b):
        return 0.5 * tv.sum(tv.square(tv.sin(tv.tanh(x @ w1))[::-1] @ w2 + b))

    expected = listed(tv.grad(of_tensors, (0, 1, 2))(first.w, last.w, last.b))
    for gradient in (tv.grad(loss)(model, x), tv.vjp(loss, model, x)[1](1.0)[0]):
        assert listed(gradient) == [*expected, [0, 0]]
        assert (gradient.order.dtype, gradient.rate) == (model.order.dtype, 0.5)


def test_integers_and_bools_pass_through_a_gradient():
    def counted(tree):
        tree["count"][...] += 1
        return tv.sum(tree["w"][tree["mask"]]) * tree["n"]

    tree = {"w": tv.ones(2), "mask": tv.asarray([True, False]), "n": 3, "count": tv.asarray(0)}
    gradient = tv.grad(counted)(tree)
    assert (gradient["w"].tolist(), gradient["mask"].tolist()) == ([3, 0], [False, False])
    assert (gradient["n"], tree["count"].item()) == (0, 1)
    with pytest.raises(TypeError, match="can only differentiate"):
        tv.grad(lambda tree: tv.sum(tree[0] * 1.0))([tv.arange(2), 3])


def test_a_compiled_step_follows_the_fields_that_no_line_names(model):
    def step(model, x):
        return tv.tree_map(lambda p, g: p - g, model, tv.grad(loss)(model, x))

    def doubled(model):
        return tv.tree_map(lambda p: 2 * p, model)

    x, compiled, twice = tv.asarray([0.3, -0.7]), tv.compile(step), tv.compile(doubled)
    for change in ({}, {}, {"rate": 0.25}, {"sizes": (3,)}, {"sizes": [tv.ones(1)]}, {}):
        model = dataclasses.replace(model, **change)
        assert repr(twice(model)) == repr(doubled(model))
        if not isinstance(model.sizes, list):
            assert repr(compiled(model, x)) == repr(step(model, x))


def test_a_field_that_is_marked_static_is_a_constant(tmp_path):
    @dataclasses.dataclass
    class Norm:
        w: tv.Tensor
        mean: tv.Tensor = dataclasses.field(metadata={"static": True})

        @functools.cached_property
        def twice(self):
            return 2 * self.w

    def run(norm):
        norm.mean += 1
        return tv.sum(norm.twice * norm.mean)

    norm = Norm(tv.ones(1), tv.ones(1))
    assert norm.twice.tolist() == [2]
    gradient = tv.grad(run)(norm)
    assert (listed(gradient), norm.mean.tolist()) == ([[4]], [2])
    assert listed(tv.tree_map(tv.add, norm, gradient)) == [[5]]
    tv.save(tmp_path / "x", norm)
    assert tv.load(tmp_path / "x", like=Norm(tv.zeros(1), tv.zeros(1))).mean.tolist() == [2]


def test_weights_are_never_taken_for_static(model, tmp_path):
    class Hidden:
        def __init__(self):
            self.weights = [tv.ones(1)]

    model = dataclasses.replace(model, sizes=Hidden())
    with pytest.raises(TypeError, match=r"grad: Model\.sizes holds a Hidden with tensors"):
        tv.grad(loss)(model, tv.ones(2))
    with pytest.raises(TypeError, match="'sizes' holds a Hidden with tensors"):
        tv.save(tmp_path / "x", model)


def test_trees_that_differ_are_refused(model):
    with pytest.raises(ValueError, match=r"differ at \.rate: a static value and a leaf"):
        tv.tree_map(tv.add, model, dataclasses.replace(model, rate=tv.ones(1)))
    with pytest.raises(ValueError, match=r"the top: a Model with keys .* and a Layer with keys"):
        tv.tree_map(tv.add, model, model.layers[0])
    model.layers.append(model)
    with pytest.raises(ValueError, match="tree_leaves: the tree contains itself"):
        tv.tree_leaves(model)


def test_registered_classes_under_compile_and_in_files(tmp_path):
    @tv.register_tree
    class Module:
        pass

    class Scale(Module):
        def __init__(self, inner):
            self.inner = inner

    class Pair:
        def __init__(self, name, a):
            self.name, self.a = name, a

    tv.register_tree(Pair, lambda p: ({"a": p.a}, p.name), lambda name, items: Pair(name, **items))
    negated = tv.compile(lambda tree: tv.tree_map(tv.negative, tree))
    for number, name in enumerate("xxxy"):
        result = negated(Scale(Pair(name, tv.asarray(number))))
        assert (result.inner.name, result.inner.a.item()) == (name, -number)
    assert tv.tree_paths(result) == ["inner.a"]
    tv.save(tmp_path / "x", result)
    assert tv.load(tmp_path / "x", like=Scale(Pair("y", tv.asarray(0)))).inner.a.item() == -3


def test_what_cannot_be_registered():
    class Bag(set):
        pass

    with pytest.raises(TypeError, match="cannot change what a Tensor is"):
        tv.register_tree(tv.Tensor)
    with pytest.raises(TypeError, match="holds more than its attributes"):
        tv.register_tree(Bag)
    tv.register_tree(Bag, list, Bag)
    with pytest.raises(TypeError, match=r"must return \(children, static\)"):
        tv.tree_leaves(Bag([1, 2]))


def test_numbers_and_strings_round_trip(tmp_path):
    tree = {"step": 10, "values": [True, -0.0, 2**70, 0.1, math.inf, math.nan, 1 - 2j, "é\ud800"]}
    tv.save(tmp_path / "x", {**tree, "w": tv.ones(1), "loss": np.float32(0.5)})
    loaded = tv.load(tmp_path / "x")
    assert (loaded.pop("w").tolist(), loaded.pop("loss")) == ([1], 0.5)
    assert repr(loaded) == repr(tree)


def test_a_model_loads_as_dictionaries_or_like_another(model, tmp_path):
    mode = enum.IntEnum("Mode", "on")
    tv.save(tmp_path / "x", {"model": model, "history": [1.0, 0.5]})
    plain = tv.load(tmp_path / "x")["model"]
    assert (plain["sizes"], plain["layers"][1], plain["order"].tolist()) == ((2, 2), None, [1, 0])
    blank = dataclasses.replace(tv.tree_map(tv.zeros_like, model), rate=0.0)
    loaded = tv.load(tmp_path / "x", like={"model": blank, "history": []})
    assert repr(loaded) == repr({"model": model, "history": [1.0, 0.5]})
    blank.layers.pop()
    with pytest.raises(ValueError, match=r"has keys \[0, 1, 2\] at 'model.layers', where `like`"):
        tv.load(tmp_path / "x", like={"model": blank, "history": []})
    tv.save(tmp_path / "x", dataclasses.replace(model, rate=mode.on))
    assert tv.load(tmp_path / "x", like=dataclasses.replace(model, rate=mode.on)).rate is mode.on


def test_loading_imports_nothing_that_a_file_names(tmp_path):
    outline = '{"version": 3, "tree": {"unsaved": "this.s"}}'
    safetensors.numpy.save_file({}, tmp_path / "x", {"trivet": outline})
    assert tv.load(tmp_path / "x") is None
    assert "this" not in sys.modules


def test_a_file_of_the_first_release_loads_into_a_dataclass():
    @dataclasses.dataclass
    class Model:
        w: tv.Tensor
        more: list

    path = Path(__file__).parent / "data" / "release-0.1.safetensors"
    assert listed(tv.load(path)) == [[[0, 1], [2, 3]], [0.5], True]
    model = tv.load(path, like=Model(tv.zeros(1), [tv.zeros(1), None, (tv.zeros(1),)]))
    assert (model.w.dtype, model.more[1], model.more[2][0].item()) == (tv.int32, None, True)
