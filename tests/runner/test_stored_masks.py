"""Chunks of a prompt for decoders whose proof must read their large constants."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support.decoders import (
    BOOL,
    FLOAT,
    HEAD,
    HEADS,
    INT64,
    VOCABULARY,
    WIDTH,
    Builder,
    PlainLoop,
    as_function,
    cache_names,
    decoder,
    info,
)

PROMPT = np.random.default_rng(0).integers(VOCABULARY, size=300)
LONGEST = 512
CAUSAL = np.tri(LONGEST, dtype=bool)


def hide(b, scores, mask, past, total, style):
    """The ways in which GPT-2 and its kin have applied a stored mask."""
    kinds = {"bool": bool, "node": bool, "uint8": np.uint8}
    stored = mask.astype(kinds.get(style, np.float32))[None, None]
    if style == "added":
        stored = np.where(stored, 0, -np.inf)
    if style == "node":
        stored = b.Constant(value=numpy_helper.from_array(stored))
    seen = b.Slice(b.Slice(stored, past, total, [2]), [0], total, [3])
    if style == "added":
        return b.Add(scores, seen)
    if style == "product":
        return b.Sub(b.Mul(scores, seen), b.Mul(1e4, b.Sub(1.0, seen)))
    if style == "equal":
        return b.Where(b.Equal(seen, 0.0), -np.inf, scores)
    return b.Where(b.Cast(seen, to=BOOL), scores, np.finfo(np.float32).min)


def gpt2(style="bool", mask=CAUSAL, vocabulary=VOCABULARY):
    b = Builder(prefix="")
    x = b.Gather(b.random.normal(size=(vocabulary, WIDTH)), "input_ids")
    x = b.Add(x, b.Gather(b.random.normal(size=(LONGEST, WIDTH)), "position_ids"))
    (past_k, present_k), (past_v, present_v) = caches = cache_names(1)
    q, k, v = (
        b.Transpose(
            b.Reshape(b.MatMul(x, b.weights(WIDTH, WIDTH)), [0, 0, HEADS, HEAD]), perm=[0, 2, 1, 3]
        )
        for _ in range(3)
    )
    k = b.Cast(b.Concat(past_k, k, axis=2), to=FLOAT, out=present_k)  # As GPT-Neo has it.
    v = b.Concat(past_v, v, axis=2, out=present_v)
    total = b.Shape(k, start=2, end=3)
    past = b.Sub(total, b.Shape(q, start=2, end=3))
    scores = b.Div(b.MatMul(q, b.Transpose(k, perm=[0, 1, 3, 2])), 4.0)
    weights = b.Softmax(hide(b, scores, mask, past, total, style))
    mixed = b.Reshape(b.Transpose(b.MatMul(weights, v), perm=[0, 2, 1, 3]), [0, 0, WIDTH])
    b.MatMul(b.Add(x, b.Mul(mixed, 9.0)), b.weights(WIDTH, vocabulary), out="logits")
    shape = ["batch", HEADS, "past", HEAD]
    inputs = [info(name, INT64, ["batch", "sequence"]) for name in ("input_ids", "position_ids")]
    return b.model(
        [*inputs, *(info(name, FLOAT, shape) for name, _ in caches)],
        [
            info("logits", FLOAT, ["batch", "sequence", vocabulary]),
            *(info(name, FLOAT, ["batch", HEADS, "total", HEAD]) for _, name in caches),
        ],
    )


@pytest.fixture
def generate(tenstow, tmp_path):
    def run(model, *options, prompt=PROMPT, **saving):
        expected = PlainLoop(model).generate(prompt, 12)
        onnx.save(model, tmp_path / "model.onnx", **saving)
        np.save(tmp_path / "prompt.npy", prompt)
        arguments = f"--input=input_ids={tmp_path / 'prompt.npy'}", "--max-new-tokens=12"
        result = tenstow.json("generate", tmp_path / "model.onnx", *arguments, *options)
        assert result["tokens"] == expected
        return result["why_whole"] or result["chunk_tokens"]

    return run


@pytest.mark.parametrize("style", ["bool", "node", "uint8", "product", "equal", "added"])
@pytest.mark.parametrize("window", [LONGEST, 50])
def test_a_stored_causal_mask_allows_chunks(generate, style, window):
    assert generate(gpt2(style, CAUSAL & ~np.tri(LONGEST, k=-window, dtype=bool))) == 128


def test_wherever_the_mask_is_kept(generate):
    for _ in "prepares", "finds the entry":
        assert generate(gpt2(vocabulary=9000)) == 128
    assert generate(gpt2(vocabulary=9000), "--copy-weights") == 128
    assert generate(gpt2(), save_as_external_data=True) == 128
    assert generate(as_function(gpt2("node"))) == 128


def test_a_mask_that_stays_in_the_outline(generate):
    assert generate(gpt2(mask=CAUSAL[:100, :100]), "--budget=1GiB", prompt=PROMPT[:50]) == 50


@pytest.mark.parametrize(
    "shown",
    [np.s_[0, 1], np.s_[100, 290], np.s_[LONGEST - 2, LONGEST - 1], np.s_[:200, :200]],
    ids=["in the first row", "in the middle", "the last but one", "a prefix"],
)
def test_a_mask_that_shows_a_later_key_does_not(generate, shown):
    mask = CAUSAL.copy()
    mask[shown] = True
    assert "not proved to hide later positions" in generate(gpt2(mask=mask))


def test_nor_does_a_band_that_looks_ahead(generate):
    mask = np.tri(LONGEST, k=1, dtype=bool)
    assert "not proved to hide later positions" in generate(gpt2(mask=mask))


@pytest.mark.parametrize("vocabulary", [VOCABULARY, 9000])
def test_each_branch_of_a_merged_decoder_may_have_its_own_weights(generate, vocabulary):
    assert generate(decoder("merged", vocabulary=vocabulary)) == 128


@pytest.mark.parametrize("place", [0, -1])
def test_but_they_must_be_equal_to_the_last_byte(generate, place):
    model = decoder("merged")
    table = helper.get_node_attr_value(model.graph.node[0], "else_branch").initializer[0]
    changed = numpy_helper.to_array(table).copy()
    assert changed.nbytes >= 16 << 10
    changed.flat[place] += 1
    table.raw_data = changed.tobytes()
    assert "to give the first run what it gives later ones" in generate(model)


def with_regrouped_heads(order, summed=False):
    """Normalises each head of the queries as Qwen3 does, with positions and heads on one axis."""
    model, b = gpt2(), Builder(prefix="heads")
    place = next(i for i, node in enumerate(model.graph.node) if node.op_type == "MatMul")
    x = b.Reshape("raw", [0, 0, HEADS, HEAD])
    x = b.Reshape(b.Transpose(x, perm=order), [0, -1, HEAD])
    x = b.LayerNormalization(x, np.ones(HEAD))
    if summed:
        x = b.CumSum(x, 1)
    b.Reshape(x, [0, -1, WIDTH], out=model.graph.node[place].output[0])
    model.graph.node[place].output[0] = "raw"
    model.graph.initializer.extend(b.constants)
    for i, node in enumerate(b.nodes):
        model.graph.node.insert(place + 1 + i, node)
    return model


def test_heads_may_share_an_axis_with_the_positions_that_they_follow(generate):
    assert generate(with_regrouped_heads([0, 1, 2, 3])) == 128
    assert "cannot be followed" in generate(with_regrouped_heads([0, 2, 1, 3]))
    assert "CumSum" in generate(with_regrouped_heads([0, 1, 2, 3], summed=True))
