// The arena, state and generation on an engine that is not ONNX Runtime.
#include "formats/onnx/schema.h"
#include "support/check.h"
#include "support/toy_engine.h"
#include "tenstow/generate.h"

static void put_value(tsw_bytes *out, uint32_t field, const char *name, tsw_dtype dtype,
                      const char *length, int64_t last) {
    size_t value = tsw_pb_open(out, field);
    tsw_pb_put_text(out, VALUE_NAME, name);
    size_t type = tsw_pb_open(out, VALUE_TYPE), tensor = tsw_pb_open(out, TYPE_TENSOR);
    tsw_pb_put_int(out, TENSOR_TYPE_DTYPE, dtype);
    size_t shape = tsw_pb_open(out, TENSOR_TYPE_SHAPE);
    for (int axis = 0; axis < (last ? 3 : 2); axis++) {
        size_t dim = tsw_pb_open(out, SHAPE_DIM);
        if (axis == 1)
            tsw_pb_put_text(out, DIM_NAME, length);
        else
            tsw_pb_put_int(out, DIM_EXTENT, axis ? last : 1);
        tsw_pb_close(out, dim);
    }
    size_t opened[] = {shape, tensor, type, value};
    for (int i = 0; i < 4; i++) tsw_pb_close(out, opened[i]);
}

static void put_node(tsw_bytes *out, const char *result, const char *type, const char *a,
                     const char *b) {
    size_t node = tsw_pb_open(out, GRAPH_NODE);
    tsw_pb_put_text(out, NODE_TYPE, type);
    tsw_pb_put_text(out, NODE_INPUT, a);
    if (b) tsw_pb_put_text(out, NODE_INPUT, b);
    tsw_pb_put_text(out, NODE_OUTPUT, result);
    size_t axis = tsw_pb_open(out, NODE_ATTRIBUTE);
    tsw_pb_put_text(out, ATTRIBUTE_NAME, "axis");
    tsw_pb_put_int(out, ATTRIBUTE_INT, 1);
    tsw_pb_put_int(out, ATTRIBUTE_TYPE, 2);
    tsw_pb_close(out, axis);
    tsw_pb_close(out, node);
}

// A decoder whose next token is four times the sum of all so far, modulo the words.
static tsw_bytes decoder(void) {
    tsw_bytes out = {0};
    tsw_pb_put_int(&out, MODEL_IR_VERSION, 8);
    size_t opset = tsw_pb_open(&out, MODEL_OPSET);
    tsw_pb_put_int(&out, OPSET_VERSION, 17);
    tsw_pb_close(&out, opset);
    size_t graph = tsw_pb_open(&out, MODEL_GRAPH);
    put_node(&out, "once", "Cast", "input_ids", NULL);
    put_node(&out, "twice", "Add", "once", "once");
    put_node(&out, "fourfold", "Add", "twice", "twice");
    put_node(&out, "present_0", "Concat", "past_0", "fourfold");
    put_node(&out, "logits", "Vote", "present_0", "fourfold");
    put_value(&out, GRAPH_INPUT, "input_ids", TSW_I64, "new", 0);
    put_value(&out, GRAPH_INPUT, "past_0", TSW_F32, "past", 0);
    put_value(&out, GRAPH_OUTPUT, "logits", TSW_F32, "new", TOY_WORDS);
    put_value(&out, GRAPH_OUTPUT, "present_0", TSW_F32, "all", 0);
    tsw_pb_close(&out, graph);
    return out;
}

static tsw_status open_decoder(toy_loader *toy, tsw_model_options options, tsw_model **out_model,
                               tsw_error *error) {
    tsw_bytes bytes = decoder();
    options.loader = &toy->loader;
    tsw_status status = tsw_model_open_bytes(bytes.data, bytes.size, &options, out_model, error);
    tsw_bytes_release(&bytes);
    return status;
}

static tsw_runner *open_runner(toy_loader *toy, bool keep_state, tsw_runner_options options) {
    tsw_error error;
    tsw_model *model;
    tsw_runner *runner;
    assert_ok(open_decoder(toy, (tsw_model_options){.keep_state = keep_state}, &model, &error));
    assert_ok(tsw_runner_create(model, &options, &runner, &error));
    tsw_model_destroy(model);
    return runner;
}

