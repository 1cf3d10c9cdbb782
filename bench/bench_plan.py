"""The planner beside OmniMalloc's default allocator and its exact solver, SuperMalloc, and
beside OR-Tools' CP-SAT, which unlike them takes gaps, parents, pins and alignments.

Name sections to run only those: bench_plan.py tight large
"""

import json
import multiprocessing
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import omnimalloc
from omnimalloc import _cpp
from omnimalloc.allocators.supermalloc import SupermallocAllocator

import cp_sat
from support import lifetimes, shaped
from support.lifetimes import Rows
from support.paths import BUILD, CORPUS

CAPACITY = 1 << 20
PEER_SECONDS = 10
PEER_BYTES = 4 << 30
SEED = 2718  # Tuning used seeds below 100.

Allocations = tuple[omnimalloc.Allocation, ...]
Allocator = Callable[[Allocations], Sequence[omnimalloc.Allocation]]


class Ours(NamedTuple):
    arena: int
    bound: int
    verdict: str
    cpu: float
    wall: float
    resident: int


class Theirs(NamedTuple):
    arena: int
    cpu: float
    wall: float


def ours(
    rows: Rows, capacity: int = 0, seconds: float = 0, threads: int = 1, repeats: int = 1
) -> Ours:
    arguments = map(str, (len(rows), capacity, seconds, threads, repeats))
    command = [str(BUILD / "bin" / "bench_plan"), *arguments]
    words = subprocess.check_output(command, input=rows.tobytes()).decode().split()
    arena, bound, verdict, cpu, wall, resident = words
    return Ours(int(arena), int(bound), verdict, float(cpu), float(wall), int(resident))


def to_allocations(rows: Rows) -> Allocations:
    return tuple(
        omnimalloc.Allocation(index, size, lower, upper)
        for index, (lower, upper, size) in enumerate(rows.tolist())
    )


def run_peer(allocate: Allocator, rows: Rows, reply: Connection) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (PEER_BYTES, PEER_BYTES))
    allocations = to_allocations(rows)
    cpu, wall = time.process_time(), time.perf_counter()
    try:
        placed = allocate(allocations)
    except MemoryError:
        return
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    reply.send(Theirs(max(one.height or 0 for one in placed), cpu, wall))


def theirs(allocate: Allocator, rows: Rows) -> Theirs | None:
    """Runs a peer in a process of its own. None if it fails, or passes its time or memory."""
    answer, reply = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=run_peer, args=(allocate, rows, reply)
    )
    child.start()
    reply.close()
    child.join(PEER_SECONDS)
    child.kill()
    child.join()
    try:
        result: Theirs = answer.recv()
    except EOFError:
        return None
    return result


def kernel(rows: Rows, capacity: int) -> float:
    """CPU seconds of SuperMalloc's fixed-capacity kernel, in the order that suits these rows best.

    In use, its three orders race on three threads and cost three times this. Racing them here would
    be unfair to it, since it starts no more threads than there are cores.
    """
    base = _cpp.Partition.from_allocations(to_allocations(rows))
    orders = [base.reorder(order).with_bound(capacity + 1) for order in ("WAT", "TAW", "TWA")]
    for timeout in (0.02, 0.1, 0.5, 2.5, PEER_SECONDS):
        times = []
        for order in orders:
            start = time.process_time()
            found = _cpp.try_solve_many(
                [order],
                capacity + 1,
                None,
                canonical=True,
                dominance=True,
                floor_inference=True,
                monotonic_floor=True,
                decompose=True,
                timeout=timeout,
                num_threads=1,
            )
            if found:
                times.append(time.process_time() - start)
        if times:
            return min(times)
    raise TimeoutError("SuperMalloc found no plan")


def supermalloc(seconds: float) -> Allocator:
    return lambda given: SupermallocAllocator(seconds, num_threads=1).solve(given).allocations


def corpus_paths(folder: str) -> list[Path]:
    paths = sorted((CORPUS / "lifetimes" / folder).glob("*.csv"))
    assert paths, "no corpus: set TENSTOW_CORPUS"
    return paths


def corpus(folder: str) -> dict[str, Rows]:
    return {
        path.stem.removesuffix(".1048576"): lifetimes.read(path) for path in corpus_paths(folder)
    }


def command(path: Path, *options: str) -> tuple[int, int, float]:
    """The arena and the bound from `tenstow plan`, and the CPU seconds of its whole process."""
    arguments = [str(BUILD / "bin" / "tenstow"), "plan", "--json", str(path), *options]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    result = json.loads(subprocess.run(arguments, capture_output=True, check=False).stdout)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return result["arena_bytes"], result["lower_bound_bytes"], seconds


