// Adding to a registry, and reading it back.
#include "registry/registry.h"

#include <stdio.h>
#include <string.h>

#include "base/bytes.h"
#include "base/error.h"

enum { MAX_TEXT_BYTES = 64 << 20 };

static tsw_status check_text(uint64_t bytes, tsw_error *error) {
    if (bytes <= MAX_TEXT_BYTES) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_LIMIT, "the registry's text would take more than %s",
                    tsw_size_label(MAX_TEXT_BYTES).text);
}

tsw_status tsw_registry_create(const tsw_allocator *allocator, tsw_registry **out_registry,
                               tsw_error *error) {
    tsw_registry *registry = *out_registry = TSW_NEW(allocator, tsw_registry, 1);
    if (!registry) return tsw_no_memory(error);
    registry->allocator = registry->tensor_names.region.allocator =
        registry->symbol_names.region.allocator = registry->expression_texts.region.allocator =
            tsw_allocator_keep(allocator);
    return TSW_OK;
}

void tsw_registry_destroy(tsw_registry *registry) {
    if (!registry) return;
    const tsw_allocator *allocator = &registry->allocator;
    tsw_names_release(&registry->tensor_names);
    tsw_names_release(&registry->symbol_names);
    tsw_names_release(&registry->expression_texts);
    tsw_free(allocator, registry->tensors.items);
    tsw_free(allocator, registry->symbols.items);
    tsw_free(allocator, registry->expression_ends.items);
    tsw_free(allocator, registry->code.items);
    tsw_free(allocator, registry->templates.items);
    tsw_free(allocator, registry);
}

static tsw_status find_or_add_symbol(void *context, const char *name, size_t length,
                                     uint32_t *out_id, tsw_error *error) {
    tsw_registry *registry = context;
    if (!TSW_RESERVE(&registry->allocator, registry->symbols, registry->symbols.count + 1))
        return tsw_no_memory(error);
    uint32_t id = *out_id = tsw_names_intern(&registry->symbol_names, name, length);
    if (id == TSW_NO_ID) return tsw_no_memory(error);
    if (id == registry->symbols.count)
        registry->symbols.items[registry->symbols.count++] =
            (tsw_symbol){.name = registry->symbol_names.texts.items[id], .max = INT64_MAX};
    return TSW_OK;
}

tsw_status tsw_registry_add_symbol(tsw_registry *registry, const char *name, int64_t min,
                                   int64_t max, uint32_t *out_id, tsw_error *error) {
    if (!name || !*name) return TSW_FAIL(error, TSW_ERR_ARGUMENT, "a symbol has no name");
    if (min < 0 || min > max)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                        "symbol \"%s\": the range %lld to %lld is empty or negative", name,
                        (long long)min, (long long)max);
    uint32_t id;
    TSW_TRY(find_or_add_symbol(registry, name, strlen(name), &id, error));
    registry->symbols.items[id].min = min;
    registry->symbols.items[id].max = max;
    if (out_id) *out_id = id;
    return TSW_OK;
}

tsw_status tsw_registry_compile(const tsw_registry *registry, const char *text,
                                tsw_symbol_finder *find, void *context, tsw_code *code,
                                tsw_error *error) {
    if (strlen(text) > TSW_MAX_EXPRESSION_BYTES)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "an expression is longer than %d bytes",
                        TSW_MAX_EXPRESSION_BYTES);
    tsw_instruction symbol = {tsw_registry_find_symbol(registry, text), TSW_CODE_SYMBOL};
    if (symbol.operand != TSW_NO_ID)
        return TSW_PUSH(&registry->allocator, *code, symbol) ? TSW_OK : tsw_no_memory(error);
    tsw_status status =
        tsw_expression_compile(text, find, context, &registry->allocator, code, error);
    return status ? TSW_FAIL_IN(error, status, "in \"%s\"", text) : TSW_OK;
}

static tsw_status add_expression(tsw_registry *registry, const char *text, uint32_t *out_id,
                                 tsw_error *error) {
    *out_id = tsw_names_intern(&registry->expression_texts, text, strlen(text));
    if (*out_id == TSW_NO_ID) return tsw_no_memory(error);
    if (*out_id < registry->expression_ends.count) return TSW_OK;
    registry->text_bytes += strlen(text);
    TSW_TRY(check_text(registry->text_bytes, error));
    TSW_TRY(
        tsw_registry_compile(registry, text, find_or_add_symbol, registry, &registry->code, error));
    if (registry->code.count > TSW_MAX_EXPRESSION_TERMS)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "the registry's expressions would have over %s terms",
                        TSW_COUNT(TSW_MAX_EXPRESSION_TERMS));
    return TSW_PUSH(&registry->allocator, registry->expression_ends, (uint32_t)registry->code.count)
               ? TSW_OK
               : tsw_no_memory(error);
}

