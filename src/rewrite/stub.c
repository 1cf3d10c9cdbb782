// Makes the copy of a model that points at its weights.
//
// The caller's model is shared, so the edits go to a second reading of its bytes. An engine
// resolves the copy's locations from the root folder, so none may pass through unchecked: every
// external tensor is copied in, or gets the location that we resolved.
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/onnx/folder.h"
#include "graph/edit/edit.h"
#include "rewrite/passes.h"
#include "tenstow/onnx.h"

typedef struct whole_stub {
    tsw_onnx_stub shown;
    tsw_names files;
} whole_stub;

typedef struct stub_maker {
    tsw_onnx *onnx;
    tsw_onnx_stub_options options;
    whole_stub *stub;
    onnx_folder folder;
    uint64_t copied_bytes;
    tsw_error *error;
} stub_maker;

static tsw_status point_at(stub_maker *m, uint32_t id, const char *path, uint64_t offset) {
    if (tsw_names_intern(&m->stub->files, path, strlen(path)) == TSW_NO_ID)
        return tsw_no_memory(m->error);
    tsw_ir_relocate(&m->onnx->ir, id,
                    (ir_storage){IR_EXTERNAL, .location = path + 1, .offset = offset});
    return TSW_OK;
}

static tsw_status copy_in(stub_maker *m, uint32_t id, const char *path,
                          const onnx_constant *constant) {
    if ((m->copied_bytes += constant->bytes) > INT32_MAX)
        return TSW_FAIL(m->error, TSW_ERR_LIMIT, "more than 2 GiB would be copied into the model");
    size_t size = (size_t)constant->bytes;
    void *bytes = tsw_ir_alloc(&m->onnx->ir, size, 1);
    if (!bytes) return tsw_no_memory(m->error);
    FILE *file = fopen(path, "rbe");
    if (!file) return TSW_FAIL(m->error, TSW_ERR_IO, "%s: %s", path, strerror(errno));
    bool whole =
        !fseeko(file, (off_t)constant->offset, SEEK_SET) && fread(bytes, 1, size, file) == size;
    (void)fclose(file);
    if (!whole) return TSW_FAIL(m->error, TSW_ERR_IO, "%s: the file has just changed", path);
    tsw_ir_relocate(&m->onnx->ir, id, (ir_storage){IR_MEMORY, .data = bytes});
    return TSW_OK;
}

static tsw_status place_constant(stub_maker *m, uint32_t id) {
    onnx_constant constant;
    if (!tsw_onnx_get_constant(m->onnx, id, &constant)) return TSW_OK;
    bool copied = constant.freedom == ONNX_INLINE_ONLY ||
                  (m->options.inline_nested && !constant.in_main_graph);
    if (constant.home == ONNX_IN_FILE) {
        const char *path;
        TSW_TRY(tsw_onnx_folder_find(&m->folder, &constant, &path, m->error));
        return copied ? copy_in(m, id, path, &constant) : point_at(m, id, path, constant.offset);
    }
    uint32_t width = TSW_MAX(tsw_dtype_bits(constant.spec.dtype) / 8, 1);
    bool stays = constant.home == ONNX_IN_MODEL && constant.freedom == ONNX_ANYWHERE && !copied &&
                 m->folder.model[0] && constant.bytes >= m->options.min_bytes &&
                 !(m->options.aligned_only && constant.offset % width);
    return stays ? point_at(m, id, m->folder.model, constant.offset) : TSW_OK;
}

static tsw_status make_stub(stub_maker *m) {
    if (m->options.last_logits)
        TSW_TRY(tsw_rewrite_last_logits(&m->onnx->ir, TSW_ONNX_LOGITS, NULL, m->error));
    for (uint32_t id = 0; id < tsw_onnx_constant_count(m->onnx); id++)
        TSW_TRY(place_constant(m, id));
    m->stub->shown.files = m->stub->files.texts.items;
    m->stub->shown.file_count = (uint32_t)m->stub->files.texts.count;
    return tsw_onnx_write(m->onnx, &m->stub->shown.model, m->error);
}

#undef tsw_onnx_stub_create
tsw_status tsw_onnx_stub_create(const tsw_onnx *onnx, const char *path,
                                const tsw_onnx_stub_options *options, tsw_onnx_stub **out_stub,
                                tsw_error *error) {
    *out_stub = NULL;
    const tsw_allocator *allocator = &onnx->ir.region.allocator;
    size_t size = (size_t)(onnx->message.end - onnx->message.at);
    stub_maker m = {.error = error};
    TSW_TRY(TSW_OPTIONS_READ(&m.options, inline_nested, options, error));
    if (!m.options.min_bytes) m.options.min_bytes = 16 << 10;
    TSW_TRY(tsw_onnx_folder_open(&m.folder, path, size, allocator, error));
    m.stub = TSW_NEW(allocator, whole_stub, 1);
    if (m.stub) m.stub->shown.model.allocator = m.stub->files.region.allocator = *allocator;

    tsw_status status = m.stub ? tsw_onnx_read(onnx->message.at, size, allocator, &m.onnx, error)
                               : tsw_no_memory(error);
    if (!status) status = make_stub(&m);
    tsw_onnx_destroy(m.onnx);
    tsw_onnx_folder_close(&m.folder);
    if (status)
        tsw_onnx_stub_destroy((tsw_onnx_stub *)m.stub);
    else
        *out_stub = &m.stub->shown;
    return status;
}

void tsw_onnx_stub_destroy(tsw_onnx_stub *stub) {
    if (!stub) return;
    whole_stub *whole = (whole_stub *)stub;
    tsw_allocator allocator = stub->model.allocator;
    tsw_bytes_release(&stub->model);
    tsw_names_release(&whole->files);
    tsw_free(&allocator, whole);
}
