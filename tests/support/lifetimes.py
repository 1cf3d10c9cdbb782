"""Planning problems for tests and benchmarks, as arrays of rows (lower, upper, size)."""

import random
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]
Tile = tuple[int, int, int, int]  # Lower, upper, size and offset.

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
    lower, upper, size, offset = tile
    if min(upper - lower, size) < 3:
        return [tile]
    early, late = sorted(rng.sample(range(lower + 1, upper), 2))
    low, high = sorted(rng.sample(range(1, size), 2))
    if rng.random() < pinwheels:
        return [
            (lower, late, low, offset),
            (late, upper, high, offset),
            (early, upper, size - high, offset + high),
            (lower, early, size - low, offset + low),
            (early, late, high - low, offset + low),
        ]
    if rng.random() < 0.5:
        return [(lower, upper, low, offset), (lower, upper, size - low, offset + low)]
    step = rng.choice((early, late))
    return [(lower, step, size, offset), (step, upper, size, offset)]


def _tiling(rng: random.Random, count: int, pinwheels: float, steps: int, units: int) -> list[Tile]:
    tiles = [(0, steps, units, 0)]
    while len(tiles) < count:
        areas = [(upper - lower) * size for lower, upper, size, _ in tiles]
        tiles += _cut(rng, tiles.pop(rng.choices(range(len(tiles)), areas)[0]), pinwheels)
    return tiles


def _stacked(rng: random.Random, count: int, units: int) -> list[Tile]:
    """A full arena in which, at each step, a few neighbours are freed and their bytes cut anew."""
    live, tiles = [(0, units, 0)], []
    for step in range(1, 10 * count):
        if len(tiles) + len(live) >= count:
            break
        at = rng.randrange(len(live))
        freed = live[at : at + rng.randint(1, 3)]
        tiles += [(lower, step, size, offset) for lower, size, offset in freed]
        room = sum(size for _, size, _ in freed)
        parts = min(room, rng.randint(1, 4 if len(live) < 16 else 2))
        edges = [0, *sorted(rng.sample(range(1, room), parts - 1)), room]
        live[at : at + len(freed)] = [
            (step, high - low, freed[0][2] + low) for low, high in pairwise(edges)
        ]
    return tiles + [(lower, step, size, offset) for lower, size, offset in live]


def _heap(rng: random.Random, count: int, units: int) -> list[Tile]:
    """A heap under pressure: each request takes a random hole that it fits, or else is dropped."""
    tiles: list[Tile] = []
    for step in range(10 * count):
        for _ in range(12):
            size = max(1, round(units / 256 * 30 ** rng.random()))
            taken = sorted((at, at + held) for _, upper, held, at in tiles if upper > step)
            edges = pairwise([(0, 0), *taken, (units, units)])
            holes = [low for (_, low), (high, _) in edges if high - low >= size]
            if holes and len(tiles) < count:
                length = 1 + int(rng.expovariate(1 / 40))
                tiles.append((step, step + length, size, rng.choice(holes)))
        if len(tiles) == count:
            break
    return tiles


def planted(kind: str, count: int, seed: int, steps: int = 4096, units: int = 1024) -> Rows:
    """Rows (lower, upper, size, offset) of a plan within OPTIMUM bytes, cut into `units`."""
    rng = random.Random(f"{kind} {count} {seed}")
    if kind == "stacked":
        tiles = _stacked(rng, count, units)
    elif kind == "heap":
        tiles = _heap(rng, count, units)
    elif kind == "holed":
        # A tenth of the buffers go, but none from the middle step, which stays full.
        tiles = _tiling(rng, count * 10 // 9, 0.3, steps, units)
        tiles = [tile for tile in tiles if tile[0] <= steps // 2 < tile[1] or rng.random() > 0.1]
    else:
        tiles = _tiling(rng, count, {"guillotine": 0, "pinwheel": 1}[kind], steps, units)
    rng.shuffle(tiles)
    return np.array(tiles, dtype=np.int64) * (1, 1, OPTIMUM // units, OPTIMUM // units)


def tight(kind: str, count: int, seed: int) -> Rows:
    """About `count` buffers cut from a full arena, so that the best arena is OPTIMUM bytes."""
    return np.ascontiguousarray(planted(kind, count, seed)[:, :3])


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
