// Inside a map, for bindings.
#ifndef TENSTOW_REGISTRY_MAP_H
#define TENSTOW_REGISTRY_MAP_H

#include "base/names.h"
#include "tenstow/map.h"

struct tsw_map {
    tsw_names names;
    TSW_ARRAY(tsw_tensor) tensors;
    TSW_ARRAY(uint64_t) revisions; // The map's revision when each entry was last set.
    uint64_t revision;
};

#endif
