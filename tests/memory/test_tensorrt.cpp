// The TensorRT adapter, against the stand-in.
#include "tenstow/tensorrt.hpp"

#include "support/engine_suite.h"

using nvinfer1::Dims;
using nvinfer1::ICudaEngine;
using nvinfer1::IExecutionContext;
using nvinfer1::TensorIOMode;

static tsw_error error;

// Host bytes that pass for a GPU's.
static const tsw_memory &gpu() {
    static tsw_memory_ops ops = *tsw_memory_cpu()->ops;
    ops.copy = [](const tsw_memory *, tsw_span to, tsw_span from, tsw_direction, tsw_error *) {
        memcpy(tsw_span_address(to), tsw_span_address(from), from.bytes);
        return tsw_status{TSW_OK};
    };
    static const tsw_memory memory = {&ops, TSW_DEVICE_CUDA, 0, 512, {}};
    return memory;
}

static float *floats(const IExecutionContext &context, const char *name) {
    return static_cast<float *>(context.addresses.at(name));
}

static ICudaEngine doubler() {
    ICudaEngine engine;
    engine.tensors = {{"y", TensorIOMode::kOUTPUT, {2, {-1, 4}}},
                      {"x", TensorIOMode::kINPUT, {2, {-1, 4}}}};
    engine.output_shape = [](const IExecutionContext &context) { return context.shapes.at("x"); };
    engine.compute = [](IExecutionContext &context) {
        for (int64_t i = 0; i < context.shapes.at("x").d[0] * 4; i++)
            floats(context, "y")[i] = 2 * floats(context, "x")[i];
    };
    return engine;
}

// An adapter whose tensors are imported and bound with their own shapes.
struct Rig {
    IExecutionContext context;
    tenstow::TensorRtEngine engine;
    tsw_registry *registry = nullptr;
    tsw_map *map = nullptr;
    tsw_binding *binding = nullptr;
    std::vector<tsw_tensor> tensors;

    explicit Rig(const ICudaEngine &network) : context(network), engine(context, gpu(), nullptr) {
        assert_ok(engine.open(&error));
        assert_ok(tsw_registry_create(nullptr, &registry, &error));
        assert_ok(tsw_registry_add_engine(registry, &engine, &error));
        assert_ok(tsw_map_create(nullptr, &map, &error));
        assert_ok(tsw_binding_create(registry, map, &engine, &binding, &error));
    }
    ~Rig() {
        tsw_binding_destroy(binding);
        tsw_map_destroy(map);
        tsw_registry_destroy(registry);
        for (tsw_tensor &tensor : tensors) tsw_tensor_release(&tensor);
    }
    void *put(const char *name, tsw_shape shape, const tsw_memory &memory = gpu()) {
        tsw_dtype dtype = tsw_registry_spec(registry, tsw_registry_find(registry, name)).dtype;
        assert_ok(
            tsw_tensor_allocate(&tensors.emplace_back(), name, dtype, shape, &memory, &error));
        assert_ok(tsw_map_put(map, name, &tensors.back(), nullptr, &error));
        void *data = tsw_span_address(tensors.back().storage);
        return data ? memset(data, 0, tensors.back().storage.bytes) : nullptr;
    }
    tsw_status step() {
        tsw_status status = tsw_binding_bind(binding, nullptr, &error);
        return status ? status : engine.ops->run(&engine, &error);
    }
};

TEST(conforms) {
    for (int mode = 0; mode < 4; mode++) {
        ICudaEngine network = doubler();
        network.data_dependent = mode & 1;
        IExecutionContext context(network);
        {
            tenstow::TensorRtEngine engine(context, gpu(), nullptr);
            assert_ok(mode & 2 ? engine.open(&error, {"y"}) : engine.open(&error));
            engine_conforms(&engine, &gpu());
        }
        assert_null(context.allocators["y"]);
    }
}

TEST(a_switch_of_profile_rebinds_and_changes_the_key) {
    ICudaEngine network = doubler();
    network.profile_limits = {2, 100};
    Rig rig(network);
    rig.put("x", {2, {2, 4}});
    rig.put("y", {2, {50, 4}});
    assert_ok(rig.step());
    uint64_t key = tsw_binding_key(rig.binding);
    assert_ok(rig.engine.select_profile(0, &error));
    assert_ok(rig.step());
    assert_int_equal(rig.context.setter_calls, 3);
    assert_ok(rig.engine.select_profile(1, &error));
    assert_ok(rig.step());
    assert_true(tsw_binding_key(rig.binding) != key);
    assert_ok(rig.engine.select_profile(0, &error));
    assert_ok(rig.step());
    assert_true(tsw_binding_key(rig.binding) == key);

    rig.put("x", {2, {50, 4}});
    assert_fails(rig.step(), TSW_ERR_ENGINE,
                 "\"x\": TensorRT refused the shape [50,4] in profile 0");
    assert_ok(rig.engine.select_profile(1, &error));
    assert_ok(rig.step());
    assert_fails(rig.engine.select_profile(2, &error), TSW_ERR_NOT_FOUND, "no profile 2");
}

TEST(an_empty_tensor_gets_a_dummy_address) {
    for (bool data_dependent : {false, true}) {
        ICudaEngine network = doubler();
        network.data_dependent = data_dependent;
        Rig rig(network);
        assert_null(rig.put("x", {2, {0, 4}}));
        rig.put("y", {2, {0, 4}});
        assert_ok(rig.step());
    }
}

