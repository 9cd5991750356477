"""Choosing cases: patterns, lists, the first failure, the last failures, and shards."""

import json
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from trivet_conformance import Outcome, last_failed, run_suite, suite
from trivet_conformance.command import main
from trivet_conformance.oracle import FLOAT32, FLOAT64
from trivet_conformance.reports import as_json, merge_reports
from trivet_conformance.selection import matching
from trivet_conformance.specs import families
from trivet_numpy.backend import NumPyBackend


def shortened(spec):
    sweeps = [
        replace(s, count=2, dtypes=[FLOAT32, FLOAT64], shapes=["odd"]) for s in spec.sweeps[:1]
    ]
    if spec.name == "cumulative_prod":  # whose long examples and gradients are slow to fail
        return replace(spec, sweeps=sweeps, examples={}, gradient=None)
    return replace(spec, sweeps=sweeps)


FUNCTIONS = ("Backend.cumprod", "cumulative_prod", "tril", "nn.softmax", "nn.log_softmax")
SPECS = {
    family: [shortened(spec) for spec in own if spec.name in FUNCTIONS]
    for family, own in families().items()
}


@pytest.fixture(autouse=True)
def few_specs_in_an_empty_folder(monkeypatch, tmp_path):
    generate = suite.generate
    monkeypatch.setattr(
        suite, "generate", lambda device, **given: generate(device, **given | {"specs": SPECS})
    )
    monkeypatch.setattr(suite, "families", lambda: SPECS)
    monkeypatch.setattr(suite, "_versions", lambda: {"python": "3"})
    monkeypatch.setattr(last_failed, "FILE", Path(".trivet_cache/last-failed.json"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def broken(monkeypatch):
    """Breaks `cumprod`, and gives a function that mends it."""
    right = NumPyBackend.cumprod
    monkeypatch.setattr(NumPyBackend, "cumprod", NumPyBackend.cumsum)
    return lambda: monkeypatch.setattr(NumPyBackend, "cumprod", right)


def conformance(*options):
    return main(["conformance", "-j0", "-b", "numpy", *options])


def listed(capsys, *options):
    capsys.readouterr()
    assert conformance("--list", *options) == 0
    return [line.removeprefix("numpy:cpu ") for line in capsys.readouterr().out.splitlines()]


def outcomes(report):
    return [(r.id, r.outcome, r.blocked_by, r.detail, r.script) for r in report.devices[0].results]


@pytest.mark.parametrize(
    ("pattern", "functions"),
    [
        ("softmax", {"nn.softmax", "nn.log_softmax"}),
        ("/softmax/", {"nn.softmax"}),
        ("nn_activations/softmax/*float32", {"nn.softmax"}),
    ],
)
def test_a_function_is_found_without_its_namespace(capsys, pattern, functions):
    assert {case_id.split("/")[1] for case_id in listed(capsys, "-k", pattern)} == functions


def test_a_plain_name_does_not_bring_its_namesakes():
    ids = ["a/Backend.exp/x", "b/exp/x", "c/numpy.exp/x"]
    assert matching(ids, ["/exp/"]) == ["b/exp/x"]


def test_a_pattern_that_finds_nothing_is_named(capsys):
    assert conformance("-k", "sofmax", "-k", "tril/") == 0
    assert "no case has 'sofmax' in its id; did you mean 'softmax'?" in capsys.readouterr().err
    assert conformance("--list", "-k", "sofmax") == 1
    assert "no case was chosen on numpy:cpu" in capsys.readouterr().err


def test_the_list_is_what_would_run_and_runs_nothing(capsys, broken):
    ids = listed(capsys, "-k", "prod")
    assert not last_failed.FILE.exists()
    assert ids == [result.id for result in run_suite("numpy", patterns="prod").devices[0].results]
    assert conformance("--list", "--json") == 1
    assert "--list runs nothing" in capsys.readouterr().err


def test_a_brief_run_has_all_of_a_backend_s_own_calls_and_samples_the_rest(capsys, monkeypatch):
    monkeypatch.setattr(NumPyBackend, "overrides", {"tril": np.tril})
    quick, brief = listed(capsys), listed(capsys, "--brief")
    own = [i for i in quick if "/Backend." in i or "/tril/" in i]
    assert {*brief} >= {i for i in own if not i.endswith("/composed")}
    generated = [i.split("/")[2:] for i in brief if "/nn.softmax/" in i and i.count("/") > 2]
    (_, call), (*gradient, _) = generated
    assert (call.partition("-")[0], gradient) == ("float32", ["gradient", "narrow"])
    assert {i for i in quick if i.count("/") == 2} <= {*brief}


def test_a_list_may_be_read_in_part():
    program = "from trivet_conformance.command import main; raise SystemExit(main())"
    command = [sys.executable, "-c", program, "conformance", "-j0", "-bnumpy", "--list"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"numpy:cpu primitives/")
        process.stdout.close()
        assert (process.stderr.read().strip(), process.wait()) == (b"", 0)


def test_the_first_failure_ends_the_run(capsys, broken):
    assert conformance("-x", "--json") == 1
    out, err = capsys.readouterr()
    seen = [case["outcome"] for case in json.loads(out)["devices"][0]["cases"]]
    assert seen.index("failed") == len(seen) - 1
    assert "stopped at the first failure" in err
    broken()
    assert conformance("-x", "-k", "prod") == 0


def test_the_first_failure_ends_the_workers_and_blames_no_other_device(installed):
    installed("cumprod = Right.cumsum")
    report = run_suite("mine", "numpy", patterns="cumprod/", jobs=1, exit_first=True)
    assert [(len(d.failures), d.problem) for d in report.devices] == [(1, None), (0, None)]
    assert report.devices[0].results[-1].outcome is Outcome.FAILED


def test_the_last_failures_run_again_on_their_data_until_they_pass(capsys, broken):
    first = run_suite("numpy", patterns="prod", seed=7).devices[0].results
    bad = [result.id for result in first if result.outcome in (Outcome.FAILED, Outcome.BLOCKED)]
    assert conformance("-k", "prod", "--seed", "7") == 1
    assert listed(capsys, "--last-failed") == bad

    # Neither a run of other cases nor one on other data clears them, nor does one that stops early.
    assert conformance("-k", "tril/", "--seed", "7") == 0
    assert conformance("--last-failed", "-x") == 1
    broken()
    assert conformance("-k", "prod") == 0
    assert sorted(listed(capsys, "--last-failed")) == sorted(bad)

    assert main(["conformance", "-j0", "--last-failed", "--json"]) == 0
    again = json.loads(capsys.readouterr().out)
    assert (again["seed"], again["devices"][0]["counts"]) == (7, {"passed": len(bad)})
    assert conformance("--last-failed") == 1
    assert "no failure is on record" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["{", "[]", '{"seed": 0, "full": false, "ids": {"numpy": 3}}'])
def test_a_damaged_record_is_refused_and_then_replaced(capsys, broken, text):
    last_failed.FILE.parent.mkdir()
    last_failed.FILE.write_text(text)
    assert conformance("--last-failed") == 1
    assert "last-failed.json is damaged" in capsys.readouterr().err
    assert conformance("-x") == 1
    assert len(listed(capsys, "--last-failed")) == 1


def test_a_record_that_cannot_be_written_costs_no_report(capsys, broken):
    last_failed.FILE.parent.write_text("a file, not a folder")
    assert conformance("-x") == 1
    out, err = capsys.readouterr()
    assert "FAILED" in out
    assert "cannot be kept for --last-failed" in err


def shard(part, name=None, **options):
    file = Path(name or f"{part[0]}.json")
    file.write_text(as_json(run_suite("numpy", shard=part, **{"patterns": "tril/diag"} | options)))
    return str(file)


def test_merged_shards_are_the_whole_run_with_the_blame_laid_across_them(capsys, broken):
    patterns = ["prod", "tril/diag"]
    files = [shard(f"{number}/4", patterns=patterns) for number in (3, 1, 4, 2)]
    assert "blocked" not in Path("2.json").read_text().partition('"devices"')[2]
    whole, merged = run_suite("numpy", patterns=patterns), merge_reports(*files)
    assert outcomes(merged) == outcomes(whole)
    assert vars(merged.devices[0]) | {"results": ()} == vars(whole.devices[0]) | {"results": ()}

    assert main(["merge-reports", *files, "--html", "all.html", "--junit", "all.xml"]) == 1
    assert capsys.readouterr().out.count("FAILED numpy:cpu primitives/Backend.cumprod/") == 1
    assert "Backend.cumprod" in Path("all.html").read_text()
    assert listed(capsys, "--last-failed")


def test_an_empty_shard_passes_but_a_run_that_tested_nothing_does_not(monkeypatch):
    assert conformance("-k", "tril/diag", "--shard", "2/2", "--json", "2.json") == 0
    assert main(["merge-reports", shard("1/2"), "2.json"]) == 0
    monkeypatch.setattr(NumPyBackend, "cumprod", None)
    monkeypatch.setattr(NumPyBackend, "known_gaps", {"*": "no scans"})
    merged = merge_reports(shard("1/1", patterns="Backend.cumprod/*float32"))
    assert merged.devices[0].problem == "nothing was tested on numpy:cpu"


def test_a_shard_that_did_not_finish_fails_the_whole():
    def interrupt(device):
        raise KeyboardInterrupt

    assert merge_reports(shard("1/2", watch=interrupt), shard("2/2")).interrupted
    Path("1.json").write_text(as_json(run_suite("nope", shard="1/2", patterns="tril/diag")))
    assert "unknown backend 'nope'" in repr(merged := merge_reports("1.json", "2.json"))
    assert not merged.passed


@pytest.mark.parametrize(("heading", "statuses"), [("Working", [1, 0, 1]), ("Shards", [1, 1, 1])])
def test_the_manual_s_commands_run(broken, heading, statuses):
    page = (Path(__file__).parents[2] / "docs/conformance.md").read_text("utf-8")
    block = page.partition(f"### {heading}")[2].split("```")[1].replace("mine", "numpy")
    block = block.replace("conformance", "conformance -j0 -k prod/any/*32")
    commands = [shlex.split(line, comments=True)[1:] for line in block.splitlines()[1:]]
    assert list(map(main, commands)) == statuses
    assert last_failed.recall().ids["numpy:cpu"]


def refusal(capsys, *arguments):
    assert main(["merge-reports", *arguments]) == 1
    out, err = capsys.readouterr()
    assert not out
    return err.removeprefix("trivet merge-reports: ").strip()


def test_a_missing_or_doubled_shard_is_named(capsys):
    one, three = shard("1/4"), shard("3/4")
    assert refusal(capsys, one, three) == "missing shards: 2/4, 4/4"
    assert refusal(capsys, one, one) == "shard 1/4 is given twice: 1.json and 1.json"
    assert refusal(capsys, one, "2.json") == "cannot read 2.json: No such file or directory"
    assert refusal(capsys, shard(None, "all.json")).startswith("all.json is not a shard")
    assert refusal(capsys, one, "--json", one) == "--json would overwrite the shard 1.json"


def edited(file, change):
    fields = json.loads(Path(file).read_text())
    change(fields, fields["devices"][0])
    Path(file).write_text(json.dumps(fields))
    return file


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        (lambda run, _: run.update(seed=1), "the seed is 1, not 0"),
        (lambda run, _: run.update(full=True), "--full is True, not False"),
        (lambda run, _: run.update(shard="2/3"), "the number of shards is 3, not 2"),
        (lambda run, _: run.update(patterns=[]), "-k is [], not ['tril/diag']"),
        (lambda _, d: d["versions"].update(python="2"), "the version of python is 2, not 3"),
        (lambda _, d: d.update(name="gpu"), "the list of devices is ['gpu'], not ['numpy:cpu']"),
        (lambda _, d: d["selected"].pop(), "they differ in 'selected' of numpy:cpu"),
        (lambda _, d: d["dtypes"].pop(), "they differ in 'dtypes' of numpy:cpu"),
    ],
)
def test_a_foreign_shard_is_refused(capsys, change, difference):
    said = refusal(capsys, shard("1/2"), edited(shard("2/2"), change))
    assert said == f"2.json is from another run than 1.json: {difference}"


