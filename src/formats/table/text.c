#include "formats/table/text.h"

#include <string.h>

// Writes backwards from `end`, and returns the first digit.
static char *digits(char *end, uint64_t value) {
    do *--end = (char)('0' + value % 10);
    while (value /= 10);
    return end;
}

static void put_number(tsw_bytes *out, const char *before, bool negative, uint64_t magnitude) {
    char text[21], *end = text + sizeof text, *first = digits(end, magnitude);
    if (negative) *--first = '-';
    size_t lead = strlen(before), length = (size_t)(end - first);
    char *room = tsw_bytes_extend(out, lead + length);
    if (!room) return;
    while (*before) *room++ = *before++;
    memcpy(room, first, length);
}

void tsw_put_count(tsw_bytes *out, const char *before, uint64_t value) {
    put_number(out, before, false, value);
}

void tsw_put_step(tsw_bytes *out, const char *before, int64_t value) {
    put_number(out, before, value < 0, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

size_t tsw_utf8_length(const char *text) {
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80) return 1;
    if (bytes[0] < 0xC2 || bytes[0] > 0xF4) return 0;
    size_t length = bytes[0] < 0xE0 ? 2 : bytes[0] < 0xF0 ? 3 : 4;
    uint32_t code = bytes[0] & (0x7Fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80) return 0;
        code = code << 6 | (bytes[i] & 0x3Fu);
    }
    bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
    return overlong || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF) ? 0 : length;
}

void tsw_put_json_text(tsw_bytes *out, const char *before, const char *text) {
    tsw_bytes_puts(out, before);
    tsw_bytes_append(out, "\"", 1);
    const char *plain = text;
    while (*text) {
        unsigned char byte = (unsigned char)*text;
        size_t length = tsw_utf8_length(text);
        if (length && byte >= ' ' && byte != '"' && byte != '\\' && byte != '<') {
            text += length;
            continue;
        }
        tsw_bytes_append(out, plain, (size_t)(text - plain));
        if (byte == '"' || byte == '\\')
            tsw_bytes_printf(out, "\\%c", byte);
        else
            tsw_bytes_printf(out, length ? "\\u%04x" : "\\\\x%02X", byte);
        plain = ++text;
    }
    tsw_bytes_append(out, plain, (size_t)(text - plain));
    tsw_bytes_append(out, "\"", 1);
}

const char *tsw_count_digits(uint64_t value, tsw_label *spare) {
    char *end = spare->text + sizeof spare->text - 1;
    *end = '\0';
    return digits(end, value);
}
