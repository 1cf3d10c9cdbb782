#include "fit/problem.h"

#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/table/table.h"

tsw_status tsw_net_problem_update(tsw_net_problem *posed, const tsw_tiled_net *tiled,
                                  tsw_error *error) {
    tsw_liveness_options options = {.sharing = TSW_SHARE_ALL | TSW_SHARE_IO | TSW_REUSE_INPUTS |
                                               TSW_REUSE_BODIES,
                                    .alignment = TFLM_ALIGNMENT,
                                    .size_multiple = TFLM_ALIGNMENT,
                                    .value_bytes = tiled->value_bytes,
                                    .allocator = posed->allocator};
    tsw_liveness_destroy(posed->liveness);
    TSW_TRY(tsw_liveness_create(&tiled->graph, &options, &posed->liveness, error));
    const tsw_problem *tensors = tsw_liveness_problem(posed->liveness);
    uint32_t count = tensors->buffer_count, steps = tsw_liveness_step_count(posed->liveness);
    if (!TSW_RESERVE(posed->allocator, posed->buffers, (size_t)count + steps + 1))
        return tsw_no_memory(error);
    tsw_buffer *buffers = memcpy(posed->buffers.items, tensors->buffers, count * sizeof *buffers);
    tsw_share_with_bodies(tiled, posed->liveness, buffers);
    for (uint32_t step = 0; step < steps; step++) {
        uint64_t bytes = tiled->notes[tsw_liveness_op_at(posed->liveness, step)].scratch_bytes;
        if (bytes)
            buffers[count++] = (tsw_buffer){.lower = step, .upper = step + 1, .size_bytes = bytes};
    }
    posed->problem =
        (tsw_problem){.buffers = buffers, .buffer_count = count, .alignment = TFLM_ALIGNMENT};

    return TSW_OK;
}

static uint64_t begin_of(const tsw_buffer *buffer) {
    return buffer->placement == TSW_PLACE_INSIDE ? buffer->offset : 0;
}

// Each byte of a family is held for one unbroken run of steps, because a member is born while the
// one that it shares with is alive.
static uint64_t add_family(tsw_net_problem *posed, uint32_t root) {
    uint64_t visits = 0;
    const tsw_buffer *buffers = posed->problem.buffers;
    for (uint64_t from = 0, to; from < buffers[root].size_bytes; from = to) {
        int64_t lower = INT64_MAX, upper = 0;
        to = buffers[root].size_bytes;
        for (uint32_t id = root; id != TSW_NO_ID; id = posed->links.items[id], visits++) {
            uint64_t begin = begin_of(&buffers[id]), end = begin + buffers[id].size_bytes;
            if (end <= from) continue;
            to = TSW_MIN(to, begin > from ? begin : end);
            if (begin > from) continue;
            lower = TSW_MIN(lower, buffers[id].lower);
            upper = TSW_MAX(upper, buffers[id].upper);
        }
        posed->loads.items[lower] += to - from;
        posed->loads.items[upper] -= to - from;
    }
    return visits;
}

tsw_status tsw_net_problem_measure(tsw_net_problem *posed, uint64_t *effort, tsw_error *error) {
    const tsw_buffer *buffers = posed->problem.buffers;
    uint32_t count = posed->problem.buffer_count;
    size_t steps = posed->loads.count = tsw_liveness_step_count(posed->liveness);
    if (!TSW_RESERVE(posed->allocator, posed->loads, steps + 2) ||
        !TSW_RESERVE(posed->allocator, posed->links, (size_t)count + 1))
        return tsw_no_memory(error);
    uint32_t *links = memset(posed->links.items, 0xFF, count * sizeof *links);
    uint64_t *loads = memset(posed->loads.items, 0, (steps + 2) * sizeof *loads);
    for (uint32_t id = 0; id < count; id++) {
        if (buffers[id].placement != TSW_PLACE_INSIDE) continue;
        links[id] = links[buffers[id].parent];
        links[buffers[id].parent] = id;
    }
    for (uint32_t id = 0; id < count; id++)
        if (buffers[id].placement != TSW_PLACE_INSIDE) *effort += add_family(posed, id) / 32;
    for (size_t step = 1; step < steps; step++) loads[step] += loads[step - 1];
    return TSW_OK;
}

void tsw_net_problem_release(tsw_net_problem *posed) {
    tsw_liveness_destroy(posed->liveness);
    tsw_free(posed->allocator, posed->buffers.items);
    tsw_free(posed->allocator, posed->loads.items);
    tsw_free(posed->allocator, posed->links.items);
}

static bool label(const tsw_value *value, uint32_t buffer, tsw_names *taken, tsw_region *region,
                  const char **out_name, const char **out_shape) {
    char text[300];
    *out_name = tsw_table_unique_name(value ? value->spec.name : "scratch", buffer, taken, region);
    if (!*out_name) return false;
    if (value)
        (void)snprintf(text, sizeof text, "%s %s", tsw_dtype_name(value->spec.dtype),
                       tsw_spec_format_shape(&value->spec).text);
    *out_shape = value ? tsw_region_text(region, text, strlen(text)) : "kernel scratch";
    return *out_shape != NULL;
}

tsw_status tsw_table_label(tsw_table *table, const tsw_graph *graph, const uint32_t *values,
                           tsw_region *region, tsw_error *error) {
    uint32_t count = table->problem.buffer_count;
    const char **names = (const char **)tsw_region_alloc(region, count, sizeof *names);
    const char **shapes = (const char **)tsw_region_alloc(region, count, sizeof *shapes);
    tsw_names taken = {.region.allocator = region->allocator};
    bool ok = names && shapes;
    for (uint32_t i = 0; ok && i < count; i++)
        ok = label(values[i] == TSW_NO_ID ? NULL : &graph->values[values[i]], i, &taken, region,
                   &names[i], &shapes[i]);
    tsw_names_release(&taken);
    table->problem.names = names;
    table->shapes = shapes;
    return ok ? TSW_OK : tsw_no_memory(error);
}

tsw_status tsw_net_problem_table(const tsw_net_problem *posed, const tsw_tiled_net *tiled,
                                 tsw_region *region, tsw_table *out_table, tsw_error *error) {
    uint32_t count = posed->problem.buffer_count;
    uint32_t step_count = tsw_liveness_step_count(posed->liveness);
    tsw_buffer *buffers = tsw_region_alloc(region, count, sizeof *buffers);
    uint32_t *values = tsw_region_alloc(region, count, sizeof *values);
    const char **steps = (const char **)tsw_region_alloc(region, step_count, sizeof *steps);
    if (!buffers || !values || !steps) return tsw_no_memory(error);
    for (uint32_t i = 0; i < count; i++) {
        buffers[i] = posed->problem.buffers[i];
        values[i] = i < tsw_liveness_problem(posed->liveness)->buffer_count
                        ? tsw_liveness_values(posed->liveness)[i]
                        : TSW_NO_ID;
    }
    for (uint32_t step = 0; step < step_count; step++)
        steps[step] = tiled->ops[tsw_liveness_op_at(posed->liveness, step)].type;
    *out_table = (tsw_table){.problem = posed->problem, .steps = steps, .step_count = step_count};
    out_table->problem.buffers = buffers;
    return tsw_table_label(out_table, &tiled->graph, values, region, error);
}
