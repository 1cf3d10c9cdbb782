"""generate_many, the scheduler, sampling and the example that transcribes."""

import contextlib
import gc
import itertools
import json
import os
import re
import sys
import threading
import wave
from pathlib import Path

import numpy as np
import onnx
import pytest
from tokenizers import Tokenizer

import tenstow
from support.decoders import FLOAT, INT64, VOCABULARY, Builder, PlainLoop, decoder, info
from support.exports import FRAMES, MELS, UncachedLoop, declare_head, llama, save_pair
from support.paths import BUILD, ROOT
from support.shell import run

pytestmark = pytest.mark.unsanitized
RANDOM = np.random.default_rng(0)
PROMPTS = [RANDOM.integers(VOCABULARY, size=size).tolist() for size in (3, 140, 17)]


def plainly(prompt, count):
    return PlainLoop(declare_head(llama())).generate(prompt, count)


@pytest.fixture
def generator(tmp_path):
    onnx.save(llama(), tmp_path / "model.onnx")
    return tenstow.Generator(tmp_path, threads=1)


def finish(scheduler):
    while scheduler.unfinished:
        scheduler.step()


def memory():
    """Private bytes with each shared page counted once, and the number of mappings."""
    rollup = Path("/proc/self/smaps_rollup").read_text()
    kib = sum(map(int, re.findall(r"Pss_(?:Anon|Shmem):\s+(\d+)", rollup)))
    return kib * 1024, len(Path("/proc/self/maps").read_text().splitlines())


def test_many_prompts_have_their_own_lengths_seeds_and_callbacks(generator):
    counts, seen = [9, 4, 12], []
    expected = [plainly(prompt, count) for prompt, count in zip(PROMPTS, counts, strict=True)]
    assert generator.generate_many(PROMPTS, counts) == expected
    assert (generator.stats.batch_rows, generator.stats.new_tokens) == (3, 25)
    assert generator.generate_many([], 3) == []
    found = generator.generate_many(PROMPTS, 4, on_token=lambda *it: seen.append(it) or it[0] != 1)
    assert found == [expected[0][:4], expected[1][:1], expected[2][:4]]
    assert [id for index, id in seen if index == 2] == found[2]

    alone = [generator.generate(PROMPTS[0], 20, temperature=1.5, seed=seed) for seed in (0, 7)]
    assert generator.generate_many(PROMPTS[:1] * 2, 20, temperature=1.5, seed=[0, 7]) == alone
    first, second = generator.generate_many(PROMPTS[:1] * 2, 20, temperature=1.5)
    assert first != second


def test_mistakes_among_many_keep_the_other_tokens(generator):
    with pytest.raises(tenstow.EngineError, match="prompt 1") as failure:
        generator.generate_many([PROMPTS[0], [VOCABULARY]], 5)
    assert failure.value.tokens == [plainly(PROMPTS[0], 5), []]
    for options, kind, message in [
        ({"on_token": lambda index, id: 1 / 0}, ZeroDivisionError, "division"),
        ({"on_token": lambda index, id: generator.cancel()}, tenstow.CancelledError, "cancelled"),
        ({"prompts": [[1], []]}, ValueError, "prompt 1: the prompt is empty"),
        ({"max_new_tokens": [1, 2]}, ValueError, "2 values for 3 prompts"),
        ({"max_new_tokens": [1, 0, 1]}, ValueError, "prompt 1: max_new_tokens is 0"),
        ({"max_running": 257}, ValueError, "at most 256"),
        ({"temperature": -1}, ValueError, "temperature"),
        ({"temperature": float("nan")}, ValueError, "temperature"),
        ({"top_p": 0}, ValueError, "top_p"),
        ({"top_k": 0}, ValueError, "top_k"),
        ({"top_k": 2, "pick": np.argmin}, ValueError, "takes the place"),
        ({"seed": -1}, ValueError, "seed"),
        ({"temprature": 1}, TypeError, "temprature"),
    ]:
        with pytest.raises(kind, match=message):
            generator.generate_many(**{"prompts": PROMPTS, "max_new_tokens": 3} | options)
    assert generator.generate_many(PROMPTS[:1], 3) == [plainly(PROMPTS[0], 3)]


