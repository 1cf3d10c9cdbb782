// The functions that atoms stand for: their values, their limits, and when they simplify.
#include <math.h>
#include <string.h>

#include "graph/edit/axes/window.h"
#include "graph/edit/shapes/terms.h"

static const sym_limits no_limits = {INT64_MIN, INT64_MAX};

static float real_of(int64_t number) {
    uint32_t bits = (uint32_t)number;
    float real;
    memcpy(&real, &bits, sizeof real);
    return real;
}

static int64_t bits_of(float real) {
    uint32_t bits;
    memcpy(&bits, &real, sizeof bits);
    return bits;
}

ir_sym tsw_sym_real(ir_symbols *symbols, float real) {
    return tsw_sym_number(symbols, bits_of(real));
}

bool tsw_sym_is_real(const ir_symbols *symbols, ir_sym a, float *out_real) {
    int64_t number;
    if (!tsw_sym_is_number(symbols, a, &number)) return false;
    *out_real = real_of(number);
    return true;
}

static int64_t compute(sym_function function, int64_t a, int64_t b) {
    if (a == SYM_NO_VALUE || b == SYM_NO_VALUE) return SYM_NO_VALUE;
    switch (function) {
    case SYM_FLOOR: return b ? tsw_floor_divide(a, b) : SYM_NO_VALUE;
    case SYM_QUOTIENT: return b ? a / b : SYM_NO_VALUE;
    case SYM_MIN: return TSW_MIN(a, b);
    case SYM_BROADCAST: return a == 1 ? b : a;
    case SYM_HOLDS: return a >= 0;
    case SYM_TO_REAL: return bits_of((float)a);
    case SYM_TO_INTEGER: return fabsf(real_of(a)) < 0x1p62F ? (int64_t)real_of(a) : SYM_NO_VALUE;
    case SYM_REAL_ADD: return bits_of(real_of(a) + real_of(b));
    case SYM_REAL_MUL: return bits_of(real_of(a) * real_of(b));
    case SYM_REAL_DIV: return bits_of(real_of(a) / real_of(b));
    case SYM_REAL_FLOOR: return bits_of(floorf(real_of(a)));
    default: return SYM_NO_VALUE;
    }
}

static sym_limits limits_of_division(const ir_symbols *symbols, sym_function function, ir_sym a,
                                     ir_sym b) {
    sym_limits x = tsw_sym_limits(symbols, a), y = tsw_sym_limits(symbols, b), result = no_limits;
    if (y.least < 1) return result;
    if (x.least != INT64_MIN)
        result.least = x.least >= 0 ? x.least / y.most : compute(function, x.least, y.least);
    if (x.most != INT64_MAX) result.most = x.most >= 0 ? x.most / y.least : 0;
    return result;
}

// Takes the whole multiples of `divisor` out, so that an extent has one form however many strides
// led to it: floor((floor(x / c) + k) / d) is floor((x + k * c) / (c * d)).
static ir_sym floor_by_number(ir_symbols *symbols, ir_sym a, int64_t divisor, bool merge) {
    sym_sum whole = {0}, rest = {0};
    uint64_t common = (uint64_t)divisor;
    for (uint32_t i = 0; i < symbols->entries.items[a].term_count; i++) {
        sym_term term = tsw_sym_terms(symbols, a)[i], part = term;
        part.coefficient = tsw_floor_divide(term.coefficient, divisor);
        term.coefficient %= divisor;
        if (term.coefficient < 0) term.coefficient += divisor;
        tsw_sum_add_term(&whole, part);
        tsw_sum_add_term(&rest, term);
        if (term.factors[0]) common = tsw_gcd(common, (uint64_t)term.coefficient);
    }
    sym_sum reduced = {0};
    for (uint32_t i = 0; i < rest.count; i++) {
        rest.terms[i].coefficient /= (int64_t)common;
        tsw_sum_add_term(&reduced, rest.terms[i]);
    }
    divisor /= (int64_t)common;
    ir_sym result = tsw_sum_store(symbols, &reduced), by = tsw_sym_number(symbols, divisor);
    if (!result || !by) return SYM_UNKNOWN;
    if (reduced.count) {
        const sym_term *last = &reduced.terms[reduced.count - 1];
        sym_entry inner = symbols->entries.items[last->factors[0]];
        bool alone = last->coefficient == 1 && !last->factors[1] &&
                     (reduced.count == 1 || (reduced.count == 2 && !reduced.terms[0].factors[0]));
        int64_t step, both;
        sym_limits limits = limits_of_division(symbols, SYM_FLOOR, result, by);
        if (limits.least == limits.most) {
            result = tsw_sym_number(symbols, limits.least);
        } else if (merge && alone && inner.function == SYM_FLOOR &&
                   tsw_sym_is_number(symbols, inner.b, &step) && step > 0 &&
                   TSW_MUL(step, divisor, &both)) {
            int64_t offset = reduced.count == 2 ? reduced.terms[0].coefficient * step : 0;
            result = tsw_sym_affine(symbols, inner.a, 1, offset);
            if (result) result = floor_by_number(symbols, result, both, false);
        } else {
            result = tsw_sym_atom(symbols, SYM_FLOOR, result, by, limits);
        }
    }
    tsw_sum_add(symbols, &whole, result, 1);
    return tsw_sum_store(symbols, &whole);
}

