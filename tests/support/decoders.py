"""Small seeded decoders and recurrent models, and the plain ONNX Runtime loop that judges them."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
HEADS, HEAD, VOCABULARY = 2, 16, 211
WIDTH = HEADS * HEAD
info = helper.make_tensor_value_info


class Builder:
    """`b.Add(x, 1.0)` adds a node and returns its output's name. Numbers become initializers."""

    def __init__(self, seed=0, prefix="v"):
        self.random = np.random.default_rng(seed)
        self.prefix, self.nodes, self.constants = prefix, [], []

    def value(self, item):
        if isinstance(item, str):
            return item
        array = np.asarray(item)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(
            numpy_helper.from_array(array, f"{self.prefix}c{len(self.constants)}")
        )
        return self.constants[-1].name

    def weights(self, *shape):
        return self.value(self.random.normal(size=shape) / np.sqrt(shape[-2]))

    def __getattr__(self, kind):
        def add(*inputs, out=None, **attributes):
            name = f"{self.prefix}{len(self.nodes)}"
            outputs = out if isinstance(out, list) else [out or name]
            inputs = [self.value(item) for item in inputs]
            self.nodes.append(helper.make_node(kind, inputs, outputs, name, **attributes))
            return outputs[0]

        return add

    def graph(self, inputs, outputs):
        return helper.make_graph(self.nodes, self.prefix, inputs, outputs, self.constants)

    def model(self, inputs, outputs):
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self.graph(inputs, outputs), opset_imports=opsets, ir_version=9)


def cache_names(layers):
    return [
        (f"past_key_values.{layer}.{part}", f"present.{layer}.{part}")
        for layer in range(layers)
        for part in ("key", "value")
    ]


def causal_bias(b, quirk):
    total = b.Gather(b.Shape("attention_mask"), 1)
    past = b.Sub(total, b.Gather(b.Shape("input_ids"), 1))
    keys, queries = b.Range(0, total, 1), b.Unsqueeze(b.Range(past, total, 1), [1])
    if quirk == "top_left":  # Right for a whole prompt and for one token, but not for chunks.
        first = b.Where(b.Equal(b.Sub(total, past), 1), past, 0)
        queries = b.Add(b.Sub(queries, past), first)
    allowed = b.LessOrEqual(keys, queries)
    if quirk == "trilu":
        shape = b.Concat(b.Unsqueeze(b.Sub(total, past), [0]), b.Unsqueeze(total, [0]), axis=0)
        allowed = b.Cast(b.Trilu(b.Expand(1.0, shape), past, upper=0), to=BOOL)
    if quirk == "cleared":  # A triangle from the top left corner, cleared where it hides too much.
        shape = b.Concat(b.Shape("input_ids", start=1), b.Unsqueeze(total, [0]), axis=0)
        triangle = b.Trilu(b.Expand(-1e9, shape), 1)
        return b.Mul(triangle, b.Cast(b.Greater(keys, queries), to=FLOAT))
    if quirk == "window":
        allowed = b.And(allowed, b.Less(b.Sub(queries, keys), 50))
    if quirk == "prefix":
        allowed = b.Or(allowed, b.Less(keys, 200))
    if quirk == "bidirectional":
        allowed = b.Or(allowed, b.LessOrEqual(keys, total))
    if quirk == "block":
        allowed = b.Or(allowed, b.And(b.Greater(keys, 100), b.Less(keys, 200)))
    if quirk == "marker":
        marked = b.Equal("input_ids", 7)
        allowed = b.Or(allowed, b.Cast(b.ReduceMax(b.Cast(marked, to=FLOAT)), to=BOOL))
    present = b.Cast(b.Unsqueeze("attention_mask", [1, 2]), to=BOOL)
    return b.Where(b.And(allowed, present), 0.0, -1e9)


