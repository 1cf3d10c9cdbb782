#include "model/dependence.h"

#include <string.h>

#include "base/alloc.h"
#include "base/error.h"

static uint64_t gather(const uint64_t *masks, tsw_ids values) {
    uint64_t mask = 0;
    for (uint32_t i = 0; i < values.count; i++)
        if (values.ids[i] != TSW_NO_ID) mask |= masks[values.ids[i]];
    return mask;
}

static void scatter(uint64_t *masks, tsw_ids values, uint64_t mask) {
    for (uint32_t i = 0; i < values.count; i++)
        if (values.ids[i] != TSW_NO_ID) masks[values.ids[i]] |= mask;
}

// A stack threaded through `below`, where zero marks a body never pushed. A body that is met again
// is a function's, which reads nothing of its callers'.
static uint32_t push_bodies(uint64_t *below, uint32_t top, tsw_ids bodies) {
    for (uint32_t i = 0; i < bodies.count; i++) {
        if (!bodies.ids[i] || below[bodies.ids[i]]) continue;
        below[bodies.ids[i]] = (uint64_t)top + 1;
        top = bodies.ids[i];
    }
    return top;
}

static uint64_t gather_reads(const tsw_graph *graph, const tsw_op *op, const uint64_t *masks,
                             uint64_t *below) {
    uint64_t mask = gather(masks, op->inputs);
    for (uint32_t top = push_bodies(below, 0, op->subgraphs); top;) {
        const tsw_subgraph *body = &graph->subgraphs[top];
        top = (uint32_t)(below[top] - 1);
        mask |= gather(masks, body->outputs);
        for (uint32_t i = 0; i < body->op_count; i++) {
            const tsw_op *inner = &graph->ops[body->first_op + i];
            mask |= gather(masks, inner->inputs);
            top = push_bodies(below, top, inner->subgraphs);
        }
    }
    return mask;
}

static void restrict_to(uint64_t *masks, uint64_t which, uint64_t allowed) {
    for (; which; which >>= 1, masks++)
        if (which & 1) *masks &= allowed;
}

tsw_status tsw_dependence_find_dead(const tsw_graph *graph, const tsw_flow *flows,
                                    const uint32_t *values, const uint32_t *writers, uint32_t count,
                                    const tsw_allocator *allocator, uint64_t *out_masks,
                                    tsw_error *error) {
    if (count > TSW_DEPENDENCE_MAX)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "more than 64 values at once");
    const tsw_subgraph *top = graph->subgraphs;
    const tsw_op *ops = graph->ops + top->first_op;
    uint64_t *masks = TSW_NEW(allocator, uint64_t,
                              (uint64_t)graph->value_count + top->op_count + graph->subgraph_count);
    if (!masks) return tsw_no_memory(error);
    uint64_t *reads = masks + graph->value_count, *below = reads + top->op_count;

    // Forwards, a value's mask says which of `values` it may really be.
    for (uint32_t v = 0; v < count; v++) {
        masks[values[v]] |= (uint64_t)1 << v;
        out_masks[v] = UINT64_MAX >> (TSW_DEPENDENCE_MAX - count);
    }
    for (uint32_t i = 0; i < top->op_count; i++) {
        if (flows[i] == TSW_FLOW_SHAPE) continue;
        reads[i] = gather_reads(graph, &ops[i], masks, below);
        if (flows[i] != TSW_FLOW_KERNEL) scatter(masks, ops[i].outputs, reads[i]);
    }
    restrict_to(out_masks, gather(masks, top->outputs), 0);

    // Backwards, it says which of `writers` must wait for it.
    memset(masks, 0, graph->value_count * sizeof *masks);
    for (uint32_t i = top->op_count; i-- > 0;) {
        uint64_t waiting = gather(masks, ops[i].outputs);
        restrict_to(out_masks, reads[i], waiting);
        if (flows[i] != TSW_FLOW_ORDERED && flows[i] != TSW_FLOW_KERNEL) continue;
        for (uint32_t w = 0; w < count; w++)
            if (writers[w] == top->first_op + i) waiting |= (uint64_t)1 << w;
        scatter(masks, ops[i].inputs, waiting);
    }
    tsw_free(allocator, masks);
    return TSW_OK;
}
