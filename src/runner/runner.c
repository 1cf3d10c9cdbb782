#include "runner/runner.h"

#include "base/error.h"
#include "run/budget.h"
#include "run/dimension.h"

static tsw_status enter(tsw_runner *runner, tsw_error *error) {
    if (!atomic_exchange_explicit(&runner->busy, true, memory_order_acquire)) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_BUSY, "the runner is in use by another thread");
}

static tsw_status leave(tsw_runner *runner, tsw_status status) {
    atomic_store_explicit(&runner->busy, false, memory_order_release);
    return status;
}

tsw_model_options tsw_runner_take_model_options(tsw_runner_options *options) {
    tsw_model_options model = {.threads = options->threads,
                               .library = options->library,
                               .allocator = options->allocator,
                               .state = options->state,
                               .weight_budget_bytes = options->weight_budget_bytes,
                               .keep_state = options->keep_state,
                               .copy_weights = options->copy_weights,
                               .last_logits = options->last_logits,
                               .tile_bytes = options->tile_bytes,
                               .no_tiling = options->no_tiling};
    *options = (tsw_runner_options){.allocator = options->allocator,
                                    .split = options->split,
                                    .budget_bytes = options->budget_bytes,
                                    .share_arena = options->share_arena,
                                    .keep_going = options->keep_going,
                                    .context = options->context,
                                    .returns_memory = options->returns_memory};
    return model;
}

static tsw_status set_up(tsw_runner *runner, tsw_model *model, const tsw_runner_options *options,
                         tsw_error *error) {
    tsw_context_options context = {&runner->allocator,
                                   options->share_arena ? options->share_arena->context : NULL,
                                   options->keep_going, options->context, options->returns_memory};
    TSW_TRY(tsw_context_create(model, &context, &runner->context, error));
    TSW_TRY(tsw_state_create(model, &runner->allocator, &runner->state, error));
    if (!options->split && !options->budget_bytes) return TSW_OK;
    if (!options->split) runner->budget_bytes = options->budget_bytes;
    return tsw_slicer_create(runner->context, options->split, options->budget_bytes,
                             &runner->slicer, error);
}

#undef tsw_runner_create
tsw_status tsw_runner_create(tsw_model *model, const tsw_runner_options *options,
                             tsw_runner **out_runner, tsw_error *error) {
    *out_runner = NULL;
    tsw_runner_options given;
    TSW_TRY(TSW_OPTIONS_READ(&given, keep_state, options, error));
    if (given.threads || given.library || given.state || given.copy_weights || given.last_logits ||
        given.weight_budget_bytes || given.keep_state || given.tile_bytes || given.no_tiling)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                        "threads, the library, state, last_logits, tiling and the weights are "
                        "chosen when the model is opened");
    const tsw_allocator *allocator = given.allocator ? given.allocator : &model->allocator;
    tsw_runner *runner = TSW_NEW(allocator, tsw_runner, 1);
    if (!runner) return tsw_no_memory(error);
    runner->allocator = *allocator;
    tsw_status status = set_up(runner, model, &given, error);
    if (status == TSW_OK)
        *out_runner = runner;
    else
        tsw_runner_destroy(runner);
    return status;
}

#undef tsw_runner_open
tsw_status tsw_runner_open(const char *path, const tsw_runner_options *options,
                           tsw_runner **out_runner, tsw_error *error) {
    *out_runner = NULL;
    tsw_runner_options given;
    tsw_model *model;
    TSW_TRY(TSW_OPTIONS_READ(&given, last_logits, options, error));
    tsw_model_options how = tsw_runner_take_model_options(&given);
    TSW_TRY(tsw_model_open(path, &how, &model, error));
    tsw_status status = tsw_runner_create(model, &given, out_runner, error);
    tsw_model_destroy(model);
    return status == TSW_OK ? TSW_OK : TSW_FAIL_IN(error, status, "%s", path);
}

void tsw_runner_destroy(tsw_runner *runner) {
    if (!runner) return;
    tsw_slicer_destroy(runner->slicer);
    tsw_state_destroy(runner->state);
    tsw_context_destroy(runner->context);
    tsw_free(&runner->allocator, runner);
}

static bool is_input(const tsw_context *context, uint32_t id) {
    return id < context->port_count && context->ports[id].is_input;
}

tsw_status tsw_runner_set_input_at(tsw_runner *runner, uint32_t id, const tsw_tensor *tensor,
                                   tsw_error *error) {
    if (!is_input(runner->context, id))
        return TSW_FAIL(error, TSW_ERR_NOT_FOUND, "tensor %" PRIu32 " is not an input", id);
    TSW_TRY(enter(runner, error));
    return leave(runner, tsw_context_set_input(runner->context, id, tensor, error));
}

