#include "engines/onnxruntime_tables.h"

#include <sys/mman.h>

#include "base/arith.h"
#include "base/error.h"
#include "engines/sweeper.h"
#include "system/clock.h"
#include "tensor/dtype.h"

enum { TABLE_BYTES = 4 << 20 };

typedef enum use { UNUSED, LOOKED_UP, OTHER } use;

static void find_uses(const tsw_onnx *onnx, use *uses) {
    const tsw_graph *graph = tsw_onnx_graph(onnx);
    const tsw_subgraph *top = &graph->subgraphs[0];
    for (uint32_t op = 0; op < graph->op_count; op++) {
        tsw_ids inputs = graph->ops[op].inputs;
        bool looks_up = op - top->first_op < top->op_count && tsw_onnx_op_is(onnx, op, "Gather");
        for (uint32_t i = 0; i < inputs.count; i++)
            if (inputs.ids[i] != TSW_NO_ID && uses[inputs.ids[i]] != OTHER)
                uses[inputs.ids[i]] = looks_up && i == 0 ? LOOKED_UP : OTHER;
    }
}

// Reading one byte maps all of the page cache's folio around it, which can be 2 MiB, but never
// beyond the edge of a mapping. Advice that differs from piece to piece puts edges there.
static void cut_into_pieces(const tsw_file *file, size_t offset, size_t bytes) {
    enum { SMALLEST_PIECE = 64 << 10, MOST_PIECES = 1024 };
    size_t piece = (size_t)tsw_round_up(bytes / MOST_PIECES, SMALLEST_PIECE);
    for (size_t at = offset / piece * piece; at + piece <= offset + bytes; at += 2 * piece)
        madvise((char *)file->data + at, piece, MADV_RANDOM);
}

static tsw_status share(tsw_tables *self, const OrtApi *api, const OrtMemoryInfo *memory,
                        const tsw_ort_model *model, const tsw_value *table,
                        OrtSessionOptions *settings, tsw_error *error) {
    size_t offset = (size_t)((const char *)table->data - (const char *)model->file.data);
    tsw_tensor view = {.dtype = table->spec.dtype};
    if (offset >= model->file.size) return TSW_OK;
    if (!TSW_ORT_LOADS_MISALIGNED && offset % tsw_dtype_alignment(table->spec.dtype)) return TSW_OK;
    TSW_TRY(tsw_spec_shape(&table->spec, &view.shape, error));
    if (!self->file.data) TSW_TRY(tsw_file_open(&self->file, model->path, &self->allocator, error));
    if (self->file.size != model->file.size)
        return TSW_FAIL(error, TSW_ERR_IO, "the file changed while it was being read");
    if (!TSW_PUSH(&self->allocator, self->values, NULL)) return tsw_no_memory(error);
    OrtValue **value = &self->values.items[self->values.count - 1];
    cut_into_pieces(&self->file, offset, (size_t)table->data_bytes);
    view.storage = (tsw_span){(void *)self->file.data, offset, table->data_bytes};
    TSW_TRY(tsw_ort_wrap(api, memory, &view, value, error));
    return TSW_ORT(AddInitializer(settings, table->spec.name, *value));
}

tsw_status tsw_tables_share(tsw_tables *tables, const OrtApi *api, const OrtMemoryInfo *memory,
                            const tsw_ort_model *model, OrtSessionOptions *settings,
                            const tsw_allocator *allocator, tsw_error *error) {
    if (model->file.piped.data) return TSW_OK;
    const tsw_graph *graph = tsw_onnx_graph(model->onnx);
    tables->allocator = tsw_allocator_keep(allocator);
    use *uses = TSW_NEW(allocator, use, graph->value_count);
    if (!uses) return tsw_no_memory(error);
    find_uses(model->onnx, uses);
    tsw_status status = TSW_OK;
    for (uint32_t id = 0; status == TSW_OK && id < graph->value_count; id++) {
        const tsw_value *value = &graph->values[id];
        if (uses[id] == LOOKED_UP && value->data && value->data_bytes >= TABLE_BYTES &&
            value->spec.rank != TSW_ANY)
            status = share(tables, api, memory, model, value, settings, error);
    }
    tsw_free(allocator, uses);
    return status;
}

void tsw_tables_sweep(tsw_tables *tables) {
    const double interval_seconds = 0.02;
    if (!tables->values.count) return;
    double now = tsw_clock_seconds(CLOCK_MONOTONIC);
    if (now - tables->last_sweep < interval_seconds) return;
    tables->last_sweep = now;
    tsw_sweep_file(&tables->file);
}

void tsw_tables_release(tsw_tables *tables, const OrtApi *api) {
    for (size_t i = 0; i < tables->values.count; i++) api->ReleaseValue(tables->values.items[i]);
    tsw_free(&tables->allocator, tables->values.items);
    tsw_file_close(&tables->file);
}
