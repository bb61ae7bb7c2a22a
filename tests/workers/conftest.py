import psutil
import pytest

import armnn
from tests.support import unreliable
from tests.support.models import model_from
from tests.support.processes import count_handles

CHAIN = "(float[n] x) => (float[n] y) { [first] t = Neg(x)  [second] y = Abs(t) }"


@pytest.fixture
def open_session():
    """Opens sessions whose first backend is in a worker, and checks that they leave nothing."""
    host, sessions = psutil.Process(), []
    children, descriptors = set(host.children()), count_handles()

    def open_one(backend, model=CHAIN, *, timeout=None, **keywords):
        keywords.setdefault("workers", {backend: armnn.Worker(timeout=timeout)})
        keywords.setdefault("backends", [backend, "CpuRef"])
        model = model_from(model) if isinstance(model, str) else model
        sessions.append(armnn.Session(model, registry=unreliable.registry(), **keywords))
        return sessions[-1]

    open_one.workers = lambda: list(set(host.children()) - children)
    yield open_one
    for session in sessions:
        session.close()
    assert open_one.workers() == []
    assert count_handles() <= descriptors
