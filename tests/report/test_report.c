#include <stdio.h>
#include <unistd.h>

#include "support/check.h"
#include "tenstow/report.h"

static const tsw_gap gaps[] = {{1, 2, 0, 4}};
static const tsw_buffer buffers[] = {
    {.upper = 3, .size_bytes = 16, .gap_count = 1},
    {.lower = 1, .upper = 4, .size_bytes = 8, .offset = 8, .placement = TSW_PLACE_INSIDE},
    {.lower = 2, .upper = 5, .size_bytes = 32},
};
static const uint64_t offsets[] = {0, 8, 16};
static const tsw_table table = {.problem = {buffers, 3, 1, gaps}, .offsets = offsets};

static tsw_status save_all(const tsw_allocator *allocator, void *context) {
    (void)context;
    static const char *const paths[] = {"a.csv", "a.json", "a.HTML", "a.svg", "a.h"};
    const tsw_table tables[] = {table, table};
    tsw_status status = tsw_report_save(tables, 2, paths, 5, allocator, NULL);
    for (int i = 0; i < 5; i++) assert_int_equal(remove(paths[i]) == 0, status == TSW_OK);
    return status;
}

TEST(a_failed_allocation_leaves_no_file) {
    char folder[] = "/tmp/tenstow-report-XXXXXX";
    assert_true(mkdtemp(folder) && chdir(folder) == 0);
    fail_each_allocation(save_all, NULL);
    assert_true(chdir("/") == 0 && rmdir(folder) == 0);
}

TEST(refuses_what_is_not_a_plan) {
    tsw_error error;
    tsw_bytes out = {0};
    tsw_table other = {.problem = table.problem};
    assert_fails(tsw_report_html(&other, 1, &out, &error), TSW_ERR_NOT_FOUND, "offset");
    assert_fails(tsw_report_svg(&table, 0, &out, &error), TSW_ERR_ARGUMENT, "needs a table");
    assert_fails(tsw_report_render(&table, 1, "a.png", &out, &error), TSW_ERR_ARGUMENT, "end in");
    other.offsets = (const uint64_t[]){0, 8, 12};
    assert_fails(tsw_report_header(&other, "p", &out, &error), TSW_ERR_INVALID_PLAN, "step 2");
    other.offsets = (const uint64_t[]){0, 8, UINT64_MAX - 1};
    assert_fails(tsw_report_svg(&other, 1, &out, &error), TSW_ERR_LIMIT, "2^63");
    assert_int_equal(out.size, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_allocation_leaves_no_file),
        cmocka_unit_test(refuses_what_is_not_a_plan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
