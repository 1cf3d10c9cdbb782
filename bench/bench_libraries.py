"""Libraries that are built on onnxruntime, unmodified, as they are and under tenstow.launch.

Memory is the peak above the program's imports, over loading and two jobs, with a warm cache. Time
is the median over later jobs, which the two processes take turns at. The exit status is 1 if any
result differs. Usage: bench_libraries.py [--rounds N] [NAME]...
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
import zlib
from collections.abc import Callable
from pathlib import Path

import models
from memory_tables import mib, ms, print_table, times
from process_memory import PeakWatch
from support.paths import BUILD, CACHE, ROOT

MODELS: dict[str, Callable[[], Path] | None] = {
    "rapidocr": None,
    "fastembed": models.minilm_folder,
    "piper": models.piper,
    "magika": None,
    "silero_vad": None,
    "faster_whisper_vad": None,
    "optimum_whisper": models.whisper_with_past,
    "optimum_t5": models.t5,
    "optimum_smollm2": lambda: models.smollm2("optimum").parent,
    "scikit_learn": None,
}


def library_python() -> Path:
    folder, file = CACHE / "libraries", ROOT / "bench" / "library-requirements.txt"
    stamp = folder / f".complete-{zlib.crc32(file.read_bytes())}"
    if not stamp.exists():
        create = ["-m", "venv", "--system-site-packages", str(folder)]
        subprocess.run([models.export_python(), *create], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "-q", "-r", file], check=True)
        stamp.touch()
    return folder / "bin" / "python"


class Process:
    def __init__(self, name: str, patched: bool) -> None:
        find_model = MODELS[name]
        command = [str(library_python()), *(["-m", "tenstow.launch"] * patched)]
        command += [str(ROOT / "bench" / "library_programs.py"), name]
        command += [str(find_model())] if find_model else []
        variables = {
            "PYTHONPATH": str(BUILD / "python"),
            "TENSTOW_CACHE": str(CACHE / "prepared"),
            "ORT_DISABLE_TELEMETRY": "1",
            # PyTorch needs its own C++ library, and whichever is loaded first stays.
            "LD_PRELOAD": str(models.export_python().parents[1] / "lib" / "libstdc++.so.6"),
        }
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, env=os.environ | variables, text=True, bufsize=1
        )
        self.read()
        self.digests: set[str] = set()
        with PeakWatch(self.process.pid) as watch:
            self.work()
            self.work()
        self.peak = watch.peak()

    def read(self) -> list[str]:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return line.split()
        raise RuntimeError(f"{self.process.args!r} ended with status {self.process.wait()}")

    def work(self) -> float:
        print(file=self.process.stdin)
        digest, seconds = self.read()
        self.digests.add(digest)
        time.sleep(0.1)  # Its idle threads spin for a while.
        return float(seconds)

    def close(self) -> None:
        self.process.communicate()


def compare(name: str, rounds: int) -> list[str]:
    Process(name, patched=True).close()  # Fills the cache.
    both = plain, ours = Process(name, patched=False), Process(name, patched=True)
    seconds = [(plain.work(), ours.work()) for _ in range(rounds)]
    for process in both:
        process.close()
    return [
        name,
        *(mib(process.peak.private_bytes) for process in both),
        *(mib(process.peak.resident_bytes) for process in both),
        ms(statistics.median(theirs for theirs, _ in seconds)),
        times(statistics.median(mine / theirs for theirs, mine in seconds)),
        "yes" if len(plain.digests | ours.digests) == 1 else "**NO**",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("names", nargs="*", metavar="|".join(MODELS), default=list(MODELS))
    arguments = parser.parse_args()
    rows = [compare(name, arguments.rounds) for name in arguments.names]
    heads = ["Private, MiB", "patched", "Resident, MiB", "patched", "Job, ms", "patched", "Same"]
    print_table(["Library"], heads, rows)
    return any(row[-1] != "yes" for row in rows)


if __name__ == "__main__":
    sys.exit(main())
