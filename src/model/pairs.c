#include "model/pairs.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/bytes.h"
#include "base/error.h"
#include "base/names.h"
#include "formats/onnx/model.h"
#include "model/dependence.h"
#include "model/extents.h"
#include "model/names.h"
#include "registry/registry.h"

// A pair as the graph has it.
typedef struct found_pair {
    tsw_pair pair;
    uint32_t past, present; // Values.
    uint32_t writer;        // The operation that appends, or TSW_NO_ID.
} found_pair;

typedef struct finder {
    tsw_registry *registry;
    const tsw_ir *ir;
    const tsw_graph *graph;
    const tsw_allocator *allocator;
    tsw_error *error;
    tsw_pairs *layout;
    found_pair *found;
    tsw_flow *flows;
    uint32_t first_input;             // The first that is not state.
    tsw_names symbols;                // The dimensions of those inputs,
    TSW_ARRAY(tsw_pair_extent) homes; // and where each first appears.
} finder;

static tsw_status declare_named(tsw_registry *registry, const char *text, tsw_bytes *scratch,
                                tsw_error *error) {
    const char *equals = strchr(text, '=');
    if (!equals) return TSW_FAIL(error, TSW_ERR_ARGUMENT, "state \"%s\" is not OUTPUT=INPUT", text);
    scratch->size = 0;
    tsw_bytes_printf(scratch, "%.*s", (int)(equals - text), text);
    TSW_TRY(tsw_bytes_status(scratch, error));
    return tsw_registry_add_state(registry, scratch->data, equals + 1, error);
}

static tsw_status declare_usual(tsw_registry *registry, uint32_t output, tsw_error *error) {
    uint32_t input = tsw_guess_past_of(registry, output);
    if (input == TSW_NO_ID) return TSW_OK;
    // Names alone are no reason to refuse a model.
    tsw_status status = tsw_registry_add_state(registry, tsw_registry_name(registry, output),
                                               tsw_registry_name(registry, input), NULL);
    return status == TSW_ERR_NO_MEMORY ? tsw_no_memory(error) : TSW_OK;
}

static tsw_status declare_pairs(finder *f, const char *const *named, bool usual) {
    tsw_bytes scratch = {.allocator = tsw_allocator_keep(f->allocator)};
    tsw_status status = TSW_OK;
    for (; named && *named && !status; named++)
        status = declare_named(f->registry, *named, &scratch, f->error);
    for (uint32_t id = 0; usual && id < tsw_registry_count(f->registry) && !status; id++)
        status = declare_usual(f->registry, id, f->error);
    tsw_bytes_release(&scratch);
    return status;
}

static bool is_free(const tsw_dim *dim) { return dim->expression || dim->extent == TSW_ANY; }

static bool same_dim(const tsw_dim *a, const tsw_dim *b) {
    if (a->expression && b->expression) return !strcmp(a->expression, b->expression);
    return !is_free(a) && !is_free(b) && a->extent == b->extent;
}

static bool same_dims(const tsw_spec *a, const tsw_spec *b, int32_t except) {
    if (a->rank != b->rank) return false;
    for (int32_t axis = 0; axis < a->rank; axis++)
        if (axis != except && !same_dim(&a->dims[axis], &b->dims[axis])) return false;
    return true;
}

static uint32_t find_mask(const tsw_registry *registry, uint32_t tokens) {
    uint32_t id = tsw_role_find(registry, TSW_ROLE_MASK);
    if (id == TSW_NO_ID || tokens == TSW_NO_ID) return TSW_NO_ID;
    tsw_spec mask = tsw_registry_spec(registry, id), ids = tsw_registry_spec(registry, tokens);
    return mask.rank == 2 && is_free(&mask.dims[1]) && !same_dim(&mask.dims[1], &ids.dims[1])
               ? id
               : TSW_NO_ID;
}

