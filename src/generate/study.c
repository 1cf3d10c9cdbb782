// Looks for what makes a prompt in chunks differ from the whole of it, but only when it is long or
// holds certain tokens. A trial on a few tokens covers the rest: masks that look ahead, and
// operators that mix positions.
//
// Each value is marked with what it is computed from. A length differs between a chunk and the
// whole, so once it has met a threshold, as in LongRoPE, it may not reach the activations.
#include "generate/study.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "formats/onnx/model.h"
#include "model/names.h"

typedef uint8_t marks;
enum {
    TOKENS = 1,   // The ids themselves.
    DATA = 2,     // Activations and caches.
    INDEX = 4,    // Something for each position: its number, or its mask.
    DISTANCE = 8, // One index less another.
    LENGTH = 16,  // Something about the run as a whole: a shape, or a reduced index.
    SCALE = 32,   // A constant that a trial's few tokens cannot reach.
    REAL = 64,    // Cast to floating point.
    SWITCH = 128, // Changes at some length or position.
};

typedef struct study {
    tsw_objection *objection;
    const tsw_ir *ir;
    const tsw_graph *graph;
    marks *of;     // By value.
    int64_t steps; // Left, since functions can multiply the work.
} study;

static bool object(const study *s, uint32_t op, const char *cause) {
    const tsw_op *node = &s->graph->ops[op];
    (void)snprintf(s->objection->text, sizeof s->objection->text, "%.40s node \"%.80s\" %s",
                   node->type, node->name ? node->name : "", cause);
    return false;
}

static bool is(const study *s, uint32_t op, ir_opcode code) { return tsw_ir_is(s->ir, op, code); }

static bool has(const study *s, uint32_t op, ir_traits traits) {
    return tsw_ir_has(s->ir, op, traits);
}

static bool follows(const study *s, uint32_t op, ir_axis_rule rule) {
    return tsw_ir_operator(s->ir, op)->rule == rule;
}

static bool picks(const study *s, uint32_t op) {
    return is(s, op, OP_Slice) || is(s, op, OP_Gather);
}

static marks marks_of(const study *s, uint32_t value) {
    return value == TSW_NO_ID ? 0 : s->of[value];
}

static marks operand(const study *s, uint32_t op, uint32_t index) {
    return marks_of(s, tsw_ir_input(s->ir, op, index));
}

static marks mark_constant(const tsw_value *value) {
    enum { FEW = 8 };
    uint64_t count, aligned[2 * FEW];
    if (tsw_spec_element_count(&value->spec, &count, NULL)) return SCALE;
    if (count > FEW || !count) return 0;
    if (!value->data) return SCALE;
    memcpy(aligned, value->data, value->data_bytes);
    for (uint64_t i = 0; i < count; i++) {
        double number = tsw_dtype_read(value->spec.dtype, aligned, i), size = fabs(number);
        // Beyond these lie "to the end" and the fillings of masks.
        bool is_float = tsw_dtype_kind(value->spec.dtype) == TSW_KIND_FLOAT;
        if (size >= 1e9 || (is_float && number <= -1e4)) continue;
        if (size > 4 || (size > 0 && size < 0.25)) return SCALE;
    }
    return 0;
}

static int64_t least_int(const study *s, uint32_t value, int64_t fallback) {
    int64_t ints[TSW_MAX_RANK], count = tsw_ir_constant_ints(s->ir, value, ints, TSW_MAX_RANK);
    int64_t least = count > 0 && count <= TSW_MAX_RANK ? ints[0] : fallback;
    for (int64_t i = 1; i < count && i < TSW_MAX_RANK; i++) least = TSW_MIN(least, ints[i]);
    return least;
}

static bool reduces_features(const study *s, uint32_t op) {
    int64_t axis = 0, count = tsw_ir_axes(s->ir, op, &axis, 1);
    return count == 1 && (axis == -1 || axis >= 2);
}

