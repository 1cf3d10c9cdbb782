// The part of ONNX Runtime's C API that we use, declared here because its wheel has no headers.
//
// The API is tables of function pointers that only ever grow at the end, so an entry keeps its
// place for good. The tables that we read are unions, in which each member stands at its place.
// The tables that we fill are whole, at their size in version 24, since the library reads all of
// them. The names are ONNX Runtime's own, so that its reference applies.
//
// tests/engines/test_api.py compares each place, type and constant with the real header.
#ifndef TENSTOW_ENGINES_ONNXRUNTIME_API_H
#define TENSTOW_ENGINES_ONNXRUNTIME_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TSW_ORT_API_VERSION = 24 };

typedef struct OrtCustomOpDomain OrtCustomOpDomain;
typedef struct OrtDataTransferImpl OrtDataTransferImpl;
typedef struct OrtEnv OrtEnv;
typedef struct OrtEpDevice OrtEpDevice;
typedef struct OrtEpGraphSupportInfo OrtEpGraphSupportInfo;
typedef struct OrtGraph OrtGraph;
typedef struct OrtHardwareDevice OrtHardwareDevice;
typedef struct OrtKernelContext OrtKernelContext;
typedef struct OrtKernelInfo OrtKernelInfo;
typedef struct OrtKeyValuePairs OrtKeyValuePairs;
typedef struct OrtLogger OrtLogger;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtRunOptions OrtRunOptions;
typedef struct OrtSession OrtSession;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtShapeInferContext OrtShapeInferContext;
typedef struct OrtStatus OrtStatus; // NULL is success.
typedef struct OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo;
typedef struct OrtTypeInfo OrtTypeInfo;
typedef struct OrtValue OrtValue;

typedef struct OrtAllocator OrtAllocator;
typedef struct OrtApiBase OrtApiBase;
typedef struct OrtCustomOp OrtCustomOp;
typedef struct OrtEp OrtEp;
typedef struct OrtEpFactory OrtEpFactory;
typedef union OrtApi OrtApi;
typedef union OrtEpApi OrtEpApi;

typedef enum {
    ORT_DISABLE_ALL = 0,
    ORT_ENABLE_BASIC = 1,
    ORT_ENABLE_EXTENDED = 2,
    ORT_ENABLE_LAYOUT = 3,
    ORT_ENABLE_ALL = 99
} GraphOptimizationLevel;
typedef enum {
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED = 0,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT = 1,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64 = 7
} ONNXTensorElementDataType;
typedef enum { ONNX_TYPE_TENSOR = 1 } ONNXType;
typedef enum { OrtDeviceAllocator = 0 } OrtAllocatorType;
typedef enum {
    INPUT_OUTPUT_REQUIRED = 0,
    INPUT_OUTPUT_VARIADIC = 2
} OrtCustomOpInputOutputCharacteristic;
typedef enum { ORT_FAIL = 1 } OrtErrorCode;
typedef enum { OrtHardwareDeviceType_CPU = 0 } OrtHardwareDeviceType;
typedef enum { ORT_LOGGING_LEVEL_ERROR = 3, ORT_LOGGING_LEVEL_FATAL = 4 } OrtLoggingLevel;
typedef enum { OrtMemTypeDefault = 0 } OrtMemType;

typedef void (*tsw_ort_unused)(void); // An entry that we do not call, or leave NULL.

