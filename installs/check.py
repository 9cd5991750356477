"""Installs the last commit outside the checkout, and uses it: `check.py SOURCE EXTRA`."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DEVICES = {"torch": "torch:cpu", "triton": "triton:cpu", "numba": "numba:cpu", "dask": "dask:cpu"}
BRINGS = {
    "examples": {"dask", "conformance"},
    "triton": {"torch", "triton"},
    "all": {*DEVICES, "conformance"},
}


def run(*command: str | Path, fails: bool = False, **variables: str) -> str:
    done = subprocess.run(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | variables,
    )
    assert bool(done.returncode) == fails, f"{command} gave {done.returncode}:\n{done.stdout}"
    return done.stdout


def url_of(source: str) -> str:
    if source == "git":
        return f"git+{ROOT.as_uri()}".replace("://", "://localhost")  # older pips need a host
    run("git", "clone", ROOT, "clone")
    run(sys.executable, "-m", "build", f"--{source}", "--outdir", "dist", "clone")
    return next(Path("dist").resolve().iterdir()).as_uri()


def check(source: str, extra: str) -> None:
    venv.create("env", with_pip=True)
    programs = Path("env", "Scripts" if os.name == "nt" else "bin").resolve()
    python, trivet = programs / "python", programs / "trivet"
    name = "trivet" if extra == "none" else f"trivet[{extra}]"
    run(python, "-m", "pip", "install", f"{name} @ {url_of(source)}")

    present = BRINGS.get(extra, {extra})
    statuses = dict(line.split(maxsplit=1) for line in run(trivet, "backends").splitlines())
    example = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[0]
    for backend, device in ({"numpy": "numpy:cpu"} | DEVICES).items():
        is_missing = backend not in {"numpy", *present}
        said = run(python, "-c", example, fails=is_missing, TRIVET_BACKEND=device)
        if is_missing:
            assert "pip install" in statuses[backend], statuses[backend]
            assert re.search("BackendError: .*pip install", said), said

    has_suite = "conformance" in present
    said = run(trivet, "conformance", "-k", "masks/", fails=not has_suite)
    assert ("passed" if has_suite else "pip install") in said, said
    run(trivet, "new-backend", "trial")
    if extra == "examples":
        run(python, shutil.copy(ROOT / "examples" / "knn_digits.py", "."))

    packages = [p for p in Path("env").rglob("site-packages/trivet*") if "-" not in p.name]
    assert len(packages) == 3 + len(DEVICES), packages
    assert all((package / "py.typed").exists() for package in packages), packages
    script = shutil.copy(ROOT / "installs" / "typed_script.py", ".")
    run(python, script)
    run(sys.executable, "-m", "mypy", "--strict", "--python-executable", python, script)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        check(*sys.argv[1:])