static tsw_status survey_inputs(finder *f) {
    f->first_input = TSW_NO_ID;
    for (uint32_t id = 0; id < tsw_registry_count(f->registry); id++) {
        tsw_spec spec = tsw_registry_spec(f->registry, id);
        if (spec.io != TSW_INPUT) continue;
        if (tsw_registry_is_paired(f->registry, id)) {
            f->layout->count++;
            continue;
        }
        if (f->first_input == TSW_NO_ID && spec.rank) f->first_input = id;
        for (int32_t axis = 0; axis < spec.rank; axis++) {
            const char *text = spec.dims[axis].expression;
            uint32_t symbol = text ? tsw_names_intern(&f->symbols, text, strlen(text)) : 0;
            if (symbol == TSW_NO_ID ||
                (text && symbol == f->homes.count &&
                 !TSW_PUSH(f->allocator, f->homes, (tsw_pair_extent){TSW_EXTENT_SHARED, id, axis})))
                return tsw_no_memory(f->error);
        }
    }
    uint32_t tokens = tsw_role_find(f->registry, TSW_ROLE_IDS);
    if (tokens == TSW_NO_ID) tokens = tsw_role_find(f->registry, TSW_ROLE_EMBEDDINGS);
    f->layout->tokens = tokens == TSW_NO_ID ? f->first_input : tokens;
    f->layout->mask = find_mask(f->registry, f->layout->tokens);
    return TSW_OK;
}

static tsw_flow flow_of(const finder *f, uint32_t op) {
    const tsw_op *node = &f->graph->ops[op];
    if (tsw_ir_has(f->ir, op, TRAIT_SHAPE_ONLY)) return TSW_FLOW_SHAPE;
    // Bodies are inlined or folded, and the "Like" operators need only a type or a shape.
    if (node->subgraphs.count || tsw_ir_has(f->ir, op, TRAIT_LIKE)) return TSW_FLOW_OPAQUE;
    if (tsw_ir_operator(f->ir, op)->cache_input ||
        (node->inputs.count > 1 && tsw_ir_is(f->ir, op, OP_Concat)))
        return TSW_FLOW_KERNEL;
    return TSW_FLOW_ORDERED;
}

// The last Concat that reads `value`, or TSW_NO_ID.
static uint32_t find_concat(const finder *f, uint32_t value) {
    uint32_t last = TSW_NO_ID;
    TSW_IR_EACH_USE(f->ir, value, use) {
        if (tsw_ir_is(f->ir, use->node, OP_Concat) && (last == TSW_NO_ID || use->node > last))
            last = use->node;
    }
    return last;
}

static uint32_t through_identities(const finder *f, uint32_t value) {
    enum { MOST = 8 };
    for (int i = 0; i < MOST; i++) {
        uint32_t op = tsw_ir_producer(f->ir, value);
        if (!tsw_ir_is(f->ir, op, OP_Identity) || !f->graph->ops[op].inputs.count) break;
        value = f->graph->ops[op].inputs.ids[0];
    }
    return value;
}

static int32_t free_axis(const tsw_spec *spec, int64_t axis) {
    if (axis < 0) axis += spec->rank;
    return axis >= 0 && axis < spec->rank && is_free(&spec->dims[axis]) ? (int32_t)axis : -1;
}

static int32_t concat_axis(const finder *f, uint32_t op, const tsw_spec *spec) {
    return free_axis(spec, tsw_ir_attribute_int(f->ir, op, "axis", TSW_MAX_RANK));
}

// An attention operator's caches are its last outputs, in the order of its inputs.
static uint32_t cache_input(const finder *f, uint32_t op, uint32_t present) {
    const tsw_op *node = &f->graph->ops[op];
    uint32_t first = tsw_ir_operator(f->ir, op)->cache_input;
    for (uint32_t i = 0; i < 2 && 1 + i < node->outputs.count; i++)
        if (node->outputs.ids[1 + i] == present && first + i < node->inputs.count)
            return node->inputs.ids[first + i];
    return TSW_NO_ID;
}

