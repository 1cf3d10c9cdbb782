"""`tenstow generate` and tsw_generate, against a plain ONNX Runtime loop."""

import json

import numpy as np
import onnx
import pytest

from support.decoders import (
    VOCABULARY,
    WIDTH,
    PlainLoop,
    as_function,
    decoder,
    session,
    share_weights,
    translator,
    voice_detector,
)
from support.state_tool import Refused, StateTool

PROMPT = np.random.default_rng(0).integers(VOCABULARY, size=300)
NO_MEMORY = 2


def exported(style, quirk=None):
    return share_weights(decoder(style, quirk)) if style == "merged" else decoder(style, quirk)


@pytest.fixture
def arguments(tmp_path):
    def make(model, prompt=PROMPT, count=12):
        onnx.save(model, tmp_path / "model.onnx")
        np.save(tmp_path / "prompt.npy", prompt)
        prompt = f"input_ids={tmp_path / 'prompt.npy'}"
        options = "--input", prompt, "--max-new-tokens", count, "--threads", 1
        return "generate", tmp_path / "model.onnx", *options

    return make


@pytest.mark.parametrize(
    ("style", "quirk"),
    [
        *((style, None) for style in ("concat", "gqa", "mha", "merged")),
        *(("concat", quirk) for quirk in ("trilu", "cleared", "window")),
        ("merged", "window"),
    ],
)
def test_causal_decoders_take_their_prompt_in_chunks(tenstow, arguments, style, quirk):
    model = exported(style, quirk)
    expected = PlainLoop(model).generate(PROMPT, 40)
    assert len(set(expected)) > 5
    result = tenstow.json(*arguments(model, count=40))
    assert (result["tokens"], result["chunk_tokens"], result["why_whole"]) == (expected, 128, None)
    assert min(result[key] for key in ("state_bytes", "arena_bytes", "tokens_per_second")) > 0


@pytest.mark.parametrize(
    ("quirk", "cause"),
    [
        ("quantized", "quantizes all positions with one scale"),
        ("prefix", "not proved to hide later positions"),
        ("block", "not proved to hide later positions"),
        ("marker", "works across positions"),
        ("bidirectional", "not proved to hide later positions"),
        ("top_left", "gives the prompt's length"),
        ("longrope", "works across positions"),
        ("longrope_if", "does not treat a prompt of this length"),
        ("dynamic_ntk", "gives the prompt's length"),
        ("late_direct", "works across positions"),
        ("late_reshape", "works across positions"),
    ],
)
def test_other_decoders_take_it_whole(tenstow, arguments, quirk, cause):
    model = decoder(quirk=quirk)
    whole, chunked = PlainLoop(model), PlainLoop(model)
    for first in range(0, len(PROMPT), 128):
        logits = chunked.step(PROMPT[first : first + 128])
    assert np.abs(whole.step(PROMPT)[0, -1] - logits[0, -1]).max() > 1e-3
    result = tenstow.json(*arguments(model))
    assert result["tokens"] == PlainLoop(model).generate(PROMPT, 12)
    assert result["chunk_tokens"] == len(PROMPT)
    assert cause in result["why_whole"]


@pytest.mark.parametrize(
    ("model", "chunk"),
    [
        (as_function(decoder()), 128),
        (as_function(decoder(quirk="longrope")), 300),
        (decoder("trimmed"), 300),
    ],
    ids=["function", "longrope in a function", "trimmed cache"],
)
def test_functions_are_followed_and_a_trimmed_cache_is_noticed(tenstow, arguments, model, chunk):
    result = tenstow.json(*arguments(model))
    assert (result["tokens"], result["chunk_tokens"]) == (
        PlainLoop(model).generate(PROMPT, 12),
        chunk,
    )


def test_a_switch_that_a_short_prompt_does_not_reach_allows_chunks(tenstow, arguments):
    model = decoder(quirk="longrope_if")
    result = tenstow.json(*arguments(model, PROMPT[:200]))
    assert result["tokens"] == PlainLoop(model).generate(PROMPT[:200], 12)
    assert result["chunk_tokens"] == 128


