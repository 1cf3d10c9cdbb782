#include <stdio.h>

#include "base/arith.h"
#include "fixtures.h"

enum { MOST = 24 };

typedef struct layout {
    tsw_registry *registry;
    tsw_buffer buffers[MOST];
    uint32_t tensors[MOST];
    tsw_problem problem;
    tsw_symbolic *plan;
} layout;

static void begin(layout *l, int64_t most_a, int64_t most_b) {
    tsw_error error;
    *l = (layout){.problem = {.buffers = l->buffers, .alignment = 1}};
    assert_ok(tsw_registry_create(NULL, &l->registry, &error));
    assert_ok(tsw_registry_add_symbol(l->registry, "a", 1, most_a, NULL, &error));
    assert_ok(tsw_registry_add_symbol(l->registry, "b", 0, most_b, NULL, &error));
}

static void add(layout *l, const char *expression, int64_t lower, int64_t upper) {
    uint32_t index = l->problem.buffer_count++;
    char name[16];
    (void)snprintf(name, sizeof name, "t%u", (unsigned)index);
    l->tensors[index] = expression ? add_expression(l->registry, name, expression) : TSW_NO_ID;
    l->buffers[index] = (tsw_buffer){.lower = lower, .upper = upper, .size_bytes = 50};
}

static tsw_status create(layout *l, tsw_error *error) {
    return tsw_symbolic_create(&l->problem, l->registry, l->tensors, NULL, &l->plan, error);
}

static void end(layout *l) {
    tsw_symbolic_destroy(l->plan);
    tsw_registry_destroy(l->registry);
}

static void make_random(layout *l, uint64_t seed, int64_t most_a, int64_t most_b) {
    static const char *const expressions[] = {
        NULL,
        "a",
        "7 * b",
        "a * b",
        "b * b // 4",
        "40 - b",
        "9 * (b % 7)",
        "b + (-b % 8)",
        "ceiling(b/3) * a",
        "(a - 4) ** 2 * 9",
        "a * (40 - b)",
        "abs(b - 17) * 5",
        "(a + b) % 5 * 30",
        "min(b, 31 - b) * 6",
        "b / 2",
        "600 // (b + a)",
    };
    tsw_error error;
    begin(l, most_a, most_b);
    l->problem.alignment = UINT64_C(1) << tsw_random(&seed) % 5;
    for (uint64_t count = 1 + tsw_random(&seed) % 12; count; count--) {
        int64_t lower = (int64_t)(tsw_random(&seed) % 8);
        add(l, expressions[tsw_random(&seed) % TSW_LENGTH(expressions)], lower,
            lower + (int64_t)(tsw_random(&seed) % 5));
    }
    assert_ok(create(l, &error));
}

// The arena at these values, whose offsets must pass the verifier. Zero if they give no shapes.
static bool verified_arena(layout *l, const int64_t *values, uint64_t *out_bytes) {
    tsw_error error;
    uint64_t verified;
    if (tsw_symbolic_resolve(l->plan, values, out_bytes, NULL)) return false;
    for (uint32_t i = 0; i < l->problem.buffer_count; i++) {
        if (l->tensors[i] == TSW_NO_ID) continue;
        tsw_shape shape;
        assert_ok(tsw_registry_resolve(l->registry, l->tensors[i], values, &shape, &error));
        assert_true(tsw_shape_equal(&shape, tsw_symbolic_shape(l->plan, i)));
        l->buffers[i].size_bytes = (uint64_t)shape.dims[0];
    }
    assert_ok(
        tsw_problem_verify(&l->problem, tsw_symbolic_offsets(l->plan), 0, NULL, &verified, &error));
    assert_int_equal(*out_bytes, verified);
    return true;
}

static void check_max(layout *l, const int64_t *values, uint64_t expected) {
    tsw_error error;
    uint64_t bytes;
    bool exact;
    assert_ok(tsw_symbolic_max_bytes(l->plan, values, &bytes, &exact, &error));
    assert_true(exact);
    assert_int_equal(bytes, expected);
}

