#include "support/check.h"
#include "tenstow/table.h"

static const char csv[] = "id,lower,upper,size,hint,gaps,parent,parent_offset,offset\n"
                          "\"in \"\"quotes\"\"\",0,6,64,-1,,,,\n"
                          "child,0,2,16,-1,,\"in \"\"quotes\"\"\",8,8\n"
                          "idle,0,9,32,64,1-3 5-7@16:20,,,\n";
static const char json[] =
    "{\"format\":\"tenstow-plan\",\"version\":1,\"title\":\"t\",\"steps\":[\"\",\"ADD\"],"
    "\"buffers\":[{\"id\":\"a\",\"lower\":0,\"upper\":3,\"size\":8},{\"id\":\"b\",\"lower\":0,"
    "\"upper\":3,\"size\":8,\"shape\":\"i8 [8]\",\"gaps\":[{\"lower\":1,\"upper\":2}]}]}";

static tsw_status read_and_write(const tsw_allocator *allocator, void *text) {
    tsw_table *table;
    tsw_bytes out = {.allocator = *allocator};
    tsw_status status = tsw_table_read(text, strlen(text), allocator, &table, NULL);
    if (status == TSW_OK) status = tsw_table_write_csv(table, &out, NULL);
    if (status == TSW_OK && text == csv) assert_string_equal(out.data, csv);
    if (status == TSW_OK) status = tsw_table_write_json(table, &out, NULL);
    tsw_bytes_release(&out);
    tsw_table_destroy(table);
    return status;
}

TEST(survives_each_failed_allocation) {
    fail_each_allocation(read_and_write, (void *)csv);
    fail_each_allocation(read_and_write, (void *)json);
}

TEST(optional_columns_cover_the_rows_before_their_first_entry) {
    tsw_error error;
    tsw_table *table;
    assert_ok(tsw_table_read(csv, strlen(csv), NULL, &table, &error));
    assert_true(table->offsets[0] == TSW_NO_OFFSET && table->offsets[1] == 8);
    assert_true(table->hints[1] == TSW_NO_OFFSET && table->hints[2] == 64);
    assert_fails(tsw_table_verify(table, 0, 0, NULL, NULL, &error), TSW_ERR_NOT_FOUND, "no offset");
    tsw_table_destroy(table);

    assert_ok(tsw_table_read(json, strlen(json), NULL, &table, &error));
    assert_null(table->shapes[0]);
    assert_string_equal(table->shapes[1], "i8 [8]");
    assert_null(tsw_table_step_name(table, 0));
    assert_string_equal(tsw_table_step_name(table, 1), "ADD");
    assert_null(tsw_table_step_name(table, 2));
    tsw_table_destroy(table);
}

TEST(lists_the_largest_holders_at_a_step) {
    tsw_error error;
    tsw_table *table;
    tsw_holder top[2];
    assert_ok(tsw_table_read(csv, strlen(csv), NULL, &table, &error));
    assert_int_equal(tsw_table_alive(table, 0, top, 2), 3);
    assert_true(top[0].buffer == 0 && top[1].buffer == 2 && top[1].bytes == 32);
    assert_int_equal(tsw_table_alive(table, 2, NULL, 0), 1);
    assert_int_equal(tsw_table_alive(table, 6, top, 2), 1);
    assert_int_equal(top[0].bytes, 4);
    tsw_table_destroy(table);
}

TEST(a_bare_problem_is_written_with_numbers_pins_and_alignment) {
    tsw_buffer buffers[] = {
        {.upper = 2, .size_bytes = 5, .alignment = 6},
        {.upper = 1, .size_bytes = 7, .offset = 8, .placement = TSW_PLACE_PINNED}};
    tsw_table table = {.problem = {.buffers = buffers, .buffer_count = 2, .alignment = 4}};
    tsw_error error;
    tsw_bytes out = {0};
    assert_ok(tsw_table_write_csv(&table, &out, &error));
    assert_string_equal(out.data,
                        "id,lower,upper,size,alignment,offset\n0,0,2,5,12,\n1,0,1,7,4,8\n");
    table.columns = "id,colour";
    assert_fails(tsw_table_write_csv(&table, &out, &error), TSW_ERR_ARGUMENT, "colour");
    tsw_bytes_release(&out);
}

static bool is_plan(const char *text) { return tsw_table_is_json(text, strlen(text)); }

TEST(tells_a_plan_from_other_json) {
    assert_true(is_plan(json));
    assert_true(is_plan("\xEF\xBB\xBF { \"alignment\": 1, \"buffers\": ["));
    assert_false(is_plan("{\"version\":1,\"tensors\":[{\"name\":\"buffers\"}]}"));
    assert_false(is_plan("{\"format\":\"tenstow-registry\"}"));
    assert_false(is_plan("[]"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(survives_each_failed_allocation),
        cmocka_unit_test(optional_columns_cover_the_rows_before_their_first_entry),
        cmocka_unit_test(lists_the_largest_holders_at_a_step),
        cmocka_unit_test(a_bare_problem_is_written_with_numbers_pins_and_alignment),
        cmocka_unit_test(tells_a_plan_from_other_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
