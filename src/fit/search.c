// Threshold accepting, a kind of annealing, from several starts. Each first judges schedules by the
// bytes alive, which is cheap, and then packs them too: rigid families of slices and parts can keep
// a plan well above that bound.
//
// A budget changes nothing until it is met, so a size that one run reports is a budget that the
// next one meets. From then on the search minimises work instead.
#include "fit/search.h"

#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"

// Effort is counted in tensors laid out, and these are for one percent of it.
enum {
    EFFORT_PER_LAYER = 9000,
    LEAST_EFFORT = 80000,
    MOST_EFFORT = 240000,
    PLANNER_STEPS = 100000, // For the result of each start.
};

enum {
    STARTS = 8,
    TIDYING_PERCENT = 5,
    PACKING_EFFORT = 10, // For each buffer.
    REPORT_EFFORT = 200000,
    SHARPEST = 8,
};

// What other things are worth in arena.
enum {
    WORK_DIVISOR = 20,       // Doubling the work counts as this part of the arena,
    CHEAP_WORK_DIVISOR = 10, // but beyond this part more work,
    STEEPER = 8,             // it counts this many times more.
    FILE_BYTES_PER_ARENA = 64,
    SLOW_BYTES_PER_FAST = 16,
};

typedef struct phase {
    uint32_t percent; // Of the effort.
    double heat;      // How much worse a move may be at first.
    int sharpness;    // At first: see soft_peak.
    bool packs;
} phase;

static const phase sketching = {2, 0.04, 3, false}, packing = {5, 0.012, 6, true},
                   polishing = {44, 0.008, 6, true};

typedef struct candidate {
    tsw_layer_schedule *schedules, *ran;
    uint64_t *peaks; // By layer.
    tsw_ledger ledger;
    uint64_t peak_bytes, planned_bytes; // The second is the first until it has been packed.
    uint64_t macs, work, constant_bytes;
    uint32_t quirks;
} candidate;

typedef struct search {
    const tsw_fit_options *options;
    tsw_tiled_net *tiled;
    tsw_net_problem *posed;
    tsw_move_scope mover;
    uint32_t count; // Of layers.
    candidate trial, current, best, untiled;
    tsw_plan *plan; // Of the best.
    uint64_t mac_limit, base_work;
    uint64_t spent, effort, next_report; // `effort` is one percent of the whole.
    bool saving_work;
    tsw_error *error;
} search;

static void copy(const search *s, candidate *to, const candidate *from) {
    candidate own = *to;
    *to = *from;
    to->schedules = memcpy(own.schedules, from->schedules, s->count * sizeof *own.schedules);
    to->ran = memcpy(own.ran, from->ran, s->count * sizeof *own.ran);
    to->peaks = memcpy(own.peaks, from->peaks, s->count * sizeof *own.peaks);
}

// Builds and measures the trial. It is not usable if the tiled net has no room for it.
static tsw_status measure(search *s, bool *out_usable) {
    candidate *trial = &s->trial;
    tsw_tiled_net *tiled = s->tiled;
    *out_usable = tsw_tiled_net_build(tiled, trial->schedules);
    s->spent += 20 + tiled->graph.value_count / 2 + tiled->mentions / 16;
    if (!*out_usable) return TSW_OK;
    TSW_TRY(tsw_net_problem_update(s->posed, tiled, s->error));
    TSW_TRY(tsw_net_problem_measure(s->posed, &s->spent, s->error));
    memset(trial->peaks, 0, s->count * sizeof *trial->peaks);
    trial->peak_bytes = trial->quirks = 0;
    for (uint32_t step = 0, layer = 0; step < s->posed->loads.count; step++) {
        uint32_t own = tiled->notes[tsw_liveness_op_at(s->posed->liveness, step)].layer;
        uint64_t load = s->posed->loads.items[step];
        if (own != TSW_NO_ID) layer = own;
        trial->peaks[layer] = TSW_MAX(trial->peaks[layer], load);
        trial->peak_bytes = TSW_MAX(trial->peak_bytes, load);
    }
    for (uint32_t i = 0; i < s->count; i++)
        trial->quirks += (uint32_t)__builtin_popcount(trial->schedules[i].flags & TSW_QUIRKS) +
                         trial->schedules[i].groups;
    memcpy(trial->ran, tiled->ran, s->count * sizeof *trial->ran);
    trial->planned_bytes = trial->peak_bytes;
    trial->ledger = tiled->ledger;
    trial->constant_bytes = tiled->constant_bytes;
    trial->macs = tiled->macs;
    trial->work = tiled->work;
    return TSW_OK;
}

