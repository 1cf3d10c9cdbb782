// A constant that has one value on a band of diagonals and another elsewhere, as a stored causal or
// sliding mask has. Its elements have a formula, and a short text says all there is to know of it.
//
// The diagonals are those of the last two axes, and the band includes the main one. A constant with
// a single value is a band too.
#ifndef TENSTOW_GRAPH_EDIT_SHAPES_BAND_H
#define TENSTOW_GRAPH_EDIT_SHAPES_BAND_H

#include "graph/edit/ir.h"

typedef struct ir_band {
    // An element is inside if it lies fewer than `below` places under the main diagonal, and fewer
    // than `above` over it. Zero is no limit.
    uint64_t below, above;
    uint64_t inside, outside; // The bytes of an element.
} ir_band;

// Finds the band of a constant whose bytes come a part at a time.
typedef struct band_scan {
    bool holds; // Of what has come so far.
    ir_band band;
    uint64_t width, rows, columns;
    uint64_t matrix, row, column; // Of the next element.
} band_scan;

band_scan tsw_band_scan_start(const tsw_spec *spec);
// `size` is a whole number of elements.
void tsw_band_scan_add(band_scan *scan, const void *bytes, size_t size);

typedef struct band_location {
    char text[80];
} band_location;

// What stands for the band as the location of external data, in a graph that is only studied.
band_location tsw_band_location(ir_band band);

// The band of a constant, from its bytes or from such a location. False if it has none.
bool tsw_ir_band(const tsw_ir *ir, uint32_t value, ir_band *out_band);

#endif
