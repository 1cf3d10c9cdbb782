// bench_advise ask LOG BASE COUNT: plays a compiler that asks the first COUNT of LOG's
// observations,
//     and prints the median round trip in seconds and the sum of the answers.
// bench_advise read LOG: prints the observations, and the sum of the first feature's first values.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tenstow/channel.h"

static tsw_error error;

static void must(tsw_status status) {
    if (status == TSW_OK) return;
    (void)fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool next_observation(tsw_log_reader *reader, tsw_log_record *record) {
    do must(tsw_log_read(reader, record, &error));
    while (record->kind != TSW_LOG_OBSERVATION && record->kind != TSW_LOG_END);
    return record->kind != TSW_LOG_END;
}

static int64_t first_value(const tsw_tensor *tensor) {
    const int64_t *values = tsw_tensor_data(tensor, TSW_I64, &error);
    must(values ? TSW_OK : TSW_ERR_MISMATCH);
    return *values;
}

static void ask(tsw_log_reader *reader, const char *base, size_t count) {
    tsw_channel_options options = {.specs = tsw_log_reader_header(reader)};
    tsw_client *client;
    must(tsw_client_connect(base, &options, &client, &error));
    double *seconds = calloc(count, sizeof *seconds);
    if (!seconds) exit(1);
    int64_t sum = 0;
    size_t asked = 0;
    for (tsw_log_record record; asked < count && next_observation(reader, &record); asked++) {
        const tsw_tensor *advice;
        double start = now();
        must(tsw_client_ask(client, record.tensors, record.tensor_count, &advice, &error));
        seconds[asked] = now() - start;
        sum += first_value(advice);
    }
    qsort(seconds, asked, sizeof *seconds, ascending);
    printf("%.9f %" PRId64 "\n", seconds[asked / 2], sum);
    free(seconds);
    tsw_client_destroy(client);
}

int main(int argc, char **argv) {
    if (argc != 3 && argc != 5) return 2;
    tsw_log_reader *reader;
    must(tsw_log_reader_open(argv[2], NULL, &reader, &error));
    if (argc == 5) {
        ask(reader, argv[3], strtoul(argv[4], NULL, 10));
    } else {
        int64_t count = 0, sum = 0;
        for (tsw_log_record record; next_observation(reader, &record); count++)
            sum += first_value(record.tensors);
        printf("%" PRId64 " %" PRId64 "\n", count, sum);
    }
    tsw_log_reader_destroy(reader);
    return 0;
}
