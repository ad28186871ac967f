/* Floating-point operations. Those that PTX calls approximate are as exact as the C library's. */
#include <tgmath.h>

#include "machine/lanewise_table.h"

/* A NaN loses to a number, and -0 is less than +0. */
#define LESSER(a, b) (isnan(b) || (a) < (b) || ((a) == (b) && signbit(a)) ? (a) : (b))
#define GREATER(a, b) (isnan(b) || (a) > (b) || ((a) == (b) && !signbit(a)) ? (a) : (b))

/* Rounds to odd on the way through fp32, so that the two roundings act as one. */
static inline u32 bf16_from_double(f64 value) {
    f32 nearest = (f32)value;
    u32 toward_zero = float_bits(nearest) - (fabs((f64)nearest) > fabs(value));
    return to_bf16(float_from_bits(toward_zero | ((f64)nearest != value)));
}

static inline u32 fma_bf16(u32 a, u32 b, u32 c) {
    return bf16_from_double((f64)from_bf16(a) * from_bf16(b) + from_bf16(c));
}

static inline u32 min_bf16(u32 a, u32 b) {
    return to_bf16(LESSER(from_bf16(a), from_bf16(b)));
}

static inline u32 max_bf16(u32 a, u32 b) {
    return to_bf16(GREATER(from_bf16(a), from_bf16(b)));
}

enum { BF16_ONE = 0x3f80, BF16_MINUS_ONE = 0xbf80, BF16_SIGN = 0x8000 };

/* Each gives one half of the result from the halves that lie `shift` bits up. */
#define HALF_ADD(shift) fma_bf16(b >> (shift), BF16_ONE, a >> (shift))
#define HALF_SUB(shift) fma_bf16(b >> (shift), BF16_MINUS_ONE, a >> (shift))
#define HALF_MUL(shift) fma_bf16(a >> (shift), b >> (shift), BF16_SIGN)
#define HALF_FMA(shift) fma_bf16(a >> (shift), b >> (shift), c >> (shift))
#define HALF_MIN(shift) min_bf16(a >> (shift), b >> (shift))
#define HALF_MAX(shift) max_bf16(a >> (shift), b >> (shift))
#define HALF_NEG(shift) ((u16)(a >> (shift)) ^ (u32)BF16_SIGN)
#define HALF_ABS(shift) ((u16)(a >> (shift)) & ~(u32)BF16_SIGN)

#define BF16(X, name, B, C, HALF)                                                                  \
    X(name##_single, #name ".bf16", b16, b32, B, C, none, HALF(0))                                 \
    X(name##_pair, #name ".bf16x2", b32, b32, B, C, none, HALF(16) << 16 | HALF(0))

#define ARITHMETIC(X, T)                                                                           \
    BINARY(X, add, "add", T, a + b)                                                                \
    BINARY(X, subtract, "sub", T, a - b)                                                           \
    BINARY(X, multiply, "mul", T, (a) * (b))                                                       \
    BINARY(X, divide, "div", T, a / b)                                                             \
    TERNARY(X, fused, "fma", T, fma(a, b, c))                                                      \
    BINARY(X, minimum, "min", T, LESSER(a, b))                                                     \
    BINARY(X, maximum, "max", T, GREATER(a, b))                                                    \
    BINARY(X, copy_sign, "copysign", T, copysign(b, a))                                            \
    UNARY(X, negate, "neg", T, -a)                                                                 \
    UNARY(X, absolute, "abs", T, fabs(a))                                                          \
    UNARY(X, reciprocal, "rcp", T, 1 / a)                                                          \
    UNARY(X, root, "sqrt", T, sqrt(a))                                                             \
    UNARY(X, reciprocal_root, "rsqrt", T, 1 / sqrt(a))                                             \
    ORDERINGS(X, T)                                                                                \
    COMPARISON(X, ne, T, islessgreater(a, b))                                                      \
    COMPARISON(X, equ, T, !islessgreater(a, b))                                                    \
    COMPARISON(X, neu, T, a != b)                                                                  \
    COMPARISON(X, ltu, T, !(a >= b))                                                               \
    COMPARISON(X, leu, T, !(a > b))                                                                \
    COMPARISON(X, gtu, T, !(a <= b))                                                               \
    COMPARISON(X, geu, T, !(a < b))                                                                \
    COMPARISON(X, num, T, !isunordered(a, b))                                                      \
    COMPARISON(X, nan, T, isunordered(a, b))                                                       \
    X(finite_##T, "testp.finite." #T, pred, T, none, none, none, isfinite(a) != 0)

#define OPERATIONS(X)                                                                              \
    ARITHMETIC(X, f32)                                                                             \
    ARITHMETIC(X, f64)                                                                             \
    BINARY(X, minimum_or_nan, "min.NaN", f32, isunordered(a, b) ? NAN : LESSER(a, b))              \
    BINARY(X, maximum_or_nan, "max.NaN", f32, isunordered(a, b) ? NAN : GREATER(a, b))             \
    UNARY(X, power_of_two, "ex2", f32, exp2(a))                                                    \
    UNARY(X, logarithm, "lg2", f32, log2(a))                                                       \
    UNARY(X, sine, "sin", f32, sin(a))                                                             \
    UNARY(X, cosine, "cos", f32, cos(a))                                                           \
    UNARY(X, hyperbolic_tangent, "tanh", f32, tanh(a))                                             \
    BF16(X, add, b32, none, HALF_ADD)                                                              \
    BF16(X, sub, b32, none, HALF_SUB)                                                              \
    BF16(X, mul, b32, none, HALF_MUL)                                                              \
    BF16(X, fma, b32, b32, HALF_FMA)                                                               \
    BF16(X, min, b32, none, HALF_MIN)                                                              \
    BF16(X, max, b32, none, HALF_MAX)                                                              \
    BF16(X, neg, none, none, HALF_NEG)                                                             \
    BF16(X, abs, none, none, HALF_ABS)

OPERATIONS(LANEWISE_FUNCTION)

const lanewise_operation float_operations[] = {OPERATIONS(LANEWISE_ENTRY){0}};
