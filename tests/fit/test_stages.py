"""Loops, groups of channels, 1-D models and control flow, on the real TFLite Micro and LiteRT."""

import itertools
import math
import random

import pytest

from support import micro
from support.fitted import check_identical, check_litert, check_model
from support.tflite_models import RELU6, Net, random_graph, vision_model


def test_a_loop_pays_for_its_tables_once(fit):
    original = vision_model("squeezenet")
    looped, with_loops = fit(original, effort=10)
    unrolled, without = fit(original, "--no-loops", effort=10)
    assert looped["loops"] == len(micro.unpack(with_loops).subgraphs) // 2 > 0
    assert unrolled["loops"] == 0
    assert "WHILE" not in micro.kinds(without)
    assert looped["arena_bytes"] < unrolled["arena_bytes"]
    check_identical(original, with_loops, looped["arena_estimate_bytes"])


@pytest.mark.parametrize("first", [300, 340])
def test_random_graphs_in_loops_and_groups_are_identical(fit, first):
    loops = groups = 0
    for seed in range(first, first + 40):
        original = random_graph(seed)
        target = ["--target", "esp32-s3"] if seed % 2 else []
        result, fitted = fit(original, "--max-extra-macs", 100, *target, effort=4)
        arena_bytes = micro.ROOMY if target else result["arena_estimate_bytes"]
        check_identical(original, fitted, arena_bytes, invokes=2)
        if seed % 5 < 4:  # LiteRT wants newer operator versions for int16.
            check_litert(original, fitted)
        loops += result["loops"] > 0
        groups += b"from channel" in fitted
    assert min(loops, groups) >= 5


@pytest.mark.parametrize(("dtype", "channels"), [("int8", 16), ("float32", 8), ("int8", 24)])
def test_a_loop_writes_over_its_input(fit, dtype, channels):
    net = Net(dtype)
    x = net.input(1, 96, 32, 16)
    original = net.finish(net.conv(net.depthwise(net.conv(x, 64), 3), channels))
    result, fitted = fit(original, effort=30)
    larger = 96 * 32 * max(channels, 16) * (4 if dtype == "float32" else 1)
    assert result["loops"]
    assert result["planned_bytes"] < 1.4 * larger
    check_identical(original, fitted, result["arena_estimate_bytes"])
    check_litert(original, fitted)


def test_an_input_that_is_read_later_is_not_written_over(fit):
    net = Net()
    x = net.input(1, 96, 32, 16)
    view = net.reshape(net.reshape(x, 96, 512), *x.shape)
    y = net.conv(net.depthwise(net.conv(view, 64), 3), 16)
    original = net.finish(net.binary("MUL", x, net.global_pool(y)), y)
    result, fitted = fit(original, effort=30)
    assert result["loops"]
    check_identical(original, fitted, result["arena_estimate_bytes"])


def test_a_tensor_that_two_stages_need_is_computed_twice(fit):
    net = Net()
    wide = net.depthwise(net.conv(net.input(1, 48, 32, 2), 64, act=RELU6))
    gate = net.conv(net.mean(net.mean(wide, 2), 1), 64)
    original = net.finish(net.conv(net.binary("MUL", wide, gate), 2))
    result, fitted = fit(original, "--max-extra-macs", 100, "--budget", 80000, effort=30)
    assert result["planned_bytes"] < math.prod(wide.shape)
    check_identical(original, fitted, 80000)
    check_litert(original, fitted)


def test_an_image_with_its_channels_first_is_transposed_in_strips(fit):
    net = Net()
    x = net.transpose(net.input(1, 3, 96, 96), 0, 2, 3, 1)
    original = net.finish(net.conv(net.conv(x, 8, 3, 2), 4, 3, 2))
    assert fit(original, effort=10)[0]["planned_bytes"] < 1.5 * 3 * 96 * 96
    assert check_model(fit, original, 10) > 1.2


