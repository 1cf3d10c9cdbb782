// Specs as LLVM and MLCompilerBridge write them, byte for byte:
// {"name":"a","type":"float","port":0,"shape":[1,4]}
#ifndef TENSTOW_SPEC_JSON_H
#define TENSTOW_SPEC_JSON_H

#include "tenstow/spec.h"

// The longest text that is parsed as specs: a file of them, or one line of a log.
#define TSW_MAX_SPEC_TEXT_BYTES (2u << 20)

TSW_BEGIN_DECLS

// Appends one spec. The form has no direction or layers, and holds only fixed shapes and the types
// that have a tsw_dtype_c_name. Any other spec is refused, and then nothing is appended.
TSW_API tsw_status tsw_spec_write_json(const tsw_spec *spec, tsw_bytes *out, tsw_error *error);

// Reads one spec, as an input. Free it with tsw_spec_destroy.
TSW_API tsw_status tsw_spec_read_json(const void *text, size_t size, const tsw_allocator *allocator,
                                      tsw_spec **out_spec, tsw_error *error);

// A JSON list of specs. With `logging_names` it is an output_spec.json: its specs are outputs, and
// the first is the decision. Names may repeat, since ports tell such tensors apart.
typedef struct tsw_spec_list {
    const tsw_spec *specs;
    const char *const *logging_names; // One for each spec, or NULL.
    size_t count;
} tsw_spec_list;

TSW_API tsw_status tsw_spec_list_write_json(const tsw_spec_list *list, tsw_bytes *out,
                                            tsw_error *error);

// Reads either kind of list. A lone spec gives a list of one.
TSW_API tsw_status tsw_spec_list_read_json(const void *text, size_t size,
                                           const tsw_allocator *allocator, tsw_spec_list **out_list,
                                           tsw_error *error);
TSW_API void tsw_spec_list_destroy(tsw_spec_list *list); // For lists that were read. Accepts NULL.

TSW_END_DECLS
#endif
