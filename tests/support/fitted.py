"""Checks of a fitted model against its original, on the real TFLite Micro and LiteRT."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from support import micro
from support.tflite_models import pack


def check_identical(original, fitted, arena_bytes=micro.ROOMY, invokes=3):
    """Returns how many tensors left tiled stages."""
    assert micro.same_bits(micro.run(original, invokes), micro.run(fitted, invokes, arena_bytes))
    stages = micro.stage_results(original, fitted)
    assert all(micro.same_bits(*pair) for pair in stages)
    assert not stages or any(len(np.unique(pair[0][0])) > 4 for pair in stages)
    return len(stages)


def litert(data, resolver=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
    interpreter = Interpreter(model_content=data, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    rng = np.random.default_rng(2)
    for x in interpreter.get_input_details():
        interpreter.set_tensor(x["index"], micro.random_array(rng, x["shape"], x["dtype"], 1))
    interpreter.invoke()
    return [interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()]


def with_valid_biases(data):
    """LiteRT refuses the original person_detect, whose biases are quantized along axis 3."""
    model = micro.unpack(data)
    for tensor in (tensor for graph in model.subgraphs for tensor in graph.tensors):
        if tensor.quantization and len(tensor.shape) == 1:
            tensor.quantization.quantizedDimension = 0
    return pack(model)


def check_litert(original, fitted, **how):
    if b"MobilenetV1/Conv2d_0" in original:
        original, fitted = with_valid_biases(original), with_valid_biases(fitted)
    for a, b in zip(litert(original, **how), litert(fitted, **how), strict=True):
        tolerance = 1e-4 * (1 + np.abs(a).max()) if a.dtype.kind == "f" else 0
        np.testing.assert_allclose(b, a, rtol=0, atol=tolerance)


def check_model(fit, original, effort, *options):
    """Returns how many times smaller the arena became."""
    result, fitted = fit(original, *options, effort=effort)
    before = micro.smallest_arena(original, result["arena_bytes_before"])
    after = micro.smallest_arena(fitted, result["arena_bytes"])
    assert after <= min(before, result["arena_estimate_bytes"])
    assert result["extra_macs_percent"] <= 15
    stages = check_identical(original, fitted, after, invokes=2 if before > 2**19 else 4)
    assert bool(stages) == bool(result["tiled_operators"])
    if fitted != original and b"Signal" not in original:  # LiteRT lacks the signal operators.
        check_litert(original, fitted)
    return before / after
