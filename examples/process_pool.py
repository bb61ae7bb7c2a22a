"""Map batches over a pool of spawned processes, with one `Session` for each.

    python process_pool.py model.onnx rows.npy

The model has one input, whose first dimension is the batch.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

import armnn

BATCH_SIZE = 64

worker_session: armnn.Session


def keep_session(session: armnn.Session) -> None:
    """Run once in each worker, where unpickling has just built the session again."""
    global worker_session
    worker_session = session


def run_batch(batch: Any) -> dict[str, Any]:
    (input_name,) = worker_session.inputs
    return worker_session.run({input_name: batch})


def main() -> None:
    parser = argparse.ArgumentParser(description="Map batches over a process pool.")
    parser.add_argument("model", help="an ONNX model with one input")
    parser.add_argument("rows", help="a .npy file with that input")
    arguments = parser.parse_args()

    rows = np.load(arguments.rows)
    batches = [rows[start : start + BATCH_SIZE] for start in range(0, len(rows), BATCH_SIZE)]
    spawn = multiprocessing.get_context("spawn")  # engines' threads do not survive a fork
    with (
        armnn.Session(arguments.model) as session,
        ProcessPoolExecutor(2, spawn, initializer=keep_session, initargs=(session,)) as pool,
    ):
        results = list(pool.map(run_batch, batches))
    for name in session.outputs:
        output = np.concatenate([result[name] for result in results])
        print(f"{name}: shape {output.shape}, mean {output.mean():.4f}")


if __name__ == "__main__":
    main()
