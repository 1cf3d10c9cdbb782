// Executes random graphs. Each kernel writes a pattern, and each read is compared with a copy of
// the value that lives outside the library. extra.cmake routes the library's malloc through here.
#include <stdio.h>

#include "base/arith.h"
#include "fixtures.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.
static long mallocs;
void *__real_calloc(size_t count, size_t bytes), *__real_realloc(void *block, size_t bytes);
void *__wrap_calloc(size_t count, size_t bytes), *__wrap_realloc(void *block, size_t bytes);
void *__real_malloc(size_t bytes), *__wrap_malloc(size_t bytes);
void *__wrap_malloc(size_t bytes) { return mallocs++, __real_malloc(bytes); }
void *__wrap_calloc(size_t count, size_t bytes) { return mallocs++, __real_calloc(count, bytes); }
void *__wrap_realloc(void *block, size_t bytes) { return mallocs++, __real_realloc(block, bytes); }
// NOLINTEND(bugprone-reserved-identifier)

// Every tensor is uint32 [rows, 2, width, 4] in NHWC, so joining rows is contiguous in each layout.
enum { MOST_VALUES = 96, MOST_OPS = 36, MOST_ROWS = 64, MOST_WORDS = MOST_ROWS * 32, CHANNELS = 4 };
enum { HOST, OTHER_HOST, PLANAR_HOST, DEVICE, PLANAR_DEVICE, BACKEND_COUNT };
enum { GROWTH = 1, SYMBOLS = 2, BACKENDS = 4, FEATURE_SETS = 8 };

typedef struct model {
    uint64_t random;
    unsigned features;
    int64_t width;
    tsw_registry *registry;
    tsw_value values[MOST_VALUES];
    tsw_op ops[MOST_OPS];
    uint32_t op_ids[MOST_OPS][5], op_backends[MOST_OPS], inputs[3], outputs[3];
    uint32_t variable; // Read and updated by each operation of no special kind on the host.
    tsw_subgraph main;
    tsw_graph graph;
    tsw_schedule *schedule;
    int64_t symbols[2];
    int64_t most_rows[MOST_VALUES], rows[MOST_VALUES];
    uint32_t expected[MOST_VALUES][MOST_WORDS];   // In NHWC.
    uint32_t user_bytes[MOST_VALUES][MOST_WORDS]; // For constants and external values.
    bool growing;
    long in_place, migrants, copies, pooled; // Across all graphs.
} model;

static model the_model;

static uint32_t below(model *m, uint64_t bound) {
    return (uint32_t)(tsw_random(&m->random) % bound);
}
static size_t row_words(const model *m) { return (size_t)m->width * 2 * CHANNELS; }
static size_t words_of(const model *m, uint32_t id) { return (size_t)m->rows[id] * row_words(m); }

static bool is_planar(uint32_t backend) {
    return backend == PLANAR_HOST || backend == PLANAR_DEVICE;
}

static tsw_shape shape_of(const model *m, int64_t rows, bool planar) {
    return planar ? TSW_SHAPE(rows, CHANNELS, 2, m->width) : TSW_SHAPE(rows, 2, m->width, CHANNELS);
}

// Where the element with index `i` in NHWC lies.
static size_t place(const model *m, size_t i, bool planar) {
    size_t within = i % row_words(m);
    return planar ? i - within + within % CHANNELS * 2 * (size_t)m->width + within / CHANNELS : i;
}

static uint32_t add_value(model *m, tsw_value_kind kind, tsw_dim rows, int64_t most_rows) {
    tsw_error error;
    uint32_t id = m->graph.value_count++, tensor;
    char name[16];
    (void)snprintf(name, sizeof name, "v%u", (unsigned)id);
    tsw_spec spec = tsw_spec_make(name, TSW_U32, shape_of(m, 0, false));
    spec.dims[0] = rows;
    assert_ok(tsw_registry_add(m->registry, &spec, &tensor, &error));
    m->values[id] = (tsw_value){.spec = tsw_registry_spec(m->registry, tensor), .kind = kind};
    m->most_rows[id] = most_rows;
    return id;
}

