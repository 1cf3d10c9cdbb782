#include "plan/search/rounds.h"

#include "plan/heuristics.h"
#include "plan/search/workers.h"

enum { DISJUNCTIVE_PIECES = 64, BOOST_ITEMS = 2048, SMALL_ITEMS = 8192 };

// In steps.
enum {
    FIRST_ROUND = 100000,
    LONGEST_ROUND = 16000000,
    SMALL_EFFORT = 8000000,
    CAPACITY_EFFORT = 1200000000
};

static uint64_t choose_effort(const tsw_model *model, const tsw_plan_options *options,
                              const tsw_incumbent *incumbent, uint64_t spent) {
    if (options->effort_steps) return TSW_MIN(options->effort_steps, UINT64_MAX / 2);
    if (options->time_limit_seconds > 0) return UINT64_MAX / 2;
    if (incumbent->capacity) return CAPACITY_EFFORT;
    if (tsw_is_close_enough(model, incumbent)) return 0;
    uint64_t gap = incumbent->arena - incumbent->bound;
    uint64_t effort = model->item_count <= SMALL_ITEMS ? SMALL_EFFORT : 0;

    // A near miss is usually the fault of a few items, which a few passes find.
    uint64_t each = gap <= incumbent->bound / 1024 ? 800 : 200;
    effort += TSW_MAX(each * model->item_count, 6 * model->spanned);
    effort = TSW_MIN(effort, TSW_FULL_EFFORT - TSW_MIN(spent, TSW_FULL_EFFORT));
    // A subsolver needs two passes of first fit to get anywhere.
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
    if (model->shaped && model->piece_count <= DISJUNCTIVE_PIECES)
        methods[count++] = TSW_DISJUNCTIVE;
    if (model->shaped || model->pinned) methods[count++] = TSW_REORDER;
    if (!sums_fit(model, arena)) return count;
    methods[count++] = TSW_AT_GOAL;
    methods[count++] = TSW_FROM_ABOVE;
    if (model->item_count > BOOST_ITEMS) methods[count++] = TSW_BOOST;
    // More subsolvers would change the plan, which only a time limit allows.
    while (options->time_limit_seconds > 0 &&
           count < TSW_MIN(options->threads, TSW_MOST_SUBSOLVERS)) {
        methods[count] = count % 2 ? TSW_FROM_ABOVE : TSW_AT_GOAL;
        count++;
    }
    return count;
}

// Takes in what the subsolvers have found, up to the first that ended the work: on one thread,
// those after it have not run.
static bool gather(const tsw_subsolver *subsolvers, uint32_t count, tsw_incumbent *incumbent,
                   tsw_meter *meter) {
    for (const tsw_subsolver *subsolver = subsolvers; subsolver < subsolvers + count; subsolver++) {
        if (subsolver->out_of_memory) return false;
        meter->expired |= subsolver->meter.expired;
        meter->cancelled |= subsolver->meter.cancelled;
        incumbent->bound = TSW_MAX(incumbent->bound, subsolver->incumbent.bound);
        if (subsolver->incumbent.arena < incumbent->arena)
            tsw_incumbent_offer(incumbent, subsolver->model, subsolver->incumbent.offsets);
        if (tsw_incumbent_is_final(&subsolver->incumbent)) break;
    }
    return true;
}

bool tsw_run_rounds(const tsw_model *model, const tsw_plan_options *options,
                    tsw_incumbent *incumbent, tsw_meter *meter) {
    uint64_t effort = choose_effort(model, options, incumbent, meter->steps);
    meter->limit = UINT64_MAX;
    tsw_method methods[TSW_MOST_SUBSOLVERS];
    uint32_t count = choose_methods(model, options, incumbent->arena, methods);
    tsw_subsolver *subsolvers = TSW_NEW(options->allocator, tsw_subsolver, count);
    if (!subsolvers) return false;
    tsw_workers workers;
    tsw_workers_init(&workers, options);
    for (uint32_t i = 0; i < count; i++) {
        subsolvers[i].model = model;
        subsolvers[i].allocator = workers.allocator;
        subsolvers[i].method = methods[i];
        subsolvers[i].random = i;
        subsolvers[i].meter.deadline = meter->deadline;
    }
    bool by_default = !incumbent->capacity && !meter->deadline && !options->effort_steps;
    // A subsolver with a thread of its own takes no time from the others.
    bool may_fade = !incumbent->capacity && !(meter->deadline && options->threads >= count);
    bool ok = true;
    for (uint64_t round = FIRST_ROUND, spent = 0;
         ok && !tsw_incumbent_is_final(incumbent) && tsw_meter_poll(meter);
         round = TSW_MIN(round + round / 2, LONGEST_ROUND)) {
        // Once only padding is left to gain, the default effort soon ends.
        if (by_default && incumbent->arena - incumbent->bound < model->grain)
            effort = TSW_MIN(effort, spent + SMALL_EFFORT / 8);
        uint32_t active = 0;
        // The goal is often within easy reach, and then the way down to it is wasted work.
        bool head_start = spent < TSW_MIN(6 * model->spanned, TSW_FULL_EFFORT) &&
                          !subsolvers[0].finished && subsolvers[0].method == TSW_AT_GOAL;
        for (tsw_subsolver *subsolver = subsolvers; subsolver < subsolvers + count; subsolver++) {
            subsolver->waiting = subsolver->finished || (head_start && subsolver > subsolvers);
            active += !subsolver->waiting;
        }
        if (!active || spent + active > effort) break;
        for (tsw_subsolver *subsolver = subsolvers; subsolver < subsolvers + count; subsolver++) {
            subsolver->incumbent = (tsw_incumbent){subsolver->incumbent.offsets, incumbent->arena,
                                                   incumbent->bound, incumbent->capacity};
            if (subsolver->waiting) continue;
            // A goal that has held out this long is probably out of reach.
            bool fading = may_fade && subsolver->method == TSW_AT_GOAL &&
                          subsolver->meter.steps > 50000 * (uint64_t)model->item_count;
            subsolver->pause_at += fading ? round / 3 : round;
            tsw_meter_set_limit(&subsolver->meter,
                                subsolver->meter.steps + (effort - spent) / active);
        }
        tsw_workers_run(&workers, subsolvers, count, meter->report);
        ok = gather(subsolvers, count, incumbent, meter);
        meter->steps -= spent;
        spent = 0;
        for (uint32_t i = 0; i < count; i++) spent += subsolvers[i].meter.steps;
        meter->steps += spent;
    }
    for (uint32_t i = 0; i < count; i++) tsw_subsolver_release(&subsolvers[i]);
    tsw_free(options->allocator, subsolvers);
    return ok;
}
