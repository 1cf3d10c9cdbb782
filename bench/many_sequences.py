"""The parts of bench_generate.py that have many sequences, with onnxruntime-genai as the peer."""

import json
import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import models
from process_memory import PeakWatch
from support.newer_runtime import newer_runtime
from support.paths import BUILD, CACHE, ROOT

Ids = list[list[int]]
Reply = dict[str, Any]
ROUNDS = int(os.environ.get("TENSTOW_BENCH_ROUNDS", "3"))
MIB = 1 << 20
WARM_UP = [[5, 6, 7], [5, 6, 8]]
RANDOM = np.random.default_rng(0)


def ids(count: int, vocabulary: int = 40_000) -> list[int]:
    return list(map(int, RANDOM.integers(100, vocabulary, size=count)))


class Engine:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def __call__(self, mode: str, prompts: Ids, count: int) -> Reply:
        assert self.process.stdout
        request = {"mode": mode, "prompts": prompts, "count": count}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return dict(json.loads(self.process.stdout.readline()))

    def private_bytes(self) -> int:
        """With a page that it maps several times counted once, as a container's limit counts."""
        rollup = Path(f"/proc/{self.process.pid}/smaps_rollup").read_text()
        return 1024 * sum(map(int, re.findall(r"Pss_(?:Anon|Shmem):\s+(\d+)", rollup)))

    def peaks(self, mode: str, prompts: Ids, count: int) -> tuple[Reply, list[float]]:
        """In MiB, of the whole process: that, RssAnon + RssShmem, and the resident memory."""
        samples, done = [0], threading.Event()

        def sample() -> None:
            while not done.wait(0.05):
                samples.append(self.private_bytes())

        (sampler := threading.Thread(target=sample)).start()
        with PeakWatch(self.process.pid) as watch:
            reply = self(mode, prompts, count)
        done.set()
        sampler.join()
        watch.peak()
        return reply, [size / MIB for size in (max(samples), *watch.highest)]


@contextmanager
def engine(
    name: str, folder: Path, threads: int = 1, library: Path | None = None
) -> Iterator[Engine]:
    python = sys.executable if name == "tenstow" else models.export_python("genai")
    variables = {"ORT_DISABLE_TELEMETRY": "1", "PYTHONPATH": str(BUILD / "python")}
    variables |= {"TENSTOW_ONNXRUNTIME": str(library)} if library else {}
    command = [python, ROOT / "bench/generating_process.py", name, folder, str(threads)]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | variables,
    ) as process:
        yield Engine(process)


def race(
    folder: Path, entrants: list[tuple[str, str]], prompts: Ids, count: int
) -> dict[tuple[str, str], Reply]:
    """The engines take turns for some rounds. Each reply has the median of its times."""
    replies: dict[tuple[str, str], list[Reply]] = {entrant: [] for entrant in entrants}
    with ExitStack() as stack:
        engines = {name: stack.enter_context(engine(name, folder)) for name in dict(entrants)}
        for name, mode in entrants:
            engines[name](mode, WARM_UP, 2)
        for name, mode in entrants * ROUNDS:
            replies[name, mode].append(engines[name](mode, prompts, count))
    times = "first_seconds", "later_seconds"
    return {
        entrant: each[-1] | {key: median(reply[key] for reply in each) for key in times}
        for entrant, each in replies.items()
    }


ALONE, TOGETHER = ("tenstow", "one_by_one"), ("tenstow", "together")
ENTRANTS = [ALONE, TOGETHER, ("genai", "in_turns"), ("genai", "together")]
WITH_PREFIX = [*ENTRANTS, ("genai", "rewinding")]


def same_as(reply: Reply, expected: Reply) -> int:
    return sum(a == b for a, b in zip(reply["tokens"], expected["tokens"], strict=True))


def agree(ours: Reply, theirs: Reply, model: Path) -> int:
    """Up to a stop id, which the peer can be kept going only by barring."""
    stops = np.ravel(json.loads((model / "genai_config.json").read_text())["model"]["eos_token_id"])
    ends = [np.isin([*ids, stops[0]], stops).argmax() for ids in ours["tokens"]]
    rows = zip(ours["tokens"], theirs["tokens"], ends, strict=True)
    return sum(a[:end] == b[:end] for a, b, end in rows)


