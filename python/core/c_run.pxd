# The declarations for running models.
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from c cimport *

cdef extern from "tenstow/onnx.h" nogil:
    ctypedef struct tsw_onnx_text:
        const char *start
        size_t length
    ctypedef struct tsw_onnx_about:
        tsw_onnx_text producer, domain, description, graph_name, graph_description
        int64_t version
    ctypedef struct tsw_onnx:
        pass
    ctypedef struct tsw_onnx_info:
        uint64_t external_bytes
    tsw_status tsw_onnx_read(const void *, size_t, void *, tsw_onnx **, tsw_error *)
    void tsw_onnx_destroy(tsw_onnx *)
    const tsw_onnx_info *tsw_onnx_get_info(const tsw_onnx *)
    tsw_onnx_about tsw_onnx_get_about(const tsw_onnx *)
    flag tsw_onnx_next_property(const tsw_onnx *, size_t *, tsw_onnx_text *, tsw_onnx_text *)
    const tsw_graph *tsw_onnx_graph(const tsw_onnx *)
    const char *tsw_onnx_denotation(const tsw_onnx *, uint32_t, uint32_t, size_t *)

cdef extern from "tenstow/model.h" nogil:
    ctypedef struct tsw_cache_entry:
        const char *path
        const char *model
        uint64_t bytes
        int64_t last_used
    tsw_status tsw_cache_folder(tsw_bytes *, tsw_error *)
    tsw_status tsw_cache_list(const char *, void (*)(void *, const tsw_cache_entry *) noexcept,
                              void *, tsw_error *)
    tsw_status tsw_cache_clear(const char *, uint64_t *, tsw_error *)

    ctypedef struct tsw_model:
        pass
    ctypedef struct tsw_model_options:
        uint32_t threads
        const char *library
        const char *const *settings
        const char *const *state
        uint64_t weight_budget_bytes
        flag (*progress)(void *, const char *, double) noexcept
        void *context
        uint64_t tile_bytes
        flag keep_state, copy_weights, last_logits, no_tiling
    ctypedef struct tsw_weight_stats:
        uint64_t private_bytes, shared_bytes, resident_bytes
        const char *entry
        const char *why_private
        flag prepared
    tsw_status tsw_model_open(const char *, const tsw_model_options *, tsw_model **, tsw_error *)
    tsw_status tsw_model_open_bytes(const void *, size_t, const tsw_model_options *, tsw_model **,
                                    tsw_error *)
    void tsw_model_destroy(tsw_model *)
    const tsw_registry *tsw_model_registry(const tsw_model *)
    const uint32_t *tsw_model_output_ids(const tsw_model *, uint32_t *)
    tsw_weight_stats tsw_model_weight_stats(const tsw_model *)
    tsw_status tsw_model_read_graph(const tsw_model *, tsw_onnx **, tsw_error *)
    tsw_status tsw_model_open_decoder(const char *, const tsw_model_options *, tsw_model **,
                                      tsw_error *)
    tsw_status tsw_model_prepare(const char *, const tsw_model_options *, tsw_bytes *, tsw_error *)

