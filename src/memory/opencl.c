#include "tenstow/opencl.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "system/system.h"

// clang-format off
#define FUNCTIONS(X) \
    X(GetPlatformIDs) X(GetDeviceIDs) X(GetDeviceInfo) X(CreateContext) X(RetainContext) \
    X(ReleaseContext) X(CreateCommandQueue) X(RetainCommandQueue) X(ReleaseCommandQueue) \
    X(GetCommandQueueInfo) X(CreateBuffer) X(CreateSubBuffer) X(ReleaseMemObject) \
    X(EnqueueReadBuffer) X(EnqueueWriteBuffer) X(EnqueueCopyBuffer) X(EnqueueMapBuffer) \
    X(EnqueueUnmapMemObject) X(Finish)
#define DECLARE(name) __typeof__(cl##name) *name; // NOLINT(bugprone-macro-parentheses)
#define IMPORT(name) {"cl" #name, offsetof(loader, name)},
typedef struct loader { FUNCTIONS(DECLARE) } loader;
static const tsw_import imports[] = {FUNCTIONS(IMPORT)};
// clang-format on

struct tsw_opencl {
    tsw_memory memory;
    loader cl;
    // It holds a reference to each. A queue need not keep its context usable by the program.
    cl_command_queue queue;
    cl_context context;
    cl_device_id device;
};

static tsw_status checked(cl_int code, const char *what, tsw_error *error) {
    if (code == CL_SUCCESS) return TSW_OK;
    if (code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ||
        code == CL_INVALID_BUFFER_SIZE)
        return TSW_FAIL(error, TSW_ERR_NO_MEMORY, "OpenCL has not the memory to %s (error %d)",
                        what, code);
    return TSW_FAIL(error, TSW_ERR_ENGINE, "OpenCL could not %s (error %d)", what, code);
}

static tsw_status allocate(const tsw_memory *memory, uint64_t bytes, tsw_span *out_span,
                           tsw_error *error) {
    const tsw_opencl *self = (const tsw_opencl *)memory;
    cl_int code;
    cl_mem buffer = self->cl.CreateBuffer(self->context, CL_MEM_READ_WRITE, bytes, NULL, &code);
    if (buffer) *out_span = (tsw_span){buffer, 0, bytes};
    return checked(code, "allocate a buffer", error);
}

static void free_span(const tsw_memory *memory, tsw_span span) {
    tsw_opencl_release((const tsw_opencl *)memory, span.handle);
}

static tsw_status copy(const tsw_memory *memory, tsw_span to, tsw_span from,
                       tsw_direction direction, tsw_error *error) {
    const tsw_opencl *self = (const tsw_opencl *)memory;
    cl_int code;
    if (direction == TSW_COPY_FROM_HOST)
        code = self->cl.EnqueueWriteBuffer(self->queue, to.handle, CL_FALSE, to.offset, from.bytes,
                                           tsw_span_address(from), 0, NULL, NULL);
    else if (direction == TSW_COPY_TO_HOST)
        code = self->cl.EnqueueReadBuffer(self->queue, from.handle, CL_FALSE, from.offset,
                                          from.bytes, tsw_span_address(to), 0, NULL, NULL);
    else
        code = self->cl.EnqueueCopyBuffer(self->queue, from.handle, to.handle, from.offset,
                                          to.offset, from.bytes, 0, NULL, NULL);
    return checked(code, "copy", error);
}

static tsw_status finish(const tsw_memory *memory, tsw_error *error) {
    const tsw_opencl *self = (const tsw_opencl *)memory;
    return checked(self->cl.Finish(self->queue), "finish its queue", error);
}

static tsw_status map(const tsw_memory *memory, tsw_span span, tsw_access access, void **out_data,
                      tsw_error *error) {
    const tsw_opencl *self = (const tsw_opencl *)memory;
    cl_map_flags flags = access == TSW_READ    ? CL_MAP_READ
                         : access == TSW_WRITE ? CL_MAP_WRITE_INVALIDATE_REGION
                                               : CL_MAP_READ | CL_MAP_WRITE;
    cl_int code;
    *out_data = self->cl.EnqueueMapBuffer(self->queue, span.handle, CL_TRUE, flags, span.offset,
                                          span.bytes, 0, NULL, NULL, &code);
    return checked(code, "map a buffer", error);
}

static tsw_status unmap(const tsw_memory *memory, tsw_span span, void *data, tsw_error *error) {
    const tsw_opencl *self = (const tsw_opencl *)memory;
    TSW_TRY(checked(self->cl.EnqueueUnmapMemObject(self->queue, span.handle, data, 0, NULL, NULL),
                    "unmap a buffer", error));
    return finish(memory, error);
}

