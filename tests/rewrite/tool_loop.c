// tool_loop MODEL OUT: by edits alone, runs the two nodes that make "y" on one row of "x" at a time
// in a Scan, and adds an output "z" whose nodes have an attribute of each other kind.
#include <stdio.h>

#include "base/error.h"
#include "formats/onnx/model.h"
#include "graph/edit/edit.h"
#include "tenstow/file.h"

static void scan_rows(tsw_ir *ir) {
    uint32_t x = tsw_ir_find_value(ir, "x"), y = tsw_ir_find_value(ir, "y");
    uint32_t last = tsw_ir_producer(ir, y), inner = tsw_ir_input(ir, last, 0);
    uint32_t first = tsw_ir_producer(ir, inner), body = tsw_ir_add_subgraph(ir);
    uint32_t row = tsw_ir_add_value(ir, body, "x"), result = tsw_ir_add_value(ir, body, "y");
    tsw_ir_set_type(ir, row, &(tsw_spec){.dtype = TSW_F32, .rank = 1, .dims = {{.extent = 4}}});
    tsw_ir_set_type(ir, result, &(tsw_spec){.dtype = TSW_F32, .rank = TSW_ANY});
    tsw_ir_move_node(ir, first, body, TSW_NO_ID);
    tsw_ir_replace_reads(ir, x, row);
    tsw_ir_add_node_like(ir, body, TSW_NO_ID, last, TSW_IDS(inner), TSW_IDS(result));
    tsw_ir_remove_node(ir, last);
    tsw_ir_set_ends(ir, body, TSW_INPUT, TSW_IDS(row));
    tsw_ir_set_ends(ir, body, TSW_OUTPUT, TSW_IDS(result));
    uint32_t scan = tsw_ir_add_node(ir, 0, TSW_NO_ID, OP_Scan, TSW_IDS(x), TSW_IDS(y));
    tsw_ir_set_int(ir, scan, "num_scan_inputs", 1);
    tsw_ir_set_attribute(ir, scan, (ir_attribute){"body", IR_GRAPH, .bodies = {body, 1}});
}

static uint32_t append(tsw_ir *ir, ir_opcode code, tsw_ids inputs, ir_attribute attribute) {
    uint32_t output = tsw_ir_add_value(ir, 0, "step");
    tsw_ir_set_attribute(ir, tsw_ir_add_node(ir, 0, TSW_NO_ID, code, inputs, TSW_IDS(output)),
                         attribute);
    return output;
}

// z = transpose(LeakyRelu(Gelu(y, "tanh"), 0.25)) + 1.5 + [3]
static void add_output(tsw_ir *ir) {
    static const float slope = 0.25f, half = 1.5f, three = 3;
    static const int64_t order[] = {1, 0};
    uint32_t y = tsw_ir_find_value(ir, "y"), z = tsw_ir_add_value(ir, 0, "z");
    uint32_t at = append(ir, OP_Gelu, TSW_IDS(y),
                         (ir_attribute){"approximate", IR_STRING, 4, .items = "tanh"});
    at = append(ir, OP_LeakyRelu, TSW_IDS(at),
                (ir_attribute){"alpha", IR_FLOAT, 1, .items = &slope});
    at = append(ir, OP_Transpose, TSW_IDS(at), (ir_attribute){"perm", IR_INTS, 2, .items = order});
    uint32_t a = tsw_ir_add_constant(ir, 0, "half", TSW_F32, (tsw_shape){0},
                                     (ir_storage){IR_MEMORY, .data = &half});
    uint32_t b = append(ir, OP_Constant, (tsw_ids){0},
                        (ir_attribute){"value_floats", IR_FLOATS, 1, .items = &three});
    tsw_ir_add_node(ir, 0, TSW_NO_ID, OP_Sum, TSW_IDS(at, a, b), TSW_IDS(z));
    tsw_spec spec = {.dtype = TSW_F32, .rank = 2, .dims = {{.extent = 4}, {.expression = "n"}}};
    tsw_ir_set_type(ir, z, &spec);
    tsw_ir_set_ends(ir, 0, TSW_OUTPUT, TSW_IDS(y, z));
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    tsw_error error;
    tsw_file file = {0};
    tsw_onnx *onnx = NULL;
    tsw_bytes written = {0};
    tsw_status status = tsw_file_open(&file, argv[1], NULL, &error);
    if (!status) status = tsw_onnx_read(file.data, file.size, NULL, &onnx, &error);
    if (!status) {
        scan_rows(&onnx->ir);
        add_output(&onnx->ir);
        status = tsw_ir_settle(&onnx->ir, &error);
    }
    if (!status) status = tsw_onnx_write(onnx, &written, &error);
    if (!status) status = tsw_file_save(argv[2], written.data, written.size, &error);
    tsw_bytes_release(&written);
    tsw_onnx_destroy(onnx);
    tsw_file_close(&file);
    return status ? fprintf(stderr, "%s\n", error.message), 2 : 0;
}
