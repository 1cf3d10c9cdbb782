// An engine's allocator, which records each run and serves it from the plan of an earlier one.
//
// A block gets its planned slot only while every step of the run so far has been the planned step
// and the block fits. The verified plan then proves that the slot is free. Every other block comes
// from the pool, so no byte is handed out twice, whatever the engine does.
#ifndef TENSTOW_RUNNER_ARENA_H
#define TENSTOW_RUNNER_ARENA_H

#include "runner/pool.h"
#include "runner/recording.h"
#include "tenstow/runner.h"

// A run with more allocations than this is not planned.
#define TSW_MAX_RECORDS (1u << 18)

typedef struct tsw_arena tsw_arena;

// With `partner`, the two have a plan each and take turns in the same bytes.
tsw_status tsw_arena_create(tsw_arena *partner, const tsw_allocator *allocator,
                            tsw_arena **out_arena, tsw_error *error);
void tsw_arena_destroy(tsw_arena *arena); // Accepts NULL.

// For any thread, during a run or not. The rest are for the runner's thread.
void *tsw_arena_allocate(tsw_arena *arena, size_t bytes);
void tsw_arena_free(tsw_arena *arena, void *address);

// Runs happen within a turn. False if a partner has it.
bool tsw_arena_take_turn(tsw_arena *arena);
void tsw_arena_end_turn(tsw_arena *arena);

// Bracket a run. Ending remakes the plan if a complete run was not served by it, adds to
// `unplanned_allocations`, and sets the other stats of the plan.
tsw_status tsw_arena_begin(tsw_arena *arena, tsw_error *error);
void tsw_arena_end(tsw_arena *arena, bool complete, tsw_runner_stats *stats);

// Moves a view of a block that the last run left alive onto the pool's memory, so that its block
// can be retained. False for any other bytes.
bool tsw_arena_adopt(const tsw_arena *arena, tsw_tensor *view);
// Says that outputs get retained, so that plans from now on keep them out of the arena.
void tsw_arena_keep_outputs_outside(tsw_arena *arena);

// After runs of one row and of two, plans for `rows`. False if they were too unlike to tell.
bool tsw_arena_plan_for_rows(tsw_arena *arena, uint64_t rows, tsw_runner_stats *stats);
void tsw_arena_forget(tsw_arena *arena, tsw_runner_stats *stats); // Drops the plan.
void tsw_arena_give_back(tsw_arena *arena);                       // Its pages. Only within a turn.

const tsw_layout *tsw_arena_layout(const tsw_arena *arena);
tsw_host_pool *tsw_arena_pool(const tsw_arena *arena);

#endif
