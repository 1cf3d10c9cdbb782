// Writes the copy of a model that points at its weights.
//
// An engine resolves the copy's locations from the root folder, so none may pass through unchecked:
// every tensor loses its own, and gets the one that we resolved.
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/onnx/model.h"
#include "tenstow/file.h"

#define LAST_INDEX "tenstow/last_index"
#define LAST_ROW "tenstow/last_row"

typedef struct whole_stub {
    tsw_onnx_stub shown;
    tsw_names files;
} whole_stub;

typedef struct data_file {
    const char *path;
    uint64_t size;
} data_file;

typedef struct writer {
    const tsw_onnx *onnx;
    tsw_onnx_stub_options options;
    whole_stub *stub;
    tsw_bytes *out;
    tsw_error *error;
    uint32_t head;
    uint32_t depth;        // Of graphs and functions. The main graph is 1.
    char model[PATH_MAX];  // The real path, or "" if there is no file to point into.
    char folder[PATH_MAX]; // The real path of the folder that the caller named, with a last "/".
    tsw_names locations;
    TSW_ARRAY(data_file) resolved; // By location.
} writer;

static size_t folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) + 1 : 0;
}

static tsw_status locate_model(writer *w, const char *path) {
    struct stat file;
    if (!realpath(path, w->model) || stat(w->model, &file) || !S_ISREG(file.st_mode)) {
        w->model[0] = 0;
        return TSW_OK;
    }
    if ((uint64_t)file.st_size != tsw_pb_size(w->onnx->message))
        return TSW_FAIL(w->error, TSW_ERR_IO, "the file changed while it was being read");
    char named[PATH_MAX], real[PATH_MAX];
    (void)snprintf(named, sizeof named, "%.*s.", (int)folder_length(path), path);
    if (!realpath(named, real) ||
        snprintf(w->folder, sizeof w->folder, "%s%s", real, real[1] ? "/" : "") >= PATH_MAX)
        return TSW_FAIL(w->error, TSW_ERR_IO, "cannot resolve the model's folder");
    return TSW_OK;
}

static bool climbs(const char *location) {
    long depth = 0;
    if (*location == '/') return true;
    for (const char *part = location; *part && depth >= 0; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && !strncmp(part, "..", 2))
            depth--;
        else
            depth += length != 1 || *part != '.';
        part += length;
    }
    return depth < 0;
}

static tsw_status keep_file(writer *w, const char *path, const char **out_path) {
    uint32_t id = tsw_names_intern(&w->stub->files, path, strlen(path));
    if (id == TSW_NO_ID) return tsw_no_memory(w->error);
    *out_path = w->stub->files.texts.items[id];
    return TSW_OK;
}

static tsw_status resolve(writer *w, const char *location, data_file *out_file) {
    if (climbs(location))
        return TSW_FAIL(w->error, TSW_ERR_FORMAT, "the path leaves the model's folder");
    if (!w->model[0])
        return TSW_FAIL(w->error, TSW_ERR_IO, "the model is not a file, so it has no folder");
    char joined[PATH_MAX], real[PATH_MAX];
    struct stat file;
    errno = ENAMETOOLONG;
    if (snprintf(joined, sizeof joined, "%s%s", w->folder, location) >= PATH_MAX ||
        !realpath(joined, real) || stat(real, &file))
        return TSW_FAIL(w->error, TSW_ERR_IO, "%s", strerror(errno));
    if (!S_ISREG(file.st_mode)) return TSW_FAIL(w->error, TSW_ERR_IO, "not a regular file");
    if (strncmp(real, w->folder, strlen(w->folder)) &&
        strncmp(real, w->model, folder_length(w->model)))
        return TSW_FAIL(w->error, TSW_ERR_FORMAT, "a symbolic link leaves the model's folder");
    out_file->size = (uint64_t)file.st_size;
    return keep_file(w, real, &out_file->path);
}

// Leaves `*value` as it is if `text` is empty.
static bool parse_count(tsw_pb text, uint64_t *value) {
    if (tsw_pb_size(text)) *value = 0;
    for (; text.at != text.end; text.at++)
        if (*text.at < '0' || *text.at > '9' || !TSW_MUL(*value, 10, value) ||
            !TSW_ADD(*value, *text.at - '0', value))
            return false;
    return true;
}

static void put_entry(tsw_bytes *out, const char *key, const char *value) {
    size_t entry = tsw_pb_open(out, TENSOR_EXTERNAL);
    tsw_pb_put_text(out, ENTRY_KEY, key);
    tsw_pb_put_text(out, ENTRY_VALUE, value);
    tsw_pb_close(out, entry);
}

static void put_location(tsw_bytes *out, const char *path, uint64_t offset, uint64_t length) {
    char number[24];
    put_entry(out, "location", path + 1);
    (void)snprintf(number, sizeof number, "%" PRIu64, offset);
    put_entry(out, "offset", number);
    (void)snprintf(number, sizeof number, "%" PRIu64, length);
    put_entry(out, "length", number);
    tsw_pb_put_int(out, TENSOR_LOCATION, ONNX_EXTERNAL);
}

