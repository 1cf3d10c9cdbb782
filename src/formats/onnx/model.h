// The inside of a tsw_onnx, and its writer.
//
// Whoever has read a model and not yet shared it may edit `ir`. Once that is settled, the public
// questions answer for the edited graph. Only `info` goes on describing the file.
#ifndef TENSTOW_FORMATS_ONNX_MODEL_H
#define TENSTOW_FORMATS_ONNX_MODEL_H

#include "graph/edit/ir.h"
#include "tenstow/onnx_reader.h"

struct tsw_onnx {
    tsw_ir ir;        // Holds the allocator.
    ir_bytes message; // The whole model, borrowed.
    tsw_onnx_info info;
};

// Appends the model, as its graph now stands, to `out`. The graph need not be settled. Nodes keep
// the order of the file, and whatever the graph does not model is copied from `message`. Only the
// training information is left out, since it names tensors that edits move.
//
// A tensor is written inline or as external data, as its storage says. Locations are not checked:
// see folder.h. Fails above 2 GiB, and for a strided view of external data.
tsw_status tsw_onnx_write(const tsw_onnx *onnx, tsw_bytes *out, tsw_error *error);

#endif