static void find_writer(const finder *f, found_pair *found, const tsw_spec *spec) {
    uint32_t present = through_identities(f, found->present);
    uint32_t op = tsw_ir_producer(f->ir, present);
    if (op == TSW_NO_ID || f->flows[op] != TSW_FLOW_KERNEL ||
        tsw_ir_attribute_int(f->ir, op, "past_present_share_buffer", 0))
        return;
    bool concat = tsw_ir_is(f->ir, op, OP_Concat);
    uint32_t source = concat ? f->graph->ops[op].inputs.ids[0] : cache_input(f, op, present);
    if (through_identities(f, source) != found->past) return;
    found->pair.axis = concat ? concat_axis(f, op, spec) : free_axis(spec, -2);
    found->pair.appends = found->pair.axis >= 0;
    if (!found->pair.appends) return;
    found->writer = op;
    // Any other reader, even of the shape, would see the spare room.
    found->pair.in_place = tsw_ir_is(f->ir, op, OP_ms_GroupQueryAttention) &&
                           source == found->past && tsw_ir_use_count(f->ir, source) == 1 &&
                           present == found->present && tsw_ir_use_count(f->ir, present) == 1;
}

static tsw_pair_extent find_extent(const finder *f, const tsw_dim *dim) {
    if (!is_free(dim)) return (tsw_pair_extent){TSW_EXTENT_FIXED, .value = dim->extent};
    uint32_t symbol = dim->expression
                          ? tsw_names_find(&f->symbols, dim->expression, strlen(dim->expression))
                          : TSW_NO_ID;
    return symbol == TSW_NO_ID ? (tsw_pair_extent){.kind = TSW_EXTENT_UNKNOWN}
                               : f->homes.items[symbol];
}

static void find_extents(const finder *f, found_pair *found, const tsw_spec *in,
                         const tsw_spec *out) {
    tsw_pair *pair = &found->pair;
    uint32_t concat = find_concat(f, found->past);
    if (pair->axis < 0 && concat != TSW_NO_ID) pair->axis = concat_axis(f, concat, in);
    bool is_cache = tsw_guess_is_cache(in->name);
    for (int32_t axis = in->rank; axis-- > 0;) {
        tsw_pair_extent extent = find_extent(f, &in->dims[axis]);
        const char *symbol = in->dims[axis].expression;
        bool is_length =
            extent.kind == TSW_EXTENT_UNKNOWN || (symbol && tsw_guess_is_past_length(symbol));
        if (pair->axis < 0 && is_cache && axis && is_length) pair->axis = axis;
        if (axis == pair->axis) extent = (tsw_pair_extent){.kind = TSW_EXTENT_FIXED};
        if (extent.kind == TSW_EXTENT_UNKNOWN && out->rank == in->rank &&
            !is_free(&out->dims[axis]))
            extent = find_extent(f, &out->dims[axis]);
        pair->extents[axis] = extent;
    }
}

static int count_unknown(const tsw_pair *pair) {
    int count = 0;
    for (int32_t axis = 0; axis < pair->rank; axis++)
        count += pair->extents[axis].kind == TSW_EXTENT_UNKNOWN;
    return count;
}

// Fills in the extents of a cache that the operator which appends to it decides.
static void read_extents(const finder *f, ir_shapes *shapes, found_pair *found) {
    for (int32_t axis = 0; axis < found->pair.rank; axis++) {
        tsw_pair_extent *extent = &found->pair.extents[axis];
        int64_t number;
        if (extent->kind == TSW_EXTENT_UNKNOWN &&
            tsw_sym_is_number(&shapes->symbols, tsw_extent_of_cache(shapes, found->writer, axis),
                              &number) &&
            number >= 0)
            *extent = (tsw_pair_extent){TSW_EXTENT_FIXED, .value = number};
    }
    // One dimension that nothing names is the batch, unless it lies within a cache's positions.
    tsw_pair *pair = &found->pair;
    int32_t end = pair->axis > 0 ? pair->axis : pair->rank;
    for (int32_t axis = 0; axis < end && count_unknown(pair) == 1; axis++)
        if (pair->extents[axis].kind == TSW_EXTENT_UNKNOWN && f->layout->tokens != TSW_NO_ID)
            pair->extents[axis] = (tsw_pair_extent){TSW_EXTENT_GUESSED, f->layout->tokens, 0};
}