static const float *present(const tsw_runner *runner) {
    return tsw_span_address(tsw_runner_output(runner, "present_0")->storage);
}

TEST(runs_are_served_from_an_arena_with_its_alignment) {
    tsw_error error;
    toy_loader toy = toy_loader_make();
    tsw_runner *runner = open_runner(&toy, false, (tsw_runner_options){0});
    const tsw_runner_stats *stats = tsw_runner_get_stats(runner);
    assert_ok(
        tsw_runner_fill_inputs(runner, (tsw_extent[]){{"new", 1280}, {"past", 0}}, 2, 0, &error));
    const int64_t *ids = tsw_span_address(tsw_runner_input_at(runner, 0)->storage);
    for (int run = 0; run < 3; run++) {
        assert_ok(tsw_runner_run(runner, &error));
        assert_int_equal(stats->unplanned_allocations, run ? 0 : 5);
        for (int i = 0; i < 1280; i++) assert_true(present(runner)[i] == 4 * (float)ids[i]);
    }
    assert_int_equal(stats->arena_bytes, 1280 * sizeof(float) * (2 + TOY_WORDS));
    assert_true(toy.commits == 1 && toy.misaligned_blocks == 0);
    tsw_runner_destroy(runner);
    assert_true(toy.programs == 0 && toy.engines == 0);
}

static void feed(tsw_runner *runner, int64_t id) {
    tsw_error error;
    tsw_tensor ids;
    assert_ok(tsw_tensor_wrap(&ids, NULL, TSW_I64, TSW_SHAPE(1, 1), &id, &error));
    assert_ok(tsw_runner_set_input(runner, "input_ids", &ids, &error));
    assert_ok(tsw_runner_run(runner, &error));
}

TEST(state_is_kept_only_on_request) {
    tsw_error error;
    toy_loader toy = toy_loader_make();
    tsw_runner *plain = open_runner(&toy, false, (tsw_runner_options){0});
    tsw_runner *keeper = open_runner(&toy, true, (tsw_runner_options){0});
    for (int64_t id = 1; id <= 3; id++) feed(keeper, id);
    assert_memory_equal(present(keeper), ((float[]){4, 8, 12}), 3 * sizeof(float));
    assert_int_equal(tsw_state_scheme_of(tsw_runner_state(keeper), 1), TSW_STATE_TWO_BUFFERS);

    tsw_tensor ids;
    assert_ok(tsw_tensor_wrap(&ids, NULL, TSW_I64, TSW_SHAPE(1, 1), &(int64_t){1}, &error));
    assert_ok(tsw_runner_set_input(plain, "input_ids", &ids, &error));
    assert_fails(tsw_runner_run(plain, &error), TSW_ERR_NOT_FOUND, "\"past_0\" is not set");
    assert_null(tsw_runner_state(plain));

    // Another runner's state, as an input, stays as it was when it was set.
    assert_ok(
        tsw_runner_set_input(plain, "past_0", tsw_runner_output(keeper, "present_0"), &error));
    tsw_state_reset(tsw_runner_state(keeper));
    for (int i = 0; i < 3; i++) feed(keeper, 9);
    feed(plain, 5);
    assert_memory_equal(present(plain), ((float[]){4, 8, 12, 20}), 4 * sizeof(float));
    tsw_runner_destroy(plain);
    tsw_runner_destroy(keeper);
}

