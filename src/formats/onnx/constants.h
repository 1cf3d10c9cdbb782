// Every tensor that a model stores, for a caller that decides where weights live.
//
//     onnx_constant c;
//     for (uint32_t id = 0; id < tsw_onnx_constant_count(onnx); id++) {
//         if (!tsw_onnx_get_constant(onnx, id, &c) || c.freedom != ONNX_ANYWHERE) continue;
//         ir_storage stored = {IR_EXTERNAL, .location = "weights", .offset = store(&c)};
//         tsw_ir_relocate(&onnx->ir, id, stored);
//     }
//     TSW_TRY(tsw_onnx_write(onnx, &bytes, error));
//
// An id is that of a tensor in the model's graph; tsw_ir_relocate and tsw_ir_hoist are in
// graph/edit/edit.h. A hoisted constant gets a new last id, so such a loop meets it again.
#ifndef TENSTOW_FORMATS_ONNX_CONSTANTS_H
#define TENSTOW_FORMATS_ONNX_CONSTANTS_H

#include "formats/onnx/model.h"

// The location of every weight in a graph that an engine is given to load. Such a file exists, and
// an engine that read it by mistake would fail.
#define TSW_NOWHERE "dev/null"
// In a body, ONNX's checker wants a regular file as well. This one's length is zero.
#define TSW_NOWHERE_IN_A_BODY "proc/version"

typedef enum onnx_home {
    ONNX_IN_MODEL,  // Raw and little-endian, at `offset` of the bytes that the model was read from.
    ONNX_IN_MEMORY, // At `data`, where an edit put it.
    ONNX_IN_FILE,   // At `offset` of `location`, which tsw_onnx_folder_find must check.
    ONNX_ENCODED,   // In the model, but not as plain bytes. It can only stay there.
} onnx_home;

// Where ONNX Runtime can take a tensor from.
typedef enum onnx_freedom {
    ONNX_ANYWHERE,
    // It is read while the model loads, as the sizes of a Split are, or without the model's folder,
    // as the tensors of functions, sparse tensors and other nodes' attributes are.
    ONNX_INLINE_ONLY,
    // Another has its name, and ONNX Runtime picks between them by how they are stored. It may move
    // from one file to another, but not into or out of the model.
    ONNX_AS_IT_IS,
} onnx_freedom;

// Its pointers last as long as the model.
typedef struct onnx_constant {
    tsw_spec spec;  // The name may be "". The rank is TSW_ANY above TSW_MAX_RANK.
    uint64_t bytes; // What its type and shape call for. Zero if that is unknown.
    onnx_freedom freedom;
    bool in_main_graph;
    bool can_hoist; // It is in a body, and can become an initializer of the main graph.
    onnx_home home;
    const void *data; // For ONNX_IN_MODEL too.
    const char *location;
    uint64_t offset;
    uint64_t claimed_bytes; // The length that the model gives for external data, or zero.
    // Its bytes are `rows` runs of `row_bytes` that start `stride_bytes` apart. There is one run,
    // unless a pass has cut it out of a larger tensor.
    uint64_t rows, row_bytes, stride_bytes;
} onnx_constant;

// Edits add ids at the end, and never reuse one.
uint32_t tsw_onnx_constant_count(const tsw_onnx *onnx);
// False if an edit has removed it. `freedom` is as of when the graph was last settled.
bool tsw_onnx_get_constant(const tsw_onnx *onnx, uint32_t id, onnx_constant *out_constant);

#endif
