// OpenCL C 1.2, with no extensions, no local memory and no barriers.

// A tensor is a buffer and an offset in floats, since sub-buffers have alignment rules of their
// own. An absent tensor is a null buffer with the offset 0.
#define TENSOR(name) global float *name##_buffer, ulong name##_offset
#define OPEN(name) global float *name = name##_buffer + name##_offset

// Launches are rounded up to whole work-groups.
#define TAKE_ITEM(item)                \
    const int item = get_global_id(0); \
    if (item >= items) return

// Unlike fmax and fmin, these keep a NaN.
#define MAXIMUM(a, b) ((b) != (b) ? (b) : (b) > (a) ? (b) : (a))
#define MINIMUM(a, b) ((b) != (b) ? (b) : (b) < (a) ? (b) : (a))

// An int4 holds spatial values: width in x, height in y, depth in z.
int volume(int4 size) { return size.x * size.y * size.z; }

int flat_index(int4 place, int4 size) { return (place.z * size.y + place.y) * size.x + place.x; }

// The inverse of flat_index, with the number of whole volumes before the index in w.
int4 place_of(int index, int4 size) {
    const int row = index / size.x, slice = row / size.y;
    return (int4)(index % size.x, row % size.y, slice % size.z, slice / size.z);
}

// Where two broadcast operands hold the element `index` of the result. Lane 0 is innermost.
int2 locate(int index, int8 sizes, int8 a_strides, int8 b_strides) {
    int2 found = 0;
    // Only the unused lanes have the size 1, so this ends at the outermost axis.
    while (sizes.s1 > 1) {
        found += index % sizes.s0 * (int2)(a_strides.s0, b_strides.s0);
        index /= sizes.s0;
        sizes = (int8)(sizes.s1234, sizes.s567, 1);
        a_strides = a_strides.s12345670;
        b_strides = b_strides.s12345670;
    }
    return found + index * (int2)(a_strides.s0, b_strides.s0);
}
