#include "tenstow/cuda.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "system/system.h"

// The part of the driver API that we use, declared here so that building needs no toolkit. With
// unified addressing, which every 64-bit driver has, a CUdeviceptr is a pointer.
typedef struct driver {
    int (*init)(unsigned flags);
    int (*error_text)(int result, const char **text);
    int (*get_device)(int *device, int index);
    int (*retain_context)(void **context, int device);
    int (*release_context)(int device);
    int (*push_context)(void *context);
    int (*pop_context)(void **context);
    int (*create_stream)(void **stream, unsigned flags);
    int (*destroy_stream)(void *stream);
    int (*wait)(void *stream);
    int (*allocate)(void **pointer, size_t bytes);
    int (*free)(void *pointer);
    int (*allocate_pinned)(void **pointer, size_t bytes, unsigned flags);
    int (*free_pinned)(void *pointer);
    int (*copy)(void *to, const void *from, size_t bytes, void *stream);
} driver;

static const tsw_import imports[] = {
    {"cuInit", offsetof(driver, init)},
    {"cuGetErrorString", offsetof(driver, error_text)},
    {"cuDeviceGet", offsetof(driver, get_device)},
    {"cuDevicePrimaryCtxRetain", offsetof(driver, retain_context)},
    {"cuDevicePrimaryCtxRelease_v2", offsetof(driver, release_context)},
    {"cuCtxPushCurrent_v2", offsetof(driver, push_context)},
    {"cuCtxPopCurrent_v2", offsetof(driver, pop_context)},
    {"cuStreamCreate", offsetof(driver, create_stream)},
    {"cuStreamDestroy_v2", offsetof(driver, destroy_stream)},
    {"cuStreamSynchronize", offsetof(driver, wait)},
    {"cuMemAlloc_v2", offsetof(driver, allocate)},
    {"cuMemFree_v2", offsetof(driver, free)},
    {"cuMemHostAlloc", offsetof(driver, allocate_pinned)},
    {"cuMemFreeHost", offsetof(driver, free_pinned)},
    {"cuMemcpyAsync", offsetof(driver, copy)},
};

enum { OUT_OF_MEMORY = 2, PORTABLE_AND_MAPPED = 0x01 | 0x02, ALIGNMENT = 256 };

typedef struct cuda_memory {
    tsw_memory memory;
    const tsw_cuda *cuda;
} cuda_memory;

struct tsw_cuda {
    cuda_memory device_memory, pinned_memory;
    driver cu;
    int device;
    void *context, *stream;
    bool owns_stream;
};

static const tsw_cuda *owner(const tsw_memory *memory) {
    return ((const cuda_memory *)memory)->cuda;
}

static tsw_status checked(const tsw_cuda *cuda, int result, const char *what, tsw_error *error) {
    if (!result) return TSW_OK;
    const char *text = NULL;
    cuda->cu.error_text(result, &text);
    tsw_status status = result == OUT_OF_MEMORY ? TSW_ERR_NO_MEMORY
                        : cuda->context         ? TSW_ERR_ENGINE
                                                : TSW_ERR_UNAVAILABLE;
    return TSW_FAIL(error, status, "CUDA could not %s: %s (error %d)", what,
                    text ? text : "unknown error", result);
}

static int leave_context(const tsw_cuda *cuda, int result) {
    void *ours;
    cuda->cu.pop_context(&ours);
    return result;
}

// Makes a driver call with our context current.
#define CALL(cuda, what, error, call)                                                              \
    (checked(cuda, (cuda)->cu.push_context((cuda)->context), "use its context", error)             \
         ? TSW_ERR_ENGINE                                                                          \
         : checked(cuda, leave_context(cuda, (cuda)->cu.call), what, error))

static tsw_status allocate(const tsw_memory *memory, uint64_t bytes, tsw_span *out_span,
                           tsw_error *error) {
    const tsw_cuda *cuda = owner(memory);
    void *pointer = NULL;
    TSW_TRY(memory->device == TSW_DEVICE_CUDA
                ? CALL(cuda, "allocate device memory", error, allocate(&pointer, bytes))
                : CALL(cuda, "allocate pinned memory", error,
                       allocate_pinned(&pointer, bytes, PORTABLE_AND_MAPPED)));
    *out_span = (tsw_span){pointer, 0, bytes};
    return TSW_OK;
}

