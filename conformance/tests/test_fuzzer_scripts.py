"""The fuzzer's programs of caught errors, threads and Python state find faults of those kinds."""

import random
import time

import numpy as np
import pytest

import trivet as tv
from trivet.backend import register_backend
from trivet_conformance.command import main
from trivet_conformance.fuzz import KINDS, Fuzzer, check_script, random_script
from trivet_conformance.fuzz.scripts.checking import reference_log
from trivet_conformance.fuzz.scripts.places import PLACES, SOURCES
from trivet_numpy.backend import NumPyBackend

right = NumPyBackend("cpu")


def first_failure(device, kind):
    fuzzer = Fuzzer(device)
    return next(filter(None, (fuzzer.run(seed, kind) for seed in range(60))))


def assert_short_and_repeatable(failure, lines):
    assert len(str(failure.program).splitlines()) <= lines
    assert f"of kind {failure.kind} fails" in str(failure)
    with pytest.raises(type(failure.error)):
        exec(str(failure), {})


@pytest.fixture
def planted(own_registry):
    def plant(**methods):
        return register_backend("planted", type("Planted", (NumPyBackend,), methods))

    return plant


@pytest.fixture
def _plain_compile(monkeypatch):
    """So that the planted fault is the only one to find."""
    monkeypatch.setattr(tv, "compile", lambda function: function)


@pytest.mark.parametrize("kind", KINDS[2:])
def test_a_seed_gives_one_script(kind):
    assert random_script(1, kind) == random_script(1, kind) != random_script(2, kind)


def test_an_unknown_kind_is_refused():
    with pytest.raises(ValueError, match="one of tensors, transforms, .*, loops, got 'races'"):
        Fuzzer("numpy").run(0, "races")


def test_every_place_and_source_occurs_in_a_valid_script():
    text = "\n".join(random_script(seed, "state").body for seed in range(200))
    for setup in [place.setup for place in PLACES]:
        starts = [setup.replace("$", f"s{n}").partition("{}")[0] for n in range(4)]
        assert any(start.splitlines()[-1] in text for start in starts), setup
    for setup, _ in SOURCES:
        assert setup.replace("$", "source") in text


def test_a_script_leaves_the_random_state_of_the_process_alone():
    def program(xp, read):
        random.seed(1)
        np.random.seed(1)
        read((random.random(), np.random.random()))

    before = random.getstate(), np.random.get_state()[1].tolist()
    check_script(program, "numpy")
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before


def test_a_replay_that_misses_python_state_is_found(monkeypatch):
    def compile(function):
        results = {}

        def replay(*arguments):
            key = repr([x.tolist() if isinstance(x, tv.Tensor) else x for x in arguments])
            return results[key] if key in results else results.setdefault(key, function(*arguments))

        return replay

    with monkeypatch.context() as patch:
        patch.setattr(tv, "compile", compile)
        failure = first_failure("numpy", "state")
        assert_short_and_repeatable(failure, 25)
    monkeypatch.setattr(tv, "compile", lambda function: function)
    exec(str(failure), {})


@pytest.mark.usefixtures("_plain_compile")
def test_a_write_that_stops_half_way_is_found(planted):
    def scatter(self, x, indices, updates, reduce, checks):
        x = right.scatter(x, [i[:1] for i in indices], updates[:1], reduce, checks)
        return right.scatter(x, [i[1:] for i in indices], updates[1:], reduce, checks)

    assert_short_and_repeatable(first_failure(planted(scatter=scatter, overrides={}), "errors"), 20)


@pytest.mark.usefixtures("_plain_compile")
def test_a_late_error_that_comes_only_once_is_found(planted):
    waiting = []

    def gather(self, x, indices, axis, checks):
        try:
            return right.gather(x, indices, axis, checks)
        except IndexError as error:
            waiting[:] = [error]
            return right.gather(x, [np.zeros_like(i) for i in indices], axis, checks)

    def synchronize(self):
        if waiting:
            raise waiting.pop()

    def to_host(self, x):
        synchronize(self)
        return right.to_host(x)

    device = planted(
        gather=gather,
        to_host=to_host,
        synchronize=synchronize,
        overrides={},
        defers_index_errors=True,
    )
    assert_short_and_repeatable(first_failure(device, "errors"), 20)


@pytest.mark.usefixtures("_plain_compile")
def test_memory_that_threads_share_by_mistake_is_found(planted):
    scratch = {}

    def multiply(self, a, b):
        kind = np.shape(a), np.shape(b)
        scratch[kind] = right.multiply(a, b)
        time.sleep(1e-4)  # which gives another thread its turn
        return scratch[kind].copy()

    failure = first_failure(planted(multiply=multiply), "threads")
    assert "of thread" in str(failure.error) or "are wrong" in str(failure.error)
    assert len(failure.program.body) < len(random_script(failure.seed, "threads").body)
    assert_short_and_repeatable(failure, 40)


def test_an_error_in_a_thread_is_raised_by_the_check():
    def program(xp, read):
        read.in_threads(lambda read, k: xp is tv and {}[k], 2)

    with pytest.raises(KeyError):
        check_script(program, "numpy")


@pytest.mark.parametrize(
    ("defers", "reads"),
    [
        (False, ["caught", [1, 2], [1, 2], [1, 2], [0, 0], "caught", [0, 0], [0, 0]]),
        (True, ["IndexError", "IndexError", [1, 2], [0, 0], "IndexError", [0, 0]]),
    ],
)
def test_the_reference_has_both_rules_for_bad_indices(defers, reads):
    def program(xp, read):
        x, w, bad = xp.asarray([1, 2]), xp.asarray([1, 2]), xp.asarray([0, 2])
        try:
            w[1:] += x[bad][:1]
        except IndexError:
            read("caught")
        for tensor in (w, w[:1] * 0 + x, x):
            read(tensor)
        w[...] = 0
        read(w)
        try:
            w[bad] = 5
        except IndexError:
            read("caught")
        read(w)
        read(w)

    values = [entry.value for entry in reference_log(program, defers_index_errors=defers)]
    assert [v.split()[-1].strip("'") if isinstance(v, str) else v.tolist() for v in values] == reads


def test_the_command_takes_the_kinds_in_turn(monkeypatch):
    ran = []
    monkeypatch.setattr(Fuzzer, "run", lambda self, seed, kind: ran.append(kind))
    assert main(["fuzz", "-b", "numpy", "--programs", "7"]) == 0
    assert set(ran) == set(KINDS)
