// Makes a symbolic plan: plans at several shapes, reads each plan as an ordering, and keeps the
// ordering that does best over all of them.
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/names.h"
#include "builder/symbolic.h"
#include "plan/input.h"
#include "plan/sort.h"
#include "registry/registry.h"

enum {
    MOST_BUFFERS = 1 << 22,
    SAMPLES = 32,
    CANDIDATE_BUFFERS = 1 << 17, // Larger problems get fewer candidates.
    CANDIDATE_STEPS = 1000000,   // The default effort for each.
    UNBOUNDED_SPAN = 4096,       // Where a symbol without a real maximum is sampled.
};

typedef struct maker {
    tsw_symbolic *plan;
    const tsw_buffer *given;
    tsw_problem blocks;  // Each family as one buffer, at its root. The members are empty.
    tsw_buffer *buffers; // Of `blocks`.
    tsw_keyed *events;   // Ends, then starts, by step. The start of buffer i has index count + i.
    tsw_keyed *order;    // With room to sort.
    uint32_t *places;    // By buffer: its index in the rungs.
    uint32_t *alive;     // Places, ascending.
    tsw_rung *best;
    tsw_plan_options options;
    tsw_region scratch;
    bool starved;
} maker;

static void *take(maker *m, tsw_region *region, uint32_t count, size_t item_bytes) {
    void *items = tsw_region_alloc(region, count, item_bytes);
    m->starved |= !items;
    return items;
}

static uint32_t root_of(const maker *m, uint32_t buffer) {
    return m->given[buffer].placement == TSW_PLACE_INSIDE ? m->given[buffer].parent : buffer;
}

static const char *fault_of(const maker *m, uint32_t index, uint32_t tensor) {
    const tsw_buffer *buffer = &m->given[index];
    const tsw_symbolic *plan = m->plan;
    uint32_t root = root_of(m, index);
    if (buffer->gap_count || (buffer->placement && root == index) ||
        (buffer->alignment && (plan->alignment_mask + 1) % buffer->alignment) ||
        (buffer->alignment && root != index && buffer->offset % buffer->alignment))
        return "a symbolic plan takes no pins, gaps or alignment beyond the problem's";
    if (root >= plan->count || m->given[root].placement) return "its parent is not a root";
    if (buffer->lower > buffer->upper || (buffer->offset | buffer->size_bytes) > INT64_MAX)
        return "its lifetime, size or offset is out of range";
    if (tensor != TSW_NO_ID && tensor >= tsw_registry_count(plan->registry))
        return "its tensor is not in the registry";
    return NULL;
}

// Numbers the distinct pairs of dtype and shape template.
static tsw_status group_sizes(maker *m, const uint32_t *tensors, tsw_error *error) {
    tsw_symbolic *plan = m->plan;
    tsw_names keys = {.region.allocator = m->scratch.allocator};
    tsw_status status = TSW_OK;
    for (uint32_t i = 0; i < plan->count && !status; i++) {
        if (tensors[i] == TSW_NO_ID) continue;
        const tsw_template *pattern = tsw_registry_template_of(plan->registry, tensors[i]);
        int64_t key[TSW_MAX_RANK + 1] = {pattern->spec.dtype};
        int32_t rank = 0;
        bool open = pattern->spec.rank == TSW_ANY;
        for (; rank < pattern->spec.rank; rank++) {
            uint32_t expression = pattern->expressions[rank];
            key[rank + 1] =
                expression == TSW_NO_ID ? pattern->spec.dims[rank].extent : INT64_MIN + expression;
            open |= key[rank + 1] == TSW_ANY;
        }
        plan->sizes[i] = tsw_names_intern(&keys, (char *)key, (size_t)(rank + 1) * sizeof *key);
        if (plan->sizes[i] == TSW_NO_ID) status = tsw_no_memory(error);
        if (open)
            status = TSW_FAIL(error, TSW_ERR_ARGUMENT, "no symbols give the shape of \"%s\"",
                              tsw_registry_name(plan->registry, tensors[i]));
    }
    plan->group_count = (uint32_t)keys.texts.count;
    tsw_names_release(&keys);
    TSW_TRY(status);
    plan->groups = take(m, &plan->region, plan->group_count, sizeof *plan->groups);
    if (!plan->groups) return tsw_no_memory(error);
    for (uint32_t i = 0, fixed = plan->group_count; i < plan->count; i++) {
        if (tensors[i] == TSW_NO_ID) {
            plan->bytes[fixed] = m->given[i].size_bytes;
            plan->sizes[i] = fixed++;
        } else {
            tsw_size_group *group = &plan->groups[plan->sizes[i]];
            group->tensor = tensors[i];
            group->dtype = tsw_registry_template_of(plan->registry, tensors[i])->spec.dtype;
        }
    }
    return TSW_OK;
}

