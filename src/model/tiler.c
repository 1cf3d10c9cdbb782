// Small runs take the whole graph. For a larger one, the tiler foresees the peak of each tiling
// that it has. It searches for another only if the best of them is far above any that it has
// settled for before, or if the run has an axis to cut that no search has had. It keeps the result
// only if that is far better, so a model soon has all that it needs.
#include "model/tiler.h"

#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "formats/onnx/model.h"
#include "model/block.h"
#include "rewrite/tiles/norm.h"
#include "system/pages.h"
#include "system/system.h"
#include "system/threads.h"

enum {
    PIECE_BYTES = 1 << 20, // With one thread: about what a core's own cache holds.
    REUSE = 128,
    LEAST_PIECES = 12,    // A peak below this many pieces is not worth tiling.
    NODE_BYTES = 4 << 10, // What a loaded program takes, apart from its weights.
    MOST_FAILURES = 3,
    FINER_GRAINS = 2, // That a budget may choose, each a quarter of the one before.
};

typedef enum survey_state { SURVEY_NEW, SURVEY_READY, SURVEY_FAILED } survey_state;

// Of the model's own program. Either of the later states is final.
typedef enum whole_state { WHOLE_UNUSED, WHOLE_CLAIMED, WHOLE_RETIRED } whole_state;

// A graph, and how it runs whole.
typedef struct graph_survey {
    _Atomic(survey_state) state;
    tsw_onnx *onnx;
    tile_study study;
    tile_tiling whole;
} graph_survey;

// What earlier searches have been through.
typedef struct search_history {
    _Atomic(uint64_t) peak_bytes; // The highest that one has ended with.
    _Atomic(uint64_t) long_axes;  // Those that any of them could have cut.
} search_history;

struct tsw_tiler {
    tsw_allocator allocator;
    const tsw_loaded *loaded;
    tsw_load_options options;
    tsw_region settings;
    tile_grain grain;
    bool tiles;
    bool owns_grain;          // The caller has not chosen the size of a piece.
    const tsw_tracer *tracer; // Or NULL.
    _Atomic(pid_t) changer;   // The process of the thread that is changing what follows, or zero.
    // Only the optimised graph is tiled. A model that is not in the cache is optimised once its
    // outline has shown that to be worth it.
    graph_survey outline, optimized;
    tsw_bytes small_graph;
    tsw_tiled_program programs[TSW_MOST_TILINGS];
    atomic_uint program_count;
    _Atomic(whole_state) whole;
    _Atomic(tsw_loaded *) whole_again;
    search_history usual_searches, budget_searches;
};

