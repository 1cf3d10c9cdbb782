"""How bench_memory.py gets its figures. Each function returns them by contender.

Memory is sampled while nothing is timed. Times are taken in rounds, in which the contenders take
turns in a rotating order, so that a busy moment slows them alike.
"""

import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

import page_cache
from process_memory import PeakWatch, proportional_bytes
from python_contender import Process, Setup
from session import Reply

Figures = dict[str, Any]
Setups = Mapping[str, Setup]
Entrant = TypeVar("Entrant")

PLAIN = "defaults"
SAMPLED_LOADS = 3  # What malloc keeps after loading ViT differs by 130 MiB between processes.
SAMPLED_RUNS = 2  # ONNX Runtime's defaults reach their peak in the second.
FILL_SECONDS, MOST_ROUNDS = 3, 15  # Short runs get more rounds than were asked for.
TURN_TOKENS = 8


def take_turns(
    entrants: Mapping[str, Entrant],
    turn: Callable[[Entrant], Reply],
    rounds: int,
    fill_seconds: float = 0,
) -> dict[str, list[Reply]]:
    replies: dict[str, list[Reply]] = {name: [] for name in entrants}
    order, done, deadline = list(entrants), 0, time.monotonic() + fill_seconds
    while done < rounds or (done < MOST_ROUNDS and time.monotonic() < deadline):
        for name in order:
            replies[name].append(turn(entrants[name]))
        order, done = [*order[1:], order[0]], done + 1
    return replies


def times(replies: Mapping[str, list[Reply]], name: str) -> Figures:
    """Medians: of the seconds, and of the ratios to each contender's seconds in the same round."""
    seconds = {key: [reply["seconds"] for reply in each] for key, each in replies.items()}
    ratios = {
        peer: median(ours / theirs for ours, theirs in zip(seconds[name], each, strict=True))
        for peer, each in seconds.items()
    }
    return {"seconds": median(seconds[name]), "time_over": ratios, "rounds": seconds[name]}


def agrees(replies: Mapping[str, list[Reply]], name: str) -> bool:
    pairs = zip(replies[name], replies[PLAIN], strict=True)
    return all(ours["result"] == theirs["result"] for ours, theirs in pairs)


def timed_load(setup: Setup) -> Reply:
    with Process(setup) as process:
        return {"seconds": process.load()}


