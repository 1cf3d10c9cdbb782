// tool_advisor POLICY COMMAND...: uses one advisor many times, failing each allocation in turn. The
// command must ask one question. The last run leaves the file "log".
#include "support/check.h"
#include "tenstow/advisor.h"

static char **arguments;

TEST(an_advisor_survives_cancelling_and_starving) {
    tsw_error error;
    counter count = {0, 1, 0};
    tsw_allocator allocator = counter_allocator(&count);
    tsw_advisor_options options = {.allocator = &allocator};
    tsw_advisor *advisor;
    assert_fails(tsw_advisor_open(arguments[1], &options, &advisor, &error), TSW_ERR_NO_MEMORY, "");
    assert_ok(tsw_advisor_open(arguments[1], &options, &advisor, &error));
    tsw_advisor_result result;
    assert_fails(tsw_advisor_run(advisor, (char *[]){NULL}, NULL, &result, &error),
                 TSW_ERR_ARGUMENT, "empty");
    tsw_advisor_cancel(advisor);
    assert_fails(tsw_advisor_run(advisor, arguments + 2, NULL, &result, &error), TSW_ERR_CANCELLED,
                 "on request");
    long failures = 0;
    for (long n = 1; count.calls >= count.fail_at; n++) {
        count.fail_at = count.calls + n;
        tsw_status status = tsw_advisor_run(advisor, arguments + 2, "log", &result, &error);
        failures += status == TSW_ERR_NO_MEMORY;
        if (status == TSW_ERR_NO_MEMORY && count.calls >= count.fail_at) continue;
        assert_ok(status);
        assert_true(result.exit_status == 0 && result.decisions == 1);
    }
    assert_true(failures > 10);
    tsw_advisor_destroy(advisor);
    assert_int_equal(count.live, 0);
}

int main(int argc, char **argv) {
    arguments = argv;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_advisor_survives_cancelling_and_starving)};
    return argc < 3 || cmocka_run_group_tests(tests, NULL, NULL);
}
