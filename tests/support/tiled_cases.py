"""Small models that each try one of tiling's rules for bits. A case takes a path, and gives the
inputs. Some part of each must be tiled."""

import numpy as np
import onnx
from onnx import helper
from onnxruntime.quantization import QuantType, quantize_static

from support.runners import save_model, seeded
from support.shell import run

MS = "com.microsoft"
CASES = {}


def beside_plain(command, runs):
    """Takes the command of tool_beside_plain, and the path, inputs, threads and tile bytes of each
    run. Asserts that all have plain ONNX Runtime's bits, and gives their tiled regions."""
    lines = []
    for path, feeds, *settings in runs:
        words = [path, *settings]
        for name, array in feeds.items():
            words += [name, path.with_suffix(f".{len(lines)}.{name}.npy")]
            np.save(words[-1], array)
        lines.append(" ".join(map(str, words)) + "\n")
    answers = [line.split() for line in run(*command, input="".join(lines)).splitlines()]
    assert [line for line, (_, count) in zip(lines, answers, strict=True) if int(count)] == []
    return [int(regions) for regions, _ in answers]


def case(name, text, shapes, opset=18, change=None, **weights):
    def make(path):
        save_model(path, text, opset, **{k: np.asarray(w) for k, w in weights.items()})
        feeds = {key: seeded(*shape, seed=i) for i, (key, shape) in enumerate(shapes.items())}
        if change:
            change(path, feeds)
        return feeds

    CASES[name] = make


def with_last_row(filters, number):
    filters[1, 0, -1, 1] = number
    return filters


