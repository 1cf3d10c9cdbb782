#include "tenstow/spec_json.h"

#include <string.h>

#include "base/bytes.h"
#include "base/error.h"
#include "formats/mlgo/json.h"

#define TYPE_NAMES "float, double, int8_t to int64_t and uint8_t to uint64_t"

static tsw_status write_spec(const tsw_spec *spec, tsw_bytes *out, tsw_error *error) {
    TSW_TRY(tsw_spec_check(spec, error));
    const char *type = tsw_dtype_c_name(spec->dtype);
    if (!type)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "\"%s\" is %s, but LLVM has only " TYPE_NAMES,
                        spec->name, tsw_dtype_name(spec->dtype));
    if (spec->layers)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                        "\"%s\" stands for several layers: write the expanded specs", spec->name);
    tsw_shape shape;
    TSW_TRY(tsw_spec_shape(spec, &shape, error));
    tsw_bytes_puts(out, "{\"name\":");
    TSW_TRY(tsw_mlgo_quote(spec->name, strlen(spec->name), out, error));
    tsw_bytes_printf(out, ",\"type\":\"%s\",\"port\":%" PRId32 ",\"shape\":%s}", type, spec->port,
                     tsw_shape_format(&shape).text);
    return TSW_OK;
}

tsw_status tsw_spec_write_json(const tsw_spec *spec, tsw_bytes *out, tsw_error *error) {
    size_t start = out->size;
    return tsw_mlgo_finish(write_spec(spec, out, error), out, start, error);
}

static tsw_status write_list(const tsw_spec_list *list, tsw_bytes *out, tsw_error *error) {
    tsw_bytes_puts(out, "[");
    for (size_t i = 0; i < list->count; i++) {
        if (i) tsw_bytes_puts(out, ",");
        if (list->logging_names) {
            const char *name = list->logging_names[i];
            tsw_bytes_puts(out, "{\"logging_name\":");
            TSW_TRY(tsw_mlgo_quote(name, strlen(name), out, error));
            tsw_bytes_puts(out, ",\"tensor_spec\":");
        }
        TSW_TRY(write_spec(&list->specs[i], out, error));
        if (list->logging_names) tsw_bytes_puts(out, "}");
    }
    tsw_bytes_puts(out, "]");
    return TSW_OK;
}

tsw_status tsw_spec_list_write_json(const tsw_spec_list *list, tsw_bytes *out, tsw_error *error) {
    size_t start = out->size;
    return tsw_mlgo_finish(write_list(list, out, error), out, start, error);
}

static tsw_status lacks(const char *key, const char *kind, tsw_error *error) {
    return TSW_FAIL(error, TSW_ERR_FORMAT, "\"%s\" is missing or is not %s", key, kind);
}

static tsw_status copy_text(const json_t *object, const char *key, tsw_region *region,
                            const char **out_text, tsw_error *error) {
    const char *text = json_string_value(json_object_get(object, key));
    if (!text) return lacks(key, "a string", error);
    *out_text = tsw_region_text(region, text, strlen(text));
    return *out_text ? TSW_OK : tsw_no_memory(error);
}

static tsw_status read_shape(const json_t *list, tsw_shape *out_shape, tsw_error *error) {
    int64_t dims[TSW_MAX_RANK] = {0};
    size_t rank = json_array_size(list);
    bool whole = json_is_array(list);
    for (size_t i = 0; whole && i < rank && i < TSW_MAX_RANK; i++)
        whole = tsw_json_integer(json_array_get(list, i), &dims[i]);
    if (!whole) return lacks("shape", "a list of integers", error);
    return tsw_shape_init(out_shape, dims, rank, error);
}

// In LLVM's order, so that a spec with several faults is refused for the same one.
static tsw_status read_fields(const json_t *value, tsw_spec *spec, tsw_error *error) {
    const char *type = json_string_value(json_object_get(value, "type"));
    if (!type) return lacks("type", "a string", error);
    int64_t port;
    if (!tsw_json_integer(json_object_get(value, "port"), &port) || port < INT32_MIN ||
        port > INT32_MAX)
        return lacks("port", "a 32-bit integer", error);
    spec->port = (int32_t)port;
    tsw_shape shape;
    TSW_TRY(read_shape(json_object_get(value, "shape"), &shape, error));
    tsw_spec_set_shape(spec, shape);
    spec->dtype = tsw_dtype_from_name(type);
    const char *spelling = tsw_dtype_c_name(spec->dtype);
    if (!spelling || strcmp(spelling, type))
        return TSW_FAIL(error, TSW_ERR_FORMAT, "unknown type \"%.40s\"; LLVM has " TYPE_NAMES,
                        type);
    uint64_t bytes;
    return tsw_shape_bytes(&shape, spec->dtype, &bytes, error);
}

