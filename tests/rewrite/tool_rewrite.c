// tool_rewrite STEPS FOLDER MODEL...: skims each model, takes it through STEPS, and writes it to
// FOLDER/N.onnx, N counting from 0. For each it prints how many reads the skim made, how many bytes
// of the image it filled, and how many nodes were cut. STEPS has commas between these:
//
//   hoist   Moves every constant of a body to the main graph.
//   prune   Removes what nothing reads.
//   columns=WHOLE:PIECE:THREADS:UNPACKED
//   store   Moves every constant that can move to FOLDER/N.data. Without it the model is read
//   whole.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "base/error.h"
#include "formats/onnx/folder.h"
#include "formats/onnx/skim.h"
#include "graph/edit/edit.h"
#include "rewrite/passes.h"
#include "tenstow/file.h"

enum { LARGE_BYTES = 1024 };

typedef struct rewrite_job {
    const char *steps, *path;
    tsw_file file;
    tsw_bytes image, weights, written;
    tsw_onnx *onnx;
    onnx_folder folder;
    size_t reads, filled;
    uint32_t cut;
    char weights_name[32];
} rewrite_job;

static tsw_status read_at(void *context, uint64_t offset, void *out, size_t size,
                          tsw_error *error) {
    rewrite_job *job = context;
    if (offset + size > job->file.size) return TSW_FAIL(error, TSW_ERR_IO, "read past the end");
    memcpy(out, (const char *)job->file.data + offset, size);
    job->reads++;
    return TSW_OK;
}

static tsw_status read_model(rewrite_job *job, tsw_error *error) {
    TSW_TRY(tsw_file_open(&job->file, job->path, NULL, error));
    size_t size = job->file.size;
    char *image = tsw_bytes_extend(&job->image, size);
    if (!image) return tsw_no_memory(error);
    memset(image, 0, size);
    onnx_source source = {read_at, job};
    uint64_t large = strstr(job->steps, "store") ? LARGE_BYTES : UINT64_MAX;
    TSW_TRY(tsw_onnx_skim(source, image, size, large, NULL, error));
    TSW_TRY(tsw_onnx_read(image, size, NULL, &job->onnx, error));
    TSW_TRY(tsw_onnx_skim_finish(source, image, job->onnx, large, error));
    for (size_t i = 0; i < size; i++) job->filled += image[i] != 0;
    return tsw_onnx_folder_open(&job->folder, job->path, size, NULL, error);
}

static tsw_status store(rewrite_job *job, uint32_t id, tsw_error *error) {
    onnx_constant c;
    if (!tsw_onnx_get_constant(job->onnx, id, &c) || c.freedom != ONNX_ANYWHERE ||
        (c.home != ONNX_IN_MODEL && c.home != ONNX_IN_FILE) || !c.bytes)
        return TSW_OK;
    const char *path = job->path;
    if (c.home == ONNX_IN_FILE) TSW_TRY(tsw_onnx_folder_find(&job->folder, &c, &path, error));
    tsw_file file;
    TSW_TRY(tsw_file_open(&file, path, NULL, error));
    while (job->weights.size % 64) tsw_bytes_append(&job->weights, "", 1);
    ir_storage stored = {IR_EXTERNAL, .location = job->weights_name, .offset = job->weights.size};
    for (uint64_t row = 0; row < c.rows; row++)
        tsw_bytes_append(&job->weights, (const char *)file.data + c.offset + row * c.stride_bytes,
                         c.row_bytes);
    tsw_file_close(&file);
    tsw_ir_relocate(&job->onnx->ir, id, stored);
    return TSW_OK;
}

static tsw_status rewrite(rewrite_job *job, tsw_error *error) {
    TSW_TRY(read_model(job, error));
    tsw_ir *ir = &job->onnx->ir;
    for (uint32_t id = 0; strstr(job->steps, "hoist") && id < ir->tensors.count; id++)
        if (tsw_ir_can_hoist(ir, id)) tsw_ir_hoist(ir, id);
    for (uint32_t id = 0; strstr(job->steps, "prune") && id < ir->values.count; id++)
        tsw_ir_remove_if_dead(ir, id);
    TSW_TRY(tsw_ir_settle(ir, error));
    char *at = strstr(job->steps, "columns=");
    if (at) {
        column_limits limits;
        limits.whole_bytes = strtoull(at + strlen("columns="), &at, 10);
        limits.piece_bytes = strtoull(at + 1, &at, 10);
        limits.threads = (uint32_t)strtoul(at + 1, &at, 10);
        limits.unpacked = at[1] == '1';
        TSW_TRY(tsw_rewrite_cut_columns(ir, limits, &job->cut, error));
    }
    for (uint32_t id = 0; strstr(job->steps, "store") && id < ir->tensors.count; id++)
        TSW_TRY(store(job, id, error));
    return tsw_onnx_write(job->onnx, &job->written, error);
}

static tsw_status save(const char *folder, int number, const char *suffix, const tsw_bytes *bytes,
                       tsw_error *error) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%d.%s", folder, number, suffix);
    FILE *file = fopen(path, "wb");
    if (!file) return TSW_FAIL(error, TSW_ERR_IO, "cannot create %s", path);
    bool whole = fwrite(bytes->data, 1, bytes->size, file) == bytes->size;
    return !fclose(file) && whole ? TSW_OK : TSW_FAIL(error, TSW_ERR_IO, "cannot write %s", path);
}

int main(int argc, char **argv) {
    for (int i = 3; i < argc; i++) {
        tsw_error error;
        rewrite_job job = {argv[1], .path = argv[i]};
        (void)snprintf(job.weights_name, sizeof job.weights_name, "%d.data", i - 3);
        tsw_status status = rewrite(&job, &error);
        if (!status) status = save(argv[2], i - 3, "onnx", &job.written, &error);
        if (!status && job.weights.size)
            status = save(argv[2], i - 3, "data", &job.weights, &error);
        printf("%zu %zu %u\n", job.reads, job.filled, (unsigned)job.cut);
        tsw_onnx_folder_close(&job.folder);
        tsw_onnx_destroy(job.onnx);
        tsw_bytes_release(&job.image);
        tsw_bytes_release(&job.weights);
        tsw_bytes_release(&job.written);
        tsw_file_close(&job.file);
        if (status) return fprintf(stderr, "%s: %s\n", argv[i], error.message), 2;
    }
    return 0;
}
