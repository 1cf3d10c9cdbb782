// The reader, and everything that a runner works out from a graph before an engine sees it.
#include "formats/onnx/model.h"
#include "fuzz.h"
#include "generate/generator.h"
#include "graph/edit/proofs/rows.h"

static void check_reads(const tsw_onnx *onnx, const tsw_subgraph *body, uint32_t op,
                        tsw_ids reads) {
    for (uint32_t i = 0; i < reads.count; i++) {
        FUZZ_CHECK(reads.ids[i] == TSW_NO_ID || reads.ids[i] < tsw_onnx_graph(onnx)->value_count);
        uint32_t writer = tsw_ir_producer(&onnx->ir, reads.ids[i]);
        FUZZ_CHECK(writer < op || writer >= body->first_op + body->op_count);
        int64_t few[4];
        tsw_ir_constant_ints(&onnx->ir, reads.ids[i], few, 4);
    }
}

static void check_order(const tsw_onnx *onnx) {
    const tsw_graph *graph = tsw_onnx_graph(onnx);
    for (const tsw_subgraph *body = graph->subgraphs;
         body < graph->subgraphs + graph->subgraph_count; body++) {
        for (uint32_t op = body->first_op; op < body->first_op + body->op_count; op++) {
            check_reads(onnx, body, op, graph->ops[op].inputs);
            check_reads(onnx, body, op, onnx->ir.nodes.items[op].shown.outer_reads);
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

// Every rule names axes that its inputs have.
static void check_shapes(const tsw_ir *ir) {
    ir_shapes shapes;
    FUZZ_CHECK(!tsw_shapes_init(&shapes, ir, NULL, NULL) && !tsw_shapes_infer(&shapes, NULL));
    const tsw_subgraph *graph = ir->view.subgraphs;
    for (uint32_t node = graph->first_op; node < graph->first_op + graph->op_count; node++) {
        const tsw_op *op = &ir->ops.items[node];
        for (uint32_t at = 0; at < op->outputs.count * TSW_MAX_RANK; at++) {
            ir_cut cut;
            if (!tsw_axis_rule(&shapes, node, at / TSW_MAX_RANK, (int32_t)(at % TSW_MAX_RANK),
                               &cut))
                continue;
            for (uint32_t i = 0; i < op->inputs.count; i++)
                FUZZ_CHECK(cut.needs[i].kind == NEED_WHOLE || cut.needs[i].kind >= NEED_EXTENTS ||
                           cut.needs[i].axis < tsw_shapes_of(&shapes, op->inputs.ids[i])->rank);
        }
    }
    tsw_shapes_release(&shapes);
}

static void check_rows(const tsw_ir *ir) {
    uint32_t count = ir->view.subgraphs->inputs.count;
    rows_input *inputs = TSW_NEW(NULL, rows_input, count);
    tsw_shape *shapes = TSW_NEW(NULL, tsw_shape, count);
    FUZZ_CHECK(inputs && shapes);
    for (uint32_t i = 0; i < count; i++) {
        const tsw_value *input = &ir->values.items[ir->view.subgraphs->inputs.ids[i]];
        inputs[i].sliced = input->spec.rank > 0 && input->spec.dims[0].expression;
        shapes[i] = (tsw_shape){input->spec.rank, {3, 5, 7, 1 << 30, INT64_MAX}};
    }
    rows_proof proof;
    FUZZ_CHECK(!tsw_rows_prove(ir, inputs, NULL, &proof, NULL));
    int64_t *numbers = TSW_NEW(NULL, int64_t, proof.forecast.symbols.entries.count);
    FUZZ_CHECK(numbers);
    tsw_forecast_evaluate(&proof.forecast, shapes, numbers);
    tsw_forecast_release(&proof.forecast);
    tsw_free(NULL, numbers);
    tsw_free(NULL, shapes);
    tsw_free(NULL, inputs);
}

static void analyse(const tsw_onnx *onnx) {
    tsw_registry *registry;
    if (tsw_onnx_registry(onnx, &registry, NULL)) return;
    tsw_pairs pairs;
    FUZZ_CHECK(!tsw_pairs_find(registry, onnx, NULL, true, NULL, &pairs, NULL));
    tsw_model model = {.registry = registry, .pairs = pairs};
    tsw_generator generator = {.model = &model};
    if (!tsw_decoder_describe(&generator.decoder, registry, NULL)) {
        FUZZ_CHECK(!tsw_generator_prove(&generator, &onnx->ir, NULL));
        FUZZ_CHECK(!tsw_generator_judge_rows(&generator, &onnx->ir, NULL));
    }
    uint32_t node;
    FUZZ_CHECK(!tsw_chunks_check(&generator.proof, 0, 200, &node, NULL));
    tsw_chunks_release(&generator.proof);
    tsw_free(NULL, pairs.pairs);
    tsw_registry_destroy(registry);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tsw_onnx *onnx;
    if (tsw_onnx_read(data, size, NULL, &onnx, NULL)) return 0;
    check_order(onnx);
    check_stub(onnx);
    check_shapes(&onnx->ir);
    check_rows(&onnx->ir);
    analyse(onnx);
    tsw_onnx_destroy(onnx);
    return 0;
}