static tsw_status copy_field(writer *w, tsw_pb whole) {
    if (w->out->size + tsw_pb_size(whole) > INT32_MAX)
        return TSW_FAIL(w->error, TSW_ERR_LIMIT,
                        "more than 2 GiB of the model cannot be left in a file");
    tsw_pb_put_raw(w->out, whole);
    return TSW_OK;
}

static tsw_status copy_from_file(writer *w, const char *path, uint64_t offset, uint64_t length) {
    tsw_file file;
    TSW_TRY(tsw_file_open(&file, path, &w->out->allocator, w->error));
    const uint8_t *data = file.data;
    size_t raw = tsw_pb_open(w->out, TENSOR_RAW);
    tsw_status status = offset + length <= file.size
                            ? copy_field(w, (tsw_pb){data + offset, data + offset + length})
                            : TSW_FAIL(w->error, TSW_ERR_IO, "the file has just changed");
    tsw_pb_close(w->out, raw);
    tsw_file_close(&file);
    return status;
}

static tsw_status relocate(writer *w, const onnx_tensor *tensor, bool copied) {
    size_t size = tsw_pb_size(tensor->location);
    if (!size || memchr(tensor->location.at, 0, size))
        return TSW_FAIL(w->error, TSW_ERR_FORMAT, "not a file name");
    uint32_t id = tsw_names_intern(&w->locations, (const char *)tensor->location.at, size);
    if (id == TSW_NO_ID) return tsw_no_memory(w->error);
    if (id == w->resolved.count) {
        data_file file;
        TSW_TRY(resolve(w, w->locations.texts.items[id], &file));
        if (!TSW_PUSH(&w->out->allocator, w->resolved, file)) return tsw_no_memory(w->error);
    }
    data_file file = w->resolved.items[id];
    uint64_t offset = 0, length = 0;
    if (!parse_count(tensor->offset, &offset) || !parse_count(tensor->length, &length))
        return TSW_FAIL(w->error, TSW_ERR_FORMAT, "its offset or length is not a number");
    if (length && length != tensor->bytes)
        return TSW_FAIL(w->error, TSW_ERR_FORMAT, "its length is %s but its shape needs %s bytes",
                        TSW_COUNT(length), TSW_COUNT(tensor->bytes));
    if (offset > file.size || tensor->bytes > file.size - offset)
        return TSW_FAIL(w->error, TSW_ERR_FORMAT,
                        "needs %s bytes at offset %s but the file has %s; it may be cut short, or "
                        "a Git LFS pointer",
                        TSW_COUNT(tensor->bytes), TSW_COUNT(offset), TSW_COUNT(file.size));
    if (copied) return copy_from_file(w, file.path, offset, tensor->bytes);
    put_location(w->out, file.path, offset, tensor->bytes);
    return TSW_OK;
}

static tsw_status write_tensor(writer *w, tsw_pb message, bool is_weight) {
    onnx_tensor tensor = tsw_onnx_parse_tensor(message);
    uint64_t offset = tensor.data.tag ? (uint64_t)(tensor.data.bytes.at - w->onnx->message.at) : 0;
    uint32_t width = TSW_MAX(tsw_dtype_bits(tensor.spec.dtype) / 8, 1);
    bool copied = w->options.inline_nested && (w->depth > 1 || !is_weight);
    bool stays = is_weight && !copied && w->model[0] && tensor.data.tag &&
                 tensor.bytes >= w->options.min_bytes &&
                 !(w->options.aligned_only && offset % width);
    for (tsw_pb_field field; tsw_pb_next(&message, &field);) {
        uint32_t number = field.tag >> 3;
        if (number == TENSOR_EXTERNAL || number == TENSOR_LOCATION) continue;
        if (!stays || field.tag != tensor.data.tag) TSW_TRY(copy_field(w, field.whole));
    }
    if (stays) {
        const char *path;
        TSW_TRY(keep_file(w, w->model, &path));
        put_location(w->out, path, offset, tensor.bytes);
    }
    tsw_status status = tensor.external ? relocate(w, &tensor, copied) : TSW_OK;
    if (!status) return TSW_OK;
    return TSW_FAIL_IN(w->error, status, "external data \"%.*s\" of \"%.*s\"",
                       (int)TSW_MIN(tsw_pb_size(tensor.location), 200),
                       tensor.location.at ? (const char *)tensor.location.at : "",
                       (int)TSW_MIN(tsw_pb_size(tensor.name), 200),
                       tensor.name.at ? (const char *)tensor.name.at : "");
}

