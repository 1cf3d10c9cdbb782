// A sequence's own inputs, and the models that run before its decoder.
//
// An encoder's output becomes an input of the decoder. optimum may export the decoder as two files.
// The first, the starter, takes the whole prompt and makes every cache. The second extends the
// cache of the decoder's own positions, and takes that of the encoder's as plain inputs. Whatever
// passes from one model to the next stays in the block where the engine made it.
#include <string.h>

#include "base/error.h"
#include "generate/sequence.h"

static tsw_tensor *find_input(const tsw_inputs *inputs, const char *name) {
    for (size_t i = 0; i < inputs->count; i++)
        if (!strcmp(inputs->items[i].name, name)) return &inputs->items[i];
    return NULL;
}

// Takes over `tensor`, even if it fails.
static tsw_status put(tsw_generator *g, tsw_inputs *inputs, const char *name, tsw_tensor tensor,
                      tsw_error *error) {
    tsw_tensor *old = find_input(inputs, name);
    tensor.name = name;
    if (old) tsw_tensor_move(old, &tensor);
    if (old || TSW_PUSH(&g->allocator, *inputs, tensor)) return TSW_OK;
    tsw_tensor_release(&tensor);
    return tsw_no_memory(error);
}

// Copies `tensor` unless it is in a counted block.
static tsw_status put_owned(tsw_generator *g, tsw_inputs *inputs, const char *name,
                            const tsw_tensor *tensor, tsw_error *error) {
    tsw_tensor owner = {0};
    tsw_status status = tsw_context_own(g->decoder.runner->context, tensor, &owner, error);
    if (!status) return put(g, inputs, name, owner, error);
    tsw_tensor_release(&owner);
    return status;
}

tsw_status tsw_inputs_share(tsw_generator *g, tsw_inputs *to, const tsw_inputs *from,
                            tsw_error *error) {
    for (size_t i = 0; i < from->count; i++)
        TSW_TRY(put_owned(g, to, from->items[i].name, &from->items[i], error));
    return TSW_OK;
}

uint64_t tsw_inputs_bytes(const tsw_inputs *inputs) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < inputs->count; i++)
        if (inputs->items[i].owned) bytes += tsw_tensor_bytes(&inputs->items[i]);
    return bytes;
}

void tsw_inputs_drop(tsw_inputs *inputs, bool keep_owned) {
    size_t kept = 0;
    for (size_t i = 0; i < inputs->count; i++) {
        if (keep_owned && inputs->items[i].owned)
            inputs->items[kept++] = inputs->items[i];
        else
            tsw_tensor_release(&inputs->items[i]);
    }
    inputs->count = kept;
}

// `runner` may be NULL.
static const tsw_port *find_port(const tsw_runner *runner, const char *name) {
    const tsw_context *context = runner ? runner->context : NULL;
    uint32_t id = context ? tsw_map_find(context->map, name) : TSW_NO_ID;
    return id != TSW_NO_ID && context->ports[id].is_input ? &context->ports[id] : NULL;
}

static tsw_status take_input(tsw_sequence *s, const tsw_tensor *tensor, tsw_error *error) {
    tsw_generator *g = s->generator;
    if (!tensor->name) return TSW_FAIL(error, TSW_ERR_ARGUMENT, "an input has no name");
    const tsw_port *port = find_port(g->encoder, tensor->name);
    tsw_inputs *inputs = port ? &s->sources : &s->inputs;
    if (port && tsw_sequence_past(s))
        return TSW_FAIL(error, TSW_ERR_STATE,
                        "input \"%s\" is the encoder's, so it is given only at the start",
                        port->name);
    if (!port) {
        port = find_port(g->decoder.runner, tensor->name);
        uint32_t id = port ? (uint32_t)(port - g->decoder.runner->context->ports) : TSW_NO_ID;
        if (port) TSW_TRY(tsw_decoder_check_given(&g->decoder, id, error));
    }
    if (!port) port = find_port(g->starter.runner, tensor->name);
    // That call's message lists the inputs that there are.
    if (!port)
        return tsw_runner_set_input(g->encoder ? g->encoder : g->decoder.runner, tensor->name, NULL,
                                    error);
    if (!tsw_tensor_data(tensor, port->dtype, error)) return TSW_ERR_MISMATCH;
    return s->copies_inputs ? put_owned(g, inputs, port->name, tensor, error)
                            : put(g, inputs, port->name, tsw_tensor_borrow(tensor), error);
}

