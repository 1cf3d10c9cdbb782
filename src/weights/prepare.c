// The weights are first copied into the entry, so that the engine never sees the user's files, and
// sees each weight aligned. It then writes the optimised model beside the entry. Weights that it
// left alone stay where they are, the new ones are appended, and those that are no longer used
// become holes.
#include "weights/prepare.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/bytes.h"
#include "base/error.h"
#include "graph/edit/edit.h"
#include "rewrite/passes.h"
#include "system/disk.h"
#include "system/pages.h"
#include "system/system.h"
#include "system/threads.h"

#define OPTIMIZED_FILE "optimized.onnx"

enum {
    BUFFER_BYTES = TSW_HUGE_PAGE_BYTES,
    SHARED_BYTES = 1 << 10,   // A constant of this size leaves the graph.
    INDICES_BYTES = 16 << 10, // But for a list of integers, which shape inference may want to read.
    // A matrix is cut into pieces if it is larger than this, and than this share of the model.
    // Smaller pieces would lower the loading peak a little, but threads share them less well.
    PIECE_BYTES = 5 << 20,
    PIECE_SHARE = 128,
    ONE_FILE_BYTES = 512 << 20, // Folding casts can make weights four times larger.
};

typedef struct preparation {
    const tsw_load_options *options;
    tsw_entry *entry;
    tsw_error *error;
    char folder[PATH_MAX]; // The workshop.
    // Bytes on their way to the entry. They are written a huge page at a time, so that the system
    // can cache and map them as huge pages.
    char *buffer;
    uint64_t buffer_offset;
    size_t buffered;
    tsw_file optimized, data; // The model that the engine wrote, and a file that it refers to.
    char data_location[NAME_MAX + 1];
    tsw_onnx *onnx;
    tsw_bytes graph;
} preparation;

tsw_status tsw_report_progress(const tsw_load_options *options, const char *stage, double fraction,
                               tsw_error *error) {
    if (!options->progress) return TSW_OK;
    // The callback may need a lock, such as Python's, that a thread in fork() is holding.
    bool was_delaying = tsw_fork_allow();
    bool goes_on = options->progress(options->context, stage, TSW_MIN(fraction, 1));
    if (was_delaying) tsw_fork_delay();
    return goes_on ? TSW_OK : TSW_FAIL(error, TSW_ERR_CANCELLED, "opening was cancelled");
}

uint32_t tsw_prepare_threads(const tsw_load_options *options) {
    enum { USUAL_MOST = 64 }; // So that one entry serves nearly every machine and caller.
    return TSW_MAX(options->threads ? options->threads : tsw_core_count(), USUAL_MOST);
}

static tsw_status flush(preparation *p) {
    size_t size = p->buffered;
    p->buffer_offset += size;
    p->buffered = 0;
    return tsw_entry_write(p->entry, p->buffer_offset - size, p->buffer, size, p->error);
}

// Makes room in the buffer for up to `wanted` bytes.
static tsw_status take_room(preparation *p, uint64_t wanted, char **out_room, size_t *out_size) {
    if (p->buffered && (p->buffer_offset + p->buffered) % BUFFER_BYTES == 0) TSW_TRY(flush(p));
    *out_room = p->buffer + p->buffered;
    *out_size =
        (size_t)TSW_MIN(wanted, BUFFER_BYTES - (p->buffer_offset + p->buffered) % BUFFER_BYTES);
    p->buffered += *out_size;
    return TSW_OK;
}

// A NULL `data` is zeros.
static tsw_status put(preparation *p, const char *data, uint64_t bytes) {
    for (uint64_t done = 0; done < bytes;) {
        char *room;
        size_t size;
        TSW_TRY(take_room(p, bytes - done, &room, &size));
        data ? memcpy(room, data + done, size) : memset(room, 0, size);
        done += size;
    }
    return TSW_OK;
}

