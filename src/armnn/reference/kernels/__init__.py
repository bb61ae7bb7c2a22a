"""CpuRef's own kernels."""

import numpy as np

from armnn.backend import operation

operation("Add", target="CpuRef", opsets=range(7, 30))(np.add)
