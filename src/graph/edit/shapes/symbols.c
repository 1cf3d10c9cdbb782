// Sums of products: their canonical form, their store, and what their limits prove.
#include <string.h>

#include "base/arith.h"
#include "graph/edit/axes/window.h"
#include "graph/edit/shapes/terms.h"

static int compare_factors(const sym_term *a, const sym_term *b) {
    for (int i = 0; i < SYM_MOST_FACTORS; i++)
        if (a->factors[i] != b->factors[i]) return a->factors[i] < b->factors[i] ? -1 : 1;
    return 0;
}

void tsw_sum_add_term(sym_sum *sum, sym_term term) {
    if (!term.coefficient) return;
    uint32_t at = 0;
    while (at < sum->count && compare_factors(&sum->terms[at], &term) < 0) at++;
    sym_term *place = &sum->terms[at];
    if (at < sum->count && !compare_factors(place, &term)) {
        sum->lost |= !TSW_ADD(place->coefficient, term.coefficient, &place->coefficient);
        if (!place->coefficient) memmove(place, place + 1, (--sum->count - at) * sizeof term);
    } else if (sum->count == SYM_MOST_TERMS) {
        sum->lost = true;
    } else {
        memmove(place + 1, place, (sum->count++ - at) * sizeof term);
        *place = term;
    }
}

void tsw_sum_add(const ir_symbols *symbols, sym_sum *sum, ir_sym a, int64_t factor) {
    sum->lost |= !a || symbols->failed;
    for (uint32_t i = 0; !sum->lost && i < symbols->entries.items[a].term_count; i++) {
        sym_term term = tsw_sym_terms(symbols, a)[i];
        sum->lost |= !TSW_MUL(term.coefficient, factor, &term.coefficient);
        tsw_sum_add_term(sum, term);
    }
}

static uint64_t hash_entry(const sym_entry *entry, const sym_term *terms) {
    if (entry->is_atom)
        return tsw_mix(tsw_mix((uint64_t)entry->a << 32 | entry->b) + entry->function);
    uint64_t hash = 1;
    for (uint32_t i = 0; i < entry->term_count; i++) {
        hash = tsw_mix(hash + (uint64_t)terms[i].coefficient);
        for (int k = 0; k < SYM_MOST_FACTORS && terms[i].factors[k]; k++)
            hash = tsw_mix(hash + terms[i].factors[k]);
    }
    return hash;
}

// The slot that holds the entry, or else the empty one where it belongs.
static uint32_t *find_slot(const ir_symbols *symbols, const sym_entry *entry,
                           const sym_term *terms) {
    for (size_t at = (size_t)hash_entry(entry, terms);; at++) {
        uint32_t *slot = &symbols->slots[at & (symbols->slot_count - 1)];
        if (!*slot) return slot;
        const sym_entry *other = &symbols->entries.items[*slot];
        if (other->is_atom != entry->is_atom || other->term_count != entry->term_count) continue;
        if (entry->is_atom
                ? other->function == entry->function && other->a == entry->a && other->b == entry->b
                : !memcmp(terms, tsw_sym_terms(symbols, *slot), entry->term_count * sizeof *terms))
            return slot;
    }
}

static bool make_room(ir_symbols *symbols) {
    size_t count = symbols->entries.count;
    if (symbols->terms.count > UINT32_MAX / 2 ||
        !TSW_RESERVE(&symbols->allocator, symbols->entries, count + 1) ||
        !TSW_RESERVE(&symbols->allocator, symbols->terms, symbols->terms.count + SYM_MOST_TERMS))
        return false;
    if (2 * count < symbols->slot_count) return true;
    tsw_free(&symbols->allocator, symbols->slots);
    symbols->slot_count = TSW_MAX(2 * symbols->slot_count, 256);
    symbols->slots = TSW_NEW(&symbols->allocator, uint32_t, symbols->slot_count);
    for (ir_sym id = SYM_ZERO; symbols->slots && id < count; id++)
        *find_slot(symbols, &symbols->entries.items[id], tsw_sym_terms(symbols, id)) = id;
    return symbols->slots;
}

static ir_sym store(ir_symbols *symbols, sym_entry entry, const sym_term *terms) {
    if ((symbols->failed = symbols->failed || !make_room(symbols))) return SYM_UNKNOWN;
    uint32_t *slot = find_slot(symbols, &entry, terms);
    if (*slot) return *slot;
    *slot = (ir_sym)symbols->entries.count;
    entry.first_term = (uint32_t)symbols->terms.count;
    for (uint32_t i = 0; i < entry.term_count; i++)
        symbols->terms.items[symbols->terms.count++] = terms[i];
    symbols->entries.items[symbols->entries.count++] = entry;
    return *slot;
}

