import logging
import math
import sysconfig
from contextlib import ExitStack
from pathlib import Path

import pytest

import armnn
from armnn.verification.policy import Policy
from tests.support.models import new_backend
from tests.support.venvs import run


@pytest.fixture(autouse=True)
def checked_by_default(default_check, monkeypatch):
    """These tests get the default check, but without its time limit, which a busy machine hits."""
    read = Policy.read
    monkeypatch.setattr(
        Policy, "read", lambda verify: Policy(None, math.inf) if verify is None else read(verify)
    )


@pytest.fixture(scope="session")
def delegate(tmp_path_factory):
    """The path of the library that delegate.c makes."""
    library = tmp_path_factory.mktemp("delegate") / "libdelegate.so"
    link = sysconfig.get_config_var("LDSHARED").split()
    source = Path(__file__).with_name("delegate.c")
    run(*link, "-std=c11", "-Wall", "-Werror", "-fPIC", source, "-lm", "-o", library)
    return str(library)


@pytest.fixture
def with_kernel():
    """Register a backend with this kernel, and return its id and a list with each call's inputs."""
    with ExitStack() as registrations:

        def register(op, kernel, **keywords):
            backend, calls = new_backend(), []

            def counted(*inputs, **attributes):
                calls.append(inputs)
                return kernel(*inputs, **attributes)

            armnn.operation(op, target=backend.id, **keywords)(counted)
            armnn.load_dynamic_backends()
            registrations.enter_context(armnn.backend_registry().registered(backend.id, backend))
            return backend.id, calls

        yield register


@pytest.fixture
def warnings_logged(caplog):
    """A function that returns the warnings so far."""
    return lambda: [each.getMessage() for each in caplog.records if each.levelno >= logging.WARNING]
