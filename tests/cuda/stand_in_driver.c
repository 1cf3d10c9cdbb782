// A stand-in for libcuda.so.1, over host memory, for machines without a GPU. As the driver may, it
// wants a current context, and makes no copy until the stream is waited for.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC visibility push(default)

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101, INVALID_CONTEXT = 201 };

typedef struct stream {
    pthread_mutex_t lock;
    size_t count;
    struct {
        void *to;
        const void *from;
        size_t bytes;
    } pending[16];
} stream;

static int retained;
static _Thread_local int pushed;

int cuInit(unsigned flags) { return flags ? INVALID_VALUE : 0; }

int cuGetErrorString(int result, const char **text) {
    *text = result ? "refused by the stand-in" : "no error";
    return 0;
}

int cuDeviceGet(int *device, int index) {
    *device = index;
    return index ? INVALID_DEVICE : 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    retained++;
    *context = &retained;
    return device;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
    if (--retained < 0 || pushed) abort();
    return device;
}

int cuCtxPushCurrent_v2(void *context) {
    if (context != &retained || !retained) return INVALID_CONTEXT;
    pushed++;
    return 0;
}

int cuCtxPopCurrent_v2(void **context) {
    if (--pushed < 0) abort();
    *context = &retained;
    return 0;
}

int cuMemAlloc_v2(void **pointer, size_t bytes) {
    if (!pushed || !bytes) return pushed ? INVALID_VALUE : INVALID_CONTEXT;
    return bytes > (size_t)1 << 30 || posix_memalign(pointer, 256, bytes) ? OUT_OF_MEMORY : 0;
}

int cuMemFree_v2(void *pointer) {
    if (!pushed) abort();
    free(pointer);
    return 0;
}

int cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags) {
    return flags > 7 ? INVALID_VALUE : cuMemAlloc_v2(pointer, bytes);
}

int cuMemFreeHost(void *pointer) { return cuMemFree_v2(pointer); }

int cuStreamCreate(stream **out, unsigned flags) {
    if (!pushed || flags > 1) return pushed ? INVALID_VALUE : INVALID_CONTEXT;
    *out = calloc(1, sizeof **out);
    return *out && !pthread_mutex_init(&(*out)->lock, NULL) ? 0 : OUT_OF_MEMORY;
}

int cuStreamDestroy_v2(stream *self) { return cuMemFree_v2(self); }

int cuStreamSynchronize(stream *self) {
    pthread_mutex_lock(&self->lock);
    for (size_t i = 0; i < self->count; i++)
        memcpy(self->pending[i].to, self->pending[i].from, self->pending[i].bytes);
    self->count = 0;
    pthread_mutex_unlock(&self->lock);
    return pushed ? 0 : INVALID_CONTEXT;
}

int cuMemcpyAsync(void *to, const void *from, size_t bytes, stream *self) {
    pthread_mutex_lock(&self->lock);
    if (self->count == sizeof self->pending / sizeof *self->pending) abort();
    self->pending[self->count].to = to;
    self->pending[self->count].from = from;
    self->pending[self->count++].bytes = bytes;
    pthread_mutex_unlock(&self->lock);
    return pushed ? 0 : INVALID_CONTEXT;
}
