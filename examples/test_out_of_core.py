"""The example, and the dask backend on its cluster of two worker processes."""

import gc
import os
import signal
import time

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, SchedulerPlugin

import trivet as tv
from examples import out_of_core as example
from trivet.backend import array_of
from trivet_conformance import Outcome, generate, run_case
from trivet_dask import from_dask, schedulers, to_dask


@pytest.fixture(scope="module")
def cluster():
    with example.local_cluster("1GiB") as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client, dask.config.set({"array.chunk-size": "1MiB"}):
        yield client


def test_it_runs(run):
    headline, *jobs = run("--times", 0.05, "--repeats", 1).splitlines()
    assert headline == "48.00 MiB on 2 workers of 400.00 MiB"
    assert [line.split()[0] for line in jobs] == [job.__name__ for job, _ in example.JOBS]


def test_the_jobs_give_numpys_answers(client):
    x = np.random.default_rng(0).random((3000, example.COLUMNS))
    x[2999, 5] = 1.5
    y = x.sum(axis=1)
    step = example.RATE * 2 * (y @ x) / len(y)
    expected = [x.mean(0), x.std(0), x.min(0), x.max(0), True, (y * y).mean(), step]
    tensors = [from_dask(da.from_array(array, 500)) for array in (x, y)]
    got = [result for job, _ in example.JOBS for result in job(*tensors)]
    for one, wanted in zip(got, expected, strict=True):
        np.testing.assert_allclose(one, wanted, rtol=1e-12)


def test_every_kind_of_task_reaches_the_workers(client, monkeypatch):
    """A case of each chunked algorithm, with even the smallest work sent to the cluster."""
    monkeypatch.setattr(schedulers, "_SMALL_BYTES", -1)
    names = "gather scatter reshape write_slice concat argmax cumsum argsort matmul"
    names = [f"Backend.{name}" for name in names.split()] + ["std", "topk", "fft.rfftn", "asin"]
    cases = {c.id.split("/")[1]: c for c in reversed(generate("dask")) if "-odd" in c.id}
    assert {run_case(cases[name], "dask").outcome for name in names} == {Outcome.PASSED}


def test_bits_are_the_same_as_on_threads(client):
    def program():
        x = from_dask(da.random.default_rng(0).random((900, 600), np.float32, chunks=(300, 200)))
        return [y.numpy().tobytes() for y in (x.T[::2].sum(axis=1), x.T @ x, tv.exp(x[::-1]).var())]

    remote = program()
    with dask.config.set(scheduler="threads"):
        assert program() == remote


def test_only_evaluated_values_go_with_the_client(cluster):
    with Client(cluster) as client, dask.config.set({"array.chunk-size": "1MiB"}):
        lazy, kept = [tv.arange(2**19, device="dask") * 2 for _ in range(2)]
        tv.evaluate(kept)
        assert sum(map(len, client.has_what().values())) >= 4
        assert (kept - lazy).max().item() == 0
        assert to_dask(kept + 1)[-1].compute() == 2**20 - 1
    assert lazy[-1].item() == 2**20 - 2
    with pytest.raises(tv.BackendError, match="cluster whose client is closed"):
        kept.sum().item()


def known_tasks(cluster, prefix=""):
    return [task for task in list(cluster.scheduler.tasks.values()) if prefix in task.prefix.name]


def soon(condition):
    """For what a cluster does in its own time."""
    for _ in range(3000):
        if condition():
            return True
        time.sleep(0.02)
    return False


def test_host_data_is_sent_once(cluster, client):
    x = tv.asarray(np.ones(2**21), device="dask")
    assert x.sum().item() == 2**21
    sent = known_tasks(cluster, "uploaded")
    assert x.max().item() == 1
    assert (len(sent), known_tasks(cluster, "uploaded")) == (16, sent)


