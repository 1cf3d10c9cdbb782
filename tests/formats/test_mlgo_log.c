// Spec JSON, logs and frames from C: refusals, retries and failed allocations.
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "formats/mlgo/frame.h"
#include "support/check.h"

static const char spec_text[] = "{\"name\":\"a\",\"type\":\"float\",\"port\":0,\"shape\":[1,4]}";
static const char log_text[] =
    "{\"features\":[{\"name\":\"b\",\"type\":\"uint8_t\",\"port\":0,\"shape\":[1]},"
    "{\"name\":\"h\",\"type\":\"int16_t\",\"port\":0,\"shape\":[]}],"
    "\"score\":{\"name\":\"s\",\"type\":\"uint8_t\",\"port\":0,\"shape\":[1]}}\n"
    "{\"context\":\"f\\t\"}\n{\"observation\":0}\n\nAA\n{\"outcome\":0}\n\n\n";

// Gives one byte at a time, up to `available`.
typedef struct trickle {
    const char *data;
    size_t available, position;
} trickle;

static tsw_status drip(void *context, void *data, __attribute__((unused)) size_t capacity,
                       size_t *out_size, __attribute__((unused)) tsw_error *error) {
    trickle *from = context;
    *out_size = from->position < from->available;
    if (*out_size) *(char *)data = from->data[from->position++];
    return TSW_OK;
}

static tsw_tensor wrap(const char *name, tsw_dtype dtype, tsw_shape shape, void *data) {
    tsw_tensor tensor;
    tsw_error error;
    assert_ok(tsw_tensor_wrap(&tensor, name, dtype, shape, data, &error));
    return tensor;
}

TEST(specs_that_llvm_cannot_hold_append_nothing) {
    tsw_error error;
    tsw_bytes out = {0};
    tsw_spec good = tsw_spec_make("a", TSW_F32, TSW_SHAPE(1, 4)), bad = good;
    assert_ok(tsw_spec_write_json(&good, &out, &error));
    bad.dtype = TSW_F16;
    assert_fails(tsw_spec_write_json(&bad, &out, &error), TSW_ERR_UNSUPPORTED, "float16");
    bad = good;
    bad.dims[0].expression = "batch";
    assert_fails(tsw_spec_write_json(&bad, &out, &error), TSW_ERR_NOT_FOUND, "not fixed");
    bad = good;
    bad.name = "\xFF";
    assert_fails(tsw_spec_write_json(&bad, &out, &error), TSW_ERR_ARGUMENT, "UTF-8");
    bad.name = "k%d";
    bad.layers = 2;
    tsw_spec_list list = {(tsw_spec[]){good, bad}, NULL, 2};
    assert_fails(tsw_spec_list_write_json(&list, &out, &error), TSW_ERR_UNSUPPORTED, "layers");
    assert_string_equal(out.data, spec_text);
    tsw_bytes_release(&out);
}

TEST(a_growing_log_can_be_read_again) {
    tsw_error error;
    trickle from = {log_text, (size_t)(strchr(log_text, '\n') - log_text) + 1, 0};
    tsw_log_reader *reader;
    assert_ok(tsw_log_reader_create((tsw_source){drip, &from}, NULL, &reader, &error));
    char kinds[8] = "";
    while (from.available++ < strlen(log_text)) {
        tsw_log_record record;
        if (tsw_log_read(reader, &record, &error) != TSW_OK) {
            assert_int_equal(record.kind, TSW_LOG_CUT_SHORT);
            continue;
        }
        kinds[strlen(kinds)] = (char)('0' + record.kind);
        assert_string_equal(record.context, "f\t");
        if (record.kind != TSW_LOG_OBSERVATION) continue;
        const int16_t *aligned = tsw_tensor_data(&record.tensors[1], TSW_I16, &error);
        assert_true(aligned && *aligned == 0x4141);
    }
    assert_string_equal(kinds, "123");
    tsw_log_reader_destroy(reader);
    assert_fails(tsw_log_reader_open("/dev/null", NULL, &reader, &error), TSW_ERR_FORMAT, "empty");
    assert_fails(tsw_log_reader_open("/", NULL, &reader, &error), TSW_ERR_IO, "directory");
    assert_fails(tsw_log_reader_open("", NULL, &reader, &error), TSW_ERR_IO, "No such file");
}

