#include "inspect.h"
#include "tenstow/tflite.h"
#include "tenstow/units.h"

static json_t *quantization_json(const tsw_tflite *model) {
    const tsw_graph *graph = tsw_tflite_graph(model);
    json_t *list = json_array();
    for (uint32_t id = 0; id < graph->value_count; id++) {
        float scale;
        int64_t zero_point;
        if (graph->values[id].spec.io != TSW_INTERNAL &&
            tsw_tflite_quantization(model, id, &scale, &zero_point))
            json_array_append_new(
                list, json_pack("{s:o,s:f,s:I}", "name", cli_json_text(graph->values[id].spec.name),
                                "scale", (double)scale, "zero_point", (json_int_t)zero_point));
    }
    return list;
}

// How many operators there are of each kind, in order of first use.
static json_t *operators_json(const tsw_graph *graph) {
    json_t *counts = json_object();
    for (uint32_t id = 0; id < graph->op_count; id++) {
        json_t *type = cli_json_text(graph->ops[id].type);
        const char *key = json_string_value(type);
        json_object_set_new(counts, key,
                            json_integer(json_integer_value(json_object_get(counts, key)) + 1));
        json_decref(type);
    }
    return counts;
}

static int list_model(const tsw_tflite *model, bool json) {
    const tsw_graph *graph = tsw_tflite_graph(model);
    tsw_spec *specs = cli_allocate(graph->value_count, sizeof *specs);
    size_t count = 0;
    for (tsw_io io = TSW_INPUT; io <= TSW_INTERNAL; io++)
        for (uint32_t id = 0; id < graph->value_count; id++)
            if (graph->values[id].spec.io == io && (json || io != TSW_INTERNAL))
                specs[count++] = graph->values[id].spec;
    json_t *operators = operators_json(graph), *quantization = quantization_json(model);
    json_t *more =
        json_pack("{s:s,s:I,s:O,s:O}", "format", tsw_tflite_is_circle(model) ? "circle" : "tflite",
                  "subgraphs", (json_int_t)graph->subgraph_count, "operators", operators,
                  "quantization", quantization);
    int status = cli_list_specs(specs, count, json, more);
    if (!json) {
        const char *type;
        json_t *item;
        size_t i;
        cli_row("other tensors", "%s (--json lists them)",
                tsw_count_label(graph->value_count - count).text);
        cli_row("subgraphs", "%s", tsw_count_label(graph->subgraph_count).text);
        json_array_foreach(quantization, i, item)
            cli_row(i ? "" : "quantization", "%s: scale %g, zero point %lld",
                    json_string_value(json_object_get(item, "name")),
                    json_real_value(json_object_get(item, "scale")),
                    (long long)json_integer_value(json_object_get(item, "zero_point")));
        i = 0;
        json_object_foreach(operators, type, item)
            cli_row(i++ ? "" : "operators", "%lld %s", (long long)json_integer_value(item), type);
    }
    json_decref(operators);
    json_decref(quantization);
    return status;
}

int cli_inspect_tflite(const char *path, const tsw_file *file, bool json) {
    tsw_tflite *model;
    tsw_error error;
    if (tsw_tflite_read(file->data, file->size, NULL, &model, &error))
        return cli_fail("%s: %s", path, error.message);
    int status = list_model(model, json);
    tsw_tflite_destroy(model);
    return status;
}
