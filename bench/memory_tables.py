"""bench_memory.py's figures as Markdown tables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import geometric_mean

from contender import MIB
from measurements import PLAIN, Figures
from workloads import WORKLOADS

# Figures by workload, then by contender.
Results = Mapping[str, Mapping[str, Figures]]
Columns = Mapping[str, Callable[[Figures], str]]


def mib(size: float) -> str:
    return f"{size / MIB:,.0f}" if size >= 20 * MIB else f"{size / MIB:.1f}"


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.02 else f"{seconds * 1e3:.1f}"


def times(ratio: float) -> str:
    return f"{ratio:.2f}x"


def agreement(figures: Figures) -> str:
    return "yes" if figures["same"] else "**NO**"


PEAKS: Columns = {
    "Private, MiB": lambda f: mib(f["private_bytes"]),
    "Resident, MiB": lambda f: mib(f["resident_bytes"]),
}
RUNNING: Columns = {
    **PEAKS,
    "Load, ms": lambda f: ms(f["load_seconds"]),
    "Run, ms": lambda f: ms(f["seconds"]),
    "Time over defaults": lambda f: times(f["time_over"][PLAIN]),
    "Same bits": agreement,
}
SERVING: Columns = {
    **PEAKS,
    "Private halfway, MiB": lambda f: mib(f["halfway_private_bytes"]),
    "Last arena, MiB": lambda f: mib(f["arena_bytes"]) if f["arena_bytes"] else "",
    "All runs, ms": lambda f: ms(f["seconds"]),
    "Time over defaults": lambda f: times(f["time_over"][PLAIN]),
    "Same bits": agreement,
}
DECODING: Columns = {
    **PEAKS,
    "Load, ms": lambda f: ms(f["load_seconds"]),
    "Tokens a second": lambda f: f"{1 / f['seconds']:.1f}",
    "Speed over defaults": lambda f: times(1 / f["time_over"][PLAIN]),
    "Same tokens": agreement,
}
LOADING: Columns = {
    **PEAKS,
    "Load, ms": lambda f: ms(f["seconds"]),
    "Time over defaults": lambda f: times(f["time_over"][PLAIN]),
    "First run, ms": lambda f: ms(f["first_run_seconds"]),
    "Same bits": agreement,
}
WORKERS: Columns = {
    "Total PSS, MiB": lambda f: mib(f["pss_bytes"]),
    "Above the interpreters, MiB": lambda f: mib(f["above_interpreters_bytes"]),
    "Same bits": agreement,
}
BUDGET: Columns = {
    **PEAKS,
    "A run or a token, ms": lambda f: ms(f["seconds"]),
    "Time over defaults": lambda f: times(f["time_over"][PLAIN]),
    "Time over no budget": lambda f: times(f["time_over"]["tenstow"]),
    "Same result": agreement,
}
COLD_DISK: Columns = {
    "Files, MiB": lambda f: mib(f["stored_bytes"]),
    "In the page cache once loaded, MiB": lambda f: mib(f["cached_after_load_bytes"]),
    "After a run, MiB": lambda f: mib(f["cached_after_run_bytes"]),
    "Load, ms": lambda f: ms(f["load_seconds"]),
    "First run or prompt, ms": lambda f: ms(f["first_run_seconds"]),
}
SHARING: Columns = {
    "1 x 8 beside it: median, ms": lambda f: ms(f["latency"]["seconds"]),
    "Worst, ms": lambda f: ms(f["worst_latency_seconds"]),
    "Median over defaults": lambda f: times(f["latency"]["time_over"][PLAIN]),
    "1 x 128 requests a second": lambda f: f"{1 / f['throughput']['seconds']:.1f}",
    "Speed over defaults": lambda f: times(1 / f["throughput"]["time_over"][PLAIN]),
    "Same bits": agreement,
}


def print_table(labels: Sequence[str], heads: Iterable[str], rows: Iterable[Sequence[str]]) -> None:
    """The columns of `labels` are aligned left, and those of `heads` right."""
    lines = [[*labels, *heads], *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    rule = ["-" * (w - 1) + ("-" if i < len(labels) else ":") for i, w in enumerate(widths)]
    print()
    for line in lines[0], rule, *lines[1:]:
        cells = [
            cell.ljust(width) if i < len(labels) else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(line, widths, strict=True))
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def print_figures(results: Results, columns: Columns) -> None:
    rows = [
        ["" if i else WORKLOADS[workload].title, name, *(cell(each) for cell in columns.values())]
        for workload, contenders in results.items()
        for i, (name, each) in enumerate(contenders.items())
    ]
    print_table(["Workload", "Contender"], columns, rows)


def mean_ratios(results: Results, name: str, peer: str) -> Figures:
    """Geometric means over the workloads. Sizes are the peer's over ours, and times the inverse."""
    pairs = [(contenders[name], contenders[peer]) for contenders in results.values()]
    means = {
        key: geometric_mean(theirs[key] / ours[key] for ours, theirs in pairs)
        for key in ("private_bytes", "resident_bytes")
    }
    slowdowns = [ours["time_over"][peer] for ours, _ in pairs]
    return means | {"time": geometric_mean(slowdowns), "worst_time": max(slowdowns)}


def print_means(means: Mapping[str, Figures], count: int) -> None:
    heads = ["Less private memory", "Less resident memory", "Time", "Time at worst"]
    rows = [[pair, *map(times, ratios.values())] for pair, ratios in means.items()]
    print_table([f"Geometric means over {count}"], heads, rows)
