#include "model/extents.h"

#include <string.h>

#include "base/arith.h"
#include "model/names.h"

// A cache is [batch, heads, positions, head size], and the result [batch, positions, width].
static ir_sym of_attention(ir_shapes *shapes, uint32_t node, int32_t axis) {
    const tsw_ir *ir = shapes->ir;
    const ir_shape *result = tsw_shapes_of(shapes, ir->ops.items[node].outputs.ids[0]);
    int64_t heads = tsw_ir_attribute_int(ir, node, "num_heads", 0), width;
    int64_t cached_heads = tsw_ir_attribute_int(ir, node, "kv_num_heads", heads);
    if (result->rank != 3 || heads < 1 || cached_heads < 1) return SYM_UNKNOWN;
    if (axis == 1) return tsw_sym_number(&shapes->symbols, cached_heads);
    if (axis != 3 || !tsw_sym_is_number(&shapes->symbols, result->dims[2], &width))
        return SYM_UNKNOWN;
    int64_t size = width / heads;
    bool two_to_a_byte = tsw_ir_attribute_int(ir, node, "kv_cache_bit_width", 0) == 4;
    return tsw_sym_number(&shapes->symbols, two_to_a_byte ? size - size / 2 : size);
}

ir_sym tsw_extent_of_cache(ir_shapes *shapes, uint32_t writer, int32_t axis) {
    if (writer == TSW_NO_ID) return SYM_UNKNOWN;
    if (!tsw_ir_is(shapes->ir, writer, OP_Concat)) return of_attention(shapes, writer, axis);
    const ir_shape *added = tsw_shapes_of(shapes, tsw_ir_input(shapes->ir, writer, 1));
    return axis < added->rank ? added->dims[axis] : SYM_UNKNOWN;
}

int64_t tsw_extent_of_window(const tsw_ir *ir, uint32_t writer) {
    if (!tsw_ir_is(ir, writer, OP_ms_GroupQueryAttention) ||
        !tsw_ir_attribute_int(ir, writer, "sliding_window_cache", 0))
        return 0;
    int64_t window = tsw_ir_attribute_int(ir, writer, "local_window_size", 0);
    return window > 0 && window <= INT32_MAX ? window : 0;
}

static bool is_named(const tsw_ir *ir, uint32_t value, tsw_role role) {
    return !strcmp(ir->values.items[value].spec.name, tsw_role_name(role));
}

static bool is_mask(const tsw_ir *ir, uint32_t value) {
    while (tsw_ir_is(ir, tsw_ir_producer(ir, value), OP_Cast))
        value = tsw_ir_input(ir, tsw_ir_producer(ir, value), 0);
    return value != TSW_NO_ID && is_named(ir, value, TSW_ROLE_MASK);
}

static bool is_number(const tsw_ir *ir, uint32_t value, int64_t *out_number) {
    return tsw_ir_constant_ints(ir, value, out_number, 1) == 1 && *out_number >= INT32_MIN &&
           *out_number <= INT32_MAX;
}

// Whether `value` holds the numbers of positions plus `*out_offset`. They are an input, a count of
// the mask's ones, or a range whose end a run decides.
static bool holds_positions(const tsw_ir *ir, uint32_t value, int64_t *out_offset) {
    enum { MOST_STEPS = 16 };
    *out_offset = 0;
    for (int step = 0; step < MOST_STEPS && value != TSW_NO_ID; step++) {
        uint32_t node = tsw_ir_producer(ir, value), second = tsw_ir_input(ir, node, 1);
        ir_opcode code = tsw_ir_operator(ir, node)->code;
        int64_t number;
        if (node == TSW_NO_ID)
            return is_named(ir, value, TSW_ROLE_POSITIONS) ||
                   is_named(ir, value, TSW_ROLE_CACHE_POSITIONS);
        if (code == OP_Range)
            return !is_number(ir, second, &number) &&
                   is_number(ir, tsw_ir_input(ir, node, 2), &number) && number == 1;
        value = tsw_ir_input(ir, node, 0);
        if (code == OP_CumSum) {
            ++*out_offset;
            return is_mask(ir, value);
        }
        if (code == OP_Mul && is_mask(ir, second)) continue;
        if ((code == OP_Add || code == OP_Sub) && is_number(ir, second, &number))
            *out_offset += code == OP_Add ? number : -number;
        else if (!tsw_ir_has(ir, node, TRAIT_VIEW) && code != OP_Cast && code != OP_Expand &&
                 code != OP_Tile && code != OP_Slice)
            return false;
    }
    return false;
}

static int64_t rows_of_table(const tsw_ir *ir, uint32_t value) {
    const tsw_value *table = value == TSW_NO_ID ? NULL : &ir->values.items[value];
    return table && table->kind == TSW_VALUE_CONSTANT && table->spec.rank == 2
               ? table->spec.dims[0].extent
               : 0;
}

// Zero or less if the node sets no limit.
static int64_t limit_of(const tsw_ir *ir, uint32_t node) {
    int64_t offset, rows;
    switch (tsw_ir_operator(ir, node)->code) {
    case OP_ms_GroupQueryAttention:
        return tsw_ir_attribute_int(ir, node, "do_rotary", 0)
                   ? rows_of_table(ir, tsw_ir_input(ir, node, 7))
                   : 0;
    case OP_ms_RotaryEmbedding: return rows_of_table(ir, tsw_ir_input(ir, node, 2));
    case OP_RotaryEmbedding: return rows_of_table(ir, tsw_ir_input(ir, node, 1));
    case OP_Gather:
        rows = rows_of_table(ir, tsw_ir_input(ir, node, 0));
        return rows > 0 && rows <= INT32_MAX && tsw_ir_axis(ir, node) == 0 &&
                       holds_positions(ir, tsw_ir_input(ir, node, 1), &offset)
                   ? rows - offset
                   : 0;
    default: return 0;
    }
}

// Another If may well take its branch only for the lengths that it has rows for.
static bool runs_at_any_length(const tsw_ir *ir, uint32_t subgraph) {
    if (subgraph == 0) return true;
    if (subgraph == TSW_NO_ID) return false;
    uint32_t owner = ir->subgraph_details.items[subgraph].owner;
    uint32_t condition = tsw_ir_input(ir, owner, 0);
    return tsw_ir_is(ir, owner, OP_If) && condition != TSW_NO_ID &&
           is_named(ir, condition, TSW_ROLE_USE_CACHE);
}

int64_t tsw_extent_of_context(const tsw_ir *ir) {
    int64_t most = INT64_MAX;
    for (uint32_t node = 0; node < ir->nodes.count; node++) {
        int64_t limit =
            runs_at_any_length(ir, ir->nodes.items[node].subgraph) ? limit_of(ir, node) : 0;
        if (limit > 0) most = TSW_MIN(most, limit);
    }
    return most;
}
