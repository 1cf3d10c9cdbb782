// Sizes that a decoder does not declare, read from what its graph computes.
#ifndef TENSTOW_MODEL_EXTENTS_H
#define TENSTOW_MODEL_EXTENTS_H

#include "graph/edit/shapes/shapes.h"

// The extent that a cache must have on `axis` for `writer`, a Concat or an attention operator, to
// append to it. SYM_UNKNOWN if the graph does not show that.
ir_sym tsw_extent_of_cache(ir_shapes *shapes, uint32_t writer, int32_t axis);

// The window of an attention operator that drops older positions from its cache, or zero.
int64_t tsw_extent_of_window(const tsw_ir *ir, uint32_t writer);

// The most positions that the graph's tables of positions have rows for. INT64_MAX if it has none.
int64_t tsw_extent_of_context(const tsw_ir *ir);

#endif
