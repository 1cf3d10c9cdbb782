// A norm needs all of each channel, and the convolution after it needs all channels. So no cut goes
// through both, and the tensor between them is whole. If a cheap convolution makes the norm's input
// from a far smaller tensor, as in speech encoders, it can be made twice instead. The first time it
// is cut by channels, and leaves only two factors for each. The second time the norm is a Mul and
// an Add with those, which strips can pass.
//
// The kernel does not give its factors away, so they are worked out here, with sums in its order.
// That is not taken on trust: the kernel runs too, and every element of its result is compared.
#include "rewrite/tiles/norm.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "graph/edit/edit.h"

enum { DATA, NORM, SCALE, BIAS, EPSILON, INPUT_COUNT };

// With a second norm in the graph, its input would be whole and about as large.
static uint32_t only_norm(const tsw_ir *ir) {
    uint32_t found = TSW_NO_ID;
    for (uint32_t node = 0; node < ir->ops.count; node++) {
        if (!tsw_ir_is(ir, node, OP_InstanceNormalization)) continue;
        if (found != TSW_NO_ID || ir->nodes.items[node].subgraph) return TSW_NO_ID;
        found = node;
    }
    return found;
}

static bool widens_cheaply(const tsw_ir *ir, uint32_t node) {
    enum { MOST_MULTIPLICATIONS = 64, LEAST_GROWTH = 8 };
    uint32_t weights = tsw_ir_input(ir, node, 1);
    if (!tsw_ir_is(ir, node, OP_Conv) || weights == TSW_NO_ID ||
        tsw_ir_attribute_int(ir, node, "group", 1) != 1)
        return false;
    const tsw_value *filter = &ir->values.items[weights];
    if (filter->kind != TSW_VALUE_CONSTANT || filter->spec.dtype != TSW_F32 ||
        filter->spec.rank < 3)
        return false;
    int64_t strides[TSW_MAX_RANK];
    int64_t count = tsw_ir_attribute_ints(ir, node, "strides", strides, TSW_MAX_RANK);
    double depth = 1, read = (double)filter->spec.dims[1].extent;
    for (int32_t axis = 1; axis < filter->spec.rank; axis++)
        depth *= (double)filter->spec.dims[axis].extent;
    for (int64_t i = 0; i < count && i < TSW_MAX_RANK; i++) read *= (double)strides[i];
    return depth <= MOST_MULTIPLICATIONS &&
           (double)filter->spec.dims[0].extent >= LEAST_GROWTH * read;
}

// Adds a copy of `model` with another first input, and returns its output.
static uint32_t repeat(tsw_ir *ir, uint32_t before, uint32_t model, uint32_t first) {
    uint32_t inputs[] = {first, tsw_ir_input(ir, model, 1), tsw_ir_input(ir, model, 2)};
    uint32_t count = ir->ops.items[model].inputs.count,
             output = tsw_ir_add_value(ir, 0, "first pass");
    tsw_ir_add_node_like(ir, 0, before, model, (tsw_ids){inputs, count < 3 ? count : 3},
                         TSW_IDS(output));
    return output;
}

static uint32_t add_epsilon(tsw_ir *ir, uint32_t norm) {
    static const float usual = 1e-5F;
    const ir_attribute *given = tsw_ir_attribute(ir, norm, "epsilon");
    const void *data = given && given->kind == IR_FLOAT && given->count ? given->items : &usual;
    return tsw_ir_add_constant(ir, 0, "epsilon", TSW_F32, (tsw_shape){0},
                               (ir_storage){IR_MEMORY, .data = data});
}

