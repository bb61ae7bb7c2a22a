// A work-item of `matmul` keeps this much of the output in registers, as one vector a row.
#define ROWS 4
#define COLUMNS 16

// y = alpha * a @ b + beta * c. The steps say how far apart an operand's rows and columns lie.
// The strides of `a` and `b` count whole matrices.
kernel void matmul(int items, TENSOR(a), TENSOR(b), TENSOR(c), TENSOR(y),
                   int rows, int depth, int columns,
                   int a_row_step, int a_column_step, int b_row_step, int b_column_step,
                   float alpha, float beta, int8 batch, int8 a_strides, int8 b_strides,
                   int8 y_sizes, int8 c_strides) {
    TAKE_ITEM(item);
    OPEN(a); OPEN(b); OPEN(c); OPEN(y);
    const int4 tiles = (int4)((rows + ROWS - 1) / ROWS, (columns + COLUMNS - 1) / COLUMNS, 1, 0);
    const int4 tile = place_of(item, tiles);
    const int first_row = tile.x * ROWS, first_column = tile.y * COLUMNS;
    const int width = min(COLUMNS, columns - first_column);
    const int2 matrix = locate(tile.w, batch, a_strides, b_strides);
    a += matrix.x * rows * depth;
    b += matrix.y * depth * columns + first_column * b_column_step;

    // A tile that overhangs the matrix repeats its last row or column, and does not store it.
    float16 sum[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; r++) sum[r] = 0.0f;
    for (int k = 0; k < depth; k++, a += a_column_step, b += b_row_step) {
        float16 b_row;
        if (width == COLUMNS && b_column_step == 1) {
            b_row = vload16(0, b);
        } else {
#define B(column) b[min(column, width - 1) * b_column_step]
            b_row = (float16)(B(0), B(1), B(2), B(3), B(4), B(5), B(6), B(7),
                              B(8), B(9), B(10), B(11), B(12), B(13), B(14), B(15));
#undef B
        }
#pragma unroll
        for (int r = 0; r < ROWS; r++)
            sum[r] += b_row * a[min(first_row + r, rows - 1) * a_row_step];
    }

    float results[ROWS][COLUMNS];
#pragma unroll
    for (int r = 0; r < ROWS; r++) vstore16(alpha * sum[r], 0, results[r]);
    for (int row = first_row; row < min(first_row + ROWS, rows); row++)
        for (int column = first_column; column < first_column + width; column++) {
            const int i = (tile.w * rows + row) * columns + column;
            const float addend = c_buffer ? beta * c[locate(i, y_sizes, c_strides, 0).x] : 0.0f;
            y[i] = results[row - first_row][column - first_column] + addend;
        }
}