@pytest.mark.parametrize("name", ["conv1d_time_as_columns", "conv1d_time_as_rows"])
def test_time_may_be_either_axis(fit, corpus, name):
    original = (corpus / "tflite-cases" / f"{name}.tflite").read_bytes()
    assert check_model(fit, original, 50) >= 2


@pytest.mark.parametrize(("seed", "dtype"), [*enumerate(["int8", "float32", "int16"] * 4)])
def test_one_dimensional_models_tile_through_their_reshapes(fit, seed, dtype):
    """Converters put time in the columns for a convolution, and in the rows for pooling."""
    rng, net = random.Random(seed), Net(dtype, seed)
    x = net.input(1, rng.choice([1200, 1531, 2048]), 2)
    for channels in (32, 48):
        size, stride = (1, rng.choice([3, 4, 7])), (1, rng.choice([1, 2]))
        x = net.conv(net.reshape(x, 1, 1, *x.shape[1:]), channels, size, stride, rng.random() < 0.3)
        x = net.reshape(x, 1, *x.shape[2:])
        x = net.binary("ADD", x, x)
        x = net.pool(net.reshape(x, 1, x.shape[1], 1, channels), (4, 1), (4, 1), True)
        x = net.reshape(x, 1, x.shape[1], channels)
    original = net.finish(x)
    result, fitted = fit(original, effort=8)
    assert result["arena_bytes"] < result["arena_bytes_before"] / 2
    check_identical(original, fitted, result["arena_estimate_bytes"])
    if dtype != "int16":
        check_litert(original, fitted)


def test_float_pointwise_convolutions_keep_no_tables(fit):
    net = Net("float32")
    original = net.finish(net.conv(net.conv(net.input(1, 2, 2, 8), 512, act=RELU6), 512))
    result, fitted = fit(original, "--budget", "1MiB")
    assert micro.kinds(fitted) == {"FULLY_CONNECTED"}
    assert result["persistent_bytes"] <= result["persistent_bytes_before"] - 8000
    check_identical(original, fitted, result["arena_estimate_bytes"])
    check_litert(original, fitted)
    assert "FULLY_CONNECTED" not in micro.kinds(fit(original, "--target", "cortex-m7")[1])


def test_a_loops_state_is_in_the_arena_once(fit):
    net = Net("float32")
    x = net.input(4096)

    def body(inner, _, y):
        return [inner.unary("NEG", inner.unary("TANH", y))]

    original = net.finish(*net.loop(3, body, x))
    result, fitted = fit(original)
    assert result["planned_bytes"] < 2.1 * 16384 < 3 * 16384 <= result["planned_bytes_before"]
    check_identical(original, fitted, result["arena_estimate_bytes"])


def swap(net, count, a, b):
    return [b, a]


def late_read(net, count, a, b):
    return [net.unary("TANH", b), net.binary("SUB", a, b)]


def twice(net, count, a, b):
    return [net.binary("SUB", a, b)] * 2


def keep(net, count, a, b):
    return [a, net.binary("MUL", a, b)]


def nested(net, count, a, b):
    c, d = net.loop(2, late_read, net.unary("NEG", a), net.binary("ADD", a, b))
    return [c, net.binary("SUB", d, b)]


def choose(net, count, a, b):
    c = net.branch(net.less(count, 1), lambda n, z: [z], lambda n, z: [n.unary("TANH", z)], a)
    return [net.binary("SUB", b, c), c]


@pytest.mark.parametrize(
    ("body", "turns"), [*itertools.product([swap, late_read, twice, keep, nested, choose], [0, 3])]
)
def test_sharing_with_a_body_changes_no_result(fit, body, turns):
    net = Net("float32")
    a, b = net.input(1024), net.input(1024)
    c, d = net.loop(turns, body, a, b)
    original = net.finish(net.binary("SUB", c, a), d)
    result, fitted = fit(original)
    assert result["planned_bytes"] < result["planned_bytes_before"]
    check_identical(original, fitted, result["arena_estimate_bytes"])
