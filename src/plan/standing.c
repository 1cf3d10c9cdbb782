#include "plan/standing.h"

#include <string.h>

void tsw_standing_offer(tsw_standing *standing, const tsw_model *model, const uint64_t *offsets) {
    uint64_t arena = model->bound;
    for (uint32_t i = 0; i < model->item_count; i++)
        arena = TSW_MAX(arena, offsets[i] + model->items[i].size);
    if (arena >= standing->arena) return;
    standing->arena = arena;
    memcpy(standing->offsets, offsets, model->item_count * sizeof *offsets);
}
