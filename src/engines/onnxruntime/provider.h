// Gives one session an allocator of ours, and leaves every other session alone.
//
// The documented way is to register an allocator with the environment, but the whole process shares
// that. A session also takes its allocator for a device from the first execution provider that
// offers one. This provider offers one for the CPU and claims no operator, so the CPU provider
// still runs them all.
#ifndef TENSTOW_ENGINES_ONNXRUNTIME_PROVIDER_H
#define TENSTOW_ENGINES_ONNXRUNTIME_PROVIDER_H

#include "engines/onnxruntime/library.h"

// Start from all zero. It must not move, and must outlive the session.
typedef struct tsw_ort_provider {
    OrtEpFactory factory;
    OrtEp provider;
    OrtAllocator *allocator;
    OrtHardwareDevice *hardware;
    OrtEpDevice *device;
} tsw_ort_provider;

tsw_status tsw_ort_provider_append(tsw_ort_provider *provider, const OrtApi *api,
                                   OrtEnv *environment, OrtAllocator *allocator,
                                   OrtSessionOptions *options, tsw_error *error);
void tsw_ort_provider_release(tsw_ort_provider *provider, const OrtApi *api);

#endif
