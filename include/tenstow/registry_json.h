// A registry as versioned JSON. Not part of the core.
#ifndef TENSTOW_REGISTRY_JSON_H
#define TENSTOW_REGISTRY_JSON_H

#include "tenstow/registry.h"

TSW_BEGIN_DECLS

// Whether some JSON is meant as a registry, however broken, rather than a plan or a list of specs.
TSW_API bool tsw_registry_is_json(const void *data, size_t size);

// A key that it does not know is an error, as is a version newer than this library's.
TSW_API tsw_status tsw_registry_from_json(const void *data, size_t size,
                                          const tsw_allocator *allocator,
                                          tsw_registry **out_registry, tsw_error *error);

// Appends a document that reads back as an equal registry, with the same ids.
TSW_API tsw_status tsw_registry_to_json(const tsw_registry *registry, tsw_bytes *out,
                                        tsw_error *error);

TSW_END_DECLS
#endif
