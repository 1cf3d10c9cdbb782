// An engine that makes each run on the whole graph or on a tiled one, as the model's tiler chooses.
// If a tiled run fails, the whole graph answers.
#ifndef TENSTOW_RUN_TILED_ENGINE_H
#define TENSTOW_RUN_TILED_ENGINE_H

#include "model/tiler.h"

// Takes `*engine`, which is the whole graph's, and puts the new one in its place.
tsw_status tsw_tiled_engine_wrap(tsw_engine **engine, tsw_tiler *tiler,
                                 const tsw_allocator *allocator, tsw_error *error);

// Chooses for the shapes that are set, before a run. The result is borrowed, and after the run it
// tells what was done.
const tsw_tile_choice *tsw_tiled_engine_choose(tsw_engine *engine, uint64_t budget_bytes);

#endif