static tsw_status start_weight(preparation *p, uint64_t bytes, uint64_t *out_offset) {
    *out_offset = tsw_entry_place_weight(p->entry, bytes);
    return put(p, NULL, *out_offset - p->buffer_offset - p->buffered);
}

static tsw_status copy_weights(preparation *p, tsw_model_source *source, uint64_t total_bytes) {
    for (size_t i = 0; i < source->weights.count; i++) {
        const tsw_source_weight *weight = &source->weights.items[i];
        uint64_t offset;
        TSW_TRY(start_weight(p, weight->bytes, &offset));
        tsw_ir_relocate(&source->onnx->ir, weight->id,
                        (ir_storage){IR_EXTERNAL, .location = TSW_ENTRY_FILE, .offset = offset});
        for (uint64_t done = 0; done < weight->bytes;) {
            char *room;
            size_t size;
            TSW_TRY(tsw_report_progress(p->options, "copying the weights",
                                        0.3 * (double)(offset + done) / (double)total_bytes,
                                        p->error));
            TSW_TRY(take_room(p, weight->bytes - done, &room, &size));
            TSW_TRY(tsw_source_read(source, weight, done, room, size, p->error));
            done += size;
        }
    }
    return flush(p);
}

static tsw_status open_in_workshop(preparation *p, tsw_file *file, const char *name) {
    tsw_bytes path = {.allocator = p->entry->allocator};
    tsw_bytes_printf(&path, "%s/%s", p->folder, name);
    tsw_status status = tsw_bytes_status(&path, p->error);
    tsw_file_close(file);
    if (status == TSW_OK) status = tsw_file_open(file, path.data, &p->entry->allocator, p->error);
    tsw_bytes_release(&path);
    return status;
}

static uint64_t filter_bytes(const tsw_model_source *source) {
    const tsw_ir *ir = &source->onnx->ir;
    uint64_t bytes = 0;
    for (size_t i = 0; i < source->weights.count; i++) {
        uint32_t value = ir->tensors.items[source->weights.items[i].id].value;
        const ir_use *use =
            value == TSW_NO_ID ? NULL : tsw_ir_use(ir, ir->value_details.items[value].first_use);
        if (use && tsw_ir_is(ir, use->node, OP_Conv)) bytes += source->weights.items[i].bytes;
    }
    return bytes;
}

static tsw_status optimize(preparation *p, const tsw_model_source *source, uint64_t weight_bytes) {
    const tsw_loader *loader = p->options->loader;
    TSW_TRY(tsw_report_progress(p->options, "optimising the graph", 0.3, p->error));
    TSW_TRY(tsw_onnx_write(source->onnx, &p->graph, p->error));
    // For filters, ONNX Runtime is asked for a second file, and then writes a body's weights twice.
    bool has_bodies = source->onnx->ir.subgraph_details.count > 1;
    tsw_optimize_request request = {.model = p->graph.data,
                                    .model_bytes = p->graph.size,
                                    .folder = p->folder,
                                    .name = OPTIMIZED_FILE,
                                    .settings = p->options->settings,
                                    .large = weight_bytes > ONE_FILE_BYTES,
                                    .mostly_filters =
                                        !has_bodies && filter_bytes(source) > weight_bytes / 2};
    tsw_status status = loader->ops->optimize(loader, &request, p->error);
    tsw_bytes_release(&p->graph);
    tsw_pages_trim_malloc();
    TSW_TRY(status);
    TSW_TRY(tsw_report_progress(p->options, "storing the graph", 0.5, p->error));
    TSW_TRY(open_in_workshop(p, &p->optimized, OPTIMIZED_FILE));
    return tsw_onnx_read(p->optimized.data, p->optimized.size, &p->entry->allocator, &p->onnx,
                         p->error);
}

