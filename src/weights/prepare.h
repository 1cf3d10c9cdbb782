// Writes a new entry up to its packed blocks: the weights, and the graph as the engine optimises
// it.
#ifndef TENSTOW_WEIGHTS_PREPARE_H
#define TENSTOW_WEIGHTS_PREPARE_H

#include "formats/onnx/constants.h"
#include "weights/cache.h"
#include "weights/load.h"

// The most threads that the cuts in an entry for these options allow for.
uint32_t tsw_prepare_threads(const tsw_load_options *options);

// `entry` is an empty file in the cache's workshop. `content` is the source's digest.
tsw_status tsw_prepare(tsw_model_source *source, tsw_digest content, const tsw_bytes *outline,
                       const tsw_load_options *options, const tsw_cache *cache, tsw_entry *entry,
                       tsw_error *error);

// Calls the caller's `progress`, if there is one.
tsw_status tsw_report_progress(const tsw_load_options *options, const char *stage, double fraction,
                               tsw_error *error);

#endif
