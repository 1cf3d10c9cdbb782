#include "tenstow/liveness.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "graph/sharing.h"

struct tsw_liveness {
    tsw_region region;
    tsw_problem problem;
    tsw_lifetime *lifetimes;
    uint32_t *values; // By buffer.
    uint32_t *ops;    // By step.
    uint32_t step_count;
};

enum { UNSEEN, RUNNING, FINISHED, CALLED };

typedef struct body {
    uint32_t stage;
    uint32_t begin, end; // The steps of its first call.
    uint32_t again;      // The end of its last call, if there is more than one.
    uint32_t earlier;    // The body that finished just before it.
} body;

typedef struct walk {
    tsw_sharing sharing;
    tsw_liveness *result;
    body *bodies;
    uint32_t *op_ends;
    uint32_t finished;
    uint32_t callers[TSW_MAX_GRAPH_DEPTH]; // The operation running at each depth.
    uint32_t running[TSW_MAX_GRAPH_DEPTH]; // And its subgraph.
    tsw_error *error;
} walk;

static const char *name_of(const walk *w, uint32_t value) {
    const char *name = w->sharing.graph->values[value].spec.name;
    return name ? name : "";
}

typedef enum use { READ, WRITE, ENTER, LEAVE } use;

static tsw_status touch(walk *w, tsw_ids ids, use how, uint32_t depth) {
    const tsw_graph *graph = w->sharing.graph;
    uint32_t sharing = w->sharing.options.sharing;
    for (uint32_t i = 0; i < ids.count; i++) {
        uint32_t id = ids.ids[i];
        if (id == TSW_NO_ID) continue;
        if (id >= graph->value_count)
            return TSW_FAIL(w->error, TSW_ERR_FORMAT, "the graph has no value %" PRIu32, id);
        tsw_lifetime *life = &w->sharing.lifetimes[id];
        tsw_value_state *state = &w->sharing.states[id];
        bool fresh = state->subgraph == TSW_NO_ID, defines = how == WRITE || how == ENTER;
        bool activation = graph->values[id].kind == TSW_VALUE_ACTIVATION;
        if (fresh) {
            if (!defines && activation && state->bytes)
                return TSW_FAIL(w->error, TSW_ERR_FORMAT, "\"%s\" is read before it is written",
                                name_of(w, id));
            state->depth = defines && activation ? (uint8_t)depth : 0;
            state->subgraph = w->running[state->depth];
            if (how == WRITE) life->first_op = w->callers[state->depth];
            if (how == WRITE) life->lower = w->result->step_count - 1;
        } else if (state->depth > depth || w->running[state->depth] != state->subgraph) {
            return TSW_FAIL(w->error, TSW_ERR_FORMAT, "\"%s\" is used outside its subgraph",
                            name_of(w, id));
        }
        bool boundary = how == ENTER || how == LEAVE;
        state->alone |= (defines && !fresh) || (boundary && (depth || !(sharing & TSW_SHARE_IO)));
        if (life->upper) continue; // It stays until the end already.
        if (boundary && state->depth == depth) {
            life->last_op = TSW_NO_ID;
            life->upper =
                how == LEAVE || !(sharing & (depth ? TSW_REUSE_BODIES : TSW_REUSE_INPUTS));
        } else {
            life->last_op = w->callers[state->depth];
        }
    }
    return TSW_OK;
}

// Numbers the steps and finds each value's first and last operation. Until settle(), a lifetime's
// `upper` only says whether it stays until the end of its subgraph.
static tsw_status visit(walk *w, uint32_t index, uint32_t depth) {
    const tsw_graph *graph = w->sharing.graph;
    tsw_liveness *result = w->result;
    const tsw_subgraph *subgraph = &graph->subgraphs[index];
    if (depth == TSW_MAX_GRAPH_DEPTH)
        return TSW_FAIL(w->error, TSW_ERR_LIMIT, "subgraphs nest more than %d deep",
                        TSW_MAX_GRAPH_DEPTH);
    if ((uint64_t)subgraph->first_op + subgraph->op_count > graph->op_count)
        return TSW_FAIL(w->error, TSW_ERR_FORMAT, "a subgraph has operations that do not exist");
    w->bodies[index].stage = RUNNING;
    w->bodies[index].begin = result->step_count;
    w->running[depth] = index;
    TSW_TRY(touch(w, subgraph->inputs, ENTER, depth));
    for (uint32_t id = subgraph->first_op; id - subgraph->first_op < subgraph->op_count; id++) {
        const tsw_op *op = &graph->ops[id];
        if (w->op_ends[id])
            return TSW_FAIL(w->error, TSW_ERR_FORMAT, "an operation is in two subgraphs");
        uint32_t begin = result->step_count++;
        w->callers[depth] = result->ops[begin] = id;
        w->op_ends[id] = begin + 1;
        TSW_TRY(touch(w, op->inputs, READ, depth));
        TSW_TRY(touch(w, op->outputs, WRITE, depth));
        if (!op->subgraphs.count) continue;
        for (uint32_t i = 0; i < op->subgraphs.count; i++) {
            uint32_t callee = op->subgraphs.ids[i];
            if (callee >= graph->subgraph_count || w->bodies[callee].stage == RUNNING)
                return TSW_FAIL(w->error, TSW_ERR_FORMAT,
                                "subgraph %" PRIu32 " is missing or calls itself", callee);
            if (w->bodies[callee].stage == UNSEEN) TSW_TRY(visit(w, callee, depth + 1));
        }
        result->ops[result->step_count++] = id;
        w->op_ends[id] = result->step_count;
        for (uint32_t i = 0; i < op->subgraphs.count; i++) {
            body *callee = &w->bodies[op->subgraphs.ids[i]];
            if (callee->stage == CALLED) {
                callee->again = result->step_count;
            } else if (!(w->sharing.options.sharing & TSW_REUSE_BODIES)) {
                callee->begin = begin;
                callee->end = result->step_count;
            }
            callee->stage = CALLED;
        }
    }
    w->bodies[index].stage = FINISHED;
    w->bodies[index].end = TSW_MAX(result->step_count, w->bodies[index].begin + 1);
    w->bodies[index].earlier = w->finished;
    w->finished = index;
    return touch(w, subgraph->outputs, LEAVE, depth);
}

