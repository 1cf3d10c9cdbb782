// How the axes of a product's operands line up with those of its output.
#include <string.h>

#include "graph/edit/shapes/node.h"

// For equations of one or two operands, with an arrow, and with no ellipsis or diagonal.
static bool einsum_axes(const shaped_node *n, product_axes *out) {
    const ir_attribute *equation = tsw_ir_attribute(n->ir, n->id, "equation");
    uint32_t operands = n->inputs.count, at = 0;
    if (!equation || equation->kind != IR_STRING || operands < 1 || operands > 2) return false;
    char labels[3][TSW_MAX_RANK + 1] = {{0}};
    for (uint32_t i = 0; i < equation->count; i++) {
        char c = ((const char *)equation->items)[i];
        size_t length = strlen(labels[at]);
        if (c == ' ' || c == '-') continue;
        if (c == ',' || c == '>') {
            if (++at > operands || (c == '>') != (at == operands)) return false;
        } else if (c < 'A' || length == TSW_MAX_RANK || strchr(labels[at], c)) {
            return false;
        } else {
            labels[at][length] = c;
        }
    }
    if (at != operands) return false;
    out->rank = (int32_t)strlen(labels[operands]);
    for (uint32_t i = 0; i < operands; i++) {
        if ((int64_t)strlen(labels[i]) != tsw_node_input(n, i)->rank) return false;
        for (int32_t axis = 0; axis < out->rank; axis++) {
            const char *found = strchr(labels[i], labels[operands][axis]);
            if (found) out->of[i][axis] = (int8_t)(found - labels[i]);
        }
    }
    return true;
}

// The operand's axes as the product sees them: the stack, the rows and the columns.
static void arrange(int32_t rank, bool transposed, bool rows_first, int8_t *out_axes) {
    for (int32_t i = 0; i < rank; i++) out_axes[i] = (int8_t)i;
    if (rank < 2) return;
    if (rows_first) {
        memmove(out_axes, out_axes + 1, (size_t)rank - 2);
        out_axes[rank - 2] = 0;
    }
    if (transposed) {
        out_axes[rank - 1] = out_axes[rank - 2];
        out_axes[rank - 2] = (int8_t)(rank - 1);
    }
}

bool tsw_node_product(const shaped_node *n, product_axes *out) {
    *out = (product_axes){.inner = {-1, -1}, .rows = -1, .columns = -1};
    memset(out->of, -1, sizeof out->of);
    if (n->op->rule == AXES_EINSUM) return einsum_axes(n, out);
    bool packed = n->op->code == OP_ms_MatMulNBits || n->op->code == OP_ms_MatMulBnb4;
    int32_t ranks[2] = {tsw_node_input(n, 0)->rank,
                        packed ? 2 : tsw_node_input(n, tsw_node_second(n))->rank};
    if (ranks[0] < 1 || ranks[1] < 1) return false;
    int8_t a[TSW_MAX_RANK], b[TSW_MAX_RANK];
    arrange(ranks[0], tsw_node_int(n, "transA", 0), tsw_node_int(n, "transBatchA", 0), a);
    arrange(ranks[1], tsw_node_int(n, "transB", 0), tsw_node_int(n, "transBatchB", 0), b);
    int32_t stack = TSW_MAX(TSW_MAX(ranks[0], ranks[1]) - 2, 0);
    for (int32_t back = 1; back <= stack; back++) {
        if (back <= ranks[0] - 2) out->of[0][stack - back] = a[ranks[0] - 2 - back];
        if (back <= ranks[1] - 2) out->of[1][stack - back] = b[ranks[1] - 2 - back];
    }
    out->rank = stack;
    out->inner[0] = a[ranks[0] - 1];
    if (ranks[0] > 1) out->of[0][out->rows = (int8_t)out->rank++] = a[ranks[0] - 2];
    if (ranks[1] > 1) out->columns = (int8_t)out->rank++;
    if (packed) return (out->packed_columns = tsw_node_int(n, "N", 0)) > 0;
    out->inner[1] = b[TSW_MAX(ranks[1] - 2, 0)];
    if (ranks[1] > 1) out->of[1][out->columns] = b[ranks[1] - 1];
    return true;
}
