"""The page on fusing backends has code that works, and leaves nothing of the interface out."""

import re
import subprocess
import sys

from docs.code_blocks import ROOT, blocks
from trivet.fusion import Buffer, Generator, Instruction, Kernel, Tiling, kernel

PAGE = ROOT / "docs/fusing-backend.md"
STEPS = blocks(PAGE)


def test_its_steps_make_a_backend_that_fuses_and_one_that_defers():
    done = subprocess.run([sys.executable, "-c", "\n".join(STEPS)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("for axis1 in range(") == 2
    assert done.stdout.endswith("getitem: index 7 is out of range for axis 0 of size 3\n")


def test_it_names_every_field_member_and_op():
    fields = {name for each in (Kernel, Buffer, Instruction, Tiling) for name in each._fields}
    members = {name for name in vars(Generator) if not name.startswith("_")}
    ops = set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\| `.*?\|", kernel.__doc__, re.M))))
    prose = re.sub(r"```.*?```", "", PAGE.read_text("utf-8"), flags=re.S)
    named = set(re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", prose))))
    assert len(ops) > 10
    assert (fields | members | ops) - named == set()
