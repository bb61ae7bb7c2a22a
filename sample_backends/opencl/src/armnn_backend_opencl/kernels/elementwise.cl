// Each kernel is named after its ONNX operator.

#define UNARY(name, formula)                                                         \
    kernel void name(int items, TENSOR(input), TENSOR(y), float alpha, float beta) { \
        TAKE_ITEM(i);                                                                \
        OPEN(input); OPEN(y);                                                        \
        const float x = input[i];                                                    \
        y[i] = formula;                                                              \
    }

// `left` may be `y` itself.
#define BINARY(name, formula)                                             \
    kernel void name(int items, TENSOR(left), TENSOR(right), TENSOR(y),   \
                     int8 sizes, int8 left_strides, int8 right_strides) { \
        TAKE_ITEM(i);                                                     \
        OPEN(left); OPEN(right); OPEN(y);                                 \
        const int2 at = locate(i, sizes, left_strides, right_strides);    \
        const float a = left[at.x], b = right[at.y];                      \
        y[i] = formula;                                                   \
    }

float to_unit_range(float x) { return x < 0.0f ? 0.0f : x > 1.0f ? 1.0f : x; }

UNARY(Abs, fabs(x))
UNARY(Ceil, ceil(x))
UNARY(Elu, x < 0.0f ? alpha * expm1(x) : x)
UNARY(Erf, erf(x))
UNARY(Exp, exp(x))
UNARY(Floor, floor(x))
UNARY(HardSigmoid, to_unit_range(alpha * x + beta))
UNARY(HardSwish, x * to_unit_range(x / 6.0f + 0.5f))
UNARY(Identity, x)
UNARY(LeakyRelu, x < 0.0f ? alpha * x : x)
UNARY(Log, log(x))
UNARY(Neg, -x)
UNARY(Reciprocal, 1.0f / x)
UNARY(Relu, x < 0.0f ? 0.0f : x)
UNARY(Sigmoid, 1.0f / (1.0f + exp(-x)))
UNARY(Softplus, (x < 0.0f ? 0.0f : x) + log1p(exp(-fabs(x))))
UNARY(Sqrt, sqrt(x))
UNARY(Tanh, tanh(x))

BINARY(Add, a + b)
BINARY(Div, a / b)
BINARY(Max, MAXIMUM(a, b))
BINARY(Min, MINIMUM(a, b))
BINARY(Mul, a * b)
BINARY(Pow, pow(a, b))
BINARY(PRelu, a < 0.0f ? a * b : a)
BINARY(Sub, a - b)
BINARY(Sum, a + b)

kernel void Clip(int items, TENSOR(x), TENSOR(low), TENSOR(high), TENSOR(y)) {
    TAKE_ITEM(i);
    OPEN(x); OPEN(low); OPEN(high); OPEN(y);
    float value = x[i];
    if (low_buffer) value = MAXIMUM(value, *low);
    if (high_buffer) value = MINIMUM(value, *high);
    y[i] = value;
}

kernel void BatchNormalization(int items, TENSOR(x), TENSOR(scale), TENSOR(bias), TENSOR(mean),
                               TENSOR(variance), TENSOR(y),
                               int channels, int plane, float epsilon) {
    TAKE_ITEM(i);
    OPEN(x); OPEN(scale); OPEN(bias); OPEN(mean); OPEN(variance); OPEN(y);
    const int c = i / plane % channels;
    y[i] = (x[i] - mean[c]) / sqrt(variance[c] + epsilon) * scale[c] + bias[c];
}
