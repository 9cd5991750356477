"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys

import pytest

import trivet as tv
from docs.code_blocks import PAGES, ROOT, blocks, fenced
from docs.test_fusing_page import STEPS
from docs.test_plugin_pages import FRAGMENTS
from trivet_conformance.command import _parser

# Every block must run as a script, unless it is a part of a package that those tests put together.
EXAMPLES = [
    pytest.param(code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, code in enumerate(blocks(page))
    if code not in FRAGMENTS + STEPS
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_example_runs(code):
    if 'set_backend("triton' in code:
        pytest.importorskip("triton")
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_no_code_escapes_under_another_label(page):
    for language, code in fenced(page):
        assert language in ("python", "sh", "json", "toml", "") or language.startswith("{")
        assert language or not code.startswith(("import ", "from ", ">>>")), code


def test_the_command_takes_every_line_that_the_manual_gives_it():
    lines = [line for page in PAGES for code in blocks(page, "sh") for line in code.splitlines()]
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("trivet ")]
    assert {_parser().parse_args(words[1:]).name for words in commands} == {
        "backends", "conformance", "merge-reports", "fuzz", "new-backend",
    }  # fmt: skip


def test_each_spelling_in_the_table_for_newcomers_works():
    names = {"tv": tv, "data": [1], "key": tv.random.key(0), "x": tv.ones((2, 2)), "y": tv.eye(2)}
    names |= {"rows": [1, 0], "columns": [[0, 1], [1, 1]]}
    table = (ROOT / "docs/coming-from.md").read_text("utf-8").partition("## Behaviour")[0]
    spellings = re.findall(r"^\| `(.*?)` \|", table, re.M)
    assert len(spellings) > 10
    for spelling in spellings:
        exec(spelling.replace("torch:cuda", "numpy"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