// Loading takes long and delays forks, so this is no lock. False in the child of a fork that was
// made during a change, which will never end there.
static bool start_change(tsw_tiler *self) {
    for (pid_t other = 0; !atomic_compare_exchange_strong(&self->changer, &other, getpid());
         other = 0) {
        if (other != getpid()) return false;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    return true;
}

static tsw_status read_optimized(const tsw_tiler *self, tsw_onnx **out_onnx) {
    const tsw_entry *entry = &self->loaded->entry;
    return tsw_onnx_read(entry->data ? tsw_entry_graph(entry) : self->small_graph.data,
                         entry->data ? (size_t)entry->header.graph_bytes : self->small_graph.size,
                         &self->allocator, out_onnx, NULL);
}

static tsw_status read_graph(const tsw_tiler *self, const graph_survey *survey,
                             tsw_onnx **out_onnx) {
    const tsw_loaded *loaded = self->loaded;
    if (survey == &self->outline)
        return tsw_onnx_read(loaded->outline, loaded->outline_bytes, &self->allocator, out_onnx,
                             NULL);
    TSW_TRY(read_optimized(self, out_onnx));
    return tsw_rewrite_first_norm(&(*out_onnx)->ir, NULL);
}

static tsw_status make_survey(tsw_tiler *self, graph_survey *survey) {
    enum { HYBRID_SHARES = 4 };
    if (survey == &self->optimized && !self->loaded->entry.data)
        TSW_TRY(tsw_loaded_optimize_small(self->loaded, self->options.settings, &self->small_graph,
                                          NULL));
    TSW_TRY(read_graph(self, survey, &survey->onnx));
    // Where cores differ in speed, ONNX Runtime makes several shares for each thread.
    uint32_t shares = self->options.threads ? self->options.threads : tsw_core_count();
    if (shares > 1 && tsw_processor_is_hybrid()) shares *= HYBRID_SHARES;
    const tsw_ir *ir = &survey->onnx->ir;
    uint32_t block = 0;
    for (uint32_t node = 0; node < ir->ops.count && !block; node++)
        if (tsw_ir_has(ir, node, TRAIT_BLOCKED))
            TSW_TRY(tsw_find_channel_block(self->loaded, &block, NULL));
    TSW_TRY(tsw_study_init(&survey->study, ir, shares, block, NULL));
    // A loop reads its weights in every trip. Under a budget they must come from the page cache,
    // then.
    survey->study.most_weight_bytes = 2 * self->options.budget_bytes;
    if (survey == &self->optimized) survey->study.weights = self->loaded->entry.data;
    return tsw_tiling_order(&survey->study, &survey->whole, false, NULL);
}

static bool is_ready(tsw_tiler *self, graph_survey *survey) {
    if (survey->state == SURVEY_NEW && start_change(self)) {
        if (survey->state == SURVEY_NEW)
            survey->state = make_survey(self, survey) ? SURVEY_FAILED : SURVEY_READY;
        self->changer = 0;
    }
    return survey->state == SURVEY_READY;
}

static void release_survey(tsw_tiler *self, graph_survey *survey) {
    tsw_tiling_release(&survey->whole, &self->allocator);
    tsw_study_release(&survey->study);
    tsw_onnx_destroy(survey->onnx);
}

static bool can_be_loaded_again(const tsw_loaded *loaded) {
    return loaded->entry.data ? loaded->entry.descriptor >= 0 : loaded->small_model.size > 0;
}

// The next program can have this one's memory, if it has had no use.
static void retire_whole(tsw_tiler *self) {
    const tsw_loaded *loaded = self->loaded;
    whole_state unused = WHOLE_UNUSED;
    if (can_be_loaded_again(loaded) &&
        atomic_compare_exchange_strong(&self->whole, &unused, WHOLE_RETIRED))
        loaded->program->ops->retire(loaded->program);
}

// This takes no turn to change the tiler, which the child of a fork might never get.
tsw_status tsw_tiler_claim_whole(tsw_tiler *tiler, const tsw_loaded **out_again, tsw_error *error) {
    whole_state found = WHOLE_UNUSED;
    *out_again = NULL;
    if (atomic_compare_exchange_strong(&tiler->whole, &found, WHOLE_CLAIMED) ||
        found == WHOLE_CLAIMED)
        return TSW_OK;
    if (!tiler->whole_again) {
        tsw_load_options options = tiler->options;
        options.graph = tiler->loaded->entry.data ? NULL : &tiler->small_graph;
        tsw_loaded *again, *none = NULL;
        TSW_TRY(tsw_loaded_create_beside(tiler->loaded, &options, &again, error));
        if (!atomic_compare_exchange_strong(&tiler->whole_again, &none, again))
            tsw_loaded_destroy(again);
        tsw_pages_trim_malloc();
    }
    *out_again = tiler->whole_again;
    return TSW_OK;
}

uint64_t tsw_tiler_resident_bytes(const tsw_tiler *tiler) {
    uint64_t bytes = 0;
    for (uint32_t i = 0, count = tiler->program_count; i <= count; i++) {
        const tsw_loaded *loaded = i < count ? tiler->programs[i].loaded : tiler->whole_again;
        if (loaded) bytes = TSW_MAX(bytes, tsw_loaded_stats(loaded).resident_bytes);
    }
    return bytes;
}

static tsw_status load(tsw_tiler *self, tsw_tiled_program *program) {
    tsw_onnx *onnx = NULL;
    tsw_bytes graph = {.allocator = self->allocator};
    uint32_t input;
    tsw_status status = read_graph(self, &self->optimized, &onnx);
    if (!status)
        status =
            tsw_rewrite_tiles(&self->optimized.study, &program->tiling, &onnx->ir, &input, NULL);
    if (!status && self->tracer)
        status = self->tracer->add_steps(self->tracer->context, &self->optimized.study, &onnx->ir);
    if (!status) status = tsw_onnx_write(onnx, &graph, NULL);
    if (!status)
        (void)snprintf(program->numbers_name, sizeof program->numbers_name, "%s",
                       onnx->ir.values.items[input].spec.name);
    tsw_onnx_destroy(onnx);
    program->mover = (tsw_mover){&self->optimized.study, &program->tiling};
    tsw_load_options options = self->options;
    options.graph = &graph;
    options.mover = &program->mover;
    options.must_share = true;
    if (!status) retire_whole(self);
    if (!status) status = tsw_loaded_create_beside(self->loaded, &options, &program->loaded, NULL);
    tsw_bytes_release(&graph);
    return status;
}

tsw_status tsw_tiler_trace(tsw_tiler *tiler, tsw_tracer *tracer, tsw_error *error) {
    const tsw_loaded *loaded = tiler->loaded;
    if (!can_be_loaded_again(loaded) || !is_ready(tiler, &tiler->optimized))
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "the optimised graph is not at hand");
    tsw_onnx *onnx = NULL;
    tsw_bytes graph = {.allocator = tiler->allocator};
    tsw_status status = read_optimized(tiler, &onnx);
    if (!status) status = tracer->add_steps(tracer->context, &tiler->optimized.study, &onnx->ir);
    if (!status) status = tsw_onnx_write(onnx, &graph, error);
    tsw_onnx_destroy(onnx);
    tsw_load_options options = tiler->options;
    options.graph = &graph;
    options.on_step = tracer->on_step;
    options.context = tracer->context;
    tsw_loaded *traced;
    if (!status) status = tsw_loaded_create_beside(loaded, &options, &traced, error);
    tsw_bytes_release(&graph);
    TSW_TRY(status);
    retire_whole(tiler);
    tiler->whole_again = traced;
    tiler->options.on_step = tracer->on_step;
    tiler->options.context = tracer->context;
    tiler->tracer = tracer;
    tracer->study = &tiler->optimized.study;
    return TSW_OK;
}

