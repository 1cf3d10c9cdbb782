#include "generate/decoder.h"

#include "base/arith.h"
#include "base/error.h"
#include "registry/registry.h"

static tsw_status describe_feed(tsw_decoder *d, const tsw_registry *registry, tsw_role kind,
                                tsw_error *error) {
    tsw_feed *f = &d->feeds[kind];
    f->id = tsw_role_find(registry, kind);
    if (f->id == TSW_NO_ID) return TSW_OK;
    tsw_spec spec = tsw_registry_spec(registry, f->id);
    f->dtype = spec.dtype;
    f->rank = spec.rank != TSW_ANY ? spec.rank : kind <= TSW_ROLE_POSITIONS ? 2 : 1;
    bool counts = spec.dtype == TSW_I64 || spec.dtype == TSW_I32;
    bool flags = spec.dtype == TSW_BOOL || spec.dtype == TSW_U8 || spec.dtype == TSW_F32;
    if (f->rank > 2 || (kind <= TSW_ROLE_CACHE_POSITIONS && !f->rank) ||
        !(counts || (flags && (kind == TSW_ROLE_MASK || kind == TSW_ROLE_USE_CACHE))))
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "cannot build input \"%s\" as %s %s", spec.name,
                        tsw_dtype_name(spec.dtype), tsw_spec_format_shape(&spec).text);
    if (kind == TSW_ROLE_IDS && spec.rank > 0)
        d->one_at_a_time =
            !spec.dims[spec.rank - 1].expression && spec.dims[spec.rank - 1].extent == 1;
    return TSW_OK;
}

tsw_status tsw_decoder_describe(tsw_decoder *d, const tsw_registry *registry, tsw_error *error) {
    for (int kind = 0; kind < TSW_ROLE_BUILT_COUNT; kind++)
        TSW_TRY(describe_feed(d, registry, kind, error));
    d->registry = registry;
    d->logits = tsw_role_find(registry, TSW_ROLE_LOGITS);
    if (d->feeds[TSW_ROLE_IDS].id == TSW_NO_ID || d->logits == TSW_NO_ID)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "not a decoder: it has no %s \"%s\"",
                        d->logits == TSW_NO_ID ? "output" : "input",
                        tsw_role_name(d->logits == TSW_NO_ID ? TSW_ROLE_LOGITS : TSW_ROLE_IDS));
    return TSW_OK;
}

void tsw_decoder_release(tsw_decoder *d) {
    for (int kind = 0; d->runner && kind < TSW_ROLE_BUILT_COUNT; kind++)
        tsw_free(&d->runner->allocator, d->feeds[kind].words.items);
    tsw_runner_destroy(d->runner);
}

bool tsw_decoder_builds(const tsw_decoder *d, uint32_t id) {
    for (int kind = 0; kind < TSW_ROLE_BUILT_COUNT; kind++)
        if (d->feeds[kind].id == id) return true;
    return id < tsw_registry_count(d->registry) && tsw_registry_is_paired(d->registry, id);
}

tsw_status tsw_decoder_check_given(const tsw_decoder *d, uint32_t id, tsw_error *error) {
    if (!tsw_decoder_builds(d, id)) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_STATE,
                    "input \"%s\" cannot be given, since generation builds it",
                    tsw_registry_name(d->registry, id));
}

void tsw_feed_store(void *data, tsw_dtype dtype, size_t index, int64_t value) {
    switch (dtype) {
    case TSW_I64: ((int64_t *)data)[index] = value; break;
    case TSW_I32: ((int32_t *)data)[index] = (int32_t)value; break;
    case TSW_F32: ((float *)data)[index] = (float)value; break;
    default: ((uint8_t *)data)[index] = (uint8_t)value; break;
    }
}

static int64_t element_of(tsw_role kind, const tsw_addition *step, size_t row, size_t at) {
    int64_t past = step->pasts[row];
    switch (kind) {
    case TSW_ROLE_IDS: return step->ids[row * step->count + at];
    case TSW_ROLE_MASK: return at < (size_t)past + step->count;
    case TSW_ROLE_USE_CACHE: return past > 0;
    case TSW_ROLE_LOGITS_TO_KEEP: return 1;
    default: return past + (int64_t)at;
    }
}

