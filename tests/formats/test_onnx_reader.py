"""The ONNX reader and its stubs, against the `onnx` package."""

import json
import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto, helper, numpy_helper

from support.decoders import FLOAT, Builder, PlainLoop, decoder, info, session
from support.paths import BUILD

CASES = sorted((Path(onnx.__file__).parent / "backend/test/data").rglob("*.onnx"))
NESTED = """
<ir_version: 10, opset_import: ["": 18, "mine": 1]>
main (float[n] x, bool c, float[1] w) => (float[n] y) <float[1] w = {2}, int8[2] small = {-3, 4}> {
    y = mine.Twice(chosen)
    chosen = If(c) <
        then_branch = a () => (float[n] t) {
            t = If(c) <then_branch = b () => (float[n] late) {},
                       else_branch = c () => (float[n] u) { u = Neg(x) }>
        },
        else_branch = d () => (float[n] t) { t = Mul(x, w) }>
    late = Abs(x)
    one = Constant<value_int = -1>()
    some = Constant<value_ints = [5, -6]>()
    unused = mine.Other(small, one, some)
}
<domain: "mine", opset_import: ["": 18]>
Twice (x) => (y) { y = Add(x, x) }
"""


def tool(*arguments, status=0, **options):
    command = [BUILD / "tests" / "tool_onnx", *arguments]
    done = subprocess.run(command, capture_output=True, check=False, **options)
    assert done.returncode == status, done.stderr
    return (done.stderr if status else done.stdout).decode().splitlines()


def saved(folder, model, name="model.onnx"):
    (folder / name).write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return folder / name


def small_ints(tensor):
    array = numpy_helper.to_array(tensor)
    return (
        array.ravel().astype(int).tolist() if array.dtype.kind in "iub" and array.size < 9 else None
    )


def compare(ours, graph, is_main=False):
    constants = {tensor.name: tensor for tensor in graph.initializer}
    assert ours["inputs"] == [v.name for v in graph.input if not is_main or v.name not in constants]
    assert ours["outputs"] == [value.name for value in graph.output]
    for found, node in zip(ours["nodes"], graph.node, strict=True):
        assert (found["type"], found["domain"]) == (node.op_type, node.domain)
        assert (found["inputs"], found["outputs"]) == (list(node.input), list(node.output))
        attributes = {a.name: a for a in node.attribute}
        assert found["axis"] == ([attributes["axis"].i] if "axis" in attributes else None)
        assert found["perm"] == (list(attributes["perm"].ints) if "perm" in attributes else None)
        if node.op_type == "Constant" and "value" in attributes:
            constants[node.output[0]] = attributes["value"].t
        for name, values in zip(node.input, found["constants"], strict=True):
            assert name not in constants or values == small_ints(constants[name])
        bodies = [a.g for a in node.attribute if a.HasField("g")]
        for found_body, body in zip(found["bodies"], bodies, strict=True):
            compare(found_body, body)


def test_every_graph_in_the_onnx_package():
    assert len(CASES) > 1500
    for path, line in zip(CASES, tool("graph", *CASES), strict=True):
        compare(json.loads(line), onnx.load(path).graph, is_main=True)


def test_their_tensors_are_listed_or_refused(tenstow):
    for path in CASES[::12]:
        graph = onnx.load(path).graph
        optional = {tensor.name for tensor in graph.initializer}
        ends = [(v, "input") for v in graph.input if v.name not in optional]
        ends += [(value, "output") for value in graph.output]
        if any(v.type.tensor_type.elem_type in (0, TensorProto.STRING) for v, _ in ends):
            assert "tenstow handles dense tensors" in tenstow.refuses("inspect", path)
            continue
        for found, (value, io) in zip(tenstow.json("inspect", path)["tensors"], ends, strict=True):
            tensor = value.type.tensor_type
            dtype = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type)).name
            assert (found["name"], found["io"], found["dtype"]) == (value.name, io, dtype)
            for extent, dim in zip(found["shape"], tensor.shape.dim, strict=True):
                assert not dim.HasField("dim_value") or extent == dim.dim_value


