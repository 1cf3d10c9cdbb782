// Arithmetic on elements, as ONNX Runtime does it. Floats are followed only where the result is
// certain: in float32, and in 16 bits for as long as no rounding is needed.
#include <float.h>
#include <math.h>
#include <string.h>

#include "graph/edit/shapes/elements.h"

static bool is_half(tsw_dtype dtype) { return dtype == TSW_F16 || dtype == TSW_BF16; }

static bool is_followed(tsw_dtype dtype) {
    return dtype == TSW_I64 || dtype == TSW_I32 || dtype == TSW_U8 || dtype == TSW_I8 ||
           dtype == TSW_BOOL || dtype == TSW_F32 || is_half(dtype);
}

ir_sym tsw_element_of_bytes(ir_symbols *symbols, tsw_dtype dtype, const void *bytes, uint64_t at) {
    if (!is_followed(dtype)) return SYM_UNKNOWN;
    size_t width = tsw_dtype_bits(dtype) / 8;
    int64_t item = 0;
    memcpy(&item, (const char *)bytes + at * width, width);
    if (dtype == TSW_I64) return tsw_sym_number(symbols, item);
    double number = tsw_dtype_read(dtype, &item, 0);
    return tsw_dtype_is_real(dtype)
               ? tsw_sym_real(symbols, (float)number)
               : tsw_sym_number(symbols, dtype == TSW_BOOL ? item != 0 : (int64_t)number);
}

ir_sym tsw_element_choose(ir_symbols *symbols, ir_sym condition, ir_sym a, ir_sym b) {
    if (condition == SYM_ONE || a == b) return a;
    if (condition == SYM_ZERO) return b;
    return tsw_sym_add(symbols, b, tsw_sym_mul(symbols, condition, tsw_sym_sub(symbols, a, b)));
}

// `a`, if the type holds it as it is.
static ir_sym fitted(const shaped_node *n, tsw_dtype dtype, ir_sym a) {
    float real;
    if (dtype == TSW_I64 || dtype == TSW_F32 || dtype == TSW_BOOL) return a;
    if (is_half(dtype)) {
        if (!tsw_sym_is_real(n->symbols, a, &real)) return SYM_UNKNOWN;
        int exponent;
        float digits = ldexpf(frexpf(real, &exponent), dtype == TSW_F16 ? 11 : 8);
        bool in_range = dtype == TSW_BF16 ? exponent > -126 : exponent > -14 && exponent <= 16;
        return isinf(real) || (in_range && digits == floorf(digits)) ? a : SYM_UNKNOWN;
    }
    int64_t most = dtype == TSW_I32 ? INT32_MAX : dtype == TSW_I8 ? INT8_MAX : UINT8_MAX;
    ir_sym least = tsw_sym_number(n->symbols, dtype == TSW_U8 ? 0 : -most - 1);
    return tsw_shapes_at_least(n->shapes, n->id, a, least) &&
                   tsw_shapes_at_least(n->shapes, n->id, tsw_sym_number(n->symbols, most), a)
               ? a
               : SYM_UNKNOWN;
}

static ir_sym at_least(ir_symbols *s, ir_sym a, ir_sym b) {
    return tsw_sym_apply(s, SYM_HOLDS, tsw_sym_sub(s, a, b), SYM_ZERO);
}

static ir_sym negated(ir_symbols *s, ir_sym truth) { return tsw_sym_affine(s, truth, -1, 1); }

static ir_sym on_integers(const shaped_node *n, ir_opcode code, ir_sym a, ir_sym b) {
    ir_symbols *s = n->symbols;
    switch (code) {
    case OP_Add:
    case OP_Sum: return tsw_sym_add(s, a, b);
    case OP_Sub: return tsw_sym_sub(s, a, b);
    case OP_And:
    case OP_Mul: return tsw_sym_mul(s, a, b);
    case OP_Div: return tsw_sym_apply(s, SYM_QUOTIENT, a, b);
    case OP_Mod: {
        sym_function rounding = tsw_node_int(n, "fmod", 0) ? SYM_QUOTIENT : SYM_FLOOR;
        return tsw_sym_sub(s, a, tsw_sym_mul(s, b, tsw_sym_apply(s, rounding, a, b)));
    }
    case OP_Min: return tsw_sym_apply(s, SYM_MIN, a, b);
    case OP_Max: return tsw_sym_max(s, a, b);
    case OP_Neg: return tsw_sym_affine(s, a, -1, 0);
    case OP_Abs: return tsw_sym_max(s, a, tsw_sym_affine(s, a, -1, 0));
    case OP_Relu: return tsw_sym_max(s, a, SYM_ZERO);
    case OP_Not: return negated(s, a);
    case OP_Or: return negated(s, tsw_sym_mul(s, negated(s, a), negated(s, b)));
    case OP_Equal: return tsw_sym_mul(s, at_least(s, a, b), at_least(s, b, a));
    case OP_GreaterOrEqual: return at_least(s, a, b);
    case OP_LessOrEqual: return at_least(s, b, a);
    case OP_Less: return negated(s, at_least(s, a, b));
    case OP_Greater: return negated(s, at_least(s, b, a));
    default: return SYM_UNKNOWN;
    }
}

