// The walk enters only messages that are large enough to hold a weight, and copies every other
// field whole. A field's header is copied first, so the image can be parsed as it fills. Reads go
// through a window, since reading ahead into the image would touch the pages of the weights.
#include "formats/onnx/skim.h"

#include "base/arith.h"
#include "base/error.h"
#include "formats/onnx/constants.h"
#include "formats/onnx/schema.h"

enum {
    WINDOW_BYTES = 64 << 10,
    HEADER_BYTES = 15, // The longest tag and length.
    SMALLEST_SKIPPED = 256,
    DEEPEST = 3 * TSW_ONNX_MAX_NESTING + 4, // A graph, a node and an attribute for each level.
};

typedef struct skimmer {
    onnx_source source;
    uint8_t *image;
    size_t size;
    uint64_t min_bytes;
    uint8_t *window;
    size_t window_start, window_end;
    tsw_error *error;
} skimmer;

static tsw_status fetch(skimmer *s, const uint8_t *first, size_t size) {
    for (size_t at = (size_t)(first - s->image), end = at + size; at < end;) {
        if (at < s->window_start || at >= s->window_end) {
            if (end - at >= WINDOW_BYTES)
                return s->source.read(s->source.context, at, s->image + at, end - at, s->error);
            s->window_start = at;
            s->window_end = at + TSW_MIN(s->size - at, WINDOW_BYTES);
            TSW_TRY(s->source.read(s->source.context, at, s->window, s->window_end - at, s->error));
        }
        size_t count = TSW_MIN(end, s->window_end) - at;
        memcpy(s->image + at, s->window + (at - s->window_start), count);
        at += count;
    }
    return TSW_OK;
}

static bool is_payload(onnx_message kind, uint32_t tag) {
    return kind == ONNX_TENSOR && (tag == PB_BYTES(TENSOR_RAW) || tag == PB_BYTES(TENSOR_FLOATS) ||
                                   tag == PB_BYTES(TENSOR_DOUBLES));
}

static tsw_status skim(skimmer *s, onnx_message kind, tsw_pb message, int depth) {
    bool skipped = false;
    for (tsw_pb rest = message; tsw_pb_size(rest);) {
        tsw_pb_field field;
        TSW_TRY(fetch(s, rest.at, TSW_MIN(tsw_pb_size(rest), HEADER_BYTES)));
        // Enough for the reader to find the damage, or to tell what other format this is.
        if (!tsw_pb_next(&rest, &field))
            return fetch(s, rest.at, TSW_MIN(tsw_pb_size(rest), WINDOW_BYTES));
        bool large = tsw_pb_size(field.bytes) >= s->min_bytes;
        onnx_message inner = tsw_onnx_child(kind, field.tag);
        if (large && is_payload(kind, field.tag))
            skipped = true;
        else if (large && inner <= ONNX_TENSOR && depth < DEEPEST)
            TSW_TRY(skim(s, inner, field.bytes, depth + 1));
        else
            TSW_TRY(fetch(s, field.bytes.at, tsw_pb_size(field.bytes)));
    }
    // Bytes that are not just the tensor's cannot be pointed at, so a writer will copy them.
    if (skipped && !tsw_onnx_parse_tensor(message).data.tag)
        return fetch(s, message.at, tsw_pb_size(message));
    return TSW_OK;
}

tsw_status tsw_onnx_skim(onnx_source source, void *image, size_t size, uint64_t min_bytes,
                         const tsw_allocator *allocator, tsw_error *error) {
    if (!size) return TSW_OK;
    skimmer s = {source, image, size, TSW_MAX(min_bytes, SMALLEST_SKIPPED), .error = error};
    s.window = TSW_NEW(allocator, uint8_t, TSW_MIN(size, WINDOW_BYTES));
    if (!s.window) return tsw_no_memory(error);
    tsw_status status = skim(&s, ONNX_MODEL, (tsw_pb){s.image, s.image + size}, 0);
    tsw_free(allocator, s.window);
    return status;
}

tsw_status tsw_onnx_skim_finish(onnx_source source, void *image, const tsw_onnx *onnx,
                                uint64_t min_bytes, tsw_error *error) {
    onnx_constant constant;
    for (uint32_t id = 0; id < tsw_onnx_constant_count(onnx); id++) {
        if (!tsw_onnx_get_constant(onnx, id, &constant) || constant.home != ONNX_IN_MODEL ||
            constant.freedom == ONNX_ANYWHERE ||
            constant.bytes < TSW_MAX(min_bytes, SMALLEST_SKIPPED))
            continue;
        TSW_TRY(source.read(source.context, constant.offset, (char *)image + constant.offset,
                            (size_t)constant.bytes, error));
    }
    return TSW_OK;
}
