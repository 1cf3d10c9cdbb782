"""The real TFLite Micro interpreter as an oracle: results, inner tensors and smallest arenas."""

import faulthandler
import os
import resource
import struct

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from tflite_micro.python.tflite_micro import _runtime

ROOMY = 1 << 25
HEADLINE = [
    "mbv2_224_torch",
    "mcunetv2_large",
    "cifar10_cnn",
    "mp_iris_f32",
    "mlperf_vww",
    "mlperf_resnet8",
    "mcunet_vww",
    "person_detect",
]


# TFLM has no uint8 convolution or cast.
NOT_RUN = ["deeplabv3_dm05", "mbv1_025_128_u8", "movenet"]


def unpack(data):
    return schema.ModelT.InitFromPackedBuf(data, 0)


def operators(data):
    """The kind, the input shapes, the output shape and the options of each operator."""
    names = {code: name for name, code in vars(schema.BuiltinOperator).items()}
    model = unpack(data)
    for graph in model.subgraphs:
        shapes = [() if x.shape is None else tuple(map(int, x.shape)) for x in graph.tensors]
        for op in graph.operators:
            code = model.operatorCodes[op.opcodeIndex]
            kind = names[max(code.builtinCode, code.deprecatedBuiltinCode)]
            outputs = [shapes[i] for i in op.outputs] or [None]
            yield kind, [shapes[i] for i in op.inputs], outputs[0], op.builtinOptions


def kinds(data):
    return {kind for kind, *_ in operators(data)}


def resource_count(data):
    """The interpreter must be told how many resource variables there are."""
    graph = schema.Model.GetRootAs(data, 0).Subgraphs(0)
    tensors = map(graph.Tensors, range(graph.TensorsLength()))
    return sum(tensor.Type() == schema.TensorType.RESOURCE for tensor in tensors)


def load(data, arena_bytes=ROOMY, resources=None):
    config = _runtime.PythonInterpreterConfig.kAllocationRecording
    resources = resource_count(data) if resources is None else resources
    return _runtime.InterpreterWrapper(data, [], arena_bytes, resources, config, 0)


def accepts(data, arena_bytes=ROOMY, resources=None, invokes=False):
    """Whether AllocateTensors succeeds, and then Invoke. A child tries, since kernels may crash."""
    if (child := os.fork()) == 0:
        try:
            faulthandler.disable()
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            interpreter = load(data, arena_bytes, resources)
            os._exit(interpreter.Invoke() if invokes else 0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def smallest_arena(data, near=None):
    """Bisects to a multiple of 16. `near` only says where to look first."""
    resources = resource_count(data)
    low, high = 0, ROOMY
    hints = [near + step for step in (64, -64, 2048, -2048)] if near else []
    while high - low > 16:
        hints = [hint for hint in hints if low < hint // 16 * 16 < high]
        size = (hints.pop(0) if hints else (low + high) // 2) // 16 * 16
        low, high = (low, size) if accepts(data, size, resources) else (size, high)
    return high


def random_array(rng, shape, dtype, turn):
    """Noise on even turns, and on odd ones broad waves, which survive pooling."""
    dtype = np.dtype(dtype)
    if dtype == np.bool_:
        return np.full(shape, turn % 2 == 0)
    values = rng.uniform(-1, 1, shape)
    if turn % 2:
        phase = sum(rng.uniform(0, 0.3) * axis for axis in np.indices(shape, sparse=True))
        values = 0.2 * values + 0.8 * np.sin(phase + rng.uniform(0, 6))
    if dtype.kind != "f":
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.itemsize < 4 else (0, 4)
        values = np.round(low + (values + 1) / 2 * (high - low))
    return np.asarray(values).astype(dtype)


def run(data, invokes=3, arena_bytes=ROOMY):
    """Every output of each of several invokes of one interpreter, on seeded inputs."""
    graph = schema.Model.GetRootAs(data, 0).Subgraphs(0)
    interpreter = load(data, arena_bytes)
    rng = np.random.default_rng(1)
    results = []
    for turn in range(invokes):
        for i in range(graph.InputsLength()):
            details = interpreter.GetInputTensorDetails(i)
            array = random_array(rng, tuple(details["shape"]), details["dtype"], turn)
            interpreter.SetInputTensor(array, i)
        assert interpreter.Invoke() == 0
        results += [np.array(interpreter.GetOutputTensor(i)) for i in range(graph.OutputsLength())]
    return results


def same_bits(a, b):
    return [(x.shape, x.dtype, x.tobytes()) for x in a] == [
        (x.shape, x.dtype, x.tobytes()) for x in b
    ]


def writers(data):
    """For each tensor of the main graph, the position of the operator that writes it."""
    graph = schema.Model.GetRootAs(data, 0).Subgraphs(0)
    ops = enumerate(map(graph.Operators, range(graph.OperatorsLength())))
    return {int(tensor): i for i, op in ops for tensor in op.OutputsAsNumpy()}


def stopped_at(data, tensor, position):
    """The model cut off after an operator, with `tensor` as its output and its plan untouched."""
    table = schema.Model.GetRootAs(data, 0).Subgraphs(0)._tab
    outputs, ops = (table.Vector(table.Offset(field)) for field in (8, 10))
    patched = bytearray(data)
    struct.pack_into("<Ii", patched, outputs - 4, 1, tensor)
    struct.pack_into("<I", patched, ops - 4, position + 1)
    return bytes(patched)


def stage_outputs(fitted):
    """The original's tensors that the fitted model puts together from strips."""
    graph = schema.Model.GetRootAs(fitted, 0).Subgraphs(0)

    def is_strip(index):
        name = graph.Tensors(index).Name() or b""
        return name.startswith(b"t") and name.endswith(b"]")

    return [
        op.Outputs(0)
        for op in map(graph.Operators, range(graph.OperatorsLength()))
        if op.InputsLength() and op.OutputsLength()
        if is_strip(op.Inputs(0)) and not is_strip(op.Outputs(0))
    ]


def stage_results(original, fitted, invokes=1):
    """Pairs of what leaves each tiled stage, in the original and under the fitted model's plan."""
    positions = writers(original), writers(fitted)
    return [
        tuple(
            run(stopped_at(data, tensor, at[tensor]), invokes)
            for data, at in zip((original, fitted), positions, strict=True)
        )
        for tensor in stage_outputs(fitted)
    ]
