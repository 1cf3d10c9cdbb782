"""Starts contenders in fresh Python processes (session.py), with the files that each one needs."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

import page_cache
from session import Reply
from support.paths import BUILD, ROOT
from workloads import DECODERS, WORKLOADS

WEIGHT_BUDGET = "16MiB"
NEW_TOKENS = 64
# A contender's engine, and its options beyond the number of threads.
CONTENDERS: dict[str, tuple[str, dict[str, str]]] = {
    "defaults": ("defaults", {}),
    "expert": ("expert", {}),
    "tenstow": ("tenstow", {}),
    "budget": ("tenstow", {"weight_budget": WEIGHT_BUDGET}),
}


@dataclass(frozen=True)
class Setup:
    """All that a process needs to run one workload as one contender."""

    contender: str
    model: Path
    inputs: dict[str, Path]
    decoder: bool
    threads: int
    folder: Path  # The contender's own files: the expert's copy, or TENSTOW_CACHE.


class Process:
    """Use it in a `with` block. It starts with its imports done and its inputs in memory."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        engine, self.options = CONTENDERS[setup.contender]
        inputs = [f"{name}={path}" for name, path in setup.inputs.items()]
        variables = {
            "ORT_DISABLE_TELEMETRY": "1",
            "OPENBLAS_NUM_THREADS": "1",  # NumPy's idle threads would spin while a model loads.
            "PYTHONPATH": str(BUILD / "python"),
            "TENSTOW_CACHE": str(setup.folder),
        }
        self.child = subprocess.Popen(
            [sys.executable, ROOT / "bench" / "session.py", engine, *inputs],
            env=os.environ | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.pid = self.child.pid
        self.receive()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.child.communicate()
        if self.child.returncode and not any(exception):
            raise ChildProcessError(f"{self.setup.contender} ended with {self.child.returncode}")

    def receive(self) -> Reply:
        assert self.child.stdout
        line = self.child.stdout.readline()
        if not line:
            raise ChildProcessError(f"{self.setup.contender} ended with {self.child.wait()}")
        return json.loads(line)

    def call(self, method: str, *arguments: Any) -> Reply:
        print(json.dumps([method, *arguments]), file=self.child.stdin, flush=True)
        reply = self.receive()
        self.wait_until_idle()
        return reply

    def wait_until_idle(self) -> None:
        """ONNX Runtime's threads spin after a run, which would slow the next contender."""
        deadline = time.monotonic() + 1
        while time.monotonic() < deadline:
            with suppress(FileNotFoundError, ProcessLookupError):  # A thread has just ended.
                tasks = Path(f"/proc/{self.pid}/task").iterdir()
                if not any(") R " in (task / "stat").read_text() for task in tasks):
                    return
            time.sleep(0.002)

    def load(self) -> float:
        """Returns the seconds that it took."""
        setup = self.setup
        reply = self.call("load", str(setup.model), setup.threads, setup.decoder, self.options)
        return reply["seconds"]

    def run(self) -> Reply:
        """One run, or for a decoder one whole generation."""
        return self.call("generate", NEW_TOKENS, False) if self.setup.decoder else self.call("run")


@dataclass
class Workspace:
    """A folder on disk, in which each contender's files are made once by an earlier process."""

    folder: Path
    setups: dict[tuple[str, str, int], Setup] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if page_cache.is_in_memory(self.folder):
            raise OSError(f"{self.folder} is not on a disk, so its files would be private memory")

    def setup(self, workload: str, contender: str, threads: int) -> Setup:
        key = workload, contender, threads
        if key not in self.setups:
            self.setups[key] = self.prepare(*key)
        return self.setups[key]

    def prepare(self, workload: str, contender: str, threads: int) -> Setup:
        folder = self.folder / workload / contender
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        inputs = {}
        for name, array in WORKLOADS[workload].inputs().items():
            inputs[name] = folder.parent / f"{name}.npy"
            np.save(inputs[name], array)
        model = WORKLOADS[workload].model()
        setup = Setup(contender, model, inputs, workload in DECODERS, threads, folder)
        engine, _ = CONTENDERS[contender]
        if engine == "expert":
            setup = replace(setup, model=folder / "model.onnx")
            if not setup.model.exists():
                with Process(setup) as process:
                    process.call("save_optimized", str(model), str(setup.model))
        elif engine == "tenstow":
            with Process(setup) as process:
                process.load()
                process.run()
        page_cache.flush(folder)  # Or the writing would go on while something is timed.
        return setup
