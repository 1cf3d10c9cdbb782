// A whole engine in one page: it interprets float32 graphs of Add, Cast, Concat along the last axis
// of one row, and Vote, which makes logits. It asks for an unusual alignment, and notes how it is
// used.
#ifndef TENSTOW_TESTS_TOY_ENGINE_H
#define TENSTOW_TESTS_TOY_ENGINE_H

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "tenstow/loader.h"
#include "tenstow/onnx.h"

enum { TOY_ALIGNMENT = 512, TOY_VALUES = 32, TOY_WORDS = 11 };

typedef struct toy_loader {
    tsw_loader loader;
    int programs, engines; // Alive.
    int misaligned_blocks, commits;
} toy_loader;

typedef struct toy_program {
    tsw_program program;
    toy_loader *loader;
    void *bytes;
    tsw_onnx *onnx;
} toy_program;

typedef struct toy_engine {
    tsw_engine engine;
    toy_loader *loader;
    const tsw_graph *graph;
    tsw_allocator allocator;
    tsw_tensor given[TOY_VALUES], bound[TOY_VALUES]; // By value: as set, and as committed.
    tsw_tensor made[TOY_VALUES];
    atomic_bool cancelled;
} toy_engine;

// The engine's tensors are the graph's inputs and then its outputs.
static inline uint32_t toy_value(const tsw_engine *engine, uint32_t index) {
    const tsw_subgraph *top = ((const toy_engine *)engine)->graph->subgraphs;
    return index < top->inputs.count ? top->inputs.ids[index]
                                     : top->outputs.ids[index - top->inputs.count];
}

static inline uint32_t toy_count(const tsw_engine *engine) {
    const tsw_subgraph *top = ((const toy_engine *)engine)->graph->subgraphs;
    return top->inputs.count + top->outputs.count;
}

static inline void toy_describe(const tsw_engine *engine, uint32_t index, tsw_engine_tensor *out) {
    const tsw_graph *graph = ((const toy_engine *)engine)->graph;
    const tsw_spec *declared = &graph->values[toy_value(engine, index)].spec;
    bool is_input = index < graph->subgraphs->inputs.count;
    *out =
        (tsw_engine_tensor){.spec = {.name = declared->name,
                                     .dtype = declared->dtype,
                                     .rank = TSW_ANY,
                                     .io = is_input ? TSW_INPUT : TSW_OUTPUT},
                            .device = TSW_DEVICE_CPU,
                            .flags = is_input ? 0 : TSW_ENGINE_OPTIONAL | TSW_ENGINE_NEEDS_SHAPE};
}

static inline tsw_status toy_set_address(tsw_engine *engine, uint32_t index,
                                         const tsw_span *storage, tsw_error *error) {
    (void)error;
    toy_engine *self = (toy_engine *)engine;
    uint32_t value = toy_value(engine, index);
    self->given[value].storage = storage ? *storage : (tsw_span){0};
    self->given[value].dtype = storage ? self->graph->values[value].spec.dtype : TSW_DTYPE_NONE;
    return TSW_OK;
}

static inline tsw_status toy_set_shape(tsw_engine *engine, uint32_t index, const tsw_shape *shape,
                                       tsw_error *error) {
    (void)error;
    ((toy_engine *)engine)->given[toy_value(engine, index)].shape = *shape;
    return TSW_OK;
}

static inline tsw_status toy_commit(tsw_engine *engine, tsw_error *error) {
    (void)error;
    toy_engine *self = (toy_engine *)engine;
    memcpy(self->bound, self->given, sizeof self->bound);
    self->loader->commits++;
    return TSW_OK;
}

static inline void toy_drop(toy_engine *self, uint32_t value) {
    tsw_tensor *made = &self->made[value];
    if (made->storage.handle)
        self->allocator.reallocate(self->allocator.context, made->storage.handle, 0);
    *made = (tsw_tensor){0};
}

static inline void toy_reset(tsw_engine *engine) {
    for (uint32_t value = 0; value < TOY_VALUES; value++) toy_drop((toy_engine *)engine, value);
    atomic_store(&((toy_engine *)engine)->cancelled, false);
}

static inline const tsw_tensor *toy_tensor(const toy_engine *self, uint32_t value) {
    return self->bound[value].dtype ? &self->bound[value] : &self->made[value];
}

static inline tsw_status toy_place(toy_engine *self, uint32_t value, tsw_shape shape,
                                   float **out_data, tsw_error *error) {
    if (self->bound[value].dtype) {
        *out_data = tsw_span_address(self->bound[value].storage);
        if (tsw_shape_equal(&shape, &self->bound[value].shape)) return TSW_OK;
        return tsw_error_set(error, TSW_ERR_ENGINE, "an output was bound with the wrong shape");
    }
    uint64_t bytes = 0;
    (void)tsw_shape_bytes(&shape, TSW_F32, &bytes, NULL);
    *out_data = self->allocator.reallocate(self->allocator.context, NULL, (size_t)bytes);
    if (!*out_data) return tsw_error_set(error, TSW_ERR_NO_MEMORY, "out of memory");
    self->loader->misaligned_blocks += (uintptr_t)*out_data % TOY_ALIGNMENT != 0;
    return tsw_tensor_wrap(&self->made[value], NULL, TSW_F32, shape, *out_data, error);
}