static tsw_status set_feed(tsw_decoder *d, tsw_role kind, const tsw_addition *step,
                           tsw_error *error) {
    tsw_feed *f = &d->feeds[kind];
    bool by_position = kind <= TSW_ROLE_CACHE_POSITIONS;
    size_t rows = by_position ? step->rows : 1, length = by_position ? step->count : 1;
    for (size_t row = 0; kind == TSW_ROLE_MASK && row < rows; row++)
        length = TSW_MAX(length, (size_t)step->pasts[row] + step->count);
    if (!TSW_RESERVE(&d->runner->allocator, f->words, rows * length)) return tsw_no_memory(error);
    for (size_t row = 0; row < rows; row++)
        for (size_t at = 0; at < length; at++)
            tsw_feed_store(f->words.items, f->dtype, row * length + at,
                           element_of(kind, step, row, at));
    tsw_shape shape = {f->rank, {(int64_t)rows}};
    if (f->rank) shape.dims[f->rank - 1] = (int64_t)length;
    tsw_tensor tensor;
    TSW_TRY(tsw_tensor_wrap(&tensor, NULL, f->dtype, shape, f->words.items, error));
    return tsw_runner_set_input_at(d->runner, f->id, &tensor, error);
}

// With `set` false, unsets them. A name that the model lacks is passed over.
static tsw_status set_inputs(tsw_runner *runner, const tsw_inputs *inputs, bool set,
                             tsw_error *error) {
    const tsw_context *context = runner->context;
    for (size_t i = 0; inputs && i < inputs->count; i++) {
        uint32_t id = tsw_map_find(context->map, inputs->items[i].name);
        if (id != TSW_NO_ID && context->ports[id].is_input)
            TSW_TRY(tsw_runner_set_input_at(runner, id, set ? &inputs->items[i] : NULL, error));
    }
    return TSW_OK;
}

// Says what to do about an input that another model of the folder would have made.
static tsw_status check_complete(const tsw_decoder *d, const tsw_inputs *inputs, tsw_error *error) {
    const tsw_context *context = d->runner->context;
    uint32_t missing = TSW_NO_ID;
    for (uint32_t id = 0; !(inputs && inputs->count) && id < context->port_count; id++) {
        const tsw_port *port = &context->ports[id];
        if (!port->is_input || port->input.dtype || tsw_decoder_builds(d, id)) continue;
        if (tsw_guess_is_cross_attention(port->name))
            return TSW_FAIL(error, TSW_ERR_NOT_FOUND,
                            "input \"%s\" is not set: this file only continues what "
                            "decoder_model.onnx starts, so give the model's folder, or use "
                            "decoder_model_merged.onnx",
                            port->name);
        if (id == tsw_role_find(context->registry, TSW_ROLE_ENCODED)) missing = id;
    }
    if (missing == TSW_NO_ID) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_NOT_FOUND,
                    "input \"%s\" is not set: give it, or a folder that has encoder_model.onnx too",
                    context->ports[missing].name);
}

tsw_status tsw_run_with(tsw_runner *runner, tsw_state *state, const tsw_inputs *inputs,
                        tsw_error *error) {
    tsw_status status = set_inputs(runner, inputs, true, error);
    if (!status) status = tsw_runner_run_sequence(runner, state, error);
    (void)set_inputs(runner, inputs, false, NULL);
    tsw_loaded_discard_tables(tsw_runner_model(runner)->loaded);
    return status;
}

tsw_status tsw_decoder_run(tsw_decoder *d, tsw_state *state, const tsw_addition *step,
                           tsw_error *error) {
    tsw_status status = *step->pasts ? TSW_OK : check_complete(d, step->inputs, error);
    for (int kind = 0; kind < TSW_ROLE_BUILT_COUNT && !status; kind++)
        if (d->feeds[kind].id != TSW_NO_ID) status = set_feed(d, kind, step, error);
    if (!status) status = tsw_run_with(d->runner, state, step->inputs, error);
    for (int kind = 0; kind < TSW_ROLE_BUILT_COUNT; kind++)
        if (d->feeds[kind].id != TSW_NO_ID)
            (void)tsw_runner_set_input_at(d->runner, d->feeds[kind].id, NULL, NULL);
    return status;
}

tsw_status tsw_logits_of_row(const tsw_tensor *all, size_t row, size_t rows, tsw_tensor *out_logits,
                             tsw_error *error) {
    int64_t vocabulary = tsw_shape_dim(&all->shape, all->shape.rank - 1);
    uint64_t bytes = tsw_tensor_bytes(all), width = tsw_dtype_bits(all->dtype) / 8;
    uint64_t last = (uint64_t)vocabulary * width;
    if (!bytes || vocabulary < 1 || vocabulary > INT32_MAX || !width || bytes % (rows * last))
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "\"logits\" is %s %s, not a row of numbers",
                        tsw_dtype_name(all->dtype), tsw_shape_format(&all->shape).text);
    return tsw_tensor_view(out_logits, all->name, all->dtype, TSW_SHAPE(vocabulary), all->memory,
                           tsw_span_part(all->storage, bytes / rows * (row + 1) - last, last),
                           error);
}