// Each call is repeated if it runs out of memory, and the wrong ones must leave no trace.
static tsw_status write_log(const tsw_allocator *allocator, __attribute__((unused)) void *context) {
    tsw_error error;
    tsw_spec specs[] = {tsw_spec_make("b", TSW_U8, TSW_SHAPE(1)),
                        tsw_spec_make("h", TSW_I16, (tsw_shape){0}),
                        tsw_spec_make("s", TSW_U8, TSW_SHAPE(1))};
    tsw_tensor row[] = {wrap(NULL, TSW_U8, TSW_SHAPE(1), (uint8_t[]){'\n'}),
                        wrap(NULL, TSW_I16, (tsw_shape){0}, (int16_t[]){0x4141})};
    tsw_log_header header = {specs, 2, &specs[2], NULL};
    tsw_bytes out = {.allocator = *allocator};
    tsw_log_writer *writer;
    assert_ok_retried(tsw_log_writer_create(&header, &out, allocator, &writer, &error));
    assert_ok_retried(tsw_log_write_context(writer, "f\t", &error));
    assert_fails(tsw_log_write_outcome(writer, row, &error), TSW_ERR_STATE, "no observation");
    assert_fails(tsw_log_write_observation(writer, row, 1, &error), TSW_ERR_MISMATCH, "2 features");
    assert_ok_retried(tsw_log_write_observation(writer, row, 2, &error));
    assert_fails(tsw_log_write_outcome(writer, row + 1, &error), TSW_ERR_MISMATCH,
                 "\"s\" must be uint8 [1], not int16 []");
    assert_ok_retried(tsw_log_write_outcome(writer, row, &error));
    assert_string_equal(out.data, log_text);
    tsw_log_writer_destroy(writer);
    tsw_bytes_release(&out);
    return TSW_OK;
}

static tsw_status export_log(const tsw_allocator *allocator, void *directory) {
    tsw_file file = {.data = log_text, .size = strlen(log_text), .descriptor = -1};
    tsw_log_reader *reader;
    TSW_TRY(tsw_log_reader_from_file(&file, allocator, &reader, NULL));
    tsw_log_counts counts;
    tsw_status status = tsw_log_scan(reader, directory, &counts, NULL);
    tsw_log_reader_destroy(reader);
    static const char *const names[] = {"b.npy", "h.npy", "s.npy", "contexts.jsonl", ""};
    for (size_t i = 0; i < 5; i++) {
        char path[80];
        (void)snprintf(path, sizeof path, "%s/%s", (char *)directory, names[i]);
        assert_int_equal(remove(path) == 0, status == TSW_OK);
    }
    return status;
}

static tsw_status read_specs(const tsw_allocator *allocator,
                             __attribute__((unused)) void *context) {
    tsw_spec *spec;
    TSW_TRY(tsw_spec_read_json(spec_text, strlen(spec_text), allocator, &spec, NULL));
    tsw_bytes text = {.allocator = *allocator};
    tsw_spec_list *list = NULL, outputs = {spec, (const char *[]){"decision"}, 1};
    tsw_status status = tsw_spec_list_write_json(&outputs, &text, NULL);
    if (!status) status = tsw_spec_list_read_json(text.data, text.size, allocator, &list, NULL);
    spec->io = TSW_OUTPUT;
    if (!status) assert_true(tsw_spec_equal(spec, list->specs));
    tsw_spec_list_destroy(list);
    tsw_bytes_release(&text);
    tsw_spec_destroy(spec);
    return status;
}

TEST(every_allocation_may_fail) {
    char directory[] = "/tmp/tenstow-test-XXXXXX";
    assert_true(mkdtemp(directory) && rmdir(directory) == 0);
    fail_each_allocation(write_log, NULL);
    fail_each_allocation(export_log, directory);
    fail_each_allocation(read_specs, NULL);
}

