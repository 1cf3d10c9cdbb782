#include <string.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/names.h"
#include "formats/mlgo/json.h"
#include "formats/mlgo/schema.h"

struct tsw_log_writer {
    tsw_bytes *out;
    tsw_schema schema; // The header, read back: so we write only what a reader accepts.
    tsw_names contexts;
    TSW_ARRAY(uint64_t) observations; // For each context.
    uint32_t context;
};

static tsw_status enter(tsw_log_writer *writer, const char *name, tsw_error *error) {
    size_t known = writer->observations.count;
    if (!TSW_RESERVE(&writer->schema.region.allocator, writer->observations, known + 1))
        return tsw_no_memory(error);
    uint32_t id = tsw_names_intern(&writer->contexts, name, strlen(name));
    if (id == TSW_NO_ID) return tsw_no_memory(error);
    if (id == known) writer->observations.items[writer->observations.count++] = 0;
    writer->context = id;
    return TSW_OK;
}

tsw_status tsw_log_writer_create(const tsw_log_header *header, tsw_bytes *out,
                                 const tsw_allocator *allocator, tsw_log_writer **out_writer,
                                 tsw_error *error) {
    *out_writer = NULL;
    tsw_log_writer *writer = TSW_NEW(allocator, tsw_log_writer, 1);
    if (!writer) return tsw_no_memory(error);
    writer->out = out;
    writer->schema.region.allocator = tsw_allocator_keep(allocator);
    writer->contexts.region.allocator = tsw_allocator_keep(allocator);
    size_t start = out->size;
    tsw_status status = tsw_schema_write(header, out, error);
    if (status == TSW_OK)
        status = tsw_schema_read(&writer->schema, out->data + start, out->size - start, error);
    if (status == TSW_OK) status = enter(writer, "", error);
    if (status == TSW_OK)
        *out_writer = writer;
    else
        tsw_log_writer_destroy(writer);
    return tsw_mlgo_finish(status, out, start, error);
}

void tsw_log_writer_destroy(tsw_log_writer *writer) {
    if (!writer) return;
    tsw_names_release(&writer->contexts);
    tsw_schema_release(&writer->schema);
    tsw_free(&writer->schema.region.allocator, writer->observations.items);
    tsw_free(&writer->schema.region.allocator, writer);
}

tsw_status tsw_log_write_context(tsw_log_writer *writer, const char *name, tsw_error *error) {
    tsw_bytes *out = writer->out;
    size_t start = out->size;
    tsw_bytes_puts(out, "{\"context\":");
    tsw_status status = tsw_mlgo_quote(name, strlen(name), out, error);
    tsw_bytes_puts(out, "}\n");
    if (status == TSW_OK && out->size - start > TSW_MAX_SPEC_TEXT_BYTES)
        status = TSW_FAIL(error, TSW_ERR_LIMIT, "a context's name is past the limit of %s bytes",
                          TSW_COUNT(TSW_MAX_SPEC_TEXT_BYTES));
    if (status == TSW_OK && !out->failed) status = enter(writer, name, error);
    return tsw_mlgo_finish(status, out, start, error);
}

static tsw_status write_record(tsw_log_writer *writer, const char *key, uint64_t number,
                               const tsw_packed *declared, const tsw_tensor *tensors,
                               tsw_error *error) {
    for (size_t i = 0; i < declared->count; i++) {
        const tsw_tensor *expected = &declared->tensors[i], *found = &tensors[i];
        if (found->dtype != expected->dtype || !tsw_shape_equal(&found->shape, &expected->shape))
            return TSW_FAIL(error, TSW_ERR_MISMATCH, "\"%s\" must be %s %s, not %s %s",
                            expected->name, tsw_dtype_name(expected->dtype),
                            tsw_shape_format(&expected->shape).text, tsw_dtype_name(found->dtype),
                            tsw_shape_format(&found->shape).text);
    }
    size_t start = writer->out->size;
    tsw_bytes_printf(writer->out, "{\"%s\":%" PRIu64 "}\n", key, number);
    tsw_status status = tsw_packed_write(tensors, declared->count, writer->out, error);
    tsw_bytes_puts(writer->out, "\n");
    return tsw_mlgo_finish(status, writer->out, start, error);
}

tsw_status tsw_log_write_observation(tsw_log_writer *writer, const tsw_tensor *features,
                                     size_t count, tsw_error *error) {
    const tsw_packed *declared = &writer->schema.features;
    if (count != declared->count)
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "the header has %zu features, not %zu",
                        declared->count, count);
    uint64_t *written = &writer->observations.items[writer->context];
    TSW_TRY(write_record(writer, "observation", *written, declared, features, error));
    ++*written;
    return TSW_OK;
}

tsw_status tsw_log_write_outcome(tsw_log_writer *writer, const tsw_tensor *score,
                                 tsw_error *error) {
    uint64_t written = writer->observations.items[writer->context];
    if (!writer->schema.header.score)
        return TSW_FAIL(error, TSW_ERR_STATE, "the header declares no score");
    if (!written) return TSW_FAIL(error, TSW_ERR_STATE, "this context has no observation to score");
    return write_record(writer, "outcome", written - 1, &writer->schema.score, score, error);
}
