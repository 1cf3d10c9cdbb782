"""A planning problem as a model for OR-Tools' CP-SAT: rectangles that must not overlap.

Offsets count in the largest unit that divides every size, alignment and pin, which keeps the
domains small. The members of a family must not overlap each other here.
"""

import csv
import functools
import importlib
import math
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from support.paths import CACHE

Row = dict[str, str]
VERSION = "9.15.6755"


@functools.cache
def _cp_model() -> Any:
    """OR-Tools needs an older protobuf than onnx has, so keep the two out of one process."""
    folder = CACHE / f"ortools-{VERSION}"
    if not folder.exists():
        partial = folder.with_name(f"{folder.name}.partial")
        install = ["-m", "pip", "install", "-q", "--upgrade", "--target", str(partial)]
        subprocess.run([sys.executable, *install, f"ortools=={VERSION}"], check=True)
        partial.rename(folder)
    sys.path.insert(0, str(folder))
    return importlib.import_module("ortools.sat.python.cp_model")


def _number(row: Row, column: str) -> int:
    return int(row.get(column) or 0)


def _rectangles(row: Row) -> Iterator[tuple[int, int, int, int]]:
    """The steps [lower, upper) and the bytes [begin, end) that a buffer holds."""
    step, size = _number(row, "lower"), _number(row, "size")
    for gap in row.get("gaps", "").split():
        steps, _, held = gap.partition("@")
        lower, upper = map(int, steps.split("-"))
        begin, end = map(int, (held or "0:0").split(":"))
        yield step, lower, 0, size
        yield lower, upper, begin, end
        step = upper
    yield step, _number(row, "upper"), 0, size


def _build(rows: list[Row], capacity: int) -> Any:
    amounts = [_number(row, name) for row in rows for name in ("offset", "parent_offset")]
    amounts += [edge for row in rows for box in _rectangles(row) for edge in box[2:]]
    amounts += [_number(row, "alignment") for row in rows if _number(row, "alignment") > 1]
    unit = math.gcd(*amounts)
    model, offsets, times, spaces = _cp_model().CpModel(), {}, [], []
    for row in rows:
        highest = (capacity - _number(row, "size")) // unit
        offsets[row["id"]] = offset = model.new_int_var(0, highest, "")
        if (period := _number(row, "alignment") // unit) > 1:
            model.add(offset == period * model.new_int_var(0, highest // period, ""))
        if row.get("offset"):
            model.add(offset == _number(row, "offset") // unit)
        for lower, upper, begin, end in _rectangles(row):
            if lower < upper and begin < end:
                times.append(model.new_fixed_size_interval_var(lower, upper - lower, ""))
                start, size = offset + begin // unit, (end - begin) // unit
                spaces.append(model.new_fixed_size_interval_var(start, size, ""))
    for row in rows:
        if row.get("parent"):
            shift = _number(row, "parent_offset") // unit
            model.add(offsets[row["id"]] == offsets[row["parent"]] + shift)
    model.add_no_overlap_2d(times, spaces)
    return model


def fit(path: Path, capacity: int, seconds: float, workers: int) -> float | None:
    """The CPU seconds that solving took, without building the model. None if it found no plan."""
    with path.open(newline="") as file:
        model = _build(list(csv.DictReader(file)), capacity)
    cp_model = _cp_model()
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = seconds
    solver.parameters.num_workers = workers
    start = time.process_time()
    status = solver.solve(model)
    assert status in (cp_model.OPTIMAL, cp_model.UNKNOWN), solver.status_name(status)
    return time.process_time() - start if status == cp_model.OPTIMAL else None