def mixed_problems(folder: str, kind: str, count: int) -> list[Path]:
    return [
        shaped.write(Path(folder, f"{kind} {seed}.csv"), shaped.make(kind, 300, seed))
        for seed in range(SEED, SEED + count)
    ]


def row(*cells: object) -> None:
    print(f"{cells[0]!s:<22}" + "".join(f"{cell!s:>21}" for cell in cells[1:]), flush=True)


def excess(result: Ours | Theirs | None, bound: int) -> str:
    if result is None:
        return "no answer"
    above = "0" if result.arena == bound else f"{100 * (result.arena / bound - 1):.3g}%"
    return f"{above} in {result.cpu:.3g} s"


def tight() -> None:
    """The tight problems at their capacity: total CPU seconds."""
    variants: dict[str, tuple[Callable[[Rows], Rows], int]] = {
        "as given": (lambda rows: rows, 1),
        "rows shuffled": (np.random.default_rng(SEED).permutation, 1),
        "time reversed": (lambda rows: rows[:, (1, 0, 2)] * (-1, -1, 1) + (1 << 20, 1 << 20, 0), 1),
        "sizes times 37": (lambda rows: rows * (1, 1, 37), 37),
    }
    row("", "fit", "seconds", "SuperMalloc", "ratio", "to its best order")
    for name, (change, scale) in variants.items():
        problems, capacity = list(map(change, corpus("tight").values())), CAPACITY * scale
        own = [ours(rows, capacity) for rows in problems]
        peer, cpu = sum(kernel(rows, capacity) for rows in problems), sum(one.cpu for one in own)
        fits = f"{sum(one.arena <= capacity for one in own)} of {len(own)}"
        row(
            name,
            fits,
            f"{cpu:.4f}",
            f"{3 * peer:.2f}",
            f"{3 * peer / cpu:.0f}x",
            f"{peer / cpu:.0f}x",
        )


def records() -> None:
    """The tight problems with no capacity: the arena by default, and with a limit of 1 s."""
    row("", "bound", "default effort", "1 s", "verdict", "SuperMalloc, 1 s")
    for name, rows in corpus("tight").items():
        own, peer = ours(rows, seconds=1), theirs(supermalloc(1), rows)
        row(
            name,
            own.bound,
            excess(ours(rows), own.bound),
            own.arena,
            own.verdict,
            peer and peer.arena,
        )


def generated() -> None:
    """Generated tight problems of 100 to 500 buffers, 1 s each: mean excess over the optimum."""
    row("", "at the optimum", "excess", "SuperMalloc", "excess")
    for kind in lifetimes.TIGHT_KINDS:
        problems = [lifetimes.tight(kind, count, SEED) for count in range(100, 501, 100)]
        own = [ours(rows, seconds=1).arena for rows in problems]
        peer = [found.arena for rows in problems if (found := theirs(supermalloc(1), rows))]
        cells = []
        for arenas in (own, peer):
            cells.append(f"{arenas.count(lifetimes.OPTIMUM)} of {len(arenas)}")
            cells.append(f"{statistics.mean(arenas) / lifetimes.OPTIMUM - 1:.2%}")
        row(kind, *cells)


def features() -> None:
    """Files with gaps, parents, pins or alignments, at the default effort."""
    row("", "above the bound", "above 1048576", "seconds")
    for path in corpus_paths("shaped"):
        arena, bound, seconds = command(path)
        planted = f"{arena / CAPACITY - 1:.2%}" if bound <= CAPACITY else ""
        row(path.stem[:22], f"{arena / bound - 1:.2%}", planted, f"{seconds:.3g}")