static void extend(walk *w, tsw_ids ids, uint32_t end) {
    for (uint32_t i = 0; i < ids.count; i++) {
        if (ids.ids[i] == TSW_NO_ID) continue;
        tsw_lifetime *life = &w->sharing.lifetimes[ids.ids[i]];
        life->upper = TSW_MAX(life->upper, end);
    }
}

// Turns operations into steps.
static void settle(walk *w) {
    const tsw_graph *graph = w->sharing.graph;

    for (uint32_t id = 0; id < graph->value_count; id++) {
        tsw_lifetime *life = &w->sharing.lifetimes[id];
        uint32_t subgraph = w->sharing.states[id].subgraph;
        if (graph->values[id].kind == TSW_VALUE_VARIABLE) {
            life->first_op = life->last_op = TSW_NO_ID;
            life->upper = 1;
            subgraph = 0;
        }
        if (subgraph == TSW_NO_ID) continue;
        if (life->first_op == TSW_NO_ID) life->lower = w->bodies[subgraph].begin;
        if (life->upper)
            life->upper = w->bodies[subgraph].end;
        else
            life->upper = life->last_op == TSW_NO_ID ? life->lower + 1 : w->op_ends[life->last_op];
    }
    // All that a body uses stays until its last call ends. Callers finish after their callees.
    for (uint32_t index = w->finished; index != TSW_NO_ID; index = w->bodies[index].earlier) {
        const tsw_subgraph *subgraph = &graph->subgraphs[index];
        uint32_t again = w->bodies[index].again;
        if (!again) continue;
        extend(w, subgraph->inputs, again);
        extend(w, subgraph->outputs, again);
        for (uint32_t i = 0; i < subgraph->op_count; i++) {
            const tsw_op *op = &graph->ops[subgraph->first_op + i];
            extend(w, op->inputs, again);
            extend(w, op->outputs, again);
            for (uint32_t j = 0; j < op->subgraphs.count; j++) {
                body *callee = &w->bodies[op->subgraphs.ids[j]];
                callee->again = TSW_MAX(callee->again, again);
            }
        }
    }
}

static tsw_status make_problem(walk *w) {
    const tsw_graph *graph = w->sharing.graph;
    tsw_liveness *result = w->result;
    uint32_t count = 0;
    for (uint32_t id = 0; id < graph->value_count; id++) {
        tsw_value_kind kind = graph->values[id].kind;
        tsw_value_state *state = &w->sharing.states[id];
        if (kind == TSW_VALUE_CONSTANT || kind == TSW_VALUE_EXTERNAL || !state->bytes ||
            !result->lifetimes[id].upper)
            continue;
        if (state->bytes > INT64_MAX)
            return TSW_FAIL(w->error, TSW_ERR_NOT_FOUND, "the size of \"%s\" is not known",
                            name_of(w, id));
        result->lifetimes[id].buffer = count++;
    }
    tsw_buffer *buffers = tsw_region_alloc(&result->region, count, sizeof *buffers);
    const char **names = (const char **)tsw_region_alloc(&result->region, count, sizeof *names);
    result->values = tsw_region_alloc(&result->region, count, sizeof *result->values);
    if (!buffers || !names || !result->values) return tsw_no_memory(w->error);

    for (uint32_t step = 0; step < result->step_count; step++)
        tsw_sharing_visit(&w->sharing, result->ops[step], step);
    for (uint32_t id = 0; id < graph->value_count; id++) {
        tsw_lifetime *life = &result->lifetimes[id];
        uint32_t root = life->root = tsw_root_find(w->sharing.roots, id).id;
        life->offset = w->sharing.roots[id].offset;
        if (life->buffer == TSW_NO_ID) continue;
        result->values[life->buffer] = id;
        names[life->buffer] = name_of(w, id);
        buffers[life->buffer] = (tsw_buffer){
            .lower = life->lower,
            .upper = life->upper,
            .size_bytes =
                tsw_round_up(w->sharing.states[id].bytes, w->sharing.options.size_multiple),
            .offset = life->offset,
            .placement = root == id ? TSW_PLACE_FREE : TSW_PLACE_INSIDE,
            .parent = root == id ? 0 : result->lifetimes[root].buffer,
        };
    }
    result->problem = (tsw_problem){.buffers = buffers,
                                    .buffer_count = count,
                                    .names = names,
                                    .alignment = w->sharing.options.alignment};
    return TSW_OK;
}

