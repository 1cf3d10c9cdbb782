#include "runner/runner.h"

#include <string.h>

#include "base/error.h"
#include "engines/onnxruntime.h"
#include "runner/dimension.h"
#include "runner/slicing.h"
#include "runner/state_hooks.h"
#include "system/clock.h"

static tsw_status enter(tsw_runner *runner, tsw_error *error) {
    if (!atomic_exchange_explicit(&runner->busy, true, memory_order_acquire)) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_BUSY, "the runner is in use by another thread");
}

static tsw_status leave(tsw_runner *runner, tsw_status status) {
    atomic_store_explicit(&runner->busy, false, memory_order_release);
    return status;
}

static void poll_caller(tsw_runner *runner) {
    const double interval_seconds = 0.05;
    double now = tsw_clock_seconds(CLOCK_MONOTONIC_COARSE);
    if (now < runner->next_poll) return;
    runner->next_poll = now + interval_seconds;
    if (!runner->keep_going(runner->context)) atomic_store(&runner->cancelled, true);
}

// Nearly every operator allocates, which makes this the place to look for a reason to stop.
static void *heap_allocate(void *context, size_t bytes) {
    tsw_runner *runner = context;
    if (runner->in_run) {
        if (runner->keep_going && pthread_equal(runner->thread, pthread_self()))
            poll_caller(runner);
        if (atomic_load_explicit(&runner->cancelled, memory_order_relaxed))
            tsw_ort_cancel(runner->engine);
    }
    return tsw_arena_allocate(runner->arena, bytes);
}

static void heap_free(void *context, void *block) {
    tsw_arena_free(((tsw_runner *)context)->arena, block);
}

static tsw_status add_ports(tsw_runner *runner, tsw_error *error) {
    const tsw_engine *engine = runner->engine;
    uint32_t listed = tsw_registry_count(runner->registry);
    uint32_t count = engine->ops->tensor_count(engine);
    runner->ports = TSW_NEW(&runner->allocator, tsw_port, (uint64_t)listed + count);
    runner->tensors = TSW_NEW(&runner->allocator, tsw_tensor, (uint64_t)listed + count);
    if (!runner->ports || !runner->tensors) return tsw_no_memory(error);
    TSW_TRY(tsw_map_create(&runner->allocator, &runner->map, error));
    for (uint32_t id = 0; id < listed; id++)
        TSW_TRY(
            tsw_map_put(runner->map, tsw_registry_name(runner->registry, id), NULL, NULL, error));
    for (uint32_t index = 0; index < count; index++) {
        tsw_engine_tensor about;
        uint32_t id;
        engine->ops->describe(engine, index, &about);
        TSW_TRY(tsw_map_put(runner->map, about.spec.name, NULL, &id, error));
        runner->ports[id] = (tsw_port){.name = about.spec.name,
                                       .dtype = about.spec.dtype,
                                       .engine_index = index,
                                       .is_input = about.spec.io == TSW_INPUT};
    }
    runner->port_count = tsw_map_count(runner->map);
    return tsw_binding_create(runner->registry, runner->map, runner->engine, &runner->binding,
                              error);
}

static tsw_status list_outputs(tsw_runner *runner, const tsw_graph *graph, tsw_error *error) {
    tsw_ids outputs = graph->subgraphs[0].outputs;
    runner->output_ids = TSW_NEW(&runner->allocator, uint32_t, outputs.count);
    if (!runner->output_ids) return tsw_no_memory(error);
    for (uint32_t i = 0; i < outputs.count; i++) {
        const char *name = graph->values[outputs.ids[i]].spec.name;
        uint32_t id = tsw_registry_find(runner->registry, name);
        if (id == TSW_NO_ID)
            return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "output \"%s\" is an input with a default",
                            name);
        runner->output_ids[runner->output_count++] = id;
    }
    return TSW_OK;
}

typedef struct opening {
    tsw_runner *runner;
    tsw_runner_options options;
    tsw_model_visitor *visit;
    void *context;
} opening;

