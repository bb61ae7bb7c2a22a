// The number of a window's taps that lie before `bound`, on each axis.
int4 taps_before(int4 bound, int4 corner, int4 taps, int4 dilation) {
    int4 count = bound - corner;
    if (any(dilation > 1)) count = (count + dilation - 1) / dilation;  // rare, and slow
    return clamp(count, (int4)0, taps);
}

// One work-item folds one window's taps, of those that lie in the input, into `total`.
#define POOL(name, start, step, result)                                                    \
    kernel void name(int items, TENSOR(x), TENSOR(y), int4 x_size, int4 y_size, int4 taps, \
                     int4 stride, int4 dilation, int4 before, int4 after) {                \
        TAKE_ITEM(i);                                                                      \
        OPEN(x); OPEN(y);                                                                  \
        const int4 place = place_of(i, y_size);                                            \
        const int4 corner = place * stride - before;                                       \
        const int4 first = taps_before(0, corner, taps, dilation);                         \
        const int4 end = taps_before(x_size, corner, taps, dilation);                      \
        x += place.w * volume(x_size);                                                     \
        float total = start;                                                               \
        for (int z = first.z; z < end.z; z++)                                              \
            for (int row = first.y; row < end.y; row++)                                    \
                for (int column = first.x; column < end.x; column++) {                     \
                    const int4 tap = corner + (int4)(column, row, z, 0) * dilation;        \
                    const float value = x[flat_index(tap, x_size)];                        \
                    total = step;                                                          \
                }                                                                          \
        y[i] = result;                                                                     \
    }

POOL(max_pool, -INFINITY, MAXIMUM(total, value), total)
POOL(average_pool, 0.0f, total + value, total / volume(end - first))
// With ceil_mode a window may reach past the padding, and those taps never count.
POOL(padded_average_pool, 0.0f, total + value,
     total / volume(taps_before(x_size + after, corner, taps, dilation)))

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
