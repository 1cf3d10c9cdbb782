// Questions about every value of the symbols, answered by branch and bound over boxes of values.
#include "base/arith.h"
#include "base/error.h"
#include "builder/symbolic.h"
#include "registry/registry.h"

enum {
    EFFORT = 1 << 27, // In buffers stacked.
    GROUP_COST = 64,
    MOST_DEPTH = 256,
};

typedef struct search {
    tsw_symbolic *plan;
    int32_t effort;  // Bounds that may still be computed.
    uint32_t symbol; // The last one split.
    uint32_t slack;  // Boxes within best >> slack of the best are left unexplored,
    uint64_t best;   // the largest arena that some values need,
    uint64_t rest;   // and this is the largest bound among them.
} search;

static tsw_status begin(search *s, tsw_symbolic *plan, const int64_t *values, uint32_t free_symbol,
                        tsw_error *error) {
    *s = (search){
        plan, (int32_t)(EFFORT / (plan->count + GROUP_COST * (plan->group_count + 1))), 0, 0, 0, 0};
    s->effort = TSW_MAX(s->effort, MOST_DEPTH);
    for (uint32_t i = 0; i < plan->symbol_count; i++) {
        const tsw_symbol *symbol = &plan->registry->symbols.items[i];
        plan->lows[i] = symbol->min;
        plan->highs[i] = symbol->max;
        if (!values || values[i] == TSW_UNSET || i == free_symbol) continue;
        TSW_TRY(tsw_symbol_check(symbol, values[i], error));
        plan->lows[i] = plan->highs[i] = values[i];
    }
    return TSW_OK;
}

static uint64_t bound(search *s, bool most) {
    s->effort--;
    tsw_symbolic_bound_sizes(s->plan, most);
    return tsw_symbolic_stack(s->plan);
}

// Tries the box's highest values. Those that give no shape, as odd n does in n / 2, need no arena.
static void probe(search *s) {
    uint64_t bytes;
    tsw_status status = tsw_symbolic_resolve(s->plan, s->plan->highs, &bytes, NULL);
    if (status == TSW_ERR_LIMIT) s->best = INT64_MAX;
    if (!status) s->best = TSW_MAX(s->best, bytes);
}

static bool settled(const search *s, uint64_t most) {
    return most <= s->best + (s->best >> s->slack);
}

// Narrows a symbol to the lower or the upper half of its range. Returns the end that it moved.
static int64_t *halve(tsw_symbolic *plan, uint32_t symbol, bool upper, int64_t *out_old) {
    int64_t *low = &plan->lows[symbol], *high = &plan->highs[symbol], *end = upper ? low : high;
    *out_old = *end;
    *end = *low + (*high - *low) / 2 + upper;
    return end;
}

// Picks a symbol whose halves both have lower bounds than the box, or of which one is settled.
// Failing that, it picks the one that matters most. False if the box is a point.
static bool choose(search *s, uint64_t most, uint64_t out_bounds[2]) {
    tsw_symbolic *plan = s->plan;
    uint64_t least = UINT64_MAX;
    for (uint32_t n = 0, first = s->symbol; n < plan->symbol_count; n++) {
        uint32_t symbol = (first + n) % plan->symbol_count;
        if (plan->lows[symbol] == plan->highs[symbol] ||
            !plan->registry->symbols.items[symbol].referenced)
            continue;
        uint64_t bounds[2];
        for (int upper = 0; upper < 2; upper++) {
            int64_t old, *end = halve(plan, symbol, upper, &old);
            bounds[upper] = bound(s, true);
            *end = old;
        }
        bool larger = bounds[1] >= bounds[0];
        bool good = bounds[larger] < most || settled(s, bounds[!larger]);
        if (good || bounds[!larger] < least) {
            least = bounds[!larger];
            s->symbol = symbol;
            out_bounds[0] = bounds[0];
            out_bounds[1] = bounds[1];
        }
        if (good || s->effort <= 0) break;
    }
    return least != UINT64_MAX;
}

static void explore(search *s, uint64_t most, int depth) { // NOLINT(misc-no-recursion)
    uint64_t bounds[2];
    if (settled(s, most) || s->effort <= 0 || depth == MOST_DEPTH) {
        s->rest = TSW_MAX(s->rest, most);
    } else if (!choose(s, most, bounds)) {
        probe(s);
    } else {
        uint32_t symbol = s->symbol;
        bool upper = bounds[1] >= bounds[0];
        for (int n = 0; n < 2; n++, upper = !upper) {
            int64_t old, *end = halve(s->plan, symbol, upper, &old);
            explore(s, bounds[upper], depth + 1);
            *end = old;
        }
    }
}

tsw_status tsw_symbolic_max_bytes(tsw_symbolic *plan, const int64_t *values, uint64_t *out_bytes,
                                  bool *out_exact, tsw_error *error) {
    search s;
    TSW_TRY(begin(&s, plan, values, TSW_NO_ID, error));
    probe(&s);
    uint64_t most = bound(&s, true);
    // Each pass leaves less slack, so that running out of effort still leaves a close bound.
    for (s.slack = 7; s.slack < 64 && most > s.best; s.slack += 8) {
        s.rest = 0;
        explore(&s, most, 0);
        most = TSW_MIN(most, TSW_MAX(s.rest, s.best));
    }
    if (most >= INT64_MAX)
        return TSW_FAIL(error, TSW_ERR_LIMIT,
                        "it may take 2^63 bytes or more; give the symbols lower maximums");
    *out_bytes = most;
    if (out_exact) *out_exact = most == s.best;
    return TSW_OK;
}

tsw_status tsw_symbolic_largest_value(tsw_symbolic *plan, const int64_t *values, uint32_t symbol,
                                      uint64_t capacity_bytes, int64_t *out_value,
                                      tsw_error *error) {
    if (symbol >= plan->symbol_count)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "there is no symbol %" PRIu32, symbol);
    search s;
    TSW_TRY(begin(&s, plan, values, symbol, error));
    int64_t *low = &plan->lows[symbol], *high = &plan->highs[symbol], min = *low;
    const tsw_symbol *symbols = plan->registry->symbols.items;
    for (uint32_t i = 0; i < plan->symbol_count; i++)
        if (i != symbol && symbols[i].referenced && plan->lows[i] != plan->highs[i])
            return TSW_FAIL(error, TSW_ERR_NOT_FOUND, "%s has no value", symbols[i].name);
    // Discards ranges from the top down: a wider one after each success, else a narrower one.
    const char *name = symbols[symbol].name;
    for (uint64_t width = INT64_MAX; *high >= min;) {
        if (s.effort <= 0)
            return TSW_FAIL(error, TSW_ERR_LIMIT, "gave up with no value of %s above %lld fitting",
                            name, (long long)*high);
        width = TSW_MIN(width, (uint64_t)(*high - min));
        *low = *high - (int64_t)width;
        if (bound(&s, false) <= TSW_MIN(capacity_bytes, INT64_MAX - 1)) {
            if (width) {
                width /= 2;
                continue;
            }
            uint64_t bytes;
            if (!tsw_symbolic_resolve(plan, plan->lows, &bytes, NULL) && bytes <= capacity_bytes) {
                *out_value = *high;
                return TSW_OK;
            }
        }
        *high = *low - 1;
        width = 2 * width + 1;
    }
    return TSW_FAIL(error, TSW_ERR_NO_FIT, "no value of %s fits in %s bytes", name,
                    TSW_COUNT(capacity_bytes));
}
