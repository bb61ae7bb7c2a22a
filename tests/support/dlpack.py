"""A mark for the tests that expect an output on a backend's own memory."""

import numpy as np
import pytest

needs_writable_dlpack = pytest.mark.skipif(
    not np.from_dlpack(np.ones(1)).flags.writeable,
    reason="before NumPy 2.2.5, an array from DLPack is read-only, so the caller gets a copy",
)
