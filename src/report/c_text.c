#include "report/c_text.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

tsw_c_word tsw_c_word_of(const char *text) {
    tsw_c_word made = {{0}};
    size_t length = 0;
    for (; *text && length < TSW_C_MAX_WORD; text++) {
        if (is_letter(*text) || (*text >= '0' && *text <= '9'))
            made.text[length++] = *text;
        else if (length && made.text[length - 1] != '_')
            made.text[length++] = '_';
    }
    if (length && made.text[length - 1] == '_') made.text[length - 1] = '\0';
    return made;
}

tsw_c_word tsw_c_prefix_of(const char *text, const char *filler) {
    tsw_c_word made = tsw_c_word_of(text);
    if (!is_letter(made.text[0])) {
        char longer[2 * TSW_C_MAX_WORD];
        (void)snprintf(longer, sizeof longer, "%.20s %s", filler, made.text);
        made = tsw_c_word_of(longer);
    }
    for (char *c = made.text; *c; c++)
        if (*c >= 'a' && *c <= 'z') *c = (char)(*c - 'a' + 'A');
    return made;
}

void tsw_c_put_string(tsw_bytes *out, const char *text) {
    tsw_bytes_puts(out, "\"");
    while (*text) {
        size_t plain = 0;
        // "?" could start a trigraph, and "*" a comment for a tool that reads less well than C.
        while (text[plain] >= ' ' && text[plain] <= '~' && !strchr("\"\\?*", text[plain])) plain++;
        tsw_bytes_append(out, text, plain);
        text += plain;
        if (*text) tsw_bytes_printf(out, "\\%03o", (unsigned char)*text++);
    }
    tsw_bytes_puts(out, "\"");
}

bool tsw_c_header_stem(const char *path, char *stem, size_t size) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *ending = strrchr(name, '.');
    if (!ending || strcasecmp(ending, ".h")) return false;
    (void)snprintf(stem, size, "%.*s", (int)(ending - name), name);
    return true;
}
