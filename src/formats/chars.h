// Text that lies in a file's bytes, with no NUL after it.
#ifndef TENSTOW_FORMATS_CHARS_H
#define TENSTOW_FORMATS_CHARS_H

#include <string.h>

typedef struct tsw_chars {
    const char *text;
    size_t length;
} tsw_chars;

// The arguments of a "%.*s" in a message.
#define TSW_CHARS(chars) (int)((chars).length < 80 ? (chars).length : 80), (chars).text

// Drops a UTF-8 byte-order mark. The text is never NULL.
static inline tsw_chars tsw_chars_of_file(const void *data, size_t size) {
    size_t mark = size >= 3 && !memcmp(data, "\xEF\xBB\xBF", 3) ? 3 : 0;
    return (tsw_chars){size ? (const char *)data + mark : "", size - mark};
}

#endif
