"""Private and resident memory, time and bits: tenstow beside ONNX Runtime's defaults and an expert.

The expert saves an optimised copy with its packed weights beforehand, loads it with optimisation
and the memory pattern off, and then trims the heap. tenstow gets no option, and a cache that an
earlier process filled. Sizes are peaks above the interpreter, loading included. Under make, put the
arguments in TENSTOW_BENCH_MEMORY. The exit status is 1 if a section fails or any result differs.
"""

import argparse
import json
import os
import random
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import measurements
import memory_tables as tables
from measurements import PLAIN, Figures, Setups
from python_contender import NEW_TOKENS, WEIGHT_BUDGET, Workspace
from support.paths import CACHE
from workloads import DECODERS, HEADLINE, SMALL, WORKLOADS

PEERS = [PLAIN, "expert"]
PROCESSES, CALLERS = 4, 4
LARGE_SIDE, REQUESTS = 1036, 200


@dataclass(frozen=True)
class Job:
    """One section on one number of threads."""

    workspace: Workspace
    workloads: list[str]
    contenders: list[str]
    threads: int
    rounds: int

    def each(
        self, measure: Callable[[Setups], dict[str, Figures]], contenders: Iterable[str] = ()
    ) -> dict[str, dict[str, Figures]]:
        names = list(contenders) or self.contenders
        return {
            workload: measure({n: self.workspace.setup(workload, n, self.threads) for n in names})
            for workload in self.workloads
        }

    def running(self, setups: Setups) -> dict[str, Figures]:
        return measurements.running(setups, self.rounds)


def report(results: tables.Results, columns: tables.Columns, *pairs: tuple[str, str]) -> Figures:
    """Prints the results, and the means for each contender and peer in `pairs` that both ran."""
    tables.print_figures(results, columns)
    means = {
        f"{name} against {peer}": tables.mean_ratios(results, name, peer)
        for name, peer in pairs
        if all(name in each and peer in each for each in results.values())
    }
    if means:
        tables.print_means(means, len(results))
    return {"workloads": results, "means": means}


def headline(job: Job) -> Figures:
    pairs = [("tenstow", peer) for peer in PEERS]
    return report(job.each(job.running), tables.RUNNING, *pairs, ("expert", PLAIN))


def small(job: Job) -> Figures:
    return report(job.each(job.running), tables.RUNNING)


def large(job: Job) -> Figures:
    requests = [{"pixel_values": [1, 3, LARGE_SIDE, LARGE_SIDE]}] * 2
    results = job.each(lambda setups: measurements.serving(setups, requests), [PLAIN, "tenstow"])
    return report(results, tables.SERVING)


def sizes(job: Job) -> Figures:
    """Up to 8 sentences of up to 512 tokens, or one image of 64 to 640 pixels a side."""

    def serve(setups: Setups) -> dict[str, Figures]:
        names, pick = list(setups[PLAIN].inputs), random.Random(0).randint
        shapes = [
            [1, 3, pick(64, 640), pick(64, 640)]
            if "pixel_values" in names
            else [pick(1, 8), pick(8, 512)]
            for _ in range(REQUESTS)
        ]
        return measurements.serving(setups, [dict.fromkeys(names, shape) for shape in shapes])

    return report(job.each(serve, [PLAIN, "tenstow"]), tables.SERVING)


def decoders(job: Job) -> Figures:
    return report(job.each(job.running), tables.DECODING)


def loading(job: Job) -> Figures:
    results = job.each(
        lambda setups: measurements.loading(setups[PLAIN], setups["tenstow"], job.rounds),
        [PLAIN, "tenstow"],
    )
    return report(results, tables.LOADING, ("warm cache", PLAIN), ("empty cache", PLAIN))


def workers(job: Job) -> Figures:
    return report(job.each(lambda setups: measurements.workers(setups, PROCESSES)), tables.WORKERS)


