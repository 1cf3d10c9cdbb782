// A loaded model: ONNX Runtime's session, with our allocator.
#ifndef TENSTOW_ENGINES_ONNXRUNTIME_PROGRAM_H
#define TENSTOW_ENGINES_ONNXRUNTIME_PROGRAM_H

#include "engines/onnxruntime/engine.h"
#include "engines/onnxruntime/provider.h"
#include "engines/onnxruntime/step.h"

// `library` and `environment` outlive the program.
tsw_status tsw_ort_program_load(const tsw_ort_library *library, OrtEnv *environment,
                                const tsw_load_request *request, tsw_program **out_program,
                                tsw_error *error);

#endif
