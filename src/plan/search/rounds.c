#include "plan/search/rounds.h"

#include "plan/heuristics.h"
#include "plan/search/crew.h"

enum { UNTANGLE_PIECES = 64, BOOST_ITEMS = 2048, SMALL_ITEMS = 8192 };

// In steps.
enum {
    FIRST_ROUND = 100000,
    LONGEST_ROUND = 16000000,
    SMALL_EFFORT = 8000000,
    CAPACITY_EFFORT = 1200000000
};

static uint64_t choose_effort(const tsw_model *model, const tsw_plan_options *options,
                              const tsw_standing *standing, uint64_t spent) {
    if (options->effort_steps) return TSW_MIN(options->effort_steps, UINT64_MAX / 2);
    if (options->time_limit_seconds > 0) return UINT64_MAX / 2;
    if (standing->capacity) return CAPACITY_EFFORT;
    if (tsw_is_close_enough(model, standing)) return 0;
    uint64_t gap = standing->arena - standing->bound;
    uint64_t effort = model->item_count <= SMALL_ITEMS ? SMALL_EFFORT : 0;

    // A near miss is usually the fault of a few items, which a few passes find.
    uint64_t each = gap <= standing->bound / 1024 ? 800 : 200;
    effort += TSW_MAX(each * model->item_count, 6 * model->spanned);
    effort = TSW_MIN(effort, TSW_FULL_EFFORT - TSW_MIN(spent, TSW_FULL_EFFORT));
    // A lane needs two passes of first fit to get anywhere.
    return effort > 2 * tsw_space_pass_steps(model) ? effort : 0;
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
    if (model->item_count > BOOST_ITEMS) methods[count++] = TSW_BOOST;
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
    bool by_default = !standing->capacity && !meter->deadline && !options->effort_steps;
    // A lane with a thread of its own takes no time from the others.
    bool may_fade = !standing->capacity && !(meter->deadline && options->threads >= count);
    bool ok = true;
    for (uint64_t round = FIRST_ROUND, spent = 0;
         ok && !tsw_standing_is_final(standing) && tsw_meter_poll(meter);
         round = TSW_MIN(round + round / 2, LONGEST_ROUND)) {
        // Once only padding is left to gain, the default effort soon ends.
        if (by_default && standing->arena - standing->bound < model->grain)
            effort = TSW_MIN(effort, spent + SMALL_EFFORT / 8);
        uint32_t active = 0;
        // The goal is often within easy reach, and then the way down to it is wasted work.
        bool head_start = spent < TSW_MIN(6 * model->spanned, TSW_FULL_EFFORT) &&
                          !lanes[0].finished && lanes[0].method == TSW_AT_GOAL;
        for (tsw_lane *lane = lanes; lane < lanes + count; lane++) {
            lane->waiting = lane->finished || (head_start && lane > lanes);
            active += !lane->waiting;
        }
        if (!active || spent + active > effort) break;
        for (tsw_lane *lane = lanes; lane < lanes + count; lane++) {
            lane->standing = (tsw_standing){lane->standing.offsets, standing->arena,
                                            standing->bound, standing->capacity};
            if (lane->waiting) continue;
            // A goal that has held out this long is probably out of reach.
            bool fading = may_fade && lane->method == TSW_AT_GOAL &&
                          lane->meter.steps > 50000 * (uint64_t)model->item_count;
            lane->pause_at += fading ? round / 3 : round;
            tsw_meter_set_limit(&lane->meter, lane->meter.steps + (effort - spent) / active);
        }
        tsw_crew_run(&crew, lanes, count, meter->report);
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