tsw_status tsw_rewrite_first_norm(tsw_ir *ir, tsw_error *error) {
#ifndef __x86_64__
    return TSW_OK; // The kernel may round its product and its sum as one.
#endif
    uint32_t norm = only_norm(ir), x = tsw_ir_input(ir, norm, 0), maker = tsw_ir_producer(ir, x);
    uint32_t view = tsw_ir_is(ir, maker, OP_Reshape) ? maker : TSW_NO_ID;
    uint32_t conv = view == TSW_NO_ID ? maker : tsw_ir_producer(ir, tsw_ir_input(ir, view, 0));
    if (!widens_cheaply(ir, conv)) return TSW_OK;

    uint32_t again = repeat(ir, norm, conv, tsw_ir_input(ir, conv, 0));
    if (view != TSW_NO_ID) again = repeat(ir, norm, view, again);
    uint32_t inputs[INPUT_COUNT] = {again, TSW_NO_ID, tsw_ir_input(ir, norm, 1),
                                    tsw_ir_input(ir, norm, 2)};
    inputs[NORM] = repeat(ir, norm, norm, again);
    inputs[EPSILON] = add_epsilon(ir, norm);
    uint32_t factors[2];
    for (int i = 0; i < 2; i++) {
        factors[i] = tsw_ir_add_value(ir, 0, "norm factor");
        tsw_ir_set_type(ir, factors[i], &(tsw_spec){.dtype = TSW_F32, .rank = TSW_ANY});
    }
    uint32_t node = tsw_ir_add_node(ir, 0, norm, OP_tenstow_NormFactors,
                                    (tsw_ids){inputs, INPUT_COUNT}, (tsw_ids){factors, 2});
    tsw_ir_set_int(ir, node, TSW_STEP_ATTRIBUTE, 0);
    uint32_t y = ir->ops.items[norm].outputs.ids[0], after = ir->nodes.items[norm].next;
    uint32_t scaled = tsw_ir_add_value(ir, 0, "scaled");
    tsw_ir_remove_node(ir, norm);
    tsw_ir_add_node(ir, 0, after, OP_Mul, TSW_IDS(x, factors[0]), TSW_IDS(scaled));
    tsw_ir_add_node(ir, 0, after, OP_Add, TSW_IDS(scaled, factors[1]), TSW_IDS(y));
    return tsw_ir_settle(ir, error);
}

// The sum of the elements, or of their squared distances from `*mean`, in the order of Eigen with
// SSE: two vectors side by side from `first` on, and then what lies before and after those.
static inline float sum(const float *x, size_t count, size_t first, const float *mean) {
    enum { LANES = 4, PAIR = 2 * LANES };
    size_t end = count < first + LANES ? 0 : count - (count - first) % LANES, at = first;
    float lanes[PAIR] = {0}, centre = mean ? *mean : 0, total = 0;
#define TERM(index) (mean ? (x[index] - centre) * (x[index] - centre) : x[index])
    for (; at + PAIR <= end; at += PAIR)
        for (size_t i = 0; i < PAIR; i++) lanes[i] += TERM(at + i);
    for (size_t i = 0; i < LANES; i++) lanes[i] += lanes[LANES + i];
    for (size_t i = 0; at < end && i < LANES; i++) lanes[i] += TERM(at + i);
    total = (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
    for (at = 0; end && at < first; at++) total += TERM(at);
    for (at = end; at < count; at++) total += TERM(at);
#undef TERM
    return total;
}

static bool gives(const float *x, size_t count, float a, float b, const float *y) {
    uint32_t differences = 0;
    for (size_t i = 0; i < count; i++) {
        float product = x[i] * a, result = product + b;
        uint32_t ours, theirs;
        memcpy(&ours, &result, sizeof ours);
        memcpy(&theirs, &y[i], sizeof theirs);
        differences |= ours ^ theirs;
    }
    // Which NaN a product keeps depends on the order of its operands.
    return !differences && isfinite(a) && isfinite(b);
}

tsw_status tsw_norm_factors_run(const tsw_mover *mover, tsw_move_call *call, tsw_error *error) {
    enum { VECTOR_BYTES = 16 };
    (void)mover;
    tsw_shape shapes[INPUT_COUNT];
    char *data[INPUT_COUNT], *made[2] = {0};
    for (uint32_t i = 0; i < INPUT_COUNT; i++)
        TSW_TRY(call->input(call, i, &shapes[i], &data[i], error));
    // The norm has run on these, so their shapes agree.
    tsw_shape shape = shapes[DATA];
    size_t channels = (size_t)shape.dims[1], rows = (size_t)shape.dims[0] * channels, count = 1;
    for (int32_t axis = 2; axis < shape.rank; axis++) {
        count *= (size_t)shape.dims[axis];
        shape.dims[axis] = 1;
    }
    for (uint32_t i = 0; i < 2; i++) TSW_TRY(call->output(call, i, &shape, &made[i], error));
    for (size_t row = 0; row < rows; row++) {
        const float *x = (const float *)data[DATA] + row * count;
        float mean = sum(x, count, -(uintptr_t)x % VECTOR_BYTES / sizeof *x, NULL) / (float)count;
        float variance = sum(x, count, 0, &mean) / (float)count;
        float a = 1.0F / sqrtf(variance + *(const float *)data[EPSILON]) *
                  ((const float *)data[SCALE])[row % channels];
        float shift = mean * a, b = ((const float *)data[BIAS])[row % channels] - shift;
        if (!gives(x, count, a, b, (const float *)data[NORM] + row * count))
            return TSW_FAIL(error, TSW_ERR_MISMATCH, "no factors give the norm's bits");
        ((float *)made[0])[row] = a;
        ((float *)made[1])[row] = b;
    }
    return TSW_OK;
}
