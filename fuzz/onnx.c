// The reader, and everything that a runner works out from a graph before an engine sees it.
#include "fuzz.h"
#include "generate/generator.h"

static void check_reads(const tsw_onnx *onnx, const tsw_subgraph *body, uint32_t op,
                        tsw_ids reads) {
    for (uint32_t i = 0; i < reads.count; i++) {
        FUZZ_CHECK(reads.ids[i] == TSW_NO_ID || reads.ids[i] < tsw_onnx_graph(onnx)->value_count);
        uint32_t writer = tsw_onnx_producer(onnx, reads.ids[i]);
        FUZZ_CHECK(writer < op || writer >= body->first_op + body->op_count);
        int64_t few[4];
        tsw_onnx_constant_ints(onnx, reads.ids[i], few, 4);
    }
}

static void check_order(const tsw_onnx *onnx) {
    const tsw_graph *graph = tsw_onnx_graph(onnx);
    for (const tsw_subgraph *body = graph->subgraphs;
         body < graph->subgraphs + graph->subgraph_count; body++) {
        for (uint32_t op = body->first_op; op < body->first_op + body->op_count; op++) {
            check_reads(onnx, body, op, graph->ops[op].inputs);
            check_reads(onnx, body, op, tsw_onnx_get_node(onnx, op)->outer_reads);
        }
    }
}

// With no file to point into, a stub is the same model with nothing external.
static void check_stub(const tsw_onnx *onnx) {
    tsw_onnx_stub *stub;
    tsw_onnx_stub_options options = {.last_logits = true};
    if (tsw_onnx_stub_create(onnx, "", &options, &stub, NULL)) return;
    tsw_onnx *again;
    FUZZ_CHECK(!tsw_onnx_read(stub->model.data, stub->model.size, NULL, &again, NULL));
    FUZZ_CHECK(!stub->file_count && !tsw_onnx_get_info(again)->external_bytes);
    FUZZ_CHECK(tsw_onnx_graph(again)->op_count - tsw_onnx_graph(onnx)->op_count <= 1);
    tsw_onnx_destroy(again);
    tsw_onnx_stub_destroy(stub);
}

static void analyse(const tsw_onnx *onnx) {
    tsw_registry *registry;
    if (tsw_onnx_registry(onnx, &registry, NULL)) return;
    tsw_pairs pairs;
    FUZZ_CHECK(!tsw_pairs_find(registry, onnx, NULL, true, NULL, &pairs, NULL));
    tsw_generator generator = {0};
    if (!tsw_generator_describe(&generator, registry, NULL))
        FUZZ_CHECK(!tsw_chunks_study(onnx, registry, NULL, &generator.objection, NULL));
    tsw_free(NULL, pairs.pairs);
    tsw_registry_destroy(registry);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tsw_onnx *onnx;
    if (tsw_onnx_read(data, size, NULL, &onnx, NULL)) return 0;
    check_order(onnx);
    check_stub(onnx);
    analyse(onnx);
    tsw_onnx_destroy(onnx);
    return 0;
}
