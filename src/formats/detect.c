#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/names.h"
#include "formats/table/rows.h"
#include "tenstow/format.h"

enum { SAMPLE_BYTES = 1024 };

static bool starts(const char *data, size_t size, const char *prefix) {
    return size >= strlen(prefix) && !memcmp(data, prefix, strlen(prefix));
}

static bool is_text(const unsigned char *data, size_t size) {
    for (size_t i = 0; i < size && i < SAMPLE_BYTES; i++)
        if (data[i] < ' ' && (data[i] < '\t' || data[i] > '\r') && data[i] != 0x1A) return false;
    return true;
}

// What the bytes are if they are a common mistake, with what to do about it.
static const char *mistake(const char *text, size_t size) {
    static const char *const signatures[][2] = {
        {"version https://git-lfs", "a Git LFS pointer, not the file itself; run \"git lfs pull\""},
        {"PK\3\4", "a ZIP archive (such as .xlsx or a PyTorch checkpoint); export or unpack it"},
        {"\x1F\x8B", "gzip-compressed; unpack it"},
        {"\xD0\xCF\x11\xE0", "an Excel workbook; save it as CSV"},
        {"\xFF\xFE", "UTF-16 text; save it as UTF-8"},
        {"\xFE\xFF", "UTF-16 text; save it as UTF-8"},
        {"```", "in a Markdown code fence; remove the lines of backticks"},
        {"GGUF\3", "a GGUF model, which tenstow does not read"},
    };
    static const char *const pages[] = {"<!doctype", "<html", "<head", "<?xml", "<!--"};
    if (!size) return "empty";
    for (size_t i = 0; i < TSW_LENGTH(signatures); i++)
        if (starts(text, size, signatures[i][0])) return signatures[i][1];
    for (size_t i = 0; i < TSW_LENGTH(pages); i++)
        if (tsw_text_is(text, TSW_MIN(size, strlen(pages[i])), pages[i]))
            return "a web page; download the raw file instead";
    if ((starts(text, size, "//") || starts(text, size, "/*")) &&
        memchr(text, '{', TSW_MIN(size, SAMPLE_BYTES)))
        return "JSON with a comment, which JSON does not allow; remove it";
    return NULL;
}

// A log's first line is a compact object that starts with "features". So may a JSON file be, but
// none of the JSON that tenstow reads has that key.
static tsw_format text_format(const char *text, size_t size) {
    if (starts(text, size, "{\"features\":")) return TSW_FORMAT_LOG;
    return *text == '{' || *text == '[' ? TSW_FORMAT_JSON : TSW_FORMAT_CSV;
}

tsw_status tsw_format_detect(const void *data, size_t size, tsw_format *out_format,
                             tsw_error *error) {
    const char *bytes = data;
    if (starts(bytes, size, "\x93NUMPY")) {
        *out_format = TSW_FORMAT_NPY;
    } else if (size >= 8 && (starts(bytes + 4, 4, "TFL3") || starts(bytes + 4, 4, "CIR0")) &&
               !is_text(data, size)) {
        *out_format = TSW_FORMAT_TFLITE;
    } else {
        tsw_chars text = tsw_chars_of_file(data, size), rest = text;
        while (rest.length && *rest.text && strchr(" \t\r\n", *rest.text))
            rest.text++, rest.length--;
        const char *what = mistake(rest.text, rest.length);
        if (what) return TSW_FAIL(error, TSW_ERR_FORMAT, "the file is %s", what);
        *out_format = text_format(rest.text, rest.length);
        // A name in a table may hold a control character. An ONNX model starts with its version,
        // tagged 8, and its own text might hold a header.
        if (*out_format == TSW_FORMAT_CSV && !is_text(data, size) &&
            (*bytes == 8 || !tsw_csv_has_header(text)))
            *out_format = TSW_FORMAT_ONNX;
    }
    return TSW_OK;
}

tsw_status tsw_format_expect(const void *data, size_t size, tsw_format expected, tsw_error *error) {
    tsw_format found;
    TSW_TRY(tsw_format_detect(data, size, &found, error));
    if (found == expected) return TSW_OK;
    // These two are only guesses.
    const char *what = found == TSW_FORMAT_ONNX  ? "other binary data"
                       : found == TSW_FORMAT_CSV ? "plain text"
                                                 : tsw_format_name(found);
    return TSW_FAIL(error, TSW_ERR_FORMAT, "expected %s but the file is %s",
                    tsw_format_name(expected), what);
}

const char *tsw_format_name(tsw_format format) {
    static const char *const names[] = {
        "unknown",       "a CSV table",    "JSON",          "an LLVM training log",
        "a NumPy array", "a TFLite model", "an ONNX model",
    };
    return names[format < TSW_LENGTH(names) ? format : 0];
}
