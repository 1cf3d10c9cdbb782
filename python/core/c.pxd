# The parts of the public headers that the package uses. The headers are the documentation.
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

cdef extern from "tenstow/units.h" nogil:
    ctypedef bint flag "bool"
    ctypedef int32_t tsw_status
    enum:
        TSW_OK, TSW_ERR_ARGUMENT, TSW_ERR_NO_MEMORY, TSW_ERR_LIMIT, TSW_ERR_NOT_FOUND
        TSW_ERR_MISMATCH, TSW_ERR_STATE, TSW_ERR_NO_FIT, TSW_ERR_INVALID_PLAN, TSW_ERR_FORMAT
        TSW_ERR_UNSUPPORTED, TSW_ERR_UNAVAILABLE, TSW_ERR_ENGINE, TSW_ERR_IO, TSW_ERR_CANCELLED
        TSW_ERR_BUSY
    const uint32_t TSW_NO_ID
    ctypedef struct tsw_error:
        char message[1]
    ctypedef struct tsw_bytes:
        char *data
        size_t size
    ctypedef struct tsw_label:
        pass
    const char *tsw_version()
    tsw_status tsw_error_prefix(tsw_error *, tsw_status, const char *, ...)
    void tsw_bytes_release(tsw_bytes *)
    tsw_status tsw_size_parse(const char *, uint64_t *, tsw_error *)

cdef extern from "tenstow/tensor.h" nogil:
    uint32_t tsw_dtype_bits(uint32_t)
    const char *tsw_dtype_name(uint32_t)
    uint32_t tsw_dtype_from_name(const char *)
    ctypedef struct tsw_shape:
        int32_t rank
        int64_t dims[8]
    ctypedef struct tsw_span:
        pass
    ctypedef struct tsw_tensor:
        tsw_span storage
        tsw_shape shape
        uint32_t dtype
    void *tsw_span_address(tsw_span)
    tsw_status tsw_tensor_wrap(tsw_tensor *, const char *, uint32_t, tsw_shape, void *, tsw_error *)
    uint64_t tsw_tensor_bytes(const tsw_tensor *)
    void tsw_tensor_release(tsw_tensor *)

cdef extern from "tenstow/registry.h" nogil:
    enum:
        TSW_ANY, TSW_UNSET, TSW_MAX_RANK, TSW_INPUT, TSW_OUTPUT, TSW_INTERNAL
    ctypedef struct tsw_dim:
        int64_t extent
        const char *expression
    ctypedef struct tsw_spec:
        const char *name
        uint32_t dtype, io, layers
        int32_t port, rank
        tsw_dim dims[8]
    const char *tsw_io_name(uint32_t)
    ctypedef struct tsw_registry:
        pass
    ctypedef struct tsw_symbol:
        const char *name
        int64_t min, max
    tsw_status tsw_registry_create(void *, tsw_registry **, tsw_error *)
    void tsw_registry_destroy(tsw_registry *)
    tsw_status tsw_registry_add_symbol(tsw_registry *, const char *, int64_t, int64_t, uint32_t *,
                                       tsw_error *)
    tsw_status tsw_registry_add(tsw_registry *, const tsw_spec *, uint32_t *, tsw_error *)
    tsw_status tsw_registry_add_state(tsw_registry *, const char *, const char *, tsw_error *)
    uint32_t tsw_registry_count(const tsw_registry *)
    uint32_t tsw_registry_find(const tsw_registry *, const char *)
    const char *tsw_registry_name(const tsw_registry *, uint32_t)
    tsw_spec tsw_registry_spec(const tsw_registry *, uint32_t)
    uint32_t tsw_registry_state_partner(const tsw_registry *, uint32_t)
    uint32_t tsw_registry_symbol_count(const tsw_registry *)
    tsw_symbol tsw_registry_symbol(const tsw_registry *, uint32_t)
    void tsw_registry_clear_values(const tsw_registry *, int64_t *)
    tsw_status tsw_registry_set_value(const tsw_registry *, int64_t *, const char *, int64_t,
                                      tsw_error *)
    tsw_status tsw_registry_resolve(const tsw_registry *, uint32_t, const int64_t *, tsw_shape *,
                                    tsw_error *)
    tsw_status tsw_registry_solve(const tsw_registry *, const uint32_t *, const tsw_shape *, size_t,
                                  int64_t *, tsw_error *)

