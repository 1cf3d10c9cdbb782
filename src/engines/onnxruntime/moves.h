// The moves of a tiled graph, as custom operators.
#ifndef TENSTOW_ENGINES_ONNXRUNTIME_MOVES_H
#define TENSTOW_ENGINES_ONNXRUNTIME_MOVES_H

#include "engines/onnxruntime/library.h"
#include "rewrite/tiles/moves.h"

typedef struct tsw_ort_move_type {
    OrtCustomOp op;
    const char *name;
    const OrtApi *api;
    const tsw_mover *mover;
    tsw_status (*run)(const tsw_mover *mover, tsw_move_call *call, tsw_error *error);
} tsw_ort_move_type;

// Start from all zero. It must not move, and must outlive the session.
typedef struct tsw_ort_moves {
    tsw_ort_move_type types[3];
} tsw_ort_moves;

tsw_status tsw_ort_moves_add(tsw_ort_moves *moves, const OrtApi *api, const tsw_mover *mover,
                             OrtCustomOpDomain *domain, tsw_error *error);

#endif
