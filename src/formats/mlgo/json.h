// JSON as LLVM reads and writes it, for the specs, logs and frames that share it.
#ifndef TENSTOW_FORMATS_MLGO_JSON_H
#define TENSTOW_FORMATS_MLGO_JSON_H

#include "base/alloc.h"
#include "formats/json.h"
#include "tenstow/spec_json.h"

// Loads at most TSW_MAX_SPEC_TEXT_BYTES.
tsw_status tsw_mlgo_load(const void *text, size_t size, json_t **out_value, tsw_error *error);

// Appends a string with LLVM's escapes, which are not jansson's. Refuses what is not UTF-8.
tsw_status tsw_mlgo_quote(const char *text, size_t size, tsw_bytes *out, tsw_error *error);

// The name is copied into `region`.
tsw_status tsw_mlgo_spec(const json_t *value, tsw_region *region, tsw_spec *out_spec,
                         tsw_error *error);

// Ends a writer that began when `out` had `start` bytes: if it failed, takes back what it appended.
tsw_status tsw_mlgo_finish(tsw_status status, tsw_bytes *out, size_t start, tsw_error *error);

#endif
