// The values and operators that tiling adds.
#include <string.h>

#include "fit/tiler.h"

// GATHER needs four bytes of the file for each row, and starts a copy for each.
enum { SHORTEST_GATHERED_ROW = 32, FEWEST_STRIDED_ELEMENTS = 4 };
// More zeros than this come from a FILL, which takes about 90 bytes of the arena, not from the
// file.
enum { LARGEST_BLANK = 2048 };

static uint32_t add_value(tsw_tiler *t, const tsw_value *value, tfl_origin origin) {
    tsw_tiled_net *tiled = t->tiled;
    t->failed |= tiled->graph.value_count == t->value_limit;
    uint32_t id = t->failed ? t->value_limit : tiled->graph.value_count++;
    tiled->values[id] = *value;
    tiled->value_bytes[id] = 0;
    tiled->origins[id] = origin;
    tiled->tiles[id] = (tsw_tile){.alias = TSW_NO_ID};
    return id;
}

// Gives an axis of a new value another extent.
static void resize(tsw_tiler *t, uint32_t value, int32_t axis, int64_t extent) {
    int64_t *own = &t->tiled->values[value].spec.dims[axis].extent;
    uint64_t *bytes = &t->tiled->value_bytes[value];
    t->failed |= *own < 1 || extent < 1 || !TSW_MUL(*bytes / (uint64_t)*own, extent, bytes) ||
                 *bytes > INT32_MAX;
    *own = extent;
}

uint32_t tsw_emit_rows(tsw_tiler *t, uint32_t like, int32_t first, int32_t rows) {
    tsw_tiled_net *tiled = t->tiled;
    int32_t axis = tiled->tiles[like].axis;
    uint64_t bytes = tiled->value_bytes[like];
    uint32_t id = add_value(t, &tiled->values[like], tiled->origins[like]);
    tiled->value_bytes[id] = bytes;
    tiled->tiles[id] = (tsw_tile){axis, first, t->subgraph != 0, TSW_NO_ID};
    resize(t, id, axis, rows);
    return id;
}

uint32_t tsw_emit_vector(tsw_tiler *t, tsw_dtype dtype, uint32_t count) {
    tsw_value vector = {.spec = {.dtype = dtype, .rank = 1, .dims = {{.extent = count}}}};
    uint32_t id = add_value(t, &vector, (tfl_origin){.source = TSW_NO_ID});
    t->tiled->value_bytes[id] = count * (uint64_t)tsw_dtype_bits(dtype) / 8;
    return id;
}

static bool is_same_constant(const tsw_tiled_net *tiled, uint32_t id, const tsw_value *value,
                             tfl_origin origin) {
    const tsw_value *known = &tiled->values[id];
    const tfl_origin *own = &tiled->origins[id];
    if (known->spec.rank != value->spec.rank || known->spec.dtype != value->spec.dtype ||
        own->source != origin.source || own->first_channel != origin.first_channel ||
        own->blank != origin.blank)
        return false;
    for (int32_t i = 0; i < value->spec.rank; i++)
        if (known->spec.dims[i].extent != value->spec.dims[i].extent) return false;
    return !value->data || !memcmp(known->data, value->data, (size_t)value->data_bytes);
}

// The constant that equals `value`, which is added if there is none. `key` is a hash of its data.
static uint32_t add_constant(tsw_tiler *t, const tsw_value *value, tfl_origin origin,
                             uint64_t key) {
    key += (uint64_t)origin.source << 40 ^ (uint64_t)origin.first_channel << 20 ^ value->data_bytes;
    uint32_t slot = (uint32_t)tsw_mix(key);
    for (; t->constants[slot %= TSW_CONSTANT_SLOTS]; slot++)
        if (is_same_constant(t->tiled, t->constants[slot], value, origin))
            return t->constants[slot];
    t->failed |= ++t->constant_count == TSW_CONSTANT_SLOTS / 2;
    uint32_t id = add_value(t, value, origin);
    t->tiled->values[id].kind = TSW_VALUE_CONSTANT;
    t->tiled->constant_bytes += value->data_bytes;
    if (!t->failed) t->constants[slot] = id;
    return id;
}

