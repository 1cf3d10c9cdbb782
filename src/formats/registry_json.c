#include "tenstow/registry_json.h"

#include <stdio.h>
#include <string.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/names.h"
#include "formats/json.h"

#define FORMAT_NAME "tenstow-registry"
enum { FORMAT_VERSION = 1 };

typedef struct json_key {
    const char *name; // NULL ends a list.
    bool required;
    const char **out_text; // Exactly one of these two. It stays as it is if the key is absent.
    json_t **out_value;
} json_key;

static tsw_status refuse_key(const char *found, const json_key *keys, tsw_error *error) {
    char known[128];
    int length = 0;
    for (const json_key *key = keys; key->name; key++)
        length += snprintf(known + length, sizeof known - (size_t)length, "%s\"%s\"",
                           length ? (key[1].name ? ", " : " and ") : "", key->name);
    return TSW_FAIL(error, TSW_ERR_FORMAT, "there is no key \"%.100s\"; the keys are %s", found,
                    known);
}

// Reads an object that has no other keys than `keys`.
static tsw_status read_keys(json_t *object, const json_key *keys, tsw_error *error) {
    if (!json_is_object(object))
        return TSW_FAIL(error, TSW_ERR_FORMAT, "it must be an object with the key \"%s\"",
                        keys->name);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const json_key *key = keys;
        while (key->name && strcmp(key->name, json_object_iter_key(at)) != 0) key++;
        if (!key->name) return refuse_key(json_object_iter_key(at), keys, error);
    }
    for (const json_key *key = keys; key->name; key++) {
        json_t *value = json_object_get(object, key->name);
        if (!value && key->required)
            return TSW_FAIL(error, TSW_ERR_FORMAT, "\"%s\" is missing", key->name);
        if (!value) continue;
        if (key->out_value)
            *key->out_value = value;
        else if (!(*key->out_text = json_string_value(value)))
            return TSW_FAIL(error, TSW_ERR_FORMAT, "\"%s\" must be text in quotes", key->name);
    }
    return TSW_OK;
}

// Leaves `*out` as it is if `value` is absent.
static tsw_status read_number(const json_t *value, const char *what, int64_t min, int64_t max,
                              int64_t *out, tsw_error *error) {
    if (!value || (tsw_json_integer(value, out) && *out >= min && *out <= max)) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_FORMAT, "%s must be a whole number from %lld to %lld", what,
                    (long long)min, (long long)max);
}

static tsw_status read_symbol(tsw_registry *registry, json_t *item, tsw_error *error) {
    const char *name = "";
    json_t *low = NULL, *high = NULL;
    int64_t min = 0, max = INT64_MAX;
    const json_key keys[] = {{"name", true, .out_text = &name},
                             {"min", .out_value = &low},
                             {"max", .out_value = &high},
                             {0}};
    TSW_TRY(read_keys(item, keys, error));
    TSW_TRY(read_number(low, "\"min\"", 0, INT64_MAX, &min, error));
    TSW_TRY(read_number(high, "\"max\"", 0, INT64_MAX, &max, error));
    if (tsw_registry_find_symbol(registry, name) != TSW_NO_ID)
        return TSW_FAIL(error, TSW_ERR_FORMAT, "the name \"%s\" is taken", name);
    return tsw_registry_add_symbol(registry, name, min, max, NULL, error);
}

static tsw_status read_shape(const json_t *shape, tsw_spec *spec, tsw_error *error) {
    if (!json_is_array(shape) && !json_is_null(shape))
        return TSW_FAIL(error, TSW_ERR_FORMAT, "\"shape\" must be a list, or null for any rank");
    spec->rank = json_is_null(shape) ? TSW_ANY : (int32_t)json_array_size(shape);
    for (int32_t i = 0; i < spec->rank && i < TSW_MAX_RANK; i++) {
        const json_t *dim = json_array_get(shape, (size_t)i);
        spec->dims[i] = (tsw_dim){TSW_ANY, json_string_value(dim)};
        if (!json_is_string(dim) && !json_is_null(dim))
            TSW_TRY(read_number(dim, "an extent of \"shape\"", TSW_ANY, INT64_MAX,
                                &spec->dims[i].extent, error));
    }
    return TSW_OK;
}

