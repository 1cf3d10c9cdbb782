// Inside a builder. builder.c collects the operands, and storage.c gives them their bytes.
#ifndef TENSTOW_BUILDER_BUILDER_H
#define TENSTOW_BUILDER_BUILDER_H

#include "base/roots.h"
#include "builder/backend.h"
#include "builder/pool.h"
#include "tenstow/builder.h"

typedef struct tsw_operand {
    tsw_tensor tensor;
    uint8_t kind;         // A tsw_value_kind.
    uint8_t shape_layout; // The layout that its spec was written in.
    bool open;            // Its spec has TSW_ANY, so it never has a slot.
    bool dynamic;         // It is open, or has left its family.
    bool reshaped;        // Its shape has changed since it was registered.
    bool ready;           // It has storage.
    bool pooled;          // That storage is `block`.
    bool resident;        // That storage is an allocation of its own.
    uint32_t index;
    uint32_t symbolic;                // Its tensor in the registry, or TSW_NO_ID.
    uint32_t buffer;                  // In the arena's problem, or TSW_NO_ID.
    uint32_t first, last;             // The numbers of its notices, from 1.
    struct tsw_operand *next;         // In order of registration.
    struct tsw_operand *relative;     // A ring of its whole family.
    tsw_dynamic_block *block;         // The one that it has, or last had.
    uint64_t slot_offset, slot_bytes; // In the arena.
} tsw_operand;

struct tsw_builder {
    tsw_backend *backend;
    tsw_operand *operands, **end;
    TSW_ARRAY(tsw_root) roots; // One for each buffer.
    uint32_t notices;
    bool allocated;
    bool placed; // The slots are known: at once, or with symbols after the first resolve.
    tsw_symbolic *symbolic;
    tsw_region region;
    tsw_dynamic_pool pool;
    tsw_span arena;
    tsw_builder_options options;
    tsw_plan_options plan;
    tsw_allocator plan_allocator;
};

static inline tsw_operand *tsw_backend_operand(const tsw_backend *backend, uint32_t operand) {
    return (tsw_operand *)tsw_backend_get(backend, operand, TSW_BUILT);
}

// tsw_builder_register, for a spec that is in `layout` rather than the backend's.
tsw_status tsw_builder_add(tsw_builder *builder, uint32_t operand, const tsw_value *value,
                           tsw_layout layout, tsw_error *error);

// Whether some dimension is an expression and none is TSW_ANY.
bool tsw_spec_is_symbolic(const tsw_spec *spec);

// `operand 7 ("name") <why>`, or with a NULL `why`, those words before the message in `error`.
// Does nothing for TSW_OK.
tsw_status tsw_operand_fail(const tsw_operand *operand, tsw_status status, const char *why,
                            tsw_error *error);

// Fails, and says why, unless it has storage.
tsw_status tsw_operand_check(const tsw_builder *builder, const tsw_operand *operand,
                             tsw_error *error);
tsw_status tsw_operand_resize(tsw_builder *builder, tsw_operand *operand, const tsw_shape *shape,
                              tsw_error *error);
// Makes it dynamic if it shares storage, along with its relatives that are first used later.
void tsw_operand_leave_family(tsw_builder *builder, tsw_operand *operand);
// Returns an activation's block, and points it at its slot if it can lie there.
void tsw_operand_settle(tsw_builder *builder, tsw_operand *operand);
// Gives a variable, or a constant that must be copied, its own storage.
tsw_status tsw_operand_house(tsw_builder *builder, tsw_operand *operand, const tsw_shape *shape,
                             tsw_error *error);

#endif
