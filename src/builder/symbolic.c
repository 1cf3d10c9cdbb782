#include "builder/symbolic.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "registry/registry.h"

uint64_t tsw_symbolic_stack(tsw_symbolic *plan) {
    uint64_t *restrict offsets = plan->offsets, *restrict floors = plan->floors;
    uint64_t *restrict ends = plan->ends;
    const uint64_t *bytes = plan->bytes, *inner_offsets = plan->inner_offsets;
    uint64_t mask = plan->alignment_mask, arena = 0;
    memset(floors, 0, plan->count * sizeof *floors);
    for (const tsw_rung *rung = plan->rungs, *top = rung + plan->count; rung < top; rung++) {
        uint32_t root = rung->root;
        uint64_t offset, end;
        if (root == rung->buffer) {
            offset = (TSW_MAX(floors[root], ends[rung->below]) + mask) & ~mask;
            ends[root] = end = offset + bytes[rung->size];
        } else {
            offset = offsets[root] + inner_offsets[rung->buffer];
            end = offset + bytes[rung->size];
            ends[root] = TSW_MAX(ends[root], end);
        }
        if ((offset | end) > INT64_MAX) return INT64_MAX;
        offsets[rung->buffer] = offset;
        floors[rung->above] = TSW_MAX(floors[rung->above], end);
        arena = TSW_MAX(arena, end);
    }
    return arena;
}

void tsw_symbolic_bound_sizes(tsw_symbolic *plan, bool most) {
    for (uint32_t i = 0; i < plan->group_count; i++) {
        uint64_t bounds[2];
        tsw_registry_bound_bytes(plan->registry, plan->groups[i].tensor, plan->lows, plan->highs,
                                 &bounds[0], &bounds[1]);
        plan->bytes[i] = bounds[most];
    }
}

tsw_status tsw_symbolic_resolve(tsw_symbolic *plan, const int64_t *values,
                                uint64_t *out_arena_bytes, tsw_error *error) {
    for (uint32_t i = 0; i < plan->group_count; i++) {
        tsw_size_group *group = &plan->groups[i];
        TSW_TRY(tsw_registry_resolve(plan->registry, group->tensor, values, &group->shape, error));
        TSW_TRY(tsw_shape_bytes(&group->shape, group->dtype, &plan->bytes[i], error));
    }
    *out_arena_bytes = tsw_symbolic_stack(plan);
    if (*out_arena_bytes < INT64_MAX) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_LIMIT, "the arena would take 2^63 bytes or more");
}

const uint64_t *tsw_symbolic_offsets(const tsw_symbolic *plan) { return plan->offsets; }

const tsw_shape *tsw_symbolic_shape(const tsw_symbolic *plan, uint32_t buffer) {
    uint32_t size = plan->sizes[buffer];
    return size < plan->group_count ? &plan->groups[size].shape : NULL;
}

void tsw_symbolic_destroy(tsw_symbolic *plan) {
    if (!plan) return;
    tsw_region_release(&plan->region);
    tsw_free(&plan->region.allocator, plan);
}