static tsw_status complete_extents(const finder *f) {
    bool needed = false;
    for (uint32_t i = 0; i < f->layout->count; i++)
        needed |= f->found[i].writer != TSW_NO_ID && count_unknown(&f->found[i].pair);
    ir_shapes shapes;
    tsw_status status = tsw_shapes_init(&shapes, f->ir, f->allocator, f->error);
    if (!status && needed) status = tsw_shapes_infer(&shapes, f->error);
    for (uint32_t i = 0; !status && i < f->layout->count; i++)
        read_extents(f, &shapes, &f->found[i]);
    if (!status && shapes.symbols.failed) status = tsw_no_memory(f->error);
    tsw_shapes_release(&shapes);
    return status;
}

static found_pair describe_pair(const finder *f, uint32_t input) {
    uint32_t output = tsw_registry_state_partner(f->registry, input);
    tsw_spec in = tsw_registry_spec(f->registry, input);
    tsw_spec out = tsw_registry_spec(f->registry, output);
    found_pair found = {{input, output, in.dtype, in.rank, .axis = -1},
                        tsw_ir_find_value(f->ir, in.name),
                        tsw_ir_find_value(f->ir, out.name),
                        TSW_NO_ID};
    found.pair.declared_equal = same_dims(&in, &out, -1);
    found.pair.kept_from_first = tsw_guess_is_cross_attention(in.name) &&
                                 tsw_role_find(f->registry, TSW_ROLE_USE_CACHE) != TSW_NO_ID;
    find_writer(f, &found, &in);
    find_extents(f, &found, &in, &out);
    return found;
}

static int by_writer(const void *left, const void *right) {
    const found_pair *a = left, *b = right;
    if (a->writer != b->writer) return a->writer < b->writer ? -1 : 1;
    return a->pair.input < b->pair.input ? -1 : a->pair.input > b->pair.input;
}

// GroupQueryAttention clears both outputs unless both share their inputs' buffers.
static void settle_in_place(found_pair *found, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        bool twins = i + 1 < count && found[i].writer == found[i + 1].writer &&
                     found[i].pair.in_place && found[i + 1].pair.in_place;
        if (twins)
            i++;
        else
            found[i].pair.in_place = false;
    }
}

// The operator moves its whole window whenever the buffer is full, so a little slack saves much
// time. If it cannot be updated in place, the buffer is state of a fixed shape.
static void settle_window(const finder *f, found_pair *found) {
    enum { SLACK_SHARE = 16, MULTIPLE = 16 };
    tsw_pair *pair = &found->pair;
    int64_t window = tsw_extent_of_window(f->ir, found->writer);
    if (!window) return;
    int64_t capacity = (int64_t)tsw_round_up((uint64_t)(window + window / SLACK_SHARE), MULTIPLE);
    if (pair->in_place) {
        pair->window = window;
        pair->capacity = capacity;
        return;
    }
    pair->extents[pair->axis].value = capacity;
    pair->axis = -1;
    pair->appends = false;
    pair->declared_equal = true;
    found->writer = TSW_NO_ID;
}

static bool can_trade(const finder *f, const found_pair *a, const found_pair *b) {
    const tsw_spec *first = &f->graph->values[a->past].spec;
    return !a->pair.in_place && !b->pair.in_place && a->pair.dtype == b->pair.dtype &&
           a->pair.axis == b->pair.axis &&
           same_dims(first, &f->graph->values[b->past].spec, a->pair.axis);
}