def position_signal(b, quirk):
    short = b.random.uniform(0.01, 1, size=WIDTH)
    frequencies = b.value(short)
    if quirk == "longrope":
        length = b.Add(b.ReduceMax("position_ids", keepdims=0), 1)
        frequencies = b.Where(b.Greater(length, 200), short / 4, short)
    if quirk == "longrope_if":
        branches = {}
        for name, table in ("then_branch", short / 4), ("else_branch", short):
            inner = Builder(prefix=name)
            branches[name] = inner.graph([], [info(inner.Identity(table), FLOAT, [WIDTH])])
        frequencies = b.If(b.Greater(b.Gather(b.Shape("attention_mask"), 1), 200), **branches)
    if quirk == "dynamic_ntk":
        length = b.Cast(b.Gather(b.Shape("attention_mask"), 1), to=FLOAT)
        frequencies = b.Div(short, b.Max(b.Div(length, 200.0), 1.0))
    return b.Sin(b.Mul(b.Unsqueeze(b.Cast("position_ids", to=FLOAT), [2]), frequencies))


def peek(b, past):
    """The last position of a past, as [batch, 1, WIDTH]."""
    padded = b.Pad(past, [0, 0, 1, 0, 0, 0, 0, 0])
    return b.Reshape(b.Gather(padded, -1, axis=2), [0, 1, WIDTH])


def late_read(b, x, view):
    """Reads layer 0's past at a moment that `x` decides, so that it cannot be moved earlier."""
    past = "past_key_values.0.key"
    if view == "body":
        branches = {}
        for name in "then_branch", "else_branch":
            inner = Builder(prefix=name)
            branches[name] = inner.graph([], [info(peek(inner, past), FLOAT, None)])
        return b.If(b.IsNaN(b.ReduceSum(x, keepdims=0)), **branches)
    if view == "reshape":
        past = b.Reshape(past, b.Shape(past), allowzero=1)
    elif view == "identity":
        past = b.Identity(b.Cast(past, to=FLOAT))
    return peek(b, b.Add(past, b.Mul(b.ReduceSum(x, keepdims=0), 0.0)))


def attend(b, h, layer, bias, style):
    (past_k, present_k), (past_v, present_v) = cache_names(layer + 1)[-2:]
    q, k, v = (b.MatMul(h, b.weights(WIDTH, WIDTH)) for _ in range(3))
    if style == "gqa":
        lengths = b.Cast(b.Sub(b.ReduceSum("attention_mask", [1], keepdims=0), 1), to=6)
        total = b.Cast(b.Gather(b.Shape("attention_mask"), 1), to=6)
        return b.GroupQueryAttention(
            *(q, k, v, past_k, past_v, lengths, total),
            out=[f"attended{layer}", present_k, present_v],
            domain="com.microsoft",
            num_heads=HEADS,
            kv_num_heads=HEADS,
        )
    if style == "mha":
        return b.MultiHeadAttention(
            *(q, k, v, "", "", bias, past_k, past_v),
            out=[f"attended{layer}", present_k, present_v],
            domain="com.microsoft",
            num_heads=HEADS,
        )
    q, k, v = (b.Transpose(b.Reshape(t, [0, 0, HEADS, HEAD]), perm=[0, 2, 1, 3]) for t in (q, k, v))
    if style == "trimmed":
        k, v = b.Concat(past_k, k, axis=2), b.Concat(past_v, v, axis=2)
        for whole, present in (k, present_k), (v, present_v):
            b.Slice(whole, [-400], [1 << 40], [2], out=present)
    elif style != "stateless":
        k = b.Concat(past_k, k, axis=2, out=b.prefix + present_k)
        v = b.Concat(past_v, v, axis=-2, out=b.prefix + present_v)
    scores = b.Add(b.Mul(b.MatMul(q, b.Transpose(k, perm=[0, 1, 3, 2])), 0.5), bias)
    mixed = b.Transpose(b.MatMul(b.Softmax(scores, axis=-1), v), perm=[0, 2, 1, 3])
    return b.Reshape(mixed, [0, 0, WIDTH])


def project(b, x, quirk):
    if quirk != "quantized":
        return b.MatMul(x, b.weights(WIDTH, WIDTH))
    names = [f"{b.prefix}q{len(b.nodes)}{part}" for part in "xsz"]
    b.DynamicQuantizeLinear(x, out=names)
    table = b.random.integers(-100, 100, size=(WIDTH, WIDTH), dtype=np.int8)
    product = b.Cast(b.MatMulInteger(names[0], table, names[2]), to=FLOAT)
    return b.Mul(product, b.Mul(names[1], 0.004))