ir_sym tsw_sum_store(ir_symbols *symbols, const sym_sum *sum) {
    if (sum->lost) return SYM_UNKNOWN;
    const sym_term *terms = sum->terms;
    if (sum->count == 1 && terms->coefficient == 1 && terms->factors[0] && !terms->factors[1])
        return terms->factors[0];
    sym_entry entry = {.term_count = (uint8_t)sum->count};
    for (uint32_t i = 0; i < sum->count; i++)
        for (int k = 0; k < SYM_MOST_FACTORS && terms[i].factors[k]; k++)
            entry.marks |= symbols->entries.items[terms[i].factors[k]].marks;
    return store(symbols, entry, terms);
}

static ir_sym store_atom(ir_symbols *symbols, sym_entry entry) {
    entry.is_atom = true;
    entry.term_count = 1;
    return store(symbols, entry, &(sym_term){1, {(ir_sym)symbols->entries.count}});
}

ir_sym tsw_sym_atom(ir_symbols *symbols, sym_function function, ir_sym a, ir_sym b,
                    sym_limits limits) {
    sym_marks marks = tsw_sym_marks(symbols, a) | tsw_sym_marks(symbols, b);
    return store_atom(
        symbols,
        (sym_entry){.marks = marks, .function = function, .a = a, .b = b, .limits = limits});
}

ir_sym tsw_sym_variable(ir_symbols *symbols, sym_marks marks, int64_t least, int64_t most) {
    ir_sym id = (ir_sym)symbols->entries.count;
    return store_atom(symbols, (sym_entry){.marks = marks, .a = id, .limits = {least, most}});
}

void tsw_symbols_init(ir_symbols *symbols) {
    symbols->failed = !TSW_PUSH(&symbols->allocator, symbols->entries, (sym_entry){0});
    tsw_sym_number(symbols, 0);
    tsw_sym_number(symbols, 1);
}

void tsw_symbols_release(ir_symbols *symbols) {
    tsw_free(&symbols->allocator, symbols->entries.items);
    tsw_free(&symbols->allocator, symbols->terms.items);
    tsw_free(&symbols->allocator, symbols->slots);
}

bool tsw_symbols_copy(ir_symbols *copy, const ir_symbols *symbols) {
    *copy = (ir_symbols){.allocator = symbols->allocator, .failed = true};
    size_t entries = symbols->entries.count, terms = symbols->terms.count;
    copy->entries.items = TSW_NEW(&copy->allocator, sym_entry, entries);
    copy->terms.items = TSW_NEW(&copy->allocator, sym_term, terms);
    if (symbols->failed || !copy->entries.items || !copy->terms.items) return false;
    memcpy(copy->entries.items, symbols->entries.items, entries * sizeof(sym_entry));
    memcpy(copy->terms.items, symbols->terms.items, terms * sizeof(sym_term));
    copy->entries.count = entries;
    copy->terms.count = terms;
    return true;
}

ir_sym tsw_sym_number(ir_symbols *symbols, int64_t number) {
    return store(symbols, (sym_entry){.term_count = number != 0}, &(sym_term){number, {0}});
}

static ir_sym combine(ir_symbols *symbols, ir_sym a, int64_t of_a, ir_sym b, int64_t of_b) {
    sym_sum sum = {0};
    tsw_sum_add(symbols, &sum, a, of_a);
    tsw_sum_add(symbols, &sum, b, of_b);
    return tsw_sum_store(symbols, &sum);
}

ir_sym tsw_sym_add(ir_symbols *symbols, ir_sym a, ir_sym b) { return combine(symbols, a, 1, b, 1); }

ir_sym tsw_sym_sub(ir_symbols *symbols, ir_sym a, ir_sym b) {
    return combine(symbols, a, 1, b, -1);
}

ir_sym tsw_sym_affine(ir_symbols *symbols, ir_sym a, int64_t factor, int64_t addend) {
    return combine(symbols, a, factor, SYM_ONE, addend);
}

static int degree(const sym_term *term) {
    int count = 0;
    while (count < SYM_MOST_FACTORS && term->factors[count]) count++;
    return count;
}

