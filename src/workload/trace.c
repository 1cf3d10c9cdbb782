// Each value of the graph passes through a step operator, which shares its bytes. Nothing else
// reads a node's outputs then, so the engine runs one of those steps right after the node. The
// blocks that are new by then are that node's: the one at the value's address holds it, and those
// that never hold a value are the kernel's scratch.
#include "workload/trace.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "formats/table/table.h"
#include "graph/edit/build.h"
#include "model/model.h"
#include "runner/runner.h"

enum { MOST_OUTPUTS = 64 }; // How far back a node's blocks are sought.

static const char *keep(tsw_trace *trace, const char *text) {
    const char *kept = tsw_region_text(&trace->region, text, strlen(text));
    trace->failed |= !kept;
    return kept;
}

static bool has_reader(const tsw_ir *ir, uint32_t value) {
    TSW_IR_EACH_USE(ir, value, use) {
        if (use->node != TSW_NO_ID) return true;
    }
    return false;
}

static traced_value describe(tsw_trace *trace, const tile_study *study, const tsw_ir *ir,
                             uint32_t node, uint32_t value) {
    const tsw_ir *whole = study->ir;
    bool is_ours = !strcmp(ir->nodes.items[node].shown.domain, TSW_STEP_DOMAIN);
    const char *running = is_ours ? "tiling" : keep(trace, ir->ops.items[node].type);
    if (value >= whole->values.count) {
        const char *part_of = ir->value_details.items[value].part_of;
        return (traced_value){part_of ? part_of : "schedule and halos", running, running, part_of};
    }
    uint32_t maker = tsw_ir_producer(whole, value);
    return (traced_value){tsw_study_label(study, value),
                          maker == TSW_NO_ID ? running : whole->ops.items[maker].type, running,
                          false};
}

static void add_step(tsw_trace *trace, const tile_study *study, tsw_ir *ir, uint32_t node,
                     uint32_t value) {
    bool is_new = value >= study->ir->values.count;
    const ir_shape *shape = tsw_study_shape(study, value);
    // The engine infers shapes from lists of extents, and by those shapes it reuses blocks.
    if (shape->contents && shape->dtype != TSW_F32) return;
    // A step takes only tensors, and nothing else has a type here.
    if (value == TSW_NO_ID || (!is_new && !shape->dtype) || !has_reader(ir, value) ||
        !TSW_IR_PUSH(ir, trace->values, describe(trace, study, ir, node, value)))
        return;
    uint32_t subgraph = ir->nodes.items[node].subgraph;
    uint32_t passed = tsw_ir_add_value(ir, subgraph, "traced");
    tsw_ir_replace_reads(ir, value, passed);
    // The engine's inference takes a scalar through a step for a tensor of unknown rank.
    if (!is_new && !shape->rank) tsw_ir_set_type(ir, passed, &(tsw_spec){.dtype = shape->dtype});
    uint32_t step = tsw_ir_define_node(ir, subgraph, ir->nodes.items[node].next, TSW_STEP_DOMAIN,
                                       TSW_STEP_TYPE, TSW_IDS(passed));
    tsw_ir_connect_node(ir, step, TSW_IDS(value));
    tsw_ir_set_int(ir, step, TSW_STEP_ATTRIBUTE, (int64_t)trace->values.count - 1);
}

static tsw_status add_steps(void *context, const tile_study *study, tsw_ir *ir) {
    for (uint32_t node = 0, count = (uint32_t)ir->ops.count; node < count; node++) {
        if (tsw_ir_is(ir, node, OP_Constant) || tsw_ir_root(ir, ir->nodes.items[node].subgraph))
            continue;
        for (uint32_t i = 0; i < ir->ops.items[node].outputs.count && !ir->failed; i++)
            add_step(context, study, ir, node, ir->ops.items[node].outputs.ids[i]);
    }
    return tsw_ir_settle(ir, NULL);
}

// Gives `running` all that has happened since the last step.
static void catch_up(tsw_trace *trace, const char *running) {
    const tsw_recording *recording = tsw_arena_get_recording(trace->arena);
    const tsw_allocator *allocator = &trace->region.allocator;
    trace->failed |= !TSW_RESERVE(allocator, trace->steps, recording->steps) ||
                     !TSW_RESERVE(allocator, trace->blocks, recording->records.count);
    while (!trace->failed && trace->steps.count < recording->steps)
        trace->steps.items[trace->steps.count++] = running;
    while (!trace->failed && trace->blocks.count < recording->records.count)
        trace->blocks.items[trace->blocks.count++] = (traced_block){.value.running = running};
}

