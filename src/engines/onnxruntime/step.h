// The step operator of loader.h, as a custom operator whose output shares its input's bytes.
#ifndef TENSTOW_ENGINES_ONNXRUNTIME_STEP_H
#define TENSTOW_ENGINES_ONNXRUNTIME_STEP_H

#include "engines/onnxruntime/library.h"
#include "tenstow/loader.h"

// Start from all zero. It must not move, and must outlive the session.
typedef struct tsw_ort_steps {
    OrtCustomOp op;
    const OrtApi *api;
    void (*on_step)(void *context, int64_t index, const tsw_tensor *value);
    void *context;
    bool only_watches;
} tsw_ort_steps;

// All but the name and the kernel of an operator of any type, whose output has its input's bytes.
// Its kernel comes from malloc.
OrtCustomOp tsw_ort_aliasing_operator(void);

tsw_status tsw_ort_steps_add(tsw_ort_steps *steps, const OrtApi *api,
                             const tsw_load_request *request, OrtCustomOpDomain *domain,
                             tsw_error *error);

#endif
