"""MatMul and Gemm."""

import math

import numpy as np

import armnn

from .claims import Owner, claim
from .commands import Tensor
from .strides import broadcast_strides, check_broadcasts_to

# One work-item's share of the output, as in matmul.cl.
_ROWS = 4
_COLUMNS = 16


@claim("MatMul")
@claim("Gemm", since=13)
def multiply(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    backend: Owner,
    allocate: armnn.Allocate,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    """Return alpha * a @ b + beta * c, with NumPy's rules for vectors and batches."""
    if not a.shape or not b.shape:
        raise armnn.ExecutionError("a scalar is no matrix")
    # A vector counts as one row or one column, whose axis the result lacks.
    a_is_matrix, b_is_matrix = len(a.shape) > 1, len(b.shape) > 1
    rows, depth, a_steps = _matrix(a, transA) if a_is_matrix else (1, a.size, (0, 1))
    b_depth, columns, b_steps = _matrix(b, transB) if b_is_matrix else (b.size, 1, (1, 0))
    if depth != b_depth:
        raise armnn.ExecutionError(f"tensors of {a.shape} and {b.shape} cannot be multiplied")
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, *[rows] * a_is_matrix, *[columns] * b_is_matrix)
    c_shape = c.shape if c else ()
    check_broadcasts_to(shape, c_shape, "C")

    y: Tensor = allocate(shape, np.float32)
    backend.commands.launch(
        "matmul",
        math.prod(batch) * -(-rows // _ROWS) * -(-columns // _COLUMNS),
        *(a, b, c if beta else None, y),  # with beta = 0, even a NaN in C does not count
        *(rows, depth, columns, *a_steps, *b_steps, alpha, beta),
        *broadcast_strides(batch, a.shape[:-2], b.shape[:-2]),
        *broadcast_strides(shape, c_shape),
    )
    return y


def _matrix(x: Tensor, transposed: int) -> tuple[int, int, tuple[int, int]]:
    """Return the rows and the columns, and how far apart each of them lie."""
    rows, columns = x.shape[-2:]
    return (columns, rows, (1, columns)) if transposed else (rows, columns, (columns, 1))
