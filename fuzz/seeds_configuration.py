"""The keys that are read, in each of the three files."""

import json
from collections.abc import Iterator

WHISPER = {
    "decoder_start_token_id": 5,
    "forced_decoder_ids": [[1, None], [2, 7]],
    "lang_to_id": {"<|en|>": 8, "<|de|>": 9},
    "task_to_id": {"transcribe": 7},
    "no_timestamps_token_id": 10,
    "suppress_tokens": [1, 2],
    "begin_suppress_tokens": [3],
    "max_target_positions": 448,
}
BART = {"decoder_start_token_id": 2, "forced_bos_token_id": 0, "bad_words_ids": [[1], [2, 3]]}
GENAI = {
    "model": {"context_length": 64, "eos_token_id": [1, 2], "decoder": {"filename": "a/m.onnx"}}
}
NESTED = {
    "text_config": {"max_position_embeddings": 9},
    "is_encoder_decoder": True,
    "n_positions": 8,
}


def seeds() -> Iterator[bytes]:
    files: tuple[object, ...]
    for files in (GENAI, {}, {}), ({}, WHISPER, NESTED), ({}, BART, {}), ({}, {}, NESTED):
        yield "\0".join(map(json.dumps, files)).encode()
