#include "plan/packer.h"

bool tsw_packer_init(tsw_packer *packer, const tsw_packing *model, const tsw_allocator *allocator) {
    packer->order = TSW_NEW(allocator, tsw_keyed, 2 * model->item_count);
    packer->offsets = TSW_NEW(allocator, uint64_t, model->item_count);
    return tsw_space_init(&packer->space, model, allocator) && packer->order && packer->offsets;
}

void tsw_packer_release(tsw_packer *packer) {
    tsw_free(packer->space.allocator, packer->order);
    tsw_free(packer->space.allocator, packer->offsets);
    tsw_space_release(&packer->space);
}

void tsw_packer_sort(tsw_packer *packer, tsw_order order) {
    const tsw_packing *model = packer->space.model;
    for (uint32_t i = 0; i < model->item_count; i++) {
        const tsw_item *item = &model->items[i];
        uint64_t length = item->last - item->first + 1, key = 0;
        if (order == TSW_BY_SIZE || order == TSW_BY_SIZE_BACKWARDS) key = item->size;
        if (order == TSW_BY_AREA) key = tsw_log2(item->size) + tsw_log2(length);
        if (order == TSW_BY_LENGTH) key = length << 16 | tsw_log2(item->size);
        packer->order[order > TSW_BY_STEP ? model->item_count - 1 - i : i] = (tsw_keyed){~key, i};
    }
    tsw_sort(packer->order, packer->order + model->item_count, model->item_count);
}

tsw_outcome tsw_packer_run(tsw_packer *packer, const bool *fixed, uint64_t target,
                           tsw_meter *meter) {
    tsw_space *space = &packer->space;
    const tsw_packing *model = space->model;
    tsw_space_clear(space);
    packer->arena = 0;
    for (int pass = !fixed && !model->pinned; pass < 2; pass++) {
        for (uint32_t i = 0; i < model->item_count; i++) {
            uint32_t index = packer->order[i].index;
            const tsw_item *item = &model->items[index];
            uint64_t *offset = &packer->offsets[index];
            bool settled = !item->period || (fixed && fixed[index]);
            if (settled == pass) continue;
            if (!item->period) *offset = item->least;
            space->work = 0;
            if (!settled && !tsw_space_find(space, item, offset)) return TSW_OUT_OF_MEMORY;
            packer->arena = TSW_MAX(packer->arena, *offset + item->size);
            if (packer->arena > target) return TSW_EXHAUSTED;
            if (!tsw_space_take(space, item, *offset)) return TSW_OUT_OF_MEMORY;
            if (!tsw_meter_spend(meter, space->work)) return TSW_PAUSED;
        }
    }
    return TSW_FOUND;
}
