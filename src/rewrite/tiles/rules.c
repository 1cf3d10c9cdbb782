#include "rewrite/tiles/rules.h"

#include <string.h>

#include "graph/edit/shapes/node.h"

static bool is_movable(const tile_study *study, uint32_t value, int32_t axis) {
    const ir_shape *shape = tsw_study_shape(study, value);
    if (!shape->dtype || tsw_dtype_bits(shape->dtype) % 8 || axis >= shape->rank) return false;
    // ONNX Runtime puts casts around operators on half floats, by what their neighbours are.
    if (shape->dtype == TSW_F16 || shape->dtype == TSW_BF16) return false;
    tile_order order = study->orders[value];
    return order == ORDER_PLAIN || !axis ||
           (order == ORDER_BLOCKED && study->block && shape->rank == 4 && axis == 2);
}

// A blocked operator takes its input for blocked, unless it is a convolution of too few channels.
static bool agrees_on_order(const tile_study *study, uint32_t node, uint32_t input) {
    uint32_t value = tsw_ir_input(study->ir, node, input);
    if (!tsw_ir_has(study->ir, node, TRAIT_BLOCKED) || study->orders[value] != ORDER_PLAIN ||
        tsw_ir_is(study->ir, node, OP_nchwc_ReorderInput))
        return true;
    const ir_shape *filter = tsw_study_shape(study, tsw_ir_input(study->ir, node, 1));
    int64_t channels;
    return tsw_ir_is(study->ir, node, OP_nchwc_Conv) && !input && filter->rank > 1 &&
           tsw_ir_attribute_int(study->ir, node, "group", 1) == 1 &&
           tsw_sym_is_number(&study->shapes.symbols, filter->dims[1], &channels) &&
           channels < study->block;
}

static bool has_only(const tsw_ir *ir, uint32_t node, const char *name, int64_t number) {
    int64_t items[TSW_MAX_RANK];
    int64_t count = tsw_ir_attribute_ints(ir, node, name, items, TSW_MAX_RANK);
    for (int64_t i = 0; i < count; i++)
        if (i >= TSW_MAX_RANK || items[i] != number) return false;
    return true;
}

bool tsw_tile_pads(tile_study *study, uint32_t node, int32_t axis, int64_t *out_pads,
                   bool *out_was_padded) {
    shaped_node n = tsw_node_at(&study->shapes, node);
    int32_t count = tsw_node_input(&n, 0)->rank - 2;
    int32_t first = tsw_node_channel_axis(&n, count + 2) == 1 ? 2 : 1;
    for (int32_t i = 0; i < count; i++) {
        ir_sym before, after;
        if (!tsw_axis_pads(&study->shapes, node, first + i, &before, &after) ||
            !tsw_sym_is_number(&study->shapes.symbols, before, &out_pads[i]) ||
            !tsw_sym_is_number(&study->shapes.symbols, after, &out_pads[count + i]))
            return false;
    }
    int32_t own = axis - first;
    if (own < 0 || own >= count) return false;
    *out_was_padded = out_pads[own] || out_pads[count + own];
    out_pads[own] = out_pads[count + own] = 0;
    return true;
}

static bool is_finite(const tile_study *study, uint32_t value) {
    const uint32_t exponent = 0x7F800000;
    const char *bytes = tsw_study_constant(study, value);
    if (!bytes || tsw_study_shape(study, value)->dtype != TSW_F32) return false;
    uint64_t count =
        study->ir->tensors.items[study->ir->value_details.items[value].tensor].bytes / 4;
    uint32_t endless = 0;
    for (uint64_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, bytes + i * sizeof bits, sizeof bits);
        endless |= (bits & exponent) == exponent;
    }
    return !endless;
}

