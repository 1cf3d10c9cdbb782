// The engine of the model's own program is always given what is set. Any other is given it just
// before it runs.
#include "run/tiled_engine.h"

#include <string.h>

#include "base/error.h"
#include "run/nan.h"

enum { VECTOR_BYTES = 16 };

typedef struct set_tensor {
    const char *name;
    tsw_span storage;
    tsw_shape shape; // Of rank TSW_ANY until it is set.
    bool is_input, bound;
    // Some kernels sum floats in an order that follows their addresses, which a piece would change.
    bool is_summed, is_misaligned;
    uint32_t places[TSW_TILER_PROGRAMS]; // Its index in each other engine, or TSW_NO_ID.
} set_tensor;

typedef struct tiled_engine {
    tsw_engine engine;
    tsw_allocator allocator, heap;
    tsw_tiler *tiler;
    tsw_engine *whole;
    bool is_claimed; // So it can run.
    _Atomic(tsw_engine *) others[TSW_TILER_PROGRAMS];
    uint32_t numbers_places[TSW_TILER_PROGRAMS];
    uint32_t ran; // The index of the engine that ran last.
    set_tensor *tensors;
    uint32_t count;
    tsw_tile_choice choice;
    bool is_chosen; // For these shapes and this budget.
    bool gave_nan;  // In the last run that could have been tiled.
    uint64_t budget_bytes;
    atomic_bool cancelled;
} tiled_engine;

static uint32_t tensor_count(const tsw_engine *engine) {
    return ((const tiled_engine *)engine)->count;
}

static void describe(const tsw_engine *engine, uint32_t index, tsw_engine_tensor *out_tensor) {
    const tsw_engine *whole = ((const tiled_engine *)engine)->whole;
    whole->ops->describe(whole, index, out_tensor);
}

static tsw_status set_address(tsw_engine *engine, uint32_t index, const tsw_span *storage,
                              tsw_error *error) {
    tiled_engine *self = (tiled_engine *)engine;
    set_tensor *tensor = &self->tensors[index];
    bool is_misaligned = storage && tensor->is_summed && storage->bytes > VECTOR_BYTES &&
                         (uintptr_t)tsw_span_address(*storage) % VECTOR_BYTES;
    if (tensor->is_input &&
        (tensor->bound != (storage != NULL) || tensor->is_misaligned != is_misaligned))
        self->is_chosen = false;
    tensor->is_misaligned = is_misaligned;
    tensor->bound = storage != NULL;
    if (storage) tensor->storage = *storage;
    return self->whole->ops->set_address(self->whole, index, storage, error);
}

static tsw_status set_shape(tsw_engine *engine, uint32_t index, const tsw_shape *shape,
                            tsw_error *error) {
    tiled_engine *self = (tiled_engine *)engine;
    set_tensor *tensor = &self->tensors[index];
    if (tensor->is_input && !tsw_shape_equal(&tensor->shape, shape)) self->is_chosen = false;
    tensor->shape = *shape;
    return self->whole->ops->set_shape(self->whole, index, shape, error);
}

static tsw_status commit(tsw_engine *engine, tsw_error *error) {
    tsw_engine *whole = ((tiled_engine *)engine)->whole;
    return whole->ops->commit(whole, error);
}

static tsw_status use_allocator(tsw_engine *engine, const tsw_allocator *allocator,
                                tsw_error *error) {
    tiled_engine *self = (tiled_engine *)engine;
    self->heap = tsw_allocator_keep(allocator);
    return self->whole->ops->use_allocator(self->whole, allocator, error);
}

static set_tensor *find_tensor(const tiled_engine *self, const char *name) {
    for (uint32_t i = 0; i < self->count; i++)
        if (!strcmp(self->tensors[i].name, name)) return &self->tensors[i];
    return NULL;
}

static tsw_shape find_shape(const void *context, const char *name) {
    const set_tensor *tensor = find_tensor(context, name);
    return tensor && tensor->bound ? tensor->shape : (tsw_shape){.rank = TSW_ANY};
}

