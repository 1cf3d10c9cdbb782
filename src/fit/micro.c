// Follows MicroAllocator step by step: its lifetimes, then its greedy planner.
#include "tenstow/micro.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "fit/problem.h"

// TFLM walks a subgraph again for each call.
enum { MAX_STEPS = 16 * TSW_MICRO_MAX_ITEMS };

struct tsw_micro {
    tsw_region region;
    tsw_micro_needs needs;
    tsw_micro_arenas arenas;
    tsw_table problem, layout;
};

// Step 0 is TFLM's time -1, when the tensors that nothing uses are alive.
typedef struct simulation {
    const tsw_tflite *model;
    const tsw_platform *platform;
    tsw_region *region;
    tsw_ledger ledger;
    uint32_t *buffer_of;     // By value, or TSW_NO_ID.
    uint32_t *first_scratch; // By operation, and then the end.
    tsw_buffer *buffers;
    uint32_t *values; // By buffer.
    uint64_t *offsets;
    uint32_t count;
    uint64_t visits;
    TSW_ARRAY(const char *) steps;
    tsw_error *error;
} simulation;

static void add_buffer(simulation *s, uint32_t value, uint64_t bytes) {
    s->values[s->count] = value;
    s->buffers[s->count++] =
        (tsw_buffer){.upper = 1, .size_bytes = tsw_round_up(bytes, TFLM_ALIGNMENT)};
}

static tsw_status list_buffers(simulation *s, tsw_micro_needs *needs) {
    const tsw_tflite *model = s->model;
    const tsw_graph *graph = &model->graph;
    uint32_t most = graph->value_count + TFLM_MAX_SCRATCH * graph->op_count;
    s->buffer_of = tsw_region_alloc(s->region, graph->value_count, sizeof *s->buffer_of);
    s->first_scratch = tsw_region_alloc(s->region, graph->op_count + 1, sizeof *s->first_scratch);
    s->buffers = tsw_region_alloc(s->region, most, sizeof *s->buffers);
    s->values = tsw_region_alloc(s->region, most, sizeof *s->values);
    s->offsets = tsw_region_alloc(s->region, most, sizeof *s->offsets);
    if (!s->buffer_of || !s->first_scratch || !s->buffers || !s->values || !s->offsets)
        return tsw_no_memory(s->error);
    for (uint32_t id = 0; id < graph->value_count; id++) {
        bool planned = graph->values[id].kind == TSW_VALUE_ACTIVATION && model->tensors[id].bytes;
        s->buffer_of[id] = planned ? s->count : TSW_NO_ID;
        if (planned) add_buffer(s, id, model->tensors[id].bytes);
    }
    s->ledger.planned_tensors = s->first_scratch[0] = s->count;
    for (uint32_t id = 0; id < graph->op_count; id++) {
        const tsw_op *op = &graph->ops[id];
        tsw_call call = tsw_call_of(graph->values, op, &model->ops[id]);
        tsw_op_cost cost = tsw_op_cost_of(model, s->platform, graph->values, op, &call);
        for (uint32_t i = 0; i < cost.scratch_count; i++)
            add_buffer(s, TSW_NO_ID, cost.scratch_bytes[i]);
        s->first_scratch[id + 1] = s->count;
        tsw_ledger_add(&s->ledger, &cost);
        needs->unknown_ops += cost.guessed;
    }
    return TSW_OK;
}

static void mark_buffer(simulation *s, uint32_t buffer, bool creates) {
    if (buffer == TSW_NO_ID) return;
    s->buffers[buffer].upper = (int64_t)s->steps.count;
    if (creates && !s->buffers[buffer].lower)
        s->buffers[buffer].lower = s->buffers[buffer].upper - 1;
}

static void mark(simulation *s, tsw_ids ids, bool creates) {
    s->visits += ids.count;
    for (uint32_t i = 0; i < ids.count; i++)
        if (ids.ids[i] != TSW_NO_ID) mark_buffer(s, s->buffer_of[ids.ids[i]], creates);
}

