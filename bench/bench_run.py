"""The C runner beside plain ONNX Runtime: slicing, changing shapes and the cost of a call.

Each contender is a process of its own, and they take turns, so that a busy moment slows them all.
"tuned" has the memory pattern off. Sizes are resident memory; bench_memory.py has private memory.
Usage: bench_run.py [--threads N] [--rounds N] [PART]...
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

import models
from contender import MIB, Contender
from support.runners import save_model, seeded
from workloads import Inputs, images, sentences

Field = dict[str, Contender]


def race(
    model: Path, threads: int, entries: list[str], rounds: Iterable[Inputs | None], count: int = 1
) -> Field:
    """An entry is an engine and its options. A round of None repeats the inputs before."""
    field: Field = {}
    for inputs in rounds:
        for entry in entries:
            engine, *options = entry.split()
            if entry not in field:
                field[entry] = Contender(engine, model, threads, *options)
            field[entry].run(inputs, count)
            time.sleep(0.05 * (threads != 1))  # Its idle threads spin for a while.
    for contender in field.values():
        contender.close()
    return field


def report(title: str, field: Field, columns: dict[str, Callable[[Any], float]]) -> None:
    """The first two contenders are the defaults and tuned. Ratios are of the last column."""
    default, tuned, *_ = field.values()
    size = list(columns.values())[-1]
    print(f"\n{title}")
    heads = [
        *columns,
        "of default",
        "of tuned",
        "first, ms",
        "later, ms",
        "of default",
        "unplanned",
    ]
    print(f"{'':22}" + "".join(f"{head:>12}" for head in heads) + "  bits")
    for entry, contender in field.items():
        runs, last = contender.runs, contender.runs[-1]
        pairs = list(zip(runs, default.runs, strict=True))
        cells = [f"{measure(last) / MIB:.1f}" for measure in columns.values()]
        cells += [f"{size(last) / size(peer.runs[-1]):.3f}" for peer in (default, tuned)]
        cells += [f"{runs[0].seconds * 1e3:.0f}"]
        cells += [f"{statistics.median(run.seconds for run in runs[1:]) * 1e3:.0f}"]
        cells += [f"{statistics.median(a.seconds / b.seconds for a, b in pairs[1:]):.3f}"]
        cells += [str(sum(run.unplanned for run in runs[1:])) if last.arena else ""]
        same = "identical" if all(a.hash == b.hash for a, b in pairs) else "DIFFERENT"
        label = entry.replace(" trim", "")
        print(f"{label:22}" + "".join(f"{cell:>12}" for cell in cells) + f"  {same}", flush=True)


# A mapped weight becomes resident when a run first reads it. It is still part of the loaded model,
# so it has its own column.
ABOVE_LOADED = {
    "process": lambda run: max(run.peak, run.load_peak),
    "loaded": lambda run: run.loaded,
    "paged in": lambda run: run.paged_in,
    "above those": lambda run: run.peak - run.loaded - run.paged_in,
}
TRIMMED = ["default trim", "tuned trim", "tenstow trim"]
SPLIT = ["default", "tuned", "tenstow split=batch"]


def split(threads: int, repeats: list[None]) -> None:
    columns = {"loading": lambda run: run.load_peak, "once loaded": lambda run: run.peak}
    field = race(models.minilm(), threads, SPLIT, [sentences(32, 256), *repeats[::2]])
    process = {"process": ABOVE_LOADED["process"]}
    report("MiniLM-L6 at 32 x 256: peak MiB of the process", field, columns | process)
    field = race(models.resnet50(), threads, SPLIT, [images(16), *repeats[::2]])
    report("ResNet-50 at batch 16: peak MiB of the process", field, columns)
    print("loading, s:", ", ".join(f"{e} {c.runs[0].load_seconds:.2f}" for e, c in field.items()))


def shapes(threads: int, repeats: list[None]) -> None:
    random = np.random.default_rng(0)
    sizes = zip(random.integers(1, 9, 20), random.integers(1, 257, 20), strict=True)
    rounds = (sentences(batch, tokens, seed) for seed, (batch, tokens) in enumerate(sizes))
    field = race(models.minilm(), threads, TRIMMED, rounds)
    report("MiniLM-L6 at 20 random shapes up to 8 x 256: peak MiB", field, ABOVE_LOADED)


def tiny(threads: int, repeats: list[None]) -> None:
    text = (
        "m (float[n, 16] x) => (float[n, 16] y) { a = MatMul(x, w) b = Tanh(a) y = MatMul(b, w) }"
    )
    with tempfile.TemporaryDirectory() as folder:
        model = save_model(Path(folder) / "tiny.onnx", text, w=seeded(16, 16))
        rounds = [{"x": seeded(1, 16)}, *repeats * 4]
        field = race(model, 1, ["default", "tuned", "tenstow"], rounds, count=20_000)
    best = {entry: min(run.seconds for run in c.runs) * 1e9 for entry, c in field.items()}
    print("\nThree tiny operators, ns a run:", ", ".join(f"{e} {t:.0f}" for e, t in best.items()))


def main() -> None:
    parts = {part.__name__: part for part in (split, shapes, tiny)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9, help="timed runs after the first")
    parser.add_argument("parts", nargs="*", metavar="|".join(parts), default=list(parts))
    arguments = parser.parse_args()
    print(f"ONNX Runtime with --threads {arguments.threads}")
    for name in arguments.parts:
        parts[name](arguments.threads, [None] * arguments.rounds)


if __name__ == "__main__":
    main()
