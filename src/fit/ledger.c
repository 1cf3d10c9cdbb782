// TFLM takes persistent memory from the end of its arena. The start holds first what each Prepare
// borrows, then the planner's own lists, and at last the planned part.
#include "fit/ledger.h"

enum { SPARE_SCRATCH_REQUESTS = 12, TWO_ALLOCATORS_BYTES = 64 };

// Full tensors for a list, each with a copy of its zero points.
static uint64_t full_tensor_bytes(const tsw_tflite *model, const tsw_record_sizes *sizes,
                                  tsw_ids ids) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < ids.count; i++) {
        if (ids.ids[i] == TSW_NO_ID) continue;
        uint64_t scales = model->tensors[ids.ids[i]].scale_count;
        bytes += sizes->full_tensor + (scales ? sizes->quantization + 4 * (scales - 1) : 0);
    }
    return bytes;
}

static uint64_t io_bytes(const tsw_tflite *model, const tsw_record_sizes *sizes, tsw_ids ids) {
    return tflm_aligned(sizes->pointer * (uint64_t)ids.count) +
           full_tensor_bytes(model, sizes, ids);
}

// Nothing is given back until Prepare ends, and most kernels fetch their tensors twice.
static uint64_t borrowed_bytes(const tsw_tflite *model, const tsw_record_sizes *sizes,
                               uint32_t id) {
    int32_t code = model->ops[id].code;
    bool once = code == TFL_FULLY_CONNECTED || code == TFL_UNIDIRECTIONAL_SEQUENCE_LSTM;
    return (once ? 1 : 2) * (full_tensor_bytes(model, sizes, model->graph.ops[id].inputs) +
                             full_tensor_bytes(model, sizes, model->graph.ops[id].outputs));
}

tsw_ledger tsw_ledger_open(const tsw_tflite *model, const tsw_platform *platform) {
    const tsw_graph *graph = &model->graph;
    const tsw_record_sizes *sizes = platform->sizes;
    tsw_ledger ledger = {
        .sizes = sizes,
        .io_bytes = io_bytes(model, sizes, graph->subgraphs[0].inputs) +
                    io_bytes(model, sizes, graph->subgraphs[0].outputs),
        .subgraphs = graph->subgraph_count,
        .tensors = graph->value_count,
    };
    for (uint32_t id = 0; id < graph->value_count; id++)
        if (graph->values[id].kind == TSW_VALUE_VARIABLE)
            ledger.model_bytes += tflm_aligned(model->tensors[id].bytes);
    for (uint32_t id = 0; id < graph->op_count; id++) {
        uint64_t borrowed = borrowed_bytes(model, sizes, id);
        ledger.borrowed_bytes = TSW_MAX(ledger.borrowed_bytes, borrowed);
        // A resource variable is counted once for each handle that reads it.
        uint32_t read = tfl_id(graph->ops[id].outputs, 0);
        if (model->ops[id].code == TFL_READ_VARIABLE && read != TSW_NO_ID)
            ledger.model_bytes += sizes->resource + tflm_aligned(model->tensors[read].bytes);
    }
    return ledger;
}

void tsw_ledger_add(tsw_ledger *ledger, const tsw_op_cost *cost) {
    ledger->model_bytes += cost->persistent_bytes;
    ledger->scratch_buffers += cost->scratch_count;
    ledger->guessed |= cost->guessed;
}

uint64_t tsw_ledger_persistent_bytes(const tsw_ledger *ledger) {
    const tsw_record_sizes *sizes = ledger->sizes;
    return tflm_aligned(sizes->interpreter + ledger->model_bytes + ledger->io_bytes +
                        sizes->subgraph * (uint64_t)ledger->subgraphs +
                        sizes->tensor * (uint64_t)ledger->tensors +
                        sizes->pointer * (uint64_t)ledger->scratch_buffers);
}

// What the start of the arena holds before the planned part.
static uint64_t temporary_bytes(const tsw_ledger *ledger) {
    const tsw_record_sizes *sizes = ledger->sizes;
    uint64_t scratch = ledger->scratch_buffers;
    uint64_t planning = tflm_aligned(sizes->pointer * (uint64_t)ledger->subgraphs) +
                        sizes->allocation_info * (scratch + ledger->tensors) +
                        tflm_aligned(sizes->planner_entry * (scratch + ledger->planned_tensors));
    return sizes->scratch_request * (scratch + SPARE_SCRATCH_REQUESTS) +
           TSW_MAX(planning, ledger->borrowed_bytes);
}

uint64_t tsw_ledger_arena_bytes(const tsw_ledger *ledger, uint64_t planned_bytes) {
    uint64_t temporary = temporary_bytes(ledger);
    return tsw_ledger_persistent_bytes(ledger) - ledger->io_bytes +
           TSW_MAX(planned_bytes + ledger->io_bytes, temporary);
}

// For an unaligned arena, and for structures that grow between versions or differ between builds.
static uint64_t margin_bytes(const tsw_ledger *ledger) {
    bool named_chip = ledger->sizes->pointer == 4;
    return tflm_aligned((named_chip && !ledger->guessed ? 384 : 1024) +
                        tsw_ledger_persistent_bytes(ledger) / 64);
}

uint64_t tsw_ledger_estimate_bytes(const tsw_ledger *ledger, uint64_t planned_bytes) {
    return tsw_ledger_arena_bytes(ledger, planned_bytes) + margin_bytes(ledger);
}

tsw_micro_arenas tsw_ledger_arenas(const tsw_ledger *ledger, uint64_t planned_bytes) {
    uint64_t temporary = tflm_aligned(temporary_bytes(ledger) + TWO_ALLOCATORS_BYTES);
    return (tsw_micro_arenas){.fast_bytes = TSW_MAX(planned_bytes, temporary),
                              .slow_bytes = tsw_ledger_persistent_bytes(ledger) +
                                            TWO_ALLOCATORS_BYTES + margin_bytes(ledger)};
}
