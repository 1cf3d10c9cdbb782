// Plans the rows (lower, upper, size) that arrive as int64 on stdin, for bench_plan.py.
//
//   bench_plan ROWS CAPACITY SECONDS THREADS REPEATS
//
// Prints the arena, the bound, the verdict, the CPU and wall seconds of one call, and the most
// memory that the process had resident.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tenstow/plan.h"

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

// Not getrusage, whose figure includes the parent's memory at the time of the fork.
static uint64_t peak_resident_bytes(void) {
    FILE *status = fopen("/proc/self/status", "r");
    uint64_t kib = 0;
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (!strncmp(line, "VmHWM:", 6)) kib = strtoull(line + 6, NULL, 10);
    if (status) (void)fclose(status);
    return kib * 1024;
}

static int measure(const tsw_problem *problem, const tsw_plan_options *options, long repeats) {
    tsw_plan *plan = NULL;
    double cpu = seconds(CLOCK_PROCESS_CPUTIME_ID), wall = seconds(CLOCK_MONOTONIC);
    for (long i = 0; i < repeats; i++) {
        tsw_error error;
        tsw_plan_destroy(plan);
        if (tsw_plan_create(problem, options, &plan, &error) == TSW_OK || plan) continue;
        (void)fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    cpu = (seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu) / (double)repeats;
    wall = (seconds(CLOCK_MONOTONIC) - wall) / (double)repeats;
    printf("%" PRIu64 " %" PRIu64 " %s %.9f %.9f %" PRIu64 "\n", tsw_plan_arena_bytes(plan),
           tsw_plan_lower_bound_bytes(plan), tsw_verdict_name(tsw_plan_verdict(plan)), cpu, wall,
           peak_resident_bytes());
    tsw_plan_destroy(plan);
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 6) return 2;
    uint32_t count = (uint32_t)strtoul(argv[1], NULL, 10), read = 0;
    tsw_plan_options options = {.capacity_bytes = strtoull(argv[2], NULL, 10),
                                .time_limit_seconds = strtod(argv[3], NULL),
                                .threads = (uint32_t)strtoul(argv[4], NULL, 10)};
    tsw_buffer *buffers = calloc(count, sizeof *buffers);
    for (int64_t row[3]; buffers && read < count && fread(row, sizeof row, 1, stdin); read++)
        buffers[read] =
            (tsw_buffer){.lower = row[0], .upper = row[1], .size_bytes = (uint64_t)row[2]};
    tsw_problem problem = {.buffers = buffers, .buffer_count = count};
    int status = read == count ? measure(&problem, &options, strtol(argv[5], NULL, 10)) : 2;
    free(buffers);
    return status;
}
