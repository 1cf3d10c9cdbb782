"""Symbolic shapes and axis rules, against ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnxruntime.quantization import CalibrationDataReader, quantize_dynamic, quantize_static

from support.decoders import FLOAT, Builder, PlainLoop, decoder, info
from support.encoder import encoder_inputs, save_encoder
from support.proofs import Judge, OrtError, all_values, open_input
from support.runners import seeded
from support.tangles import tangle

CASES = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
MS = "com.microsoft"


@pytest.fixture
def judge(tmp_path):
    judge = Judge(tmp_path)
    yield judge
    judge.close()


def open_case(folder):
    """The case with open extents, and with its lists and settings as constants."""
    model, feeds = onnx.load(folder / "model.onnx"), {}
    for i, declared in enumerate(model.graph.input):
        if not declared.type.HasField("tensor_type"):
            return None, None
        x = numpy_helper.to_array(onnx.load_tensor(folder / "test_data_set_0" / f"input_{i}.pb"))
        if x.dtype.kind not in "fiub" or x.dtype.isbuiltin != 1:
            return None, None
        if x.ndim < 2 and (i or x.dtype == np.int64):
            model.graph.initializer.append(numpy_helper.from_array(x, declared.name))
        else:
            feeds[declared.name] = x
    del model.graph.input[:]
    model.graph.input.extend(open_input(name, x) for name, x in feeds.items())
    model.ir_version = 10
    return model, feeds


def test_the_operator_cases_of_the_onnx_package(judge):
    failures = {}
    for folder in sorted(CASES.iterdir()):
        if "expanded" in folder.name or "FLOAT8" in folder.name:  # NumPy gets those as bytes.
            continue
        model, feeds = open_case(folder)
        try:
            values = all_values(model, feeds) if model else {}
        except (*OrtError, RuntimeError):
            continue
        if values and all(
            isinstance(x, np.ndarray) and x.dtype.kind in "fiub" for x in values.values()
        ):
            try:
                judge.check(model, feeds, values)
            except (*OrtError, AssertionError) as error:
                failures[folder.name] = str(error)[:500]
    assert not failures, "\n".join(f"{name}: {text}" for name, text in failures.items())
    operators = [key for key in judge.checked if isinstance(key, tuple)]
    assert len(operators) > 120
    assert judge.checked["extents"] > 20 * judge.checked["unknown"]


def test_random_graphs(judge):
    held = 0
    for seed in range(60, 140):
        model, (channels, height, width) = tangle(seed)
        feeds = {"x": seeded(2 + seed % 3, channels, height + seed % 2, width)}
        try:
            values = all_values(model, feeds)
        except OrtError:
            continue
        held += judge.check(model, feeds, values)
    assert held > 60
    assert judge.checked["bits"] > 1000
    assert judge.checked["extents"] > 50 * judge.checked["unknown"]


def save_u_net(path):
    b = Builder()
    x = b.Relu(b.Conv("x", b.weights(32, 16, 3, 3), pads=[1] * 4))
    y = b.Conv(b.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]), b.weights(32, 32, 1, 1))
    y = b.Add(y, b.Conv(y, b.weights(32, 1, 3, 3), group=32, pads=[2] * 4, dilations=[2, 2]))
    y = b.AveragePool(y, kernel_shape=[3, 3], pads=[1] * 4)
    corner = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    y = b.Concat(x, b.Resize(y, "", np.float32([1, 1, 2, 2]), **corner), axis=1)
    y = b.Mul(y, b.Sigmoid(b.GlobalAveragePool(y)))
    y = b.ConvTranspose(y, b.weights(64, 20, 4, 4), strides=[2, 2], pads=[1] * 4)
    y = b.Relu(b.Conv(b.Reshape(y, [0, 20, -1]), b.weights(8, 20, 5), strides=[2]))
    b.InstanceNormalization(y, np.ones(8), np.ones(8), out="y")
    onnx.save(b.model([info("x", FLOAT, ["n", 16, "h", "w"])], [info("y", FLOAT, None)]), path)
    return {"x": seeded(3, 16, 22, 38)}


class Once(CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = iter([feeds])

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("kind", "quantized", "expected"),
    [
        ("u-net", None, ["FusedConv", "MaxPool", "ConvTranspose"]),
        ("u-net", "static", ["QLinearConv"]),
        ("u-net", "dynamic", ["ConvInteger"]),
        ("encoder", None, ["FusedMatMul"]),
        ("encoder", "static", ["QLinearMatMul"]),
        ("encoder", "dynamic", ["DynamicQuantizeMatMul"]),
    ],
)
def test_graphs_that_onnx_runtime_has_optimised(
    judge, tmp_path, kind, quantized, expected, threads
):
    path = tmp_path / "m.onnx"
    if kind == "u-net":
        feeds = save_u_net(path)
    else:
        save_encoder(path, layers=1, width=192, heads=3)
        feeds = encoder_inputs(3, 150)
    if quantized == "static":
        quantize_static(
            path, path, Once(feeds), activation_type=onnxruntime.quantization.QuantType.QUInt8
        )
    elif quantized:
        quantize_dynamic(path, path, weight_type=onnxruntime.quantization.QuantType.QUInt8)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "o.onnx"), 4
    onnxruntime.InferenceSession(path, options)
    model = onnx.load(tmp_path / "o.onnx")
    values = all_values(model, feeds, threads)
    assert judge.check(model, feeds, values, threads)
    assert set(expected) <= {key[1] for key in judge.checked if isinstance(key, tuple)}
    assert judge.checked["extents"] > 20 * judge.checked["unknown"]


def fused_nodes():
    b, x, z = Builder(), "x", "z"
    row, lengths = seeded(32), b.Cast(b.ReduceMax(b.Abs(b.Sign(x)), [1, 2], keepdims=0), to=6)
    ids = b.Cast(b.ArgMax(x, axis=2, keepdims=0), to=6)
    for kind in "BiasGelu", "FastGelu":
        getattr(b, kind)(x, row, domain=MS)
    for kind in "Gelu", "QuickGelu":
        getattr(b, kind)(x, domain=MS)
    for kind in "SkipLayerNormalization", "SkipSimplifiedLayerNormalization":
        getattr(b, kind)(x, z, row, domain=MS, out=[kind, "", "", kind + ".sum"])
    b.SimplifiedLayerNormalization(x, row)
    b.FusedMatMul(x, z, transA=1, domain=MS)
    b.FusedMatMul(x, z, transB=1, transBatchA=1, transBatchB=1, domain=MS)
    b.FusedGemm(
        b.Flatten(x, axis=2), b.weights(9, 32), seeded(9), transB=1, activation="Relu", domain=MS
    )
    nibbles = b.random.integers(0, 256, (24, 1, 16), np.uint8)
    b.MatMulNBits(x, nibbles, seeded(24), K=32, N=24, bits=4, block_size=32, domain=MS)
    b.MultiHeadAttention(x, z, z, num_heads=2, domain=MS)
    b.MultiHeadAttention(x, z, z, num_heads=2, unidirectional=1, domain=MS)
    b.Attention(x, b.weights(32, 96), seeded(96), lengths, num_heads=2, domain=MS)
    for positions in b.Cast(ids, to=7), [0]:
        b.RotaryEmbedding(x, positions, seeded(32, 8), seeded(32, 8), domain=MS)
    tables = b.weights(32, 32), b.weights(32, 32)
    b.EmbedLayerNormalization(ids, "", *tables, "", row, row, domain=MS, out=["embedded", "counts"])
    b.GatherBlockQuantized(
        nibbles.reshape(24, 16), b.Div(ids, np.int32(2)), seeded(24, 1), block_size=32, domain=MS
    )
    scale = 0.1, np.uint8(128)
    q = b.QuantizeLinear(x, *scale, domain=MS)
    for kind in "QLinearAdd", "QLinearMul":
        getattr(b, kind)(q, *scale, b.QuantizeLinear(row, *scale), *scale, *scale, domain=MS)
    for kind in "QLinearSigmoid", "QLinearLeakyRelu", "QLinearGlobalAveragePool":
        getattr(b, kind)(q, *scale, *scale, domain=MS)
    b.QLinearSoftmax(q, *scale, *scale, opset=13, domain=MS)
    b.QLinearAveragePool(q, *scale, *scale, kernel_shape=[3], domain=MS)
    b.QLinearConcat(*scale, q, *scale, q, *scale, axis=1, domain=MS)
    b.QGemm(b.Flatten(q, axis=2), *scale, nibbles.reshape(32, 12), *scale, domain=MS)
    b.MatMulIntegerToFloat(q, nibbles.reshape(32, 12), 0.1, seeded(12), domain=MS)
    b.QLinearWhere(
        b.Greater(x, z), q, *scale, b.QuantizeLinear(row, *scale), *scale, *scale, domain=MS
    )
    b.TransposeMatMul(x, z, transB=1, domain=MS)
    b.GridSample(b.Unsqueeze(x, [1]), b.Reshape(z, [0, 0, 16, 2]), domain=MS)
    table = b.random.integers(0, 256, (32, 96), np.uint8)
    b.QAttention(q, table, seeded(96), 0.1, 0.001, lengths, scale[1], num_heads=2, domain=MS)
    packed = table[:, :32], table[:, 32:64], "", table[0, :32], table[1, :32], ""
    scales, zeros = [0.1, 0.1, "", 0.1, 0.1], [scale[1], scale[1], "", scale[1], scale[1]]
    b.QEmbedLayerNormalization(
        ids, "", *packed, *scales, *zeros, domain=MS, out=["q.embedded", "q.counts"]
    )
    b.NhwcMaxPool(q, kernel_shape=[2], domain=MS)
    return b.model([info(name, FLOAT, ["n", "t", 32]) for name in (x, z)], [])


def test_the_fused_operators(judge):
    model, feeds = fused_nodes(), {"x": seeded(5, 7, 32), "z": seeded(5, 7, 32, seed=1)}
    assert judge.check(model, feeds, all_values(model, feeds))
    assert {(n.domain, n.op_type) for n in model.graph.node if n.domain} <= set(judge.checked)
    assert not judge.checked["unknown"]


@pytest.mark.parametrize("style", ["concat", "gqa", "merged"])
def test_decoders(judge, style):
    model = decoder(style, layers=1)
    loop = PlainLoop(model, batch=3)
    loop.step(np.arange(15).reshape(3, 5))
    feeds = loop.feeds([[1], [2], [3]]) | loop.pasts
    assert judge.check(model, feeds, all_values(model, feeds))
    assert judge.checked["extents"] > 20


def parse(text):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 18]>' + text)


def test_names_and_declared_shapes_are_only_hints(judge):
    model = parse(
        "m (float[n] a, float[n] b, float[k] c) => (float[7] y) { s = Add(a, b) y = Mul(s, c) }"
    )
    said = judge.ask(model, [[5], [5], [5]])
    assert (said["holds"], said["values"]["y"]["shape"]) == (1, [5])
    for shapes in [[1], [5], [5]], [[5], [5], [1]], [[0], [0], [0]], [[5, 1], [5], [5]]:
        assert not judge.ask(model, shapes)["holds"]


@pytest.mark.parametrize("step", ["Mul(v{0}, v{0})", "Max(v{0}, d{0})"])
def test_time_is_linear_for_hostile_expressions(judge, step):
    def seconds(count):
        lines = (f"d{i} = Div(v{i}, three) v{i + 1} = {step.format(i)}" for i in range(count // 2))
        text = f"""m (float[a, b] x) => (float[?, ?] y) <int64 three = {{3}}> {{
            s = Shape(x) t = Size(x) v0 = Add(s, t) {" ".join(lines)} y = Expand(x, v{count // 2})
        }}"""
        return judge.ask(parse(text), [[9, 9]])["seconds"][0]

    assert seconds(50_000) < 30 * seconds(5_000)


def test_a_filling_that_is_stored_as_a_varint(judge):
    model = parse("""m (float[n] x) => (int64[1] y) {
        s = Shape(x) r = Shape(s) y = ConstantOfShape<value = int64[1] {-7}>(r)
    }""")
    assert judge.ask(model, [[5]])["values"]["y"]["contents"] == [-7]
