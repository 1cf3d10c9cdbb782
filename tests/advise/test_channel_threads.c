// A host and a client, each on its own thread.
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "support/check.h"
#include "tenstow/channel.h"

enum { LONG = 40000 }; // More than a FIFO holds, as int32.

static char folder[] = "/tmp/tenstow-test-XXXXXX", base[64];
static const tsw_spec features[] = {{"flag", TSW_I8, .rank = 1, .dims = {{1, NULL}}},
                                    {"values", TSW_I32, .rank = 1, .dims = {{LONG, NULL}}}};
static const tsw_log_header specs = {features, 2, NULL, &features[1]};

// Answers with the values plus the flag, `answers` times, and then goes away.
typedef struct adder {
    tsw_host *host;
    int answers;
    tsw_status status;
    char context[8];
} adder;

static tsw_status add_once(adder *end) {
    tsw_request request;
    tsw_status status = tsw_host_receive(end->host, &request, NULL);
    if (status == TSW_ERR_NO_MEMORY) status = tsw_host_receive(end->host, &request, NULL);
    if (status != TSW_OK || !request.tensors || !end->answers--) return status ? status : -1;
    (void)snprintf(end->context, sizeof end->context, "%s", request.context);
    const int8_t *flag = tsw_tensor_data(&request.tensors[0], TSW_I8, NULL);
    int32_t *values = tsw_tensor_data(&request.tensors[1], TSW_I32, NULL);
    if (!flag || !values) return TSW_ERR_MISMATCH;
    for (int i = 0; i < LONG; i++) values[i] += *flag;
    status = tsw_host_answer(end->host, &request.tensors[1], NULL);
    return status == TSW_ERR_NO_MEMORY ? tsw_host_answer(end->host, &request.tensors[1], NULL)
                                       : status;
}

static void *add(void *context) {
    adder *end = context;
    while ((end->status = add_once(end)) == TSW_OK) continue;
    tsw_host_destroy(end->host);
    return NULL;
}

static tsw_status ask(tsw_client *client, int8_t flag, tsw_error *error) {
    static int32_t values[LONG];
    for (int i = 0; i < LONG; i++) values[i] = i;
    tsw_tensor row[2];
    TSW_TRY(tsw_tensor_wrap(&row[0], "flag", TSW_I8, TSW_SHAPE(1), &flag, error));
    TSW_TRY(tsw_tensor_wrap(&row[1], "values", TSW_I32, TSW_SHAPE(LONG), values, error));
    const tsw_tensor *advice;
    TSW_TRY(tsw_client_ask(client, row, 2, &advice, error));
    const int32_t *sums = tsw_tensor_data(advice, TSW_I32, error);
    assert_true(sums && sums[0] == flag && sums[LONG - 1] == LONG - 1 + flag);
    return TSW_OK;
}

typedef struct trial {
    tsw_protocol protocol;
    bool starves_host;
} trial;

static tsw_status converse(const tsw_allocator *allocator, void *context) {
    const trial *plan = context;
    tsw_channel_options options = {.protocol = plan->protocol, .specs = &specs};
    options.allocator = plan->starves_host ? allocator : NULL;
    adder end = {.answers = 2};
    TSW_TRY(tsw_host_create(base, &options, &end.host, NULL));
    options.allocator = plan->starves_host ? NULL : allocator;
    tsw_client *client;
    tsw_status status = tsw_client_connect(base, &options, &client, NULL);
    if (status != TSW_OK) {
        tsw_host_destroy(end.host);
        return status;
    }
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, add, &end), 0);
    status = tsw_client_set_context(client, "main", NULL);
    if (status == TSW_OK) status = ask(client, -3, NULL);
    if (status == TSW_OK && !allocator) status = ask(client, 7, NULL);
    tsw_client_destroy(client);
    pthread_join(thread, NULL);
    // A starved client may leave while its answer is on the way.
    assert_true(end.status == -1 || (status != TSW_OK && end.status == TSW_ERR_IO));
    if (!status)
        assert_string_equal(end.context, plan->protocol == TSW_PROTOCOL_LLVM ? "main" : "");
    return status;
}

TEST(every_protocol_carries_tensors_even_when_starved) {
    for (tsw_protocol protocol = 0; protocol <= TSW_PROTOCOL_JSON; protocol++) {
        assert_int_equal(converse(NULL, &(trial){protocol, false}), TSW_OK);
        fail_each_allocation(converse, &(trial){protocol, false});
        fail_each_allocation(converse, &(trial){protocol, true});
    }
}

