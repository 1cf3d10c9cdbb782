"""Seeded random models for tiling: stacks of convolutions, and stacks of transformer layers.

Couplings are mixed in: operators that need all of an axis, and so must stop a region.
"""

import random

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class Builder:
    def __init__(self, seed):
        self.pick, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.constants, self.outputs = [], [], []

    def constant(self, array):
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def weight(self, *shape, fan_in=1):
        return self.constant(
            self.numbers.standard_normal(shape, np.float32) / np.float32(fan_in**0.5)
        )

    def add(self, kind, *inputs, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def activation(self, x):
        kinds = ["Relu", "LeakyRelu", "Sigmoid", "Tanh", "HardSigmoid", "Erf", "Softplus", "Elu"]
        return self.add(self.pick.choice(kinds), x)

    def save(self, path, inputs, *outputs):
        graph = helper.make_graph(
            self.nodes,
            "random",
            [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in inputs.items()],
            [
                helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
                for name in dict.fromkeys([*outputs, *self.outputs])
            ],
            self.constants,
        )
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
        return path


class Convolutions(Builder):
    """Over `rank` spatial axes. Each step takes and gives a value and its channels."""

    def __init__(self, seed, rank):
        super().__init__(seed)
        self.rank = rank

    def conv(self, x, channels, wanted, size=3, stride=1, dilation=1, group=1, pads=None):
        reach = (size - 1) * dilation
        pads = pads or [reach // 2] * self.rank + [reach - reach // 2] * self.rank
        shape = [wanted, channels // group, *[size] * self.rank]
        filters = self.weight(*shape, fan_in=np.prod(shape[1:]))
        return self.add(
            "Conv", x, filters, self.weight(wanted), group=group, pads=pads,
            strides=[stride] * self.rank, dilations=[dilation] * self.rank,
        )  # fmt: skip

    def width(self):
        return self.pick.choice([3, 8, 16, 20, 32])

    def plain(self, x, channels):
        pick, wanted = self.pick, self.width()
        size = pick.choice([1, 2, 3, 5])
        pads = [pick.randrange(size + 1) for _ in range(2 * self.rank)]
        y = self.conv(
            x, channels, wanted, size, pick.choice([1, 1, 2, 3]), pick.randint(1, 2), 1, pads
        )
        return self.activation(y), wanted

    def residual(self, x, channels):
        inner = self.width()
        y = self.activation(self.conv(x, channels, inner, 3, 1, self.pick.randint(1, 3)))
        y = self.conv(y, inner, channels, self.pick.choice([1, 3, 5]))
        return self.add("Relu", self.add(self.pick.choice(["Add", "Mul"]), x, y)), channels

    def depthwise(self, x, channels):
        return self.conv(x, channels, channels, self.pick.choice([3, 5]), group=channels), channels

    def pool(self, x, channels):
        size, stride, pad = (
            self.pick.randint(2, 3),
            self.pick.randint(1, 2),
            self.pick.randint(0, 1),
        )
        pooled = self.add(
            self.pick.choice(["MaxPool", "MaxPool", "AveragePool"]), x,
            kernel_shape=[size] * self.rank, strides=[stride] * self.rank,
            pads=[pad] * 2 * self.rank, ceil_mode=self.pick.randint(0, 1),
        )  # fmt: skip
        return pooled, channels

    def doubled(self, x, channels):
        if self.pick.random() < 0.5:
            scales = self.constant(np.array([1, 1] + [2] * self.rank, np.float32))
            mode, coordinates = self.pick.choice(
                [("nearest", "asymmetric"), ("linear", "half_pixel"), ("linear", "align_corners")]
            )
            return self.add(
                "Resize", x, "", scales, mode=mode, nearest_mode="floor",
                coordinate_transformation_mode=coordinates,
            ), channels  # fmt: skip
        wanted, (size, pad, extra) = (
            self.width(),
            self.pick.choice([(2, 0, 0), (4, 1, 0), (3, 1, 1)]),
        )
        filters = self.weight(channels, wanted, *[size] * self.rank, fan_in=channels)
        return self.add(
            "ConvTranspose", x, filters, self.weight(wanted), strides=[2] * self.rank,
            pads=[pad] * 2 * self.rank, output_padding=[extra] * self.rank,
        ), wanted  # fmt: skip

    def skip(self, x, channels):
        y, wide = self.residual(*self.doubled(x, channels))
        y = self.conv(y, wide, 16, 3, 2)
        return self.add("Concat", x, y, axis=1), channels + 16

    def coupling(self, x, channels):
        kind = self.pick.choice(["norm", "squeeze", "batch", "reverse", "output"])
        if kind == "norm":
            x = self.add("InstanceNormalization", x, self.weight(channels), self.weight(channels))
        elif kind == "squeeze":
            x = self.add("Mul", x, self.add("Sigmoid", self.add("GlobalAveragePool", x)))
        elif kind == "batch":
            x = self.add("Sub", x, self.add("ReduceMean", x, axes=[0]))
        elif kind == "reverse":
            ends = [self.constant([n]) for n in (-1, -(1 << 40), 2, -1)]
            x = self.add("Add", x, self.add("Slice", x, *ends))
        else:
            self.outputs.append(x)
        return x, channels


def convolutions(path, seed):
    """Returns the path, and a function from a random.Random to inputs."""
    rank = 1 + seed % 2
    b = Convolutions(seed, rank)
    steps = [b.plain, b.residual, b.residual, b.depthwise, b.pool, b.skip, b.doubled, b.coupling]
    x, channels = b.conv("x", 3, 32), 32
    for step in b.pick.sample(steps, b.pick.randint(2, 5)):
        x, channels = step(x, channels)
    batch = b.pick.choice([1, "n"])
    b.save(path, {"x": [batch, 3, *"hw"[:rank]]}, b.conv(x, channels, 2, 3, 2))

    def inputs(pick):
        extents = (
            [pick.randint(900, 6000)]
            if rank == 1
            else [pick.randint(40, 130), pick.randint(30, 70)]
        )
        shape = [1 if batch == 1 else pick.randint(1, 3), 3, *extents]
        return {"x": b.numbers.standard_normal(shape, np.float32)}

    return path, inputs


class Layers(Builder):
    """Over [batch, positions, width]."""

    def __init__(self, seed):
        super().__init__(seed)
        self.heads = self.pick.choice([1, 2, 3])
        self.width = self.heads * self.pick.choice([5, 8, 16])

    def dense(self, x, given, wanted):
        product = self.add("MatMul", x, self.weight(given, wanted, fan_in=given))
        return self.add("Add", product, self.weight(wanted))

    def norm(self, x):
        return self.add("LayerNormalization", x, self.weight(self.width), self.weight(self.width))

    def attention(self, x):
        batch = self.add("Shape", x, end=1)
        split = self.add(
            "Concat", batch, self.constant([-1, self.heads, self.width // self.heads]), axis=0
        )
        q, k, v = (
            self.add(
                "Transpose",
                self.add("Reshape", self.dense(x, self.width, self.width), split),
                perm=perm,
            )
            for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = self.add("Mul", self.add("MatMul", q, k), self.constant(np.float32(0.3)))
        if self.pick.random() < 0.5:
            scores = self.add("Add", scores, self.add("Unsqueeze", "mask", self.constant([1, 2])))
        weights = self.add("Softmax", scores, axis=self.pick.choice([3, 3, 3, 2]))
        mixed = self.add("Transpose", self.add("MatMul", weights, v), perm=[0, 2, 1, 3])
        return self.norm(self.add("Add", x, self.add("Reshape", mixed, self.constant([0, 0, -1]))))

    def feed_forward(self, x):
        wide = self.pick.choice([67, 128, 300])
        y = self.activation(self.dense(x, self.width, wide))
        kind = self.pick.choice(["", "", "", "sum", "mean", "top", "output", "counted"])
        if kind == "sum":
            y = self.add("CumSum", y, self.constant(self.pick.randint(0, 2)))
        elif kind == "mean":
            y = self.add("Sub", y, self.add("ReduceMean", y, axes=[self.pick.randint(0, 2)]))
        elif kind == "top":
            y = self.add("Sub", y, self.add("ReduceMax", y))
        elif kind == "counted":
            count = self.add("Cast", self.add("Shape", y, start=1, end=2), to=TensorProto.FLOAT)
            y = self.add("Div", y, count)
        elif kind == "output":
            self.outputs.append(y)
        return self.norm(self.add("Add", x, self.dense(y, wide, self.width)))


def transformer(path, seed):
    """Returns the path, and a function from a random.Random to inputs."""
    b = Layers(seed)
    x = b.add("Add", "x", b.add("Unsqueeze", "mask", b.constant([2])))
    for _ in range(b.pick.randint(1, 2)):
        x = b.feed_forward(b.attention(x))
    b.save(path, {"x": ["n", "t", b.width], "mask": ["n", "t"]}, x)

    def inputs(pick):
        shape = pick.choice([1, 1, 2, 7]), pick.choice([1, 2, *range(60, 260, 9)])
        return {
            "x": b.numbers.standard_normal([*shape, b.width], np.float32),
            "mask": b.numbers.standard_normal(shape, np.float32),
        }

    return path, inputs
