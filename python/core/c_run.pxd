# The declarations for running models.
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from c cimport *

cdef extern from "tenstow/generate.h" nogil:
    ctypedef struct tsw_runner:
        pass
    ctypedef struct tsw_runner_options:
        uint32_t struct_size, threads
        const char *library
        const char *split
        uint64_t budget_bytes
        tsw_runner *share_arena
        const char *const *state
        flag (*keep_going)(void *) noexcept
        void *context
        flag copy_weights
    ctypedef struct tsw_runner_stats:
        uint64_t arena_bytes, lower_bound_bytes, unplanned_allocations, outside_bytes, plans
        uint64_t slice_rows, needed_bytes
    ctypedef struct tsw_extent:
        const char *name
        int64_t value
    tsw_status tsw_runner_open(const char *, const tsw_runner_options *, tsw_runner **, tsw_error *)
    void tsw_runner_destroy(tsw_runner *)
    const tsw_registry *tsw_runner_registry(const tsw_runner *)
    const uint32_t *tsw_runner_output_ids(const tsw_runner *, uint32_t *)
    tsw_status tsw_runner_set_input(tsw_runner *, const char *, const tsw_tensor *, tsw_error *)
    tsw_status tsw_runner_run(tsw_runner *, tsw_error *)
    void tsw_runner_cancel(tsw_runner *)
    tsw_status tsw_runner_take_output(tsw_runner *, uint32_t, tsw_tensor *, tsw_error *)
    const tsw_runner_stats *tsw_runner_get_stats(const tsw_runner *)
    void tsw_runner_forget_plan(tsw_runner *)

    ctypedef struct tsw_state:
        pass
    tsw_state *tsw_runner_state(tsw_runner *)
    void tsw_state_reset(tsw_state *)
    tsw_status tsw_state_set(tsw_state *, const char *, const tsw_tensor *, tsw_error *)
    tsw_status tsw_state_truncate(tsw_state *, int64_t, tsw_error *)
    int64_t tsw_state_length(const tsw_state *)
    uint64_t tsw_state_bytes(const tsw_state *)

    ctypedef struct tsw_generator:
        pass
    ctypedef struct tsw_generate_options:
        uint32_t struct_size, max_new_tokens, chunk_tokens
        const int64_t *stop_ids
        size_t stop_count
        flag (*on_token)(void *, int64_t) noexcept
        int64_t (*pick)(void *, const tsw_tensor *) noexcept
        void *context
        uint64_t budget_bytes
        flag resume
    ctypedef struct tsw_generate_stats:
        uint64_t new_tokens, chunk_tokens, state_bytes, arena_bytes, needed_bytes
        double prompt_seconds, decode_seconds
        const char *why_whole
    tsw_status tsw_generator_open(const char *, const tsw_runner_options *, tsw_generator **,
                                  tsw_error *)
    void tsw_generator_destroy(tsw_generator *)
    tsw_runner *tsw_generator_runner(tsw_generator *)
    tsw_status tsw_generate(tsw_generator *, const int64_t *, size_t, const tsw_generate_options *,
                            tsw_error *)
    const tsw_generate_stats *tsw_generator_get_stats(const tsw_generator *)
