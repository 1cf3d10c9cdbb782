"""The Python package beside onnxruntime and omnimalloc, and beside the command.

Usage: bench_python.py [small] [plan] [start] [commands]
"""

import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import omnimalloc

import models
from support import lifetimes
from support.decoders import PlainLoop, decoder, session, voice_detector
from support.encoder import encoder_inputs, save_encoder
from support.paths import BUILD, CORPUS
from support.runners import save_model, seeded
from support.tflite_models import vision_model
from workloads import Inputs, sentences

os.environ["PYTHONPATH"] = str(BUILD / "python")
sys.path.insert(0, os.environ["PYTHONPATH"])
import tenstow

Call = Callable[[], object]


def fastest(*calls: Call, number: int = 1, rounds: int = 5) -> list[float]:
    """Seconds a call. They take turns, so that a busy moment slows them all."""
    times = [[timeit.timeit(call, number=number) for call in calls] for _ in range(rounds)]
    return [min(column) / number for column in zip(*times, strict=True)]


def quietly(*command: object) -> Call:
    return partial(subprocess.run, list(map(str, command)), stdout=subprocess.DEVNULL, check=True)


def small(folder: Path) -> None:
    three = (
        "m (float[n, 16] x) => (float[n, 16] y) { a = MatMul(x, w) b = Tanh(a) y = MatMul(b, w) }"
    )
    tiny = save_model(folder / "tiny.onnx", three, w=seeded(16, 16))
    (folder / "voice.onnx").write_bytes(voice_detector().SerializeToString())
    voice = {"input": seeded(1, 64), "state": seeded(2, 1, 32)}
    cases = [
        ("three operators", tiny, {"x": seeded(1, 16)}, 2000),
        ("an LSTM step", folder / "voice.onnx", voice, 500),
        ("2-layer encoder, 1 x 16", save_encoder(folder / "e.onnx"), encoder_inputs(1, 16), 100),
        ("MiniLM-L6, 1 x 16", models.minilm(), sentences(1, 16), 5),
    ]
    print(f"\n{'A run on one thread, µs':30}{'onnxruntime':>12}{'tenstow':>12}{'ratio':>8}")

    def run_each(engine: Any, feeds: Sequence[Inputs]) -> None:
        for feed in feeds:
            engine.run(None, feed)

    for name, path, feed, count in cases:
        engines = session(path, tuned=False), tenstow.Runner(path, threads=1)
        fresh = [{key: array.copy() for key, array in feed.items()} for _ in range(count)]
        for label, feeds in (name, [feed] * count), ("  new arrays each run", fresh):
            theirs, ours = fastest(*(partial(run_each, e, feeds) for e in engines), rounds=25)
            cells = f"{theirs / count * 1e6:12.2f}{ours / count * 1e6:12.2f}{ours / theirs:8.2f}"
            print(f"{label:30}{cells}")


def plan(folder: Path) -> None:
    seed = 31415  # Tuning used seeds below 100.
    problems = {
        f"scattered, up to {n} steps": lifetimes.scattered(10_000, seed, n) for n in (20, 100, 500)
    }
    problems["training loop"] = lifetimes.training_loop(10_000, seed)
    for path in CORPUS.glob("lifetimes/large/bert_large*"):
        problems["bert_large (10,744)"] = lifetimes.read(path)
    print("\n10,000 buffers, both defaults: wall ms and % above the bound")
    print("OmniMalloc uses every core, and making its Allocation objects is not timed.")
    print(f"{'':30}{'omnimalloc':>18}{'tenstow':>18}{'faster':>9}")
    for name, rows in problems.items():
        allocations = tuple(
            omnimalloc.Allocation(index, size, lower, upper)
            for index, (lower, upper, size) in enumerate(rows.tolist())
        )
        calls = partial(omnimalloc.allocate, allocations), partial(tenstow.plan, *rows.T)
        theirs, ours = fastest(*calls, rounds=2)
        peak, own = max(item.offset + item.size for item in calls[0]()), calls[1]()
        cells = [
            f"{seconds * 1e3:10.1f}{(arena / own.lower_bound_bytes - 1) * 100:8.3f}"
            for seconds, arena in ((theirs, peak), (ours, own.arena_bytes))
        ]
        print(f"{name:30}{''.join(cells)}{theirs / ours:8.1f}x", flush=True)


def start(folder: Path) -> None:
    calls = {
        name: quietly(sys.executable, "-c", name)
        for name in ("pass", "import numpy", "import tenstow", "import onnxruntime")
    }
    launch = "import _tenstow_launcher as launcher; launcher.main()"
    calls["the wheel's tenstow --version"] = quietly(sys.executable, "-c", launch, "--version")
    print("\nA new interpreter, ms")
    for name, seconds in zip(calls, fastest(*calls.values(), rounds=9), strict=True):
        print(f"{name:30}{seconds * 1e3:8.1f}")


def commands(folder: Path) -> None:
    command, net, path = BUILD / "bin" / "tenstow", folder / "in.tflite", folder / "decoder.onnx"
    net.write_bytes(vision_model("resnet"))
    theirs, ours = fastest(
        quietly(command, "fit", net, "-o", folder / "out.tflite"),
        lambda: tenstow.fit(net).save(folder / "out.tflite"),
        rounds=2,
    )
    print(f"\nfit of a small ResNet, ms: the command {theirs * 1e3:.0f}, Python {ours * 1e3:.0f}")

    path.write_bytes(decoder().SerializeToString())
    prompt, count = list(range(16)), 256
    generator, loop = tenstow.Generator(path, threads=1), PlainLoop(path)

    def plain() -> list[int]:
        loop.truncate(0)
        return loop.generate(prompt, count)

    assert plain() == generator.generate(prompt, count)
    theirs, ours = fastest(plain, partial(generator.generate, np.array(prompt), count))
    print(
        f"a 3-layer decoder, µs a token: a loop over onnxruntime {theirs / count * 1e6:.0f}, "
        f"Generator {ours / count * 1e6:.0f}"
    )


def main() -> None:
    parts = {part.__name__: part for part in (small, plan, start, commands)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
