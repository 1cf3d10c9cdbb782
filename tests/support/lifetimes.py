"""Planning problems for tests and benchmarks, as arrays of rows (lower, upper, size)."""

import random
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]
Tile = tuple[int, int, int]

OPTIMUM = 1 << 20  # Of every problem that `tight` makes.
TIGHT_KINDS = ("guillotine", "pinwheel", "stacked", "holed")


def read(path: Path) -> Rows:
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=(1, 2, 3), dtype=np.int64)


def greedy_by_size(rows: Rows) -> int:
    """The arena of the usual heuristic: largest first, each at the lowest free offset."""
    lower, upper, size = rows[np.argsort(-rows[:, 2], kind="stable")].T
    offsets = np.zeros_like(size)
    for i in range(len(rows)):
        near = np.flatnonzero((lower[:i] < upper[i]) & (upper[:i] > lower[i]))
        near = near[np.argsort(offsets[near])]
        floors = np.maximum.accumulate(np.append(0, offsets[near] + size[near]))
        offsets[i] = floors[np.append(floors[:-1] + size[i] <= offsets[near], True).argmax()]
    return int((offsets + size).max())


def _cut(rng: random.Random, tile: Tile, pinwheels: float) -> list[Tile]:
    lower, upper, size = tile
    if min(upper - lower, size) < 3:
        return [tile]
    early, late = sorted(rng.sample(range(lower + 1, upper), 2))
    low, high = sorted(rng.sample(range(1, size), 2))
    if rng.random() < pinwheels:
        return [
            (lower, late, low),
            (late, upper, high),
            (early, upper, size - high),
            (lower, early, size - low),
            (early, late, high - low),
        ]
    if rng.random() < 0.5:
        return [(lower, upper, low), (lower, upper, size - low)]
    step = rng.choice((early, late))
    return [(lower, step, size), (step, upper, size)]


def _tiling(rng: random.Random, count: int, pinwheels: float) -> list[Tile]:
    tiles = [(0, 4096, 1024)]
    while len(tiles) < count:
        areas = [(upper - lower) * size for lower, upper, size in tiles]
        tiles += _cut(rng, tiles.pop(rng.choices(range(len(tiles)), areas)[0]), pinwheels)
    return tiles


def _stacked(rng: random.Random, count: int) -> list[Tile]:
    """A full arena in which, at each step, a few neighbours are freed and their bytes cut anew."""
    live, tiles = [(0, 1024)], []
    for step in range(1, 10 * count):
        if len(tiles) + len(live) >= count:
            break
        at = rng.randrange(len(live))
        freed = live[at : at + rng.randint(1, 3)]
        tiles += [(lower, step, size) for lower, size in freed]
        room = sum(size for _, size in freed)
        parts = min(room, rng.randint(1, 4 if len(live) < 16 else 2))
        edges = [0, *sorted(rng.sample(range(1, room), parts - 1)), room]
        live[at : at + len(freed)] = [(step, edges[i + 1] - edges[i]) for i in range(parts)]
    return tiles + [(lower, step, size) for lower, size in live]


def tight(kind: str, count: int, seed: int) -> Rows:
    """About `count` buffers cut from a full arena, so that the best arena is OPTIMUM bytes."""
    rng = random.Random(f"{kind} {count} {seed}")
    if kind == "stacked":
        tiles = _stacked(rng, count)
    elif kind == "holed":
        # A tenth of the buffers go, but none from the middle step, which stays full.
        tiles = _tiling(rng, count * 10 // 9, 0.3)
        tiles = [tile for tile in tiles if tile[0] <= 2048 < tile[1] or rng.random() > 0.1]
    else:
        tiles = _tiling(rng, count, {"guillotine": 0, "pinwheel": 1}[kind])
    rng.shuffle(tiles)
    return np.array(tiles, dtype=np.int64) * (1, 1, OPTIMUM // 1024)


def training_loop(count: int, seed: int, iterations: int = 1, saved: int = 1000) -> Rows:
    """Activations saved on the way forward and freed in reverse, among short-lived scratch."""
    rng = np.random.default_rng(seed)
    lower = np.arange(count, dtype=np.int64)
    upper = lower + rng.integers(1, 9, count)
    for steps in np.array_split(lower, iterations):
        forward, backward = np.array_split(steps, 2)
        kept = np.sort(rng.choice(forward, saved, replace=False))
        upper[kept] = np.sort(rng.choice(backward, saved, replace=False))[::-1]
    return np.stack([lower, upper, rng.integers(1, 4 << 20, count)], axis=1)


def scattered(count: int, seed: int, longest: int) -> Rows:
    """Random lifetimes of up to `longest` steps, and random sizes: no structure at all."""
    rng = np.random.default_rng(seed)
    lower = rng.integers(0, count, count)
    upper = lower + rng.integers(1, longest + 1, count)
    return np.stack([lower, upper, rng.integers(1, 1 << 20, count)], axis=1)
