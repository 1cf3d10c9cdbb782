// Runs expression code on numbers, or on intervals by trying their corners.
#include "base/arith.h"
#include "base/error.h"
#include "registry/expression.h"

// In lowest terms. `bottom` is positive and `top` is never INT64_MIN, so negation is safe.
typedef struct ratio {
    int64_t top, bottom;
} ratio;

static ratio whole(int64_t value) { return (ratio){value, 1}; }
static TSW_OUT_OF_LINE ratio negated(ratio a) { return (ratio){-a.top, a.bottom}; }
static TSW_OUT_OF_LINE int64_t floor_of(ratio a) {
    return a.top / a.bottom - (a.top % a.bottom < 0);
}
static int64_t ceil_of(ratio a) { return -floor_of(negated(a)); }

static TSW_OUT_OF_LINE int64_t remainder_of(ratio a) {
    int64_t rest = a.top % a.bottom;
    return rest < 0 ? rest + a.bottom : rest;
}

// Compares by continued fractions, which cannot overflow.
static bool less(ratio a, ratio b) {
    while (floor_of(a) == floor_of(b)) {
        int64_t rest_a = remainder_of(a), rest_b = remainder_of(b);
        if (!rest_a || !rest_b) return rest_a < rest_b;
        ratio flipped_a = {a.bottom, rest_a};
        a = (ratio){b.bottom, rest_b};
        b = flipped_a;
    }
    return floor_of(a) < floor_of(b);
}

static bool reduce(int64_t top, int64_t bottom, ratio *out) {
    if (top == INT64_MIN) return false;
    if (bottom != 1) {
        int64_t common = (int64_t)tsw_gcd((uint64_t)(top < 0 ? -top : top), (uint64_t)bottom);
        top /= common;
        bottom /= common;
    }
    *out = (ratio){top, bottom};
    return true;
}

static ratio apply_unary(tsw_opcode opcode, ratio a) {
    switch (opcode) {
    case TSW_CODE_NEGATE: return negated(a);
    case TSW_CODE_ABS: return a.top < 0 ? negated(a) : a;
    case TSW_CODE_FLOOR: return whole(floor_of(a));
    case TSW_CODE_CEIL: return whole(ceil_of(a));
    case TSW_CODE_TRUNC: return whole(a.top / a.bottom);
    default: { // Halves go to the even neighbour, as in Python.
        int64_t below = floor_of(a), rest = remainder_of(a), ahead = a.bottom - rest;
        return whole(below + (rest > ahead || (rest == ahead && below % 2)));
    }
    }
}

// False on overflow, division by zero or a fractional exponent.
static bool apply(tsw_opcode opcode, ratio a, ratio b, ratio *out) {
    int64_t top, other, bottom;
    ratio part;
    switch (opcode) {
    case TSW_CODE_ADD:
        return tsw_multiply(a.top, b.bottom, &top) && tsw_multiply(b.top, a.bottom, &other) &&
               TSW_ADD(top, other, &top) && tsw_multiply(a.bottom, b.bottom, &bottom) &&
               reduce(top, bottom, out);
    case TSW_CODE_SUBTRACT: return apply(TSW_CODE_ADD, a, negated(b), out);
    case TSW_CODE_MULTIPLY:
        return tsw_multiply(a.top, b.top, &top) && tsw_multiply(a.bottom, b.bottom, &bottom) &&
               reduce(top, bottom, out);
    case TSW_CODE_DIVIDE:
        part = b.top < 0 ? (ratio){-b.bottom, -b.top} : (ratio){b.bottom, b.top};
        return b.top && apply(TSW_CODE_MULTIPLY, a, part, out);
    case TSW_CODE_MODULO:
        return apply(TSW_CODE_DIVIDE, a, b, &part) &&
               apply(TSW_CODE_MULTIPLY, whole(floor_of(part)), b, &part) &&
               apply(TSW_CODE_SUBTRACT, a, part, out);
    case TSW_CODE_POWER:
        if (b.bottom != 1 || (b.top < 0 && !apply(TSW_CODE_DIVIDE, whole(1), a, &a))) return false;
        *out = whole(1);
        for (int64_t rest = b.top < 0 ? -b.top : b.top; rest; rest /= 2) {
            if (rest % 2 && !apply(TSW_CODE_MULTIPLY, *out, a, out)) return false;
            if (rest > 1 && !apply(TSW_CODE_MULTIPLY, a, a, &a)) return false;
        }
        return true;
    default: *out = less(a, b) == (opcode == TSW_CODE_MIN) ? a : b; return true;
    }
}