# Where the kernel skips the padding, the last row of the result is finite. The comparison keeps the
# NaNs of the others from the output.
for kind, number in ("infinite", np.inf), ("NaN", np.nan):
    for name, group in ("dense", 1), ("depthwise", 16):
        case(
            f"{kind} {name} filter",
            f"""m (float[1, 3, h, w] x) => (bool[1, 16, h, w] y) {{
                a = Conv(x, up)  b = Conv<pads = [1, 1, 1, 1], group = {group}>(a, odd)
                c = Conv(b, wide)  d = Conv(c, down)  y = IsNaN(d) }}""",
            {"x": (1, 3, 60, 40)},
            up=seeded(16, 3, 1, 1),
            odd=with_last_row(seeded(16, 16 // group, 3, 3), number),
            wide=seeded(96, 16, 1, 1),
            down=seeded(16, 96, 1, 1),
        )

for pad in 1, 2:
    case(
        f"depthwise with a padding of {pad} and a sum",
        f"""m (float[1, 3, h, w] x) => (float[1, 2, ?, ?] y) {{
            a = Conv(x, up)  b = Conv<pads = [{pad}, 1, {2 - pad}, 1], group = 30>(a, own)
            c = Add(a, b)  d = Conv(c, wide)  e = Tanh(d)  y = Conv(e, down) }}""",
        {"x": (1, 3, 60, 41)},
        up=seeded(30, 3, 1, 1),
        own=seeded(30, 1, 3, 3),
        wide=seeded(150, 30, 1, 1),
        down=seeded(2, 150, 1, 1),
    )


def with_zeros(_, feeds):
    feeds["x"][np.random.default_rng(0).random(feeds["x"].shape) < 0.5] = 0


for call in "Relu(b)", "Clip(b, zero, six)", "Sigmoid(b)", "Erf(b)", "HardSigmoid(b)":
    case(
        f"{call} of both zeros in rows that fill no vectors",
        f"""m (float[t, 1] x) => (float[t, 2] y, float[t, 37] z) {{
            a = Mul(x, up)  b = Neg(a)  c = {call}  z = Neg(c)
            h = MatMul(x, wide)  y = MatMul(h, down) }}""",
        {"x": (4003, 1)},
        change=with_zeros,
        up=seeded(37),
        wide=seeded(1, 150),
        down=seeded(150, 2),
        **({"zero": np.float32(0), "six": np.float32(6)} if "Clip" in call else {}),
    )

for activation, width in ("Elu", 67), ("Softplus", 68), ("Relu", 67):
    case(
        f"{activation} fused into a Gemm",
        f"""m (float[t, 8] x) => (float[t, 8] y) {{
            a = Gemm(x, up, bias)  b = {activation}(a)
            c = MatMul(b, wide)  y = MatMul(c, down) }}""",
        {"x": (1501, 8)},
        up=seeded(8, width),
        bias=seeded(width),
        wide=seeded(width, 400),
        down=seeded(400, 8),
    )


def nibbles(columns):
    return np.random.default_rng(0).integers(0, 256, (columns, 2, 16), np.uint8)


for level in 0, 4:
    for shape in (1, 385, 64), (3, 132, 64):
        case(
            f"4-bit weights at level {level} for {shape}",
            f"""m (float[n, t, 64] x) => (float[n, t, 1] y) {{
                a = {MS}.MatMulNBits<K = 64, N = 600, bits = 4, block_size = 32,
                                     accuracy_level = {level}>(x, nibbles, scales)
                b = Tanh(a)  y = ReduceSum(b, last) }}""",
            {"x": shape},
            nibbles=nibbles(600),
            scales=seeded(600 * 2) / 99,
            last=[-1],
        )


def attention(name, call, shape, opset=18, **weights):
    text = f"""m (float[n, t, 32] x, float[n, t] shown) => (float[n, t, 32] y)
        <float zero = {{0}}> {{
        k = Tanh(x)  seen = Greater(shown, zero)  mask = Cast<to = 6>(seen)
        {call}  y = MatMul(a, out) }}"""
    case(name, text, {"x": (*shape, 32), "shown": shape}, opset, out=seeded(32, 32), **weights)


for shape in (5, 150), (1, 301):
    attention(
        f"MultiHeadAttention for {shape}",
        f"a = {MS}.MultiHeadAttention<num_heads = 4>(x, k, x, bias, mask)",
        shape,
        bias=seeded(96),
    )
    attention(
        f"standard Attention for {shape}",
        "a = Attention<q_num_heads = 4, kv_num_heads = 4, softcap = 3.0>(x, k, x)",
        shape,
        23,
    )
attention(
    "causal Attention",
    "a = Attention<q_num_heads = 4, kv_num_heads = 4, is_causal = 1>(x, k, x)",
    (5, 150),
    23,
)
attention(
    "Attention with its own weights",
    f"a = {MS}.Attention<num_heads = 4>(x, weights, bias, mask)",
    (5, 150),
    weights=seeded(32, 96) / 5,
    bias=seeded(96),
)


def quantize(path, feeds):
    class Reader:
        batches = iter([feeds])

        def get_next(self):
            return next(self.batches, None)

    quantize_static(path, path, Reader(), activation_type=QuantType.QUInt8)


case(
    "a quantized U-Net",
    """m (float[1, 3, h, w] x) => (float[1, 2, h, w] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, first)  b = Conv<pads = [2, 2, 2, 2], group = 32>(a, own)
        c = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(b)
        d = Conv<pads = [2, 2, 2, 2], dilations = [2, 2]>(c, inner)  e = Sigmoid(d)  f = Add(c, e)
        g = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(
            f, , twice)
        joined = Concat<axis = 1>(a, g)  y = Conv<pads = [1, 1, 1, 1]>(joined, last) }""",
    {"x": (1, 3, 200, 44)},
    change=quantize,
    first=seeded(32, 3, 3, 3),
    own=seeded(32, 1, 5, 5),
    inner=seeded(32, 32, 3, 3) / 99,
    twice=np.float32([1, 1, 2, 2]),
    last=seeded(2, 64, 3, 3),
)


def into_branch(path, _):
    model = onnx.load(path)
    branch = helper.get_node_attr_value(model.graph.node[-1], "then_branch")
    branch.initializer.extend(model.graph.initializer[-2:])
    del model.graph.initializer[-2:]
    onnx.save(model, path)


# With enough weights for the cache, scales reach the engine as external data: in a loop of ours,
# and in a branch of the model's.
NARROW = MS + ".MatMulNBits<K = 64, N = {}, bits = 4, block_size = 32, accuracy_level = 4>"
case(
    "4-bit weights from the cache",
    f"""m (float[t, 64] x, float[1, 64] row) => (float[t, 1] y, float[1, ?] z) {{
        a = {NARROW.format(600)}(x, nibbles, scales)  b = Tanh(a)  y = ReduceSum(b, last)
        top = ReduceMax(row)  goes = Equal(top, top)
        z = If(goes) <else_branch = e () => (float[1, ?] same) {{ same = Identity(row) }},
                      then_branch = t () => (float[1, ?] wide) {{
            wide = {NARROW.format(28_000)}(row, own_nibbles, own_scales) }}> }}""",
    {"x": (300, 64), "row": (1, 64)},
    change=into_branch,
    nibbles=nibbles(600),
    scales=seeded(600 * 2) / 99,
    last=[-1],
    own_nibbles=nibbles(28_000),
    own_scales=seeded(28_000 * 2),
)


case(
    "channels that fill no block",
    """m (float[1, 3, h, w] x) => (float[1, 2, h, w] y) {
        a = Conv(x, narrow)  b = Abs(a)  c = Concat<axis = 1>(b, b, b)
        d = Conv<pads = [1, 1, 1, 1]>(c, wide)  e = Relu(d)  y = Conv(e, down) }""",
    {"x": (1, 3, 70, 20)},
    narrow=seeded(12, 3, 1, 1),
    wide=seeded(48, 36, 3, 3),
    down=seeded(2, 48, 1, 1),
)
case(
    "pixel shuffles",
    """m (float[1, 3, h, w] x) => (float[1, 2, ?, ?] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, up)  b = DepthToSpace<blocksize = 3, mode = "CRD">(a)
        c = Tanh(b)  d = SpaceToDepth<blocksize = 2>(c)
        y = Conv<pads = [1, 1, 1, 1]>(d, down) }""",
    {"x": (1, 3, 90, 30)},
    up=seeded(45, 3, 3, 3),
    down=seeded(2, 20, 3, 3),
)
case(
    "a quantized Attention between two scales",
    f"""m (float[n, t, 32] x) => (uint8[n, t, 32] y) {{
        q, scale, zero = DynamicQuantizeLinear(x)
        a = {MS}.QAttention<num_heads = 4>(q, weights, bias, scale, step, , zero)
        y, other_scale, other_zero = DynamicQuantizeLinear(a) }}""",
    {"x": (5, 150, 32)},
    weights=np.random.default_rng(0).integers(-60, 60, (32, 96), np.int8),
    bias=seeded(96),
    step=np.float32(0.01),
)
