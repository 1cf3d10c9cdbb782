"""`tenstow fit`, against the real TFLite Micro and LiteRT interpreters."""

import io
import math
import statistics
import struct
import subprocess
import zipfile

import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType
from flatbuffers import flexbuffers

from support import micro
from support.fitted import check_identical, check_litert, check_model
from support.paths import BUILD, CORPUS
from support.tflite_models import (
    VISION,
    Net,
    control_flow,
    pack,
    random_graph,
    small_stage,
    vision_model,
)

OTHERS = sorted(
    {path.stem for path in CORPUS.glob("tflite/*.tflite")}
    - {*micro.HEADLINE, *micro.NOT_RUN, "person_detect_vela"}
)


@pytest.fixture(scope="module")
def stage():
    net, y = small_stage()
    return net.finish(y)


@pytest.mark.unsanitized
def test_the_headline_models_need_two_fifths_of_the_arena(fit, corpus):
    ratios, with_integers = [], []
    for name in micro.HEADLINE:
        original = (corpus / "tflite" / f"{name}.tflite").read_bytes()
        ratios.append(check_model(fit, original, effort=100))
        with_integers.append(ratios[-1])
        if "QUANTIZE" in micro.kinds(original):
            result, fitted = fit(original, "--quantized-io", effort=100)
            before = micro.smallest_arena(original, result["arena_bytes_before"])
            with_integers[-1] = before / micro.smallest_arena(fitted, result["arena_bytes"])
    assert statistics.geometric_mean(ratios) >= 2.5
    assert statistics.geometric_mean(with_integers) >= 2.8


@pytest.mark.parametrize("name", OTHERS)
def test_the_rest_of_the_corpus_is_identical_and_no_larger(fit, corpus, name):
    check_model(fit, (corpus / "tflite" / f"{name}.tflite").read_bytes(), effort=3)


def test_it_carries_over_to_other_vision_models(fit):
    ratios = [check_model(fit, vision_model(name), effort=5) for name in VISION]
    assert min(ratios) > 1.5
    assert statistics.geometric_mean(ratios) >= 2.5


@pytest.mark.parametrize("first", range(0, 120, 30))
def test_random_graphs_are_identical(fit, first):
    tiled = 0
    for seed in range(first, first + 30):
        original, kernels = random_graph(seed), ["reference", "cmsis-nn", "esp-nn"][seed % 3]
        result, fitted = fit(original, "--kernels", kernels, "--max-extra-macs", 60, effort=2)
        arena_bytes = result["arena_estimate_bytes"] if kernels == "reference" else micro.ROOMY
        tiled += check_identical(original, fitted, arena_bytes, invokes=2) > 0
        if seed % 5 < 4:  # LiteRT wants newer operator versions for int16.
            check_litert(original, fitted)
    assert tiled >= 20


def test_litert_agrees_with_its_default_delegate_too(fit):
    original = vision_model("densenet", "float32")
    check_litert(original, fit(original)[1], resolver=OpResolverType.AUTO)


def test_control_flow_is_planned_around_a_tiled_stage(fit):
    assert check_model(fit, control_flow(), effort=3) > 1.5


def test_a_detector_with_a_custom_operator(fit):
    net, y = small_stage("float32")
    boxes, scores = (net.reshape(net.conv(y, depth, 2, 2), 1, 32, depth) for depth in (4, 3))
    anchors = net.tensor([32, 4], data=net.rng.uniform(0.1, 0.9, (32, 4)))
    outputs = [net.tensor(shape) for shape in ([1, 5, 4], [1, 5], [1, 5], [1])]
    net.op("CUSTOM", [boxes, scores, anchors], outputs, custom="TFLite_Detection_PostProcess")
    options = {"max_detections": 5, "max_classes_per_detection": 1, "num_classes": 2}
    options |= {"nms_score_threshold": -9.0, "nms_iou_threshold": 0.9}
    options |= {f"{axis}_scale": 10.0 for axis in "xywh"}
    net.graph.operators[-1].customOptions = list(flexbuffers.Dumps(options))
    original = net.finish(*outputs)
    result, fitted = fit(original)
    assert "a guess for custom operators" in result["assumptions"]
    assert result["arena_bytes"] < result["arena_bytes_before"] / 2
    assert check_identical(original, fitted, result["arena_estimate_bytes"])


def test_views_parts_and_results_share_storage(fit):
    net = Net()
    x = net.input(4096)
    x = net.op(
        "PACK", [x, net.input(4096, like=x)], net.tensor([2, 4096], x), "Pack", valuesCount=2
    )
    top, bottom = net.split(net.reshape(net.unary("RELU", x), 4, 2048), 0, 2)
    total = net.binary("ADD", top, bottom)
    rows = net.op("UNPACK", [total], [net.tensor([2048], total) for _ in range(2)], "Unpack", num=2)
    y = net.slice(net.slice(net.binary("SUB", *rows), 0, 32, 2000), 0, 64, 1024, True)
    original = net.finish(y)
    result, fitted = fit(original)
    assert (result["planned_bytes_before"], result["planned_bytes"]) == (16384, 8192)
    check_identical(original, fitted)