static uint32_t add_fresh(model *m, tsw_value_kind kind) {
    static const char *const expressions[] = {"n", "n * m // 3", "7 - n", "(n + m) % 4", "m"};
    tsw_dim rows = {.extent = 1 + below(m, 4)};
    if (m->features & SYMBOLS && below(m, 3)) rows = (tsw_dim){0, expressions[below(m, 5)]};
    if (m->features & GROWTH && !below(m, 8)) rows = (tsw_dim){.extent = TSW_ANY};
    return add_value(m, kind, rows, 8);
}

static tsw_dim rows_of(const model *m, uint32_t id) { return m->values[id].spec.dims[0]; }
static bool is_open(tsw_dim rows) { return !rows.expression && rows.extent == TSW_ANY; }

static uint32_t add_joined(model *m, tsw_ids parts) {
    char text[2048] = "0";
    int64_t sum = 0, most = 0;
    bool open = false, symbolic = false;
    for (uint32_t i = 0; i < parts.count; i++) {
        tsw_dim rows = rows_of(m, parts.ids[i]);
        size_t end = strlen(text);
        if (rows.expression)
            (void)snprintf(text + end, sizeof text - end, "+%s", rows.expression);
        else
            (void)snprintf(text + end, sizeof text - end, "+%d", (int)rows.extent);
        symbolic |= rows.expression != NULL;
        open |= is_open(rows);
        sum += rows.extent;
        most += m->most_rows[parts.ids[i]];
    }
    tsw_dim rows = {open ? TSW_ANY : sum, symbolic && !open ? text : NULL};
    return add_value(m, TSW_VALUE_ACTIVATION, rows, most);
}

static void add_op(model *m) {
    uint32_t index = m->graph.op_count++, *ids = m->op_ids[index], count = m->graph.value_count;
    tsw_op *op = &m->ops[index];
    *op = (tsw_op){.kind = below(m, 6), .inputs = {ids, 1 + below(m, 3)}, .outputs = {ids + 3, 1}};
    bool switches = m->features & BACKENDS && !below(m, 3);
    m->op_backends[index] = switches ? below(m, BACKEND_COUNT)
                            : index  ? m->op_backends[index - 1]
                                     : 0;
    int64_t most = 0;
    for (uint32_t i = 0; i < op->inputs.count; i++) {
        ids[i] = count - 1 - below(m, below(m, 4) ? 3 : count - 1);
        most += m->most_rows[ids[i]];
    }
    tsw_dim rows = rows_of(m, ids[0]);
    bool cuts = op->kind == TSW_OP_SLICE || op->kind == TSW_OP_SPLIT;
    if ((op->kind == TSW_OP_CONCAT && most > MOST_ROWS) ||
        (cuts && (rows.expression || rows.extent < 2)))
        op->kind = TSW_OP_OTHER;
    most = m->most_rows[ids[0]];
    if (op->kind == TSW_OP_OTHER) {
        if (m->op_backends[index] == HOST && !below(m, 3)) ids[0] = m->variable;
        ids[3] = add_fresh(m, below(m, 8) ? TSW_VALUE_ACTIVATION : TSW_VALUE_EXTERNAL);
        if (!below(m, 4)) ids[3 + op->outputs.count++] = add_fresh(m, TSW_VALUE_ACTIVATION);
    } else if (op->kind == TSW_OP_CONCAT) {
        ids[3] = add_joined(m, op->inputs);
    } else if (cuts) {
        int64_t cut = 1 + below(m, (uint64_t)rows.extent - 1);
        op->offset_bytes = (uint64_t)cut * row_words(m) * 4;
        if (op->kind == TSW_OP_SPLIT)
            ids[3] = add_value(m, TSW_VALUE_ACTIVATION, (tsw_dim){cut, NULL}, most);
        op->outputs.count += op->kind == TSW_OP_SPLIT;
        ids[2 + op->outputs.count] =
            add_value(m, TSW_VALUE_ACTIVATION, (tsw_dim){rows.extent - cut, NULL}, most);
    } else {
        ids[3] = add_value(m, TSW_VALUE_ACTIVATION, rows, most);
    }
}

