"""Plain values that cross to and from the library."""

import os
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, TypedDict

from numpy.typing import ArrayLike


class SupportsDLPack(Protocol):
    def __dlpack__(self, *, stream: None = None) -> Any: ...


Array: TypeAlias = ArrayLike | SupportsDLPack
Path: TypeAlias = str | os.PathLike[str]
Size: TypeAlias = int | str  # Bytes, or text such as "256KiB".
Dim: TypeAlias = int | str | None  # An extent, an expression over symbols, or anything.
Io: TypeAlias = Literal["input", "output", "internal"]
Kernels: TypeAlias = Literal["reference", "cmsis-nn", "esp-nn"]
Target: TypeAlias = Literal["cortex-m4", "cortex-m7", "cortex-m55", "esp32-s3"]


class Spec(NamedTuple):
    """A tensor of a registry. `dtype` is NumPy's name, and `shape` is None if any rank will do."""

    name: str
    dtype: str
    shape: tuple[Dim, ...] | None
    io: Io
    port: int


class ModelOptions(NamedTuple):
    """How to open a model. See Runner."""

    settings: Mapping[str, str]
    threads: int | None = None
    state: bool | Mapping[str, str] | None = None
    weight_budget: Size | None = None
    copy_weights: bool = False
    generates: bool = False
    tiling: bool = True
    tile_bytes: Size | None = None


class PatchOptions(TypedDict, total=False):
    """The arguments of Runner that `patch` gives to each one."""

    threads: int | None
    budget: Size | None
    weight_budget: Size | None
    copy_weights: bool
    tiling: bool
    tile_bytes: Size | None


class ModelSurvey(NamedTuple):
    ends: list[Spec]  # The inputs and outputs.
    is_random: bool
    data_files: list[str]  # The real paths of its external data.


class DeclaredAxis(NamedTuple):
    """An axis of a model's input. The two texts may be empty."""

    name: str
    denotation: str


class ModelMetadata(NamedTuple):
    """What a model says about itself, under onnxruntime's names."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class WeightStats(NamedTuple):
    private_bytes: int  # In this process's own memory.
    shared_bytes: int  # Mapped from the cache, so that all processes hold them once.
    resident_bytes: int  # Of both, those that this process has in memory now.
    entry: str | None  # The model's file in the cache.
    why_private: str | None
    prepared: bool  # Opening the model wrote the entry.


class CacheEntry(NamedTuple):
    path: str
    model: str  # The path that it was prepared from. Empty if the entry is damaged.
    bytes: int
    last_used: int  # In seconds since 1970.


class RunnerStats(NamedTuple):
    arena_bytes: int  # Of the plan that the next run will use.
    lower_bound_bytes: int
    unplanned_allocations: int  # In the last run.
    outside_bytes: int  # Of the last run's outputs.
    plans: int
    slice_rows: int  # In the last run's slices. Zero without `split`.
    needed_bytes: int  # With `split` or a budget: the least budget for the last run.
    state_bytes: int
    tiled_regions: int  # The parts of the graph that the last run made in pieces.
    peak_tensor: str | None  # The largest that was whole at its peak.
    peak_operator: str | None  # The type of the operator that needs it whole.


class GenerateStats(NamedTuple):
    new_tokens: int
    chunk_tokens: int  # The most that went into one run.
    state_bytes: int
    arena_bytes: int
    needed_bytes: int  # With a budget: the smallest that would do.
    prompt_seconds: float
    decode_seconds: float
    why_whole: str | None  # Why a long prompt could not go in chunks.
    finish: str | None  # Why `generate` ended: see Sequence.
    batch_rows: int  # The most sequences that went into one run.
    shared_tokens: int  # Of prompts, taken from another sequence and not computed.
    why_turns: str | None  # Why sequences could not go into one run.


class MicroNeeds(NamedTuple):
    """TensorFlow Lite Micro's arena for a model."""

    planned_bytes: int
    persistent_bytes: int
    arena_bytes: int
    estimate_bytes: int  # With a margin: a size to start from.
    assumptions: str  # Of the estimate.