static void merge_families(maker *m) {
    uint32_t count = m->plan->count;
    for (uint32_t i = 0; i < count; i++) {
        const tsw_buffer *member = &m->given[i];
        tsw_buffer *block = &m->buffers[root_of(m, i)];
        if (member->placement) m->plan->inner_offsets[i] = member->offset;
        if (member->lower == member->upper) continue;
        bool first = block->lower == block->upper;
        if (first || member->lower < block->lower) block->lower = member->lower;
        if (first || member->upper > block->upper) block->upper = member->upper;
    }
    for (uint32_t i = 0; i < 2 * count; i++) {
        int64_t step = i < count ? m->buffers[i].upper : m->buffers[i - count].lower;
        m->events[i] = (tsw_keyed){tsw_step_key(step), i};
    }
    tsw_sort(m->events, m->order, 2 * count);
}

// Sample 0 has every symbol at its most. Of the others, half are uniform in the values and half in
// their logarithms. Sizes are cut so that no sum of them overflows.
static void load_sample(tsw_symbolic *plan, uint32_t sample) {
    uint32_t random = sample;
    for (uint32_t i = 0; i < plan->symbol_count; i++) {
        const tsw_symbol *symbol = &plan->registry->symbols.items[i];
        int64_t width = symbol->max - symbol->min;
        uint32_t span = width < INT32_MAX ? (uint32_t)width : UNBOUNDED_SPAN;
        random = (random ^ random >> 15) * 0x9E3779B1u + i;
        if (sample % 2) span >>= (random >> 20) % (uint32_t)(32 - __builtin_clz(span | 1));
        if (sample) span -= (random >> 1) % ((span >> sample % 2) + 1);
        plan->lows[i] = plan->highs[i] = symbol->min + span;
    }
    tsw_symbolic_bound_sizes(plan, true);
    uint64_t most = (uint64_t)((UINT32_C(1) << 30) / (plan->count + 1)) << 32;
    for (uint32_t i = 0; i < plan->group_count; i++)
        if (plan->bytes[i] > most) plan->bytes[i] = most;
}

static void size_blocks(maker *m, bool at_least_one) {
    tsw_symbolic *plan = m->plan;
    for (uint32_t i = 0; i < plan->count; i++) m->buffers[i].size_bytes = at_least_one;
    for (uint32_t i = 0; i < plan->count; i++) {
        uint64_t *size = &m->buffers[root_of(m, i)].size_bytes;
        *size = TSW_MAX(*size, plan->inner_offsets[i] + plan->bytes[plan->sizes[i]]);
    }
}

// Sweeps through time, and links each block as it starts to its neighbours among those alive.
static void link_rungs(maker *m, const uint64_t *offsets) {
    tsw_symbolic *plan = m->plan;
    uint32_t count = plan->count, alive_count = 0, *alive = m->alive;
    // Members come after their root, and before anything that lies above it.
    for (uint32_t i = 0; i < count; i++)
        m->order[i] = (tsw_keyed){2 * offsets[root_of(m, i)] + (root_of(m, i) != i), i};
    tsw_sort(m->order, m->order + count, count);
    for (uint32_t place = 0; place < count; place++) {
        uint32_t buffer = m->order[place].index;
        m->places[buffer] = place;
        plan->rungs[place] =
            (tsw_rung){buffer, root_of(m, buffer), plan->sizes[buffer], count, count};
    }
    for (uint32_t i = 0; i < 2 * count; i++) {
        bool starts = m->events[i].index >= count;
        uint32_t buffer = m->events[i].index - (starts ? count : 0), place = m->places[buffer];
        if (m->buffers[buffer].lower == m->buffers[buffer].upper) continue;
        uint32_t at = 0;
        for (uint32_t end = alive_count; at < end;) {
            uint32_t middle = (at + end) / 2;
            if (alive[middle] < place)
                at = middle + 1;
            else
                end = middle;
        }
        uint32_t *from = alive + at + !starts;
        if (starts && at) plan->rungs[place].below = plan->rungs[alive[at - 1]].buffer;
        if (starts && at < alive_count) plan->rungs[place].above = plan->rungs[alive[at]].buffer;
        memmove(alive + at + starts, from, (size_t)(alive + alive_count - from) * sizeof *alive);
        if (starts) alive[at] = place;
        alive_count += starts ? 1 : UINT32_MAX;
    }
    for (tsw_rung *rung = plan->rungs; rung < plan->rungs + count; rung++)
        rung->above = plan->rungs[m->places[rung->root]].above;
}