def typical_load(stack: ExitStack, setups: Iterable[Setup]) -> tuple[Process, PeakWatch]:
    """Loads each in a process of its own. `stack` gets the one with the median private peak."""
    with ExitStack() as all_loaded:
        loaded = []
        for setup in setups:
            owner = all_loaded.enter_context(ExitStack())
            process = owner.enter_context(Process(setup))
            with PeakWatch(process.pid) as watch:
                process.load()
            loaded.append((owner, process, watch))
        loaded.sort(key=lambda each: each[2].peak())
        owner, process, watch = loaded[len(loaded) // 2]
        stack.enter_context(owner.pop_all())
    return process, watch


def next_turn(process: Process) -> Reply:
    """A decoder goes on with its sequence, and its time is that of one token."""
    return process.call("generate", TURN_TOKENS, True) if process.setup.decoder else process.run()


def running(setups: Setups, rounds: int) -> dict[str, Figures]:
    """The peaks of loading and the first runs, and then the time of later ones."""
    loads = take_turns(setups, timed_load, 1)
    processes, watches, sampled = {}, {}, {}
    with ExitStack() as stack:
        for name, setup in setups.items():
            process, watch = typical_load(stack, [setup] * SAMPLED_LOADS)
            with watch:
                sampled[name] = [process.run() for _ in range(1 if setup.decoder else SAMPLED_RUNS)]
            processes[name], watches[name] = process, watch
        timed = take_turns(processes, next_turn, rounds, FILL_SECONDS)
        peaks = {name: watch.peak() for name, watch in watches.items()}
    return {
        name: {
            **peaks[name]._asdict(),
            **times(timed, name),
            "load_seconds": loads[name][0]["seconds"],
            "same": agrees(sampled, name) and agrees(timed, name),
        }
        for name in setups
    }


def serving(setups: Setups, requests: Sequence[dict[str, list[int]]]) -> dict[str, Figures]:
    """A request gives its inputs' shapes. Each contender serves them all for its peaks, which are
    also noted halfway, and then again in a fresh process for its total time."""
    figures: dict[str, Figures] = {}
    for name, setup in setups.items():
        with Process(setup) as process, PeakWatch(process.pid) as watch:
            process.load()
            for number, shapes in enumerate(requests):
                process.call("run_shaped", shapes)
                if number == (len(requests) - 1) // 2:
                    figures[name] = {"halfway_private_bytes": watch.peak().private_bytes}
            figures[name] |= watch.peak()._asdict() | process.call("arena")
    with ExitStack() as stack:
        processes = {name: stack.enter_context(Process(setup)) for name, setup in setups.items()}
        for process in processes.values():
            process.load()
        waiting = {process: iter(requests) for process in processes.values()}
        replies = take_turns(
            processes, lambda p: p.call("run_shaped", next(waiting[p])), len(requests)
        )
    totals = {name: sum(reply["seconds"] for reply in each) for name, each in replies.items()}
    for name, seconds in totals.items():
        ratios = {peer: seconds / total for peer, total in totals.items()}
        figures[name] |= {"seconds": seconds, "time_over": ratios, "same": agrees(replies, name)}
    return figures


def loading(plain: Setup, warm: Setup, rounds: int) -> dict[str, Figures]:
    """The time and the peaks of loading alone. The model's file is in the page cache."""
    peaks, first = {}, {}
    with tempfile.TemporaryDirectory(dir=warm.folder.parent) as scratch:
        setups: dict[str, Callable[[], Setup]] = {
            PLAIN: lambda: plain,
            "warm cache": lambda: warm,
            "empty cache": lambda: replace(warm, folder=Path(tempfile.mkdtemp(dir=scratch))),
        }
        loads = take_turns(setups, lambda setup: timed_load(setup()), rounds)
        for name, setup in setups.items():
            with ExitStack() as stack:
                process, watch = typical_load(stack, (setup() for _ in range(SAMPLED_LOADS)))
                page_cache.flush(Path(scratch))
                peaks[name], first[name] = watch.peak(), [process.run()]
    return {
        name: {
            **peaks[name]._asdict(),
            **times(loads, name),
            "first_run_seconds": first[name][0]["seconds"],
            "same": agrees(first, name),
        }
        for name in setups
    }


def from_cold_disk(setup: Setup) -> Figures:
    """Loads and runs with the contender's folder out of the page cache; the model's file stays."""
    page_cache.evict(setup.folder)
    with Process(setup) as process:
        load_seconds = process.load()
        after_load = page_cache.cached_bytes(setup.folder)
        reply = process.run()
        return {
            "load_seconds": load_seconds,
            "first_run_seconds": reply["first_token_seconds" if setup.decoder else "seconds"],
            "stored_bytes": page_cache.stored_bytes(setup.folder),
            "cached_after_load_bytes": after_load,
            "cached_after_run_bytes": page_cache.cached_bytes(setup.folder),
        }


def workers(setups: Setups, count: int) -> dict[str, Figures]:
    """The total PSS of `count` processes that have each loaded the model and run it."""
    figures, replies = {}, {}
    for name, setup in setups.items():
        with ExitStack() as stack:
            processes = [stack.enter_context(Process(setup)) for _ in range(count)]
            idle = sum(proportional_bytes(process.pid) for process in processes)
            for process in processes:
                process.load()
            replies[name] = [process.run() for process in processes for _ in range(SAMPLED_RUNS)]
            total = sum(proportional_bytes(process.pid) for process in processes)
        figures[name] = {"pss_bytes": total, "above_interpreters_bytes": total - idle}
    return {name: figures[name] | {"same": agrees(replies, name)} for name in setups}


def sharing(setups: Setups, rounds: int, callers: int) -> dict[str, Figures]:
    """One object for several threads: 8 tokens beside the whole input, then many of 128 tokens."""
    with ExitStack() as stack:
        processes = {name: stack.enter_context(Process(setup)) for name, setup in setups.items()}
        for process in processes.values():
            process.load()

        def beside(process: Process) -> Reply:
            reply = process.call("run_beside", 8, 0.05)
            return reply | {"seconds": median(reply["seconds"]), "worst": max(reply["seconds"])}

        def together(process: Process) -> Reply:
            return process.call("run_together", 128, callers, 8 * callers)

        latencies = take_turns(processes, beside, rounds)
        take_turns(processes, together, 1)
        throughputs = take_turns(processes, together, rounds, FILL_SECONDS)
    return {
        name: {
            "latency": times(latencies, name),
            "worst_latency_seconds": max(reply["worst"] for reply in latencies[name]),
            "throughput": times(throughputs, name),
            "same": agrees(latencies, name) and agrees(throughputs, name),
        }
        for name in setups
    }