int32_t *tsw_emit_room(tsw_tiler *t, uint32_t count) {
    t->failed |= count > t->integer_limit - t->integer_count;
    return t->failed ? NULL : t->integers + t->integer_count;
}

// A list, or with `pairs` a table of two columns.
static uint32_t add_integers(tsw_tiler *t, const int32_t *integers, uint32_t count, bool pairs) {
    int32_t *room = tsw_emit_room(t, count);
    if (!room) return t->value_limit;
    uint64_t key = 0;
    for (uint32_t i = 0; i < TSW_MIN(count, 8); i++) key = key * 131 + (uint32_t)integers[i];
    tsw_value list = {.spec = {.dtype = TSW_I32,
                               .rank = 1 + pairs,
                               .dims = {{.extent = count >> pairs}, {.extent = 2}}},
                      .data = memmove(room, integers, 4 * (size_t)count),
                      .data_bytes = 4 * (uint64_t)count};
    uint32_t id = add_constant(t, &list, (tfl_origin){.source = TSW_NO_ID}, key);
    if (t->tiled->values[id].data == room) t->integer_count += count;
    return id;
}

uint32_t tsw_emit_integers(tsw_tiler *t, const int32_t *integers, uint32_t count) {
    return add_integers(t, integers, count, false);
}

static uint32_t add_shape(tsw_tiler *t, uint32_t value) {
    const tsw_spec *spec = &t->tiled->values[value].spec;
    int32_t shape[TSW_MAX_RANK] = {0};
    for (int32_t i = 0; i < spec->rank; i++) shape[i] = (int32_t)spec->dims[i].extent;
    return tsw_emit_integers(t, shape, (uint32_t)spec->rank);
}

tsw_ids tsw_emit_ids(tsw_tiler *t, const uint32_t *ids, uint32_t count) {
    t->failed |= count > t->id_limit - t->id_count;
    if (t->failed) return (tsw_ids){0};
    t->id_count += count;
    return (tsw_ids){memcpy(t->ids + t->id_count - count, ids, count * sizeof *ids), count};
}

static tsw_node *add_node(tsw_tiler *t, uint32_t after, const tsw_op *op, const tfl_op *detail) {
    t->failed |= t->node_count == t->node_limit;
    if (t->failed) return &t->nodes[t->node_limit];
    uint32_t index = t->node_count++;
    t->nodes[index] = (tsw_node){.op = *op,
                                 .detail = *detail,
                                 .layer = t->layer,
                                 .subgraph = t->subgraph,
                                 .turns = t->turns,
                                 .next = t->nodes[after].next};
    t->nodes[after].next = index;
    if (after == t->last_node) t->last_node = index;
    for (uint32_t i = 0; i < op->outputs.count; i++)
        if (op->outputs.ids[i] != TSW_NO_ID) t->makers[op->outputs.ids[i]] = index;
    return &t->nodes[index];
}

tsw_node *tsw_emit_op(tsw_tiler *t, uint32_t after, int32_t code, tsw_op_kind kind, tsw_ids inputs,
                      tsw_ids outputs) {
    tsw_op op = {.type = tsw_tflite_op_name(code), .kind = kind};
    op.inputs = tsw_emit_ids(t, inputs.ids, inputs.count);
    op.outputs = tsw_emit_ids(t, outputs.ids, outputs.count);
    return add_node(t, after, &op, &(tfl_op){.code = code, .edited = true});
}

void tsw_emit_whole(tsw_tiler *t) {
    const tsw_layer *layer = &t->net->layers[t->layer];
    tsw_node *node = add_node(t, t->last_node, &layer->op, &layer->detail);
    node->is_layer = true;
    if (tsw_layer_tiles(layer) && tsw_tiler_flags(t) & TSW_COPY_RESULT)
        node->op.kind = TSW_OP_OTHER;
}

