// Things that lie inside each other at known offsets: a union-find over an array of ids.
#ifndef TENSTOW_BASE_ROOTS_H
#define TENSTOW_BASE_ROOTS_H

#include <stdbool.h>
#include <stdint.h>

// What an entry lies inside, and where. Entry i starts as a root: {0, i}.
typedef struct tsw_root {
    uint64_t offset;
    uint32_t id;
} tsw_root;

// The outermost one that `id` lies inside, or itself. Leaves that in every entry on the way.
tsw_root tsw_root_find(tsw_root *roots, uint32_t id);
// Puts `inner` at `offset` in `outer`. False if it is no root, or would lie inside itself.
bool tsw_root_attach(tsw_root *roots, uint32_t inner, uint32_t outer, uint64_t offset);

#endif
