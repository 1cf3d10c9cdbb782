#include "builder/backend.h"

#include "base/error.h"

#undef tsw_backend_create
tsw_status tsw_backend_create(const tsw_backend_options *options, tsw_backend **out_backend,
                              tsw_error *error) {
    *out_backend = NULL;
    tsw_backend_options own;
    TSW_TRY(TSW_OPTIONS_READ(&own, allocator, options, error));
    if (own.layout > TSW_LAYOUT_NCHW) return TSW_FAIL(error, TSW_ERR_ARGUMENT, "unknown layout");
    tsw_backend *backend = TSW_NEW(own.allocator, tsw_backend, 1);
    if (!backend) return tsw_no_memory(error);
    backend->host = tsw_memory_from_allocator(own.allocator, 0);
    backend->allocator = backend->host.allocator;
    own.allocator = &backend->allocator;
    if (!own.memory) own.memory = &backend->host;
    if (!own.device) own.device = own.memory->device;
    backend->options = own;
    *out_backend = backend;
    return TSW_OK;
}

void tsw_backend_destroy(tsw_backend *backend) {
    if (!backend) return;
    tsw_free(&backend->allocator, backend->entries.items);
    tsw_free(&backend->allocator, backend);
}

const tsw_tensor *tsw_backend_get(const tsw_backend *backend, uint32_t operand, tsw_tenure least) {
    if (backend->options.find && least != TSW_BUILT)
        return backend->options.find(backend->options.context, operand);
    if (operand >= backend->entries.count) return NULL;
    const tsw_backend_entry *entry = &backend->entries.items[operand];
    return entry->tenure >= least ? entry->tensor : NULL;
}

const tsw_tensor *tsw_backend_find(const tsw_backend *backend, uint32_t operand) {
    return tsw_backend_get(backend, operand, TSW_MIGRANT);
}

const tsw_tensor *tsw_backend_find_native(const tsw_backend *backend, uint32_t operand) {
    return tsw_backend_get(backend, operand, TSW_NATIVE);
}

bool tsw_device_reaches(tsw_device device, const tsw_memory *own, const tsw_memory *memory) {
    return memory == own || (memory && tsw_device_can_address(device, memory) &&
                             tsw_device_can_address(TSW_DEVICE_CPU, memory));
}

static bool reaches(const tsw_backend *backend, const tsw_memory *memory) {
    return tsw_device_reaches(backend->options.device, backend->options.memory, memory);
}

bool tsw_backend_can_borrow(const tsw_backend *backend, const tsw_backend *owner, int32_t rank) {
    bool has_layout = rank == 4 || rank < 0;
    return !backend->options.find && reaches(backend, owner->options.memory) &&
           (!has_layout || backend->options.layout == owner->options.layout);
}

tsw_status tsw_operand_index_fail(uint32_t operand, tsw_status status, const char *why,
                                  tsw_error *error) {
    return TSW_FAIL(error, status, "operand %" PRIu32 " %s", operand, why);
}

tsw_status tsw_backend_set(tsw_backend *backend, uint32_t operand, const tsw_tensor *tensor,
                           tsw_tenure tenure, tsw_error *error) {
    if (backend->options.find)
        return tsw_operand_index_fail(operand, TSW_ERR_UNSUPPORTED,
                                      "cannot be added to a view of a tensor manager", error);
    if (operand >= TSW_MAX_OPERANDS)
        return tsw_operand_index_fail(operand, TSW_ERR_LIMIT, "is not below 4,194,304", error);
    if (!tensor || !reaches(backend, tensor->memory))
        return tsw_operand_index_fail(operand, TSW_ERR_MISMATCH,
                                      "is not on a memory that the backend can address", error);
    while (backend->entries.count <= operand)
        if (!TSW_PUSH(&backend->allocator, backend->entries, (tsw_backend_entry){0}))
            return tsw_no_memory(error);
    tsw_backend_entry *entry = &backend->entries.items[operand];
    if (entry->tenure && (entry->tenure != tenure || tenure == TSW_BUILT))
        return tsw_operand_index_fail(
            operand, TSW_ERR_STATE,
            entry->tenure == TSW_MIGRANT ? "is a migrant already" : "is native already", error);
    *entry = (tsw_backend_entry){tensor, tenure};
    return TSW_OK;
}

tsw_status tsw_backend_set_native(tsw_backend *backend, uint32_t operand, const tsw_tensor *tensor,
                                  tsw_error *error) {
    return tsw_backend_set(backend, operand, tensor, TSW_NATIVE, error);
}

tsw_status tsw_backend_set_migrant(tsw_backend *backend, uint32_t operand, const tsw_tensor *tensor,
                                   tsw_error *error) {
    return tsw_backend_set(backend, operand, tensor, TSW_MIGRANT, error);
}