tsw_status tsw_mlgo_spec(const json_t *value, tsw_region *region, tsw_spec *out_spec,
                         tsw_error *error) {
    if (!json_is_object(value))
        return TSW_FAIL(error, TSW_ERR_FORMAT,
                        "a spec is an object with a name, type, port and shape");
    *out_spec = (tsw_spec){0};
    TSW_TRY(copy_text(value, "name", region, &out_spec->name, error));
    tsw_status status = read_fields(value, out_spec, error);
    return status == TSW_OK ? TSW_OK : TSW_FAIL_IN(error, status, "spec \"%s\"", out_spec->name);
}

tsw_status tsw_spec_read_json(const void *text, size_t size, const tsw_allocator *allocator,
                              tsw_spec **out_spec, tsw_error *error) {
    *out_spec = NULL;
    json_t *value;
    TSW_TRY(tsw_mlgo_load(text, size, &value, error));
    tsw_region region = {.allocator = tsw_allocator_keep(allocator)};
    tsw_spec spec;
    tsw_status status = tsw_mlgo_spec(value, &region, &spec, error);
    if (status == TSW_OK) status = tsw_spec_clone(&spec, NULL, allocator, out_spec, error);
    tsw_region_release(&region);
    json_decref(value);
    return status;
}

typedef struct owned_list {
    tsw_spec_list list;
    tsw_region region;
    TSW_ARRAY(tsw_spec) specs;
    TSW_ARRAY(const char *) names;
} owned_list;

static tsw_status read_entry(owned_list *owned, const json_t *entry, bool logged,
                             tsw_error *error) {
    const tsw_allocator *allocator = &owned->region.allocator;
    if (logged) {
        const char *name;
        TSW_TRY(copy_text(entry, "logging_name", &owned->region, &name, error));
        if (!TSW_PUSH(allocator, owned->names, name)) return tsw_no_memory(error);
        entry = json_object_get(entry, "tensor_spec");
        if (!json_is_object(entry)) return lacks("tensor_spec", "an object", error);
    }
    tsw_spec spec;
    TSW_TRY(tsw_mlgo_spec(entry, &owned->region, &spec, error));
    spec.io = logged ? TSW_OUTPUT : TSW_INPUT;
    return TSW_PUSH(allocator, owned->specs, spec) ? TSW_OK : tsw_no_memory(error);
}

static tsw_status read_list(owned_list *owned, const json_t *value, tsw_error *error) {
    if (!json_is_array(value)) return read_entry(owned, value, false, error);
    const json_t *first = json_array_get(value, 0);
    bool logged = !json_object_get(first, "name") &&
                  (json_object_get(first, "tensor_spec") || json_object_get(first, "logging_name"));
    for (size_t i = 0; i < json_array_size(value); i++) {
        tsw_status status = read_entry(owned, json_array_get(value, i), logged, error);
        if (status != TSW_OK) return TSW_FAIL_IN(error, status, "entry %zu", i + 1);
    }
    return TSW_OK;
}

tsw_status tsw_spec_list_read_json(const void *text, size_t size, const tsw_allocator *allocator,
                                   tsw_spec_list **out_list, tsw_error *error) {
    *out_list = NULL;
    owned_list *owned = TSW_NEW(allocator, owned_list, 1);
    if (!owned) return tsw_no_memory(error);
    owned->region.allocator = tsw_allocator_keep(allocator);
    json_t *value = NULL;
    tsw_status status = tsw_mlgo_load(text, size, &value, error);
    if (status == TSW_OK) status = read_list(owned, value, error);
    json_decref(value);
    owned->list = (tsw_spec_list){owned->specs.items, owned->names.items, owned->specs.count};
    if (status == TSW_OK)
        *out_list = &owned->list;
    else
        tsw_spec_list_destroy(&owned->list);
    return status;
}

void tsw_spec_list_destroy(tsw_spec_list *list) {
    if (!list) return;
    owned_list *owned = (owned_list *)list;
    tsw_free(&owned->region.allocator, owned->specs.items);
    tsw_free(&owned->region.allocator, (void *)owned->names.items);
    tsw_region_release(&owned->region);
    tsw_free(&owned->region.allocator, owned);
}
