#include <stdio.h>
#include <unistd.h>

#include "formats/onnx/model.h"
#include "formats/onnx/schema.h"
#include "support/check.h"
#include "tenstow/file.h"
#include "tenstow/npy.h"
#include "tenstow/onnx.h"

static void put_value(tsw_bytes *out, uint32_t number, const char *name) {
    size_t opened[5] = {tsw_pb_open(out, number)};
    tsw_pb_put_text(out, VALUE_NAME, name);
    opened[1] = tsw_pb_open(out, VALUE_TYPE);
    opened[2] = tsw_pb_open(out, TYPE_TENSOR);
    tsw_pb_put_int(out, TENSOR_TYPE_DTYPE, TSW_F32);
    opened[3] = tsw_pb_open(out, TENSOR_TYPE_SHAPE);
    opened[4] = tsw_pb_open(out, SHAPE_DIM);
    tsw_pb_put_text(out, DIM_NAME, "no (expression");
    for (int i = 5; i-- > 0;) tsw_pb_close(out, opened[i]);
}

// One byte of weights in the model, one in another file, and a call with a body that reads `x`.
static void put_model(tsw_bytes *out, const char *file_name) {
    size_t graph = tsw_pb_open(out, MODEL_GRAPH);
    for (int external = 0; external < 2; external++) {
        size_t tensor = tsw_pb_open(out, GRAPH_INITIALIZER);
        tsw_pb_put_text(out, TENSOR_NAME, external ? "far" : "near");
        tsw_pb_put_int(out, TENSOR_DTYPE, TSW_U8);
        tsw_pb_put_text(out, TENSOR_RAW, "w");
        tsw_pb_put_int(out, TENSOR_LOCATION, (uint64_t)external);
        size_t entry = tsw_pb_open(out, TENSOR_EXTERNAL);
        tsw_pb_put_text(out, ENTRY_KEY, "location");
        tsw_pb_put_text(out, ENTRY_VALUE, file_name);
        tsw_pb_close(out, entry);
        tsw_pb_close(out, tensor);
    }
    size_t node = tsw_pb_open(out, GRAPH_NODE);
    tsw_pb_put_text(out, NODE_TYPE, "f");
    tsw_pb_put_text(out, NODE_NAME, "call");
    tsw_pb_put_text(out, NODE_OUTPUT, "y");
    size_t attribute = tsw_pb_open(out, NODE_ATTRIBUTE), body = tsw_pb_open(out, ATTRIBUTE_GRAPH);
    put_value(out, GRAPH_OUTPUT, "x");
    tsw_pb_close(out, body);
    tsw_pb_close(out, attribute);
    tsw_pb_close(out, node);
    put_value(out, GRAPH_INPUT, "x");
    put_value(out, GRAPH_OUTPUT, "y");
    tsw_pb_close(out, graph);
    size_t function = tsw_pb_open(out, MODEL_FUNCTION);
    tsw_pb_put_text(out, FUNCTION_NAME, "f");
    tsw_pb_close(out, function);
}

static tsw_status read_model(const tsw_allocator *allocator, void *path) {
    tsw_error error;
    tsw_file file;
    tsw_onnx *onnx;
    tsw_registry *registry;
    tsw_onnx_stub *stub;
    tsw_onnx_stub_options options = {.min_bytes = 1};
    assert_ok(tsw_file_open(&file, path, NULL, &error));
    assert_ok_retried(tsw_onnx_read(file.data, file.size, allocator, &onnx, &error));
    assert_ok_retried(tsw_onnx_registry(onnx, &registry, &error));
    assert_ok_retried(tsw_onnx_stub_create(onnx, path, &options, &stub, &error));
    assert_int_equal(onnx->ir.nodes.items[0].shown.outer_reads.count, 1);
    assert_string_equal(tsw_registry_symbol(registry, 0).name, "no (expression");
    assert_int_equal(stub->file_count, 1);
    tsw_onnx_stub_destroy(stub);
    tsw_registry_destroy(registry);
    tsw_onnx_destroy(onnx);
    tsw_file_close(&file);
    return TSW_OK;
}

TEST(any_allocation_of_a_model_may_fail) {
    char path[] = "/tmp/tenstow-onnx-XXXXXX";
    assert_int_equal(close(mkstemp(path)), 0);
    tsw_error error;
    tsw_bytes model = {0};
    put_model(&model, strrchr(path, '/') + 1);
    assert_ok(tsw_file_save(path, model.data, model.size, &error));
    fail_each_allocation(read_model, path);
    tsw_bytes_release(&model);
    assert_int_equal(remove(path), 0);
}

static tsw_status read_misaligned_array(const tsw_allocator *allocator, void *context) {
    (void)context;
    tsw_error error;
    _Alignas(float) char file[1 + TSW_NPY_HEADER_BYTES + sizeof(float)] = {0};
    assert_ok(tsw_npy_header(TSW_F32, &TSW_SHAPE(1), file + 1, &error));
    tsw_memory memory = tsw_memory_from_allocator(allocator, 0);
    tsw_tensor tensor;
    assert_ok_retried(tsw_npy_read(file + 1, sizeof file - 1, TSW_F32, &memory, &tensor, &error));
    assert_true(tensor.owned);
    tsw_tensor_release(&tensor);
    return TSW_OK;
}

TEST(the_copy_of_an_array_may_fail) { fail_each_allocation(read_misaligned_array, NULL); }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_allocation_of_a_model_may_fail),
        cmocka_unit_test(the_copy_of_an_array_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