def test_scopes_functions_and_unsorted_nodes(tmp_path):
    graph = json.loads(tool("graph", saved(tmp_path, onnx.parser.parse_model(NESTED)))[0])
    late, branch, call, *_, unused = graph["nodes"]
    assert graph["inputs"] == ["x", "c"]
    assert late["type"] == "Abs"
    assert sorted(branch["outer"]) == ["c", "late", "w", "x"]
    assert (call["call"], call["outer"], call["bodies"][0]["nodes"][0]["type"]) == (True, [], "Add")
    assert (unused["call"], unused["constants"]) == (False, [[-3, 4], [-1], [5, -6]])


def identity(value):
    b = Builder()
    output = onnx.ValueInfoProto(name=b.Identity(value.name), type=value.type)
    return b.model([value], [output])


def test_dimensions_become_expressions_or_symbols(tenstow, tmp_path):
    dims = ["batch size", "past + 1", "N (approx", "?", None, 0, "p2o.DynamicDimension.0", "h*w"]
    path = saved(tmp_path, identity(info("x%d", FLOAT, dims)))
    listed = tenstow.json("inspect", path)
    names = {symbol["name"] for symbol in listed["symbols"]}
    assert names == {"batch size", "past", "N (approx", "p2o.DynamicDimension.0", "h", "w"}
    assert (listed["tensors"][0]["name"], listed["nodes"], listed["opset"]) == ("x%d", 1, 18)
    assert "[batch size,past + 1,N (approx,?,?,0," in tenstow("inspect", path).stdout


def chain(*nodes):
    graph = helper.make_graph([helper.make_node("Abs", *node) for node in nodes], "g", [], [])
    return helper.make_model(graph)


def field(number, payload):
    size, prefix = len(payload), bytearray([number << 3 | 2])
    while size >= 128:
        prefix.append(size & 127 | 128)
        size >>= 7
    return bytes([*prefix, size]) + payload