// Adds to the graph LAST_ROW = Gather(rows, [-1], axis = -2).
static void put_last_row(tsw_bytes *out, const char *rows) {
    size_t node = tsw_pb_open(out, GRAPH_NODE);
    tsw_pb_put_text(out, NODE_TYPE, "Gather");
    tsw_pb_put_text(out, NODE_INPUT, rows);
    tsw_pb_put_text(out, NODE_INPUT, LAST_INDEX);
    tsw_pb_put_text(out, NODE_OUTPUT, LAST_ROW);
    size_t axis = tsw_pb_open(out, NODE_ATTRIBUTE);
    tsw_pb_put_text(out, ATTRIBUTE_NAME, "axis");
    tsw_pb_put_int(out, ATTRIBUTE_TYPE, ONNX_KIND_INT);
    tsw_pb_put_int(out, ATTRIBUTE_INT, (uint64_t)-2);
    tsw_pb_close(out, axis);
    tsw_pb_close(out, node);
    size_t index = tsw_pb_open(out, GRAPH_INITIALIZER);
    tsw_pb_put_text(out, TENSOR_NAME, LAST_INDEX);
    tsw_pb_put_int(out, TENSOR_DTYPE, TSW_I64);
    tsw_pb_put_int(out, TENSOR_DIMS, 1);
    tsw_pb_put_int(out, TENSOR_INT64S, (uint64_t)-1);
    tsw_pb_close(out, index);
}

static bool is_head(const writer *w, onnx_message kind, tsw_pb message) {
    return kind == ONNX_NODE && w->head != TSW_NO_ID &&
           message.at == w->onnx->nodes[w->head].message.at;
}

// Only initializers and Constant nodes hold weights: ONNX Runtime reads other nodes' tensors
// without knowing the model's folder.
static tsw_status write_message(writer *w, onnx_message kind, tsw_pb message, bool holds_weights) {
    if (kind == ONNX_TENSOR) return write_tensor(w, message, holds_weights);
    if (kind == ONNX_GRAPH || kind == ONNX_FUNCTION || kind == ONNX_SPARSE)
        holds_weights = kind == ONNX_GRAPH;
    if (kind == ONNX_NODE)
        holds_weights &= tsw_pb_is(tsw_pb_last(message, PB_BYTES(NODE_TYPE)).bytes, "Constant");
    bool rewire = is_head(w, kind, message);
    for (tsw_pb_field field; tsw_pb_next(&message, &field);) {
        onnx_message inner = tsw_onnx_child(kind, field.tag);
        if (is_head(w, inner, field.bytes))
            put_last_row(w->out, w->onnx->values[w->onnx->ops[w->head].inputs.ids[0]].spec.name);
        if (inner <= ONNX_TENSOR) {
            size_t opened = tsw_pb_open(w->out, field.tag >> 3);
            w->depth += inner <= ONNX_GRAPH;
            TSW_TRY(write_message(w, inner, field.bytes, holds_weights));
            w->depth -= inner <= ONNX_GRAPH;
            tsw_pb_close(w->out, opened);
        } else if (rewire && field.tag == PB_BYTES(NODE_INPUT)) {
            tsw_pb_put_text(w->out, NODE_INPUT, LAST_ROW);
            rewire = false;
        } else if (kind != ONNX_MODEL || field.tag != PB_BYTES(MODEL_TRAINING)) {
            TSW_TRY(copy_field(w, field.whole));
        }
    }
    return TSW_OK;
}

#undef tsw_onnx_stub_create
tsw_status tsw_onnx_stub_create(const tsw_onnx *onnx, const char *path,
                                const tsw_onnx_stub_options *options, tsw_onnx_stub **out_stub,
                                tsw_error *error) {
    *out_stub = NULL;
    const tsw_allocator *allocator = &onnx->region.allocator;
    writer w = {.onnx = onnx, .error = error, .locations.region.allocator = *allocator};
    TSW_TRY(TSW_OPTIONS_READ(&w.options, inline_nested, options, error));
    if (!w.options.min_bytes) w.options.min_bytes = 16 << 10;
    w.head = w.options.last_logits && tsw_onnx_find_value(onnx, LAST_ROW) == TSW_NO_ID
                 ? tsw_onnx_find_head(onnx)
                 : TSW_NO_ID;
    TSW_TRY(locate_model(&w, path));
    w.stub = TSW_NEW(allocator, whole_stub, 1);
    if (!w.stub) return tsw_no_memory(error);
    w.out = &w.stub->shown.model;
    w.out->allocator = w.stub->files.region.allocator = *allocator;

    tsw_status status = write_message(&w, ONNX_MODEL, onnx->message, false);
    if (!status) status = tsw_bytes_status(w.out, error);
    tsw_names_release(&w.locations);
    tsw_free(allocator, w.resolved.items);
    w.stub->shown.files = w.stub->files.texts.items;
    w.stub->shown.file_count = (uint32_t)w.stub->files.texts.count;
    if (status)
        tsw_onnx_stub_destroy(&w.stub->shown);
    else
        *out_stub = &w.stub->shown;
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
