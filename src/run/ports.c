// A context's inputs and outputs as its caller sees them, and who keeps their bytes alive.
#include <assert.h>

#include "base/error.h"
#include "memory/buffer.h"
#include "run/context.h"

tsw_status tsw_context_allocate(tsw_context *context, tsw_tensor *tensor, tsw_dtype dtype,
                                tsw_shape shape, tsw_error *error) {
    // A tensor without bytes holds no block, and so nothing that keeps the pool alive.
    uint64_t count;
    TSW_TRY(tsw_shape_volume(&shape, &count, error));
    const tsw_memory *memory = count ? tsw_pool_memory(tsw_arena_pool(context->arena)) : NULL;
    return tsw_tensor_allocate(tensor, NULL, dtype, shape, memory, error);
}

tsw_status tsw_context_own(tsw_context *context, const tsw_tensor *view, tsw_tensor *out_owner,
                           tsw_error *error) {
    void *block = tsw_pool_block_of(view);
    if (block) {
        tsw_block_retain(block);
        *out_owner = *view;
        out_owner->name = NULL;
        out_owner->owned = true;
        return TSW_OK;
    }
    TSW_TRY(tsw_context_allocate(context, out_owner, view->dtype, view->shape, error));
    return tsw_tensor_copy(out_owner, view, error);
}

const tsw_tensor *tsw_context_input(const tsw_context *context, uint32_t id) {
    bool is_set = id < context->port_count && context->ports[id].input.dtype;
    return is_set ? &context->ports[id].input : NULL;
}

const tsw_tensor *tsw_context_output(const tsw_context *context, uint32_t id) {
    bool is_made = id < context->port_count && context->ports[id].output.dtype;
    return is_made ? &context->ports[id].output : NULL;
}

bool tsw_tensor_same_view(const tsw_tensor *a, const tsw_tensor *b) {
    return a->storage.handle == b->storage.handle && a->storage.offset == b->storage.offset &&
           a->storage.bytes == b->storage.bytes && a->memory == b->memory && a->dtype == b->dtype &&
           tsw_shape_equal(&a->shape, &b->shape);
}

// The output of the last run that `address` lies in, or NULL.
static const tsw_tensor *output_at_address(const tsw_context *context, const char *address) {
    for (uint32_t i = 0; i < context->model->output_count; i++) {
        const tsw_tensor *output = &context->ports[context->model->output_ids[i]].output;
        if ((uintptr_t)address - (uintptr_t)tsw_span_address(output->storage) <
            output->storage.bytes)
            return output;
    }
    return NULL;
}

// Makes `view` safe from later runs, if it is of bytes that they would reuse: this context's
// outputs, and any context's blocks and state. `*out_block` gets a count of the block that it then
// lies in.
static tsw_status protect(tsw_context *context, tsw_tensor *view, void **out_block,
                          tsw_error *error) {
    char *address = tsw_span_address(view->storage);
    const tsw_tensor *source = output_at_address(context, address);
    char *block = source ? tsw_pool_block_of(source) : NULL;
    if (block) {
        tsw_arena_keep_outputs_outside(context->arena);
        view->memory = source->memory;
        view->storage = (tsw_span){block, (uint64_t)(address - block), view->storage.bytes};
    }
    if (!source && !tsw_pool_block_of(view) && view->memory != tsw_growing_memory()) return TSW_OK;
    tsw_tensor owner;
    TSW_TRY(tsw_context_own(context, view, &owner, error));
    *out_block = tsw_pool_block_of(&owner);
    *view = tsw_tensor_borrow(&owner);
    return TSW_OK;
}

tsw_status tsw_context_set_input(tsw_context *context, uint32_t id, const tsw_tensor *tensor,
                                 tsw_error *error) {
    assert(id < context->port_count && context->ports[id].is_input);
    tsw_port *port = &context->ports[id];
    tsw_tensor view = {0};
    void *block = NULL;
    if (tensor) {
        if (tsw_tensor_same_view(tensor, &port->input) && !port->held &&
            !output_at_address(context, tsw_span_address(tensor->storage)))
            return TSW_OK;
        view = tsw_tensor_borrow(tensor);
        view.name = port->name;
        if (!tsw_tensor_data(&view, port->dtype, error)) return TSW_ERR_MISMATCH;
        TSW_TRY(protect(context, &view, &block, error));
        view.name = port->name;
    }
    tsw_block_release(port->held);
    port->held = block;
    port->input = view;
    context->map_is_current = false;
    return TSW_OK;
}
