#include "formats/table/table.h"

#include <stdio.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/table/text.h"
#include "plan/misfit.h"

const char *tsw_table_name(const tsw_table *table, uint32_t index, tsw_label *spare) {
    const char *const *names = table->problem.names;
    return names && names[index] && names[index][0] ? names[index] : tsw_count_digits(index, spare);
}

const char *tsw_table_step_name(const tsw_table *table, int64_t step) {
    return table->steps && step >= 0 && step < table->step_count ? table->steps[step] : NULL;
}

uint64_t tsw_table_offset(const tsw_table *table, uint32_t index) {
    if (table->offsets) return table->offsets[index];
    const tsw_buffer *buffer = &table->problem.buffers[index];
    return buffer->placement == TSW_PLACE_PINNED ? buffer->offset : TSW_NO_OFFSET;
}

uint64_t tsw_table_arena_bytes(const tsw_table *table) {
    uint64_t arena = 0;
    for (uint32_t i = 0; i < table->problem.buffer_count; i++) {
        uint64_t offset = tsw_table_offset(table, i), end;
        if (offset == TSW_NO_OFFSET) continue;
        if (!TSW_ADD(offset, table->problem.buffers[i].size_bytes, &end)) return UINT64_MAX;
        arena = TSW_MAX(arena, end);
    }
    return arena;
}

tsw_status tsw_table_check_placed(const tsw_table *table, tsw_error *error) {
    for (uint32_t i = 0; i < table->problem.buffer_count; i++) {
        tsw_label spare;
        if (!table->offsets)
            return TSW_FAIL(error, TSW_ERR_NOT_FOUND,
                            "no buffer has an offset, so this is not a plan");
        if (table->offsets[i] == TSW_NO_OFFSET)
            return TSW_FAIL(error, TSW_ERR_NOT_FOUND, "buffer \"%.80s\" has no offset",
                            tsw_table_name(table, i, &spare));
    }
    return TSW_OK;
}

tsw_status tsw_alignment_join(uint64_t *alignment, uint64_t other, tsw_error *error) {
    if (other <= 1) return TSW_OK;
    uint64_t own = TSW_MAX(*alignment, 1);
    int64_t both;
    if (!TSW_MUL(own / tsw_gcd(own, other), other, &both))
        return TSW_FAIL(error, TSW_ERR_LIMIT, "no alignment below 2^63 satisfies both %s and %s",
                        TSW_COUNT(own), TSW_COUNT(other));
    *alignment = (uint64_t)both;
    return TSW_OK;
}

tsw_status tsw_table_verify(const tsw_table *table, uint64_t capacity_bytes, uint64_t alignment,
                            const tsw_allocator *allocator, uint64_t *out_arena_bytes,
                            tsw_error *error) {
    tsw_problem problem = table->problem;
    uint64_t arena;
    TSW_TRY(tsw_table_check_placed(table, error));
    TSW_TRY(tsw_alignment_join(&problem.alignment, alignment, error));
    if (out_arena_bytes) *out_arena_bytes = tsw_table_arena_bytes(table);
    TSW_TRY(tsw_problem_verify(&problem, table->offsets, capacity_bytes, allocator, &arena, error));
    if (!table->arena_bytes || arena <= table->arena_bytes) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_INVALID_PLAN, "arena_bytes is %s, but the buffers need %s",
                    TSW_COUNT(table->arena_bytes), TSW_COUNT(arena));
}

uint32_t tsw_table_alive(const tsw_table *table, int64_t step, tsw_holder *out_largest,
                         uint32_t most) {
    return tsw_problem_alive(&table->problem, step, out_largest, most);
}

const char *tsw_table_unique_name(const char *stem, uint32_t buffer, tsw_names *taken,
                                  tsw_region *region) {
    char text[300];
    size_t length = (size_t)snprintf(text, sizeof text, "%.255s", stem), kept = length;
    for (uint32_t n = buffer; !length || tsw_names_find(taken, text, length) != TSW_NO_ID; n++)
        length = kept + (size_t)snprintf(text + kept, sizeof text - kept, "#%" PRIu32, n);
    return tsw_names_intern(taken, text, length) == TSW_NO_ID
               ? NULL
               : tsw_region_text(region, text, length);
}
