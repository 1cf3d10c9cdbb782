"""Tiling against plain ONNX Runtime, where the kernels make that hard."""

import sys
from pathlib import Path

import numpy as np
import pytest

from support.paths import BUILD
from support.tiled_cases import CASES, beside_plain

COMMAND = [BUILD / "tests" / "tool_beside_plain", Path(sys.prefix) / "lib" / "libonnxruntime.so"]


@pytest.mark.parametrize("name", CASES)
def test_the_bits_hold(tmp_path, name):
    path = tmp_path / "m.onnx"
    feeds = CASES[name](path)
    assert all(beside_plain(COMMAND, [(path, feeds, threads, 8000) for threads in (1, 2)]))


def test_the_whole_graph_answers_for_a_nan(tmp_path):
    path = tmp_path / "m.onnx"
    feeds = CASES["Elu fused into a Gemm"](path)
    feeds["x"][-1, :2] = np.nan, -np.nan
    assert beside_plain(COMMAND, [(path, feeds, 1, 8000)]) == [0]
