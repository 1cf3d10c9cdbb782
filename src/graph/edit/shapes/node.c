#include "graph/edit/shapes/node.h"

#include <string.h>

// No stride, kernel or padding is taken to be larger, so that their products cannot overflow.
enum { LARGEST_SETTING = 1 << 24 };

shaped_node tsw_node_at(ir_shapes *shapes, uint32_t node) {
    const tsw_ir *ir = shapes->ir;
    const ir_node *details = &ir->nodes.items[node];
    const ir_operator *op = details->op;
    for (uint32_t i = 0; details->subgraph && i < details->attribute_count; i++)
        if (details->attributes[i].kind == IR_OPAQUE) op = tsw_operator_get(OP_UNKNOWN);
    return (shaped_node){shapes,
                         &shapes->symbols,
                         ir,
                         node,
                         op,
                         ir->ops.items[node].inputs,
                         ir->ops.items[node].outputs};
}

bool tsw_node_says(const shaped_node *n, const char *name, const char *text, const char *fallback) {
    const ir_attribute *found = tsw_ir_attribute(n->ir, n->id, name);
    if (!found || (found->kind == IR_STRING && !found->count)) return !strcmp(text, fallback);
    return found->kind == IR_STRING && found->count == strlen(text) &&
           !memcmp(found->items, text, found->count);
}

sym_list tsw_node_list(const shaped_node *n, uint32_t input, const char *name) {
    sym_list list = {0};
    if (tsw_node_has(n, input)) {
        const ir_shape *given = tsw_node_input(n, input);
        list.count = given->contents ? (int32_t)given->content_count : -1;
        for (int32_t i = 0; i < list.count; i++) list.items[i] = given->contents[i];
    } else if (name && tsw_ir_attribute(n->ir, n->id, name)) {
        int64_t ints[IR_MOST_CONTENTS];
        int64_t count = tsw_ir_attribute_ints(n->ir, n->id, name, ints, IR_MOST_CONTENTS);
        list.count = count > IR_MOST_CONTENTS ? -1 : (int32_t)count;
        for (int32_t i = 0; i < list.count; i++)
            list.items[i] = tsw_sym_number(n->symbols, ints[i]);
    }
    return list;
}

int32_t tsw_node_axes(const shaped_node *n, uint32_t input, int32_t rank, int32_t *out_axes) {
    sym_list list = tsw_node_list(n, input, "axes");
    if (list.count > rank) return -1;
    uint32_t seen = 0;
    for (int32_t i = 0; i < list.count; i++) {
        int64_t axis;
        if (!tsw_sym_is_number(n->symbols, list.items[i], &axis)) return -1;
        out_axes[i] = tsw_axis_from_front(axis, rank);
        if (out_axes[i] < 0 || seen >> out_axes[i] & 1) return -1;
        seen |= 1U << out_axes[i];
    }
    return list.count;
}

int32_t tsw_node_mixed_axes(const shaped_node *n) {
    enum { ONE_AXIS_SOFTMAX_OPSET = 13 };
    int32_t rank = tsw_node_input(n, 0)->rank, axes[TSW_MAX_RANK];
    if (rank == TSW_ANY) return -1;
    int32_t all = (1 << rank) - 1, axis = tsw_node_axis(n, rank);
    bool onward = n->op->rule == AXES_ONWARD;
    if (n->op->rule == AXES_REDUCE || n->op->rule == AXES_CUMULATIVE) {
        int32_t count = tsw_node_axes(n, 1, rank, axes), mixed = 0;
        for (int32_t i = 0; i < count; i++) mixed |= 1 << axes[i];
        return count < 0 ? -1 : count || tsw_node_int(n, "noop_with_empty_axes", 0) ? mixed : all;
    }
    if (n->op->rule == AXES_SOFTMAX && n->ir->opset < ONE_AXIS_SOFTMAX_OPSET) {
        axis = tsw_axis_from_front(tsw_node_int(n, "axis", 1), rank);
        onward = true;
    }
    onward |= tsw_node_int(n, "opset", ONE_AXIS_SOFTMAX_OPSET) < ONE_AXIS_SOFTMAX_OPSET;
    return axis < 0 ? -1 : onward ? all >> axis << axis : 1 << axis;
}