static tsw_status open_queue(tsw_opencl *self, int32_t index, tsw_error *error) {
    enum { MOST = 64 };
    cl_platform_id platforms[MOST];
    cl_uint platform_count, seen = 0;
    if (self->cl.GetPlatformIDs(MOST, platforms, &platform_count) != CL_SUCCESS) platform_count = 0;
    for (cl_uint i = 0; i < TSW_MIN(platform_count, MOST); i++) {
        cl_device_id devices[MOST];
        cl_uint count;
        if (self->cl.GetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MOST, devices, &count))
            continue;
        cl_uint wanted = (cl_uint)index - seen;
        seen += TSW_MIN(count, MOST);
        if (wanted >= TSW_MIN(count, MOST)) continue;
        cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                              (cl_context_properties)platforms[i], 0};
        cl_int code;
        self->context = self->cl.CreateContext(properties, 1, &devices[wanted], NULL, NULL, &code);
        TSW_TRY(checked(code, "create a context", error));
        self->queue = self->cl.CreateCommandQueue(self->context, devices[wanted], 0, &code);
        return checked(code, "create a queue", error);
    }
    return TSW_FAIL(error, TSW_ERR_UNAVAILABLE, "there is no OpenCL device %d: found %u", index,
                    seen);
}

static tsw_status ask_queue(const tsw_opencl *self, cl_command_queue_info what, size_t size,
                            void *out, tsw_error *error) {
    return checked(self->cl.GetCommandQueueInfo(self->queue, what, size, out, NULL),
                   "describe the queue", error);
}

static tsw_status adopt_queue(tsw_opencl *self, cl_command_queue queue, tsw_error *error) {
    TSW_TRY(checked(self->cl.RetainCommandQueue(queue), "retain the queue", error));
    self->queue = queue;
    cl_context context;
    TSW_TRY(ask_queue(self, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, error));
    TSW_TRY(checked(self->cl.RetainContext(context), "retain the context", error));
    self->context = context;
    return TSW_OK;
}

static tsw_status start(tsw_opencl *self, const tsw_opencl_options *options, tsw_error *error) {
    tsw_status status =
        tsw_library_load("libOpenCL.so.1", imports, TSW_LENGTH(imports), &self->cl, error);
    if (status) return TSW_FAIL_IN(error, status, "OpenCL is not installed");
    TSW_TRY(options->queue ? adopt_queue(self, options->queue, error)
                           : open_queue(self, options->device_index, error));
    cl_command_queue_properties properties;
    TSW_TRY(ask_queue(self, CL_QUEUE_DEVICE, sizeof(cl_device_id), &self->device, error));
    TSW_TRY(ask_queue(self, CL_QUEUE_PROPERTIES, sizeof properties, &properties, error));
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                        "the OpenCL queue runs out of order, and shared storage needs order");
    cl_uint bits;
    TSW_TRY(checked(self->cl.GetDeviceInfo(self->device, CL_DEVICE_MEM_BASE_ADDR_ALIGN, sizeof bits,
                                           &bits, NULL),
                    "describe the device", error));
    self->memory.alignment = TSW_MAX(bits / 8, 1);
    return TSW_OK;
}

#undef tsw_opencl_create
tsw_status tsw_opencl_create(const tsw_opencl_options *options, tsw_opencl **out_opencl,
                             tsw_error *error) {
    static const tsw_memory_ops ops = {allocate, free_span, copy, finish, map, unmap};
    *out_opencl = NULL;
    tsw_opencl_options given;
    TSW_TRY(TSW_OPTIONS_READ(&given, allocator, options, error));
    tsw_opencl *self = TSW_NEW(given.allocator, tsw_opencl, 1);
    if (!self) return tsw_no_memory(error);
    self->memory = (tsw_memory){&ops, TSW_DEVICE_OPENCL, given.device_index, 0,
                                tsw_allocator_keep(given.allocator)};
    tsw_status status = start(self, &given, error);
    if (status)
        tsw_opencl_destroy(self);
    else
        *out_opencl = self;
    return status;
}

void tsw_opencl_destroy(tsw_opencl *opencl) {
    if (!opencl) return;
    if (opencl->queue) {
        opencl->cl.Finish(opencl->queue);
        opencl->cl.ReleaseCommandQueue(opencl->queue);
    }
    if (opencl->context) opencl->cl.ReleaseContext(opencl->context);
    tsw_free(&opencl->memory.allocator, opencl);
}

const tsw_memory *tsw_opencl_memory(const tsw_opencl *opencl) { return &opencl->memory; }
void *tsw_opencl_queue(const tsw_opencl *opencl) { return opencl->queue; }
void *tsw_opencl_context(const tsw_opencl *opencl) { return opencl->context; }
void *tsw_opencl_device(const tsw_opencl *opencl) { return opencl->device; }

tsw_status tsw_opencl_sub_buffer(const tsw_opencl *opencl, tsw_span span, void **out_buffer,
                                 tsw_error *error) {
    *out_buffer = NULL;
    if (!span.bytes) return TSW_OK;
    if (span.offset % opencl->memory.alignment)
        return TSW_FAIL(error, TSW_ERR_MISMATCH,
                        "the offset %s is not a multiple of the OpenCL device's alignment, %s",
                        TSW_COUNT(span.offset), TSW_COUNT(opencl->memory.alignment));
    cl_buffer_region region = {span.offset, span.bytes};
    cl_int code;
    *out_buffer =
        opencl->cl.CreateSubBuffer(span.handle, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &code);
    return checked(code, "make a sub-buffer", error);
}

void tsw_opencl_release(const tsw_opencl *opencl, void *buffer) {
    if (buffer) opencl->cl.ReleaseMemObject(buffer);
}