static tsw_status read_tensor(tsw_registry *registry, json_t *item, tsw_error *error) {
    tsw_spec spec = {0};
    const char *dtype = "", *io = "input";
    json_t *shape = NULL, *port = NULL, *layers = NULL;
    const json_key keys[] = {{"name", true, .out_text = &spec.name},
                             {"dtype", true, .out_text = &dtype},
                             {"shape", true, .out_value = &shape},
                             {"io", .out_text = &io},
                             {"port", .out_value = &port},
                             {"layers", .out_value = &layers},
                             {0}};
    TSW_TRY(read_keys(item, keys, error));
    spec.dtype = tsw_dtype_from_name(dtype);
    if (!spec.dtype)
        return TSW_FAIL(error, TSW_ERR_FORMAT, "\"dtype\": \"%s\" is not a dtype such as float32",
                        dtype);
    while (!tsw_text_is(io, strlen(io), tsw_io_name(spec.io)))
        if (++spec.io > TSW_INTERNAL)
            return TSW_FAIL(error, TSW_ERR_FORMAT,
                            "\"io\": \"%s\" is not input, output or internal", io);
    int64_t port_number = 0, layer_count = 0;
    TSW_TRY(read_number(port, "\"port\"", INT32_MIN, INT32_MAX, &port_number, error));
    TSW_TRY(read_number(layers, "\"layers\"", 0, TSW_MAX_TENSORS, &layer_count, error));
    spec.port = (int32_t)port_number;
    spec.layers = (uint32_t)layer_count;
    TSW_TRY(read_shape(shape, &spec, error));
    return tsw_registry_add(registry, &spec, NULL, error);
}

static tsw_status read_state(tsw_registry *registry, json_t *item, tsw_error *error) {
    const char *output = "", *input = "";
    const json_key keys[] = {
        {"output", true, .out_text = &output}, {"input", true, .out_text = &input}, {0}};
    TSW_TRY(read_keys(item, keys, error));
    return tsw_registry_add_state(registry, output, input, error);
}

static tsw_status read_list(tsw_registry *registry, const json_t *list, const char *key,
                            tsw_status (*read_item)(tsw_registry *, json_t *, tsw_error *),
                            tsw_error *error) {
    if (list && !json_is_array(list))
        return TSW_FAIL(error, TSW_ERR_FORMAT, "\"%s\" must be a list", key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        tsw_status status = read_item(registry, json_array_get(list, i), error);
        if (status) return TSW_FAIL_IN(error, status, "%s[%zu]", key, i);
    }
    return TSW_OK;
}

// Expressions skip spaces, so the range of " n " would silently miss the n that they use.
static tsw_status check_spaces(const tsw_registry *registry, tsw_error *error) {
    for (uint32_t id = 0; id < tsw_registry_symbol_count(registry); id++) {
        tsw_symbol symbol = tsw_registry_symbol(registry, id);
        unsigned char first = symbol.name[0], last = symbol.name[strlen(symbol.name) - 1];
        if (!symbol.referenced && (first <= ' ' || last <= ' '))
            return TSW_FAIL(error, TSW_ERR_FORMAT,
                            "symbols[%" PRIu32
                            "]: no shape uses \"%s\"; remove the space around it",
                            id, symbol.name);
    }
    return TSW_OK;
}

static tsw_status read_registry(tsw_registry *registry, json_t *root, tsw_error *error) {
    const char *format = json_string_value(json_object_get(root, "format"));
    int64_t version;
    if (!format || strcmp(format, FORMAT_NAME) != 0 ||
        !tsw_json_integer(json_object_get(root, "version"), &version))
        return TSW_FAIL(error, TSW_ERR_FORMAT,
                        "a registry needs \"format\": \"" FORMAT_NAME
                        "\" and a \"version\", as a number");
    if (version != FORMAT_VERSION)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                        "the registry has version %lld, and this tenstow reads version %d",
                        (long long)version, FORMAT_VERSION);
    json_t *seen, *symbols = NULL, *tensors = NULL, *state = NULL;
    const json_key keys[] = {
        {"format", true, .out_value = &seen}, {"version", true, .out_value = &seen},
        {"symbols", .out_value = &symbols},   {"tensors", true, .out_value = &tensors},
        {"state", .out_value = &state},       {0}};
    TSW_TRY(read_keys(root, keys, error));
    TSW_TRY(read_list(registry, symbols, "symbols", read_symbol, error));
    TSW_TRY(read_list(registry, tensors, "tensors", read_tensor, error));
    TSW_TRY(check_spaces(registry, error));
    return read_list(registry, state, "state", read_state, error);
}