// Whether MLAS gives a convolution of floats the same code with `pads` as with its own, and gives
// zeros the effect of padding.
static bool pads_with_zeros(tile_study *study, uint32_t node, int32_t axis, const int64_t *pads,
                            tsw_sliding window) {
    uint32_t weights = tsw_ir_input(study->ir, node, 1);
    const ir_shape *filter = tsw_study_shape(study, weights);
    bool stays_padded = false, is_single = filter->rank > 3 && filter->dims[1] == SYM_ONE;
    for (int32_t i = 0; i < 2 * (filter->rank - 2); i++) stays_padded |= pads[i] != 0;
    // With no padding at all, there is other code for a kernel of one position, and for one that
    // has a single channel and is as wide as the image.
    if (filter->rank < 3 || window.span == 1 || (is_single && !stays_padded)) return false;
    // Blocked and depthwise kernels skip the padding, where a zero times an infinity is a NaN.
    if (tsw_ir_has(study->ir, node, TRAIT_BLOCKED)) return is_finite(study, weights);
    if (!is_single) return true;
    // There are depthwise kernels for 3 x 3 with a padding of at most 1, and in releases after 1.24
    // for 7 x 7 with a stride of 2 and a padding of 3.
    ir_sym before, after;
    tsw_axis_pads(&study->shapes, node, axis, &before, &after);
    bool is_wide = !tsw_sym_at_least(&study->shapes.symbols, SYM_ONE, before) ||
                   !tsw_sym_at_least(&study->shapes.symbols, SYM_ONE, after);
    bool is_grouped = tsw_ir_attribute_int(study->ir, node, "group", 1) > 1;
    return !(window.span == 3 && is_wide) &&
           !(window.span == 7 && window.stride == 2 && is_grouped) && is_finite(study, weights);
}

// Sums of integers are exact, so any kernel will do.
static bool pads_with_zero_point(const tile_study *study, uint32_t node, tile_rule *rule) {
    enum { ZERO_POINT = 2 };
    uint32_t value = tsw_ir_input(study->ir, node, ZERO_POINT);
    const uint8_t *zero = value == TSW_NO_ID ? &rule->filling : tsw_study_constant(study, value);
    if (!zero || (value != TSW_NO_ID && !tsw_study_is_scalar(study, value))) return false;
    rule->filling = *zero;
    return true;
}

// Whether the node gives the same bits when it finds its padding in its input.
static bool can_be_padded(tile_study *study, uint32_t node, int32_t axis, tile_rule *rule) {
    const tsw_ir *ir = study->ir;
    int64_t pads[2 * TSW_MAX_RANK] = {0};
    bool was_padded;
    if (!tsw_tile_pads(study, node, axis, pads, &was_padded)) return false;
    ir_opcode code = tsw_ir_operator(ir, node)->code;
    if (rule->change == CHANGE_TRANSPOSED_PADS)
        return !tsw_ir_attribute(ir, node, "output_shape") && code == OP_ConvTranspose;
    // A position that a window has twice changes no maximum, even among NaNs and signed zeros.
    rule->repeats_edge =
        code == OP_MaxPool || code == OP_nchwc_MaxPool || code == OP_ms_NhwcMaxPool;
    if (!was_padded && !tsw_ir_attribute_int(ir, node, "ceil_mode", 0)) return true;
    if (rule->repeats_edge) return has_only(ir, node, "dilations", 1);
    if (code == OP_Conv || code == OP_ms_FusedConv || code == OP_nchwc_Conv)
        return pads_with_zeros(study, node, axis, pads, rule->window);
    return tsw_ir_operator(ir, node)->rule == AXES_CONV && pads_with_zero_point(study, node, rule);
}

static bool take_window(tile_study *study, uint32_t node, int32_t axis, const ir_cut *cut,
                        tile_rule *rule) {
    const ir_need *need = &cut->needs[0];
    rule->window = need->window;
    rule->change = cut->change;
    if (need->kind != NEED_WINDOW || need->axis != axis ||
        !tsw_sym_is_number(&study->shapes.symbols, need->pad, &rule->window.pad))
        return false;
    enum { RESIZE_SIZES = 3 };
    if (cut->change == CHANGE_CROP) return tsw_ir_input(study->ir, node, RESIZE_SIZES) == TSW_NO_ID;
    if ((cut->change != CHANGE_PADS && cut->change != CHANGE_TRANSPOSED_PADS) ||
        !can_be_padded(study, node, axis, rule))
        return false;
    if (cut->change == CHANGE_PADS && rule->window.span == 1 && rule->window.stride == 1 &&
        !rule->window.pad)
        rule->change = CHANGE_NONE;
    return true;
}

