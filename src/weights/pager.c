#include "weights/pager.h"

#include "base/arith.h"
#include "base/error.h"
#include "memory/refusal.h"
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
                         .own = {TSW_LOCK_INIT, .round = 1},
                         .residency = &pager->own};
    TSW_TRY(tsw_rewrite_add_steps(ir, WORTH_A_STEP_BYTES, &pager->steps, error));
    uint64_t largest = 0;
    for (size_t i = 0; i < pager->steps.count; i++)
        largest = TSW_MAX(largest, pager->steps.items[i].bytes);
    if (largest > budget_bytes) {
        tsw_error_over_budget(error, "one operator's share of the weights", budget_bytes, largest);
        return TSW_FAIL_IN(error, TSW_ERR_NO_FIT, "the weight budget");
    }
    pager->step_rounds = TSW_NEW(&pager->allocator, uint64_t, pager->steps.count);
    return pager->step_rounds ? TSW_OK : tsw_no_memory(error);
}

void tsw_pager_release(tsw_pager *pager) {
    tsw_free(&pager->allocator, pager->steps.items);
    tsw_free(&pager->allocator, pager->step_rounds);
    *pager = (tsw_pager){0};
}

static void let_go(const tsw_pager *self) {
    enum { WORTH_A_WALK_ROWS = 16 };
    tsw_residency *residency = self->residency;
    const char *start = self->entry->data;
    tsw_tables_discard_others(self->tables, start, start + self->entry->header.packed_offset);
    if (residency->table_rows >= WORTH_A_WALK_ROWS) {
        tsw_tables_discard(self->tables);
        residency->table_rows = 0;
    }
    if (residency->packed) tsw_packed_discard(residency->packed);
    residency->packed = self->packed;
    residency->bytes = 0;
    residency->round++;
}

void tsw_pager_step(void *pager, int64_t index, const tsw_tensor *value) {
    tsw_pager *self = pager;
    if ((uint64_t)index >= self->steps.count) return;
    // Pages come in huge ones, which reach beyond a run of weights at both ends.
    uint64_t room = self->budget_bytes - TSW_MIN(self->budget_bytes / 4, 2 * TSW_HUGE_PAGE_BYTES);
    // How much of a table is read only the ids can tell, so it counts whole.
    const tsw_weight_step *step = &self->steps.items[index];
    uint64_t bytes = step->bytes + step->table_bytes;
    tsw_residency *residency = self->residency;
    tsw_lock_take(&residency->lock);
    if (self->step_rounds[index] != residency->round) {
        if (residency->bytes + bytes > room || residency->packed != self->packed) let_go(self);
        residency->bytes += bytes;
        self->step_rounds[index] = residency->round;
    }
    if (step->table_bytes)
        residency->table_rows += value ? tsw_tensor_element_count(value) : UINT32_MAX;
    tsw_lock_drop(&residency->lock);
}