bool tsw_node_shape_range(const shaped_node *n, int32_t *out_first, int32_t *out_end) {
    int64_t rank = tsw_node_input(n, 0)->rank;
    if (rank == TSW_ANY) return false;
    int64_t first = tsw_node_int(n, "start", 0), end = tsw_node_int(n, "end", rank);
    *out_first = (int32_t)(first < 0 ? TSW_MAX(first + rank, 0) : TSW_MIN(first, rank));
    *out_end = (int32_t)TSW_MAX(end < 0 ? end + rank : TSW_MIN(end, rank), *out_first);
    return true;
}

bool tsw_node_permutation(const shaped_node *n, int32_t *out_axes) {
    int32_t rank = tsw_node_input(n, 0)->rank;
    int64_t order[TSW_MAX_RANK];
    int64_t count = tsw_ir_attribute_ints(n->ir, n->id, "perm", order, TSW_MAX_RANK);
    if (rank == TSW_ANY || (count >= 0 && count != rank)) return false;
    uint32_t seen = 0;
    for (int32_t i = 0; i < rank; i++) {
        out_axes[i] = count < 0 ? rank - 1 - i : tsw_axis_from_front(order[i], rank);
        if (out_axes[i] < 0) return false;
        seen |= 1U << out_axes[i];
    }
    return seen == (1U << rank) - 1;
}

// A Slice's start or end as a position within [least, extent + least].
static ir_sym slice_limit(const shaped_node *n, ir_sym given, ir_sym extent, int64_t least) {
    ir_symbols *s = n->symbols;
    ir_sym low = tsw_sym_number(s, least), high = tsw_sym_add(s, extent, low);
    int64_t number, size;
    if (tsw_sym_is_number(s, given, &number)) {
        // Exporters write a huge number for "to the end".
        bool endless = number > INT64_MAX / 2 || number < INT64_MIN / 2;
        if (endless ||
            ((number >= LARGEST_SETTING || number <= -LARGEST_SETTING) &&
             tsw_shapes_at_least(n->shapes, n->id,
                                 tsw_sym_number(s, (number < 0 ? -number : number) - 1), extent)))
            return number < 0 ? low : high;
    }
    if (tsw_sym_at_least(s, tsw_sym_number(s, -1), given))
        return tsw_sym_max(s, tsw_sym_add(s, given, extent), low);
    if (!tsw_shapes_at_least(n->shapes, n->id, given, SYM_ZERO)) return SYM_UNKNOWN;
    // A table, such as one of positions, is meant to be long enough.
    if (tsw_sym_is_number(s, extent, &size) && tsw_shapes_at_least(n->shapes, n->id, high, given))
        return given;
    return tsw_sym_apply(s, SYM_MIN, given, high);
}

static axis_slice slice_of(const shaped_node *n, ir_sym extent, ir_sym start, ir_sym end,
                           ir_sym step) {
    ir_symbols *s = n->symbols;
    axis_slice slice = {0};
    int64_t last = 0;
    if (!tsw_sym_is_number(s, step, &slice.step) || !slice.step || slice.step > LARGEST_SETTING ||
        slice.step < -LARGEST_SETTING)
        return (axis_slice){0};
    tsw_sym_is_number(s, end, &last);
    bool back = slice.step < 0;
    // Going backwards, ONNX Runtime reads the largest ends as "to the beginning".
    if (back && (last >= INT32_MAX || !tsw_shapes_at_least(n->shapes, n->id, extent, SYM_ONE)))
        return (axis_slice){0};
    slice.start = slice_limit(n, start, extent, -back);
    if (back) slice.start = tsw_sym_max(s, slice.start, SYM_ZERO);
    end = slice_limit(n, end, extent, -back);
    int64_t stride = back ? -slice.step : slice.step;
    ir_sym length = tsw_sym_affine(s, tsw_sym_sub(s, end, slice.start), back ? -1 : 1, 0);
    length = tsw_sym_affine(s, tsw_sym_max(s, length, SYM_ZERO), 1, stride - 1);
    slice.count = tsw_sym_apply(s, SYM_FLOOR, length, tsw_sym_number(s, stride));
    slice.whole =
        start == SYM_ZERO && slice.step == 1 && last >= LARGEST_SETTING && slice.count == extent;
    return slice;
}