void tsw_tiler_stop(tsw_tiler *tiler) { tiler->tiles = false; }

typedef struct tile_option {
    tsw_tiled_program *program;
    tile_grain grain;
    tile_peak peak;
} tile_option;

static tile_option foresee(const tsw_tiler *self, tsw_tiled_program *program, tile_grain grain,
                           const int64_t *numbers) {
    tile_option option = {program, .grain = grain};
    if (tsw_tiling_foresee(&self->optimized.study, &program->tiling, numbers, grain, &option.peak,
                           NULL))
        option.peak = (tile_peak){UINT64_MAX, TSW_NO_ID};
    return option;
}

static void take_best(tsw_tiler *self, tile_grain grain, const int64_t *numbers, bool any_gain,
                      tile_option *best) {
    for (uint32_t i = 0; i < self->program_count; i++) {
        if (self->programs[i].failures >= MOST_FAILURES) continue;
        tile_option option = foresee(self, &self->programs[i], grain, numbers);
        if (any_gain ? option.peak.bytes < best->peak.bytes
                     : tsw_tiling_is_worth(option.peak.bytes, best->peak.bytes, grain))
            *best = option;
    }
}

// Whether a tiling is enough better than the best so far to be given a program.
static bool deserves_loading(const tsw_tiler *self, tile_option found, tile_option best,
                             uint64_t budget_bytes) {
    uint64_t bytes = found.peak.bytes;
    if (!found.program || !found.program->tiling.regions.count || bytes >= best.peak.bytes)
        return false;
    if (best.program) return bytes < best.peak.bytes / 3 * 2 || bytes <= budget_bytes;
    if (budget_bytes || !self->owns_grain) return true;
    // A model that also has small runs, as a decoder does, holds one more program from then on.
    bytes += (uint64_t)NODE_BYTES * self->optimized.study.ir->ops.count;
    return tsw_tiling_is_worth(bytes, best.peak.bytes, found.grain);
}