def test_a_budget_gets_the_least_work_or_the_smallest_size(fit, tenstow, tmp_path):
    original = vision_model("yolo")
    smallest, _ = fit(original)
    ample, _ = fit(original, "--budget", "1MiB")
    budget = smallest["arena_bytes"] * 2
    modest, fitted = fit(original, "--budget", budget)
    assert micro.accepts(fitted, budget)
    assert ample["operators_before"] == ample["operators"]
    assert 0 < modest["extra_instructions_percent"] < smallest["extra_instructions_percent"] / 2
    missed, _ = fit(original, "--budget", "20KiB", status=1)
    assert not missed["fits"]
    assert missed["arena_bytes"] < 1.1 * smallest["arena_bytes"]
    assert fit(original, "--budget", missed["arena_estimate_bytes"])[0]["fits"]
    arguments = [tmp_path / "in.tflite", "-o", tmp_path / "x", "--effort", 3, "--budget", "20KiB"]
    message = tenstow("fit", *arguments, status=1).stderr
    assert f"smallest arena found is {missed['arena_estimate_bytes']:,} bytes" in message


def macs(data):
    model = micro.unpack(data)
    shapes = [tensor.shape for tensor in model.subgraphs[0].tensors]
    return sum(
        math.prod(map(int, [*shapes[op.outputs[0]][:3], *shapes[op.inputs[1]]]))
        for op in model.subgraphs[0].operators
        if hasattr(op.builtinOptions, "dilationHFactor")
    )


@pytest.mark.parametrize("percent", [0, 4])
def test_extra_macs_are_limited_and_reported(fit, percent):
    original = vision_model("resnet")
    result, fitted = fit(original, "--max-extra-macs", percent, "--no-loops")
    extra = 100 * (macs(fitted) / macs(original) - 1)
    assert result["tiled_operators"]
    assert extra <= percent
    assert result["extra_macs_percent"] == pytest.approx(extra)


def test_fitting_is_reproducible_and_harmless_to_repeat(fit, stage):
    result, fitted = fit(stage)
    assert set(result["new_operators"]) == micro.kinds(fitted) - micro.kinds(stage) != set()
    assert fit(stage)[1] == fitted
    again, same = fit(fitted)
    assert same == fitted
    assert "fitted already" in again["unchanged"]
    assert again["arena_bytes"] == result["arena_bytes"]


def test_a_model_with_nothing_to_gain_is_copied(fit, tenstow, tmp_path):
    net = Net()
    original = net.finish(net.conv(net.input(1, 1, 1, 900), 40))
    assert fit(original)[1] == original
    text = tenstow("fit", tmp_path / "in.tflite", "-o", tmp_path / "copy").stdout
    assert "no change makes its arena smaller" in text


def test_all_else_in_the_file_survives(fit):
    net, y = small_stage()
    z = net.op("CUSTOM", [y], net.tensor(y.shape), custom="Mystery")
    net.graph.operators[-1].customOptions = list(b"secret")
    net.model.description = "mine"
    net.model.metadata = [schema.MetadataT("labels", len(net.model.buffers))]
    net.model.buffers.append(schema.BufferT(list(b"cat dog")))
    ends = [[schema.TensorMapT(name, index)] for name, index in (("x", 0), ("z", z.index))]
    net.model.signatureDefs = [schema.SignatureDefT(*ends, "serve")]
    archive = io.BytesIO(net.finish(z))
    with zipfile.ZipFile(archive, "a") as trailer:
        trailer.writestr("labels.txt", "cat\ndog\n")
    original = archive.getvalue()
    result, fitted = fit(original)
    model = micro.unpack(fitted)
    graph = model.subgraphs[0]
    assert result["tiled_operators"]
    assert zipfile.ZipFile(io.BytesIO(fitted)).read("labels.txt") == b"cat\ndog\n"
    assert model.description == b"mine"
    assert bytes(model.buffers[model.metadata[0].buffer].data) == b"cat dog"
    assert bytes(graph.operators[-1].customOptions) == b"secret"
    assert graph.tensors[model.signatureDefs[0].outputs[0].tensorIndex].name == b"0/%d" % z.index
    assert all(fitted.count(bytes(b.data)) == 1 for b in net.model.buffers[1:5])


def test_weights_after_the_flatbuffer_move_with_it(fit):
    net, y = small_stage()
    weights = bytes(net.model.buffers[1].data)
    net.model.buffers[1] = schema.BufferT(offset=8192, size=len(weights))
    original = net.finish(y).ljust(8192, b"\0") + weights
    result, fitted = fit(original)
    assert result["tiled_operators"]
    assert fitted[micro.unpack(fitted).buffers[1].offset :] == weights
    check_litert(original, fitted)


def planned_elsewhere(net):
    count = len(net.graph.tensors)
    plan = struct.pack(f"<{3 + count}i", 0, 1, count, *(i << 15 for i in range(count)))
    net.model.metadata = [schema.MetadataT("OfflineMemoryAllocation", len(net.model.buffers))]
    net.model.buffers.append(schema.BufferT(list(plan)))