static tsw_status analyse(walk *w, tsw_region *scratch) {
    const tsw_graph *graph = w->sharing.graph;
    tsw_liveness *result = w->result;
    uint64_t steps = graph->op_count;
    for (uint32_t id = 0; id < graph->op_count; id++) steps += graph->ops[id].subgraphs.count > 0;
    result->ops = tsw_region_alloc(&result->region, steps, sizeof *result->ops);
    result->lifetimes = tsw_region_alloc(&result->region, graph->value_count, sizeof(tsw_lifetime));
    w->sharing.lifetimes = result->lifetimes;
    w->sharing.states = tsw_region_alloc(scratch, graph->value_count, sizeof(tsw_value_state));
    w->sharing.roots = tsw_region_alloc(scratch, graph->value_count, sizeof(tsw_root));
    w->bodies = tsw_region_alloc(scratch, graph->subgraph_count, sizeof *w->bodies);
    w->op_ends = tsw_region_alloc(scratch, graph->op_count, sizeof *w->op_ends);
    if (!result->ops || !result->lifetimes || !w->sharing.states || !w->sharing.roots ||
        !w->bodies || !w->op_ends)
        return tsw_no_memory(w->error);

    for (uint32_t id = 0; id < graph->value_count; id++) {
        uint64_t bytes;
        if (w->sharing.options.value_bytes)
            bytes = w->sharing.options.value_bytes[id];
        else if (tsw_spec_bytes(&graph->values[id].spec, &bytes, NULL) != TSW_OK)
            bytes = TSW_UNKNOWN_BYTES;
        tsw_lifetime *life = &result->lifetimes[id];
        life->first_op = life->last_op = life->buffer = TSW_NO_ID;
        w->sharing.roots[id].id = id;
        w->sharing.states[id] = (tsw_value_state){
            .bytes = bytes,
            .subgraph = TSW_NO_ID,
            .next = TSW_NO_ID,
            .tail = id,
            .alone = !bytes || graph->values[id].kind != TSW_VALUE_ACTIVATION,
        };
    }
    TSW_TRY(visit(w, 0, 0));
    settle(w);
    return make_problem(w);
}

#undef tsw_liveness_create
tsw_status tsw_liveness_create(const tsw_graph *graph, const tsw_liveness_options *options,
                               tsw_liveness **out_liveness, tsw_error *error) {
    *out_liveness = NULL;
    walk w = {.sharing.graph = graph, .finished = TSW_NO_ID, .error = error};
    tsw_liveness_options *ours = &w.sharing.options;
    TSW_TRY(TSW_OPTIONS_READ(ours, allocator, options, error));
    if (!graph->subgraph_count || graph->op_count > INT32_MAX || ours->size_multiple > INT64_MAX)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "the graph has no subgraph, or is too large");
    ours->alignment = TSW_MAX(ours->alignment, 1);
    ours->size_multiple = TSW_MAX(ours->size_multiple, 1);
    w.result = TSW_NEW(ours->allocator, tsw_liveness, 1);
    if (!w.result) return tsw_no_memory(error);
    tsw_region scratch = {.allocator = tsw_allocator_keep(ours->allocator)};
    w.result->region = scratch;
    tsw_status status = analyse(&w, &scratch);
    tsw_region_release(&scratch);
    if (status == TSW_OK)
        *out_liveness = w.result;
    else
        tsw_liveness_destroy(w.result);
    return status;
}

void tsw_liveness_destroy(tsw_liveness *liveness) {
    if (!liveness) return;
    tsw_region_release(&liveness->region);
    tsw_free(&liveness->region.allocator, liveness);
}

const tsw_problem *tsw_liveness_problem(const tsw_liveness *liveness) { return &liveness->problem; }

const tsw_lifetime *tsw_liveness_lifetimes(const tsw_liveness *liveness) {
    return liveness->lifetimes;
}

const uint32_t *tsw_liveness_values(const tsw_liveness *liveness) { return liveness->values; }

uint32_t tsw_liveness_step_count(const tsw_liveness *liveness) { return liveness->step_count; }

uint32_t tsw_liveness_op_at(const tsw_liveness *liveness, int64_t step) {
    return step >= 0 && step < liveness->step_count ? liveness->ops[step] : TSW_NO_ID;
}