// SLICE is the smallest in the arena, but finds each element anew. GATHER copies a row at a time,
// and STRIDED_SLICE a pixel at a time. All go from the first byte to the last.
static int32_t slice_code(const tsw_tiler *t, uint32_t from, int32_t rows) {
    const tsw_spec *spec = &t->tiled->values[from].spec;
    uint64_t row_bytes = tsw_tiler_row_bytes(t, from), width = tsw_dtype_bits(spec->dtype) / 8;
    uint64_t pixel = (uint64_t)spec->dims[spec->rank - 1].extent;
    if ((uint64_t)rows * row_bytes <= t->most_sliced * width) return TFL_SLICE;
    if (spec->dtype != TSW_I16 && row_bytes >= SHORTEST_GATHERED_ROW && row_bytes > pixel * width &&
        rows <= TSW_MAX_GATHERED_ROWS)
        return TFL_GATHER;
    return pixel >= FEWEST_STRIDED_ELEMENTS ? TFL_STRIDED_SLICE : TFL_SLICE;
}

// Sets what follows the data in the inputs of a slice, and returns how many there are in all.
static uint32_t add_bounds(tsw_tiler *t, int32_t code, uint32_t inputs[4], int32_t first,
                           int32_t rows) {
    const tsw_spec *spec = &t->tiled->values[inputs[0]].spec;
    uint32_t rank = (uint32_t)spec->rank;
    int32_t axis = t->tiled->tiles[inputs[0]].axis, begin[4] = {0}, extent[4] = {-1, -1, -1, -1};
    if (code == TFL_GATHER) {
        int32_t *indices = tsw_emit_room(t, (uint32_t)rows);
        for (int32_t i = 0; indices && i < rows; i++) indices[i] = first + i;
        inputs[1] = tsw_emit_integers(t, indices, (uint32_t)rows);
        return 2;
    }
    for (uint32_t i = 0; code == TFL_STRIDED_SLICE && i < rank; i++)
        extent[i] = (int32_t)spec->dims[i].extent;
    begin[axis] = first;
    extent[axis] = code == TFL_SLICE ? rows : first + rows;
    inputs[1] = tsw_emit_integers(t, begin, rank);
    inputs[2] = tsw_emit_integers(t, extent, rank);
    if (code == TFL_SLICE) return 3;
    inputs[3] = tsw_emit_integers(t, (const int32_t[]){1, 1, 1, 1}, rank);
    return 4;
}

uint32_t tsw_emit_slice(tsw_tiler *t, uint32_t from, int32_t begin, int32_t end) {
    if (t->failed || end - begin == tsw_tiler_rows(t, from)) return from;
    int32_t skipped = begin - t->tiled->tiles[from].first_row;
    int32_t code = slice_code(t, from, end - begin);
    uint32_t inputs[4] = {from}, count = add_bounds(t, code, inputs, skipped, end - begin);
    uint32_t output = tsw_emit_rows(t, from, begin, end - begin);
    uint16_t flags = tsw_tiler_flags(t);
    if (tsw_tiler_is_planar(t, from)) flags |= TSW_COPY_SLICES;
    // Taken early, slices let the rest of their source die.
    tsw_node *node = tsw_emit_op(t, flags & TSW_SLICE_LATE ? t->last_node : t->makers[from], code,
                                 flags & TSW_COPY_SLICES ? TSW_OP_OTHER : TSW_OP_SLICE,
                                 (tsw_ids){inputs, count}, TSW_IDS(output));
    node->op.offset_bytes = (uint64_t)skipped * tsw_tiler_row_bytes(t, from);
    node->detail.option = t->tiled->tiles[from].axis;
    return output;
}

void tsw_emit_gather(tsw_tiler *t, uint32_t from, uint32_t indices, tsw_op_kind kind,
                     uint32_t output) {
    tsw_emit_op(t, t->last_node, TFL_GATHER, kind, TSW_IDS(from, indices), TSW_IDS(output))
        ->detail.option = t->tiled->tiles[from].axis;
}

void tsw_emit_concat(tsw_tiler *t, const uint32_t *parts, uint32_t count, uint32_t output) {
    tsw_op_kind kind = tsw_tiler_flags(t) & TSW_COPY_PARTS ? TSW_OP_OTHER : TSW_OP_CONCAT;
    tsw_emit_op(t, t->last_node, TFL_CONCATENATION, kind, (tsw_ids){parts, count}, TSW_IDS(output))
        ->detail.option = t->tiled->tiles[output].axis;
}

