#include "tenstow/plan.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "plan/sort.h"
#include "plan/space.h"
#include "plan/verify.h"

struct tsw_plan {
    tsw_allocator allocator;
    uint64_t arena_bytes, lower_bound_bytes;
    int64_t peak_step;
    tsw_verdict verdict;
    uint64_t offsets[];
};

static uint64_t order_key(const tsw_item *item, uint32_t order) {
    uint64_t length = item->last - item->first + 1;
    if (!item->period) return 0;
    switch (order) {
    case 0: return ~item->size;
    case 1: return 1;
    case 2: return ~length;
    default: return ~(length * (item->size >> 4));
    }
}

static tsw_status place(const tsw_model *model, const tsw_plan_options *options, uint64_t *offsets,
                        tsw_error *error) {
    uint32_t count = model->item_count;
    tsw_keyed *keys = TSW_NEW(options->allocator, tsw_keyed, 2 * count);
    tsw_space space;
    bool ok = tsw_space_init(&space, model, options->allocator) && keys;
    bool bump = options->strategy == TSW_STRATEGY_BUMP;
    uint32_t first = bump || options->strategy == TSW_STRATEGY_FIRST_FIT;
    uint32_t last = first || options->strategy == TSW_STRATEGY_WIC ? first : 3;
    uint64_t best = TSW_MOST_BYTES + 1, goal = TSW_MAX(model->bound, options->capacity_bytes);
    for (uint32_t order = first; ok && order <= last && (order == first || best > goal); order++) {
        for (uint32_t i = 0; i < count; i++)
            keys[i] = (tsw_keyed){order_key(&model->items[i], order), i};
        tsw_sort(keys, keys + count, count);
        tsw_space_clear(&space);
        uint64_t arena = 0;
        for (uint32_t i = 0; ok && i < count && arena < best; i++) {
            const tsw_item *item = &model->items[keys[i].index];
            uint64_t offset = item->period ? tsw_item_lift(item, arena) : item->least;
            if (item->period && !bump) ok = tsw_space_find(&space, item, &offset);
            ok = ok && (bump || tsw_space_take(&space, item, offset));
            keys[i].key = offset;
            arena = TSW_MAX(arena, offset + item->size);
        }
        if (!ok || arena >= best) continue;
        best = arena;
        for (uint32_t i = 0; i < count; i++)
            offsets[model->items[keys[i].index].buffer] = keys[i].key;
    }
    tsw_space_release(&space);
    tsw_free(options->allocator, keys);
    if (!ok) return tsw_no_memory(error);
    if (best > TSW_MOST_BYTES)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "found no arena below 2^63 bytes");
    return TSW_OK;
}

static tsw_status fill(tsw_plan *plan, const tsw_input *input, const tsw_plan_options *options,
                       tsw_error *error) {
    tsw_model model;
    tsw_status status = tsw_model_build(&model, input, plan->offsets, options->allocator, error);
    if (status == TSW_OK) status = place(&model, options, plan->offsets, error);
    tsw_model_release(&model, options->allocator);
    TSW_TRY(status);
    for (uint32_t i = 0; input->roots && i < input->problem->buffer_count; i++)
        plan->offsets[i] = plan->offsets[input->roots[i].buffer] + input->roots[i].offset;
    TSW_TRY(tsw_verify(input, plan->offsets, options->allocator, &plan->arena_bytes, error));
    plan->lower_bound_bytes = model.peak_bytes;
    plan->peak_step = model.peak_step;
    plan->verdict = plan->arena_bytes == model.bound ? TSW_PLAN_OPTIMAL : TSW_PLAN_FEASIBLE;
    if (!options->capacity_bytes || plan->arena_bytes <= options->capacity_bytes) return TSW_OK;
    plan->verdict = model.bound > options->capacity_bytes ? TSW_PLAN_INFEASIBLE : TSW_PLAN_UNKNOWN;
    return TSW_FAIL(error, TSW_ERR_NO_FIT, "does not fit in %s bytes: %s are alive at step %lld",
                    TSW_COUNT(options->capacity_bytes), TSW_COUNT(model.peak_bytes),
                    (long long)model.peak_step);
}

tsw_status tsw_plan_create(const tsw_problem *problem, const tsw_plan_options *options,
                           tsw_plan **out_plan, tsw_error *error) {
    if (!out_plan) return TSW_FAIL(error, TSW_ERR_ARGUMENT, "out_plan is NULL");
    *out_plan = NULL;
    tsw_plan_options own;
    TSW_TRY(tsw_options_read(&own, sizeof own, options, error));
    if (own.strategy > TSW_STRATEGY_QUICK)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "unknown strategy %" PRIu32, own.strategy);
    tsw_input input;
    TSW_TRY(tsw_input_read(&input, problem, own.allocator, error));
    tsw_plan *plan =
        tsw_alloc(own.allocator, sizeof *plan + problem->buffer_count * UINT64_C(8), 1);
    tsw_status status = plan ? fill(plan, &input, &own, error) : tsw_no_memory(error);
    tsw_free(own.allocator, input.roots);
    if (status == TSW_OK || status == TSW_ERR_NO_FIT) {
        plan->allocator = tsw_allocator_keep(own.allocator);
        *out_plan = plan;
    } else {
        tsw_free(own.allocator, plan);
    }
    return status;
}

void tsw_plan_destroy(tsw_plan *plan) {
    if (plan) tsw_free(&plan->allocator, plan);
}

const uint64_t *tsw_plan_offsets(const tsw_plan *plan) { return plan->offsets; }
uint64_t tsw_plan_arena_bytes(const tsw_plan *plan) { return plan->arena_bytes; }
uint64_t tsw_plan_lower_bound_bytes(const tsw_plan *plan) { return plan->lower_bound_bytes; }
int64_t tsw_plan_peak_step(const tsw_plan *plan) { return plan->peak_step; }
tsw_verdict tsw_plan_verdict(const tsw_plan *plan) { return plan->verdict; }

const char *tsw_verdict_name(tsw_verdict verdict) {
    static const char *const names[] = {"optimal", "feasible", "infeasible", "unknown"};
    return names[TSW_MIN(verdict, TSW_PLAN_UNKNOWN)];
}
