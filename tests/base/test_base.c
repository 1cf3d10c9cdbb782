#include <stdio.h>

#include "base/arith.h"
#include "base/bytes.h"
#include "base/error.h"
#include "base/names.h"
#include "support/check.h"

static tsw_error error;

TEST(long_messages_end_at_a_whole_character_and_keep_their_cause) {
    char text[3001] = {0};
    for (int i = 0; i < 3000; i++) text[i] = "\xE2\x82\xAC"[i % 3];
    tsw_error_set(&error, TSW_ERR_IO, "%s", text);
    size_t length = strlen(error.message);
    assert_string_equal(error.message + length - 4, "\xAC...");
    tsw_error_set(&error, TSW_ERR_IO, "the cause");
    assert_fails(tsw_error_prefix(&error, TSW_ERR_LIMIT, "%s", text), TSW_ERR_LIMIT, ": the cause");
    assert_non_null(strstr(error.message, "\xAC...: "));
    assert_int_equal(tsw_error_prefix(NULL, TSW_ERR_BUSY, "x"), TSW_ERR_BUSY);
    assert_string_equal(tsw_status_name(TSW_ERR_BUSY), "busy");
    assert_string_equal(tsw_status_name(-3), "unknown status");
    assert_string_equal(tsw_version(), TSW_VERSION);
}

TEST(options_may_be_older_or_newer) {
    uint32_t ours[3], older[] = {8, 5, 6}, newer[] = {16, 1, 2, 0};
    assert_ok(tsw_options_read(ours, sizeof ours, 8, older, &error));
    assert_true(ours[1] == 5 && ours[2] == 0);
    assert_ok(tsw_options_read(ours, sizeof ours, 8, newer, &error));
    assert_int_equal(ours[2], 2);
    newer[3] = 1;
    assert_fails(tsw_options_read(ours, sizeof ours, 8, newer, &error), TSW_ERR_UNSUPPORTED,
                 "option");
}

TEST(sizes_read_and_print) {
    const struct {
        const char *text;
        uint64_t bytes;
    } sizes[] = {{"4096", 4096},         {"256KiB", 262144},
                 {"1.5GiB", 1610612736}, {"2 MB", 2000000},
                 {"0.1k", 102},          {"3b", 3},
                 {"1tib", 1ull << 40},   {"18446744073709551615", UINT64_MAX}};
    uint64_t bytes;
    for (size_t i = 0; i < TSW_LENGTH(sizes); i++) {
        assert_ok(tsw_size_parse(sizes[i].text, &bytes, &error));
        assert_true(bytes == sizes[i].bytes);
    }
    const char *bad[] = {"", "-1", "1.5", "KiB", "1,024", "1e3", "4 KiBs", "1x", "."};
    for (size_t i = 0; i < TSW_LENGTH(bad); i++)
        assert_fails(tsw_size_parse(bad[i], &bytes, &error), TSW_ERR_FORMAT, "not a size");
    assert_fails(tsw_size_parse("18446744073709551616", &bytes, &error), TSW_ERR_LIMIT, "64 bits");
    assert_fails(tsw_size_parse("99999999TiB", &bytes, &error), TSW_ERR_LIMIT, "64 bits");

    assert_string_equal(tsw_count_label(0).text, "0");
    assert_string_equal(tsw_count_label(UINT64_MAX).text, "18,446,744,073,709,551,615");
    assert_string_equal(tsw_size_label(1023).text, "1023 B");
    assert_string_equal(tsw_size_label(1536).text, "1.5 KiB");
    assert_string_equal(tsw_size_label(1048575).text, "1.0 MiB");
    assert_string_equal(tsw_size_label(UINT64_MAX).text, "16.0 EiB");
    assert_true(tsw_size_kib(512) == 0.5 && tsw_size_mib(3 << 20) == 3 &&
                tsw_size_gib(1 << 29) == 0.5);
}

static tsw_status fill_and_truncate_names(const tsw_allocator *allocator, void *context) {
    (void)context;
    tsw_names names = {.region.allocator = *allocator};
    char text[16];
    for (uint32_t i = 0; i < 500; i++) {
        size_t length = (size_t)snprintf(text, sizeof text, "name.%u", (unsigned)i);
        (void)tsw_names_intern(&names, text, length);
        assert_int_equal(tsw_names_intern(&names, text, length), i);
    }
    tsw_names_truncate(&names, 200);
    for (uint32_t i = 0; i < 500; i++) {
        size_t length = (size_t)snprintf(text, sizeof text, "name.%u", (unsigned)i);
        assert_int_equal(tsw_names_find(&names, text, length), i < 200 ? i : TSW_NO_ID);
    }
    tsw_names_release(&names);
    return TSW_OK;
}

TEST(names_keep_their_ids) { fail_each_allocation(fill_and_truncate_names, NULL); }

static tsw_status write_text(const tsw_allocator *allocator, void *context) {
    (void)context;
    tsw_bytes text = {.allocator = *allocator};
    tsw_bytes_puts(&text, "a");
    tsw_bytes_printf(&text, "%600d", 7);
    tsw_status status = tsw_bytes_status(&text, NULL);
    if (!status) assert_true(text.size == 601 && !strcmp(text.data + 599, " 7"));
    assert_null(tsw_bytes_extend(&text, SIZE_MAX));
    tsw_bytes_release(&text);
    return status;
}

TEST(a_failed_append_is_remembered) { fail_each_allocation(write_text, NULL); }

TEST(a_buffer_allocator_keeps_blocks_apart_and_gets_everything_back) {
    static char buffer[20001];
    tsw_allocator heap = tsw_allocator_from_buffer(buffer + 1, 20000);
    unsigned char *blocks[40] = {0};
    size_t sizes[40] = {0};
    uint64_t seed = 1;
    for (int step = 0; step < 20000; step++) {
        size_t i = tsw_random(&seed) % 40, size = step < 19000 ? tsw_random(&seed) % 1200 : 0;
        unsigned char *block = heap.reallocate(heap.context, blocks[i], size);
        if (size && !block) continue;
        assert_int_equal((uintptr_t)block % 16, 0);
        for (size_t k = 0; k < size; k++) {
            if (k < sizes[i] && block[k] != i) fail_msg("block %d was overwritten", (int)i);
            block[k] = (unsigned char)i;
        }
        blocks[i] = block;
        sizes[i] = size;
    }
    assert_null(heap.reallocate(heap.context, NULL, SIZE_MAX));
    assert_non_null(heap.reallocate(heap.context, NULL, 20000 - 64));
    heap = tsw_allocator_from_buffer(buffer, 8);
    assert_null(heap.reallocate(heap.context, NULL, 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_messages_end_at_a_whole_character_and_keep_their_cause),
        cmocka_unit_test(options_may_be_older_or_newer),
        cmocka_unit_test(sizes_read_and_print),
        cmocka_unit_test(names_keep_their_ids),
        cmocka_unit_test(a_failed_append_is_remembered),
        cmocka_unit_test(a_buffer_allocator_keeps_blocks_apart_and_gets_everything_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
