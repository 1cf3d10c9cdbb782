// Runs the schedules, and enters the operators that come of them in the accounts.
#include <string.h>

#include "base/error.h"
#include "fit/tiler.h"
#include "fit/work.h"

enum {
    SPARE_INTEGERS = 1 << 16,
    // What a faster operator than SLICE takes more. It is worth that once it saves as large a
    // share of the model's work as these bytes are of its largest tensor.
    FASTER_SLICE_BYTES = 60,
};

tsw_chain tsw_chain_of(const tsw_tiler *t, uint32_t last) {
    const tsw_layer *layer = &t->net->layers[last];
    tsw_chain chain = {.layers = {last}, .length = 1, .groups = 1};
    if (!layer->chain_length || t->schedules[last].groups < 2) return chain;
    // Vector kernels take 16 or 8 channels at a time, and LiteRT rounds those left over
    // differently.
    chain.channels = (int32_t)layer->call.out.last;
    chain.groups = (uint32_t)TSW_MAX(TSW_MIN(t->schedules[last].groups, chain.channels / 8), 1);
    chain.unit = chain.channels / 16 < (int32_t)chain.groups ? 8 : 16;
    if (chain.groups == 1) return chain;
    chain.length = layer->chain_length;
    chain.widest = tsw_chain_group(&chain, chain.groups - 1).count;
    for (uint32_t i = chain.length; i--; last = i ? tsw_layer_before(t->net, last) : last)
        chain.layers[i] = last;
    return chain;
}

tsw_channels tsw_chain_group(const tsw_chain *chain, uint32_t group) {
    if (chain->groups == 1) return (tsw_channels){0};
    int64_t units = chain->channels / chain->unit;
    int32_t first = (int32_t)(units * group / chain->groups) * chain->unit;
    int32_t end = (int32_t)(units * (group + 1) / chain->groups) * chain->unit;
    return (tsw_channels){first, (group + 1 == chain->groups ? chain->channels : end) - first};
}

static bool touches_apart(const tsw_tiled_net *tiled, tsw_ids ids) {
    uint32_t count = tiled->net->model->graph.value_count;
    for (uint32_t i = 0; i < ids.count; i++)
        if (ids.ids[i] < count && tiled->net->values[ids.ids[i]].apart) return true;
    return false;
}

// Enters operation `id`, which is in place, in a ledger.
static void enter(tsw_tiled_net *tiled, uint32_t id, const tsw_op_cost *cost, tsw_ledger *ledger) {
    tsw_op *op = &tiled->ops[id];
    tsw_ledger_add(ledger, cost);
    tiled->mentions += op->inputs.count + op->outputs.count;
    for (uint32_t i = 0; i < cost->scratch_count; i++)
        tiled->notes[id].scratch_bytes += cost->scratch_bytes[i];
    if (op->kind && (touches_apart(tiled, op->inputs) || touches_apart(tiled, op->outputs)))
        op->kind = TSW_OP_OTHER;
}

static bool is_planned(const tsw_tiled_net *tiled, uint32_t id) {
    return tiled->value_bytes[id] || tiled->tiles[id].alias != TSW_NO_ID;
}

// A subgraph has a tensor of its own for each value that it mentions.
static void count_tensors(tsw_tiler *t, tsw_ids ids, uint32_t subgraph) {
    tsw_ledger *ledger = &t->tiled->ledger;
    uint8_t *seen = subgraph ? t->in_body : t->in_main, mark = (uint8_t)(subgraph + 1);
    for (uint32_t i = 0; i < ids.count; i++) {
        uint32_t id = ids.ids[i];
        if (id == TSW_NO_ID || seen[id] == mark) continue;
        seen[id] = mark;
        ledger->tensors += subgraph != 0;
        ledger->planned_tensors += is_planned(t->tiled, id);
    }
}

// New tensors of the main subgraph first take the numbers that fell out of use.
static uint32_t count_longer_list(const tsw_tiler *t) {
    const tsw_tflite *model = t->net->model;
    uint32_t spare = 0, added = 0;
    for (uint32_t id = 0; id < model->first_values[1]; id++)
        spare += !t->in_main[id] && tfl_is_replaceable(model, id);
    for (uint32_t id = model->graph.value_count; id < t->tiled->graph.value_count; id++)
        added += t->in_main[id];
    return added - TSW_MIN(spare, added);
}

static void account_for_loop(tsw_tiler *t, const tsw_loop *loop) {
    tsw_tiled_net *tiled = t->tiled;
    count_tensors(t, loop->starts, 0);
    count_tensors(t, loop->outputs, 0);
    tiled->ledger.subgraphs += 2;
    tiled->ledger.tensors += loop->carried.count + 2; // The condition's.
    tiled->ledger.planned_tensors += loop->carried.count + 1;
    // Espressif's TFLM is older than July 2026, and copies all that is carried onto itself.
    uint64_t copied = t->net->platform->kernels == TSW_KERNELS_ESP_NN ? 3 * loop->carried_bytes : 0;
    tiled->copied_bytes += copied;
    tiled->work += copied * TSW_BYTE_WORK;
}