// Adds `term` times `b`.
static void add_product(const ir_symbols *symbols, sym_sum *sum, sym_term term, ir_sym b) {
    for (uint32_t i = 0; !sum->lost && i < symbols->entries.items[b].term_count; i++) {
        const sym_term *other = &tsw_sym_terms(symbols, b)[i];
        sym_term product = {0};
        int total = degree(&term) + degree(other);
        sum->lost = total > SYM_MOST_FACTORS ||
                    !TSW_MUL(term.coefficient, other->coefficient, &product.coefficient);
        if (sum->lost) return;
        const ir_sym *x = term.factors, *y = other->factors;
        for (int k = 0; k < total; k++) product.factors[k] = *x > *y ? *x++ : *y++;
        tsw_sum_add_term(sum, product);
    }
}

ir_sym tsw_sym_mul(ir_symbols *symbols, ir_sym a, ir_sym b) {
    sym_sum sum = {.lost = !a || !b || symbols->failed};
    for (uint32_t i = 0; !sum.lost && i < symbols->entries.items[a].term_count; i++)
        add_product(symbols, &sum, tsw_sym_terms(symbols, a)[i], b);
    return tsw_sum_store(symbols, &sum);
}

static bool divide_term(sym_term a, const sym_term *b, sym_term *out) {
    if (a.coefficient == INT64_MIN || a.coefficient % b->coefficient) return false;
    *out = (sym_term){a.coefficient / b->coefficient, {0}};
    int kept = 0, matched = 0, wanted = degree(b);
    for (int k = 0; k < degree(&a); k++) {
        if (matched < wanted && a.factors[k] == b->factors[matched])
            matched++;
        else
            out->factors[kept++] = a.factors[k];
    }
    return matched == wanted;
}

// Long division. The order of terms is kept by multiplication, so the last is the leading one.
ir_sym tsw_sym_long_divide(ir_symbols *symbols, ir_sym a, ir_sym b, bool exactly) {
    if (!a || b <= SYM_ZERO || symbols->failed) return SYM_UNKNOWN;
    sym_sum rest = {0}, quotient = {0};
    tsw_sum_add(symbols, &rest, a, 1);
    const sym_term *lead = tsw_sym_terms(symbols, b) + symbols->entries.items[b].term_count - 1;
    for (int step = 0; rest.count && !rest.lost; step++) {
        sym_term term;
        if (step == SYM_MOST_TERMS) return SYM_UNKNOWN;
        if (!divide_term(rest.terms[rest.count - 1], lead, &term)) {
            if (exactly) return SYM_UNKNOWN;
            rest.count--;
            continue;
        }
        tsw_sum_add_term(&quotient, term);
        term.coefficient = -term.coefficient;
        add_product(symbols, &rest, term, b);
    }
    return rest.lost ? SYM_UNKNOWN : tsw_sum_store(symbols, &quotient);
}

ir_sym tsw_sym_divide(ir_symbols *symbols, ir_sym a, ir_sym b) {
    return tsw_sym_long_divide(symbols, a, b, true);
}

bool tsw_sym_is_number(const ir_symbols *symbols, ir_sym a, int64_t *out_number) {
    if (!a || a >= symbols->entries.count) return false;
    uint32_t count = symbols->entries.items[a].term_count;
    if (count > 1 || (count && tsw_sym_terms(symbols, a)->factors[0])) return false;
    *out_number = count ? tsw_sym_terms(symbols, a)->coefficient : 0;
    return true;
}

sym_marks tsw_sym_marks(const ir_symbols *symbols, ir_sym a) {
    return a && a < symbols->entries.count ? symbols->entries.items[a].marks : MARK_DATA;
}

static bool is_endless(int64_t limit) { return limit == INT64_MIN || limit == INT64_MAX; }

static int64_t limit_times(int64_t a, int64_t b) {
    int64_t product;
    if (!a || !b) return 0;
    if (!is_endless(a) && !is_endless(b) && TSW_MUL(a, b, &product)) return product;
    return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
}

