"""What a run writes, for a backend whose every text is hostile."""

import json
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest

from trivet_conformance.command import main
from trivet_conformance.reports.text import TOLERANCES

HOSTILE = "</script><img src=x onerror=alert(1)><!--]]>&amp;[bold]$data\x1b[2J\x00\ud800"
TAMED = r"</script><img src=x onerror=alert(1)><!--]]>&amp;[bold]$data\x1b[2J\x00\ud800"
FAULTY = f"""
    dtypes = [dtype for dtype in Right.dtypes if dtype.name != "int16"]
    known_gaps = {{"*/cumulative_sum/repeatable*": {HOSTILE!r}}}
    def cumsum(self, x, axis): raise NotImplementedError

    def remainder(self, a, b):
        raise RuntimeError({HOSTILE!r})
"""
PATTERNS = ["remainder/", "/cumulative_sum/repeatable", "/exp/edges", "/nn.relu/", "/tril/"]


@pytest.fixture
def written(installed, tmp_path, capsys):
    installed(FAULTY)
    files = {name: tmp_path / f"report.{name}" for name in ("json", "junit", "html")}
    options = [*[f"--{name}={file}" for name, file in files.items()], *[f"-k{p}" for p in PATTERNS]]
    assert main(["conformance", "-j1", "--seed=3", "-bmine", "-bnumpy", "-b<i>", *options]) == 1
    return {
        "terminal": capsys.readouterr().out,
        **{n: f.read_text("utf-8") for n, f in files.items()},
    }


def test_the_formats_agree_and_keep_text_as_text(written):
    report = json.loads(written["json"])
    mine, numpy, missing = report["devices"]
    assert (report["passed"], report["seed"], report["versions"]["mine"]) == (False, 3, "1.0")
    assert set(mine["counts"]) == {"passed", "failed", "unsupported", "known gap", "blocked"}
    assert numpy["counts"] == {"passed": numpy["planned"]}
    assert "unknown backend '<i>'" in missing["problem"]
    assert 0 < max(case.get("ulps", 0) for case in numpy["cases"] if "/exp/" in case["id"]) <= 5

    suites = ElementTree.fromstring(written["junit"].encode())
    assert [(s.get("tests"), s.get("failures"), s.get("errors")) for s in suites] == [
        (str(mine["planned"]), str(mine["counts"]["failed"]), "0"),
        (str(numpy["planned"]), "0", "0"),
        ("1", "0", "1"),
    ]
    assert TAMED in suites.find(".//failure").text
    assert suites.find(".//skipped[@type='known gap']").get("message") == TAMED

    assert written["terminal"].count("FAILED") == 1
    assert TAMED in written["terminal"]
    assert "\x1b[2J" not in written["terminal"]

    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, *dict(attributes)))
    parser.feed(written["html"])
    assert [tag for tag in tags if {"script", "src", "href"} & {*tag}] == [
        ("script", "id", "type"),
        ("script",),
    ]


def test_a_failure_s_lines_reproduce_it(installed, capsys):
    installed("def remainder(self, a, b): return self.subtract(a, b)")
    assert (
        main(["conformance", "-j1", "-bmine", "--seed=5", "--full", "-kremainder/floats/*-19"]) == 1
    )
    failure, _, lines = capsys.readouterr().out.partition("To reproduce it:\n")
    program = lines.partition("\n\n")[0]
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert re.search("the result is wrong.*\nworst at.*", failure)[0] in done.stderr


# Each step sets one filter, and notes the operations and the number of cells that are then shown.
STEPS = """
const seen = {};
for (const [id, value] of [["outcome", "blocked"], ["search", " RELU"], ["family", "masks"],
                           ["kind", "composed"], ["order", "ulps"], ["column", "int16"]]) {
  byId(id).value = value;
  byId(id).dispatchEvent(new Event("input", { bubbles: true }));
  const rows = [...document.querySelectorAll(".operation")];
  seen[id] = [rows.map((row) => row.firstChild.textContent), rows[0].children.length];
  byId(id).value = "";
}
byId("devices").querySelector("input").click();
seen.devices = [...document.querySelectorAll("th.device")].map((cell) => cell.textContent);
document.querySelector("td.kind").click();
seen.dialog = byId("inspector").open && byId("inspector").querySelector("h3").textContent;
seen.texts = [byId("failures").textContent, byId("gaps").textContent];
seen.images = document.images.length;
document.body.textContent = encodeURIComponent(JSON.stringify(seen));
"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="it needs chromium")
def test_the_page_in_a_browser(written, tmp_path):
    # The page's policy allows its own script alone, so the steps need it gone.
    page = re.sub("<meta http-equiv.*", "", written["html"], count=1)
    (tmp_path / "steps.html").write_text(f"{page}<script>{STEPS}</script>", "utf-8")
    assert '<tr class="operation">' in in_chromium(tmp_path / "report.html")
    seen = json.loads(
        unquote(
            re.search("<body>(.*)", in_chromium(tmp_path / "steps.html"))[1].removesuffix(
                "</body></html>"
            )
        )
    )
    assert seen["outcome"][0] == ["remainder"]
    assert seen["search"][0] == ["nn.relu"]
    assert seen["family"][0] == ["tril"]
    assert seen["kind"][0] == ["nn.relu"]
    assert seen["order"][0][0] == "exp"
    assert seen["column"][1] == 1 + 2 * 3
    assert seen["devices"] == ["numpy:cpu"]
    assert seen["dialog"] == "Backend.remainder on numpy:cpu: native"
    assert all(TAMED in text for text in seen["texts"])
    assert seen["images"] == 0


def in_chromium(page):
    flags = [
        "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
        "--disable-background-networking", "--disable-component-update",
        f"--user-data-dir={page}.profile",
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ]  # fmt: skip
    command = ["chromium", *flags, "--dump-dom", page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--html", "no/such/folder.html"], "cannot write a file at"),
        (["--json", "."], "cannot write a file at"),
        (["--timeout", "nan"], "needs a number above 0"),
        (["-j", "-1"], "needs a whole number"),
    ],
)
def test_a_bad_option_is_refused_before_the_run(capsys, options, complaint):
    with pytest.raises(SystemExit):
        main(["conformance", *options])
    assert complaint in capsys.readouterr().err


def test_two_formats_cannot_share_a_file(capsys):
    assert main(["conformance", "--json", "--html"]) == 1
    assert "--json and --html need a file each" in capsys.readouterr().err


def test_the_manual_states_the_same_tolerances():
    manual = (Path(__file__).parents[2] / "docs/conformance.md").read_text("utf-8")
    assert "".join(f"| {what} | {allowed} |\n" for what, allowed in TOLERANCES.items()) in manual
