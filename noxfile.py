"""The checks. `nox` runs the everyday ones; with `--no-venv --no-install`, in this environment."""

import re
from pathlib import Path

import nox

nox.options.reuse_venv = "yes"

ROOT = Path(__file__).parent
PROJECT = nox.project.load_toml(ROOT / "pyproject.toml")["project"]
USER_EXTRAS = ["none", "torch", "triton", "numba", "dask", "conformance", "examples", "all"]


@nox.session
def lint(session: nox.Session) -> None:
    """Ruff."""
    session.install("ruff")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")


@nox.session
def types(session: nox.Session) -> None:
    """Strict mypy, on the source and on a user's script."""
    session.install("-e", ".[dev]")
    session.run("mypy")
    session.run("mypy", "installs/typed_script.py")


@nox.session
def imports(session: nox.Session) -> None:
    """The rules on which layer imports which."""
    session.install("-e", ".", "import-linter")
    session.run("lint-imports")


@nox.session
def tests(session: nox.Session) -> None:
    """The tests. Arguments after `--` go to pytest."""
    session.install("-e", ".[test]")
    session.run("pytest", "-n", "auto", *session.posargs)


@nox.session
def docs(session: nox.Session) -> None:
    """The manual, as a site in build/site."""
    session.install("-e", ".[docs]")
    session.run("sphinx-build", "--fail-on-warning", "--quiet", "docs", "build/site")


@nox.session(default=False)
def gpu(session: nox.Session) -> None:
    """The checks and timings that need a GPU. Arguments after `--` go to the script."""
    session.install("-e", ".[test]", "jax[cuda13]")
    session.run("python", "-m", "benchmarks.gpu", *session.posargs)


@nox.session(default=False)
def oldest(session: nox.Session) -> None:
    """The tests, with every requirement at its lower bound."""
    groups = [PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()]
    bounded = [requirement for group in groups for requirement in group if ">=" in requirement]
    floors = Path(session.create_tmp(), "floors.txt")
    floors.write_text("\n".join(re.sub(r"(\[.*\])?>=", "==", each) for each in bounded))
    session.install("--constraint", str(floors), "-e", ".[test]")
    session.run("pytest", "-n", "auto", *session.posargs)


@nox.session(default=False)
def newest(session: nox.Session) -> None:
    """The tests, with every requirement at its latest release."""
    session.install("--upgrade", "--upgrade-strategy", "eager", "-e", ".[test]")
    session.run("pytest", "-n", "auto", *session.posargs)


@nox.session(default=False)
@nox.parametrize("extra", USER_EXTRAS, ids=USER_EXTRAS)
@nox.parametrize("source", ["wheel", "sdist", "git"], ids=["wheel", "sdist", "git"])
def installs(session: nox.Session, source: str, extra: str) -> None:
    """An installation of the last commit in a clean environment, used as a newcomer would."""
    session.install("build", "mypy")
    session.run("python", "installs/check.py", source, extra)
