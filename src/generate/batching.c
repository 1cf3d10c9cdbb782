// Whether a batch of sequences at different lengths gives each what it gets alone.
//
// Three things must hold. The graph treats each row by itself, which graph/edit/proofs/rows.c
// proves. The padding of the mask reaches nothing but the attention operator's lengths, which is
// shown here. And the engine's kernels give a row the same bits in any company. Those that are
// known not to are refused here, and decoding.c checks the rest as it goes.
#include <stdio.h>

#include "base/error.h"
#include "formats/onnx/model.h"
#include "generate/generator.h"
#include "graph/edit/proofs/rows.h"

enum { LENGTHS_INPUT = 5, LONGEST_INPUT = 6, MOST_STEPS = 64 };

// The first node that `value` reaches other than as `input` of a GroupQueryAttention, through
// operators that only convert it. TSW_NO_ID if there is none.
static uint32_t find_leak(const tsw_ir *ir, uint32_t value, uint32_t input, int *steps) {
    if (value == TSW_NO_ID) return TSW_NO_ID;
    TSW_IR_EACH_USE(ir, value, use) {
        uint32_t node = use->node;
        ir_opcode code = tsw_ir_operator(ir, node)->code;
        if (node == TSW_NO_ID || (code == OP_ms_GroupQueryAttention && use->index == input))
            continue;
        bool converts = tsw_ir_has(ir, node, TRAIT_VIEW) || code == OP_Cast || code == OP_Sub ||
                        code == OP_Gather;
        if (!converts || !ir->ops.items[node].outputs.count || --*steps < 0) return node;
        uint32_t leak = find_leak(ir, ir->ops.items[node].outputs.ids[0], input, steps);
        if (leak != TSW_NO_ID) return leak;
    }
    return TSW_NO_ID;
}

// Each row's sum may give its length, and the mask's width the longest.
static uint32_t find_padding_leak(const tsw_ir *ir, uint32_t mask) {
    int steps = MOST_STEPS;
    TSW_IR_EACH_USE(ir, mask, use) {
        uint32_t node = use->node;
        bool sums = tsw_ir_is(ir, node, OP_ReduceSum);
        if (node == TSW_NO_ID) continue;
        if ((!sums && !tsw_ir_is(ir, node, OP_Shape)) || !ir->ops.items[node].outputs.count)
            return node;
        uint32_t leak = find_leak(ir, ir->ops.items[node].outputs.ids[0],
                                  sums ? LENGTHS_INPUT : LONGEST_INPUT, &steps);
        if (leak != TSW_NO_ID) return leak;
    }
    return TSW_NO_ID;
}

static const char *object_to_inputs(const tsw_generator *g) {
    if (!tsw_generator_is_self_contained(g)) return "the decoder takes more than the ids";
    for (int role = 0; role < TSW_ROLE_BUILT_COUNT; role++) {
        const tsw_feed *feed = &g->decoder.feeds[role];
        if (feed->id == TSW_NO_ID ? role != TSW_ROLE_MASK : role == TSW_ROLE_LOGITS_TO_KEEP)
            continue;
        if (feed->id == TSW_NO_ID || role > TSW_ROLE_POSITIONS || feed->rank != 2)
            return "the decoder's inputs cannot give each row a length of its own";
    }
    for (uint32_t id = 0; id < tsw_registry_count(g->model->registry); id++) {
        tsw_spec spec = tsw_registry_spec(g->model->registry, id);
        if (spec.io == TSW_INPUT && spec.rank > 1 && !spec.dims[0].expression &&
            spec.dims[0].extent != TSW_ANY)
            return "the decoder's batch size is fixed";
    }
    return NULL;
}

static tsw_status prove_rows(tsw_generator *g, const tsw_ir *ir, tsw_error *error) {
    tsw_ids ids = ir->view.subgraphs->inputs;
    rows_input *inputs = TSW_NEW(&g->allocator, rows_input, ids.count);
    if (!inputs) return tsw_no_memory(error);
    for (uint32_t i = 0; i < ids.count; i++) {
        const tsw_spec *spec = &ir->values.items[ids.ids[i]].spec;
        inputs[i].sliced =
            spec->rank > 1 && tsw_registry_find(g->model->registry, spec->name) != TSW_NO_ID;
    }
    rows_proof proof;
    tsw_status status = tsw_rows_prove(ir, inputs, &g->allocator, &proof, error);
    g->batching.objection = proof.objection;
    tsw_forecast_release(&proof.forecast);
    tsw_free(&g->allocator, inputs);
    return status;
}

static void object(tsw_generator *g, const char *why) {
    (void)snprintf(g->batching.objection.text, sizeof g->batching.objection.text, "%s", why);
}

static const char *object_to_kernel(const tsw_model *model, const tsw_ir *ir, uint32_t node) {
    if (tsw_ir_is(ir, node, OP_ms_MatMulNBits) || tsw_ir_is(ir, node, OP_ms_MatMulBnb4))
        return "rounds one row otherwise than several";
    if (tsw_ir_is(ir, node, OP_ms_GroupQueryAttention) && model->loaded &&
        model->loaded->loader->divides_attention &&
        model->threads > tsw_ir_attribute_int(ir, node, "num_heads", 0))
        return "rounds one row otherwise than several when there are more threads than heads";
    return NULL;
}

tsw_status tsw_generator_judge_rows(tsw_generator *g, const tsw_ir *ir, tsw_error *error) {
    const char *why = object_to_inputs(g);
    object(g, why ? why : "");
    for (uint32_t node = 0; !why && node < ir->nodes.count; node++)
        if ((why = object_to_kernel(g->model, ir, node)))
            g->batching.objection = tsw_objection_to(ir, node, why);
    if (why) return TSW_OK;
    uint32_t leak = find_padding_leak(ir, tsw_ir_find_value(ir, tsw_role_name(TSW_ROLE_MASK)));
    if (leak == TSW_NO_ID) return prove_rows(g, ir, error);
    g->batching.objection = tsw_objection_to(ir, leak, "would see the other rows' lengths");
    return TSW_OK;
}

const char *tsw_generator_why_turns(tsw_generator *g) {
    if (g->allocator.reallocate) return "the state is on an allocator of the caller's";
    if (!tsw_state_is_paged(g->decoder.runner->state))
        return "GroupQueryAttention does not update every cache in place";
    if (!g->batching.judged) {
        tsw_onnx *onnx = NULL;
        g->batching.judged = !tsw_model_read_graph(g->model, &onnx, NULL) &&
                             !tsw_generator_judge_rows(g, &onnx->ir, NULL);
        tsw_onnx_destroy(onnx);
    }
    if (!g->batching.judged) return tsw_status_name(TSW_ERR_NO_MEMORY);
    return *g->batching.objection.text ? g->batching.objection.text : NULL;
}
