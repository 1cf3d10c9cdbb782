#include "run/context.h"

#include <assert.h>

#include "base/error.h"
#include "run/tiled_engine.h"

static tsw_status check_engine(const tsw_engine *engine, tsw_error *error) {
    const tsw_engine_ops *ops = engine->ops;
    if (ops->use_allocator && ops->output && ops->reset && ops->destroy) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                    "a program's engine must have use_allocator, output, reset and destroy");
}

static tsw_status add_ports(tsw_context *self, tsw_error *error) {
    const tsw_engine *engine = self->engine;
    uint32_t listed = tsw_registry_count(self->registry);
    uint32_t count = engine->ops->tensor_count(engine);
    self->ports = TSW_NEW(&self->allocator, tsw_port, (uint64_t)listed + count);
    self->tensors = TSW_NEW(&self->allocator, tsw_tensor, (uint64_t)listed + count);
    if (!self->ports || !self->tensors) return tsw_no_memory(error);
    TSW_TRY(tsw_map_create(&self->allocator, &self->map, error));
    for (uint32_t id = 0; id < listed; id++)
        TSW_TRY(tsw_map_put(self->map, tsw_registry_name(self->registry, id), NULL, NULL, error));
    for (uint32_t index = 0; index < count; index++) {
        tsw_engine_tensor about = {0};
        uint32_t id;
        engine->ops->describe(engine, index, &about);
        TSW_TRY(tsw_map_put(self->map, about.spec.name, NULL, &id, error));
        self->ports[id] = (tsw_port){.name = about.spec.name,
                                     .dtype = about.spec.dtype,
                                     .engine_index = index,
                                     .is_input = about.spec.io == TSW_INPUT};
    }
    self->port_count = tsw_map_count(self->map);
    return tsw_binding_create(self->registry, self->map, self->engine, &self->binding, error);
}

static tsw_status set_up(tsw_context *self, const tsw_context_options *options, tsw_error *error) {
    const tsw_loaded *loaded = self->model->loaded;
    tsw_arena_options arena = {.partner = options->partner ? options->partner->arena : NULL,
                               .allocator = &self->allocator,
                               .alignment = loaded->loader->alignment,
                               .on_allocate = options->keep_going ? tsw_watch_ask : NULL,
                               .context = &self->watch};
    TSW_TRY(tsw_arena_create(&arena, &self->arena, error));
    TSW_TRY(loaded->program->ops->create_engine(loaded->program, &self->engine, error));
    TSW_TRY(check_engine(self->engine, error));
    if (self->model->tiler)
        TSW_TRY(tsw_tiled_engine_wrap(&self->engine, self->model->tiler, &self->allocator, error));
    self->watch.engine = self->engine;
    self->watch.keep_going = options->keep_going;
    self->watch.context = options->context;
    tsw_allocator allocator = tsw_arena_allocator(self->arena);
    TSW_TRY(self->engine->ops->use_allocator(self->engine, &allocator, error));
    return add_ports(self, error);
}

tsw_status tsw_context_create(tsw_model *model, const tsw_context_options *options,
                              tsw_context **out_context, tsw_error *error) {
    tsw_context *self = TSW_NEW(options->allocator, tsw_context, 1);
    if (!self) return tsw_no_memory(error);
    self->allocator = tsw_allocator_keep(options->allocator);
    self->model = tsw_model_retain(model);
    self->registry = model->registry;
    self->returns_memory = options->returns_memory;
    tsw_status status = set_up(self, options, error);
    if (status == TSW_OK)
        *out_context = self;
    else
        tsw_context_destroy(self);
    return status;
}

void tsw_context_destroy(tsw_context *context) {
    if (!context) return;
    for (uint32_t id = 0; id < context->port_count; id++) {
        tsw_block_release(context->ports[id].held);
        tsw_tensor_release(&context->ports[id].output);
    }
    tsw_binding_destroy(context->binding);
    if (context->engine && context->engine->ops->destroy)
        context->engine->ops->destroy(context->engine);
    tsw_arena_destroy(context->arena);
    tsw_map_destroy(context->map);
    tsw_model_destroy(context->model);
    tsw_free(&context->allocator, context->ports);
    tsw_free(&context->allocator, context->tensors);
    tsw_free(&context->allocator, context);
}

void tsw_context_drop_outputs(tsw_context *context) {
    for (uint32_t i = 0; i < context->model->output_count; i++) {
        tsw_port *port = &context->ports[context->model->output_ids[i]];
        tsw_tensor_release(&port->output);
        atomic_store_explicit(&port->lent, false, memory_order_relaxed);
    }
}

