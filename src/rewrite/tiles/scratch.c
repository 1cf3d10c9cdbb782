#include "rewrite/tiles/scratch.h"

#include "base/arith.h"
#include "graph/edit/axes/axes.h"

typedef struct sized_tensor {
    tsw_dtype dtype;
    tsw_shape shape;
    double bytes; // Zero if it is empty or not known, and its shape is then all zero.
} sized_tensor;

typedef struct sized_node {
    const tsw_ir *ir;
    uint32_t id;
    sized_tensor x, second, y;
} sized_node;

static sized_tensor measure(const tile_study *study, uint32_t value, const int64_t *numbers) {
    const ir_shape *shape = tsw_study_shape(study, value);
    sized_tensor tensor = {shape->dtype, .bytes = (double)tsw_study_bytes(study, value, numbers)};
    uint64_t bytes;
    if (tensor.bytes > 0) tsw_shape_evaluate(shape, numbers, &tensor.shape, &bytes);
    return tensor;
}

static double product(const sized_tensor *tensor, int32_t first) {
    double count = 1;
    for (int32_t axis = first; axis < tensor->shape.rank; axis++)
        count *= (double)tensor->shape.dims[axis];
    return count;
}

static double of_attention(const sized_node *n) {
    const tsw_shape *y = &n->y.shape;
    const tsw_shape *keys =
        tsw_ir_has(n->ir, n->id, TRAIT_PROJECTS) ? &n->x.shape : &n->second.shape;
    if (y->rank < 3 || keys->rank < 3 || tsw_attends_in_blocks(n->ir, n->id)) return 0;
    int64_t heads = tsw_ir_attribute_int(n->ir, n->id, "num_heads",
                                         tsw_ir_attribute_int(n->ir, n->id, "q_num_heads", 1));
    double scores = n->y.bytes / (double)y->dims[y->rank - 1] * (double)keys->dims[keys->rank - 2] *
                    (double)(y->rank == 3 ? TSW_MAX(heads, 1) : 1);
    return tsw_ir_has(n->ir, n->id, TRAIT_PROJECTS) ? scores + 3 * n->y.bytes : scores;
}

// For one image. Weights that are signed are nearly always symmetric, and their kernels take a
// pointer for each tap of each pixel. The others unfold the input, and sum into 32 bits.
static double of_integer_convolution(const sized_node *n) {
    const sized_tensor *filter = &n->second;
    double taps = product(filter, 2), outputs = product(&n->y, 1);
    double pixels = outputs / (double)filter->shape.dims[0];
    bool unfolds = taps > 1 || product(&n->x, 1) / (double)filter->shape.dims[1] > pixels;
    double unfolded = unfolds ? pixels * product(filter, 1) : 0;
    double pointers = unfolds ? pixels * taps * sizeof(void *) : 0;
    if (tsw_ir_is(n->ir, n->id, OP_ConvInteger)) return unfolded;
    if (filter->dtype == TSW_I8) return pointers;
    return (filter->shape.dims[1] == 1 ? pointers : unfolded) + outputs * sizeof(int32_t);
}

// `*out_by_image` says that it is for one image at a time.
static double of_whole(const sized_node *n, bool *out_by_image) {
    enum { QUANTIZES_ROWS = 4 };
    const ir_operator *op = tsw_ir_operator(n->ir, n->id);
    if (op->rule == AXES_ATTENTION) return of_attention(n);
    // These first add their bias.
    if (op->code == OP_ms_BiasGelu || op->code == OP_ms_FastGelu)
        return n->second.bytes > 0 ? n->y.bytes : 0;
    // A byte for each element of the input, and two floats for each block of them.
    if (op->code == OP_ms_MatMulNBits)
        return tsw_ir_attribute_int(n->ir, n->id, "accuracy_level", 0) == QUANTIZES_ROWS
                   ? product(&n->x, 0) * 1.25
                   : 0;
    *out_by_image = true;
    if (n->x.shape.rank < 3 || n->second.shape.rank < 3) return 0;
    // This first multiplies each input pixel by the whole of a group's filter.
    if (op->code == OP_ConvTranspose)
        return n->x.bytes / product(&n->x, 0) * product(&n->x, 2) * product(&n->second, 1);
    return op->rule == AXES_CONV && tsw_dtype_kind(n->x.dtype) != TSW_KIND_FLOAT
               ? of_integer_convolution(n)
               : 0;
}

uint64_t tsw_scratch_bytes(const tile_study *study, uint32_t node, const int64_t *numbers,
                           uint64_t bytes) {
    const tsw_ir *ir = study->ir;
    const ir_operator *op = tsw_ir_operator(ir, node);
    if (!(op->traits & TRAIT_SCRATCH) || !ir->ops.items[node].outputs.count) return 0;
    sized_node n = {ir, node, measure(study, tsw_ir_input(ir, node, 0), numbers),
                    measure(study, tsw_ir_input(ir, node, TSW_MAX(op->second, 1)), numbers),
                    measure(study, ir->ops.items[node].outputs.ids[0], numbers)};
    if (n.x.bytes <= 0 || n.y.bytes <= 0) return 0;
    bool by_image = false;
    double all = of_whole(&n, &by_image);
    double part = (double)bytes / n.y.bytes * (by_image ? (double)n.y.shape.dims[0] : 1);
    return (uint64_t)TSW_MIN(all * TSW_MIN(part, 1), (double)TILE_MOST_BYTES);
}
