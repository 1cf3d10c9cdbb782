#include "formats/mlgo/json.h"

#include <string.h>

#include "base/bytes.h"
#include "base/error.h"

tsw_status tsw_mlgo_load(const void *text, size_t size, json_t **out_value, tsw_error *error) {
    if (size > TSW_MAX_SPEC_TEXT_BYTES)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "%s bytes of JSON are past the limit of %s",
                        TSW_COUNT(size), TSW_COUNT(TSW_MAX_SPEC_TEXT_BYTES));
    return tsw_json_load(text, size, 0, out_value, error);
}

static bool is_utf8(const char *text, size_t size) {
    json_t *checked = json_stringn(text, size);
    json_decref(checked);
    return checked != NULL;
}

tsw_status tsw_mlgo_quote(const char *text, size_t size, tsw_bytes *out, tsw_error *error) {
    static const char special[] = "\"\\\t\n\r", letters[] = "\"\\tnr";
    bool ascii = true;
    size_t copied = 0;
    tsw_bytes_puts(out, "\"");
    for (size_t i = 0; i < size; i++) {
        unsigned char c = (unsigned char)text[i];
        ascii &= c < 0x80;
        if (c >= 0x20 && c != '"' && c != '\\') continue;
        tsw_bytes_append(out, text + copied, i - copied);
        copied = i + 1;
        const char *found = c ? strchr(special, c) : NULL;
        if (found)
            tsw_bytes_printf(out, "\\%c", letters[found - special]);
        else
            tsw_bytes_printf(out, "\\u%04x", c);
    }
    tsw_bytes_append(out, text + copied, size - copied);
    tsw_bytes_puts(out, "\"");
    if (ascii || is_utf8(text, size)) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_ARGUMENT, "text in JSON must be UTF-8");
}

tsw_status tsw_mlgo_finish(tsw_status status, tsw_bytes *out, size_t start, tsw_error *error) {
    if (status == TSW_OK) status = tsw_bytes_status(out, error);
    if (status == TSW_OK) return TSW_OK;
    out->failed = false;
    out->size = start;
    if (out->data) out->data[start] = '\0';
    return status;
}
