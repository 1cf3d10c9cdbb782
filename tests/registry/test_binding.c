#include "base/arith.h"
#include "support/engine_suite.h"

static tsw_error error;

// An engine on the host that remembers what it is told. With its first two tensors, y = x + x.
enum { X, Y, EXTRA, SPARE, PORTS };

typedef struct recorder {
    tsw_engine engine;
    uint32_t count;
    int calls, fail_at;
    bool bound[PORTS];
    tsw_span storage[PORTS];
    tsw_shape shapes[PORTS];
} recorder;

static uint32_t tensor_count(const tsw_engine *engine) { return ((const recorder *)engine)->count; }

static void describe(const tsw_engine *engine, uint32_t index, tsw_engine_tensor *out) {
    static const tsw_engine_tensor tensors[PORTS] = {
        {{"x", TSW_F32, .rank = 2, .dims = {{TSW_ANY, 0}, {4, 0}}}, TSW_DEVICE_CPU, 16, 0},
        {{"y", TSW_F32, TSW_OUTPUT, .rank = 2, .dims = {{TSW_ANY, 0}, {4, 0}}},
         TSW_DEVICE_CPU,
         0,
         0},
        {{"extra", TSW_F32, .rank = TSW_ANY}, TSW_DEVICE_CPU, 0, 0},
        {{"spare", TSW_F32, TSW_OUTPUT, .rank = TSW_ANY},
         TSW_DEVICE_CPU,
         0,
         TSW_ENGINE_OPTIONAL | TSW_ENGINE_NEEDS_SHAPE},
    };
    (void)engine;
    *out = tensors[index];
}

static tsw_status count_call(recorder *self, tsw_error *cause) {
    return ++self->calls == self->fail_at ? tsw_error_set(cause, TSW_ERR_ENGINE, "refused")
                                          : TSW_OK;
}

static tsw_status set_address(tsw_engine *engine, uint32_t index, const tsw_span *storage,
                              tsw_error *cause) {
    recorder *self = (recorder *)engine;
    self->bound[index] = storage;
    self->storage[index] = storage ? *storage : (tsw_span){0};
    return count_call(self, cause);
}

static tsw_status set_shape(tsw_engine *engine, uint32_t index, const tsw_shape *shape,
                            tsw_error *cause) {
    assert_int_not_equal(index, Y);
    ((recorder *)engine)->shapes[index] = *shape;
    return count_call((recorder *)engine, cause);
}

static tsw_status run(tsw_engine *engine, tsw_error *cause) {
    recorder *self = (recorder *)engine;
    float *x = tsw_span_address(self->storage[X]), *y = tsw_span_address(self->storage[Y]);
    if (!x || !y) return tsw_error_set(cause, TSW_ERR_STATE, "unbound");
    for (int64_t i = 0; i < self->shapes[X].dims[0] * 4; i++) y[i] = x[i] + x[i];
    return TSW_OK;
}

static const tsw_engine_ops ops = {tensor_count, describe, set_address, set_shape, .run = run};

typedef struct rig {
    recorder engine;
    tsw_registry *registry;
    tsw_map *map;
    tsw_binding *binding;
    int64_t rows;
} rig;

static _Alignas(64) float pool[4][32];

static tsw_tensor view(int buffer, int64_t rows) {
    tsw_tensor tensor;
    assert_ok(tsw_tensor_view(&tensor, NULL, TSW_F32, TSW_SHAPE(rows, 4), NULL,
                              (tsw_span){pool[buffer], 0, sizeof pool[0]}, &error));
    return tensor;
}

static void put(rig *r, const char *name, tsw_tensor tensor) {
    assert_ok_retried(tsw_map_put(r->map, name, &tensor, NULL, &error));
}

static tsw_status bind(rig *r) {
    r->engine.calls = 0;
    return tsw_binding_bind(r->binding, &r->rows, &error);
}