tsw_status tsw_context_begin(tsw_context *context, tsw_error *error) {
    if (!tsw_arena_take_turn(context->arena))
        return TSW_FAIL(error, TSW_ERR_BUSY, "the arena is in use by a runner on another thread");
    tsw_watch_begin(&context->watch);
    context->stats.unplanned_allocations = 0;
    tsw_context_drop_outputs(context);
    return TSW_OK;
}

void tsw_context_end(tsw_context *context, tsw_status status) {
    if (status != TSW_OK) tsw_context_drop_outputs(context);
    if (context->returns_memory) tsw_arena_rest(context->arena);
    tsw_arena_end_turn(context->arena);
}

void tsw_context_start_afresh(tsw_context *context) {
    tsw_arena_forget(context->arena, &context->stats);
    tsw_arena_give_back(context->arena);
}

void tsw_context_stage(tsw_context *context) {
    for (uint32_t id = 0; id < context->port_count; id++)
        context->tensors[id] = context->ports[id].input;
}

tsw_status tsw_context_check_inputs(const tsw_context *context, tsw_error *error) {
    for (uint32_t id = 0; id < tsw_registry_count(context->registry); id++)
        if (context->ports[id].is_input && !context->tensors[id].dtype)
            return TSW_FAIL(error, TSW_ERR_NOT_FOUND, "input \"%s\" is not set",
                            context->ports[id].name);
    return TSW_OK;
}

tsw_status tsw_context_bind(tsw_context *context, tsw_error *error) {
    context->map_is_current = false;
    TSW_TRY(tsw_context_check_inputs(context, error));
    for (uint32_t id = 0; id < context->port_count; id++) {
        const tsw_tensor *tensor = &context->tensors[id];
        if (!tsw_tensor_same_view(tensor, tsw_map_get(context->map, id)))
            tsw_map_set(context->map, id, tensor);
    }
    return tsw_binding_bind(context->binding, NULL, error);
}

tsw_status tsw_context_run_engine(tsw_context *context, tsw_error *error) {
    tsw_engine *engine = context->engine;
    tsw_run_size size = {0};
    for (uint32_t id = 0; context->watch.keep_going && id < context->port_count; id++)
        if (context->ports[id].is_input) tsw_run_size_add(&size, &context->tensors[id]);
    engine->ops->reset(engine);
    static const tsw_tile_choice whole;
    const tsw_tile_choice *choice =
        context->model->tiler ? tsw_tiled_engine_choose(engine, context->budget_bytes) : &whole;
    TSW_TRY(tsw_arena_begin(context->arena, error));
    tsw_status status = tsw_watch_run(&context->watch, size, error);
    tsw_arena_end(context->arena, status == TSW_OK, &context->stats);
    context->stats.tiled_regions = choice->tiled ? choice->tiled->tiling.regions.count : 0;
    context->stats.peak_tensor = choice->peak_tensor;
    context->stats.peak_operator = choice->peak_operator;
    TSW_TRY(status);

    for (uint32_t i = 0; i < context->model->output_count; i++) {
        uint32_t id = context->model->output_ids[i];
        tsw_tensor *view = &context->tensors[id];
        if (view->dtype) continue;
        TSW_TRY(engine->ops->output(engine, context->ports[id].engine_index, view, error));
        tsw_arena_adopt(context->arena, view);
    }
    return TSW_OK;
}

tsw_status tsw_context_publish(tsw_context *context, tsw_error *error) {
    for (uint32_t i = 0; i < context->model->output_count; i++) {
        uint32_t id = context->model->output_ids[i];
        tsw_port *port = &context->ports[id];
        assert(port->output.dtype || context->tensors[id].dtype);
        // The caller may change an input before reading the output that repeats it.
        if (!port->output.dtype && port->is_input)
            TSW_TRY(tsw_context_own(context, &context->tensors[id], &port->output, error));
        else if (!port->output.dtype)
            port->output = context->tensors[id];
        port->output.name = port->name;
    }
    return TSW_OK;
}

tsw_status tsw_context_run(tsw_context *context, tsw_error *error) {
    if (context->map_is_current) {
        for (uint32_t i = 0; i < context->model->output_count; i++) {
            uint32_t id = context->model->output_ids[i];
            context->tensors[id] = context->ports[id].input;
        }
    } else {
        tsw_context_stage(context);
        TSW_TRY(tsw_context_bind(context, error));
        context->map_is_current = true;
    }
    TSW_TRY(tsw_context_run_engine(context, error));
    return tsw_context_publish(context, error);
}
