// JSON through jansson, which takes its memory from malloc whatever the caller's allocator is.
#ifndef TENSTOW_FORMATS_JSON_H
#define TENSTOW_FORMATS_JSON_H

#include <jansson.h>

#include "tenstow/allocator.h"

// jansson's tree takes up to 80 times its text.
#define TSW_MAX_JSON_BYTES (256u << 20)

// Parses a whole document, after any byte-order mark. Errors give the line and column. `flags` are
// jansson's. The caller frees `*out_root` with json_decref.
tsw_status tsw_json_load(const void *data, size_t size, size_t flags, json_t **out_root,
                         tsw_error *error);

// Reads a whole number, which may be written as 2.0.
bool tsw_json_integer(const json_t *value, int64_t *out_number);

// Appends `value` and frees it. A NULL `value` is a failed json_pack, and is reported as such.
tsw_status tsw_json_dump(json_t *value, size_t flags, tsw_bytes *out, tsw_error *error);

#endif
