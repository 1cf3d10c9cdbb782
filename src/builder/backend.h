// Inside a backend, for its builder.
#ifndef TENSTOW_BUILDER_BACKEND_H
#define TENSTOW_BUILDER_BACKEND_H

#include "base/alloc.h"
#include "tenstow/backend.h"

typedef enum tsw_tenure { TSW_ABSENT, TSW_MIGRANT, TSW_NATIVE, TSW_BUILT } tsw_tenure;

typedef struct tsw_backend_entry {
    const tsw_tensor *tensor; // If TSW_BUILT, the first field of a tsw_operand.
    tsw_tenure tenure;
} tsw_backend_entry;

struct tsw_backend {
    tsw_backend_options options; // With the defaults filled in.
    tsw_allocator allocator;
    TSW_ARRAY(tsw_backend_entry) entries; // By operand.
    struct tsw_builder *builder;
    tsw_memory host; // The default memory.
};

tsw_status tsw_backend_set(tsw_backend *backend, uint32_t operand, const tsw_tensor *tensor,
                           tsw_tenure tenure, tsw_error *error);
// The tensor, if its tenure is `least` or stronger.
const tsw_tensor *tsw_backend_get(const tsw_backend *backend, uint32_t operand, tsw_tenure least);

// Whether code on `device`, whose own memory is `own`, can use `memory` in place. Two memories on
// one kind of device may be in different contexts, so of other memories only the host's will do.
bool tsw_device_reaches(tsw_device device, const tsw_memory *own, const tsw_memory *memory);

// `operand 7 <why>`.
tsw_status tsw_operand_index_fail(uint32_t operand, tsw_status status, const char *why,
                                  tsw_error *error);

#endif
