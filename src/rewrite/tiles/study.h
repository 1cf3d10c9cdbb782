// What tiling knows of a graph before it cuts anything. docs/tiling.md tells how the parts fit.
#ifndef TENSTOW_REWRITE_TILES_STUDY_H
#define TENSTOW_REWRITE_TILES_STUDY_H

#include "graph/edit/shapes/shapes.h"

#define TILE_MOST_BYTES ((uint64_t)1 << 44) // Sizes stop here, so that sums cannot overflow.

// How a value's elements lie in memory.
typedef enum tile_order {
    ORDER_PLAIN,
    ORDER_BLOCKED, // ONNX Runtime's NCHWc: [N, C, H, W] lies as [N, C / block, H, W * block].
    ORDER_OBSCURE, // Made from a blocked value in some other way. Only its first axis is sure.
} tile_order;

// Only a search changes it, and only in `shapes.symbols`, which nothing else reads.
typedef struct tile_study {
    tsw_allocator allocator;
    const tsw_ir *ir;
    ir_shapes shapes;
    ir_forecast forecast;
    uint8_t *orders;           // By value.
    TSW_ARRAY(ir_sym) unknown; // Extents that depend on the data. All others follow from them.
    uint32_t block;            // Channels in a block. With zero, no blocked value is cut in strips.
    const char *weights;       // What the offsets of external constants count from, or NULL.
    uint64_t most_weight_bytes; // That one region may read. Zero means any.
    uint32_t shares;            // The most parts that a kernel divides its work into.
} tile_study;

// Borrows `ir`, which is settled. Release the study even after a failure.
tsw_status tsw_study_init(tile_study *study, const tsw_ir *ir, uint32_t shares, uint32_t block,
                          tsw_error *error);
void tsw_study_release(tile_study *study);

// How many `numbers` an evaluation has.
static inline size_t tsw_study_numbers(const tile_study *study) {
    return study->forecast.symbols.entries.count;
}

// Fills in a guess for each of `numbers` that depends on the data.
void tsw_study_guess(const tile_study *study, const tsw_shape *inputs, int64_t *numbers);

static inline const ir_shape *tsw_study_shape(const tile_study *study, uint32_t value) {
    return tsw_shapes_of(&study->shapes, value);
}

uint64_t tsw_study_bytes(const tile_study *study, uint32_t value, const int64_t *numbers); // Or 0.

// A name by which the model's author would know a value. It lasts as long as the graph.
const char *tsw_study_label(const tile_study *study, uint32_t value);

bool tsw_study_is_scalar(const tile_study *study, uint32_t value); // It has one element.
// The bytes of a constant that no run can replace, which may be unaligned. Otherwise NULL.
const void *tsw_study_constant(const tile_study *study, uint32_t value);

bool tsw_study_is_output(const tile_study *study, uint32_t value); // Of the main graph.

// Whether `node` is a Shape whose result follows from the inputs' shapes, so that it needs nothing.
bool tsw_study_foretells(const tile_study *study, uint32_t node);

// The input of a convolution that it adds its result to, in place if it can. Or TSW_NO_ID.
enum { TILE_ADDEND = 3 };
static inline uint32_t tsw_study_addend(const tile_study *study, uint32_t node) {
    bool adds =
        tsw_ir_is(study->ir, node, OP_nchwc_Conv) || tsw_ir_is(study->ir, node, OP_ms_FusedConv);
    return adds ? tsw_ir_input(study->ir, node, TILE_ADDEND) : TSW_NO_ID;
}

// Steps through what a node of the main graph needs, its bodies' reads included. False at the end.
// `*out_value` may be TSW_NO_ID.
bool tsw_study_read(const tile_study *study, uint32_t node, uint32_t index, uint32_t *out_value);

// The node of the main graph that makes a use, or TSW_NO_ID for an output of the main graph.
uint32_t tsw_study_reader(const tile_study *study, const ir_use *use);

#endif
