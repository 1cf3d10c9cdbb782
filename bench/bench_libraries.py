"""Libraries that are built on onnxruntime, unmodified, as they are and under tenstow.launch.

Memory is the peak above the program's imports, over loading and two jobs, with a warm cache. Time
is the median over later jobs, which the two processes take turns at. The exit status is 1 if any
result differs. Usage: bench_libraries.py [--rounds N] [NAME]...
"""

import argparse
import statistics
import sys
import time

import models
from library_process import LIBRARIES, SMALL_REQUIREMENTS, Process, environment_with
from memory_tables import mib, print_table, times
from support.paths import CACHE, ROOT


def start(name: str, patched: bool) -> Process:
    base = models.export_python()
    requirements = [SMALL_REQUIREMENTS, ROOT / "bench" / "library-requirements.txt"]
    variables = {
        "TENSTOW_CACHE": str(CACHE / "prepared"),
        # PyTorch needs its own C++ library, and whichever is loaded first stays.
        "LD_PRELOAD": str(base.parents[1] / "lib" / "libstdc++.so.6"),
    }
    python = environment_with(base, CACHE / "libraries", requirements)
    return Process(python, name, patched, jobs=2, variables=variables)


def timed(process: Process) -> float:
    time.sleep(0.1)  # The other's idle threads spin for a while.
    return process.work()


def compare(name: str, rounds: int) -> list[str]:
    start(name, patched=True).close()  # Fills the cache.
    both = plain, ours = start(name, patched=False), start(name, patched=True)
    seconds = [(timed(plain), timed(ours)) for _ in range(rounds)]
    for process in both:
        process.close()
    return [
        LIBRARIES[name].title + ", which falls back" * bool(ours.fallbacks),
        *(f"{mib(it.peak.private_bytes)} ({mib(it.peak.resident_bytes)})" for it in both),
        f"{ours.peak.private_bytes / plain.peak.private_bytes:.0%}",
        times(statistics.median(mine / theirs for theirs, mine in seconds)),
        "yes" if len(plain.digests | ours.digests) == 1 else "**NO**",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("names", nargs="*", metavar="|".join(LIBRARIES), default=list(LIBRARIES))
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(LIBRARIES):
        parser.error(f"there is no library {min(unknown)}")
    rows = [compare(name, arguments.rounds) for name in arguments.names]
    heads = ["As it is", "Patched", "Private, patched over plain", "Time", "Same result"]
    print_table(["MiB, private (resident)"], heads, rows)
    return any(row[-1] != "yes" for row in rows)


if __name__ == "__main__":
    sys.exit(main())