def mixed() -> None:
    """Generated problems of 300 buffers with all four features: excess over their known plans."""
    row("", "within 1%", "mean", "worst", "mean seconds", "most")
    results: dict[str, list[tuple[int, int, float]]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for kind in shaped.KINDS:
            results[kind] = list(map(command, mixed_problems(folder, kind, 10)))
    results["all"] = [one for each in results.values() for one in each]
    for kind, each in results.items():
        above = [max(arena / lifetimes.OPTIMUM - 1, 0) for arena, _, _ in each]
        seconds = [seconds for _, _, seconds in each]
        close = f"{sum(one <= 0.01 for one in above)} of {len(above)}"
        cells = f"{statistics.mean(above):.2%}", f"{max(above):.2%}"
        row(kind, close, *cells, f"{statistics.mean(seconds):.2f}", f"{max(seconds):.2f}")


def exact() -> None:
    """CPU seconds to fit 1048576. CP-SAT has the better of one worker and a portfolio of eight."""
    row("", "tenstow", "CP-SAT")
    totals = np.zeros(2)
    with tempfile.TemporaryDirectory() as folder:
        paths = [path for path in corpus_paths("shaped") if "densenet" not in path.name]
        paths += [path for kind in shaped.KINDS for path in mixed_problems(folder, kind, 2)]
        for path in paths:
            arena, _, seconds = command(path, "--capacity", str(CAPACITY))
            tries = [cp_sat.fit(path, CAPACITY, PEER_SECONDS, workers) for workers in (1, 8)]
            peer = min(filter(None, tries), default=None)
            own = f"{seconds:.3g}" if arena <= CAPACITY else "no fit"
            row(path.stem[:22], own, f"{peer:.3g}" if peer else "no fit")
            totals += (seconds, peer) if peer else 0
    row("where CP-SAT fits", *(f"{total:.3g}" for total in totals), f"{totals[1] / totals[0]:.0f}x")


def large() -> None:
    """The large problems: excess over the bound, and CPU seconds."""
    row("", "default effort", "memory", "5 s", "OmniMalloc", "SuperMalloc, 5 s")
    for name, rows in corpus("large").items():
        own = ours(rows)
        others = [
            ours(rows, seconds=5),
            theirs(omnimalloc.allocate, rows),
            theirs(supermalloc(5), rows),
        ]
        cells = [excess(result, own.bound) for result in others]
        row(name, excess(own, own.bound), f"{own.resident / 1e6:.0f} MB", *cells)


def scaling() -> None:
    """Default effort as problems grow: excess over the bound, CPU seconds and memory."""
    shapes: dict[str, Callable[[int], Rows]] = {
        "training, 1 iteration": lambda count: lifetimes.training_loop(count, SEED),
        "training, many": lambda count: lifetimes.training_loop(count, SEED, count // 10_000),
        "scattered, short": lambda count: lifetimes.scattered(count, SEED, 100),
        "scattered, long": lambda count: lifetimes.scattered(count, SEED, count // 3),
    }
    row("", "10,000", "100,000", "1,000,000", "last 10x costs", "memory")
    for name, make in shapes.items():
        results = [ours(make(count)) for count in (10**4, 10**5, 10**6)]
        cells = [excess(own, own.bound) for own in results]
        growth = results[2].cpu / results[1].cpu
        row(name, *cells, f"{growth:.1f}x", f"{results[2].resident / 1e6:.0f} MB")


def defaults() -> None:
    """Both libraries' defaults on 10,000 buffers. OmniMalloc uses every core."""
    problems = {
        f"scattered, up to {n}": lifetimes.scattered(10_000, SEED, n) for n in (20, 100, 500, 3000)
    }
    problems["training"] = lifetimes.training_loop(10_000, SEED)
    row("", "excess", "OmniMalloc", "CPU ratio", "wall ratio")
    for name, rows in problems.items():
        own, peer = ours(rows), theirs(omnimalloc.allocate, rows)
        assert peer
        ratios = f"{peer.cpu / own.cpu:.1f}x", f"{peer.wall / own.wall:.1f}x"
        row(name, excess(own, own.bound), excess(peer, own.bound), *ratios)


def graphs() -> None:
    """Recorded ONNX Runtime graphs, verification included."""
    row("", "buffers", "bytes above bound", "µs a buffer", "OmniMalloc above", "µs a buffer")
    for name, rows in corpus("onnxruntime").items():
        own, peer = ours(rows, repeats=50), theirs(omnimalloc.allocate, rows)
        assert peer
        cells = [(one.arena - own.bound, f"{one.cpu * 1e6 / len(rows):.2f}") for one in (own, peer)]
        row(name, len(rows), *cells[0], *cells[1])


def limits() -> None:
    """Milliseconds past a time limit, on problems that outlast it. Negative is early."""
    problems = {
        "holed, 1,500": lifetimes.tight("holed", 1500, SEED),
        "scattered, 10,000": lifetimes.scattered(10**4, SEED, 3000),
        "scattered, 100,000": lifetimes.scattered(10**5, SEED, 30_000),
        "scattered, 1,000,000": lifetimes.scattered(10**6, SEED, 100),
    }
    settings = ((0.01, 1), (0.1, 1), (0.5, 1), (1.5, 1), (1.5, 2))
    row("", *(f"{seconds} s, {threads} thread" for seconds, threads in settings))
    for name, rows in problems.items():
        late = [ours(rows, 0, seconds, threads).wall - seconds for seconds, threads in settings]
        row(name, *(f"{1000 * seconds:+.0f}" for seconds in late))


def main() -> None:
    sections = (
        tight,
        records,
        generated,
        features,
        mixed,
        exact,
        large,
        scaling,
        defaults,
        graphs,
        limits,
    )
    by_name = {section.__name__: section for section in sections}
    for name in sys.argv[1:] or by_name:
        print(f"\n{by_name[name].__doc__}")
        by_name[name]()


if __name__ == "__main__":
    main()
