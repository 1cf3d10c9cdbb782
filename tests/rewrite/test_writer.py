"""The ONNX writer, the skim and the edits of constants, against `onnx` and ONNX Runtime."""

import contextlib
import re
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import helper, numpy_helper

from support.decoders import BOOL, FLOAT, Builder, decoder, info
from support.paths import BUILD
from support.rewriting import bits, open_session, rewrite, rewrite_files
from support.shell import run

DATA = Path(onnx.__file__).parent / "backend/test/data"
CASES = sorted(DATA.rglob("*.onnx"))
ONES = {"x": np.ones((1, 80), np.float32)}
UNKNOWN_FIELD = b"\xf8\x7f\x2a"  # Field 2047, with the number 42.


def test_every_model_in_the_onnx_package_comes_back_equal(tmp_path):
    assert len(CASES) > 1500
    for path, ours in zip(CASES, rewrite_files("", tmp_path, CASES), strict=True):
        assert ours.load() == onnx.load(path), path


def with_constant_inputs(path):
    """An operator case whose inputs have become initializers, or None if one is no tensor."""
    model = onnx.load(path)
    for number, value in enumerate(model.graph.input):
        if not value.type.HasField("tensor_type"):
            return None
        tensor = onnx.load_tensor(path.parent / f"test_data_set_0/input_{number}.pb")
        tensor.name = value.name
        model.graph.initializer.append(tensor)
    model.graph.ClearField("input")
    return model


def test_onnx_runtime_gives_the_same_bits_with_every_constant_moved(tmp_path):
    """It refuses to load if the operator table misses an input that it reads early."""
    expected = {}
    for path in sorted(DATA.glob("node/*/model.onnx")):
        model, copy = with_constant_inputs(path), tmp_path / f"{path.parent.name}.onnx"
        if model is None or re.search("bernoulli|training_dropout|string|strnorm", copy.name):
            continue
        onnx.save(model, copy)
        with contextlib.suppress(Exception):  # It lacks the operator, or gives no array.
            expected[copy] = bits(open_session(copy, optimise=False), {})
    assert len(expected) > 1000
    for copy, ours in zip(expected, rewrite_files("prune,store", tmp_path, expected), strict=True):
        assert bits(open_session(ours.path, optimise=False), {}) == expected[copy], copy.name


def test_what_the_graph_does_not_model_is_kept(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18, "f": 1], metadata_props: ["k": "v"]>
        g (float[n] x, float[1] w) => (float[n] y) <float[1] w = {2}, float[n] late> {
            y = f.Scale<s = ["a", "b"]>(late, w)
            late = Abs(x)
        }
        <domain: "f", opset_import: ["": 18]>
        Scale <s, t: tensor = float[1] {3}> (a, b) => (c) {
            k = Constant<value: tensor = @t>()
            c = Sum(a, b, k)
        }""")
    graph, node = model.graph, model.graph.node[0]
    values = numpy_helper.from_array(np.float32([1]), "sparse")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64([2])), [4])
    graph.sparse_initializer.append(sparse)
    graph.value_info.append(info("names nothing", FLOAT, [3]))
    kinds = [sparse, [values, values], helper.make_tensor_type_proto(FLOAT, [1]), [0.5, 2.0]]
    node.attribute.extend(helper.make_attribute(f"a{i}", kind) for i, kind in enumerate(kinds))
    parts = [graph, node, node.attribute[0], graph.initializer[0], graph.input[0], *model.functions]
    for part in model, *parts:
        part.doc_string = "kept"
        part.MergeFromString(UNKNOWN_FIELD)
    ours = rewrite("", tmp_path, model)
    assert ours.load() == model
    assert ours.path.read_bytes().count(UNKNOWN_FIELD) == len(parts) + 1


def nested():
    """Weights in bodies: a Constant, a body's output, and two that are read a body further in."""
    b, middle, inner, other = Builder(), Builder(1, "m"), Builder(2, "i"), Builder(3, "o")
    x = inner.MatMul(inner.MatMul("x", inner.weights(80, 80)), middle.weights(80, 80))
    deep = inner.graph([], [info(x, FLOAT, [1, 80])])
    given = other.graph([], [info(other.weights(1, 80), FLOAT, [1, 80])])
    listed = numpy_helper.from_array(inner.random.normal(size=(80, 80)).astype(np.float32))
    x = middle.MatMul(middle.If("c", then_branch=deep, else_branch=deep), middle.weights(80, 80))
    x = middle.MatMul(x, middle.Constant(value=listed))
    body = middle.graph([], [info(x, FLOAT, [1, 80])])
    b.Neg(b.weights(80, 80))
    b.If("c", out="y", then_branch=body, else_branch=given)
    return b.model([info("x", FLOAT, [1, 80]), info("c", BOOL, [])], [info("y", FLOAT, [1, 80])])


@pytest.mark.parametrize("external", [False, True])
def test_the_constants_of_bodies_move_to_the_main_graph(tmp_path, external):
    saving = {"save_as_external_data": external, "convert_attribute": True}
    ours = rewrite("hoist,prune,store", tmp_path, nested(), **saving)
    model = ours.load()
    assert len({tensor.name for tensor in model.graph.initializer}) == 3
    bodies = [attribute.g for attribute in model.graph.node[0].attribute]
    assert [tensor.name for body in bodies for tensor in body.initializer] == ["mc0"]
    assert [node.op_type for node in model.graph.node] == ["If"]
    onnx.checker.check_model(ours.path, full_check=True)
    for choice in True, False:
        feeds = {**ONES, "c": np.array(choice)}
        expected = bits(open_session(nested().SerializeToString()), feeds)
        assert bits(open_session(ours.path), feeds) == expected


