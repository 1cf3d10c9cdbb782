// Makes a schedule: rewrites the graph over versions, with copies as operations, and hands what
// liveness finds in that graph to the builders.
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "builder/schedule.h"

// What a backend that is not a value's home has of it.
enum { NOTHING, BORROWED, STALE_COPY, CURRENT_COPY };

typedef struct lowering {
    tsw_schedule *schedule;
    const tsw_graph *graph;
    tsw_schedule_options options;
    tsw_value *values; // These three are by version.
    uint64_t *bytes;
    uint8_t *states;
    tsw_op *ops;   // By step.
    uint32_t *ids; // The next free one.
    tsw_liveness *liveness;
    tsw_region scratch;
    tsw_error *error;
} lowering;

// Liveness compares sizes, so a symbolic tensor gets a stand-in above any real one.
#define SYMBOLIC_BYTES (UINT64_C(1) << 62)

static void add_step(lowering *l, const uint32_t *versions, uint32_t input_count, uint32_t count,
                     uint32_t op, uint32_t backend) {
    uint32_t index = l->schedule->step_count++;
    l->schedule->steps[index] =
        (tsw_step){versions, input_count, count, op, (uint16_t)backend, false};
    l->ops[index].inputs = (tsw_ids){versions, input_count};
    l->ops[index].outputs = (tsw_ids){versions + input_count, count - input_count};
}

static void add_copy(lowering *l, uint32_t to, uint32_t from) {
    l->ids[0] = from;
    l->ids[1] = to;
    add_step(l, l->ids, 1, 2, TSW_NO_ID, to % l->schedule->backend_count);
    l->ids += 2;
    l->schedule->copy_count++;
}

static bool is_known_constant(const tsw_value *value) {
    return value->kind == TSW_VALUE_CONSTANT && value->data;
}

static void describe(lowering *l, uint32_t version, const tsw_value *value, tsw_value_kind kind) {
    l->values[version] = *value;
    l->values[version].kind = kind;
    if (!l->schedule->backends[version % l->schedule->backend_count]->builder) return;
    if (tsw_spec_is_symbolic(&value->spec))
        l->bytes[version] = SYMBOLIC_BYTES + version;
    else
        (void)tsw_spec_bytes(&value->spec, &l->bytes[version], NULL);
}

// The version of value `id` that `backend` uses. The first to use a value is its home.
static tsw_status use(lowering *l, uint32_t id, uint32_t backend, bool writes, uint32_t *out) {
    tsw_schedule *schedule = l->schedule;
    *out = TSW_NO_ID;
    if (id == TSW_NO_ID) return TSW_OK;
    if (id >= schedule->value_count)
        return tsw_operand_index_fail(id, TSW_ERR_ARGUMENT, "is not in the graph", l->error);
    const tsw_value *value = &l->graph->values[id];
    uint32_t first = id * schedule->backend_count, local = first + backend;
    if (schedule->homes[id] == TSW_NO_HOME) {
        bool outside = value->kind == TSW_VALUE_CONSTANT || value->kind == TSW_VALUE_EXTERNAL;
        schedule->homes[id] = outside ? 0 : (uint8_t)backend;
        describe(l, first + schedule->homes[id], value, value->kind);
    }
    uint32_t home = *out = first + schedule->homes[id];
    for (uint32_t i = first; writes && i < first + schedule->backend_count; i++)
        if (l->states[i] == CURRENT_COPY) l->states[i] = STALE_COPY;
    if (home == local) return TSW_OK;
    if (tsw_backend_can_borrow(schedule->backends[backend], schedule->backends[home - first],
                               value->spec.rank)) {
        l->states[local] = BORROWED;
        return TSW_OK;
    }
    if (value->kind == TSW_VALUE_VARIABLE)
        return tsw_operand_index_fail(id, TSW_ERR_UNSUPPORTED,
                                      "is a variable on two backends that cannot share it",
                                      l->error);
    // A constant is copied once, into a variable.
    bool constant = is_known_constant(value);
    describe(l, local, value, constant ? TSW_VALUE_VARIABLE : TSW_VALUE_ACTIVATION);
    if (!writes && !constant && l->states[local] != CURRENT_COPY) add_copy(l, local, home);
    l->states[local] = CURRENT_COPY;
    *out = local;
    return TSW_OK;
}

