"""TFLite models with seeded weights, written with the official schema package."""

import itertools
import random
from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

TYPES = {
    "float32": schema.TensorType.FLOAT32,
    "int8": schema.TensorType.INT8,
    "int16": schema.TensorType.INT16,
    "int32": schema.TensorType.INT32,
    "int64": schema.TensorType.INT64,
    "uint8": schema.TensorType.UINT8,
    "float16": schema.TensorType.FLOAT16,
    "bool": schema.TensorType.BOOL,
}
RELU6 = schema.ActivationFunctionType.RELU6


@dataclass(frozen=True)
class Tensor:
    index: int
    shape: tuple
    dtype: str
    scale: float | None = None
    zero_point: int = 0


def pack(model):
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def window_extent(extent, span, stride, valid):
    return (extent - span if valid else extent - 1) // stride + 1


def pair(value):
    return value if isinstance(value, tuple) else (value, value)


class Net:
    """One subgraph. Weights keep activations near unit size, so quantized ones do not saturate."""

    def __init__(self, dtype="int8", seed=0, parent=None):
        self.dtype, self.rng = dtype, np.random.default_rng(seed)
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model = (
            parent.model if parent else schema.ModelT(3, [], [], buffers=[schema.BufferT()])
        )
        self.number = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)

    def tensor(self, shape, like=None, dtype=None, data=None, scales=None, axis=0):
        dtype = dtype or (like.dtype if like else self.dtype)
        scale, zero_point = (like.scale, like.zero_point) if like else (None, 0)
        if not like and data is None and dtype in ("int8", "uint8", "int16"):
            scale = self.rng.uniform(0.03, 0.05) / (1 if dtype == "int8" else 256)
            zero_point = int(self.rng.integers(-20, 20)) if dtype == "int8" else 0
        index = len(self.graph.tensors)
        entry = schema.TensorT(list(shape), TYPES[dtype], name=f"{self.number}/{index}")
        if scale or scales is not None:
            scales = [scale] if scale else list(scales)
            entry.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=[zero_point] * len(scales), quantizedDimension=axis
            )
        if data is not None:
            entry.buffer = len(self.model.buffers)
            raw = np.frombuffer(np.asarray(data, dtype).tobytes(), np.uint8)
            self.model.buffers.append(schema.BufferT(raw))
        self.graph.tensors.append(entry)
        return Tensor(index, tuple(shape), dtype, scale, zero_point)

    def integers(self, values):
        return self.tensor(np.shape(values), dtype="int32", data=values)

    def input(self, *shape, **how):
        tensor = self.tensor(shape, **how)
        self.graph.inputs.append(tensor.index)
        return tensor

    def op(self, name, inputs, outputs, options=None, custom=None, **fields):
        code = getattr(schema.BuiltinOperator, name)
        known = [(entry.builtinCode, entry.customCode) for entry in self.model.operatorCodes]
        if (code, custom) not in known:
            known.append((code, custom))
            self.model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), custom, 1, code))
        results = outputs if isinstance(outputs, list) else [outputs]
        op = schema.OperatorT(
            known.index((code, custom)), [x.index for x in inputs], [x.index for x in results]
        )
        if options:
            op.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            op.builtinOptions = getattr(schema, f"{options}OptionsT")(**fields)
        self.graph.operators.append(op)
        return outputs

    def finish(self, *outputs):
        self.graph.outputs = [x.index for x in outputs]
        return pack(self.model)

    def weights(self, x, shape, axis, fan_in):
        channels, gain = shape[axis], 1.2 / np.sqrt(fan_in)
        bias = self.rng.normal(0, 0.2, channels)
        if x.dtype == "float32":
            filters = self.rng.normal(0, gain, shape)
            return self.tensor(shape, data=filters), self.tensor([channels], data=bias)
        scales = gain / 73 * self.rng.uniform(0.8, 1.2, channels)
        filters = self.rng.integers(-127, 128, shape)
        wide, sums = "int32" if x.dtype == "int8" else "int64", scales * x.scale
        return (
            self.tensor(shape, dtype="int8", data=filters, scales=scales, axis=axis),
            self.tensor([channels], dtype=wide, data=bias / sums, scales=sums),
        )

    def conv(self, x, channels, size=1, stride=1, valid=False, dilation=1, act=0, multiplier=0):
        """A multiplier makes it depthwise."""
        size, stride, dilation = pair(size), pair(stride), pair(dilation)
        extents = [
            window_extent(x.shape[1 + i], (size[i] - 1) * dilation[i] + 1, stride[i], valid)
            for i in (0, 1)
        ]
        fields = {"padding": int(valid), "fusedActivationFunction": act}
        fields |= {"strideH": stride[0], "strideW": stride[1]}
        fields |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}
        output, taps = self.tensor((x.shape[0], *extents, channels)), size[0] * size[1]
        if multiplier:
            inputs = [x, *self.weights(x, (1, *size, channels), 3, taps)]
            fields["depthMultiplier"] = multiplier
            return self.op("DEPTHWISE_CONV_2D", inputs, output, "DepthwiseConv2D", **fields)
        inputs = [x, *self.weights(x, (channels, *size, x.shape[3]), 0, taps * x.shape[3])]
        return self.op("CONV_2D", inputs, output, "Conv2D", **fields)

    def depthwise(self, x, size=3, multiplier=1, **how):
        return self.conv(x, x.shape[3] * multiplier, size, multiplier=multiplier, **how)

    def pool(self, x, size, stride, valid=False, name="MAX_POOL_2D"):
        size, stride = pair(size), pair(stride)
        extents = [window_extent(x.shape[1 + i], size[i], stride[i], valid) for i in (0, 1)]
        fields = {"padding": int(valid), "strideH": stride[0], "strideW": stride[1]}
        fields |= {"filterHeight": size[0], "filterWidth": size[1]}
        output = self.tensor((x.shape[0], *extents, x.shape[3]), x)
        return self.op(name, [x], output, "Pool2D", **fields)

    def global_pool(self, x):
        return self.pool(x, x.shape[1:3], 1, True, "AVERAGE_POOL_2D")

    def pad(self, x, rows, columns, channels=(0, 0)):
        amounts = [(0, 0), rows, columns, channels]
        shape = [extent + sum(amount) for extent, amount in zip(x.shape, amounts, strict=True)]
        return self.op("PAD", [x, self.integers(amounts)], self.tensor(shape, x), "Pad")

    def unary(self, name, x):
        like = Tensor(0, (), "int8", 1 / 256, -128) if name == "LOGISTIC" and x.scale else None
        return self.op(name, [x], self.tensor(x.shape, like))

    def binary(self, name, a, b):
        output = self.tensor(np.broadcast_shapes(a.shape, b.shape))
        return self.op(name, [a, b], output, name.title())

    def concat(self, parts, axis=3):
        first = parts[0]
        parts = [
            x
            if (x.scale, x.zero_point) == (first.scale, first.zero_point)
            else self.op("QUANTIZE", [x], self.tensor(x.shape, first))
            for x in parts
        ]
        shape = list(first.shape)
        shape[axis] = sum(x.shape[axis] for x in parts)
        return self.op(
            "CONCATENATION", parts, self.tensor(shape, first), "Concatenation", axis=axis
        )

    def reshape(self, x, *shape):
        return self.op("RESHAPE", [x, self.integers(shape)], self.tensor(shape, x))

    def slice(self, x, axis, begin, end, strided=False):
        starts, shape = [0] * len(x.shape), list(x.shape)
        starts[axis], shape[axis] = begin, end - begin
        output = self.tensor(shape, x)
        if not strided:
            return self.op("SLICE", [x, *map(self.integers, (starts, shape))], output, "Slice")
        ends, mask = [0] * len(shape), 2 ** len(shape) - 1 - 2**axis
        starts[axis], ends[axis] = begin - x.shape[axis], end
        inputs = [x, *map(self.integers, (starts, ends, [1] * len(shape)))]
        return self.op("STRIDED_SLICE", inputs, output, "StridedSlice", endMask=mask)

    def split(self, x, axis, count):
        shape = [extent // count if i == axis else extent for i, extent in enumerate(x.shape)]
        outputs = [self.tensor(shape, x) for _ in range(count)]
        return self.op("SPLIT", [self.integers([axis]), x], outputs, "Split", numSplits=count)

    def mean(self, x, *axes):
        shape = [1 if i in axes else extent for i, extent in enumerate(x.shape)]
        return self.op(
            "MEAN", [x, self.integers(axes)], self.tensor(shape), "Reducer", keepDims=True
        )

    def transpose(self, x, *order):
        output = self.tensor([x.shape[axis] for axis in order], x)
        return self.op("TRANSPOSE", [x, self.integers(order)], output, "Transpose")

    def subgraph(self, build, *likes):
        """Returns the number of a subgraph whose outputs are `build(net, *inputs)`."""
        inner = Net(self.dtype, len(self.model.subgraphs), self)
        outputs = build(inner, *(inner.input(*like.shape, like=like) for like in likes))
        inner.graph.outputs = [output.index for output in outputs]
        return inner.number

    def less(self, count, bound):
        return self.op("LESS", [count, self.integers([bound])], self.tensor([1], dtype="bool"))

    def loop(self, turns, body, *state):
        """A WHILE. `body(net, count, *state)` gives the next state."""

        def counted(inner, count, *rest):
            results = body(inner, count, *rest)
            more = inner.op("ADD", [count, inner.integers([1])], inner.tensor([1], count), "Add")
            return [more, *results]

        inputs = [self.integers([0]), *state]
        condition = self.subgraph(lambda n, count, *_: [n.less(count, turns)], *inputs)
        fields = {"condSubgraphIndex": condition}
        fields["bodySubgraphIndex"] = self.subgraph(counted, *inputs)
        outputs = [self.tensor(x.shape, x) for x in inputs]
        return self.op("WHILE", inputs, outputs, "While", **fields)[1:]

    def branch(self, condition, then, otherwise, x):
        """An IF of one input and an output like it."""
        fields = {"thenSubgraphIndex": self.subgraph(then, x)}
        fields["elseSubgraphIndex"] = self.subgraph(otherwise, x)
        return self.op("IF", [condition, x], self.tensor(x.shape, x), "If", **fields)

    def resize(self, x, scale=2, bilinear=False, **fields):
        size = [x.shape[1] * scale, x.shape[2] * scale]
        name, options = ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor")
        if bilinear:
            name, options = ("RESIZE_BILINEAR", "ResizeBilinear")
        output = self.tensor((1, *size, x.shape[3]), x)
        return self.op(name, [x, self.integers(size)], output, options, **fields)

    def deconv(self, x, channels, size=2, stride=2):
        shape = (1, x.shape[1] * stride, x.shape[2] * stride, channels)
        fan_in = x.shape[3] * max(size // stride, 1) ** 2
        filters, bias = self.weights(x, (channels, size, size, x.shape[3]), 0, fan_in)
        inputs, fields = [self.integers(shape), filters, x, bias], {"strideH": stride}
        return self.op(
            "TRANSPOSE_CONV", inputs, self.tensor(shape), "TransposeConv", strideW=stride, **fields
        )


def random_window(net, rng, x):
    """A convolution or a pooling operator, or None if the window drawn does not fit."""
    size, stride = [tuple(rng.choices(c, k=2)) for c in ((1, 2, 3, 3, 3, 4, 5), (1, 1, 1, 1, 2, 3))]
    kind, valid = rng.choice(["conv", "conv", "depthwise", "pool"]), rng.random() < 0.35
    dilation = tuple(rng.choices((1, 1, 1, 2, 3), k=2)) if kind != "pool" else (1, 1)
    spans = [(size[i] - 1) * dilation[i] + 1 for i in (0, 1)]
    if kind != "pool" and rng.random() < 0.3:
        same = [((span - 1) // 2, span // 2) for span in spans]
        other = [(rng.randint(0, 3), rng.randint(0, 3)) for _ in spans]
        x, valid = net.pad(x, *rng.choice([same, other])), True
    if valid and any(spans[i] > x.shape[1 + i] for i in (0, 1)):
        return x
    if kind == "pool":
        return net.pool(x, size, stride, valid, rng.choice(["MAX_POOL_2D", "AVERAGE_POOL_2D"]))
    how = {"stride": stride, "valid": valid, "dilation": dilation, "act": rng.choice([0, 0, RELU6])}
    if kind == "depthwise":
        return net.depthwise(x, size, rng.choice([1, 1, 2]) if x.shape[3] < 24 else 1, **how)
    return net.conv(x, rng.choice([3, 4, 7, 8, 16, 21]), size, **how)


def random_layer(net, rng, x):
    _, rows, columns, channels = x.shape
    kind = rng.randrange(16)
    if kind < 6:
        return random_window(net, rng, x)
    if kind < 9:  # A residual branch that is wider inside.
        y = net.depthwise(net.conv(x, rng.choice([16, 24, 37]), act=RELU6), rng.choice([3, 3, 5]))
        operands = rng.sample([x, net.conv(y, channels)], 2)
        return net.binary(rng.choice(["ADD", "ADD", "SUB", "MUL"]), *operands)
    if kind == 9:
        return net.concat([net.conv(x, 8, 3), x, net.pool(x, 3, 1)][: rng.randint(2, 3)])
    if kind == 10:
        return net.binary("MUL", x, net.conv(net.global_pool(x), channels))
    if kind == 11 and net.dtype != "int16":
        return net.unary(rng.choice(["RELU", "HARD_SWISH", "LOGISTIC"]), x)
    if kind == 12 and rows * columns < 1200:
        y, how = (
            net.conv(x, 8),
            rng.choice([{}, {"halfPixelCenters": True}, {"alignCorners": True}]),
        )
        if net.dtype != "int16" and rng.random() < 0.6:
            y = net.resize(y, rng.choice([2, 2, 3]), rng.random() < 0.6, **how)
        else:
            y = net.deconv(y, 8, rng.randint(1, 5))
        return net.conv(y, 4, 3, 2)
    if kind == 13 and rows > 3:  # Overlapping views, one of them overwritten.
        cut = rng.randint(2, rows - 2)
        top = net.slice(x, 1, 0, cut + 1, rng.random() < 0.5)
        bottom = net.slice(x, 1, cut - 1, rows, rng.random() < 0.5)
        return net.concat([net.binary("ADD", top, top), bottom], 1)
    if kind == 14 and rows % 2 == 0:
        top, bottom = net.split(x, 1, 2)
        return net.concat([net.binary("SUB", bottom, top), top], 1)
    flat = net.reshape(x, 1, rows * columns * channels)
    return net.binary("ADD", x, net.reshape(net.binary("MUL", flat, flat), *x.shape))


def random_graph(seed):
    rng = random.Random(seed)
    net = Net(["int8", "float32", "int8", "float32", "int16"][seed % 5], seed)
    x = net.input(1, rng.randint(25, 70), rng.randint(15, 40), rng.choice([1, 2, 3]))
    layers = [net.conv(x, rng.choice([8, 16, 19]), rng.choice([1, 3]))]
    for _ in range(rng.randint(2, 6)):
        layers.append(random_layer(net, rng, layers[-1]))
    outputs = [net.conv(layers[-1], 2)]
    if rng.random() < 0.3:
        outputs.append(net.conv(rng.choice(layers), 1, 3, 2))
    return net.finish(*outputs)


def resnet(net):
    x = net.pool(net.conv(net.input(1, 128, 128, 3), 24, 7, 2, act=RELU6), 3, 2)
    for channels, stride in [(24, 1), (24, 1), (48, 2), (48, 1), (96, 2)]:
        y = net.conv(net.conv(x, channels, 3, stride, act=RELU6), channels, 3)
        x = net.binary("ADD", y, x if stride == 1 else net.conv(x, channels, 1, stride))
    return net.conv(net.global_pool(x), 10)


def squeezenet(net):
    x = net.pool(net.conv(net.input(1, 161, 161, 3), 48, 3, 2, True, act=RELU6), 3, 2, True)
    for i, channels in enumerate([8, 8, 16, 16, 24]):
        x = net.conv(x, channels, act=RELU6)
        x = net.concat([net.conv(x, 4 * channels, size, act=RELU6) for size in (1, 3)])
        x = net.pool(x, 3, 2, True) if i % 2 else x
    return net.global_pool(net.conv(x, 10))


def mobilenet_v3(net):
    x = net.unary("HARD_SWISH", net.conv(net.input(1, 160, 160, 3), 16, 3, 2))
    blocks = [(16, 16, 3, 1), (64, 24, 3, 2), (72, 24, 3, 1), (72, 40, 5, 2), (120, 40, 5, 1)]
    for wide, channels, size, stride in [*blocks, (240, 80, 3, 2)]:
        y = net.depthwise(net.conv(x, wide, act=RELU6), size, stride=stride, act=RELU6)
        if size == 5:
            gate = net.conv(net.conv(net.global_pool(y), wide // 4, act=RELU6), wide)
            y = net.binary("MUL", y, net.unary("LOGISTIC", gate))
        y = net.conv(y, channels)
        x = net.binary("ADD", x, y) if x.shape == y.shape else y
    return net.conv(net.global_pool(x), 10)


def yolo(net):
    x, levels = net.input(1, 120, 160, 3), []
    for channels in (16, 32, 64, 96):
        levels.append(net.unary("RELU", net.conv(x, channels, 3)))
        x = net.pool(levels[-1], 2, 2)
    fine = net.concat([net.resize(net.conv(levels[-1], 16)), net.conv(levels[-2], 16)])
    return net.conv(x, 18), net.conv(fine, 18)


def unet(net):
    x, skips = net.input(1, 96, 96, 1), []
    for channels in (8, 16):
        skips.append(net.conv(net.conv(x, channels, 3, act=RELU6), channels, 3, act=RELU6))
        x = net.pool(skips[-1], 2, 2)
    x = net.conv(x, 32, 3, act=RELU6)
    for skip in reversed(skips):
        x = net.concat([skip, net.deconv(x, skip.shape[3])])
        x = net.conv(x, skip.shape[3], 3, act=RELU6)
    return net.conv(x, 2)


def densenet(net):
    x = net.conv(net.input(1, 96, 96, 3), 16, 3, 2, act=RELU6)
    for _, layer in itertools.product(range(2), range(3)):
        x = net.concat([x, net.conv(net.conv(x, 32, act=RELU6), 8, 3)])
        if layer == 2:
            x = net.pool(net.conv(x, x.shape[3] // 2), 2, 2, name="AVERAGE_POOL_2D")
    return net.conv(net.global_pool(x), 10)


VISION = {f.__name__: f for f in (resnet, squeezenet, mobilenet_v3, yolo, unet, densenet)}


def vision_model(name, dtype="int8"):
    """A small model in the style of a well-known one. The search was not tuned on these."""
    net = Net(dtype)
    outputs = VISION[name](net)
    return net.finish(*(outputs if isinstance(outputs, tuple) else [outputs]))


def small_stage(dtype="int8"):
    """A net whose one wide tensor is worth tiling, and its output."""
    net = Net(dtype)
    x = net.depthwise(net.conv(net.input(1, 32, 16, 2), 32, 3), stride=2)
    return net, net.conv(x, 2)


def control_flow(dtype="float32"):
    """A loop of three turns whose body is an IF, beside a stage that is worth tiling."""
    net, x = small_stage(dtype)

    def body(inner, count, y):
        z = inner.branch(
            inner.less(count, 1),
            lambda n, z: [n.unary("RELU", n.conv(z, 2, 3))],
            lambda n, z: [n.binary("ADD", z, n.conv(z, 2))],
            y,
        )
        return [inner.binary("SUB", z, y)]

    return net.finish(net.binary("ADD", x, *net.loop(3, body, x)))
