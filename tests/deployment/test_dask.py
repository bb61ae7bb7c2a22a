import os
import runpy
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import dask
import numpy as np
import psutil
import pytest
from dask.distributed import Client

import armnn

BACKENDS = "SampleDynamic,CpuRef"


@pytest.fixture(scope="module")
def example(examples):
    return SimpleNamespace(**runpy.run_path(str(examples / "dask_batches.py")))


@pytest.fixture(scope="module")
def client(example, tmp_path_factory):
    with (
        mock.patch.dict(os.environ),  # Dask sets OMP_NUM_THREADS and others for its workers
        dask.config.set({"temporary-directory": str(tmp_path_factory.mktemp("dask"))}),
        example.local_cluster(workers=2) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_batches_come_back_in_order(example, client, model_path, rows):
    model = armnn.load_model(model_path)
    model_path.unlink()  # the workers need no shared folder
    results = example.map_batches(client, model, BACKENDS, ({"x": x} for x in np.split(rows, 20)))
    np.testing.assert_array_equal(np.concatenate([r["y"] for r in results]), (rows + 1).clip(0))


def test_each_worker_loads_one_network_for_all_its_batches(example, client, model_path, rows):
    def start_counting():
        armnn.backend_registry().set_profiling_service(armnn.ProfilingService())

    def read_counters():
        return dict(armnn.backend_registry().get_profiling_service().counters)

    client.run(start_counting)
    batches = [{"x": x} for x in np.split(rows, 20)]
    example.map_batches(client, armnn.load_model(model_path), BACKENDS, batches)
    counters = client.run(read_counters).values()
    assert [(c["networks_loaded"], c["networks_unloaded"]) for c in counters] == [(1, 1), (1, 1)]
    assert sum(c.get("runs", 0) for c in counters) == 20


def test_a_worker_that_lacks_a_listed_backend_says_so(example, client, model_path, rows):
    lacking = min(client.nthreads())
    model = armnn.load_model(model_path)
    client.run(lambda: armnn.load_dynamic_backends().unload(), workers=[lacking])
    try:
        with pytest.raises(armnn.BackendUnavailableError) as refusal:
            example.map_batches(client, model, BACKENDS, [{"x": rows}])
    finally:
        client.run(lambda: armnn.load_dynamic_backends().loaded, workers=[lacking])
    assert str(refusal.value).startswith(f"Worker {lacking}: Backend 'SampleDynamic' is unknown")
    assert "Install its distribution" in str(refusal.value)


def test_the_cluster_listens_on_loopback_only(client):
    processes = map(psutil.Process, [os.getpid(), *client.run(os.getpid).values()])
    listening = [c for p in processes for c in p.net_connections() if c.status == "LISTEN"]
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}


@pytest.mark.slow
def test_the_example_as_a_script(examples, model_path, rows, tmp_path):
    np.save(tmp_path / "rows.npy", rows)
    arguments = [model_path, "rows.npy", "outputs.npz", "--backends", BACKENDS]
    command = [sys.executable, examples / "dask_batches.py", *arguments]
    printed = subprocess.check_output(command, text=True, cwd=tmp_path)
    assert printed == "Ran 200 rows in 4 batches.\n"
    with np.load(tmp_path / "outputs.npz") as outputs:
        np.testing.assert_array_equal(outputs["y"], (rows + 1).clip(0))
