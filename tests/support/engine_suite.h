// What every engine must do. The engine under test has an input "x" and an output "y", both
// float32 [any, 4], and computes y = x + x. It also compiles as C++.
#ifndef TENSTOW_TESTS_ENGINE_SUITE_H
#define TENSTOW_TESTS_ENGINE_SUITE_H

#include "support/check.h"
#include "tenstow/binding.h"

enum { SUITE_ROWS = 8 };

typedef struct engine_suite {
    tsw_engine *engine;
    tsw_binding *binding;
    tsw_map *map;
    tsw_tensor x[2], y;
    uint32_t x_index, y_index, y_flags;
} engine_suite;

static inline void suite_fill(const tsw_tensor *tensor, float start) {
    tsw_error error;
    tsw_mapping mapping;
    assert_ok(tsw_memory_map(tensor->memory, tensor->storage, TSW_WRITE, &mapping, &error));
    for (int i = 0; i < SUITE_ROWS * 4; i++) ((float *)mapping.data)[i] = start + (float)i;
    assert_ok(tsw_memory_unmap(&mapping, &error));
}

// The first `rows` rows are doubled from `start`, and any others still count up from -1000.
static inline void suite_expect(const tsw_tensor *y, int64_t rows, float start) {
    tsw_error error;
    tsw_mapping mapping;
    assert_ok(tsw_memory_map(y->memory, tsw_tensor_span(y), TSW_READ, &mapping, &error));
    for (int64_t i = 0; i < y->shape.dims[0] * 4; i++)
        assert_true(((float *)mapping.data)[i] ==
                    (i < rows * 4 ? 2 * (start + (float)i) : (float)(i - 1000)));
    assert_ok(tsw_memory_unmap(&mapping, &error));
}

static inline void suite_step(engine_suite *suite, int which, int64_t rows, float start) {
    tsw_error error;
    suite_fill(&suite->x[which], start);
    suite_fill(&suite->y, -1000);
    assert_ok(tsw_map_put(suite->map, "x", &suite->x[which], NULL, &error));
    assert_ok(tsw_binding_bind(suite->binding, &rows, &error));
    assert_ok(suite->engine->ops->run(suite->engine, &error));
    if (suite->engine->ops->output) {
        tsw_tensor view;
        assert_ok(suite->engine->ops->output(suite->engine, suite->y_index, &view, &error));
        assert_true(view.shape.rank == 2 && view.shape.dims[0] == rows && view.dtype == TSW_F32);
        suite_expect(&view, rows, start);
    }
    if (tsw_map_get(suite->map, tsw_map_find(suite->map, "y"))->memory)
        suite_expect(&suite->y, rows, start);
}

static inline void suite_describe(engine_suite *suite, tsw_registry *registry) {
    tsw_error error;
    assert_int_equal(suite->engine->ops->tensor_count(suite->engine), 2);
    for (uint32_t i = 0; i < 2; i++) {
        tsw_engine_tensor tensor;
        memset(&tensor, 0, sizeof tensor);
        suite->engine->ops->describe(suite->engine, i, &tensor);
        tsw_spec spec = tensor.spec;
        assert_string_equal(spec.name, spec.io == TSW_INPUT ? "x" : "y");
        assert_true(spec.dtype == TSW_F32 && (spec.rank == 2 || spec.io == TSW_OUTPUT));
        assert_int_equal(tensor.alignment & (tensor.alignment - 1), 0);
        *(spec.io == TSW_INPUT ? &suite->x_index : &suite->y_index) = i;
        if (spec.io == TSW_OUTPUT) suite->y_flags = tensor.flags;
        tsw_dim rows = {0, "rows"}, four = {4, NULL};
        spec.rank = 2;
        spec.dims[0] = rows;
        spec.dims[1] = four;
        assert_ok(tsw_registry_add(registry, &spec, NULL, &error));
    }
}

// `memory` is one that the engine can address.
static inline void engine_conforms(tsw_engine *engine, const tsw_memory *memory) {
    tsw_error error;
    tsw_registry *registry;
    engine_suite suite;
    memset(&suite, 0, sizeof suite);
    suite.engine = engine;
    tsw_tensor *tensors[] = {&suite.x[0], &suite.x[1], &suite.y};
    tsw_shape shape = {2, {SUITE_ROWS, 4}};
    for (int i = 0; i < 3; i++)
        assert_ok(tsw_tensor_allocate(tensors[i], NULL, TSW_F32, shape, memory, &error));
    assert_ok(tsw_registry_create(NULL, &registry, &error));
    suite_describe(&suite, registry);
    assert_ok(tsw_map_create(NULL, &suite.map, &error));
    assert_ok(tsw_map_put(suite.map, "y", &suite.y, NULL, &error));
    assert_ok(tsw_binding_create(registry, suite.map, engine, &suite.binding, &error));

    assert_true(engine->ops->run(engine, &error) != TSW_OK); // Nothing is bound yet.
    suite_step(&suite, 0, 3, 1);
    suite_step(&suite, 0, 3, 50); // Nothing is sent: what was set stays, and is read anew.
    suite_step(&suite, 1, 3, 7);  // Only an address.
    suite_step(&suite, 1, 8, 9);  // Only shapes.
    suite_step(&suite, 0, 0, 0);
    suite_step(&suite, 0, 1, 2);

    // Without its input it fails, and afterwards it still works.
    assert_ok(engine->ops->set_address(engine, suite.x_index, NULL, &error));
    assert_true(engine->ops->run(engine, &error) != TSW_OK);
    tsw_binding_forget(suite.binding);
    suite_step(&suite, 0, 5, 3);

    if (suite.y_flags & TSW_ENGINE_OPTIONAL) {
        assert_non_null(engine->ops->output);
        assert_ok(tsw_map_put(suite.map, "y", NULL, NULL, &error));
        suite_step(&suite, 0, 2, 4);
        suite_step(&suite, 1, 7, 5);
        suite_expect(&suite.y, 0, 0); // The buffer that was unbound is left alone.
        assert_ok(tsw_map_put(suite.map, "y", &suite.y, NULL, &error));
        suite_step(&suite, 0, 4, 6);
    }

    for (uint32_t i = 0; i < 2; i++) assert_ok(engine->ops->set_address(engine, i, NULL, &error));
    tsw_binding_destroy(suite.binding);
    tsw_map_destroy(suite.map);
    tsw_registry_destroy(registry);
    for (int i = 0; i < 3; i++) tsw_tensor_release(tensors[i]);
}

#endif
