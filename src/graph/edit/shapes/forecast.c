// Shapes for given inputs.
#include <string.h>

#include "base/error.h"
#include "graph/edit/shapes/shapes.h"
#include "graph/edit/shapes/terms.h"

tsw_status tsw_forecast_init(ir_forecast *forecast, const ir_shapes *shapes, tsw_error *error) {
    const tsw_allocator *allocator = &shapes->symbols.allocator;
    tsw_ids inputs = shapes->ir->view.subgraphs[0].inputs;
    *forecast = (ir_forecast){
        .inputs = TSW_NEW(allocator, ir_shape, inputs.count),
        .conditions = TSW_NEW(allocator, ir_condition, shapes->conditions.count),
        .input_count = inputs.count,
        .condition_count = (uint32_t)shapes->conditions.count,
    };
    if (!tsw_symbols_copy(&forecast->symbols, &shapes->symbols) || !forecast->inputs ||
        !forecast->conditions)
        return tsw_no_memory(error);
    for (uint32_t i = 0; i < inputs.count; i++) {
        forecast->inputs[i] = *tsw_shapes_of(shapes, inputs.ids[i]);
        forecast->inputs[i].contents = NULL;
        if (shapes->ir->value_details.items[inputs.ids[i]].tensor == TSW_NO_ID)
            forecast->inputs[i].content_count = 0;
    }
    for (uint32_t i = 0; i < forecast->condition_count; i++)
        forecast->conditions[i] = shapes->conditions.items[i];
    return TSW_OK;
}

void tsw_forecast_release(ir_forecast *forecast) {
    tsw_free(&forecast->symbols.allocator, forecast->inputs);
    tsw_free(&forecast->symbols.allocator, forecast->conditions);
    tsw_symbols_release(&forecast->symbols);
}

static const ir_condition *first_broken(const ir_forecast *forecast, const int64_t *numbers) {
    for (uint32_t i = 0; i < forecast->condition_count; i++)
        if (numbers[forecast->conditions[i].holds] < 0) return &forecast->conditions[i];
    return NULL;
}

bool tsw_forecast_evaluate(const ir_forecast *forecast, const tsw_shape *inputs, int64_t *numbers) {
    const ir_symbols *symbols = &forecast->symbols;
    for (size_t i = 0; i < symbols->entries.count; i++) numbers[i] = SYM_NO_VALUE;
    for (uint32_t i = 0; i < forecast->input_count; i++) {
        const ir_shape *input = &forecast->inputs[i];
        for (int32_t axis = 0; input->rank == inputs[i].rank && axis < input->rank; axis++)
            if (symbols->entries.items[input->dims[axis]].is_atom)
                numbers[input->dims[axis]] = inputs[i].dims[axis];
    }
    bool holds = tsw_symbols_evaluate(symbols, numbers);
    for (uint32_t i = 0; i < forecast->input_count; i++) {
        const ir_shape *input = &forecast->inputs[i];
        if (input->rank == TSW_ANY || inputs[i].rank == TSW_ANY) continue;
        holds &= input->rank == inputs[i].rank && !input->content_count;
        for (int32_t axis = 0; holds && axis < input->rank; axis++)
            holds = numbers[input->dims[axis]] == inputs[i].dims[axis];
    }
    return holds && !first_broken(forecast, numbers);
}

uint32_t tsw_forecast_culprit(const ir_forecast *forecast, const int64_t *numbers) {
    const ir_condition *broken = first_broken(forecast, numbers);
    return broken ? broken->node : TSW_NO_ID;
}

bool tsw_shape_evaluate(const ir_shape *shape, const int64_t *numbers, tsw_shape *out_shape,
                        uint64_t *out_bytes) {
    if (shape->rank == TSW_ANY) return false;
    *out_shape = (tsw_shape){.rank = shape->rank};
    for (int32_t axis = 0; axis < shape->rank; axis++)
        if ((out_shape->dims[axis] = numbers[shape->dims[axis]]) < 0) return false;
    return !tsw_shape_bytes(out_shape, shape->dtype, out_bytes, NULL);
}