static void account_for_node(tsw_tiler *t, const tsw_node *node, uint32_t id) {
    tsw_tiled_net *tiled = t->tiled;
    const tsw_op_account *account = &t->net->layers[node->layer].account;
    tsw_op_account own;
    if (!node->is_layer) {
        tsw_call call = tsw_call_of(tiled->values, &node->op, &node->detail);
        t->failed |= node->detail.table && !tsw_call_is_safe(&call);
        own = tsw_net_account(t->net, tiled->values, &node->op, &call);
        account = &own;
    }
    enter(tiled, id, &account->memory, &tiled->ledger);
    tiled->macs += account->macs * node->turns;
    tiled->work += account->work * node->turns;
    tiled->copied_bytes += account->copied_bytes * node->turns;
    if (!node->is_layer && node->detail.code == TFL_WHILE) {
        account_for_loop(t, &tiled->loops[node->detail.option]);
    } else if (node->subgraph % 2 == 0) {
        count_tensors(t, node->op.inputs, node->subgraph);
        count_tensors(t, node->op.outputs, node->subgraph);
    }
}

// The operations of the model's other subgraphs come first, and never change.
static void lay_out(tsw_tiler *t) {
    tsw_tiled_net *tiled = t->tiled;
    uint32_t id = t->subgraphs[0].first_op;
    tiled->mentions = t->mentions;
    tiled->ledger = t->ledger;
    tiled->macs = tiled->work = tiled->copied_bytes = 0;
    memset(t->in_main, 0, tiled->graph.value_count);
    memset(t->in_body, 0, tiled->graph.value_count);
    count_tensors(t, t->subgraphs[0].inputs, 0);
    count_tensors(t, t->subgraphs[0].outputs, 0);
    for (const tsw_node *at = t->nodes; at->next; id++) {
        at = &t->nodes[at->next];
        tiled->ops[id] = at->op;
        tiled->details[id] = at->detail;
        tiled->notes[id] = (tsw_tiled_op){.layer = at->layer, .subgraph = at->subgraph};
        account_for_node(t, at, id);
    }
    tiled->ledger.tensors += count_longer_list(t);
    t->failed |= tiled->ledger.tensors > TSW_MICRO_MAX_ITEMS;
    tiled->graph.op_count = id;
    t->subgraphs[0].op_count = id - t->subgraphs[0].first_op;
}

static void reset(tsw_tiler *t) {
    const tsw_net *net = t->net;
    tsw_tiled_net *tiled = t->tiled;
    t->node_count = t->piece_count = t->turns = 1;
    t->nodes[0].next = t->last_node = t->subgraph = tiled->loop_count = 0;
    t->id_count = t->integer_count = t->constant_count = 0;
    t->failed = false;
    memset(t->constants, 0, sizeof t->constants);
    tiled->constant_bytes = 0;
    tiled->graph.value_count = net->model->graph.value_count;
    for (uint32_t id = 0; id < tiled->graph.value_count; id++) {
        t->progress[id] = (tsw_layer_progress){.whole = net->values[id].producer == TSW_NO_ID};
        t->makers[id] = 0;
    }
    memset(t->chain_ends, 0xFF, net->layer_count * sizeof *t->chain_ends);
    for (uint32_t index = net->layer_count; index--;) {
        tsw_layer_schedule *ran = &tiled->ran[index];
        ran->pace = ran->cut_count = 0;
        if (t->chain_ends[index] != TSW_NO_ID) continue;
        ran->groups = 0;
        if (!t->schedules || !t->schedules[index].groups) continue;
        tsw_chain chain = tsw_chain_of(t, index);
        for (uint32_t i = 0; chain.groups > 1 && i < chain.length; i++) {
            tiled->ran[chain.layers[i]].groups = (uint8_t)chain.groups;
            if (chain.layers[i] != index) t->chain_ends[chain.layers[i]] = index;
        }
    }
}

bool tsw_tiled_net_build(tsw_tiled_net *tiled, const tsw_layer_schedule *schedules) {
    tsw_tiler *t = tiled->tiler;
    const tsw_net *net = tiled->net;
    t->schedules = schedules;
    reset(t);
    for (uint32_t index = 0; index < net->layer_count && !t->failed; index++) {
        const tsw_layer *layer = &net->layers[index];
        t->layer = index;
        if (layer->kind == TSW_LAYER_WHOLE) {
            for (uint32_t i = 0; i < layer->op.inputs.count; i++)
                tsw_unroll(t, layer->op.inputs.ids[i]);
            tsw_emit_whole(t);
        } else if (tsw_layer_tiles(layer) && !(tsw_tiler_flags(t) & TSW_LAZY) &&
                   t->chain_ends[index] == TSW_NO_ID) {
            uint32_t output = layer->op.outputs.ids[0];
            if (schedules[index].pace && !t->progress[output].newest)
                tsw_roll(t, index);
            else
                tsw_unroll(t, output);
        }
    }
    tsw_ids outputs = t->subgraphs[0].outputs;
    for (uint32_t i = 0; i < outputs.count && !t->failed; i++) tsw_unroll(t, outputs.ids[i]);
    if (!t->failed) lay_out(t);
    return !t->failed;
}

