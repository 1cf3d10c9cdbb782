"""`tenstow.plan` names the buffers of an ONNX model."""

import math
import re

import onnx
import pytest

import tenstow
from support import random_graphs


@pytest.mark.parametrize("seed", [1, 5, 13])
def test_the_bytes_of_each_name_agree_with_its_shape(tmp_path, seed):
    path, _ = random_graphs.convolutions(tmp_path / "m.onnx", seed)
    dims = {"h": 300, "w": 200}
    if onnx.load(path).graph.input[0].type.tensor_type.shape.dim[0].dim_param:
        dims["n"] = 1
    plan = tenstow.plan(path, dims=dims)
    assert plan.tiling.regions
    assert plan.tiling.arena_bytes_before > plan.arena_bytes
    assert len(set(plan.names)) == len(plan.names)
    named = 0
    for shape, size, operator in zip(plan.shapes, plan.size, plan.operators, strict=True):
        assert operator
        if found := re.match(r"float32 \[(.*)\]", shape):
            assert 0 <= size - 4 * math.prod(map(int, filter(None, found[1].split(",")))) < 64
            named += size
    assert named > plan.size.sum() / 2
    assert tenstow.plan(path, dims=dims, tiling=False).tiling.regions == 0
