// Seeded traffic on a scheduler: sequences are added, forked, resumed and destroyed between steps.
// Every logit of every sequence must be the one that tsw_generate gives it alone.
//
// tool_sequences MODEL SEED TURNS BUDGET [FAIL_EVERY]
//
// With FAIL_EVERY the state is on an allocator that fails that often, and sequences may fail too.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "tenstow/scheduler.h"

enum { SLOTS = 7, MOST_TURNS = 3, MOST_IDS = 300, MOST_NEW = 24, VOCABULARY = 211 };

typedef struct turn {
    int64_t ids[MOST_IDS + 1]; // The first is the last token before it, if there is one.
    size_t count, made;
    uint64_t digests[MOST_NEW];
    int64_t last;
} turn;

typedef struct client {
    tsw_sequence *sequence;
    turn turns[MOST_TURNS];
    size_t turn_count;
} client;

typedef struct traffic {
    tsw_generator *generator;
    tsw_scheduler *scheduler;
    client clients[SLOTS];
    uint64_t random, budget;
    long calls, fail_every, live, checked, forks, failures;
    bool may_fail;
} traffic;

static size_t below(traffic *t, size_t limit) { return tsw_random(&t->random) % limit; }

// The next id depends on every bit of the logits.
static int64_t pick(void *context, const tsw_tensor *logits) {
    turn *now = context;
    const uint32_t *words = tsw_span_address(logits->storage);
    uint64_t digest = 0;
    for (int64_t i = 0; i < logits->shape.dims[0]; i++) digest = tsw_mix(digest + words[i]);
    now->digests[now->made++] = digest;
    return now->last = (int64_t)(digest % VOCABULARY);
}

static tsw_status check_alone(traffic *t, const client *c, tsw_error *error) {
    for (size_t i = 0; i < c->turn_count && c->turns[i].made; i++) {
        const turn *given = &c->turns[i];
        turn alone = {0};
        tsw_generate_options options = {.max_new_tokens = (uint32_t)given->made,
                                        .pick = pick,
                                        .context = &alone,
                                        .chunk_tokens = 32,
                                        .resume = i > 0};
        TSW_TRY(tsw_generate(t->generator, given->ids + !i, given->count + !!i, &options, error));
        if (memcmp(alone.digests, given->digests, given->made * sizeof *alone.digests) != 0)
            return TSW_FAIL(error, TSW_ERR_MISMATCH, "turn %zu differs from the same alone", i);
        t->checked += (long)given->made;
    }
    return TSW_OK;
}

static tsw_status leave(traffic *t, client *c, tsw_error *error) {
    const tsw_error *failure = c->sequence ? tsw_sequence_error(c->sequence, NULL) : NULL;
    if (failure && failure->status != (t->budget ? TSW_ERR_NO_FIT : TSW_ERR_NO_MEMORY) &&
        !(t->fail_every && failure->status == TSW_ERR_ENGINE))
        return TSW_FAIL(error, TSW_ERR_STATE, "%s", failure->message);
    t->failures += failure != NULL;
    tsw_sequence_destroy(c->sequence);
    t->may_fail = false;
    TSW_TRY(check_alone(t, c, error));
    t->may_fail = true;
    *c = (client){0};
    return TSW_OK;
}

// Prompts begin in one of two ways, for a stretch of any length.
static tsw_generate_options add_turn(traffic *t, client *c) {
    turn *now = &c->turns[c->turn_count++];
    *now = (turn){.count = c->turn_count > 1 ? below(t, 40) : 1 + below(t, MOST_IDS)};
    if (c->turn_count > 1) now->ids[0] = now[-1].last;
    size_t common = below(t, MOST_IDS), kind = below(t, 2);
    for (size_t i = 1; i <= now->count; i++)
        now->ids[i] =
            (int64_t)(i <= common ? tsw_mix(2 * i + kind) % VOCABULARY : below(t, VOCABULARY));
    return (tsw_generate_options){.max_new_tokens = 1 + (uint32_t)below(t, MOST_NEW),
                                  .pick = pick,
                                  .context = now,
                                  .chunk_tokens = 32};
}

static bool can_go_on(const client *c) {
    return c->sequence && c->turn_count < MOST_TURNS && c->turns[c->turn_count - 1].made &&
           !tsw_sequence_error(c->sequence, NULL);
}