static void search(tsw_tiler *self, tile_grain grain, const int64_t *numbers, uint64_t budget_bytes,
                   tile_option *best) {
    tile_study *study = &self->optimized.study;
    tsw_tiled_program *program = &self->programs[self->program_count];
    tile_option found = {0};
    program->index = self->program_count;
    if (!tsw_tiling_search(study, numbers, grain, &program->tiling, NULL))
        found = foresee(self, program, grain, numbers);
    if (deserves_loading(self, found, *best, budget_bytes)) {
        // One that cannot be loaded keeps its place, so that it is not tried for ever.
        program->failures = load(self, program) == TSW_OK ? 0 : MOST_FAILURES;
        if (!program->failures) *best = found;
        self->program_count++;
    } else {
        tsw_tiling_release(&program->tiling, &self->allocator);
    }
    tsw_pages_trim_malloc();
}

// A bit for each axis of an input that is longer than 1. Past 64 axes, some share a bit.
static uint64_t long_axes(const ir_forecast *forecast, const int64_t *numbers) {
    uint64_t axes = 0;
    for (uint32_t i = 0, place = 0; i < forecast->input_count; i++)
        for (int32_t axis = 0; axis < forecast->inputs[i].rank; axis++, place++)
            axes |= (uint64_t)(numbers[forecast->inputs[i].dims[axis]] > 1) << place % 64;
    return axes;
}

// What one large image could not do says nothing about a batch. That is asked only for a run that
// would otherwise be whole, or past its budget.
static bool may_improve(const tsw_tiler *self, const search_history *history, uint64_t axes,
                        uint64_t budget_bytes, const tile_option *best) {
    bool is_new = axes & ~history->long_axes && (budget_bytes || !best->program);
    return best->peak.bytes > budget_bytes && self->program_count < TSW_MOST_TILINGS &&
           (is_new || best->peak.bytes / 3 * 2 > history->peak_bytes);
}

static void improve(tsw_tiler *self, tile_grain grain, const int64_t *numbers,
                    uint64_t budget_bytes, search_history *history, tile_option *best) {
    uint64_t axes = long_axes(&self->optimized.study.forecast, numbers);
    take_best(self, grain, numbers, budget_bytes, best);
    if (!may_improve(self, history, axes, budget_bytes, best) || !start_change(self)) return;
    take_best(self, grain, numbers, budget_bytes, best); // Another thread may have searched.
    if (may_improve(self, history, axes, budget_bytes, best)) {
        search(self, grain, numbers, budget_bytes, best);
        history->peak_bytes = TSW_MAX(history->peak_bytes, best->peak.bytes);
        history->long_axes |= axes;
    }
    self->changer = 0;
}

// MLAS divides a product among threads by columns if it has fewer rows than those, and the next
// operator by rows. Each thread then reads what the others wrote, which is slow where cores share
// no cache. So a run may give back a quarter of what tiling saves it, for pieces of twice the size.
static void lengthen_pieces(const tsw_tiler *self, const int64_t *numbers, uint64_t whole_bytes,
                            uint64_t budget_bytes, tile_option *best) {
    if (!self->owns_grain || self->optimized.study.shares == 1 || !best->program) return;
    uint64_t most_bytes = best->peak.bytes + (whole_bytes - best->peak.bytes) / 4;
    // A budget's margin for a wrong forecast is not spent on speed.
    if (budget_bytes) most_bytes = TSW_MIN(most_bytes, budget_bytes / 2);
    tile_grain longer = {2 * best->grain.piece_bytes, best->grain.reuse};
    tile_option option = foresee(self, best->program, longer, numbers);
    if (option.peak.bytes <= most_bytes) *best = option;
}

// `best` starts as the whole graph.
static void choose(tsw_tiler *self, const int64_t *numbers, uint64_t budget_bytes,
                   tile_option *best) {
    tile_grain grain = self->grain;
    uint64_t whole_bytes = best->peak.bytes;
    improve(self, grain, numbers, 0, &self->usual_searches, best);
    lengthen_pieces(self, numbers, whole_bytes, budget_bytes, best);
    for (int finer = 0; budget_bytes && best->peak.bytes > budget_bytes && finer <= FINER_GRAINS;
         finer++) {
        if (finer < FINER_GRAINS)
            take_best(self, grain, numbers, true, best);
        else
            improve(self, grain, numbers, budget_bytes, &self->budget_searches, best);
        grain = (tile_grain){TSW_MAX(grain.piece_bytes / 4, 1), grain.reuse / 4};
    }
}

