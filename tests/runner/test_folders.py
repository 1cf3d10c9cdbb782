"""A model's folder in place of its file: its configuration, and an encoder with its decoder."""

import json
import re

import numpy as np
import onnx
import pytest

from support.decoders import VOCABULARY, PlainLoop, decoder
from support.exports import FRAMES, LAYERS, MELS, POSITIONS, WIDTH, UncachedLoop, save_pair

RANDOM = np.random.default_rng(0)
PROMPT = RANDOM.integers(VOCABULARY, size=9)
EXPECTED = PlainLoop(decoder(layers=1)).generate(PROMPT, 12)
FEATURES = RANDOM.normal(size=(2, 1, MELS, FRAMES)).astype(np.float32)
LAYOUTS = {"two files": ["first", "with_past"], "merged": ["merged"], "no cache": ["first"]}
CROSS_BYTES = LAYERS * 2 * FRAMES * WIDTH * 4


@pytest.fixture
def command(tmp_path):
    def make(path, count=12, **inputs):
        options = ["--max-new-tokens", count, "--threads", 1]
        for name, arrays in inputs.items():
            for i, array in enumerate(arrays):
                np.save(tmp_path / f"{name}{i}.npy", array)
                options += ["--input", f"{name}={tmp_path}/{name}{i}.npy"]
        return "generate", path, *options

    return make


@pytest.fixture
def folder(tmp_path, command):
    """The command for a decoder's folder with these JSON files."""

    def make(name="model.onnx", **files):
        path = tmp_path / "folder" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(decoder(layers=1), path)
        for file, content in files.items():
            text = content if isinstance(content, str) else json.dumps(content)
            (tmp_path / "folder" / f"{file}.json").write_text(text)
        return command(tmp_path / "folder", input_ids=[PROMPT])

    return make


def up_to(token):
    return EXPECTED[: EXPECTED.index(token) + 1]


@pytest.mark.parametrize(
    "files",
    [
        {"config": {"eos_token_id": EXPECTED[4]}, "generation_config": {"eos_token_id": None}},
        {"generation_config": {"eos_token_id": [999, EXPECTED[4]]}, "name": "onnx/model.onnx"},
        {"config": f'\ufeff{{\r\n"text_config": {{"eos_token_id": {EXPECTED[4]}.0}}}}\r\n'},
        {
            "genai_config": {"model": {"eos_token_id": EXPECTED[4], "decoder": {"filename": "a"}}},
            "name": "a",
        },
    ],
)
def test_stop_ids_come_from_the_folder(tenstow, folder, files):
    arguments = folder(**files)
    result = tenstow.json(*arguments, "--stop", 998)
    assert (result["tokens"], result["finish"]) == (up_to(EXPECTED[4]), "stop")
    assert tenstow.json(*arguments, "--ignore-eos")["tokens"] == EXPECTED


@pytest.mark.parametrize(
    ("files", "count"),
    [
        ({}, 12),
        ({"config": {"max_position_embeddings": 12}}, 4),
        ({"config": {"n_positions": 9}}, 1),
        ({"config": {"n_positions": 9, "is_encoder_decoder": True}}, 12),
        ({"genai_config": {"model": {"context_length": 13}}, "config": {"n_positions": 9}}, 5),
    ],
)
def test_so_does_the_context_length(tenstow, folder, files, count):
    result = tenstow.json(*folder(**files))
    assert result["tokens"] == EXPECTED[:count]
    assert result["finish"] == ("length" if count == 12 else "context")


