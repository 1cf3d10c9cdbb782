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
        int status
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
    enum: TSW_DTYPE_ONNX
    int32_t tsw_dtype_code(uint32_t, int)
    uint32_t tsw_dtype_from_code(int32_t, int)
    ctypedef struct tsw_shape:
        int32_t rank
        int64_t dims[8]
    ctypedef struct tsw_span:
        pass
    ctypedef struct tsw_tensor:
        const char *name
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
        TSW_PLACE_PINNED, TSW_PLACE_INSIDE, TSW_STRATEGY_BEST
    ctypedef struct tsw_gap:
        int64_t lower, upper
        uint64_t begin, end
    ctypedef struct tsw_buffer:
        int64_t lower, upper
        uint64_t size_bytes, alignment, offset
        uint32_t placement, parent, first_gap, gap_count
    ctypedef struct tsw_problem:
        const tsw_buffer *buffers
        const tsw_gap *gaps
        uint32_t buffer_count, gap_count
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

cdef extern from "tenstow/liveness.h" nogil:
    enum:
        TSW_VALUE_ACTIVATION, TSW_VALUE_VARIABLE, TSW_VALUE_EXTERNAL
        TSW_OP_OTHER, TSW_OP_VIEW, TSW_OP_ELEMENTWISE, TSW_OP_CONCAT, TSW_OP_SLICE, TSW_OP_SPLIT
        TSW_SHARE_ALL, TSW_SHARE_IO, TSW_REUSE_INPUTS
    ctypedef struct tsw_ids:
        const uint32_t *ids
        uint32_t count
    ctypedef struct tsw_value:
        tsw_spec spec
        uint32_t kind
    ctypedef struct tsw_op:
        const char *type
        uint32_t kind
        tsw_ids inputs, outputs
        uint64_t offset_bytes
    ctypedef struct tsw_subgraph:
        uint32_t first_op, op_count
        tsw_ids inputs, outputs
    ctypedef struct tsw_graph:
        const tsw_value *values
        const tsw_op *ops
        const tsw_subgraph *subgraphs
        uint32_t value_count, op_count, subgraph_count
    ctypedef struct tsw_liveness_options:
        uint32_t struct_size, sharing
        uint64_t alignment
        const uint64_t *value_bytes
    ctypedef struct tsw_liveness:
        pass
    tsw_status tsw_liveness_create(const tsw_graph *, const tsw_liveness_options *, tsw_liveness **,
                                   tsw_error *)
    void tsw_liveness_destroy(tsw_liveness *)
    const tsw_problem *tsw_liveness_problem(const tsw_liveness *)

cdef extern from "tenstow/registry_json.h" nogil:
    tsw_status tsw_registry_from_json(const void *, size_t, void *, tsw_registry **, tsw_error *)
    tsw_status tsw_registry_to_json(const tsw_registry *, tsw_bytes *, tsw_error *)

cdef extern from "tenstow/file.h" nogil:
    ctypedef struct tsw_file:
        const void *data
        size_t size
    tsw_status tsw_file_open(tsw_file *, const char *, void *, tsw_error *)
    tsw_status tsw_file_spare(const char *, const char *, tsw_error *)
    void tsw_file_close(tsw_file *)
    tsw_status tsw_file_save(const char *, const void *, size_t, tsw_error *)

cdef extern from "tenstow/report.h" nogil:
    ctypedef struct tsw_table:
        tsw_problem problem
        const uint64_t *offsets
        const char *const *shapes
        const char *status
        uint64_t capacity_bytes
    tsw_status tsw_table_read(const void *, size_t, void *, tsw_table **, tsw_error *)
    void tsw_table_destroy(tsw_table *)
    tsw_status tsw_table_verify(const tsw_table *, uint64_t, uint64_t, void *, uint64_t *,
                                tsw_error *)
    const char *tsw_table_step_name(const tsw_table *, int64_t)
    const char *tsw_table_name(const tsw_table *, uint32_t, tsw_label *)
    tsw_status tsw_report_save(const tsw_table *, uint32_t, const char *const *, size_t, void *,
                               tsw_error *)
