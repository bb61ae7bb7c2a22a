// A work-item of `conv` keeps this much of the output in registers, as one vector a position.
#define FILTERS 16
#define POSITIONS 8

// From [group, filter, channel, tap] to [group, block, tap, channel, filter of the block].
// `filters` and `channels` are those of one group.
kernel void pack_weights(int items, TENSOR(weights), TENSOR(packed),
                         int filters, int channels, int taps) {
    TAKE_ITEM(i);
    OPEN(weights); OPEN(packed);
    const int blocks = (filters + FILTERS - 1) / FILTERS;
    const int4 place = place_of(i / FILTERS, (int4)(channels, taps, blocks, 0));
    const int channel = place.x, tap = place.y, group = place.w;
    const int filter = place.z * FILTERS + i % FILTERS;
    packed[i] = filter < filters
        ? weights[((group * filters + filter) * channels + channel) * taps + tap]
        : 0.0f;
}

// One work-item writes one row.
kernel void pad(int items, TENSOR(x), TENSOR(y), int4 x_size, int4 y_size, int4 before) {
    TAKE_ITEM(row);
    OPEN(x); OPEN(y);
    y += row * y_size.x;
    const int4 place = place_of(row, (int4)(1, y_size.yzw)) - (int4)(0, before.yz, 0);
    for (int column = 0; column < y_size.x; column++) y[column] = 0.0f;
    if (place.y < 0 || place.y >= x_size.y || place.z < 0 || place.z >= x_size.z) return;
    x += place.w * volume(x_size) + flat_index(place, x_size);
    for (int column = 0; column < x_size.x; column++) y[before.x + column] = x[column];
}

// `x` is padded already. `positions` runs over the batch and the output's spatial axes, so that
// small images fill whole tiles too. `filters` and `channels` are those of one group.
kernel void conv(int items, TENSOR(x), TENSOR(packed), TENSOR(bias), TENSOR(y),
                 int positions, int groups, int channels, int filters,
                 int4 x_size, int4 y_size, int4 taps, int4 stride, int4 dilation, int relu) {
    TAKE_ITEM(item);
    OPEN(x); OPEN(packed); OPEN(bias); OPEN(y);
    const int tiles = (positions + POSITIONS - 1) / POSITIONS;
    const int blocks = (filters + FILTERS - 1) / FILTERS;
    const int first_position = item % tiles * POSITIONS;
    const int first_filter = item / tiles % blocks * FILTERS;
    const int group = item / tiles / blocks;
    const int x_plane = volume(x_size), y_plane = volume(y_size);

    // A tile that overhangs the end repeats the last position, and stores the same values again.
    global const float *corner[POSITIONS];
    int target[POSITIONS];
    float16 sum[POSITIONS];
#pragma unroll
    for (int p = 0; p < POSITIONS; p++) {
        const int4 place = place_of(min(first_position + p, positions - 1), y_size);
        const int image = place.w * groups + group;
        corner[p] = x + image * channels * x_plane + flat_index(place * stride, x_size);
        target[p] = (image * filters + first_filter) * y_plane + flat_index(place, y_size);
        sum[p] = 0.0f;
    }

    packed += item / tiles * volume(taps) * channels * FILTERS;
    for (int z = 0; z < taps.z; z++)
        for (int row = 0; row < taps.y; row++)
            for (int column = 0; column < taps.x; column++) {
                long at = flat_index((int4)(column, row, z, 0) * dilation, x_size);
                for (int c = 0; c < channels; c++, at += x_plane, packed += FILTERS) {
                    const float16 weights = vload16(0, packed);
#pragma unroll
                    for (int p = 0; p < POSITIONS; p++) sum[p] += weights * corner[p][at];
                }
            }

    float results[POSITIONS][FILTERS];
#pragma unroll
    for (int p = 0; p < POSITIONS; p++) vstore16(sum[p], 0, results[p]);
    for (int f = 0; f < min(FILTERS, filters - first_filter); f++) {
        const float offset = bias_buffer ? bias[group * filters + first_filter + f] : 0.0f;
#pragma unroll
        for (int p = 0; p < POSITIONS; p++) {
            const float value = results[p][f] + offset;
            y[target[p] + f * y_plane] = relu && value < 0.0f ? 0.0f : value;
        }
    }
}
