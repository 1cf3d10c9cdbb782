// Runs the subsolvers of a round: on threads where the build has them and the caller asked.
#ifndef TENSTOW_PLAN_WORKERS_H
#define TENSTOW_PLAN_WORKERS_H

#include "plan/search/subsolver.h"

#ifdef TSW_HOSTED
#include <pthread.h>
#endif

enum { TSW_MOST_SUBSOLVERS = 64 };

typedef struct tsw_workers {
    const tsw_plan_options *options;
    const tsw_allocator *allocator; // For the subsolvers: the caller's, made safe to share.
#ifdef TSW_HOSTED
    tsw_allocator locked;
    pthread_mutex_t lock;
#endif
} tsw_workers;

// The struct must not move afterwards. It holds nothing to release.
void tsw_workers_init(tsw_workers *workers, const tsw_plan_options *options);
void tsw_workers_run(tsw_workers *workers, tsw_subsolver *subsolvers, uint32_t count,
                     const tsw_report *report);

#endif
