#include "tenstow/memory.h"

#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"

enum { CACHE_LINE_BYTES = 64 };

// The handle is the allocator's block, and the offset is the padding that aligns it.
static tsw_status host_allocate(const tsw_memory *memory, uint64_t bytes, tsw_span *out_span,
                                tsw_error *error) {
    void *block = tsw_realloc(&memory->allocator, NULL, bytes + memory->alignment - 1, 1);
    if (!block)
        return TSW_FAIL(error, TSW_ERR_NO_MEMORY, "out of memory for %s bytes", TSW_COUNT(bytes));
    *out_span = (tsw_span){block, -(uintptr_t)block & (memory->alignment - 1), bytes};
    return TSW_OK;
}

static void host_free(const tsw_memory *memory, tsw_span span) {
    tsw_free(&memory->allocator, span.handle);
}

static const tsw_memory_ops host_ops = {.allocate = host_allocate, .free = host_free};

const tsw_memory *tsw_memory_cpu(void) {
    static const tsw_memory cpu = {
        .ops = &host_ops, .device = TSW_DEVICE_CPU, .alignment = CACHE_LINE_BYTES};
    return &cpu;
}

tsw_memory tsw_memory_from_allocator(const tsw_allocator *allocator, uint64_t alignment) {
    tsw_memory memory = *tsw_memory_cpu();
    memory.allocator = tsw_allocator_keep(allocator);
    if (alignment) memory.alignment = alignment;
    return memory;
}

const char *tsw_device_name(tsw_device device) {
    static const char *const names[] = {"unknown", "cpu", "cuda", "cuda-pinned", "opencl"};
    return names[device < TSW_LENGTH(names) ? device : 0];
}

bool tsw_device_can_address(tsw_device device, const tsw_memory *memory) {
    return memory->device == device || (memory->device == TSW_DEVICE_CUDA_PINNED &&
                                        (device == TSW_DEVICE_CPU || device == TSW_DEVICE_CUDA));
}

static bool on_host(const tsw_memory *memory) {
    return tsw_device_can_address(TSW_DEVICE_CPU, memory);
}

tsw_status tsw_memory_allocate(const tsw_memory *memory, uint64_t bytes, tsw_span *out_span,
                               tsw_error *error) {
    *out_span = (tsw_span){0};
    if (!memory->alignment || memory->alignment & (memory->alignment - 1))
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "a memory's alignment is %s, not a power of two",
                        TSW_COUNT(memory->alignment));
    if (bytes > PTRDIFF_MAX)
        return TSW_FAIL(error, TSW_ERR_NO_MEMORY, "out of memory for %s bytes", TSW_COUNT(bytes));
    return bytes ? memory->ops->allocate(memory, bytes, out_span, error) : TSW_OK;
}

void tsw_memory_free(const tsw_memory *memory, tsw_span span) {
    if (span.handle) memory->ops->free(memory, span);
}

tsw_status tsw_memory_finish(const tsw_memory *memory, tsw_error *error) {
    return memory->ops->finish ? memory->ops->finish(memory, error) : TSW_OK;
}

static tsw_status copy_and_wait(const tsw_memory *memory, tsw_span to, tsw_span from,
                                tsw_direction direction, tsw_error *error) {
    TSW_TRY(memory->ops->copy(memory, to, from, direction, error));
    return tsw_memory_finish(memory, error);
}

tsw_status tsw_memory_copy_async(const tsw_memory *to_memory, tsw_span to,
                                 const tsw_memory *from_memory, tsw_span from, tsw_error *error) {
    if (from.bytes > to.bytes)
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "cannot copy %s bytes into %s",
                        TSW_COUNT(from.bytes), TSW_COUNT(to.bytes));
    if (!from.bytes) return TSW_OK;
    to.bytes = from.bytes;
    if (on_host(to_memory) && on_host(from_memory)) {
        // A device may still be using pinned memory.
        TSW_TRY(tsw_memory_finish(from_memory, error));
        TSW_TRY(tsw_memory_finish(to_memory, error));
        memcpy((char *)to.handle + to.offset, (char *)from.handle + from.offset, (size_t)to.bytes);
        return TSW_OK;
    }
    if (on_host(to_memory))
        return from_memory->ops->copy(from_memory, to, from, TSW_COPY_TO_HOST, error);
    if (on_host(from_memory))
        return to_memory->ops->copy(to_memory, to, from, TSW_COPY_FROM_HOST, error);
    if (to_memory == from_memory)
        return to_memory->ops->copy(to_memory, to, from, TSW_COPY_WITHIN, error);

    tsw_mapping source;
    TSW_TRY(tsw_memory_map(from_memory, from, TSW_READ, &source, error));
    tsw_span host = {source.data, 0, from.bytes};
    tsw_status status = copy_and_wait(to_memory, to, host, TSW_COPY_FROM_HOST, error);
    tsw_status unmapped = tsw_memory_unmap(&source, status ? NULL : error);
    return status ? status : unmapped;
}

tsw_status tsw_memory_copy(const tsw_memory *to_memory, tsw_span to, const tsw_memory *from_memory,
                           tsw_span from, tsw_error *error) {
    TSW_TRY(tsw_memory_copy_async(to_memory, to, from_memory, from, error));
    TSW_TRY(tsw_memory_finish(from_memory, error));
    return tsw_memory_finish(to_memory, error);
}

tsw_status tsw_memory_map(const tsw_memory *memory, tsw_span span, tsw_access access,
                          tsw_mapping *out_mapping, tsw_error *error) {
    *out_mapping = (tsw_mapping){.memory = memory, .span = span, .access = access};
    if (!access || access > (TSW_READ | TSW_WRITE))
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "access must be TSW_READ, TSW_WRITE or both");
    if (!span.bytes) return TSW_OK;
    if (memory->ops->map) return memory->ops->map(memory, span, access, &out_mapping->data, error);
    if (on_host(memory)) {
        out_mapping->data = tsw_span_address(span);
        return tsw_memory_finish(memory, error);
    }
    tsw_span staged = {tsw_realloc(&memory->allocator, NULL, span.bytes, 1), 0, span.bytes};
    if (!staged.handle) return tsw_no_memory(error);
    tsw_status status =
        access & TSW_READ ? copy_and_wait(memory, staged, span, TSW_COPY_TO_HOST, error) : TSW_OK;
    if (status)
        tsw_free(&memory->allocator, staged.handle);
    else
        out_mapping->data = staged.handle;
    return status;
}

tsw_status tsw_memory_unmap(tsw_mapping *mapping, tsw_error *error) {
    const tsw_memory *memory = mapping->memory;
    tsw_span host = {mapping->data, 0, mapping->span.bytes};
    if (!host.handle) return TSW_OK;
    mapping->data = NULL;
    if (memory->ops->map) return memory->ops->unmap(memory, mapping->span, host.handle, error);
    if (on_host(memory)) return TSW_OK;
    tsw_status status = mapping->access & TSW_WRITE
                            ? copy_and_wait(memory, mapping->span, host, TSW_COPY_FROM_HOST, error)
                            : TSW_OK;
    tsw_free(&memory->allocator, host.handle);
    return status;
}
