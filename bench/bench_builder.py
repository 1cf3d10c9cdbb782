"""Symbolic plans against planning afresh, permutation against memcpy and NumPy, and schedules."""

import json
import math
import subprocess
import timeit
from typing import Any

import numpy as np

from support.paths import BUILD


def measure(part: str) -> list[dict[str, Any]]:
    output = subprocess.check_output([BUILD / "bin" / "bench_builder", part], text=True)
    return [json.loads(line) for line in output.splitlines()]


def table(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"\n{title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |")


def symbolic() -> None:
    results = measure("symbolic")
    table(
        "100 random shapes. Afresh is the fastest strategy that reuses memory, given the sizes.",
        ["Layout", "Shapes", "Resolve", "Afresh", "Ratio", "Above bound", "Worst", "Afresh, above"],
        [
            [
                r["layout"],
                r["shapes"],
                f"{r['resolve'] * 1e6:.2f} µs",
                f"{r['afresh'] * 1e6:.1f} µs",
                f"{r['afresh'] / r['resolve']:.1f}x",
                *(f"{r[key]:.2%}" for key in ("excess", "worst", "afresh_excess")),
            ]
            for r in results
        ],
    )
    table(
        "Making a symbolic plan, and its two questions.",
        ["Layout", "Buffers", "Create", "Arena over the range", "Largest value"],
        [
            [
                r["layout"],
                str(r["buffers"]),
                f"{r['create'] * 1e3:.1f} ms",
                *(f"{r[key] * 1e6:.0f} µs" for key in ("range", "largest")),
            ]
            for r in results[::2]
        ],
    )


def permutation_row(result: dict[str, Any]) -> list[str]:
    shape, to_planes = result["shape"], result["to_planes"]
    source = np.ones(shape, f"u{result['element']}")
    permuted = source.transpose((0, 3, 1, 2) if to_planes else (0, 2, 3, 1))
    target = np.ones(permuted.shape, source.dtype)
    numpy = min(timeit.repeat(lambda: np.copyto(target, permuted), number=1, repeat=3))
    size = math.prod(shape) * result["element"]
    return [
        str(result["element"]),
        str(shape[3 if to_planes else 1]),
        "NCHW" if to_planes else "NHWC",
        *(f"{size / seconds / 1e9:.1f}" for seconds in (result["ours"], result["memcpy"], numpy)),
        f"{result['memcpy'] / result['ours']:.2f}",
    ]


def permutation() -> None:
    table(
        "Permuting 16 MiB, in GB/s.",
        ["Element bytes", "Channels", "To", "tenstow", "memcpy", "NumPy", "Of memcpy"],
        [permutation_row(result) for result in measure("permute")],
    )


def schedule() -> None:
    table(
        "A schedule's own cost, with kernels that do nothing but resize dynamic outputs.",
        ["Operations", "Tensors", "Create", "Run, per operation"],
        [
            [
                f"{r['operations']:,}",
                "dynamic" if r["dynamic"] else "static",
                f"{r['create'] * 1e3:.2f} ms",
                f"{r['run'] / r['operations'] * 1e9:.0f} ns",
            ]
            for r in measure("schedule")
        ],
    )


if __name__ == "__main__":
    symbolic()
    permutation()
    schedule()