// A symbolic result takes the stand-in size of an input that is sure to have as many bytes.
// Where parts lie depends on the symbols, so concatenations and slices are copied.
static tsw_op_kind match_symbolic(lowering *l, const tsw_op *op, tsw_op_kind kind) {
    bool whole = kind == TSW_OP_VIEW || kind == TSW_OP_ELEMENTWISE;
    uint32_t output = op->outputs.count ? op->outputs.ids[0] : TSW_NO_ID;
    for (uint32_t i = 0; i < op->inputs.count + op->outputs.count; i++) {
        uint32_t id = op->inputs.ids[i];
        if (id == TSW_NO_ID || l->bytes[id] < SYMBOLIC_BYTES) continue;
        if (!whole) return TSW_OP_OTHER;
        if (i >= op->inputs.count || output == TSW_NO_ID || l->bytes[output] < SYMBOLIC_BYTES)
            continue;
        tsw_spec input = l->values[output].spec;
        input.rank = l->values[id].spec.rank;
        input.dtype = l->values[id].spec.dtype;
        memcpy(input.dims, l->values[id].spec.dims, sizeof input.dims);
        if (kind == TSW_OP_VIEW ? !i : tsw_spec_equal(&input, &l->values[output].spec))
            l->bytes[output] = l->bytes[id];
    }
    return kind;
}

static tsw_status lower_ids(lowering *l, tsw_ids ids, uint32_t backend, bool writes,
                            uint32_t *out) {
    for (uint32_t i = 0; i < ids.count; i++) TSW_TRY(use(l, ids.ids[i], backend, writes, &out[i]));
    return TSW_OK;
}

static tsw_status lower_op(lowering *l, uint32_t index) {
    tsw_schedule *schedule = l->schedule;
    const tsw_op *op = &l->graph->ops[index];
    uint32_t backend = l->options.op_backends ? l->options.op_backends[index] : 0;
    if (backend >= schedule->backend_count || op->subgraphs.count)
        return TSW_FAIL(l->error, TSW_ERR_ARGUMENT,
                        "operation %" PRIu32 " has subgraphs, or no such backend", index);
    uint32_t *versions = l->ids, *outputs = versions + op->inputs.count;
    l->ids = outputs + op->outputs.count;
    TSW_TRY(lower_ids(l, op->inputs, backend, false, versions));
    TSW_TRY(lower_ids(l, op->outputs, backend, true, outputs));
    tsw_op *lowered = &l->ops[schedule->step_count];
    add_step(l, versions, op->inputs.count, op->inputs.count + op->outputs.count, index, backend);
    lowered->offset_bytes = op->offset_bytes;
    lowered->kind = match_symbolic(l, lowered, op->kind);
    schedule->steps[schedule->step_count - 1].has_parts = lowered->kind >= TSW_OP_CONCAT;
    for (uint32_t i = 0; i < op->outputs.count; i++) {
        uint32_t id = op->outputs.ids[i];
        if (id == TSW_NO_ID) continue;
        uint32_t home = id * schedule->backend_count + schedule->homes[id];
        if (outputs[i] != home) add_copy(l, home, outputs[i]);
    }
    return TSW_OK;
}