static bool check_data(const study *s, uint32_t op, marks all) {
    if (all & SWITCH) return object(s, op, "takes a value that changes with the prompt's length");
    if (is(s, op, OP_Slice) && operand(s, op, 0) & DATA &&
        (least_int(s, tsw_ir_input(s->ir, op, 1), 0) < -4 ||
         (operand(s, op, 1) & (LENGTH | SCALE)) == (LENGTH | SCALE)))
        return object(s, op, "may keep only the last positions");
    if (has(s, op, TRAIT_UNIFORM) || (follows(s, op, AXES_REDUCE) && reduces_features(s, op)))
        return true;
    bool quantizes = is(s, op, OP_QuantizeLinear) || is(s, op, OP_ms_QuantizeLinear);
    if (quantizes && !(operand(s, op, 1) & DATA)) return true;
    return object(s, op,
                  quantizes || has(s, op, TRAIT_ONE_SCALE)
                      ? "quantizes all positions with one scale"
                      : "is not known to treat each position alike");
}

// The marks of the inputs whose values, not just whose shapes, reach the outputs.
static marks combine(const study *s, uint32_t op) {
    marks first = operand(s, op, 0), second = operand(s, op, 1), all = 0;
    if (has(s, op, TRAIT_SHAPE_ONLY)) return LENGTH;
    if (is(s, op, OP_ConstantOfShape)) return 0;
    if (has(s, op, TRAIT_ARRANGES)) return first;
    if (is(s, op, OP_Range) || is(s, op, OP_ms_Range))
        return INDEX | ((first | operand(s, op, 2)) & SWITCH);
    // A table's rows, picked by position. From a shape, a number is picked.
    if (picks(s, op) && !(second & (TOKENS | DATA))) {
        marks picked = first | (second & (INDEX | SWITCH));
        bool by_length = (second | operand(s, op, 2)) & LENGTH;
        return !(first & (DATA | LENGTH | TOKENS)) && by_length ? picked | INDEX : picked;
    }
    for (uint32_t i = 0; i < s->graph->ops[op].inputs.count; i++) all |= operand(s, op, i);
    return all;
}

static bool compares_index_to_scale(marks index, marks other) {
    return (index & (INDEX | DISTANCE)) == INDEX && (other & (INDEX | SCALE)) == SCALE;
}

// For an operation on lengths and indices alone.
static marks mark_control(const study *s, uint32_t op, marks all) {
    marks first = operand(s, op, 0), second = operand(s, op, 1);
    bool picks_last = picks(s, op) && least_int(s, tsw_ir_input(s->ir, op, 1), 0) < 0;
    if (all & INDEX &&
        (picks_last || follows(s, op, AXES_REDUCE) || follows(s, op, AXES_ARG_REDUCE)))
        all = (all & ~(INDEX | DISTANCE)) | LENGTH;
    if (is(s, op, OP_Trilu) || is(s, op, OP_ms_Trilu)) all |= INDEX;
    if (is(s, op, OP_Sub) && first & second & INDEX) all |= DISTANCE;
    if (is(s, op, OP_Cast) &&
        tsw_dtype_kind((tsw_dtype)tsw_ir_attribute_int(s->ir, op, "to", 0)) == TSW_KIND_FLOAT)
        all |= REAL;
    if ((all & (LENGTH | SCALE | INDEX)) == (LENGTH | SCALE) &&
        (all & REAL || has(s, op, TRAIT_THRESHOLD)))
        all |= SWITCH;
    if (has(s, op, TRAIT_COMPARES) &&
        (compares_index_to_scale(first, second) || compares_index_to_scale(second, first)))
        all |= SWITCH;
    return all;
}

static bool walk(study *s, const tsw_subgraph *graph, int depth);

