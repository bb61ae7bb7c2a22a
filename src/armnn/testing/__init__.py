"""Help for those who write and test backends."""

from armnn.errors import needing_packages

with needing_packages("The conformance kit"):
    from armnn.testing.cases import Case
    from armnn.testing.mock import mock_import
    from armnn.testing.plugin import conformance_tests

__all__ = ["Case", "conformance_tests", "mock_import"]
