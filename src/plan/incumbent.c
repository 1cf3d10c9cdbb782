#include "plan/incumbent.h"

#include <string.h>

void tsw_incumbent_offer(tsw_incumbent *incumbent, const tsw_packing *model,
                         const uint64_t *offsets) {
    uint64_t arena = model->bound;
    for (uint32_t i = 0; i < model->item_count; i++)
        arena = TSW_MAX(arena, offsets[i] + model->items[i].size);
    if (arena >= incumbent->arena) return;
    incumbent->arena = arena;
    memcpy(incumbent->offsets, offsets, model->item_count * sizeof *offsets);
}
