// The inside of an expression, for symbols.c and functions.c.
#ifndef TENSTOW_GRAPH_EDIT_SHAPES_TERMS_H
#define TENSTOW_GRAPH_EDIT_SHAPES_TERMS_H

#include "graph/edit/shapes/symbols.h"

enum { SYM_MOST_FACTORS = 6, SYM_MOST_TERMS = 24 };

typedef struct sym_term {
    int64_t coefficient;              // Not zero.
    ir_sym factors[SYM_MOST_FACTORS]; // Atoms, the latest first, and then zeros.
} sym_term;

// INT64_MIN and INT64_MAX mean no limit.
typedef struct sym_limits {
    int64_t least, most;
} sym_limits;

typedef struct sym_entry {
    uint32_t first_term; // An atom has one term, which is itself.
    uint8_t term_count;
    sym_marks marks;
    bool is_atom;
    uint8_t function; // This and the rest are an atom's.
    ir_sym a, b;
    sym_limits limits;
} sym_entry;

// An expression that is being worked on. Its terms are sorted, so the number comes first.
typedef struct sym_sum {
    sym_term terms[SYM_MOST_TERMS];
    uint32_t count;
    bool lost; // It is unknown.
} sym_sum;

static inline const sym_term *tsw_sym_terms(const ir_symbols *symbols, ir_sym a) {
    return symbols->terms.items + symbols->entries.items[a].first_term;
}

void tsw_sum_add_term(sym_sum *sum, sym_term term);
void tsw_sum_add(const ir_symbols *symbols, sym_sum *sum, ir_sym a, int64_t factor);
ir_sym tsw_sum_store(ir_symbols *symbols, const sym_sum *sum);
// With no attempt to simplify it.
ir_sym tsw_sym_atom(ir_symbols *symbols, sym_function function, ir_sym a, ir_sym b,
                    sym_limits limits);
// Unless `exactly`, it leaves out the terms that `b` does not divide.
ir_sym tsw_sym_long_divide(ir_symbols *symbols, ir_sym a, ir_sym b, bool exactly);
sym_limits tsw_sym_limits(const ir_symbols *symbols, ir_sym a);

#endif
