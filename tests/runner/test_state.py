"""State that the runner keeps, against ONNX Runtime with every output fed back by hand."""

import contextlib

import numpy as np
import pytest

from support.decoders import (
    FLOAT,
    HEAD,
    HEADS,
    VOCABULARY,
    Builder,
    PlainLoop,
    cache_names,
    decoder,
    info,
    session,
    voice_detector,
)
from support.state_tool import Refused, StateTool

POSITION_BYTES = HEADS * HEAD * 4
STYLES = ["concat", "gqa", "merged"]


def step(tool, plain, ids):
    reply = tool.run(plain.feeds(ids))
    np.testing.assert_array_equal(tool.get("logits"), plain.step(ids))
    assert reply["length"] == plain.length
    return reply


def ids(*shape):
    return np.random.default_rng(shape).integers(VOCABULARY, size=shape)


@pytest.mark.parametrize(
    ("style", "scheme", "buffers", "positions"),
    [
        ("concat", "rotating", 8, 16),
        ("mha", "rotating", 8, 16),
        ("gqa", "in place", 6, 256),
        ("merged", "two buffers", 12, 16),
    ],
)
def test_each_graph_gets_its_cheapest_scheme(tmp_path, style, scheme, buffers, positions):
    model = decoder(style)
    plain = PlainLoop(model)
    with StateTool(tmp_path, model) as tool:
        for count in 5, 1, 3, *[1] * 7:
            reply = step(tool, plain, ids(1, count))
        for past, present in cache_names(3):
            assert tool.scheme(past) == tool.scheme(present) == scheme
            np.testing.assert_array_equal(tool.get(present)[:, :, :16], plain.pasts[past])
        assert tool.scheme("logits") == "none"
        assert 0.9 < reply["bytes"] / (buffers * positions * POSITION_BYTES) <= 1
        assert tool("reset")["bytes"] == 0


@pytest.mark.parametrize("style", STYLES)
def test_a_cache_grows_is_cut_back_and_is_reset(tmp_path, style):
    model = decoder(style)
    plain = PlainLoop(model, batch=2)
    with StateTool(tmp_path, model) as tool:
        step(tool, plain, ids(2, 254))
        for length in 257, 100, 100, 0:
            for _ in range(4):
                step(tool, plain, ids(2, 1))
            tool("truncate", length=length)
            plain.truncate(length)
        step(tool, plain, ids(2, 3))
        with pytest.raises(Refused, match="cannot cut 3 positions back to 4"):
            tool("truncate", length=4)
        other = PlainLoop(model, batch=3)
        with pytest.raises(Refused, match=r"\[3,2\] does not go with state .*reset"):
            tool.run(other.feeds(ids(3, 2)))
        step(tool, plain, ids(2, 1))
        tool("reset")
        step(tool, other, ids(3, 2))


def test_more_layers_than_one_chain_holds(tmp_path):
    model = decoder(layers=34)
    plain = PlainLoop(model)
    with StateTool(tmp_path, model) as tool:
        for count in 3, 1, 1, 1:
            reply = step(tool, plain, ids(1, count))
        assert reply["bytes"] <= (68 + 4) * 6 * POSITION_BYTES


@pytest.mark.parametrize("view", ["direct", "reshape", "identity", "body"])
def test_a_past_that_a_late_layer_reads_is_not_overwritten(tmp_path, view):
    model = decoder(quirk=f"late_{view}", layers=4)
    plain = PlainLoop(model)
    with StateTool(tmp_path, model) as tool:
        for count in 4, *[1] * 8:
            step(tool, plain, ids(1, count))
        assert tool.scheme("past_key_values.0.key") == "two buffers"
        assert tool.scheme("past_key_values.0.value") == "rotating"


def test_another_reader_rules_out_updating_in_place(tmp_path):
    model = decoder("gqa", "late_reshape")
    plain = PlainLoop(model)
    with StateTool(tmp_path, model) as tool:
        for count in 4, 1, 1, 1:
            step(tool, plain, ids(1, count))
        schemes = [tool.scheme(past) for past, _ in cache_names(3)]
        assert schemes == ["two buffers"] * 2 + ["in place"] * 4


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("given", [6, 1])
def test_pasts_that_the_caller_sets_behave_as_in_plain_ort(tmp_path, style, given):
    model = decoder(style)
    plain = PlainLoop(model)
    with StateTool(tmp_path, model) as tool:
        step(tool, plain, ids(1, 4))
        for _ in range(3):
            chosen = dict(list(plain.pasts.items())[:given])
            feeds = plain.feeds([5]) | chosen
            expected = plain.step([5])
            for _ in range(2 if given == 6 else 1):  # Nothing is carried over.
                tool.run(feeds)
                np.testing.assert_array_equal(tool.get("logits"), expected)
            for past, present in cache_names(3):
                np.testing.assert_array_equal(tool.get(present), plain.pasts[past])


@pytest.mark.parametrize("style", STYLES)
def test_a_saved_cache_can_be_loaded(tmp_path, style):
    model = decoder(style)
    plain = PlainLoop(model)
    plain.step(ids(1, 9))
    with StateTool(tmp_path, model) as tool:
        for name, past in plain.pasts.items():
            tool("start", name, past)
        for _ in range(4):
            step(tool, plain, ids(1, 1))
        with pytest.raises(Refused, match=r"cannot be float32 \[3\]"):
            tool("start", "past_key_values.0.key", np.zeros(3, np.float32))
        with pytest.raises(Refused, match='"input_ids" is not state'):
            tool("start", "input_ids", np.zeros(3))