def test_the_context_length_warns_and_keeps_the_tokens(tmp_path):
    onnx.save(llama(context=20), tmp_path / "model.onnx")
    generator = tenstow.Generator(tmp_path, threads=1)
    with pytest.warns(tenstow.ContextWarning, match="context length of 20"):
        tokens = generator.generate(PROMPTS[2], 99)
    assert (tokens, generator.stats.finish) == (plainly(PROMPTS[2], 4), "context")
    with pytest.raises(ValueError, match="21 positions"):
        generator.generate(tokens[-1:], 1, resume=True)


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"temperature": 1}, [1, 8, 2, 0, 4, 1]),
        ({"temperature": 0.5}, [1, 64, 4, 0, 16, 1]),
        ({"top_k": 4}, [1, 8, 2, 0, 4, 0]),
        ({"top_p": 0.8}, [0, 8, 2, 0, 4, 0]),
        ({"top_k": 3, "top_p": 0.8}, [0, 8, 0, 0, 4, 0]),
        ({"top_k": 99, "top_p": 1}, [1, 8, 2, 0, 4, 1]),
    ],
)
def test_samples_have_the_right_distribution(tmp_path, options, weights):
    b, count = Builder(), 3000
    with np.errstate(divide="ignore"):
        table = np.tile(np.log([1, 8, 2, 0, 4, 1]), (6, 1))
    b.Gather(table, b.Slice("input_ids", [-1], [1 << 30], [1]), out="logits")
    model = b.model([info("input_ids", INT64, [1, "n"])], [info("logits", FLOAT, [1, 1, 6])])
    onnx.save(model, tmp_path / "model.onnx")
    tokens = tenstow.Generator(tmp_path, threads=1).generate([0], count, seed=1, **options)
    expected = np.array(weights) / sum(weights) * count
    assert np.all(np.abs(np.bincount(tokens, minlength=6) - expected) <= 4 * np.sqrt(expected))


def test_sequences_join_leave_fork_and_resume(generator):
    scheduler = tenstow.Scheduler(generator)
    first, closed = scheduler.add(PROMPTS[1], 10), scheduler.add(PROMPTS[2], 99)
    with pytest.raises(tenstow.StateError, match="not past its prompt"):
        first.fork([], 1)
    assert scheduler.step() == [(closed, plainly(PROMPTS[2], 1)[0])]
    scheduler.step()
    late, bad = scheduler.add(PROMPTS[0], 6), scheduler.add(PROMPTS[0], 6, pick=lambda _: 1 / 0)
    assert (bad, None) in scheduler.step()
    assert (bad.finish, type(bad.error)) == ("failed", ZeroDivisionError)
    closed.close()
    before, so_far = scheduler.state_bytes, [*PROMPTS[1], *first.tokens]
    twin, branch = first.fork([], 8), first.fork([5, 6], 8)
    assert scheduler.state_bytes - before < before / 2
    with pytest.raises(tenstow.StateError, match="has not finished"):
        first.resume([1], 1)
    finish(scheduler)
    assert (first.tokens, twin.tokens) == (plainly(PROMPTS[1], 10), first.tokens[2:])
    assert branch.tokens == plainly([*so_far, 5, 6], 8)
    assert (late.tokens, late.finish) == (plainly(PROMPTS[0], 6), "length")
    assert (closed.tokens, closed.finish) == (plainly(PROMPTS[2], 3), "cancelled")
    with pytest.raises(tenstow.StateError, match="closed"):
        closed.fork([], 1)

    expected = plainly([*PROMPTS[0], *late.tokens, 9, 9], 5)
    late.resume([9, 9], 5)
    finish(scheduler)
    assert late.tokens == expected
    del first, twin, branch, late, bad
    gc.collect()
    assert scheduler.state_bytes == 0


@pytest.mark.parametrize("budget", [None, "2MiB"])
@pytest.mark.parametrize("model", [llama(context=140), llama(head=16, bits=4), decoder("concat")])
def test_a_prompt_that_was_only_fed_is_sampled_many_times(tmp_path, model, budget):
    onnx.save(model, tmp_path / "model.onnx")
    generator, prompt = tenstow.Generator(tmp_path, threads=1), PROMPTS[1][:130]
    scheduler = tenstow.Scheduler(generator, budget=budget)
    base = scheduler.add(prompt, 0)
    finish(scheduler)
    middle = base.fork([], 0)
    finish(scheduler)
    samples = [source.fork([], 9, top_k=50, seed=i) for i, source in enumerate([base, middle])]
    base.resume([], 9, top_k=50, seed=2)
    middle.close()
    finish(scheduler)
    for seed, sample in enumerate([*samples, base]):
        assert sample.tokens == generator.generate(prompt, 9, top_k=50, seed=seed)