def budget(job: Job) -> Figures:
    figures = report(job.each(job.running, [PLAIN, "tenstow", "budget"]), tables.BUDGET)
    cold = job.each(
        lambda setups: {name: measurements.from_cold_disk(each) for name, each in setups.items()},
        ["tenstow", "budget"],
    )
    print("\nWith the cache's files evicted from the page cache first:")
    tables.print_figures(cold, tables.COLD_DISK)
    return figures | {"cold_disk": cold}


def sharing(job: Job) -> Figures:
    results = job.each(
        lambda setups: measurements.sharing(setups, job.rounds, CALLERS), [PLAIN, "tenstow"]
    )
    return report(results, tables.SHARING)


@dataclass(frozen=True)
class Section:
    run: Callable[[Job], Figures]
    title: str
    workloads: Iterable[str]
    threads: tuple[int, ...] = (1, 2)


SECTIONS = {
    section.run.__name__: section
    for section in [
        Section(headline, "Loading and running", HEADLINE),
        Section(small, "Smaller inputs", SMALL),
        Section(large, f"An image of {LARGE_SIDE} x {LARGE_SIDE}, twice", ["dinov2"]),
        Section(sizes, f"{REQUESTS} requests at random sizes", ["minilm", "detr"]),
        Section(decoders, f"A 1,024-token prompt and {NEW_TOKENS} new tokens", DECODERS),
        Section(loading, "Loading alone", HEADLINE, (2,)),
        Section(workers, f"{PROCESSES} worker processes", ["bert-128"], (1,)),
        Section(budget, f"A weight budget of {WEIGHT_BUDGET}", ["bert-128", "vit", *DECODERS]),
        Section(sharing, f"One object, shared by 2 and by {CALLERS} callers", ["minilm"]),
    ]
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, choices in ("sections", SECTIONS), ("workloads", WORKLOADS):
        parser.add_argument(f"--{name}", nargs="+", choices=list(choices), default=list(choices))
    parser.add_argument(
        "--contenders",
        nargs="+",
        choices=[*PEERS, "tenstow"],
        default=[*PEERS, "tenstow"],
        help="the defaults always run; only headline, small, decoders and workers take others",
    )
    parser.add_argument("--threads", nargs="+", type=int, help="1 and 2 for most sections")
    parser.add_argument("--rounds", type=int, default=3, help="the fewest timed rounds")
    parser.add_argument("--json", type=Path, default=CACHE / "bench-memory.json")
    preset = shlex.split(os.environ.get("TENSTOW_BENCH_MEMORY", ""))
    arguments = parser.parse_args([*preset, *sys.argv[1:]])
    if min(arguments.rounds, *arguments.threads or [1]) < 1:
        parser.error("--rounds and --threads must be at least 1")
    if not any(w in SECTIONS[s].workloads for s in arguments.sections for w in arguments.workloads):
        parser.error("none of these sections runs any of these workloads")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    contenders = list(dict.fromkeys([PLAIN, *arguments.contenders]))
    results: dict[str, dict[int, Any]] = {}
    faults = []
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="bench-memory-", dir=CACHE) as folder:
        workspace = Workspace(Path(folder))
        for name in arguments.sections:
            section = SECTIONS[name]
            workloads = [each for each in section.workloads if each in arguments.workloads]
            for threads in (arguments.threads or section.threads) if workloads else ():
                heading = f"{section.title}, on {threads} thread{'s' * (threads > 1)}"
                print(f"\n## {heading}", flush=True)
                job = Job(workspace, workloads, contenders, threads, arguments.rounds)
                try:
                    figures = results.setdefault(name, {})[threads] = section.run(job)
                except OSError as error:
                    faults.append(f"{heading}: {error}")
                    print(f"\nFailed: {error}")
                    continue
                faults += [
                    f"{heading}: {contender} differs from the defaults on {workload}"
                    for workload, by_contender in figures["workloads"].items()
                    for contender, each in by_contender.items()
                    if not each["same"]
                ]
                arguments.json.write_text(json.dumps(results, indent=1) + "\n")
    if results:
        print(f"\nThe figures are in {arguments.json}")
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
