// Prints what the reader made of a model: a line for each value, operation and subgraph.
#include <stdio.h>

#include "tenstow/file.h"
#include "tenstow/tflite.h"

static void print_ids(tsw_ids ids) {
    for (uint32_t i = 0; i < ids.count; i++) printf(" %d", (int)ids.ids[i]);
    printf(" |");
}

int main(int argc, char **argv) {
    tsw_file file;
    tsw_tflite *model;
    if (argc != 2 || tsw_file_open(&file, argv[1], NULL, NULL) ||
        tsw_tflite_read(file.data, file.size, NULL, &model, NULL))
        return 1;
    const tsw_graph *graph = tsw_tflite_graph(model);
    for (const tsw_value *v = graph->values; v < graph->values + graph->value_count; v++)
        printf("value %s %s %s %u %llu %u\n", v->spec.name, tsw_dtype_name(v->spec.dtype),
               tsw_spec_format_shape(&v->spec).text, v->kind, (unsigned long long)v->data_bytes,
               v->data ? ((const uint8_t *)v->data)[v->data_bytes - 1] : 0);
    for (const tsw_subgraph *s = graph->subgraphs; s < graph->subgraphs + graph->subgraph_count;
         s++) {
        printf("subgraph");
        print_ids(s->inputs);
        print_ids(s->outputs);
        for (const tsw_op *op = graph->ops + s->first_op;
             op < graph->ops + s->first_op + s->op_count; op++) {
            printf("\n%s", op->type);
            print_ids(op->inputs);
            print_ids(op->outputs);
            print_ids(op->subgraphs);
        }
        printf("\n");
    }
    tsw_tflite_destroy(model);
    tsw_file_close(&file);
    return 0;
}
