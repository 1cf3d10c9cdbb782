#include "engines/onnxruntime/step.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

// The operator has one input and one output, of any type, so most arguments make no difference.
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

typedef struct step_kernel {
    const tsw_ort_steps *steps;
    int64_t index;
} step_kernel;

static const char *name(const OrtCustomOp *op) { return TSW_STEP_TYPE; }
static const char *on_the_cpu(const OrtCustomOp *op) { return NULL; }
static size_t one(const OrtCustomOp *op) { return 1; }
static int first_version(const OrtCustomOp *op) { return 1; }
static int last_version(const OrtCustomOp *op) { return INT32_MAX; }
static OrtMemType memory_type(const OrtCustomOp *op, size_t index) { return OrtMemTypeDefault; }
static void release_aliases(int *inputs, int *outputs) {} // NOLINT(*non-const-parameter)

static ONNXTensorElementDataType any_type(const OrtCustomOp *op, size_t index) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
}

static OrtCustomOpInputOutputCharacteristic required(const OrtCustomOp *op, size_t index) {
    return INPUT_OUTPUT_REQUIRED;
}

// NOLINTEND(misc-unused-parameters)

static size_t aliases(int **out_inputs, int **out_outputs) {
    static const int first = 0;
    *out_inputs = *out_outputs = (int *)&first;
    return 1;
}

// Loops and scans read their bodies' inferred shapes, so a step must not hide its input's. The API
// takes an extent only as a number or a name, and shows an unknown rank as zero. A name that is
// made up lets ONNX Runtime see that two shapes are equal, and reuse blocks that it otherwise would
// not.
static OrtStatus *infer(const OrtCustomOp *op, OrtShapeInferContext *context) {
    static atomic_uint unnamed;
    const OrtApi *api = ((const tsw_ort_steps *)op)->api;
    const OrtTensorTypeAndShapeInfo *input = NULL;
    OrtTensorTypeAndShapeInfo *output = NULL;
    ONNXTensorElementDataType type;
    size_t rank = 0;
    int64_t extents[TSW_MAX_RANK];
    const char *names[TSW_MAX_RANK];
    char made[TSW_MAX_RANK][32];
    bool is_hidden = false;
    OrtStatus *failure = api->ShapeInferContext_GetInputTypeShape(context, 0, (void *)&input);
    if (!failure) failure = api->GetDimensionsCount(input, &rank);
    if (failure || !rank || rank > TSW_MAX_RANK) return failure;
    failure = api->GetTensorElementType(input, &type);
    if (!failure) failure = api->GetDimensions(input, extents, rank);
    if (!failure) failure = api->GetSymbolicDimensions(input, names, rank);
    for (size_t axis = 0; !failure && axis < rank; axis++) {
        if (extents[axis] >= 0 || *names[axis]) continue;
        (void)snprintf(made[axis], sizeof *made, "tenstow unknown %u", unnamed++);
        names[axis] = made[axis];
        is_hidden = ((const tsw_ort_steps *)op)->only_watches;
    }
    if (is_hidden) return NULL;
    if (!failure) failure = api->CreateTensorTypeAndShapeInfo(&output);
    if (!failure) failure = api->SetTensorElementType(output, type);
    if (!failure) failure = api->SetDimensions(output, extents, rank);
    if (!failure) failure = api->SetSymbolicDimensions(output, names, rank);
    if (!failure) failure = api->ShapeInferContext_SetOutputTypeShape(context, 0, output);
    api->ReleaseTensorTypeAndShapeInfo(output);
    return failure;
}

static OrtStatus *create(const OrtCustomOp *op, const OrtApi *api, const OrtKernelInfo *info,
                         void **out_kernel) {
    step_kernel *kernel = *out_kernel = malloc(sizeof *kernel);
    if (!kernel) return api->CreateStatus(ORT_FAIL, "out of memory");
    kernel->steps = (const tsw_ort_steps *)op;
    return api->KernelInfoGetAttribute_int64(info, TSW_STEP_ATTRIBUTE, &kernel->index);
}

static OrtStatus *compute(void *argument, OrtKernelContext *context) {
    const step_kernel *kernel = argument;
    const OrtApi *api = kernel->steps->api;
    const OrtValue *input;
    OrtValue *output;
    ONNXTensorElementDataType type;
    const int64_t *dims;
    const void *from;
    void *to;
    size_t rank, bytes;
    OrtStatus *failure = api->KernelContext_GetInput(context, 0, &input);
    if (!failure)
        failure = api->GetTensorElementTypeAndShapeDataReference(input, &type, &dims, &rank);
    if (!failure) failure = api->KernelContext_GetOutput(context, 0, dims, rank, &output);
    if (!failure) failure = api->GetTensorData(input, &from);
    if (!failure) failure = api->GetTensorMutableData(output, &to);
    if (!failure) failure = api->GetTensorSizeInBytes(input, &bytes);
    if (failure) return failure;
    tsw_tensor view = {.memory = tsw_memory_cpu(),
                       .storage = {(void *)from, 0, bytes},
                       .dtype = (tsw_dtype)type,
                       .shape.rank = (int32_t)rank};
    for (size_t axis = 0; axis < rank && axis < TSW_MAX_RANK; axis++)
        view.shape.dims[axis] = dims[axis];
    kernel->steps->on_step(kernel->steps->context, kernel->index,
                           rank <= TSW_MAX_RANK ? &view : NULL);
    // ONNX Runtime does not share the bytes in every case.
    if (bytes && to != from) memcpy(to, from, bytes);
    return NULL;
}

OrtCustomOp tsw_ort_aliasing_operator(void) {
    return (OrtCustomOp){.version = TSW_ORT_API_VERSION,
                         .GetExecutionProviderType = on_the_cpu,
                         .GetInputTypeCount = one,
                         .GetOutputTypeCount = one,
                         .GetInputType = any_type,
                         .GetOutputType = any_type,
                         .GetInputCharacteristic = required,
                         .GetOutputCharacteristic = required,
                         .GetInputMemoryType = memory_type,
                         .GetStartVersion = first_version,
                         .GetEndVersion = last_version,
                         .GetAliasMap = aliases,
                         .ReleaseAliasMap = release_aliases,
                         .KernelDestroy = free};
}

tsw_status tsw_ort_steps_add(tsw_ort_steps *steps, const OrtApi *api,
                             const tsw_load_request *request, OrtCustomOpDomain *domain,
                             tsw_error *error) {
    *steps = (tsw_ort_steps){.op = tsw_ort_aliasing_operator(),
                             .api = api,
                             .on_step = request->on_step,
                             .context = request->context,
                             .only_watches = request->only_watches};
    steps->op.GetName = name;
    steps->op.InferOutputShapeFn = infer;
    steps->op.CreateKernelV2 = create;
    steps->op.KernelComputeV2 = compute;
    return TSW_ORT(CustomOpDomain_Add(domain, &steps->op));
}
