import pytest

import armnn
from armnn.testing import conformance_tests, mock_import
from tests.support.models import floats, model_from

test_sample_dynamic = conformance_tests(
    "SampleDynamic", operators=["Add", "Mul"], graphs=8, generated=30, jobs=1
)
test_sample_dynamic_in_full = pytest.mark.slow(conformance_tests("SampleDynamic"))
test_mock_import = conformance_tests("MockImport", operators=["Add", "Sub"], generated=30, jobs=1)
test_mock_import_in_full = pytest.mark.slow(conformance_tests("MockImport"))
test_cpu_ref = pytest.mark.slow(conformance_tests("CpuRef"))


def test_mock_import_is_registered_for_the_block_and_runs_add_alone():
    model = model_from("(float[2] x) => (float[2] y) { a = Add(x, x) y = Neg(a) }")
    with mock_import():
        session = armnn.Session(model, ["MockImport", "CpuRef"])
    assert "MockImport" not in armnn.backend_registry()
    assert [placement.backend for placement in session.placement] == ["MockImport", "CpuRef"]
    assert session.run({"x": floats(1, 2)})["y"].tolist() == [-2, -4]
