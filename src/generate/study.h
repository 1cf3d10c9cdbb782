// Whether a decoder's graph could give a long prompt other results in chunks than whole.
#ifndef TENSTOW_GENERATE_STUDY_H
#define TENSTOW_GENERATE_STUDY_H

#include "tenstow/onnx.h"

typedef struct tsw_objection {
    char text[200]; // Empty if there is none.
} tsw_objection;

// Looks for the reasons that a short trial would not show. `registry` has the state's pairs.
tsw_status tsw_chunks_study(const tsw_onnx *onnx, const tsw_registry *registry,
                            const tsw_allocator *allocator, tsw_objection *out_objection,
                            tsw_error *error);

#endif
