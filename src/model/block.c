#include "model/block.h"

#include "base/bytes.h"
#include "base/error.h"
#include "formats/onnx/protobuf.h"
#include "formats/onnx/schema.h"
#include "graph/edit/operators.h"

enum { CHANNELS = 64, PIXELS = 2, IR_VERSION = 7, ONNX_FLOAT = 1 };

static void put_floats(tsw_bytes *out, uint32_t field, const char *name) {
    size_t value = tsw_pb_open(out, field);
    tsw_pb_put_text(out, VALUE_NAME, name);
    size_t type = tsw_pb_open(out, VALUE_TYPE), tensor = tsw_pb_open(out, TYPE_TENSOR);
    tsw_pb_put_int(out, TENSOR_TYPE_DTYPE, ONNX_FLOAT);
    tsw_pb_close(out, tensor);
    tsw_pb_close(out, type);
    tsw_pb_close(out, value);
}

// A model that takes its input for blocked, and gives it plain.
static void write_model(tsw_bytes *out) {
    const ir_operator *op = tsw_operator_get(OP_nchwc_ReorderOutput);
    tsw_pb_put_int(out, MODEL_IR_VERSION, IR_VERSION);
    size_t opset = tsw_pb_open(out, MODEL_OPSET);
    tsw_pb_put_text(out, OPSET_DOMAIN, op->domain);
    tsw_pb_put_int(out, OPSET_VERSION, 1);
    tsw_pb_close(out, opset);
    size_t graph = tsw_pb_open(out, MODEL_GRAPH), node = tsw_pb_open(out, GRAPH_NODE);
    tsw_pb_put_text(out, NODE_INPUT, "blocked");
    tsw_pb_put_text(out, NODE_OUTPUT, "plain");
    tsw_pb_put_text(out, NODE_TYPE, op->type);
    tsw_pb_put_text(out, NODE_DOMAIN, op->domain);
    size_t attribute = tsw_pb_open(out, NODE_ATTRIBUTE);
    tsw_pb_put_text(out, ATTRIBUTE_NAME, "channels");
    tsw_pb_put_int(out, ATTRIBUTE_INT, CHANNELS);
    tsw_pb_put_int(out, ATTRIBUTE_TYPE, ONNX_KIND_INT);
    tsw_pb_close(out, attribute);
    tsw_pb_close(out, node);
    put_floats(out, GRAPH_INPUT, "blocked");
    put_floats(out, GRAPH_OUTPUT, "plain");
    tsw_pb_close(out, graph);
}

// With each element its own position, the second pixel of the first channel tells.
static tsw_status ask(tsw_engine *engine, uint32_t *out_channels, tsw_error *error) {
    float positions[CHANNELS * PIXELS], plain[CHANNELS * PIXELS];
    for (int i = 0; i < CHANNELS * PIXELS; i++) positions[i] = (float)i;
    for (uint32_t index = 0; index < 2; index++) {
        tsw_span storage = {index ? plain : positions, 0, sizeof plain};
        TSW_TRY(engine->ops->set_address(engine, index, &storage, error));
        TSW_TRY(engine->ops->set_shape(engine, index, &TSW_SHAPE(1, CHANNELS, 1, PIXELS), error));
    }
    TSW_TRY(engine->ops->run(engine, error));
    *out_channels = (uint32_t)plain[1];
    return TSW_OK;
}

tsw_status tsw_find_channel_block(const tsw_loaded *loaded, uint32_t *out_channels,
                                  tsw_error *error) {
    tsw_bytes model = {.allocator = loaded->allocator};
    write_model(&model);
    tsw_load_request request = {.model = model.data,
                                .model_bytes = model.size,
                                .optimized = true,
                                .threads = 1,
                                .allocator = &loaded->allocator,
                                .weight_heap = tsw_pool_allocator(loaded->pool),
                                .heap = tsw_pool_allocator(loaded->pool)};
    tsw_program *program = NULL;
    tsw_engine *engine = NULL;
    tsw_status status = tsw_bytes_status(&model, error);
    if (!status) status = loaded->loader->ops->load(loaded->loader, &request, &program, error);
    if (!status) status = program->ops->create_engine(program, &engine, error);
    if (!status) status = ask(engine, out_channels, error);
    if (engine) engine->ops->destroy(engine);
    if (program) program->ops->destroy(program);
    tsw_bytes_release(&model);
    return status;
}