// SLICE's cost is judged against the fastest kernels, so that a model is not slow on any chip.
static uint64_t most_sliced(const tsw_net *net) {
    const tsw_platform *fastest;
    tsw_platform_find(0, TSW_TARGET_CORTEX_M55, &fastest, NULL);
    uint64_t work = 0, largest = 1, copied = 0;
    for (uint32_t i = 0; i < net->layer_count; i++) {
        const tsw_call *call = &net->layers[i].call;
        work += tsw_call_work(fastest->speeds, &net->layers[i].op, call, &copied);
        largest = TSW_MAX(largest, call->out.count * call->out.width);
    }
    return work / largest * FASTER_SLICE_BYTES / TSW_SLICE_WORK;
}

// Copies the model's values, and the operations of its other subgraphs.
static void copy_model(tsw_tiler *t) {
    tsw_tiled_net *tiled = t->tiled;
    const tsw_net *net = t->net;
    const tsw_graph *graph = &net->model->graph;
    for (uint32_t id = 0; id < graph->value_count; id++) {
        tiled->values[id] = graph->values[id];
        tiled->value_bytes[id] = net->values[id].bytes;
        tiled->origins[id] = (tfl_origin){.source = id};
        tiled->tiles[id] = (tsw_tile){.axis = net->values[id].axis, .alias = TSW_NO_ID};
        t->ledger.planned_tensors += id >= net->model->first_values[1] && net->values[id].bytes;
    }
    uint32_t others = graph->op_count - net->layer_count;
    for (uint32_t id = 0; id < others; id++) {
        const tsw_op *op = &graph->ops[net->layer_count + id];
        tiled->ops[id] = *op;
        tiled->details[id] = net->model->ops[net->layer_count + id];
        tiled->notes[id].layer = TSW_NO_ID;
        tsw_call call = tsw_call_of(graph->values, op, &tiled->details[id]);
        tsw_op_account account = tsw_net_account(net, graph->values, op, &call);
        enter(tiled, id, &account.memory, &t->ledger);
    }
    t->mentions = tiled->mentions;
    for (uint32_t id = 0; id < graph->subgraph_count; id++) {
        t->subgraphs[id] = graph->subgraphs[id];
        t->subgraphs[id].first_op = id ? graph->subgraphs[id].first_op - net->layer_count : others;
    }
}

// One more than `count`, for the item that stands in when there is no room.
#define TAKE(field, count)                                                                         \
    ((field) = tsw_region_alloc(region, (uint64_t)(count) + 1, sizeof *(field)))

tsw_status tsw_tiled_net_init(tsw_tiled_net *tiled, const tsw_net *net, uint32_t extra,
                              tsw_region *region, tsw_error *error) {
    const tsw_graph *graph = &net->model->graph;
    uint32_t ops = graph->op_count + extra, values = graph->value_count + 2 * extra;
    uint32_t layers = net->layer_count;
    *tiled = (tsw_tiled_net){.net = net};
    tsw_tiler *t = tiled->tiler = tsw_region_alloc(region, 1, sizeof *t);
    if (!t) return tsw_no_memory(error);
    *t = (tsw_tiler){.tiled = tiled,
                     .net = net,
                     .node_limit = layers + extra + 1,
                     .value_limit = values,
                     .id_limit = extra ? 8 * (layers + extra) : 0,
                     .integer_limit = extra ? SPARE_INTEGERS : 0,
                     .most_sliced = most_sliced(net),
                     .ledger = net->ledger};
    if (!TAKE(tiled->values, values) || !TAKE(tiled->value_bytes, values) ||
        !TAKE(tiled->origins, values) || !TAKE(tiled->tiles, values) || !TAKE(tiled->ops, ops) ||
        !TAKE(tiled->details, ops) || !TAKE(tiled->notes, ops) || !TAKE(tiled->ran, layers) ||
        !TAKE(t->nodes, ops + 1) || !TAKE(t->makers, values) || !TAKE(t->ids, t->id_limit) ||
        !TAKE(t->integers, t->integer_limit) || !TAKE(t->chain_ends, layers) ||
        !TAKE(t->progress, graph->value_count) || !TAKE(t->pieces, ops + 1) ||
        !TAKE(t->streams, layers) || !TAKE(t->subgraphs, graph->subgraph_count) ||
        !TAKE(t->in_main, values) || !TAKE(t->in_body, values))
        return tsw_no_memory(error);
    tiled->graph = (tsw_graph){.values = tiled->values,
                               .ops = tiled->ops,
                               .subgraphs = t->subgraphs,
                               .subgraph_count = graph->subgraph_count};
    copy_model(t);
    return TSW_OK;
}
