// Tensors by name, for binding.
//
// The map keeps a view of each tensor as it was when put: the bytes must outlive their use, and a
// tensor that is reshaped or reallocated must be put again. That is how a binding knows what has
// changed without looking at the rest.
#ifndef TENSTOW_MAP_H
#define TENSTOW_MAP_H

#include "tenstow/tensor.h"

TSW_BEGIN_DECLS

typedef struct tsw_map tsw_map;

TSW_API tsw_status tsw_map_create(const tsw_allocator *allocator, tsw_map **out_map,
                                  tsw_error *error);
TSW_API void tsw_map_destroy(tsw_map *map); // Accepts NULL.

// Adds or replaces the entry `name`, which is copied. A NULL `tensor` leaves the entry empty.
// `out_id`, which may be NULL, gets an id that counts from 0 and never changes.
TSW_API tsw_status tsw_map_put(tsw_map *map, const char *name, const tsw_tensor *tensor,
                               uint32_t *out_id, tsw_error *error);

// Replaces an entry with no look-up and no allocation. `id` must be in range.
TSW_API void tsw_map_set(tsw_map *map, uint32_t id, const tsw_tensor *tensor);

TSW_API uint32_t tsw_map_count(const tsw_map *map);
TSW_API uint32_t tsw_map_find(const tsw_map *map, const char *name); // Or TSW_NO_ID.
// Borrowed until the next put. NULL for an id out of range, TSW_NO_ID included.
TSW_API const tsw_tensor *tsw_map_get(const tsw_map *map, uint32_t id);

TSW_END_DECLS
#endif