// A norm of the layers' peaks, of order 2^sharpness. Unlike the highest peak, it rewards lowering
// one of several. It takes only operations that IEEE 754 defines exactly.
static uint64_t soft_peak(const search *s, const candidate *c, int sharpness) {
    double sum = 0;
    for (uint32_t i = 0; i < s->count; i++) {
        if (c->peaks[i] <= c->peak_bytes / 4) continue;
        double share = (double)c->peaks[i] / (double)c->peak_bytes;
        for (int j = 0; j < sharpness; j++) share *= share;
        sum += share;
    }
    for (int j = 0; j < sharpness; j++) sum = sqrt(sum);
    return (uint64_t)((double)c->peak_bytes * sum);
}

// What the search makes small. Once the budgets are met, only bytes above them count, threefold.
static uint64_t bytes_of(const search *s, const candidate *c, uint64_t planned_bytes) {
    uint64_t budget = s->options->budget_bytes, fast_budget = s->options->fast_budget_bytes;
    uint64_t whole = tsw_ledger_estimate_bytes(&c->ledger, planned_bytes);
    if (!fast_budget && !s->saving_work) return whole;
    tsw_micro_arenas two = tsw_ledger_arenas(&c->ledger, planned_bytes);
    uint64_t above = budget ? whole - TSW_MIN(whole, budget) : 0;
    if (fast_budget) above += two.fast_bytes - TSW_MIN(two.fast_bytes, fast_budget);
    if (s->saving_work) return budget + fast_budget + 3 * above;
    // With both budgets, one that has room to spare must not drown the other.
    if (budget) return whole + 3 * (two.fast_bytes - TSW_MIN(two.fast_bytes, fast_budget));
    return two.fast_bytes + two.slow_bytes / SLOW_BYTES_PER_FAST;
}

// Lower is better. A quirk has a price, or those that do nothing now would pile up and spoil later
// moves. Weights are divisors because a compiler may fuse a product with a sum, and round it
// differently.
static double cost_of(const search *s, const candidate *c, uint64_t planned_bytes) {
    uint64_t bytes = bytes_of(s, c, planned_bytes) + c->constant_bytes / FILE_BYTES_PER_ARENA;
    uint64_t excess = c->macs - TSW_MIN(c->macs, s->mac_limit);
    uint64_t steep = c->work - TSW_MIN(c->work, s->base_work + s->base_work / CHEAP_WORK_DIVISOR);
    double work = (double)(c->work + (s->saving_work ? 0 : STEEPER * steep)) /
                  (double)s->base_work / (s->saving_work ? 2 : WORK_DIVISOR);
    return (double)bytes *
           (1 + work + (double)(2 * excess) / (double)(c->macs + 1) + c->quirks / 4000.0);
}

static double soft_cost(const search *s, const candidate *c, int sharpness) {
    return cost_of(s, c, soft_peak(s, c, sharpness) + (c->planned_bytes - c->peak_bytes));
}

static bool fits(const search *s, const candidate *c) {
    uint64_t budget = s->options->budget_bytes, fast_budget = s->options->fast_budget_bytes;
    if (budget && tsw_ledger_estimate_bytes(&c->ledger, c->planned_bytes) > budget) return false;
    if (!fast_budget) return budget;
    return tsw_ledger_arenas(&c->ledger, c->planned_bytes).fast_bytes <= fast_budget;
}

static bool is_better(const search *s, const candidate *a, const candidate *b) {
    if (a->macs > s->mac_limit) return false;
    if (fits(s, a) != fits(s, b)) return fits(s, a);
    if (fits(s, a) && a->work != b->work) return a->work < b->work;
    if (fits(s, a)) return a->planned_bytes < b->planned_bytes;
    return cost_of(s, a, a->planned_bytes) < cost_of(s, b, b->planned_bytes);
}