def batches(variant: str) -> None:
    prompts, count = [ids(length) for length in range(8, 72, 8)], 24
    replies = race(models.smollm2(variant).parent, ENTRANTS, prompts, count)
    print(f"\nSmolLM2-135M in {variant}: 8 prompts of 8 to 64 tokens, {count} new ones, 1 thread")
    for (name, mode), reply in replies.items():
        rate = len(prompts) * (count - 1) / reply["later_seconds"]
        gain = replies[ALONE]["later_seconds"] / reply["later_seconds"]
        same = same_as(reply, replies[name, "one_by_one" if name == "tenstow" else "in_turns"])
        print(
            f"  {name:8}{mode:11}{rate:6.1f} tokens/s {gain:5.2f}x, {same} of 8 as it gives alone"
        )
    same = agree(replies[ALONE], replies[ENTRANTS[2]], models.smollm2(variant).parent)
    print(f"  the two engines agree on {same} of 8")


def prefix_prompts() -> Ids:
    common = ids(512)
    return [common + ids(8) for _ in range(8)]


def prefix_time() -> None:
    replies = race(models.smollm2("fp32").parent, WITH_PREFIX, prefix_prompts(), 1)
    print("\nSmolLM2-135M in fp32: the first tokens of 8 prompts of 512 common tokens and 8 more")
    for (name, mode), reply in replies.items():
        share = replies[TOGETHER]["first_seconds"] / reply["first_seconds"]
        print(f"  {name:8}{mode:11}{reply['first_seconds']:6.2f} s, ours is {share:.2f} of it")


def prefix_memory() -> None:
    folder, prompts = models.smollm2("fp32").parent, prefix_prompts()
    print("\nThe same with 8 new tokens, in MiB: private, RssAnon + RssShmem, resident, caches")
    with engine("tenstow", folder) as ours:  # This also fills the cache of prepared models.
        alone = ours("one_by_one", prompts, 8)
    apart = [ids(len(prompt)) for prompt in prompts]
    for name, mode, given in [(*TOGETHER, apart), *((*it, prompts) for it in WITH_PREFIX[1:])]:
        with engine(name, folder) as contender:
            contender(mode, WARM_UP, 2)
            reply, peaks = contender.peaks(mode, given, 8)
        peaks += [reply["state_bytes"] / MIB] if name == "tenstow" else []
        note = "nothing in common" if given is apart else f"{same_as(reply, alone)} of 8 as alone"
        print(f"  {name:8}{mode:11}{''.join(f'{peak:8.1f}' for peak in peaks):34}{note}")


def come_and_go() -> None:
    print("\nSequences that come and go, 8 at a time, half of them forks of 128 tokens")
    with engine("tenstow", models.smollm2("fp32").parent) as ours:
        for total in 100, 1100:
            ours("come_and_go", [ids(128), ids(4)], min(total, 1000))
            mappings = len(Path(f"/proc/{ours.process.pid}/maps").read_text().splitlines())
            print(f"  after {total:5}: {ours.private_bytes() / MIB:.1f} MiB, {mappings} mappings")


def builder() -> None:
    folder = CACHE / "models" / "tiny-genai"
    if not folder.exists():
        command = [models.export_python("genai"), ROOT / "bench/export_tiny_genai.py"]
        subprocess.run([*command, f"{folder}~"], check=True, capture_output=True)
        Path(f"{folder}~").rename(folder)
    prompts = [ids(length, 512) for length in (5, 40, 100, 300)]
    print("\nThe builder's tiny graphs on ONNX Runtime 1.32: 4 prompts and 80 new tokens")
    for model in sorted(folder.iterdir()):
        with engine("tenstow", model, 2, newer_runtime()) as ours, engine("genai", model) as theirs:
            alone, together = ours("one_by_one", prompts, 80), ours("together", prompts, 80)
            expected = theirs("in_turns", prompts, 80)
            sizes = [ours("one_by_one", prompts[:1], n)["state_bytes"] >> 10 for n in (200, 1000)]
        print(
            f"  {model.name:20}{agree(alone, expected, model)} as the peer's,"
            f" {same_as(together, alone)} as alone"
            f" in batches of {together['batch_rows']}, chunks of {together['chunk_tokens']},"
            f" KiB at 200 and 1,000 tokens: {sizes}"
            f" {together['why_turns'] or ''}"
        )