// The registry has x and y as [rows, 4], and the map x, y and extra.
static void open_rig(rig *r, const tsw_allocator *allocator) {
    *r = (rig){.engine = {.engine.ops = &ops, .count = PORTS}, .rows = 2};
    assert_ok_retried(tsw_registry_create(allocator, &r->registry, &error));
    assert_ok_retried(tsw_registry_add_symbol(r->registry, "rows", 0, 9, NULL, &error));
    tsw_spec spec = {"x", TSW_F32, .rank = 2, .dims = {{0, "rows"}, {4, NULL}}};
    assert_ok_retried(tsw_registry_add(r->registry, &spec, NULL, &error));
    spec.name = "y";
    spec.io = TSW_OUTPUT;
    assert_ok_retried(tsw_registry_add(r->registry, &spec, NULL, &error));
    assert_ok_retried(tsw_map_create(allocator, &r->map, &error));
    assert_ok_retried(
        tsw_binding_create(r->registry, r->map, &r->engine.engine, &r->binding, &error));
    put(r, "x", view(0, 8));
    put(r, "y", view(1, 8));
    put(r, "extra", view(2, 7));
}

static void close_rig(rig *r) {
    tsw_binding_destroy(r->binding);
    tsw_map_destroy(r->map);
    tsw_registry_destroy(r->registry);
}

TEST(the_recorder_conforms) {
    recorder engine = {.engine.ops = &ops, .count = 2};
    engine_conforms(&engine.engine, tsw_memory_cpu());
}

static tsw_status send_only_changes(const tsw_allocator *allocator, void *context) {
    (void)context;
    rig r;
    open_rig(&r, allocator);
    long allocations = ((counter *)allocator->context)->calls;
    assert_int_equal(tsw_binding_key(r.binding), 0);
    assert_ok(bind(&r));
    assert_int_equal(r.engine.calls, 6);
    assert_true(r.engine.shapes[X].dims[0] == 2 && r.engine.shapes[EXTRA].dims[0] == 7);
    uint64_t key = tsw_binding_key(r.binding);
    put(&r, "x", view(0, 8));
    assert_ok(bind(&r));
    assert_int_equal(r.engine.calls, 0);
    r.rows = 3;
    put(&r, "y", view(3, 8));
    assert_ok(bind(&r));
    assert_true(r.engine.calls == 2 && tsw_binding_key(r.binding) != key);
    r.rows = 2;
    put(&r, "y", view(1, 8));
    r.engine.engine.epoch++;
    assert_ok(bind(&r));
    assert_true(r.engine.calls == 6 && tsw_binding_key(r.binding) == key);
    assert_ok(tsw_binding_bind(r.binding, NULL, &error));
    assert_int_equal(r.engine.shapes[X].dims[0], 8);
    assert_int_equal(((counter *)allocator->context)->calls, allocations);
    close_rig(&r);
    return TSW_OK;
}

TEST(sends_only_what_changed_and_never_allocates) { fail_each_allocation(send_only_changes, NULL); }

TEST(a_bad_tensor_changes_nothing) {
    tsw_memory gpu = *tsw_memory_cpu();
    gpu.device = TSW_DEVICE_CUDA;
    tsw_tensor bad[] = {view(0, 8), view(0, 8), view(0, 8), view(0, 1), {0}};
    bad[0].dtype = TSW_I32;
    bad[1].memory = &gpu;
    bad[2].storage.offset = 8;
    bad[3].storage.bytes = 16;
    const char *messages[] = {
        "expected float32 but its tensor holds int32", "its tensor is on cuda",
        "not a multiple of 16",
        "cannot bind \"x\": shape [2,4] needs 32 bytes but its tensor holds 16",
        "no tensor was given"};
    rig r;
    open_rig(&r, NULL);
    for (int i = 0; i < 5; i++) {
        put(&r, "y", view(1 + i % 2, 8));
        put(&r, "x", bad[i]);
        assert_fails(bind(&r), i < 4 ? TSW_ERR_MISMATCH : TSW_ERR_NOT_FOUND, messages[i]);
        assert_true(r.engine.calls == 0 && tsw_binding_key(r.binding) == 0);
        put(&r, "x", view(0, 8));
        assert_ok(bind(&r));
        assert_int_equal(r.engine.calls, 6);
    }
    tsw_tensor input = view(0, 8), output = view(1, 8);
    input.read_only = output.read_only = true;
    put(&r, "x", input);
    put(&r, "y", output);
    assert_fails(bind(&r), TSW_ERR_MISMATCH, "\"y\": its tensor is read-only");
    put(&r, "y", view(1, 8));
    assert_ok(bind(&r));
    r.rows = 10;
    assert_fails(bind(&r), TSW_ERR_MISMATCH, "rows = 10 is above its maximum of 9");
    r.rows = TSW_UNSET;
    assert_fails(bind(&r), TSW_ERR_NOT_FOUND, "rows has no value");
    close_rig(&r);
}

