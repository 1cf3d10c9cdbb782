// The time to bind one step of the 71-tensor LLM layout: ours, and everything by name.
//
// Both sides end in the same engine, whose setters only store. The peer works as TensorRT Edge-LLM
// does, but with the library's own hash table wherever a name is looked up: per tensor it finds the
// name in the map, resolves the shape from a struct's members, and calls setters that take names.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/names.h"
#include "support/llm_layout.h"
#include "tenstow/binding.h"

static tsw_error error;
static tsw_registry *registry;
static tsw_map *map;
static tsw_binding *binding;
static tsw_tensor tensors[LLM_TENSORS], second_embeds;
static tsw_names engine_names;
static struct engine_state {
    void *addresses[LLM_TENSORS];
    tsw_shape shapes[LLM_TENSORS];
} engine_state;

static void check(tsw_status status) {
    if (!status) return;
    (void)fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static uint32_t tensor_count(const tsw_engine *engine) {
    (void)engine;
    return LLM_TENSORS;
}

static void describe(const tsw_engine *engine, uint32_t index, tsw_engine_tensor *out) {
    (void)engine;
    *out =
        (tsw_engine_tensor){.spec = tsw_registry_spec(registry, index), .device = TSW_DEVICE_CPU};
}

static tsw_status set_address(tsw_engine *engine, uint32_t index, const tsw_span *storage,
                              tsw_error *unused) {
    (void)engine, (void)unused;
    engine_state.addresses[index] = tsw_span_address(*storage);
    return TSW_OK;
}

static tsw_status set_shape(tsw_engine *engine, uint32_t index, const tsw_shape *shape,
                            tsw_error *unused) {
    (void)engine, (void)unused;
    engine_state.shapes[index] = *shape;
    return TSW_OK;
}

static const tsw_engine_ops ops = {tensor_count, describe, set_address, .set_shape = set_shape};
static tsw_engine engine = {.ops = &ops};

// The peer's specs: each dimension is fixed, or a member of an array that has the page count too.
static struct named {
    const char *name;
    bool input;
    tsw_shape shape;
    int members[TSW_MAX_RANK];
} named[LLM_TENSORS];

static uint32_t engine_index(const char *name) {
    return tsw_names_find(&engine_names, name, strlen(name));
}

static void bind_by_name(const int64_t *values) {
    int64_t members[LLM_SYMBOLS + 1];
    memcpy(members, values, sizeof(int64_t[LLM_SYMBOLS]));
    members[LLM_SYMBOLS] = (values[CAPACITY] + 127) / 128;
    for (const struct named *spec = named; spec < named + LLM_TENSORS; spec++) {
        const tsw_tensor *tensor = tsw_map_get(map, tsw_map_find(map, spec->name));
        check(engine.ops->set_address(&engine, engine_index(spec->name), &tensor->storage, &error));
        if (!spec->input) continue;
        tsw_shape shape = spec->shape;
        for (int i = 0; i < shape.rank; i++)
            if (spec->members[i] >= 0) shape.dims[i] = members[spec->members[i]];
        check(engine.ops->set_shape(&engine, engine_index(spec->name), &shape, &error));
    }
}

static void bind_ours(const int64_t *values) { check(tsw_binding_bind(binding, values, &error)); }

static void set_up(void) {
    int64_t most[LLM_SYMBOLS];
    check(tsw_registry_create(NULL, &registry, &error));
    check(tsw_map_create(NULL, &map, &error));
    for (int i = 0; i < LLM_SYMBOLS; i++)
        check(tsw_registry_add_symbol(registry, llm_symbols[i].name, llm_symbols[i].min,
                                      most[i] = llm_symbols[i].max, NULL, &error));
    for (int i = 0; i < LLM_SPECS; i++)
        check(tsw_registry_add(registry, &llm_specs[i], NULL, &error));
    for (uint32_t id = 0; id < LLM_TENSORS; id++) {
        tsw_spec spec = tsw_registry_spec(registry, id);
        named[id] = (struct named){.name = spec.name, .input = spec.io == TSW_INPUT};
        check(tsw_registry_resolve(registry, id, most, &named[id].shape, &error));
        for (int i = 0; i < spec.rank; i++) {
            const char *text = spec.dims[i].expression;
            uint32_t symbol = text ? tsw_registry_find_symbol(registry, text) : 0;
            named[id].members[i] = !text ? -1 : symbol == TSW_NO_ID ? LLM_SYMBOLS : (int)symbol;
        }
        check(tsw_tensor_allocate(&tensors[id], NULL, spec.dtype, named[id].shape, NULL, &error));
        check(tsw_map_put(map, spec.name, &tensors[id], NULL, &error));
        tsw_names_intern(&engine_names, spec.name, strlen(spec.name));
    }
    check(tsw_tensor_allocate(&second_embeds, NULL, TSW_F16, tensors[0].shape, NULL, &error));
    check(tsw_binding_create(registry, map, &engine, &binding, &error));
}

enum { STEADY, NEW_ADDRESS, NEW_BATCH, EVERYTHING, CASES };

static double nanoseconds(void (*bind)(const int64_t *), int change) {
    enum { STEPS = 20000 };
    int64_t values[LLM_SYMBOLS] = {2, 1, 1, 2, 256, 1, 2};
    tsw_binding_forget(binding);
    memset(&engine_state, 0, sizeof engine_state);
    clock_t start = clock();
    for (int step = 0; step < STEPS; step++) {
        if (change == NEW_ADDRESS) tsw_map_set(map, 0, step % 2 ? &tensors[0] : &second_embeds);
        if (change == NEW_BATCH) values[BATCH] = values[START] = 1 + step % 4;
        if (change == EVERYTHING) tsw_binding_forget(binding);
        bind(values);
    }
    return (double)(clock() - start) / CLOCKS_PER_SEC * 1e9 / STEPS;
}

int main(void) {
    static const char *const labels[CASES] = {"decode step, same buffers and shapes",
                                              "decode step, one new address",
                                              "the batch size changes", "everything is sent again"};
    set_up();
    printf("%-40s %10s %10s %7s\n", "Binding 71 tensors (best of 9)", "tenstow", "by name",
           "ratio");
    for (int change = 0; change < CASES; change++) {
        double ours = 1e9, theirs = 1e9;
        for (int round = 0; round < 9; round++) {
            double a = nanoseconds(bind_ours, change);
            struct engine_state reached = engine_state;
            double b = nanoseconds(bind_by_name, change);
            for (int i = 0; i < LLM_TENSORS; i++)
                if (reached.addresses[i] != engine_state.addresses[i] ||
                    !tsw_shape_equal(&reached.shapes[i], &engine_state.shapes[i]))
                    check(tsw_error_set(&error, TSW_ERR_MISMATCH, "they differ on %s",
                                        named[i].name));
            ours = a < ours ? a : ours;
            theirs = b < theirs ? b : theirs;
        }
        printf("%-40s %7.0f ns %7.0f ns %6.1fx\n", labels[change], ours, theirs, theirs / ours);
    }
    return 0;
}
