// The ways in which an engine gets its weights. load.c chooses between them.
#ifndef TENSTOW_WEIGHTS_PROGRAM_H
#define TENSTOW_WEIGHTS_PROGRAM_H

#include "weights/load.h"

// These set `program` and the counts of bytes. `options->loader` is set.

// From the source, of which the engine keeps copies.
tsw_status tsw_program_from_source(tsw_loaded *loaded, tsw_model_source *source,
                                   const tsw_load_options *options, tsw_error *error);
// From `options->graph`, which is optimised and holds its weights.
tsw_status tsw_program_from_graph(tsw_loaded *loaded, const tsw_load_options *options,
                                  tsw_error *error);
// From `loaded->entry`, which is mapped. With `writes`, the packed blocks are added to it.
tsw_status tsw_program_from_entry(tsw_loaded *loaded, bool writes, const tsw_load_options *options,
                                  tsw_error *error);
// Undoes any, even after a failure, and lets go of the entry.
void tsw_program_drop(tsw_loaded *loaded);

#endif
