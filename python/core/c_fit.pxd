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