def test_the_branches_of_a_merged_decoder_must_agree(tenstow, arguments):
    model = exported("merged")
    branches = {item.name: item.g for item in model.graph.node[0].attribute}
    next(node for node in branches["else_branch"].node if node.op_type == "Tanh").op_type = "Sin"
    result = tenstow.json(*arguments(model))
    assert result["tokens"] == PlainLoop(model).generate(PROMPT, 12)
    assert "to give the first run what it gives later ones" in result["why_whole"]


def test_a_past_joined_to_other_positions_is_no_cache(tenstow, arguments):
    model = decoder(layers=1)
    keys, values = (node for node in model.graph.node if node.op_type == "Concat")
    keys.input[0], values.input[0] = values.input[0], keys.input[0]
    assert "is not its past with the new" in tenstow.json(*arguments(model))["why_whole"]


def test_cross_attention_is_kept_from_the_first_run(tenstow, arguments, tmp_path):
    model, tokens = translator(), [3]
    source = np.random.default_rng(0).normal(size=(1, 500, WIDTH)).astype(np.float32)
    empty = np.zeros((1, 0, WIDTH), np.float32)
    plain, seen, crossed = session(model), empty, empty
    for i in range(12):
        feeds = {
            "input_ids": np.int32([tokens[-1:]]),
            "encoder_hidden_states": source,
            "use_cache_branch": np.array([i > 0]),
            "past_key_values.0.decoder.key": seen,
            "past_key_values.0.encoder.key": crossed,
        }
        logits, seen, first = plain.run(None, feeds)
        crossed = crossed if i else first
        tokens.append(logits.argmax())
    np.save(tmp_path / "source.npy", source)
    command = *arguments(model, [3]), "--input", f"encoder_hidden_states={tmp_path / 'source.npy'}"
    needed = tenstow.json(*command, "--budget", 1, status=1)["needed_bytes"]
    result = tenstow.json(*command, "--budget", needed)
    assert result["tokens"] == tokens[1:]
    assert source.nbytes < result["state_bytes"] + result["arena_bytes"] <= needed


def test_a_user_may_ask_for_chunks_anyway(tenstow, arguments):
    model = decoder(quirk="quantized")
    plain = PlainLoop(model)
    plain.step(PROMPT[:200])
    assert tenstow.json(*arguments(model), "--chunk", 200)["tokens"] == plain.generate(
        PROMPT[200:], 12
    )


def test_no_token_is_left_in_a_chunk_of_its_own(tenstow, arguments):
    result = tenstow.json(*arguments(decoder(), PROMPT[:129]))
    assert result["tokens"] == PlainLoop(decoder()).generate(PROMPT[:129], 12)
    assert result["chunk_tokens"] == 127


def test_only_the_last_logits_are_held(tenstow, arguments):
    vocabulary = 20_000
    result = tenstow.json(*arguments(decoder(vocabulary=vocabulary), PROMPT[:100]))
    assert result["chunk_tokens"] == 100
    assert result["arena_bytes"] < 10 * vocabulary * 4


def test_a_model_without_a_cache_is_fed_everything_again(tenstow, arguments):
    model = decoder("stateless")
    command = arguments(model, PROMPT[:150])
    result = tenstow.json(*command, "--budget", "1GiB")
    assert result["tokens"] == PlainLoop(model).generate(PROMPT[:150], 12)
    assert result["state_bytes"] == 0
    tenstow(*command, "--budget", result["needed_bytes"] - 1, status=1)
    assert "no state" in tenstow.refuses(*command, "--chunk", 8)


@pytest.mark.parametrize(
    ("style", "quirk"), [("concat", None), ("gqa", None), ("merged", None), ("concat", "longrope")]
)
def test_a_budget_is_kept_or_refused_with_one_that_would_do(tenstow, arguments, style, quirk):
    model = exported(style, quirk)
    command = arguments(model, count=60)
    free = tenstow.json(*command)
    refusal = tenstow(*command, "--json", "--budget", 1000, status=1)
    needed = json.loads(refusal.stdout)["needed_bytes"]
    assert f"would do is {needed} bytes" in refusal.stderr
    assert tenstow(*command, "--budget", needed - 1, status=1).stdout == ""
    chunks = []
    for budget in needed, needed + 100_000, 1 << 30:
        result = tenstow.json(*command, "--budget", budget)
        assert result["tokens"] == free["tokens"]
        assert result["state_bytes"] + result["arena_bytes"] <= budget
        chunks.append(result["chunk_tokens"])
    assert chunks == [300] * 3 if quirk else chunks[0] < chunks[1] < chunks[2] == 128


