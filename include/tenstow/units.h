// Counts and sizes as people write them.
#ifndef TENSTOW_UNITS_H
#define TENSTOW_UNITS_H

#include "tenstow/status.h"

TSW_BEGIN_DECLS

// Short text returned by value: `tsw_count_label(n).text` lasts to the end of the statement.
typedef struct tsw_label {
    char text[32];
} tsw_label;

TSW_API tsw_label tsw_count_label(uint64_t count); // "1,573,632"
TSW_API tsw_label tsw_size_label(uint64_t bytes);  // "812 B", "1.5 MiB"

// Reads "4096", "256KiB", "1.5 GiB" or "2MB", in any letter case. KiB, MiB, GiB and TiB are powers
// of 1024, as are K, M, G and T alone; kB, MB, GB and TB are powers of 1000. Rounds down.
TSW_API tsw_status tsw_size_parse(const char *text, uint64_t *out_bytes, tsw_error *error);

static inline double tsw_size_kib(uint64_t bytes) { return (double)bytes / 1024; }
static inline double tsw_size_mib(uint64_t bytes) { return tsw_size_kib(bytes) / 1024; }
static inline double tsw_size_gib(uint64_t bytes) { return tsw_size_mib(bytes) / 1024; }

TSW_END_DECLS
#endif
