"""Backends that crash, hang or spoil their process."""

import json
import signal
import subprocess
import sys
import time

import pytest

from trivet_conformance import hosts, run_suite

CASES = ["arithmetic/add/no-tensor", "arithmetic/remainder/signs", "arithmetic/abs/not-a-tensor"]


def outcomes(**options):
    (device,) = run_suite("mine", patterns=CASES, jobs=1, **options).devices
    assert [result.id for result in device.results] == CASES
    return [result.outcome.value for result in device.results], device.results[1].detail


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("ctypes.string_at(0)", ["crashed: Segmentation fault", "in remainder"]),
        ("print('last words', flush=True); os._exit(3)", ["exited with status 3", "last words"]),
        ("ctypes.PyDLL(None).sleep(600)", ["hung: no answer in 2 s", "in remainder"]),
    ],
)
def test_a_crash_or_hang_fails_one_case_and_the_run_goes_on(installed, statement, words):
    installed(f"def remainder(self, a, b): {statement}")
    seen, detail = outcomes(timeout=2 if "sleep" in statement else 60)
    assert seen == ["passed", "failed", "passed"]
    assert all(word in detail for word in [*words, "argument 2 = contiguous tensor"])


@pytest.mark.parametrize(
    ("primitive", "named"), [("remainder", "Backend.remainder"), ("to_host", "Backend.from_host")]
)
def test_a_primitive_that_crashes_costs_one_process(installed, primitive, named):
    installed(f"def {primitive}(self, *args): os.abort()")
    patterns = ["Backend.from_host/", "Backend.full/", "remainder/", "/Tensor.__mod__/"]
    (device,) = run_suite("mine", patterns=patterns, jobs=2).devices
    ((function, failures, blocked),) = device.faults
    assert (function, len(failures)) == (named, 1)
    assert f"in {primitive}" in failures[0].detail
    assert blocked > 50


def test_a_function_is_given_up_after_three_crashes(installed):
    installed("overrides = {'tril': lambda x, k: os.abort()}")
    (device,) = run_suite("mine", patterns=["/tril/any/"], jobs=1).devices
    ((function, failures, blocked),) = device.faults
    assert (function, len(failures), blocked) == ("tril", 3, len(device.planned) - 3)


def test_a_crash_can_be_a_known_gap(installed):
    installed("known_gaps = {'*/signs': 'it aborts'}\ndef remainder(self, a, b): os.abort()")
    assert outcomes() == (["passed", "known gap", "passed"], "it aborts")


def test_a_device_that_a_failure_spoils_gets_a_new_process(installed):
    installed("""
        def remainder(self, a, b):
            self.from_host = None
            raise RuntimeError("an illegal memory access")
    """)
    assert outcomes()[0] == ["passed", "failed", "passed"]


def test_a_device_that_crashes_as_it_opens_leaves_the_others_running(installed):
    installed("def __init__(self, device): os.abort()")
    report = run_suite("mine", "numpy", "numpy:cpu", patterns=CASES, jobs=2)
    mine, numpy = report.devices
    assert "opening mine: the process crashed: Aborted" in mine.problem
    assert (len(numpy.results), numpy.failures, report.passed) == (3, [], False)


def test_a_backend_that_crashes_on_import_is_left_out(installed, monkeypatch):
    installed("devices = classmethod(lambda cls: os.abort())")
    monkeypatch.setattr(hosts, "installed_names", lambda: ["mine", "numpy"])
    report = run_suite(patterns=CASES, jobs=1)
    assert [device.name for device in report.devices] == ["numpy:cpu"]
    assert report.left_out[0].startswith("backend 'mine' cannot be used: the process crashed")


def test_ctrl_c_gives_what_has_run(installed, tmp_path):
    installed(f"""
        def remainder(self, a, b):
            pathlib.Path({str(tmp_path / "reached")!r}).touch()
            time.sleep(600)
    """)
    program = (
        "import signal, sys, trivet_conformance.command as c\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler); sys.exit(c.main())"
    )
    options = ["conformance", "-b", "mine", "-j1", "--json", *[f"-k{case}" for case in CASES]]
    with subprocess.Popen([sys.executable, "-c", program, *options], stdout=subprocess.PIPE) as run:
        while not (tmp_path / "reached").exists() and run.poll() is None:
            time.sleep(0.1)
        time.sleep(0.5)
        run.send_signal(signal.SIGINT)
        report = json.loads(run.communicate(timeout=60)[0])
    assert (run.returncode, report["interrupted"], report["passed"]) == (130, True, False)
    assert report["devices"][0]["counts"] == {"passed": 1}
