"""`tenstow plan` on ONNX and TFLite models."""

import json
import subprocess

import onnx
import pytest

MODEL = """
<ir_version: 9, opset_import: ["" : 17]>
net (float[batch, 1024] x) => (float[batch, 1024] y) {
    a = Softmax(x)
    b = Concat <axis = 1> (a, x)
    c = ReduceMax <axes = [1]> (b)
    y = Sub(x, c)
}
"""


@pytest.fixture
def model(tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "net.onnx")
    return tmp_path / "net.onnx"


def test_an_onnx_model_is_planned_as_it_runs(tenstow, model, tmp_path):
    plan = tenstow.json("plan", model, "--dim", "batch=16", "-o", tmp_path / "plan.csv")
    run = tenstow.json("run", model, "--dim", "batch=16", "--threads", 1)
    assert plan["lower_bound_bytes"] == run["lower_bound_bytes"] >= 3 * 16 * 4096
    verified = tenstow.json("verify", tmp_path / "plan.csv", "--align", 64)
    assert verified["arena_bytes"] == plan["arena_bytes"]


def test_onnx_refusals(tenstow, model):
    message = tenstow.refuses("plan", model)
    assert '"batch"' in message
    assert message.count(str(model)) == 1
    assert "depth" in tenstow.refuses("plan", model, "--dim=batch=1", "--dim=depth=1")
    assert "applies only" in tenstow.refuses("plan", model, "--dim=batch=1", "--ignore-offsets")
    command = [tenstow.path, "plan", "/dev/stdin"]
    piped = subprocess.run(command, input=model.read_bytes(), capture_output=True)
    assert piped.returncode == 2
    assert b"not a pipe" in piped.stderr


def test_a_tflite_model_shows_both_planners_and_its_peak(tenstow, corpus, tmp_path):
    path = next(corpus.glob("tflite/**/mlperf_vww.tflite"))
    result = tenstow.json("plan", path, "-o", tmp_path / "plan.json", "-o", tmp_path / "plan.csv")
    assert result["arena_bytes"] <= result["tflm_planned_bytes"] < result["arena_estimate_bytes"]
    plan = json.loads((tmp_path / "plan.json").read_text())
    assert result["peak_operator"] == plan["steps"][result["peak_step"]]
    for ending in ("csv", "json"):
        assert tenstow.json("verify", tmp_path / f"plan.{ending}", "--align", 16)["valid"]

    text = tenstow("plan", path, "-o", tmp_path / "plan.svg").stdout
    assert ">planned " in (tmp_path / "plan.svg").read_text()
    largest = next(b for b in plan["buffers"] if b["id"] == result["peak_buffers"][0]["id"])
    for wanted in ("peak_operator", "estimate_assumes"):
        assert result[wanted] in text
    for wanted in ("tflm_planned_bytes", "arena_bytes", "arena_estimate_bytes"):
        assert f"{result[wanted]:,}" in text
    assert largest["shape"] in text

    assert "CMSIS-NN" in tenstow.json("plan", path, "--kernels", "cmsis-nn")["estimate_assumes"]
    assert "fast" in tenstow.refuses("plan", path, "--kernels", "fast")
    no_fit = tenstow("plan", path, "--capacity", 1024, status=1)
    assert f"({result['peak_operator']})" in no_fit.stderr
