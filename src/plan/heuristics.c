#include "plan/heuristics.h"

#include "plan/packer.h"
#include "plan/skyline.h"

static void bump(const tsw_model *model, tsw_packer *packer) {
    uint64_t top = 0;
    for (int pinned = 1; pinned >= 0; pinned--) {
        for (uint32_t i = 0; i < model->item_count; i++) {
            const tsw_item *item = &model->items[i];
            if (pinned != !item->period) continue;
            packer->offsets[i] = pinned ? item->least : tsw_item_lift(item, top);
            top = TSW_MIN(TSW_MAX(top, packer->offsets[i] + item->size), TSW_MOST_BYTES);
        }
    }
}

static bool first_fit(tsw_packer *packer, tsw_order order, tsw_standing *standing,
                      tsw_meter *meter) {
    if (standing->arena <= tsw_standing_goal(standing) || !tsw_meter_spend(meter, 0)) return true;
    tsw_packer_sort(packer, order);
    tsw_outcome outcome = tsw_packer_run(packer, NULL, standing->arena - 1, meter);
    if (outcome == TSW_FOUND) tsw_standing_offer(standing, packer->space.model, packer->offsets);
    meter->progress.arena_bytes = standing->arena;
    return outcome != TSW_OUT_OF_MEMORY;
}

static bool skyline(tsw_packer *packer, tsw_standing *standing, tsw_meter *meter) {
    const tsw_model *model = packer->space.model;
    uint64_t arena;
    if (standing->arena <= tsw_standing_goal(standing)) return true;
    if (!tsw_skyline_pack(model, packer->space.allocator, packer->offsets, &arena)) return false;
    if (arena <= TSW_MOST_BYTES) tsw_standing_offer(standing, model, packer->offsets);
    meter->progress.arena_bytes = standing->arena;
    meter->steps += 100 * (uint64_t)model->item_count;
    return true;
}

static bool run_heuristics(tsw_packer *packer, tsw_strategy strategy, tsw_standing *standing,
                           tsw_meter *meter) {
    const tsw_model *model = packer->space.model;
    if (strategy == TSW_STRATEGY_BUMP) {
        bump(model, packer);
        tsw_standing_offer(standing, model, packer->offsets);
        return true;
    }
    if (strategy == TSW_STRATEGY_FIRST_FIT || strategy == TSW_STRATEGY_WIC) {
        // These must finish, since they have nothing to fall back on.
        meter->deadline = 0;
        return first_fit(packer, strategy == TSW_STRATEGY_WIC ? TSW_BY_SIZE : TSW_BY_STEP, standing,
                         meter);
    }
    bool few = model->piece_count <= TSW_FEW_PIECES;
    if (few && !first_fit(packer, TSW_BY_SIZE, standing, meter)) return false;
    if (!skyline(packer, standing, meter)) return false;
    if (!meter->deadline) tsw_meter_set_limit(meter, TSW_FULL_EFFORT);
    tsw_order last = few || model->shaped || model->pinned ? TSW_BY_STEP : TSW_BY_SIZE;
    for (tsw_order order = few ? TSW_BY_AREA : TSW_BY_SIZE; order <= last; order++)
        if (!first_fit(packer, order, standing, meter)) return false;
    return true;
}

bool tsw_run_heuristics(const tsw_model *model, const tsw_plan_options *options,
                        tsw_standing *standing, tsw_meter *meter) {
    tsw_packer packer;
    bool ok = tsw_packer_init(&packer, model, options->allocator) &&
              run_heuristics(&packer, options->strategy, standing, meter);
    tsw_packer_release(&packer);
    return ok;
}
