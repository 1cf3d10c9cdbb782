// Lists of tensors, as a table or as JSON.
#include <stdlib.h>
#include <string.h>

#include "inspect.h"
#include "tenstow/units.h"

enum { WIDEST_COLUMN = 48 };

static void fit_column(int *width, const char *text) {
    size_t length = strlen(text);
    if (length <= WIDEST_COLUMN && (int)length > *width) *width = (int)length;
}

static void print_cell(const char *text, int width) {
    cli_print_text(stdout, text);
    size_t length = strlen(text);
    printf("%*s", 2 + (length < (size_t)width ? width - (int)length : 0), "");
}

static void print_table(const tsw_spec *specs, size_t count) {
    enum { COLUMNS = 4 };
    int widths[COLUMNS] = {0};
    // The first pass measures the columns. Row 0 is the heading.
    for (int printing = 0; printing < 2; printing++) {
        for (size_t row = 0; row <= count; row++) {
            const char *cells[COLUMNS] = {"io", "name", "dtype", "shape"};
            tsw_shape_text shape;
            tsw_label size = {"size"};
            if (row) {
                const tsw_spec *spec = &specs[row - 1];
                uint64_t bytes;
                shape = tsw_spec_format_shape(spec);
                size =
                    tsw_spec_bytes(spec, &bytes, NULL) ? (tsw_label){"-"} : tsw_size_label(bytes);
                cells[0] = tsw_io_name(spec->io);
                cells[1] = spec->name ? spec->name : "";
                cells[2] = tsw_dtype_name(spec->dtype);
                cells[3] = shape.text;
            }
            for (int i = 0; i < COLUMNS; i++) {
                if (printing)
                    print_cell(cells[i], widths[i]);
                else
                    fit_column(&widths[i], cells[i]);
            }
            if (printing) printf("%s\n", size.text);
        }
    }
}

int cli_list_specs(const tsw_spec *specs, size_t count, bool json, json_t *more) {
    if (!json) {
        json_decref(more);
        print_table(specs, count);
        return CLI_DONE;
    }
    json_t *tensors = json_array();
    for (size_t i = 0; i < count; i++) json_array_append_new(tensors, cli_json_spec(&specs[i]));
    json_t *object = json_pack("{s:o}", "tensors", tensors);
    if (more) json_object_update_new(object, more);
    return cli_print_json(object);
}

static void list_symbols(const tsw_registry *registry, json_t *list) {
    for (uint32_t id = 0; id < tsw_registry_symbol_count(registry); id++) {
        tsw_symbol symbol = tsw_registry_symbol(registry, id);
        bool bounded = symbol.max != INT64_MAX;
        if (list)
            json_array_append_new(list,
                                  json_pack("{s:o, s:I, s:o?}", "name", cli_json_text(symbol.name),
                                            "min", (json_int_t)symbol.min, "max",
                                            bounded ? json_integer(symbol.max) : NULL));
        else if (bounded || symbol.min)
            cli_row(id ? "" : "symbols", "%s from %lld%s%s", symbol.name, (long long)symbol.min,
                    bounded ? " to " : "", bounded ? tsw_count_label(symbol.max).text : "");
        else
            cli_row(id ? "" : "symbols", "%s", symbol.name);
    }
}

int cli_list_registry(const tsw_registry *registry, bool json, json_t *more) {
    uint32_t count = tsw_registry_count(registry);
    tsw_spec *specs = cli_allocate(count, sizeof *specs);
    json_t *symbols = json_array(), *state = json_array();
    json_t *keys = json_pack("{s:o, s:o}", "symbols", symbols, "state", state);
    if (more) json_object_update_new(keys, more);
    if (!keys) exit(cli_fail("out of memory"));
    for (uint32_t id = 0; id < count; id++) {
        specs[id] = tsw_registry_spec(registry, id);
        uint32_t partner = tsw_registry_state_partner(registry, id);
        if (partner == TSW_NO_ID || specs[id].io != TSW_OUTPUT) continue;
        json_array_append_new(
            state, json_pack("{s:o, s:o}", "output", cli_json_text(specs[id].name), "input",
                             cli_json_text(tsw_registry_name(registry, partner))));
    }
    size_t pairs = json_array_size(state);
    if (json) list_symbols(registry, symbols);
    int status = cli_list_specs(specs, count, json, keys);
    if (json) return status;
    printf("\n");
    list_symbols(registry, NULL);
    if (pairs) cli_row("state pairs", "%zu", pairs);
    return status;
}
