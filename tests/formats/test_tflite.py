"""The TFLite and Circle reader, against the official schema package."""

import subprocess

import flatbuffers
import pytest
from ai_edge_litert import schema_py_generated as schema

from support.paths import BUILD
from support.tflite_models import Net, control_flow, pack, small_stage

OPERATORS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
TYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}
TYPES[schema.TensorType.RESOURCE] = "none"


def listed(items, first=0):
    return "".join(f" {i if i < 0 else first + i}" for i in ([] if items is None else items)) + " |"


def expected_dump(data):
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    values, operators = [], []
    for graph in model.subgraphs:
        first = len(values)
        for tensor in graph.tensors:
            raw = model.buffers[tensor.buffer].data
            raw = [] if raw is None else raw
            kind = 2 if tensor.isVariable else 1 if len(raw) else 3 * (TYPES[tensor.type] == "none")
            shape = ",".join(map(str, [] if tensor.shape is None else tensor.shape))
            values.append(
                f"value {(tensor.name or b'').decode()} {TYPES[tensor.type]} [{shape}] {kind} "
                f"{len(raw)} {raw[-1] if len(raw) else 0}"
            )
        operators.append("subgraph" + listed(graph.inputs, first) + listed(graph.outputs, first))
        for op in graph.operators or []:
            code = model.operatorCodes[op.opcodeIndex]
            name = OPERATORS[max(code.builtinCode, code.deprecatedBuiltinCode)]
            inputs = op.inputs[::-1] if name == "SPLIT" else op.inputs
            fields = vars(op.builtinOptions) if op.builtinOptions else {}
            bodies = [index for field, index in fields.items() if field.endswith("SubgraphIndex")]
            name = code.customCode.decode() if name == "CUSTOM" else name
            operators.append(
                name + listed(inputs, first) + listed(op.outputs, first) + listed(bodies)
            )
    return values + operators


def dump(path):
    command = [BUILD / "tests" / "tool_tflite_dump", path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


def test_the_corpus_reads_as_the_schema_package_reads_it(corpus):
    paths = sorted((corpus / "tflite").glob("*.tflite"))
    assert len(paths) > 20
    for path in paths:
        assert dump(path) == expected_dump(path.read_bytes()), path.name


def test_control_flow_and_every_operator_name(tmp_path):
    net = Net()
    for name in OPERATORS.values():
        if "CALL" not in name and not name.endswith(("IF", "WHILE", "COMPOSITE")):
            net.op(name, [], [], custom="mine" if name == "CUSTOM" else None)
    for data in control_flow(), net.finish():
        (tmp_path / "m").write_bytes(data)
        assert dump(tmp_path / "m") == expected_dump(data)


def test_circle_models_are_inspected_and_planned(tenstow, corpus):
    loop = tenstow.json("inspect", corpus / "tflite" / "circle_while.circle")
    assert (loop["format"], loop["subgraphs"], loop["operators"]["WHILE"]) == ("circle", 3, 1)
    for path in (corpus / "tflite").glob("*.circle"):
        plan = tenstow.json("plan", path)
        assert plan["arena_bytes"] >= plan["lower_bound_bytes"] > 0


def test_inspect_lists_inputs_first_with_their_quantization(tenstow, tmp_path):
    net, y = small_stage()
    (tmp_path / "m").write_bytes(net.finish(y))
    found = tenstow.json("inspect", tmp_path / "m")
    assert found["tensors"][0] == {
        "name": "0/0",
        "dtype": "int8",
        "shape": [1, 32, 16, 2],
        "io": "input",
    }
    assert [t["io"] for t in found["tensors"][1:]] == ["output"] + 8 * ["internal"]
    assert found["operators"] == {"CONV_2D": 2, "DEPTHWISE_CONV_2D": 1}
    assert found["quantization"][1]["scale"] == pytest.approx(y.scale)
    text = tenstow("inspect", tmp_path / "m").stdout
    assert f"zero point {y.zero_point}" in text
    assert "2 CONV_2D" in text


@pytest.mark.parametrize(
    ("part", "field", "value", "words"),
    [
        ("operators", "inputs", [99], "operator 0: tensor 99 does not exist"),
        ("operators", "opcodeIndex", 9, "operator code 9 does not exist"),
        ("tensors", "buffer", 99, "tensor 0: buffer 99 does not exist"),
        ("tensors", "shape", [1] * 9, "its rank is 9"),
    ],
)
def test_bad_indices_are_refused_with_their_place(tenstow, tmp_path, part, field, value, words):
    net, y = small_stage()
    setattr(getattr(net.graph, part)[0], field, value)
    (tmp_path / "m").write_bytes(net.finish(y))
    assert words in tenstow.refuses("inspect", tmp_path / "m")


def test_damaged_files_are_refused(tenstow, tmp_path):
    net, y = small_stage()
    data = net.finish(y)
    net.model.metadata = [schema.MetadataT("OfflineMemoryAllocation", 1)]
    cases = [(data[:size], "cut short") for size in (8, 40, len(data) // 2, len(data) - 8)]
    cases += [
        (pack(net.model), "is not for its 10 tensors"),
        (pack(schema.ModelT()), "no subgraph"),
    ]
    for damaged, words in cases:
        (tmp_path / "m").write_bytes(damaged)
        assert words in tenstow.refuses("inspect", tmp_path / "m")


def test_a_small_file_cannot_expand_without_end(tenstow, tmp_path):
    builder = flatbuffers.Builder()

    def table_of(field, item, count):
        builder.StartVector(4, count, 4)
        for _ in range(count):
            builder.PrependUOffsetTRelative(item)
        vector = builder.EndVector()
        builder.StartObject(field + 1)
        builder.PrependUOffsetTRelativeSlot(field, vector, 0)
        return builder.EndObject()

    builder.StartObject(0)
    builder.Finish(table_of(2, table_of(0, builder.EndObject(), 3000), 3000), b"TFL3")
    (tmp_path / "m").write_bytes(builder.Output())
    assert "more than 262,144 tensors" in tenstow.refuses("inspect", tmp_path / "m")