static tsw_status finish(const tsw_memory *memory, tsw_error *error) {
    const tsw_cuda *cuda = owner(memory);
    return CALL(cuda, "finish its stream", error, wait(cuda->stream));
}

static void free_span(const tsw_memory *memory, tsw_span span) {
    const tsw_cuda *cuda = owner(memory);
    (void)finish(memory, NULL);
    (void)(memory->device == TSW_DEVICE_CUDA ? CALL(cuda, "free", NULL, free(span.handle))
                                             : CALL(cuda, "free", NULL, free_pinned(span.handle)));
}

static tsw_status copy(const tsw_memory *memory, tsw_span to, tsw_span from,
                       tsw_direction direction, tsw_error *error) {
    (void)direction; // The driver tells from the addresses.
    const tsw_cuda *cuda = owner(memory);
    return CALL(cuda, "copy", error,
                copy(tsw_span_address(to), tsw_span_address(from), from.bytes, cuda->stream));
}

static tsw_status start(tsw_cuda *cuda, int32_t index, tsw_error *error) {
    if (sizeof(void *) < 8)
        return TSW_FAIL(error, TSW_ERR_UNAVAILABLE, "CUDA needs a 64-bit program");
    tsw_status status =
        tsw_library_load("libcuda.so.1", imports, TSW_LENGTH(imports), &cuda->cu, error);
    if (status) return TSW_FAIL_IN(error, status, "the CUDA driver is not installed");
    TSW_TRY(checked(cuda, cuda->cu.init(0), "start", error));
    TSW_TRY(checked(cuda, cuda->cu.get_device(&cuda->device, index), "find the device", error));
    void *context;
    TSW_TRY(
        checked(cuda, cuda->cu.retain_context(&context, cuda->device), "open the device", error));
    cuda->context = context;
    if (cuda->stream) return TSW_OK;
    // With no flags it also keeps order with the default stream, where most programs launch.
    TSW_TRY(CALL(cuda, "create a stream", error, create_stream(&cuda->stream, 0)));
    cuda->owns_stream = true;
    return TSW_OK;
}

#undef tsw_cuda_create
tsw_status tsw_cuda_create(const tsw_cuda_options *options, tsw_cuda **out_cuda, tsw_error *error) {
    static const tsw_memory_ops ops = {
        .allocate = allocate, .free = free_span, .copy = copy, .finish = finish};
    *out_cuda = NULL;
    tsw_cuda_options given;
    TSW_TRY(TSW_OPTIONS_READ(&given, allocator, options, error));
    tsw_cuda *cuda = TSW_NEW(given.allocator, tsw_cuda, 1);
    if (!cuda) return tsw_no_memory(error);
    cuda->stream = given.stream;
    cuda->device_memory = cuda->pinned_memory = (cuda_memory){
        {&ops, TSW_DEVICE_CUDA, given.device_index, ALIGNMENT, tsw_allocator_keep(given.allocator)},
        cuda};
    cuda->pinned_memory.memory.device = TSW_DEVICE_CUDA_PINNED;
    tsw_status status = start(cuda, given.device_index, error);
    if (status)
        tsw_cuda_destroy(cuda);
    else
        *out_cuda = cuda;
    return status;
}

void tsw_cuda_destroy(tsw_cuda *cuda) {
    if (!cuda) return;
    if (cuda->context) {
        (void)finish(&cuda->device_memory.memory, NULL);
        if (cuda->owns_stream) (void)CALL(cuda, "end a stream", NULL, destroy_stream(cuda->stream));
        cuda->cu.release_context(cuda->device);
    }
    tsw_free(&cuda->device_memory.memory.allocator, cuda);
}

const tsw_memory *tsw_cuda_device_memory(const tsw_cuda *cuda) {
    return &cuda->device_memory.memory;
}
const tsw_memory *tsw_cuda_pinned_memory(const tsw_cuda *cuda) {
    return &cuda->pinned_memory.memory;
}
void *tsw_cuda_stream(const tsw_cuda *cuda) { return cuda->stream; }
