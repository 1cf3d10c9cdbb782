#include "engines/onnxruntime/moves.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/error.h"
#include "engines/onnxruntime/heap.h"
#include "engines/onnxruntime/step.h"
#include "rewrite/tiles/norm.h"

typedef struct move_kernel {
    const tsw_ort_move_type *type;
    int64_t index;
} move_kernel;

typedef struct ort_move_call {
    tsw_move_call call;
    const OrtApi *api;
    OrtKernelContext *context;
} ort_move_call;

static const char *name(const OrtCustomOp *op) { return ((const tsw_ort_move_type *)op)->name; }

// A move has any number of inputs and outputs, each of its own type, which the graph declares.
static OrtCustomOpInputOutputCharacteristic variadic(const OrtCustomOp *op, size_t index) {
    (void)op, (void)index;
    return INPUT_OUTPUT_VARIADIC;
}

static int at_least_one(const OrtCustomOp *op) { return op != NULL; }
static int of_one_type(const OrtCustomOp *op) { return op == NULL; }

static OrtStatus *create(const OrtCustomOp *op, const OrtApi *api, const OrtKernelInfo *info,
                         void **out_kernel) {
    move_kernel *kernel = *out_kernel = malloc(sizeof *kernel);
    if (!kernel) return api->CreateStatus(ORT_FAIL, "out of memory");
    kernel->type = (const tsw_ort_move_type *)op;
    return api->KernelInfoGetAttribute_int64(info, TSW_STEP_ATTRIBUTE, &kernel->index);
}

static tsw_status input(tsw_move_call *call, uint32_t index, tsw_shape *out_shape, char **out_data,
                        tsw_error *error) {
    const ort_move_call *self = (const ort_move_call *)call;
    const OrtApi *api = self->api;
    const OrtValue *value;
    ONNXTensorElementDataType type;
    const int64_t *dims;
    size_t rank;
    TSW_ORT_TRY(KernelContext_GetInput(self->context, index, &value));
    TSW_ORT_TRY(GetTensorElementTypeAndShapeDataReference(value, &type, &dims, &rank));
    TSW_ORT_TRY(GetTensorData(value, (const void **)out_data));
    return tsw_shape_init(out_shape, dims, rank, error);
}

static tsw_status output(tsw_move_call *call, uint32_t index, const tsw_shape *shape, char **data,
                         tsw_error *error) {
    const ort_move_call *self = (const ort_move_call *)call;
    const OrtApi *api = self->api;
    OrtValue *value;
    tsw_ort_heap_lend(*data);
    tsw_status status = TSW_ORT(
        KernelContext_GetOutput(self->context, index, shape->dims, (size_t)shape->rank, &value));
    tsw_ort_heap_lend(NULL);
    return status ? status : TSW_ORT(GetTensorMutableData(value, (void **)data));
}

static void share_out(tsw_move_call *call, void (*work)(void *context, size_t share), void *context,
                      size_t shares) {
    const ort_move_call *self = (const ort_move_call *)call;
    // It fails only for arguments that are NULL.
    self->api->ReleaseStatus(
        self->api->KernelContext_ParallelFor(self->context, work, shares, 0, context));
}

static OrtStatus *compute(void *argument, OrtKernelContext *context) {
    const move_kernel *kernel = argument;
    ort_move_call call = {{kernel->index, input, output, share_out}, kernel->type->api, context};
    tsw_error error;
    if (kernel->type->run(kernel->type->mover, &call.call, &error) == TSW_OK) return NULL;
    return call.api->CreateStatus(ORT_FAIL, error.message);
}

tsw_status tsw_ort_moves_add(tsw_ort_moves *moves, const OrtApi *api, const tsw_mover *mover,
                             OrtCustomOpDomain *domain, tsw_error *error) {
    OrtCustomOp op = tsw_ort_aliasing_operator();
    op.GetName = name;
    op.GetInputCharacteristic = op.GetOutputCharacteristic = variadic;
    op.GetVariadicInputMinArity = op.GetVariadicOutputMinArity = at_least_one;
    op.GetVariadicInputHomogeneity = op.GetVariadicOutputHomogeneity = of_one_type;
    op.CreateKernelV2 = create;
    op.KernelComputeV2 = compute;
    moves->types[0] = (tsw_ort_move_type){op, TSW_ALIAS_TYPE, api, mover, tsw_move_run};
    op.GetAliasMap = NULL;
    moves->types[1] = (tsw_ort_move_type){op, TSW_MOVE_TYPE, api, mover, tsw_move_run};
    const char *factors = tsw_operator_get(OP_tenstow_NormFactors)->type;
    moves->types[2] = (tsw_ort_move_type){op, factors, api, mover, tsw_norm_factors_run};
    for (size_t i = 0; i < TSW_LENGTH(moves->types); i++)
        TSW_ORT_TRY(CustomOpDomain_Add(domain, &moves->types[i].op));
    return TSW_OK;
}
