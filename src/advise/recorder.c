#include "advise/recorder.h"

#include <string.h>

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/error.h"

enum { FLUSH_BYTES = 256 << 10 };

tsw_status tsw_recorder_open(tsw_recorder *recorder, const char *path,
                             const tsw_allocator *allocator, tsw_error *error) {
    *recorder = (tsw_recorder){.pending.allocator = *allocator, .context.allocator = *allocator};
    return path ? tsw_output_create(path, allocator, &recorder->output, error) : TSW_OK;
}

// A compiler that never opened the channel gets a log without features.
static tsw_status start(tsw_recorder *recorder, const tsw_log_header *asked, tsw_error *error) {
    const tsw_allocator *allocator = &recorder->pending.allocator;
    size_t count = asked ? asked->feature_count + 1 : 0;
    tsw_spec *specs = TSW_NEW(allocator, tsw_spec, count);
    recorder->row = TSW_NEW(allocator, tsw_tensor, count);
    tsw_status status = specs && recorder->row ? TSW_OK : tsw_no_memory(error);
    for (size_t i = 0; status == TSW_OK && i < count; i++)
        specs[i] = i + 1 < count ? asked->features[i] : *asked->advice;
    tsw_log_header header = {.features = specs, .feature_count = count};
    if (status == TSW_OK)
        status =
            tsw_log_writer_create(&header, &recorder->pending, allocator, &recorder->writer, error);
    tsw_free(allocator, specs);
    return status;
}

static tsw_status flush(tsw_recorder *recorder, tsw_error *error) {
    size_t size = recorder->pending.size;
    recorder->pending.size = 0;
    return tsw_output_write(recorder->output, recorder->pending.data, size, error);
}

tsw_status tsw_recorder_add(tsw_recorder *recorder, const tsw_host *host,
                            const tsw_request *request, const tsw_tensor *answer,
                            tsw_error *error) {
    if (!recorder->output) return TSW_OK;
    if (!recorder->writer) TSW_TRY(start(recorder, tsw_host_header(host), error));
    if (recorder->compilation != tsw_host_compilations(host) ||
        strcmp(recorder->context.data, request->context)) {
        recorder->compilation = tsw_host_compilations(host);
        recorder->context.size = 0;
        tsw_bytes_puts(&recorder->context, request->context);
        TSW_TRY(tsw_bytes_status(&recorder->context, error));
        TSW_TRY(tsw_log_write_context(recorder->writer, request->context, error));
    }
    memcpy(recorder->row, request->tensors, request->tensor_count * sizeof *recorder->row);
    recorder->row[request->tensor_count] = tsw_tensor_borrow(answer);
    TSW_TRY(tsw_log_write_observation(recorder->writer, recorder->row, request->tensor_count + 1,
                                      error));
    return recorder->pending.size < FLUSH_BYTES ? TSW_OK : flush(recorder, error);
}

tsw_status tsw_recorder_commit(tsw_recorder *recorder, const tsw_host *host, tsw_error *error) {
    if (!recorder->output) return TSW_OK;
    if (!recorder->writer) TSW_TRY(start(recorder, tsw_host_header(host), error));
    TSW_TRY(flush(recorder, error));
    return tsw_output_commit(recorder->output, error);
}

void tsw_recorder_release(tsw_recorder *recorder) {
    tsw_log_writer_destroy(recorder->writer);
    tsw_output_destroy(recorder->output);
    tsw_free(&recorder->pending.allocator, recorder->row);
    tsw_bytes_release(&recorder->pending);
    tsw_bytes_release(&recorder->context);
}
