// Shape expressions: text compiled to postfix code, evaluated in exact rationals.
#ifndef TENSTOW_REGISTRY_EXPRESSION_H
#define TENSTOW_REGISTRY_EXPRESSION_H

#include "base/alloc.h"
#include "tenstow/registry.h"

enum { TSW_EXPRESSION_MAX_DEPTH = 64 };

typedef enum tsw_opcode {
    TSW_CODE_NUMBER, // These two push a value.
    TSW_CODE_SYMBOL,
    TSW_CODE_SAME, // These replace the top one.
    TSW_CODE_NEGATE,
    TSW_CODE_ABS,
    TSW_CODE_FLOOR,
    TSW_CODE_CEIL,
    TSW_CODE_TRUNC,
    TSW_CODE_ROUND,
    TSW_CODE_ADD, // These replace the top two.
    TSW_CODE_SUBTRACT,
    TSW_CODE_MULTIPLY,
    TSW_CODE_DIVIDE,
    TSW_CODE_MODULO,
    TSW_CODE_POWER,
    TSW_CODE_MIN,
    TSW_CODE_MAX,
} tsw_opcode;

typedef struct tsw_instruction {
    int64_t operand; // A number, or a symbol's id.
    tsw_opcode opcode;
} tsw_instruction;

typedef TSW_ARRAY(tsw_instruction) tsw_code;

typedef struct tsw_expression {
    const tsw_instruction *code;
    size_t length;
} tsw_expression;

typedef struct tsw_range {
    int64_t min, max; // Inclusive.
} tsw_range;

// Gives the id of the symbol `name`, which has no NUL after it.
typedef tsw_status tsw_symbol_finder(void *context, const char *name, size_t length,
                                     uint32_t *out_id, tsw_error *error);

// Appends the code of `text`. A failure may leave part of it appended.
tsw_status tsw_expression_compile(const char *text, tsw_symbol_finder *find, void *context,
                                  const tsw_allocator *allocator, tsw_code *code, tsw_error *error);

// Fails if `value` is out of the symbol's range.
tsw_status tsw_symbol_check(const tsw_symbol *symbol, int64_t value, tsw_error *error);

// Fails if a symbol that it uses is unset or out of its range, or the result is not an extent.
tsw_status tsw_expression_evaluate(tsw_expression expression, const tsw_symbol *symbols,
                                   const int64_t *values, int64_t *out_extent, tsw_error *error);

// Bounds every extent that evaluation can give while each symbol i stays in [lows[i], highs[i]].
// Exact for sums, products, quotients and roundings that move one way with each symbol. `min` is
// above `max` when no extent can result.
tsw_range tsw_expression_bounds(tsw_expression expression, const int64_t *lows,
                                const int64_t *highs);

#endif