def test_ctrl_c_anywhere_in_a_step_loses_no_token(generator):
    scheduler = tenstow.Scheduler(generator)
    sequences = [scheduler.add(prompt, 30) for prompt in PROMPTS]

    def interrupt(frame, event, _):
        nonlocal left
        if event == "call" and (left := left - 1) < 0:
            raise KeyboardInterrupt  # Where a signal's handler can: as a function starts.

    for calls in itertools.cycle(range(5)):
        if not scheduler.unfinished:
            break
        left = calls
        with contextlib.suppress(KeyboardInterrupt):
            sys.setprofile(interrupt)
            scheduler.step()
            sys.setprofile(None)
    assert [sequence.tokens for sequence in sequences] == [plainly(p, 30) for p in PROMPTS]


def test_a_configuration_may_hold_what_python_writes_for_infinity(tmp_path):
    onnx.save(llama(), tmp_path / "NaN.onnx")
    expected = plainly(PROMPTS[0], 1)
    model = {"decoder": {"note": '"', "filename": "NaN.onnx"}, "eos_token_id": expected[0]}
    limits = [float(word) for word in ("-inf", "inf", "nan")]
    path = tmp_path / "genai_config.json"
    path.write_text(json.dumps({"time_step_limit": limits, "model": model}))
    assert tenstow.Generator(tmp_path).generate(PROMPTS[0], 9) == expected
    path.write_text(json.dumps({"model": model | {"context_length": limits[1]}}))
    with pytest.raises(tenstow.FormatError, match='"context_length" must be a whole number'):
        tenstow.Generator(tmp_path)


def test_what_finished_sequences_hold_counts_against_the_budget(generator):
    with pytest.raises(tenstow.NoFitError) as refusal:
        generator.generate_many(PROMPTS[1:2], 5, budget=1)
    scheduler = tenstow.Scheduler(generator, budget=refusal.value.needed_bytes)
    kept, refused = scheduler.add(PROMPTS[1], 5), scheduler.add(PROMPTS[1][::-1], 5)
    finish(scheduler)
    assert (kept.finish, refused.finish) == ("length", "failed")
    assert "other sequences hold" in str(refused.error)
    kept.close()
    again = scheduler.add(PROMPTS[1][::-1], 5)
    finish(scheduler)
    assert again.tokens == plainly(PROMPTS[1][::-1], 5)


def test_forks_share_their_pages_and_a_thousand_leave_nothing(generator):
    scheduler = tenstow.Scheduler(generator, max_running=8)
    base = scheduler.add(RANDOM.integers(VOCABULARY, size=1024), 0)
    finish(scheduler)
    alone, before = scheduler.state_bytes, memory()[0]
    forks = [base.fork([i], 1) for i in range(50)]
    assert scheduler.state_bytes == alone
    assert memory()[0] - before < 3 * alone
    del forks
    marks = []
    for count in 200, 800:
        for i in range(count):
            if i % 2:
                base.fork([i % VOCABULARY], 1 + i % 5)
            else:
                scheduler.add(PROMPTS[2], 1 + i % 7)
            scheduler.step()
        finish(scheduler)
        marks.append(memory())
    assert marks[1][0] - marks[0][0] < 1 << 20
    assert marks[1][1] - marks[0][1] <= 4
    assert scheduler.state_bytes == alone


def test_forks_copy_before_they_use_up_the_mappings(tmp_path):
    onnx.save(model := llama(layers=10), tmp_path / "model.onnx")
    scheduler = tenstow.Scheduler(tenstow.Generator(tmp_path, threads=1))
    base = scheduler.add(PROMPTS[1][:32], 0)
    finish(scheduler)
    alone, before = scheduler.state_bytes, memory()[1]
    forks = [base.fork([1, 2], 3) for _ in range(900)]
    assert 20_000 < memory()[1] - before < 35_000
    assert 400 * alone < scheduler.state_bytes < 600 * alone
    for fork in forks[1:-1]:
        fork.close()
    finish(scheduler)
    expected = PlainLoop(declare_head(model)).generate([*PROMPTS[1][:32], 1, 2], 3)
    assert forks[0].tokens == forks[-1].tokens == expected