static tsw_status choose_ordering(maker *m, tsw_error *error) {
    tsw_symbolic *plan = m->plan;
    size_t rung_bytes = plan->count * sizeof *plan->rungs;
    uint32_t candidates = TSW_MIN(SAMPLES, 2 + CANDIDATE_BUFFERS / (plan->count + 1));
    m->options.time_limit_seconds /= candidates;
    m->options.effort_steps = m->options.effort_steps ? m->options.effort_steps / candidates + 1
                              : m->options.time_limit_seconds > 0 ? 0
                                                                  : CANDIDATE_STEPS;
    float first[SAMPLES], best = 0;
    for (uint32_t candidate = 0; candidate < candidates; candidate++) {
        load_sample(plan, candidate);
        size_blocks(m, true); // Even an empty block must find its place in the order.
        tsw_plan *fixed;
        TSW_TRY(tsw_plan_create(&m->blocks, &m->options, &fixed, error));
        link_rungs(m, tsw_plan_offsets(fixed));
        tsw_plan_destroy(fixed);
        float score = 0;
        for (uint32_t sample = 0; sample < SAMPLES; sample++) {
            load_sample(plan, sample);
            float arena = (float)(tsw_symbolic_stack(plan) + 1);
            if (!candidate) first[sample] = arena;
            score += arena / first[sample];
        }
        if (candidate && score >= best) continue;
        best = score;
        memcpy(m->best, plan->rungs, rung_bytes);
    }
    memcpy(plan->rungs, m->best, rung_bytes);
    return TSW_OK;
}

// The verifier sees the ordering with no group's size zero, so that each of them takes part.
static tsw_status verify(maker *m, tsw_error *error) {
    tsw_symbolic *plan = m->plan;
    load_sample(plan, 0);
    for (uint32_t i = 0; i < plan->group_count; i++) plan->bytes[i] |= 1;
    tsw_symbolic_stack(plan);
    size_blocks(m, false);
    for (uint32_t i = 0; i < plan->count; i++) plan->offsets[i] -= plan->inner_offsets[i];
    return tsw_problem_verify(&m->blocks, plan->offsets, 0, m->options.allocator, NULL, error);
}

static tsw_status make(maker *m, const tsw_problem *problem, const uint32_t *tensors,
                       tsw_error *error) {
    tsw_symbolic *plan = m->plan;
    uint32_t count = plan->count;
    if (count > MOST_BUFFERS || problem->alignment & plan->alignment_mask)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                        "a symbolic plan takes at most 4,194,304 buffers, and an alignment that is "
                        "a power of two");
    for (uint32_t i = 0; i < count; i++) {
        const char *fault = fault_of(m, i, tensors[i]);
        if (fault)
            return TSW_FAIL(error, TSW_ERR_ARGUMENT, "buffer %s: %s", TSW_BUFFER(problem, i),
                            fault);
    }
    plan->rungs = take(m, &plan->region, count, sizeof *plan->rungs);
    plan->sizes = take(m, &plan->region, count, sizeof *plan->sizes);
    plan->bytes = take(m, &plan->region, 5 * count + 3 + 2 * plan->symbol_count, sizeof(uint64_t));
    m->buffers = take(m, &m->scratch, count, sizeof *m->buffers);
    m->events = take(m, &m->scratch, 4 * count, sizeof *m->events);
    m->places = take(m, &m->scratch, 2 * count, sizeof *m->places);
    m->best = take(m, &m->scratch, count, sizeof *m->best);
    if (m->starved) return tsw_no_memory(error);
    plan->inner_offsets = plan->bytes + count;
    plan->offsets = plan->inner_offsets + count;
    plan->floors = plan->offsets + count + 1;
    plan->ends = plan->floors + count + 1;
    plan->lows = (int64_t *)plan->ends + count + 1;
    plan->highs = plan->lows + plan->symbol_count;
    m->order = m->events + 2 * count;
    m->alive = m->places + count;
    m->blocks = *problem;
    m->blocks.buffers = m->buffers;

    TSW_TRY(group_sizes(m, tensors, error));
    merge_families(m);
    TSW_TRY(choose_ordering(m, error));
    return verify(m, error);
}

#undef tsw_symbolic_create
tsw_status tsw_symbolic_create(const tsw_problem *problem, const tsw_registry *registry,
                               const uint32_t *tensors, const tsw_plan_options *options,
                               tsw_symbolic **out_plan, tsw_error *error) {
    *out_plan = NULL;
    maker m = {.given = problem->buffers};
    TSW_TRY(TSW_OPTIONS_READ(&m.options, allocator, options, error));
    if (m.options.capacity_bytes)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "a symbolic plan is made without a capacity");
    tsw_symbolic *plan = m.plan = TSW_NEW(m.options.allocator, tsw_symbolic, 1);
    if (!plan) return tsw_no_memory(error);
    plan->region.allocator = m.scratch.allocator = tsw_allocator_keep(m.options.allocator);
    plan->registry = registry;
    plan->count = problem->buffer_count;
    plan->symbol_count = tsw_registry_symbol_count(registry);
    plan->alignment_mask = problem->alignment ? problem->alignment - 1 : 0;
    tsw_status status = make(&m, problem, tensors, error);
    tsw_region_release(&m.scratch);
    if (status)
        tsw_symbolic_destroy(plan);
    else
        *out_plan = plan;
    return status;
}
