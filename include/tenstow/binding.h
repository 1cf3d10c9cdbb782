// Binds a map's tensors to an engine in one call, with the shapes that a registry gives them.
#ifndef TENSTOW_BINDING_H
#define TENSTOW_BINDING_H

#include "tenstow/engine.h"
#include "tenstow/map.h"

TSW_BEGIN_DECLS

// Remembers what the engine was last told. Use it from one thread at a time.
typedef struct tsw_binding tsw_binding;

// Borrows all three, and uses the registry's allocator. Every input and output of the registry
// must be one of the engine's, and the registry must not grow afterwards. The map may.
TSW_API tsw_status tsw_binding_create(const tsw_registry *registry, const tsw_map *map,
                                      tsw_engine *engine, tsw_binding **out_binding,
                                      tsw_error *error);
// The same, told how long `engine->ops` is. The macro below passes that.
TSW_API tsw_status tsw_binding_create_sized(size_t ops_size, const tsw_registry *registry,
                                            const tsw_map *map, tsw_engine *engine,
                                            tsw_binding **out_binding, tsw_error *error);
#define tsw_binding_create(...) tsw_binding_create_sized(sizeof(tsw_engine_ops), __VA_ARGS__)
TSW_API void tsw_binding_destroy(tsw_binding *binding); // Accepts NULL.

// Checks symbols, dtype, shape, device, capacity and alignment for every tensor, and touches the
// engine only if all pass. Then it binds the registry's tensors with the shapes that `values` give
// them, and the engine's other tensors with their own. Where a dimension is TSW_ANY, and in every
// dimension that is not fixed if `values` is NULL, a tensor keeps its own extent.
//
// It never allocates, looks up names only when the map has gained some, and sends only what
// changed, followed by a commit. After any failure the next call sends everything.
TSW_API tsw_status tsw_binding_bind(tsw_binding *binding, const int64_t *values, tsw_error *error);

// Makes the next call send everything. Use it after anything else has set the engine's tensors.
TSW_API void tsw_binding_forget(tsw_binding *binding);

// A hash of every address and shape now bound, and of the engine's profile, for caches of captured
// graphs. Equal states have equal keys, however they were reached. Zero when nothing is bound.
TSW_API uint64_t tsw_binding_key(const tsw_binding *binding);

TSW_END_DECLS
#endif
