// Brings a graph's view up to date after edits.
//
// First each node learns what its bodies read from its own subgraph, by climbing from every use to
// the subgraph of the value. A depth-first walk over those reads and the inputs then gives each
// node its place, and the nodes are permuted in their arrays. Last, a walk backwards marks the
// values that an engine reads while it loads.

#include "base/arith.h"
#include "base/error.h"
#include "graph/edit/build.h"

enum { DEEPEST_CALL = 64 };

// A node's state while settling.
typedef struct node_visit {
    uint32_t last_outer_read; // One more than the value that was last added to them.
    uint32_t next_read, parent, place;
    bool open, placed;
} node_visit;

static tsw_status refuse(const tsw_ir *ir, uint32_t node, const char *cause, tsw_error *error) {
    const tsw_op *op = &ir->ops.items[node];
    return TSW_FAIL(error, TSW_ERR_FORMAT, "%s node \"%s\" %s", op->type, op->name ? op->name : "",
                    cause);
}

// Counts each node's outer reads and, where it has room for them, stores them.
static tsw_status find_outer_reads(tsw_ir *ir, node_visit *visits, tsw_error *error) {
    ir_node *nodes = ir->nodes.items;
    for (uint32_t value = 0; value < ir->values.count; value++) {
        const ir_value *details = &ir->value_details.items[value];
        TSW_IR_EACH_USE(ir, value, use) {
            uint32_t at = use->node == TSW_NO_ID ? use->index : nodes[use->node].subgraph;
            uint32_t owner = TSW_NO_ID;
            for (; at != TSW_NO_ID && at != details->subgraph; at = tsw_ir_parent(ir, at))
                owner = ir->subgraph_details.items[at].owner;
            if (at == TSW_NO_ID || details->removed)
                return TSW_FAIL(error, TSW_ERR_ARGUMENT, "\"%s\" is read where it is not defined",
                                ir->values.items[value].spec.name);
            if (owner == TSW_NO_ID || visits[owner].last_outer_read == value + 1) continue;
            visits[owner].last_outer_read = value + 1;
            tsw_ids *reads = &nodes[owner].shown.outer_reads;
            if (reads->ids) ((uint32_t *)reads->ids)[reads->count] = value;
            reads->count++;
        }
    }
    return TSW_OK;
}

// The view leaves out the main graph's inputs that have an initializer.
static tsw_ids list_ends(const tsw_ir *ir, const ir_declarations *ends, bool without_constants,
                         uint32_t **room) {
    tsw_ids list = {*room, 0};
    for (size_t i = 0; i < ends->count; i++) {
        uint32_t value = ends->items[i].value;
        if (!without_constants || ir->values.items[value].kind != TSW_VALUE_CONSTANT)
            (*room)[list.count++] = value;
    }
    *room += list.count;
    return list;
}

static tsw_status make_lists(tsw_ir *ir, node_visit *visits, tsw_error *error) {
    ir_node *nodes = ir->nodes.items;
    const ir_subgraph *graphs = ir->subgraph_details.items;
    for (size_t i = 0; i < ir->nodes.count; i++) nodes[i].shown.outer_reads = (tsw_ids){0};
    TSW_TRY(find_outer_reads(ir, visits, error));
    uint64_t total = 0;
    for (size_t i = 0; i < ir->nodes.count; i++) total += nodes[i].shown.outer_reads.count;
    for (size_t i = 0; i < ir->subgraphs.count; i++)
        total += graphs[i].inputs.count + graphs[i].outputs.count;
    tsw_free(&ir->region.allocator, ir->settled_ids);
    uint32_t *room = ir->settled_ids = TSW_NEW(&ir->region.allocator, uint32_t, total);
    if (!room) return tsw_no_memory(error);
    for (size_t i = 0; i < ir->subgraphs.count; i++) {
        ir->subgraphs.items[i].inputs = list_ends(ir, &graphs[i].inputs, i == 0, &room);
        ir->subgraphs.items[i].outputs = list_ends(ir, &graphs[i].outputs, false, &room);
    }
    for (size_t i = 0; i < ir->nodes.count; i++) {
        uint32_t count = nodes[i].shown.outer_reads.count;
        nodes[i].shown.outer_reads = (tsw_ids){room, 0};
        room += count;
        visits[i].last_outer_read = 0;
    }
    return find_outer_reads(ir, visits, error);
}

// The node of the same subgraph that writes the `index`th value that `node` reads, or TSW_NO_ID.
// False when there are no more values.
static bool find_writer(const tsw_ir *ir, uint32_t node, uint32_t index, uint32_t *out_writer) {
    const ir_node *nodes = ir->nodes.items;
    tsw_ids list = ir->ops.items[node].inputs;
    if (index >= list.count) {
        index -= list.count;
        list = nodes[node].shown.outer_reads;
        if (index >= list.count) return false;
    }
    uint32_t writer = tsw_ir_producer(ir, list.ids[index]);
    bool near = writer != TSW_NO_ID && nodes[writer].subgraph == nodes[node].subgraph;
    *out_writer = near ? writer : TSW_NO_ID;
    return true;
}

