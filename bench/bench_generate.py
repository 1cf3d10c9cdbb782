"""Real decoders, many sequences and a streaming model, each beside its peer.

bench_generate.py [PART]..., with the parts that main lists.

For one sequence the peer is a plain loop on ONNX Runtime, in C. The processes take turns, a few
tokens each, so that a busy machine slows them alike. "Tuned" has the memory pattern off.
"""

import os
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import many_sequences
import models
import real_text
from support.decoders import session
from support.paths import BUILD, CACHE
from support.state_tool import StateTool
from workloads import prompt

PROMPT_TOKENS, NEW_TOKENS, TURN_TOKENS = 1024, 256, 16
THREADS = os.environ.get("TENSTOW_BENCH_THREADS", "2")
MIB = 1 << 20


class Contender:
    def __init__(self, name: str, model: Path, ids: Path) -> None:
        command = [BUILD / "bin/bench_generate", name, model, ids, NEW_TOKENS, THREADS]
        self.name = name
        self.process = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.load_seconds = self.receive()[1]
        self.load_peak, self.loaded = self.memory("VmHWM"), self.memory("VmRSS")
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")  # Resets the peak.
        self.steps: list[tuple[int, float]] = []

    def receive(self) -> tuple[int, float]:
        assert self.process.stdout
        token, seconds = self.process.stdout.readline().split()
        return int(token), float(seconds)

    def memory(self, key: str) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{key}:\s*(\d+)", status)[0]) * 1024 / MIB

    def advance(self, count: int) -> None:
        count = min(count, NEW_TOKENS - len(self.steps))
        print("\n" * count, end="", file=self.process.stdin, flush=True)
        self.steps += [self.receive() for _ in range(count)]


def compare_decoders(exporter: str, folder: Path) -> None:
    model = models.smollm2({"optimum": "optimum", "genai": "fp32"}[exporter])
    ids = prompt(PROMPT_TOKENS)["input_ids"]
    np.save(folder / "prompt.npy", ids)
    names = ["default", "tuned", "tenstow"]
    contenders = [Contender(name, model, folder / "prompt.npy") for name in names]
    for count in 1, *[TURN_TOKENS] * (NEW_TOKENS // TURN_TOKENS):
        for contender in contenders:
            contender.advance(count)
        contenders.reverse()
    contenders.sort(key=lambda contender: names.index(contender.name))

    print(f"\nSmolLM2-135M from {exporter}: {len(ids)} + {NEW_TOKENS} tokens, {THREADS} threads")
    headings = "load s", "loaded MiB", "above MiB", "peak MiB", "prompt s", "ms a token"
    print(f"{'':10}" + "".join(f"{heading:>12}" for heading in headings) + "  same tokens")
    expected = [token for token, _ in contenders[0].steps]
    rows = {}
    for c in contenders:
        tokens, seconds = zip(*c.steps, strict=True)
        peak = c.memory("VmHWM")
        memory = c.loaded, peak - c.loaded, max(peak, c.load_peak)
        rows[c.name] = np.array([c.load_seconds, *memory, seconds[0], np.mean(seconds[1:]) * 1e3])
        cells = "".join(f"{cell:12.2f}" for cell in rows[c.name])
        print(f"{c.name:10}{cells}  {sum(np.equal(tokens, expected))} of {len(tokens)}")
        c.process.communicate("\n")
    for name in names[:2]:
        print(
            f"{name + '/ours':12}" + "".join(f"{r:10.2f}x " for r in rows[name] / rows["tenstow"])
        )


def silero() -> Path:
    path = CACHE / "silero" / "silero_vad.onnx"
    if not path.exists():
        command = ["download", "-q", "--no-deps", "-d", str(path.parent), "silero-vad"]
        subprocess.run([sys.executable, "-m", "pip", *command], check=True)
        with zipfile.ZipFile(next(path.parent.glob("*.whl"))) as wheel:
            path.write_bytes(wheel.read("silero_vad/data/silero_vad.onnx"))
    return path


def compare_streams(folder: Path) -> None:
    steps, width = 10_000, 576
    time = np.arange(steps * width) / 16_000
    pitch = 2 * np.pi * np.cumsum(140 + 40 * np.sin(3 * time)) / 16_000
    hum = sum(np.sin(k * pitch) / k for k in range(1, 12)) * np.maximum(np.sin(9 * time), 0)
    noise = np.random.default_rng(0).normal(size=time.size)
    frames = (0.2 * hum + 0.01 * noise).astype(np.float32).reshape(steps, width)
    rate = np.array(16_000)
    plain, state, expected = session(silero()), np.zeros((2, 1, 128), np.float32), []
    for frame in frames:
        output, state = plain.run(None, {"input": frame[None], "state": state, "sr": rate})
        expected.append(output.item())
    with StateTool(folder, silero(), "stateN=state") as tool:
        tool("set", "sr", rate)
        reply = tool("stream", "input", frames)
        equal = np.sum(np.load(tool.path) == np.array(expected, np.float32))
        print(f"\nSilero VAD: {equal} of {steps} outputs bit-identical to plain ONNX Runtime's")
        print(f"  outputs from {min(expected):.3f} to {max(expected):.3f}")
        print(f"  state: {tool.scheme('state')}, {reply['bytes']} bytes")
        print(f"  pages gained after step 100: {reply['pages_gained']}")
        print(f"  unplanned allocations in the last step: {reply['unplanned']}")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        parts: dict[str, Callable[[], None]] = {
            "optimum": lambda: compare_decoders("optimum", folder),
            "genai": lambda: compare_decoders("genai", folder),
            "batches": lambda: many_sequences.batches("fp32"),
            "batches-int4": lambda: many_sequences.batches("int4"),
            "prefix-time": many_sequences.prefix_time,
            "prefix-memory": many_sequences.prefix_memory,
            "come-and-go": many_sequences.come_and_go,
            "builder": many_sequences.builder,
            "texts": lambda: real_text.texts(folder),
            "silero": lambda: compare_streams(folder),
        }
        for part in sys.argv[1:] or parts:
            parts[part]()


if __name__ == "__main__":
    main()
