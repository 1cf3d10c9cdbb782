// A small CNN whose layers alternate between the CPU, in NHWC, and OpenCL, in NCHW.
//
// The kernels are this file's. tenstow places the tensors, copies and permutes them between the
// backends, and pools the one whose size depends on the data. The result must equal that of a run
// on the CPU alone in which no tensor shares a byte with another.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tenstow/opencl.h>
#include <tenstow/schedule.h>

enum { SIDE = 32, HALF = SIDE / 2, WIDTH = 8, CLASSES = 10, FEATURES = 2 * WIDTH * HALF * HALF };

// The head is a second backend on the CPU, so it borrows the first one's tensors as migrants.
enum { CPU, OPENCL, HEAD, BACKEND_COUNT };

// clang-format off
enum { IMAGE, STEM_WEIGHTS, LEFT_WEIGHTS, RIGHT_WEIGHTS, DENSE_WEIGHTS,
       STEM, ACTIVE, LEFT, RIGHT, JOINED, POOLED, POSITIVE, FLAT, LOGITS, LIKELY, SCORES, VALUE_COUNT };
// clang-format on

static const struct {
    const char *name;
    tsw_shape shape; // In NHWC.
} tensors[VALUE_COUNT] = {
    [IMAGE] = {"image", {4, {1, SIDE, SIDE, 3}}},
    [STEM_WEIGHTS] = {"stem weights", {4, {WIDTH, 3, 3, 3}}},
    [LEFT_WEIGHTS] = {"left weights", {4, {WIDTH, 3, 3, WIDTH}}},
    [RIGHT_WEIGHTS] = {"right weights", {4, {WIDTH, 3, 3, WIDTH}}},
    [DENSE_WEIGHTS] = {"dense weights", {2, {CLASSES, FEATURES}}},
    [STEM] = {"stem", {4, {1, SIDE, SIDE, WIDTH}}},
    [ACTIVE] = {"active", {4, {1, SIDE, SIDE, WIDTH}}},
    [LEFT] = {"left", {4, {1, SIDE, SIDE, WIDTH}}},
    [RIGHT] = {"right", {4, {1, SIDE, SIDE, WIDTH}}},
    [JOINED] = {"joined", {4, {1, SIDE, SIDE, 2L * WIDTH}}},
    [POOLED] = {"pooled", {4, {1, HALF, HALF, 2L * WIDTH}}},
    [POSITIVE] = {"positive", {4, {1, HALF, HALF, 2L * WIDTH}}},
    [FLAT] = {"flat", {2, {1, FEATURES}}},
    [LOGITS] = {"logits", {2, {1, CLASSES}}},
    [LIKELY] = {"likely", {2, {TSW_ANY, 2}}}, // A class and its logit, for each above the mean.
    [SCORES] = {"scores", {1, {CLASSES}}},
};

typedef enum function { CONVOLVE, RELU, CONCAT, POOL, RESHAPE, DENSE, SELECT, SCATTER } function;

static const struct layer {
    function function;
    uint32_t backend;
    tsw_op_kind kind; // Joining channels puts one input after the other only in NCHW.
    uint32_t inputs[2], output;
} layers[] = {
    {CONVOLVE, OPENCL, TSW_OP_OTHER, {IMAGE, STEM_WEIGHTS}, STEM},
    {RELU, CPU, TSW_OP_ELEMENTWISE, {STEM, TSW_NO_ID}, ACTIVE},
    {CONVOLVE, OPENCL, TSW_OP_OTHER, {ACTIVE, LEFT_WEIGHTS}, LEFT},
    {CONVOLVE, CPU, TSW_OP_OTHER, {ACTIVE, RIGHT_WEIGHTS}, RIGHT},
    {CONCAT, OPENCL, TSW_OP_CONCAT, {LEFT, RIGHT}, JOINED},
    {POOL, CPU, TSW_OP_OTHER, {JOINED, TSW_NO_ID}, POOLED},
    {RELU, OPENCL, TSW_OP_ELEMENTWISE, {POOLED, TSW_NO_ID}, POSITIVE},
    {RESHAPE, CPU, TSW_OP_VIEW, {POSITIVE, TSW_NO_ID}, FLAT},
    {DENSE, HEAD, TSW_OP_OTHER, {FLAT, DENSE_WEIGHTS}, LOGITS},
    {SELECT, HEAD, TSW_OP_OTHER, {LOGITS, TSW_NO_ID}, LIKELY},
    {SCATTER, CPU, TSW_OP_OTHER, {LIKELY, TSW_NO_ID}, SCORES},
};
enum { LAYER_COUNT = sizeof layers / sizeof *layers };