static axis_slice part_of_split(const shaped_node *n, ir_sym extent, uint32_t output) {
    ir_symbols *s = n->symbols;
    sym_list sizes = tsw_node_list(n, 1, "split");
    axis_slice part = {SYM_ZERO, .step = 1};
    if (sizes.count) {
        if (sizes.count != (int64_t)n->outputs.count) return (axis_slice){0};
        for (uint32_t i = 0; i < output; i++)
            part.start = tsw_sym_add(s, part.start, sizes.items[i]);
        part.count = sizes.items[output];
        return part;
    }
    int64_t parts = n->outputs.count;
    ir_sym each = tsw_sym_apply(s, SYM_FLOOR, tsw_sym_affine(s, extent, 1, parts - 1),
                                tsw_sym_number(s, parts));
    part.start = tsw_sym_affine(s, each, output, 0);
    part.count = output + 1 < parts ? each : tsw_sym_sub(s, extent, part.start);
    return part;
}

bool tsw_node_slices(const shaped_node *n, uint32_t output, axis_slice *out_slices) {
    const ir_shape *x = tsw_node_input(n, 0);
    if (x->rank == TSW_ANY) return false;
    for (int32_t axis = 0; axis < x->rank; axis++)
        out_slices[axis] = (axis_slice){SYM_ZERO, x->dims[axis], 1, true};
    if (n->op->code == OP_Split) {
        int32_t axis = tsw_node_axis(n, x->rank);
        if (axis >= 0) out_slices[axis] = part_of_split(n, x->dims[axis], output);
        return axis >= 0;
    }
    sym_list starts = tsw_node_list(n, 1, "starts"), ends = tsw_node_list(n, 2, "ends");
    sym_list steps = tsw_node_list(n, 4, NULL);
    int32_t axes[TSW_MAX_RANK], count = tsw_node_axes(n, 3, x->rank, axes);
    if (count < 0 || starts.count < 0 || starts.count > x->rank || ends.count != starts.count ||
        (count && count != starts.count) || (steps.count && steps.count != starts.count))
        return false;
    for (int32_t i = 0; i < starts.count; i++) {
        int32_t axis = count ? axes[i] : i;
        out_slices[axis] = slice_of(n, x->dims[axis], starts.items[i], ends.items[i],
                                    steps.count ? steps.items[i] : SYM_ONE);
    }
    return true;
}

bool tsw_node_pad_amounts(const shaped_node *n, ir_sym *out_before, ir_sym *out_after) {
    int32_t rank = tsw_node_input(n, 0)->rank, axes[TSW_MAX_RANK];
    int32_t named = tsw_node_axes(n, 3, rank, axes), count = named ? named : rank;
    sym_list pads = tsw_node_list(n, 1, "pads");
    if (count < 0 || pads.count != 2 * count) return false;
    for (int32_t axis = 0; axis < rank; axis++) out_before[axis] = out_after[axis] = SYM_ZERO;
    for (int32_t i = 0; i < count; i++) {
        out_before[named ? axes[i] : i] = pads.items[i];
        out_after[named ? axes[i] : i] = pads.items[count + i];
    }
    return true;
}

int32_t tsw_node_channel_axis(const shaped_node *n, int32_t rank) {
    return n->op->code == OP_ms_NhwcMaxPool || tsw_node_int(n, "channels_last", 0) ? rank - 1 : 1;
}

// Item `index` of a list of settings. -1 if it is out of range.
static int64_t setting(const shaped_node *n, const char *name, int32_t index, int64_t fallback) {
    int64_t ints[2 * TSW_MAX_RANK];
    int64_t count = tsw_ir_attribute_ints(n->ir, n->id, name, ints, TSW_LENGTH(ints));
    int64_t found = count <= 0 ? fallback : index < count ? ints[index] : -1;
    return found < 0 || found > LARGEST_SETTING ? -1 : found;
}

static ir_sym count_windows(const shaped_node *n, ir_sym extent, const axis_window *w) {
    ir_symbols *s = n->symbols;
    int64_t stride = w->sliding.stride;
    ir_sym by = tsw_sym_number(s, stride), led = tsw_sym_add(s, extent, w->before);
    ir_sym room = tsw_sym_affine(s, tsw_sym_add(s, led, w->after), 1, -w->sliding.span);
    // Kernels disagree on an input that is shorter than the window.
    if (!tsw_shapes_at_least(n->shapes, n->id, room, SYM_ZERO) && stride > 1) return SYM_UNKNOWN;
    if (tsw_node_int(n, "ceil_mode", 0)) // The last window still starts before the end.
        room = tsw_sym_apply(s, SYM_MIN, tsw_sym_affine(s, room, 1, stride - 1),
                             tsw_sym_affine(s, led, 1, -1));
    return tsw_sym_affine(s, tsw_sym_apply(s, SYM_FLOOR, room, by), 1, 1);
}

