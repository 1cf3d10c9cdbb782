// The skim, the edits, the passes and the writer. Whatever they make of a model must read again.
#include <string.h>

#include "formats/onnx/constants.h"
#include "formats/onnx/skim.h"
#include "fuzz.h"
#include "graph/edit/edit.h"
#include "rewrite/passes.h"

static tsw_status read_at(void *context, uint64_t offset, void *out, size_t size,
                          tsw_error *error) {
    (void)error;
    const ir_bytes *file = context;
    FUZZ_CHECK(offset + size <= (uint64_t)(file->end - file->at));
    memcpy(out, file->at + offset, size);
    return TSW_OK;
}

static void check_round_trip(const tsw_onnx *onnx) {
    tsw_bytes first = {0}, second = {0};
    tsw_onnx *again;
    FUZZ_CHECK(!tsw_onnx_write(onnx, &first, NULL));
    FUZZ_CHECK(!tsw_onnx_read(first.data, first.size, NULL, &again, NULL));
    FUZZ_CHECK(again->ir.view.op_count == onnx->ir.view.op_count);
    FUZZ_CHECK(!tsw_onnx_write(again, &second, NULL));
    FUZZ_CHECK(first.size == second.size && !memcmp(first.data, second.data, first.size));
    tsw_onnx_destroy(again);
    tsw_bytes_release(&first);
    tsw_bytes_release(&second);
}

// Gives every constant that may leave the model a place outside it.
static void move_out(tsw_onnx *onnx) {
    onnx_constant constant;
    for (uint32_t id = 0; id < tsw_onnx_constant_count(onnx); id++)
        if (tsw_onnx_get_constant(onnx, id, &constant) && constant.home != ONNX_ENCODED &&
            (constant.freedom == ONNX_ANYWHERE || constant.home == ONNX_IN_FILE))
            tsw_ir_relocate(&onnx->ir, id, (ir_storage){IR_EXTERNAL, .location = "weights"});
}

static void check_skim(const uint8_t *data, size_t size, tsw_status expected) {
    ir_bytes file = {data, data + size};
    onnx_source source = {read_at, &file};
    void *image = calloc(size + 1, 1);
    tsw_onnx *models[2];
    FUZZ_CHECK(image && !tsw_onnx_skim(source, image, size, 0, NULL, NULL));
    FUZZ_CHECK(!tsw_onnx_read(image, size, NULL, &models[0], NULL) == !expected);
    if (!expected) {
        FUZZ_CHECK(!tsw_onnx_skim_finish(source, image, models[0], 0, NULL));
        FUZZ_CHECK(!tsw_onnx_read(data, size, NULL, &models[1], NULL));
        tsw_bytes written[2] = {0};
        for (int i = 0; i < 2; i++) {
            move_out(models[i]);
            FUZZ_CHECK(!tsw_onnx_write(models[i], &written[i], NULL));
            tsw_onnx_destroy(models[i]);
        }
        FUZZ_CHECK(written[0].size == written[1].size &&
                   !memcmp(written[0].data, written[1].data, written[0].size));
        for (int i = 0; i < 2; i++) tsw_bytes_release(&written[i]);
    }
    free(image);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tsw_onnx *onnx;
    tsw_status status = tsw_onnx_read(data, size, NULL, &onnx, NULL);
    if (size) check_skim(data, size, status);
    if (status) return 0;
    tsw_ir *ir = &onnx->ir;
    check_round_trip(onnx);
    FUZZ_CHECK(!tsw_rewrite_last_logits(ir, "logits", NULL, NULL));
    FUZZ_CHECK(!tsw_rewrite_cut_columns(ir, (column_limits){.piece_bytes = 1}, NULL, NULL));
    for (uint32_t id = 0; id < ir->tensors.count; id++)
        if (tsw_ir_can_hoist(ir, id)) tsw_ir_hoist(ir, id);
    FUZZ_CHECK(!tsw_ir_settle(ir, NULL));
    // A piece in the model is copied from its view, and one in a file gets a place of its own.
    for (uint32_t id = 0; id < ir->tensors.count; id++)
        if (!ir->tensors.items[id].removed && ir->tensors.items[id].storage.place == IR_EXTERNAL)
            tsw_ir_relocate(ir, id, (ir_storage){IR_EXTERNAL, .location = "weights"});
    check_round_trip(onnx);
    // Declarations that an edit has touched are written from the graph, and not copied.
    for (uint32_t id = 0; id < ir->values.count; id++) {
        tsw_spec spec = ir->values.items[id].spec;
        if (spec.dtype && ir->values.items[id].kind != TSW_VALUE_CONSTANT &&
            !ir->value_details.items[id].removed)
            tsw_ir_set_type(ir, id, &spec);
    }
    for (uint32_t id = 0; id < ir->values.count; id++) tsw_ir_remove_if_dead(ir, id);
    FUZZ_CHECK(!tsw_ir_settle(ir, NULL));
    check_round_trip(onnx);
    tsw_onnx_destroy(onnx);
    return 0;
}
