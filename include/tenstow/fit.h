// Rewrites a TFLite model so that stock TFLite Micro runs it, with the same results, in a smaller
// arena. Not part of the core.
#ifndef TENSTOW_FIT_H
#define TENSTOW_FIT_H

#include "tenstow/micro.h"

// As `max_extra_macs_percent`: none at all.
#define TSW_FIT_NO_EXTRA_MACS (-1.0)

TSW_BEGIN_DECLS

// Zero means the default in every field.
typedef struct tsw_fit_options {
    uint32_t struct_size;
    tsw_kernels kernels;
    // Add the least work that brings the arena's estimate within this. Default: minimise it.
    uint64_t budget_bytes;
    double max_extra_macs_percent; // Default 15.
    uint32_t effort_percent; // Default 100. It is counted work, so the result is reproducible.
    // Called now and then with the smallest arena so far. Return false for TSW_ERR_CANCELLED.
    bool (*progress)(void *context, uint64_t arena_bytes, uint32_t percent_done);
    void *progress_context;
    const tsw_allocator *allocator;
    // As `budget_bytes`, but for the fast one of two arenas: see tsw_micro_arenas.
    uint64_t fast_budget_bytes;
    tsw_target target; // With one, `kernels` is its library or zero.
    // Drop each QUANTIZE of an input and DEQUANTIZE to an output, which makes those integers.
    bool quantized_io;
    bool no_loops; // For a TFLM from before November 2025, which has no DYNAMIC_UPDATE_SLICE.
} tsw_fit_options;

// An input or output that `quantized_io` changed. A real value is (integer - zero_point) * scale.
typedef struct tsw_fit_port {
    const char *name;
    tsw_io io;
    uint32_t index; // Among the inputs, or the outputs.
    tsw_dtype dtype;
    float scale;
    int64_t zero_point;
} tsw_fit_port;

typedef struct tsw_fit_result {
    const void *data; // The fitted model.
    size_t size;
    tsw_micro_needs before, after;
    double extra_macs_percent;
    uint32_t operators_before, operators, tiled_operators;
    // For programs built when there could be no more than three: the first of `new_operators`.
    const char *first_new_operators[3];
    uint32_t first_new_operator_count;
    const char *unchanged; // Why the result is a copy of the original, or NULL if it is not.
    tsw_table layouts[2];  // Before and after, for report.h.
    // The kinds of operator that it uses and the original does not, for the op resolver.
    const char *const *new_operators;
    uint32_t new_operator_count;
    uint32_t loops;
    tsw_micro_arenas arenas;           // Of the fitted model.
    double extra_instructions_percent; // Expected with the target's kernels. It can be negative.
    uint64_t extra_copied_bytes;       // In one run.
    const tsw_fit_port *ports;
    uint32_t port_count;
    // What a short search found with `quantized_io`. Zero if that was set or saves nothing, and
    // with a fast budget or a budget that was met.
    uint64_t quantized_io_arena_bytes;
    // An operator of the original, still there, that the target's kernels get wrong; or without a
    // target, that some chip would need more. NULL if neither.
    const char *warning;
} tsw_fit_result;

// Immutable once created. It borrows the model.
typedef struct tsw_fit tsw_fit;

// Returns TSW_ERR_UNSUPPORTED, with the reason, for a model that TFLM cannot run or that cannot be
// rewritten safely, and TSW_ERR_NO_FIT if a budget was not met. Only that failure still sets
// `*out_fit`, to the smallest model found, which the caller destroys. `options` may be NULL.
TSW_API tsw_status tsw_fit_create(const tsw_tflite *model, const tsw_fit_options *options,
                                  tsw_fit **out_fit, tsw_error *error);
TSW_API void tsw_fit_destroy(tsw_fit *fit); // Accepts NULL.

TSW_API const tsw_fit_result *tsw_fit_get_result(const tsw_fit *fit); // Borrowed.

// Appends the fitted model to `out`, as the contents of a file at `path`. If that ends in ".h" it
// is a header for C or C++, whose names start with the file's: the model as an aligned array, its
// arena's size, and for C++ a function that registers its operators.
TSW_API tsw_status tsw_fit_render(const tsw_fit *fit, const char *path, tsw_bytes *out,
                                  tsw_error *error);

TSW_SIZED(tsw_fit_create, tsw_fit_options,
          (const tsw_tflite *model, const tsw_fit_options *options, tsw_fit **out_fit,
           tsw_error *error),
          (model, options, out_fit, error))
#define tsw_fit_create tsw_fit_create_sized

TSW_END_DECLS
#endif
