// Spec JSON, logs and pipe frames. Whatever is read must be written, and then stay as it is.
#include <string.h>

#include "base/arith.h"
#include "base/bytes.h"
#include "base/error.h"
#include "formats/mlgo/frame.h"
#include "fuzz.h"

typedef struct input {
    const char *data;
    size_t size;
    size_t step; // The most that one read gives.
} input;

static tsw_status take(void *context, void *data, size_t capacity, size_t *out_size,
                       __attribute__((unused)) tsw_error *error) {
    input *from = context;
    *out_size = TSW_MIN(TSW_MIN(capacity, from->step), from->size);
    memcpy(data, from->data, *out_size);
    from->data += *out_size;
    from->size -= *out_size;
    return TSW_OK;
}

// Each of these says whether it read all of `from`.

static bool copy_specs(input from, tsw_bytes *out) {
    tsw_spec_list *list;
    tsw_spec *spec;
    if (tsw_spec_list_read_json(from.data, from.size, NULL, &list, NULL)) return false;
    FUZZ_CHECK(tsw_spec_list_write_json(list, out, NULL) == TSW_OK);
    if (tsw_spec_read_json(from.data, from.size, NULL, &spec, NULL) == TSW_OK)
        FUZZ_CHECK(list->count == 1 && tsw_spec_equal(spec, list->specs));
    tsw_spec_destroy(spec);
    tsw_spec_list_destroy(list);
    return true;
}

static bool copy_log(input from, tsw_bytes *out) {
    tsw_log_reader *reader;
    tsw_log_writer *writer;
    if (tsw_log_reader_create((tsw_source){take, &from}, NULL, &reader, NULL)) return false;
    FUZZ_CHECK(!tsw_log_writer_create(tsw_log_reader_header(reader), out, NULL, &writer, NULL));
    tsw_log_record record;
    tsw_status status;
    while (!(status = tsw_log_read(reader, &record, NULL)) && record.kind != TSW_LOG_END) {
        if (record.kind == TSW_LOG_CONTEXT)
            FUZZ_CHECK(!tsw_log_write_context(writer, record.context, NULL));
        if (record.kind == TSW_LOG_OBSERVATION)
            FUZZ_CHECK(
                !tsw_log_write_observation(writer, record.tensors, record.tensor_count, NULL));
        if (record.kind != TSW_LOG_OUTCOME) continue;
        status = tsw_log_write_outcome(writer, record.tensors, NULL);
        FUZZ_CHECK(status == TSW_OK || status == TSW_ERR_STATE);
    }
    tsw_log_writer_destroy(writer);
    tsw_log_reader_destroy(reader);
    return status == TSW_OK;
}

// With `advice` the frames are answers.
static bool copy_frames(input from, tsw_protocol protocol, const tsw_spec *advice, tsw_bytes *out) {
    tsw_stream stream = {.source = {take, &from}};
    tsw_frame frame = {0};
    while (advice ? !tsw_frame_read_answer(&frame, protocol, &stream, advice, NULL)
                  : !tsw_frame_read_request(&frame, protocol, &stream, NULL, NULL))
        FUZZ_CHECK(advice
                       ? !tsw_frame_write_answer(protocol, frame.tensors, out, NULL)
                       : !tsw_frame_write_request(protocol, frame.tensors, frame.count, out, NULL));
    bool whole = tsw_stream_exhausted(&stream);
    tsw_frame_release(&frame);
    tsw_stream_release(&stream);
    return whole;
}

// The first byte picks the form, and for an answer its type.
static bool copy(uint8_t choice, input from, tsw_bytes *out) {
    static const tsw_dtype types[] = {TSW_I64, TSW_F32, TSW_F64, TSW_I8,
                                      TSW_U16, TSW_U64, TSW_BOOL};
    tsw_spec advice = {"a", types[choice / 6 % TSW_LENGTH(types)], .rank = 1,
                       .dims = {{TSW_ANY, NULL}}};
    unsigned form = choice % 6;
    if (form == 0) return copy_specs(from, out);
    if (form == 1) return copy_log(from, out);
    return copy_frames(from, form % 2 ? TSW_PROTOCOL_JSON : TSW_PROTOCOL_BITSTREAM,
                       form < 4 ? NULL : &advice, out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size) return 0;
    // The JSON form loses the sign of zero on its second reading, so it settles one round later.
    tsw_bytes texts[3] = {{0}};
    input from = {(const char *)data + 1, size - 1, size % 7 ? SIZE_MAX : 3};
    copy(data[0], from, &texts[0]);
    for (int i = 1; i < 3 && texts[0].size; i++)
        FUZZ_CHECK(
            copy(data[0], (input){texts[i - 1].data, texts[i - 1].size, SIZE_MAX}, &texts[i]));
    const tsw_bytes *settled = &texts[data[0] % 6 == 3 || data[0] % 6 == 5];
    FUZZ_CHECK(settled->size == texts[2].size);
    FUZZ_CHECK(!settled->size || memcmp(settled->data, texts[2].data, settled->size) == 0);
    for (int i = 0; i < 3; i++) tsw_bytes_release(&texts[i]);
    return 0;
}