TEST(range_and_largest_value_agree_with_brute_force) {
    enum { A = 6, B = 44 };
    for (uint64_t seed = 0; seed < 120 / SHRINK; seed++) {
        tsw_error error;
        layout l;
        make_random(&l, seed, A, B);
        uint64_t overall = 0, random = seed;
        for (int64_t a = 1; a <= A; a++) {
            uint64_t arenas[B + 1], most = 0;
            for (int64_t b = 0; b <= B; b++) {
                if (verified_arena(&l, (int64_t[]){a, b}, &arenas[b]))
                    most = TSW_MAX(most, arenas[b]);
                else
                    arenas[b] = UINT64_MAX;
            }
            check_max(&l, (int64_t[]){a, TSW_UNSET}, most);
            overall = TSW_MAX(overall, most);
            for (int trial = 0; trial < 6; trial++) {
                uint64_t capacity = arenas[tsw_random(&random) % (B + 1)];
                capacity = TSW_MIN(capacity, most);
                capacity -= capacity && trial % 2;
                int64_t expected = B, found = -1;
                while (expected >= 0 && arenas[expected] > capacity) expected--;
                assert_fails(tsw_symbolic_largest_value(l.plan, (int64_t[]){a, 3}, 1, capacity,
                                                        &found, &error),
                             expected < 0 ? TSW_ERR_NO_FIT : TSW_OK, "no value of b");
                assert_int_equal(found, expected);
            }
        }
        check_max(&l, NULL, overall);
        end(&l);
    }
}

TEST(wide_ranges_are_exact) {
    tsw_error error;
    layout l;
    begin(&l, 64, 131070 / SHRINK);
    add(&l, "a * (b + (-b % 128))", 0, 2);
    add(&l, "a * (b % 1000) * 7", 1, 3);
    add(&l, "min(b, 131072 - b) * (65 - a)", 1, 4);
    assert_ok(create(&l, &error));
    // Each size is linear in a, so the most is at one end of its range.
    uint64_t most = 0, bytes;
    int64_t largest = -1, found;
    for (int64_t b = 0; b <= 131070 / SHRINK; b++) {
        assert_ok(tsw_symbolic_resolve(l.plan, (int64_t[]){1, b}, &bytes, &error));
        most = TSW_MAX(most, bytes);
        assert_ok(tsw_symbolic_resolve(l.plan, (int64_t[]){64, b}, &bytes, &error));
        most = TSW_MAX(most, bytes);
        if (bytes <= 5000000) largest = b;
    }
    check_max(&l, NULL, most);
    assert_ok(tsw_symbolic_largest_value(l.plan, (int64_t[]){64, 0}, 1, 5000000, &found, &error));
    assert_int_equal(found, largest);
    end(&l);
}

TEST(says_when_it_gives_only_a_bound) {
    tsw_error error;
    layout l;
    begin(&l, 1, 1000000000);
    add(&l, "b", 0, 1);
    add(&l, "1000000000 - b", 0, 1);
    assert_ok(create(&l, &error));
    uint64_t bytes;
    bool exact;
    int64_t value;
    assert_ok(tsw_symbolic_max_bytes(l.plan, NULL, &bytes, &exact, &error));
    assert_false(exact);
    assert_true(bytes >= 1000000000 && bytes < 1000100000);
    if (SHRINK == 1)
        assert_fails(
            tsw_symbolic_largest_value(l.plan, (int64_t[]){1, 0}, 1, 999999999, &value, &error),
            TSW_ERR_LIMIT, "gave up");
    end(&l);
}

TEST(unbounded_symbols_resolve_but_have_no_range) {
    tsw_error error;
    layout l;
    begin(&l, INT64_MAX, INT64_MAX);
    add(&l, "a * b", 0, 2);
    add(&l, "b", 1, 3);
    assert_ok(create(&l, &error));
    uint64_t bytes;
    int64_t value;
    assert_fails(tsw_symbolic_max_bytes(l.plan, NULL, &bytes, NULL, &error), TSW_ERR_LIMIT, "2^63");
    assert_fails(tsw_symbolic_resolve(l.plan, (int64_t[]){1, INT64_MAX}, &bytes, &error),
                 TSW_ERR_LIMIT, "2^63");
    assert_fails(tsw_symbolic_resolve(l.plan, (int64_t[]){0, 1}, &bytes, &error), TSW_ERR_MISMATCH,
                 "a = 0 is below");
    assert_ok(
        tsw_symbolic_largest_value(l.plan, (int64_t[]){3, TSW_UNSET}, 1, 4003, &value, &error));
    assert_int_equal(value, 1000);
    assert_ok(tsw_symbolic_largest_value(l.plan, (int64_t[]){1, 0}, 1, UINT64_MAX, &value, &error));
    assert_int_equal(value, INT64_MAX / 2);
    assert_fails(tsw_symbolic_largest_value(l.plan, NULL, 1, 4003, &value, &error),
                 TSW_ERR_NOT_FOUND, "a has no value");
    assert_fails(tsw_symbolic_largest_value(l.plan, NULL, 2, 4003, &value, &error),
                 TSW_ERR_ARGUMENT, "no symbol 2");
    end(&l);
}

