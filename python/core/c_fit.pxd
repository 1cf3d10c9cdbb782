# The declarations for fitting models, and for planning files of any kind.
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from c cimport *
from c_run cimport tsw_extent

cdef extern from "tenstow/fit.h" nogil:
    const double TSW_FIT_NO_EXTRA_MACS
    ctypedef struct tsw_tflite:
        pass
    tsw_status tsw_tflite_read(const void *, size_t, void *, tsw_tflite **, tsw_error *)
    void tsw_tflite_destroy(tsw_tflite *)
    tsw_status tsw_target_parse(const char *, const char *, uint32_t *, uint32_t *, tsw_error *)
    ctypedef struct tsw_micro_needs:
        uint64_t planned_bytes, persistent_bytes, arena_bytes, estimate_bytes
        const char *assumptions
    ctypedef struct tsw_fit_options:
        uint32_t struct_size, kernels, target, effort_percent
        uint64_t budget_bytes, fast_budget_bytes
        flag quantized_io, no_loops
        double max_extra_macs_percent
        flag (*progress)(void *, uint64_t, uint32_t) noexcept
        void *progress_context
    ctypedef struct tsw_micro_arenas:
        uint64_t fast_bytes, slow_bytes
    ctypedef struct tsw_fit_port:
        const char *name
        uint32_t io, index, dtype
        float scale
        int64_t zero_point
    ctypedef struct tsw_fit_result:
        const void *data
        size_t size
        tsw_micro_needs before, after
        tsw_micro_arenas arenas
        double extra_macs_percent, extra_instructions_percent
        uint64_t extra_copied_bytes, quantized_io_arena_bytes
        const char *const *new_operators
        const tsw_fit_port *ports
        uint32_t new_operator_count, port_count, loops
        const char *unchanged
        const char *warning
        tsw_table layouts[2]
    ctypedef struct tsw_fit:
        pass
    tsw_status tsw_fit_create(const tsw_tflite *, const tsw_fit_options *, tsw_fit **, tsw_error *)
    void tsw_fit_destroy(tsw_fit *)
    const tsw_fit_result *tsw_fit_get_result(const tsw_fit *)
    tsw_status tsw_fit_render(const tsw_fit *, const char *, tsw_bytes *, tsw_error *)

cdef extern from "tenstow/workload.h" nogil:
    ctypedef struct tsw_workload:
        pass
    ctypedef struct tsw_workload_options:
        uint32_t struct_size, extent_count
        const tsw_extent *extents
        const char *kernels
        const char *target
        uint64_t alignment
        const char *library
        flag (*keep_going)(void *) noexcept
        void *context
        flag ignore_offsets
        flag no_tiling
    ctypedef struct tsw_workload_tiling:
        uint32_t regions
        uint64_t whole_bytes
        const char *peak_tensor
        const char *peak_operator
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
    const tsw_table *tsw_workload_layouts(tsw_workload *, uint32_t *)
    const tsw_workload_tiling *tsw_workload_get_tiling(const tsw_workload *)
    const tsw_micro_needs *tsw_workload_micro_needs(const tsw_workload *)
