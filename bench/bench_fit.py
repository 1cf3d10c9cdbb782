"""The smallest arena that the real TFLite Micro interpreter accepts, stock and fitted."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from support import micro
from support.paths import BUILD, CORPUS
from support.tflite_models import VISION, vision_model


def slowdown(original: bytes, fitted: bytes) -> float:
    """The ratio of the fastest invokes, taken in turn."""
    interpreters = [micro.load(original), micro.load(fitted)]
    times: list[list[float]] = [[], []]
    while len(times[0]) < 2 or sum(times[0]) < 0.3:
        for interpreter, taken in zip(interpreters, times, strict=True):
            start = time.process_time()
            interpreter.Invoke()
            taken.append(time.process_time() - start)
    return min(times[1]) / min(times[0])


def fit(original: bytes, folder: Path, *options: str) -> tuple[dict[str, Any], bytes, float]:
    source, target = folder / "in.tflite", folder / "out.tflite"
    source.write_bytes(original)
    command = [str(BUILD / "bin" / "tenstow"), "fit", str(source), "-o", str(target), "--json"]
    start = os.times().children_user
    done = subprocess.run([*command, *options], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout), target.read_bytes(), os.times().children_user - start


def measure(name: str, original: bytes, folder: Path) -> tuple[float, float, float]:
    result, fitted, seconds = fit(original, folder)
    stock = micro.smallest_arena(original, result["arena_bytes_before"])
    ours = micro.smallest_arena(fitted, result["arena_bytes"])
    pairs = [(micro.run(original, 2), micro.run(fitted, 2, ours))]
    if not all(micro.same_bits(*pair) for pair in pairs + micro.stage_results(original, fitted)):
        sys.exit(f"{name}: the fitted model gives other results")
    least = ours
    if result["quantized_io_arena_bytes"]:
        other, with_integers, _ = fit(original, folder, "--quantized-io")
        least = micro.smallest_arena(with_integers, other["arena_bytes"])
    slower = 1.0 if fitted == original else slowdown(original, fitted)
    print(
        f"| {name} | {stock:,} | {ours:,} | {stock / ours:.2f}x | {stock / least:.2f}x"
        f" | {result['operators_before']} / {result['operators']}"
        f" | {result['extra_macs_percent']:.1f}% | {100 * (slower - 1):+.0f}%"
        f" | {(len(fitted) - len(original)) / 1024:.0f} KiB | {seconds:.1f} s |",
        flush=True,
    )
    return stock / ours, stock / least, slower


def table(title: str, models: dict[str, bytes]) -> None:
    print(f"\n{title}\n")
    print(
        "| Model | Stock | Fitted | Less | With --quantized-io | Operators | MACs | Run time"
        " | File grows | Fit takes |"
    )
    print("|---|" + "--:|" * 9)
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(name, data, Path(folder)) for name, data in models.items()]
    less, least, slower = map(statistics.geometric_mean, zip(*rows, strict=True))
    print(
        f"| geometric mean | | | {less:.2f}x | {least:.2f}x | | | {100 * (slower - 1):+.0f}% | | |"
    )


def main() -> None:
    print(
        "Smallest arena in bytes, by bisection; x86-64, reference kernels, results bit-identical."
    )
    if CORPUS.is_dir():
        corpus = {path.stem: path.read_bytes() for path in sorted(CORPUS.glob("tflite/*.tflite"))}
        table("Vision models of the corpus", {name: corpus[name] for name in micro.HEADLINE})
        rest = corpus.keys() - {*micro.HEADLINE, *micro.NOT_RUN, "person_detect_vela"}
        cases = sorted(CORPUS.glob("tflite-cases/conv1d_*.tflite"))
        table("1-D convolutions", {path.stem: path.read_bytes() for path in cases})
        table("The rest that TFLM runs", {name: corpus[name] for name in sorted(rest)})
    table("Generated int8 vision models", {name: vision_model(name) for name in VISION})


if __name__ == "__main__":
    main()
