"""`trivet new-backend --fusing`, and through it what a plain `FusingBackend` is given."""

import importlib
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import trivet as tv
from trivet.backend import DTYPES, REAL_DTYPES, BackendError
from trivet_conformance import Outcome, run_suite
from trivet_conformance.command import main
from trivet_conformance.fuzz import Fuzzer

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

# A shell or a template would make something else of this.
ODD_FOLDER = "a b; $name `x` 'c"


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """The generated package. Its name is a keyword of C."""
    folder = tmp_path_factory.mktemp("fusing") / ODD_FOLDER
    assert main(["new-backend", "double", "--fusing", "--folder", str(folder)]) == 0
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setenv("TRIVET_CACHE_DIR", str(folder / "cache"))
        patch.delenv("CC", raising=False)
        importlib.import_module("trivet_double.backend")
        yield sys.modules["trivet_double"]
    for name in [name for name in sys.modules if name.startswith("trivet_double")]:
        del sys.modules[name]


@pytest.fixture
def new_device(package):
    def make(**attributes):
        backend = type("Mine", (package.backend.DoubleBackend,), attributes)
        return tv.Device("double", "cpu", backend("cpu"))

    return make


@pytest.fixture
def cache(package, tmp_path, monkeypatch):
    package.compiler._temporary_folder.cache_clear()
    monkeypatch.setenv("TRIVET_CACHE_DIR", str(tmp_path))
    return tmp_path / "double"


def compiles(device):
    with tv.use_backend(device), tv.profile() as p:
        assert (tv.asarray([1, 2]) * 3).tolist() == [3, 6]
    return p.compiles


SAMPLE = [
    "Backend.floor_divide/edges/", "Backend.pow/edges/int", "Backend.bitwise_right_shift/edges/*8",
    "Backend.cast/to-uint64/", "Backend.cast/to-float16/", "Backend.bitcast/any/*float16",
    "Backend.argmax/*float32", "Backend.cumsum/*float64", "Backend.scatter/*float32",
    "Backend.gather/*int64", "Backend.concat/*bool", "Backend.matmul/*float16",
    "Backend.argsort/*bfloat16", "nn.softmax/*/float32",
]  # fmt: skip


def test_it_passes_a_sample_of_the_suite(new_device):
    (report,) = run_suite(new_device(), patterns=SAMPLE).devices
    assert [(r.id, r.detail) for r in report.results if r.outcome is Outcome.FAILED] == []
    assert sum(result.outcome is Outcome.PASSED for result in report.results) > 40


@pytest.mark.parametrize(("kind", "count"), [("tensors", 3), ("errors", 1)])
def test_it_passes_fuzzed_programs(new_device, kind, count):
    fuzzer = Fuzzer(new_device())
    assert [str(failure) for seed in range(count) if (failure := fuzzer.run(seed, kind))] == []


@pytest.mark.parametrize("dtype", [tv.float16, tv.bfloat16], ids=str)
def test_every_half_and_every_tie_between_two_converts(new_device, dtype):
    halves = np.arange(2**16, dtype=np.uint16).view(dtype.numpy)
    with np.errstate(all="ignore"), tv.use_backend(new_device()):
        wide = halves.astype(np.float32)
        ties = wide[:-1] / 2 + wide[1:] / 2
        near = np.concatenate([wide, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties)])
        np.testing.assert_array_equal(tv.astype(tv.asarray(halves), tv.float32).numpy(), wide)
        rounded = tv.astype(tv.asarray(near), dtype).numpy().astype(np.float32)
        np.testing.assert_array_equal(rounded, near.astype(dtype.numpy).astype(np.float32))


def test_a_long_sum_is_accurate(new_device):
    with tv.use_backend(new_device()):
        assert tv.sum(tv.asarray(np.full(10**6, 0.1))).item() == pytest.approx(1e5, rel=1e-15)


