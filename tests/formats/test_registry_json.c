#include "support/check.h"
#include "tenstow/registry_json.h"

static tsw_error error;

// Version 1, exactly as it is written. Every later release must read it.
static const char document[] =
    "{\n"
    "  \"format\": \"tenstow-registry\",\n"
    "  \"version\": 1,\n"
    "  \"symbols\": [\n"
    "    {\"name\": \"past\", \"min\": 0, \"max\": 9007199254740993},\n"
    "    {\"name\": \"my size\", \"min\": 1}\n"
    "  ],\n"
    "  \"tensors\": [\n"
    "    {\"name\": \"k%d\", \"io\": \"input\", \"dtype\": \"int4\", \"shape\": [2, \"past\", "
    "null], "
    "\"layers\": 2},\n"
    "    {\"name\": \"next_k%d\", \"io\": \"output\", \"dtype\": \"int4\", \"shape\": [\"past + "
    "1\", "
    "\"my size\"], \"layers\": 2},\n"
    "    {\"name\": \"\\\"\xC3\xA9\", \"io\": \"internal\", \"dtype\": \"bool\", \"shape\": null, "
    "\"port\": -1}\n"
    "  ],\n"
    "  \"state\": [\n"
    "    {\"output\": \"next_k0\", \"input\": \"k0\"},\n"
    "    {\"output\": \"next_k1\", \"input\": \"k1\"}\n"
    "  ]\n"
    "}\n";

static tsw_status round_trip(const tsw_allocator *allocator, void *context) {
    (void)context;
    tsw_registry *registry;
    tsw_bytes text = {.allocator = *allocator};
    assert_ok_retried(
        tsw_registry_from_json(document, strlen(document), allocator, &registry, &error));
    assert_true(tsw_registry_count(registry) == 5 && tsw_registry_state_partner(registry, 1) == 3);
    tsw_status status = tsw_registry_to_json(registry, &text, &error);
    if (!status) assert_string_equal(text.data, document);
    tsw_bytes_release(&text);
    tsw_registry_destroy(registry);
    return status;
}

TEST(version_1_round_trips_byte_for_byte) { fail_each_allocation(round_trip, NULL); }

TEST(a_name_that_json_cannot_hold_is_an_error) {
    tsw_registry *registry;
    tsw_bytes text = {0};
    assert_ok(tsw_registry_create(NULL, &registry, &error));
    assert_ok(tsw_registry_add(registry, &(tsw_spec){"\xFF", TSW_U8, .rank = 0}, NULL, &error));
    assert_fails(tsw_registry_to_json(registry, &text, &error), TSW_ERR_FORMAT, "UTF-8");
    tsw_bytes_release(&text);
    tsw_registry_destroy(registry);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_1_round_trips_byte_for_byte),
        cmocka_unit_test(a_name_that_json_cannot_hold_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
