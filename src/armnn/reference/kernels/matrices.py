"""Matrix products."""

import numpy as np

from armnn.ir.graph import Array
from armnn.reference.kernels.common import Result, kernel, rounds_once


@kernel("MatMul")
@rounds_once
def matmul(a: Array, b: Array) -> Result:
    if a.ndim > 2 and b.ndim == 2 and a.size:  # one large product is faster than many small ones
        return (a.reshape(-1, a.shape[-1]) @ b).reshape(*a.shape[:-1], b.shape[1])
    return np.matmul(a, b)


@kernel("Gemm")
@rounds_once
def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
) -> Result:
    product = matmul(a.swapaxes(-1, -2) if transA and a.ndim > 1 else a, b.T if transB else b)
    # A factor of one is left out, since it would turn integers into floats.
    if alpha != 1:
        product = product * alpha
    if c is None or beta == 0:
        return product
    return product + (c if beta == 1 else c * beta)