static tsw_status next_step(simulation *s, const char *name) {
    if (s->steps.count == MAX_STEPS || s->visits > 64 * MAX_STEPS)
        return TSW_FAIL(s->error, TSW_ERR_LIMIT,
                        "with each call of a subgraph counted, the model "
                        "has more than %s steps",
                        TSW_COUNT(MAX_STEPS));
    return TSW_PUSH(&s->region->allocator, s->steps, name) ? TSW_OK : tsw_no_memory(s->error);
}

static tsw_status mark_subgraph(simulation *s, uint32_t index, uint32_t depth) {
    const tsw_graph *graph = &s->model->graph;
    const tsw_subgraph *subgraph = &graph->subgraphs[index];
    if (depth == TSW_MAX_GRAPH_DEPTH)
        return TSW_FAIL(s->error, TSW_ERR_LIMIT, "subgraphs nest more than %d deep",
                        TSW_MAX_GRAPH_DEPTH);
    TSW_TRY(next_step(s, "inputs"));
    mark(s, subgraph->inputs, true);
    for (uint32_t id = subgraph->first_op; id < subgraph->first_op + subgraph->op_count; id++) {
        const tsw_op *op = &graph->ops[id];
        TSW_TRY(next_step(s, op->type));
        mark(s, op->outputs, true);
        for (uint32_t i = s->first_scratch[id]; i < s->first_scratch[id + 1]; i++)
            mark_buffer(s, i, true);
        for (uint32_t i = 0; i < op->subgraphs.count; i++)
            TSW_TRY(mark_subgraph(s, op->subgraphs.ids[i], depth + 1));
        mark(s, op->inputs, false);
        mark(s, op->outputs, false);
    }
    mark(s, subgraph->outputs, true);
    return TSW_OK;
}

typedef struct placed {
    uint64_t offset, end;
    uint32_t lower, upper, buffer;
    bool fixed;
} placed;

// Fixed buffers first. Then the largest, and of equal ones the last.
static int compare_turns(const void *left, const void *right) {
    const placed *a = left, *b = right;
    if (a->fixed != b->fixed) return a->fixed ? -1 : 1;
    if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
    if (a->end != b->end) return a->end > b->end ? -1 : 1;
    return a->buffer > b->buffer ? -1 : 1;
}

static tsw_status place(simulation *s, uint64_t *out_bytes) {
    placed *all = TSW_NEW(&s->region->allocator, placed, s->count);
    if (!all) return tsw_no_memory(s->error);
    for (uint32_t i = 0; i < s->count; i++) {
        const tsw_buffer *buffer = &s->buffers[i];
        bool fixed =
            s->model->plan && s->values[i] != TSW_NO_ID && s->model->plan[s->values[i]] >= 0;
        uint64_t offset = fixed ? (uint64_t)s->model->plan[s->values[i]] : 0;
        all[i] = (placed){offset,
                          offset + buffer->size_bytes,
                          (uint32_t)buffer->lower,
                          (uint32_t)buffer->upper,
                          i,
                          fixed};
    }
    qsort(all, s->count, sizeof *all, compare_turns);
    // Those before `turn` are placed, and in order of offset.
    for (uint32_t turn = 0; turn < s->count; turn++) {
        placed next = all[turn];
        uint64_t size = next.end - next.offset;
        for (uint32_t i = 0; !next.fixed && i < turn && all[i].offset < next.offset + size; i++)
            if (all[i].lower < next.upper && next.lower < all[i].upper)
                next.offset = TSW_MAX(next.offset, all[i].end);
        next.end = next.offset + size;
        uint32_t at = turn;
        while (at && all[at - 1].offset > next.offset) at--;
        memmove(all + at + 1, all + at, (turn - at) * sizeof *all);
        all[at] = next;
        s->offsets[next.buffer] = next.offset;
        *out_bytes = TSW_MAX(*out_bytes, next.end);
    }
    tsw_free(&s->region->allocator, all);
    return TSW_OK;
}