const tsw_tile_choice *tsw_tiled_engine_choose(tsw_engine *engine, uint64_t budget_bytes) {
    tiled_engine *self = (tiled_engine *)engine;
    if (self->is_chosen && budget_bytes == self->budget_bytes) return &self->choice;
    bool is_aligned = true;
    for (uint32_t i = 0; i < self->count; i++) is_aligned &= !self->tensors[i].is_misaligned;
    tsw_tile_choice_clear(&self->choice);
    if (is_aligned)
        tsw_tiler_choose(self->tiler, find_shape, self, budget_bytes, &self->allocator,
                         &self->choice);
    self->is_chosen = true;
    self->budget_bytes = budget_bytes;
    return &self->choice;
}

// The engine of the model's own program for an `index` of TSW_TILER_PROGRAMS. NULL if there is
// none.
static tsw_engine *engine_at(tiled_engine *self, uint32_t index) {
    return index < TSW_TILER_PROGRAMS ? self->others[index] : self->whole;
}

static tsw_status add_engine(tiled_engine *self, uint32_t index, tsw_program *program,
                             tsw_error *error) {
    tsw_engine *engine;
    TSW_TRY(program->ops->create_engine(program, &engine, error));
    for (uint32_t i = 0; i < self->count; i++) self->tensors[i].places[index] = TSW_NO_ID;
    for (uint32_t place = 0; place < engine->ops->tensor_count(engine); place++) {
        tsw_engine_tensor about = {0};
        engine->ops->describe(engine, place, &about);
        set_tensor *tensor = find_tensor(self, about.spec.name);
        if (tensor) tensor->places[index] = place;
        if (self->choice.tiled && !strcmp(about.spec.name, self->choice.tiled->numbers_name))
            self->numbers_places[index] = place;
    }
    self->others[index] = engine;
    return TSW_OK;
}

static tsw_status give(tsw_engine *engine, uint32_t place, const set_tensor *tensor,
                       tsw_error *error) {
    if (place == TSW_NO_ID)
        return TSW_FAIL(error, TSW_ERR_NOT_FOUND, "the tiled graph lacks \"%s\"", tensor->name);
    if (tensor->shape.rank != TSW_ANY)
        TSW_TRY(engine->ops->set_shape(engine, place, &tensor->shape, error));
    return engine->ops->set_address(engine, place, tensor->bound ? &tensor->storage : NULL, error);
}

static tsw_status run_other(tiled_engine *self, uint32_t index, const tsw_loaded *loaded,
                            tsw_error *error) {
    if (!self->others[index]) TSW_TRY(add_engine(self, index, loaded->program, error));
    tsw_engine *engine = self->others[self->ran = index];
    if (self->cancelled) return TSW_FAIL(error, TSW_ERR_CANCELLED, "the run was cancelled");
    TSW_TRY(engine->ops->use_allocator(engine, &self->heap, error));
    for (uint32_t i = 0; i < self->count; i++)
        TSW_TRY(give(engine, self->tensors[i].places[index], &self->tensors[i], error));
    size_t count = self->choice.numbers.count;
    set_tensor numbers = {.name = "its numbers",
                          .storage = {self->choice.numbers.items, 0, count * sizeof(int64_t)},
                          .shape = TSW_SHAPE((int64_t)count),
                          .bound = true};
    if (self->choice.tiled) TSW_TRY(give(engine, self->numbers_places[index], &numbers, error));
    return engine->ops->run(engine, error);
}

static tsw_status run_whole(tiled_engine *self, tsw_error *error) {
    const tsw_loaded *again = NULL;
    if (!self->is_claimed) TSW_TRY(tsw_tiler_claim_whole(self->tiler, &again, error));
    if (again) return run_other(self, TSW_MOST_TILINGS, again, error);
    self->is_claimed = true;
    self->ran = TSW_TILER_PROGRAMS;
    return self->whole->ops->run(self->whole, error);
}

static tsw_status output(tsw_engine *engine, uint32_t index, tsw_tensor *out_view,
                         tsw_error *error) {
    tiled_engine *self = (tiled_engine *)engine;
    tsw_engine *ran = engine_at(self, self->ran);
    return ran->ops->output(
        ran, ran == self->whole ? index : self->tensors[index].places[self->ran], out_view, error);
}

static bool gives_nan(tiled_engine *self) {
    tsw_tensor view;
    for (uint32_t i = 0; i < self->count; i++)
        if (!self->tensors[i].is_input && !output(&self->engine, i, &view, NULL) &&
            tsw_holds_nan(&view))
            return true;
    return false;
}

