// A model's tiled programs. Each is made when a run first needs it, over the weights of the whole
// graph, and then serves every shape. Threads may share a tiler.
#ifndef TENSTOW_MODEL_TILER_H
#define TENSTOW_MODEL_TILER_H

#include <stdatomic.h>

#include "rewrite/tiles/moves.h"
#include "rewrite/tiles/tiling.h"
#include "tenstow/model.h"
#include "weights/load.h"

// The last index is for the whole graph, when it has to be loaded again.
enum { TSW_MOST_TILINGS = 3, TSW_TILER_PROGRAMS = TSW_MOST_TILINGS + 1 };

typedef struct tsw_tiler tsw_tiler;

typedef struct tsw_tiled_program {
    uint32_t index; // Below TSW_MOST_TILINGS.
    tile_tiling tiling;
    tsw_mover mover;
    tsw_loaded *loaded;
    char numbers_name[32]; // Of its one extra input.
    // The runs in a row that failed where the whole graph did not. After a few it is not chosen.
    atomic_uint failures;
} tsw_tiled_program;

// How to make one run. Start from all zero, and keep it for the next.
typedef struct tsw_tile_choice {
    tsw_tiled_program *tiled;   // NULL for the whole graph.
    TSW_ARRAY(int64_t) numbers; // For the extra input.
    TSW_ARRAY(int64_t) guesses; // The same, with a guess for whatever depends on the data.
    uint64_t foreseen_bytes;    // Zero if the peak cannot be foreseen.
    uint64_t whole_bytes;       // The whole graph's.
    bool is_large;              // The whole graph's is worth tiling.
    bool is_rough; // It rests on a guess at the data, or on a graph that is not yet optimised.
    // The largest whole tensor at the peak, and what needs it whole. They last as long as the
    // model.
    const char *peak_tensor, *peak_operator;
} tsw_tile_choice;

// Makes it the whole graph, with nothing foreseen.
static inline void tsw_tile_choice_clear(tsw_tile_choice *choice) {
    *choice = (tsw_tile_choice){.numbers = choice->numbers, .guesses = choice->guesses};
}

// Whether the options allow tiling. Without it a tiler only foresees peaks, for a budget.
bool tsw_tiler_may_tile(const tsw_model_options *options);

// Nothing is studied yet. `loaded` outlives the tiler.
tsw_status tsw_tiler_create(const tsw_loaded *loaded, const tsw_model_options *options,
                            tsw_tiler **out_tiler, tsw_error *error);
void tsw_tiler_destroy(tsw_tiler *tiler); // After its programs' engines. Accepts NULL.

// Gives the shape of the input of that name, or one of rank TSW_ANY if it is not bound.
typedef tsw_shape tsw_shape_finder(const void *context, const char *name);

// Chooses the fastest way that is foreseen to fit `budget_bytes`, or else the smallest. Zero means
// no budget. Whatever goes wrong, the choice is then the whole graph.
void tsw_tiler_choose(tsw_tiler *tiler, tsw_shape_finder *find, const void *context,
                      uint64_t budget_bytes, const tsw_allocator *allocator,
                      tsw_tile_choice *choice);

// Call this before the whole graph runs. `*out_again` is NULL if the model's own program can run
// it. That program is retired if a tiled one is needed first, and another then stands in for it.
tsw_status tsw_tiler_claim_whole(tsw_tiler *tiler, const tsw_loaded **out_again, tsw_error *error);

// Follows a model's runs. It outlives the tiler.
typedef struct tsw_tracer {
    // Puts step operators into a settled graph, whose first values are the study's, and settles it.
    tsw_status (*add_steps)(void *context, const tile_study *study, tsw_ir *ir);
    void (*on_step)(void *context, int64_t index, const tsw_tensor *value);
    void *context;
    const tile_study *study; // Set once it follows them.
} tsw_tracer;

// For a model that no other thread uses. The first comes before any run, and changes nothing if it
// fails. After the second, new choices are the whole graph.
tsw_status tsw_tiler_trace(tsw_tiler *tiler, tsw_tracer *tracer, tsw_error *error);
void tsw_tiler_stop(tsw_tiler *tiler);

// The most bytes of weights that any of its programs has resident.
uint64_t tsw_tiler_resident_bytes(const tsw_tiler *tiler);

#endif