void tsw_emit_reshape(tsw_tiler *t, uint32_t input, uint32_t output) {
    uint32_t shape = add_shape(t, output);
    tsw_emit_op(t, t->last_node, TFL_RESHAPE, TSW_OP_VIEW, TSW_IDS(input, shape), TSW_IDS(output));
}

// A constant of zeros with the shape `spec`, encoded as `like` is.
static uint32_t add_blank(tsw_tiler *t, uint32_t like, const tsw_spec *spec) {
    tsw_value blank = {.spec = *spec};
    t->failed |= tsw_spec_bytes(spec, &blank.data_bytes, NULL) != TSW_OK;
    uint32_t source = spec->dtype == TSW_I8 ? t->tiled->origins[like].source : TSW_NO_ID;
    return add_constant(t, &blank, (tfl_origin){.source = source, .blank = true}, 0);
}

uint32_t tsw_emit_zeros(tsw_tiler *t, uint32_t after, uint32_t like) {
    const tsw_spec *spec = &t->tiled->values[like].spec;
    if (t->tiled->value_bytes[like] <= LARGEST_BLANK) return add_blank(t, like, spec);
    tsw_emit_fill(t, after, like);
    return like;
}

void tsw_emit_fill(tsw_tiler *t, uint32_t after, uint32_t output) {
    uint32_t zero = add_blank(t, output, &(tsw_spec){.dtype = t->tiled->values[output].spec.dtype});
    uint32_t shape = add_shape(t, output);
    tsw_node *node =
        tsw_emit_op(t, after, TFL_FILL, TSW_OP_OTHER, TSW_IDS(shape, zero), TSW_IDS(output));
    node->subgraph = 0;
    node->turns = 1;
}

static uint32_t add_paddings(tsw_tiler *t, int32_t above, int32_t below) {
    const tsw_layer *layer = &t->net->layers[t->layer];
    int32_t integers[8];
    memcpy(integers, layer->padding, sizeof integers);
    integers[2 * layer->axis] = above;
    integers[2 * layer->axis + 1] = below;
    return add_integers(t, integers, 8, true);
}

// A new value for `input` with more before and after it along an axis.
static uint32_t add_padded(tsw_tiler *t, uint32_t input, int32_t axis, int32_t before,
                           int32_t after) {
    const tsw_tile *tile = &t->tiled->tiles[input];
    uint32_t output = tsw_emit_rows(t, input, tile->first_row - (axis == tile->axis ? before : 0),
                                    tsw_tiler_rows(t, input));
    resize(t, output, axis, t->tiled->values[input].spec.dims[axis].extent + before + after);
    return output;
}

// Pads one axis by joining constants to it.
static uint32_t join_blanks(tsw_tiler *t, uint32_t input, int32_t axis, int32_t before,
                            int32_t after) {
    if (!before && !after) return input;
    tsw_spec spec = t->tiled->values[input].spec;
    uint32_t parts[3], count = 0, output = add_padded(t, input, axis, before, after);
    if ((spec.dims[axis].extent = before)) parts[count++] = add_blank(t, input, &spec);
    parts[count++] = input;
    if ((spec.dims[axis].extent = after)) parts[count++] = add_blank(t, input, &spec);
    tsw_op_kind kind = axis == t->tiled->tiles[input].axis ? TSW_OP_CONCAT : TSW_OP_OTHER;
    tsw_emit_op(t, t->last_node, TFL_CONCATENATION, kind, (tsw_ids){parts, count}, TSW_IDS(output))
        ->detail.option = axis;
    return output;
}

