"""Help for those who write and test backends."""

from armnn.testing.mock import mock_import

__all__ = ["mock_import"]