def test_stop_ids_end_it_and_people_get_a_table(tenstow, arguments):
    model = decoder()
    expected = PlainLoop(model).generate(PROMPT[:5], 12)
    end = expected.index(expected[4]) + 1
    command = arguments(model, PROMPT[None, :5].astype(">u2"))
    lines = tenstow(*command, "--stop", 999, "--stop", expected[4]).stdout.splitlines()
    assert lines[0].split() == [str(token) for token in expected[:end]]
    assert "5 tokens in" in lines[2]


@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        (np.zeros((2, 3), int), "one row of integers, not int64 [2,3]"),
        (np.zeros(3), "not float64 [3]"),
        (np.zeros(0, int), "not int64 [0]"),
        (np.array([1, -1]), "-1 at index 1 is not a token id"),
        (np.array([1, VOCABULARY]), "out of data bounds"),
    ],
)
def test_a_bad_prompt_is_refused(tenstow, arguments, prompt, words):
    assert words in tenstow.refuses(*arguments(decoder(layers=1), prompt))


def test_bad_usage_is_refused(tenstow, arguments, tmp_path):
    assert 'not a decoder: it has no output "logits"' in tenstow.refuses(
        *arguments(voice_detector())
    )
    command = arguments(decoder(layers=1))
    assert "--max-new-tokens" in tenstow.refuses(*command[:4])
    assert "input_ids=" in tenstow.refuses(*command[:2], *command[4:])
    assert '--stop: "x" is not' in tenstow.refuses(*command, "--stop", "x")
    mask = f"attention_mask={tmp_path / 'prompt.npy'}"
    assert "generation builds it" in tenstow.refuses(*command, "--input", mask)


@pytest.mark.parametrize("style", ["concat", "gqa"])
def test_the_caller_picks_cancels_and_resumes(tmp_path, style):
    model, prompt = decoder(style), PROMPT.tolist()
    with StateTool(tmp_path, model, mode="generate") as tool:
        least = tool("generate", prompt=prompt[:6], count=8, least=1)["tokens"]
        assert least == PlainLoop(model).generate(prompt[:6], 8, np.argmin)
        with pytest.raises(Refused, match="cancelled"):
            tool("generate", prompt=prompt[:6], count=8, least=-1)
        with pytest.raises(Refused, match="cancelled") as cancelled:
            tool("generate", prompt=prompt[:6], count=8, cancel_after=3)
        tokens = cancelled.value.reply["tokens"]
        assert tokens == PlainLoop(model).generate(prompt[:6], 3)
        # A long second turn: measuring for the budget must leave the first turn's cache alone.
        reply = tool("generate", prompt=tokens[-1:] + prompt, count=8, resume=1, budget=1 << 30)
        assert reply["chunk_tokens"] == 128
        assert reply["tokens"] == PlainLoop(model).generate(prompt[:6] + tokens + prompt, 8)
        with pytest.raises(Refused, match="prompt is empty"):
            tool("generate", prompt=[], count=1)
        with pytest.raises(Refused, match="-4 is not a token id"):
            tool("generate", prompt=[-4], count=1)


def test_allocations_may_fail_anywhere(tmp_path):
    model, prompt = decoder(layers=1), PROMPT[:4].tolist()  # Long enough to need the proof.
    expected = PlainLoop(model).generate(prompt, 3)
    with StateTool(tmp_path, model, mode="generate") as tool:
        calls = tool("starve", prompt=prompt, count=3, budget=1 << 30)["calls"]
        for fail_at in range(1, calls + 1):
            reply = tool("starve", prompt=prompt, count=3, budget=1 << 30, fail_at=fail_at)
            assert reply["leaked"] == 0
            assert reply["first_status"] in (0, NO_MEMORY)
            assert reply.get("tokens", expected) == expected