// The reader that comes last has kept the tensor whole.
static void name_peak(const tile_study *study, uint32_t value, tsw_tile_choice *choice) {
    const tsw_ir *ir = study->ir;
    if (value == TSW_NO_ID) return;
    choice->peak_tensor = tsw_study_label(study, value);
    uint32_t node = tsw_ir_producer(ir, value);
    for (uint32_t viewed = value; viewed != TSW_NO_ID;) {
        TSW_IR_EACH_USE(ir, viewed, use) {
            uint32_t reader = tsw_study_reader(study, use);
            if (reader != TSW_NO_ID && !tsw_study_foretells(study, reader))
                node = TSW_MAX(node, reader);
        }
        bool goes_on = tsw_ir_has(ir, node, TRAIT_VIEW) && tsw_ir_input(ir, node, 0) == viewed;
        viewed = goes_on ? ir->ops.items[node].outputs.ids[0] : TSW_NO_ID;
    }
    choice->peak_operator = ir->ops.items[node].type;
}

static bool evaluate(const tile_study *study, tsw_shape_finder *find, const void *context,
                     const tsw_allocator *allocator, tsw_tile_choice *choice) {
    const tsw_ir *ir = study->ir;
    const ir_declarations *declared = &ir->subgraph_details.items[0].inputs;
    tsw_ids inputs = ir->subgraphs.items[0].inputs;
    // The forecast is for inputs that keep their defaults.
    for (size_t i = 0; declared->count > inputs.count && i < declared->count; i++) {
        const tsw_value *input = &ir->values.items[declared->items[i].value];
        if (input->kind == TSW_VALUE_CONSTANT && find(context, input->spec.name).rank != TSW_ANY)
            return false;
    }
    size_t count = tsw_study_numbers(study);
    choice->numbers.count = count + sizeof(tile_grain) / sizeof(int64_t);
    tsw_shape *shapes = TSW_NEW(allocator, tsw_shape, inputs.count);
    bool holds = shapes && TSW_RESERVE(allocator, choice->numbers, choice->numbers.count) &&
                 TSW_RESERVE(allocator, choice->guesses, count);
    for (size_t i = 0; holds && i < inputs.count; i++)
        shapes[i] = find(context, ir->values.items[inputs.ids[i]].spec.name);
    holds = holds && tsw_forecast_evaluate(&study->forecast, shapes, choice->numbers.items);
    if (holds) {
        memcpy(choice->guesses.items, choice->numbers.items, count * sizeof(int64_t));
        tsw_study_guess(study, shapes, choice->guesses.items);
    }
    tsw_free(allocator, shapes);
    return holds;
}

void tsw_tiler_choose(tsw_tiler *tiler, tsw_shape_finder *find, const void *context,
                      uint64_t budget_bytes, const tsw_allocator *allocator,
                      tsw_tile_choice *choice) {
    tsw_tile_choice_clear(choice);
    if (!tiler->tiles && !budget_bytes) return;
    bool is_optimized = tiler->loaded->entry.data || tiler->optimized.state == SURVEY_READY;
    graph_survey *survey = is_optimized ? &tiler->optimized : &tiler->outline;
    const tile_study *study = &survey->study;
    tile_option best = {.grain = tiler->grain};
    if (!is_ready(tiler, survey) || !evaluate(study, find, context, allocator, choice) ||
        tsw_tiling_foresee(study, &survey->whole, choice->guesses.items, best.grain, &best.peak,
                           NULL))
        return;
    choice->whole_bytes = best.peak.bytes;
    uint64_t piece_bytes = (uint64_t)best.grain.piece_bytes;
    choice->is_large = best.peak.bytes / LEAST_PIECES >= piece_bytes;
    // A budget that a large run fits must not refuse a smaller one, which finer pieces can cut.
    bool needs_finer = budget_bytes && best.peak.bytes > budget_bytes &&
                       best.peak.bytes / LEAST_PIECES >= piece_bytes >> 2 * FINER_GRAINS;
    bool tries = tiler->tiles && (choice->is_large || needs_finer);
    if (tries && is_optimized) {
        choose(tiler, choice->guesses.items, budget_bytes, &best);
        choice->is_large |= best.program != NULL;
    } else if (tries && is_ready(tiler, &tiler->optimized)) {
        tsw_tiler_choose(tiler, find, context, budget_bytes, allocator, choice);
        return;
    }
    memcpy(choice->numbers.items + tsw_study_numbers(study), &best.grain, sizeof best.grain);
    choice->tiled = best.program;
    choice->foreseen_bytes = best.peak.bytes;
    choice->is_rough = study->unknown.count || !is_optimized;
    name_peak(study, best.peak.value, choice);
}

