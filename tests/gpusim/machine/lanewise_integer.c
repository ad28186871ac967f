/* Integer, bit and predicate operations. Signed overflow wraps: this is built with -fwrapv. */
#include "machine/lanewise_table.h"

typedef __int128 s128;
typedef unsigned __int128 u128;

static inline u64 low_bits(u32 count) {
    return count >= 64 ? UINT64_MAX : ((u64)1 << count) - 1;
}

/* Bits past the top of `value` repeat its sign if `is_signed`, as do those past the field. */
static inline u64 extract_field(u64 value, u32 start, u32 length, u32 width, bool is_signed) {
    start &= 0xff;
    length &= 0xff;
    u32 inside = start < width ? MIN(length, width - start) : 0;
    bool negative = is_signed && length > 0 && (value >> MIN(start + length - 1, width - 1) & 1);
    u64 field = inside ? value >> start & low_bits(inside) : 0;
    return negative ? field | ~low_bits(inside) : field;
}

static inline u64 insert_field(u64 field, u64 value, u32 start, u32 length) {
    start &= 0xff;
    if (start >= 64) {
        return value;
    }
    u64 mask = low_bits(length & 0xff) << start;
    return (value & ~mask) | (field << start & mask);
}

static inline u64 reverse_bits(u64 value, u32 width) {
    u64 reversed = 0;
    for (u32 bit = 0; bit < width; bit++) {
        reversed = reversed << 1 | (value >> bit & 1);
    }
    return reversed;
}

/* -1 for zero. */
static inline int top_bit(u64 value) {
    return value ? 63 - __builtin_clzll(value) : -1;
}

