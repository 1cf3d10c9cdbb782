// tool_proof: reads lines of "MODEL SHAPE..." and answers each with a line of JSON: what inference
// says of the model's main graph for inputs of those shapes, and every axis rule. A shape is
// "2,3,4", or "-" for a scalar, and there is one for each input that has no default.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "formats/onnx/model.h"
#include "graph/edit/axes/axes.h"
#include "system/clock.h"
#include "tenstow/file.h"

static void print_list(const ir_sym *items, size_t count, const int64_t *numbers) {
    printf("[");
    for (size_t i = 0; i < count; i++) {
        if (numbers[items[i]] == SYM_NO_VALUE)
            printf("%snull", i ? "," : "");
        else
            printf("%s%" PRId64, i ? "," : "", numbers[items[i]]);
    }
    printf("]");
}

static void print_values(const ir_shapes *shapes, const int64_t *numbers) {
    const char *comma = "";
    for (uint32_t value = 0; value < shapes->value_count; value++) {
        const ir_shape *shape = &shapes->of[value];
        if (shapes->ir->value_details.items[value].subgraph || shape->rank == TSW_ANY) continue;
        printf("%s\"%s\":{\"dtype\":%u,\"shape\":", comma,
               shapes->ir->values.items[value].spec.name, (unsigned)shape->dtype);
        print_list(shape->dims, (size_t)shape->rank, numbers);
        printf(",\"contents\":");
        print_list(shape->contents, shape->content_count, numbers);
        printf("}");
        comma = ",";
    }
}

static void print_cut(const ir_cut *cut, uint32_t inputs, const int64_t *numbers) {
    static const char *const kinds[] = {"whole", "same", "blocks", "window", "extents", "repeats"};
    static const char *const changes[] = {"",      "pads",    "transposed", "crop",
                                          "slice", "amounts", "join",       "groups"};
    const ir_bits *bits = &cut->bits;
    printf("\"change\":\"%s\",\"never\":%d,\"least\":%u,\"multiple\":%u,\"pixels\":%u,\"more\":",
           changes[cut->change], bits->never, bits->least, bits->multiple, bits->least_pixels);
    print_list((ir_sym[]){bits->least_by_shape, bits->least_threaded}, 2, numbers);
    printf(",\"needs\":[");
    for (uint32_t i = 0; i < inputs; i++) {
        const ir_need *need = &cut->needs[i];
        printf("%s{\"kind\":\"%s\",\"axis\":%d,\"stride\":%" PRId64 ",\"span\":%" PRId64
               ",\"transposed\":%d,\"numbers\":",
               i ? "," : "", kinds[need->kind], need->axis, need->window.stride, need->window.span,
               need->window.transposed);
        print_list((ir_sym[]){need->per, need->take, need->pad}, 3, numbers);
        printf("}");
    }
    printf("]");
}

// With no numbers it only asks, so that every expression of the rules exists.
static void visit_rules(ir_shapes *shapes, const int64_t *numbers) {
    const tsw_graph *graph = &shapes->ir->view;
    const char *comma = "";
    for (uint32_t i = 0; i < graph->subgraphs->op_count; i++) {
        uint32_t node = graph->subgraphs->first_op + i;
        const tsw_op *op = &graph->ops[node];
        for (uint32_t output = 0; output < op->outputs.count; output++) {
            int32_t rank = tsw_shapes_of(shapes, op->outputs.ids[output])->rank;
            for (int32_t axis = 0; axis < rank; axis++) {
                ir_cut cut;
                ir_sym pads[2 * TSW_MAX_RANK] = {0};
                if (!tsw_axis_rule(shapes, node, output, axis, &cut)) continue;
                bool padded = cut.change == CHANGE_PADS || cut.change == CHANGE_TRANSPOSED_PADS;
                for (int32_t k = 0; padded && k < rank; k++)
                    tsw_axis_pads(shapes, node, k, &pads[k], &pads[rank + k]);
                if (!numbers) continue;
                printf("%s{\"value\":\"%s\",\"axis\":%d,", comma,
                       graph->values[op->outputs.ids[output]].spec.name, axis);
                print_cut(&cut, op->inputs.count, numbers);
                printf(",\"pads\":");
                print_list(pads, 2 * (size_t)rank, numbers);
                printf("}");
                comma = ",";
            }
        }
    }
}

static void read_shapes(const tsw_ir *ir, tsw_shape *inputs) {
    tsw_ids ids = ir->view.subgraphs->inputs;
    for (uint32_t i = 0; i < ids.count; i++) {
        char *text =
            ir->value_details.items[ids.ids[i]].tensor == TSW_NO_ID ? strtok(NULL, " \n") : NULL;
        inputs[i] = (tsw_shape){.rank = text ? 0 : TSW_ANY};
        while (text && *text && *text != '-' && inputs[i].rank < TSW_MAX_RANK) {
            inputs[i].dims[inputs[i].rank++] = strtoll(text, &text, 10);
            text += *text == ',';
        }
    }
}

static tsw_status describe(const tsw_ir *ir, tsw_error *error) {
    ir_shapes shapes;
    ir_forecast forecast = {0};
    double start = tsw_clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    tsw_status status = tsw_shapes_init(&shapes, ir, NULL, error);
    shapes.shares = 2;
    if (!status) status = tsw_shapes_infer(&shapes, error);
    if (!status) visit_rules(&shapes, NULL);
    if (!status) status = tsw_forecast_init(&forecast, &shapes, error);
    tsw_shape *inputs = TSW_NEW(NULL, tsw_shape, forecast.input_count);
    int64_t *numbers = TSW_NEW(NULL, int64_t, forecast.symbols.entries.count);
    if (!status && inputs && numbers) {
        read_shapes(ir, inputs);
        double middle = tsw_clock_seconds(CLOCK_THREAD_CPUTIME_ID);
        bool holds = tsw_forecast_evaluate(&forecast, inputs, numbers);
        printf(
            "{\"holds\":%d,\"conditions\":%u,\"expressions\":%zu,\"seconds\":[%g,%g],\"values\":{",
            holds, forecast.condition_count, forecast.symbols.entries.count, middle - start,
            tsw_clock_seconds(CLOCK_THREAD_CPUTIME_ID) - middle);
        print_values(&shapes, numbers);
        printf("},\"rules\":[");
        visit_rules(&shapes, numbers);
        printf("]}\n");
    }
    tsw_free(NULL, inputs);
    tsw_free(NULL, numbers);
    tsw_forecast_release(&forecast);
    tsw_shapes_release(&shapes);
    return status;
}

int main(void) {
    for (char line[4096]; fgets(line, sizeof line, stdin); (void)fflush(stdout)) {
        tsw_error error;
        tsw_file file = {0};
        tsw_onnx *onnx = NULL;
        tsw_status status = tsw_file_open(&file, strtok(line, " \n"), NULL, &error);
        if (!status) status = tsw_onnx_read(file.data, file.size, NULL, &onnx, &error);
        if (!status) status = describe(&onnx->ir, &error);
        if (status) printf("null\n");
        tsw_onnx_destroy(onnx);
        tsw_file_close(&file);
    }
    return 0;
}
