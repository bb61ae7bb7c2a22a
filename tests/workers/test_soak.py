import ctypes
import gc
import itertools
import random
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
import pytest

from tests.support.processes import posix_only

RUNS, FAULTS = 10_000, 100


def free_what_is_unused():
    """The heap keeps freed pages, which would count as resident."""
    gc.collect()
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)


@posix_only
@pytest.mark.slow
def test_every_run_is_right_while_the_worker_is_killed_stopped_and_made_to_segfault(
    open_session, caplog
):
    caplog.set_level("ERROR", "armnn")  # a list of warnings would grow
    session, host = open_session("Compiler", timeout=0.3, fallback=True), psutil.Process()
    chance = random.Random(0)
    moments = set(chance.sample(range(100, RUNS - 100), FAULTS))
    numbers, striking, struck, usage = itertools.count(), threading.Lock(), [], []

    def strike():
        """Hit a living worker, while the other threads are wherever they are."""
        time.sleep(chance.random() / 1000)
        while len(struck) == len(usage):
            session.run({"x": [1]})
            for worker in set(open_session.workers()) - set(struck):
                with suppress(psutil.NoSuchProcess):
                    worker.send_signal(
                        chance.choice([signal.SIGKILL, signal.SIGSTOP, signal.SIGSEGV])
                    )
                    struck.append(worker)
        free_what_is_unused()
        usage.append((host.memory_info().rss, host.num_fds(), threading.active_count()))

    def keep_running(seed):
        values = np.random.default_rng(seed)
        while (number := next(numbers)) < RUNS:
            if number in moments:
                with striking:
                    strike()
            x = values.standard_normal(values.integers(1, 100_000), np.float32)
            assert np.array_equal(session.run({"x": x})["y"], abs(x))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(keep_running, range(4)))

    assert len(struck) == FAULTS
    (record,) = session.fallbacks
    assert "given up" not in record.reason
    assert record.count < RUNS / 5, "the worker has to have done the work"
    early, late = np.max(usage[10:30], axis=0), np.median(usage[-20:], axis=0)
    assert (late <= early + np.array([8 * 2**20, 0, 0])).all(), (early, late)
