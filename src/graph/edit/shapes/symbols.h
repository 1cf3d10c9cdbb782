// Integer expressions over numbers that are not known yet, such as the extents of a graph's inputs.
//
// An expression is a sum of products of atoms, in one canonical form and stored once. So equal ids
// mean equal values. Different ids prove nothing. An atom is a variable, or a function that sums
// and products cannot express.
//
// No call fails. The result is SYM_UNKNOWN if an operand is, if it would be too large or overflow,
// or if memory ran out, which `failed` then tells. Each call takes bounded time.
#ifndef TENSTOW_GRAPH_EDIT_SHAPES_SYMBOLS_H
#define TENSTOW_GRAPH_EDIT_SHAPES_SYMBOLS_H

#include "base/alloc.h"

typedef uint32_t ir_sym;
enum { SYM_UNKNOWN, SYM_ZERO, SYM_ONE }; // Two unknowns need not be equal.

#define SYM_NO_VALUE INT64_MIN // Of an expression that cannot be evaluated.

// What an expression depends on: a bit for each kind of variable in it.
typedef uint8_t sym_marks;
enum {
    MARK_INPUT = 1 << 0, // An extent of an input, known before a run.
    MARK_DATA = 1 << 1,  // A number that only a run tells.
    MARK_CUT = 1 << 2,   // An extent that a proof wants to cut, such as the batch.
    MARK_INDEX = 1 << 3, // A position in a tensor.
};

typedef enum sym_function {
    SYM_VARIABLE,
    SYM_FLOOR,     // a / b, rounded down.
    SYM_QUOTIENT,  // a / b, rounded toward zero.
    SYM_MIN,       // The maximum is the negated minimum of the negated operands.
    SYM_BROADCAST, // b if a is 1, and otherwise a.
    SYM_HOLDS,     // 1 if a >= 0, and otherwise 0.
    // The rest give or take a real number, which is held as the bits of a float32.
    SYM_TO_REAL,
    SYM_TO_INTEGER,
    SYM_REAL_ADD,
    SYM_REAL_MUL,
    SYM_REAL_DIV,
    SYM_REAL_FLOOR,
    SYM_OPAQUE, // Some function of a and b, the same one everywhere.
} sym_function;

enum { SYM_MOST_FACTS = 6 };

// Set `allocator`, zero the rest, and call tsw_symbols_init.
typedef struct ir_symbols {
    tsw_allocator allocator;
    bool failed;
    // Expressions that the caller supposes not to be negative. They hold for what is built from
    // then on.
    ir_sym facts[SYM_MOST_FACTS];
    uint32_t fact_count;
    TSW_ARRAY(struct sym_entry) entries; // By id. Operands come before what is made of them.
    TSW_ARRAY(struct sym_term) terms;
    uint32_t *slots;
    size_t slot_count;
} ir_symbols;

void tsw_symbols_init(ir_symbols *symbols);
void tsw_symbols_release(ir_symbols *symbols);

ir_sym tsw_sym_number(ir_symbols *symbols, int64_t number);
// A new variable that lies in [least, most]. INT64_MIN and INT64_MAX mean no limit.
ir_sym tsw_sym_variable(ir_symbols *symbols, sym_marks marks, int64_t least, int64_t most);
ir_sym tsw_sym_add(ir_symbols *symbols, ir_sym a, ir_sym b);
ir_sym tsw_sym_sub(ir_symbols *symbols, ir_sym a, ir_sym b);
ir_sym tsw_sym_mul(ir_symbols *symbols, ir_sym a, ir_sym b);
// a * factor + addend.
ir_sym tsw_sym_affine(ir_symbols *symbols, ir_sym a, int64_t factor, int64_t addend);
// A function of one operand takes SYM_ZERO for `b`.
ir_sym tsw_sym_apply(ir_symbols *symbols, sym_function function, ir_sym a, ir_sym b);
ir_sym tsw_sym_max(ir_symbols *symbols, ir_sym a, ir_sym b);
// The expression that gives `a` when it is multiplied by `b`, if there is one.
ir_sym tsw_sym_divide(ir_symbols *symbols, ir_sym a, ir_sym b);

bool tsw_sym_is_number(const ir_symbols *symbols, ir_sym a, int64_t *out_number);
// Whether `a` is always one of two numbers.
bool tsw_sym_is_either(const ir_symbols *symbols, ir_sym a, int64_t *out_numbers);
sym_marks tsw_sym_marks(const ir_symbols *symbols, ir_sym a); // MARK_DATA for SYM_UNKNOWN.
// Whether a >= b is proved.
bool tsw_sym_at_least(ir_symbols *symbols, ir_sym a, ir_sym b);

// Takes it as true from now on that `a` is not negative, where that bounds a single atom.
void tsw_sym_narrow(ir_symbols *symbols, ir_sym a);

ir_sym tsw_sym_real(ir_symbols *symbols, float real);
bool tsw_sym_is_real(const ir_symbols *symbols, ir_sym a, float *out_real);

// A copy that can only be evaluated. False when out of memory.
bool tsw_symbols_copy(ir_symbols *out_copy, const ir_symbols *symbols);
// Fills in the items of `numbers`, one for each of `entries`, that are SYM_NO_VALUE and follow from
// the others. False if a variable is outside its limits.
bool tsw_symbols_evaluate(const ir_symbols *symbols, int64_t *numbers);

#endif
