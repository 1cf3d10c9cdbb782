"""Planning and verifying, from arrays, a graph or a file."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from tenstow import _core
from tenstow._convert import integers
from tenstow._errors import ArgumentError, NoFitError
from tenstow._graph import Graph
from tenstow._types import Array, Kernels, MicroNeeds, Path, Size, Target

EARLIEST = -(1 << 63)
# For each buffer that has gaps: (lower, upper) to hold nothing then, or (lower, upper, begin, end).
Gaps = Mapping[int, Sequence[Sequence[int]]]
Parents = Mapping[int, tuple[int, int]]  # For each buffer inside another: that one, and the offset.


class Search(TypedDict, total=False):
    capacity: Size | None
    strategy: Literal["best", "quick", "wic", "first-fit", "bump"]
    effort: int | None
    time_limit: float | None
    threads: int | None


class Tiling(NamedTuple):
    """What tiling did to an ONNX model's run. The last two are None if it was too small to tile."""

    regions: int
    arena_bytes_before: int
    untiled_tensor: str | None
    untiled_operator: str | None


class Plan:
    """Verified offsets for a set of buffers. Its arrays are read-only, with a value a buffer."""

    def __init__(self, table: _core.Table, source: Path | None) -> None:
        self._table, self._source = table, source
        columns = table.columns()
        self.lower: NDArray[np.int64] = columns[0]
        self.upper: NDArray[np.int64] = columns[1]
        self.size: NDArray[np.int64] = columns[2]
        self.offsets: NDArray[np.int64] = columns[3]
        self.arena_bytes: int = table.arena_bytes
        self.lower_bound_bytes: int = table.lower_bound_bytes
        self.peak_step: int = table.peak_step
        self.status: Literal["optimal", "feasible", "infeasible", "unknown"] = table.status()
        self.micro: MicroNeeds | None = table.micro()
        tiling = table.tiling()
        self.tiling: Tiling | None = Tiling(*tiling) if tiling else None

    @cached_property
    def names(self) -> list[str]:
        return self._table.names()

    @cached_property
    def shapes(self) -> list[str | None]:
        return [shape for shape, _ in self._table.labels()]

    @cached_property
    def operators(self) -> list[str | None]:
        """The one that makes each buffer."""
        return [operator for _, operator in self._table.labels()]

    def save(self, *paths: Path) -> None:
        """Writes .csv, .json, .html, .svg or .h files. None appears until all are written."""
        _core.spare_input(self._source, paths)
        self._table.save(paths)

    def __repr__(self) -> str:
        return (
            f"<Plan of {len(self.offsets):,} buffers in {self.arena_bytes:,} bytes, "
            f"lower bound {self.lower_bound_bytes:,}, {self.status}>"
        )


def table_of(
    lower: Array,
    upper: Array,
    size: Array,
    *,
    alignment: Size | Array | None = None,
    names: Sequence[str] | None = None,
    pinned: Mapping[int, int] | None = None,
    gaps: Gaps | None = None,
    parents: Parents | None = None,
) -> _core.Table:
    lowers = integers("lower", lower, least=EARLIEST)
    count = len(lowers)
    if names is not None and len(names) != count:
        raise ArgumentError(f"names has {len(names):,} values for {count:,} buffers")
    shared = alignment is None or np.isscalar(alignment)
    return _core.table_from_arrays(
        lowers,
        integers("upper", upper, count, EARLIEST),
        integers("size", size, count),
        None if shared else integers("alignment", alignment, count, 1),
        alignment if shared else None,
        names,
        pinned or {},
        gaps or {},
        parents or {},
    )


def is_file(what: tuple[Any, ...]) -> bool:
    return len(what) == 1 and isinstance(what[0], str | bytes | os.PathLike)


@overload
def plan(
    file: Path,
    /,
    *,
    alignment: Size | None = None,
    dims: Mapping[str, int] | None = None,
    target: Target | None = None,
    kernels: Kernels | None = None,
    ignore_offsets: bool = False,
    tiling: bool = True,
    **search: Unpack[Search],
) -> Plan: ...
@overload
def plan(
    graph: Graph,
    /,
    *,
    alignment: Size | None = None,
    share_io: bool = False,
    reuse_inputs: bool = False,
    **search: Unpack[Search],
) -> Plan: ...
@overload
def plan(
    lower: Array,
    upper: Array,
    size: Array,
    *,
    alignment: Size | Array | None = None,
    names: Sequence[str] | None = None,
    pinned: Mapping[int, int] | None = None,
    gaps: Gaps | None = None,
    parents: Parents | None = None,
    **search: Unpack[Search],
) -> Plan: ...
def plan(*what: Any, **options: Any) -> Plan:
    """plan(file, ...), plan(graph, ...) or plan(lower, upper, size, ...)

    Packs buffers, each alive during the steps [lower, upper), into the smallest arena. A file is a
    CSV table, a plan's JSON, a TFLite model, or an ONNX model, which is run once at `dims`.
    A Graph gives a buffer to each value that needs one, and lets them share what they can.
    With a `capacity`, it stops at the first plan that fits, or raises NoFitError.
    """
    search = {name: options.pop(name) for name in Search.__annotations__ if name in options}
    source = None
    if is_file(what):
        table, source = _core.table_from_file(what[0], **options), os.path.abspath(what[0])
    elif len(what) == 1 and isinstance(what[0], Graph):
        table = _core.table_from_graph(what[0], **options)
    elif len(what) == 3 or "size" in options:
        table = table_of(*what, **options)
    else:
        raise TypeError("plan takes a file, a Graph, or the arrays lower, upper and size")
    try:
        table.plan(**search)
    except NoFitError as error:
        error.best, error.needed_bytes = Plan(table, source), table.arena_bytes
        raise
    return Plan(table, source)


@overload
def verify(
    file: Path, /, *, capacity: Size | None = None, alignment: Size | None = None
) -> int: ...
@overload
def verify(
    lower: Array,
    upper: Array,
    size: Array,
    offsets: Array,
    /,
    *,
    capacity: Size | None = None,
    alignment: Size | Array | None = None,
    names: Sequence[str] | None = None,
    gaps: Gaps | None = None,
    parents: Parents | None = None,
) -> int: ...
def verify(*what: Any, capacity: Size | None = None, **options: Any) -> int:
    """verify(file, ...) or verify(lower, upper, size, offsets, ...)

    Checks a plan from any tool. Returns its arena's bytes, or raises InvalidPlanError.
    """
    if is_file(what):
        return _core.verify_file(what[0], capacity, **options)
    if len(what) != 4:
        raise TypeError("verify takes a file, or the arrays lower, upper, size and offsets")
    table = table_of(*what[:3], **options)
    return table.verify(integers("offsets", what[3], len(table)), capacity)