static const char *device_source =
    "kernel void convolve(global float *out, global const float *in, global const float *weights,\n"
    "                     int channels, int side) {\n"
    "    int i = get_global_id(0), x = i % side, y = i / side % side, filter = i / side / side;\n"
    "    float sum = 0;\n"
    "    for (int tap = 0; tap < 9; tap++) {\n"
    "        int v = y + tap / 3 - 1, u = x + tap % 3 - 1;\n"
    "        for (int c = 0; c < channels && v >= 0 && v < side && u >= 0 && u < side; c++)\n"
    "            sum += in[(c * side + v) * side + u] * weights[(filter * channels + c) * 9 + "
    "tap];\n"
    "    }\n"
    "    out[i] = sum;\n"
    "}\n"
    "kernel void relu(global float *out, global const float *in) {\n"
    "    out[get_global_id(0)] = fmax(in[get_global_id(0)], 0.0f);\n"
    "}\n";

typedef struct runtime {
    tsw_schedule *schedule;
    tsw_opencl *opencl; // NULL for the run on the CPU alone.
    cl_kernel kernels[RELU + 1];
    int migrants, in_place; // Inputs, in the last run.
} runtime;

static tsw_error error;

static void must(tsw_status status) {
    if (status == TSW_OK) return;
    (void)fprintf(stderr, "two_backends: %s\n", error.message);
    exit(2);
}

static void must_cl(cl_int code) {
    if (code != CL_SUCCESS) must(tsw_error_set(&error, TSW_ERR_ENGINE, "OpenCL error %d", code));
}

static float *floats(const tsw_tensor *tensor) { return tsw_span_address(tensor->storage); }

static bool same_place(tsw_span a, tsw_span b) {
    return a.handle == b.handle && a.offset == b.offset;
}

// What a reshape or a concatenation does with an input: nothing, if the plan put it there.
static void put(const tsw_tensor *out, uint64_t offset, const tsw_tensor *in) {
    tsw_span from = tsw_tensor_span(in), to = tsw_span_part(out->storage, offset, from.bytes);
    if (!same_place(to, from))
        must(tsw_memory_copy_async(out->memory, to, in->memory, from, &error));
}

static void run_on_device(runtime *r, function f, const tsw_tensor *out, const tsw_tensor *a,
                          const tsw_tensor *b) {
    if (f == CONCAT) {
        put(out, 0, a);
        put(out, tsw_tensor_bytes(a), b);
        return;
    }
    // OpenCL forbids two overlapping sub-buffers in one kernel, so in place they are one.
    void *buffers[3] = {0};
    bool in_place = same_place(out->storage, a->storage);
    must(tsw_opencl_sub_buffer(r->opencl, tsw_tensor_span(out), &buffers[0], &error));
    if (!in_place) must(tsw_opencl_sub_buffer(r->opencl, tsw_tensor_span(a), &buffers[1], &error));
    must_cl(clSetKernelArg(r->kernels[f], 0, sizeof(cl_mem), (void *)&buffers[0]));
    must_cl(clSetKernelArg(r->kernels[f], 1, sizeof(cl_mem), (void *)&buffers[!in_place]));
    if (f == CONVOLVE) {
        cl_int channels = (cl_int)a->shape.dims[1], side = SIDE;
        must(tsw_opencl_sub_buffer(r->opencl, tsw_tensor_span(b), &buffers[2], &error));
        must_cl(clSetKernelArg(r->kernels[f], 2, sizeof(cl_mem), (void *)&buffers[2]));
        must_cl(clSetKernelArg(r->kernels[f], 3, sizeof channels, &channels));
        must_cl(clSetKernelArg(r->kernels[f], 4, sizeof side, &side));
    }
    size_t count = tsw_tensor_element_count(out);
    must_cl(clEnqueueNDRangeKernel(tsw_opencl_queue(r->opencl), r->kernels[f], 1, NULL, &count,
                                   NULL, 0, NULL, NULL));
    for (int i = 0; i < 3; i++) tsw_opencl_release(r->opencl, buffers[i]);
}