TEST(a_family_is_one_block) {
    tsw_error error;
    layout l;
    begin(&l, 9, 99);
    add(&l, "a * b + 60", 2, 3);
    add(&l, NULL, 0, 3);
    add(&l, "b", 0, 1);
    l.buffers[1].placement = TSW_PLACE_INSIDE;
    l.buffers[1].offset = 10;
    assert_ok(create(&l, &error));
    uint64_t bytes = 0;
    assert_true(verified_arena(&l, (int64_t[]){2, 20}, &bytes));
    assert_int_equal(bytes, 120);
    assert_null(tsw_symbolic_shape(l.plan, 1));
    tsw_symbolic_destroy(l.plan);

    l.buffers[2].placement = TSW_PLACE_INSIDE;
    l.buffers[2].parent = 1;
    assert_fails(create(&l, &error), TSW_ERR_ARGUMENT, "buffer #2: its parent");
    l.buffers[2].placement = TSW_PLACE_PINNED;
    assert_fails(create(&l, &error), TSW_ERR_ARGUMENT, "pins");
    l.buffers[2] = (tsw_buffer){.lower = 1};
    assert_fails(create(&l, &error), TSW_ERR_ARGUMENT, "lifetime");
    l.buffers[2].lower = 0;
    l.tensors[2] = 3;
    assert_fails(create(&l, &error), TSW_ERR_ARGUMENT, "registry");
    tsw_spec open = tsw_spec_make("open", TSW_U8, TSW_SHAPE(TSW_ANY));
    assert_ok(tsw_registry_add(l.registry, &open, &l.tensors[2], &error));
    assert_fails(create(&l, &error), TSW_ERR_ARGUMENT, "\"open\"");
    l.problem.alignment = 3;
    assert_fails(create(&l, &error), TSW_ERR_ARGUMENT, "power of two");
    end(&l);
}

TEST(a_builder_resolves_without_allocating) {
    tsw_error error;
    layout l;
    begin(&l, 4, 100);
    add(&l, "a * b * 128", 0, 0);
    for (uint64_t capacity = 0; capacity <= 10000; capacity += 10000) {
        fake_device device = fake_device_make(NULL);
        tsw_builder_options options = {.registry = l.registry, .capacity_bytes = capacity};
        workbench bench = workbench_open(&device.memory, &options);
        tsw_value value = {.spec = tsw_registry_spec(l.registry, 0)};
        claim(&bench, 0, value);
        claim(&bench, 1, bytes_value(128));
        value.kind = TSW_VALUE_EXTERNAL;
        claim(&bench, 2, value);
        value.spec.dims[0].expression = "a";
        assert_fails(tsw_builder_register(bench.builder, 3, &value, &error), TSW_ERR_NOT_FOUND,
                     "registry");
        assert_ok(tsw_builder_allocate(bench.builder, &error));
        assert_non_null(tsw_builder_symbolic(bench.builder));
        assert_int_equal(tsw_builder_arena(bench.builder).bytes, capacity ? capacity : 401 * 128);
        const tsw_tensor *tensor;
        assert_fails(tsw_builder_tensor(bench.builder, 1, &tensor, &error), TSW_ERR_STATE,
                     "symbols");
        assert_fails(tsw_builder_resize(bench.builder, 1, TSW_SHAPE(1), &error), TSW_ERR_STATE,
                     "symbols");
        assert_ok(tsw_builder_resolve(bench.builder, (int64_t[]){2, 3}, &error));
        assert_fails(tsw_builder_resolve(bench.builder, (int64_t[]){4, 100}, &error),
                     capacity ? TSW_ERR_NO_FIT : TSW_OK, "need 51,328 bytes");
        for (uint32_t i = 0; i <= 2; i += 2)
            assert_int_equal(tsw_builder_find(bench.builder, i)->shape.dims[0],
                             capacity ? 6 * 128 : 400 * 128);
        assert_int_equal(device.allocations, 1);
        workbench_close(&bench);
    }
    end(&l);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(range_and_largest_value_agree_with_brute_force),
        cmocka_unit_test(wide_ranges_are_exact),
        cmocka_unit_test(says_when_it_gives_only_a_bound),
        cmocka_unit_test(unbounded_symbols_resolve_but_have_no_range),
        cmocka_unit_test(a_family_is_one_block),
        cmocka_unit_test(a_builder_resolves_without_allocating),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