bool tsw_node_window(const shaped_node *n, const ir_shape *x, int32_t axis, axis_window *w) {
    ir_symbols *s = n->symbols;
    int32_t pixel = axis - (tsw_node_channel_axis(n, x->rank) == 1 ? 2 : 1);
    const ir_shape *weights = tsw_node_input(n, tsw_node_second(n));
    int64_t kernel = -1;
    if (n->op->rule != AXES_POOL && weights->rank == x->rank)
        tsw_sym_is_number(s, weights->dims[2 + pixel], &kernel);
    kernel = setting(n, "kernel_shape", pixel, kernel);
    int64_t stride = setting(n, "strides", pixel, 1), dilation = setting(n, "dilations", pixel, 1);
    int64_t before = setting(n, "pads", pixel, 0),
            after = setting(n, "pads", x->rank - 2 + pixel, 0);
    int64_t extra = setting(n, "output_padding", pixel, 0);
    if (kernel < 1 || stride < 1 || dilation < 1 || before < 0 || after < 0 || extra < 0)
        return false;
    int64_t span = (kernel - 1) * dilation + 1;
    bool transposed = n->op->rule == AXES_CONV_TRANSPOSE;
    *w = (axis_window){
        .sliding = {stride, span, 0, transposed}, SYM_ZERO, SYM_ZERO, .dilated = dilation > 1};
    ir_sym extent = x->dims[axis];
    if (tsw_node_says(n, "auto_pad", "NOTSET", "NOTSET")) {
        w->before = tsw_sym_number(s, before);
        w->after = tsw_sym_number(s, after);
    } else if (!tsw_node_says(n, "auto_pad", "VALID", "")) {
        // ONNX Runtime leaves the dilation out of this sum, and lets it fall below zero.
        if (dilation > 1 || span < stride) return false;
        ir_sym count = tsw_sym_apply(s, SYM_FLOOR, tsw_sym_affine(s, extent, 1, stride - 1),
                                     tsw_sym_number(s, stride));
        ir_sym total =
            transposed ? tsw_sym_number(s, span + extra - stride)
                       : tsw_sym_sub(s, tsw_sym_affine(s, count, stride, span - stride), extent);
        ir_sym half = tsw_sym_apply(s, SYM_FLOOR, total, tsw_sym_number(s, 2));
        w->before =
            tsw_node_says(n, "auto_pad", "SAME_UPPER", "") ? half : tsw_sym_sub(s, total, half);
        w->after = tsw_sym_sub(s, total, w->before);
    }
    w->count = transposed ? tsw_sym_sub(s, tsw_sym_affine(s, extent, stride, span + extra - stride),
                                        tsw_sym_add(s, w->before, w->after))
                          : count_windows(n, extent, w);
    return w->count && !tsw_ir_attribute(n->ir, n->id, "output_shape");
}

bool tsw_node_resizes(const shaped_node *n, ir_sym *out_scales, ir_sym *out_sizes) {
    int32_t rank = tsw_node_input(n, 0)->rank, axes[TSW_MAX_RANK];
    int32_t named = tsw_node_axes(n, TSW_NO_ID, rank, axes), count = named ? named : rank;
    sym_list scales = tsw_node_list(n, n->inputs.count > 2 ? 2 : 1, "scales");
    sym_list sizes = tsw_node_list(n, 3, NULL);
    if (count < 0 || (sizes.count ? sizes.count != count || scales.count : scales.count != count) ||
        !tsw_node_says(n, "keep_aspect_ratio_policy", "stretch", "stretch") ||
        tsw_node_says(n, "coordinate_transformation_mode", "tf_crop_and_resize", ""))
        return false;
    for (int32_t axis = 0; axis < rank; axis++) {
        out_scales[axis] = tsw_sym_real(n->symbols, 1);
        out_sizes[axis] = SYM_UNKNOWN;
    }
    for (int32_t i = 0; i < count; i++) {
        int32_t axis = named ? axes[i] : i;
        out_sizes[axis] = sizes.items[i];
        out_scales[axis] = n->op->code == OP_nchwc_Upsample
                               ? tsw_sym_apply(n->symbols, SYM_TO_REAL, scales.items[i], SYM_ZERO)
                               : scales.items[i];
    }
    return true;
}