cdef extern from "tenstow/plan.h" nogil:
    enum:
        TSW_PLACE_PINNED, TSW_STRATEGY_BEST
    ctypedef struct tsw_buffer:
        int64_t lower, upper
        uint64_t size_bytes, alignment, offset
        uint32_t placement
    ctypedef struct tsw_problem:
        const tsw_buffer *buffers
        uint32_t buffer_count
        const char *const *names
        uint64_t alignment
    tsw_status tsw_problem_verify(const tsw_problem *, const uint64_t *, uint64_t, void *,
                                  uint64_t *, tsw_error *)
    ctypedef struct tsw_plan_progress:
        pass
    ctypedef struct tsw_plan_options:
        uint32_t struct_size, strategy, threads
        uint64_t capacity_bytes, effort_steps
        double time_limit_seconds
        flag (*progress)(void *, const tsw_plan_progress *) noexcept
        void *progress_context
    ctypedef struct tsw_plan:
        pass
    tsw_status tsw_plan_create(const tsw_problem *, const tsw_plan_options *, tsw_plan **,
                               tsw_error *)
    void tsw_plan_destroy(tsw_plan *)
    const uint64_t *tsw_plan_offsets(const tsw_plan *)
    uint64_t tsw_plan_arena_bytes(const tsw_plan *)
    uint64_t tsw_plan_lower_bound_bytes(const tsw_plan *)
    int64_t tsw_plan_peak_step(const tsw_plan *)
    uint32_t tsw_plan_verdict(const tsw_plan *)
    const char *tsw_verdict_name(uint32_t)

cdef extern from "tenstow/registry_json.h" nogil:
    tsw_status tsw_registry_from_json(const void *, size_t, void *, tsw_registry **, tsw_error *)
    tsw_status tsw_registry_to_json(const tsw_registry *, tsw_bytes *, tsw_error *)

cdef extern from "tenstow/file.h" nogil:
    ctypedef struct tsw_file:
        const void *data
        size_t size
    tsw_status tsw_file_open(tsw_file *, const char *, void *, tsw_error *)
    void tsw_file_close(tsw_file *)
    tsw_status tsw_file_save(const char *, const void *, size_t, tsw_error *)

cdef extern from "tenstow/report.h" nogil:
    ctypedef struct tsw_table:
        tsw_problem problem
        const uint64_t *offsets
        const char *status
        uint64_t capacity_bytes
    tsw_status tsw_table_read(const void *, size_t, void *, tsw_table **, tsw_error *)
    void tsw_table_destroy(tsw_table *)
    tsw_status tsw_table_verify(const tsw_table *, uint64_t, uint64_t, void *, uint64_t *,
                                tsw_error *)
    const char *tsw_table_name(const tsw_table *, uint32_t, tsw_label *)
    tsw_status tsw_report_save(const tsw_table *, uint32_t, const char *const *, size_t, void *,
                               tsw_error *)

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

cdef extern from "tenstow/fit.h" nogil:
    const double TSW_FIT_NO_EXTRA_MACS
    ctypedef struct tsw_tflite:
        pass
    tsw_status tsw_tflite_read(const void *, size_t, void *, tsw_tflite **, tsw_error *)
    void tsw_tflite_destroy(tsw_tflite *)
    tsw_status tsw_kernels_parse(const char *, uint32_t *, tsw_error *)
    ctypedef struct tsw_micro_needs:
        uint64_t planned_bytes, persistent_bytes, arena_bytes, estimate_bytes
        const char *assumptions
    ctypedef struct tsw_fit_options:
        uint32_t struct_size, kernels, effort_percent
        uint64_t budget_bytes
        double max_extra_macs_percent
        flag (*progress)(void *, uint64_t, uint32_t) noexcept
        void *progress_context
    ctypedef struct tsw_fit_result:
        const void *data
        size_t size
        tsw_micro_needs before, after
        double extra_macs_percent
        const char *new_operators[1]
        uint32_t new_operator_count
        const char *unchanged
        tsw_table layouts[2]
    ctypedef struct tsw_fit:
        pass
    tsw_status tsw_fit_create(const tsw_tflite *, const tsw_fit_options *, tsw_fit **, tsw_error *)
    void tsw_fit_destroy(tsw_fit *)
    const tsw_fit_result *tsw_fit_get_result(const tsw_fit *)

cdef extern from "tenstow/workload.h" nogil:
    ctypedef struct tsw_workload:
        pass
    ctypedef struct tsw_workload_options:
        uint32_t struct_size, extent_count
        const tsw_extent *extents
        const char *kernels
        uint64_t alignment
        const char *library
        flag (*keep_going)(void *) noexcept
        void *context
        flag ignore_offsets
    ctypedef struct tsw_workload_result:
        uint32_t verdict
        uint64_t arena_bytes, lower_bound_bytes
        int64_t peak_step
    tsw_status tsw_workload_open(const char *, const tsw_workload_options *, tsw_workload **,
                                 tsw_error *)
    void tsw_workload_destroy(tsw_workload *)
    tsw_status tsw_workload_strategy(const char *, uint32_t *, tsw_error *)
    tsw_status tsw_workload_plan(tsw_workload *, const tsw_plan_options *, tsw_workload_result *,
                                 tsw_error *)
    const tsw_table *tsw_workload_table(const tsw_workload *)
    const tsw_micro_needs *tsw_workload_micro_needs(const tsw_workload *)