// A block that the engine uses again keeps the name of its first tensor.
static void name_block(tsw_trace *trace, traced_value value, const tsw_tensor *tensor,
                       size_t reach) {
    const tsw_record *records = tsw_arena_get_recording(trace->arena)->records.items;
    for (size_t i = trace->blocks.count; !trace->failed && i-- > 0 && reach-- > 0;) {
        traced_block *block = &trace->blocks.items[i];
        if (records[i].died != TSW_ALIVE || records[i].address != tsw_span_address(tensor->storage))
            continue;
        if (block->value.name) return;
        tsw_spec spec = tsw_spec_make(NULL, tensor->dtype, tensor->shape);
        char text[300];
        (void)snprintf(text, sizeof text, "%s %s%s", tsw_dtype_name(tensor->dtype),
                       tsw_spec_format_shape(&spec).text, value.is_piece ? ", a piece" : "");
        *block = (traced_block){value, keep(trace, text)};
        trace->steps.items[records[i].born] = value.maker;
    }
}

static void on_step(void *context, int64_t index, const tsw_tensor *tensor) {
    tsw_trace *trace = context;
    if (!trace->arena || (uint64_t)index >= trace->values.count) return;
    catch_up(trace, trace->values.items[index].running);
    if (tensor) name_block(trace, trace->values.items[index], tensor, MOST_OUTPUTS);
}

tsw_status tsw_trace_attach(tsw_trace *trace, tsw_model *model, tsw_error *error) {
    trace->tracer = (tsw_tracer){add_steps, on_step, .context = trace};
    return tsw_tiler_trace(model->tiler, &trace->tracer, error);
}

void tsw_trace_release(tsw_trace *trace) {
    tsw_free(&trace->region.allocator, trace->values.items);
    tsw_free(&trace->region.allocator, trace->blocks.items);
    tsw_free(&trace->region.allocator, trace->steps.items);
    tsw_region_release(&trace->region);
}

// An output that nothing reads has no step.
static void name_outputs(tsw_trace *trace, const tsw_runner *runner) {
    const tile_study *study = trace->tracer.study;
    uint32_t count;
    const uint32_t *ids = tsw_runner_output_ids(runner, &count);
    for (uint32_t i = count; i-- > 0;) {
        const tsw_tensor *output = tsw_runner_output_at(runner, ids[i]);
        uint32_t maker = tsw_ir_producer(study->ir, tsw_ir_find_value(study->ir, output->name));
        if (maker == TSW_NO_ID) continue;
        const char *type = study->ir->ops.items[maker].type;
        catch_up(trace, type);
        name_block(trace, (traced_value){output->name, type, type, false}, output, SIZE_MAX);
    }
    catch_up(trace, "");
}

static bool label(tsw_trace *trace, const tsw_arena_plan *plan, tsw_table *table) {
    tsw_region *region = &trace->region;
    const char **names = tsw_region_alloc(region, plan->problem.buffer_count, sizeof *names);
    const char **shapes = tsw_region_alloc(region, plan->problem.buffer_count, sizeof *shapes);
    const char **steps = tsw_region_alloc(region, trace->steps.count, sizeof *steps);
    tsw_names taken = {.region.allocator = region->allocator};
    bool fine = !trace->failed && names && shapes && steps;
    for (uint32_t slot = 0, i = 0; fine && slot < plan->slot_count; slot++) {
        if (plan->slots[slot].offset == TSW_OUTSIDE) continue;
        const traced_block *block = &trace->blocks.items[slot];
        const char *name = block->value.name;
        shapes[i] = name ? block->shape
                    : plan->slots[slot].bytes > IR_MOST_CONTENTS * sizeof(int64_t)
                        ? "kernel scratch"
                        : "extents, or kernel scratch";
        fine = (names[i] = tsw_table_unique_name(name ? name : "scratch", i, &taken, region));
        i++;
    }
    tsw_names_release(&taken);
    for (size_t i = 0; fine && i < trace->steps.count; i++) steps[i] = trace->steps.items[i];
    table->problem.names = names;
    table->shapes = shapes;
    table->steps = steps;
    table->step_count = (uint32_t)trace->steps.count;
    return fine;
}

tsw_status tsw_trace_run(tsw_trace *trace, tsw_runner *runner, tsw_table *out_table,
                         tsw_error *error) {
    trace->arena = runner->context->arena;
    trace->blocks.count = trace->steps.count = 0;
    TSW_TRY(tsw_runner_run(runner, error));
    *out_table = (tsw_table){0};
    out_table->problem = tsw_runner_problem(runner, &out_table->offsets);
    if (!trace->tracer.study) return TSW_OK;
    name_outputs(trace, runner);
    return label(trace, tsw_arena_get_plan(trace->arena), out_table) ? TSW_OK
                                                                     : tsw_no_memory(error);
}