static void make_graph(model *m) {
    m->width = 1 + below(m, 4);
    m->graph = (tsw_graph){m->values, m->ops, &m->main, 0, 0, 1};
    m->variable = add_value(m, TSW_VALUE_VARIABLE, (tsw_dim){2, NULL}, 2);
    uint32_t constant = add_value(m, TSW_VALUE_CONSTANT, (tsw_dim){2, NULL}, 2);
    m->rows[m->variable] = m->rows[constant] = 2;
    for (size_t i = 0; i < words_of(m, constant); i++) {
        m->expected[m->variable][i] = 0;
        m->expected[constant][i] = m->user_bytes[constant][i] = below(m, UINT32_MAX);
    }
    m->values[constant].data = m->user_bytes[constant];
    m->values[constant].data_bytes = words_of(m, constant) * 4;
    for (int i = 0; i < 3; i++)
        m->inputs[i] = add_fresh(m, i ? TSW_VALUE_ACTIVATION : TSW_VALUE_EXTERNAL);
    for (uint32_t count = 1 + below(m, MOST_OPS); count; count--) add_op(m);
    for (int i = 0; i < 3; i++)
        m->outputs[i] = m->op_ids[i ? below(m, m->graph.op_count) : m->graph.op_count - 1][3];
    m->main = (tsw_subgraph){0, m->graph.op_count, {m->inputs, 3}, {m->outputs, 3}};
}

// The stand-in device's handles are host pointers, which its kernels here make use of.
static uint32_t *words_on(const tsw_backend *backend, uint32_t id) {
    return tsw_span_address(tsw_backend_find(backend, id)->storage);
}

static void check(const model *m, uint32_t backend_index, uint32_t id) {
    const tsw_backend *backend = tsw_schedule_backend(m->schedule, backend_index);
    tsw_shape shape = shape_of(m, m->rows[id], is_planar(backend_index));
    assert_true(tsw_shape_equal(&tsw_backend_find(backend, id)->shape, &shape));
    const uint32_t *words = words_on(backend, id);
    for (size_t i = 0; i < words_of(m, id); i++)
        if (words[place(m, i, is_planar(backend_index))] != m->expected[id][i])
            fail_msg("value %u is corrupt at word %zu", (unsigned)id, i);
}

// Asks for a resize only where a runtime would know that it must.
static void set_rows(model *m, uint32_t backend_index, uint32_t id, int64_t rows) {
    tsw_error error;
    tsw_shape shape = shape_of(m, m->rows[id] = rows, is_planar(backend_index));
    const tsw_tensor *tensor =
        tsw_backend_find(tsw_schedule_backend(m->schedule, backend_index), id);
    bool moves = !tsw_shape_equal(&tensor->shape, &shape) || is_open(rows_of(m, id));
    assert_true(!moves || m->features & GROWTH);
    if (moves) assert_ok(tsw_schedule_resize(m->schedule, id, shape, &error));
}

static int64_t pick_rows(model *m, uint32_t id) {
    tsw_error error;
    tsw_shape shape;
    if (is_open(rows_of(m, id)) || (m->growing && !below(m, 6))) return below(m, 9);
    assert_ok(tsw_registry_resolve(m->registry, id, m->symbols, &shape, &error));
    return shape.dims[0];
}

static void fill(model *m, uint32_t backend_index, uint32_t id) {
    uint32_t *words = words_on(tsw_schedule_backend(m->schedule, backend_index), id);
    for (size_t i = 0; i < words_of(m, id); i++)
        words[place(m, i, is_planar(backend_index))] = m->expected[id][i] = below(m, UINT32_MAX);
}

// Copies rows unless they are in place already.
static void move_rows(model *m, const tsw_backend *backend, uint32_t to, int64_t to_row,
                      uint32_t from, int64_t from_row, int64_t rows) {
    if (!rows) return;
    size_t bytes = (size_t)rows * row_words(m) * 4;
    size_t to_word = (size_t)to_row * row_words(m), from_word = (size_t)from_row * row_words(m);
    memcpy(m->expected[to] + to_word, m->expected[from] + from_word, bytes);
    uint32_t *target = words_on(backend, to) + to_word,
             *source = words_on(backend, from) + from_word;
    m->in_place += target == source;
    if (target != source) memcpy(target, source, bytes);
}