// Exporters clear part of a mask by multiplying it with zero. Formulas, which are read under
// facts, do not follow the sign of that zero.
static bool is_finite_mask(ir_symbols *s, ir_sym a) {
    int64_t bits[2];
    float x, y;
    return s->fact_count && tsw_sym_is_either(s, a, bits) &&
           tsw_sym_is_real(s, tsw_sym_number(s, bits[0]), &x) &&
           tsw_sym_is_real(s, tsw_sym_number(s, bits[1]), &y) && isfinite(x) && isfinite(y);
}

static ir_sym on_reals(ir_symbols *s, ir_opcode code, ir_sym a, ir_sym b) {
    ir_sym minus_one = tsw_sym_real(s, -1);
    switch (code) {
    case OP_Add: return tsw_sym_apply(s, SYM_REAL_ADD, a, b);
    case OP_Sub:
        // Floats that are not negative are in the order of their bits, so this one is finite.
        if (a == b && tsw_sym_at_least(s, a, SYM_ZERO) &&
            tsw_sym_at_least(s, tsw_sym_real(s, FLT_MAX), a))
            return SYM_ZERO;
        return tsw_sym_apply(s, SYM_REAL_ADD, a, on_reals(s, OP_Neg, b, SYM_ZERO));
    case OP_Mul:
        if (b == SYM_ZERO && is_finite_mask(s, a)) return SYM_ZERO;
        return tsw_sym_apply(s, SYM_REAL_MUL, a, b);
    case OP_Div: return tsw_sym_apply(s, SYM_REAL_DIV, a, b);
    case OP_Neg: return tsw_sym_apply(s, SYM_REAL_MUL, a, minus_one);
    case OP_Floor: return tsw_sym_apply(s, SYM_REAL_FLOOR, a, SYM_ZERO);
    case OP_Ceil:
        return on_reals(s, OP_Neg, on_reals(s, OP_Floor, on_reals(s, OP_Neg, a, b), b), b);
    default: break;
    }
    float x, y;
    if (!tsw_sym_is_real(s, a, &x) || !tsw_sym_is_real(s, b, &y) || isnan(x) || isnan(y))
        return SYM_UNKNOWN;
    switch (code) {
    case OP_IsNaN: return SYM_ZERO;
    case OP_Min: return x < y ? a : b;
    case OP_Max: return x > y ? a : b;
    case OP_Equal: return tsw_sym_number(s, x == y);
    case OP_Less: return tsw_sym_number(s, x < y);
    case OP_Greater: return tsw_sym_number(s, x > y);
    case OP_Pow:
    case OP_Sqrt: { // Only an exact root is the same in every library.
        float root = floorf(sqrtf(x));
        bool exact = x < 0x1p24F && root * root == x && (code == OP_Sqrt || y == 0.5F);
        return exact ? tsw_sym_real(s, root) : SYM_UNKNOWN;
    }
    default: return SYM_UNKNOWN;
    }
}

ir_sym tsw_element_arithmetic(const shaped_node *n, ir_opcode code, tsw_dtype dtype, ir_sym a,
                              ir_sym b) {
    if (!is_followed(dtype)) return SYM_UNKNOWN;
    ir_sym result =
        tsw_dtype_is_real(dtype) ? on_reals(n->symbols, code, a, b) : on_integers(n, code, a, b);
    return tsw_operator_get(code)->dtype == TSW_BOOL ? result : fitted(n, dtype, result);
}

ir_sym tsw_element_cast(const shaped_node *n, tsw_dtype from, tsw_dtype to, ir_sym a) {
    ir_symbols *s = n->symbols;
    if (!is_followed(from) || !is_followed(to)) return SYM_UNKNOWN;
    if (from == to) return a;
    if (to == TSW_BOOL) return negated(s, tsw_element_arithmetic(n, OP_Equal, from, a, SYM_ZERO));
    if (from == TSW_BOOL && tsw_dtype_is_real(to))
        return tsw_element_choose(s, a, tsw_sym_real(s, 1), SYM_ZERO);
    if (tsw_dtype_is_real(from) != tsw_dtype_is_real(to))
        a = tsw_sym_apply(s, tsw_dtype_is_real(to) ? SYM_TO_REAL : SYM_TO_INTEGER, a, SYM_ZERO);
    return fitted(n, to, a);
}