uint32_t tsw_emit_pad(tsw_tiler *t, uint32_t input, int32_t above, int32_t below) {
    const tsw_layer *layer = &t->net->layers[t->layer];
    const tsw_kernel_speeds *speeds = t->net->platform->speeds;
    int32_t side = 3 - layer->axis;
    const int32_t *sides = &layer->padding[2 * side], *channels = &layer->padding[6];
    // Beside ESP-NN's convolutions, the reference PAD would take most of the time.
    if (speeds->padded > speeds->convolution.result && layer->call.in.dtype == TSW_I8 &&
        !channels[0] && !channels[1] && (above || below || sides[0] || sides[1]))
        return join_blanks(t, join_blanks(t, input, side, sides[0], sides[1]), layer->axis, above,
                           below);
    uint32_t paddings = add_paddings(t, above, below);
    uint32_t output = add_padded(t, input, layer->axis, above, below);
    const tsw_dim *dims = t->tiled->values[input].spec.dims;
    resize(t, output, side, dims[side].extent + sides[0] + sides[1]);
    resize(t, output, 3, dims[3].extent + channels[0] + channels[1]);
    tsw_emit_op(t, t->last_node, TFL_PAD, TSW_OP_OTHER, TSW_IDS(input, paddings), TSW_IDS(output));
    return output;
}

// The part of a filter, a bias or another operand that a group of channels needs.
static uint32_t cut_constant(tsw_tiler *t, uint32_t id, bool by_first_axis, tsw_channels channels) {
    if (id == TSW_NO_ID) return id;
    tsw_value part = t->tiled->values[id];
    int64_t *extent = &part.spec.dims[by_first_axis ? 0 : TSW_MAX(part.spec.rank - 1, 0)].extent;
    if (!part.spec.rank || *extent == 1) return id;
    part.data = NULL;
    part.data_bytes = part.data_bytes / (uint64_t)*extent * (uint64_t)channels.count;
    *extent = channels.count;
    return add_constant(t, &part, (tfl_origin){.source = id, .first_channel = channels.first}, 0);
}

static uint32_t add_output(tsw_tiler *t, const tsw_strip *strip, tsw_channels channels) {
    const tsw_layer *layer = &t->net->layers[t->layer];
    uint32_t result = layer->op.outputs.ids[0];
    if (!t->subgraph && !channels.count && strip->end - strip->begin == layer->rows) return result;
    uint32_t output = tsw_emit_rows(t, result, strip->out_first, strip->out_rows);
    if (channels.count) resize(t, output, 3, channels.count);
    t->tiled->origins[output].first_channel = channels.first;
    return output;
}

uint32_t tsw_emit_strip(tsw_tiler *t, const uint32_t *inputs, const tsw_strip *strip,
                        tsw_channels channels) {
    const tsw_layer *layer = &t->net->layers[t->layer];
    uint32_t output = add_output(t, strip, channels), own[TSW_MAX_CONCAT_INPUTS];
    tsw_op op = layer->op;
    if (op.kind == TSW_OP_VIEW) {
        tsw_emit_reshape(t, inputs[0], output);
        return output;
    }
    memcpy(own, inputs, op.inputs.count * sizeof *own);
    if (layer->kind == TSW_LAYER_PAD) {
        own[1] = add_paddings(t, strip->above, strip->below);
    } else if (layer->detail.code == TFL_TRANSPOSE_CONV) {
        own[0] = add_shape(t, output);
    } else if (layer->kind == TSW_LAYER_UPSAMPLE) {
        own[1] = tsw_emit_integers(t, (int32_t[]){strip->out_rows, (int32_t)layer->call.out.w}, 2);
    } else if (channels.count) {
        for (uint32_t i = 1; i < op.inputs.count; i++)
            own[i] = cut_constant(t, own[i], layer->chain_length == 1, channels);
    }
    if (tsw_tiler_flags(t) & TSW_COPY_RESULT) op.kind = TSW_OP_OTHER;
    op.inputs = tsw_emit_ids(t, own, op.inputs.count);
    op.outputs = tsw_emit_ids(t, &output, 1);
    tsw_node *node = add_node(t, t->last_node, &op, &layer->detail);
    node->detail.edited = true;
    if (layer->kind == TSW_LAYER_WINDOW) node->detail.window.valid = strip->valid;
    return output;
}

uint32_t tsw_emit_groups(tsw_tiler *t, const uint32_t *parts, uint32_t count,
                         const tsw_strip *strip) {
    if (count == 1) return parts[0];
    uint32_t output = add_output(t, strip, (tsw_channels){0});
    tsw_emit_op(t, t->last_node, TFL_CONCATENATION, TSW_OP_OTHER, (tsw_ids){parts, count},
                TSW_IDS(output))
        ->detail.option = 3;
    return output;
}
