// The first row of the first matrix shows where the band ends above the diagonal, and its first
// column where it ends below. Every other element only has to agree.
#include "graph/edit/shapes/band.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

#define BAND_PREFIX "band"

band_scan tsw_band_scan_start(const tsw_spec *spec) {
    uint32_t bits = tsw_dtype_bits(spec->dtype);
    tsw_shape shape;
    if (!bits || bits % 8 || bits > 64 || tsw_spec_shape(spec, &shape, NULL)) return (band_scan){0};
    return (band_scan){true, .width = bits / 8,
                       .rows = shape.rank > 1 ? (uint64_t)shape.dims[shape.rank - 2] : 1,
                       .columns = shape.rank > 0 ? (uint64_t)shape.dims[shape.rank - 1] : 1};
}

static bool take(band_scan *scan, uint64_t element) {
    ir_band *band = &scan->band;
    uint64_t row = scan->row, column = scan->column;
    bool is_above = column > row;
    uint64_t *limit = is_above ? &band->above : &band->below;
    uint64_t distance = is_above ? column - row : row - column;
    if (!scan->matrix && !row && !column) band->inside = element;
    if (!scan->matrix && (!row || !column) && !*limit && element != band->inside) {
        if (!band->above && !band->below) band->outside = element;
        *limit = distance;
    }
    return element == (*limit && distance >= *limit ? band->outside : band->inside);
}

void tsw_band_scan_add(band_scan *scan, const void *bytes, size_t size) {
    const uint8_t *at = bytes, *end = at + size;
    for (; scan->holds && at < end; at += scan->width) {
        uint64_t element = 0;
        for (uint64_t i = 0; i < scan->width; i++) element |= (uint64_t)at[i] << i * 8;
        scan->holds = take(scan, element);
        if (++scan->column < scan->columns) continue;
        scan->column = 0;
        if (++scan->row < scan->rows) continue;
        scan->row = 0;
        scan->matrix++;
    }
}

band_location tsw_band_location(ir_band band) {
    band_location location;
    (void)snprintf(location.text, sizeof location.text,
                   BAND_PREFIX "/%" PRIx64 "/%" PRIx64 "/%" PRIx64 "/%" PRIx64, band.below,
                   band.above, band.inside, band.outside);
    return location;
}

static bool read_location(const char *location, ir_band *out_band) {
    uint64_t *fields[] = {&out_band->below, &out_band->above, &out_band->inside,
                          &out_band->outside};
    if (strncmp(location, BAND_PREFIX, strlen(BAND_PREFIX)) != 0) return false;
    char *at = (char *)location + strlen(BAND_PREFIX);
    for (size_t i = 0; i < TSW_LENGTH(fields); i++) {
        if (*at != '/') return false;
        *fields[i] = strtoull(at + 1, &at, 16);
    }
    return !*at && out_band->below <= INT64_MAX && out_band->above <= INT64_MAX;
}

bool tsw_ir_band(const tsw_ir *ir, uint32_t value, ir_band *out_band) {
    const ir_storage *stored = tsw_ir_external(ir, value);
    if (stored) return read_location(stored->location, out_band);
    const tsw_value *constant = &ir->values.items[value];
    if (!constant->data || !constant->data_bytes || ir->value_details.items[value].is_input)
        return false;
    band_scan scan = tsw_band_scan_start(&constant->spec);
    tsw_band_scan_add(&scan, constant->data, (size_t)constant->data_bytes);
    *out_band = scan.band;
    return scan.holds;
}
