#include "inspect.h"
#include "tenstow/onnx.h"
#include "tenstow/units.h"

static int list(const tsw_onnx *onnx, const tsw_registry *registry, bool json) {
    const tsw_onnx_info *info = tsw_onnx_get_info(onnx);
    uint32_t nodes = tsw_onnx_graph(onnx)->op_count;
    if (json)
        return cli_list_registry(
            registry, true,
            json_pack("{s:o, s:I, s:I, s:I, s:I, s:I}", "producer", cli_json_text(info->producer),
                      "ir_version", (json_int_t)info->ir_version, "opset", (json_int_t)info->opset,
                      "nodes", (json_int_t)nodes, "weight_bytes", (json_int_t)info->weight_bytes,
                      "external_bytes", (json_int_t)info->external_bytes));
    int status = cli_list_registry(registry, false, NULL);
    if (*info->producer) cli_row("Producer", "%s", info->producer);
    cli_row("Opset", "%lld", (long long)info->opset);
    cli_row("Nodes", "%s", tsw_count_label(nodes).text);
    cli_row_bytes("Weights", info->weight_bytes);
    if (info->external_bytes) cli_row_bytes("In other files", info->external_bytes);
    return status;
}

int cli_inspect_onnx(const char *path, const tsw_file *file, bool json) {
    tsw_onnx *onnx;
    tsw_registry *registry = NULL;
    tsw_error error;
    int status = tsw_onnx_read(file->data, file->size, NULL, &onnx, &error) ||
                         tsw_onnx_registry(onnx, &registry, &error)
                     ? cli_fail("%s: %s", path, error.message)
                     : list(onnx, registry, json);
    tsw_registry_destroy(registry);
    tsw_onnx_destroy(onnx);
    return status;
}
