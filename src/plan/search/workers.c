#include "plan/search/workers.h"

// Every `stride`th subsolver from `first`.
typedef struct share {
    tsw_subsolver *subsolvers;
    uint32_t first, stride, count;
    const tsw_report *report; // Only the calling thread calls back.
} share;

static void *run_share(void *context) {
    const share *own = context;
    for (uint32_t i = own->first; i < own->count; i += own->stride) {
        tsw_subsolver *subsolver = &own->subsolvers[i];
        subsolver->meter.report = own->report;
        tsw_subsolver_run(subsolver);
        if (tsw_incumbent_is_final(&subsolver->incumbent) || subsolver->meter.cancelled) break;
    }
    return NULL;
}

#ifdef TSW_HOSTED

static void *reallocate_locked(void *context, void *block, size_t bytes) {
    tsw_workers *workers = context;
    const tsw_allocator *theirs = workers->options->allocator;
    pthread_mutex_lock(&workers->lock);
    block = theirs->reallocate(theirs->context, block, bytes);
    pthread_mutex_unlock(&workers->lock);
    return block;
}

void tsw_workers_init(tsw_workers *workers, const tsw_plan_options *options) {
    const tsw_allocator *theirs = options->allocator;
    *workers =
        (tsw_workers){options, theirs, {reallocate_locked, workers}, PTHREAD_MUTEX_INITIALIZER};
    if (options->threads > 1 && theirs && theirs->reallocate) workers->allocator = &workers->locked;
}

void tsw_workers_run(tsw_workers *workers, tsw_subsolver *subsolvers, uint32_t count,
                     const tsw_report *report) {
    share shares[TSW_MOST_SUBSOLVERS];
    pthread_t threads[TSW_MOST_SUBSOLVERS];
    bool started[TSW_MOST_SUBSOLVERS];
    uint32_t stride = TSW_MAX(TSW_MIN(workers->options->threads, count), 1);
    for (uint32_t i = 0; i < stride; i++) {
        shares[i] = (share){subsolvers, i, stride, count, i ? NULL : report};
        started[i] = i && !pthread_create(&threads[i], NULL, run_share, &shares[i]);
    }
    for (uint32_t i = 0; i < stride; i++) {
        if (started[i])
            pthread_join(threads[i], NULL);
        else
            run_share(&shares[i]);
    }
}

#else

void tsw_workers_init(tsw_workers *workers, const tsw_plan_options *options) {
    *workers = (tsw_workers){options, options->allocator};
}

void tsw_workers_run(tsw_workers *workers, tsw_subsolver *subsolvers, uint32_t count,
                     const tsw_report *report) {
    (void)workers;
    run_share(&(share){subsolvers, 0, 1, count, report});
}

#endif
