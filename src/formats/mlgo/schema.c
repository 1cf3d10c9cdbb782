#include "formats/mlgo/schema.h"

#include <string.h>

#include "base/arith.h"
#include "base/bytes.h"
#include "base/error.h"
#include "base/names.h"
#include "formats/mlgo/json.h"

static tsw_status add_bytes(const tsw_spec *spec, size_t *total, tsw_error *error) {
    uint64_t bytes;
    TSW_TRY(tsw_spec_bytes(spec, &bytes, error));
    if (bytes > TSW_MAX_RECORD_BYTES - *total)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "\"%s\" takes a record past the limit of %s bytes",
                        spec->name, TSW_COUNT(TSW_MAX_RECORD_BYTES));
    *total += (size_t)bytes;
    return TSW_OK;
}

static tsw_status lay_out(tsw_packed *packed, const tsw_spec *specs, size_t count,
                          tsw_region *region, tsw_error *error) {
    for (size_t i = 0; i < count; i++) TSW_TRY(add_bytes(&specs[i], &packed->bytes, error));
    packed->count = count;
    packed->tensors = tsw_region_alloc(region, count, sizeof *packed->tensors);
    packed->runs = tsw_region_alloc(region, count, sizeof *packed->runs);
    char *data = tsw_region_alloc(region, packed->bytes + count * sizeof(uint64_t), 1);
    if (!packed->tensors || !packed->runs || !data) return tsw_no_memory(error);
    size_t end = 0;
    for (size_t i = 0; i < count; i++) {
        size_t start = (size_t)tsw_round_up(end, tsw_dtype_bits(specs[i].dtype) / 8);
        if (i == 0 || start != end) packed->runs[packed->run_count++].to = data + start;
        tsw_shape shape;
        TSW_TRY(tsw_spec_shape(&specs[i], &shape, error));
        TSW_TRY(tsw_tensor_wrap(&packed->tensors[i], specs[i].name, specs[i].dtype, shape,
                                data + start, error));
        end = start + (size_t)tsw_tensor_bytes(&packed->tensors[i]);
        packed->runs[packed->run_count - 1].bytes += end - start;
    }
    return TSW_OK;
}

static tsw_status read_features(tsw_schema *schema, const json_t *list, tsw_names *seen,
                                tsw_error *error) {
    size_t count = json_array_size(list);
    if (!json_is_array(list))
        return TSW_FAIL(error, TSW_ERR_FORMAT, "\"features\" is missing or is not a list of specs");
    // A spec takes more than 32 bytes, so such a list would fail below, after costing memory.
    if (count > TSW_MAX_SPEC_TEXT_BYTES / 32)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "%s features are too many", TSW_COUNT(count));
    tsw_spec *specs = tsw_region_alloc(&schema->region, count, sizeof *specs);
    if (!specs) return tsw_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        tsw_status status =
            tsw_mlgo_spec(json_array_get(list, i), &schema->region, &specs[i], error);
        if (status != TSW_OK) return TSW_FAIL_IN(error, status, "feature %zu", i + 1);
        uint32_t id = tsw_names_intern(seen, specs[i].name, strlen(specs[i].name));
        if (id == TSW_NO_ID) return tsw_no_memory(error);
        if (id != i)
            return TSW_FAIL(error, TSW_ERR_FORMAT, "two features are named \"%s\"", specs[i].name);
    }
    schema->header.features = specs;
    schema->header.feature_count = count;
    return lay_out(&schema->features, specs, count, &schema->region, error);
}

static tsw_status read_output(const json_t *header, const char *key, tsw_region *region,
                              const tsw_spec **out_spec, tsw_error *error) {
    const json_t *value = json_object_get(header, key);
    if (!value) return TSW_OK;
    tsw_spec *spec = tsw_region_alloc(region, 1, sizeof *spec);
    if (!spec) return tsw_no_memory(error);
    size_t bytes = 0;
    tsw_status status = tsw_mlgo_spec(value, region, spec, error);
    if (status == TSW_OK) status = add_bytes(spec, &bytes, error);
    if (status != TSW_OK) return TSW_FAIL_IN(error, status, "%s", key);
    spec->io = TSW_OUTPUT;
    *out_spec = spec;
    return TSW_OK;
}

static tsw_status read_header(tsw_schema *schema, const json_t *value, tsw_error *error) {
    tsw_log_header *header = &schema->header;
    tsw_names seen = {.region.allocator = schema->region.allocator};
    tsw_status status = read_features(schema, json_object_get(value, "features"), &seen, error);
    tsw_names_release(&seen);
    TSW_TRY(status);
    TSW_TRY(read_output(value, "score", &schema->region, &header->score, error));
    TSW_TRY(read_output(value, "advice", &schema->region, &header->advice, error));
    return lay_out(&schema->score, header->score, header->score != NULL, &schema->region, error);
}

tsw_status tsw_schema_read(tsw_schema *schema, const char *line, size_t size, tsw_error *error) {
    tsw_schema_release(schema);
    json_t *value = NULL;
    tsw_status status = tsw_mlgo_load(line, size, &value, error);
    if (status == TSW_OK) status = read_header(schema, value, error);
    json_decref(value);
    if (status == TSW_OK) {
        schema->line = tsw_region_text(&schema->region, line, size);
        schema->line_size = size;
        if (schema->line) return TSW_OK;
        status = tsw_no_memory(error);
    }
    tsw_schema_release(schema);
    return TSW_FAIL_IN(error, status, "header");
}

bool tsw_schema_has_line(const tsw_schema *schema, const char *line, size_t size) {
    return schema->line && size == schema->line_size && memcmp(line, schema->line, size) == 0;
}

void tsw_schema_release(tsw_schema *schema) {
    tsw_region_release(&schema->region);
    *schema = (tsw_schema){.region = schema->region};
}

tsw_status tsw_packed_read(const tsw_packed *packed, const char *raw, tsw_error *error) {
    if (raw[packed->bytes] != '\n')
        return TSW_FAIL(error, TSW_ERR_FORMAT,
                        "no newline follows the %s bytes that the header declares",
                        TSW_COUNT(packed->bytes));
    for (size_t i = 0; i < packed->run_count; raw += packed->runs[i++].bytes)
        memcpy(packed->runs[i].to, raw, packed->runs[i].bytes);
    return TSW_OK;
}

tsw_status tsw_schema_write(const tsw_log_header *header, tsw_bytes *out, tsw_error *error) {
    const char *keys[] = {"score", "advice"};
    const tsw_spec *outputs[] = {header->score, header->advice};
    tsw_bytes_puts(out, "{\"features\":");
    tsw_spec_list features = {header->features, NULL, header->feature_count};
    TSW_TRY(tsw_spec_list_write_json(&features, out, error));
    for (size_t i = 0; i < TSW_LENGTH(keys); i++) {
        if (!outputs[i]) continue;
        tsw_bytes_printf(out, ",\"%s\":", keys[i]);
        TSW_TRY(tsw_spec_write_json(outputs[i], out, error));
    }
    tsw_bytes_puts(out, "}\n");
    return tsw_bytes_status(out, error);
}

tsw_status tsw_packed_write(const tsw_tensor *tensors, size_t count, tsw_bytes *out,
                            tsw_error *error) {
    for (size_t i = 0; i < count; i++) {
        const void *data = tsw_tensor_data(&tensors[i], tensors[i].dtype, error);
        if (!data) return TSW_ERR_MISMATCH;
        tsw_bytes_append(out, data, (size_t)tsw_tensor_bytes(&tensors[i]));
    }
    return TSW_OK;
}