static tsw_status lower_graph(lowering *l) {
    tsw_schedule *schedule = l->schedule;
    const tsw_graph *graph = l->graph;
    tsw_subgraph main = graph->subgraphs[0];
    uint32_t version_count = graph->value_count * schedule->backend_count;
    uint64_t uses = (uint64_t)main.inputs.count + main.outputs.count;
    for (uint32_t i = 0; i < graph->op_count; i++)
        uses += (uint64_t)graph->ops[i].inputs.count + graph->ops[i].outputs.count;
    uint64_t copies = schedule->backend_count > 1 ? uses : 0, steps = graph->op_count + copies;
    schedule->steps = tsw_region_alloc(&schedule->region, steps, sizeof *schedule->steps);
    schedule->versions =
        tsw_region_alloc(&schedule->region, version_count, sizeof *schedule->versions);
    schedule->homes = tsw_region_alloc(&schedule->region, graph->value_count, 1);
    l->ids = tsw_region_alloc(&schedule->region, uses + 2 * copies, sizeof *l->ids);
    l->ops = tsw_region_alloc(&l->scratch, steps, sizeof *l->ops);
    l->values =
        tsw_region_alloc(&l->scratch, version_count, sizeof *l->values + sizeof *l->bytes + 1);
    if (!schedule->steps || !schedule->versions || !schedule->homes || !l->ids || !l->ops ||
        !l->values)
        return tsw_no_memory(l->error);
    l->bytes = (uint64_t *)(l->values + version_count);
    l->states = (uint8_t *)(l->bytes + version_count);
    memset(schedule->homes, TSW_NO_HOME, graph->value_count);

    for (tsw_ids *ids = &main.inputs;; ids = &main.outputs) {
        TSW_TRY(lower_ids(l, *ids, 0, false, l->ids));
        ids->ids = l->ids;
        l->ids += ids->count;
        if (ids == &main.outputs) break;
    }
    for (uint32_t i = 0; i < graph->op_count; i++) TSW_TRY(lower_op(l, i));
    main.op_count = schedule->step_count;

    tsw_liveness_options options = {
        .sharing = (TSW_SHARE_ALL & ~l->options.unshared) |
                   (l->options.reuse_inputs ? TSW_REUSE_INPUTS : 0),
        .value_bytes = l->bytes,
        .allocator = l->options.allocator,
    };
    for (uint32_t i = 0; i < schedule->backend_count; i++)
        options.alignment =
            TSW_MAX(options.alignment, schedule->backends[i]->options.memory->alignment);
    tsw_graph lowered = {l->values, l->ops, &main, version_count, main.op_count, 1};
    return tsw_liveness_create(&lowered, &options, &l->liveness, l->error);
}

// Gives a version its notice if `step` is its first, or with `last`, its last.
static void notify(lowering *l, uint32_t version, uint32_t step, bool last) {
    if (version == TSW_NO_ID || !l->schedule->versions[version].operand) return;
    const tsw_lifetime *life = &tsw_liveness_lifetimes(l->liveness)[version];
    if ((last ? life->last_op : life->first_op) != step) return;
    uint32_t count = l->schedule->backend_count;
    // An operation may list a value twice. The builder refuses the second notice.
    (void)(last ? tsw_builder_last_use : tsw_builder_first_use)(
        l->schedule->backends[version % count]->builder, version / count, NULL);
}

