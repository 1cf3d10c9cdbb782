#include "engines/onnxruntime/provider.h"

#include "base/error.h"

// Most of what ONNX Runtime asks has the answer "nothing", whatever the arguments.
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

#define NAME "tenstow"

static const char *provider_name(const OrtEp *provider) { return NAME; }
static const char *factory_name(const OrtEpFactory *factory) { return NAME; }
static const char *version(const OrtEpFactory *factory) { return TSW_VERSION; }
static uint32_t vendor_id(const OrtEpFactory *factory) { return 0; }
static bool has_streams(const OrtEpFactory *factory) { return false; }
static void release_provider(OrtEpFactory *factory, OrtEp *provider) {}
static void release_allocator(OrtEpFactory *factory, OrtAllocator *allocator) {}

static OrtStatus *claim_nothing(OrtEp *provider, const OrtGraph *graph,
                                OrtEpGraphSupportInfo *claims) {
    return NULL;
}

static OrtStatus *create_provider(OrtEpFactory *factory, const OrtHardwareDevice *const *devices,
                                  const OrtKeyValuePairs *const *metadata, size_t count,
                                  const OrtSessionOptions *options, const OrtLogger *logger,
                                  OrtEp **out_provider) {
    *out_provider = &((tsw_ort_provider *)factory)->provider;
    return NULL;
}

static OrtStatus *create_allocator(OrtEpFactory *factory, const OrtMemoryInfo *memory,
                                   const OrtKeyValuePairs *options, OrtAllocator **out_allocator) {
    *out_allocator = ((tsw_ort_provider *)factory)->allocator;
    return NULL;
}

static OrtStatus *create_transfer(OrtEpFactory *factory, OrtDataTransferImpl **out_transfer) {
    *out_transfer = NULL;
    return NULL;
}

// NOLINTEND(misc-unused-parameters)

tsw_status tsw_ort_provider_append(tsw_ort_provider *provider, const OrtApi *api,
                                   OrtEnv *environment, OrtAllocator *allocator,
                                   OrtSessionOptions *options, tsw_error *error) {
    *provider = (tsw_ort_provider){.factory = {.ort_version_supported = TSW_ORT_API_VERSION,
                                               .GetName = factory_name,
                                               .GetVendor = factory_name,
                                               .GetVendorId = vendor_id,
                                               .GetVersion = version,
                                               .CreateEp = create_provider,
                                               .ReleaseEp = release_provider,
                                               .CreateAllocator = create_allocator,
                                               .ReleaseAllocator = release_allocator,
                                               .CreateDataTransfer = create_transfer,
                                               .IsStreamAware = has_streams},
                                   .provider = {.ort_version_supported = TSW_ORT_API_VERSION,
                                                .GetName = provider_name,
                                                .GetCapability = claim_nothing},
                                   .allocator = allocator};
    const OrtEpApi *providers = api->GetEpApi();
    TSW_TRY(tsw_ort_status(api,
                           providers->CreateHardwareDevice(OrtHardwareDeviceType_CPU, 0, 0, NAME,
                                                           NULL, &provider->hardware),
                           error));
    TSW_TRY(tsw_ort_status(api,
                           providers->CreateEpDevice(&provider->factory, provider->hardware, NULL,
                                                     NULL, &provider->device),
                           error));
    TSW_TRY(tsw_ort_status(
        api, providers->EpDevice_AddAllocatorInfo(provider->device, allocator->Info(allocator)),
        error));
    const OrtEpDevice *device = provider->device;
    return TSW_ORT(
        SessionOptionsAppendExecutionProvider_V2(options, environment, &device, 1, NULL, NULL, 0));
}

void tsw_ort_provider_release(tsw_ort_provider *provider, const OrtApi *api) {
    if (provider->device) api->GetEpApi()->ReleaseEpDevice(provider->device);
    if (provider->hardware) api->GetEpApi()->ReleaseHardwareDevice(provider->hardware);
}
