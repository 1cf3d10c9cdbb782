#include "base/arith.h"
#include "fixtures.h"

enum { INPUT, BIAS, HIDDEN, SQUASHED, OUTPUT, VALUE_COUNT, OP_COUNT = 3 };

// Three operations, each of which adds the bias to every byte.
typedef struct chain {
    tsw_value values[VALUE_COUNT];
    tsw_op ops[OP_COUNT];
    tsw_subgraph main;
    tsw_graph graph;
} chain;

static void make_chain(chain *c, tsw_op_kind kind) {
    static const uint32_t ids[] = {INPUT, BIAS, HIDDEN, BIAS, SQUASHED, BIAS, OUTPUT};
    for (int i = 0; i < VALUE_COUNT; i++)
        c->values[i] = value_of("v", TSW_VALUE_ACTIVATION, TSW_U8, TSW_SHAPE(1, 8, 8, 2));
    c->values[BIAS] = value_of("bias", TSW_VALUE_CONSTANT, TSW_U8, TSW_SHAPE(1));
    c->values[BIAS].data = "\12";
    c->values[BIAS].data_bytes = 1;
    for (size_t i = 0; i < OP_COUNT; i++)
        c->ops[i] =
            (tsw_op){.kind = kind, .inputs = {ids + 2 * i, 2}, .outputs = {ids + 2 * i + 2, 1}};
    c->main = (tsw_subgraph){0, OP_COUNT, {ids, 1}, {ids + 6, 1}};
    c->graph = (tsw_graph){c->values, c->ops, &c->main, VALUE_COUNT, OP_COUNT, 1};
}

static uint8_t *bytes_on(const tsw_backend *backend, uint32_t value) {
    return tsw_span_address(tsw_backend_find(backend, value)->storage);
}

static tsw_status add_bias(void *context, uint32_t op, const tsw_backend *backend,
                           __attribute__((unused)) tsw_error *error) {
    const tsw_op *at = &((chain *)context)->ops[op];
    for (int i = 0; i < 128; i++)
        bytes_on(backend, at->outputs.ids[0])[i] =
            bytes_on(backend, at->inputs.ids[0])[i] + *bytes_on(backend, BIAS);
    return TSW_OK;
}

static tsw_status do_nothing(void *context, __attribute__((unused)) uint32_t op,
                             __attribute__((unused)) const tsw_backend *backend, tsw_error *error) {
    return context ? tsw_error_set(error, TSW_ERR_ENGINE, "%s", (char *)context) : TSW_OK;
}

static void run_chain(tsw_schedule *schedule, chain *c) {
    tsw_error error;
    const tsw_backend *first = tsw_schedule_backend(schedule, 0);
    for (int i = 0; i < 128; i++) bytes_on(first, INPUT)[i] = (uint8_t)i;
    assert_ok_retried(tsw_schedule_run(schedule, add_bias, c, &error));
    for (int i = 0; i < 128; i++) assert_int_equal(bytes_on(first, OUTPUT)[i], i + 30);
}

TEST(derives_notices_and_sharing) {
    tsw_error error;
    const struct {
        tsw_schedule_options options;
        uint64_t tensors;
        bool in_place;
    } cases[] = {{{0}, 3, true},
                 {{.unshared = TSW_SHARE_IN_PLACE, .reuse_inputs = 1}, 2, false},
                 {{.unshared = TSW_SHARE_ALL}, 3, false}};
    for (size_t i = 0; i < TSW_LENGTH(cases); i++) {
        chain c;
        make_chain(&c, TSW_OP_ELEMENTWISE);
        tsw_schedule *schedule;
        assert_ok(tsw_schedule_create(&c.graph, &cases[i].options, &schedule, &error));
        assert_int_equal(tsw_builder_arena(tsw_schedule_builder(schedule, 0)).bytes,
                         cases[i].tensors * 128);
        const tsw_backend *backend = tsw_schedule_backend(schedule, 0);
        assert_int_equal(bytes_on(backend, HIDDEN) == bytes_on(backend, SQUASHED),
                         cases[i].in_place);
        assert_null(tsw_schedule_backend(schedule, 1));
        run_chain(schedule, &c);
        tsw_schedule_destroy(schedule);
    }
}

