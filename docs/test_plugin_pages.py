"""The protocol's reference is current, and the tutorial's backend does as the page says."""

import re
import textwrap
from pathlib import Path

import pytest

import trivet as tv
from docs import protocol_page
from trivet.backend import PRIMITIVES
from trivet_conformance import Outcome, run_suite


def test_the_reference_has_every_primitive_as_the_source_has_it():
    text = protocol_page.PAGE.read_text("utf-8")
    assert text == protocol_page.page(), "run `python docs/protocol_page.py`"
    assert [name for name in PRIMITIVES if f"| `{name}(" not in text] == []


@pytest.mark.parametrize(("steps", "failing"), [(1, False), (2, True), (3, False)])
def test_the_tutorials_backend(steps, failing):
    text = Path(__file__).with_name("new-backend.md").read_text("utf-8")
    module = {"__name__": "tutorial"}
    first, *methods = re.findall(r"```python\n(.*?)```", text, re.S)[:steps]
    exec(first + textwrap.indent("".join(methods), "    "), module)
    device = tv.Device("abacus", "cpu", module["AbacusBackend"]("cpu"))
    (report,) = run_suite(device, patterns=["reshape/", "floor/"]).devices
    failed = [result.id for result in report.results if result.outcome is Outcome.FAILED]
    assert report.problem is None
    assert bool(failed) == failing
    assert all("floor" in case for case in failed)
