"""A BERT-like encoder with seeded weights. It needs only numpy and onnx."""

import numpy as np
import onnx
from onnx import numpy_helper

LAYER = """
    q{n} = MatMul(h{n}, wq{n})
    k{n} = MatMul(h{n}, wk{n})
    v{n} = MatMul(h{n}, wv{n})
    q4{n} = Reshape(q{n}, by_head)
    k4{n} = Reshape(k{n}, by_head)
    v4{n} = Reshape(v{n}, by_head)
    qt{n} = Transpose<perm = [0, 2, 1, 3]>(q4{n})
    kt{n} = Transpose<perm = [0, 2, 3, 1]>(k4{n})
    vt{n} = Transpose<perm = [0, 2, 1, 3]>(v4{n})
    scores{n} = MatMul(qt{n}, kt{n})
    scaled{n} = Mul(scores{n}, scale)
    masked{n} = Add(scaled{n}, penalty)
    weights{n} = Softmax(masked{n})
    mixed{n} = MatMul(weights{n}, vt{n})
    mixedt{n} = Transpose<perm = [0, 2, 1, 3]>(mixed{n})
    joined{n} = Reshape(mixedt{n}, by_token)
    attended{n} = MatMul(joined{n}, wo{n})
    sum{n} = Add(h{n}, attended{n})
    normed{n} = LayerNormalization(sum{n}, gain)
    wide{n} = MatMul(normed{n}, up{n})
    active{n} = Relu(wide{n})
    narrow{n} = MatMul(active{n}, down{n})
    total{n} = Add(normed{n}, narrow{n})
    h{following} = LayerNormalization(total{n}, gain)
"""


def save_encoder(path, layers=2, width=32, heads=4, words=100, pooled=True):
    """Takes "ids" and "mask", int64 [batch,tokens]. Gives "hidden", and its mean "pooled"."""
    body = "".join(LAYER.format(n=n, following=n + 1) for n in range(layers))
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 18]>
        encoder (int64[batch, tokens] ids, int64[batch, tokens] mask)
            => (float[batch, tokens, {width}] hidden, float[batch, {width}] pooled)
        <int64[4] by_head = {{0, 0, {heads}, -1}}, int64[3] by_token = {{0, 0, -1}},
         int64[2] inner = {{1, 2}}, int64[1] along = {{1}}, float one = {{1}},
         float large = {{10000}}, float scale = {{{(heads / width) ** 0.5}}}> {{
            h0 = Gather(table, ids)
            kept = Cast<to = 1>(mask)
            dropped = Sub(kept, one)
            cost = Mul(dropped, large)
            penalty = Unsqueeze(cost, inner)
            {body}
            hidden = Identity(h{layers})
            pooled = ReduceMean<keepdims = 0>(hidden, along)
        }}""")
    if not pooled:
        del model.graph.node[-1], model.graph.output[-1]
    random = np.random.default_rng(0)
    shapes = {"table": (words, width)}
    for n in range(layers):
        shapes |= {f"w{kind}{n}": (width, width) for kind in "qkvo"}
        shapes |= {f"up{n}": (width, 4 * width), f"down{n}": (4 * width, width)}
    for name, shape in shapes.items():
        weight = random.standard_normal(shape, np.float32) / np.float32(width**0.5)
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    model.graph.initializer.append(numpy_helper.from_array(np.ones(width, np.float32), "gain"))
    onnx.save(model, path)
    return path


def encoder_inputs(batch, tokens, words=100, seed=0):
    random = np.random.default_rng(seed)
    lengths = random.integers(1, tokens + 1, (batch, 1))
    mask = (np.arange(tokens) < lengths).astype(np.int64)
    return {"ids": random.integers(0, words, (batch, tokens)), "mask": mask}