def nest(depth):
    return field(1, field(5, field(6, nest(depth - 1)))) if depth else b""


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (identity(info("x", TensorProto.STRING, [1])), 'input "x" is a tensor of strings'),
        (identity(info("x", 99, [1])), "unknown element type"),
        (identity(info("x", FLOAT, [1] * 9)), "more than 8 dimensions"),
        (identity(helper.make_tensor_sequence_value_info("x", FLOAT, [1])), "is a sequence"),
        (identity(info("a\0b", FLOAT, [1])), "a name holds a NUL"),
        (chain((["gone"], ["y"], "n")), 'Abs node "n": "gone" is used but never defined'),
        (chain((["b"], ["a"]), (["a"], ["b"])), "depends on its own output"),
        (chain(([], ["a"]), ([], ["a"])), '"a" is defined twice'),
        (decoder().SerializeToString()[:9000], "cut short"),
        (chain().SerializeToString() * 2, "allows once"),
        (b"\x08\x09", "no graph"),
        (b"\x08\x09" + field(7, nest(40)), "nested more than 32 deep"),
        (b"\x08\x09" + field(7, field(1, b"") * 500_001), "more than 500,000 nodes"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_bad_models_are_refused_with_the_cause(tenstow, tmp_path, model, words):
    message = tenstow.refuses("inspect", saved(tmp_path, model))
    assert "model.onnx" in message
    assert words in message


def weighty():
    """Weights in each place and encoding that a stub points into."""
    b, inner = Builder(), Builder(1, "inner")
    values = b.random.normal(size=(80, 80)).astype(np.float32)
    x = b.MatMul("x", b.weights(80, 80))
    x = b.MatMul(x, b.Constant(value=numpy_helper.from_array(values)))
    b.constants.append(helper.make_tensor("listed", FLOAT, [80, 80], values.ravel()))
    x = b.Add(b.MatMul(x, "listed"), np.ones(80))
    body = inner.graph([], [info(inner.MatMul(x, inner.weights(80, 80)), FLOAT, None)])
    b.If(b.IsNaN(b.ReduceSum(x, keepdims=0)), out="y", then_branch=body, else_branch=body)
    return b.model([info("x", FLOAT, [1, 80])], [info("y", FLOAT, [1, 80])])


def tensors(model):
    return list(onnx.external_data_helper._get_all_tensors(model))


def make_stub(path, folder, *options, **keywords):
    """The stub with its external data read in, its size and the files that it names."""
    files = tool("stub", path, folder / "stub", *options, **keywords)
    stub, offsets = onnx.load_model_from_string((folder / "stub").read_bytes()), []
    for tensor in tensors(stub):
        if entries := {entry.key: entry.value for entry in tensor.external_data}:
            offsets.append(int(entries["offset"]))
            assert "/" + entries["location"] in files
            data = np.fromfile(
                "/" + entries["location"], "u1", int(entries["length"]), offset=offsets[-1]
            )
            tensor.raw_data = data.tobytes()
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    return stub, offsets, files


def assert_same_weights(stub, model):
    for ours, theirs in zip(tensors(stub), tensors(model), strict=True):
        np.testing.assert_array_equal(numpy_helper.to_array(ours), numpy_helper.to_array(theirs))


def test_a_stub_points_at_the_weights_in_the_file(tmp_path):
    model = weighty()
    path = saved(tmp_path, model)
    stub, offsets, files = make_stub(path, tmp_path)
    assert_same_weights(stub, model)
    assert (len(offsets), files) == (5, [str(path)])
    assert (tmp_path / "stub").stat().st_size < 4096
    aligned = [offset for offset in offsets if offset % 4 == 0]
    assert make_stub(path, tmp_path, "aligned")[1] == aligned != offsets
    piped = make_stub("/dev/stdin", tmp_path, input=path.read_bytes())
    assert piped == (model, [], [])


@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize("options", [(), ("--copy-weights",)])
def test_onnx_runtime_runs_a_stub(tenstow, tmp_path, is_external, options):
    x, path = np.ones((1, 80), np.float32), tmp_path / "model.onnx"
    onnx.save(weighty(), path, save_as_external_data=is_external, convert_attribute=True)
    np.save(tmp_path / "x.npy", x)
    tenstow("run", path, "--input", "x=x.npy", "--output-dir", ".", *options, cwd=tmp_path)
    expected = session(weighty()).run(None, {"x": x})[0]
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), expected)


def test_external_data_behind_the_links_of_a_hub_cache(tenstow, tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "1"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    options = {"location": "weights", "size_threshold": 0, "convert_attribute": True}
    onnx.save(weighty(), blobs / "a1", "protobuf", save_as_external_data=True, **options)
    (blobs / "weights").rename(blobs / "b2")
    (snapshot / "model.onnx").symlink_to("../../blobs/a1")
    (snapshot / "weights").symlink_to("../../blobs/b2")
    stub, _, files = make_stub("model.onnx", tmp_path, cwd=snapshot)
    assert_same_weights(stub, weighty())
    assert sorted(files) == [str(blobs / "a1"), str(blobs / "b2")]
    listed = tenstow.json("inspect", snapshot / "model.onnx")
    assert listed["external_bytes"] == (blobs / "b2").stat().st_size < listed["weight_bytes"]


def external(**entries):
    tensor = TensorProto(name="w", data_type=FLOAT, dims=[4], data_location=TensorProto.EXTERNAL)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=value)
    return tensor


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"location": "../outside"}, "leaves the model's folder"),
        ({"location": "./sub/..//../outside"}, "leaves the model's folder"),
        ({"location": "ABSOLUTE"}, "leaves the model's folder"),
        ({"location": "link"}, "a symbolic link leaves"),
        ({"location": "up/outside"}, "a symbolic link leaves"),
        ({"location": "gone"}, "No such file"),
        ({"location": "sub"}, "not a regular file"),
        ({"location": "data\0"}, "not a file name"),
        ({}, "not a file name"),
        ({"location": "data", "offset": "1"}, "needs 16 bytes at offset 1 but the file has 16"),
        ({"location": "data", "offset": "-1"}, "not a number"),
        ({"location": "data", "length": "8"}, "its length is 8"),
    ],
)
def test_external_data_must_be_whole_and_in_the_folder(tmp_path, entries, words):
    folder = tmp_path / "out"  # A prefix of "outside".
    (folder / "sub").mkdir(parents=True)
    for path in tmp_path / "outside", folder / "data":
        path.write_bytes(bytes(16))
    (folder / "link").symlink_to("../outside")
    (folder / "up").symlink_to("..")
    entries = {k: v.replace("ABSOLUTE", str(tmp_path / "outside")) for k, v in entries.items()}
    model = chain()
    model.graph.initializer.append(external(**entries))
    assert words in tool("stub", saved(folder, model), tmp_path / "stub", status=2)[0]


