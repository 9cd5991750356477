"""The suite under pytest, in a package that knows only the public names."""

import re
import subprocess
import sys
import textwrap

import pytest

OWN_SPECS = """
    import numpy as np
    import trivet as tv
    from trivet_conformance import Call, Spec, everywhere, gives, oracle, tensor, testgen

    def double(x):
        return x + x

    sweeps = everywhere(lambda draw: Call(draw.tensor()), 2, dtypes=[oracle.FLOAT64])
    examples = {"one": gives(Call(tensor(-1)), -2)}
    specs = {"mine": [Spec("double", lambda x: x * 2, sweeps, examples, function=double)]}
    TestMine = testgen("mine", specs=specs, timeout=5)
"""
WHOLE_SUITE = "from trivet_conformance import testgen\nTestMine = testgen('mine')"


@pytest.fixture
def run_pytest(tmp_path):
    def run(source, *options):
        (tmp_path / "test_mine.py").write_text(textwrap.dedent(source))
        command = [sys.executable, "-m", "pytest", "-q", "-rs", *options]
        out = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
        counts = re.findall(r"(\d+) (\w+)", out.splitlines()[-1].partition(" in ")[0])
        return {outcome: int(n) for n, outcome in counts if outcome != "deselected"}, out

    return run


@pytest.mark.parametrize(
    ("body", "counts"),
    [
        ("pass", {"passed": 10}),
        ("known_gaps = {'*/one': 'not yet'}\ndef add(self, a, b): return a", {"xfailed": 1}),
        ("dtypes = ()", {"failed": 1, "skipped": 9}),
    ],
)
def test_an_author_s_specs_become_ordinary_tests(installed, run_pytest, body, counts):
    installed(body)
    assert run_pytest(OWN_SPECS)[0].items() >= counts.items()


@pytest.mark.parametrize("statement", ["os.abort()", "time.sleep(600)"])
def test_a_crash_or_hang_fails_one_test(installed, run_pytest, statement):
    installed(f"""
        def add(self, a, b):
            if a.dtype == "f4" and a.shape == () and a == -1:
                {statement}
            return Right.add(a, b)
    """)
    counts, out = run_pytest(OWN_SPECS)
    assert counts == {"failed": 1, "passed": 9}
    assert "test_case[mine/double/one]" in out


def test_a_broken_primitive_is_named_once_under_xdist(installed, run_pytest):
    installed("def remainder(self, a, b): return self.subtract(a, b)")
    counts, out = run_pytest(WHOLE_SUITE, "-n2", "-rfs", "-k", "remainder or __mod__")
    assert set(re.findall(r"FAILED .*\[(\w+/[\w.]+)", out)) == {"primitives/Backend.remainder"}
    assert counts["skipped"] > 30
    assert "blocked by the failure of Backend.remainder" in out


def test_a_failure_counts_if_its_primitive_is_deselected_and_its_lines_reproduce_it(
    installed, run_pytest
):
    installed("def remainder(self, a, b): return self.subtract(a, b)")
    counts, out = run_pytest(WHOLE_SUITE, "-k", "remainder/signs")
    assert counts == {"failed": 1}
    lines = out.partition("To reproduce it:\n")[2].splitlines()[:3]
    done = subprocess.run([sys.executable, "-c", "\n".join(lines)], capture_output=True, text=True)
    assert f"Mismatch: {re.search('the result is wrong.*', out)[0]}" in done.stderr


def test_a_backend_that_the_test_file_registers_reaches_the_worker(run_pytest):
    registration = """
    from trivet.backend import register_backend
    from trivet_numpy.backend import NumPyBackend

    register_backend("mine", type("Mine", (NumPyBackend,), {}))
    """
    assert run_pytest(registration + OWN_SPECS)[0] == {"passed": 10}


def test_a_backend_that_a_worker_lacks_is_an_error_with_advice(run_pytest, tmp_path):
    (tmp_path / "conftest.py").write_text("import builtins; builtins.DEVICE = 'numpy'")
    source = WHOLE_SUITE.replace("'mine'", "DEVICE")
    counts, out = run_pytest(source, "-k", "remainder/signs")
    assert counts == {"error": 1}
    assert "pass isolated=False" in out


def test_one_test_for_each_function_names_all_its_failures(run_pytest, installed):
    installed("def add(self, a, b): return a")
    counts, out = run_pytest(OWN_SPECS.replace("timeout=5", "isolated=False, per_function=True"))
    assert counts == {"failed": 1, "passed": 1}
    assert "test_case[mine/double]" in out
    assert len(set(re.findall(r"^mine/double/\S+$", out, re.M))) > 2
