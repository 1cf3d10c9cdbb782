// A tiled net as its file will have it: with names, and with each loop in subgraphs of its own.
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "fit/tiled.h"

static void format_name(const tsw_tiled_net *tiled, uint32_t id, char *name, size_t size) {
    const tsw_spec *spec = &tiled->values[id].spec;
    const tsw_tile *tile = &tiled->tiles[id];
    tfl_origin origin = tiled->origins[id];
    if (origin.source == TSW_NO_ID || origin.blank) {
        (void)snprintf(name, size, origin.blank ? "zeros" : "indices");
        return;
    }
    if (tiled->values[id].kind == TSW_VALUE_CONSTANT) {
        (void)snprintf(name, size, "t%" PRIu32 " from channel %" PRId32, origin.source,
                       origin.first_channel);
        return;
    }
    const tsw_spec *whole = &tiled->values[origin.source].spec;
    int64_t channels = spec->dims[3].extent;
    char group[48] = "";
    if (spec->rank == 4 && whole->rank == 4 && channels < whole->dims[3].extent)
        (void)snprintf(group, sizeof group, ",%" PRId32 ":%" PRId64, origin.first_channel,
                       origin.first_channel + channels);
    (void)snprintf(name, size,
                   tile->moves ? "t%" PRIu32 "[%+" PRId32 ":%+" PRId64 "%s]"
                               : "t%" PRIu32 "[%" PRId32 ":%" PRId64 "%s]",
                   origin.source, tile->first_row, tile->first_row + spec->dims[tile->axis].extent,
                   group);
}

static tsw_status name_values(tsw_tiled_net *tiled, tsw_region *region, tsw_error *error) {
    for (uint32_t id = tiled->net->model->graph.value_count; id < tiled->graph.value_count; id++) {
        char name[128];
        format_name(tiled, id, name, sizeof name);
        tiled->values[id].spec.name = tsw_region_text(region, name, strlen(name));
        if (!tiled->values[id].spec.name) return tsw_no_memory(error);
    }
    return TSW_OK;
}

tsw_status tsw_tiled_net_nest(tsw_tiled_net *tiled, tsw_region *region, tfl_edit *out_edit,
                              tsw_error *error) {
    TSW_TRY(name_values(tiled, region, error));
    const tsw_graph *flat = &tiled->graph;
    uint32_t old_count = flat->subgraph_count, added = 2 * tiled->loop_count;
    tsw_op *ops = tsw_region_alloc(region, flat->op_count, sizeof *ops);
    tfl_op *details = tsw_region_alloc(region, flat->op_count, sizeof *details);
    tsw_subgraph *subgraphs = tsw_region_alloc(region, old_count + added, sizeof *subgraphs);
    uint32_t *numbers = tsw_region_alloc(region, added, sizeof *numbers);
    uint32_t *tests = tsw_region_alloc(region, added, sizeof *tests);
    if (!ops || !details || !subgraphs || !numbers || !tests) return tsw_no_memory(error);
    uint32_t first = flat->subgraphs[0].first_op, count = first;
    memcpy(ops, flat->ops, first * sizeof *ops);
    memcpy(details, tiled->details, first * sizeof *details);
    memcpy(subgraphs, flat->subgraphs, old_count * sizeof *subgraphs);
    for (uint32_t i = 0; i <= added; i++) {
        tsw_subgraph *subgraph = &subgraphs[i ? old_count + i - 1 : 0];
        subgraph->first_op = count;
        for (uint32_t id = first; id < flat->op_count; id++) {
            if (tiled->notes[id].subgraph != i) continue;
            ops[count] = flat->ops[id];
            details[count++] = tiled->details[id];
        }
        subgraph->op_count = count - subgraph->first_op;
        if (!i) continue;
        const tsw_loop *loop = &tiled->loops[(i - 1) / 2];
        if (i % 2) { // The condition's lists were those for liveness.
            tests[i - 1] = loop->carried.ids[TSW_LOOP_COUNTER];
            tests[i] = ops[count - 1].inputs.ids[1];
            ops[count - 1].inputs.ids = &tests[i - 1];
            ops[count - 1].outputs.count = 1;
        }
        subgraph->inputs = loop->carried;
        subgraph->outputs = i % 2 ? (tsw_ids){&loop->goes_on, 1} : loop->results;
        numbers[i - 1] = old_count + i - 1;
    }
    for (uint32_t id = first; id < count; id++) {
        if (details[id].table || details[id].code != TFL_WHILE) continue;
        const tsw_loop *loop = &tiled->loops[details[id].option];
        ops[id].inputs = loop->starts;
        ops[id].outputs = loop->outputs;
        ops[id].subgraphs = (tsw_ids){&numbers[2 * details[id].option], 2};
    }
    *out_edit = (tfl_edit){.graph = *flat, .ops = details, .origins = tiled->origins};
    out_edit->graph.ops = ops;
    out_edit->graph.subgraphs = subgraphs;
    out_edit->graph.subgraph_count += added;
    return TSW_OK;
}