static tsw_status begin_turn(traffic *t, client *c, tsw_error *error) {
    client *source = &t->clients[below(t, SLOTS)];
    bool resumes = can_go_on(c) && tsw_sequence_finish(c->sequence) && below(t, 2);
    bool forks = !resumes && source != c && can_go_on(source) && below(t, 2);
    if (!resumes) TSW_TRY(leave(t, c, error));
    if (forks) *c = *source;
    tsw_generate_options options = add_turn(t, c);
    const turn *now = options.context;
    const int64_t *ids = now->ids + 1;
    tsw_status status =
        resumes ? tsw_sequence_resume(c->sequence, ids, now->count, &options, error)
        : forks
            ? tsw_sequence_fork(source->sequence, ids, now->count, &options, &c->sequence, error)
            : tsw_scheduler_add(t->scheduler, ids, now->count, &options, &c->sequence, error);
    t->forks += forks && !status;
    if (status != TSW_ERR_NO_FIT && status != TSW_ERR_NO_MEMORY) return status;
    t->failures++;
    c->turn_count = resumes ? c->turn_count - 1 : 0;
    return TSW_OK;
}

static tsw_status step(traffic *t, tsw_error *error) {
    TSW_TRY(tsw_scheduler_step(t->scheduler, error));
    uint64_t bytes = tsw_scheduler_state_bytes(t->scheduler) +
                     tsw_runner_get_stats(tsw_generator_runner(t->generator))->arena_bytes;
    if (!t->budget || bytes <= t->budget) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_LIMIT, "%s bytes are in use", TSW_COUNT(bytes));
}

// Each prompt's own count and seed, and its results in its own array.
static tsw_status check_many(traffic *t, tsw_error *error) {
    int64_t ids[] = {1, 2, 3}, together[2][MOST_NEW], alone[MOST_NEW];
    tsw_prompt prompts[] = {{ids, 3, .new_ids = together[0]},
                            {ids, 2, .seed = 9, .max_new_tokens = 5, .new_ids = together[1]}};
    tsw_generate_options options = {.max_new_tokens = MOST_NEW, .temperature = 2};
    TSW_TRY(tsw_generate_many(t->generator, prompts, 2, &options, error));
    tsw_prompt second = {ids, 2, .new_ids = alone};
    options.seed = 9;
    TSW_TRY(tsw_generate_many(t->generator, &second, 1, &options, error));
    if (prompts[0].new_count == MOST_NEW && prompts[1].new_count == 5 &&
        prompts[1].finish == TSW_FINISH_LENGTH && !memcmp(alone, together[1], 5 * sizeof *alone))
        return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_MISMATCH, "tsw_generate_many differs from the same alone");
}

static tsw_status run(traffic *t, long turns, tsw_error *error) {
    tsw_scheduler_options options = {.max_running = SLOTS - 1, .budget_bytes = t->budget};
    TSW_TRY(tsw_scheduler_create(t->generator, &options, &t->scheduler, error));
    for (t->may_fail = true; turns || tsw_scheduler_unfinished(t->scheduler);) {
        client *c = &t->clients[below(t, SLOTS)];
        if (turns && (!c->sequence || tsw_sequence_finish(c->sequence) || !below(t, 12))) {
            TSW_TRY(begin_turn(t, c, error));
            turns--;
        }
        if (below(t, 2)) TSW_TRY(step(t, error));
    }
    for (size_t i = 0; i < SLOTS; i++) TSW_TRY(leave(t, &t->clients[i], error));
    const tsw_generate_stats *stats = tsw_scheduler_get_stats(t->scheduler);
    printf("{\"checked\": %ld, \"forks\": %ld, \"failures\": %ld, \"batch_rows\": %u, "
           "\"shared_tokens\": %" PRIu64 ", \"takes_turns\": %d, \"bytes_left\": %" PRIu64 "}\n",
           t->checked, t->forks, t->failures, (unsigned)stats->batch_rows, stats->shared_tokens,
           stats->why_turns != NULL, tsw_scheduler_state_bytes(t->scheduler));
    return TSW_OK;
}

static void *reallocate(void *context, void *block, size_t bytes) {
    traffic *t = context;
    if (bytes && t->may_fail && ++t->calls % t->fail_every == 0) return NULL;
    t->live += !block - !bytes;
    if (bytes) return realloc(block, bytes);
    free(block);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc < 5) return 2;
    static traffic t;
    t.random = strtoull(argv[2], NULL, 10);
    t.budget = strtoull(argv[4], NULL, 10);
    t.fail_every = argc > 5 ? strtol(argv[5], NULL, 10) : 0;
    tsw_allocator allocator = {reallocate, &t};
    tsw_runner_options options = {.threads = t.fail_every ? 1 : 2,
                                  .allocator = t.fail_every ? &allocator : NULL};
    tsw_error error;
    tsw_status status = tsw_generator_open(argv[1], &options, &t.generator, &error);
    if (!status) status = check_many(&t, &error);
    if (!status) status = run(&t, strtol(argv[3], NULL, 10), &error);
    tsw_scheduler_destroy(t.scheduler);
    tsw_generator_destroy(t.generator);
    if (!status && t.live) status = TSW_FAIL(&error, TSW_ERR_STATE, "%ld blocks leaked", t.live);
    if (status) (void)fprintf(stderr, "%s\n", error.message);
    return status != TSW_OK;
}
