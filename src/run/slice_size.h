// Chooses how many rows go in a slice, by timing the slices of real work.
#ifndef TENSTOW_RUN_SLICE_SIZE_H
#define TENSTOW_RUN_SLICE_SIZE_H

#include <stdbool.h>
#include <stdint.h>

// The size that needs no timing. One row, or two where threads would share one poorly; and of small
// rows enough to make up for the cost of a run.
uint64_t tsw_slice_size_default(uint64_t total_rows, uint64_t row_bytes, bool threaded);

// The largest slice is seldom the fastest, since a small one stays in the cache. So the size is
// doubled for as long as that pays. Start from all zero but for `rows`.
typedef struct tsw_slice_search {
    uint64_t rows;
    uint32_t samples;
    double seconds, seconds_at_half; // For each row.
    bool settled;
} tsw_slice_search;

// Takes the time of a slice of `search->rows` rows. True if that changes `rows`.
bool tsw_slice_search_note(tsw_slice_search *search, double seconds, uint64_t most_rows);

#endif
