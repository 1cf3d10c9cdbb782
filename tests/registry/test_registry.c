#include "support/check.h"
#include "support/llm_layout.h"

static tsw_error error;

static tsw_registry *make_llm(const tsw_allocator *allocator) {
    tsw_registry *registry;
    assert_ok_retried(tsw_registry_create(allocator, &registry, &error));
    for (int i = 0; i < LLM_SYMBOLS; i++)
        assert_ok_retried(tsw_registry_add_symbol(registry, llm_symbols[i].name, llm_symbols[i].min,
                                                  llm_symbols[i].max, NULL, &error));
    for (int i = 0; i < LLM_SPECS; i++)
        assert_ok_retried(tsw_registry_add(registry, &llm_specs[i], NULL, &error));
    return registry;
}

static tsw_status describe_and_resolve(const tsw_allocator *allocator, void *context) {
    (void)context;
    tsw_registry *registry = make_llm(allocator);
    assert_int_equal(tsw_registry_count(registry), LLM_TENSORS);
    assert_int_equal(tsw_registry_template_count(registry), LLM_SPECS);
    tsw_spec template = tsw_registry_template(registry, 7), layer = tsw_registry_spec(registry, 38);
    assert_true(tsw_spec_equal(&template, &llm_specs[7]));
    assert_true(!strcmp(layer.name, "past_key_values_31") && layer.layers == 0);
    assert_false(tsw_registry_contains(registry, "past_key_values_32"));
    assert_false(tsw_registry_contains(registry, "past_key_values_%d"));
    assert_ok_retried(
        tsw_registry_add_state(registry, "present_key_values_%d", "past_key_values_%d", &error));
    assert_int_equal(tsw_registry_state_partner(registry, 38), 70);
    assert_int_equal(tsw_registry_state_partner(registry, 0), TSW_NO_ID);

    int64_t values[LLM_SYMBOLS];
    tsw_shape shape;
    tsw_registry_clear_values(registry, values);
    assert_ok(tsw_registry_set_value(registry, values, "batch", 3, &error));
    assert_ok(tsw_registry_set_value(registry, values, "capacity", 257, &error));
    assert_ok(tsw_registry_resolve(registry, 5, values, &shape, &error));
    assert_string_equal(tsw_shape_format(&shape).text, "[3,2,3]");
    tsw_spec other = {.rank = 2, .dims = {{.expression = "batch * capacity"}, {.extent = 5}}};
    assert_ok_retried(tsw_registry_resolve_spec(registry, &other, values, &shape, &error));
    assert_string_equal(tsw_shape_format(&shape).text, "[771,5]");
    tsw_registry_destroy(registry);
    return TSW_OK;
}

TEST(describes_an_llm_even_when_allocations_fail) {
    fail_each_allocation(describe_and_resolve, NULL);
}

TEST(a_refused_spec_leaves_no_trace) {
    tsw_registry *registry = make_llm(NULL);
    tsw_spec spec = {"x_2", TSW_F32, .rank = 0};
    assert_ok(tsw_registry_add(registry, &spec, NULL, &error));
    spec =
        (tsw_spec){"x_%d", TSW_F32, .layers = 4, .rank = 1, .dims = {{.expression = "fresh + 1"}}};
    assert_fails(tsw_registry_add(registry, &spec, NULL, &error), TSW_ERR_ARGUMENT,
                 "\"x_2\" is taken");
    assert_false(tsw_registry_contains(registry, "x_0"));
    assert_int_equal(tsw_registry_find_symbol(registry, "fresh"), TSW_NO_ID);
    spec.layers = UINT32_MAX;
    assert_fails(tsw_registry_add(registry, &spec, NULL, &error), TSW_ERR_LIMIT,
                 "1,000,000 tensors");

    uint32_t id;
    spec.name = "%s%n.%d.%d";
    spec.layers = 2;
    assert_ok(tsw_registry_add(registry, &spec, &id, &error));
    assert_string_equal(tsw_registry_name(registry, id + 1), "%s%n.1.1");
    assert_ok(tsw_registry_add_symbol(registry, "unused", 0, 1, &id, &error));
    assert_false(tsw_registry_symbol(registry, id).referenced);
    assert_true(
        tsw_registry_symbol(registry, tsw_registry_find_symbol(registry, "fresh")).referenced);
    assert_fails(tsw_registry_add_symbol(registry, "n", 5, 4, NULL, &error), TSW_ERR_ARGUMENT,
                 "empty");
    tsw_registry_destroy(registry);
}

