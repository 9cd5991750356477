"""The fuzzer itself: it finds planted faults, and what it prints is short and runs."""

import numpy as np
import pytest

import trivet as tv
from trivet.backend import clear_function_caches
from trivet_conformance.command import main
from trivet_conformance.fuzz import Fuzzer, Program, check, random_program
from trivet_conformance.fuzz.inputs import Input
from trivet_conformance.fuzz.reference import UndeterminedError
from trivet_conformance.fuzz.shrinking import shrink
from trivet_numpy.backend import NumPyBackend

RIGHT_SCAN = NumPyBackend.cumsum


def first_failure(device, seeds=range(200)):
    return next(filter(None, map(Fuzzer(device).run, seeds)))


def scan_wrong_past_element_100(self, x, axis):
    result = np.array(RIGHT_SCAN(self, x, axis))
    result.flat[100:] += 1
    return result


def test_a_seed_gives_one_program():
    assert random_program(1) == random_program(1) != random_program(2)


def test_a_fault_shrinks_to_a_short_script_that_fails_until_it_is_fixed(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(NumPyBackend, "cumsum", scan_wrong_past_element_100)
        failure = first_failure("numpy")
        with pytest.raises(AssertionError, match="are wrong"):
            exec(str(failure), {})
    clear_function_caches()  # a warm call would keep the faulty method
    exec(str(failure), {})
    assert "cumulative_sum" in str(failure.program)
    assert len(failure.program.steps) <= 3
    assert all(np.prod(entry.shape) < 250 for entry in failure.program.inputs.values())


def test_a_crash_is_a_failure(altered_numpy):
    failure = first_failure(altered_numpy(cumsum=lambda self, x, axis: 1 / 0))
    assert not isinstance(failure.error, AssertionError)
    assert len(failure.program.steps) <= 2


def test_a_wrong_gradient_of_a_right_value_is_found(monkeypatch):
    monkeypatch.setattr(tv, "tanh", lambda x, right=tv.tanh: right(tv.stop_gradient(x)))
    failure = first_failure("numpy", range(3, 400, 4))
    assert "slope" in str(failure.error)
    assert len(failure.program.steps) <= 2


def test_a_replay_that_ignores_its_inputs_is_found(monkeypatch):
    def compile(function):
        results = []

        def replay(*arguments):
            results.append(function(*arguments))
            return results[0]

        return replay

    monkeypatch.setattr(tv, "compile", compile)
    failure = first_failure("numpy")
    assert failure.mode == "compiled"
    assert "call 2" in str(failure.error)
    assert len(failure.program.steps) == 1


def test_a_view_that_is_a_copy_is_found(monkeypatch):
    monkeypatch.setattr(tv, "flip", lambda x, axis, right=tv.flip: right(x, axis=axis).copy())
    assert len(first_failure("numpy").program.steps) <= 4


def test_shrinking_bypasses_steps_and_reduces_sizes():
    steps = ("v2 = v0 + v1", "del v0", "v3 = -v2", "v4 = abs(v3)", "read(v4)")
    program = Program({"v0": Input((900, 7), "int8"), "v1": Input((7,), "int8")}, steps)

    def still_fails(program):
        is_long = "v0" in program.inputs and program.inputs["v0"].shape[0] > 4
        return (
            is_long
            and "-v" in str(program)
            and "read(" in str(program)
            and "v0" in program.steps[0]
        )

    assert shrink(program, still_fails) == Program(
        {"v0": Input((5, 1), "int8")}, ("v3 = -v0", "read(v3)")
    )


def test_a_program_with_no_exact_answer_is_refused():
    with pytest.raises(UndeterminedError):
        check(lambda xp, read, x: read(xp.sum(x / 3)), [((50,), "float32")], "numpy")


def test_a_write_to_an_empty_part_of_a_broadcast_is_no_valid_program():
    def program(xp, read, x):
        xp.broadcast_to(x, (3, 2))[3:][:] = 1

    with pytest.raises(ValueError, match="assignment destination is read-only"):
        check(program, [((2,), "int8")], "numpy")


def test_a_device_without_64_bit_types_is_fuzzed_too(altered_numpy):
    wide = {tv.int64, tv.uint64, tv.float64, tv.complex128}
    fuzzer = Fuzzer(altered_numpy(dtypes=frozenset(NumPyBackend.dtypes) - wide))
    assert [str(failure) for failure in map(fuzzer.run, range(30)) if failure] == []


@pytest.mark.parametrize("length", [["--programs", "3"], ["--seconds", "1"]])
def test_the_command_counts_programs(length, capsys):
    assert main(["fuzz", "-b", "numpy", "--kind", "tensors", "--seed", "4", *length]) == 0
    assert capsys.readouterr().out.endswith(" programs passed, 0 failed\n")


def test_the_command_prints_a_failure_and_sets_the_exit_status(capsys, monkeypatch):
    monkeypatch.setattr(NumPyBackend, "cumsum", None)
    seed = first_failure("numpy").seed
    assert (
        main(["fuzz", "-b", "numpy", "--kind", "tensors", "--seed", str(seed), "--programs", "1"])
        == 1
    )
    out = capsys.readouterr().out
    assert out.startswith(f"# Seed {seed} of kind tensors fails on numpy:cpu, plain:")
    assert out.endswith("numpy:cpu: 0 programs passed, 1 failed\n")


def test_a_run_of_no_programs_fails(capsys):
    assert main(["fuzz", "-b", "numpy", "--programs", "0"]) == 1
    assert "trivet fuzz: nothing was tested on numpy:cpu" in capsys.readouterr().err
