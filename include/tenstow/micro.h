// The arena that TensorFlow Lite Micro (TFLM) needs for a model. Not part of the core.
#ifndef TENSTOW_MICRO_H
#define TENSTOW_MICRO_H

#include "tenstow/table.h"
#include "tenstow/tflite.h"

// The most tensors, and the most operators, of a model for a microcontroller.
#define TSW_MICRO_MAX_ITEMS 16384

TSW_BEGIN_DECLS

// The kernel library that TFLM is built with, which decides how much scratch operators ask for.
typedef uint32_t tsw_kernels;
enum { TSW_KERNELS_REFERENCE = 0, TSW_KERNELS_CMSIS_NN = 1, TSW_KERNELS_ESP_NN = 2 };

TSW_API const char *tsw_kernels_name(tsw_kernels kernels); // "reference", "cmsis-nn", "esp-nn"
TSW_API tsw_status tsw_kernels_parse(const char *name, tsw_kernels *out_kernels, tsw_error *error);

// A chip, which stands for its kernel library as built for it, and for 32-bit pointers.
typedef uint32_t tsw_target;
enum {
    TSW_TARGET_ANY = 0, // Sizes hold for pointers of up to 64 bits, and any chip with the kernels.
    TSW_TARGET_CORTEX_M4 = 1,
    TSW_TARGET_CORTEX_M7 = 2,
    TSW_TARGET_CORTEX_M55 = 3,
    TSW_TARGET_ESP32_S3 = 4,
};

// Reads the names of a chip and of a kernel library. Either may be NULL; if both are given, they
// must agree.
TSW_API tsw_status tsw_target_parse(const char *target, const char *kernels, tsw_target *out_target,
                                    tsw_kernels *out_kernels, tsw_error *error);

// For the model as it is.
typedef struct tsw_micro_needs {
    uint64_t planned_bytes; // Tensors and scratch, as TFLM's planner or the file's plan has them.
    uint64_t persistent_bytes; // TFLM's records, the kernels' data and variables.
    uint64_t arena_bytes;      // Both, or what TFLM needs while it plans if that is more.
    uint64_t estimate_bytes;   // With a margin: a size to start from.
    const char *assumptions;   // Of the estimate, as a phrase.
    uint32_t unknown_ops;      // Operators whose own memory is a guess.
    bool has_plan;             // The file holds an offline plan.
} tsw_micro_needs;

// Sizes to start from for TFLM's allocator with two arenas, each aligned to 16 bytes.
typedef struct tsw_micro_arenas {
    uint64_t fast_bytes; // The planned part, or what TFLM needs while it plans if that is more.
    uint64_t slow_bytes; // The persistent part, with a margin.
} tsw_micro_arenas;

// Immutable once created. It borrows the model, and owns what its accessors return.
typedef struct tsw_micro tsw_micro;

TSW_API tsw_status tsw_micro_create(const tsw_tflite *model, tsw_kernels kernels,
                                    const tsw_allocator *allocator, tsw_micro **out_micro,
                                    tsw_error *error);
// The same for a chip. With one, `kernels` is its library or zero.
TSW_API tsw_status tsw_micro_create_for(const tsw_tflite *model, tsw_target target,
                                        tsw_kernels kernels, const tsw_allocator *allocator,
                                        tsw_micro **out_micro, tsw_error *error);
TSW_API void tsw_micro_destroy(tsw_micro *micro); // Accepts NULL.

TSW_API const tsw_micro_needs *tsw_micro_get_needs(const tsw_micro *micro);
TSW_API const tsw_micro_arenas *tsw_micro_get_arenas(const tsw_micro *micro);
// What an offline plan has to place, with shared storage and scratch. It has no offsets.
TSW_API const tsw_table *tsw_micro_problem(const tsw_micro *micro);
// Where TFLM puts each buffer.
TSW_API const tsw_table *tsw_micro_layout(const tsw_micro *micro);

TSW_END_DECLS
#endif
