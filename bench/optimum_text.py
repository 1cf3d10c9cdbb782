"""Prints optimum's text as JSON, and merges the two decoders into a folder of their own.

optimum_text.py EXPORT TOKENIZER_FOLDER MERGED_FOLDER SOURCE..., where each source is a text for T5,
or a WAV file at 16 kHz for Whisper.
"""

import json
import sys
import wave
from pathlib import Path

import torch  # noqa: F401  First, so that everything after it gets this environment's C++ library.

# isort: split
import numpy as np
from optimum.onnx import merge_decoders
from optimum.onnxruntime import ORTModelForSeq2SeqLM, ORTModelForSpeechSeq2Seq
from transformers import AutoFeatureExtractor, PreTrainedTokenizerFast

export, words, merged = map(Path, sys.argv[1:4])
tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(words / "tokenizer.json"))
listens = (export / "preprocessor_config.json").exists()
model = (ORTModelForSpeechSeq2Seq if listens else ORTModelForSeq2SeqLM).from_pretrained(export)
texts = []
for source in sys.argv[4:]:
    if listens:
        with wave.open(source) as audio:
            samples = np.frombuffer(audio.readframes(audio.getnframes()), "<i2") / 2**15
        extractor = AutoFeatureExtractor.from_pretrained(export)
        inputs = extractor(samples, sampling_rate=16_000, return_tensors="pt")
    else:
        inputs = tokenizer(source, return_tensors="pt", return_token_type_ids=False)
    ids = model.generate(**inputs, max_new_tokens=100)[0]
    texts.append(tokenizer.decode(ids, skip_special_tokens=True).strip())
if not (target := merged / "decoder_model_merged.onnx").exists():
    decoders = export / "decoder_model.onnx", export / "decoder_with_past_model.onnx"
    merge_decoders(*decoders, save_path=target, strict=False)
print(json.dumps(texts))
