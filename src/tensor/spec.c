#include "tenstow/spec.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "tensor/dtype.h"

static int32_t dim_count(const tsw_spec *spec) { return TSW_MIN(spec->rank, TSW_MAX_RANK); }

tsw_spec tsw_spec_make(const char *name, tsw_dtype dtype, tsw_shape shape) {
    tsw_spec spec = {.name = name, .dtype = dtype};
    tsw_spec_set_shape(&spec, shape);
    return spec;
}

void tsw_spec_set_shape(tsw_spec *spec, tsw_shape shape) {
    spec->rank = shape.rank;
    for (int32_t i = 0; i < TSW_MAX_RANK; i++)
        spec->dims[i] = (tsw_dim){.extent = i < shape.rank ? shape.dims[i] : 0};
}

static tsw_status check_fields(const tsw_spec *spec, tsw_error *error) {
    TSW_TRY(tsw_dtype_check(spec->dtype, error));
    if (spec->io > TSW_INTERNAL)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "%" PRIu32 " is not a direction", spec->io);
    if (spec->layers && !strstr(spec->name, "%d"))
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "it has %" PRIu32 " layers but no %%d in its name",
                        spec->layers);
    if (spec->rank == TSW_ANY) return TSW_OK;
    // With its open dimensions at their least, the shape must still be one whose size fits.
    tsw_shape least = {.rank = spec->rank};
    for (int32_t i = 0; i < dim_count(spec); i++)
        if (!spec->dims[i].expression && spec->dims[i].extent != TSW_ANY)
            least.dims[i] = spec->dims[i].extent;
    uint64_t bytes;
    return tsw_shape_bytes(&least, spec->dtype, &bytes, error);
}

tsw_status tsw_spec_check(const tsw_spec *spec, tsw_error *error) {
    if (!spec->name) return TSW_FAIL(error, TSW_ERR_ARGUMENT, "a tensor has no name");
    tsw_status status = check_fields(spec, error);
    return status ? TSW_FAIL_IN(error, status, "tensor \"%s\"", spec->name) : TSW_OK;
}

static bool same_text(const char *a, const char *b) { return a && b ? !strcmp(a, b) : a == b; }

bool tsw_spec_equal(const tsw_spec *a, const tsw_spec *b) {
    if (!same_text(a->name, b->name) || a->port != b->port || a->dtype != b->dtype ||
        a->rank != b->rank || a->io != b->io || a->layers != b->layers)
        return false;
    for (int32_t i = 0; i < dim_count(a); i++) {
        if (!same_text(a->dims[i].expression, b->dims[i].expression)) return false;
        if (!a->dims[i].expression && a->dims[i].extent != b->dims[i].extent) return false;
    }
    return true;
}

tsw_status tsw_spec_shape(const tsw_spec *spec, tsw_shape *out_shape, tsw_error *error) {
    int64_t dims[TSW_MAX_RANK] = {0};
    bool fixed = spec->rank != TSW_ANY;
    for (int32_t i = 0; i < dim_count(spec); i++) {
        dims[i] = spec->dims[i].extent;
        fixed &= !spec->dims[i].expression && dims[i] != TSW_ANY;
    }
    if (!fixed)
        return TSW_FAIL(error, TSW_ERR_NOT_FOUND, "the shape %s of \"%s\" is not fixed",
                        tsw_spec_format_shape(spec).text, spec->name ? spec->name : "");
    return tsw_shape_init(out_shape, dims, (size_t)spec->rank, error);
}

tsw_status tsw_spec_element_count(const tsw_spec *spec, uint64_t *out_count, tsw_error *error) {
    tsw_shape shape;
    TSW_TRY(tsw_spec_shape(spec, &shape, error));
    return tsw_shape_volume(&shape, out_count, error);
}

tsw_status tsw_spec_bytes(const tsw_spec *spec, uint64_t *out_bytes, tsw_error *error) {
    tsw_shape shape;
    TSW_TRY(tsw_spec_shape(spec, &shape, error));
    return tsw_shape_bytes(&shape, spec->dtype, out_bytes, error);
}

typedef struct clone {
    tsw_spec spec;
    tsw_region strings;
} clone;

static bool own(clone *copy, const char **text) {
    if (!*text) return true;
    *text = tsw_region_text(&copy->strings, *text, strlen(*text));
    return *text != NULL;
}

tsw_status tsw_spec_clone(const tsw_spec *spec, const char *name, const tsw_allocator *allocator,
                          tsw_spec **out_spec, tsw_error *error) {
    *out_spec = NULL;
    clone *copy = TSW_NEW(allocator, clone, 1);
    if (!copy) return tsw_no_memory(error);
    *copy = (clone){.spec = *spec, .strings.allocator = tsw_allocator_keep(allocator)};
    if (name) copy->spec.name = name;
    bool owned = own(copy, &copy->spec.name);
    for (int32_t i = 0; owned && i < dim_count(spec); i++)
        owned = own(copy, &copy->spec.dims[i].expression);
    if (!owned) {
        tsw_spec_destroy(&copy->spec);
        return tsw_no_memory(error);
    }
    *out_spec = &copy->spec;
    return TSW_OK;
}

void tsw_spec_destroy(tsw_spec *spec) {
    if (!spec) return;
    clone *copy = (clone *)spec;
    tsw_region_release(&copy->strings);
    tsw_free(&copy->strings.allocator, copy);
}

tsw_shape_text tsw_spec_format_shape(const tsw_spec *spec) {
    if (spec->rank < 0) return (tsw_shape_text){"?"};
    tsw_shape_text out = {"["};
    size_t length = 1;
    for (int32_t i = 0; i < dim_count(spec); i++) {
        char number[24] = "?";
        const tsw_dim *dim = &spec->dims[i];
        if (dim->extent != TSW_ANY)
            (void)snprintf(number, sizeof number, "%lld", (long long)dim->extent);
        const char *text = dim->expression ? dim->expression : number;
        if (i) out.text[length++] = ',';
        size_t size = strlen(text);
        if (length + size + sizeof ",...]" > sizeof out.text) {
            memcpy(out.text + length, "...]", sizeof "...]");
            return out;
        }
        memcpy(out.text + length, text, size + 1);
        length += size;
    }
    out.text[length] = ']';
    return out;
}

const char *tsw_io_name(tsw_io io) {
    return io == TSW_INPUT ? "input" : io == TSW_OUTPUT ? "output" : "internal";
}
