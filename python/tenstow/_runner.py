"""A model on ONNX Runtime, behind the interface of onnxruntime.InferenceSession."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tenstow import _core
from tenstow._errors import UnsupportedError
from tenstow._types import Dim, Path, Size, Spec

CPU = "CPUExecutionProvider"
# The settings of onnxruntime.SessionOptions that change what is computed or written. The others
# concern logging, or the memory that the runner now manages.
FIXED_SETTINGS = (
    "graph_optimization_level",
    "execution_mode",
    "execution_order",
    "use_deterministic_compute",
    "use_per_session_threads",
    "enable_profiling",
    "optimized_model_filepath",
)


class NodeArg(NamedTuple):
    """An input or an output, as onnxruntime describes one."""

    name: str
    type: str  # "tensor(float)"
    shape: list[Dim]


def node_arg(spec: Spec) -> NodeArg:
    dtype = {"float32": "float", "float64": "double"}.get(spec.dtype, spec.dtype)
    return NodeArg(spec.name, f"tensor({dtype.replace('_', '')})", list(spec.shape or ()))


def threads_of(settings: Any) -> int | None:
    defaults = type(settings)()
    for name in FIXED_SETTINGS:
        if getattr(settings, name) != getattr(defaults, name):
            raise UnsupportedError(f"sess_options.{name} must be {getattr(defaults, name)!r}")
    if settings.has_providers():
        raise UnsupportedError(f"sess_options names providers, but a Runner uses only {CPU}")
    return settings.intra_op_num_threads or None


def check_providers(providers: Sequence[Any], options: Sequence[Any]) -> None:
    asked = dict((item, None) if isinstance(item, str) else item for item in providers)
    asked.update(zip(list(asked), options, strict=False))
    asked.pop("AzureExecutionProvider", None)  # Every wheel lists it, and it computes nothing.
    if providers and CPU not in asked:
        raise UnsupportedError(f"a Runner uses only {CPU}, which is not among the providers")
    if asked.pop(CPU, None):
        raise UnsupportedError(f"a Runner takes no options for {CPU}")
    if asked:
        warnings.warn(f"a Runner uses {CPU}, not {', '.join(asked)}", stacklevel=3)


class Runner(_core.Runner):
    """Runs an ONNX model out of one planned arena, in place of onnxruntime.InferenceSession.

    `split` names an outer dimension to run in slices, and `budget` bounds the arena and the
    outputs. `state` maps outputs to the inputs that they become on the next run, beyond the pairs
    with the usual names. Runners joined by `share_arena` take turns in one arena, as do threads
    that use one Runner.
    """

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: Any = None,
        providers: Sequence[str | tuple[str, dict[Any, Any]]] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        *,
        threads: int | None = None,
        split: str | None = None,
        budget: Size | None = None,
        state: Mapping[str, str] | None = None,
        share_arena: "Runner | None" = None,
        copy_weights: bool = False,
    ) -> None:
        check_providers(providers or (), provider_options or ())
        theirs = None if sess_options is None else threads_of(sess_options)
        options = (theirs if threads is None else threads, state or {}, split, budget, share_arena)
        if not isinstance(path_or_bytes, bytes):
            self._open(path_or_bytes, copy_weights, *options)
            return
        import tempfile  # Slow to import, and seldom needed.

        # A folder of its own, so that the model can name no other file as its external data.
        with tempfile.TemporaryDirectory(prefix="tenstow-") as folder:
            path = os.path.join(folder, "model.onnx")
            with open(path, "wb") as file:
                file.write(path_or_bytes)
            self._open(path, True, *options)

    def get_inputs(self) -> list[NodeArg]:
        return [node_arg(spec) for spec in self._inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [node_arg(spec) for spec in self._outputs]

    def get_providers(self) -> list[str]:
        return [CPU]
