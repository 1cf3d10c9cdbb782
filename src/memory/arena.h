// An engine's allocator, which records each run and serves it from the plan of an earlier one.
//
// A block gets its planned slot only while every step of the run so far has been the planned step
// and the block fits. The verified plan then proves that the slot is free. Every other block comes
// from the pool, so no byte is handed out twice, whatever the engine does.
//
// A plan grows with the runs, and shrinks again after a few that need less than half of it.
#ifndef TENSTOW_MEMORY_ARENA_H
#define TENSTOW_MEMORY_ARENA_H

#include "memory/arena_plan.h"
#include "memory/pool.h"
#include "tenstow/run.h"

// A run with more allocations than this is not planned.
#define TSW_MAX_RECORDS (1u << 18)

typedef struct tsw_arena tsw_arena;

// Zero means the default in every field.
typedef struct tsw_arena_options {
    tsw_arena *partner; // The two have a plan each, and take turns in the same bytes.
    const tsw_allocator *allocator;
    uint32_t alignment; // See tsw_pool_create.
    // Called before each allocation through tsw_arena_allocator, on its thread.
    void (*on_allocate)(void *context);
    void *context;
} tsw_arena_options;

tsw_status tsw_arena_create(const tsw_arena_options *options, tsw_arena **out_arena,
                            tsw_error *error);
// Blocks that an engine still holds may be freed afterwards. Accepts NULL.
void tsw_arena_destroy(tsw_arena *arena);

// For any thread, during a run or not. The other calls are for the thread that runs.
tsw_allocator tsw_arena_allocator(tsw_arena *arena);

// Runs happen within a turn. False if a partner has it.
bool tsw_arena_take_turn(tsw_arena *arena);
void tsw_arena_end_turn(tsw_arena *arena);

// Bracket a run. Ending remakes the plan if a complete run was not served by it, adds to
// `unplanned_allocations`, and sets the other stats of the plan.
tsw_status tsw_arena_begin(tsw_arena *arena, tsw_error *error);
void tsw_arena_end(tsw_arena *arena, bool complete, tsw_runner_stats *stats);

// Between runs: has an allocation fail if its run would then hold more than `bytes`, or with zero
// lifts that. Returns what the first run to fail under the limit before would have held, or zero.
uint64_t tsw_arena_set_limit(tsw_arena *arena, uint64_t bytes);

// Moves a view of a block that the last run left alive onto the pool's memory, so that its block
// can be retained. False for any other bytes.
bool tsw_arena_adopt(tsw_arena *arena, tsw_tensor *view);
// Says that outputs get retained, so that plans from now on keep them out of the arena.
void tsw_arena_keep_outputs_outside(tsw_arena *arena);

// After runs of one row and of two, plans for `rows`. False if they were too unlike to tell.
bool tsw_arena_foresee(tsw_arena *arena, uint64_t rows, tsw_runner_stats *stats);
void tsw_arena_forget(tsw_arena *arena, tsw_runner_stats *stats); // Drops the plan.
void tsw_arena_give_back(tsw_arena *arena);                       // Its pages. Only within a turn.
// The same unless they are few, and until the next run the pages of blocks as they are released.
void tsw_arena_rest(tsw_arena *arena);

const tsw_arena_plan *tsw_arena_get_plan(const tsw_arena *arena);
// Of the last run, or of the one in progress for the only thread that allocates.
const tsw_recording *tsw_arena_get_recording(const tsw_arena *arena);
tsw_pool *tsw_arena_pool(const tsw_arena *arena);

#endif
