"""Small seeded models in the forms that onnxruntime-genai's builder and optimum export."""

import json

import numpy as np
import onnx

from support.decoders import BOOL, FLOAT, INT64, VOCABULARY, Builder, cache_names, info, session

MICROSOFT = {"domain": "com.microsoft"}
HEADS, CACHED_HEADS, HEAD = 4, 2, 32
WIDTH = HEADS * HEAD


def product(b, x, rows, columns, bits, out=None):
    if not bits:
        return b.MatMul(x, b.weights(rows, columns), out=out)
    packed = b.random.integers(256, size=(columns, rows // 32, 16), dtype=np.uint8)
    scales = b.random.uniform(0.5, 1.5, size=columns * rows // 32) / (4 * np.sqrt(rows))
    sizes = {"K": rows, "N": columns, "bits": bits, "block_size": 32, "accuracy_level": 4}
    return b.MatMulNBits(x, packed, scales, out=out, **sizes, **MICROSOFT)


def llama(layers=2, context=2048, head=HEAD, windows=(), windowed_cache=True, bits=0, quirk=None):
    """Like the builder's: one product for queries, keys and values, rotary tables, and a head size
    that is not declared. `windows` has a sliding window for each of the first layers."""
    b, width = Builder(), HEADS * head
    lengths = b.Cast(b.Sub(b.ReduceSum("attention_mask", [1], keepdims=0), [1]), to=6)
    longest = b.Gather(b.Shape("attention_mask"), 1)
    angles = np.outer(np.arange(context), 1e4 ** -np.linspace(0, 1, head // 2))
    tables = b.value(np.cos(angles)), b.value(np.sin(angles))
    x = b.Gather(b.random.normal(size=(VOCABULARY, width)), "input_ids")
    if quirk == "sees_padding":
        x = b.Add(x, b.Sin(b.Cast(longest, to=FLOAT)))
    if quirk == "mixes_rows":
        x = b.Sub(x, b.Mul(b.ReduceMean(x, [0]), 0.5))
    total, caches, ones = b.Cast(longest, to=6), cache_names(layers), b.value(np.ones(width))
    for layer in range(layers):
        (past_k, present_k), (past_v, present_v) = caches[2 * layer : 2 * layer + 2]
        window = {"local_window_size": windows[layer]} if layer < len(windows) else {}
        if window and windowed_cache:
            window["sliding_window_cache"] = 1
        h = b.SimplifiedLayerNormalization(x, ones)
        attended = b.GroupQueryAttention(
            product(b, h, width, (HEADS + 2 * CACHED_HEADS) * head, bits),
            *("", "", past_k, past_v, lengths, total, *tables),
            out=[f"attended{layer}", present_k, present_v],
            **{"num_heads": HEADS, "kv_num_heads": CACHED_HEADS, "do_rotary": 1, "scale": 0.7},
            **window | MICROSOFT,
        )
        x = b.Add(x, b.Mul(product(b, attended, width, width, bits), 2.0))
        h = product(b, b.SimplifiedLayerNormalization(x, ones), width, width, bits)
        x = b.Add(x, b.Mul(h, b.Sigmoid(h)))
    product(b, b.SimplifiedLayerNormalization(x, ones), width, VOCABULARY, bits, "logits")

    def cache(name, length):
        return info(name, FLOAT, ["batch_size", CACHED_HEADS, length, "kv_cache_dim"])

    inputs = [
        info("input_ids", INT64, ["batch_size", "sequence_length"]),
        info("attention_mask", INT64, ["batch_size", "total_sequence_length"]),
        *(cache(past, "past_sequence_length") for past, _ in caches),
    ]
    logits = info("logits", FLOAT, ["batch_size", "sequence_length", VOCABULARY])
    return b.model(inputs, [logits, *(cache(name, "total_sequence_length") for _, name in caches)])


def declare_head(model, head=HEAD):
    """The same model as a plain loop needs it."""
    model = onnx.load_from_string(model.SerializeToString())
    for value in model.graph.input[2:]:
        value.type.tensor_type.shape.dim[3].dim_value = head
    return model


LAYERS, MELS, FRAMES, POSITIONS = 3, 8, 600, 40


def past_name(layer, side, part):
    return f"past_key_values.{layer}.{side}.{part}"


def present_of(past):
    return past.replace("past_key_values", "present")


def pasts(*sides):
    parts = "key", "value"
    return [past_name(n, side, part) for n in range(LAYERS) for side in sides for part in parts]


def encoder(takes_ids):
    b = Builder(seed=1)
    if takes_ids:
        inputs = [
            info(name, INT64, ["batch", "source"]) for name in ("input_ids", "attention_mask")
        ]
        x = b.Gather(b.random.normal(size=(VOCABULARY, WIDTH)), "input_ids")
        x = b.Mul(x, b.Unsqueeze(b.Cast("attention_mask", to=FLOAT), [2]))
    else:
        inputs = [info("input_features", FLOAT, ["batch", MELS, FRAMES])]
        x = b.MatMul(b.Transpose("input_features", perm=[0, 2, 1]), b.weights(MELS, WIDTH))
    b.Tanh(x, out="last_hidden_state")
    return b.model(inputs, [info("last_hidden_state", FLOAT, ["batch", "source", WIDTH])])


def cross_decoder(b, with_past, masked):
    """The nodes of either decoder, with the same weights. Returns the names of its outputs."""

    def heads(x, weights, out=None):
        split = b.Reshape(b.MatMul(x, weights), [0, 0, HEADS, HEAD])
        return b.Transpose(split, perm=[0, 2, 1, 3], out=out)

    count = b.Gather(b.Shape("input_ids"), 1)
    past = b.Gather(b.Shape(past_name(0, "decoder", "key")), 2) if with_past else b.value(0)
    places = b.Range(past, b.Add(past, count), 1)
    x = b.Gather(b.random.normal(size=(VOCABULARY, WIDTH)), "input_ids")
    x = b.Add(x, b.Gather(b.random.normal(size=(POSITIONS + 2, WIDTH)), b.Add(places, 2)))
    later = b.Greater(b.Range(0, b.Add(past, count), 1), b.Unsqueeze(places, [1]))
    biases = {"decoder": b.Where(later, -1e9, 0.0), "encoder": 0.0}
    if masked:
        shown = b.Cast(b.Unsqueeze("encoder_attention_mask", [1, 2]), to=BOOL)
        biases["encoder"] = b.Where(shown, 0.0, -1e9)
    for layer in range(LAYERS):
        for side, bias in biases.items():
            h, cache = b.LayerNormalization(x, np.ones(WIDTH)), []
            for name in (past_name(layer, side, part) for part in ("key", "value")):
                weights, out = b.weights(WIDTH, WIDTH), b.prefix + present_of(name)
                if not with_past:
                    source = h if side == "decoder" else "encoder_hidden_states"
                    cache.append(heads(source, weights, out))
                elif side == "decoder":
                    cache.append(b.Concat(name, heads(h, weights), axis=2, out=out))
                else:
                    cache.append(name)
            keys = b.Transpose(cache[0], perm=[0, 1, 3, 2])
            scores = b.Add(b.MatMul(heads(h, b.weights(WIDTH, WIDTH)), keys), bias)
            mixed = b.Transpose(b.MatMul(b.Softmax(scores), cache[1]), perm=[0, 2, 1, 3])
            x = b.Add(x, b.Mul(b.Reshape(mixed, [0, 0, WIDTH]), 2.0))
    b.MatMul(x, b.weights(WIDTH, VOCABULARY), out=b.prefix + "logits")


def cross_model(kind, masked):
    """`kind` is "first", "with_past" or "merged"."""

    def cache(name):
        length = "source_out" if ".encoder." in name else f"{name[:4]}_length"
        return info(name, FLOAT, ["batch", HEADS, length, HEAD])

    def outputs(prefix, *sides):
        logits = info(prefix + "logits", FLOAT, ["batch", "length", VOCABULARY])
        return [logits, *(cache(prefix + present_of(name)) for name in pasts(*sides))]

    both = "decoder", "encoder"
    inputs = [info("input_ids", INT64, ["batch", "length"])]
    inputs += [info("encoder_attention_mask", INT64, ["batch", "source"])] * masked
    if kind != "with_past":
        inputs.append(info("encoder_hidden_states", FLOAT, ["batch", "source", WIDTH]))
    if kind != "first":
        inputs += map(cache, pasts(*both))
    b = Builder(prefix="")
    if kind != "merged":
        cross_decoder(b, kind == "with_past", masked)
        return b.model(inputs, outputs("", *(both if kind == "first" else ["decoder"])))
    branches = {}
    for name in "then_branch", "else_branch":
        inner = Builder(prefix=name)
        cross_decoder(inner, name == "then_branch", masked)
        for past in pasts("encoder") if name == "then_branch" else ():
            inner.Identity(np.zeros((0, HEADS, 1, HEAD)), out=name + present_of(past))
        branches[name] = inner.graph([], outputs(name, *both))
    b.If("use_cache_branch", out=[output.name for output in outputs("", *both)], **branches)
    return b.model([*inputs, info("use_cache_branch", BOOL, [1])], outputs("", *both))


DECODER_FILES = {
    "first": "decoder_model.onnx",
    "with_past": "decoder_with_past_model.onnx",
    "merged": "decoder_model_merged.onnx",
}


def save_pair(folder, takes_ids, kinds, **configuration):
    """An encoder and a decoder: like T5 if it `takes_ids`, and otherwise like Whisper."""
    folder.mkdir(exist_ok=True)
    onnx.save(encoder(takes_ids), folder / "encoder_model.onnx")
    for kind in kinds:
        onnx.save(cross_model(kind, takes_ids), folder / DECODER_FILES[kind])
    (folder / "generation_config.json").write_text(json.dumps(configuration))
    return folder


class UncachedLoop:
    """Judges such a pair by running the first decoder on all the ids, for each token."""

    def __init__(self, source):
        takes_ids = source.dtype.kind == "i"
        feeds = {"input_features": source}
        if takes_ids:
            feeds = {"input_ids": source[None], "attention_mask": np.ones_like(source[None])}
        self.feeds = {"encoder_hidden_states": session(encoder(takes_ids)).run(None, feeds)[0]}
        self.feeds |= {"encoder_attention_mask": feeds["attention_mask"]} if takes_ids else {}
        self.session = session(cross_model("first", takes_ids))

    def logits(self, ids):
        return self.session.run(["logits"], self.feeds | {"input_ids": np.array([ids])})[0][0, -1]

    def generate(self, start, count, barred=(), barred_at_start=()):
        ids = list(start)
        for made in range(count):
            logits = self.logits(ids)
            logits[[*barred, *(() if made else barred_at_start)]] = -np.inf
            ids.append(int(logits.argmax()))
        return ids[len(start) :]