// The second input repeats if it is shorter.
static void combine(model *m, const tsw_backend *backend, uint32_t out, uint32_t a, uint32_t b) {
    uint32_t *target = words_on(backend, out), *left = words_on(backend, a),
             *right = words_on(backend, b);
    size_t period = words_of(m, b);
    for (size_t i = 0; i < words_of(m, out); i++) {
        target[i] = left[i] * 3 + (period ? right[i % period] : 1);
        m->expected[out][i] = m->expected[a][i] * 3 + (period ? m->expected[b][i % period] : 1);
    }
    m->in_place += target && (target == left || target == right);
}

static tsw_status kernel(void *context, uint32_t index, const tsw_backend *backend,
                         __attribute__((unused)) tsw_error *error) {
    model *m = context;
    const tsw_op *op = &m->ops[index];
    const uint32_t *in = op->inputs.ids, *out = op->outputs.ids;
    uint32_t on = m->op_backends[index], last = out[op->outputs.count - 1];
    int64_t rows = m->rows[in[0]], total = 0;
    int64_t cut = TSW_MIN(rows, (int64_t)(op->offset_bytes / 4 / row_words(m)));
    for (uint32_t i = 0; i < op->inputs.count; i++) {
        check(m, on, in[i]);
        total += m->rows[in[i]];
        m->migrants += !tsw_backend_find_native(backend, in[i]);
    }
    if (op->kind == TSW_OP_OTHER) {
        for (uint32_t i = 0; i < op->outputs.count; i++)
            set_rows(m, on, out[i], pick_rows(m, out[i]));
        for (uint32_t i = 0; i < op->outputs.count; i++) fill(m, on, out[i]);
        if (in[0] == m->variable) fill(m, on, in[0]);
    } else if (op->kind == TSW_OP_ELEMENTWISE) {
        set_rows(m, on, last, rows);
        combine(m, backend, last, in[0], in[op->inputs.count - 1]);
    } else if (op->kind == TSW_OP_CONCAT) {
        set_rows(m, on, last, total);
        total = 0;
        for (uint32_t i = 0; i < op->inputs.count; total += m->rows[in[i++]])
            move_rows(m, backend, last, total, in[i], 0, m->rows[in[i]]);
    } else {
        if (op->kind == TSW_OP_SPLIT) set_rows(m, on, out[0], cut);
        set_rows(m, on, last, rows - cut);
        if (op->kind == TSW_OP_SPLIT) move_rows(m, backend, out[0], 0, in[0], 0, cut);
        move_rows(m, backend, last, 0, in[0], cut, rows - cut);
    }
    for (uint32_t i = 0; op->kind != TSW_OP_ELEMENTWISE && i < op->inputs.count; i++)
        check(m, on, in[i]);
    for (uint32_t i = 0; i < op->outputs.count; i++) check(m, on, out[i]);
    return TSW_OK;
}

static void run(model *m, uint64_t seed) {
    tsw_error error;
    m->random = seed;
    m->growing = m->features & GROWTH && below(m, 3);
    m->symbols[0] = below(m, 7);
    m->symbols[1] = 1 + below(m, 4);
    assert_ok(tsw_schedule_resolve(m->schedule, m->symbols, &error));
    for (int i = 0; i < 3; i++) {
        set_rows(m, HOST, m->inputs[i], pick_rows(m, m->inputs[i]));
        tsw_shape shape = shape_of(m, m->rows[m->inputs[i]], false);
        if (m->growing) assert_ok(tsw_schedule_resize(m->schedule, m->inputs[i], shape, &error));
        fill(m, HOST, m->inputs[i]);
    }
    assert_ok(tsw_schedule_run(m->schedule, kernel, m, &error));
    for (int i = 0; i < 3; i++) check(m, HOST, m->outputs[i]);
    for (uint32_t id = 0; id < m->graph.value_count; id++)
        if (m->values[id].kind == TSW_VALUE_EXTERNAL) check(m, HOST, id);
}

