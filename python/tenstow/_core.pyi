from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias, final

import numpy as np
from numpy.typing import DTypeLike, NDArray
from typing_extensions import disjoint_base

from tenstow._graph import Graph
from tenstow._types import (
    Array,
    CacheEntry,
    DeclaredAxis,
    Dim,
    GenerateStats,
    Io,
    MicroNeeds,
    ModelMetadata,
    ModelOptions,
    ModelSurvey,
    Path,
    RunnerStats,
    Size,
    Spec,
    WeightStats,
)

_Row: TypeAlias = NDArray[np.int64]
__version__: str

@final
class Registry:
    @staticmethod
    def from_json(text: str | bytes) -> Registry: ...
    def to_json(self) -> str: ...
    def add(
        self,
        name: str,
        dtype: DTypeLike,
        shape: Sequence[Dim] | None,
        io: Io = "input",
        *,
        layers: int | None = None,
        port: int = 0,
    ) -> None: ...
    def add_symbol(self, name: str, min: int = 0, max: int | None = None) -> None: ...
    def add_state(self, output: str, input: str) -> None: ...
    @property
    def symbols(self) -> dict[str, tuple[int, int]]: ...
    @property
    def state(self) -> dict[str, str]: ...
    def resolve(self, name: str, values: Mapping[str, int]) -> tuple[int, ...]: ...
    def solve(self, shapes: Mapping[str, Sequence[int]]) -> dict[str, int]: ...
    def __len__(self) -> int: ...
    def __contains__(self, name: object, /) -> bool: ...
    def __getitem__(self, name: str, /) -> Spec: ...
    def __iter__(self) -> Iterator[Spec]: ...

def prepare(path: Path, options: ModelOptions) -> list[str]: ...
def dtype_of_onnx(code: int) -> np.dtype[Any]: ...
def onnx_code_of(dtype: np.dtype[Any]) -> int: ...
def cache_folder() -> str: ...
def cache_entries() -> list[CacheEntry]: ...
def clear_cache() -> int: ...
def check_options(options: Mapping[str, Any]) -> None: ...
def survey_model(source: Path | bytes) -> ModelSurvey: ...
def names_in_model(source: Path | bytes) -> tuple[list[bytes], list[DeclaredAxis], bool]: ...
@disjoint_base
class Session:
    @property
    def weights(self) -> WeightStats: ...
    @property
    def registry(self) -> Registry: ...
    @property
    def state_length(self) -> int: ...
    def get_modelmeta(self) -> ModelMetadata: ...
    def cancel(self) -> None: ...
    def reset_state(self) -> None: ...
    def set_state(self, name: str, value: Array) -> None: ...
    def truncate_state(self, length: int) -> None: ...

@disjoint_base
class Runner(Session):
    _inputs: list[Spec]
    _outputs: list[Spec]
    _defaults: list[Spec]
    def _open(
        self,
        source: Path | bytes,
        options: ModelOptions,
        split: str | None,
        budget: Size | None,
        partner: Runner | None,
        returns_memory: bool,
    ) -> None: ...
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Array],
        run_options: Any = None,
    ) -> list[NDArray[Any]]: ...
    def forget_plan(self) -> None: ...
    @property
    def stats(self) -> RunnerStats: ...

class Generator(Session):
    def _open(self, source: Path | bytes, options: ModelOptions) -> None: ...
    def _generate(
        self,
        prompt: _Row,
        max_new_tokens: int,
        stop: _Row,
        on_token: Callable[[int], object] | None,
        pick: Callable[[NDArray[Any]], int] | None,
        inputs: Mapping[str, Array],
        budget: Size | None,
        chunk: int | None,
        resume: bool,
    ) -> list[int]: ...
    @property
    def stats(self) -> GenerateStats: ...

@final
class Table:
    arena_bytes: int
    lower_bound_bytes: int
    peak_step: int
    def __len__(self) -> int: ...
    def plan(
        self,
        capacity: Size | None = None,
        strategy: str = "best",
        effort: int | None = None,
        time_limit: float | None = None,
        threads: int | None = None,
    ) -> None: ...
    def verify(self, offsets: _Row, capacity: Size | None) -> int: ...
    def columns(self) -> list[_Row]: ...
    def names(self) -> list[str]: ...
    def status(self) -> Literal["optimal", "feasible", "infeasible", "unknown"]: ...
    def micro(self) -> MicroNeeds | None: ...
    def save(self, paths: Iterable[Path]) -> None: ...

def table_from_arrays(
    lower: _Row,
    upper: _Row,
    size: _Row,
    alignments: _Row | None,
    alignment: object,
    names: Sequence[str] | None,
    pinned: Mapping[int, int],
    gaps: Mapping[int, Sequence[Sequence[int]]],
    parents: Mapping[int, tuple[int, int]],
) -> Table: ...
def table_from_graph(
    graph: Graph, alignment: Size | None = None, share_io: bool = False, reuse_inputs: bool = False
) -> Table: ...
def table_from_file(
    path: Path,
    alignment: Size | None = None,
    dims: Mapping[str, int] | None = None,
    kernels: str | None = None,
    ignore_offsets: bool = False,
    target: str | None = None,
) -> Table: ...
def verify_file(path: Path, capacity: Size | None, alignment: Size | None = None) -> int: ...
def save_file(path: Path, data: bytes) -> None: ...
@final
class Fitting:
    budget_bytes: int
    def run(
        self,
        model: Path | bytes,
        budget: Size | None,
        max_extra_macs: float,
        target: str | None,
        kernels: str | None,
        effort: int,
        fast_budget: Size | None,
        quantized_io: bool,
        loops: bool,
    ) -> None: ...
    def result(self) -> dict[str, Any]: ...
    def render(self, path: Path) -> bytes: ...
    def save_report(self, paths: Iterable[Path]) -> None: ...
