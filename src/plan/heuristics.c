#include "plan/heuristics.h"

#include "plan/packer.h"
#include "plan/skyline.h"

// Up to this many pieces, first fit is quick even when all are alive together.
enum { FEW_PIECES = 2048 };

static void bump(const tsw_packing *model, tsw_packer *packer) {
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

static bool first_fit(tsw_packer *packer, tsw_order order, tsw_incumbent *incumbent,
                      tsw_meter *meter) {
    if (incumbent->arena <= tsw_incumbent_goal(incumbent) || !tsw_meter_spend(meter, 0))
        return true;
    tsw_packer_sort(packer, order);
    tsw_outcome outcome = tsw_packer_run(packer, NULL, incumbent->arena - 1, meter);
    if (outcome == TSW_FOUND) tsw_incumbent_offer(incumbent, packer->space.model, packer->offsets);
    return outcome != TSW_OUT_OF_MEMORY;
}

static bool skyline(tsw_packer *packer, tsw_incumbent *incumbent) {
    const tsw_packing *model = packer->space.model;
    if (incumbent->arena <= tsw_incumbent_goal(incumbent)) return true;
    // Nothing stops it, so that there is a plan however soon the time is up.
    tsw_outcome outcome =
        tsw_skyline_pack(model, NULL, packer->space.allocator, NULL, packer->offsets);
    if (outcome == TSW_FOUND) tsw_incumbent_offer(incumbent, model, packer->offsets);
    return outcome != TSW_OUT_OF_MEMORY;
}

static bool run_heuristics(tsw_packer *packer, tsw_strategy strategy, tsw_incumbent *incumbent,
                           tsw_meter *meter) {
    const tsw_packing *model = packer->space.model;
    if (strategy == TSW_STRATEGY_BUMP) {
        bump(model, packer);
        tsw_incumbent_offer(incumbent, model, packer->offsets);
        return true;
    }
    if (strategy == TSW_STRATEGY_FIRST_FIT || strategy == TSW_STRATEGY_WIC) {
        // These must finish, since they have nothing to fall back on.
        meter->deadline = 0;
        return first_fit(packer, strategy == TSW_STRATEGY_WIC ? TSW_BY_SIZE : TSW_BY_STEP,
                         incumbent, meter);
    }
    bool few = model->piece_count <= FEW_PIECES;
    if (few && !first_fit(packer, TSW_BY_SIZE, incumbent, meter)) return false;
    if (!skyline(packer, incumbent)) return false;
    if (!meter->deadline && incumbent->arena <= TSW_MOST_BYTES) {
        // A pass of first fit that is cut short gives nothing.
        if (tsw_space_pass_steps(model) > TSW_FULL_EFFORT || tsw_is_close_enough(model, incumbent))
            return true;
        tsw_meter_set_limit(meter, TSW_FULL_EFFORT);
    }
    // Which of two shapes can hook under the other depends on which comes first.
    tsw_order last = model->shaped          ? TSW_BY_STEP_BACKWARDS
                     : few || model->pinned ? TSW_BY_STEP
                                            : TSW_BY_SIZE;
    for (tsw_order order = few ? TSW_BY_AREA : TSW_BY_SIZE; order <= last; order++)
        if (!first_fit(packer, order, incumbent, meter)) return false;
    return true;
}

bool tsw_run_heuristics(const tsw_packing *model, const tsw_plan_options *options,
                        tsw_incumbent *incumbent, tsw_meter *meter) {
    tsw_packer packer;
    bool ok = tsw_packer_init(&packer, model, options->allocator) &&
              run_heuristics(&packer, options->strategy, incumbent, meter);
    tsw_packer_release(&packer);
    return ok;
}
