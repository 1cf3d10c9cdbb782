// CUDA memory on a real GPU. Without one it checks the error, says why, and exits 77 to skip.
// With the toolkit, the CUDA runtime is a second witness.
#include <pthread.h>

#include "support/memory_suite.h"
#include "tenstow/cuda.h"

#ifdef HAVE_CUDA_TOOLKIT
#include <cuda_runtime_api.h>

static bool agrees_with_the_runtime(void) {
    enum { BYTES = 256 << 20 };
    cudaStream_t stream;
    tsw_cuda *cuda;
    EXPECT(!cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    EXPECT(!tsw_cuda_create(&(tsw_cuda_options){.stream = stream}, &cuda, NULL));
    EXPECT(tsw_cuda_stream(cuda) == stream);
    const tsw_memory *device = tsw_cuda_device_memory(cuda), *pinned = tsw_cuda_pinned_memory(cuda);
    tsw_span on_device, on_host;
    EXPECT(!tsw_memory_allocate(device, BYTES, &on_device, NULL));
    EXPECT(!tsw_memory_allocate(pinned, BYTES, &on_host, NULL));
    struct cudaPointerAttributes attributes;
    EXPECT(!cudaPointerGetAttributes(&attributes, on_device.handle));
    EXPECT(attributes.type == cudaMemoryTypeDevice);
    EXPECT(!cudaPointerGetAttributes(&attributes, on_host.handle));
    EXPECT(attributes.type == cudaMemoryTypeHost && attributes.devicePointer == on_host.handle);
    struct cudaDeviceProp properties;
    EXPECT(!cudaGetDeviceProperties(&properties, 0) && 512 % properties.textureAlignment == 0);
    printf("on %s\n", properties.name);

    // Our copy follows the caller's work on the stream, and mapping waits for it.
    tsw_mapping mapping;
    EXPECT(!cudaMemsetAsync(on_device.handle, 0x5A, BYTES, stream));
    EXPECT(!tsw_memory_copy_async(pinned, on_host, device, on_device, NULL));
    EXPECT(!tsw_memory_map(pinned, on_host, TSW_READ, &mapping, NULL));
    EXPECT(((char *)mapping.data)[BYTES - 1] == 0x5A && !tsw_memory_unmap(&mapping, NULL));

    // The copy really is on the stream: a graph captures it, and it happens only on launch.
    cudaGraph_t graph;
    cudaGraphExec_t launchable;
    EXPECT(!cudaMemsetAsync(on_device.handle, 0x33, BYTES, stream) &&
           !cudaStreamSynchronize(stream));
    EXPECT(!cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    EXPECT(!tsw_memory_copy_async(pinned, on_host, device, on_device, NULL));
    EXPECT(!cudaStreamEndCapture(stream, &graph) && !cudaGraphInstantiate(&launchable, graph, 0));
    EXPECT(!tsw_memory_finish(device, NULL) && *(char *)on_host.handle == 0x5A);
    EXPECT(!cudaGraphLaunch(launchable, stream) && !tsw_memory_finish(device, NULL));
    EXPECT(*(char *)on_host.handle == 0x33);
    EXPECT(!cudaGraphExecDestroy(launchable) && !cudaGraphDestroy(graph));

    tsw_memory_free(device, on_device);
    tsw_memory_free(pinned, on_host);
    EXPECT(!cudaPointerGetAttributes(&attributes, on_device.handle));
    EXPECT(attributes.type == cudaMemoryTypeUnregistered);
    tsw_cuda_destroy(cuda);
    EXPECT(!cudaStreamDestroy(stream)); // It was only borrowed.
    return true;
}
#endif

static void *conform_on_this_thread(void *cuda) {
    return memory_conforms(tsw_cuda_device_memory(cuda), tsw_memory_cpu()) ? cuda : NULL;
}

static bool passes(tsw_cuda *cuda) {
    const tsw_memory *device = tsw_cuda_device_memory(cuda), *pinned = tsw_cuda_pinned_memory(cuda);
    tsw_cuda *second;
    tsw_error error;
    EXPECT(memory_conforms(device, pinned) && memory_conforms(pinned, device));
    EXPECT(memory_conforms(tsw_memory_cpu(), device) && memory_conforms(pinned, tsw_memory_cpu()));
    EXPECT(!tsw_cuda_create(NULL, &second, NULL));
    EXPECT(memory_conforms(device, tsw_cuda_device_memory(second)));
    tsw_cuda_destroy(second);

    pthread_t thread; // One that has no current context.
    void *result;
    EXPECT(!pthread_create(&thread, NULL, conform_on_this_thread, cuda));
    EXPECT(conform_on_this_thread(cuda) && !pthread_join(thread, &result) && result);

    tsw_cuda_options absent = {.device_index = 1000};
    EXPECT(tsw_cuda_create(&absent, &second, &error) == TSW_ERR_UNAVAILABLE && !second);
    EXPECT(strstr(error.message, "find the device"));
#ifdef HAVE_CUDA_TOOLKIT
    EXPECT(agrees_with_the_runtime());
#endif
    return true;
}

int main(void) {
    tsw_cuda *cuda;
    tsw_error error;
    if (tsw_cuda_create(NULL, &cuda, &error)) {
        printf("skipped: %s\n", error.message);
        return error.status == TSW_ERR_UNAVAILABLE && strstr(error.message, "CUDA") ? 77 : 1;
    }
    bool passed = passes(cuda);
    tsw_cuda_destroy(cuda);
    if (passed) printf("CUDA device and pinned memory conform\n");
    return !passed;
}