def test_a_skim_leaves_out_the_weights_in_few_reads(tmp_path):
    model = nested()
    model.graph.initializer.extend(
        numpy_helper.from_array(np.full(40_000, np.pi, np.float32), f"big{i}") for i in range(10)
    )
    ours = rewrite("store", tmp_path, model)
    assert ours.filled_bytes < 4096
    assert ours.reads <= 13
    whole = rewrite("store", tmp_path, decoder())
    assert whole.reads <= (tmp_path / "model.onnx").stat().st_size // 65536 + 1


def split_sizes(b, way):
    sizes = b.value(np.ones(3000, np.int64))
    outputs = [f"part{i}" for i in range(3000)]
    if way == "call":
        b.nodes.append(helper.make_node("Cut", ["x", sizes], ["y"], domain="f"))
        split = helper.make_node("Split", ["a", "b"], outputs)
        return [
            helper.make_function(
                "f", "Cut", "ab", outputs[7:8], [split], b.model([], []).opset_import
            )
        ]
    b.Split("x", b.Identity(sizes) if way == "identity" else sizes, out=outputs)
    b.Neg(outputs[7], out="y")
    return []


@pytest.mark.parametrize("way", ["direct", "identity", "call"])
def test_inputs_that_are_read_while_loading_stay_inline(tenstow, tmp_path, way):
    b = Builder()
    functions = split_sizes(b, way)
    model = b.model([info("x", FLOAT, [3000])], [info("y", FLOAT, [1])])
    model.functions.extend(functions)
    model.opset_import.append(helper.make_opsetid("f", 1))
    ours = rewrite("store", tmp_path, model)
    assert ours.load() == model
    x = np.arange(3000, dtype=np.float32)
    np.save(tmp_path / "x.npy", x)
    tenstow("run", "model.onnx", "--input", "x=x.npy", "--output-dir", ".", cwd=tmp_path)
    assert np.load(tmp_path / "y.npy") == open_session(ours.path).run(None, {"x": x})[0]


def repeated(kinds, count):
    """Looks a row up in "w", which each letter of `kinds` defines once more."""
    b = Builder()
    for number, kind in enumerate(kinds):
        tensor = numpy_helper.from_array(np.full(count, number, np.float32), "w")
        if kind == "c":
            b.Constant(value=tensor, out="w")
        else:
            b.constants.append(tensor)
    b.Gather("w", "i", out="y")
    return b


@pytest.mark.parametrize("count", [1, 1 << 20])
@pytest.mark.parametrize("kinds", ["ii", "iii", "ic", "cc"])
def test_a_repeated_name_means_what_it_does_to_onnx_runtime(tenstow, tmp_path, kinds, count):
    ends = [info("i", onnx.TensorProto.INT64, [1])], [info("y", FLOAT, [1])]
    ours = rewrite("prune,store", tmp_path, repeated(kinds, count).model(*ends))
    feeds = {"i": np.int64([0])}
    expected = open_session(tmp_path / "model.onnx").run(None, feeds)[0]
    assert open_session(ours.path).run(None, feeds)[0] == expected
    np.save(tmp_path / "i.npy", feeds["i"])
    tenstow("run", "model.onnx", "--input", "i=i.npy", "--output-dir", ".", cwd=tmp_path)
    assert np.load(tmp_path / "y.npy") == expected


@pytest.mark.parametrize("kinds", ["ii", "ic", "cc"])
def test_a_body_may_repeat_no_name(tenstow, tmp_path, kinds):
    b, body = Builder(), repeated(kinds, 1).graph([], [info("y", FLOAT, [1])])
    b.If("c", out="z", then_branch=body, else_branch=body)
    inputs = [info("i", onnx.TensorProto.INT64, [1]), info("c", BOOL, [])]
    onnx.save(b.model(inputs, [info("z", FLOAT, [1])]), tmp_path / "model.onnx")
    with pytest.raises(Exception, match=r"not unique|multiple times"):
        open_session(tmp_path / "model.onnx")
    assert '"w" is defined twice' in tenstow.refuses("inspect", tmp_path / "model.onnx")


def test_a_loop_and_attributes_made_by_edits_run(tmp_path):
    def parse(outputs, more):
        return onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 20]>
            g (float[n, 4] x) => (float[n, 4] y {outputs})
            <float[4] w = {{1, -2, 3, 4}}, float[n, 4] scaled> {{
                scaled = Mul(x, w)  y = Elu<alpha = 0.5>(scaled)  {more} }}""")

    onnx.save(parse("", ""), tmp_path / "model.onnx")
    run(BUILD / "tests" / "tool_loop", tmp_path / "model.onnx", tmp_path / "loop.onnx")
    onnx.checker.check_model(tmp_path / "loop.onnx", full_check=True)
    scan = onnx.load(tmp_path / "loop.onnx").graph.node[0]
    assert [node.op_type for node in scan.attribute[1].g.node] == ["Mul", "Elu"]
    steps = """a = Gelu<approximate = "tanh">(y)  b = LeakyRelu<alpha = 0.25>(a)  t = Transpose(b)
        c = Constant<value_float = 1.5>()  d = Constant<value_float = 3.0>()  z = Sum(t, c, d)"""
    feeds = {"x": np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)}
    expected = bits(open_session(parse(", float[4, n] z", steps).SerializeToString()), feeds)
    assert bits(open_session(tmp_path / "loop.onnx"), feeds) == expected
