// One run of a decoder: builds its inputs from token ids, and finds its logits.
#include "base/error.h"
#include "generate/generator.h"

static tsw_status describe_feed(tsw_generator *g, const tsw_registry *registry, tsw_role kind,
                                tsw_error *error) {
    tsw_feed *f = &g->feeds[kind];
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
        g->one_at_a_time =
            !spec.dims[spec.rank - 1].expression && spec.dims[spec.rank - 1].extent == 1;
    return TSW_OK;
}

tsw_status tsw_generator_describe(tsw_generator *g, const tsw_registry *registry,
                                  tsw_error *error) {
    for (int kind = 0; kind < TSW_ROLE_BUILT_COUNT; kind++)
        TSW_TRY(describe_feed(g, registry, kind, error));
    g->logits = tsw_role_find(registry, TSW_ROLE_LOGITS);
    if (g->feeds[TSW_ROLE_IDS].id == TSW_NO_ID || g->logits == TSW_NO_ID)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "not a decoder: it has no %s \"%s\"",
                        g->logits == TSW_NO_ID ? "output" : "input",
                        tsw_role_name(g->logits == TSW_NO_ID ? TSW_ROLE_LOGITS : TSW_ROLE_IDS));
    return TSW_OK;
}

static void store(void *data, tsw_dtype dtype, size_t index, int64_t value) {
    switch (dtype) {
    case TSW_I64: ((int64_t *)data)[index] = value; break;
    case TSW_I32: ((int32_t *)data)[index] = (int32_t)value; break;
    case TSW_F32: ((float *)data)[index] = (float)value; break;
    default: ((uint8_t *)data)[index] = (uint8_t)value; break;
    }
}

static tsw_status set_feed(tsw_generator *g, tsw_role kind, const int64_t *ids, size_t count,
                           int64_t past, tsw_error *error) {
    tsw_feed *f = &g->feeds[kind];
    bool numbers = kind == TSW_ROLE_POSITIONS || kind == TSW_ROLE_CACHE_POSITIONS;
    size_t length = kind == TSW_ROLE_MASK             ? (size_t)past + count
                    : kind == TSW_ROLE_IDS || numbers ? count
                                                      : 1;
    if (!TSW_RESERVE(&g->allocator, f->words, length)) return tsw_no_memory(error);
    int64_t flag = kind != TSW_ROLE_USE_CACHE || past;
    for (size_t i = 0; i < length; i++)
        store(f->words.items, f->dtype, i,
              kind == TSW_ROLE_IDS ? ids[i]
              : numbers            ? past + (int64_t)i
                                   : flag);
    tsw_shape shape = {f->rank, {1}};
    if (f->rank) shape.dims[f->rank - 1] = (int64_t)length;
    tsw_tensor tensor;
    TSW_TRY(tsw_tensor_wrap(&tensor, NULL, f->dtype, shape, f->words.items, error));
    return tsw_runner_set_input_at(g->runner, f->id, &tensor, error);
}

tsw_status tsw_generator_step(tsw_generator *g, tsw_state *state, const int64_t *ids, size_t count,
                              tsw_tensor *out_logits, tsw_error *error) {
    int64_t past = tsw_state_length(state);
    for (int kind = 0; kind < TSW_ROLE_BUILT_COUNT; kind++)
        if (g->feeds[kind].id != TSW_NO_ID) TSW_TRY(set_feed(g, kind, ids, count, past, error));
    TSW_TRY(tsw_runner_run_sequence(g->runner, state, error));
    tsw_tables_discard(&tsw_runner_model(g->runner)->loaded->tables);
    const tsw_tensor *all = tsw_runner_output_at(g->runner, g->logits);
    int64_t vocabulary = tsw_shape_dim(&all->shape, all->shape.rank - 1);
    uint64_t bytes = tsw_tensor_bytes(all), width = tsw_dtype_bits(all->dtype) / 8;
    if (!bytes || vocabulary < 1 || !width)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "\"logits\" is %s %s, not a row of numbers",
                        tsw_dtype_name(all->dtype), tsw_shape_format(&all->shape).text);
    uint64_t row = (uint64_t)vocabulary * width;
    return tsw_tensor_view(out_logits, all->name, all->dtype, TSW_SHAPE(vocabulary), all->memory,
                           tsw_span_part(all->storage, bytes - row, row), error);
}
