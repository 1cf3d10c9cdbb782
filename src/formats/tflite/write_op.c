// Operators: the model's own with other tensors or padding, and new ones.
#include "base/arith.h"
#include "formats/tflite/writer.h"

#define OP_LAYOUT "4oo1oo1oo881o4"

// The version is the first that has what fit asks of the operator, which is mostly int8.
static const struct {
    int32_t code;
    uint8_t version, options_type;
} new_kinds[] = {
    {TFL_SLICE, 2, TFL_OPTIONS_SLICE},
    {TFL_STRIDED_SLICE, 2, TFL_OPTIONS_STRIDED_SLICE},
    {TFL_GATHER, 2, TFL_OPTIONS_GATHER},
    {TFL_CONCATENATION, 2, TFL_OPTIONS_CONCATENATION},
    {TFL_PAD, 2, TFL_OPTIONS_PAD},
    {TFL_RESHAPE, 1, 0},
    {TFL_FULLY_CONNECTED, 5, TFL_OPTIONS_FULLY_CONNECTED},
    {TFL_WHILE, 1, TFL_OPTIONS_WHILE},
    {TFL_LESS, 1, TFL_OPTIONS_LESS},
    {TFL_FILL, 3, TFL_OPTIONS_FILL},
    {TFL_SPLIT_V, 1, TFL_OPTIONS_SPLIT_V},
    {TFL_DYNAMIC_UPDATE_SLICE, 1, TFL_OPTIONS_DYNAMIC_UPDATE_SLICE},
};
enum { NEW_KINDS = TSW_LENGTH(new_kinds) };
_Static_assert(TSW_LENGTH(new_kinds) <= TFL_MAX_NEW_CODES, "the writer has an index for each kind");

void tsw_tflite_put_codes(tfl_writer *w, uint32_t slot) {
    tsw_fb_vector old = tsw_fb_items(&w->old, w->model->root, TFL_MODEL_CODES, 4);
    uint32_t added = 0;
    for (uint32_t kind = 0; kind < NEW_KINDS; kind++) {
        bool needed = false;
        for (uint32_t i = 0; i < w->edit->graph.op_count; i++)
            needed |= !w->edit->ops[i].table && w->edit->ops[i].code == new_kinds[kind].code;
        w->code_indices[kind] = needed ? old.count + added++ : TSW_NO_ID;
    }
    uint32_t at = tsw_tflite_put_longer(w, slot, old, added);
    for (uint32_t kind = 0; kind < NEW_KINDS; kind++) {
        if (w->code_indices[kind] == TSW_NO_ID) continue;
        uint64_t number = (uint64_t)new_kinds[kind].code;
        tsw_fb_table code = {.layout = "1o44"};
        tsw_fb_set(&code, TFL_CODE_SMALL, TSW_MIN(number, TFL_PLACEHOLDER_FOR_GREATER_OP_CODES));
        tsw_fb_set(&code, TFL_CODE_VERSION, new_kinds[kind].version);
        tsw_fb_set(&code, TFL_CODE_BUILTIN, number);
        tsw_fb_put_table(&w->out, at + 4 * (w->code_indices[kind] - old.count), &code);
    }
}

void tsw_tflite_put_ids(tfl_writer *w, uint32_t slot, tsw_ids ids) {
    uint32_t at = tsw_fb_put_vector(&w->out, slot, ids.count, 4);
    for (uint32_t i = 0; i < ids.count; i++)
        tsw_fb_store(&w->out, at + 4 * i,
                     ids.ids[i] == TSW_NO_ID ? UINT32_MAX : w->numbers[ids.ids[i]], 4);
}

static tsw_fb_table new_options(const tsw_op *op, const tfl_op *detail) {
    enum { KEEPS_RANK = 2 };
    tsw_fb_table options = {.layout = detail->code == TFL_FULLY_CONNECTED ? "111" : "44"};
    switch (detail->code) {
    case TFL_FULLY_CONNECTED: tsw_fb_set(&options, KEEPS_RANK, true); // fall through
    case TFL_CONCATENATION:
    case TFL_GATHER:
    case TFL_SPLIT_V: tsw_fb_set(&options, 0, (uint64_t)detail->option); break;
    default: // A WHILE's are its subgraphs.
        for (uint32_t i = 0; i < op->subgraphs.count; i++)
            tsw_fb_set(&options, i, op->subgraphs.ids[i]);
    }
    return options;
}

// Sets `options`, and returns true, unless the operator has none or keeps those that it had.
static bool choose_options(tfl_writer *w, uint32_t id, tsw_fb_table *op, tsw_fb_table *options) {
    const tfl_op *detail = &w->edit->ops[id];
    for (uint32_t kind = 0; !detail->table && kind < NEW_KINDS; kind++) {
        if (detail->code != new_kinds[kind].code) continue;
        tsw_fb_set(op, TFL_OP_CODE, w->code_indices[kind]);
        tsw_fb_set(op, TFL_OP_OPTIONS_TYPE, new_kinds[kind].options_type);
        *options = new_options(&w->edit->graph.ops[id], detail);
        return new_kinds[kind].options_type;
    }
    if (!detail->window.stride[0] ||
        detail->window.valid == (tsw_fb_scalar(&w->old, detail->options, 0, 1, 0) != 0))
        return false;
    *options = tsw_tflite_copy_table(w, detail->options,
                                     detail->code == TFL_CONV_2D             ? "1441441"
                                     : detail->code == TFL_DEPTHWISE_CONV_2D ? "1444144"
                                                                             : "144441");
    tsw_fb_set(options, 0, detail->window.valid);
    return true;
}

void tsw_tflite_put_op(tfl_writer *w, uint32_t slot, uint32_t id) {
    const tfl_op *detail = &w->edit->ops[id];
    if (!detail->edited) {
        tsw_fb_link_old(&w->out, slot, detail->table);
        return;
    }
    tsw_fb_table op = tsw_tflite_copy_table(w, detail->table, OP_LAYOUT), options;
    bool has_options = choose_options(w, id, &op, &options);
    if (has_options) tsw_fb_set(&op, TFL_OP_OPTIONS, 0);
    tsw_fb_set(&op, TFL_OP_INPUTS, 0);
    tsw_fb_set(&op, TFL_OP_OUTPUTS, 0);
    tsw_fb_put_table(&w->out, slot, &op);
    // This names a place in the file, which only the old table's copy is moved to.
    w->too_new |= op.values[TFL_OP_LARGE_OPTIONS_OFFSET] > 1;
    tsw_ids inputs = w->edit->graph.ops[id].inputs;
    bool swaps = detail->code == TFL_SPLIT && inputs.count == 2; // The file has its axis first.
    uint32_t swapped[] = {tfl_id(inputs, 1), tfl_id(inputs, 0)};
    tsw_tflite_put_ids(w, op.slots[TFL_OP_INPUTS], swaps ? (tsw_ids){swapped, 2} : inputs);
    tsw_tflite_put_ids(w, op.slots[TFL_OP_OUTPUTS], w->edit->graph.ops[id].outputs);
    if (has_options) tsw_fb_put_table(&w->out, op.slots[TFL_OP_OPTIONS], &options);
}
