"""What `fit` hands to firmware: integer inputs and outputs, and a header."""

import subprocess

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from support import micro
from support.tflite_models import Net, small_stage


def with_conversions(split=False):
    net = Net()
    image = net.input(1, 32, 32, 3, dtype="float32")
    x = net.op("QUANTIZE", [image], net.tensor(image.shape))
    y = net.conv(net.conv(net.split(x, 1, 2)[1] if split else x, 16, 3), 2, 3, 2)
    result = net.op("DEQUANTIZE", [y], net.tensor(y.shape, dtype="float32"))
    ends = [[schema.TensorMapT(name, t.index)] for name, t in (("image", image), ("y", result))]
    net.model.signatureDefs = [schema.SignatureDefT(*ends, "serve")]
    return net.finish(result), x, y


def invoke(data, array):
    interpreter = micro.load(data)
    interpreter.SetInputTensor(array, 0)
    assert interpreter.Invoke() == 0
    return np.array(interpreter.GetOutputTensor(0))


@pytest.mark.parametrize("split", [False, True])
def test_quantized_io_gives_the_integers_that_the_original_had_inside(fit, split):
    original, x, y = with_conversions(split)
    result, fitted = fit(original, "--quantized-io")
    assert not {"QUANTIZE", "DEQUANTIZE"} & micro.kinds(fitted)
    (first,), (last,) = result["quantized_inputs"], result["quantized_outputs"]
    for port, tensor in (first, x), (last, y):
        assert (port["dtype"], port["zero_point"]) == ("int8", tensor.zero_point)
        assert port["scale"] == np.float32(tensor.scale)
    integers = np.random.default_rng(0).integers(-128, 128, x.shape, np.int8)
    image = ((integers.astype(int) - first["zero_point"]) * first["scale"]).astype(np.float32)
    found = invoke(fitted, integers)
    real = ((found.astype(int) - last["zero_point"]) * float(np.float32(last["scale"]))).astype(
        np.float32
    )
    np.testing.assert_array_equal(real, invoke(original, image))
    served = Interpreter(model_content=fitted).get_signature_runner("serve")(image=integers)["y"]
    assert (served.dtype, served.shape) == (np.int8, y.shape)


def test_without_the_option_it_says_what_that_would_save(fit, tenstow, tmp_path):
    original = with_conversions()[0]
    smaller = fit(original, "--quantized-io", effort=60)[0]["arena_bytes"]
    result, fitted = fit(original, effort=60)
    assert smaller * 0.95 < result["quantized_io_arena_bytes"] < result["arena_bytes"]
    assert result["quantized_inputs"] == []
    arguments = ["fit", tmp_path / "in.tflite", "-o", tmp_path / "x", "--effort", 60]
    assert "--quantized-io would save about" in tenstow(*arguments).stdout
    assert "is now int8 with scale 0.0" in tenstow(*arguments, "--quantized-io").stdout
    (tmp_path / "in.tflite").write_bytes(fitted)
    assert "fit the original" in tenstow.refuses(*arguments, "--quantized-io")


def test_a_conversion_stays_if_others_need_the_floats(fit, tenstow, tmp_path):
    net = Net()
    image = net.input(1, 8, 8, 3, dtype="float32")
    y = net.conv(net.op("QUANTIZE", [image], net.tensor(image.shape)), 2)
    result, fitted = fit(net.finish(y, image), "--quantized-io")
    assert "QUANTIZE" in micro.kinds(fitted)
    assert result["quantized_inputs"] == []
    text = tenstow("fit", tmp_path / "in.tflite", "-o", tmp_path / "x", "--quantized-io").stdout
    assert "nothing to drop" in text


PROGRAM = """
#include <stdint.h>
#include <stdio.h>
#include "9 net.h"
#include "9 net.h"
#ifdef __cplusplus
struct Resolver {
%s
} resolver;
#endif
int main(void) {
#ifdef __cplusplus
    if (!model_9_net_register_operators(resolver)) return 1;
#endif
    fprintf(stderr, "%%u %%u %%.9g %%d", MODEL_9_NET_OPERATOR_COUNT, MODEL_9_NET_ARENA_BYTES,
            (double)MODEL_9_NET_INPUT_0_SCALE, MODEL_9_NET_OUTPUT_0_ZERO_POINT);
    fwrite(model_9_net_data, 1, MODEL_9_NET_DATA_BYTES, stdout);
    return (uintptr_t)model_9_net_data %% 16 || sizeof model_9_net_data != MODEL_9_NET_DATA_BYTES;
}
"""


@pytest.mark.parametrize(("compiler", "suffix"), [("cc", "c"), ("c++", "cpp")])
def test_a_header_holds_the_model_its_arena_and_its_operators(
    fit, tenstow, tmp_path, compiler, suffix
):
    """The resolver is a stand-in that has only the methods that the model needs."""
    original, x, y = with_conversions()
    result, fitted = fit(original, "--quantized-io")
    options = ["--effort", 3, "--quantized-io"]
    tenstow("fit", tmp_path / "in.tflite", "-o", tmp_path / "9 net.h", *options)
    methods = sorted("Add" + kind.title().replace("_", "") for kind in micro.kinds(fitted))
    members = [f'int {name}() {{ return fputs("{name} ", stderr) < 0; }}' for name in methods]
    (tmp_path / f"main.{suffix}").write_text(PROGRAM % "\n".join(members))
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    subprocess.run([compiler, *flags, f"main.{suffix}", "-o", "main"], cwd=tmp_path, check=True)
    done = subprocess.run([tmp_path / "main"], capture_output=True, check=True)
    *called, count, arena, scale, zero_point = done.stderr.decode().split()
    assert done.stdout == fitted
    assert sorted(called) == (methods if suffix == "cpp" else [])
    assert (int(count), int(arena)) == (len(methods), result["arena_estimate_bytes"])
    assert (np.float32(scale), int(zero_point)) == (np.float32(x.scale), y.zero_point)


def test_a_custom_operators_name_stays_text_in_a_header(tenstow, tmp_path):
    net, y = small_stage()
    z = net.op("CUSTOM", [y], net.tensor(y.shape), custom='*/ "\n#error ??/')
    (tmp_path / "m").write_bytes(net.finish(z))
    tenstow("fit", "m", "-o", "m.h", "--effort", 1, cwd=tmp_path)
    assert "The firmware registers" in (tmp_path / "m.h").read_text()
    subprocess.run(["c++", "-fsyntax-only", "-x", "c++", "m.h"], cwd=tmp_path, check=True)
