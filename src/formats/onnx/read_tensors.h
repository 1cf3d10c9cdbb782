// The part of the reader that fills a graph with tensors and attributes. Running out of memory
// marks the graph as failed, as in any edit.
#ifndef TENSTOW_FORMATS_ONNX_READ_TENSORS_H
#define TENSTOW_FORMATS_ONNX_READ_TENSORS_H

#include "formats/onnx/model.h"
#include "formats/onnx/schema.h"

// Adds a TensorProto as the initializer of `value`.
void tsw_onnx_read_initializer(tsw_onnx *onnx, uint32_t value, tsw_pb message);
// Makes `value` the constant that a SparseTensorProto gives, whose bytes no spec describes.
void tsw_onnx_read_sparse_value(tsw_onnx *onnx, uint32_t value, tsw_pb message);
// Adds the subgraph's `other_tensors`, from its source.
void tsw_onnx_read_other_tensors(tsw_onnx *onnx, uint32_t subgraph);
// Gives a node the attributes in its source, and the output of a Constant its contents. Each body
// becomes a subgraph that has only its source yet.
void tsw_onnx_read_attributes(tsw_onnx *onnx, uint32_t id);

#endif
