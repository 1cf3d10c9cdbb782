// Sharing storage between an IF or a WHILE of the model's own and the subgraphs that it calls.
//
// TFLM copies values in and out of a subgraph, and liveness keeps those at its boundary from
// sharing, so the subgraph never writes its inputs. Each can thus lie where it is copied from. Its
// result can lie where it is copied to, once that place is free.
#include "fit/problem.h"

typedef struct calls {
    const tsw_net *net;
    const tsw_graph *graph;
    const tsw_lifetime *lifetimes;
    tsw_buffer *buffers;
    uint32_t buffer_count;
} calls;

static uint32_t occurrences(tsw_ids list, uint32_t value) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < list.count; i++) count += list.ids[i] == value;
    return count;
}

// NULL for a value that is not planned, or may not share.
static tsw_buffer *buffer_of(const calls *t, uint32_t value) {
    if (value == TSW_NO_ID || t->net->values[value].apart || t->net->values[value].writers != 1)
        return NULL;
    uint32_t buffer = t->lifetimes[value].buffer;
    return buffer == TSW_NO_ID ? NULL : &t->buffers[buffer];
}

// Puts `value`, if it shares with nothing yet, where `host` is.
static void tie(const calls *t, uint32_t value, uint32_t host) {
    tsw_buffer *inner = buffer_of(t, value);
    const tsw_buffer *outer = buffer_of(t, host);
    if (!inner || !outer || inner == outer || inner->placement != TSW_PLACE_FREE ||
        inner->size_bytes != outer->size_bytes)
        return;
    for (uint32_t i = 0; i < t->buffer_count; i++)
        if (t->buffers[i].placement == TSW_PLACE_INSIDE &&
            &t->buffers[t->buffers[i].parent] == inner)
            return;
    bool nested = outer->placement == TSW_PLACE_INSIDE;
    inner->placement = TSW_PLACE_INSIDE;
    inner->parent = nested ? outer->parent : t->lifetimes[host].buffer;
    inner->offset = nested ? outer->offset : 0;
}

// Whether the subgraph computes this output, and has it only once.
static bool is_own_result(const tsw_subgraph *body, uint32_t value) {
    return occurrences(body->outputs, value) == 1 && !occurrences(body->inputs, value);
}

static void tie_branch(const calls *t, const tsw_op *op, const tsw_subgraph *branch) {
    for (uint32_t i = 0; i < branch->inputs.count; i++)
        if (occurrences(branch->inputs, branch->inputs.ids[i]) == 1)
            tie(t, branch->inputs.ids[i], tfl_id(op->inputs, i + 1));
    for (uint32_t i = 0; i < branch->outputs.count; i++)
        if (is_own_result(branch, branch->outputs.ids[i]))
            tie(t, branch->outputs.ids[i], tfl_id(op->outputs, i));
}

// The state of a loop lives in the WHILE's outputs.
static void tie_state(const calls *t, const tsw_op *op, uint32_t i) {
    const tsw_subgraph *condition = &t->graph->subgraphs[op->subgraphs.ids[0]];
    const tsw_subgraph *body = &t->graph->subgraphs[op->subgraphs.ids[1]];
    uint32_t state = op->outputs.ids[i], start = tfl_id(op->inputs, i);
    uint32_t tested = tfl_id(condition->inputs, i), before = tfl_id(body->inputs, i);
    uint32_t after = tfl_id(body->outputs, i);
    if (!buffer_of(t, state) || !buffer_of(t, before) || !buffer_of(t, after)) return;
    if (occurrences(condition->inputs, tested) == 1) tie(t, tested, state);
    // Results are copied out one by one, so an input that is another's result must outlast that.
    if (occurrences(body->inputs, before) == 1 &&
        occurrences(body->outputs, before) == (before == after))
        tie(t, before, state);
    bool has_room = buffer_of(t, before)->placement == TSW_PLACE_FREE ||
                    t->lifetimes[before].upper <= t->lifetimes[after].lower;
    if (is_own_result(body, after) && has_room) tie(t, after, state);
    // Inside another loop, the state's place may still hold that one's state.
    uint32_t id = (uint32_t)(op - t->graph->ops);
    if (id >= t->graph->subgraphs[0].first_op && buffer_of(t, start) &&
        occurrences(op->inputs, start) == 1 && t->lifetimes[start].last_op == id)
        tie(t, start, state);
}

static bool is_called_once(const tsw_graph *graph, uint32_t subgraph) {
    uint32_t count = 0;
    for (uint32_t id = 0; id < graph->op_count; id++)
        count += occurrences(graph->ops[id].subgraphs, subgraph);
    return count == 1;
}

void tsw_share_with_bodies(const tsw_tiled_net *tiled, const tsw_liveness *liveness,
                           tsw_buffer *buffers) {
    enum { MOST_ITEMS = 64 }; // Of subgraphs, and of tensors in a call. Each costs a pass.
    const tsw_graph *graph = &tiled->graph;
    if (graph->subgraph_count == 1 || graph->subgraph_count > MOST_ITEMS) return;
    calls t = {tiled->net, graph, tsw_liveness_lifetimes(liveness), buffers,
               tsw_liveness_problem(liveness)->buffer_count};
    // In the order in which they start, so that an operator's own tensors are placed by then.
    for (uint32_t step = 0; step < tsw_liveness_step_count(liveness); step++) {
        uint32_t id = tsw_liveness_op_at(liveness, step);
        const tsw_op *op = &graph->ops[id];
        int32_t code = tiled->details[id].code;
        if (op->subgraphs.count != 2 || op->inputs.count + op->outputs.count > MOST_ITEMS ||
            !is_called_once(graph, op->subgraphs.ids[0]) ||
            !is_called_once(graph, op->subgraphs.ids[1]))
            continue;
        for (uint32_t i = 0; code == TFL_IF && i < 2; i++)
            tie_branch(&t, op, &graph->subgraphs[op->subgraphs.ids[i]]);
        for (uint32_t i = 0; code == TFL_WHILE && i < op->outputs.count; i++) tie_state(&t, op, i);
    }
}
