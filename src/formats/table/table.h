// Questions about a table that its writers share.
#ifndef TENSTOW_FORMATS_TABLE_TABLE_H
#define TENSTOW_FORMATS_TABLE_TABLE_H

#include "base/names.h"
#include "tenstow/table.h"

// A buffer's entry in `offsets` or, if the table has none, its pin. May be TSW_NO_OFFSET.
uint64_t tsw_table_offset(const tsw_table *table, uint32_t index);

// Fails unless `offsets` has one for every buffer.
tsw_status tsw_table_check_placed(const tsw_table *table, tsw_error *error);

// Makes `*alignment` the least that satisfies `other` too. Zero means 1. A failure changes nothing.
tsw_status tsw_alignment_join(uint64_t *alignment, uint64_t other, tsw_error *error);

// A name for a buffer that is not among `taken`, to which it is added: `stem`, with a number after
// it if need be. It lies in `region`. NULL when out of memory.
const char *tsw_table_unique_name(const char *stem, uint32_t buffer, tsw_names *taken,
                                  tsw_region *region);

#endif
