// Gives a backend's tensors their memory: one planned arena, and a pool for the dynamic ones.
//
// Register each operand, give notice of first and last uses in execution order, then allocate.
// schedule.h does all that from a list of operations. Use a builder from one thread at a time.
#ifndef TENSTOW_BUILDER_H
#define TENSTOW_BUILDER_H

#include "tenstow/backend.h"
#include "tenstow/graph.h"
#include "tenstow/symbolic.h"

TSW_BEGIN_DECLS

// Zero means the default in every field.
typedef struct tsw_builder_options {
    uint32_t struct_size;
    // For shapes with expressions. It must outlive the builder, and not change meanwhile.
    const tsw_registry *registry;
    // The most that the arena may take. Without it, a symbolic arena covers the symbols' ranges.
    uint64_t capacity_bytes;
    const tsw_plan_options *plan; // Copied.
} tsw_builder_options;

typedef struct tsw_builder tsw_builder;

// Borrows `backend`, which can have one builder at a time. `options` may be NULL.
TSW_API tsw_status tsw_builder_create(tsw_backend *backend, const tsw_builder_options *options,
                                      tsw_builder **out_builder, tsw_error *error);
// Frees its tensors and takes them out of the backend. Accepts NULL.
TSW_API void tsw_builder_destroy(tsw_builder *builder);

// Makes a native tensor of the backend. Its name is copied, and may be NULL. By `value->kind`:
// - An activation gets a slot in the arena, unless its shape has TSW_ANY: then it is dynamic.
// - A constant points at `value->data`, which must outlive the builder. Data that is misaligned, or
//   that the backend's memory cannot stand for, is copied by tsw_builder_allocate.
// - A variable starts as zeros and keeps its contents from run to run.
// - An external tensor, or a constant without data, is the user's: see tsw_builder_bind.
// A spec with expressions must be that of a tensor in the registry: see tsw_registry_spec.
TSW_API tsw_status tsw_builder_register(tsw_builder *builder, uint32_t operand,
                                        const tsw_value *value, tsw_error *error);

// Notices, at most one of each for an operand. Claim an operation's outputs before releasing its
// inputs. A tensor with no last use stays to the end. They are ignored for all but this builder's
// activations.
TSW_API tsw_status tsw_builder_first_use(tsw_builder *builder, uint32_t operand, tsw_error *error);
TSW_API tsw_status tsw_builder_last_use(tsw_builder *builder, uint32_t operand, tsw_error *error);

// Puts `operand` at `offset_bytes` within `parent`: a reshape or an in-place result at 0 in its
// input, or a concatenation's input in its output. You vouch that they may overlap. Ignored unless
// both are this builder's activations and neither is dynamic, so the kernel of a reshape or a
// concatenation must copy whenever the bytes are not in place already.
TSW_API tsw_status tsw_builder_share(tsw_builder *builder, uint32_t operand, uint32_t parent,
                                     uint64_t offset_bytes, tsw_error *error);

// Plans and allocates the arena, variables and copied constants. After that, nothing can be added.
TSW_API tsw_status tsw_builder_allocate(tsw_builder *builder, tsw_error *error);

// Whether the backend has the operand at all: from this builder, as a migrant or otherwise.
TSW_API bool tsw_builder_is_registered(const tsw_builder *builder, uint32_t operand);

// One of the builder's own tensors, or NULL. The pointer lasts as long as the builder, so a kernel
// may keep it; the shape and storage behind it change with the calls below.
TSW_API const tsw_tensor *tsw_builder_find(const tsw_builder *builder, uint32_t operand);
// The same, but it fails, and says why, unless the tensor has storage now.
TSW_API tsw_status tsw_builder_tensor(const tsw_builder *builder, uint32_t operand,
                                      const tsw_tensor **out_tensor, tsw_error *error);

// Points an external tensor at the user's storage; NULL unbinds. The dtypes must be equal, and so
// must the shapes if it was registered with a fixed one. The storage is on the backend's memory, or
// if that is the CPU's on any host memory. It is never reallocated.
TSW_API tsw_status tsw_builder_bind(tsw_builder *builder, uint32_t operand, const tsw_tensor *user,
                                    tsw_error *error);

// Sets the shape, before the operation that writes the tensor. An activation that is dynamic or
// outgrows its slot takes storage from the pool, and its contents are lost. A variable keeps its
// bytes, with zeros after them. A tensor that shares storage and changes shape becomes dynamic, as
// do those in its family that are first used later: resize each of them before every write.
TSW_API tsw_status tsw_builder_resize(tsw_builder *builder, uint32_t operand, tsw_shape shape,
                                      tsw_error *error);
// Call after a tensor's last use in a run: what it took from the pool goes back. Ignores the rest.
TSW_API void tsw_builder_release(tsw_builder *builder, uint32_t operand);
// Frees the pool's idle blocks.
TSW_API void tsw_builder_trim(tsw_builder *builder);

// Gives every tensor its shape and place for these symbol values, before a run. Activations lose
// their contents. Only a variable that grows allocates. On failure no activation has changed.
TSW_API tsw_status tsw_builder_resolve(tsw_builder *builder, const int64_t *values,
                                       tsw_error *error);
// Borrowed. NULL until allocated, and if no activation has an expression.
TSW_API tsw_symbolic *tsw_builder_symbolic(const tsw_builder *builder);

TSW_API tsw_span tsw_builder_arena(const tsw_builder *builder);
// All that it holds outside the arena: the pool, variables and copied constants.
TSW_API uint64_t tsw_builder_pool_bytes(const tsw_builder *builder);

TSW_SIZED(tsw_builder_create, tsw_builder_options,
          (tsw_backend * backend, const tsw_builder_options *options, tsw_builder **out_builder,
           tsw_error *error),
          (backend, options, out_builder, error))
#define tsw_builder_create tsw_builder_create_sized

TSW_END_DECLS
#endif
