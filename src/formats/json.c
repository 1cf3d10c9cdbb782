#include "formats/json.h"

#include "base/bytes.h"
#include "base/error.h"
#include "formats/chars.h"

tsw_status tsw_json_load(const void *data, size_t size, size_t flags, json_t **out_root,
                         tsw_error *error) {
    *out_root = NULL;
    if (size > TSW_MAX_JSON_BYTES)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "JSON is limited to %s, and this is %s",
                        tsw_size_label(TSW_MAX_JSON_BYTES).text, tsw_size_label(size).text);
    tsw_chars text = tsw_chars_of_file(data, size);
    json_error_t cause = {0};
    *out_root = json_loadb(text.text, text.length, flags | JSON_DECODE_ANY, &cause);
    if (*out_root) return TSW_OK;
    if (!cause.text[0] || json_error_code(&cause) == json_error_out_of_memory)
        return tsw_no_memory(error);
    return TSW_FAIL(error, TSW_ERR_FORMAT, "line %d, column %d: %s", cause.line, cause.column,
                    cause.text);
}

bool tsw_json_integer(const json_t *value, int64_t *out_number) {
    double real = json_real_value(value);
    if (json_is_integer(value))
        *out_number = json_integer_value(value);
    else if (json_is_real(value) && real >= -0x1p63 && real < 0x1p63 &&
             (double)(int64_t)real == real)
        *out_number = (int64_t)real;
    else
        return false;
    return true;
}

static int append(const char *text, size_t size, void *out) {
    tsw_bytes_append(out, text, size);
    return 0;
}

tsw_status tsw_json_dump(json_t *value, size_t flags, tsw_bytes *out, tsw_error *error) {
    if (!value)
        return TSW_FAIL(error, TSW_ERR_FORMAT, "a name is not valid UTF-8, or memory ran out");
    if (json_dump_callback(value, append, out, flags | JSON_ENCODE_ANY) != 0) out->failed = true;
    json_decref(value);
    return tsw_bytes_status(out, error);
}
