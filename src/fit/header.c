// A fitted model as a header for firmware. It includes nothing of TFLM's, so it suits any copy of
// it. Names from the model appear only in escaped strings.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/names.h"
#include "fit/fitted.h"
#include "fit/resolver.h"
#include "report/c_text.h"

static void put_array(tsw_bytes *out, const uint8_t *data, size_t size) {
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < size; i++) {
        if (i % 16 == 0) tsw_bytes_puts(out, "\n   ");
        char item[] = {' ', '0', 'x', digits[data[i] >> 4], digits[data[i] & 15], ','};
        tsw_bytes_append(out, item, sizeof item);
    }
}

// A float has no more than nine digits that matter. Its point is written apart from them, because
// printf would follow the locale.
static void put_float(tsw_bytes *out, float value) {
    char text[32];
    (void)snprintf(text, sizeof text, "%.8e", isfinite(value) ? (double)value : 0.0);
    size_t whole = strspn(text, "-0123456789");
    tsw_bytes_printf(out, "%.*s.%sf", (int)whole, text,
                     text + whole + strcspn(text + whole, "0123456789"));
}

static void put_ports(tsw_bytes *out, const tsw_fit *fit, const char *prefix) {
    for (uint32_t i = 0; i < fit->result.port_count; i++) {
        const tsw_fit_port *port = &fit->result.ports[i];
        const char *side = port->io == TSW_INPUT ? "INPUT" : "OUTPUT";
        if (!i) tsw_bytes_puts(out, "\n/* A real value is (integer - zero point) * scale. */\n");
        tsw_bytes_printf(out, "#define %s_%s_%" PRIu32 "_SCALE ", prefix, side, port->index);
        put_float(out, port->scale);
        tsw_bytes_printf(out, "\n#define %s_%s_%" PRIu32 "_ZERO_POINT (%" PRId64 ")\n", prefix,
                         side, port->index, port->zero_point);
    }
}

// Appends a line for each kind of operator, and counts them.
static tsw_status put_operators(tsw_bytes *out, const tsw_tflite *model, uint32_t *out_count,
                                tsw_error *error) {
    tsw_names seen = {.region.allocator = out->allocator};
    uint32_t kind = 0;
    for (uint32_t id = 0; kind != TSW_NO_ID && id < model->graph.op_count; id++) {
        const char *type = model->graph.ops[id].type, *method = tsw_resolver_method(model, id);
        size_t known = seen.texts.count;
        kind = tsw_names_intern(&seen, type, strlen(type));
        if (kind < known) continue;
        if (method) {
            tsw_bytes_printf(out, "\n        && resolver.Add%s() == 0", method);
        } else {
            tsw_bytes_puts(out, "\n        /* The firmware registers ");
            tsw_c_put_string(out, type);
            tsw_bytes_puts(out, " itself. */");
        }
    }
    *out_count = (uint32_t)seen.texts.count;
    tsw_names_release(&seen);
    return kind == TSW_NO_ID ? tsw_no_memory(error) : tsw_bytes_status(out, error);
}

static tsw_status put_header(tsw_bytes *out, const tsw_fit *fit, const char *stem,
                             tsw_bytes *operators, tsw_error *error) {
    const tsw_fit_result *result = &fit->result;
    tsw_c_word upper = tsw_c_prefix_of(stem, "model"), lower = upper;
    for (char *c = lower.text; *c; c++)
        if (*c >= 'A' && *c <= 'Z') *c = (char)(*c - 'A' + 'a');
    const char *p = upper.text;
    uint32_t count;
    TSW_TRY(put_operators(operators, fit->model, &count, error));
    tsw_bytes_printf(out,
                     "/* A model for TensorFlow Lite Micro, written by tenstow. */\n"
                     "#ifndef %s_TENSTOW_MODEL_H\n#define %s_TENSTOW_MODEL_H\n\n"
                     "/* Sizes to start from, for one arena or for two. They assume %s. */\n"
                     "#define %s_ARENA_BYTES %" PRIu64 "u\n"
                     "#define %s_FAST_ARENA_BYTES %" PRIu64 "u\n"
                     "#define %s_SLOW_ARENA_BYTES %" PRIu64 "u\n\n"
                     "#define %s_OPERATOR_COUNT %" PRIu32 "u\n"
                     "#define %s_DATA_BYTES %zuu\n",
                     p, p, result->after.assumptions, p, result->after.estimate_bytes, p,
                     result->arenas.fast_bytes, p, result->arenas.slow_bytes, p, count, p,
                     result->size);
    put_ports(out, fit, p);
    tsw_bytes_printf(out,
                     "\n#ifdef __cplusplus\n"
                     "/* Takes a tflite::MicroMutableOpResolver<%s_OPERATOR_COUNT>. True if all "
                     "went well. */\n"
                     "template <typename Resolver> bool %s_register_operators(Resolver &resolver) "
                     "{\n    return true",
                     p, lower.text);
    tsw_bytes_append(out, operators->data, operators->size);
    tsw_bytes_printf(out,
                     ";\n}\n\nalignas(16)\n#else\n_Alignas(16)\n#endif\n"
                     "static const unsigned char %s_data[] = {",
                     lower.text);
    put_array(out, result->data, result->size);
    tsw_bytes_puts(out, "\n};\n\n#endif\n");
    return tsw_bytes_status(out, error);
}

tsw_status tsw_fit_render(const tsw_fit *fit, const char *path, tsw_bytes *out, tsw_error *error) {
    char stem[256];
    if (!tsw_c_header_stem(path, stem, sizeof stem)) {
        tsw_bytes_append(out, fit->result.data, fit->result.size);
        return tsw_bytes_status(out, error);
    }
    tsw_bytes operators = {.allocator = out->allocator};
    tsw_status status = put_header(out, fit, stem, &operators, error);
    tsw_bytes_release(&operators);
    return status;
}