// The first byte of a constant of the optimised model. It lasts until the next call.
static tsw_status find_bytes(preparation *p, const onnx_constant *constant, const char **out_data) {
    *out_data = constant->data;
    if (constant->home != ONNX_IN_FILE) return TSW_OK;
    if (!p->data.data || strcmp(constant->location, p->data_location) != 0) {
        if (strchr(constant->location, '/') || strlen(constant->location) > NAME_MAX)
            return TSW_FAIL(p->error, TSW_ERR_ENGINE, "the optimised model refers to \"%s\"",
                            constant->location);
        TSW_TRY(open_in_workshop(p, &p->data, constant->location));
        memcpy(p->data_location, constant->location, strlen(constant->location) + 1);
    }
    uint64_t span = (constant->rows - 1) * constant->stride_bytes + constant->row_bytes;
    if (constant->offset > p->data.size || span > p->data.size - constant->offset)
        return TSW_FAIL(p->error, TSW_ERR_ENGINE, "the optimised model's data is cut short");
    *out_data = (const char *)p->data.data + constant->offset;
    return TSW_OK;
}

static bool is_shared(const onnx_constant *constant) {
    bool is_list = constant->spec.rank <= 1 &&
                   (constant->spec.dtype == TSW_I64 || constant->spec.dtype == TSW_I32);
    return constant->freedom == ONNX_ANYWHERE && constant->spec.rank != TSW_ANY &&
           constant->bytes >= (is_list ? INDICES_BYTES : SHARED_BYTES);
}

static tsw_status keep_in_graph(preparation *p, uint32_t id, const onnx_constant *constant) {
    if (constant->home != ONNX_IN_FILE) return TSW_OK;
    const char *data;
    TSW_TRY(find_bytes(p, constant, &data));
    char *copy = tsw_ir_alloc(&p->onnx->ir, constant->bytes, 1);
    if (!copy) return tsw_no_memory(p->error);
    for (uint64_t row = 0; row < constant->rows; row++)
        memcpy(copy + row * constant->row_bytes, data + row * constant->stride_bytes,
               (size_t)constant->row_bytes);
    tsw_ir_relocate(&p->onnx->ir, id, (ir_storage){IR_MEMORY, .data = copy});
    return TSW_OK;
}

// An engine is given weights by name, and bodies may repeat each other's names.
static bool can_be_named(const tsw_ir *ir, uint32_t id) {
    const ir_tensor *tensor = &ir->tensors.items[id];
    if (!tensor->subgraph) return true;
    if (tsw_ir_root(ir, tensor->subgraph) != 0) return false;
    const char *name = ir->values.items[tensor->value].spec.name;
    for (uint32_t other = 0; other < ir->tensors.count; other++) {
        uint32_t value = ir->tensors.items[other].value;
        if (other != id && value != TSW_NO_ID && !strcmp(ir->values.items[value].spec.name, name))
            return false;
    }
    return true;
}

static tsw_status store_constant(preparation *p, uint32_t id) {
    onnx_constant constant;
    if (!tsw_onnx_get_constant(p->onnx, id, &constant) || constant.home == ONNX_ENCODED)
        return TSW_OK;
    if (is_shared(&constant) && constant.can_hoist) {
        tsw_ir_hoist(&p->onnx->ir, id); // It comes round again, as the last.
        return TSW_OK;
    }
    if (!is_shared(&constant) || !can_be_named(&p->onnx->ir, id))
        return keep_in_graph(p, id, &constant);

    uint64_t offset = constant.offset;
    if (constant.home != ONNX_IN_FILE || constant.rows > 1 ||
        strcmp(constant.location, TSW_ENTRY_FILE) != 0) {
        const char *data;
        TSW_TRY(find_bytes(p, &constant, &data));
        TSW_TRY(start_weight(p, constant.bytes, &offset));
        for (uint64_t row = 0; row < constant.rows; row++)
            TSW_TRY(put(p, data + row * constant.stride_bytes, constant.row_bytes));
        const tsw_file *file = constant.home == ONNX_IN_FILE ? &p->data : &p->optimized;
        tsw_pages_discard(file->data, file->size);
    }
    tsw_ir_relocate(
        &p->onnx->ir, id,
        (ir_storage){IR_EXTERNAL,
                     .location = constant.in_main_graph ? TSW_NOWHERE : TSW_NOWHERE_IN_A_BODY,
                     .offset = offset});
    bool listed = TSW_PUSH(&p->entry->allocator, p->entry->weights,
                           (tsw_entry_run){offset, constant.bytes, 0});
    return listed ? TSW_OK : tsw_no_memory(p->error);
}