@pytest.mark.parametrize("style", STYLES)
def test_a_failed_run_spoils_only_state_that_it_may_have_overwritten(tmp_path, style):
    model = decoder(style)
    plain = PlainLoop(model)
    with StateTool(tmp_path, model) as tool:
        with pytest.raises(Refused, match="out of data bounds"):
            tool.run(plain.feeds([VOCABULARY]))
        step(tool, plain, ids(1, 4))
        step(tool, plain, ids(1, 1))
        with pytest.raises(Refused, match="out of data bounds"):
            tool.run(plain.feeds([VOCABULARY]))
        if style != "merged":
            with pytest.raises(Refused, match="overwrote part of the state; reset"):
                tool.run(plain.feeds([1]))
            with pytest.raises(Refused, match="overwrote"):
                tool("truncate", length=2)
            tool("reset")
            plain.truncate(0)
        step(tool, plain, ids(1, 2))


@pytest.mark.parametrize("style", ["concat", "gqa"])
def test_a_mask_that_forgets_the_cache_is_refused_and_spoils_nothing(tmp_path, style):
    model = decoder(style)
    plain = PlainLoop(model)
    with StateTool(tmp_path, model) as tool:
        first = plain.feeds([1, 2, 3])
        step(tool, plain, [1, 2, 3])
        with pytest.raises(Refused, match="covers 3 positions but the state holds 3"):
            tool.run(first)
        step(tool, plain, [4])


@pytest.mark.unsanitized
def test_a_recurrent_model_streams_in_flat_memory(tmp_path):
    model = voice_detector()
    frames = np.random.default_rng(1).normal(size=(10_000, 64)).astype(np.float32)
    plain, state, expected = session(model), np.zeros((2, 1, 32), np.float32), []
    for frame in frames:
        output, state = plain.run(None, {"input": frame[None], "state": state})
        expected.append(output.item())
    with StateTool(tmp_path, model, "stateN=state") as tool:
        reply = tool("stream", "input", frames)
        np.testing.assert_array_equal(np.load(tool.path), np.float32(expected))
        assert tool.scheme("state") == "two buffers"
        assert reply["bytes"] == 2 * state.nbytes
        assert reply["unplanned"] == 0
        assert reply["pages_gained"] <= 8
        with pytest.raises(Refused, match="can be reset but not cut back"):
            tool("truncate", length=5)


def history(keep, past="before", present="after", shape=("batch", "held")):
    """A model that appends its input to its state, and keeps what `keep` makes of that."""
    b = Builder()
    joined = b.Concat(past, "x", axis=1)
    b.ReduceSum(b.CumSum(joined, 1), [1], out="y")
    b.Identity(keep(b, joined), out=present)
    return b.model(
        [info("x", FLOAT, ["batch", "new"]), info(past, FLOAT, shape)],
        [info("y", FLOAT, ["batch", 1]), info(present, FLOAT, [None, None])],
    )


@pytest.mark.parametrize(
    ("keep", "scheme"),
    [
        (lambda b, joined: b.Slice(joined, [-7], [1 << 40], [1]), "two buffers"),
        (lambda b, joined: b.Concat("before", "x", "x", axis=1), "copied"),
        (lambda b, joined: b.Compress(joined, b.Greater(b.Gather(joined, 0), 0.0), axis=1), None),
    ],
    ids=["window", "twice as fast", "by value"],
)
def test_shapes_that_defy_the_guess_are_still_right(tmp_path, keep, scheme):
    model, random = history(keep), np.random.default_rng(2)
    plain, state = session(model), np.zeros((2, 0), np.float32)
    with StateTool(tmp_path, model, "after=before") as tool:
        for count in 1, 2, 1, 1, 3, 1, 2, 1, 1, 1, 4, 1, 1:
            x = random.normal(size=(2, count)).astype(np.float32)
            y, state = plain.run(None, {"x": x, "before": state})
            tool.run({"x": x})
            np.testing.assert_array_equal(tool.get("y"), y)
            np.testing.assert_array_equal(tool.get("after"), state)
        assert scheme in (None, tool.scheme("before"))


@pytest.mark.parametrize(
    ("past", "present", "paired"),
    [
        ("past_key_values.3.decoder.key", "present.3.decoder.key", True),
        ("past_key_values_12", "present_key_values_12", True),
        ("past_0", "present_0", True),
        ("conv_state_1", "present_conv_state_1", True),
        ("value", "present_value", False),
        ("past_0", "present_1", False),
    ],
)
def test_usual_names_are_paired(tmp_path, past, present, paired):
    refusal = contextlib.nullcontext() if paired else pytest.raises(Refused, match="no state")
    with refusal, StateTool(tmp_path, history(lambda _, joined: joined, past, present)) as tool:
        assert tool.scheme(past) != "none"


@pytest.mark.parametrize(
    ("pair", "words"),
    [("after", "not OUTPUT=INPUT"), ("before=after", "cannot keep"), ("after=gone", "gone")],
)
def test_a_wrong_pair_is_refused(tmp_path, pair, words):
    with pytest.raises(Refused, match=words), StateTool(tmp_path, history(lambda _, j: j), pair):
        pass


def test_a_shape_that_nothing_gives_must_be_set(tmp_path):
    b = Builder()
    b.Add("x", "total", out="sum")
    model = b.model(
        [info("x", FLOAT, [1]), info("total", FLOAT, ["rows", "columns"])],
        [info("sum", FLOAT, ["rows", "columns"])],
    )
    with StateTool(tmp_path, model, "sum=total") as tool:
        with pytest.raises(Refused, match=r"shape \[rows,columns\] of state \"total\""):
            tool.run({"x": np.float32([2])})
        tool("start", "total", np.ones((2, 3), np.float32))
        for _ in range(3):
            tool("run")
        np.testing.assert_array_equal(tool.get("sum"), np.full((2, 3), 7))