// Element `i` of the output.
static float compute(function f, int i, const tsw_tensor *a, const tsw_tensor *b) {
    const float *in = floats(a);
    int channels = (int)a->shape.dims[a->shape.rank - 1];
    float result = 0;
    switch (f) {
    case CONVOLVE:
        for (int tap = 0; tap < 9; tap++) {
            int v = i / WIDTH / SIDE + tap / 3 - 1, u = i / WIDTH % SIDE + tap % 3 - 1;
            for (int c = 0; c < channels && v >= 0 && v < SIDE && u >= 0 && u < SIDE; c++)
                result += in[(v * SIDE + u) * channels + c] *
                          floats(b)[(i % WIDTH * 9 + tap) * channels + c];
        }
        return result;
    case RELU: return fmaxf(in[i], 0);
    case CONCAT: return floats(i / WIDTH % 2 ? b : a)[i / (2 * WIDTH) * WIDTH + i % WIDTH];
    case POOL:
        for (int tap = 0; tap < 4; tap++) {
            int v = i / channels / HALF * 2 + tap / 2, u = i / channels % HALF * 2 + tap % 2;
            result += in[(v * SIDE + u) * channels + i % channels] / 4;
        }
        return result;
    case DENSE:
        for (int c = 0; c < FEATURES; c++) result += in[c] * floats(b)[i * FEATURES + c];
        return result;
    default:
        for (int64_t row = 0; row < a->shape.dims[0]; row++)
            if ((int)in[2 * row] == i) result = in[2 * row + 1];
        return result;
    }
}

static tsw_status select_likely(runtime *r, const tsw_tensor *out, const float *logits,
                                tsw_error *out_error) {
    float mean = 0, rows[CLASSES][2];
    int64_t count = 0;
    for (int i = 0; i < CLASSES; i++) mean += logits[i] / CLASSES;
    for (int i = 0; i < CLASSES; i++) {
        rows[count][0] = (float)i;
        rows[count][1] = logits[i];
        count += logits[i] > mean;
    }
    tsw_status status = tsw_schedule_resize(r->schedule, LIKELY, TSW_SHAPE(count, 2), out_error);
    if (status == TSW_OK && count) memcpy(floats(out), rows, tsw_tensor_bytes(out));
    return status;
}

static tsw_status run_layer(void *context, uint32_t op, const tsw_backend *backend,
                            tsw_error *out_error) {
    runtime *r = context;
    const struct layer *layer = &layers[op];
    const tsw_tensor *a = tsw_backend_find(backend, layer->inputs[0]);
    const tsw_tensor *b = tsw_backend_find(backend, layer->inputs[1]);
    const tsw_tensor *out = tsw_backend_find(backend, layer->output);
    r->migrants += !tsw_backend_find_native(backend, layer->inputs[0]);
    r->in_place += same_place(out->storage, a->storage);
    if (layer->function == SELECT) return select_likely(r, out, floats(a), out_error);
    if (r->opencl && layer->backend == OPENCL)
        run_on_device(r, layer->function, out, a, b);
    else if (layer->function == RESHAPE)
        put(out, 0, a);
    else
        for (int i = 0, count = (int)tsw_tensor_element_count(out); i < count; i++)
            floats(out)[i] = compute(layer->function, i, a, b);
    return TSW_OK;
}

// Small multiples of 1/4, so that the device's sums are exact in any order.
static void fill(float *numbers, size_t count, uint32_t seed) {
    for (size_t i = 0; i < count; i++) {
        seed = seed * 1664525 + 1013904223;
        numbers[i] = (float)((int)(seed >> 16) % 9 - 4) / 4;
    }
}

