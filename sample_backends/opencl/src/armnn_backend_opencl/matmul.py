"""MatMul and Gemm."""

import math

import numpy as np

import armnn

from .claims import Owner, claim
from .commands import Commands, Shape, Tensor
from .strides import broadcast_strides, check_broadcasts_to

# One work-item's share of the output, as in matmul.cl.
_ROWS = 4
_COLUMNS = 16


@claim("MatMul")
def matmul(a: Tensor, b: Tensor, *, backend: Owner, allocate: armnn.Allocate) -> Tensor:
    if not a.shape or not b.shape:
        raise armnn.ExecutionError("a scalar is no matrix")
    # A vector counts as one row or one column, whose axis the result lacks.
    rows, columns = a.shape[-2:-1], b.shape[-1:] if len(b.shape) > 1 else ()
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    y: Tensor = allocate((*batch, *rows, *columns), np.float32)
    a_shape = a.shape if rows else (1, *a.shape)
    b_shape = b.shape if columns else (*b.shape, 1)
    _multiply(backend.commands, a, a_shape, b, b_shape, y)
    return y


@claim("Gemm", since=13)
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    backend: Owner,
    allocate: armnn.Allocate,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
) -> Tensor:
    if len(a.shape) != 2 or len(b.shape) != 2:
        raise armnn.ExecutionError(f"it multiplies two matrices, not {a.shape} and {b.shape}")
    a_shape = a.shape[::-1] if transA else a.shape
    b_shape = b.shape[::-1] if transB else b.shape
    y: Tensor = allocate((a_shape[0], b_shape[1]), np.float32)
    if c:
        check_broadcasts_to(y.shape, c.shape, "C")
    addend = c if beta else None  # as in BLAS, a NaN in C does not matter then
    _multiply(backend.commands, a, a_shape, b, b_shape, y, addend, alpha, beta, transA, transB)
    return y


def _multiply(
    commands: Commands,
    a: Tensor,
    a_shape: Shape,
    b: Tensor,
    b_shape: Shape,
    y: Tensor,
    c: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transpose_a: int = 0,
    transpose_b: int = 0,
) -> None:
    """Queue y = alpha * a @ b + beta * c. The two shapes are those after any transposition."""
    (rows, depth), (b_depth, columns) = a_shape[-2:], b_shape[-2:]
    if depth != b_depth:
        raise armnn.ExecutionError(f"matrices of {a_shape} and {b_shape} cannot be multiplied")
    batch = np.broadcast_shapes(a_shape[:-2], b_shape[:-2])
    c_rows, c_columns = (1, 1, *(c.shape if c else ()))[-2:]
    commands.launch(
        "matmul",
        math.prod(batch) * -(-rows // _ROWS) * -(-columns // _COLUMNS),
        *(a, b, c, y),
        *(rows, depth, columns),
        *((1, rows) if transpose_a else (depth, 1)),
        *((1, depth) if transpose_b else (columns, 1)),
        *(c_columns if c_rows > 1 else 0, 1 if c_columns > 1 else 0),
        *(alpha, beta),
        *broadcast_strides(batch, a_shape[:-2], b_shape[:-2]),
    )