// Between channels and blocks of pixels is a window that needs no padding.
static void take_blocks(const tile_study *study, ir_cut *cut) {
    ir_need *need = &cut->needs[0];
    int64_t per, take;
    if (need->kind != NEED_BLOCKS || !tsw_sym_is_number(&study->shapes.symbols, need->per, &per) ||
        !tsw_sym_is_number(&study->shapes.symbols, need->take, &take) || TSW_MIN(per, take) != 1 ||
        TSW_MAX(per, take) > INT16_MAX)
        return;
    *need = (ir_need){NEED_WINDOW, need->axis, .window = {per * take, per * take, 0, per > 1},
                      .pad = SYM_ZERO};
    cut->change = CHANGE_CROP;
}

static bool take_rule(tile_study *study, uint32_t node, uint32_t output, int32_t axis,
                      tile_rule *rule) {
    const tsw_ir *ir = study->ir;
    const tsw_op *op = &ir->ops.items[node];
    ir_cut cut;
    if (!is_movable(study, op->outputs.ids[output], axis) ||
        !tsw_axis_rule(&study->shapes, node, output, axis, &cut) || cut.bits.never)
        return false;
    rule->bits = cut.bits;
    if (TSW_MAX(cut.bits.least_by_shape, cut.bits.least_threaded) >= tsw_study_numbers(study))
        return false;
    if (tsw_ir_operator(ir, node)->rule == AXES_SHUFFLE) take_blocks(study, &cut);
    if (cut.change != CHANGE_NONE && !take_window(study, node, axis, &cut, rule)) return false;
    bool is_view = tsw_ir_has(ir, node, TRAIT_VIEW);
    for (uint32_t i = 0; i < op->inputs.count; i++) {
        const ir_need *need = &cut.needs[i];
        rule->axes[i] = TILE_UNCUT;
        if (need->kind == NEED_WHOLE || (need->kind == NEED_EXTENTS && is_view)) continue;
        bool slides = !i && cut.change != CHANGE_NONE;
        if ((need->kind != NEED_SAME && !slides) ||
            !is_movable(study, op->inputs.ids[i], need->axis) ||
            (need->axis && !agrees_on_order(study, node, i)))
            return false;
        rule->axes[i] = (int8_t)need->axis;
    }
    return !is_view || rule->axes[0] != TILE_UNCUT;
}

tile_rule tsw_tile_rule(tile_study *study, uint32_t node, int32_t axis) {
    const tsw_op *op = &study->ir->ops.items[node];
    const ir_node *details = &study->ir->nodes.items[node];
    const tile_rule none = {0};
    tile_rule rule = none;
    if (op->subgraphs.count || op->inputs.count > TILE_MOST_INPUTS || !op->outputs.count ||
        op->outputs.ids[0] == TSW_NO_ID)
        return none;
    for (uint32_t i = 0; i < details->attribute_count; i++)
        if (details->attributes[i].tensors.count) return none;
    if (!take_rule(study, node, 0, axis, &rule)) return none;
    for (uint32_t i = 1; i < op->outputs.count; i++) {
        tile_rule other = none;
        if (op->outputs.ids[i] == TSW_NO_ID) continue;
        if (!take_rule(study, node, i, axis, &other) || rule.change || other.change ||
            memcmp(rule.axes, other.axes, sizeof rule.axes) != 0 ||
            other.bits.least > rule.bits.least ||
            other.bits.least_by_shape != rule.bits.least_by_shape ||
            other.bits.least_threaded != rule.bits.least_threaded ||
            rule.bits.multiple % other.bits.multiple)
            return none;
    }
    rule.holds = true;
    return rule;
}
