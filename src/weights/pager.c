#include "weights/pager.h"

#include "base/arith.h"
#include "base/error.h"
#include "system/pages.h"

tsw_status tsw_pager_init(tsw_pager *pager, tsw_ir *ir, const tsw_entry *entry,
                          const tsw_packed_blocks *packed, const tsw_tables *tables,
                          uint64_t budget_bytes, tsw_error *error) {
    enum { WORTH_A_STEP_BYTES = 16 << 10 };
    *pager = (tsw_pager){.allocator = ir->region.allocator,
                         .entry = entry,
                         .packed = packed,
                         .tables = tables,
                         .budget_bytes = budget_bytes,
                         .lock = TSW_LOCK_INIT,
                         .round = 1};
    TSW_TRY(tsw_rewrite_add_steps(ir, WORTH_A_STEP_BYTES, &pager->steps, error));
    uint64_t largest = 0;
    for (size_t i = 0; i < pager->steps.count; i++)
        largest = TSW_MAX(largest, pager->steps.items[i].bytes);
    if (largest > budget_bytes)
        return TSW_FAIL(error, TSW_ERR_NO_FIT,
                        "one operator's weights are above the weight budget of %s bytes; the "
                        "smallest that would do is %" PRIu64 " bytes (%s)",
                        TSW_COUNT(budget_bytes), largest, tsw_size_label(largest).text);
    pager->step_rounds = TSW_NEW(&pager->allocator, uint64_t, pager->steps.count);
    return pager->step_rounds ? TSW_OK : tsw_no_memory(error);
}

void tsw_pager_release(tsw_pager *pager) {
    tsw_free(&pager->allocator, pager->steps.items);
    tsw_free(&pager->allocator, pager->step_rounds);
    *pager = (tsw_pager){0};
}

void tsw_pager_step(void *pager, int64_t index, const tsw_tensor *value) {
    (void)value;
    tsw_pager *self = pager;
    if ((uint64_t)index >= self->steps.count) return;
    // Pages come in huge ones, which reach beyond a run of weights at both ends.
    uint64_t room = self->budget_bytes - TSW_MIN(self->budget_bytes / 4, 2 * TSW_HUGE_PAGE_BYTES);
    // How much of a table is read only the ids can tell, so it counts whole.
    const tsw_weight_step *step = &self->steps.items[index];
    uint64_t bytes = step->bytes + step->table_bytes;
    tsw_lock_take(&self->lock);
    if (self->step_rounds[index] != self->round) {
        if (self->resident_bytes + bytes > room) {
            const char *start = self->entry->data;
            tsw_tables_discard_others(self->tables, start,
                                      start + self->entry->header.packed_offset);
            if (self->read_table) tsw_tables_discard(self->tables);
            self->read_table = false;
            tsw_packed_discard(self->packed);
            self->resident_bytes = 0;
            self->round++;
        }
        self->resident_bytes += bytes;
        self->read_table |= step->table_bytes > 0;
        self->step_rounds[index] = self->round;
    }
    tsw_lock_drop(&self->lock);
}
