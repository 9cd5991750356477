import subprocess
import sys

import pytest

from trivet.backend import BackendStatus
from trivet_conformance import command, hosts
from trivet_conformance.command import main
from trivet_numpy.backend import NumPyBackend

STATUSES = [
    BackendStatus("numpy", ("numpy:cpu",), None),
    BackendStatus("absent", (), "backend 'absent' cannot be used: pip install absent[all]"),
]


@pytest.fixture
def two_backends(monkeypatch):
    monkeypatch.setattr(command, "backend_statuses", lambda: STATUSES)
    monkeypatch.setattr(hosts, "backend_statuses", lambda: STATUSES)


def python(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


def on_the_base_install(*argv):
    return python(
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['rich', 'pytest', 'scipy', 'torch', 'triton']))\n"
        f"from trivet_conformance.command import main; sys.exit(main({argv!r}))"
    )


@pytest.mark.usefixtures("two_backends")
def test_backends_lists_devices_and_problems(capsys):
    assert main(["backends"]) == 0
    assert capsys.readouterr().out == f"numpy   numpy:cpu\nabsent  {STATUSES[1].problem}\n"


@pytest.mark.usefixtures("two_backends")
def test_conformance_runs_where_it_can_and_ends_with_the_counts(capsys):
    assert main(["conformance", "-j0", "-k", "remainder/signs", "-k", "tril/diag*1"]) == 0
    out, err = capsys.readouterr()
    assert out == "numpy:cpu  5 passed\n"
    assert STATUSES[1].problem in err


def test_a_failure_is_shown_and_sets_the_exit_status(capsys, monkeypatch):
    monkeypatch.setattr(NumPyBackend, "cumprod", NumPyBackend.cumsum)
    assert main(["conformance", "-j0", "-b", "numpy", "-k", "cumulative_prod", "--seed", "1"]) == 1
    out = capsys.readouterr().out
    assert "FAILED numpy:cpu reductions/cumulative_prod/" in out
    assert "worst at" in out


def test_known_gaps_are_counted_apart(capsys, monkeypatch):
    monkeypatch.setattr(NumPyBackend, "cumsum", None)
    monkeypatch.setattr(NumPyBackend, "known_gaps", {"*/cumulative_sum/repeatable*": "no scans"})
    assert (
        main(["conformance", "-j0", "-b", "numpy", "-k", "_sum/repeat", "-k", "_sum/no-axis"]) == 0
    )
    assert "2 passed, 2 known gap" in capsys.readouterr().out


def test_a_run_that_tested_nothing_fails(capsys):
    assert main(["conformance", "-j0", "-b", "numpy", "-k", "available_backends"]) == 1
    assert "nothing was tested on numpy:cpu" in capsys.readouterr().err


def test_full_adds_the_heavy_cases():
    assert main(["conformance", "-j0", "-b", "numpy", "-k", "available_backends", "--full"]) == 0


def test_an_unknown_backend_fails(capsys):
    assert main(["conformance", "-j0", "-b", "numpy", "-b", "nope", "-k", "tril/"]) == 1
    assert "unknown backend 'nope'" in capsys.readouterr().err


def test_a_backend_without_a_default_device_fails():
    done = python(
        "import sys, trivet, trivet_numpy.backend\n"
        "def no_gpu(): raise trivet.BackendError('there is no GPU')\n"
        "trivet_numpy.backend.NumPyBackend.default_device = no_gpu\n"
        "from trivet_conformance.command import main\n"
        "sys.exit(main(['conformance', '-j0', '-b', 'numpy']))"
    )
    assert (done.returncode, done.stderr.strip()) == (1, "trivet conformance: there is no GPU")


def test_backends_works_on_the_base_install():
    done = on_the_base_install("backends")
    assert done.returncode == 0
    assert "numpy:cpu" in done.stdout
    assert "pip install torch" in done.stdout


def test_conformance_without_its_extra_says_what_to_install():
    done = on_the_base_install("conformance")
    assert done.returncode == 1
    assert "pip install 'trivet[conformance]'" in done.stderr


def test_importing_the_suite_loads_nothing_heavy():
    done = python("import sys, trivet_conformance; print(*sys.modules)")
    assert {"torch", "triton", "scipy", "rich", "pytest", "trivet"} & {*done.stdout.split()} == {
        "trivet"
    }
