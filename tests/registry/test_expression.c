#include "base/arith.h"
#include "base/bytes.h"
#include "registry/registry.h"
#include "support/check.h"

static tsw_error error;

// A registry whose one tensor has the one dimension `text`.
static tsw_status make(const char *text, tsw_registry **out) {
    assert_ok(tsw_registry_create(NULL, out, &error));
    tsw_spec spec = {"t", TSW_U8, .rank = 1, .dims = {{.expression = text}}};
    return tsw_registry_add(*out, &spec, NULL, &error);
}

static tsw_status evaluate(const char *text, int64_t value, int64_t *out_extent) {
    tsw_registry *registry;
    tsw_shape shape = {0};
    tsw_status status = make(text, &registry);
    if (!status) status = tsw_registry_resolve(registry, 0, (int64_t[]){value}, &shape, &error);
    tsw_registry_destroy(registry);
    *out_extent = shape.dims[0];
    return status;
}

TEST(every_exporters_spelling_evaluates_as_in_python) {
    const struct {
        const char *text;
        int64_t value, extent;
    } cases[] = {
        {"s77", 5, 5},
        {"unk__12", 0, 0},
        {"p2o.DynamicDimension.0", 9, 9},
        {"past_sequence_length + 1", 2047, 2048},
        {"encoder_sequence_length / 2", 3000, 1500},
        {"(((height - 1)//8)) + 1", 225, 29},
        {"(((height - 1)//8)) + 1", 0, 0},
        {"height**2", 7, 49},
        {"floor(floor(W/2 - 1/2)/2) + 1", 224, 56},
        {"ceiling(N/3)", 10, 4},
        {"past + (PythonMod(-past, 8))", 13, 16},
        {"TruncToInt(1.5*ToFloat(height))", 7, 10},
        {"n/3 + n/6", 10, 5},
        {"2**3**2 - -n**2", 2, 516},
        {"Max(1, n - 9, Min(n, 3)) * 2.00000000000000000000000", 5, 6},
        {"FloorDiv(n, 4) + CeilDiv(n, 4) + Abs(-n) % 4", 9, 6},
        {"RoundToInt(n/2) + round(n/2 + 1) + int(-n/2) + 8 * 2**-1", 5, 8},
        {" 10. ", 0, 10},
    };
    for (size_t i = 0; i < TSW_LENGTH(cases); i++) {
        int64_t extent;
        assert_ok(evaluate(cases[i].text, cases[i].value, &extent));
        assert_int_equal(extent, cases[i].extent);
    }
}

TEST(errors_name_the_cause) {
    int64_t extent;
    assert_fails(evaluate("n / 2", 7, &extent), TSW_ERR_MISMATCH, "\"n / 2\": it comes to 7/2");
    assert_fails(evaluate("n - 9", 7, &extent), TSW_ERR_MISMATCH, "-2, which is negative");
    assert_fails(evaluate("8 // n", 0, &extent), TSW_ERR_MISMATCH, "divides by zero");
    assert_fails(evaluate("n ** 64", 2, &extent), TSW_ERR_MISMATCH, "overflows");
    assert_fails(evaluate("n", TSW_UNSET, &extent), TSW_ERR_NOT_FOUND, "n has no value");
    assert_fails(evaluate("n +", 1, &extent), TSW_ERR_FORMAT, "at character 4");
    assert_fails(evaluate("", 1, &extent), TSW_ERR_FORMAT, "expected a number");
    assert_fails(evaluate("(n", 1, &extent), TSW_ERR_FORMAT, "expected \")\"");
    assert_fails(evaluate("n n", 1, &extent), TSW_ERR_FORMAT, "expected an operator");
    assert_fails(evaluate("Mod(n)", 1, &extent), TSW_ERR_FORMAT, "expected \",\"");
    assert_fails(evaluate("sqrt(n)", 1, &extent), TSW_ERR_FORMAT, "no function \"sqrt\"");
    assert_fails(evaluate("9223372036854775808", 1, &extent), TSW_ERR_LIMIT, "63 bits");
    static char text[5000];
    assert_fails(evaluate(memset(text, '(', 4000), 1, &extent), TSW_ERR_LIMIT, "nests");
    assert_fails(evaluate(memset(text, 'n', 4999), 1, &extent), TSW_ERR_LIMIT, "longer than");
}

