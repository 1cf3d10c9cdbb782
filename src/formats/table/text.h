// Numbers and names as text, for writers that emit millions of them.
#ifndef TENSTOW_FORMATS_TABLE_TEXT_H
#define TENSTOW_FORMATS_TABLE_TEXT_H

#include "base/bytes.h"
#include "tenstow/units.h"

// Each appends `before`, then the number.
void tsw_put_count(tsw_bytes *out, const char *before, uint64_t value);
void tsw_put_step(tsw_bytes *out, const char *before, int64_t value);

// The bytes in the UTF-8 character at `text`, or zero if there is none.
size_t tsw_utf8_length(const char *text);

// A JSON string that is also safe inside a <script>. A byte that is not UTF-8 is spelled "\xE9",
// so that names which differ still do.
void tsw_put_json_text(tsw_bytes *out, const char *before, const char *text);

// The digits of `value`, which are kept in `spare`.
const char *tsw_count_digits(uint64_t value, tsw_label *spare);

#endif
