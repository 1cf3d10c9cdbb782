#include "weights/source.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/onnx/skim.h"
#include "graph/edit/edit.h"
#include "system/disk.h"
#include "system/pages.h"
#include "system/system.h"
#include "tenstow/format.h"

enum { LARGE_BYTES = 16 << 10, HEAD_BYTES = 4096 };

tsw_status tsw_source_fail_changed(tsw_error *error) {
    return TSW_FAIL(error, TSW_ERR_IO, "the model was changed while it was being opened");
}

static tsw_status fail_to_read(const char *path, tsw_error *error) {
    return errno == ENODATA ? tsw_source_fail_changed(error) : tsw_system_fail(path, error);
}

static tsw_status read_model(void *context, uint64_t offset, void *out_data, size_t size,
                             tsw_error *error) {
    const tsw_model_source *source = context;
    if (tsw_disk_read(source->descriptor, offset, out_data, size)) return TSW_OK;
    return fail_to_read("reading", error);
}

static bool is_as_it_was(const struct stat *now, const struct stat *then) {
    return now->st_ino == then->st_ino && now->st_size == then->st_size &&
           now->st_mtim.tv_sec == then->st_mtim.tv_sec &&
           now->st_mtim.tv_nsec == then->st_mtim.tv_nsec;
}

tsw_status tsw_source_check_unchanged(const tsw_model_source *source, tsw_error *error) {
    struct stat now;
    bool same = source->descriptor < 0 ||
                (!fstat(source->descriptor, &now) && is_as_it_was(&now, &source->opened));
    for (size_t i = 0; same && i < source->files_as_found.count; i++)
        same = !stat(source->files.texts.items[i], &now) &&
               is_as_it_was(&now, &source->files_as_found.items[i]);
    return same ? TSW_OK : tsw_source_fail_changed(error);
}

static tsw_status read_whole(tsw_model_source *source, tsw_error *error) {
    TSW_TRY(tsw_format_expect(source->image, source->size, TSW_FORMAT_ONNX, error));
    return tsw_onnx_read(source->image, source->size, &source->allocator, &source->onnx, error);
}

static tsw_status skim(tsw_model_source *source, tsw_error *error) {
    size_t size = (size_t)source->opened.st_size;
    char *image = tsw_pages_commit(NULL, size);
    if (!image) return tsw_no_memory(error);
    tsw_pages_advise(image, size, TSW_PAGES_SPARSE);
    source->image = image;
    source->size = size;
    onnx_source reader = {read_model, source};
    TSW_TRY(read_model(source, 0, image, TSW_MIN(size, HEAD_BYTES), error));
    TSW_TRY(tsw_format_expect(image, TSW_MIN(size, HEAD_BYTES), TSW_FORMAT_ONNX, error));
    TSW_TRY(tsw_onnx_skim(reader, image, size, LARGE_BYTES, &source->allocator, error));
    TSW_TRY(tsw_onnx_read(image, size, &source->allocator, &source->onnx, error));
    TSW_TRY(tsw_onnx_skim_finish(reader, image, source->onnx, LARGE_BYTES, error));
    return tsw_source_check_unchanged(source, error);
}

static void start(tsw_model_source *source, const char *path, const tsw_allocator *allocator) {
    *source = (tsw_model_source){
        .allocator = tsw_allocator_keep(allocator), .path = path, .descriptor = -1};
    source->files.region.allocator = source->allocator;
}

static tsw_status finish(tsw_model_source *source, tsw_status status, tsw_error *error) {
    if (status == TSW_OK)
        status = tsw_onnx_folder_open(&source->folder, source->path, source->size,
                                      &source->allocator, error);
    if (status == TSW_OK) return TSW_OK;
    const char *path = source->path;
    tsw_source_close(source);
    return path ? TSW_FAIL_IN(error, status, "%s", path) : status;
}

tsw_status tsw_source_open(tsw_model_source *source, const char *path,
                           const tsw_allocator *allocator, tsw_error *error) {
    start(source, path, allocator);
    struct stat *about = &source->opened;
    if (stat(path, about) || !S_ISREG(about->st_mode) || !about->st_size) {
        TSW_TRY(tsw_file_open(&source->piped, path, allocator, error));
        source->image = source->piped.data;
        source->size = source->piped.size;
        return finish(source, read_whole(source, error), error);
    }
    source->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (source->descriptor < 0) return tsw_system_fail(path, error);
    bool whole = !fstat(source->descriptor, about) && about->st_size;
    return finish(source, whole ? skim(source, error) : tsw_source_fail_changed(error), error);
}

tsw_status tsw_source_borrow(tsw_model_source *source, const void *data, size_t size,
                             const tsw_allocator *allocator, tsw_error *error) {
    start(source, NULL, allocator);
    source->image = data;
    source->size = size;
    return finish(source, read_whole(source, error), error);
}

void tsw_source_forget(tsw_model_source *source) {
    tsw_onnx_destroy(source->onnx);
    source->onnx = NULL;
    tsw_onnx_folder_close(&source->folder);
    source->folder = (onnx_folder){0};
    tsw_names_release(&source->files);
    source->files = (tsw_names){.region.allocator = source->allocator};
    tsw_free(&source->allocator, source->files_as_found.items);
    memset(&source->files_as_found, 0, sizeof source->files_as_found);
    tsw_free(&source->allocator, source->weights.items);
    source->weights = (tsw_source_weights){0};
    if (source->descriptor >= 0) tsw_pages_release((void *)source->image, source->size);
    source->image = NULL;
    source->size = 0;
}