// A row of ids for the encoder, or with NULL of ones.
static tsw_status put_row(tsw_sequence *s, const tsw_port *port, const int64_t *ids, size_t count,
                          tsw_error *error) {
    tsw_tensor row;
    if (port->dtype != TSW_I64 && port->dtype != TSW_I32)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "cannot build the encoder's input \"%s\" as %s",
                        port->name, tsw_dtype_name(port->dtype));
    TSW_TRY(tsw_context_allocate(s->generator->encoder->context, &row, port->dtype,
                                 TSW_SHAPE(1, (int64_t)count), error));
    for (size_t i = 0; i < count; i++)
        tsw_feed_store(tsw_span_address(row.storage), port->dtype, i, ids ? ids[i] : 1);
    return put(s->generator, &s->sources, port->name, row, error);
}

tsw_status tsw_sequence_take_inputs(tsw_sequence *s, const int64_t *prompt, size_t *count,
                                    const tsw_generate_options *options, tsw_error *error) {
    const tsw_runner *encoder = s->generator->encoder;
    for (size_t i = 0; i < options->input_count; i++)
        TSW_TRY(take_input(s, &options->inputs[i], error));
    if (!encoder || s->ids.count || tsw_sequence_past(s) ||
        find_input(&s->inputs, tsw_role_name(TSW_ROLE_ENCODED)))
        return TSW_OK;
    const tsw_port *ids = find_port(encoder, tsw_role_name(TSW_ROLE_IDS));
    const tsw_port *mask = find_port(encoder, tsw_role_name(TSW_ROLE_MASK));
    if (ids && !find_input(&s->sources, ids->name)) {
        if (!*count) return TSW_FAIL(error, TSW_ERR_ARGUMENT, "the prompt is empty");
        TSW_TRY(put_row(s, ids, prompt, *count, error));
        *count = 0;
    }
    if (ids && mask && !find_input(&s->sources, mask->name))
        TSW_TRY(put_row(s, mask, NULL,
                        (size_t)tsw_tensor_element_count(find_input(&s->sources, ids->name)),
                        error));
    for (uint32_t id = 0; id < tsw_registry_count(encoder->context->registry); id++) {
        const tsw_port *port = &encoder->context->ports[id];
        if (port->is_input && !find_input(&s->sources, port->name))
            return TSW_FAIL(error, TSW_ERR_NOT_FOUND, "the encoder's input \"%s\" is not given",
                            port->name);
    }
    return TSW_OK;
}

// Gives back all that a runner holds between runs.
static void let_go(tsw_runner *runner) {
    tsw_context_drop_outputs(runner->context);
    runner->context->engine->ops->reset(runner->context->engine);
    tsw_runner_forget_plan(runner);
    tsw_pool_trim(tsw_arena_pool(runner->context->arena), 0);
}

// Runs the encoder, or with `step` the starter, within what the sequence's inputs leave of the
// room.
static tsw_status run_once(tsw_sequence *s, const tsw_addition *step, uint64_t room_bytes,
                           tsw_error *error) {
    tsw_generator *g = s->generator;
    tsw_runner *runner = step ? g->starter.runner : g->encoder;
    uint64_t held = tsw_sequence_tensor_bytes(s);
    runner->budget_bytes = !room_bytes ? 0 : room_bytes > held ? room_bytes - held : 1;
    tsw_arena_keep_outputs_outside(runner->context->arena);
    tsw_status status = step ? tsw_decoder_run(&g->starter, NULL, step, error)
                             : tsw_run_with(runner, NULL, &s->sources, error);
    const tsw_runner_stats *stats = tsw_runner_get_stats(runner);
    uint64_t needed =
        held + (status ? stats->needed_bytes : stats->arena_bytes + stats->outside_bytes);
    if (status && status != TSW_ERR_NO_FIT)
        return TSW_FAIL_IN(error, status, step ? "at position 0" : "the encoder");
    s->stats->arena_bytes = TSW_MAX(s->stats->arena_bytes, status ? 0 : stats->arena_bytes);
    s->footprint.needed_bytes = TSW_MAX(s->footprint.needed_bytes, room_bytes ? needed : 0);
    if (!status && (!room_bytes || needed <= room_bytes)) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_NO_FIT, "%s needs %" PRIu64 " bytes (%s), and has %s",
                    step ? "the first run of the decoder" : "the encoder", needed,
                    tsw_size_label(needed).text, TSW_COUNT(room_bytes));
}

