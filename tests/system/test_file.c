#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/check.h"
#include "system/system.h"
#include "tenstow/file.h"

static tsw_error error;

static int entry_count(bool remove_them) {
    DIR *folder = opendir(".");
    int count = 0;
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (entry->d_type != DT_DIR) count += !remove_them || unlink(entry->d_name) == 0;
    if (folder) closedir(folder);
    return count;
}

static void expect_contents(const char *path, const char *text) {
    tsw_file file;
    assert_ok(tsw_file_open(&file, path, NULL, &error));
    assert_true(file.size == strlen(text) && !memcmp(file.data, text, file.size));
    tsw_file_close(&file);
}

static tsw_status replace_through_a_link(const tsw_allocator *allocator, void *context) {
    (void)context;
    tsw_output *output;
    struct stat info;
    assert_ok(tsw_file_save("real", "old", 3, &error));
    assert_true(!chmod("real", 0600) && !symlink("real", "link"));
    assert_ok_retried(tsw_output_create("link", allocator, &output, &error));
    assert_ok(tsw_output_write(output, "n?w", 3, &error));
    assert_ok(tsw_output_patch(output, 1, "e", 1, &error));
    expect_contents("real", "old");
    assert_ok(tsw_output_commit(output, &error));
    assert_fails(tsw_output_commit(output, &error), TSW_ERR_STATE, "already");
    tsw_output_destroy(output);
    expect_contents("real", "new");
    assert_true(tsw_file_same("real", "./link") && !tsw_file_same("real", "absent"));
    assert_true(tsw_file_same("absent", "./absent") && !tsw_file_same("absent", "../absent"));
    assert_false(tsw_file_same("absent", "other") || tsw_file_same("", "."));
    assert_true(!stat("real", &info) && (info.st_mode & 0777) == 0600);
    assert_int_equal(entry_count(true), 2);
    return TSW_OK;
}

TEST(a_file_changes_only_on_commit) { fail_each_allocation(replace_through_a_link, NULL); }

TEST(a_killed_writer_leaves_nothing) {
    pid_t child = fork();
    if (!child) {
        tsw_output *output;
        if (!tsw_output_create("out", NULL, &output, NULL) &&
            !tsw_output_write(output, "x", 1, NULL))
            (void)raise(SIGKILL);
        _exit(0);
    }
    int status;
    assert_true(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
    assert_int_equal(entry_count(false), 0);
}

TEST(a_failed_write_keeps_the_old_file) {
    struct rlimit usual;
    assert_ok(tsw_file_save("out", "old", 3, &error));
    assert_true(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && !getrlimit(RLIMIT_FSIZE, &usual));
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, usual.rlim_max}), 0);
    tsw_status status = tsw_file_save("out", "too much", 8, &error);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_fails(status, TSW_ERR_IO, "out: File too large");
    expect_contents("out", "old");
    assert_int_equal(entry_count(true), 1);
    assert_fails(tsw_file_save("/dev/full", "x", 1, &error), TSW_ERR_IO, "No space left");
    assert_fails(tsw_file_save("absent/out", "x", 1, &error), TSW_ERR_IO, "absent/out: No such");
    assert_fails(tsw_file_save(".", "x", 1, &error), TSW_ERR_IO, "directory");
    assert_fails(tsw_file_save("", "x", 1, &error), TSW_ERR_IO, "empty");
}

static tsw_status read_a_pipe(const tsw_allocator *allocator, void *context) {
    (void)context;
    int ends[2];
    char path[32];
    assert_true(!pipe(ends) && write(ends[1], "piped", 5) == 5 && !close(ends[1]));
    (void)snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    tsw_file file;
    tsw_status status = tsw_file_open(&file, path, allocator, NULL);
    if (!status) assert_true(file.size == 5 && !memcmp(file.data, "piped", 5));
    tsw_file_close(&file);
    close(ends[0]);
    return status;
}

TEST(pipes_are_read_up_to_a_limit) {
    tsw_file file;
    fail_each_allocation(read_a_pipe, NULL);
    assert_fails(tsw_file_open(&file, "/dev/zero", NULL, &error), TSW_ERR_LIMIT, "from a pipe");
    assert_fails(tsw_file_open(&file, ".", NULL, &error), TSW_ERR_IO, ".: Is a directory");
    assert_fails(tsw_file_open(&file, "absent", NULL, &error), TSW_ERR_IO, "absent: No such file");
}

TEST(a_name_becomes_one_harmless_file_name) {
    const char *cases[][2] = {{"present.0.key", "present.0.key"},
                              {"../x", "%2E.%2Fx"},
                              {"-rf", "%2Drf"},
                              {"a%2Fb", "a%252Fb"},
                              {"", "%"}};
    tsw_bytes text = {0}, other = {0};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        text.size = 0;
        tsw_file_name_escape(cases[i][0], &text);
        assert_string_equal(text.data, cases[i][1]);
    }
    char name[1000] = {0};
    text.size = 0;
    tsw_file_name_escape(memset(name, '/', 998), &text);
    tsw_file_name_escape(memset(name, '/', 999), &other);
    assert_true(text.size < 240 && strcmp(text.data, other.data) != 0);
    tsw_bytes_release(&text);
    tsw_bytes_release(&other);
}

TEST(a_missing_library_or_function_is_named) {
    void *table;
    const tsw_import import = {"no_such_function", 0};
    assert_fails(tsw_library_load("libabsent.so", &import, 1, &table, &error), TSW_ERR_UNAVAILABLE,
                 "libabsent.so");
    assert_fails(tsw_library_load("libm.so.6", &import, 1, &table, &error), TSW_ERR_UNAVAILABLE,
                 "has no function no_such_function");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_changes_only_on_commit),
        cmocka_unit_test(a_killed_writer_leaves_nothing),
        cmocka_unit_test(a_failed_write_keeps_the_old_file),
        cmocka_unit_test(pipes_are_read_up_to_a_limit),
        cmocka_unit_test(a_name_becomes_one_harmless_file_name),
        cmocka_unit_test(a_missing_library_or_function_is_named),
    };
    char folder[] = "/tmp/tenstow-XXXXXX";
    if (!mkdtemp(folder) || chdir(folder) != 0) return 1;
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    return rmdir(folder) != 0 || failed;
}