// Whatever can be refused from the graph alone is refused before the slow part, loading.
static tsw_status load(void *context, const tsw_ort_model *model, tsw_error *error) {
    const tsw_onnx *onnx = model->onnx;
    const opening *request = context;
    const tsw_runner_options *options = &request->options;
    tsw_runner *runner = request->runner;
    const tsw_allocator *allocator = &runner->allocator;
    TSW_TRY(tsw_onnx_registry(onnx, &runner->registry, error));
    TSW_TRY(list_outputs(runner, tsw_onnx_graph(onnx), error));
    TSW_TRY(
        tsw_state_create(runner->registry, onnx, options->state, allocator, &runner->state, error));
    if (options->split || options->budget_bytes)
        TSW_TRY(tsw_slicer_create(runner->registry, onnx, options, &runner->slicer, error));
    if (request->visit) TSW_TRY(request->visit(request->context, runner->registry, onnx, error));

    tsw_arena *partner = options->share_arena ? options->share_arena->arena : NULL;
    TSW_TRY(tsw_arena_create(partner, allocator, &runner->arena, error));
    tsw_ort_settings settings = {.options = {.threads = options->threads,
                                             .library = options->library,
                                             .allocator = allocator,
                                             .copy_weights = options->copy_weights},
                                 .heap = {heap_allocate, heap_free, runner},
                                 .last_logits = options->last_logits,
                                 .sweep_tables = options->split || options->last_logits};
    TSW_TRY(tsw_ort_create(model, &settings, &runner->engine, error));
    tsw_host_pool_trim(tsw_arena_pool(runner->arena), 0);
    return add_ports(runner, error);
}

tsw_status tsw_runner_open_with(const char *path, const tsw_runner_options *options,
                                tsw_model_visitor *visit, void *context, tsw_runner **out_runner,
                                tsw_error *error) {
    opening request = {.visit = visit, .context = context};
    *out_runner = NULL;
    TSW_TRY(TSW_OPTIONS_READ(&request.options, last_logits, options, error));
    tsw_runner *runner = request.runner = TSW_NEW(request.options.allocator, tsw_runner, 1);
    if (!runner) return tsw_no_memory(error);
    runner->allocator = tsw_allocator_keep(request.options.allocator);
    runner->keep_going = request.options.keep_going;
    runner->context = request.options.context;
    tsw_status status = tsw_ort_with_model(path, &runner->allocator, load, &request, error);
    if (status == TSW_OK)
        *out_runner = runner;
    else
        tsw_runner_destroy(runner);
    return status;
}

#undef tsw_runner_open
tsw_status tsw_runner_open(const char *path, const tsw_runner_options *options,
                           tsw_runner **out_runner, tsw_error *error) {
    return tsw_runner_open_with(path, options, NULL, NULL, out_runner, error);
}

void tsw_runner_drop_outputs(tsw_runner *runner) {
    for (uint32_t i = 0; i < runner->output_count; i++)
        tsw_tensor_release(&runner->ports[runner->output_ids[i]].output);
}

void tsw_runner_destroy(tsw_runner *runner) {
    if (!runner) return;
    for (uint32_t id = 0; id < runner->port_count; id++) {
        tsw_block_release(runner->ports[id].held);
        tsw_tensor_release(&runner->ports[id].output);
    }
    tsw_binding_destroy(runner->binding);
    tsw_ort_destroy(runner->engine);
    tsw_arena_destroy(runner->arena);
    tsw_slicer_destroy(runner->slicer);
    tsw_state_destroy(runner->state);
    tsw_map_destroy(runner->map);
    tsw_registry_destroy(runner->registry);
    tsw_free(&runner->allocator, runner->ports);
    tsw_free(&runner->allocator, runner->tensors);
    tsw_free(&runner->allocator, runner->output_ids);
    tsw_free(&runner->allocator, runner);
}

tsw_status tsw_runner_allocate(tsw_runner *runner, tsw_tensor *tensor, tsw_dtype dtype,
                               tsw_shape shape, tsw_error *error) {
    // A tensor without bytes holds no block, and so nothing that keeps the pool alive.
    uint64_t count;
    TSW_TRY(tsw_shape_volume(&shape, &count, error));
    const tsw_memory *memory = count ? tsw_host_pool_memory(tsw_arena_pool(runner->arena)) : NULL;
    return tsw_tensor_allocate(tensor, NULL, dtype, shape, memory, error);
}