tsw_status tsw_symbol_check(const tsw_symbol *symbol, int64_t value, tsw_error *error) {
    if (value >= symbol->min && value <= symbol->max) return TSW_OK;
    bool low = value < symbol->min;
    return TSW_FAIL(error, TSW_ERR_MISMATCH, "%s = %lld is %s of %lld", symbol->name,
                    (long long)value, low ? "below its minimum" : "above its maximum",
                    (long long)(low ? symbol->min : symbol->max));
}

tsw_status tsw_expression_evaluate(tsw_expression expression, const tsw_symbol *symbols,
                                   const int64_t *values, int64_t *out_extent, tsw_error *error) {
    // The top of the stack stays in `last`.
    ratio stack[TSW_EXPRESSION_MAX_DEPTH], last = whole(0);
    size_t depth = 0;
    for (size_t i = 0; i < expression.length; i++) {
        tsw_instruction step = expression.code[i];
        if (step.opcode == TSW_CODE_SYMBOL) {
            const tsw_symbol *symbol = &symbols[step.operand];
            step.operand = values ? values[step.operand] : TSW_UNSET;
            if (step.operand == TSW_UNSET)
                return TSW_FAIL(error, TSW_ERR_NOT_FOUND, "%s has no value", symbol->name);
            TSW_TRY(tsw_symbol_check(symbol, step.operand, error));
        }
        if (step.opcode <= TSW_CODE_SYMBOL) {
            stack[depth++] = last;
            last = whole(step.operand);
        } else if (step.opcode < TSW_CODE_ADD) {
            last = apply_unary(step.opcode, last);
        } else if (!depth || !apply(step.opcode, stack[--depth], last, &last)) {
            return TSW_FAIL(error, TSW_ERR_MISMATCH,
                            "it overflows, divides by zero or has a fractional exponent");
        }
    }
    if (last.bottom != 1)
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "it comes to %lld/%lld, not a whole number",
                        (long long)last.top, (long long)last.bottom);
    if (last.top < 0)
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "it comes to %lld, which is negative",
                        (long long)last.top);
    *out_extent = last.top;
    return TSW_OK;
}

// Holds every value that a successful evaluation can reach, so nothing lies beyond INT64_MAX.
typedef struct interval {
    ratio low, high;
    bool whole; // Only whole numbers occur.
} interval;

static const interval everything = {{-INT64_MAX, 1}, {INT64_MAX, 1}, false};

static bool has_zero(interval a) { return a.low.top <= 0 && a.high.top >= 0; }

static TSW_OUT_OF_LINE void widen(interval *a, ratio value) {
    if (less(value, a->low)) a->low = value;
    if (less(a->high, value)) a->high = value;
}

// Widens by a corner that overflowed, from an estimate with room for its rounding errors.
static void widen_roughly(interval *out, tsw_opcode opcode, ratio a, ratio b) {
    double x = (double)a.top / (double)a.bottom, y = (double)b.top / (double)b.bottom;
    double value = opcode == TSW_CODE_ADD        ? x + y
                   : opcode == TSW_CODE_SUBTRACT ? x - y
                   : opcode == TSW_CODE_MULTIPLY ? x * y
                                                 : x / y;
    double scale = opcode > TSW_CODE_SUBTRACT ? value : TSW_MAX(x, -x) + TSW_MAX(y, -y);
    double slack = TSW_MAX(scale, -scale) * 1e-12 + 1;
    for (int side = -1; side <= 1; side += 2) {
        double end = value + side * slack;
        widen(out, whole(end >= 0x1p63 ? INT64_MAX : end <= -0x1p63 ? -INT64_MAX : (int64_t)end));
    }
}