// Replaces the contents of `out`. NULL when out of memory.
static const char *expand(const char *name, uint32_t layer, tsw_bytes *out) {
    out->size = 0;
    char number[12];
    size_t digits = (size_t)snprintf(number, sizeof number, "%" PRIu32, layer);
    for (const char *mark = strstr(name, "%d"); mark; mark = strstr(name, "%d")) {
        tsw_bytes_append(out, name, (size_t)(mark - name));
        tsw_bytes_append(out, number, digits);
        name = mark + 2;
    }
    tsw_bytes_puts(out, name);
    return out->failed ? NULL : out->data;
}

static tsw_status add_tensor(tsw_registry *registry, const char *name, tsw_error *error) {
    if (!name) return tsw_no_memory(error);
    uint32_t id = tsw_names_intern(&registry->tensor_names, name, strlen(name));
    if (id < registry->tensors.count)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "the name \"%s\" is taken", name);
    tsw_registry_entry entry = {(uint32_t)registry->templates.count, TSW_NO_ID};
    return id != TSW_NO_ID && TSW_PUSH(&registry->allocator, registry->tensors, entry)
               ? TSW_OK
               : tsw_no_memory(error);
}

static tsw_status add_template(tsw_registry *registry, const tsw_spec *spec, tsw_error *error) {
    if ((spec->layers ? spec->layers : 1) > TSW_MAX_TENSORS - registry->tensors.count)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "a registry holds at most %s tensors",
                        TSW_COUNT(TSW_MAX_TENSORS));
    registry->text_bytes += (uint64_t)strlen(spec->name) * (spec->layers ? spec->layers : 1);
    TSW_TRY(check_text(registry->text_bytes, error));
    tsw_template pattern = {.spec = *spec};
    for (int32_t i = 0; i < TSW_MAX_RANK; i++) {
        pattern.expressions[i] = TSW_NO_ID;
        if (i >= spec->rank) pattern.spec.dims[i] = (tsw_dim){0};
        if (!pattern.spec.dims[i].expression) continue;
        TSW_TRY(add_expression(registry, spec->dims[i].expression, &pattern.expressions[i], error));
        pattern.spec.dims[i] =
            (tsw_dim){.expression = registry->expression_texts.texts.items[pattern.expressions[i]]};
    }

    tsw_bytes name = {.allocator = registry->allocator};
    tsw_status status = spec->layers ? TSW_OK : add_tensor(registry, spec->name, error);
    for (uint32_t layer = 0; !status && layer < spec->layers; layer++)
        status = add_tensor(registry, expand(spec->name, layer, &name), error);
    tsw_bytes_release(&name);
    TSW_TRY(status);

    tsw_names *names = &registry->tensor_names;
    pattern.spec.name = spec->layers
                            ? tsw_region_text(&names->region, spec->name, strlen(spec->name))
                            : names->texts.items[names->texts.count - 1];
    return pattern.spec.name && TSW_PUSH(&registry->allocator, registry->templates, pattern)
               ? TSW_OK
               : tsw_no_memory(error);
}

tsw_status tsw_registry_add(tsw_registry *registry, const tsw_spec *spec, uint32_t *out_id,
                            tsw_error *error) {
    TSW_TRY(tsw_spec_check(spec, error));
    size_t tensors = registry->tensors.count, symbols = registry->symbols.count;
    size_t expressions = registry->expression_ends.count, code = registry->code.count;
    uint64_t text_bytes = registry->text_bytes;
    tsw_status status = add_template(registry, spec, error);
    if (status) {
        tsw_names_truncate(&registry->tensor_names, registry->tensors.count = tensors);
        tsw_names_truncate(&registry->symbol_names, registry->symbols.count = symbols);
        tsw_names_truncate(&registry->expression_texts,
                           registry->expression_ends.count = expressions);
        registry->code.count = code;
        registry->text_bytes = text_bytes;
        return TSW_FAIL_IN(error, status, "tensor \"%s\"", spec->name);
    }
    for (; code < registry->code.count; code++)
        if (registry->code.items[code].opcode == TSW_CODE_SYMBOL)
            registry->symbols.items[registry->code.items[code].operand].referenced = true;
    if (out_id) *out_id = (uint32_t)tensors;
    return TSW_OK;
}