TEST(a_client_outlives_its_host) {
    tsw_error error;
    tsw_channel_options options = {.specs = &specs};
    for (int reads_request = 0; reads_request < 2; reads_request++) {
        adder end = {0};
        tsw_client *client;
        assert_ok(tsw_host_create(base, &options, &end.host, &error));
        assert_ok(tsw_client_connect(base, &options, &client, &error));
        pthread_t thread;
        if (reads_request)
            assert_int_equal(pthread_create(&thread, NULL, add, &end), 0);
        else
            tsw_host_destroy(end.host);
        assert_fails(ask(client, 1, &error), TSW_ERR_IO, "closed the channel");
        assert_fails(ask(client, 1, &error), TSW_ERR_STATE, "connect again");
        if (reads_request) pthread_join(thread, NULL);
        tsw_client_destroy(client);
    }
}

TEST(waits_end_and_turns_are_kept) {
    tsw_error error;
    tsw_log_header small = {features, 1, NULL, features};
    tsw_channel_options options = {.timeout_ms = 5, .specs = &small};
    tsw_client *client;
    assert_fails(tsw_client_connect(base, &options, &client, &error), TSW_ERR_CANCELLED, "no host");
    tsw_host *host, *second;
    assert_ok(tsw_host_create(base, &options, &host, &error));
    assert_fails(tsw_host_create(base, &options, &second, &error), TSW_ERR_IO, "File exists");
    tsw_request request;
    assert_fails(tsw_host_receive(host, &request, &error), TSW_ERR_CANCELLED, "silent for 5 ms");
    assert_null(tsw_host_header(host));
    tsw_tensor flag, wide;
    assert_ok(tsw_tensor_wrap(&flag, NULL, TSW_I8, TSW_SHAPE(1), (int8_t[]){1}, &error));
    assert_ok(tsw_tensor_wrap(&wide, NULL, TSW_I16, TSW_SHAPE(1), (int16_t[]){1}, &error));
    assert_fails(tsw_host_answer(host, &flag, &error), TSW_ERR_STATE, "no request");

    assert_ok(tsw_client_connect(base, &options, &client, &error));
    const tsw_tensor *advice;
    assert_fails(tsw_client_ask(client, &flag, 1, &advice, &error), TSW_ERR_CANCELLED, "silent");
    assert_ok(tsw_host_receive(host, &request, &error));
    assert_string_equal(request.tensors->name, "flag");
    assert_int_equal(tsw_host_header(host)->feature_count, 1);
    assert_fails(tsw_host_receive(host, &request, &error), TSW_ERR_STATE, "still waiting");
    assert_fails(tsw_host_answer(host, &wide, &error), TSW_ERR_MISMATCH, "must be int8 [1]");
    tsw_client_destroy(client);
    assert_ok(tsw_host_answer(host, &flag, &error));

    assert_ok(tsw_client_connect(base, &options, &client, &error));
    assert_fails(tsw_host_receive(host, &request, &error), TSW_ERR_STATE, "left an answer unread");
    tsw_client_destroy(client);
    tsw_host_destroy(host);
}

TEST(bad_arguments_are_refused) {
    tsw_error error;
    tsw_client *client;
    tsw_host *host;
    tsw_channel_options options = {.protocol = 9, .specs = &specs};
    assert_fails(tsw_host_create(base, &options, &host, &error), TSW_ERR_ARGUMENT, "protocol");
    assert_fails(tsw_client_connect(base, NULL, &client, &error), TSW_ERR_ARGUMENT, "advice");
    char path[80];
    (void)snprintf(path, sizeof path, "%s.in", base);
    assert_ok(tsw_file_save(path, "mine", 4, &error));
    options.protocol = TSW_PROTOCOL_LLVM;
    assert_fails(tsw_client_connect(base, &options, &client, &error), TSW_ERR_IO, "not a FIFO");
    assert_fails(tsw_host_create(base, &options, &host, &error), TSW_ERR_IO, "File exists");
    assert_int_equal(unlink(path), 0);
}

int main(void) {
    if (!mkdtemp(folder)) return 1;
    (void)snprintf(base, sizeof base, "%s/base", folder);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_protocol_carries_tensors_even_when_starved),
        cmocka_unit_test(a_client_outlives_its_host),
        cmocka_unit_test(waits_end_and_turns_are_kept),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    // The folder is empty only if no FIFO was left.
    return cmocka_run_group_tests(tests, NULL, NULL) || rmdir(folder) != 0;
}
