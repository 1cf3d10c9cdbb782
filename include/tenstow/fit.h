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
} tsw_fit_options;

typedef struct tsw_fit_result {
    const void *data; // The fitted model.
    size_t size;
    tsw_micro_needs before, after;
    double extra_macs_percent;
    uint32_t operators_before, operators, tiled_operators;
    // The kinds of operator that it uses and the original does not, for the op resolver.
    const char *new_operators[3];
    uint32_t new_operator_count;
    const char *unchanged; // Why the result is a copy of the original, or NULL if it is not.
    tsw_table layouts[2];  // Before and after, for report.h.
} tsw_fit_result;

// Immutable once created. It borrows the model.
typedef struct tsw_fit tsw_fit;

// Returns TSW_ERR_UNSUPPORTED, with the reason, for a model that cannot be rewritten safely, and
// TSW_ERR_NO_FIT if the budget was not met. Only that failure still sets `*out_fit`, to the
// smallest model found, which the caller destroys. `options` may be NULL.
TSW_API tsw_status tsw_fit_create(const tsw_tflite *model, const tsw_fit_options *options,
                                  tsw_fit **out_fit, tsw_error *error);
TSW_API void tsw_fit_destroy(tsw_fit *fit); // Accepts NULL.

TSW_API const tsw_fit_result *tsw_fit_get_result(const tsw_fit *fit); // Borrowed.

TSW_SIZED(tsw_fit_create, tsw_fit_options,
          (const tsw_tflite *model, const tsw_fit_options *options, tsw_fit **out_fit,
           tsw_error *error),
          (model, options, out_fit, error))
#define tsw_fit_create tsw_fit_create_sized

TSW_END_DECLS
#endif
