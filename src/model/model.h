// The inside of a model.
#ifndef TENSTOW_MODEL_MODEL_H
#define TENSTOW_MODEL_MODEL_H

#include <stdatomic.h>

#include "model/companions.h"
#include "model/pairs.h"
#include "model/tiler.h"
#include "tenstow/model.h"
#include "weights/load.h"

struct tsw_model {
    tsw_allocator allocator;
    atomic_uint users; // Its owner and its contexts.
    uint32_t threads;  // Never zero.
    tsw_registry *registry;
    uint32_t *output_ids;
    uint32_t output_count;
    tsw_pairs pairs;
    tsw_loaded *loaded;
    tsw_tiler *tiler; // NULL with state, or with another engine than ONNX Runtime.
    tsw_companions companions;
};

tsw_model *tsw_model_retain(tsw_model *model); // tsw_model_destroy gives the count back.

#endif
