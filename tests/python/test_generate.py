"""Generation from Python, beside a plain ONNX Runtime loop."""

import numpy as np
import onnx
import pytest

import tenstow
from support.decoders import PlainLoop, decoder

pytestmark = pytest.mark.unsanitized
PROMPT = [5, 60, 7, 80, 9]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("decoder") / "model.onnx"
    onnx.save(decoder(), path)
    return path


@pytest.fixture(scope="module")
def expected(path):
    return PlainLoop(path).generate(PROMPT, 12)


@pytest.fixture
def generator(path):
    return tenstow.Generator(path, threads=1)


def test_the_tokens_are_the_plain_loops(path, generator, expected):
    assert tenstow.generate(path, PROMPT, 12, threads=1) == expected
    assert generator.generate(np.int32([PROMPT]), 12, chunk=2) == expected
    assert (generator.stats.new_tokens, generator.stats.chunk_tokens) == (12, 2)
    stop = expected[4]
    assert generator.generate(PROMPT, 12, stop={stop}) == expected[: expected.index(stop) + 1]


def test_a_callback_streams_and_stops_and_it_resumes(generator, expected):
    seen = []
    first = generator.generate(PROMPT, 12, on_token=lambda id: seen.append(id) or len(seen) < 5)
    assert first == seen == expected[:5]
    assert generator.generate(first[-1:], 7, resume=True) == expected[5:]


def test_pick_may_keep_its_logits(path, generator):
    kept = []
    tokens = generator.generate(PROMPT, 6, pick=lambda row: kept.append(row) or row.argmin())
    assert tokens == PlainLoop(path).generate(PROMPT, 6, np.argmin)
    assert tokens == [row.argmin() for row in kept]


def test_mistakes_are_raised_and_leave_it_usable(generator, expected):
    for options, kind, message in [
        ({"on_token": lambda id: 1 / 0}, ZeroDivisionError, "division"),
        ({"on_token": lambda id: generator.generate([1], 1)}, tenstow.StateError, "callback"),
        ({"on_token": lambda id: generator.cancel()}, tenstow.CancelledError, "cancelled"),
        ({"pick": lambda row: 0.5}, TypeError, "float"),
        ({"pick": lambda row: len(row)}, ValueError, "pick returned 211"),
        ({"inputs": {"position_ids": [[0]]}}, tenstow.StateError, "generation builds it"),
        ({"prompt": [PROMPT] * 2}, ValueError, "one row"),
        ({"prompt": "text"}, ValueError, "one row"),
        ({"prompt": []}, ValueError, "empty"),
        ({"max_new_tokens": -1}, ValueError, "max_new_tokens"),
    ]:
        with pytest.raises(kind, match=message):
            generator.generate(**{"prompt": PROMPT, "max_new_tokens": 3} | options)
        assert generator.generate(PROMPT, 3) == expected[:3]


def test_a_budget_that_is_too_small_names_one_that_is_not(generator, expected):
    with pytest.raises(tenstow.NoFitError) as refusal:
        generator.generate(PROMPT, 12, budget="1KiB")
    assert generator.generate(PROMPT, 12, budget=refusal.value.needed_bytes) == expected
