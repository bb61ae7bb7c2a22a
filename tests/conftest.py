import os

import pytest
from hypothesis import settings

# Before any test module imports an engine.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
for name in [name for name in os.environ if name.startswith("ARMNN_")]:
    if name != "ARMNN_PROBE_TIMEOUT":  # an emulated machine needs more time
        del os.environ[name]
# The default check would hide a backend's own faults, and replace the marks that mock backends
# leave in their results. A test that wants it uses the fixture `default_check`.
os.environ["ARMNN_VERIFY"] = "0"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ARMNN_CACHE_DIR", str(tmp_path_factory.mktemp("armnn-cache")))
        yield


@pytest.fixture
def default_check(monkeypatch):
    monkeypatch.delenv("ARMNN_VERIFY")


@pytest.fixture
def give_cpu_ref():
    """Give CpuRef a kernel in the domain "tests", for one test: it turns the cache off."""
    import armnn

    given = []

    def give(op, kernel):
        given.append(op)
        armnn.operation(op, target="CpuRef", domain="tests")(kernel)

    yield give
    for op in given:
        del armnn.operation_registry()._operations[op, "CpuRef"]


@pytest.fixture(params=["CpuRef", "SampleDynamic", "OpenCl", "OnnxRuntime", "OpenVino"])
def each_backend(request):
    if request.param == "OpenCl":
        from tests.support.opencl import require_opencl

        require_opencl()
    return request.param