// The whole graph answers in place of the chosen program.
static tsw_status fall_back(tiled_engine *self, tsw_error *error) {
    tsw_engine *tiled = self->others[self->choice.tiled->index];
    if (tiled) tiled->ops->reset(tiled);
    tsw_tile_choice_clear(&self->choice);
    self->is_chosen = false;
    return run_whole(self, error);
}

// Which of two NaNs a kernel keeps depends on their place in its vectors, so only the whole graph
// has the right ones. After one such answer it goes first, until it gives none.
static tsw_status run_for_nans(tiled_engine *self, tsw_error *error) {
    TSW_TRY(fall_back(self, error));
    self->gave_nan = gives_nan(self);
    return TSW_OK;
}

static tsw_status run(tsw_engine *engine, tsw_error *error) {
    tiled_engine *self = (tiled_engine *)engine;
    tsw_tiled_program *tiled = self->choice.tiled;
    if (!tiled) return run_whole(self, error);
    bool whole_fits = !self->budget_bytes || self->choice.whole_bytes <= self->budget_bytes;
    if (self->gave_nan && whole_fits) return run_for_nans(self, error);

    tsw_status status = run_other(self, tiled->index, tiled->loaded, error);
    if (status == TSW_ERR_CANCELLED) return status;
    if (status == TSW_OK) {
        tiled->failures = 0;
        return whole_fits && gives_nan(self) ? run_for_nans(self, error) : TSW_OK;
    }
    TSW_TRY(fall_back(self, error));
    self->gave_nan = false;
    tiled->failures++; // The inputs were not at fault, then.
    return TSW_OK;
}

static void reset(tsw_engine *engine) {
    tiled_engine *self = (tiled_engine *)engine;
    if (self->cancelled) self->cancelled = false;
    for (uint32_t i = 0; i <= TSW_TILER_PROGRAMS; i++)
        if (engine_at(self, i)) engine_at(self, i)->ops->reset(engine_at(self, i));
}

static void cancel(tsw_engine *engine) {
    tiled_engine *self = (tiled_engine *)engine;
    self->cancelled = true;
    for (uint32_t i = 0; i <= TSW_TILER_PROGRAMS; i++)
        if (engine_at(self, i)) engine_at(self, i)->ops->cancel(engine_at(self, i));
}

static void destroy(tsw_engine *engine) {
    tiled_engine *self = (tiled_engine *)engine;
    for (uint32_t i = 0; i <= TSW_TILER_PROGRAMS; i++)
        if (engine_at(self, i)) engine_at(self, i)->ops->destroy(engine_at(self, i));
    tsw_free(&self->allocator, self->choice.numbers.items);
    tsw_free(&self->allocator, self->choice.guesses.items);
    tsw_free(&self->allocator, self->tensors);
    tsw_free(&self->allocator, self);
}

tsw_status tsw_tiled_engine_wrap(tsw_engine **engine, tsw_tiler *tiler,
                                 const tsw_allocator *allocator, tsw_error *error) {
    static const tsw_engine_ops ops = {.tensor_count = tensor_count,
                                       .describe = describe,
                                       .set_address = set_address,
                                       .set_shape = set_shape,
                                       .run = run,
                                       .use_allocator = use_allocator,
                                       .output = output,
                                       .commit = commit,
                                       .reset = reset,
                                       .cancel = cancel,
                                       .destroy = destroy};
    tiled_engine *self = TSW_NEW(allocator, tiled_engine, 1);
    if (!self) return tsw_no_memory(error);
    self->engine.ops = &ops;
    self->allocator = tsw_allocator_keep(allocator);
    self->tiler = tiler;
    self->whole = *engine;
    self->ran = TSW_TILER_PROGRAMS;
    *engine = &self->engine;
    self->count = self->whole->ops->tensor_count(self->whole);
    if (!(self->tensors = TSW_NEW(allocator, set_tensor, self->count))) return tsw_no_memory(error);
    for (uint32_t i = 0; i < self->count; i++) {
        tsw_engine_tensor about = {0};
        describe(*engine, i, &about);
        set_tensor *tensor = &self->tensors[i];
        *tensor = (set_tensor){about.spec.name, .is_input = about.spec.io == TSW_INPUT};
        tensor->is_summed = tensor->is_input && tsw_dtype_kind(about.spec.dtype) == TSW_KIND_FLOAT;
        if (tsw_spec_shape(&about.spec, &tensor->shape, NULL)) tensor->shape.rank = TSW_ANY;
    }
    return TSW_OK;
}
