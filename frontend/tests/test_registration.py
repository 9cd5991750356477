"""Backends that are registered at run time, as from a notebook."""

import numpy as np
import pytest

import trivet as tv
from trivet.backend import Backend, backend_statuses, register_backend
from trivet_conformance import Outcome, run_suite
from trivet_numpy.backend import NumPyBackend

pytestmark = pytest.mark.usefixtures("own_registry")


def variant(**attributes):
    return type("Variant", (NumPyBackend,), attributes)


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
