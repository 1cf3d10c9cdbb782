// Runs the lanes of a round: on threads where the build has them and the caller asked.
#ifndef TENSTOW_PLAN_CREW_H
#define TENSTOW_PLAN_CREW_H

#include "plan/search/lane.h"

#ifdef TSW_HOSTED
#include <pthread.h>
#endif

enum { TSW_MOST_LANES = 64 };

typedef struct tsw_crew {
    const tsw_plan_options *options;
    const tsw_allocator *allocator; // For the lanes: the caller's, made safe to share.
#ifdef TSW_HOSTED
    tsw_allocator locked;
    pthread_mutex_t lock;
#endif
} tsw_crew;

// The crew must not move afterwards. It holds nothing to release.
void tsw_crew_init(tsw_crew *crew, const tsw_plan_options *options);
void tsw_crew_run(tsw_crew *crew, tsw_lane *lanes, uint32_t count, const tsw_report *report);

#endif
