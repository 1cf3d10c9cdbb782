"""One model in a process of its own, through bench/ort.c. Needs only numpy."""

import json
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from support.paths import BUILD

MIB = 1 << 20


class Contender:
    """`engine` is "default", "tuned" or "tenstow". See bench/ort.c for the options."""

    def __init__(self, engine: str, model: Path, threads: int, *options: str) -> None:
        command = [str(BUILD / "bin" / "bench_ort"), engine, str(model), str(threads), *options]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.runs: list[SimpleNamespace] = []

    def run(self, inputs: Mapping[str, Any] | None = None, count: int = 1) -> SimpleNamespace:
        """Runs `count` times, on new inputs if there are any, and adds the result to `runs`."""
        assert self.process.stdin and self.process.stdout
        with tempfile.TemporaryDirectory() as folder:
            words = [str(count)]
            for number, (name, array) in enumerate((inputs or {}).items()):
                np.save(f"{folder}/{number}.npy", array)
                words.append(f"{name}={folder}/{number}.npy")
            print(*words, file=self.process.stdin, flush=True)
            self.runs.append(SimpleNamespace(**json.loads(self.process.stdout.readline())))
        return self.runs[-1]

    def close(self) -> None:
        self.process.communicate()
