#include "plan/sort.h"

#include <stdbool.h>
#include <string.h>

#include "base/arith.h"

enum { WIDEST_DIGIT = 8 };

// An insertion sort that gives up after a few moves for each entry. It finishes short lists and
// nearly sorted ones, such as the lifetimes of a recorded run.
static bool sort_nearly_sorted(tsw_keyed *entries, uint32_t count) {
    uint64_t moves = 0;
    for (uint32_t i = 1; i < count; i++) {
        tsw_keyed entry = entries[i];
        uint32_t at = i;
        for (; at && entries[at - 1].key > entry.key; at--) entries[at] = entries[at - 1];
        entries[at] = entry;
        moves += i - at;
        if (moves > 4 * (uint64_t)i + 128) return false;
    }
    return true;
}

void tsw_sort(tsw_keyed *entries, tsw_keyed *spare, uint32_t count) {
    if (sort_nearly_sorted(entries, count)) return;
    uint64_t varying = 0;
    for (uint32_t i = 1; i < count; i++) varying |= entries[i].key ^ entries[0].key;
    unsigned width = count < 128 ? WIDEST_DIGIT - 2 : WIDEST_DIGIT;
    uint32_t mask = (1u << width) - 1;
    tsw_keyed *from = entries, *to = spare;
    while (varying) {
        unsigned shift = (unsigned)__builtin_ctzll(varying);
        varying &= ~((uint64_t)mask << shift);
        uint32_t next[1 << WIDEST_DIGIT];
        memset(next, 0, sizeof *next << width);
        for (uint32_t i = 0; i < count; i++) next[from[i].key >> shift & mask]++;
        for (uint32_t digit = 0, total = 0; digit <= mask; digit++) {
            total += next[digit];
            next[digit] = total - next[digit];
        }
        for (uint32_t i = 0; i < count; i++) to[next[from[i].key >> shift & mask]++] = from[i];
        tsw_keyed *filled = to;
        to = from;
        from = filled;
    }
    if (from != entries) memcpy(entries, from, count * sizeof *entries);
}