TEST(an_output_lasts_until_the_next_run_whatever_happens_to_the_state) {
    tsw_error error;
    tsw_tensor large;
    toy_loader toy = toy_loader_make();
    tsw_runner *runner = open_runner(&toy, true, (tsw_runner_options){0});
    tsw_state *kept = tsw_runner_state(runner);
    assert_ok(tsw_tensor_allocate(&large, NULL, TSW_F32, TSW_SHAPE(1, 1 << 20), NULL, &error));
    memset(tsw_span_address(large.storage), 0, tsw_tensor_bytes(&large));

    feed(runner, 1);
    for (int i = 0; i < 2; i++) assert_ok(tsw_state_set(kept, "past_0", &large, &error));
    const float *held = present(runner);
    assert_true(*held == 4);
    tsw_state_reset(kept);
    assert_true(*held == 4);

    feed(runner, 2);
    held = present(runner);
    tsw_state_reset(kept);
    assert_true(*held == 8 && present(runner) == held);

    feed(runner, 3);
    tsw_state_reset(kept); // Nobody has asked for this one, so its memory goes at once.
    assert_null(tsw_runner_output(runner, "present_0"));
    assert_non_null(tsw_runner_output(runner, "logits"));
    tsw_tensor_release(&large);
    tsw_runner_destroy(runner);
}

static bool check_token(void *sum, int64_t id) {
    assert_int_equal(id, 4 * *(int64_t *)sum % TOY_WORDS);
    *(int64_t *)sum += id;
    return true;
}

static tsw_status generate(const tsw_allocator *allocator, void *chunk_tokens) {
    toy_loader toy = toy_loader_make();
    tsw_model *model;
    tsw_generator *generator = NULL;
    int64_t prompt[] = {3, 1, 4, 1, 5, 9, 2, 6}, sum = 31;
    tsw_generate_options options = {.max_new_tokens = 6,
                                    .on_token = check_token,
                                    .context = &sum,
                                    .chunk_tokens = *(uint32_t *)chunk_tokens};
    tsw_status status = open_decoder(
        &toy, (tsw_model_options){.allocator = allocator, .keep_state = true}, &model, NULL);
    if (!status) status = tsw_generator_create(model, NULL, &generator, NULL);
    if (!status) status = tsw_generate(generator, prompt, 8, &options, NULL);
    if (!status) assert_int_equal(tsw_generator_get_stats(generator)->new_tokens, 6);
    tsw_generator_destroy(generator);
    tsw_model_destroy(model);
    assert_true(toy.programs == 0 && toy.engines == 0 && toy.misaligned_blocks == 0);
    return status;
}

TEST(it_generates_whole_or_in_chunks) {
    for (uint32_t chunk = 0; chunk <= 3; chunk += 3)
        assert_int_equal(generate(NULL, &chunk), TSW_OK);
    fail_each_allocation(generate, &(uint32_t){3});
}

static bool refuse(void *context) {
    (void)context;
    return false;
}

TEST(misuse_and_cancelling_are_named) {
    tsw_error error;
    tsw_model *model;
    toy_loader toy = toy_loader_make();
    tsw_runner *other,
        *runner = open_runner(&toy, false, (tsw_runner_options){.keep_going = refuse});
    assert_ok(
        tsw_runner_fill_inputs(runner, (tsw_extent[]){{"new", 1}, {"past", 1}}, 2, 0, &error));
    assert_fails(tsw_runner_run(runner, &error), TSW_ERR_CANCELLED, "cancelled");
    assert_fails(tsw_runner_create(tsw_runner_model(runner), &(tsw_runner_options){.threads = 2},
                                   &other, &error),
                 TSW_ERR_ARGUMENT, "when the model is opened");
    assert_fails(open_decoder(&toy, (tsw_model_options){.settings = (const char *[]){"a=1", NULL}},
                              &model, &error),
                 TSW_ERR_ARGUMENT, "no settings");
    assert_fails(open_decoder(&toy, (tsw_model_options){.library = "x"}, &model, &error),
                 TSW_ERR_ARGUMENT, "as well as a loader");
    tsw_runner_destroy(runner);
    toy.loader.alignment = 48;
    assert_fails(open_decoder(&toy, (tsw_model_options){0}, &model, &error), TSW_ERR_ARGUMENT,
                 "power of two");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_are_served_from_an_arena_with_its_alignment),
        cmocka_unit_test(state_is_kept_only_on_request),
        cmocka_unit_test(an_output_lasts_until_the_next_run_whatever_happens_to_the_state),
        cmocka_unit_test(it_generates_whole_or_in_chunks),
        cmocka_unit_test(misuse_and_cancelling_are_named),
    };
    setenv("TENSTOW_ONNXRUNTIME", "libnot-to-be-loaded.so", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