tsw_status tsw_runner_own(tsw_runner *runner, const tsw_tensor *view, tsw_tensor *out_owner,
                          tsw_error *error) {
    void *block = tsw_host_pool_block_of(view);
    if (block) {
        tsw_block_retain(block);
        *out_owner = *view;
        out_owner->name = NULL;
        out_owner->owned = true;
        return TSW_OK;
    }
    TSW_TRY(tsw_runner_allocate(runner, out_owner, view->dtype, view->shape, error));
    return tsw_tensor_copy(out_owner, view, error);
}

// The output of the last run that `address` lies in, or NULL.
static const tsw_tensor *output_at_address(const tsw_runner *runner, const char *address) {
    for (uint32_t i = 0; i < runner->output_count; i++) {
        const tsw_tensor *output = &runner->ports[runner->output_ids[i]].output;
        if ((uintptr_t)address - (uintptr_t)tsw_span_address(output->storage) <
            output->storage.bytes)
            return tsw_runner_output_at(runner, runner->output_ids[i]);
    }
    return NULL;
}

static bool same_view(const tsw_tensor *a, const tsw_tensor *b) {
    return a->storage.handle == b->storage.handle && a->storage.offset == b->storage.offset &&
           a->storage.bytes == b->storage.bytes && a->memory == b->memory && a->dtype == b->dtype &&
           tsw_shape_equal(&a->shape, &b->shape);
}

// Makes `view` safe from later runs, if it is of bytes that they would reuse. `*out_block` gets a
// count of the block that it then lies in.
static tsw_status protect(tsw_runner *runner, tsw_tensor *view, void **out_block,
                          tsw_error *error) {
    char *address = tsw_span_address(view->storage);
    const tsw_tensor *source = output_at_address(runner, address);
    char *block = source ? tsw_host_pool_block_of(source) : NULL;
    if (block) {
        tsw_arena_keep_outputs_outside(runner->arena);
        view->memory = source->memory;
        view->storage = (tsw_span){block, (uint64_t)(address - block), view->storage.bytes};
    }
    if (!source && !tsw_host_pool_block_of(view)) return TSW_OK;
    tsw_tensor owner;
    TSW_TRY(tsw_runner_own(runner, view, &owner, error));
    *out_block = tsw_host_pool_block_of(&owner);
    *view = tsw_tensor_borrow(&owner);
    return TSW_OK;
}

static tsw_status set_input(tsw_runner *runner, tsw_port *port, const tsw_tensor *tensor,
                            tsw_error *error) {
    tsw_tensor view = {0};
    void *block = NULL;
    if (tensor) {
        if (same_view(tensor, &port->input) && !port->held &&
            !output_at_address(runner, tsw_span_address(tensor->storage)))
            return TSW_OK;
        view = tsw_tensor_borrow(tensor);
        view.name = port->name;
        if (!tsw_tensor_data(&view, port->dtype, error)) return TSW_ERR_MISMATCH;
        TSW_TRY(protect(runner, &view, &block, error));
        view.name = port->name;
    }
    tsw_block_release(port->held);
    port->held = block;
    port->input = view;
    runner->map_is_current = false;
    return TSW_OK;
}

tsw_status tsw_runner_set_input_at(tsw_runner *runner, uint32_t id, const tsw_tensor *tensor,
                                   tsw_error *error) {
    if (id >= runner->port_count || !runner->ports[id].is_input)
        return TSW_FAIL(error, TSW_ERR_NOT_FOUND, "tensor %" PRIu32 " is not an input", id);
    TSW_TRY(enter(runner, error));
    return leave(runner, set_input(runner, &runner->ports[id], tensor, error));
}

tsw_status tsw_runner_set_input(tsw_runner *runner, const char *name, const tsw_tensor *tensor,
                                tsw_error *error) {
    uint32_t id = tsw_map_find(runner->map, name);
    if (id != TSW_NO_ID && runner->ports[id].is_input)
        return tsw_runner_set_input_at(runner, id, tensor, error);
    tsw_error_set(error, TSW_ERR_NOT_FOUND, "the model has no input \"%s\"; its inputs are", name);
    for (id = 0; id < tsw_registry_count(runner->registry); id++)
        if (runner->ports[id].is_input) tsw_error_list(error, id == 0, runner->ports[id].name);
    return TSW_ERR_NOT_FOUND;
}

