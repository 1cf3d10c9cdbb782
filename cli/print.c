// Text for people and JSON for scripts.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"
#include "tenstow/units.h"

void cli_print_text(FILE *stream, const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        bool c1_control = c[0] == 0xC2 && c[1] >= 0x80 && c[1] < 0xA0;
        (void)putc_unlocked(*c < ' ' || *c == 0x7F || c1_control ? '?' : *c, stream);
        c += c1_control;
    }
}

// Keeps the line breaks of a message that has several lines, and indents them by `margin`.
static void print_lines(FILE *stream, int margin, const char *format, va_list arguments) {
    char *text;
    if (vasprintf(&text, format, arguments) < 0) return;
    for (char *rest = text; rest;) {
        cli_print_text(stream, strsep(&rest, "\n"));
        (void)fprintf(stream, "\n%*s", rest ? margin : 0, "");
    }
    free(text);
}

int cli_fail(const char *format, ...) {
    cli_progress("%s", "");
    (void)fflush(stdout);
    va_list arguments;
    va_start(arguments, format);
    print_lines(stderr, fprintf(stderr, "tenstow: "), format, arguments);
    va_end(arguments);
    return CLI_BAD_INPUT;
}

int cli_report(const tsw_error *error) {
    cli_fail("%s", error->message);
    bool no_fit = error->status == TSW_ERR_NO_FIT || error->status == TSW_ERR_INVALID_PLAN;
    return no_fit ? CLI_NO_FIT : CLI_BAD_INPUT;
}

void cli_row(const char *label, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_lines(stdout, printf("%-22s ", label), format, arguments);
    va_end(arguments);
}

void cli_row_bytes(const char *label, uint64_t bytes) {
    if (bytes < 1024)
        cli_row(label, "%s bytes", tsw_count_label(bytes).text);
    else
        cli_row(label, "%s (%s bytes)", tsw_size_label(bytes).text, tsw_count_label(bytes).text);
}

void cli_progress(const char *format, ...) {
    if (!isatty(STDERR_FILENO)) return;
    char text[80];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    (void)fputs("\r\033[K", stderr);
    cli_print_text(stderr, text);
}

json_t *cli_json_text(const char *text) {
    if (!text) return NULL;
    json_t *string = json_string(text);
    char *ascii = string ? NULL : strdup(text);
    if (!ascii) return string;
    for (char *c = ascii; *c; c++)
        if ((unsigned char)*c >= 0x80) *c = '?';
    string = json_string(ascii);
    free(ascii);
    return string;
}

json_t *cli_json_spec(const tsw_spec *spec) {
    json_t *shape = spec->rank == TSW_ANY ? json_null() : json_array();
    for (int32_t i = 0; i < spec->rank; i++) {
        tsw_dim dim = spec->dims[i];
        json_array_append_new(shape, dim.expression          ? cli_json_text(dim.expression)
                                     : dim.extent == TSW_ANY ? json_null()
                                                             : json_integer(dim.extent));
    }
    return json_pack("{s:o, s:s, s:o, s:s}", "name", cli_json_text(spec->name ? spec->name : ""),
                     "dtype", tsw_dtype_name(spec->dtype), "shape", shape, "io",
                     tsw_io_name(spec->io));
}

int cli_print_json(json_t *object) {
    if (!object) return cli_fail("out of memory");
    // main reports a failed write.
    (void)json_dumpf(object, stdout, JSON_REAL_PRECISION(9));
    (void)putchar('\n');
    json_decref(object);
    return CLI_DONE;
}