def decoder_nodes(b, layers, style, quirk, vocabulary):
    x = b.Gather(b.random.normal(size=(vocabulary, WIDTH)), "input_ids")
    x = b.Add(x, position_signal(b, quirk))
    bias = None if style == "gqa" else causal_bias(b, quirk)
    for layer in range(layers):
        h = b.LayerNormalization(x, np.ones(WIDTH))
        x = b.Add(x, b.Mul(attend(b, h, layer, bias, style), 2.0))
        x = b.Add(x, b.Tanh(project(b, x, quirk)))
    if quirk and quirk.startswith("late_"):
        x = b.Add(x, b.Mul(late_read(b, x, quirk.removeprefix("late_")), 3.0))
    logits = b.MatMul(b.LayerNormalization(x, np.ones(WIDTH)), b.weights(WIDTH, vocabulary))
    return b.Add(logits, np.zeros(vocabulary), out=b.prefix + "logits")


def decoder(style="concat", quirk=None, layers=3, vocabulary=VOCABULARY):
    """`style` is concat, gqa, mha, trimmed, merged (both branches of an If) or stateless."""
    caches = [] if style == "stateless" else cache_names(layers)
    inputs = [
        info("input_ids", INT64, ["batch", "sequence"]),
        info("attention_mask", INT64, ["batch", "past + 1"]),  # As wrong as real exports.
        info("position_ids", INT64, ["batch", "sequence"]),
        *(info(past, FLOAT, ["batch", HEADS, "past", HEAD]) for past, _ in caches),
    ]

    def outputs(prefix):
        shape = ["batch", HEADS, "past + 1", HEAD]
        logits = info(prefix + "logits", FLOAT, ["batch", "sequence", vocabulary])
        return [logits, *(info(prefix + present, FLOAT, shape) for _, present in caches)]

    b = Builder(prefix="")
    if style == "merged":
        branches = {}
        for name in "then_branch", "else_branch":
            inner = Builder(prefix=name)
            decoder_nodes(inner, layers, "concat", quirk, vocabulary)
            branches[name] = inner.graph([], outputs(name))
        b.If("use_cache_branch", out=[output.name for output in outputs("")], **branches)
        inputs.append(info("use_cache_branch", BOOL, [1]))
    else:
        decoder_nodes(b, layers, style, quirk, vocabulary)
    return b.model(inputs, outputs(""))


def share_weights(model):
    """Gives a merged decoder's branches one copy of each weight, as optimum's exporter does."""
    for attribute in model.graph.node[0].attribute:
        body = attribute.g
        shared = {t.name: t.name.removeprefix(attribute.name) for t in body.initializer}
        for node in body.node:
            node.input[:] = [shared.get(name, name) for name in node.input]
        for tensor in body.initializer:
            tensor.name = shared[tensor.name]
        del model.graph.initializer[:]
        model.graph.initializer.extend(body.initializer)
        del body.initializer[:]
    return model


def translator():
    """A merged decoder as optimum exports one: only the first run attends to the encoder."""
    caches = {"decoder": "past", "encoder": "encoder_out"}

    def outputs(prefix):
        presents = [
            info(f"{prefix}present.0.{part}.key", FLOAT, [1, None, WIDTH]) for part in caches
        ]
        return [info(prefix + "logits", FLOAT, [1, None, VOCABULARY]), *presents]

    branches = {}
    for name in "then_branch", "else_branch":
        b = Builder(prefix=name)
        x = b.Gather(b.random.normal(size=(VOCABULARY, WIDTH)), "input_ids")
        if name == "then_branch":
            source = "past_key_values.0.encoder.key"
            b.Identity(np.zeros((1, 0, WIDTH)), out=name + "present.0.encoder.key")
        else:
            source = b.Tanh("encoder_hidden_states", out=name + "present.0.encoder.key")
        seen = b.Concat(
            "past_key_values.0.decoder.key", x, axis=1, out=name + "present.0.decoder.key"
        )
        x = b.Add(b.ReduceSum(source, [1]), b.ReduceSum(seen, [1]))
        b.MatMul(b.Sin(x), b.weights(WIDTH, VOCABULARY), out=name + "logits")
        branches[name] = b.graph([], outputs(name))
    b = Builder()
    b.If("use_cache_branch", out=[output.name for output in outputs("")], **branches)
    inputs = [
        info("input_ids", TensorProto.INT32, [1, 1]),
        info("encoder_hidden_states", FLOAT, [1, "encoder", WIDTH]),
        info("use_cache_branch", BOOL, [1]),
        *(info(f"past_key_values.0.{k}.key", FLOAT, [1, v, WIDTH]) for k, v in caches.items()),
    ]
    return b.model(inputs, outputs(""))


