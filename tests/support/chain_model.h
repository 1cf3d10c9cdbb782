// A small ONNX model in a temporary file, for tests in C.
#ifndef TENSTOW_TESTS_CHAIN_MODEL_H
#define TENSTOW_TESTS_CHAIN_MODEL_H

#include <stdio.h>
#include <unistd.h>

#include "formats/onnx/schema.h"
#include "support/check.h"

typedef struct chain_model {
    char path[32];
} chain_model;

static inline void chain_put_value(tsw_bytes *out, uint32_t field, const char *name) {
    size_t value = tsw_pb_open(out, field);
    tsw_pb_put_text(out, VALUE_NAME, name);
    size_t type = tsw_pb_open(out, VALUE_TYPE), tensor = tsw_pb_open(out, TYPE_TENSOR);
    tsw_pb_put_int(out, TENSOR_TYPE_DTYPE, TSW_F32);
    size_t shape = tsw_pb_open(out, TENSOR_TYPE_SHAPE), rows = tsw_pb_open(out, SHAPE_DIM);
    tsw_pb_put_text(out, DIM_NAME, "batch");
    tsw_pb_close(out, rows);
    size_t columns = tsw_pb_open(out, SHAPE_DIM);
    tsw_pb_put_int(out, DIM_EXTENT, 4);
    size_t opened[] = {columns, shape, tensor, type, value};
    for (int i = 0; i < 5; i++) tsw_pb_close(out, opened[i]);
}

// Takes "x" and gives "y", both float32 [batch,4], with y = (additions + 1) x. Unlink it after use.
static inline chain_model chain_model_save(int additions) {
    tsw_bytes out = {0};
    tsw_pb_put_int(&out, MODEL_IR_VERSION, 8);
    size_t opset = tsw_pb_open(&out, MODEL_OPSET);
    tsw_pb_put_int(&out, OPSET_VERSION, 17);
    tsw_pb_close(&out, opset);
    size_t graph = tsw_pb_open(&out, MODEL_GRAPH);
    char sum[16] = "x";
    for (int i = 1; i <= additions; i++) {
        size_t node = tsw_pb_open(&out, GRAPH_NODE);
        tsw_pb_put_text(&out, NODE_TYPE, "Add");
        tsw_pb_put_text(&out, NODE_INPUT, sum);
        tsw_pb_put_text(&out, NODE_INPUT, "x");
        (void)snprintf(sum, sizeof sum, "s%d", i);
        tsw_pb_put_text(&out, NODE_OUTPUT, i == additions ? "y" : sum);
        tsw_pb_close(&out, node);
    }
    chain_put_value(&out, GRAPH_INPUT, "x");
    chain_put_value(&out, GRAPH_OUTPUT, "y");
    tsw_pb_close(&out, graph);

    chain_model model = {"/tmp/tenstow-XXXXXX"};
    int file = mkstemp(model.path);
    assert_true(file >= 0 && write(file, out.data, out.size) == (ssize_t)out.size);
    close(file);
    tsw_bytes_release(&out);
    return model;
}

#endif
