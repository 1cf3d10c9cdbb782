"""Transcribe speech with Whisper.

Usage: transcribe.py FOLDER AUDIO.wav, where the folder is optimum's export of the model, with its
tokenizer.json: docs/generation.md shows how to make one. Needs tokenizers 1.
"""

import argparse
import json
import wave
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

import tenstow

Samples = NDArray[np.float64]
RATE, WINDOW, HOP = 16_000, 400, 160


def read_audio(path: Path) -> Samples:
    """One channel at Whisper's rate, from whole-number samples of any width and rate."""
    with wave.open(str(path)) as audio:
        width, channels, rate = audio.getsampwidth(), audio.getnchannels(), audio.getframerate()
        data = np.frombuffer(audio.readframes(audio.getnframes()), np.uint8)
    data = data[: len(data) - len(data) % (width * channels)].reshape(-1, width)
    words = np.pad(data ^ (128 if width == 1 else 0), [(0, 0), (4 - width, 0)]).view("<i4")
    samples: Samples = words.reshape(-1, channels).mean(axis=1) / 2**31
    count = len(samples) * RATE // rate
    if rate == RATE or not count:
        return samples[:count]
    return np.fft.irfft(np.fft.rfft(samples), count) * count / len(samples)


def mel_filters(count: int) -> Samples:
    """Triangles of equal area on Slaney's scale, linear up to 1 kHz and then logarithmic."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, count + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
    bins = np.fft.rfftfreq(WINDOW, 1 / RATE)
    corners = (edges[i : i + 3] for i in range(count))
    return np.array([np.interp(bins, at, [0, 2 / (at[2] - at[0]), 0]) for at in corners])


def features_of(samples: Samples, bands: int, length: int) -> NDArray[np.float32]:
    """The log-mel spectrogram of up to `length` samples."""
    padded = np.pad(np.pad(samples, (0, length - len(samples))), WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[::HOP][:-1]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(mel_filters(bands) @ power.T, 1e-10))
    return np.asarray((np.maximum(levels, levels.max() - 8) + 4) / 4, np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("audio", type=Path)
    parser.add_argument("--max-new-tokens", type=int, default=224, help="for each 30 seconds")
    arguments = parser.parse_args()
    try:
        samples = read_audio(arguments.audio)
    except (OSError, EOFError, wave.Error) as cause:
        parser.error(f"{arguments.audio} is not a WAV file of whole-number samples: {cause}")
    settings = json.loads((arguments.folder / "preprocessor_config.json").read_bytes())
    tokenizer = Tokenizer.from_file(str(arguments.folder / "tokenizer.json")).compile()
    whisper = tenstow.Generator(arguments.folder)
    length = settings["chunk_length"] * RATE
    for start in range(0, len(samples), length):
        features = features_of(samples[start : start + length], settings["feature_size"], length)
        ids = whisper.generate(features, arguments.max_new_tokens)
        print(tokenizer.decode(ids, skip_special_tokens=True).strip(), flush=True)


if __name__ == "__main__":
    main()