def as_function(model):
    """The same model, with its whole graph moved into a local function."""
    graph = model.graph
    inputs = [value.name for value in (*graph.input, *graph.initializer)]
    outputs = [value.name for value in graph.output]
    body = helper.make_function("local", "Body", inputs, outputs, graph.node, model.opset_import)
    model.functions.append(body)
    model.opset_import.add(domain="local", version=1)
    del graph.node[:]
    graph.node.append(helper.make_node("Body", inputs, outputs, domain="local"))
    return model


def voice_detector():
    """An LSTM over frames of audio, declared as loosely as Silero's: stateN feeds state."""
    b, hidden = Builder(), 32
    x = b.Unsqueeze(b.Tanh(b.MatMul("input", b.weights(64, hidden))), [0])
    b.Split("state", out=["h", "c"], num_outputs=2)
    weights = [b.weights(1, 4 * hidden, hidden) for _ in range(2)]
    b.LSTM(x, *weights, "", "", "h", "c", out=["", "h2", "c2"], hidden_size=hidden)
    b.Concat("h2", "c2", axis=0, out="stateN")
    b.Sigmoid(b.MatMul(b.Squeeze("h2", [0]), b.weights(hidden, 1)), out="output")
    return b.model(
        [info("input", FLOAT, [None, 64]), info("state", FLOAT, [2, None, hidden])],
        [info("output", FLOAT, [None, 1]), info("stateN", FLOAT, [None, None, None])],
    )


def session(model, threads=1, tuned=True):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.enable_mem_pattern = not tuned
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


class PlainLoop:
    """Feeds each present back as the next past, as ONNX Runtime's users do."""

    def __init__(self, model, batch=1, **options):
        self.session = session(model, **options)
        self.names = {item.name for item in self.session.get_inputs()}
        self.length = 0
        self.pasts = {
            item.name: np.zeros((batch, item.shape[1], 0, item.shape[3]), np.float32)
            for item in self.session.get_inputs()
            if item.name.startswith("past")
        }

    def feeds(self, ids):
        ids = np.atleast_2d(np.asarray(ids, np.int64))
        end = self.length + ids.shape[1]
        feeds = {
            "input_ids": ids,
            "attention_mask": np.ones((len(ids), end), np.int64),
            "position_ids": np.tile(np.arange(self.length, end), (len(ids), 1)),
            "use_cache_branch": np.array([self.length > 0]),
        }
        return {name: value for name, value in feeds.items() if name in self.names}

    def step(self, ids):
        feeds = self.feeds(ids)
        names = [item.name for item in self.session.get_outputs()]
        outputs = dict(zip(names, self.session.run(None, feeds | self.pasts), strict=True))
        self.pasts = {n: outputs[n.replace("past_key_values", "present")] for n in self.pasts}
        self.length += feeds["input_ids"].shape[1] if self.pasts else 0
        return outputs["logits"]

    def truncate(self, length):
        self.length = length
        self.pasts = {name: past[:, :, :length].copy() for name, past in self.pasts.items()}

    def generate(self, prompt, count, pick=np.argmax):
        tokens, fed = [], list(prompt)
        while len(tokens) < count:
            tokens.append(int(pick(self.step(fed)[0, -1])))
            fed = tokens[-1:] if self.pasts else [*fed, tokens[-1]]
        return tokens
