#include "formats/onnx/constants.h"

#include "formats/onnx/schema.h"
#include "graph/edit/edit.h"

uint32_t tsw_onnx_constant_count(const tsw_onnx *onnx) { return (uint32_t)onnx->ir.tensors.count; }

static onnx_freedom freedom_of(const tsw_ir *ir, const ir_tensor *tensor) {
    if (tensor->value == TSW_NO_ID) return ONNX_INLINE_ONLY;
    const ir_value *value = &ir->value_details.items[tensor->value];
    if (value->ambiguous) return ONNX_AS_IT_IS;
    return value->read_at_load || value->removed || tsw_ir_root(ir, tensor->subgraph)
               ? ONNX_INLINE_ONLY
               : ONNX_ANYWHERE;
}

static void find_home(const tsw_onnx *onnx, const ir_storage *storage, onnx_constant *constant) {
    uintptr_t offset = (uintptr_t)storage->data - (uintptr_t)onnx->message.at;
    if (storage->place == IR_ENCODED) {
        constant->home = ONNX_ENCODED;
    } else if (storage->place == IR_EXTERNAL) {
        constant->home = ONNX_IN_FILE;
        constant->location = storage->location;
        constant->offset = storage->offset;
        constant->claimed_bytes = storage->length;
    } else {
        bool in_model = offset <= tsw_pb_size(onnx->message);
        constant->home = in_model ? ONNX_IN_MODEL : ONNX_IN_MEMORY;
        constant->data = storage->data;
        constant->offset = in_model ? offset : 0;
    }
    constant->rows = storage->row_bytes ? constant->bytes / storage->row_bytes : 1;
    constant->row_bytes = storage->row_bytes ? storage->row_bytes : constant->bytes;
    constant->stride_bytes = storage->row_bytes ? storage->stride_bytes : constant->bytes;
}

bool tsw_onnx_get_constant(const tsw_onnx *onnx, uint32_t id, onnx_constant *out_constant) {
    const tsw_ir *ir = &onnx->ir;
    const ir_tensor *tensor = &ir->tensors.items[id];
    if (tensor->removed) return false;
    tsw_spec named =
        tensor->value == TSW_NO_ID ? (tsw_spec){.name = ""} : ir->values.items[tensor->value].spec;
    *out_constant = (onnx_constant){
        .spec = tensor->source.at ? tsw_onnx_parse_tensor(tensor->source).spec : named,
        .bytes = tensor->bytes,
        .freedom = freedom_of(ir, tensor),
        .in_main_graph = tensor->subgraph == 0,
        .can_hoist = tsw_ir_can_hoist(ir, id),
    };
    out_constant->spec.name = named.name;
    out_constant->spec.io = TSW_INTERNAL;
    find_home(onnx, &tensor->storage, out_constant);
    return true;
}