TEST(state_pairs_are_checked_whole) {
    tsw_registry *registry = make_llm(NULL);
    assert_fails(tsw_registry_add_state(registry, "logits", "inputs_embeds", &error),
                 TSW_ERR_MISMATCH, "is float32 but");
    assert_fails(tsw_registry_add_state(registry, "inputs_embeds", "logits", &error),
                 TSW_ERR_NOT_FOUND, "no output \"inputs_embeds\"");
    assert_fails(tsw_registry_add_state(registry, "present_key_values_%d", "inputs_embeds", &error),
                 TSW_ERR_ARGUMENT, "another pair");
    assert_ok(
        tsw_registry_add_state(registry, "present_key_values_9", "past_key_values_8", &error));
    assert_fails(
        tsw_registry_add_state(registry, "present_key_values_%d", "past_key_values_%d", &error),
        TSW_ERR_ARGUMENT, "another pair");
    assert_int_equal(tsw_registry_state_partner(registry, 7), TSW_NO_ID);
    tsw_registry_destroy(registry);
}

static tsw_status solve_from_inputs(const tsw_allocator *allocator, void *context) {
    (void)context;
    tsw_registry *registry = make_llm(allocator);
    for (char name[] = "a"; *name <= 'z'; name[0]++)
        assert_ok_retried(tsw_registry_add_symbol(registry, name, 0, 99, NULL, &error));
    assert_ok_retried(tsw_registry_add_symbol(registry, "my size?", 0, 99, NULL, &error));
    tsw_spec mask = {"mask", TSW_I8, .rank = 3,
                     .dims = {{0, "a + sequence"}, {0, "my size?"}, {0, "2 * b"}}};
    assert_ok_retried(tsw_registry_add(registry, &mask, NULL, &error));
    int64_t values[LLM_SYMBOLS + 27];
    uint32_t ids[] = {LLM_TENSORS, 5, 0};
    tsw_shape shapes[] = {TSW_SHAPE(40, 7, 6), TSW_SHAPE(2, 2, 2), TSW_SHAPE(2, 9, 64)};
    tsw_registry_clear_values(registry, values);
    assert_ok_retried(tsw_registry_solve(registry, ids, shapes, 3, values, &error));
    assert_true(values[BATCH] == 2 && values[SEQUENCE] == 9 && values[LLM_SYMBOLS] == 31);
    assert_true(values[LLM_SYMBOLS + 26] == 7 && values[CAPACITY] == TSW_UNSET);
    tsw_registry_destroy(registry);
    return TSW_OK;
}

TEST(solves_symbols_from_inputs) { fail_each_allocation(solve_from_inputs, NULL); }

TEST(solving_names_the_tensor_that_disagrees) {
    tsw_registry *registry = make_llm(NULL);
    const struct {
        tsw_shape page_table;
        const char *message;
    } cases[] = {
        {TSW_SHAPE(3, 2, 1), "\"kv_page_table\": dimension 0 is 3 but batch = 2"},
        {TSW_SHAPE(2, 3, 1), "expected the shape [batch,2,ceil(capacity/128)] but found [2,3,1]"},
        {TSW_SHAPE(2, 2, 4), "not for any capacity in its range"},
    };
    int64_t values[LLM_SYMBOLS];
    for (size_t i = 0; i < 3; i++) {
        tsw_shape shapes[] = {TSW_SHAPE(2), cases[i].page_table};
        tsw_registry_clear_values(registry, values);
        assert_fails(tsw_registry_solve(registry, (uint32_t[]){2, 5}, shapes, 2, values, &error),
                     TSW_ERR_MISMATCH, cases[i].message);
    }
    assert_fails(tsw_registry_set_value(registry, values, "batch", 5, &error), TSW_ERR_MISMATCH,
                 "batch = 5 is above its maximum of 4");
    assert_fails(tsw_registry_set_value(registry, values, "bach", 1, &error), TSW_ERR_NOT_FOUND,
                 "bach");
    tsw_registry_destroy(registry);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(describes_an_llm_even_when_allocations_fail),
        cmocka_unit_test(a_refused_spec_leaves_no_trace),
        cmocka_unit_test(state_pairs_are_checked_whole),
        cmocka_unit_test(solves_symbols_from_inputs),
        cmocka_unit_test(solving_names_the_tensor_that_disagrees),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