// Vote(all, last) has a row of logits for each of the positions in `last`, which end `all`. Each
// picks the sum of `all` up to its position, modulo the words.
static inline tsw_status toy_compute(toy_engine *self, const tsw_op *op, tsw_error *error) {
    const tsw_tensor *a = toy_tensor(self, op->inputs.ids[0]);
    const tsw_tensor *b = toy_tensor(self, op->inputs.ids[op->inputs.count - 1]);
    const float *x = tsw_span_address(a->storage), *y = tsw_span_address(b->storage);
    int64_t m = a->shape.dims[1], n = b->shape.dims[1], sum = 0;
    bool joins = !strcmp(op->type, "Concat"), votes = !strcmp(op->type, "Vote");
    float *out;
    tsw_shape shape = votes ? TSW_SHAPE(1, n, TOY_WORDS) : TSW_SHAPE(1, joins ? m + n : n);
    tsw_status status = toy_place(self, op->outputs.ids[0], shape, &out, error);
    if (status != TSW_OK) return status;
    if (votes) memset(out, 0, (size_t)n * TOY_WORDS * sizeof *out);
    for (int64_t i = 0; i < (joins ? m + n : m); i++) {
        if (votes) sum += (int64_t)x[i];
        if (votes && i >= m - n) out[(i - (m - n)) * TOY_WORDS + sum % TOY_WORDS] = 1;
        if (joins) out[i] = i < m ? x[i] : y[i - m];
        if (!strcmp(op->type, "Add")) out[i] = x[i] + y[i];
        if (!strcmp(op->type, "Cast")) out[i] = (float)((const int64_t *)x)[i];
    }
    return TSW_OK;
}

static inline bool toy_lists(tsw_ids values, uint32_t value) {
    for (uint32_t i = 0; i < values.count; i++)
        if (values.ids[i] == value) return true;
    return false;
}

static inline tsw_status toy_run(tsw_engine *engine, tsw_error *error) {
    toy_engine *self = (toy_engine *)engine;
    const tsw_graph *graph = self->graph;
    for (uint32_t op = 0; op < graph->op_count; op++) {
        if (atomic_load(&self->cancelled))
            return tsw_error_set(error, TSW_ERR_CANCELLED, "cancelled");
        tsw_status status = toy_compute(self, &graph->ops[op], error);
        if (status != TSW_OK) return status;
        for (uint32_t value = 0; value < graph->value_count; value++) {
            bool needed = toy_lists(graph->subgraphs->outputs, value);
            for (uint32_t later = op + 1; later < graph->op_count; later++)
                needed |= toy_lists(graph->ops[later].inputs, value);
            if (!needed) toy_drop(self, value);
        }
    }
    return TSW_OK;
}

static inline tsw_status toy_use_allocator(tsw_engine *engine, const tsw_allocator *allocator,
                                           tsw_error *error) {
    (void)error;
    ((toy_engine *)engine)->allocator = *allocator;
    return TSW_OK;
}

static inline tsw_status toy_output(tsw_engine *engine, uint32_t index, tsw_tensor *out_view,
                                    tsw_error *error) {
    (void)error;
    *out_view = *toy_tensor((toy_engine *)engine, toy_value(engine, index));
    return TSW_OK;
}

static inline void toy_cancel(tsw_engine *engine) {
    atomic_store(&((toy_engine *)engine)->cancelled, true);
}

static inline void toy_destroy(tsw_engine *engine) {
    toy_reset(engine);
    ((toy_engine *)engine)->loader->engines--;
    free(engine);
}

static inline tsw_status toy_create_engine(tsw_program *program, tsw_engine **out_engine,
                                           tsw_error *error) {
    static const tsw_engine_ops ops = {.tensor_count = toy_count,
                                       .describe = toy_describe,
                                       .set_address = toy_set_address,
                                       .set_shape = toy_set_shape,
                                       .run = toy_run,
                                       .use_allocator = toy_use_allocator,
                                       .output = toy_output,
                                       .commit = toy_commit,
                                       .reset = toy_reset,
                                       .cancel = toy_cancel,
                                       .destroy = toy_destroy};
    const toy_program *loaded = (const toy_program *)program;
    toy_engine *self = calloc(1, sizeof *self);
    if (!self) return tsw_error_set(error, TSW_ERR_NO_MEMORY, "out of memory");
    self->engine.ops = &ops;
    self->loader = loaded->loader;
    self->graph = tsw_onnx_graph(loaded->onnx);
    self->loader->engines++;
    *out_engine = &self->engine;
    return TSW_OK;
}

static inline void toy_unload(tsw_program *program) {
    toy_program *self = (toy_program *)program;
    self->loader->programs--;
    tsw_onnx_destroy(self->onnx);
    free(self->bytes);
    free(self);
}

static inline tsw_status toy_load(const tsw_loader *loader, const tsw_load_request *request,
                                  tsw_program **out_program, tsw_error *error) {
    static const tsw_program_ops ops = {.create_engine = toy_create_engine, .destroy = toy_unload};
    if (request->settings && *request->settings)
        return tsw_error_set(error, TSW_ERR_ARGUMENT, "the toy has no settings");
    toy_program *self = malloc(sizeof *self);
    void *bytes = malloc(request->model_bytes);
    if (!self || !bytes) abort();
    *self = (toy_program){
        {&ops}, (toy_loader *)loader, memcpy(bytes, request->model, request->model_bytes), NULL};
    self->loader->programs++;
    tsw_status status = tsw_onnx_read(bytes, request->model_bytes, NULL, &self->onnx, error);
    if (status == TSW_OK)
        *out_program = &self->program;
    else
        toy_unload(&self->program);
    return status;
}

static inline toy_loader toy_loader_make(void) {
    static const tsw_loader_ops ops = {.load = toy_load};
    return (toy_loader){.loader = {.ops = &ops, .alignment = TOY_ALIGNMENT}};
}

#endif