static tsw_status run_encoder(tsw_sequence *s, uint64_t room_bytes, tsw_error *error) {
    tsw_generator *g = s->generator;
    TSW_TRY(run_once(s, NULL, room_bytes, error));
    const tsw_context *context = g->encoder->context;
    const tsw_tensor *mask = find_input(&s->sources, tsw_role_name(TSW_ROLE_MASK));
    if (mask) TSW_TRY(put_owned(g, &s->inputs, tsw_role_name(TSW_ROLE_ENCODER_MASK), mask, error));
    TSW_TRY(put_owned(g, &s->inputs, tsw_role_name(TSW_ROLE_ENCODED),
                      tsw_context_output(context, *context->model->output_ids), error));
    tsw_inputs_drop(&s->sources, false);
    return TSW_OK;
}

// The ids before the language are fed only to find it, and are fed again with the rest.
static tsw_status detect_language(tsw_sequence *s, size_t at, uint64_t room_bytes,
                                  tsw_error *error) {
    tsw_generator *g = s->generator;
    tsw_decoder *decoder = g->starter.runner ? &g->starter : &g->decoder;
    tsw_addition step = {s->ids.items, &(int64_t){0}, 1, at, &s->inputs};
    tsw_tensor logits;
    tsw_status status = g->starter.runner ? run_once(s, &step, room_bytes, error)
                                          : tsw_decoder_run(decoder, s->state, &step, error);
    if (!status) status = tsw_logits_of_row(tsw_decoder_logits(decoder), 0, 1, &logits, error);
    const tsw_token_ids *languages = &g->model->companions.configuration.languages;
    double greatest = 0;
    for (size_t i = 0; !status && i < languages->count; i++) {
        int64_t id = languages->items[i];
        if (id >= logits.shape.dims[0]) continue;
        double score = tsw_dtype_read(logits.dtype, tsw_span_address(logits.storage), (uint64_t)id);
        if (s->ids.items[at] != TSW_DETECTED_LANGUAGE && !(score > greatest)) continue;
        s->ids.items[at] = id;
        greatest = score;
    }
    tsw_state_reset(s->state);
    if (status || s->ids.items[at] != TSW_DETECTED_LANGUAGE) return status;
    return TSW_FAIL(error, TSW_ERR_MISMATCH, "the model has none of the ids in \"lang_to_id\"");
}

static tsw_status run_starter(tsw_sequence *s, uint64_t room_bytes, tsw_error *error) {
    tsw_generator *g = s->generator;
    tsw_addition step = {s->ids.items, &(int64_t){0}, 1, s->prompt_end, &s->inputs};
    TSW_TRY(run_once(s, &step, room_bytes, error));
    tsw_context *context = g->starter.runner->context;
    const tsw_registry *registry = g->model->registry;
    for (uint32_t i = 0; i < context->model->output_count; i++) {
        const tsw_tensor *output = tsw_context_output(context, context->model->output_ids[i]);
        uint32_t past = tsw_guess_past_named(registry, output->name, false);
        if (past == TSW_NO_ID) continue;
        const char *name = tsw_registry_name(registry, past);
        TSW_TRY(tsw_decoder_builds(&g->decoder, past)
                    ? tsw_state_set(s->state, name, output, error)
                    : put_owned(g, &s->inputs, name, output, error));
    }
    for (size_t i = s->inputs.count; i-- > 0;) {
        if (find_port(g->decoder.runner, s->inputs.items[i].name)) continue;
        tsw_tensor_release(&s->inputs.items[i]);
        s->inputs.items[i] = s->inputs.items[--s->inputs.count];
    }
    s->fed = s->prompt_end;
    s->stats->chunk_tokens = TSW_MAX(s->stats->chunk_tokens, s->fed);
    return tsw_context_own(context, tsw_decoder_logits(&g->starter), &s->logits, error);
}

tsw_status tsw_sequence_encode(tsw_sequence *s, uint64_t room_bytes, tsw_error *error) {
    tsw_generator *g = s->generator;
    if (!s->is_fresh || s->fed) return TSW_OK;
    tsw_status status = TSW_OK;
    if (s->sources.count) {
        // The blocks of earlier sequences, which the encoder cannot reuse.
        if (g->starter.runner) let_go(g->starter.runner);
        let_go(g->decoder.runner);
        status = run_encoder(s, room_bytes, error);
        let_go(g->encoder);
    }
    for (size_t at = 0; at < s->prompt_end && !status; at++)
        if (s->ids.items[at] == TSW_DETECTED_LANGUAGE)
            status = detect_language(s, at, room_bytes, error);
    if (!g->starter.runner) return status;
    if (!status) status = run_starter(s, room_bytes, error);
    let_go(g->starter.runner);
    return status;
}
