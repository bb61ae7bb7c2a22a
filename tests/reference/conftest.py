import pytest

import armnn


@pytest.fixture(scope="session")
def open_session():
    """Return a function that opens a model on CpuRef alone."""
    registry = armnn.BackendRegistry()
    registry.register("CpuRef", armnn.backend_registry().get_factory("CpuRef"))
    return lambda model: armnn.Session(model, registry=registry)


@pytest.fixture(scope="session")
def run(open_session):
    """Return a function from a model and its inputs to the list of CpuRef's outputs."""
    return lambda model, **inputs: list(open_session(model).run(inputs).values())
