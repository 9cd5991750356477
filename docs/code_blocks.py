"""The fenced code of the manual, for its tests."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def fenced(page: Path) -> list[tuple[str, str]]:
    """The language and the text of each block."""
    return re.findall(r"^ *```(.*?)\n(.*?)^ *```", page.read_text("utf-8"), re.S | re.M)


def blocks(page: Path, language: str = "python") -> list[str]:
    return [code for own, code in fenced(page) if own == language]
