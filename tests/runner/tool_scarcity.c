// Fails each allocation and each mapping of a scheduler's life in turn, and of tsw_generate_many.
// An allocator of the caller's would turn batches and shared pages off, so the linker sends the
// library's calls to the C library here.
//
// tool_scarcity MODEL BUDGET BURST STRIDE [open]
//
// BURST calls fail in a row, starting at each of the first calls and then STRIDE calls later each
// time. A sequence must then fail or have its usual tokens, one failure may cost only one sequence,
// and nothing may leak. With "open", the calls that fail are those that open and prepare the model.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/arith.h"
#include "base/error.h"
#include "system/pages.h"
#include "tenstow/scheduler.h"

enum { IDS = 70, NEW = 4, RESULTS = 8, FIRST_CALLS = 32 };

static struct {
    long calls, first, burst, blocks;
    int64_t mapped_bytes;
} system_use;

static bool refuses(void) {
    long call = ++system_use.calls - system_use.first;
    if (!system_use.first || call < 0 || call >= system_use.burst) return false;
    errno = ENOMEM;
    return true;
}

static int64_t whole_pages(size_t bytes) { return (int64_t)tsw_round_up(bytes, tsw_page_bytes()); }

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
#define WRAP(type, name, ...)                                                                      \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

static void *count_block(void *block) {
    system_use.blocks += block != NULL;
    return block;
}

WRAP(void *, malloc, size_t bytes) { return refuses() ? NULL : count_block(__real_malloc(bytes)); }

WRAP(void *, calloc, size_t count, size_t bytes) {
    return refuses() ? NULL : count_block(__real_calloc(count, bytes));
}

WRAP(void *, realloc, void *block, size_t bytes) {
    if (refuses()) return NULL;
    return block ? __real_realloc(block, bytes) : count_block(__real_realloc(NULL, bytes));
}

WRAP(void, free, void *block) {
    system_use.blocks -= block != NULL;
    __real_free(block);
}

WRAP(void *, mmap64, void *at, size_t bytes, int access, int flags, int descriptor, off_t offset) {
    if (refuses()) return MAP_FAILED;
    if (!at) system_use.mapped_bytes += whole_pages(bytes);
    return __real_mmap64(at, bytes, access, flags, descriptor, offset);
}

WRAP(void *, mremap, void *start, size_t old_bytes, size_t bytes, int flags, void *at) {
    if (refuses()) return MAP_FAILED;
    if (old_bytes) system_use.mapped_bytes += whole_pages(bytes) - whole_pages(old_bytes);
    return __real_mremap(start, old_bytes, bytes, flags, old_bytes ? NULL : at);
}

