"""The reader's seeds, and products that are wide enough to be cut."""

from collections.abc import Iterator

import numpy as np
import seeds_onnx

from support.decoders import BOOL, FLOAT, Builder, info


def seeds() -> Iterator[bytes]:
    yield from seeds_onnx.seeds()
    b, inner = Builder(), Builder(prefix="inner")
    body = inner.graph(
        [], [info(inner.Gemm("x", inner.weights(2, 130), np.ones(130)), FLOAT, None)]
    )
    b.If("c", out="y", then_branch=body, else_branch=body)
    weight, scales = np.ones((256, 1, 8), np.uint8), np.ones(256)
    b.MatMulNBits("x", weight, scales, out="logits", K=2, N=256, domain="com.microsoft")
    b.Split("x", np.ones(64, np.int64), out="part")  # Its sizes cannot leave the model.
    inputs = [info("x", FLOAT, [1, "n", 2]), info("c", BOOL, [])]
    outputs = [info("y", FLOAT, None), info("logits", FLOAT, [1, "n", 256])]
    yield b.model(inputs, outputs).SerializeToString()