// The rules know the kernels of ONNX Runtime for x86-64 and aarch64, as it chooses them by default.
bool tsw_tiler_may_tile(const tsw_model_options *options) {
    for (const char *const *setting = options->settings; setting && *setting; setting++)
        if (!strncmp(*setting, "mlas.", strlen("mlas.")) ||
            !strcmp(*setting, "session.disable_prepacking=1"))
            return false;
    return !options->no_tiling && !options->loader && tsw_processor_is_common();
}

static bool keep_settings(tsw_tiler *self, const char *const *settings) {
    size_t count = 0;
    while (settings && settings[count]) count++;
    const char **kept = tsw_region_alloc(&self->settings, count + 1, sizeof *kept);
    for (size_t i = 0; kept && i < count; i++)
        if (!(kept[i] = tsw_region_text(&self->settings, settings[i], strlen(settings[i]))))
            return false;
    self->options.settings = kept;
    return kept != NULL;
}

tsw_status tsw_tiler_create(const tsw_loaded *loaded, const tsw_model_options *options,
                            tsw_tiler **out_tiler, tsw_error *error) {
    const uint64_t most_piece_bytes = (uint64_t)1 << 40;
    tsw_tiler *self = *out_tiler = TSW_NEW(&loaded->allocator, tsw_tiler, 1);
    if (!self) return tsw_no_memory(error);
    self->allocator = self->settings.allocator = loaded->allocator;
    self->small_graph.allocator = loaded->allocator;
    self->loaded = loaded;
    self->tiles = tsw_tiler_may_tile(options) && (loaded->entry.data || loaded->small_model.size);
    self->options = (tsw_load_options){.loader = loaded->loader,
                                       .allocator = &self->allocator,
                                       .threads = options->threads,
                                       .budget_bytes = loaded->pager.budget_bytes};
    // Threads need more work between their meetings, and bring more cache.
    enum { MOST_THREADS = 7 };
    int64_t threads = TSW_MIN(options->threads ? options->threads : tsw_core_count(), MOST_THREADS);
    self->grain = options->tile_bytes
                      ? (tile_grain){(int64_t)TSW_MIN(options->tile_bytes, most_piece_bytes), 0}
                      : (tile_grain){PIECE_BYTES * (threads + 1) / 2, REUSE};
    self->owns_grain = !options->tile_bytes;
    return keep_settings(self, options->settings) ? TSW_OK : tsw_no_memory(error);
}

void tsw_tiler_destroy(tsw_tiler *tiler) {
    if (!tiler) return;
    // After a fork in the middle of a change, what it was changing cannot be trusted.
    if (tiler->changer) return;
    for (uint32_t i = 0; i < tiler->program_count; i++) {
        tsw_loaded_destroy(tiler->programs[i].loaded);
        tsw_tiling_release(&tiler->programs[i].tiling, &tiler->allocator);
    }
    tsw_loaded_destroy(tiler->whole_again);
    release_survey(tiler, &tiler->outline);
    release_survey(tiler, &tiler->optimized);
    tsw_bytes_release(&tiler->small_graph);
    tsw_region_release(&tiler->settings);
    tsw_free(&tiler->allocator, tiler);
}
