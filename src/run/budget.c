// A forecast leaves out some of what kernels take for themselves, and may count a tensor that the
// engine never makes. So the tiling aims below the budget, only a run that is foreseen to be well
// above it is refused outright, and for the rest the arena's limit decides.
#include "run/budget.h"

#include "base/error.h"
#include "memory/refusal.h"
#include "run/tiled_engine.h"

static uint64_t with_margin(uint64_t bytes) { return bytes + bytes / 4; }

static uint64_t aim_for(uint64_t budget_bytes) { return budget_bytes - budget_bytes / 5; }

bool tsw_budget_applies(tsw_context *context, uint64_t budget_bytes) {
    if (!budget_bytes || !context->model->tiler) return false;
    tsw_context_stage(context);
    return !tsw_context_bind(context, NULL) &&
           tsw_tiled_engine_choose(context->engine, aim_for(budget_bytes))->is_large;
}

static tsw_status refuse(tsw_context *context, uint64_t budget_bytes, uint64_t needed_bytes,
                         const tsw_tile_choice *choice, tsw_error *error) {
    context->stats.needed_bytes = needed_bytes;
    context->stats.tiled_regions = 0;
    context->stats.peak_tensor = choice->peak_tensor;
    context->stats.peak_operator = choice->peak_operator;
    tsw_error_over_budget(error, "the run", budget_bytes, needed_bytes);
    tsw_error_append(error, " by a forecast, since %s needs all of \"%s\"",
                     choice->peak_operator ? choice->peak_operator : "the graph",
                     choice->peak_tensor ? choice->peak_tensor : "its tensors");
    return TSW_ERR_NO_FIT;
}

tsw_status tsw_budget_run(tsw_context *context, uint64_t budget_bytes, tsw_error *error) {
    tsw_tile_choice choice = *tsw_tiled_engine_choose(context->engine, aim_for(budget_bytes));
    uint64_t foreseen_bytes = with_margin(choice.foreseen_bytes);
    if (!choice.is_rough && choice.foreseen_bytes > with_margin(budget_bytes))
        return refuse(context, budget_bytes, foreseen_bytes, &choice, error);

    tsw_runner_stats *stats = &context->stats;
    tsw_arena_set_limit(context->arena, budget_bytes);
    context->budget_bytes = aim_for(budget_bytes);
    tsw_status status = tsw_context_run(context, error);
    context->budget_bytes = 0;
    uint64_t refused_bytes = tsw_arena_set_limit(context->arena, 0);
    if (status != TSW_OK && status != TSW_ERR_CANCELLED && refused_bytes)
        return refuse(context, budget_bytes, TSW_MAX(foreseen_bytes, with_margin(refused_bytes)),
                      &choice, error);
    stats->needed_bytes = TSW_MIN(stats->arena_bytes + stats->outside_bytes, budget_bytes);
    // A plan has gaps, and room for earlier runs. Without one, the next run takes just what it
    // needs.
    if (stats->arena_bytes + stats->outside_bytes > budget_bytes) tsw_context_start_afresh(context);
    return status;
}