static bool may_go_on(void *context, const tsw_plan_progress *planner) {
    const search *s = context;
    const tsw_fit_options *options = s->options;
    uint32_t percent = (uint32_t)TSW_MIN(s->spent / (s->effort + 1), 100);
    uint64_t bytes = tsw_ledger_arena_bytes(&s->best.ledger, s->best.planned_bytes);
    (void)planner;
    return !options->progress || options->progress(options->progress_context, bytes, percent);
}

// Plans the trial, which has just been measured, and remembers it if it is the best so far.
static tsw_status pack(search *s, uint64_t planner_steps) {
    tsw_plan_options options = {.strategy = planner_steps ? TSW_STRATEGY_BEST : TSW_STRATEGY_QUICK,
                                .effort_steps = planner_steps,
                                .threads = 1,
                                .progress = planner_steps ? may_go_on : NULL,
                                .progress_context = s,
                                .allocator = s->options->allocator};
    tsw_plan *plan;
    TSW_TRY(tsw_plan_create(&s->posed->problem, &options, &plan, s->error));
    uint64_t buffers = s->posed->problem.buffer_count;
    s->spent += PACKING_EFFORT * buffers + buffers * buffers / 256;
    s->trial.planned_bytes = tsw_plan_arena_bytes(plan);
    if (!s->plan || is_better(s, &s->trial, &s->best)) {
        copy(s, &s->best, &s->trial);
        tsw_plan *older = s->plan;
        s->plan = plan;
        plan = older;
    }
    tsw_plan_destroy(plan);
    return TSW_OK;
}

static void accept(search *s) {
    candidate old = s->current;
    s->current = s->trial;
    s->trial = old;
}

// Makes `from` the current candidate, and packs it.
static tsw_status resume(search *s, const candidate *from, uint64_t planner_steps) {
    bool usable;
    copy(s, &s->trial, from);
    TSW_TRY(measure(s, &usable));
    if (!usable) return TSW_FAIL(s->error, TSW_ERR_LIMIT, "the model is too large to rewrite");
    TSW_TRY(pack(s, planner_steps));
    accept(s);
    return TSW_OK;
}

// Makes the trial a neighbour of the current candidate.
static tsw_status try_move(search *s, bool *out_usable) {
    size_t bytes = s->count * sizeof(tsw_layer_schedule);
    memcpy(s->trial.schedules, s->current.schedules, bytes);
    s->mover.peaks = s->current.peaks;
    s->mover.ran = s->current.ran;
    do tsw_fit_move(&s->mover, s->trial.schedules);
    while (tsw_random(&s->mover.random) % 4 == 0);
    s->spent += 1 + s->count / 8;
    *out_usable = memcmp(s->trial.schedules, s->current.schedules, bytes) != 0;
    return *out_usable ? measure(s, out_usable) : TSW_OK;
}

static bool has_just_fitted(const search *s) { return !s->saving_work && fits(s, &s->best); }

static tsw_status report(search *s) {
    if (s->spent < s->next_report) return TSW_OK;
    s->next_report = s->spent + REPORT_EFFORT;
    if (may_go_on(s, NULL)) return TSW_OK;
    return TSW_FAIL(s->error, TSW_ERR_CANCELLED, "fitting was cancelled");
}

static tsw_status anneal(search *s, const candidate *from, const phase *how) {
    TSW_TRY(resume(s, from, 0));
    if (!how->packs) s->current.planned_bytes = s->current.peak_bytes;
    uint64_t effort = s->effort * how->percent, end = s->spent + effort;
    while (s->spent < end && !has_just_fitted(s)) {
        double left = (double)(end - s->spent) / (double)effort;
        int sharpness = SHARPEST - (int)(left * (SHARPEST + 0.99 - how->sharpness));
        bool usable;
        TSW_TRY(report(s));
        TSW_TRY(try_move(s, &usable));
        if (!usable) continue;
        double slack =
            how->heat * left * left * (double)(tsw_random(&s->mover.random) % 1000) / 1000;
        double limit = soft_cost(s, &s->current, sharpness) * (1 + slack);
        if (soft_cost(s, &s->trial, sharpness) > limit) continue;
        if (how->packs) TSW_TRY(pack(s, 0));
        if (soft_cost(s, &s->trial, sharpness) <= limit) accept(s);
    }
    return TSW_OK;
}