// The function `name` at index `place` of its table.
#define TSW_ORT_AT(place, result, name, ...)                                                       \
    struct {                                                                                       \
        tsw_ort_unused before_##name[place];                                                       \
        result (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */                      \
    }

struct OrtApiBase {
    const OrtApi *(*GetApi)(uint32_t version);
    const char *(*GetVersionString)(void);
};

union OrtApi {
    OrtStatus *(*CreateStatus)(OrtErrorCode, const char *message);
    TSW_ORT_AT(2, const char *, GetErrorMessage, const OrtStatus *);
    TSW_ORT_AT(93, void, ReleaseStatus, OrtStatus *);

    // The library and its environment.
    TSW_ORT_AT(254, const char *, GetBuildInfoString, void);
    TSW_ORT_AT(317, const OrtEpApi *, GetEpApi, void);
    TSW_ORT_AT(3, OrtStatus *, CreateEnv, OrtLoggingLevel, const char *name, OrtEnv **);
    TSW_ORT_AT(6, OrtStatus *, DisableTelemetryEvents, const OrtEnv *);
    TSW_ORT_AT(92, void, ReleaseEnv, OrtEnv *);
    TSW_ORT_AT(78, OrtStatus *, GetAllocatorWithDefaultOptions, OrtAllocator **);
    TSW_ORT_AT(69, OrtStatus *, CreateCpuMemoryInfo, OrtAllocatorType, OrtMemType,
               OrtMemoryInfo **);
    TSW_ORT_AT(94, void, ReleaseMemoryInfo, OrtMemoryInfo *);

    // A session's options.
    TSW_ORT_AT(10, OrtStatus *, CreateSessionOptions, OrtSessionOptions **);
    TSW_ORT_AT(11, OrtStatus *, SetOptimizedModelFilePath, OrtSessionOptions *, const char *);
    TSW_ORT_AT(17, OrtStatus *, DisableMemPattern, OrtSessionOptions *);
    TSW_ORT_AT(19, OrtStatus *, DisableCpuMemArena, OrtSessionOptions *);
    TSW_ORT_AT(22, OrtStatus *, SetSessionLogSeverityLevel, OrtSessionOptions *, int);
    TSW_ORT_AT(23, OrtStatus *, SetSessionGraphOptimizationLevel, OrtSessionOptions *,
               GraphOptimizationLevel);
    TSW_ORT_AT(24, OrtStatus *, SetIntraOpNumThreads, OrtSessionOptions *, int);
    TSW_ORT_AT(273, OrtStatus *, SetDeterministicCompute, OrtSessionOptions *, bool);
    TSW_ORT_AT(79, OrtStatus *, AddFreeDimensionOverride, OrtSessionOptions *,
               const char *denotation, int64_t);
    TSW_ORT_AT(124, OrtStatus *, AddFreeDimensionOverrideByName, OrtSessionOptions *,
               const char *name, int64_t);
    TSW_ORT_AT(130, OrtStatus *, AddSessionConfigEntry, OrtSessionOptions *, const char *key,
               const char *value);
    TSW_ORT_AT(237, OrtStatus *, HasSessionConfigEntry, const OrtSessionOptions *, const char *key,
               int *);
    TSW_ORT_AT(150, OrtStatus *, AddInitializer, OrtSessionOptions *, const char *name,
               const OrtValue *);
    TSW_ORT_AT(210, OrtStatus *, AddExternalInitializers, OrtSessionOptions *,
               const char *const *names, const OrtValue *const *, size_t count);
    TSW_ORT_AT(28, OrtStatus *, AddCustomOpDomain, OrtSessionOptions *, OrtCustomOpDomain *);
    TSW_ORT_AT(304, OrtStatus *, SessionOptionsAppendExecutionProvider_V2, OrtSessionOptions *,
               OrtEnv *, const OrtEpDevice *const *, size_t devices, const char *const *keys,
               const char *const *values, size_t count);
    TSW_ORT_AT(100, void, ReleaseSessionOptions, OrtSessionOptions *);

    // Sessions and runs.
    TSW_ORT_AT(7, OrtStatus *, CreateSession, const OrtEnv *, const char *path,
               const OrtSessionOptions *, OrtSession **);
    TSW_ORT_AT(8, OrtStatus *, CreateSessionFromArray, const OrtEnv *, const void *model,
               size_t bytes, const OrtSessionOptions *, OrtSession **);
    TSW_ORT_AT(95, void, ReleaseSession, OrtSession *);
    TSW_ORT_AT(30, OrtStatus *, SessionGetInputCount, const OrtSession *, size_t *);
    TSW_ORT_AT(31, OrtStatus *, SessionGetOutputCount, const OrtSession *, size_t *);
    TSW_ORT_AT(32, OrtStatus *, SessionGetOverridableInitializerCount, const OrtSession *,
               size_t *);
    TSW_ORT_AT(33, OrtStatus *, SessionGetInputTypeInfo, const OrtSession *, size_t,
               OrtTypeInfo **);
    TSW_ORT_AT(34, OrtStatus *, SessionGetOutputTypeInfo, const OrtSession *, size_t,
               OrtTypeInfo **);
    TSW_ORT_AT(35, OrtStatus *, SessionGetOverridableInitializerTypeInfo, const OrtSession *,
               size_t, OrtTypeInfo **);
    TSW_ORT_AT(36, OrtStatus *, SessionGetInputName, const OrtSession *, size_t, OrtAllocator *,
               char **);
    TSW_ORT_AT(37, OrtStatus *, SessionGetOutputName, const OrtSession *, size_t, OrtAllocator *,
               char **);
    TSW_ORT_AT(38, OrtStatus *, SessionGetOverridableInitializerName, const OrtSession *, size_t,
               OrtAllocator *, char **);
    TSW_ORT_AT(9, OrtStatus *, Run, OrtSession *, const OrtRunOptions *,
               const char *const *input_names, const OrtValue *const *inputs, size_t input_count,
               const char *const *output_names, size_t output_count, OrtValue **outputs);
    TSW_ORT_AT(39, OrtStatus *, CreateRunOptions, OrtRunOptions **);
    TSW_ORT_AT(46, OrtStatus *, RunOptionsSetTerminate, OrtRunOptions *);
    TSW_ORT_AT(47, OrtStatus *, RunOptionsUnsetTerminate, OrtRunOptions *);
    TSW_ORT_AT(97, void, ReleaseRunOptions, OrtRunOptions *);

    // Tensors.
    TSW_ORT_AT(48, OrtStatus *, CreateTensorAsOrtValue, OrtAllocator *, const int64_t *dims,
               size_t rank, ONNXTensorElementDataType, OrtValue **);
    TSW_ORT_AT(49, OrtStatus *, CreateTensorWithDataAsOrtValue, const OrtMemoryInfo *, void *data,
               size_t bytes, const int64_t *dims, size_t rank, ONNXTensorElementDataType,
               OrtValue **);
    TSW_ORT_AT(51, OrtStatus *, GetTensorMutableData, OrtValue *, void **);
    TSW_ORT_AT(378, OrtStatus *, GetTensorData, const OrtValue *, const void **);
    TSW_ORT_AT(318, OrtStatus *, GetTensorSizeInBytes, const OrtValue *, size_t *);
    TSW_ORT_AT(414, OrtStatus *, GetTensorElementTypeAndShapeDataReference, const OrtValue *,
               ONNXTensorElementDataType *, const int64_t **dims, size_t *rank);
    TSW_ORT_AT(96, void, ReleaseValue, OrtValue *);

    // Types and shapes.
    TSW_ORT_AT(55, OrtStatus *, CastTypeInfoToTensorInfo, const OrtTypeInfo *,
               const OrtTensorTypeAndShapeInfo **);
    TSW_ORT_AT(56, OrtStatus *, GetOnnxTypeFromTypeInfo, const OrtTypeInfo *, ONNXType *);
    TSW_ORT_AT(98, void, ReleaseTypeInfo, OrtTypeInfo *);
    TSW_ORT_AT(57, OrtStatus *, CreateTensorTypeAndShapeInfo, OrtTensorTypeAndShapeInfo **);
    TSW_ORT_AT(58, OrtStatus *, SetTensorElementType, OrtTensorTypeAndShapeInfo *,
               ONNXTensorElementDataType);
    TSW_ORT_AT(59, OrtStatus *, SetDimensions, OrtTensorTypeAndShapeInfo *, const int64_t *,
               size_t);
    TSW_ORT_AT(271, OrtStatus *, SetSymbolicDimensions, OrtTensorTypeAndShapeInfo *, const char **,
               size_t);
    TSW_ORT_AT(60, OrtStatus *, GetTensorElementType, const OrtTensorTypeAndShapeInfo *,
               ONNXTensorElementDataType *);
    TSW_ORT_AT(61, OrtStatus *, GetDimensionsCount, const OrtTensorTypeAndShapeInfo *, size_t *);
    TSW_ORT_AT(62, OrtStatus *, GetDimensions, const OrtTensorTypeAndShapeInfo *, int64_t *,
               size_t);
    TSW_ORT_AT(63, OrtStatus *, GetSymbolicDimensions, const OrtTensorTypeAndShapeInfo *,
               const char **, size_t);
    TSW_ORT_AT(390, bool, TensorTypeAndShape_HasShape, const OrtTensorTypeAndShapeInfo *);
    TSW_ORT_AT(99, void, ReleaseTensorTypeAndShapeInfo, OrtTensorTypeAndShapeInfo *);

    // Custom operators.
    TSW_ORT_AT(26, OrtStatus *, CreateCustomOpDomain, const char *name, OrtCustomOpDomain **);
    TSW_ORT_AT(27, OrtStatus *, CustomOpDomain_Add, OrtCustomOpDomain *, const OrtCustomOp *);
    TSW_ORT_AT(101, void, ReleaseCustomOpDomain, OrtCustomOpDomain *);
    TSW_ORT_AT(86, OrtStatus *, KernelInfoGetAttribute_int64, const OrtKernelInfo *,
               const char *name, int64_t *);
    TSW_ORT_AT(90, OrtStatus *, KernelContext_GetInput, const OrtKernelContext *, size_t,
               const OrtValue **);
    TSW_ORT_AT(274, OrtStatus *, KernelContext_ParallelFor, const OrtKernelContext *,
               void (*work)(void *, size_t), size_t total, size_t batches, void *);
    TSW_ORT_AT(91, OrtStatus *, KernelContext_GetOutput, OrtKernelContext *, size_t,
               const int64_t *dims, size_t rank, OrtValue **);
    TSW_ORT_AT(268, OrtStatus *, ShapeInferContext_GetInputTypeShape, const OrtShapeInferContext *,
               size_t, OrtTensorTypeAndShapeInfo **);
    TSW_ORT_AT(270, OrtStatus *, ShapeInferContext_SetOutputTypeShape, const OrtShapeInferContext *,
               size_t, const OrtTensorTypeAndShapeInfo *);
};

union OrtEpApi {
    OrtStatus *(*CreateEpDevice)(OrtEpFactory *, const OrtHardwareDevice *,
                                 const OrtKeyValuePairs *metadata, const OrtKeyValuePairs *options,
                                 OrtEpDevice **);
    TSW_ORT_AT(1, void, ReleaseEpDevice, OrtEpDevice *);
    TSW_ORT_AT(5, OrtStatus *, EpDevice_AddAllocatorInfo, OrtEpDevice *, const OrtMemoryInfo *);
    TSW_ORT_AT(16, OrtStatus *, CreateHardwareDevice, OrtHardwareDeviceType, uint32_t vendor_id,
               uint32_t device_id, const char *vendor, const OrtKeyValuePairs *,
               OrtHardwareDevice **);
    TSW_ORT_AT(17, void, ReleaseHardwareDevice, OrtHardwareDevice *);
};

struct OrtAllocator {
    uint32_t version;
    void *(*Alloc)(OrtAllocator *, size_t bytes);
    void (*Free)(OrtAllocator *, void *);
    const OrtMemoryInfo *(*Info)(const OrtAllocator *);
    tsw_ort_unused rest[3];
};

struct OrtCustomOp {
    uint32_t version;
    tsw_ort_unused old_create;
    const char *(*GetName)(const OrtCustomOp *);
    const char *(*GetExecutionProviderType)(const OrtCustomOp *);
    ONNXTensorElementDataType (*GetInputType)(const OrtCustomOp *, size_t);
    size_t (*GetInputTypeCount)(const OrtCustomOp *);
    ONNXTensorElementDataType (*GetOutputType)(const OrtCustomOp *, size_t);
    size_t (*GetOutputTypeCount)(const OrtCustomOp *);
    tsw_ort_unused old_compute;
    void (*KernelDestroy)(void *kernel);
    OrtCustomOpInputOutputCharacteristic (*GetInputCharacteristic)(const OrtCustomOp *, size_t);
    OrtCustomOpInputOutputCharacteristic (*GetOutputCharacteristic)(const OrtCustomOp *, size_t);
    OrtMemType (*GetInputMemoryType)(const OrtCustomOp *, size_t);
    int (*GetVariadicInputMinArity)(const OrtCustomOp *);
    int (*GetVariadicInputHomogeneity)(const OrtCustomOp *);
    int (*GetVariadicOutputMinArity)(const OrtCustomOp *);
    int (*GetVariadicOutputHomogeneity)(const OrtCustomOp *);
    OrtStatus *(*CreateKernelV2)(const OrtCustomOp *, const OrtApi *, const OrtKernelInfo *,
                                 void **kernel);
    OrtStatus *(*KernelComputeV2)(void *kernel, OrtKernelContext *);
    OrtStatus *(*InferOutputShapeFn)(const OrtCustomOp *, OrtShapeInferContext *);
    int (*GetStartVersion)(const OrtCustomOp *);
    int (*GetEndVersion)(const OrtCustomOp *);
    tsw_ort_unused in_place[2];
    size_t (*GetAliasMap)(int **inputs, int **outputs);
    void (*ReleaseAliasMap)(int *inputs, int *outputs);
};

struct OrtEp {
    uint32_t ort_version_supported;
    const char *(*GetName)(const OrtEp *);
    OrtStatus *(*GetCapability)(OrtEp *, const OrtGraph *, OrtEpGraphSupportInfo *);
    tsw_ort_unused rest[12];
};

struct OrtEpFactory {
    uint32_t ort_version_supported;
    const char *(*GetName)(const OrtEpFactory *);
    const char *(*GetVendor)(const OrtEpFactory *);
    tsw_ort_unused list_devices;
    OrtStatus *(*CreateEp)(OrtEpFactory *, const OrtHardwareDevice *const *,
                           const OrtKeyValuePairs *const *metadata, size_t devices,
                           const OrtSessionOptions *, const OrtLogger *, OrtEp **);
    void (*ReleaseEp)(OrtEpFactory *, OrtEp *);
    uint32_t (*GetVendorId)(const OrtEpFactory *);
    const char *(*GetVersion)(const OrtEpFactory *);
    tsw_ort_unused check_compiled_model;
    OrtStatus *(*CreateAllocator)(OrtEpFactory *, const OrtMemoryInfo *,
                                  const OrtKeyValuePairs *options, OrtAllocator **);
    void (*ReleaseAllocator)(OrtEpFactory *, OrtAllocator *);
    OrtStatus *(*CreateDataTransfer)(OrtEpFactory *, OrtDataTransferImpl **);
    bool (*IsStreamAware)(const OrtEpFactory *);
    tsw_ort_unused rest[5];
};

#endif