def test_another_tools_plan_is_replaced(fit):
    net, y = small_stage()
    planned_elsewhere(net)
    assert check_model(fit, net.finish(y), effort=3) > 10


def test_variables_of_inner_subgraphs_prevent_a_plan(fit):
    model = micro.unpack(control_flow())
    model.subgraphs[1].tensors.append(schema.TensorT([4], isVariable=True))
    result, fitted = fit(pack(model))
    assert fitted == pack(model)
    assert "variables" in result["unchanged"]


def test_vela_and_circle_are_refused(refusal, corpus):
    assert "Vela" in refusal((corpus / "tflite" / "person_detect_vela.tflite").read_bytes())
    assert "Circle" in refusal((corpus / "tflite" / "circle_onnx.circle").read_bytes())


def test_what_cannot_be_rewritten_safely_is_refused(refusal):
    net, y = small_stage()
    net.graph.operators.reverse()
    assert "read before it is written" in refusal(net.finish(y))
    net.graph.operators.reverse()
    net.model.metadata = [schema.MetadataT("COMPRESSION_METADATA", 0)]
    assert "compressed" in refusal(net.finish(y))
    planned_elsewhere(net)
    net.op("CUSTOM", [y], [], custom="Mystery")
    assert "another tool planned it" in refusal(net.finish(y))
    net.model.metadata = None
    net.graph.tensors[0].shape[1] = -1
    assert '"0/0" (int8 [1,?,16,2]) has no fixed size' in refusal(net.finish(y))
    net.graph.tensors[0].shape[1] = 2**30
    assert "2 GiB" in refusal(net.finish(y))


def test_bad_usage_harms_nothing(refusal, tenstow, tmp_path, stage):
    source = tmp_path / "in.tflite"
    assert "cmsis-nn" in refusal(stage, "--kernels", "cmsis")
    assert ".html" in refusal(stage, "--report", tmp_path / "page.pdf")
    assert "missing" in refusal(stage, "--effort", 1, "--report", tmp_path / "missing" / "a.html")
    assert "-o" in tenstow.refuses("fit", source)
    assert tenstow.refuses("fit", source, "-o", source)
    assert source.read_bytes() == stage
    assert "web page" in refusal(b"<!DOCTYPE html><html>")


def test_people_get_a_table_and_a_page(tenstow, tmp_path, stage):
    (tmp_path / "m").write_bytes(stage)
    text = tenstow(
        "fit", "m", "-o", "out", "--effort", 2, "--report", "r.html", cwd=tmp_path
    ).stdout
    assert all(
        words in text
        for words in ("x less", "add to resolver", "% instructions", "assumes reference kernels")
    )
    assert all(words in (tmp_path / "r.html").read_text() for words in ("Before", "After", "t1["))


@pytest.mark.parametrize("weight", [math.inf, math.nan])
@pytest.mark.parametrize("padded", [False, True])
def test_a_weight_that_is_not_finite_meets_the_same_padding(fit, weight, padded):
    net = Net("float32")
    x = net.conv(net.input(1, 32, 16, 2), 32)
    y = net.depthwise(net.pad(x, (1, 1), (1, 1)) if padded else x, valid=padded)
    filters = net.model.buffers[net.graph.tensors[net.graph.operators[-1].inputs[1]].buffer]
    filters.data = struct.pack("<f", weight) + bytes(filters.data[4:])
    original = net.finish(net.pool(y, (32, 1), 1, True, "AVERAGE_POOL_2D"), net.pool(y, 1, 4))
    _, fitted = fit(original, effort=20)
    assert micro.same_bits(micro.run(original, 1), micro.run(fitted, 1))


def test_dequantized_weights_are_tiled(fit):
    net, y = small_stage("float32")
    first = net.graph.operators[0]
    weights = net.tensor(
        (32, 3, 3, 2), dtype="int8", data=[i % 99 - 49 for i in range(576)], scales=[0.01]
    )
    first.inputs[1] = net.op("DEQUANTIZE", [weights], net.tensor(weights.shape)).index
    net.graph.operators.insert(0, net.graph.operators.pop())
    assert check_model(fit, net.finish(y), effort=10) > 2


def test_every_allocation_may_fail(tmp_path):
    net = Net()
    x = net.op("QUANTIZE", [net.input(1, 32, 16, 2, dtype="float32")], net.tensor((1, 32, 16, 2)))
    x = net.conv(net.pad(x, (1, 1), (1, 1)), 32, 3, valid=True)
    x = net.op("DEQUANTIZE", [net.pool(x, 4, 4)], net.tensor((1, 8, 4, 32), dtype="float32"))
    net.dtype = "float32"
    (tmp_path / "m").write_bytes(net.finish(net.conv(x, 2)))
    command = [BUILD / "tests" / "tool_fit_starve", tmp_path / "m"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [int(count) > 100 for count in done.stdout.split()] == [True, True]