def test_no_tensor_escapes_the_check(tmp_path):
    bad = external(location="../outside")
    sparse = onnx.SparseTensorProto(indices=bad)
    attributes = [helper.make_attribute("a", v) for v in (bad, [bad], sparse, [sparse])]
    attributes.append(helper.make_attribute("a", [onnx.GraphProto(sparse_initializer=[sparse])]))
    for attribute in attributes:
        node = onnx.NodeProto(attribute=[attribute])
        functions = [
            onnx.FunctionProto(node=[node]),
            onnx.FunctionProto(attribute_proto=[attribute]),
        ]
        models = [onnx.ModelProto(graph=onnx.GraphProto(), functions=[f]) for f in functions]
        for model in *models, onnx.ModelProto(graph=onnx.GraphProto(node=[node])):
            assert "leaves" in tool("stub", saved(tmp_path, model), tmp_path / "stub", status=2)[0]
    training = chain()
    training.training_info.add().algorithm.initializer.append(bad)
    assert make_stub(saved(tmp_path, training), tmp_path)[0] == chain()


@pytest.mark.unsanitized
def test_weights_above_2_gb_are_never_touched(tenstow, tmp_path):
    def open_field(number, head):  # `head`, and then the weights.
        size = len(head) + 4 * count
        return bytes([number << 3 | 2, *(size >> 7 * i & 127 | 128 for i in range(5)), 0]) + head

    count = 5 << 28
    b = Builder()
    b.Gather("table", "index", out="y")
    graph = b.graph([info("index", TensorProto.INT64, [])], [info("y", FLOAT, [])])
    table = TensorProto(name="table", data_type=FLOAT, dims=[count]).SerializeToString()
    rest = b.model([], [])
    rest.ClearField("graph")
    head = open_field(7, graph.SerializeToString() + open_field(5, table + open_field(9, b"")))
    path = saved(tmp_path, rest.SerializeToString() + head)
    with path.open("r+b") as file:
        file.seek(4 * (count - 1), os.SEEK_END)
        file.write(np.float32(7).tobytes())

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (64 << 20, 64 << 20))

    assert tenstow.json("inspect", path, preexec_fn=limit)["weight_bytes"] == 4 * count
    np.save(tmp_path / "index.npy", np.int64(count - 1))
    ran = tenstow.json("run", path, "--input", "index=index.npy", "--output-dir", ".", cwd=tmp_path)
    assert np.load(tmp_path / "y.npy") == 7
    assert ran["peak_rss_bytes"] < 256 << 20


def test_logits_can_be_cut_to_the_last_position(tmp_path):
    model, prompt = decoder(), [3, 1, 4, 1, 5]
    whole = PlainLoop(model).step(prompt)
    stub = make_stub(saved(tmp_path, model), tmp_path, "last")[0]
    np.testing.assert_allclose(PlainLoop(stub).step(prompt), whole[:, -1:], atol=1e-5)
    # Not if something else needs them all.
    model.graph.output.append(info(model.graph.node[-1].input[0], FLOAT, None))
    assert make_stub(saved(tmp_path, model), tmp_path, "last")[0] == model
