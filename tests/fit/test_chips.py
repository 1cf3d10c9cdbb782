"""What `fit` does about real chips: their kernels' faults, their costs and their two arenas."""

import itertools
import math
import os

import pytest

from support import micro
from support.fitted import check_identical
from support.tflite_models import TYPES, Net, small_stage, vision_model

PLATFORMS = [[], ["--kernels", "esp-nn"], ["--target", "esp32-s3"], ["--target", "cortex-m55"]]


def overruns_esp_nn(kind, inputs, output, options):
    """Whether esp-nn 1.2.3 copies a 3x3 depthwise convolution's input into too little scratch."""
    if kind != "DEPTHWISE_CONV_2D" or inputs[1][1:3] != (3, 3) or output[3] % 16:
        return False
    axes = list(zip(inputs[0][1:3], output[1:3], (options.strideH, options.strideW), strict=True))
    before = [max((out - 1) * stride + 3 - extent, 0) // 2 for extent, out, stride in axes]
    padded = [out * stride + 2 for _, out, stride in axes]
    if any(before):
        return not all(before)
    return padded != list(inputs[0][1:3]) and math.prod(padded) * output[3] > 40 * 1024


@pytest.mark.parametrize("options", PLATFORMS, ids=" ".join)
def test_strips_of_a_safe_model_do_not_overrun_esp_nn(fit, options):
    net = Net()
    x = net.pad(net.conv(net.input(1, 112, 112, 4), 96), (1, 1), (1, 1))
    original = net.finish(net.conv(net.depthwise(x, stride=2, valid=True), 4))
    assert not any(itertools.starmap(overruns_esp_nn, micro.operators(original)))
    for more in [], ["--no-loops", "--budget", "600KiB"]:
        result, fitted = fit(original, *options, *more)
        assert result["tiled_operators"]
        assert result["warning"] is None
        assert not any(itertools.starmap(overruns_esp_nn, micro.operators(fitted)))


@pytest.mark.parametrize("options", PLATFORMS, ids=" ".join)
def test_a_transposed_convolution_that_cmsis_nn_gets_wrong_is_not_tiled(fit, options):
    def shapes(depth):
        net = Net()
        x = net.deconv(net.conv(net.input(1, 48, 48, 3), depth, 3, 2), 32, 4)
        result, fitted = fit(net.finish(net.conv(x, 1)), *options, effort=20)
        found = [output for kind, _, output, _ in micro.operators(fitted) if "TRANSPOSE" in kind]
        return found, result["warning"] or ""

    found, warning = shapes(8)
    assert found == [(1, 48, 48, 32)]
    assert ("shifts the rows" in warning) == ("cortex-m55" in options)
    found, warning = shapes(24)  # Deeper ones take another kernel.
    assert len(found) > 1
    assert "unsafe" not in warning


# Each was seen to give wrong results, or to write past its scratch, on that chip's build.
@pytest.mark.parametrize(
    ("target", "shape", "depthwise", "size", "stride", "valid", "words"),
    [
        ("esp32-s3", (61, 60, 16), True, 3, 2, True, "more than 40 KiB"),
        ("esp32-s3", (9, 8, 16), True, 3, 2, False, "only its rows"),
        ("esp32-s3", (40, 40, 16), True, 5, 1, False, "wrong value"),
        ("esp32-s3", (8, 8, 8), False, 5, 2, False, "past the padding"),
        ("esp32-s3", (2, 9, 2), False, 3, 2, False, "smaller than"),
        ("cortex-m55", (1, 12, 4), False, (1, 3), 2, True, "one-row"),
        ("cortex-m55", (1, 12, 4), False, (1, 7), 2, False, "one-row"),
    ],
)
def test_a_fault_that_the_original_has_is_named(
    fit, target, shape, depthwise, size, stride, valid, words
):
    net = Net()
    x = net.input(1, *shape)
    original = net.finish(net.conv(x, 16, size, stride, valid, multiplier=int(depthwise)))
    assert words in fit(original, "--target", target, "--budget", "1MiB")[0]["warning"]
    assert fit(original, "--target", "cortex-m7", "--budget", "1MiB")[0]["warning"] is None


@pytest.mark.parametrize("kernels", ["reference", "cmsis-nn"])
def test_a_gain_without_a_target_is_no_loss_on_any_chip(fit, plan, corpus, kernels):
    for name in "mlperf_sww", "mlperf_kws", "mww_okay_nabu":
        original = (corpus / "tflite" / f"{name}.tflite").read_bytes()
        fitted = fit(original, "--kernels", kernels, effort=30)[1]
        for target in "cortex-m7", "cortex-m55":
            before, after = (plan(data, "--target", target) for data in (original, fitted))
            assert after["arena_estimate_bytes"] <= before["arena_estimate_bytes"]


def test_a_large_gain_with_the_reference_kernels_is_kept_with_a_warning(fit, plan):
    """The reference TRANSPOSE_CONV sums its whole output in scratch, and CMSIS-NN's does not."""
    net = Net()
    original = net.finish(net.deconv(net.input(1, 24, 24, 24), 32))
    result, fitted = fit(original, effort=20)
    before, after = (plan(data, "--target", "cortex-m7") for data in (original, fitted))
    assert result["arena_bytes"] < result["arena_bytes_before"] / 2
    assert after["arena_estimate_bytes"] > before["arena_estimate_bytes"]
    assert "name the target" in result["warning"]


def test_groups_of_channels_shrink_esp_nns_scratch(fit, corpus):
    original = (corpus / "tflite" / "mlperf_resnet8.tflite").read_bytes()
    result, fitted = fit(original, "--target", "esp32-s3", effort=30)
    assert result["arena_estimate_bytes"] <= result["arena_bytes_before"] / 2
    assert check_identical(original, fitted)


@pytest.mark.parametrize("options", [[], ["--no-loops"]])
def test_few_bytes_go_through_slice(fit, options):
    result, fitted = fit(vision_model("resnet"), "--target", "cortex-m55", *options, effort=10)
    sliced = sum(math.prod(out) for kind, _, out, _ in micro.operators(fitted) if kind == "SLICE")
    assert sliced < result["extra_copied_bytes"] / 20
    assert 0 < result["extra_instructions_percent"] < 20


def test_a_fast_budget_limits_the_planned_part_alone(fit, tenstow, tmp_path):
    original = vision_model("densenet")
    whole, _ = fit(original, effort=10)
    least, _ = fit(original, "--fast-budget", 1, effort=10, status=1)
    budget = least["fast_arena_bytes"]
    assert budget <= whole["planned_bytes"]
    result, fitted = fit(original, "--fast-budget", budget, effort=10)
    assert result["planned_bytes"] <= result["fast_arena_bytes"] <= budget < result["arena_bytes"]
    check_identical(original, fitted, result["fast_arena_bytes"] + result["slow_arena_bytes"])
    both, _ = fit(original, "--fast-budget", "100KiB", "--budget", "110KiB")
    assert both["fast_arena_bytes"] <= 100 * 1024
    assert both["arena_estimate_bytes"] <= 110 * 1024
    arguments = ["fit", tmp_path / "in.tflite", "-o", tmp_path / "x", "--effort", 1]
    assert "smallest fast arena" in tenstow(*arguments, "--fast-budget", 9, status=1).stderr
    assert "of fast memory" in tenstow(*arguments, "--fast-budget", "1MiB").stdout


@pytest.mark.parametrize(
    ("name", "words"),
    [("deeplabv3_dm05", "CONV_2D"), ("mbv1_025_128_u8", "CONV_2D"), ("movenet", "CAST")],
)
def test_models_that_only_litert_runs_are_refused(refusal, corpus, name, words):
    message = refusal((corpus / "tflite" / f"{name}.tflite").read_bytes())
    assert f"cannot run operator 0: it has no {words} of uint8" in message


def test_weights_and_operators_that_tflm_lacks_are_named(refusal):
    net, y = small_stage("float32")
    net.graph.tensors[2].type = TYPES["int8"]
    assert "no CONV_2D of float32 with int8 weights" in refusal(net.finish(y))
    net, y = small_stage("float32")
    assert "operator 3: it has no GELU" in refusal(net.finish(net.unary("GELU", y)))
    net, y = small_stage("float32")
    half = net.op("DEQUANTIZE", [net.tensor([2], dtype="float16", data=[1, 2])], net.tensor([2]))
    assert "no DEQUANTIZE of float16" in refusal(net.finish(net.binary("ADD", y, half)))


BUILDERS = {
    **{
        name: lambda net, x, name=name: net.op(name, [x], net.tensor(x.shape, x))
        for name in [
            "ABS",
            "CEIL",
            "COS",
            "ELU",
            "EXP",
            "FLOOR",
            "HARD_SWISH",
            "LOG",
            "NEG",
            "RELU",
            "ROUND",
            "SQRT",
            "SQUARE",
        ]
    },
    **{
        name: lambda net, x, name=name: net.op(name, [x, x], net.tensor(x.shape, x))
        for name in ["ADD", "MAXIMUM", "MUL", "SQUARED_DIFFERENCE", "SUB"]
    },
    **{
        name: lambda net, x, name=name: net.op(name, [x, x], net.tensor(x.shape, dtype="bool"))
        for name in ["EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"]
    },
    "CAST": lambda net, x: net.op("CAST", [x], net.tensor(x.shape, dtype="float32")),
    "CONCATENATION": lambda net, x: net.concat([x, x]),
    "MAX_POOL_2D": lambda net, x: net.pool(x, 2, 2),
    "PAD": lambda net, x: net.pad(x, (1, 1), (1, 1)),
    "RESHAPE": lambda net, x: net.reshape(x, 32),
    "RESIZE_BILINEAR": lambda net, x: net.resize(x, bilinear=True),
    "SLICE": lambda net, x: net.slice(x, 1, 0, 2),
    "SPLIT": lambda net, x: net.split(x, 1, 2)[0],
    "TRANSPOSE": lambda net, x: net.transpose(x, 0, 2, 1, 3),
}


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int16", "int32"])
def test_it_refuses_the_types_that_the_interpreter_does(tenstow, tmp_path, dtype):
    for name, build in BUILDERS.items():
        net = Net(dtype)
        data = net.finish(build(net, net.input(1, 4, 4, 2)))
        (tmp_path / "m").write_bytes(data)
        runs = micro.accepts(data, 1 << 16, invokes=True)
        arguments = [tmp_path / "m", "-o", os.devnull, "--effort", 1]
        done = tenstow("fit", *arguments, status=0 if runs else 2)
        assert runs or f"no {name} of {dtype}" in done.stderr
