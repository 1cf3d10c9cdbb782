#include "base/roots.h"

tsw_root tsw_root_find(tsw_root *roots, uint32_t id) {
    tsw_root root = {0, id};
    for (; roots[root.id].id != root.id; root.id = roots[root.id].id)
        root.offset += roots[root.id].offset;
    for (tsw_root rest = root; id != root.id;) {
        tsw_root parent = roots[id];
        roots[id] = rest;
        rest.offset -= parent.offset;
        id = parent.id;
    }
    return root;
}

bool tsw_root_attach(tsw_root *roots, uint32_t inner, uint32_t outer, uint64_t offset) {
    tsw_root root = tsw_root_find(roots, outer);
    if (roots[inner].id != inner || root.id == inner) return false;
    roots[inner] = (tsw_root){root.offset + offset, root.id};
    return true;
}