static bool walk_bodies(study *s, uint32_t op, int depth) {
    const tsw_op *node = &s->graph->ops[op];
    bool is_call = s->ir->nodes.items[op].shown.is_call;
    if (!is_call && !is(s, op, OP_If)) return object(s, op, "is a loop");
    if (!is_call && operand(s, op, 0) & (SWITCH | DATA | TOKENS))
        return object(s, op, "branches on the prompt or its length");
    for (uint32_t b = 0; b < node->subgraphs.count; b++) {
        const tsw_subgraph *body = &s->graph->subgraphs[node->subgraphs.ids[b]];
        for (uint32_t i = 0; i < body->inputs.count; i++)
            s->of[body->inputs.ids[i]] = operand(s, op, i);
        s->steps -= (int64_t)body->inputs.count + body->outputs.count;
        if (depth == TSW_ONNX_MAX_NESTING) return object(s, op, "is nested too deeply");
        if (!walk(s, body, depth + 1)) return false;
        for (uint32_t i = 0; i < node->outputs.count && i < body->outputs.count; i++) {
            uint32_t output = node->outputs.ids[i];
            if (output != TSW_NO_ID)
                s->of[output] = (b ? s->of[output] : 0) | s->of[body->outputs.ids[i]];
        }
    }
    return true;
}

static bool walk(study *s, const tsw_subgraph *graph, int depth) {
    for (uint32_t op = graph->first_op; op < graph->first_op + graph->op_count; op++) {
        const tsw_op *node = &s->graph->ops[op];
        s->steps -= 1 + (int64_t)node->inputs.count + node->outputs.count;
        if (s->steps < 0) return object(s, op, "lies too far into the graph to follow");
        if (node->subgraphs.count) {
            if (!walk_bodies(s, op, depth)) return false;
            continue;
        }
        if (is(s, op, OP_Constant)) continue;
        marks all = combine(s, op);
        if (all & TOKENS && has(s, op, TRAIT_LOOKS_UP) && !(all & SWITCH)) {
            all = DATA;
        } else if (all & TOKENS) {
            if (!has(s, op, TRAIT_VIEW) && !is(s, op, OP_Cast))
                return object(s, op, "treats some tokens specially");
        } else if (all & DATA) {
            if (!check_data(s, op, all)) return false;
            all = DATA;
        } else {
            all = mark_control(s, op, all);
        }
        for (uint32_t i = 0; i < node->outputs.count; i++)
            if (node->outputs.ids[i] != TSW_NO_ID) s->of[node->outputs.ids[i]] = all;
    }
    return true;
}

static bool mark_inputs(study *s, const tsw_registry *registry) {
    static const marks fed[TSW_ROLE_BUILT_COUNT] = {[TSW_ROLE_IDS] = TOKENS,
                                                    [TSW_ROLE_MASK] = INDEX,
                                                    [TSW_ROLE_POSITIONS] = INDEX,
                                                    [TSW_ROLE_CACHE_POSITIONS] = INDEX};
    for (uint32_t id = 0; id < tsw_registry_count(registry); id++) {
        tsw_spec spec = tsw_registry_spec(registry, id);
        if (spec.io != TSW_INPUT) continue;
        int kind = 0;
        while (kind < TSW_ROLE_BUILT_COUNT && tsw_role_find(registry, kind) != id) kind++;
        if (kind == TSW_ROLE_BUILT_COUNT && tsw_registry_state_partner(registry, id) == TSW_NO_ID) {
            (void)snprintf(s->objection->text, sizeof s->objection->text,
                           "the meaning of input \"%.120s\" is not known", spec.name);
            return false;
        }
        s->of[tsw_ir_find_value(s->ir, spec.name)] = kind < TSW_ROLE_BUILT_COUNT ? fed[kind] : DATA;
    }
    return true;
}

tsw_status tsw_chunks_study(const tsw_onnx *onnx, const tsw_registry *registry,
                            const tsw_allocator *allocator, tsw_objection *out_objection,
                            tsw_error *error) {
    *out_objection = (tsw_objection){0};
    const tsw_graph *graph = tsw_onnx_graph(onnx);
    study s = {out_objection, &onnx->ir, graph, TSW_NEW(allocator, marks, graph->value_count),
               8 * (int64_t)TSW_ONNX_MAX_ITEMS};
    if (!s.of) return tsw_no_memory(error);
    for (uint32_t value = 0; value < graph->value_count; value++)
        if (graph->values[value].kind == TSW_VALUE_CONSTANT)
            s.of[value] = mark_constant(&graph->values[value]);
    if (mark_inputs(&s, registry)) walk(&s, graph->subgraphs, 0);
    tsw_free(allocator, s.of);
    return TSW_OK;
}