// For operations that move one way in each operand while the other is held.
static interval corners(tsw_opcode opcode, interval a, interval b) {
    interval out = {everything.high, everything.low, a.whole && b.whole};
    for (int i = 0; i < 4; i++) {
        ratio x = i & 1 ? a.high : a.low, y = i & 2 ? b.high : b.low, value;
        if (apply(opcode, x, y, &value))
            widen(&out, value);
        else if (opcode != TSW_CODE_POWER)
            widen_roughly(&out, opcode, x, y);
        else if (x.bottom == 1 && x.top > 0)
            widen(&out, everything.high);
        else
            return everything;
    }
    return out;
}

static interval modulo_bounds(interval a, interval b) {
    ratio first, last;
    interval out = {whole(0), whole(0), a.whole && b.whole};
    // Within one period it rises with the dividend.
    if (!less(b.low, b.high) && apply(TSW_CODE_DIVIDE, a.low, b.low, &first) &&
        apply(TSW_CODE_DIVIDE, a.high, b.low, &last) && floor_of(first) == floor_of(last) &&
        apply(TSW_CODE_MODULO, a.low, b.low, &first) &&
        apply(TSW_CODE_MODULO, a.high, b.low, &last))
        return (interval){first, last, out.whole};
    if (b.high.top > 0) out.high = out.whole ? whole(ceil_of(b.high) - 1) : b.high;
    if (b.low.top < 0) out.low = b.low;
    return out;
}

static interval binary_bounds(tsw_opcode opcode, interval a, interval b) {
    if (opcode == TSW_CODE_MODULO) return modulo_bounds(a, b);
    if (opcode == TSW_CODE_DIVIDE && has_zero(b)) return everything;
    if (opcode == TSW_CODE_POWER &&
        (!b.whole || b.low.top < 0 || (less(b.low, b.high) && a.low.top <= 0)))
        return everything;
    interval out = corners(opcode, a, b);
    if (opcode == TSW_CODE_POWER && has_zero(a)) widen(&out, whole(0));
    if (opcode == TSW_CODE_DIVIDE) out.whole = false;
    return out;
}

static interval unary_bounds(tsw_opcode opcode, interval a) {
    ratio low = apply_unary(opcode, a.low);
    interval out = {low, low, a.whole || opcode >= TSW_CODE_FLOOR};
    widen(&out, apply_unary(opcode, a.high));
    if (opcode == TSW_CODE_ABS && has_zero(a)) widen(&out, whole(0));
    return out;
}

tsw_range tsw_expression_bounds(tsw_expression expression, const int64_t *lows,
                                const int64_t *highs) {
    interval stack[TSW_EXPRESSION_MAX_DEPTH], last = everything;
    size_t depth = 0;
    for (size_t i = 0; i < expression.length; i++) {
        int64_t operand = expression.code[i].operand;
        tsw_opcode opcode = expression.code[i].opcode;
        if (opcode <= TSW_CODE_SYMBOL) {
            stack[depth++] = last;
            last = opcode == TSW_CODE_NUMBER
                       ? (interval){whole(operand), whole(operand), true}
                       : (interval){whole(lows[operand]), whole(highs[operand]), true};
        } else if (opcode < TSW_CODE_ADD) {
            last = unary_bounds(opcode, last);
        } else if (depth) {
            last = binary_bounds(opcode, stack[--depth], last);
        }
    }
    return (tsw_range){TSW_MAX(ceil_of(last.low), 0), floor_of(last.high)};
}
