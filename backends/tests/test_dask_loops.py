"""A loop costs the same at each step, whatever it reads and whether or not its state fits."""

import tracemalloc

import dask
import numpy as np
import pytest

import trivet as tv
from trivet_dask import nodes, schedulers, tasks

SIZE = 64


@pytest.fixture(autouse=True)
def _in_two_chunks(tmp_path):
    options = {"scheduler": "sync", "array.chunk-size": 4 * SIZE, "temporary-directory": tmp_path}
    with dask.config.set(options), tv.use_backend("dask"):
        yield


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(schedulers.Scheduler, "memory", [8 * SIZE])


@pytest.fixture
def work(monkeypatch):
    """An entry for each operation on a chunk, and for each look at a node's inputs."""
    done, run, inputs = [], tasks.Program._run, nodes.Node.pending_inputs.fget
    monkeypatch.setattr(
        tasks.Program, "_run", lambda p, a: done.extend(p.instructions) or run(p, a)
    )
    monkeypatch.setattr(
        nodes.Node, "pending_inputs", property(lambda n: done.append(0) or inputs(n))
    )
    return done


def read_all(x, step):
    x = x * 0.5 + step
    x.sum().item()
    return x


def read_one(x, step):
    x = x * 0.5 + step
    x[0].item()
    return x


def read_the_old_state(x, step):
    total, x = x.sum(), x * 0.5 + step
    total.item()
    return x


def write_what_was_read(x, step):
    x[step % SIZE] = x[step % SIZE - 1].item() + 1
    return x


def write_where_least(x, step):
    x[tv.argmin(x)[None]] = step + SIZE
    return x


def centre(x, step):
    return x - x.mean() * 0.5 + step


def share_a_constant(x, step):
    return x * 0.5 + x * 0.25


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize(
    ("body", "steps"),
    [
        (read_all, 50),
        (read_one, 50),
        (read_the_old_state, 50),
        (write_what_was_read, 100),
        (write_where_least, 100),
        (centre, 90),
        (share_a_constant, 400),
    ],
)
def test_work_is_linear_in_the_steps(body, steps, work):
    def loop(steps, device):
        work.clear()
        x = tv.asarray(np.arange(float(SIZE)), device=device)
        for step in range(steps):
            x = body(x, step)
        return x.numpy(), len(work)

    (_, short), (found, long) = loop(steps, "dask"), loop(3 * steps, "dask")
    assert long <= 4 * short
    np.testing.assert_allclose(found, loop(3 * steps, "numpy")[0], rtol=1e-9)


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize("dtype", [tv.bfloat16, tv.complex64, tv.int16])
def test_several_states_come_back_from_the_disk(dtype, work):
    u, v = tv.zeros((SIZE, 4), dtype=dtype).T, tv.ones((4, SIZE), dtype=dtype)
    costs = []
    for step in range(1, 131):
        u, v = u + 1, v + 1
        work.clear()
        assert (u[-1, -1] + tv.all(v - u == 1)).item() == step + 1
        costs.append(len(work))
    assert max(costs[65:]) <= max(costs[:65])


def count_to(last):
    x = tv.zeros(SIZE)
    for step in range(1, last + 1):
        x = x + 1
        assert x.max().item() == step


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize("folder", ["not/yet/made", "a file/below it"])
def test_a_loop_needs_no_ready_temporary_folder(folder, tmp_path):
    (tmp_path / "a file").touch()
    with dask.config.set({"temporary-directory": tmp_path / folder}):
        count_to(40)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["a file"]


@pytest.mark.usefixtures("little_memory")
def test_a_checkpoint_that_cannot_be_written_names_its_folder(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8 * SIZE - 1, limits[1]))
    try:
        with pytest.raises(tv.BackendError, match=f"{tmp_path.name}.*temporary-directory"):
            count_to(40)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_unread_results_do_not_hold_every_checkpoint():
    size, means = 2**15, []
    with dask.config.set({"array.chunk-size": 4 * size}):
        x = tv.zeros(size)
        tv.evaluate(x.sum())
        tracemalloc.start()
        for _ in range(150):
            x = x + 1
            means.append(x.mean())
            x.max().item()
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert [mean.item() for mean in means] == list(range(1, 151))
    assert held < 8 * 8 * size


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T[::-1], lambda x: x[:, :0]])
@pytest.mark.parametrize("bad", [8, -9, 2**62])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, at: x[at],
        lambda x, at: x[at[-1]],
        lambda x, at: tv.take_along_axis(x, at[:, None], axis=0),
        lambda x, at: tv.scatter(x, at, 1, reduce="add"),
        lambda x, at: x.__setitem__(at, 1),
    ],
)
def test_a_bad_index_in_the_last_chunk_raises_at_the_call(call, bad, view):
    x, at = tv.zeros((8, 8)), tv.where(tv.arange(SIZE) == SIZE - 1, bad, 0)
    with pytest.raises(IndexError, match=f"index {bad} is out of range"):
        call(view(x), at)
    assert not tv.any(x)
