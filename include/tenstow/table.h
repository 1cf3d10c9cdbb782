// A problem or a plan as a table of named buffers, and its two file forms: CSV and JSON.
#ifndef TENSTOW_TABLE_H
#define TENSTOW_TABLE_H

#include "tenstow/problem.h"
#include "tenstow/units.h"

// In `offsets` and `hints`: this buffer has none.
#define TSW_NO_OFFSET UINT64_MAX

TSW_BEGIN_DECLS

// Plain data. Fill one in to write it or to draw it: only `problem` is needed, and the rest may be
// zero. Without `problem.names`, buffers go by their numbers.
typedef struct tsw_table {
    tsw_problem problem;
    const uint64_t *offsets;   // One for each buffer.
    const uint64_t *hints;     // One for each buffer: where it would like to be.
    const char *const *shapes; // One for each buffer, such as "int8 [1,96,96,8]", or NULL.
    const char *const *steps;  // What runs at steps 0, 1, ...: "CONV_2D", or NULL.
    uint32_t step_count;
    const char *title;       // Lines after the first are a note, which the page shows.
    const char *status;      // As tsw_verdict_name gives it.
    const char *columns;     // The CSV columns to write first: "buffer,start,end,size".
    uint64_t arena_bytes;    // What a file says its plan needs. Writers work it out themselves.
    uint64_t capacity_bytes; // Drawn as a line.
    bool partial; // The arena also holds things that are not here, so drawings say "planned".
} tsw_table;

// Reads CSV or a plan's JSON into a table that owns all it points to. A file's offsets go to
// `offsets`, unchecked, and pin nothing. Messages start with the line.
TSW_API tsw_status tsw_table_read(const void *data, size_t size, const tsw_allocator *allocator,
                                  tsw_table **out_table, tsw_error *error);
TSW_API void tsw_table_destroy(tsw_table *table); // For those that were read. Accepts NULL.

// Whether some JSON is meant as a plan, rather than a registry or a list of specs.
TSW_API bool tsw_table_is_json(const void *data, size_t size);

// These append to `out`. The problem must be one that the planner accepts, and its names must
// differ for the result to be read again. Without `offsets`, they write the pinned ones.
TSW_API tsw_status tsw_table_write_csv(const tsw_table *table, tsw_bytes *out, tsw_error *error);
TSW_API tsw_status tsw_table_write_json(const tsw_table *table, tsw_bytes *out, tsw_error *error);

// Where the highest buffer with an offset ends.
TSW_API uint64_t tsw_table_arena_bytes(const tsw_table *table);

// tsw_problem_verify on the table's offsets, with one more alignment unless that is zero. A plan
// that is larger than its `arena_bytes` is invalid too; a missing offset is TSW_ERR_NOT_FOUND.
TSW_API tsw_status tsw_table_verify(const tsw_table *table, uint64_t capacity_bytes,
                                    uint64_t alignment, const tsw_allocator *allocator,
                                    uint64_t *out_arena_bytes, tsw_error *error);

// A buffer's name, or else its number, which is kept in `spare`.
TSW_API const char *tsw_table_name(const tsw_table *table, uint32_t index, tsw_label *spare);
TSW_API const char *tsw_table_step_name(const tsw_table *table, int64_t step); // Or NULL.

// Counts the buffers that hold bytes at `step`, and lists the `most` that hold most, largest first.
TSW_API uint32_t tsw_table_alive(const tsw_table *table, int64_t step, tsw_holder *out_largest,
                                 uint32_t most);

TSW_END_DECLS
#endif
