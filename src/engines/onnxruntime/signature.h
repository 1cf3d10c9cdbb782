// A session's inputs and outputs, listed once for all of its engines.
#ifndef TENSTOW_ENGINES_ONNXRUNTIME_SIGNATURE_H
#define TENSTOW_ENGINES_ONNXRUNTIME_SIGNATURE_H

#include "base/names.h"
#include "engines/onnxruntime/library.h"
#include "tenstow/engine.h"

// It keeps nothing of the session.
typedef struct tsw_ort_signature {
    tsw_names names; // Their ids are the tensors' indices.
    tsw_engine_tensor *tensors;
    uint32_t count, first_output;
} tsw_ort_signature;

// Release it even after a failure.
tsw_status tsw_ort_signature_init(tsw_ort_signature *signature, const OrtApi *api,
                                  const OrtSession *session, const tsw_allocator *allocator,
                                  tsw_error *error);
void tsw_ort_signature_release(tsw_ort_signature *signature); // Accepts all zeros.

#endif