static tsw_status find_state_end(const tsw_registry *registry, const char *name, tsw_io io,
                                 uint32_t *out_id, tsw_error *error) {
    if (!name) return tsw_no_memory(error);
    *out_id = tsw_registry_find(registry, name);
    if (*out_id == TSW_NO_ID || tsw_registry_template_of(registry, *out_id)->spec.io != io)
        return TSW_FAIL(error, TSW_ERR_NOT_FOUND, "there is no %s \"%s\"", tsw_io_name(io), name);
    return TSW_OK;
}

// Checks every layer's pair, and links them if `commit`. `name` is scratch.
static tsw_status pair_layers(tsw_registry *registry, const char *output, const char *input,
                              bool commit, tsw_bytes *name, tsw_error *error) {
    bool layered = strstr(output, "%d") && !tsw_registry_contains(registry, output);
    tsw_registry_entry *tensors = registry->tensors.items;
    for (uint32_t layer = 0; layered || layer == 0; layer++) {
        uint32_t from, to;
        tsw_status status = find_state_end(registry, layered ? expand(output, layer, name) : output,
                                           TSW_OUTPUT, &from, error);
        if (status) return layer > 0 && status == TSW_ERR_NOT_FOUND ? TSW_OK : status;
        TSW_TRY(find_state_end(registry, layered ? expand(input, layer, name) : input, TSW_INPUT,
                               &to, error));
        tsw_spec made = tsw_registry_spec(registry, from), fed = tsw_registry_spec(registry, to);
        if (made.dtype != fed.dtype)
            return TSW_FAIL(error, TSW_ERR_MISMATCH, "\"%s\" is %s but \"%s\" is %s", made.name,
                            tsw_dtype_name(made.dtype), fed.name, tsw_dtype_name(fed.dtype));
        bool free =
            tensors[from].state_partner == TSW_NO_ID && tensors[to].state_partner == TSW_NO_ID;
        if ((!free && tensors[from].state_partner != to) || (layer > 0 && !strstr(input, "%d")))
            return TSW_FAIL(error, TSW_ERR_ARGUMENT, "\"%s\" or \"%s\" is in another pair",
                            made.name, fed.name);
        if (!commit) continue;
        tensors[from].state_partner = to;
        tensors[to].state_partner = from;
    }
    return TSW_OK;
}

tsw_status tsw_registry_add_state(tsw_registry *registry, const char *output, const char *input,
                                  tsw_error *error) {
    // The second pass reuses the first one's scratch, so it cannot fail.
    tsw_bytes name = {.allocator = registry->allocator};
    tsw_error cause;
    tsw_status status = pair_layers(registry, output, input, false, &name, &cause);
    if (!status) status = pair_layers(registry, output, input, true, &name, &cause);
    tsw_bytes_release(&name);
    return status
               ? TSW_FAIL(error, status, "cannot keep \"%s\" as state: %s", output, cause.message)
               : TSW_OK;
}

uint32_t tsw_registry_count(const tsw_registry *registry) {
    return (uint32_t)registry->tensors.count;
}

uint32_t tsw_registry_find(const tsw_registry *registry, const char *name) {
    return tsw_names_find(&registry->tensor_names, name, strlen(name));
}

bool tsw_registry_contains(const tsw_registry *registry, const char *name) {
    return tsw_registry_find(registry, name) != TSW_NO_ID;
}

const char *tsw_registry_name(const tsw_registry *registry, uint32_t id) {
    return registry->tensor_names.texts.items[id];
}

tsw_spec tsw_registry_spec(const tsw_registry *registry, uint32_t id) {
    tsw_spec spec = tsw_registry_template_of(registry, id)->spec;
    spec.name = tsw_registry_name(registry, id);
    spec.layers = 0;
    return spec;
}

uint32_t tsw_registry_state_partner(const tsw_registry *registry, uint32_t id) {
    return registry->tensors.items[id].state_partner;
}

uint32_t tsw_registry_template_count(const tsw_registry *registry) {
    return (uint32_t)registry->templates.count;
}

tsw_spec tsw_registry_template(const tsw_registry *registry, uint32_t index) {
    return registry->templates.items[index].spec;
}

uint32_t tsw_registry_symbol_count(const tsw_registry *registry) {
    return (uint32_t)registry->symbols.count;
}

uint32_t tsw_registry_find_symbol(const tsw_registry *registry, const char *name) {
    return tsw_names_find(&registry->symbol_names, name, strlen(name));
}

tsw_symbol tsw_registry_symbol(const tsw_registry *registry, uint32_t id) {
    return registry->symbols.items[id];
}
