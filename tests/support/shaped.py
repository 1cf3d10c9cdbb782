"""Planning problems with gaps, parents, pins and alignments, as the rows of a CSV table.

Each starts from a known plan within OPTIMUM bytes, and adds only constraints which that plan meets.
"""

import csv
import random
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from support import lifetimes

KINDS = (*lifetimes.TIGHT_KINDS, "heap")
FEATURES = ("gaps", "parents", "pins", "alignments")
COLUMNS = "id,lower,upper,size,alignment,offset,gaps,parent,parent_offset"


@dataclass(eq=False)
class Buffer:
    lower: int
    upper: int
    size: int
    offset: int  # In the known plan.
    alignment: int = 1
    pinned: bool = False
    gaps: list[str] = field(default_factory=list)
    parent: "Buffer | None" = None


def _add_gaps(rng: random.Random, buffers: list[Buffer], wanted: int) -> None:
    """Joins a buffer to a later one within its bytes. Every other pair has the same size."""
    for first in rng.sample(buffers, len(buffers)):
        later = [
            other
            for other in buffers
            if other.lower > first.upper - wanted % 2
            and first.offset <= other.offset <= first.offset + first.size - other.size
            and (other.size == first.size) != wanted % 2
            and not other.gaps
        ]
        if not wanted or not later or first not in buffers:
            continue
        second = rng.choice(sorted(later, key=lambda other: other.lower)[:4])
        if first.upper < second.lower:
            first.gaps.append(f"{first.upper}-{second.lower}")
        if second.size < first.size:
            begin = second.offset - first.offset
            first.gaps.append(f"{second.lower}-{second.upper}@{begin}:{begin + second.size}")
        first.upper = second.upper
        buffers.remove(second)
        wanted -= 1


def _add_parents(rng: random.Random, buffers: list[Buffer], wanted: int) -> None:
    """Groups a buffer with one that lies right on top of it, as the inputs of a concatenation."""
    children = rng.sample(buffers, len(buffers))
    for low in children:
        above = [
            high
            for high in children
            if high.offset == low.offset + low.size
            and max(low.lower, high.lower) < min(low.upper, high.upper)
            and not high.parent
        ]
        if wanted and above and not low.parent:
            high = rng.choice(above)
            low.parent = high.parent = Buffer(0, 0, low.size + high.size, low.offset)
            buffers.append(low.parent)
            wanted -= 1


def make(kind: str, count: int, seed: int, features: Collection[str] = FEATURES) -> list[Buffer]:
    """About `count` buffers, of which 2% have gaps, 6% a parent and 2% a pin."""
    rng = random.Random(f"shaped {kind} {count} {seed}")
    rows = lifetimes.planted(kind, count, seed, steps=count, units=4096)
    buffers = [Buffer(*row) for row in rows.tolist()]
    if "gaps" in features:
        _add_gaps(rng, buffers, count // 50)
    if "parents" in features:
        _add_parents(rng, buffers, 3 * count // 100)
    if "pins" in features:
        for buffer in rng.sample([one for one in buffers if not one.parent], count // 50):
            buffer.pinned = True
    for buffer in buffers if "alignments" in features else ():
        allowed = [one for one in (256, 512, 1024, 4096) if buffer.offset % one == 0]
        buffer.alignment = rng.choice(allowed)
    return buffers


def write(path: Path, buffers: list[Buffer]) -> Path:
    numbers = {buffer: number for number, buffer in enumerate(buffers)}
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(COLUMNS.split(","))
        for one, number in numbers.items():
            inside = (
                (numbers[one.parent], one.offset - one.parent.offset) if one.parent else ("",) * 2
            )
            pin = one.offset if one.pinned else ""
            sizes = one.lower, one.upper, one.size, one.alignment
            table.writerow((number, *sizes, pin, " ".join(one.gaps), *inside))
    return path
