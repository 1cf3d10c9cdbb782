"""`tenstow plan` says what sets the peak of an ONNX model."""

import json
import re

import numpy as np
import onnx
import pytest

from support import random_graphs
from support.proofs import all_values
from support.runners import save_model, seeded

ATTENTION = """m (float[1, t, 64] x) => (float[1, t, 64] y) {
    q = Tanh(x)  v = Sigmoid(x)  k = Transpose<perm = [0, 2, 1]>(x)
    scores = MatMul(q, k)  weights = Softmax(scores)  mixed = MatMul(weights, v)
    wide = MatMul(mixed, up)  bent = com.microsoft.BiasGelu(wide, bias)  y = MatMul(bent, down) }"""


@pytest.fixture(params=[100, 2500], ids=["small", "in the cache"])
def model(request, tmp_path):
    width = request.param
    weights = {"up": seeded(64, width), "bias": seeded(width), "down": seeded(width, 64)}
    return save_model(tmp_path / "net.onnx", ATTENTION, **weights)


def test_each_buffer_has_its_tensor_its_shape_and_its_operator(tenstow, model, tmp_path):
    result = tenstow.json("plan", model, "--dim=t=50", "-o", tmp_path / "plan.json")
    assert (result["tiled_regions"], result["untiled_operator"]) == (0, None)
    plan = json.loads((tmp_path / "plan.json").read_text())
    graph = onnx.load(model)
    values = all_values(graph, {"x": seeded(1, 50, 64)})
    makers = {node.output[0]: node.op_type for node in graph.graph.node}
    found = {b["id"]: (b["shape"], plan["steps"][b["lower"]]) for b in plan["buffers"]}
    assert found.pop("scratch") == ("kernel scratch", "BiasGelu")
    assert {"scores", "wide", "bent"} <= set(found)
    for name, (shape, maker) in found.items():
        assert shape == f"float32 [{','.join(map(str, values[name].shape))}]"
        assert maker.removeprefix("Fused") == makers[name]
    assert "tiling" not in tenstow("plan", model, "--dim=t=50").stdout


def test_a_tiled_run_stands_beside_the_whole_graph(tenstow, model, tmp_path):
    result = tenstow.json("plan", model, "--dim=t=2000", "-o", tmp_path / "plan.csv")
    tiled, whole = (
        tenstow.json("run", model, "--dim=t=2000", "--threads=1", *more)
        for more in ([], ["--no-tiling"])
    )
    assert result["tiled_regions"] == tiled["tiled_regions"] > 0
    assert result["lower_bound_bytes"] == pytest.approx(tiled["lower_bound_bytes"], rel=0.01)
    assert result["arena_bytes_before"] == whole["arena_bytes"] > 3 * result["arena_bytes"]
    tensor = result["untiled_tensor"]
    assert (tensor, result["untiled_operator"]) in [("v", "MatMul"), ("mixed", "MatMul")]
    assert any(b["shape"].endswith(", a piece") for b in result["peak_buffers"])
    assert tenstow.json("verify", tmp_path / "plan.csv")["valid"]

    text = tenstow("plan", model, "--dim=t=2000", "-o", tmp_path / "plan.svg").stdout
    assert re.search(r"^tiling +[\d.]+ MiB -> [\d.]+ MiB \([\d.]+x less\)", text, re.M)
    assert f'MatMul, which needs all of "{tensor}"' in text
    assert f"{tensor}  float32 [1,2000,64]  from " in text
    assert "Whole graph" in (tmp_path / "plan.svg").read_text()

    off = tenstow.json("plan", model, "--dim=t=2000", "--no-tiling")
    assert (off["tiled_regions"], off["lower_bound_bytes"]) == (0, whole["lower_bound_bytes"])
    assert "applies only" in tenstow.refuses("plan", tmp_path / "plan.csv", "--no-tiling")


def test_a_whole_graph_that_would_be_huge_is_only_foreseen(tenstow, tmp_path):
    text = """m (float[t, 1] x) => (float[t, 1] y) {
        wide = Mul(x, row)  bent = Abs(wide)  y = ReduceMax(bent, last) }"""
    path = save_model(tmp_path / "m.onnx", text, row=seeded(16_000), last=np.array([1]))
    assert (
        "tiling                 about 2.1 GiB -> " in tenstow("plan", path, "--dim=t=18000").stdout
    )


@pytest.mark.parametrize("seed", range(4))
def test_following_a_run_leaves_its_peak_alone(tenstow, tmp_path, seed):
    path, _ = random_graphs.transformer(tmp_path / "m.onnx", seed)
    arguments = path, "--dim=n=1", "--dim=t=500"
    plan, run = tenstow.json("plan", *arguments), tenstow.json("run", *arguments, "--threads=1")
    assert plan["lower_bound_bytes"] == pytest.approx(run["lower_bound_bytes"], rel=0.01)


def test_a_model_outside_the_cache_has_numbers(tenstow, tmp_path, monkeypatch):
    weights = {"up": seeded(64, 2500), "bias": seeded(2500), "down": seeded(2500, 64)}
    path = save_model(tmp_path / "net.onnx", ATTENTION, **weights)
    monkeypatch.setenv("TENSTOW_CACHE", str(path / "no folder"))
    assert tenstow.json("plan", path, "--dim=t=50")["peak_buffers"][0]["id"].isdigit()
