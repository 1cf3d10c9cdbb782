"""One of library_programs.py's programs in a process of its own, patched or not."""

import os
import subprocess
import tempfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import models
from process_memory import PeakWatch
from support.paths import BUILD, ROOT

SMALL_REQUIREMENTS = ROOT / "bench" / "small-library-requirements.txt"


class Library(NamedTuple):
    title: str
    find_model: Callable[[], Path] | None = None


LIBRARIES = {
    "rapidocr": Library("rapidocr, an A4 page"),
    "fastembed": Library("fastembed, 64 sentences", models.minilm_folder),
    "piper": Library("piper-tts, 40 words", models.piper),
    "magika": Library("magika, 100 files"),
    "silero_vad": Library("silero-vad, 60 s"),
    "faster_whisper_vad": Library("faster-whisper's VAD, 320 s"),
    "optimum_whisper": Library("optimum, whisper-tiny", models.whisper_with_past),
    "optimum_t5": Library("optimum, T5-small", models.t5),
    "optimum_smollm2": Library("optimum, SmolLM2-135M", lambda: models.smollm2("optimum").parent),
    "scikit_learn": Library("scikit-learn with ZipMap"),
    "scikit_learn_strings": Library("scikit-learn on strings"),
}


def environment_with(base_python: Path, folder: Path, requirements: Sequence[Path]) -> Path:
    """The Python of a virtual environment that adds `requirements` to what the base has."""
    stamp = folder / f".complete-{zlib.crc32(b''.join(map(Path.read_bytes, requirements)))}"
    python = folder / "bin" / "python"
    if not stamp.exists():
        subprocess.run([base_python, "-m", "venv", "--system-site-packages", folder], check=True)
        files = [f"--requirement={file}" for file in requirements]
        subprocess.run([python, "-m", "pip", "install", "-q", "--no-compile", *files], check=True)
        stamp.touch()
    return python


class Process:
    """`peak` is over loading and the first `jobs` jobs."""

    def __init__(
        self, python: Path, name: str, patched: bool, jobs: int, variables: Mapping[str, str]
    ) -> None:
        find_model = LIBRARIES[name].find_model
        command = [str(python), *(["-m", "tenstow.launch"] * patched)]
        command += [str(ROOT / "bench" / "library_programs.py"), name]
        command += [str(find_model())] if find_model else []
        ours = {"PYTHONPATH": str(BUILD / "python"), "ORT_DISABLE_TELEMETRY": "1"}
        self.log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            env={**os.environ, **ours, **variables},
            text=True,
            bufsize=1,
        )
        self.read()
        self.digests: set[str] = set()
        self.fallbacks: list[str] = []
        with PeakWatch(self.process.pid) as watch:
            for _ in range(jobs):
                self.work()
        self.peak = watch.peak()

    def read(self) -> list[str]:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return line.split()
        raise RuntimeError(f"{self.process.args!r} ended early:\n{self.close()}")

    def work(self) -> float:
        print(file=self.process.stdin)
        digest, seconds = self.read()
        self.digests.add(digest)
        return float(seconds)

    def close(self) -> str:
        """Fills `fallbacks` with the patch's warnings, and returns all that the program printed."""
        self.process.communicate()
        with self.log:
            self.log.seek(0)
            printed = self.log.read()
        self.fallbacks = [line for line in printed.splitlines() if "tenstow leaves" in line]
        return printed
