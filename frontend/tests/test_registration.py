"""Backends that are registered at run time, as from a notebook."""

from functools import partial

import numpy as np
import pytest

import trivet as tv
from trivet.backend import Backend, BackendPlugin, backend_statuses, register_backend, registry
from trivet_conformance import Outcome, run_suite
from trivet_numpy.backend import NumPyBackend

pytestmark = pytest.mark.usefixtures("own_registry")


def variant(**attributes):
    return type("Variant", (NumPyBackend,), attributes)


def overriding(**calls):
    return variant(overrides=calls)


def negating_to(value):
    return variant(negative=lambda self, x: np.full_like(x, value))


@pytest.mark.parametrize("backend", [negating_to(7), negating_to(7)("cpu")])
def test_a_class_or_an_instance_is_selected_by_name(backend):
    device = register_backend("mine", backend)
    x = tv.ones(1, device="mine")
    assert (x.device, str(device), (-x).tolist()) == (device, "mine:cpu", [7])
    assert backend_statuses("mine") == [("mine", ("mine:cpu",), None)]


def test_running_the_cell_again_replaces_the_backend():
    tv.set_backend(register_backend("mine", negating_to(1)))
    old = -tv.zeros(1)
    register_backend("mine", negating_to(2))
    new = -tv.zeros(1)
    assert (new.tolist(), (-old).tolist(), (-old.to_device("mine")).tolist()) == ([2], [1], [2])
    with pytest.raises(ValueError, match=r"mine \(replaced\):cpu and mine:cpu; move one"):
        old + new


def test_a_chosen_device_stays_chosen():
    two = {"devices": classmethod(lambda cls: ["card:0", "card:1"])}
    register_backend("mine", variant(**two))
    tv.set_backend("mine:card:1")
    register_backend("mine", variant(**two))
    assert tv.get_backend() is tv.zeros(1, device="mine:card:1").device


def fail(*_):
    raise KeyError("driver")


@pytest.mark.parametrize(
    ("backend", "reason"),
    [
        (type("Bare", (Backend,), {}), "it lacks the primitives from_host, to_host, full"),
        (None, "it lacks the primitives"),
        (variant(exp=None), "it lacks the primitives exp$"),
        (variant(add=lambda a, b: a), r"add must take \(self, a, b\), but takes \(a, b\)"),
        (variant(add=staticmethod(lambda a: a)), r"add must take \(a, b\), but takes \(a\)"),
        (variant(add=lambda self, a: a)("cpu"), r"add must take \(a, b\), but takes \(a\)"),
        (variant(copy=lambda self, x, *, order: x), r"copy must take \(self, x\)"),
        (variant(evaluate=lambda self: None), r"evaluate must take \(self, arrays\)"),
        (overriding(sofmax=fail), "there is no override 'sofmax': the nearest is 'softmax'$"),
        (overriding(qqq=fail), "there is no override 'qqq' in trivet.backend.OVERRIDES"),
        (overriding(exp=fail), "there is no override 'exp': write it as a method"),
        (overriding(conj_inplace=fail), ".*the nearest is 'conj_in_place'"),
        (overriding(write_mask_in_place=fail), ".*the nearest is 'write_masked_in_place'"),
        (overriding(softmax=None), "the override softmax must be callable, got NoneType"),
        (overriding(softmax=lambda x: x), r"the override softmax must take \(x, axis\), but"),
        (overriding(softmax=lambda x, *, axis: x), "the override softmax must take"),
        (overriding(softmax=partial(lambda x, axis: x, 0)), "the override softmax must take"),
        (overriding(hypot=abs), r"the override hypot must take \(x1, x2\)"),
        (overriding(linalg_inv=lambda x, name: x), "the override linalg_inv must take"),
        (overriding(setitem=lambda x, key: x), "the override setitem must take"),
        (overriding(sofmax=fail, rleu=fail), ".*'softmax'; there is no override 'rleu'"),
        (variant(overrides={1: fail}), "there is no override 1"),
        (variant(overrides=[("relu", fail)]), "its overrides must be a mapping .* got list"),
        (variant(overrides=lambda self: {}), "its overrides must be a mapping .* got method"),
        (variant(overrides=property(lambda self: {"rleu": fail})), "there is no override 'rleu'"),
        (variant(dtypes=["float32"]), "its dtypes must be trivet's, such as"),
        (variant(__init__=fail), r"opening cpu failed: KeyError\('driver'\)"),
        (variant(devices=classmethod(fail)), r"devices failed: KeyError\('driver'\)"),
        (variant(devices=classmethod(lambda cls: "cpu")), "devices must give a sequence of str"),
        (variant(devices=classmethod(lambda cls: [])), "no device"),
    ],
)
def test_a_faulty_version_is_refused_and_the_last_one_stays(backend, reason):
    device = register_backend("mine", negating_to(1))
    with pytest.raises(tv.BackendError, match=f"backend 'mine' cannot be used: {reason}"):
        register_backend("mine", backend)
    assert tv.zeros(1, device="mine").device is device


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("add_casting", "`elementwise`"),
        ("add_in_place", "`elementwise`"),
        ("add_in_place_casting", "`elementwise`"),
        ("complex_exp", "`elementwise`"),
        ("complex_bitwise_invert", "`elementwise`"),
        ("concat_casting", "concat_mixed"),
        ("cumsum_casting", "cumsum_widening"),
        ("write_converted", "write_broadcast"),
        ("bincount", "counted_bins"),
        ("read_masked", "counted_rows"),
        ("true_coordinates", "counted_nonzero"),
        ("extremes", "delete it"),
        ("sigmoid_backward", "logistic_backward"),
    ],
)
def test_an_override_of_an_earlier_release_is_told_its_successor(name, step):
    with pytest.raises(tv.BackendError, match=f"no override '{name}' any more: .*{step}"):
        register_backend("mine", overriding(**{name: fail}))


