// The formula of an element, read backwards through the nodes that made it.
#include <assert.h>

#include "graph/edit/proofs/flow.h"

enum { READS_FOR_ONE = 1 << 10, DEEPEST = 96 };

static ir_sym read_element(void *context, uint32_t value, const ir_sym *index);

static ir_sym from_producer(ir_flow *flow, uint32_t value, const ir_sym *index) {
    const flow_value *own = &flow->of[value];
    // What a later call has overwritten no longer tells how this value was made.
    if (own->same_as != TSW_NO_ID)
        return flow->of[own->same_as].time < own->time ? read_element(flow, own->same_as, index)
                                                       : SYM_UNKNOWN;
    uint32_t node = tsw_ir_producer(flow->shapes.ir, value), output = 0;
    if (node == TSW_NO_ID) return SYM_UNKNOWN;
    shaped_node n = tsw_node_at(&flow->shapes, node);
    if (n.inputs.count > IR_MOST_NEEDS || n.outputs.count > IR_MOST_NEEDS) return SYM_UNKNOWN;
    for (uint32_t i = 0; i < n.inputs.count; i++)
        if (tsw_flow_input(flow, &n, i).time > own->time) return SYM_UNKNOWN;
    while (n.outputs.ids[output] != value) output++;
    return tsw_element_compute(&n, output, index, (element_source){read_element, flow});
}

// 1 if `distance` is below `limit`, or there is none.
static ir_sym is_within(ir_symbols *s, ir_sym distance, uint64_t limit) {
    if (!limit) return SYM_ONE;
    return tsw_sym_apply(s, SYM_HOLDS, tsw_sym_affine(s, distance, -1, (int64_t)limit - 1),
                         SYM_ZERO);
}

static ir_sym from_band(ir_flow *flow, uint32_t value, const ir_sym *index) {
    ir_symbols *s = &flow->shapes.symbols;
    const ir_shape *shape = &flow->shapes.of[value];
    const ir_band *band = &flow->scanned.band;
    if (flow->scanned.value != value)
        flow->scanned.is_band = tsw_ir_band(flow->shapes.ir, value, &flow->scanned.band);
    flow->scanned.value = value;
    if (!flow->scanned.is_band) return SYM_UNKNOWN;
    ir_sym row = shape->rank > 1 ? index[shape->rank - 2] : SYM_ZERO;
    ir_sym column = shape->rank > 0 ? index[shape->rank - 1] : SYM_ZERO;
    ir_sym is_inside = tsw_sym_mul(s, is_within(s, tsw_sym_sub(s, row, column), band->below),
                                   is_within(s, tsw_sym_sub(s, column, row), band->above));
    return tsw_element_choose(s, is_inside, tsw_element_of_bytes(s, shape->dtype, &band->inside, 0),
                              tsw_element_of_bytes(s, shape->dtype, &band->outside, 0));
}

static ir_sym opaque(ir_flow *flow, uint32_t value, const ir_sym *index) {
    ir_symbols *s = &flow->shapes.symbols;
    const ir_shape *shape = &flow->shapes.of[value];
    const flow_value *own = &flow->of[value];
    uint32_t cut = tsw_flow_cut_axes(flow, shape);
    if (!flow->proof->place) return SYM_UNKNOWN;
    if (own->kind != FLOW_FREE && (own->kind != FLOW_FOLLOWS || cut & (cut - 1)))
        return SYM_UNKNOWN;
    ir_sym element = tsw_sym_number(s, (int64_t)own->time << 32 | value);
    for (int32_t axis = 0; axis < TSW_MAX(shape->rank, 1); axis++) {
        ir_sym place = axis >= shape->rank ? SYM_ZERO
                       : cut >> axis & 1 ? flow->proof->place(flow, shape->dims[axis], index[axis])
                                         : index[axis];
        element = tsw_sym_apply(s, SYM_OPAQUE, element, place);
    }
    return element;
}

static ir_sym read_element(void *context, uint32_t value, const ir_sym *index) {
    ir_flow *flow = context;
    if (flow->reads-- <= 0 || flow->reads_in_all-- <= 0 || flow->depth == DEEPEST)
        return SYM_UNKNOWN;
    ir_sym element;
    if (flow->proof->element && flow->proof->element(flow, value, index, &element)) return element;
    element = tsw_element_stored(&flow->shapes, value, index);
    if (!(tsw_sym_marks(&flow->shapes.symbols, element) & MARK_DATA)) return element;
    flow->depth++;
    bool is_constant = flow->shapes.ir->values.items[value].kind == TSW_VALUE_CONSTANT;
    element = (is_constant ? from_band : from_producer)(flow, value, index);
    flow->depth--;
    return tsw_sym_marks(&flow->shapes.symbols, element) & MARK_DATA ? opaque(flow, value, index)
                                                                     : element;
}

ir_sym tsw_flow_formula(ir_flow *flow, uint32_t value, const ir_sym *index) {
    if (tsw_shapes_of(&flow->shapes, value)->rank == TSW_ANY) return SYM_UNKNOWN;
    assert(flow->shapes.closed); // What holds under the facts is no ground for a condition.
    flow->reads = READS_FOR_ONE;
    return read_element(flow, value, index);
}

ir_sym tsw_flow_any_index(ir_flow *flow, ir_sym extent, sym_marks marks) {
    ir_symbols *s = &flow->shapes.symbols;
    int64_t number;
    if (extent == SYM_ONE) return SYM_ZERO;
    if (tsw_sym_is_number(s, extent, &number))
        return tsw_sym_variable(s, MARK_INDEX | marks, 0, number - 1);
    ir_sym index = tsw_sym_variable(s, MARK_INDEX | marks, 0, INT64_MAX);
    if (s->fact_count < SYM_MOST_FACTS)
        s->facts[s->fact_count++] = tsw_sym_affine(s, tsw_sym_sub(s, extent, index), 1, -1);
    return index;
}
