#include "plan/search/crew.h"

// Every `stride`th lane from `first`.
typedef struct share {
    tsw_lane *lanes;
    uint32_t first, stride, count;
    const tsw_report *report; // Only the calling thread calls back.
} share;

static void *run_share(void *context) {
    const share *own = context;
    for (uint32_t i = own->first; i < own->count; i += own->stride) {
        tsw_lane *lane = &own->lanes[i];
        lane->meter.report = own->report;
        tsw_lane_run(lane);
        if (tsw_standing_is_final(&lane->standing) || lane->meter.cancelled) break;
    }
    return NULL;
}

#ifdef TSW_HOSTED

static void *reallocate_locked(void *context, void *block, size_t bytes) {
    tsw_crew *crew = context;
    const tsw_allocator *theirs = crew->options->allocator;
    pthread_mutex_lock(&crew->lock);
    block = theirs->reallocate(theirs->context, block, bytes);
    pthread_mutex_unlock(&crew->lock);
    return block;
}

void tsw_crew_init(tsw_crew *crew, const tsw_plan_options *options) {
    const tsw_allocator *theirs = options->allocator;
    *crew = (tsw_crew){options, theirs, {reallocate_locked, crew}, PTHREAD_MUTEX_INITIALIZER};
    if (options->threads > 1 && theirs && theirs->reallocate) crew->allocator = &crew->locked;
}

void tsw_crew_run(tsw_crew *crew, tsw_lane *lanes, uint32_t count, const tsw_report *report) {
    share shares[TSW_MOST_LANES];
    pthread_t threads[TSW_MOST_LANES];
    bool started[TSW_MOST_LANES];
    uint32_t stride = TSW_MAX(TSW_MIN(crew->options->threads, count), 1);
    for (uint32_t i = 0; i < stride; i++) {
        shares[i] = (share){lanes, i, stride, count, i ? NULL : report};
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

void tsw_crew_init(tsw_crew *crew, const tsw_plan_options *options) {
    *crew = (tsw_crew){options, options->allocator};
}

void tsw_crew_run(tsw_crew *crew, tsw_lane *lanes, uint32_t count, const tsw_report *report) {
    (void)crew;
    run_share(&(share){lanes, 0, 1, count, report});
}

#endif
