"""The GPU command, on Triton's interpreter."""

import os
import signal
import time

import pytest

from docs import gpu_results_page

from .gpu import checks, command, timings
from .gpu.command import FAILED, INCOMPLETE, main
from .gpu.journal import Journal
from .gpu.parts import InWorkers, Settings
from .gpu.report import report

pytest.importorskip("triton")

SETTINGS = Settings("cpu", "tiny", 0, [])


@pytest.fixture
def run(tmp_path):
    def run(part, *options):
        status = main([part, "--device=cpu", "--size=tiny", f"--out={tmp_path}", "-j1", *options])
        return status, Journal(tmp_path / f"{part}.jsonl")

    return run


def test_the_suite_runs_a_family_on_both_backends(run):
    status, journal = run("conformance", "-k", " inspection")
    assert list(journal.records) == ["torch:cpu inspection", "triton:cpu inspection"]
    assert status == 0
    assert min(record["passed"] for record in journal.records.values()) > 10


@pytest.mark.parametrize(
    ("part", "job"),
    [
        ("fuzzer", "torch:cpu seed 0"),
        ("large", "compare: x > 0.5"),
        ("small", "compare: range check"),
        ("first-calls", "chains: Adam step, trivet"),
        ("models", "models: distilgpt2 decoding, reduce-overhead"),
    ],
)
def test_a_job_of_each_part(part, job, monkeypatch):
    # Inductor's code would take minutes to build, and is not what is tested.
    monkeypatch.setattr("torch.compile", lambda function, **_: function)
    monkeypatch.setattr(timings, "_SECONDS", 0)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    plan, work, *_ = command.PARTS[part]
    record = work(SETTINGS, *plan(SETTINGS)[job])
    assert not record.get("failures")
    assert record.get("passed") or min(record["seconds"].values()) > 0
    assert [text for text in record.get("left_out", []) if "jax" not in text] == []


def test_tests_are_counted_and_a_missing_library_or_model_is_no_failure(run, tmp_path, monkeypatch):
    (file := tmp_path / "test_planted.py").write_text("""
import pytest
pytestmark = pytest.mark.parametrize("device", ["triton:cpu", "numpy"])
def test_right(device): pass
def test_wrong(device): assert 1 == 2
def test_needy(device): import abacus
def test_offline(device): raise type("LocalEntryNotFoundError", (OSError,), {})
""")
    monkeypatch.setitem(
        command.PARTS, "tests", checks.TESTS._replace(plan=lambda _: {"planted": (str(file),)})
    )
    status, journal = run("tests")
    (failure,) = journal.texts("failures")
    assert (status, journal.records["planted"]["passed"]) == (FAILED, 1)
    assert "test_wrong[triton:cpu]" in failure
    assert journal.texts("left_out") == [
        "planted: it needs abacus",
        "planted: it needs the network, for a published model",
    ]
    assert "backends/tests/test_triton_fusion.py" in checks.TESTS.jobs(SETTINGS)


def planted(_, action):
    if action == "crash":
        os.abort()
    if action == "use up the time":
        os.kill(os.getppid(), signal.SIGALRM)
        time.sleep(600)
    return {"passed": 1}


def test_a_crash_costs_one_job_and_what_the_limit_cuts_off_is_resumed(run, monkeypatch, capsys):
    actions = {"a": ["crash"], "b": ["pass"], "c": ["use up the time"], "d": ["pass"]}
    monkeypatch.setitem(command.PARTS, "fuzzer", InWorkers(lambda _: actions, planted))
    status, journal = run("fuzzer")
    assert (status, journal.not_reached) == (FAILED, ["c", "d"])
    assert "Not reached:\n\n- `c`\n- `d`" in capsys.readouterr().out
    assert journal.texts("failures")[0].startswith("a: the process crashed")

    with pytest.raises(SystemExit, match=r"cannot resume .* another seed"):
        run("fuzzer", "--resume", "--seed=1")
    with pytest.raises(SystemExit, match="no job's name contains 'abacus'"):
        run("fuzzer", "-k", "abacus")
    with journal.path.open("a") as file:
        file.write('{"job": "c", "pas')
    actions["b"], actions["c"] = ["crash"], ["pass"]
    _, journal = run("fuzzer", "--resume")
    assert [record.get("passed") for record in journal.records.values()] == [None, 1, 1, 1]
    assert run("fuzzer", "--seconds=1e-9")[0] == INCOMPLETE


def test_rows_are_judged_against_the_best_mode_of_torch_compile():
    journal = gpu_results_page.journal("large")
    peers = {"torch": 4.0, "torch.compile": 2.0, "max-autotune": 1.2}
    journal.records = {
        row: {"row": row, "seconds": {"trivet": 1.0, **peers}}
        for row in ("chains: Adam step", "masks: tril")
    }
    lines = report("large", journal).splitlines()
    for start in [
        "| Adam step | 1,000,000 | 4,000,000 | 1,200,000 | 2 of 3 |",
        "| tril | 1,000,000 | 4,000,000 | 1,200,000 | 1 of 1 |",
        "| Several operations: 1.3x `torch.compile` | 0 of 1 | 1.20x | 1.20x, Adam step |",
        "| Several operations: 1.3x `jax.jit` | not timed |",
    ]:
        assert any(line.startswith(start) for line in lines), start


def test_the_manuals_page_is_that_of_the_results():
    text = gpu_results_page.PAGE.read_text("utf-8")
    assert text == gpu_results_page.page(), "run `python -m docs.gpu_results_page`"
    assert list(gpu_results_page.TITLES) == list(command.PARTS)