// What comes back when `text` is read as a JSON answer of this type and written again.
static const char *convert(const char *text, tsw_dtype dtype, int64_t extent) {
    static tsw_error result;
    char framed[128] = "";
    framed[0] = (char)snprintf(framed + 8, sizeof framed - 8, "{\"out\": %s}", text);
    trickle from = {framed, 8 + (size_t)framed[0], 0};
    tsw_stream stream = {.source = {drip, &from}};
    tsw_spec advice = {.name = "a", .dtype = dtype, .rank = 1, .dims[0].extent = extent};
    tsw_frame frame = {0};
    tsw_bytes out = {0};
    if (tsw_frame_read_answer(&frame, TSW_PROTOCOL_JSON, &stream, &advice, &result) == TSW_OK &&
        tsw_frame_write_answer(TSW_PROTOCOL_JSON, frame.tensors, &out, &result) == TSW_OK)
        tsw_error_set(&result, TSW_OK, "%s", out.data + 8);
    tsw_bytes_release(&out);
    tsw_frame_release(&frame);
    tsw_stream_release(&stream);
    return result.message;
}

TEST(json_answers_take_the_type_asked_for) {
    assert_string_equal(convert("[-128, 127.0, true]", TSW_I8, TSW_ANY), "{\"out\":[-128,127,1]}");
    assert_string_equal(convert("65535", TSW_U16, 1), "{\"out\":[65535]}");
    assert_string_equal(convert("-2147483648", TSW_I32, 1), "{\"out\":[-2147483648]}");
    assert_string_equal(convert("[1, 0.1]", TSW_F32, 2), "{\"out\":[1,0.10000000149011612]}");
    assert_string_equal(convert("128", TSW_I8, 1), "value 1 of \"out\" is no int8");
    assert_string_equal(convert("-129", TSW_I8, 1), "value 1 of \"out\" is no int8");
    assert_string_equal(convert("-1", TSW_U64, 1), "value 1 of \"out\" is no uint64");
    assert_string_equal(convert("[1, 2]", TSW_BOOL, 2), "value 2 of \"out\" is no bool");
    assert_string_equal(convert("0.5", TSW_I64, 1), "value 1 of \"out\" is no int64");
    assert_string_equal(convert("1e39", TSW_F32, 1), "value 1 of \"out\" is no float32");
    assert_string_equal(convert("[1, 2]", TSW_I64, 3),
                        "\"a\" has the shape [3], but 2 values came");
    assert_string_equal(convert("1", TSW_F16, 1), "MLCompilerBridge has no type for float16");
}

TEST(frames_refuse_what_they_cannot_carry) {
    tsw_error error;
    tsw_bytes out = {0};
    tsw_tensor nan = wrap("x", TSW_F32, TSW_SHAPE(1), (float[]){NAN});
    tsw_tensor huge = wrap(NULL, TSW_U64, TSW_SHAPE(1), (uint64_t[]){UINT64_MAX});
    assert_fails(tsw_frame_write_request(TSW_PROTOCOL_JSON, &nan, 1, &out, &error),
                 TSW_ERR_ARGUMENT, "\"x\": value 1 is not finite");
    assert_fails(tsw_frame_write_answer(TSW_PROTOCOL_JSON, &huge, &out, &error), TSW_ERR_ARGUMENT,
                 "past int64");
    assert_fails(tsw_frame_write_request(TSW_PROTOCOL_BITSTREAM, &huge, 1, &out, &error),
                 TSW_ERR_ARGUMENT, "no name");
    tsw_tensor twice[] = {nan, nan};
    assert_fails(tsw_frame_write_request(TSW_PROTOCOL_BITSTREAM, twice, 2, &out, &error),
                 TSW_ERR_ARGUMENT, "two tensors are named \"x\"");
    assert_int_equal(out.size, 0);
    tsw_bytes_release(&out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(specs_that_llvm_cannot_hold_append_nothing),
        cmocka_unit_test(a_growing_log_can_be_read_again),
        cmocka_unit_test(every_allocation_may_fail),
        cmocka_unit_test(json_answers_take_the_type_asked_for),
        cmocka_unit_test(frames_refuse_what_they_cannot_carry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
