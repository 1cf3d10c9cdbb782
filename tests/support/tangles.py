"""Seeded graphs over x [batch, 4, height, width], some of whose steps mix the rows of the batch."""

import numpy as np
import onnx

from support.decoders import FLOAT, Builder, info
from support.proofs import OrtError, run

END = 2**63 - 1


class Steps:
    """Each step takes a value and an example of it, and may not suit it."""

    def __init__(self, b):
        self.b, self.random = b, b.random

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def axis(self, x):
        return int(self.random.integers(x.ndim)) if self.random.random() < 0.3 else x.ndim - 1

    def extent(self, name, axis):
        return self.b.Gather(self.b.Shape(name), [axis])

    def activate(self, name, x):
        kind = self.pick("Relu", "Tanh", "Sigmoid", "Erf", "Sin", "Softplus", "HardSwish", "Neg")
        return getattr(self.b, kind)(name)

    def normalize(self, name, x):
        kind = self.pick("Softmax", "LogSoftmax", "LpNormalization")
        return getattr(self.b, kind)(name, axis=self.axis(x))

    def centre(self, name, x):
        kind = self.pick("ReduceMean", "ReduceMax", "ReduceSum", "ReduceL2")
        folded = getattr(self.b, kind)(name, [self.axis(x)], keepdims=self.pick(1, 1, 0))
        return self.pick(self.b.Sub, self.b.Max, lambda _, y: y)(name, folded)

    def accumulate(self, name, x):
        return self.b.CumSum(name, self.axis(x))

    def transpose(self, name, x):
        order = self.random.permutation(x.ndim)
        moved = self.b.Transpose(name, perm=order.tolist())
        return self.b.Transpose(self.activate(moved, x), perm=np.argsort(order).tolist())

    def fold_and_unfold(self, name, x):
        moved = self.b.Transpose(name, perm=[1, 0, *range(2, x.ndim)]) if self.pick(0, 1) else name
        flat = self.b.Flatten(moved, axis=int(self.random.integers(x.ndim)))
        changed = self.pick(self.b.Softmax, self.b.Tanh)(flat)
        if self.pick(0, 0, 1):
            return self.b.Reshape(changed, self.b.Shape(name))
        back = self.b.Reshape(changed, self.b.Shape(moved))
        return back if moved == name else self.b.Transpose(back, perm=[1, 0, *range(2, x.ndim)])

    def reshape(self, name, x):
        return self.b.Reshape(
            name, self.pick([0, 0, -1], [0, 2, -1], [-1, 2, 2], [0, -1, 2, 2], [2, -1])
        )

    def slice(self, name, x):
        start, end, step = self.pick(
            (0, END, 1),
            (1, END, 2),
            (0, -1, 1),
            (-3, END, 1),
            (0, 4, 1),
            (-1, -END, -1),
            (5, 1, -2),
        )
        return self.b.Slice(name, [start], [end], [self.axis(x)], [step])

    def pad(self, name, x):
        amounts = self.random.integers(-1, 3, 2)
        return self.b.Pad(name, amounts, "", [self.axis(x)], mode=self.pick("constant", "edge"))

    def join(self, name, x):
        return self.b.Concat(name, self.activate(name, x), axis=self.axis(x))

    def halve(self, name, x):
        halves = [f"{name}.{len(self.b.nodes)}.{part}" for part in range(2)]
        self.b.Split(name, out=halves, axis=self.axis(x), num_outputs=2)
        return self.pick(*halves)

    def gather(self, name, x):
        return self.b.Gather(name, self.pick(0, [-1], [1, 0]), axis=self.axis(x))

    def count(self, name, x):
        extent = self.extent(name, self.axis(x))
        places = self.b.Range(0, self.b.Squeeze(extent, [0]), 1)
        return self.b.Add(name, self.b.Cast(self.pick(extent, places), to=FLOAT))

    def repeat(self, name, x):
        if self.pick(0, 1):
            return self.b.Tile(name, 1 + (np.arange(x.ndim) == self.axis(x)))
        return self.b.Mul(name, self.b.Expand(np.float32([1.5]), self.b.Shape(name)))

    def attend(self, name, x):
        turned = self.b.Transpose(name, perm=[*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])
        return self.b.MatMul(self.b.Softmax(self.b.MatMul(name, turned)), name)

    def window(self, x):
        count = x.ndim - 2
        kernel = self.random.integers(1, 4, count)
        settings = {
            "kernel_shape": kernel.tolist(),
            "strides": self.random.integers(1, 4, count).tolist(),
        }
        if self.pick(0, 0, 1):
            return settings | {"auto_pad": self.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
        dilations = self.random.integers(1, 3, count).tolist()
        return settings | {
            "pads": self.random.integers(0, [*kernel] * 2).tolist(),
            "dilations": dilations,
        }

    def convolve(self, name, x):
        settings, channels = self.window(x), x.shape[1]
        group = self.pick(1, channels)
        weights = self.b.weights(channels, channels // group, *settings["kernel_shape"])
        return self.pick(self.b.Conv, self.b.ConvTranspose)(name, weights, group=group, **settings)

    def pool(self, name, x):
        settings = self.window(x) | {"ceil_mode": self.pick(0, 1)}
        if self.pick(0, 1):
            return self.b.MaxPool(name, **settings)
        settings.pop("dilations", None)
        return self.b.AveragePool(name, count_include_pad=self.pick(0, 1), **settings)

    def resize(self, name, x):
        scales = np.where(np.arange(x.ndim) < 2, 1, self.pick(2, 3, 4, 0.5, 1.3))
        return self.b.Resize(
            *(name, "", np.float32(scales)),
            mode=self.pick("nearest", "linear"),
            nearest_mode=self.pick("floor", "round_prefer_floor", "ceil"),
            coordinate_transformation_mode=self.pick("half_pixel", "asymmetric", "align_corners"),
        )


KINDS = [k for k in vars(Steps) if k[0] != "_" and k not in ("pick", "axis", "extent", "window")]


def tangle(seed, length=5):
    """A model whose output is "y", and the extents of x after its batch."""
    b = Builder(seed)
    shape = (4, *map(int, b.random.integers(5, 15, 2)))
    inputs = [info("x", FLOAT, ["batch", 4, "height", "width"])]
    example = x = b.random.standard_normal((3, *shape), np.float32)
    steps, name = Steps(b), "x"
    while length:
        nodes, constants = len(b.nodes), len(b.constants)
        try:
            result = getattr(steps, steps.pick(*KINDS))(name, x)
            y = run(b.model(inputs, [onnx.ValueInfoProto(name=result)]), {"x": example})[result]
        except (*OrtError, ValueError, IndexError):
            y = np.zeros(0)
        if y.ndim > 1 and 0 < y.size < 50_000 and np.isfinite(y).all():
            name, x, length = result, y, length - 1
        else:
            del b.nodes[nodes:], b.constants[constants:]
    b.Identity(name, out="y")
    return b.model(inputs, [info("y", FLOAT, None)]), shape