// ONNX asks for sorted nodes, but ONNX Runtime does not, and its own tools write them unsorted.
// Depth first, nodes that are in order stay as they are.
static tsw_status place_nodes(const tsw_ir *ir, uint32_t first, node_visit *visits,
                              uint32_t *placed, tsw_error *error) {
    for (uint32_t root = first; root != TSW_NO_ID; root = ir->nodes.items[root].next) {
        if (visits[root].placed) continue;
        visits[root] = (node_visit){.parent = TSW_NO_ID, .open = true};
        for (uint32_t node = root, writer; node != TSW_NO_ID;) {
            if (!find_writer(ir, node, visits[node].next_read++, &writer)) {
                visits[node].placed = true;
                visits[node].place = (*placed)++;
                node = visits[node].parent;
            } else if (writer != TSW_NO_ID && !visits[writer].placed) {
                if (visits[writer].open)
                    return refuse(ir, writer, "depends on its own output", error);
                visits[writer] = (node_visit){.parent = node, .open = true};
                node = writer;
            }
        }
    }
    return TSW_OK;
}

static void renumber(uint32_t *node, const node_visit *visits) {
    if (*node != TSW_NO_ID) *node = visits[*node].place;
}

static void move_to_places(tsw_ir *ir, node_visit *visits, uint32_t kept) {
    tsw_op *ops = ir->ops.items;
    ir_node *nodes = ir->nodes.items;
    for (uint32_t i = 0, removed = kept; i < ir->nodes.count; i++) {
        assert(visits[i].placed == (nodes[i].subgraph != TSW_NO_ID));
        if (!visits[i].placed) visits[i].place = removed++;
    }
    for (size_t i = 0; i < ir->values.count; i++)
        renumber(&ir->value_details.items[i].producer, visits);
    for (size_t i = 0; i < ir->subgraphs.count; i++) {
        renumber(&ir->subgraph_details.items[i].owner, visits);
        renumber(&ir->subgraph_details.items[i].first_node, visits);
        renumber(&ir->subgraph_details.items[i].last_node, visits);
    }
    for (uint32_t i = 0; i < ir->nodes.count; i++) {
        renumber(&nodes[i].previous, visits);
        renumber(&nodes[i].next, visits);
        for (uint32_t k = 0; k < ops[i].inputs.count; k++)
            ir->uses.items[nodes[i].first_use + k].node = visits[i].place;
    }
    for (uint32_t i = 0; i < ir->nodes.count; i++) {
        for (uint32_t to; (to = visits[i].place) != i;) {
            tsw_op op = ops[to];
            ir_node node = nodes[to];
            ops[to] = ops[i], ops[i] = op;
            nodes[to] = nodes[i], nodes[i] = node;
            visits[i].place = visits[to].place, visits[to].place = to;
        }
    }
    ir->ops.count = ir->nodes.count = kept;
}

static tsw_status sort_nodes(tsw_ir *ir, node_visit *visits, tsw_error *error) {
    uint32_t placed = 0;
    for (size_t i = 0; i < ir->subgraphs.count; i++) {
        tsw_subgraph *graph = &ir->subgraphs.items[i];
        graph->first_op = placed;
        TSW_TRY(place_nodes(ir, ir->subgraph_details.items[i].first_node, visits, &placed, error));
        graph->op_count = placed - graph->first_op;
    }
    move_to_places(ir, visits, placed);
    return TSW_OK;
}

static bool is_read_at_load(const tsw_ir *ir, tsw_ids values, uint32_t index) {
    return index < values.count && values.ids[index] != TSW_NO_ID &&
           ir->value_details.items[values.ids[index]].read_at_load;
}

// An engine inlines calls and removes nodes that do nothing, so the mark passes through both.
static void mark_load_reads(tsw_ir *ir, uint32_t subgraph, bool *visited, int depth) {
    if (visited[subgraph] || depth > DEEPEST_CALL) return;
    visited[subgraph] = true;
    const tsw_subgraph *graph = &ir->subgraphs.items[subgraph];
    for (uint32_t id = graph->first_op + graph->op_count; id-- > graph->first_op;) {
        const tsw_op *op = &ir->ops.items[id];
        const ir_node *node = &ir->nodes.items[id];
        for (uint32_t i = 0; i < op->subgraphs.count; i++)
            mark_load_reads(ir, op->subgraphs.ids[i], visited, depth + 1);
        uint32_t mask = node->op->load_inputs;
        if (node->op->traits & TRAIT_FORWARDS) mask |= is_read_at_load(ir, op->outputs, 0);
        tsw_ids formals =
            node->shown.is_call ? ir->subgraphs.items[op->subgraphs.ids[0]].inputs : (tsw_ids){0};
        for (uint32_t i = 0; i < op->inputs.count; i++, mask >>= 1)
            if (op->inputs.ids[i] != TSW_NO_ID && (mask & 1 || is_read_at_load(ir, formals, i)))
                ir->value_details.items[op->inputs.ids[i]].read_at_load = true;
    }
}

tsw_status tsw_ir_settle(tsw_ir *ir, tsw_error *error) {
    if (ir->failed) return tsw_no_memory(error);
    const tsw_allocator *allocator = &ir->region.allocator;
    node_visit *visits = TSW_NEW(allocator, node_visit, ir->nodes.count);
    bool *visited = TSW_NEW(allocator, bool, ir->subgraphs.count);
    tsw_status status = visits && visited ? make_lists(ir, visits, error) : tsw_no_memory(error);
    if (!status) status = sort_nodes(ir, visits, error);
    if (!status) {
        for (size_t i = 0; i < ir->values.count; i++)
            ir->value_details.items[i].read_at_load = false;
        for (uint32_t i = 0; i < ir->subgraphs.count; i++) mark_load_reads(ir, i, visited, 0);
        ir->view = (tsw_graph){ir->values.items,        ir->ops.items,
                               ir->subgraphs.items,     (uint32_t)ir->values.count,
                               (uint32_t)ir->ops.count, (uint32_t)ir->subgraphs.count};
    }
    tsw_free(allocator, visits);
    tsw_free(allocator, visited);
    return status;
}