static void write_random(tsw_bytes *text, uint64_t *seed, int depth) {
    static const char *const forms[] = {"(@+@)", "(@-@)",   "(@*@)",    "(@/@)",    "(@//@)",
                                        "(@%@)", "(@**@)",  "min(@,@)", "max(@,@)", "abs(@)",
                                        "(-@)",  "ceil(@)", "round(@)", "trunc(@)"};
    static const char *const leaves[] = {"n", "n", "n", "0",   "1",
                                         "2", "3", "8", "1.5", "3037000500"};
    uint64_t pick = tsw_random(seed);
    const char *form = depth ? forms[pick % TSW_LENGTH(forms)] : leaves[pick % TSW_LENGTH(leaves)];
    for (; *form; form++) {
        if (*form == '@')
            write_random(text, seed, (int)(tsw_random(seed) % (unsigned)depth));
        else
            tsw_bytes_append(text, form, 1);
    }
}

enum { TOP = 24 };

// `extents` holds the expression's value for each n, or -1.
static void compare_with_every_value(const tsw_registry *registry, const char *text,
                                     const int64_t extents[TOP + 1], int64_t low, int64_t high) {
    uint64_t least, most;
    tsw_registry_bound_bytes(registry, 0, &low, &high, &least, &most);
    for (int64_t n = low; n <= high; n++)
        if (extents[n] >= 0 && ((uint64_t)extents[n] < least || (uint64_t)extents[n] > most))
            fail_msg("%s leaves its bounds at n = %d", text, (int)n);
    int matches = 0;
    for (int n = 0; n <= TOP; n++) matches += extents[n] == extents[low];
    if (extents[low] < 0) return;
    int64_t solved = TSW_UNSET;
    assert_ok(tsw_registry_solve(registry, (uint32_t[]){0}, &TSW_SHAPE(extents[low]), 1, &solved,
                                 &error));
    assert_int_equal(solved, matches == 1 ? low : TSW_UNSET);
}

TEST(bounds_and_solutions_agree_with_brute_force) {
    uint64_t seed = 7;
    for (int round = 0; round < 6000; round++) {
        tsw_bytes text = {0};
        tsw_registry *registry;
        write_random(&text, &seed, 1 + round % 5);
        assert_ok(make(text.data, &registry));
        assert_ok(tsw_registry_add_symbol(registry, "n", 0, TOP, NULL, &error));
        int64_t extents[TOP + 1], low = (int64_t)(tsw_random(&seed) % (TOP + 1));
        for (int64_t n = 0; n <= TOP; n++) {
            tsw_shape shape;
            extents[n] = tsw_registry_resolve(registry, 0, &n, &shape, NULL) ? -1 : shape.dims[0];
        }
        compare_with_every_value(registry, text.data, extents, low,
                                 low + (int64_t)(tsw_random(&seed) % (uint64_t)(TOP + 1 - low)));
        tsw_registry_destroy(registry);
        tsw_bytes_release(&text);
    }
}

TEST(solves_over_the_whole_range_of_int64) {
    const char *texts[] = {"n + 1", "n**2 - 999000", "3*n/2 - 499", "n*n*n - 999998999",
                           "2001 - n"};
    const int64_t extents[] = {1001, 1000, 1001, 1001, 1001};
    for (size_t i = 0; i < TSW_LENGTH(texts); i++) {
        tsw_registry *registry;
        int64_t n = TSW_UNSET;
        assert_ok(make(texts[i], &registry));
        assert_ok(
            tsw_registry_solve(registry, (uint32_t[]){0}, &TSW_SHAPE(extents[i]), 1, &n, &error));
        assert_int_equal(n, 1000);
        tsw_registry_destroy(registry);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_exporters_spelling_evaluates_as_in_python),
        cmocka_unit_test(errors_name_the_cause),
        cmocka_unit_test(bounds_and_solutions_agree_with_brute_force),
        cmocka_unit_test(solves_over_the_whole_range_of_int64),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