def test_host_data_has_arrived_before_the_work_that_streams_past_it(cluster, client):
    states = []

    class Watcher(SchedulerPlugin):
        def update_graph(self, scheduler, **_):
            states[:] = [task.state for task in known_tasks(cluster, "uploaded")]

    cluster.scheduler.add_plugin(Watcher(), name="watcher")
    x = tv.asarray(np.ones(2**21), device="dask")
    total = (x * tv.ones_like(x)).sum().item()
    cluster.scheduler.remove_plugin("watcher")
    assert (total, states[-16:]) == (2**21, ["memory"] * 16)


def test_a_loop_leaves_a_checkpoint_that_it_can_do_without(cluster):
    with Client(cluster) as client, dask.config.set({"array.chunk-size": "1MiB"}):
        x = tv.zeros(2**18, device="dask")
        for step in range(1, 25):
            x = x + 1
            assert x.max().item() == step
        gc.collect()
        assert soon(lambda: sum(map(len, client.has_what().values())) == 2)
        exported = to_dask(x)
    assert x.min().item() == exported.min().compute() == 24


def test_a_loop_that_evaluates_does_not_fill_the_scheduler_with_its_inputs(cluster, client):
    x = tv.zeros(2**18, device="dask")
    for _ in range(15):
        x = x + tv.asarray(np.ones(2**18), device="dask")
        tv.evaluate(x)
    assert x.min().item() == 15
    gc.collect()
    assert soon(lambda: len(known_tasks(cluster, "uploaded")) <= 2 * 5)


def test_states_stay_on_the_workers_if_together_they_would_fill_this_machine(client, monkeypatch):
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", 8 * 3 * 2**20)
    x, y = tv.zeros(2**18, device="dask"), tv.ones(2**18, device="dask")
    for _ in range(6):
        batch = tv.asarray(np.ones(2**18), device="dask")
        x, y = x + batch, y + batch
        tv.evaluate(x, y)
        assert not array_of("test", x, "dask").node.kept.is_here
    assert (x + y).min().item() == 13


def test_a_loop_outlives_a_worker_that_dies_when_asked_about_its_disk(client, monkeypatch):
    def free_disk(dask_worker):
        if dask_worker.address == doomed:
            os._exit(1)
        return dask_worker.ip, 2**30

    workers = client.nthreads().keys()
    doomed = min(workers)
    monkeypatch.setattr(schedulers, "_free_disk", free_disk)
    monkeypatch.setattr(schedulers.Scheduler, "memory", [2**21])
    x = tv.zeros(2**18, device="dask")
    for _ in range(32):
        x = x + 1
    for step in range(1, 5):
        x = x + 1
        assert x.max().item() == 32 + step
    assert soon(lambda: len(client.nthreads().keys() - workers) == 1)


def test_a_bad_index_is_refused_at_the_call(client):
    x, indices = tv.zeros(2**18, device="dask"), tv.arange(2**18 + 1, device="dask")
    with pytest.raises(IndexError, match="index 262144 is out of range for axis 0 of size 262144"):
        x[indices] = 1
    assert not tv.any(x)


def test_nothing_is_lost_when_all_workers_are_killed(client):
    values = np.arange(2.0**18)
    uploaded = tv.asarray(values, device="dask")
    evaluated, written, looped = tv.asarray(values, device="dask") + 1, uploaded * 1, uploaded
    written[5:9], written[[0, -1]] = -1, -2
    tv.evaluate(evaluated, written)
    written[1] = -3
    for _ in range(12):
        looped = looped + 1
        looped.max().item()
    exported = to_dask(evaluated)
    gc.collect()

    workers = client.run(os.getpid)
    for process in workers.values():
        os.kill(process, signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
    assert soon(lambda: len(client.nthreads().keys() - workers) == len(workers))

    np.testing.assert_array_equal((uploaded * 2).numpy(), values * 2)
    np.testing.assert_array_equal(evaluated.numpy(), values + 1)
    np.testing.assert_array_equal(exported.compute(), values + 1)
    np.testing.assert_array_equal(looped.numpy(), values + 12)
    values[5:9], values[[0, -1]], values[1] = -1, -2, -3
    np.testing.assert_array_equal(written.numpy(), values)