/* Each nibble of `selectors` picks one of eight bytes, or with its high bit that byte's sign. */
static inline u32 permute_bytes(u32 low, u32 high, u32 selectors) {
    u32 result = 0;
    for (u32 i = 0; i < 4; i++) {
        u32 selector = selectors >> 4 * i;
        u32 byte = (selector & 4 ? high : low) >> 8 * (selector & 3) & 0xff;
        result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return result;
}

static inline u32 apply_truth_table(u32 a, u32 b, u32 c, u32 table) {
    u32 result = 0;
    for (u32 row = 0; row < 8; row++) {
        u32 matches = (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
        result |= table >> row & 1 ? matches : 0;
    }
    return result;
}

static inline u64 joined(u32 low, u32 high) {
    return (u64)high << 32 | low;
}

#define NEGATES(T, divisor) (IS_SIGNED(T) && (divisor) == (T)(-1))

/* W is twice as wide as T. Division by zero has no defined result, and gives poison. */
#define ARITHMETIC(X, T, W)                                                                        \
    BINARY(X, add, "add", T, a + b)                                                                \
    BINARY(X, subtract, "sub", T, a - b)                                                           \
    BINARY(X, multiply, "mul.lo", T, (a) * (b))                                                    \
    BINARY(X, multiply_high, "mul.hi", T, (W)(a) * (b) >> BITS(T))                                 \
    TERNARY(X, multiply_add, "mad.lo", T, (a) * (b) + c)                                           \
    BINARY(X, divide, "div", T, b == 0 ? (T)(-1) : NEGATES(T, b) ? -a : a / b)                     \
    BINARY(X, remainder, "rem", T, b == 0 ? (T)(-1) : NEGATES(T, b) ? 0 : a % b)                   \
    BINARY(X, minimum, "min", T, MIN(a, b))                                                        \
    BINARY(X, maximum, "max", T, MAX(a, b))                                                        \
    ORDERINGS(X, T)                                                                                \
    COMPARISON(X, ne, T, a != b)

#define WIDENING(X, T, W)                                                                          \
    X(multiply_wide_##T, "mul.wide." #T, W, T, T, none, none, (W)(a) * (b))                        \
    X(multiply_add_wide_##T, "mad.wide." #T, W, T, T, W, none, (W)(a) * (b) + c)

#define SIGNED(X, T)                                                                               \
    UNARY(X, negate, "neg", T, -a)                                                                 \
    UNARY(X, absolute, "abs", T, a < 0 ? -a : a)                                                   \
    X(shift_right_##T, "shr." #T, T, T, u32, none, none, a >> MIN(b, (u32)BITS(T) - 1))

#define LOGICAL_SHIFT(X, T)                                                                        \
    X(shift_right_##T, "shr." #T, T, T, u32, none, none, b < BITS(T) ? a >> b : 0)

#define LOGIC(X, T)                                                                                \
    UNARY(X, move, "mov", T, a)                                                                    \
    BINARY(X, both, "and", T, (a) & (b))                                                           \
    BINARY(X, either, "or", T, a | b)                                                              \
    BINARY(X, differ, "xor", T, a ^ b)

#define BITWISE(X, T)                                                                              \
    LOGIC(X, T)                                                                                    \
    LOGICAL_SHIFT(X, T)                                                                            \
    UNARY(X, invert, "not", T, ~a)                                                                 \
    COMPARISON(X, eq, T, a == b)                                                                   \
    COMPARISON(X, ne, T, a != b)                                                                   \
    X(shift_left_##T, "shl." #T, T, T, u32, none, none, b < BITS(T) ? a << b : 0)                  \
    X(select_##T, "selp." #T, T, T, T, pred, none, c & 1 ? a : b)

#define EXTRACTION(X, T)                                                                           \
    X(extract_##T, "bfe." #T, T, T, u32, u32, none, extract_field(a, b, c, BITS(T), IS_SIGNED(T)))

/* B and U are the bit type and the unsigned type of one width. */
#define BIT_FIELDS(X, B, U)                                                                        \
    UNARY(X, reverse, "brev", B, reverse_bits(a, BITS(B)))                                         \
    X(insert_##B, "bfi." #B, B, B, B, u32, u32, insert_field(a, b, c, d))                          \
    X(population_##B, "popc." #B, u32, B, none, none, none, __builtin_popcountll(a))               \
    X(leading_zeros_##B, "clz." #B, u32, B, none, none, none, (int)BITS(B) - 1 - top_bit(a))       \
    X(find_##U, "bfind." #U, u32, U, none, none, none, top_bit(a))                                 \
    X(find_shift_##U, "bfind.shiftamt." #U, u32, U, none, none, none,                              \
      a ? (int)BITS(U) - 1 - top_bit(a) : -1)

/* "pack", "low" and "high" are what a mov with a vector operand becomes. */
#define HALVES(X, T, H)                                                                            \
    X(pack_##T, "pack." #T, T, H, H, none, none, (T)b << BITS(H) | a)                              \
    X(low_##T, "low." #T, H, T, none, none, none, a)                                               \
    X(high_##T, "high." #T, H, T, none, none, none, a >> BITS(H))

#define OPERATIONS(X)                                                                              \
    ARITHMETIC(X, s32, s64)                                                                        \
    ARITHMETIC(X, s64, s128)                                                                       \
    ARITHMETIC(X, u32, u64)                                                                        \
    ARITHMETIC(X, u64, u128)                                                                       \
    ARITHMETIC(X, s16, s32)                                                                        \
    ARITHMETIC(X, u16, u32)                                                                        \
    WIDENING(X, s16, s32)                                                                          \
    WIDENING(X, u16, u32)                                                                          \
    WIDENING(X, s32, s64)                                                                          \
    WIDENING(X, u32, u64)                                                                          \
    SIGNED(X, s16)                                                                                 \
    SIGNED(X, s32)                                                                                 \
    SIGNED(X, s64)                                                                                 \
    LOGICAL_SHIFT(X, u16)                                                                          \
    LOGICAL_SHIFT(X, u32)                                                                          \
    LOGICAL_SHIFT(X, u64)                                                                          \
    BITWISE(X, b16)                                                                                \
    BITWISE(X, b32)                                                                                \
    BITWISE(X, b64)                                                                                \
    LOGIC(X, pred)                                                                                 \
    UNARY(X, invert, "not", pred, ~a & 1)                                                          \
    EXTRACTION(X, s32)                                                                             \
    EXTRACTION(X, u32)                                                                             \
    EXTRACTION(X, s64)                                                                             \
    EXTRACTION(X, u64)                                                                             \
    BIT_FIELDS(X, b32, u32)                                                                        \
    BIT_FIELDS(X, b64, u64)                                                                        \
    HALVES(X, b32, b16)                                                                            \
    HALVES(X, b64, b32)                                                                            \
    TERNARY(X, permute, "prmt", b32, permute_bytes(a, b, c))                                       \
    TERNARY(X, funnel_left, "shf.l.wrap", b32, joined(a, b) << (c & 31) >> 32)                     \
    TERNARY(X, funnel_right, "shf.r.wrap", b32, joined(a, b) >> (c & 31))                          \
    TERNARY(X, funnel_left_clamped, "shf.l.clamp", b32, joined(a, b) << MIN(c, 32) >> 32)          \
    TERNARY(X, funnel_right_clamped, "shf.r.clamp", b32, joined(a, b) >> MIN(c, 32))               \
    BINARY(X, bit_mask, "bmsk.clamp", b32, a < 32 ? low_bits(b) << a : 0)                          \
    X(truth_table, "lop3.b32", b32, b32, b32, b32, b32, apply_truth_table(a, b, c, d))

OPERATIONS(LANEWISE_FUNCTION)

const lanewise_operation integer_operations[] = {OPERATIONS(LANEWISE_ENTRY){0}};
