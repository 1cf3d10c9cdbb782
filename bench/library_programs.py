"""Programs that use libraries built on onnxruntime, and know nothing of tenstow.

Usage: library_programs.py NAME [MODEL]. Once its imports are done it prints a line. Then for each
line that it reads it does its job, and prints a digest of the result and the seconds that it took.
The first job includes loading.
"""

import hashlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

# A program yields None after its imports, and then its job.
Program = Iterator[Callable[[], Any] | None]
WORDS = "the harbour was quiet when a small boat came in from the open sea before first light"


def sentence(seed: int, words: int) -> str:
    return " ".join(np.random.default_rng(seed).choice(WORDS.split(), words)).capitalize() + "."


def sound(seconds: int) -> np.ndarray:
    """A voice-like buzz that comes and goes, at 16 kHz."""
    t = np.arange(seconds * 16000) / 16000
    phase = 2 * np.pi * np.cumsum(140 + 30 * np.sin(3 * t)) / 16000
    buzz = sum(np.sin(k * phase) / k * (1 + np.sin(k * t)) for k in range(1, 20))
    return (0.1 * buzz * (np.sin(2 * t) > -0.3)).astype(np.float32)


def rapidocr(_: str) -> Program:
    from PIL import Image, ImageDraw
    from rapidocr import RapidOCR

    page = Image.new("RGB", (1240, 1754), "white")  # A4 at 150 dots an inch.
    for line in range(30):
        ImageDraw.Draw(page).text((90, 90 + 52 * line), sentence(line, 12), "black", font_size=28)
    yield None
    reader = RapidOCR()

    def read() -> Any:
        found = reader(np.asarray(page))
        assert len(found.txts) >= 30
        return found.txts, found.scores, found.boxes.tolist()

    yield read


def fastembed(model: str) -> Program:
    from fastembed import TextEmbedding

    yield None
    embedder = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path=model)
    yield lambda: [row.tolist() for row in embedder.embed([sentence(n, 100) for n in range(64)])]


def piper(model: str) -> Program:
    from piper import PiperVoice, SynthesisConfig

    yield None
    voice, calm = PiperVoice.load(model), SynthesisConfig(noise_scale=0, noise_w_scale=0)
    yield lambda: [part.audio_int16_bytes for part in voice.synthesize(sentence(0, 40), calm)]


def magika(_: str) -> Program:
    from magika import Magika

    files = sorted(Path(os.__file__).parent.glob("*.py"))[:100]
    yield None
    detector = Magika()
    yield lambda: [(found.output.label, found.score) for found in detector.identify_paths(files)]


def silero_vad(_: str) -> Program:
    import onnxruntime  # noqa: F401 (The library imports it only as it loads.)
    import torch
    from silero_vad import load_silero_vad

    audio = torch.from_numpy(sound(60))
    yield None
    model = load_silero_vad(onnx=True)
    yield lambda: model.audio_forward(audio, 16000).tolist()


def faster_whisper_vad(_: str) -> Program:
    import onnxruntime  # noqa: F401 (The library imports it only as it loads.)
    from faster_whisper.vad import get_vad_model

    audio = sound(320)
    yield None
    model = get_vad_model()
    yield lambda: model(audio).tolist()


def optimum(model: str, kind: str, **inputs: Any) -> Program:
    import optimum.onnxruntime

    loader = getattr(optimum.onnxruntime, kind)
    yield None
    loaded = loader.from_pretrained(model)
    yield lambda: loaded.generate(**inputs, min_new_tokens=24, max_new_tokens=24).tolist()


def ids(count: int) -> dict[str, Any]:
    import torch

    row = torch.from_numpy(np.random.default_rng(0).integers(10, 30000, (1, count)))
    return {"input_ids": row, "attention_mask": torch.ones_like(row)}


def optimum_whisper(model: str) -> Program:
    import torch
    from transformers import WhisperFeatureExtractor

    features = WhisperFeatureExtractor.from_pretrained(model)(sound(20), sampling_rate=16000)
    heard = torch.from_numpy(np.array(features.input_features))
    return optimum(model, "ORTModelForSpeechSeq2Seq", input_features=heard, language="en")


def optimum_t5(model: str) -> Program:
    return optimum(model, "ORTModelForSeq2SeqLM", **ids(256))


def optimum_smollm2(model: str) -> Program:
    return optimum(model, "ORTModelForCausalLM", **ids(256))


def classifier(rows: np.ndarray, labels: np.ndarray, *steps: Any, zipmap: bool) -> Program:
    import onnxruntime
    from skl2onnx import to_onnx
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    fitted = make_pipeline(*steps, LogisticRegression()).fit(rows, labels)
    model = to_onnx(fitted, rows[:1], options={LogisticRegression: {"zipmap": zipmap}})
    assert zipmap == ("ZipMap" in [node.op_type for node in model.graph.node])
    yield None
    session = onnxruntime.InferenceSession(model.SerializeToString())
    yield lambda: list(session.run(None, {"X": rows})[1])


def scikit_learn(_: str) -> Program:
    rows = np.random.default_rng(0).normal(size=(20000, 8)).astype(np.float32)
    return classifier(rows, rows[:, :3].argmax(1), zipmap=True)


def scikit_learn_strings(_: str) -> Program:
    from sklearn.preprocessing import OneHotEncoder

    rows = np.random.default_rng(0).choice(WORDS.split(), (5000, 3))
    return classifier(rows, np.char.str_len(rows[:, 0]) % 3, OneHotEncoder(), zipmap=False)


def main(name: str, model: str = "") -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Some libraries print.
    program = globals()[name](model)
    next(program)
    print("ready", file=answers)
    job = None
    for _ in sys.stdin:
        start = time.perf_counter()
        job = job or next(program)
        result = job()
        seconds = time.perf_counter() - start
        print(hashlib.sha256(repr(result).encode()).hexdigest(), seconds, file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
