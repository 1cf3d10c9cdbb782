// What `plan`, `verify` and `inspect` all say of a table.
#ifndef TENSTOW_CLI_PEAK_H
#define TENSTOW_CLI_PEAK_H

#include "cli.h"
#include "tenstow/table.h"

// Reads a table and finds its lower bound. Messages start with the path.
tsw_status cli_read_table(const char *path, const void *data, size_t size, tsw_table **out_table,
                          uint64_t *out_bound_bytes, int64_t *out_peak_step, tsw_error *error);

// The arena, and how far above the bound it is.
void cli_rows_arena(const char *label, uint64_t arena_bytes, uint64_t bound_bytes);
// The step with the most bytes alive, and the buffers that hold most of them.
void cli_rows_peak(const tsw_table *table, int64_t step);
// {"buffers", "lower_bound_bytes", "peak_step", "peak_buffer_count", "peak_buffers"}
json_t *cli_json_peak(const tsw_table *table, uint64_t bound_bytes, int64_t step);

#endif
