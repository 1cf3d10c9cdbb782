// A round gives each subsolver a share of steps, and then takes in what they have found. Rounds
// grow longer, so that an easy problem ends in the first few.
#include "plan/search/rounds.h"

#include "plan/heuristics.h"
#include "plan/search/workers.h"

enum { DISJUNCTIVE_PIECES = 64, EJECTION_PIECES = 16384, BOOST_ITEMS = 2048, SMALL_ITEMS = 8192 };

// In steps.
enum {
    FIRST_ROUND = 100000,
    LONGEST_ROUND = 16000000,
    SMALL_EFFORT = 8000000,
    DISTANT_EFFORT = 800000000,
    CAPACITY_EFFORT = 1200000000,
};

// What minimising takes by default, however close the first plan is. `spent` went on that plan.
static uint64_t basic_effort(const tsw_packing *model, const tsw_incumbent *incumbent,
                             uint64_t spent) {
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

// What it takes while the best plan is far from the bound. That starts at a gap of 5% for plain
// rectangles, which seldom repay more, and 0.2% otherwise. It reaches its most 1% further on.
static uint64_t distant_effort(const tsw_packing *model, const tsw_incumbent *incumbent) {
    uint64_t gap = incumbent->arena - incumbent->bound, bound = incumbent->bound;
    uint64_t per_mille = bound >> 32 ? gap / (bound / 1000) : TSW_MIN(gap, bound) * 1000 / bound;
    uint64_t tolerated = model->constrained ? 2 : 50, pieces = TSW_MIN(model->piece_count, 1024);
    uint64_t most = TSW_MIN(12000 * pieces * pieces, DISTANT_EFFORT);
    if (per_mille <= tolerated || most < 2 * tsw_space_pass_steps(model)) return 0;
    return most / 10 * TSW_MIN(per_mille - tolerated, 10);
}

static bool has_few_shapes(const tsw_packing *model) {
    return model->shaped && model->piece_count <= DISJUNCTIVE_PIECES;
}

static uint32_t choose_methods(const tsw_packing *model, const tsw_plan_options *options,
                               uint64_t arena, tsw_method *methods) {
    uint32_t count = 0;
    // The exact search adds a floor to the padded sizes of a section, within 64 bits.
    bool exact = arena <= TSW_MOST_BYTES - model->grain;
    if (exact) methods[count++] = TSW_AT_GOAL;
    if (has_few_shapes(model)) methods[count++] = TSW_DISJUNCTIVE;
    if (model->constrained && model->piece_count <= EJECTION_PIECES)
        methods[count++] = TSW_EJECTION;
    if (!exact) return count;
    methods[count++] = TSW_FROM_ABOVE;
    if (model->item_count > BOOST_ITEMS) methods[count++] = TSW_BOOST;
    // More subsolvers would change the plan, which only a time limit allows.
    for (uint32_t kinds = count;
         options->time_limit_seconds > 0 && count < TSW_MIN(options->threads, TSW_MOST_SUBSOLVERS);
         count++) {
        tsw_method method = methods[count % kinds];
        methods[count] = method == TSW_DISJUNCTIVE || method == TSW_BOOST ? TSW_FROM_ABOVE : method;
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

// A subsolver's steps in a round, in thirds of the round's length.
static uint32_t share_of(const tsw_subsolver *subsolver) {
    const tsw_packing *model = subsolver->model;
    bool late = subsolver->meter.steps > 50000 * (uint64_t)model->item_count;
    // With no room to spare, only an exact fit comes near the goal. With room, local search wins.
    if (model->constrained && model->piece_count > DISJUNCTIVE_PIECES &&
        subsolver->method == (model->full ? TSW_AT_GOAL : TSW_EJECTION))
        return late || model->full ? 18 : 6;
    // A goal that has held out this long is probably out of reach.
    return subsolver->method == TSW_AT_GOAL && late && !subsolver->incumbent.capacity ? 1 : 3;
}

// Gives each subsolver its steps for one round, out of `effort` altogether. False if none can run.
static bool deal(tsw_subsolver *subsolvers, uint32_t count, uint64_t round, uint64_t spent,
                 uint64_t effort, bool evenly) {
    const tsw_incumbent *shared = subsolvers->shared;
    // The goal is often within easy reach, and then the way down to it is wasted work. But one
    // descent among a few odd shapes can take every step that it is given.
    bool head_start = spent < TSW_MIN(6 * subsolvers->model->spanned, TSW_FULL_EFFORT) &&
                      !subsolvers->finished && subsolvers->method == TSW_AT_GOAL &&
                      !has_few_shapes(subsolvers->model);
    uint32_t active = 0;
    for (tsw_subsolver *at = subsolvers; at < subsolvers + count; at++) {
        at->waiting = at->finished || (head_start && at > subsolvers);
        active += !at->waiting;
    }
    if (!active || spent + active > effort) return false;
    for (tsw_subsolver *at = subsolvers; at < subsolvers + count; at++) {
        at->incumbent =
            (tsw_incumbent){at->incumbent.offsets, shared->arena, shared->bound, shared->capacity};
        if (at->waiting) continue;
        at->pause_at += evenly ? round : round * share_of(at) / 3;
        tsw_meter_set_limit(&at->meter, at->meter.steps + (effort - spent) / active);
    }
    return true;
}

// Runs until the incumbent is final or `*effort` is spent, and leaves in that what is left. If
// `by_default`, the effort follows the gap.
static bool run(const tsw_packing *model, const tsw_plan_options *options, tsw_incumbent *incumbent,
                tsw_meter *meter, uint64_t *effort, bool by_default) {
    tsw_method methods[TSW_MOST_SUBSOLVERS];
    uint32_t count = choose_methods(model, options, incumbent->arena, methods);
    tsw_subsolver *subsolvers = TSW_NEW(options->allocator, tsw_subsolver, count);
    if (!subsolvers) return false;
    tsw_workers workers;
    tsw_workers_init(&workers, options);
    for (uint32_t i = 0; i < count; i++) {
        subsolvers[i].model = model;
        subsolvers[i].shared = incumbent;
        subsolvers[i].allocator = workers.allocator;
        subsolvers[i].method = methods[i];
        subsolvers[i].random = i;
        subsolvers[i].meter.deadline = meter->deadline;
    }
    // A subsolver with a thread of its own takes no time from the others.
    bool evenly = meter->deadline && options->threads >= count, ok = true;
    uint64_t spent = 0, before = meter->steps, most = UINT64_MAX;
    for (uint64_t round = FIRST_ROUND; count && tsw_meter_poll(meter);
         round = TSW_MIN(round + round / 2, LONGEST_ROUND)) {
        // Once only padding is left to gain, the default effort soon ends.
        if (by_default && incumbent->arena - incumbent->bound < model->grain)
            most = TSW_MIN(most, spent + SMALL_EFFORT / 8);
        uint64_t allowed = TSW_MAX(*effort, by_default ? distant_effort(model, incumbent) : 0);
        if (!deal(subsolvers, count, round, spent, TSW_MIN(allowed, most), evenly)) break;
        tsw_workers_run(&workers, subsolvers, count, meter->report);
        ok = gather(subsolvers, count, incumbent, meter);
        meter->steps = before;
        for (uint32_t i = 0; i < count; i++) meter->steps += subsolvers[i].meter.steps;
        // The steps of a round that ends the work depend on the threads, so they are not charged.
        if (!ok || tsw_incumbent_is_final(incumbent)) break;
        spent = meter->steps - before;
    }
    *effort -= TSW_MIN(*effort, spent);
    for (uint32_t i = 0; i < count; i++) tsw_subsolver_release(&subsolvers[i]);
    tsw_free(options->allocator, subsolvers);
    return ok;
}

bool tsw_run_rounds(const tsw_packing *model, const tsw_plan_options *options,
                    tsw_incumbent *incumbent, tsw_meter *meter) {
    bool by_default = !meter->deadline && !options->effort_steps;
    uint64_t first_plan_steps = meter->steps;
    uint64_t effort = options->effort_steps ? TSW_MIN(options->effort_steps, UINT64_MAX / 2)
                      : by_default          ? CAPACITY_EFFORT
                                            : UINT64_MAX / 2;
    meter->limit = UINT64_MAX;
    if (incumbent->capacity >= incumbent->bound &&
        !run(model, options, incumbent, meter, &effort, false))
        return false;
    if (incumbent->capacity >= incumbent->bound) return true;
    // Nothing fits the capacity, if there is one, so the caller learns how much it would take.
    incumbent->capacity = 0;
    if (by_default) effort = basic_effort(model, incumbent, first_plan_steps);
    return tsw_incumbent_is_final(incumbent) ||
           run(model, options, incumbent, meter, &effort, by_default);
}
