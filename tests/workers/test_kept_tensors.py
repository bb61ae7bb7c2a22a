"""Tensors that stay in a worker between runs."""

from contextlib import suppress

import numpy as np
import pytest

import armnn
from tests.support.models import floats
from tests.support.unreliable import causing


@pytest.mark.parametrize("backend", ["Kernels", "Compiler"])
def test_a_state_stays_in_the_worker_until_the_session_closes(open_session, backend):
    session = open_session(backend, profile=True)
    state = session.run({"x": floats(-1, 2)}, keep=True)["y"]
    for _ in range(3):
        state = session.run({"x": state}, keep=True)["y"]
    assert {event.kind for event in session.profile.events} == {"workload"}
    assert (state.backend, state.numpy().tolist()) == (backend, [1, 2])
    assert session.run({"x": state})["y"].tolist() == [1, 2]
    session.close()
    assert state.numpy().tolist() == [1, 2]


def test_the_worker_frees_what_the_host_has_dropped(open_session):
    session, state = open_session("Kernels"), np.ones(2**20, np.float32)
    sizes = []
    for _ in range(60):
        state = session.run({"x": state}, keep=True)["y"]
        sizes.append(open_session.workers()[0].memory_info().rss)
    assert sizes[-1] - sizes[9] < 10 * 4 * 2**20


@pytest.mark.parametrize("fallback", [False, True])
def test_a_tensor_is_lost_with_its_worker(open_session, fallback):
    session = open_session("Compiler", fallback=fallback)
    state = session.run({"x": floats(1, 2)}, keep=True)["y"]
    with suppress(armnn.ExecutionError):
        session.run(causing("exit"))
    other = session.run({"x": floats(3, 4)}, keep=True)["y"]
    for use in (state.numpy, lambda: session.run({"x": state})):
        with pytest.raises(armnn.ExecutionError, match=r"lost.*worker"):
            use()
    assert other.numpy().tolist() == [3, 4]