def test_a_file_is_used_without_what_lies_beside_it(tenstow, folder):
    name, path, *options = folder(config={"eos_token_id": EXPECTED[0], "n_positions": 3})
    assert tenstow.json(name, path / "model.onnx", *options)["tokens"] == EXPECTED


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"name": "other.onnx"}, "the folder has no model.onnx"),
        ({"config": '{"a": 1,}'}, "config.json: line 1, column 9"),
        ({"config": ""}, "config.json: the file is empty"),
        ({"config": "version https://git-lfs.github.com/spec/v1"}, "a Git LFS pointer"),
        ({"config": []}, "config.json: it is not a JSON object"),
        ({"config": {"eos_token_id": "2"}}, '"eos_token_id" must be made of token ids'),
        ({"generation_config": {"suppress_tokens": [-1]}}, 'generation_config.json: "suppress'),
        ({"config": {"n_positions": 0}}, '"n_positions" must be a whole number above 0'),
        ({"config": {"decoder_start_token_id": 1, "forced_decoder_ids": [[2, 3]]}}, "counts up"),
        ({"genai_config": {"model": {"decoder": {"filename": "../m"}}}}, "within the folder"),
        ({"genai_config": {"model": {"decoder": {"filename": "m"}}}}, '"m", which is not there'),
    ],
)
def test_a_bad_folder_is_refused_with_the_cause(tenstow, folder, files, words):
    assert words in tenstow.refuses(*folder(**files))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_encoder_of_ids_takes_the_prompt(tenstow, command, tmp_path, layout):
    path = save_pair(tmp_path / "t5", True, LAYOUTS[layout], decoder_start_token_id=0)
    prompts = [PROMPT, PROMPT[:4]]
    expected = [UncachedLoop(prompt).generate([0], POSITIONS) for prompt in prompts]
    result = tenstow.json(*command(path, 60, input_ids=prompts))
    assert result["sequences"] == [{"tokens": ids, "finish": "context"} for ids in expected]
    assert expected[0] != expected[1]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_audio_starts_with_the_language_that_the_model_finds(tenstow, command, tmp_path, layout):
    judge, languages = UncachedLoop(FEATURES[0]), list(range(20, 60))
    language = languages[judge.logits([5])[languages].argmax()]
    start = [5, language, 7, 8]
    barred_at_start = judge.generate(start, 1)
    barred = judge.generate(start, 3, (), barred_at_start)[2:]
    path = save_pair(
        *(tmp_path / "whisper", False, LAYOUTS[layout]),
        decoder_start_token_id=5,
        forced_decoder_ids=[[1, None], [2, 7]] if layout == "merged" else None,
        task_to_id={"translate": 6, "transcribe": 7},
        lang_to_id={f"<|{id}|>": id for id in languages},
        no_timestamps_token_id=8,
        suppress_tokens=barred,
        begin_suppress_tokens=barred_at_start,
    )
    result = tenstow.json(*command(path, input_features=FEATURES[:1]))
    assert result["tokens"] == judge.generate(start, 12, barred, barred_at_start)
    result = tenstow.json(*command(path, input_features=FEATURES, input_ids=[[5, 21, 6]]))
    assert [sequence["tokens"] for sequence in result["sequences"]] == [
        UncachedLoop(features).generate([5, 21, 6], 12, barred, barred_at_start)
        for features in FEATURES
    ]


@pytest.mark.parametrize("layout", ["two files", "merged"])
def test_the_encoders_cache_is_held_once(tenstow, command, tmp_path, layout):
    path = save_pair(tmp_path / "whisper", False, LAYOUTS[layout], decoder_start_token_id=5)
    arguments = command(path, input_features=FEATURES[:1])
    result = tenstow.json(*arguments)
    assert CROSS_BYTES < result["state_bytes"] + result["arena_bytes"] < 1.8 * CROSS_BYTES
    needed = tenstow.json(*arguments, "--budget", "1GiB")["needed_bytes"]
    assert CROSS_BYTES < needed < 1.8 * CROSS_BYTES
    assert "the encoder needs" in tenstow(*arguments, "--budget", 1000, status=1).stderr
    tenstow(*arguments, "--budget", CROSS_BYTES, status=1)
    assert tenstow.json(*arguments, "--budget", needed)["tokens"] == result["tokens"]
    three = command(path, input_features=[FEATURES[0]] * 3)
    many = tenstow.json(*three, "--max-running", 3, "--budget", needed + CROSS_BYTES // 4)
    assert [sequence["tokens"] for sequence in many["sequences"]] == [result["tokens"]] * 3
    assert many["state_bytes"] < 2 * CROSS_BYTES


def test_a_folder_is_prepared_for_generation(tenstow, command, tmp_path, cache):
    path = save_pair(tmp_path / "t5", True, LAYOUTS["two files"], decoder_start_token_id=0)
    entries = tenstow.json("prepare", path)["entries"]
    held = sorted(cache.iterdir())
    assert tenstow.json(*command(path, input_ids=[PROMPT]))["weights"]["entry"] == entries[0]
    assert (len(entries), sorted(cache.iterdir())) == (2, held)  # The encoder is too small.


def test_a_refused_weight_budget_says_that_it_is_shared(tenstow, command, tmp_path, cache):
    path = save_pair(tmp_path / "t5", True, LAYOUTS["two files"], decoder_start_token_id=0)
    arguments = *command(path, input_ids=[PROMPT]), "--weight-budget"
    message = tenstow(*arguments, 3000, status=1).stderr
    each, count = re.search(r"would do is (\d+) bytes.* at least (\d) times", message).groups()
    tenstow(*arguments, int(each) * int(count) - 1, status=1)
    tenstow(*arguments, int(each) * int(count))


def test_half_a_model_says_what_to_use(tenstow, command, tmp_path):
    path = save_pair(tmp_path / "whisper", False, ["first", "with_past", "merged"])
    for file, words in [
        ("decoder_with_past_model.onnx", "give the model's folder, or use decoder_model_merged"),
        ("decoder_model_merged.onnx", "a folder that has encoder_model.onnx too"),
        ("", 'the encoder\'s input "input_features" is not given'),
    ]:
        assert words in tenstow.refuses(*command(path / file, input_ids=[[5]]))
    assert "no decoder_start_token_id" in tenstow.refuses(*command(path, input_features=FEATURES))
    assert 'its inputs are "input_features"' in tenstow.refuses(*command(path, audio=FEATURES))
    assert "given 3 times, for 2" in tenstow.refuses(
        *command(path, input_features=FEATURES, input_ids=[[5]] * 3)
    )