static tsw_status build(lowering *l) {
    tsw_schedule *schedule = l->schedule;
    const tsw_lifetime *lifetimes = tsw_liveness_lifetimes(l->liveness);
    uint32_t count = schedule->backend_count, version_count = schedule->value_count * count;
    for (uint32_t version = 0; version < version_count; version++) {
        tsw_backend *backend = schedule->backends[version % count];
        // No step reads a constant that only has copies.
        bool used = lifetimes[version].upper || l->values[version].kind == TSW_VALUE_CONSTANT;
        if (!used || !backend->builder) continue;
        TSW_TRY(tsw_builder_add(backend->builder, version / count, &l->values[version],
                                schedule->backends[0]->options.layout, l->error));
        schedule->versions[version] = (tsw_version_info){
            tsw_backend_operand(backend, version / count), lifetimes[version].last_op};
        notify(l, version, TSW_NO_ID, false);
    }
    for (uint32_t index = 0; index < schedule->step_count; index++) {
        const tsw_step *step = &schedule->steps[index];
        for (uint32_t i = 0; i < 2 * step->count; i++)
            notify(l, step->versions[i % step->count], index, i >= step->count);
    }
    for (uint32_t version = 0; version < version_count; version++) {
        uint32_t root = lifetimes[version].root;
        if (root != version && root % count == version % count)
            TSW_TRY(tsw_builder_share(schedule->backends[root % count]->builder, version / count,
                                      root / count, lifetimes[version].offset, l->error));
    }
    for (uint32_t i = 0; i < count; i++)
        if (schedule->backends[i]->builder)
            TSW_TRY(tsw_builder_allocate(schedule->backends[i]->builder, l->error));
    for (uint32_t version = 0; version < version_count; version++) {
        uint32_t id = version / count, home = schedule->homes[id];
        if (l->states[version] == BORROWED)
            TSW_TRY(tsw_backend_set_migrant(schedule->backends[version % count], id,
                                            tsw_backend_find(schedule->backends[home], id),
                                            l->error));
        else if (l->states[version] && is_known_constant(&l->graph->values[id]))
            TSW_TRY(tsw_schedule_copy(schedule, version, id * count + home, l->error));
    }
    return TSW_OK;
}

static tsw_status make(lowering *l) {
    tsw_schedule *schedule = l->schedule;
    const tsw_backend_options *given = l->options.backends;
    for (uint32_t i = 0; i < schedule->backend_count; i++) {
        // The array's stride is its struct's size in the caller's version of the header.
        size_t stride = given && given->struct_size ? given->struct_size : sizeof *given;
        tsw_backend_options options;
        TSW_TRY(TSW_OPTIONS_READ(&options, allocator,
                                 given ? (const char *)given + i * stride : NULL, l->error));
        options.struct_size = 0;
        if (!options.allocator) options.allocator = l->options.allocator;
        TSW_TRY(tsw_backend_create(&options, &schedule->backends[i], l->error));
        tsw_builder *builder;
        if (!options.find)
            TSW_TRY(
                tsw_builder_create(schedule->backends[i], l->options.builder, &builder, l->error));
    }
    TSW_TRY(lower_graph(l));
    return build(l);
}

#undef tsw_schedule_create
tsw_status tsw_schedule_create(const tsw_graph *graph, const tsw_schedule_options *options,
                               tsw_schedule **out_schedule, tsw_error *error) {
    *out_schedule = NULL;
    lowering l = {.graph = graph, .error = error};
    TSW_TRY(TSW_OPTIONS_READ(&l.options, allocator, options, error));
    if (graph->subgraph_count != 1 || graph->subgraphs->first_op ||
        graph->subgraphs->op_count != graph->op_count)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                        "a schedule takes one subgraph that has all the operations");
    if (l.options.backend_count > TSW_MAX_BACKENDS || graph->value_count > TSW_MAX_OPERANDS)
        return TSW_FAIL(error, TSW_ERR_LIMIT,
                        "a schedule takes at most 16 backends and 4,194,304 values");
    l.schedule = TSW_NEW(l.options.allocator, tsw_schedule, 1);
    if (!l.schedule) return tsw_no_memory(error);
    l.schedule->region.allocator = l.scratch.allocator = tsw_allocator_keep(l.options.allocator);
    l.schedule->backend_count = TSW_MAX(l.options.backend_count, 1);
    l.schedule->value_count = graph->value_count;
    tsw_status status = make(&l);
    tsw_liveness_destroy(l.liveness);
    tsw_region_release(&l.scratch);
    if (status)
        tsw_schedule_destroy(l.schedule);
    else
        *out_schedule = l.schedule;
    return status;
}
