"""Tiling against plain ONNX Runtime, where the kernels make that hard."""

import pytest

import tenstow
from support.runners import Plain, assert_identical
from support.tiled_cases import CASES


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", CASES)
def test_the_bits_hold(tmp_path, name, threads):
    path = tmp_path / "m.onnx"
    feeds = CASES[name](path)
    runner = tenstow.Runner(path, threads=threads, tile_bytes=8000)
    assert_identical(runner.run(None, feeds), Plain(path, threads).run(**feeds))
    assert runner.stats.tiled_regions