class TestPlainBackend:
    def test_writes_composites_products_and_sorts_wait(self, new_device):
        def program():
            x = tv.asarray([[1.0, 2.0], [4.0, 3.0]])
            x[0] = x[1, ::-1] * 2
            y = tv.nn.softmax(x @ x / 50)
            return y[0, tv.argsort(-y[1])] + y @ x[0]

        with tv.use_backend(new_device()), tv.profile() as p:
            result = program()
            assert p.kernels == []
            values = result.numpy()
        assert [k.name for k in p.kernels if k.source is None] == ["matmul", "argsort", "matmul"]
        with tv.use_backend("numpy"):
            np.testing.assert_allclose(values, program().numpy(), rtol=1e-6)

    def test_its_matmul_may_be_made_of_primitives(self, new_device):
        def matmul(self, a, b):
            terms = self.multiply(self.reshape(a, (*a.shape, 1)), b)
            return self.sum(terms, (1,), a.dtype)

        with tv.use_backend(new_device(matmul=matmul)):
            x = tv.asarray([[1, 2], [3, 4]])
            for _ in range(3):
                assert ((x + 1) @ x @ x - x).tolist() == [[58, 84], [100, 146]]

    def test_its_own_overrides_come_first(self, package, new_device):
        def start(self, device):
            self.overrides = {"relu": relu}
            self.start(package.generator.CGenerator())

        def relu(x):
            return NotImplemented

        overrides = new_device(__init__=start).backend.overrides
        assert overrides["relu"] is relu
        assert {"getitem", "setitem", "softmax"} < set(overrides)

    @pytest.mark.parametrize("bits", [32, 64])
    def test_a_mask_needs_no_override_and_no_wide_integer(self, package, new_device, bits):
        def without_overrides(self, device):
            self.start(package.generator.CGenerator())

        dtypes = [dtype for dtype in REAL_DTYPES if dtype.bits <= bits]
        with tv.use_backend(new_device(__init__=without_overrides, dtypes=dtypes)):
            x = tv.asarray([1.0, -2.0, 3.0, -4.0, 5.0])
            assert x[x > 0].tolist() == [1, 3, 5]

    def test_complex_work_fuses_and_its_long_products_are_refused(self, new_device):
        with tv.use_backend(new_device(dtypes=DTYPES)):
            z = tv.asarray([1 + 2j, 3j])
            assert tv.sum(z * z).item() == -12 + 4j
            for product in tv.prod, tv.cumulative_prod:
                with pytest.raises(BackendError, match=r"Mine .* must write `(cum)?prod`"):
                    product(z)
            with pytest.raises(BackendError, match="must write `scatter`"):
                tv.scatter(z, tv.asarray([0, 0]), z, reduce="mul")

    def test_plain_loops_have_none_of_the_instructions_of_tiles(self, new_device):
        with tv.use_backend(new_device()), tv.profile() as p:
            x = tv.asarray(np.ones((40, 5000), np.float32))
            tv.evaluate(tv.nn.softmax(tv.tril(x)), tv.any(x > 1))
        assert len(p.kernels) == 2  # and the generator, which knows none, has not raised


class TestCompiler:
    def test_a_kernel_is_compiled_once(self, new_device, cache):
        assert [compiles(new_device()) for _ in range(2)] == [1, 0]
        assert [path.suffix for path in cache.iterdir()] == [".so"]

    def test_the_kernels_of_a_plan_share_one_run_of_the_compiler(self, new_device, cache):
        with tv.use_backend(new_device()):
            pair, square = tv.asarray([1, 2]) * 3, -tv.asarray([[1.0, 2.0], [3.0, 4.0]])
            tv.evaluate(pair, square)
            assert (pair.tolist(), square.tolist()) == ([3, 6], [[-1, -2], [-3, -4]])
        first, second = cache.iterdir()
        assert first.samefile(second)

    def test_a_damaged_library_is_compiled_again(self, new_device, cache, tmp_path, monkeypatch):
        compiles(new_device())
        (library,) = cache.iterdir()
        (damaged := tmp_path / "other/double").mkdir(0o700, parents=True)
        (damaged / library.name).write_text("no library")
        monkeypatch.setenv("TRIVET_CACHE_DIR", str(damaged.parent))
        assert [compiles(new_device()) for _ in range(2)] == [1, 0]

    def test_a_cache_that_others_can_write_is_not_used(self, new_device, cache):
        cache.mkdir()
        cache.chmod(0o777)
        assert compiles(new_device()) == 1
        assert os.listdir(cache) == []

    def test_it_runs_without_a_cache(self, new_device, cache):
        cache.write_text("a file")
        assert compiles(new_device()) == 1

    @pytest.mark.parametrize("name", ["no-such-compiler", "'cc"])
    def test_a_missing_compiler_is_named(self, package, monkeypatch, name):
        monkeypatch.setenv("CC", name)
        with pytest.raises(BackendError, match=f"needs a C compiler and cannot find {name!r}"):
            package.backend.DoubleBackend.devices()

    def test_a_failure_shows_the_complaint_and_the_kernel(self, new_device, cache, monkeypatch):
        monkeypatch.setenv("CC", "cc --no-such-option")
        with tv.use_backend(new_device()):
            x = tv.asarray([1, 2]) * 3
            with pytest.raises(BackendError, match=r"(?s)no-such-option.*void kernel_"):
                x.tolist()
            assert os.listdir(cache) == []
            monkeypatch.delenv("CC")
            assert x.tolist() == [3, 6]


def test_the_readmes_example_runs(package):
    folder = os.path.dirname(package.__path__[0])
    with open(f"{folder}/README.md", encoding="utf-8") as file:
        example = file.read().partition("```python\n")[2].partition("```")[0]
    offer = (
        "import trivet.backend, trivet_double.backend as own\n"
        "trivet.backend.register_backend('double', own.DoubleBackend)\n"
    )
    command = [sys.executable, "-c", offer + example]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert "void kernel(" in done.stdout, done.stderr
