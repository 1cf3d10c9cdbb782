"""The tensor layer for inference: pack a model's tensors into the least memory, and run it."""

from tenstow._core import Registry, __version__, cache_entries, cache_folder, clear_cache
from tenstow._errors import (
    ArgumentError,
    CancelledError,
    EngineError,
    Error,
    FileError,
    FormatError,
    InvalidPlanError,
    NoFitError,
    StateError,
    UnavailableError,
    UnsupportedError,
)
from tenstow._fit import Fit, fit
from tenstow._generate import ContextWarning, Generator, generate
from tenstow._graph import Graph, Op, Value
from tenstow._io_binding import IOBinding
from tenstow._patch import patch, runner_of, unpatch
from tenstow._plan import Plan, plan, verify
from tenstow._prepare import prepare
from tenstow._runner import NodeArg, Runner
from tenstow._scheduler import Scheduler, Sequence
from tenstow._served import FallbackWarning
from tenstow._types import (
    CacheEntry,
    GenerateStats,
    MicroNeeds,
    ModelMetadata,
    RunnerStats,
    Spec,
    WeightStats,
)

__all__ = [
    "ArgumentError",
    "CacheEntry",
    "CancelledError",
    "ContextWarning",
    "EngineError",
    "Error",
    "FallbackWarning",
    "FileError",
    "Fit",
    "FormatError",
    "GenerateStats",
    "Generator",
    "Graph",
    "IOBinding",
    "InvalidPlanError",
    "MicroNeeds",
    "ModelMetadata",
    "NoFitError",
    "NodeArg",
    "Op",
    "Plan",
    "Registry",
    "Runner",
    "RunnerStats",
    "Scheduler",
    "Sequence",
    "Spec",
    "StateError",
    "UnavailableError",
    "UnsupportedError",
    "Value",
    "WeightStats",
    "__version__",
    "cache_entries",
    "cache_folder",
    "clear_cache",
    "fit",
    "generate",
    "patch",
    "plan",
    "prepare",
    "runner_of",
    "unpatch",
    "verify",
]