static sym_limits limits_of_terms(const ir_symbols *symbols, const sym_term *terms,
                                  uint32_t count) {
    sym_limits sum = {0, 0};
    for (uint32_t i = 0; i < count; i++) {
        sym_limits x = {terms[i].coefficient, terms[i].coefficient};
        for (int k = 0; k < degree(&terms[i]); k++) {
            sym_limits y = symbols->entries.items[terms[i].factors[k]].limits;
            int64_t p = limit_times(x.least, y.least), q = limit_times(x.least, y.most);
            int64_t r = limit_times(x.most, y.least), s = limit_times(x.most, y.most);
            x = (sym_limits){TSW_MIN(TSW_MIN(p, q), TSW_MIN(r, s)),
                             TSW_MAX(TSW_MAX(p, q), TSW_MAX(r, s))};
        }
        if (sum.least == INT64_MIN || x.least == INT64_MIN ||
            !TSW_ADD(sum.least, x.least, &sum.least))
            sum.least = INT64_MIN;
        if (sum.most == INT64_MAX || x.most == INT64_MAX || !TSW_ADD(sum.most, x.most, &sum.most))
            sum.most = INT64_MAX;
    }
    return sum;
}

sym_limits tsw_sym_limits(const ir_symbols *symbols, ir_sym a) {
    return limits_of_terms(symbols, tsw_sym_terms(symbols, a),
                           symbols->entries.items[a].term_count);
}

bool tsw_sym_is_either(const ir_symbols *symbols, ir_sym a, int64_t *out_numbers) {
    if (a <= SYM_ONE || symbols->failed) return false;
    uint32_t count = symbols->entries.items[a].term_count;
    const sym_term *first = tsw_sym_terms(symbols, a), *last = first + count - 1;
    if (count > 2 || !degree(last) || (count == 2 && degree(first))) return false;
    for (int k = 0; k < degree(last); k++)
        if (symbols->entries.items[last->factors[k]].function != SYM_HOLDS) return false;
    out_numbers[0] = count == 2 ? first->coefficient : 0;
    return TSW_ADD(out_numbers[0], last->coefficient, &out_numbers[1]);
}

// Whether the sum is not negative once some of the facts from `first` on are taken from it.
static bool follows(const ir_symbols *symbols, const sym_sum *sum, uint32_t first) {
    if (sum->lost) return false;
    if (limits_of_terms(symbols, sum->terms, sum->count).least >= 0) return true;
    for (uint32_t i = first; i < symbols->fact_count; i++) {
        sym_sum rest = *sum;
        tsw_sum_add(symbols, &rest, symbols->facts[i], -1);
        if (follows(symbols, &rest, i + 1)) return true;
    }
    return false;
}

// A minimum is one of its operands, and no more than the other. `depth` of them are looked into.
static bool is_not_negative(const ir_symbols *symbols, const sym_sum *sum, int depth) {
    if (follows(symbols, sum, 0)) return true;
    for (uint32_t i = sum->count; depth && !sum->lost && i-- > 0;) {
        sym_term term = sum->terms[i];
        const sym_entry *atom = &symbols->entries.items[term.factors[0]];
        if (degree(&term) != 1 || atom->function != SYM_MIN) continue;
        bool holds[2];
        for (int side = 0; side < 2; side++) {
            sym_sum changed = *sum;
            memmove(&changed.terms[i], &changed.terms[i + 1], (--changed.count - i) * sizeof term);
            tsw_sum_add(symbols, &changed, side ? atom->b : atom->a, term.coefficient);
            holds[side] = is_not_negative(symbols, &changed, depth - 1);
        }
        return term.coefficient > 0 ? holds[0] && holds[1] : holds[0] || holds[1];
    }
    return false;
}

bool tsw_sym_at_least(ir_symbols *symbols, ir_sym a, ir_sym b) {
    int64_t x, y;
    if (tsw_sym_is_number(symbols, a, &x) && tsw_sym_is_number(symbols, b, &y)) return x >= y;
    sym_sum sum = {0};
    tsw_sum_add(symbols, &sum, a, 1);
    tsw_sum_add(symbols, &sum, b, -1);
    return is_not_negative(symbols, &sum, 3);
}

void tsw_sym_narrow(ir_symbols *symbols, ir_sym a) {
    if (a <= SYM_ONE || symbols->failed) return;
    uint32_t count = symbols->entries.items[a].term_count;
    const sym_term *first = tsw_sym_terms(symbols, a), *last = first + count - 1;
    if (count > 2 || degree(last) != 1 || (count == 2 && degree(first))) return;
    int64_t number = count == 2 ? first->coefficient : 0, factor = last->coefficient;
    if (number == INT64_MIN || factor == INT64_MIN) return;
    sym_limits *limits = &symbols->entries.items[last->factors[0]].limits;
    if (factor > 0)
        limits->least = TSW_MAX(limits->least, -tsw_floor_divide(number, factor));
    else
        limits->most = TSW_MIN(limits->most, tsw_floor_divide(number, -factor));
}
