// Embedding tables: large weights in an entry, of which a run reads a few rows.
#ifndef TENSTOW_WEIGHTS_TABLES_H
#define TENSTOW_WEIGHTS_TABLES_H

#include "base/alloc.h"
#include "tenstow/memory.h"

typedef TSW_ARRAY(tsw_span) tsw_tables;

// Keeps a read of one row from making its neighbours resident, and lists the table unless it is too
// small to matter. `finely` spends more mappings on that. False when out of memory.
bool tsw_tables_add(tsw_tables *tables, const tsw_allocator *allocator, const void *table,
                    uint64_t bytes, bool finely);
// Lets go of the rows that have been read, from any thread, so that many runs do not add them up.
void tsw_tables_discard(const tsw_tables *tables);
// Lets go of the rest of the range that they lie in. A table is many mappings, and so takes far
// longer.
void tsw_tables_discard_others(const tsw_tables *tables, const char *start, const char *end);

#endif
