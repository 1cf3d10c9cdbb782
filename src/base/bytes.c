#include "base/bytes.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"

char *tsw_bytes_extend(tsw_bytes *bytes, size_t size) {
    size_t end;
    if (bytes->failed || !TSW_ADD(bytes->size, size, &end) || end == SIZE_MAX) {
        bytes->failed = true;
        return NULL;
    }
    if (end >= bytes->capacity)
        bytes->data = tsw_grow(&bytes->allocator, bytes->data, &bytes->capacity, end + 1, 1);
    if (end >= bytes->capacity) {
        bytes->failed = true;
        return NULL;
    }
    bytes->size = end;
    bytes->data[end] = '\0';
    return bytes->data + end - size;
}

void tsw_bytes_append(tsw_bytes *bytes, const void *data, size_t size) {
    char *room = tsw_bytes_extend(bytes, size);
    if (room && size) memcpy(room, data, size);
}

void tsw_bytes_puts(tsw_bytes *bytes, const char *text) {
    tsw_bytes_append(bytes, text, strlen(text));
}

void tsw_bytes_printf(tsw_bytes *bytes, const char *format, ...) {
    char small[256];
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(small, sizeof small, format, arguments);
    va_end(arguments);
    if (length < sizeof small) {
        tsw_bytes_append(bytes, small, length);
        return;
    }
    char *room = tsw_bytes_extend(bytes, length);
    if (!room) return;
    va_start(arguments, format);
    (void)vsnprintf(room, length + 1, format, arguments);
    va_end(arguments);
}

tsw_status tsw_bytes_status(const tsw_bytes *bytes, tsw_error *error) {
    return bytes->failed ? tsw_no_memory(error) : TSW_OK;
}

void tsw_bytes_release(tsw_bytes *bytes) {
    tsw_free(&bytes->allocator, bytes->data);
    *bytes = (tsw_bytes){.allocator = bytes->allocator};
}
