import pytest

from armnn.testing import conformance_tests

test_conformance = conformance_tests("OpenCl", generated=6)
test_conformance_in_depth = pytest.mark.slow(conformance_tests("OpenCl", seed=1))
