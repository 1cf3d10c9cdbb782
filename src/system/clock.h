// The system's clocks, in seconds.
#ifndef TENSTOW_SYSTEM_CLOCK_H
#define TENSTOW_SYSTEM_CLOCK_H

#include <time.h>

static inline double tsw_clock_seconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

#endif
