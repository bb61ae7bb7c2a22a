// Of a window's taps on one axis, those that lie in [low, high): the first one's place, and their
// number. Counting a few taps is quicker than the two divisions that would find them.
int2 taps_within(int low, int high, int corner, int taps, int dilation) {
    int skipped = 0, count = 0;
    for (; skipped < taps && corner < low; skipped++) corner += dilation;
    while (skipped + count < taps && corner + count * dilation < high) count++;
    return (int2)(corner, count);
}

#define TAPS(axis, low, high) taps_within(low, high, corner.axis, taps.axis, dilation.axis)
#define PADDED_TAPS(axis) TAPS(axis, -before.axis, x_size.axis + after.axis).y

// One work-item folds one window's taps, of those that lie in the input, into `total`.
#define POOL(name, start, step, result)                                                     \
    kernel void name(int items, TENSOR(x), TENSOR(y), int4 x_size, int4 y_size, int4 taps,  \
                     int4 stride, int4 dilation, int4 before, int4 after) {                 \
        TAKE_ITEM(i);                                                                       \
        OPEN(x); OPEN(y);                                                                   \
        const int4 place = place_of(i, y_size);                                             \
        const int4 corner = place * stride - before;                                        \
        const int2 slices = TAPS(z, 0, x_size.z);                                           \
        const int2 rows = TAPS(y, 0, x_size.y);                                             \
        const int2 columns = TAPS(x, 0, x_size.x);                                          \
        x += place.w * volume(x_size);                                                      \
        float total = start;                                                                \
        for (int slice = 0; slice < slices.y; slice++)                                      \
            for (int row = 0; row < rows.y; row++) {                                        \
                const int4 first = (int4)(columns.x, rows.x + row * dilation.y,             \
                                          slices.x + slice * dilation.z, 0);                \
                for (int column = 0; column < columns.y; column++) {                        \
                    const float value = x[flat_index(first, x_size) + column * dilation.x]; \
                    total = step;                                                           \
                }                                                                           \
            }                                                                               \
        y[i] = result;                                                                      \
    }

POOL(max_pool, -INFINITY, MAXIMUM(total, value), total)
POOL(average_pool, 0.0f, total + value, total / (slices.y * rows.y * columns.y))
// With ceil_mode a window may reach past the padding, and those taps never count.
POOL(padded_average_pool, 0.0f, total + value,
     total / ((float)PADDED_TAPS(x) * PADDED_TAPS(y) * PADDED_TAPS(z)))

kernel void global_max_pool(int items, TENSOR(x), TENSOR(y), int plane) {
    TAKE_ITEM(i);
    OPEN(x); OPEN(y);
    x += i * plane;
    float largest = -INFINITY;
    for (int at = 0; at < plane; at++) largest = MAXIMUM(largest, x[at]);
    y[i] = largest;
}

// Summed in runs, since one running sum over a large image would lose its small terms.
#define RUN 1024

kernel void global_average_pool(int items, TENSOR(x), TENSOR(y), int plane) {
    TAKE_ITEM(i);
    OPEN(x); OPEN(y);
    x += i * plane;
    float total = 0.0f;
    for (int start = 0; start < plane; start += RUN) {
        float run = 0.0f;
        for (int at = start; at < min(start + RUN, plane); at++) run += x[at];
        total += run;
    }
    y[i] = total / plane;
}
