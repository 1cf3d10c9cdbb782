// A set of strings, numbered from 0 in the order they were added.
#ifndef TENSTOW_BASE_NAMES_H
#define TENSTOW_BASE_NAMES_H

#include "base/alloc.h"

// Set `region.allocator`; zero the rest. The strings never move.
typedef struct tsw_names {
    tsw_region region;
    TSW_ARRAY(const char *) texts;
    struct tsw_name_slot *slots;
    size_t slot_count;
} tsw_names;

uint64_t tsw_hash(const char *text, size_t length);

// Whether `text` is `word` in any ASCII letter case. `word` is in lower case.
bool tsw_text_is(const char *text, size_t length, const char *word);

// Texts come with a length and need no NUL after them. To be truncated, none may hold one.
uint32_t tsw_names_find(const tsw_names *names, const char *text, size_t length);
// The id of `text`, which is added if it is new. TSW_NO_ID when out of memory.
uint32_t tsw_names_intern(tsw_names *names, const char *text, size_t length);
// Forgets all but the first `count`.
void tsw_names_truncate(tsw_names *names, size_t count);
void tsw_names_release(tsw_names *names);

#endif