@pytest.mark.parametrize(
    ("change", "damage"),
    [
        (lambda run, _: run.pop("seed"), "it has no 'seed'"),
        (lambda run, _: run.update(seconds=float("nan")), "'seconds' has a value of the wrong"),
        (lambda run, _: run.update(shard="0/1"), "a shard is I/N"),
        (lambda run, _: run.update(devices=[3]), "it has no 'name'"),
        (lambda _, d: d["cases"].pop(), "numpy:cpu has 3 of its 4 cases"),
        (lambda _, d: d["cases"].append(d["cases"][0]), "has a case twice"),
        (lambda _, d: d["cases"].append(None), "it has no 'id'"),
        (lambda _, d: d["cases"][0].update(id="a/b/c"), "one of another shard"),
        (lambda _, d: d["cases"][0].update(outcome="fine"), "'fine' is not a valid Outcome"),
        (lambda _, d: d["cases"][0].update(calls=[1]), "'calls' has a value of the wrong type"),
        (lambda _, d: d["selected"].append("x"), "a malformed id"),
    ],
)
def test_a_damaged_shard_is_refused(capsys, change, damage):
    said = refusal(capsys, edited(shard("1/1"), change))
    assert said.startswith("1.json is damaged")
    assert damage in said


@pytest.mark.parametrize("content", [b"", b'{"passed": tr', b"\xff\xfe", b"<?xml ?>"])
def test_a_file_that_is_not_json_is_refused(capsys, content):
    Path("1.json").write_bytes(content)
    assert refusal(capsys, "1.json").startswith("1.json is damaged, or is not JSON")


@pytest.mark.parametrize("text", ["0/4", "5/4", "2", "a/b", "1/0", "1/2/3"])
def test_a_bad_shard_is_refused(capsys, text):
    with pytest.raises(SystemExit):
        conformance("--shard", text)
    assert "a shard is I/N with I from 1 to N" in capsys.readouterr().err
