// Appending to a tsw_bytes. Append freely, then ask tsw_bytes_status once.
#ifndef TENSTOW_BASE_BYTES_H
#define TENSTOW_BASE_BYTES_H

#include "tenstow/allocator.h"

// Adds `size` unspecified bytes and returns them, or NULL when out of memory.
char *tsw_bytes_extend(tsw_bytes *bytes, size_t size);
void tsw_bytes_append(tsw_bytes *bytes, const void *data, size_t size);
void tsw_bytes_puts(tsw_bytes *bytes, const char *text);
void tsw_bytes_printf(tsw_bytes *bytes, const char *format, ...) TSW_PRINTF(2, 3);
tsw_status tsw_bytes_status(const tsw_bytes *bytes, tsw_error *error);

#endif
