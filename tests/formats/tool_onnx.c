// tool_onnx graph MODEL...: prints each model's graph as a line of JSON.
// tool_onnx stub MODEL OUT [aligned|last]: writes its stub, and prints the files that it needs.
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "formats/onnx/model.h"
#include "tenstow/file.h"
#include "tenstow/onnx.h"

static json_t *names(const tsw_graph *graph, tsw_ids values) {
    json_t *list = json_array();
    for (uint32_t i = 0; i < values.count; i++)
        json_array_append_new(
            list,
            json_string(values.ids[i] == TSW_NO_ID ? "" : graph->values[values.ids[i]].spec.name));
    return list;
}

static json_t *ints(const int64_t *values, int64_t count) {
    json_t *list = count < 0 || count > 8 ? json_null() : json_array();
    for (int64_t i = 0; i < count && count <= 8; i++)
        json_array_append_new(list, json_integer(values[i]));
    return list;
}

static json_t *describe(const tsw_onnx *onnx, uint32_t id, int depth) {
    const tsw_graph *graph = tsw_onnx_graph(onnx);
    const tsw_subgraph *body = &graph->subgraphs[id];
    json_t *nodes = json_array();
    for (uint32_t i = body->first_op; i < body->first_op + body->op_count; i++) {
        const tsw_op *op = &graph->ops[i];
        const ir_node *node = &onnx->ir.nodes.items[i];
        json_t *bodies = json_array(), *constants = json_array();
        int64_t few[8];
        for (uint32_t k = 0; k < op->subgraphs.count && depth < 8; k++)
            json_array_append_new(bodies, describe(onnx, op->subgraphs.ids[k], depth + 1));
        for (uint32_t k = 0; k < op->inputs.count; k++)
            json_array_append_new(
                constants, ints(few, tsw_ir_constant_ints(&onnx->ir, op->inputs.ids[k], few, 8)));
        json_t *axis = ints(few, tsw_ir_attribute_ints(&onnx->ir, i, "axis", few, 8));
        json_t *perm = ints(few, tsw_ir_attribute_ints(&onnx->ir, i, "perm", few, 8));
        json_array_append_new(
            nodes, json_pack("{ss ss sb so so so so so so so}", "type", op->type, "domain",
                             node->shown.domain, "call", node->shown.is_call, "inputs",
                             names(graph, op->inputs), "outputs", names(graph, op->outputs),
                             "outer", names(graph, node->shown.outer_reads), "bodies", bodies,
                             "constants", constants, "axis", axis, "perm", perm));
    }
    return json_pack("{so so so}", "inputs", names(graph, body->inputs), "outputs",
                     names(graph, body->outputs), "nodes", nodes);
}

static tsw_status write_stub(const tsw_onnx *onnx, char **argv, tsw_error *error) {
    tsw_onnx_stub_options options = {.aligned_only = argv[4] && !strcmp(argv[4], "aligned"),
                                     .last_logits = argv[4] && !strcmp(argv[4], "last")};
    tsw_onnx_stub *stub;
    TSW_TRY(tsw_onnx_stub_create(onnx, argv[2], &options, &stub, error));
    for (uint32_t i = 0; i < stub->file_count; i++) puts(stub->files[i]);
    tsw_status status = tsw_file_save(argv[3], stub->model.data, stub->model.size, error);
    tsw_onnx_stub_destroy(stub);
    return status;
}

int main(int argc, char **argv) {
    bool stub = argc > 3 && !strcmp(argv[1], "stub");
    for (int i = 2; i < (stub ? 3 : argc); i++) {
        tsw_file file = {0};
        tsw_onnx *onnx = NULL;
        tsw_error error;
        tsw_status status = tsw_file_open(&file, argv[i], NULL, &error);
        if (!status) status = tsw_onnx_read(file.data, file.size, NULL, &onnx, &error);
        if (!status && stub) status = write_stub(onnx, argv, &error);
        if (!status && !stub) {
            json_t *graph = describe(onnx, 0, 0);
            json_dumpf(graph, stdout, 0);
            json_decref(graph);
            puts("");
        }
        tsw_onnx_destroy(onnx);
        tsw_file_close(&file);
        if (status) return fprintf(stderr, "%s: %s\n", argv[i], error.message), 2;
    }
    return 0;
}
