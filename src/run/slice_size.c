#include "run/slice_size.h"

#include "base/arith.h"

uint64_t tsw_slice_size_default(uint64_t total_rows, uint64_t row_bytes, bool threaded) {
    enum { SLICE_BYTES = 1 << 20, FEWEST_SLICES = 8 };
    uint64_t rows = TSW_MAX(SLICE_BYTES / row_bytes, threaded ? 2 : 1);
    return TSW_MAX(TSW_MIN(rows, total_rows / FEWEST_SLICES), 1);
}

bool tsw_slice_search_note(tsw_slice_search *search, double seconds, uint64_t most_rows) {
    enum { SAMPLES = 2 }; // The first also pays for touching the arena.
    const double worthwhile = 0.97;
    if (search->settled) return false;
    seconds /= (double)search->rows;
    if (!search->samples || seconds < search->seconds) search->seconds = seconds;
    if (++search->samples < SAMPLES) return false;

    if (search->seconds_at_half > 0 && search->seconds > worthwhile * search->seconds_at_half) {
        search->rows /= 2;
        search->settled = true;
        return true;
    }
    if (search->rows > most_rows / 2) return false;
    *search = (tsw_slice_search){.rows = 2 * search->rows, .seconds_at_half = search->seconds};
    return true;
}