TEST(copies_only_what_cannot_migrate) {
    tsw_error error;
    fake_device device = fake_device_make(NULL);
    const tsw_backend_options seconds[] = {
        {0}, {.layout = TSW_LAYOUT_NCHW}, {.memory = &device.memory}};
    for (size_t i = 0; i < TSW_LENGTH(seconds); i++) {
        chain c;
        make_chain(&c, TSW_OP_OTHER);
        tsw_backend_options backends[] = {{0}, seconds[i]};
        tsw_schedule_options options = {
            .backend_count = 2, .backends = backends, .op_backends = (uint32_t[]){0, 1, 0}};
        tsw_schedule *schedule;
        assert_ok(tsw_schedule_create(&c.graph, &options, &schedule, &error));
        assert_int_equal(tsw_schedule_copy_count(schedule), i ? 2 : 0);
        const tsw_backend *first = tsw_schedule_backend(schedule, 0);
        const tsw_backend *second = tsw_schedule_backend(schedule, 1);
        assert_int_equal(tsw_backend_find(second, HIDDEN) == tsw_backend_find(first, HIDDEN),
                         i == 0);
        assert_int_equal(!tsw_backend_find_native(second, BIAS), i < 2);
        assert_null(tsw_backend_find(second, INPUT));
        run_chain(schedule, &c);
        assert_int_equal(tsw_backend_find(second, HIDDEN)->shape.dims[1], i == 1 ? 2 : 8);
        assert_int_equal(bytes_on(second, SQUASHED)[1], i == 1 ? 22 : 21);
        tsw_schedule_destroy(schedule);
    }
}

static const tsw_tensor *manager_at(void *context, uint32_t operand) {
    const tsw_tensor *tensor = (tsw_tensor *)context + operand;
    return tsw_tensor_is_null(tensor) ? NULL : tensor;
}

TEST(copies_into_and_out_of_a_view) {
    tsw_error error;
    chain c;
    make_chain(&c, TSW_OP_ELEMENTWISE);
    tsw_tensor managed[VALUE_COUNT] = {0};
    tsw_backend_options backends[] = {
        {0}, {.layout = TSW_LAYOUT_NCHW, .find = manager_at, .context = managed}};
    tsw_schedule_options options = {
        .backend_count = 2, .backends = backends, .op_backends = (uint32_t[]){0, 1, 1}};
    tsw_schedule *schedule;
    assert_fails(tsw_schedule_create(&c.graph, &options, &schedule, &error), TSW_ERR_NOT_FOUND,
                 "operand 1 is not in its tensor manager");
    for (int i = BIAS; i < VALUE_COUNT; i++)
        assert_ok(tsw_tensor_allocate(&managed[i], "own", TSW_U8,
                                      i == BIAS ? TSW_SHAPE(1) : TSW_SHAPE(1, 2, 8, 8), NULL,
                                      &error));
    assert_ok(tsw_schedule_create(&c.graph, &options, &schedule, &error));
    assert_null(tsw_schedule_builder(schedule, 1));
    run_chain(schedule, &c);
    assert_fails(tsw_schedule_resize(schedule, SQUASHED, TSW_SHAPE(1), &error), TSW_ERR_NOT_FOUND,
                 "operand 3");
    tsw_tensor_release(&managed[HIDDEN]);
    assert_fails(tsw_schedule_run(schedule, add_bias, &c, &error), TSW_ERR_NOT_FOUND,
                 "copying operand 2");
    tsw_schedule_destroy(schedule);
    for (int i = 0; i < VALUE_COUNT; i++) tsw_tensor_release(&managed[i]);
}