void tsw_runner_stage(tsw_runner *runner) {
    for (uint32_t id = 0; id < runner->port_count; id++)
        runner->tensors[id] = runner->ports[id].input;
}

tsw_status tsw_runner_check_inputs(const tsw_runner *runner, tsw_error *error) {
    for (uint32_t id = 0; id < tsw_registry_count(runner->registry); id++)
        if (runner->ports[id].is_input && !runner->tensors[id].dtype)
            return TSW_FAIL(error, TSW_ERR_NOT_FOUND, "input \"%s\" is not set",
                            runner->ports[id].name);
    return TSW_OK;
}

static void send_to_map(tsw_runner *runner) {
    for (uint32_t id = 0; id < runner->port_count; id++) {
        const tsw_tensor *tensor = &runner->tensors[id];
        if (!same_view(tensor, tsw_map_get(runner->map, id))) tsw_map_set(runner->map, id, tensor);
    }
    runner->map_is_current = false;
}

static tsw_status run_engine(tsw_runner *runner, tsw_error *error) {
    tsw_engine *engine = runner->engine;
    tsw_ort_release_outputs(engine);
    TSW_TRY(tsw_arena_begin(runner->arena, error));
    runner->in_run = true;
    tsw_status status = engine->ops->run(engine, error);
    runner->in_run = false;
    tsw_arena_end(runner->arena, status == TSW_OK, &runner->stats);
    if (atomic_load(&runner->cancelled))
        return TSW_FAIL(error, TSW_ERR_CANCELLED, "the run was cancelled");
    TSW_TRY(status);

    for (uint32_t i = 0; i < runner->output_count; i++) {
        uint32_t id = runner->output_ids[i];
        tsw_tensor *view = &runner->tensors[id];
        if (view->dtype) continue;
        TSW_TRY(engine->ops->output(engine, runner->ports[id].engine_index, view, error));
        tsw_arena_adopt(runner->arena, view);
    }
    return TSW_OK;
}

tsw_status tsw_runner_execute(tsw_runner *runner, tsw_error *error) {
    send_to_map(runner);
    TSW_TRY(tsw_binding_bind(runner->binding, NULL, error));
    return run_engine(runner, error);
}

static tsw_status run_with_state(tsw_runner *runner, tsw_error *error) {
    for (;;) {
        tsw_runner_stage(runner);
        TSW_TRY(tsw_state_begin(runner->state, runner->tensors, error));
        send_to_map(runner);
        tsw_status status = tsw_runner_check_inputs(runner, error);
        if (status == TSW_OK) status = tsw_binding_bind(runner->binding, NULL, error);
        bool ran = status == TSW_OK;
        if (ran) status = run_engine(runner, error);
        if (status == TSW_OK) return tsw_state_commit(runner->state, runner->tensors, error);
        if (!tsw_state_abort(runner->state, ran) || status == TSW_ERR_CANCELLED) return status;
    }
}

static tsw_status run_without_state(tsw_runner *runner, tsw_error *error) {
    if (runner->map_is_current) {
        for (uint32_t i = 0; i < runner->output_count; i++) {
            uint32_t id = runner->output_ids[i];
            runner->tensors[id] = runner->ports[id].input;
        }
        return run_engine(runner, error);
    }
    tsw_runner_stage(runner);
    TSW_TRY(tsw_runner_check_inputs(runner, error));
    TSW_TRY(tsw_runner_execute(runner, error));
    runner->map_is_current = true;
    return TSW_OK;
}

tsw_status tsw_runner_run_whole(tsw_runner *runner, tsw_error *error) {
    TSW_TRY(runner->state ? run_with_state(runner, error) : run_without_state(runner, error));
    return tsw_runner_publish(runner, error);
}