tsw_status tsw_runner_set_input(tsw_runner *runner, const char *name, const tsw_tensor *tensor,
                                tsw_error *error) {
    const tsw_context *context = runner->context;
    uint32_t id = tsw_map_find(context->map, name);
    if (is_input(context, id)) return tsw_runner_set_input_at(runner, id, tensor, error);
    tsw_error_set(error, TSW_ERR_NOT_FOUND, "the model has no input \"%s\"; its inputs are", name);
    for (id = 0; id < tsw_registry_count(context->registry); id++)
        if (is_input(context, id)) tsw_error_list(error, id == 0, context->ports[id].name);
    return TSW_ERR_NOT_FOUND;
}

tsw_status tsw_runner_fill_inputs(tsw_runner *runner, const tsw_extent *extents, size_t count,
                                  uint64_t seed, tsw_error *error) {
    TSW_TRY(enter(runner, error));
    return leave(runner, tsw_context_fill_inputs(runner->context, extents, count, seed, error));
}

tsw_status tsw_runner_run_sequence(tsw_runner *runner, tsw_state *state, tsw_error *error) {
    TSW_TRY(enter(runner, error));
    tsw_status status = tsw_context_begin(runner->context, error);
    if (status != TSW_OK) return leave(runner, status);
    status = tsw_budget_applies(runner->context, runner->budget_bytes)
                 ? tsw_budget_run(runner->context, runner->budget_bytes, error)
             : runner->slicer ? tsw_slicer_run(runner->slicer, error)
             : state          ? tsw_state_run(state, runner->context, error)
                              : tsw_context_run(runner->context, error);
    tsw_context_end(runner->context, status);
    return leave(runner, status);
}

tsw_status tsw_runner_run(tsw_runner *runner, tsw_error *error) {
    return tsw_runner_run_sequence(runner, runner->state, error);
}

void tsw_runner_cancel(tsw_runner *runner) { tsw_watch_cancel(&runner->context->watch); }

const tsw_tensor *tsw_runner_output_at(const tsw_runner *runner, uint32_t id) {
    const tsw_tensor *output = tsw_context_output(runner->context, id);
    if (output) atomic_store_explicit(&runner->context->ports[id].lent, true, memory_order_relaxed);
    return output;
}

const tsw_tensor *tsw_runner_output(const tsw_runner *runner, const char *name) {
    return tsw_runner_output_at(runner, tsw_map_find(runner->context->map, name));
}

tsw_status tsw_runner_take_output(tsw_runner *runner, uint32_t id, tsw_tensor *out_tensor,
                                  tsw_error *error) {
    TSW_TRY(enter(runner, error));
    const tsw_tensor *output = tsw_context_output(runner->context, id);
    if (!output)
        return leave(runner, TSW_FAIL(error, TSW_ERR_NOT_FOUND,
                                      "tensor %" PRIu32 " is not an output of the last run", id));
    tsw_arena_keep_outputs_outside(runner->context->arena);
    return leave(runner, tsw_context_own(runner->context, output, out_tensor, error));
}

tsw_status tsw_runner_drop_outputs(tsw_runner *runner, tsw_error *error) {
    TSW_TRY(enter(runner, error));
    tsw_context_drop_outputs(runner->context);
    runner->context->engine->ops->reset(runner->context->engine);
    return leave(runner, TSW_OK);
}

tsw_problem tsw_runner_problem(const tsw_runner *runner, const uint64_t **out_offsets) {
    const tsw_arena_plan *plan = tsw_arena_get_plan(runner->context->arena);
    if (out_offsets) *out_offsets = plan->offsets;
    return plan->problem;
}

void tsw_runner_forget_plan(tsw_runner *runner) {
    tsw_arena *arena = runner->context->arena;
    tsw_arena_forget(arena, &runner->context->stats);
    if (!tsw_arena_take_turn(arena)) return; // A partner is using the pages.
    tsw_arena_give_back(arena);
    tsw_arena_end_turn(arena);
}

const tsw_tensor *tsw_runner_input_at(const tsw_runner *runner, uint32_t id) {
    return tsw_context_input(runner->context, id);
}

const uint32_t *tsw_runner_output_ids(const tsw_runner *runner, uint32_t *out_count) {
    return tsw_model_output_ids(runner->context->model, out_count);
}

tsw_model *tsw_runner_model(const tsw_runner *runner) { return runner->context->model; }
const tsw_engine *tsw_runner_engine(const tsw_runner *runner) { return runner->context->engine; }
const tsw_registry *tsw_runner_registry(const tsw_runner *runner) {
    return runner->context->registry;
}
const tsw_runner_stats *tsw_runner_get_stats(const tsw_runner *runner) {
    return &runner->context->stats;
}
tsw_state *tsw_runner_state(tsw_runner *runner) { return runner->state; }