static ir_sym division(ir_symbols *symbols, sym_function function, ir_sym a, ir_sym b) {
    ir_sym exact = tsw_sym_divide(symbols, a, b);
    if (exact) return exact;
    if (tsw_sym_at_least(symbols, a, SYM_ZERO) && tsw_sym_at_least(symbols, b, SYM_ONE)) {
        ir_sym whole = tsw_sym_long_divide(symbols, a, b, false);
        ir_sym rest = tsw_sym_sub(symbols, a, tsw_sym_mul(symbols, whole, b));
        if (tsw_sym_at_least(symbols, rest, SYM_ZERO) &&
            tsw_sym_at_least(symbols, b, tsw_sym_affine(symbols, rest, 1, 1)))
            return whole;
        function = SYM_FLOOR;
    }
    int64_t divisor;
    if (function == SYM_FLOOR && tsw_sym_is_number(symbols, b, &divisor) && divisor > 0)
        return floor_by_number(symbols, a, divisor, true);
    return tsw_sym_atom(symbols, function, a, b, limits_of_division(symbols, function, a, b));
}

static bool has_absorbed(const ir_symbols *symbols, ir_sym a, ir_sym b) {
    const sym_entry *entry = &symbols->entries.items[a];
    return a == b || b == SYM_ONE ||
           (entry->function == SYM_BROADCAST && (entry->a == b || entry->b == b));
}

ir_sym tsw_sym_apply(ir_symbols *symbols, sym_function function, ir_sym a, ir_sym b) {
    if (!a || !b || symbols->failed) return SYM_UNKNOWN;
    int64_t p, q;
    if (function != SYM_OPAQUE && tsw_sym_is_number(symbols, a, &p) &&
        tsw_sym_is_number(symbols, b, &q)) {
        int64_t result = compute(function, p, q);
        return result == SYM_NO_VALUE ? SYM_UNKNOWN : tsw_sym_number(symbols, result);
    }
    sym_limits x = tsw_sym_limits(symbols, a), y = tsw_sym_limits(symbols, b), limits = no_limits;
    switch (function) {
    case SYM_FLOOR:
    case SYM_QUOTIENT: return division(symbols, function, a, b);
    case SYM_MIN:
        if (tsw_sym_at_least(symbols, b, a)) return a;
        if (tsw_sym_at_least(symbols, a, b)) return b;
        limits = (sym_limits){TSW_MIN(x.least, y.least), TSW_MIN(x.most, y.most)};
        return tsw_sym_atom(symbols, function, TSW_MIN(a, b), TSW_MAX(a, b), limits);
    case SYM_BROADCAST:
        if (has_absorbed(symbols, a, b)) return a;
        if (has_absorbed(symbols, b, a)) return b;
        limits = (sym_limits){TSW_MIN(x.least, y.least), TSW_MAX(x.most, y.most)};
        break;
    case SYM_HOLDS:
        if (tsw_sym_at_least(symbols, a, SYM_ZERO)) return SYM_ONE;
        if (tsw_sym_at_least(symbols, tsw_sym_number(symbols, -1), a)) return SYM_ZERO;
        limits = (sym_limits){0, 1};
        break;
    case SYM_TO_REAL:
        if (x.least >= 0) limits = (sym_limits){0, bits_of(0x1p63F)};
        break;
    default: break;
    }
    return tsw_sym_atom(symbols, function, a, b, limits);
}

ir_sym tsw_sym_max(ir_symbols *symbols, ir_sym a, ir_sym b) {
    ir_sym least = tsw_sym_apply(symbols, SYM_MIN, tsw_sym_affine(symbols, a, -1, 0),
                                 tsw_sym_affine(symbols, b, -1, 0));
    return tsw_sym_affine(symbols, least, -1, 0);
}

static int64_t evaluate_sum(const sym_term *terms, uint32_t count, const int64_t *numbers) {
    int64_t sum = 0;
    for (uint32_t i = 0; i < count; i++) {
        int64_t product = terms[i].coefficient;
        for (int k = 0; k < SYM_MOST_FACTORS && terms[i].factors[k]; k++) {
            int64_t factor = numbers[terms[i].factors[k]];
            if (factor == SYM_NO_VALUE || !TSW_MUL(product, factor, &product)) return SYM_NO_VALUE;
        }
        if (!TSW_ADD(sum, product, &sum)) return SYM_NO_VALUE;
    }
    return sum;
}

bool tsw_symbols_evaluate(const ir_symbols *symbols, int64_t *numbers) {
    bool within = true;
    numbers[SYM_UNKNOWN] = SYM_NO_VALUE;
    for (ir_sym id = SYM_ZERO; id < symbols->entries.count; id++) {
        const sym_entry *entry = &symbols->entries.items[id];
        if (entry->is_atom && entry->function == SYM_VARIABLE)
            within &= numbers[id] == SYM_NO_VALUE ||
                      (numbers[id] >= entry->limits.least && numbers[id] <= entry->limits.most);
        else if (numbers[id] != SYM_NO_VALUE)
            continue;
        else if (!entry->is_atom)
            numbers[id] = evaluate_sum(tsw_sym_terms(symbols, id), entry->term_count, numbers);
        else
            numbers[id] = compute(entry->function, numbers[entry->a], numbers[entry->b]);
    }
    return within;
}
