import pytest

from tests.support.opencl import require_opencl


@pytest.fixture(scope="module", autouse=True)
def opencl(private_cache_folder):
    require_opencl()