static void create_schedule(runtime *r) {
    static float weights[DENSE_WEIGHTS + 1][CLASSES * FEATURES];
    tsw_value values[VALUE_COUNT];
    for (uint32_t i = 0; i < VALUE_COUNT; i++) {
        values[i] = (tsw_value){.spec = tsw_spec_make(tensors[i].name, TSW_F32, tensors[i].shape)};
        if (i < STEM_WEIGHTS || i > DENSE_WEIGHTS) continue;
        values[i].kind = TSW_VALUE_CONSTANT;
        values[i].data = weights[i];
        must(tsw_spec_bytes(&values[i].spec, &values[i].data_bytes, &error));
        fill(weights[i], values[i].data_bytes / sizeof(float), i);
    }
    tsw_op ops[LAYER_COUNT];
    uint32_t op_backends[LAYER_COUNT], input = IMAGE, output = SCORES;
    for (uint32_t i = 0; i < LAYER_COUNT; i++) {
        ops[i] = (tsw_op){.kind = layers[i].kind,
                          .inputs = {layers[i].inputs, 2},
                          .outputs = {&layers[i].output, 1}};
        op_backends[i] = layers[i].backend;
    }
    tsw_subgraph whole = {0, LAYER_COUNT, {&input, 1}, {&output, 1}};
    tsw_graph graph = {values, ops, &whole, VALUE_COUNT, LAYER_COUNT, 1};

    tsw_backend_options backends[BACKEND_COUNT] = {[OPENCL] = {.layout = TSW_LAYOUT_NCHW}};
    tsw_plan_options no_reuse = {.strategy = TSW_STRATEGY_BUMP};
    tsw_builder_options apart = {.plan = &no_reuse};
    tsw_schedule_options options = {.unshared = TSW_SHARE_ALL, .builder = &apart};
    if (r->opencl) {
        backends[OPENCL].memory = tsw_opencl_memory(r->opencl);
        options = (tsw_schedule_options){
            .backend_count = BACKEND_COUNT, .backends = backends, .op_backends = op_backends};
    }
    must(tsw_schedule_create(&graph, &options, &r->schedule, &error));
}

static void open_device(runtime *r) {
    must(tsw_opencl_create(NULL, &r->opencl, &error));
    cl_int code;
    cl_program program =
        clCreateProgramWithSource(tsw_opencl_context(r->opencl), 1, &device_source, NULL, &code);
    must_cl(code);
    must_cl(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    for (function f = CONVOLVE; f <= RELU; f++) {
        r->kernels[f] = clCreateKernel(program, f == CONVOLVE ? "convolve" : "relu", &code);
        must_cl(code);
    }
    clReleaseProgram(program);
}

static const float *classify(runtime *r, uint32_t image) {
    const tsw_backend *first = tsw_schedule_backend(r->schedule, CPU);
    const tsw_tensor *input = tsw_backend_find(first, IMAGE);
    fill(floats(input), tsw_tensor_element_count(input), 100 + image);
    r->migrants = r->in_place = 0;
    must(tsw_schedule_run(r->schedule, run_layer, r, &error));
    return floats(tsw_backend_find(first, SCORES));
}

static unsigned long arena_bytes(const runtime *r, uint32_t backend) {
    return (unsigned long)tsw_builder_arena(tsw_schedule_builder(r->schedule, backend)).bytes;
}

int main(void) {
    runtime mixed = {0}, plain = {0};
    open_device(&mixed);
    create_schedule(&mixed);
    create_schedule(&plain);
    bool agree = true;
    for (uint32_t image = 0; image < 4; image++) {
        const float *found = classify(&mixed, image), *expected = classify(&plain, image);
        int likely = 0, equal = 0;
        for (int i = 0; i < CLASSES; i++) {
            likely += expected[i] != 0;
            equal += found[i] == expected[i];
        }
        printf("image %u: %d likely classes; %d of %d scores equal\n", image, likely, equal,
               CLASSES);
        agree &= likely && equal == CLASSES;
    }
    unsigned long host = arena_bytes(&mixed, CPU) + arena_bytes(&mixed, HEAD);
    printf("CPU and OpenCL: arenas of %lu bytes (%lu on the host, %lu on the device)\n",
           host + arena_bytes(&mixed, OPENCL), host, arena_bytes(&mixed, OPENCL));
    printf("  %u copies, %d migrant inputs, %d results in place, %lu bytes pooled\n",
           tsw_schedule_copy_count(mixed.schedule), mixed.migrants, mixed.in_place,
           (unsigned long)tsw_builder_pool_bytes(tsw_schedule_builder(mixed.schedule, HEAD)));
    printf("CPU alone, no sharing: arena of %lu bytes\n", arena_bytes(&plain, CPU));
    puts(agree ? "the results agree" : "THE RESULTS DIFFER");

    tsw_schedule_destroy(mixed.schedule);
    tsw_schedule_destroy(plain.schedule);
    for (function f = CONVOLVE; f <= RELU; f++) clReleaseKernel(mixed.kernels[f]);
    tsw_opencl_destroy(mixed.opencl);
    return agree ? 0 : 1;
}