static void execute(uint64_t seed, const tsw_allocator *allocator) {
    tsw_error error;
    model *m = &the_model;
    m->random = seed;
    m->features = seed % FEATURE_SETS;
    assert_ok(tsw_registry_create(allocator, &m->registry, &error));
    assert_ok(tsw_registry_add_symbol(m->registry, "n", 0, 6, NULL, &error));
    assert_ok(tsw_registry_add_symbol(m->registry, "m", 1, 4, NULL, &error));
    make_graph(m);
    fake_device device = fake_device_make(allocator);
    device.memory.alignment = UINT64_C(16) << below(m, 4);
    tsw_backend_options backends[BACKEND_COUNT] = {
        [PLANAR_HOST] = {.layout = TSW_LAYOUT_NCHW},
        [DEVICE] = {.memory = &device.memory},
        [PLANAR_DEVICE] = {.layout = TSW_LAYOUT_NCHW, .memory = &device.memory},
    };
    tsw_plan_options plan = {.strategy = TSW_STRATEGY_QUICK};
    tsw_builder_options builder = {.registry = m->registry, .plan = &plan};
    tsw_schedule_options options = {.backend_count = m->features & BACKENDS ? BACKEND_COUNT : 1,
                                    .backends = backends,
                                    .op_backends = m->op_backends,
                                    .reuse_inputs = below(m, 2),
                                    .builder = &builder,
                                    .allocator = allocator};
    assert_ok(tsw_schedule_create(&m->graph, &options, &m->schedule, &error));
    for (uint32_t id = 0; id < m->graph.value_count; id++) {
        if (m->values[id].kind != TSW_VALUE_EXTERNAL) continue;
        tsw_tensor user;
        assert_ok(
            tsw_tensor_wrap(&user, "", TSW_U32, shape_of(m, 8, false), m->user_bytes[id], &error));
        user.shape.dims[0] = TSW_MAX(rows_of(m, id).extent, 0);
        assert_ok(tsw_builder_bind(tsw_schedule_builder(m->schedule, HOST), id, &user, &error));
    }
    for (uint64_t i = 0; i < 5; i++) run(m, seed * 5 + i);

    // Repeating a run allocates nothing, but for the buffers that stage the device's mappings.
    long before = m->features & BACKENDS ? device.allocations : mallocs;
    run(m, seed * 5 + 4);
    assert_int_equal(m->features & BACKENDS ? device.allocations : mallocs, before);

    m->copies += tsw_schedule_copy_count(m->schedule);
    m->pooled += tsw_builder_pool_bytes(tsw_schedule_builder(m->schedule, HOST)) > 8 * row_words(m);
    tsw_schedule_destroy(m->schedule);
    tsw_registry_destroy(m->registry);
}

TEST(every_read_finds_what_was_written) {
    enum { GRAPHS = 800 / SHRINK };
    for (uint64_t seed = 0; seed < GRAPHS; seed++) execute(seed, NULL);
    assert_true(mallocs > GRAPHS);
    assert_true(the_model.in_place > 10L * GRAPHS);
    assert_true(the_model.migrants > 3L * GRAPHS);
    assert_true(the_model.copies > GRAPHS);
    assert_true(the_model.pooled > GRAPHS / 4);
}

TEST(a_static_buffer_needs_no_malloc) {
    static char buffer[2 << 20];
    tsw_allocator allocator = tsw_allocator_from_buffer(buffer, sizeof buffer);
    long before = mallocs;
    for (uint64_t seed = 5000; seed < 5016 + 80 / SHRINK; seed++) execute(seed, &allocator);
    assert_int_equal(mallocs, before);
    // Nothing leaked, since the whole buffer is free again.
    assert_non_null(allocator.reallocate(allocator.context, NULL, sizeof buffer - 64));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_read_finds_what_was_written),
        cmocka_unit_test(a_static_buffer_needs_no_malloc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