TEST(a_run_names_what_is_missing) {
    tsw_error error;
    chain c;
    make_chain(&c, TSW_OP_OTHER);
    c.values[INPUT].kind = TSW_VALUE_EXTERNAL;
    c.values[SQUASHED].spec.rank = TSW_ANY;
    tsw_schedule *schedule;
    for (int i = 0; i < OP_COUNT; i++) c.ops[i].inputs.count = 1;
    assert_ok(tsw_schedule_create(&c.graph, NULL, &schedule, &error));
    assert_fails(tsw_schedule_resize(schedule, BIAS, TSW_SHAPE(1), &error), TSW_ERR_NOT_FOUND,
                 "operand 1");
    assert_fails(tsw_schedule_run(schedule, do_nothing, NULL, &error), TSW_ERR_STATE,
                 "operation 0: operand 0 (\"v\"): used before it is bound");
    uint8_t bytes[128];
    tsw_tensor user;
    assert_ok(tsw_tensor_wrap(&user, "user", TSW_U8, TSW_SHAPE(1, 8, 8, 2), bytes, &error));
    assert_ok(tsw_builder_bind(tsw_schedule_builder(schedule, 0), INPUT, &user, &error));
    assert_fails(tsw_schedule_run(schedule, do_nothing, NULL, &error), TSW_ERR_STATE,
                 "operation 1: operand 3 (\"v\"): it is dynamic");
    assert_fails(tsw_schedule_run(schedule, do_nothing, "no kernel", &error), TSW_ERR_ENGINE,
                 "operation 0: no kernel");
    assert_fails(tsw_schedule_resize(schedule, 99, TSW_SHAPE(1), &error), TSW_ERR_NOT_FOUND, "99");
    tsw_schedule_destroy(schedule);
}

TEST(nothing_read_only_is_written) {
    tsw_error error;
    chain c;
    make_chain(&c, TSW_OP_OTHER);
    c.values[OUTPUT].kind = TSW_VALUE_EXTERNAL;
    tsw_schedule *schedule;
    assert_ok(tsw_schedule_create(&c.graph, NULL, &schedule, &error));
    uint8_t bytes[128];
    tsw_tensor user;
    assert_ok(tsw_tensor_wrap(&user, "user", TSW_U8, TSW_SHAPE(1, 8, 8, 2), bytes, &error));
    user.read_only = true;
    assert_ok(tsw_builder_bind(tsw_schedule_builder(schedule, 0), OUTPUT, &user, &error));
    assert_fails(tsw_schedule_run(schedule, do_nothing, NULL, &error), TSW_ERR_MISMATCH,
                 "operation 2: operand 4 (\"v\"): it is read-only");
    user.read_only = false;
    assert_ok(tsw_builder_bind(tsw_schedule_builder(schedule, 0), OUTPUT, &user, &error));
    assert_ok(tsw_schedule_run(schedule, do_nothing, NULL, &error));
    tsw_schedule_destroy(schedule);

    c.ops[2].outputs = IDS(OUTPUT, BIAS);
    c.values[OUTPUT].kind = TSW_VALUE_ACTIVATION;
    assert_ok(tsw_schedule_create(&c.graph, NULL, &schedule, &error));
    assert_fails(tsw_schedule_run(schedule, do_nothing, NULL, &error), TSW_ERR_MISMATCH,
                 "(\"bias\"): it is read-only");
    tsw_schedule_destroy(schedule);
}

TEST(refuses_bad_graphs) {
    tsw_error error;
    chain c;
    make_chain(&c, TSW_OP_OTHER);
    fake_device device = fake_device_make(NULL);
    tsw_backend_options backends[] = {{0}, {.memory = &device.memory}};
    tsw_schedule_options options = {.backends = backends, .op_backends = (uint32_t[]){0, 1, 0}};
    tsw_schedule *schedule;
    assert_fails(tsw_schedule_create(&c.graph, &options, &schedule, &error), TSW_ERR_ARGUMENT,
                 "operation 1");
    options.backend_count = TSW_MAX_BACKENDS + 1;
    assert_fails(tsw_schedule_create(&c.graph, &options, &schedule, &error), TSW_ERR_LIMIT, "16");
    options.backend_count = 2;
    c.values[BIAS].kind = TSW_VALUE_VARIABLE;
    assert_fails(tsw_schedule_create(&c.graph, &options, &schedule, &error), TSW_ERR_UNSUPPORTED,
                 "operand 1 is a variable");
    c.main.inputs.count = 0;
    assert_fails(tsw_schedule_create(&c.graph, NULL, &schedule, &error), TSW_ERR_FORMAT,
                 "read before it is written");
    c.graph.value_count--;
    assert_fails(tsw_schedule_create(&c.graph, NULL, &schedule, &error), TSW_ERR_ARGUMENT,
                 "operand 4");
    c.graph.subgraph_count = 2;
    assert_fails(tsw_schedule_create(&c.graph, NULL, &schedule, &error), TSW_ERR_UNSUPPORTED,
                 "one subgraph");
}

