// The description of a tensor, apart from any memory.
#ifndef TENSTOW_SPEC_H
#define TENSTOW_SPEC_H

#include "tenstow/allocator.h"
#include "tenstow/shape.h"

// As an extent or a rank: whatever the tensor has.
#define TSW_ANY (-1)

TSW_BEGIN_DECLS

typedef uint32_t tsw_io;
enum { TSW_INPUT = 0, TSW_OUTPUT = 1, TSW_INTERNAL = 2 };

// One dimension of a shape template: {.extent = 128} or {.expression = "past + 1"}.
typedef struct tsw_dim {
    int64_t extent;         // Used when `expression` is NULL. May be TSW_ANY.
    const char *expression; // Over a registry's symbols.
} tsw_dim;

// A plain value that borrows its strings. A copy with another `name` is a renamed spec.
typedef struct tsw_spec {
    const char *name; // With `layers`, each "%d" in it stands for the layer's number.
    tsw_dtype dtype;  // Has no default.
    tsw_io io;
    int32_t port;
    uint32_t layers; // Above zero, the spec stands for this many tensors.
    int32_t rank;    // May be TSW_ANY.
    tsw_dim dims[TSW_MAX_RANK];
} tsw_spec;

// An input at port 0 with a fixed shape.
TSW_API tsw_spec tsw_spec_make(const char *name, tsw_dtype dtype, tsw_shape shape);

// Checks the name, dtype, direction, rank, extents and layers. Expressions are the registry's job.
TSW_API tsw_status tsw_spec_check(const tsw_spec *spec, tsw_error *error);

// Compares name, port, dtype and shape, as LLVM does, and then direction and layers.
TSW_API bool tsw_spec_equal(const tsw_spec *a, const tsw_spec *b);

TSW_API void tsw_spec_set_shape(tsw_spec *spec, tsw_shape shape);

// These three return TSW_ERR_NOT_FOUND unless every dimension is fixed.
TSW_API tsw_status tsw_spec_shape(const tsw_spec *spec, tsw_shape *out_shape, tsw_error *error);
TSW_API tsw_status tsw_spec_element_count(const tsw_spec *spec, uint64_t *out_count,
                                          tsw_error *error);
TSW_API tsw_status tsw_spec_bytes(const tsw_spec *spec, uint64_t *out_bytes, tsw_error *error);

// A copy that owns its strings, renamed unless `name` is NULL.
TSW_API tsw_status tsw_spec_clone(const tsw_spec *spec, const char *name,
                                  const tsw_allocator *allocator, tsw_spec **out_spec,
                                  tsw_error *error);
TSW_API void tsw_spec_destroy(tsw_spec *spec); // For clones only. Accepts NULL.

// "[batch,past + 1,64]", with "?" for TSW_ANY. Cut short with "..." if it is too long.
TSW_API tsw_shape_text tsw_spec_format_shape(const tsw_spec *spec);

TSW_API const char *tsw_io_name(tsw_io io); // "input", "output" or "internal".

TSW_END_DECLS
#endif