// Appends `found`, which are in running order, to `*out` chain by chain.
static tsw_status chain(const finder *f, const found_pair *found, uint32_t count, tsw_pair **out) {
    uint32_t pasts[TSW_DEPENDENCE_MAX], writers[TSW_DEPENDENCE_MAX];
    uint64_t dead[TSW_DEPENDENCE_MAX], placed = 0;
    for (uint32_t i = 0; i < count; i++) {
        pasts[i] = found[i].past;
        writers[i] = found[i].writer;
    }
    TSW_TRY(tsw_dependence_find_dead(f->graph, f->flows, pasts, writers, count, f->allocator, dead,
                                     f->error));
    for (uint32_t head = 0; head < count; head++) {
        if (placed >> head & 1) continue;
        *(*out)++ = found[head].pair;
        uint64_t allowed = dead[head];
        for (uint32_t next = head + 1; next < count; next++) {
            if (!((allowed & ~placed) >> next & 1) || !can_trade(f, &found[head], &found[next]))
                continue;
            (*out)[-1].leads = true;
            **out = found[next].pair;
            (*out)++->follows = true;
            placed |= (uint64_t)1 << next;
            allowed &= dead[next];
        }
    }
    return TSW_OK;
}

static tsw_status lay_out(finder *f, const char *const *named, bool usual) {
    TSW_TRY(declare_pairs(f, named, usual));
    TSW_TRY(survey_inputs(f));
    f->layout->most_positions = tsw_extent_of_context(f->ir);
    uint32_t count = f->layout->count;
    if (!count) return TSW_OK;
    tsw_pair *out = f->layout->pairs = TSW_NEW(f->allocator, tsw_pair, count);
    f->found = TSW_NEW(f->allocator, found_pair, count);
    f->flows = TSW_NEW(f->allocator, tsw_flow, f->graph->op_count);
    if (!out || !f->found || !f->flows) return tsw_no_memory(f->error);
    for (uint32_t op = 0; op < f->graph->op_count; op++) f->flows[op] = flow_of(f, op);
    for (uint32_t id = 0, i = 0; i < count; id++) // The inputs come first.
        if (tsw_registry_is_paired(f->registry, id)) f->found[i++] = describe_pair(f, id);
    TSW_TRY(complete_extents(f));
    qsort(f->found, count, sizeof *f->found, by_writer);
    settle_in_place(f->found, count);
    uint32_t appending = 0;
    for (uint32_t i = 0; i < count; i++) {
        settle_window(f, &f->found[i]);
        appending += f->found[i].pair.appends;
    }
    qsort(f->found, count, sizeof *f->found, by_writer);
    for (uint32_t i = 0; i < appending; i += TSW_DEPENDENCE_MAX)
        TSW_TRY(chain(f, f->found + i, TSW_MIN(appending - i, TSW_DEPENDENCE_MAX), &out));
    for (uint32_t i = appending; i < count; i++) *out++ = f->found[i].pair;
    return TSW_OK;
}

tsw_status tsw_pairs_find(tsw_registry *registry, const tsw_onnx *onnx, const char *const *named,
                          bool usual, const tsw_allocator *allocator, tsw_pairs *out_layout,
                          tsw_error *error) {
    *out_layout = (tsw_pairs){0};
    finder f = {registry,
                &onnx->ir,
                tsw_onnx_graph(onnx),
                allocator,
                error,
                out_layout,
                .symbols.region.allocator = tsw_allocator_keep(allocator)};
    tsw_status status = lay_out(&f, named, usual);
    void *arrays[] = {f.found, f.flows, f.homes.items};
    for (size_t i = 0; i < TSW_LENGTH(arrays); i++) tsw_free(allocator, arrays[i]);
    tsw_names_release(&f.symbols);
    return status;
}
