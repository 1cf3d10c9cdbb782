#include <stdio.h>
#include <unistd.h>

#include "support/check.h"
#include "tenstow/file.h"
#include "tenstow/workload.h"

static char path[] = "/tmp/tenstow-workload-XXXXXX";

static int write_table(__attribute__((unused)) void **state) {
    static const char csv[] = "id,lower,upper,size,hint,parent,parent_offset,offset\n"
                              "a,0,2,8,,,,\nb,1,3,4,,a,4,4\nc,1,3,8,100,,,\n";
    return close(mkstemp(path)) || tsw_file_save(path, csv, strlen(csv), NULL);
}

static int remove_table(__attribute__((unused)) void **state) { return remove(path); }

static tsw_status open_and_plan(const tsw_allocator *allocator, void *context) {
    (void)context;
    tsw_error error;
    tsw_workload *workload;
    tsw_workload_result result;
    assert_ok_retried(tsw_workload_open(path, &(tsw_workload_options){.allocator = allocator},
                                        &workload, &error));
    assert_ok_retried(tsw_workload_plan(workload, NULL, &result, &error));
    assert_true(result.arena_bytes == 16 && result.pinned == 1 && !result.hints_kept);
    tsw_workload_destroy(workload);
    return TSW_OK;
}

TEST(is_usable_after_each_failed_allocation) { fail_each_allocation(open_and_plan, NULL); }

TEST(can_be_planned_again) {
    tsw_error error;
    tsw_workload *workload;
    tsw_workload_result result;
    assert_ok(tsw_workload_open(path, NULL, &workload, &error));
    assert_null(tsw_workload_table(workload)->offsets);
    assert_null(tsw_workload_micro_needs(workload));
    tsw_plan_options options = {.capacity_bytes = 15};
    assert_fails(tsw_workload_plan(workload, &options, &result, &error), TSW_ERR_NO_FIT,
                 "At step 1, 16 bytes are alive: \"a\" (8 B), \"c\" (8 B), \"b\" (4 B)");
    assert_int_equal(result.verdict, TSW_PLAN_INFEASIBLE);
    options.capacity_bytes = 108;
    assert_ok(tsw_workload_plan(workload, &options, &result, &error));
    assert_true(result.hints_kept && result.verdict == TSW_PLAN_FEASIBLE);
    assert_int_equal(tsw_workload_table(workload)->offsets[2], 100);
    tsw_workload_destroy(workload);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(is_usable_after_each_failed_allocation),
        cmocka_unit_test(can_be_planned_again),
    };
    return cmocka_run_group_tests(tests, write_table, remove_table);
}