cdef extern from "tenstow/scheduler.h" nogil:
    ctypedef struct tsw_runner:
        pass
    ctypedef struct tsw_runner_options:
        const char *split
        uint64_t budget_bytes
        tsw_runner *share_arena
        flag (*keep_going)(void *) noexcept
        void *context
        flag returns_memory
    ctypedef struct tsw_runner_stats:
        uint64_t arena_bytes, lower_bound_bytes, unplanned_allocations, outside_bytes, plans
        uint64_t slice_rows, needed_bytes, tiled_regions
        const char *peak_tensor
        const char *peak_operator
    ctypedef struct tsw_extent:
        const char *name
        int64_t value
    ctypedef struct tsw_engine_tensor:
        tsw_spec spec
        uint32_t flags
    ctypedef struct tsw_engine_ops:
        uint32_t (*tensor_count)(const void *) noexcept
        void (*describe)(const void *, uint32_t, tsw_engine_tensor *) noexcept
    ctypedef struct tsw_engine:
        const tsw_engine_ops *ops
    const tsw_engine *tsw_runner_engine(const tsw_runner *)
    tsw_status tsw_runner_create(tsw_model *, const tsw_runner_options *, tsw_runner **, tsw_error *)
    void tsw_runner_destroy(tsw_runner *)
    const tsw_registry *tsw_runner_registry(const tsw_runner *)
    tsw_status tsw_runner_set_input(tsw_runner *, const char *, const tsw_tensor *, tsw_error *)
    tsw_status tsw_runner_run(tsw_runner *, tsw_error *)
    void tsw_runner_cancel(tsw_runner *)
    tsw_status tsw_runner_take_output(tsw_runner *, uint32_t, tsw_tensor *, tsw_error *)
    const tsw_runner_stats *tsw_runner_get_stats(const tsw_runner *)
    tsw_status tsw_runner_drop_outputs(tsw_runner *, tsw_error *)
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
        flag resume, ignore_eos
        double temperature, top_p
        uint32_t top_k, max_running
        uint64_t seed
        const tsw_tensor *inputs
        size_t input_count
    ctypedef struct tsw_prompt:
        const int64_t *ids
        const tsw_tensor *inputs
        size_t count, input_count
        uint64_t seed
        void *context
        uint32_t max_new_tokens, finish
    ctypedef struct tsw_generate_stats:
        uint64_t new_tokens, chunk_tokens, state_bytes, arena_bytes, needed_bytes
        double prompt_seconds, decode_seconds
        const char *why_whole
        uint32_t finish, batch_rows
        uint64_t shared_tokens
        const char *why_turns
    tsw_status tsw_generator_create(tsw_model *, const tsw_runner_options *, tsw_generator **,
                                  tsw_error *)
    void tsw_generator_destroy(tsw_generator *)
    tsw_runner *tsw_generator_runner(tsw_generator *)
    tsw_status tsw_generate(tsw_generator *, const int64_t *, size_t, const tsw_generate_options *,
                            tsw_error *)
    tsw_status tsw_generate_many(tsw_generator *, tsw_prompt *, size_t,
                                 const tsw_generate_options *, tsw_error *)
    const tsw_generate_stats *tsw_generator_get_stats(const tsw_generator *)
    uint64_t tsw_generator_context_tokens(const tsw_generator *)
    const char *tsw_finish_name(uint32_t)
    tsw_status tsw_error_set(tsw_error *, tsw_status, const char *, ...)

    ctypedef struct tsw_scheduler:
        pass
    ctypedef struct tsw_sequence:
        pass
    ctypedef struct tsw_scheduler_options:
        uint32_t max_running
        uint64_t budget_bytes
    tsw_status tsw_scheduler_create(tsw_generator *, const tsw_scheduler_options *,
                                    tsw_scheduler **, tsw_error *)
    void tsw_scheduler_destroy(tsw_scheduler *)
    tsw_status tsw_scheduler_add(tsw_scheduler *, const int64_t *, size_t,
                                 const tsw_generate_options *, tsw_sequence **, tsw_error *)
    tsw_status tsw_scheduler_step(tsw_scheduler *, tsw_error *)
    uint64_t tsw_scheduler_state_bytes(const tsw_scheduler *)
    const tsw_generate_stats *tsw_scheduler_get_stats(const tsw_scheduler *)
    tsw_status tsw_sequence_fork(tsw_sequence *, const int64_t *, size_t,
                                 const tsw_generate_options *, tsw_sequence **, tsw_error *)
    tsw_status tsw_sequence_resume(tsw_sequence *, const int64_t *, size_t,
                                   const tsw_generate_options *, tsw_error *)
    void tsw_sequence_destroy(tsw_sequence *)
    const int64_t *tsw_sequence_tokens(const tsw_sequence *, size_t *)
    uint32_t tsw_sequence_finish(const tsw_sequence *)
    const tsw_error *tsw_sequence_error(const tsw_sequence *, uint64_t *)
