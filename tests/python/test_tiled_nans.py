"""Tiled runs that give NaNs."""

import numpy as np
import pytest

import tenstow
from support.runners import Plain, assert_identical, save_model, seeded


@pytest.fixture
def two_nans(tmp_path):
    """A model whose sum meets NaNs of both signs, and inputs with and without them."""
    text = """m (float[t, 1] x) => (float[t, 2] y, float[t, 37] z) {
        a = Mul(x, up)  b = Neg(a)  c = Add(a, b)  z = Mul(c, b)
        h = MatMul(x, wide)  y = MatMul(h, down) }"""
    weights = {"up": seeded(37), "wide": seeded(1, 150), "down": seeded(150, 2)}
    clean = seeded(4003, 1)
    return save_model(tmp_path / "m.onnx", text, **weights), clean, np.full_like(clean, np.nan)


@pytest.mark.parametrize("threads", [1, 2])
def test_the_whole_graph_answers_where_there_are_nans(two_nans, threads):
    path, clean, nans = two_nans
    runner, regions = tenstow.Runner(path, threads=threads, tile_bytes=8000), []
    for x in clean, nans, nans, clean, clean:
        assert_identical(runner.run(None, {"x": x}), Plain(path, threads).run(x=x))
        regions.append(runner.stats.tiled_regions > 0)
    assert regions == [True, False, False, False, True]


def test_but_not_beyond_a_budget(two_nans):
    path, _, nans = two_nans
    for budget, is_tiled in ("2MiB", True), ("20MiB", False):
        runner = tenstow.Runner(path, threads=1, tile_bytes=8000, budget=budget)
        assert all(np.isnan(y).all() for y in runner.run(None, {"x": nans}))
        assert (runner.stats.tiled_regions > 0) == is_tiled