static int by_offset(const void *left, const void *right) {
    const tsw_entry_run *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static void punch_unused(tsw_entry *entry) {
    tsw_entry_runs *runs = &entry->weights;
    if (runs->count) qsort(runs->items, runs->count, sizeof *runs->items, by_offset);
    uint64_t page = tsw_page_bytes(), from = page;
    for (size_t i = 0; i <= runs->count; i++) {
        uint64_t to = (i < runs->count ? runs->items[i].offset : entry->end) / page * page;
        if (from < to) tsw_disk_punch(entry->descriptor, from, to - from);
        if (i < runs->count)
            from = TSW_MAX(from, tsw_round_up(runs->items[i].offset + runs->items[i].bytes, page));
    }
}

static tsw_status store_graph(preparation *p, uint64_t weight_bytes) {
    uint64_t piece_bytes = TSW_MAX(weight_bytes / PIECE_SHARE, PIECE_BYTES);
    column_limits limits = {piece_bytes, piece_bytes, tsw_prepare_threads(p->options), false};
    for (const char *const *setting = p->options->settings; setting && *setting; setting++)
        limits.unpacked |= !strcmp(*setting, "session.disable_prepacking=1");
    TSW_TRY(tsw_rewrite_cut_columns(&p->onnx->ir, limits, NULL, p->error));
    for (uint32_t id = 0; id < tsw_onnx_constant_count(p->onnx); id++)
        TSW_TRY(store_constant(p, id));
    TSW_TRY(flush(p));
    TSW_TRY(tsw_ir_settle(&p->onnx->ir, p->error));
    punch_unused(p->entry);
    return tsw_onnx_write(p->onnx, &p->graph, p->error);
}

static tsw_status write_entry(preparation *p, tsw_model_source *source, tsw_digest content,
                              const tsw_bytes *outline) {
    uint64_t weight_bytes = tsw_onnx_get_info(source->onnx)->weight_bytes;
    TSW_TRY(copy_weights(p, source, weight_bytes));
    // The entry will be found by the first digest, so it must hold that model.
    tsw_digest again;
    TSW_TRY(tsw_source_digest(source, &again, p->error));
    if (!tsw_digest_equal(again, content)) return tsw_source_fail_changed(p->error);
    TSW_TRY(optimize(p, source, weight_bytes));
    TSW_TRY(store_graph(p, weight_bytes));
    return tsw_entry_write_notes(p->entry, source->folder.model, outline, &p->graph, p->error);
}

tsw_status tsw_prepare(tsw_model_source *source, tsw_digest content, const tsw_bytes *outline,
                       const tsw_load_options *options, const tsw_cache *cache, tsw_entry *entry,
                       tsw_error *error) {
    preparation p = {options, entry, error, .graph.allocator = entry->allocator};
    if (!realpath(cache->workshop_path.data, p.folder))
        return tsw_system_fail(cache->workshop_path.data, error);
    if (!(p.buffer = tsw_pages_commit(NULL, BUFFER_BYTES))) return tsw_no_memory(error);
    tsw_status status = write_entry(&p, source, content, outline);
    tsw_pages_release(p.buffer, BUFFER_BYTES);
    tsw_bytes_release(&p.graph);
    tsw_onnx_destroy(p.onnx);
    tsw_file_close(&p.optimized);
    tsw_file_close(&p.data);
    tsw_pages_trim_malloc();
    return status;
}