enum { PARTS = 3, ROW = 64 };

typedef struct joiner {
    tsw_schedule *schedule;
    int64_t sizes[PARTS];
} joiner;

static tsw_status join_parts(void *context, uint32_t op, const tsw_backend *backend,
                             __attribute__((unused)) tsw_error *error) {
    joiner *j = context;
    if (op == 0) memset(bytes_on(backend, 1), 1, ROW);
    for (uint32_t i = 0, at = 0; op == 1 && i < PARTS; at += (uint32_t)j->sizes[i++])
        memmove(bytes_on(backend, PARTS) + at, bytes_on(backend, i), (size_t)j->sizes[i]);
    for (int i = 0; op == 2 && i < ROW; i++) assert_int_equal(bytes_on(backend, 1)[i], 1);
    return TSW_OK;
}

// Only the middle part shares the output, and neither of those two changes shape.
TEST(a_part_survives_its_neighbours_trading_sizes) {
    tsw_error error;
    tsw_value values[] = {bytes_value(ROW), bytes_value(ROW), bytes_value(ROW),
                          bytes_value((int64_t)PARTS * ROW)};
    tsw_op ops[] = {{.outputs = IDS(1)},
                    {.kind = TSW_OP_CONCAT, .inputs = IDS(0, 1, 2), .outputs = IDS(3)},
                    {.inputs = IDS(1, 3, TSW_NO_ID)}};
    tsw_subgraph main = {.op_count = 3, .inputs = IDS(0, 2)};
    joiner j = {.sizes = {ROW + 8, ROW, ROW - 8}};
    assert_ok(
        tsw_schedule_create(&(tsw_graph){values, ops, &main, 4, 3, 1}, NULL, &j.schedule, &error));
    const tsw_backend *backend = tsw_schedule_backend(j.schedule, 0);
    assert_ptr_equal(bytes_on(backend, 1), bytes_on(backend, 3) + ROW);
    for (uint32_t i = 0; i < PARTS; i += 2) {
        assert_ok(tsw_schedule_resize(j.schedule, i, TSW_SHAPE(j.sizes[i]), &error));
        memset(bytes_on(backend, i), 9, (size_t)j.sizes[i]);
    }
    assert_ok(tsw_schedule_run(j.schedule, join_parts, &j, &error));
    tsw_schedule_destroy(j.schedule);
}

static tsw_status create_and_run(const tsw_allocator *allocator,
                                 __attribute__((unused)) void *context) {
    tsw_error error;
    chain c;
    make_chain(&c, TSW_OP_ELEMENTWISE);
    fake_device device = fake_device_make(allocator);
    tsw_backend_options backends[] = {
        {0}, {.layout = TSW_LAYOUT_NCHW, .memory = &device.memory}, {0}};
    tsw_schedule_options options = {.backend_count = 3,
                                    .backends = backends,
                                    .op_backends = (uint32_t[]){2, 1, 2},
                                    .allocator = allocator};
    tsw_schedule *schedule;
    assert_ok_retried(tsw_schedule_create(&c.graph, &options, &schedule, &error));
    run_chain(schedule, &c);
    tsw_schedule_destroy(schedule);
    return TSW_OK;
}

TEST(survives_each_allocation_failing) { fail_each_allocation(create_and_run, NULL); }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(derives_notices_and_sharing),
        cmocka_unit_test(copies_only_what_cannot_migrate),
        cmocka_unit_test(copies_into_and_out_of_a_view),
        cmocka_unit_test(a_run_names_what_is_missing),
        cmocka_unit_test(nothing_read_only_is_written),
        cmocka_unit_test(refuses_bad_graphs),
        cmocka_unit_test(a_part_survives_its_neighbours_trading_sizes),
        cmocka_unit_test(survives_each_allocation_failing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