tsw_status tsw_runner_publish(tsw_runner *runner, tsw_error *error) {
    for (uint32_t i = 0; i < runner->output_count; i++) {
        uint32_t id = runner->output_ids[i];
        tsw_port *port = &runner->ports[id];
        // The caller may change an input before reading the output that repeats it.
        if (!port->output.dtype && port->is_input)
            TSW_TRY(tsw_runner_own(runner, &runner->tensors[id], &port->output, error));
        else if (!port->output.dtype)
            port->output = runner->tensors[id];
        port->output.name = port->name;
    }
    return TSW_OK;
}

tsw_status tsw_runner_run(tsw_runner *runner, tsw_error *error) {
    TSW_TRY(enter(runner, error));
    if (!tsw_arena_take_turn(runner->arena))
        return leave(runner, TSW_FAIL(error, TSW_ERR_BUSY,
                                      "the arena is in use by a runner on another thread"));
    atomic_store_explicit(&runner->cancelled, false, memory_order_relaxed);
    runner->thread = pthread_self();
    runner->stats.unplanned_allocations = 0;
    tsw_runner_drop_outputs(runner);
    tsw_status status = runner->slicer ? tsw_slicer_run(runner->slicer, runner, error)
                                       : tsw_runner_run_whole(runner, error);
    if (status != TSW_OK) tsw_runner_drop_outputs(runner);
    tsw_arena_end_turn(runner->arena);
    return leave(runner, status);
}

void tsw_runner_cancel(tsw_runner *runner) {
    atomic_store(&runner->cancelled, true);
    tsw_ort_cancel(runner->engine);
}

const tsw_tensor *tsw_runner_output_at(const tsw_runner *runner, uint32_t id) {
    if (id >= runner->port_count || !runner->ports[id].output.dtype) return NULL;
    const tsw_tensor *output = &runner->ports[id].output;
    bool went_with_reset = runner->state && output->storage.bytes &&
                           !tsw_host_pool_block_of(output) &&
                           tsw_registry_state_partner(runner->registry, id) != TSW_NO_ID &&
                           !tsw_state_bytes(runner->state);
    return went_with_reset ? NULL : output;
}

const tsw_tensor *tsw_runner_output(const tsw_runner *runner, const char *name) {
    return tsw_runner_output_at(runner, tsw_map_find(runner->map, name));
}

tsw_status tsw_runner_take_output(tsw_runner *runner, uint32_t id, tsw_tensor *out_tensor,
                                  tsw_error *error) {
    TSW_TRY(enter(runner, error));
    const tsw_tensor *output = tsw_runner_output_at(runner, id);
    if (!output)
        return leave(runner, TSW_FAIL(error, TSW_ERR_NOT_FOUND,
                                      "tensor %" PRIu32 " is not an output of the last run", id));
    tsw_arena_keep_outputs_outside(runner->arena);
    return leave(runner, tsw_runner_own(runner, output, out_tensor, error));
}

const tsw_tensor *tsw_runner_input_at(const tsw_runner *runner, uint32_t id) {
    return id < runner->port_count && runner->ports[id].input.dtype ? &runner->ports[id].input
                                                                    : NULL;
}

const uint32_t *tsw_runner_output_ids(const tsw_runner *runner, uint32_t *out_count) {
    *out_count = runner->output_count;
    return runner->output_ids;
}

tsw_problem tsw_runner_problem(const tsw_runner *runner, const uint64_t **out_offsets) {
    const tsw_layout *layout = tsw_arena_layout(runner->arena);
    if (out_offsets) *out_offsets = layout->offsets;
    return layout->problem;
}

void tsw_runner_forget_plan(tsw_runner *runner) {
    tsw_arena_forget(runner->arena, &runner->stats);
    if (!tsw_arena_take_turn(runner->arena)) return; // A partner is using the pages.
    tsw_arena_give_back(runner->arena);
    tsw_arena_end_turn(runner->arena);
}

const tsw_registry *tsw_runner_registry(const tsw_runner *runner) { return runner->registry; }
const tsw_runner_stats *tsw_runner_get_stats(const tsw_runner *runner) { return &runner->stats; }
tsw_state *tsw_runner_state(tsw_runner *runner) { return runner->state; }
