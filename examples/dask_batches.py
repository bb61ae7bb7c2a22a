"""Map batches over a Dask cluster, with one `Session` for each worker.

    python dask_batches.py model.onnx rows.npy outputs.npz --backends SampleDynamic,CpuRef

The model has one input, whose first dimension is the batch. Without --scheduler, two workers
start on this machine.
"""

import argparse
import asyncio
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import numpy as np
from dask.distributed import Client, LocalCluster, Worker, WorkerPlugin, get_worker

import armnn

Tensors = dict[str, Any]


class SessionPlugin(WorkerPlugin):
    """Opens a session on each worker, also on one that joins later.

    It carries the model and not a `Session`, because the scheduler unpickles plug-ins too and
    would build one for nothing. The weights travel in it, so the workers need no shared folder.
    """

    name = "armnn-session"

    def __init__(self, model: armnn.Model, backends: str) -> None:
        self.model = model
        self.backends = backends
        self.session: armnn.Session | None = None

    async def setup(self, worker: Worker) -> None:
        try:
            # In a thread, so that a long compilation does not stop the worker's heartbeat.
            # Strict, or a worker without the accelerator would just be slow.
            self.session = await asyncio.to_thread(
                armnn.Session, self.model, self.backends, strict=True
            )
        except armnn.BackendUnavailableError as error:
            raise armnn.BackendUnavailableError(f"Worker {worker.address}: {error}") from error

    def teardown(self, worker: Worker) -> None:
        if self.session is not None:
            self.session.close()


def run_batch(batch: Tensors) -> Tensors:
    """Run on a worker. Its threads share the session."""
    return get_worker().plugins[SessionPlugin.name].session.run(batch)


def map_batches(
    client: Client, model: armnn.Model, backends: str, batches: Iterable[Tensors]
) -> list[Tensors]:
    """Return each batch's outputs, in order."""
    try:
        client.register_plugin(SessionPlugin(model, backends))
        return client.gather(client.map(run_batch, list(batches), pure=False))
    finally:
        client.unregister_worker_plugin(SessionPlugin.name)


def local_cluster(workers: int) -> LocalCluster:
    """Return a cluster that listens on free loopback ports only, and has no dashboard."""
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health endpoint
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Map batches over a Dask cluster.")
    parser.add_argument("model", help="an ONNX model with one input")
    parser.add_argument("rows", help="a .npy file with that input")
    parser.add_argument("outputs", help="the .npz file to write")
    parser.add_argument("--backends", default="CpuRef", help="what every worker must have")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--scheduler", help="the address of a running cluster")
    arguments = parser.parse_args()

    model = armnn.load_model(arguments.model)
    if len(model.inputs) != 1:
        parser.error(f"the model must have one input, and has {list(model.inputs)}")
    (input_name,) = model.inputs
    rows, size = np.load(arguments.rows), arguments.batch_size
    batches = [{input_name: rows[start : start + size]} for start in range(0, len(rows), size)]
    with ExitStack() as stack:
        cluster = arguments.scheduler or stack.enter_context(local_cluster(workers=2))
        client = stack.enter_context(Client(cluster))
        results = map_batches(client, model, arguments.backends, batches)
    outputs = {name: np.concatenate([result[name] for result in results]) for name in model.outputs}
    np.savez(arguments.outputs, **outputs)
    print(f"Ran {len(rows)} rows in {len(batches)} batches.")


if __name__ == "__main__":
    try:
        main()
    except (armnn.ArmNNError, OSError) as error:
        raise SystemExit(f"Error: {error}") from error