// Whatever came before, the engine ends up as a fresh binding would leave it.
TEST(any_history_gives_the_state_of_a_fresh_binding) {
    const char *names[] = {"x", "y", "extra", "spare", "unrelated"};
    uint64_t seed = 3;
    rig r;
    open_rig(&r, NULL);
    for (int step = 0; step < 3000; step++) {
        uint64_t dice = tsw_random(&seed);
        if (dice & 1) r.rows = (int64_t)(dice >> 8 & 255) % 10;
        if (dice & 2)
            put(&r, names[(dice >> 16) % 5], view(dice >> 24 & 3, (int64_t)(dice >> 28 & 7)));
        if (dice % 28 == 0) put(&r, "spare", (tsw_tensor){0});
        r.engine.fail_at = dice % 5 ? 0 : 1;
        tsw_status status = bind(&r);
        if (status == TSW_ERR_ENGINE) continue;

        recorder fresh = {.engine.ops = &ops, .count = PORTS};
        tsw_binding *binding;
        assert_ok(tsw_binding_create(r.registry, r.map, &fresh.engine, &binding, &error));
        assert_int_equal(tsw_binding_bind(binding, &r.rows, NULL), status);
        assert_true(tsw_binding_key(binding) == tsw_binding_key(r.binding));
        for (int i = 0; !status && i < PORTS; i++) {
            assert_ptr_equal(fresh.storage[i].handle, r.engine.storage[i].handle);
            assert_true(!fresh.bound[i] || tsw_shape_equal(&fresh.shapes[i], &r.engine.shapes[i]));
        }
        tsw_binding_destroy(binding);
    }
    close_rig(&r);
}

TEST(the_registry_must_match_the_engine) {
    rig r;
    tsw_binding *other;
    open_rig(&r, NULL);
    assert_ok(tsw_registry_add_engine(r.registry, &r.engine.engine, &error));
    assert_int_equal(tsw_registry_count(r.registry), PORTS);
    assert_fails(bind(&r), TSW_ERR_STATE, "registry grew");
    r.engine.count = 3;
    assert_fails(tsw_binding_create(r.registry, r.map, &r.engine.engine, &other, &error),
                 TSW_ERR_NOT_FOUND, "the engine has no tensor \"spare\"");
    close_rig(&r);
    open_rig(&r, NULL);
    assert_ok(tsw_registry_add(r.registry, &(tsw_spec){"extra", TSW_I8, .rank = 0}, NULL, &error));
    assert_fails(tsw_binding_create(r.registry, r.map, &r.engine.engine, &other, &error),
                 TSW_ERR_MISMATCH, "int8 input in the registry but a float32 input in the engine");
    close_rig(&r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_recorder_conforms),
        cmocka_unit_test(sends_only_what_changed_and_never_allocates),
        cmocka_unit_test(a_bad_tensor_changes_nothing),
        cmocka_unit_test(any_history_gives_the_state_of_a_fresh_binding),
        cmocka_unit_test(the_registry_must_match_the_engine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