tsw_status tsw_source_reread(tsw_model_source *source, tsw_error *error) {
    TSW_TRY(skim(source, error));
    return tsw_onnx_folder_open(&source->folder, source->path, source->size, &source->allocator,
                                error);
}

void tsw_source_close(tsw_model_source *source) {
    tsw_source_forget(source);
    tsw_file_close(&source->piped);
    if (source->descriptor >= 0) close(source->descriptor);
    source->descriptor = -1;
}

// A model may have thousands of external files, so none stays open.
static int open_file(const tsw_model_source *source, const tsw_source_weight *weight) {
    return open(source->files.texts.items[weight->file], O_RDONLY | O_CLOEXEC);
}

static tsw_status close_file(const tsw_model_source *source, const tsw_source_weight *weight,
                             int descriptor, bool was_read, tsw_error *error) {
    tsw_status status =
        was_read ? TSW_OK : fail_to_read(source->files.texts.items[weight->file], error);
    if (descriptor >= 0) close(descriptor);
    return status;
}

tsw_status tsw_source_read(const tsw_model_source *source, const tsw_source_weight *weight,
                           uint64_t from, void *out_data, size_t size, tsw_error *error) {
    uint64_t offset = weight->offset + from;
    if (weight->file != TSW_NO_ID) {
        int descriptor = open_file(source, weight);
        bool was_read = descriptor >= 0 && tsw_disk_read(descriptor, offset, out_data, size);
        return close_file(source, weight, descriptor, was_read, error);
    }
    if (source->descriptor >= 0) return read_model((void *)source, offset, out_data, size, error);
    memcpy(out_data, source->image + offset, size);
    return TSW_OK;
}

static bool map_whole(int descriptor, tsw_source_mapping *out_mapping) {
    if (descriptor >= 0 && !tsw_disk_hold_off_writers(descriptor)) return true;
    struct stat about;
    char *data = descriptor < 0 || fstat(descriptor, &about)
                     ? NULL
                     : tsw_pages_map(NULL, (size_t)about.st_size, descriptor, 0, false);
    if (data) *out_mapping = (tsw_source_mapping){data, (size_t)about.st_size};
    return data;
}

tsw_status tsw_source_map(const tsw_model_source *source, const tsw_source_weight *weight,
                          tsw_source_mapping *out_mapping, tsw_error *error) {
    if (weight->file == TSW_NO_ID)
        return map_whole(source->descriptor, out_mapping)
                   ? tsw_source_check_unchanged(source, error)
                   : fail_to_read("reading", error);
    int descriptor = open_file(source, weight);
    return close_file(source, weight, descriptor, map_whole(descriptor, out_mapping), error);
}

static tsw_status add_weight(tsw_model_source *source, uint32_t id, tsw_error *error) {
    onnx_constant constant;
    if (!tsw_onnx_get_constant(source->onnx, id, &constant)) return TSW_OK;
    tsw_source_weight weight = {id, TSW_NO_ID, constant.offset, constant.bytes};
    bool stays_out = constant.freedom == ONNX_ANYWHERE && constant.bytes >= LARGE_BYTES;
    if (constant.home == ONNX_IN_FILE) {
        const char *path;
        TSW_TRY(tsw_onnx_folder_find(&source->folder, &constant, &path, error));
        weight.file = tsw_names_intern(&source->files, path, strlen(path));
        if (weight.file == TSW_NO_ID) return tsw_no_memory(error);
        struct stat found;
        if (weight.file == source->files_as_found.count) {
            if (stat(path, &found)) return tsw_system_fail(path, error);
            if (!TSW_PUSH(&source->allocator, source->files_as_found, found))
                return tsw_no_memory(error);
        }
        stays_out |= constant.freedom == ONNX_AS_IT_IS;
    } else if (constant.home != ONNX_IN_MODEL || !stays_out) {
        return TSW_OK;
    }
    if (stays_out)
        return TSW_PUSH(&source->allocator, source->weights, weight) ? TSW_OK
                                                                     : tsw_no_memory(error);

    tsw_ir *ir = &source->onnx->ir;
    void *data = tsw_ir_alloc(ir, weight.bytes, 1);
    if (!data) return tsw_no_memory(error);
    tsw_ir_relocate(ir, id, (ir_storage){IR_MEMORY, .data = data});
    return tsw_source_read(source, &weight, 0, data, (size_t)weight.bytes, error);
}

tsw_status tsw_source_find_weights(tsw_model_source *source, tsw_error *error) {
    for (uint32_t id = 0; id < tsw_onnx_constant_count(source->onnx); id++)
        TSW_TRY(add_weight(source, id, error));
    return TSW_OK;
}

static tsw_status digest_files(const tsw_model_source *source, tsw_hasher *hasher,
                               tsw_error *error) {
    if (!tsw_hasher_add_file(hasher, source->descriptor, 0, source->size))
        return fail_to_read("reading", error);
    for (size_t i = 0; i < source->weights.count; i++) {
        const tsw_source_weight *weight = &source->weights.items[i];
        if (weight->file == TSW_NO_ID) continue;
        int descriptor = open_file(source, weight);
        bool was_read = descriptor >= 0 &&
                        tsw_hasher_add_file(hasher, descriptor, weight->offset, weight->bytes);
        TSW_TRY(close_file(source, weight, descriptor, was_read, error));
    }
    return tsw_source_check_unchanged(source, error);
}

tsw_status tsw_source_digest(const tsw_model_source *source, tsw_digest *out_digest,
                             tsw_error *error) {
    tsw_hasher *hasher = tsw_hasher_create();
    if (!hasher) return tsw_no_memory(error);
    tsw_status status = digest_files(source, hasher, error);
    *out_digest = tsw_hasher_finish(hasher);
    return status;
}
