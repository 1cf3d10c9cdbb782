"""A workload is a model with seeded inputs of a stated size."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

import models
from support.paths import ROOT
from support.runners import seeded

Inputs = dict[str, NDArray[np.generic]]


def sentences(batch: int, tokens: int, seed: int = 0) -> Inputs:
    """Ids from all over the vocabulary, which is the worst case for a mapped embedding table."""
    ids = np.random.default_rng(seed).integers(1000, 30000, (batch, tokens))
    return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


def images(batch: int, side: int = 224, name: str = "images") -> Inputs:
    return {name: seeded(batch, 3, side, side)}


def picture(side: int) -> Inputs:
    return images(1, side, "pixel_values")


def spectrogram(batch: int = 1) -> Inputs:
    """Whisper takes 30 seconds and no other length."""
    return {"input_features": seeded(batch, 80, 3000)}


def waveform(seconds: int) -> Inputs:
    return {"input_values": seeded(1, seconds * 16_000)}


def phonemes(count: int) -> Inputs:
    """Both of Piper's noise scales are zero, which makes it deterministic."""
    return {
        "input": np.random.default_rng(0).integers(1, 100, (1, count)),
        "input_lengths": np.array([count]),
        "scales": np.array([0, 1, 0], np.float32),
    }


def prompt(tokens: int) -> Inputs:
    """English text as SmolLM2's ids."""
    file = models.download(models.SMOLLM2, "tokenizer.json")
    ids = Tokenizer.from_file(str(file)).compile().encode((ROOT / "LICENSE").read_text()).ids
    return {"input_ids": np.resize(np.array(ids, np.int64), tokens)}


@dataclass(frozen=True)
class Workload:
    title: str
    model: Callable[[], Path]
    inputs: Callable[[], Inputs]


# The geometric means are over these.
HEADLINE = {
    "bert": Workload("bert-base, 1 x 512", models.bert, partial(sentences, 1, 512)),
    "vit": Workload("ViT-base, 224 x 224", models.vit, partial(picture, 224)),
    "whisper": Workload("whisper-base's encoder", models.whisper_encoder, spectrogram),
    "dinov2": Workload("DINOv2-small, 518 x 518", models.dinov2, partial(picture, 518)),
    "detr": Workload("DETR, 800 x 800", models.detr, partial(picture, 800)),
    "wav2vec2": Workload("wav2vec2-base, 20 s", models.wav2vec2, partial(waveform, 20)),
    "piper": Workload("Piper, 300 ids", models.piper, partial(phonemes, 300)),
    "minilm": Workload("MiniLM-L6, 32 x 256", models.minilm, partial(sentences, 32, 256)),
    "resnet50": Workload("ResNet-50, batch 16", models.resnet50, partial(images, 16)),
}
SMALL = {
    "bert-128": Workload("bert-base, 1 x 128", models.bert, partial(sentences, 1, 128)),
    "minilm-int8": Workload(
        "MiniLM-L6 in int8, 8 x 256", models.minilm_int8, partial(sentences, 8, 256)
    ),
}
DECODERS = {
    "smollm2": Workload(
        "SmolLM2-135M in float32", partial(models.smollm2, "fp32"), partial(prompt, 1024)
    ),
    "smollm2-int4": Workload(
        "SmolLM2-135M in 4 bits", partial(models.smollm2, "int4"), partial(prompt, 1024)
    ),
}
WORKLOADS = HEADLINE | SMALL | DECODERS
