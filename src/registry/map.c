#include "registry/map.h"

#include <string.h>

#include "base/error.h"

tsw_status tsw_map_create(const tsw_allocator *allocator, tsw_map **out_map, tsw_error *error) {
    tsw_map *map = *out_map = TSW_NEW(allocator, tsw_map, 1);
    if (!map) return tsw_no_memory(error);
    map->names.region.allocator = tsw_allocator_keep(allocator);
    return TSW_OK;
}

void tsw_map_destroy(tsw_map *map) {
    if (!map) return;
    const tsw_allocator *allocator = &map->names.region.allocator;
    tsw_names_release(&map->names);
    tsw_free(allocator, map->tensors.items);
    tsw_free(allocator, map->revisions.items);
    tsw_free(allocator, map);
}

tsw_status tsw_map_put(tsw_map *map, const char *name, const tsw_tensor *tensor, uint32_t *out_id,
                       tsw_error *error) {
    if (!name) return TSW_FAIL(error, TSW_ERR_ARGUMENT, "a tensor has no name");
    tsw_tensor view = tensor ? *tensor : (tsw_tensor){0}; // `tensor` may be an entry, and move.
    uint32_t id = tsw_map_find(map, name);
    if (id == TSW_NO_ID) {
        const tsw_allocator *allocator = &map->names.region.allocator;
        size_t count = map->tensors.count + 1;
        if (TSW_RESERVE(allocator, map->tensors, count) &&
            TSW_RESERVE(allocator, map->revisions, count))
            id = tsw_names_intern(&map->names, name, strlen(name));
        if (id == TSW_NO_ID) return tsw_no_memory(error);
        map->tensors.count = map->revisions.count = count;
    }
    tsw_map_set(map, id, &view);
    if (out_id) *out_id = id;
    return TSW_OK;
}

void tsw_map_set(tsw_map *map, uint32_t id, const tsw_tensor *tensor) {
    tsw_tensor *entry = &map->tensors.items[id];
    *entry = tensor ? *tensor : (tsw_tensor){0};
    entry->owned = false;
    entry->name = map->names.texts.items[id];
    map->revisions.items[id] = ++map->revision;
}

uint32_t tsw_map_count(const tsw_map *map) { return (uint32_t)map->tensors.count; }

uint32_t tsw_map_find(const tsw_map *map, const char *name) {
    return tsw_names_find(&map->names, name, strlen(name));
}

const tsw_tensor *tsw_map_get(const tsw_map *map, uint32_t id) {
    return id < map->tensors.count ? &map->tensors.items[id] : NULL;
}
