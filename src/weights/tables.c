#include "weights/tables.h"

#include "base/arith.h"
#include "system/pages.h"

// Reading one byte maps all of the page cache's folio around it, which can be a huge page, but
// never beyond the edge of a mapping. Advice that differs from piece to piece puts edges there.
bool tsw_tables_add(tsw_tables *tables, const tsw_allocator *allocator, const void *table,
                    uint64_t bytes, bool finely) {
    enum { SMALLEST_PIECE = 64 << 10, WORTH_DIVIDING_BYTES = 4 << 20 };
    if (bytes < WORTH_DIVIDING_BYTES) return true;
    size_t piece = (size_t)tsw_round_up(bytes / (finely ? 2048 : 512), SMALLEST_PIECE);
    char *start = (char *)table + -(uintptr_t)table % SMALLEST_PIECE;
    size_t length = (size_t)(bytes - SMALLEST_PIECE) / piece * piece;
    tsw_pages_advise(start, length, TSW_PAGES_SPARSE);
    for (size_t at = 0; at < length; at += 2 * piece)
        tsw_pages_advise(start + at, piece, TSW_PAGES_SCATTERED);
    tsw_span added = {start, 0, length};
    if (!TSW_PUSH(allocator, *tables, added)) return false;
    size_t place = tables->count - 1;
    for (; place && (char *)tables->items[place - 1].handle > start; place--)
        tables->items[place] = tables->items[place - 1];
    tables->items[place] = added;
    return true;
}

void tsw_tables_discard(const tsw_tables *tables) {
    for (size_t i = 0; i < tables->count; i++)
        tsw_pages_discard(tables->items[i].handle, (size_t)tables->items[i].bytes);
}

void tsw_tables_discard_others(const tsw_tables *tables, const char *start, const char *end) {
    for (size_t i = 0; i < tables->count; i++) {
        const char *table = tables->items[i].handle;
        if (start < table) tsw_pages_discard(start, (size_t)(table - start));
        start = TSW_MAX(start, table + tables->items[i].bytes);
    }
    tsw_pages_discard(start, (size_t)(end - start));
}