static tsw_status simulate(simulation *s, tsw_micro *micro) {
    tsw_micro_needs *needs = &micro->needs;
    TSW_TRY(list_buffers(s, needs));
    TSW_TRY(next_step(s, "unused tensors"));
    TSW_TRY(mark_subgraph(s, 0, 0));
    TSW_TRY(place(s, &needs->planned_bytes));
    needs->persistent_bytes = tsw_ledger_persistent_bytes(&s->ledger);
    needs->arena_bytes = tsw_ledger_arena_bytes(&s->ledger, needs->planned_bytes);
    needs->estimate_bytes = tsw_ledger_estimate_bytes(&s->ledger, needs->planned_bytes);
    micro->arenas = tsw_ledger_arenas(&s->ledger, needs->planned_bytes);
    needs->assumptions = s->model->is_circle ? "that this Circle model is first converted to TFLite"
                                             : s->platform->assumptions[s->ledger.guessed];
    needs->has_plan = s->model->plan != NULL;

    const char **steps = (const char **)tsw_region_alloc(s->region, s->steps.count, sizeof *steps);
    if (!steps) return tsw_no_memory(s->error);
    for (size_t i = 0; i < s->steps.count; i++) steps[i] = s->steps.items[i];
    micro->layout = (tsw_table){.problem = {.buffers = s->buffers, .buffer_count = s->count},
                                .offsets = s->offsets,
                                .steps = steps,
                                .step_count = (uint32_t)s->steps.count};
    return tsw_table_label(&micro->layout, &s->model->graph, s->values, s->region, s->error);
}

static tsw_status pose_problem(tsw_micro *micro, const tsw_tflite *model,
                               const tsw_platform *platform, tsw_region *scratch,
                               tsw_net_problem *posed, tsw_error *error) {
    tsw_net net;
    tsw_tiled_net tiled;
    TSW_TRY(tsw_net_init(&net, model, platform, false, scratch, error));
    TSW_TRY(tsw_tiled_net_init(&tiled, &net, 0, scratch, error));
    tsw_tiled_net_build(&tiled, NULL);
    TSW_TRY(tsw_net_problem_update(posed, &tiled, error));
    return tsw_net_problem_table(posed, &tiled, &micro->region, &micro->problem, error);
}

tsw_status tsw_micro_create(const tsw_tflite *model, tsw_kernels kernels,
                            const tsw_allocator *allocator, tsw_micro **out_micro,
                            tsw_error *error) {
    return tsw_micro_create_for(model, TSW_TARGET_ANY, kernels, allocator, out_micro, error);
}

tsw_status tsw_micro_create_for(const tsw_tflite *model, tsw_target target, tsw_kernels kernels,
                                const tsw_allocator *allocator, tsw_micro **out_micro,
                                tsw_error *error) {
    *out_micro = NULL;
    const tsw_platform *platform;
    TSW_TRY(tsw_platform_find(kernels, target, &platform, error));
    tsw_micro *micro = TSW_NEW(allocator, tsw_micro, 1);
    if (!micro) return tsw_no_memory(error);
    tsw_region scratch = micro->region = (tsw_region){.allocator = tsw_allocator_keep(allocator)};
    tsw_net_problem posed = {.allocator = allocator};
    tsw_status status = pose_problem(micro, model, platform, &scratch, &posed, error);
    tsw_net_problem_release(&posed);
    tsw_region_release(&scratch);
    simulation s = {.model = model,
                    .platform = platform,
                    .region = &micro->region,
                    .ledger = tsw_ledger_open(model, platform),
                    .error = error};
    if (status == TSW_OK) status = simulate(&s, micro);
    tsw_free(allocator, (void *)s.steps.items);
    if (status == TSW_OK)
        *out_micro = micro;
    else
        tsw_micro_destroy(micro);
    return status;
}

void tsw_micro_destroy(tsw_micro *micro) {
    if (!micro) return;
    tsw_region_release(&micro->region);
    tsw_free(&micro->region.allocator, micro);
}

const tsw_micro_needs *tsw_micro_get_needs(const tsw_micro *micro) { return &micro->needs; }
const tsw_micro_arenas *tsw_micro_get_arenas(const tsw_micro *micro) { return &micro->arenas; }
const tsw_table *tsw_micro_problem(const tsw_micro *micro) { return &micro->problem; }
const tsw_table *tsw_micro_layout(const tsw_micro *micro) { return &micro->layout; }
