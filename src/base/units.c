#include "tenstow/units.h"

#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/names.h"

tsw_label tsw_count_label(uint64_t count) {
    char reversed[sizeof(tsw_label)];
    size_t length = 0;
    do {
        if (length % 4 == 3) reversed[length++] = ',';
        reversed[length++] = (char)('0' + count % 10);
        count /= 10;
    } while (count);
    tsw_label label = {{0}};
    for (size_t i = 0; i < length; i++) label.text[i] = reversed[length - 1 - i];
    return label;
}

tsw_label tsw_size_label(uint64_t bytes) {
    tsw_label label;
    if (bytes < 1024) {
        (void)snprintf(label.text, sizeof label.text, "%u B", (unsigned)bytes);
        return label;
    }
    // In whole numbers, so that neither the locale nor a small printf changes the text.
    for (unsigned unit = 0;; unit++, bytes /= 1024) {
        uint64_t tenths = bytes / 1024 * 10 + (bytes % 1024 * 10 + 512) / 1024;
        if (tenths >= 10240) continue;
        (void)snprintf(label.text, sizeof label.text, "%u.%u %ciB", (unsigned)tenths / 10,
                       (unsigned)tenths % 10, "KMGTPE"[unit]);
        return label;
    }
}

// The bytes in the unit that makes up the whole of `text`, or zero if it is none.
static uint64_t unit_bytes(const char *text) {
    static const char prefixes[] = "kmgt";
    size_t length = strlen(text);
    if (!length || tsw_text_is(text, length, "b")) return 1;
    const char *prefix = strchr(prefixes, text[0] | ('a' - 'A'));
    bool decimal = tsw_text_is(text + 1, length - 1, "b");
    if (!prefix || !(decimal || length == 1 || tsw_text_is(text + 1, length - 1, "ib"))) return 0;
    uint64_t bytes = 1;
    for (const char *p = prefixes; p <= prefix; p++) bytes *= decimal ? 1000 : 1024;
    return bytes;
}

tsw_status tsw_size_parse(const char *text, uint64_t *out_bytes, tsw_error *error) {
    static const char digits[] = "0123456789";
    size_t whole = strspn(text, digits);
    const char *fraction = text + whole + (text[whole] == '.');
    size_t places = strspn(fraction, digits);
    uint64_t unit = unit_bytes(fraction + places + strspn(fraction + places, " "));
    if (whole + places == 0 || !unit || (places && unit == 1))
        return TSW_FAIL(error, TSW_ERR_FORMAT,
                        "\"%s\" is not a size such as 4096, 256KiB or 1.5GiB", text);
    uint64_t bytes = 0, part = 0;
    while (places--) part = (part + (uint64_t)(fraction[places] - '0') * unit) / 10;
    bool fits = true;
    for (size_t i = 0; fits && i < whole; i++)
        fits = TSW_MUL(bytes, 10, &bytes) && TSW_ADD(bytes, text[i] - '0', &bytes);
    if (!fits || !TSW_MUL(bytes, unit, &bytes) || !TSW_ADD(bytes, part, &bytes))
        return TSW_FAIL(error, TSW_ERR_LIMIT, "the size \"%s\" does not fit in 64 bits", text);
    *out_bytes = bytes;
    return TSW_OK;
}