@pytest.mark.filterwarnings("ignore:This process")
def test_a_child_process_does_not_disturb_shared_pages(generator):
    scheduler = tenstow.Scheduler(generator)
    base = scheduler.add(PROMPTS[1], 0)
    finish(scheduler)
    forks = [base.fork([i, i], 30) for i in range(3)]
    for _ in range(3):
        scheduler.step()
    if not (child := os.fork()):
        forks[0].close()
        base.fork([7, 8, 9], 40)
        finish(scheduler)
        os._exit(forks[1].tokens != plainly([*PROMPTS[1], 1, 1], 30))
    assert os.waitpid(child, 0)[1] == 0
    finish(scheduler)
    assert [fork.tokens for fork in forks] == [plainly([*PROMPTS[1], i, i], 30) for i in range(3)]


def test_threads_may_add_and_let_go_while_another_steps(generator):
    scheduler, added = tenstow.Scheduler(generator), []

    def client():
        for _ in range(60):
            added.append(scheduler.add(PROMPTS[2], 4))
            scheduler.add(PROMPTS[0], 2)
            other = tenstow.Scheduler(generator)
            other.add(PROMPTS[0], 0)
            other.step()

    (thread := threading.Thread(target=client)).start()
    while thread.is_alive() or scheduler.unfinished:
        scheduler.step()
    assert [sequence.tokens for sequence in added] == [plainly(PROMPTS[2], 4)] * 60


@pytest.mark.parametrize("kinds", [["first", "with_past"], ["merged"]])
def test_a_decoder_goes_on_after_its_encoder(tmp_path, kinds):
    generator = tenstow.Generator(save_pair(tmp_path, True, kinds, decoder_start_token_id=0))
    judge = UncachedLoop(np.array(PROMPTS[2]))
    tokens = generator.generate(PROMPTS[2], 4)
    expected = judge.generate([0, *tokens, 3, 4], 5)
    assert generator.generate([tokens[-1], 3, 4], 5, resume=True) == expected
    assert generator.generate([0, *tokens, 3, 4], 5, inputs={"input_ids": [PROMPTS[2]]}) == expected
    scheduler = tenstow.Scheduler(generator)
    sequence = scheduler.add(PROMPTS[2], 4)
    finish(scheduler)
    fork = sequence.fork([3, 4], 5)
    sequence.close()
    finish(scheduler)
    assert fork.tokens == expected


def test_the_example_transcribes_each_stretch_of_any_wav_file(tmp_path):
    folder = save_pair(tmp_path, False, ["first", "with_past"], decoder_start_token_id=5)
    settings = {"chunk_length": FRAMES // 100, "feature_size": MELS}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    model = {"type": "BPE", "vocab": {f"{id},": id for id in range(VOCABULARY)}, "merges": []}
    about = {"version": "1.0", "added_tokens": [], "model": model, "decoder": {"type": "Fuse"}}
    Tokenizer.from_str(json.dumps(about)).save(str(folder / "tokenizer.json"))

    def transcribe(rate, width, channels):
        time = np.arange(8 * rate) / rate
        sound = 0.5 * np.sin(2 * np.pi * 100 * time**2) * np.sin(np.pi * time / 8)
        words = np.repeat(sound * 2**31, channels).astype("<i4").view(np.uint8).reshape(-1, 4)
        with wave.open(str(tmp_path / "a.wav"), "wb") as audio:
            audio.setparams((channels, width, rate, 0, "NONE", ""))
            audio.writeframes(words[:, 4 - width :].tobytes())
        program = ROOT / "examples/transcribe.py", folder, tmp_path / "a.wav"
        env = os.environ | {"PYTHONPATH": str(BUILD / "python")}
        return run(sys.executable, *program, "--max-new-tokens", "4", env=env).splitlines()

    lines = transcribe(16_000, 2, 1)
    assert [line.count(",") for line in lines] == [4, 4]
    assert transcribe(44_100, 3, 2) == lines