// Takes back from the best candidate, one at a time, what turns out to gain nothing.
static tsw_status tidy(search *s, uint64_t planner_steps) {
    uint64_t end = s->spent + s->effort * TIDYING_PERCENT;
    for (uint32_t step = 0; step < TSW_UNDO_KINDS * s->count && s->spent < end; step++) {
        uint32_t layer = step % s->count;
        tsw_layer_schedule undone = s->best.schedules[layer];
        if (!tsw_fit_undo(&undone, step / s->count)) continue;
        bool usable;
        copy(s, &s->trial, &s->best);
        s->trial.schedules[layer] = undone;
        TSW_TRY(measure(s, &usable));
        if (!usable || !is_better(s, &s->trial, &s->best)) continue;
        TSW_TRY(pack(s, planner_steps));
        s->spent += s->effort / 4;
    }
    return TSW_OK;
}

static tsw_status explore(search *s, int starts, uint64_t planner_steps) {
    for (int start = 0; start < starts && !has_just_fitted(s); start++) {
        // Loops gain fast, and can hide a better unrolled stage.
        s->mover.loops = !s->options->no_loops && start % 4 != 3;
        TSW_TRY(anneal(s, &s->untiled, &sketching));
        TSW_TRY(anneal(s, &s->current, &packing));
        TSW_TRY(resume(s, &s->current, planner_steps));
    }
    s->mover.loops = !s->options->no_loops;
    TSW_TRY(anneal(s, &s->best, &polishing));
    TSW_TRY(resume(s, &s->current, planner_steps));
    TSW_TRY(tidy(s, planner_steps / 8 + 1));
    return resume(s, &s->best, 4 * planner_steps);
}

static bool allocate(const search *s, candidate *c, tsw_region *region) {
    c->schedules = tsw_region_alloc(region, s->count, sizeof *c->schedules);
    c->ran = tsw_region_alloc(region, s->count, sizeof *c->ran);
    c->peaks = tsw_region_alloc(region, s->count, sizeof *c->peaks);
    return c->schedules && c->ran && c->peaks;
}

static tsw_status run(search *s, tsw_region *region) {
    const tsw_net *net = s->tiled->net;
    if (!allocate(s, &s->trial, region) || !allocate(s, &s->current, region) ||
        !allocate(s, &s->untiled, region) || !allocate(s, &s->best, region))
        return tsw_no_memory(s->error);
    uint64_t layers = 0, percent = s->options->effort_percent,
             planner_steps = PLANNER_STEPS * percent;
    for (uint32_t i = 0; i < s->count; i++)
        layers += tsw_layer_tiles(&net->layers[i]) && net->layers[i].rows > 1;
    s->effort =
        TSW_MIN(TSW_MAX(layers * EFFORT_PER_LAYER, LEAST_EFFORT), MOST_EFFORT) * percent / 100;
    double extra = (double)net->macs * TSW_MIN(s->options->max_extra_macs_percent, 1000) / 100;
    s->mac_limit = net->macs + (extra > 0 ? (uint64_t)extra : 0);
    TSW_TRY(resume(s, &s->untiled, 0));
    s->base_work = s->best.work + 1;
    TSW_TRY(resume(s, &s->untiled, planner_steps));
    if (!layers || fits(s, &s->best)) return TSW_OK;
    TSW_TRY(explore(s, STARTS, planner_steps));
    if (!fits(s, &s->best)) return TSW_OK;
    s->saving_work = true;
    s->effort = s->effort / 2 + 1;
    return explore(s, STARTS / 2, planner_steps / 2);
}

tsw_status tsw_fit_search(tsw_tiled_net *tiled, tsw_net_problem *posed,
                          const tsw_fit_options *options, tsw_plan **out_plan, tsw_error *error) {
    search s = {.options = options,
                .tiled = tiled,
                .posed = posed,
                .mover.net = tiled->net,
                .count = tiled->net->layer_count,
                .error = error};
    tsw_region region = {.allocator = tsw_allocator_keep(options->allocator)};
    tsw_status status = run(&s, &region);
    tsw_region_release(&region);
    *out_plan = s.plan;
    return status;
}
