"""Runs the fuzz targets of a build on their seeds and regressions, and with --seconds fuzzes them.

Fuzzing needs a libFuzzer build, which `make fuzz` makes. Findings are saved in that build's folder.
"""

import argparse
import importlib
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
TARGETS = sorted(path.stem.removeprefix("seeds_") for path in HERE.glob("seeds_*.py"))


def run(build: Path, name: str, seconds: int) -> bool:
    corpus = build / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    files = sorted((HERE / "regressions" / name).glob("*"))
    for index, seed in enumerate(importlib.import_module(f"seeds_{name}").seeds()):
        files.append(corpus / f"seed-{index}")
        files[-1].write_bytes(seed)
    commands = [[str(path) for path in files]]
    if seconds:
        flags = [f"-max_total_time={seconds}", "-timeout=60", f"-artifact_prefix={build}/{name}-"]
        commands.append([str(corpus), "-seed=1", *flags])
    for arguments in commands:
        done = subprocess.run([build / "bin" / f"fuzz_{name}", *arguments], capture_output=True)
        if done.returncode:
            print(f"{name}: FAILED\n{done.stderr[-8000:].decode(errors='replace')}")
            return False
    print(f"{name}: replayed {len(files)} inputs and fuzzed for {seconds} s")
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("targets", nargs="*", default=TARGETS)
    parser.add_argument("--seconds", type=int, default=0)
    options = parser.parse_args()
    sys.path.append(str(HERE.parent / "tests"))
    results = [run(options.build, name, options.seconds) for name in options.targets]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