TEST(an_output_that_fits_arrives_though_tensorrt_asked_for_more) {
    ICudaEngine network = doubler();
    network.data_dependent = true;
    network.output_multiple = 512;
    Rig rig(network);
    static_cast<float *>(rig.put("x", {2, {2, 4}}))[7] = 21;
    auto *y = static_cast<float *>(rig.put("y", {2, {2, 4}}));
    assert_ok(rig.step());
    assert_true(y[7] == 42);
}

TEST(an_output_that_updates_an_input_must_share_its_buffer) {
    ICudaEngine network = doubler();
    network.aliases = {{"y", "x"}};
    Rig rig(network);
    auto *x = static_cast<float *>(rig.put("x", {2, {1, 4}}));
    rig.put("y", {2, {1, 4}});
    assert_fails(rig.step(), TSW_ERR_MISMATCH, "output \"y\" updates \"x\" in place");
    assert_ok(tsw_map_put(rig.map, "y", &rig.tensors[0], nullptr, &error));
    x[0] = 3;
    assert_ok(rig.step());
    assert_true(x[0] == 6);
    rig.put("x", {2, {1, 4}});
    assert_fails(rig.step(), TSW_ERR_MISMATCH, "in place");
    tenstow::TensorRtEngine other(rig.context, gpu(), nullptr);
    assert_fails(other.open(&error, {"y"}), TSW_ERR_MISMATCH, "in place");
}

TEST(an_output_that_is_too_small_is_never_written) {
    for (bool data_dependent : {false, true}) {
        ICudaEngine network = doubler();
        network.data_dependent = data_dependent;
        Rig rig(network);
        rig.put("x", {2, {5, 4}});
        rig.put("y", {2, {4, 4}});
        assert_fails(rig.step(), TSW_ERR_MISMATCH, "needs 80 bytes but its tensor holds 64");
    }
}

TEST(shape_tensors_are_on_the_host_and_read_on_every_run) {
    ICudaEngine network;
    network.tensors = {{"count",
                        TensorIOMode::kINPUT,
                        {0, {}},
                        nvinfer1::DataType::kINT32,
                        nvinfer1::TensorLocation::kHOST},
                       {"y", TensorIOMode::kOUTPUT, {1, {-1}}}};
    network.output_shape = [](const IExecutionContext &context) {
        return Dims{1, {*static_cast<int32_t *>(context.addresses.at("count"))}};
    };
    network.compute = [](IExecutionContext &) {};
    tsw_memory host = tsw_memory_from_allocator(nullptr, tenstow::tensorrt_alignment);
    Rig rig(network);
    rig.put("y", {1, {3}});
    rig.put("count", {});
    assert_fails(rig.step(), TSW_ERR_MISMATCH, "expected memory on cpu but its tensor is on cuda");
    auto *count = static_cast<int32_t *>(rig.put("count", {}, host));
    *count = 3;
    assert_ok(rig.step());
    *count = 4;
    assert_fails(rig.step(), TSW_ERR_MISMATCH, "output \"y\": shape [4] needs 16 bytes");
}

TEST(refuses_what_it_cannot_bind) {
    ICudaEngine network = doubler();
    IExecutionContext context(network);
    tenstow::TensorRtEngine engine(context, gpu(), nullptr);
    assert_fails(engine.open(&error, {"x"}), TSW_ERR_NOT_FOUND, "no output \"x\"");
    network.tensors[0].format = nvinfer1::TensorFormat::kCHW4;
    assert_fails(engine.open(&error), TSW_ERR_UNSUPPORTED, "\"y\" has a format other than linear");
}

TEST(contexts_that_take_turns_share_scratch) {
    ICudaEngine vision = doubler(), audio = doubler(), decoder = doubler();
    vision.scratch_bytes = 3072;
    audio.scratch_bytes = 1000;
    decoder.scratch_bytes = 4000;
    Rig a(vision), b(audio), c(decoder);
    c.put("x", {2, {1, 4}});
    c.put("y", {2, {1, 4}});
    assert_fails(c.step(), TSW_ERR_ENGINE, "could not enqueue");
    tsw_tensor scratch;
    assert_fails(tenstow::share_scratch({{&a.context, 1, 1}}, gpu(), &scratch, &error),
                 TSW_ERR_ARGUMENT, "no turn");
    assert_ok(tenstow::share_scratch({{&a.context, 0, 1}, {&b.context, 0, 1}, {&c.context, 1, 2}},
                                     gpu(), &scratch, &error));
    assert_int_equal(scratch.storage.bytes, 4072);
    assert_true(a.context.scratch && b.context.scratch == a.context.scratch + 3072);
    assert_ok(c.step());
    tsw_tensor_release(&scratch);
}

int main() {
    const CMUnitTest tests[] = {
        cmocka_unit_test(conforms),
        cmocka_unit_test(a_switch_of_profile_rebinds_and_changes_the_key),
        cmocka_unit_test(an_empty_tensor_gets_a_dummy_address),
        cmocka_unit_test(an_output_that_fits_arrives_though_tensorrt_asked_for_more),
        cmocka_unit_test(an_output_that_updates_an_input_must_share_its_buffer),
        cmocka_unit_test(an_output_that_is_too_small_is_never_written),
        cmocka_unit_test(shape_tensors_are_on_the_host_and_read_on_every_run),
        cmocka_unit_test(refuses_what_it_cannot_bind),
        cmocka_unit_test(contexts_that_take_turns_share_scratch),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