// Whether `quoted` occurs before a colon. Inside a string its quotes would be escaped.
static bool has_key(const char *text, size_t size, const char *quoted) {
    const char *end = text + size;
    while ((text = memmem(text, (size_t)(end - text), quoted, strlen(quoted)))) {
        for (text += strlen(quoted); text < end && (unsigned char)*text <= ' ';) text++;
        if (text < end && *text == ':') return true;
    }
    return false;
}

bool tsw_registry_is_json(const void *data, size_t size) {
    return has_key(data, size, "\"tensors\"") || has_key(data, size, "\"symbols\"");
}

tsw_status tsw_registry_from_json(const void *data, size_t size, const tsw_allocator *allocator,
                                  tsw_registry **out_registry, tsw_error *error) {
    *out_registry = NULL;
    json_t *root;
    TSW_TRY(tsw_json_load(data, size, JSON_REJECT_DUPLICATES, &root, error));
    tsw_registry *registry;
    tsw_status status = tsw_registry_create(allocator, &registry, error);
    if (!status) status = read_registry(registry, root, error);
    json_decref(root);
    if (status)
        tsw_registry_destroy(registry);
    else
        *out_registry = registry;
    return status;
}

// NULL stands for a key that has its default.
static json_t *number_unless(int64_t number, int64_t usual) {
    return number == usual ? NULL : json_integer(number);
}

static json_t *symbol_json(const tsw_registry *registry, uint32_t id) {
    tsw_symbol symbol = tsw_registry_symbol(registry, id);
    return json_pack("{s:s, s:I, s:o*}", "name", symbol.name, "min", (json_int_t)symbol.min, "max",
                     number_unless(symbol.max, INT64_MAX));
}

static json_t *tensor_json(const tsw_registry *registry, uint32_t index) {
    tsw_spec spec = tsw_registry_template(registry, index);
    json_t *shape = spec.rank == TSW_ANY ? json_null() : json_array();
    for (int32_t i = 0; i < spec.rank; i++) {
        tsw_dim dim = spec.dims[i];
        if (json_array_append_new(shape, dim.expression          ? json_string(dim.expression)
                                         : dim.extent == TSW_ANY ? json_null()
                                                                 : json_integer(dim.extent))) {
            json_decref(shape);
            return NULL;
        }
    }
    return json_pack("{s:s, s:s, s:s, s:o, s:o*, s:o*}", "name", spec.name, "io",
                     tsw_io_name(spec.io), "dtype", tsw_dtype_name(spec.dtype), "shape", shape,
                     "layers", number_unless(spec.layers, 0), "port", number_unless(spec.port, 0));
}

// JSON's null for a tensor that does not start a pair.
static json_t *state_json(const tsw_registry *registry, uint32_t id) {
    uint32_t partner = tsw_registry_state_partner(registry, id);
    if (partner == TSW_NO_ID || tsw_registry_spec(registry, id).io != TSW_OUTPUT)
        return json_null();
    return json_pack("{s:s, s:s}", "output", tsw_registry_name(registry, id), "input",
                     tsw_registry_name(registry, partner));
}

// One item on a line, which people can read and diff.
static tsw_status write_list(const tsw_registry *registry, const char *key, uint32_t count,
                             json_t *(*make_item)(const tsw_registry *, uint32_t), tsw_bytes *out,
                             tsw_error *error) {
    tsw_bytes_printf(out, ",\n  \"%s\": [", key);
    bool any = false;
    for (uint32_t i = 0; i < count; i++) {
        json_t *item = make_item(registry, i);
        if (json_is_null(item)) continue;
        tsw_bytes_puts(out, any ? ",\n    " : "\n    ");
        TSW_TRY(tsw_json_dump(item, 0, out, error));
        any = true;
    }
    tsw_bytes_puts(out, any ? "\n  ]" : "]");
    return TSW_OK;
}

tsw_status tsw_registry_to_json(const tsw_registry *registry, tsw_bytes *out, tsw_error *error) {
    tsw_bytes_printf(out, "{\n  \"format\": \"" FORMAT_NAME "\",\n  \"version\": %d",
                     FORMAT_VERSION);
    TSW_TRY(write_list(registry, "symbols", tsw_registry_symbol_count(registry), symbol_json, out,
                       error));
    TSW_TRY(write_list(registry, "tensors", tsw_registry_template_count(registry), tensor_json, out,
                       error));
    TSW_TRY(write_list(registry, "state", tsw_registry_count(registry), state_json, out, error));
    tsw_bytes_puts(out, "\n}\n");
    return tsw_bytes_status(out, error);
}
