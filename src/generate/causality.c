// Asks the proof whether a prompt may go in chunks.
#include <stdio.h>

#include "base/error.h"
#include "formats/onnx/model.h"
#include "generate/generator.h"

static decoder_input describe_feed(const tsw_feed *feed, tsw_role role) {
    static const decoder_feed feeds[TSW_ROLE_BUILT_COUNT] = {
        [TSW_ROLE_IDS] = FEED_TOKENS,          [TSW_ROLE_MASK] = FEED_MASK,
        [TSW_ROLE_POSITIONS] = FEED_POSITIONS, [TSW_ROLE_CACHE_POSITIONS] = FEED_POSITIONS,
        [TSW_ROLE_USE_CACHE] = FEED_HAS_PAST,  [TSW_ROLE_LOGITS_TO_KEEP] = FEED_ONE};
    return (decoder_input){feeds[role],
                           {feed->rank, {1, 1}},
                           role <= TSW_ROLE_CACHE_POSITIONS ? feed->rank - 1 : -1,
                           TSW_NO_ID};
}

static decoder_input describe_past(const tsw_generator *g, const tsw_pair *pair, uint32_t present) {
    decoder_input input = {FEED_PAST, {.rank = pair->rank}, pair->axis, present};
    for (int32_t axis = 0; axis < pair->rank; axis++) {
        tsw_pair_extent extent = pair->extents[axis];
        input.shape.dims[axis] = extent.kind == TSW_EXTENT_FIXED ? extent.value : TSW_ANY;
        // The batch of an input that generation builds is 1.
        for (int role = 0; role < TSW_ROLE_BUILT_COUNT && extent.kind > TSW_EXTENT_FIXED; role++)
            if (g->decoder.feeds[role].id == extent.input &&
                extent.value < g->decoder.feeds[role].rank - 1)
                input.shape.dims[axis] = 1;
    }
    return input;
}

// `of` has an item for each input of the graph, and `index` one for each value. False if the model
// has state of another kind.
static bool describe_inputs(tsw_generator *g, const tsw_model *model, const tsw_ir *ir,
                            decoder_input *of, uint32_t *index) {
    const tsw_registry *registry = model->registry;
    tsw_ids inputs = ir->view.subgraphs->inputs;
    for (uint32_t i = 0; i < inputs.count; i++) {
        const tsw_spec *spec = &ir->values.items[inputs.ids[i]].spec;
        decoder_input *input = &of[i];
        index[inputs.ids[i]] = i;
        *input = (decoder_input){FEED_SAME, {.rank = spec->rank}, -1, TSW_NO_ID};
        for (int32_t axis = 0; axis < spec->rank; axis++)
            input->shape.dims[axis] =
                spec->dims[axis].expression ? TSW_ANY : spec->dims[axis].extent;
    }
    for (int role = 0; role < TSW_ROLE_BUILT_COUNT; role++)
        if (g->decoder.feeds[role].id != TSW_NO_ID)
            of[index[tsw_ir_find_value(ir,
                                       tsw_registry_name(registry, g->decoder.feeds[role].id))]] =
                describe_feed(&g->decoder.feeds[role], role);
    for (uint32_t i = 0; i < model->pairs.count; i++) {
        const tsw_pair *pair = &model->pairs.pairs[i];
        const char *name = tsw_registry_name(registry, pair->input);
        if (pair->axis < 0 || pair->kept_from_first) {
            (void)snprintf(g->proof.objection.text, sizeof g->proof.objection.text,
                           "state \"%.120s\" is not a list of positions", name);
            return false;
        }
        of[index[tsw_ir_find_value(ir, name)]] = describe_past(
            g, pair, tsw_ir_find_value(ir, tsw_registry_name(registry, pair->output)));
    }
    return true;
}

tsw_status tsw_generator_prove(tsw_generator *g, const tsw_ir *ir, tsw_error *error) {
    const tsw_model *model = g->model;
    tsw_ids ids = ir->view.subgraphs->inputs;
    uint32_t *index = TSW_NEW(&g->allocator, uint32_t, ir->values.count);
    decoder_input *inputs = TSW_NEW(&g->allocator, decoder_input, ids.count);
    tsw_status status = index && inputs ? TSW_OK : tsw_no_memory(error);
    tsw_chunks_release(&g->proof);
    if (!status && describe_inputs(g, model, ir, inputs, index)) {
        uint32_t logits =
            tsw_ir_find_value(ir, tsw_registry_name(model->registry, g->decoder.logits));
        status = tsw_chunks_prove(ir, inputs, logits, &g->allocator, &g->proof, error);
    }
    tsw_free(&g->allocator, index);
    tsw_free(&g->allocator, inputs);
    g->proved = !status;
    return status;
}

tsw_status tsw_generator_object(tsw_generator *g, int64_t past, size_t count, size_t chunk,
                                const char **out_objection, tsw_error *error) {
    const tsw_model *model = g->model;
    tsw_onnx *onnx = NULL;
    if (!g->proved) {
        TSW_TRY(tsw_model_read_graph(model, &onnx, error));
        tsw_status status = tsw_generator_prove(g, &onnx->ir, error);
        tsw_onnx_destroy(onnx);
        TSW_TRY(status);
    }
    *out_objection = *g->proof.objection.text ? g->proof.objection.text : NULL;
    if (*out_objection) return TSW_OK;
    uint32_t node;
    TSW_TRY(tsw_chunks_check(&g->proof, past, (int64_t)count, &node, error));
    for (size_t done = 0, step; done < count && node == TSW_NO_ID; done += step) {
        step = tsw_chunk_at(done, count, chunk);
        TSW_TRY(tsw_chunks_check(&g->proof, past + (int64_t)done, (int64_t)step, &node, error));
    }
    if (node == TSW_NO_ID) return TSW_OK;
    TSW_TRY(tsw_model_read_graph(model, &onnx, error));
    g->objection = tsw_objection_to(&onnx->ir, node,
                                    "does not treat a prompt of this length as it does its chunks");
    *out_objection = g->objection.text;
    tsw_onnx_destroy(onnx);
    return TSW_OK;
}