WRAP(int, munmap, void *start, size_t bytes) {
    system_use.mapped_bytes -= whole_pages(bytes);
    return __real_munmap(start, bytes);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

typedef struct outcome {
    int64_t tokens[RESULTS][NEW];
    bool complete[RESULTS];
    long failures;
    tsw_error unexpected; // A failure that is not for lack of memory.
    tsw_generate_stats stats;
} outcome;

static bool succeeds(outcome *out, tsw_status status, const tsw_error *error) {
    if (!status) return true;
    out->failures++;
    // The engine reports a block that it was refused, and a spoiled state has lost its pages.
    if (status != TSW_ERR_NO_MEMORY && status != TSW_ERR_ENGINE && status != TSW_ERR_STATE)
        out->unexpected = *error;
    return false;
}

static void collect(outcome *out, size_t index, const tsw_sequence *s) {
    const tsw_error *error = s ? tsw_sequence_error(s, NULL) : NULL;
    if (!s || (error && !succeeds(out, error->status, error))) return;
    size_t count;
    const int64_t *tokens = tsw_sequence_tokens(s, &count);
    memcpy(out->tokens[index], tokens, count * sizeof *tokens);
    out->complete[index] = true;
}

static void drain(outcome *out, tsw_scheduler *scheduler) {
    tsw_error error;
    while (tsw_scheduler_unfinished(scheduler))
        if (tsw_scheduler_step(scheduler, &error)) out->unexpected = error;
}

static bool can_go_on(const tsw_sequence *s) { return s && !tsw_sequence_error(s, NULL); }

static void schedule(outcome *out, tsw_scheduler *scheduler, const int64_t *ids,
                     const tsw_generate_options *options) {
    tsw_sequence *s[6] = {0};
    tsw_generate_options feed = {.chunk_tokens = options->chunk_tokens};
    tsw_error e;
    succeeds(out, tsw_scheduler_add(scheduler, ids, IDS, &feed, &s[0], &e), &e);
    succeeds(out, tsw_scheduler_add(scheduler, ids, 40, options, &s[1], &e), &e);
    succeeds(out, tsw_scheduler_add(scheduler, ids + 1, 5, options, &s[2], &e), &e);
    drain(out, scheduler);
    for (size_t i = 3; i < 5 && can_go_on(s[0]); i++)
        succeeds(out, tsw_sequence_fork(s[0], ids, i - 3, options, &s[i], &e), &e);
    succeeds(out, tsw_scheduler_add(scheduler, ids, 36, options, &s[5], &e), &e);
    if (can_go_on(s[2]) && !succeeds(out, tsw_sequence_resume(s[2], ids, 2, options, &e), &e))
        s[2] = NULL;
    drain(out, scheduler);
    for (size_t i = 0; i < TSW_LENGTH(s); i++) collect(out, i, s[i]);
    out->stats = *tsw_scheduler_get_stats(scheduler);
}

static void live(tsw_model *model, uint64_t budget, outcome *out) {
    int64_t ids[IDS];
    for (size_t i = 0; i < IDS; i++) ids[i] = (int64_t)(tsw_mix(i) % 100);
    tsw_generate_options options = {.max_new_tokens = NEW, .chunk_tokens = 32, .top_k = 9};
    tsw_scheduler_options limits = {.budget_bytes = budget};
    tsw_generator *generator;
    tsw_scheduler *scheduler;
    tsw_error e;
    if (!succeeds(out, tsw_generator_create(model, NULL, &generator, &e), &e)) return;
    if (succeeds(out, tsw_scheduler_create(generator, &limits, &scheduler, &e), &e))
        schedule(out, scheduler, ids, &options);
    tsw_scheduler_destroy(scheduler);
    tsw_prompt prompts[] = {{ids, 34, .new_ids = out->tokens[6]},
                            {ids, 35, .new_ids = out->tokens[7]}};
    succeeds(out, tsw_generate_many(generator, prompts, 2, &options, &e), &e);
    for (size_t i = 0; i < 2; i++) out->complete[6 + i] = prompts[i].finish == TSW_FINISH_LENGTH;
    tsw_generator_destroy(generator);
}

// A model that opens in spite of a failure must give the usual tokens.
static void open_anew(const char *path, uint64_t budget, outcome *out) {
    tsw_model_options options = {.threads = 1};
    tsw_model *model;
    tsw_error e;
    if (!succeeds(out, tsw_model_open_decoder(path, &options, &model, &e), &e)) return;
    succeeds(out, tsw_model_prepare(path, &options, NULL, &e), &e);
    long calls = system_use.calls, burst = system_use.burst;
    system_use.burst = 0;
    if (!out->failures) live(model, budget, out);
    tsw_model_destroy(model);
    system_use.calls = calls;
    system_use.burst = burst;
}

static const char *find_fault(const outcome *found, const outcome *usual) {
    if (found->unexpected.status) return found->unexpected.message;
    if (found->failures > system_use.burst) return "a failure harmed another sequence";
    for (size_t i = 0; i < RESULTS; i++)
        if (found->complete[i] &&
            memcmp(found->tokens[i], usual->tokens[i], sizeof *found->tokens) != 0)
            return "a sequence has other tokens";
    return NULL;
}

int main(int argc, char **argv) {
    if (argc != 5 && argc != 6) return 2;
    uint64_t budget = strtoull(argv[2], NULL, 10);
    system_use.burst = strtol(argv[3], NULL, 10);
    tsw_model_options options = {.threads = 1};
    tsw_model *model;
    tsw_error error;
    outcome usual = {0}, found = {0};
    const char *fault =
        tsw_model_open_decoder(argv[1], &options, &model, &error) ? error.message : NULL;
    if (!fault) live(model, budget, &usual);
    if (usual.failures) fault = "it fails with all the memory that it asks for";
    long harmed = 0;
    while (!fault && system_use.calls >= system_use.first) {
        long blocks = system_use.blocks;
        int64_t mapped_bytes = system_use.mapped_bytes;
        system_use.first += system_use.first < FIRST_CALLS ? 1 : strtol(argv[4], NULL, 10);
        system_use.calls = 0;
        found = (outcome){0};
        if (argc == 6)
            open_anew(argv[1], budget, &found);
        else
            live(model, budget, &found);
        harmed += found.failures > 0;
        fault = system_use.blocks != blocks               ? "a block leaked"
                : system_use.mapped_bytes != mapped_bytes ? "a mapping leaked"
                                                          : find_fault(&found, &usual);
    }
    if (fault) (void)fprintf(stderr, "when call %ld fails: %s\n", system_use.first, fault);
    printf("{\"calls\": %ld, \"harmed\": %ld, \"batch_rows\": %u, \"shared_tokens\": %" PRIu64
           "}\n",
           system_use.calls, harmed, (unsigned)usual.stats.batch_rows, usual.stats.shared_tokens);
    system_use.first = 0; // What runs at exit, such as a coverage dump, allocates too.
    tsw_model_destroy(model);
    return fault != NULL;
}