def test_calls_that_can_take_the_arguments_or_do_not_say_are_accepted():
    calls = {"relu": lambda x, floor=0: x, "softmax": fail, "hypot": np.hypot, "clip": max}
    assert register_backend("mine", overriding(**calls)).backend.overrides == calls


def test_a_plugins_overrides_are_checked(monkeypatch):
    def set_overrides(self, device):
        self.overrides = {"sofmax": fail}

    monkeypatch.setattr(np, "Early", overriding(sofmax=fail), raising=False)
    monkeypatch.setattr(np, "Late", variant(__init__=set_overrides), raising=False)
    offers = {name: BackendPlugin(name, f"numpy:{name}", 1) for name in ("Early", "Late")}
    monkeypatch.setattr(registry, "_plugins", lambda: (offers, {}))
    assert "the nearest is 'softmax'" in backend_statuses("Early")[0].problem
    for name in offers:
        with pytest.raises(tv.BackendError, match=f"'{name}' cannot be used: .*'sofmax'"):
            tv.zeros(1, device=name)


def test_a_class_must_derive_from_the_protocol():
    lookalike = type("Lookalike", (), {name: fail for name in dir(Backend) if name[0] != "_"})
    with pytest.raises(tv.BackendError, match=r"must derive from trivet\.backend\.Backend"):
        register_backend("mine", lookalike)


def test_names_are_checked():
    with pytest.raises(tv.BackendError, match=r"'numpy'.*an installed plugin has that name"):
        register_backend("numpy", negating_to(1))
    for name in ["", "a:b", "a b", None]:
        with pytest.raises(ValueError, match="register_backend: a name is made of"):
            register_backend(name, NumPyBackend)
    assert (-tv.ones(1, device="numpy")).tolist() == [-1]


def test_the_suite_runs_on_it():
    def outcomes():
        (device,) = run_suite("mine", patterns=["arithmetic/negative/"]).devices
        return {result.outcome for result in device.results}

    register_backend("mine", negating_to(1))
    assert Outcome.FAILED in outcomes()
    register_backend("mine", NumPyBackend)
    assert outcomes() == {Outcome.PASSED}
