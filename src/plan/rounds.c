#include "plan/rounds.h"

#include "plan/crew.h"
#include "plan/heuristics.h"

enum { UNTANGLE_PIECES = 64 };

// In steps.
enum { FIRST_ROUND = 100000, LONGEST_ROUND = 16000000, SMALL_EFFORT = 8000000 };

static uint64_t choose_effort(const tsw_model *model, const tsw_plan_options *options,
                              const tsw_standing *standing, uint64_t spent) {
    if (options->effort_steps) return TSW_MIN(options->effort_steps, UINT64_MAX / 2);
    if (options->time_limit_seconds > 0) return UINT64_MAX / 2;
    uint64_t most = TSW_FULL_EFFORT - TSW_MIN(spent, TSW_FULL_EFFORT);
    if (standing->capacity) return most;
    uint64_t effort = model->item_count <= TSW_FEW_PIECES ? SMALL_EFFORT : 0;
    // Padding alone may explain the gap, and then there is little to gain.
    if (standing->arena - standing->bound < model->grain) effort /= 8;
    // The sections that the items span are what makes a problem costly for any method.
    for (uint32_t i = 0; i < model->item_count; i++)
        effort += 6 * (uint64_t)(model->items[i].last - model->items[i].first);
    return TSW_MIN(effort, most);
}

// Whether the exact search can add a floor to the padded sizes of a section within 64 bits.
static bool sums_fit(const tsw_model *model, uint64_t arena) {
    uint64_t most = model->shaped ? 0 : arena;
    for (uint32_t i = 0; model->shaped && i < model->item_count; i++)
        if (!TSW_ADD(most, model->items[i].size + model->grain, &most)) return false;
    return TSW_MAX(most, arena) <= TSW_MOST_BYTES - model->grain;
}

static uint32_t choose_methods(const tsw_model *model, const tsw_plan_options *options,
                               uint64_t arena, tsw_method *methods) {
    uint32_t count = 0;
    if (model->shaped && model->piece_count <= UNTANGLE_PIECES) methods[count++] = TSW_UNTANGLE;
    if (model->shaped || model->pinned) methods[count++] = TSW_REORDER;
    if (!sums_fit(model, arena)) return count;
    methods[count++] = TSW_AT_GOAL;
    methods[count++] = TSW_FROM_ABOVE;
    // More lanes would change the plan, which only a time limit allows.
    while (options->time_limit_seconds > 0 && count < TSW_MIN(options->threads, TSW_MOST_LANES)) {
        methods[count] = count % 2 ? TSW_FROM_ABOVE : TSW_AT_GOAL;
        count++;
    }
    return count;
}

// Takes in what the lanes have found, up to the first that ended the work: on one thread, those
// after it have not run.
static bool gather(const tsw_lane *lanes, uint32_t count, tsw_standing *standing,
                   tsw_meter *meter) {
    for (const tsw_lane *lane = lanes; lane < lanes + count; lane++) {
        if (lane->out_of_memory) return false;
        meter->expired |= lane->meter.expired;
        meter->cancelled |= lane->meter.cancelled;
        standing->bound = TSW_MAX(standing->bound, lane->standing.bound);
        if (lane->standing.arena < standing->arena)
            tsw_standing_offer(standing, lane->model, lane->standing.offsets);
        if (tsw_standing_is_final(&lane->standing)) break;
    }
    meter->progress.arena_bytes = standing->arena;
    return true;
}

bool tsw_run_rounds(const tsw_model *model, const tsw_plan_options *options, tsw_standing *standing,
                    tsw_meter *meter) {
    uint64_t effort = choose_effort(model, options, standing, meter->steps);
    meter->limit = UINT64_MAX;
    tsw_method methods[TSW_MOST_LANES];
    uint32_t count = choose_methods(model, options, standing->arena, methods);
    tsw_lane *lanes = TSW_NEW(options->allocator, tsw_lane, count);
    if (!lanes) return false;
    tsw_crew crew;
    tsw_crew_init(&crew, options);
    for (uint32_t i = 0; i < count; i++) {
        lanes[i].model = model;
        lanes[i].allocator = crew.allocator;
        lanes[i].method = methods[i];
        lanes[i].random = i;
        lanes[i].meter.deadline = meter->deadline;
    }
    bool ok = true;
    for (uint64_t round = FIRST_ROUND, spent = 0;
         ok && !tsw_standing_is_final(standing) && tsw_meter_poll(meter);
         round = TSW_MIN(round + round / 2, LONGEST_ROUND)) {
        uint32_t active = 0;
        for (uint32_t i = 0; i < count; i++) active += !lanes[i].finished;
        if (!active || spent + active > effort) break;
        for (tsw_lane *lane = lanes; lane < lanes + count; lane++) {
            lane->standing = (tsw_standing){lane->standing.offsets, standing->arena,
                                            standing->bound, standing->capacity};
            lane->meter.progress = meter->progress;
            lane->meter.progress.steps = meter->steps - lane->meter.steps;
            if (lane->finished) continue;
            lane->pause_at += round;
            tsw_meter_set_limit(&lane->meter, lane->meter.steps + (effort - spent) / active);
        }
        tsw_crew_run(&crew, lanes, count);
        ok = gather(lanes, count, standing, meter);
        meter->steps -= spent;
        spent = 0;
        for (uint32_t i = 0; i < count; i++) spent += lanes[i].meter.steps;
        meter->steps += spent;
    }
    for (uint32_t i = 0; i < count; i++) tsw_lane_release(&lanes[i]);
    tsw_free(options->allocator, lanes);
    return ok;
}
