"""A model on ONNX Runtime, behind the interface of onnxruntime.InferenceSession."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tenstow import _core
from tenstow._errors import CancelledError, Error, UnsupportedError, also_onnxruntimes
from tenstow._io_binding import BINDING, IOBinding
from tenstow._ort_values import copy_to_ort_value
from tenstow._session_options import (
    CPU,
    HARMLESS_PROVIDERS,
    check_no_adapters,
    session_without_inputs,
    settings_of,
)
from tenstow._types import Array, Dim, ModelOptions, Path, Size, Spec


class NodeArg(NamedTuple):
    """An input or an output, as onnxruntime describes one."""

    name: str
    type: str  # "tensor(float)"
    shape: list[Dim]


def node_arg(spec: Spec) -> NodeArg:
    dtype = {"float32": "float", "float64": "double"}.get(spec.dtype, spec.dtype)
    return NodeArg(spec.name, f"tensor({dtype.replace('_', '')})", list(spec.shape or ()))


def other_providers(providers: Sequence[Any] | None) -> list[str]:
    names = [item if isinstance(item, str) else item[0] for item in providers or ()]
    return [name for name in names if name not in HARMLESS_PROVIDERS]


def check_providers(providers: Sequence[Any] | None) -> None:
    """Their options do not matter: ONNX Runtime ignores those of its CPU provider."""
    others = other_providers(providers)
    if others and len(others) == len(providers or ()):
        raise UnsupportedError(f"a Runner uses only {CPU}, which is not among the providers")
    if others:
        warnings.warn(f"a Runner uses {CPU}, not {', '.join(others)}", stacklevel=3)


def start_run(
    run: Callable[..., list[Any]],
    output_names: Sequence[str] | None,
    input_feed: Mapping[str, Array],
    callback: Callable[[list[Any], Any, str], object],
    user_data: Any,
    run_options: Any = None,
) -> None:
    inputs = dict(input_feed)

    def finish() -> None:
        try:
            outputs, failure = run(output_names, inputs, run_options), ""
        except Exception as cause:  # The caller waits for the callback, whatever went wrong.
            outputs, failure = [], str(cause) or type(cause).__name__
        callback(outputs, user_data, failure)

    threading.Thread(target=finish).start()


class Runner(_core.Runner):
    """Runs an ONNX model out of one planned arena, in place of onnxruntime.InferenceSession.

    Threads may share one, and run at the same time. `split` names an outer dimension to run in
    slices, and `budget` bounds the arena and the outputs. `state` asks for outputs to be kept as
    the next run's inputs: True for those with the usual names, or a map from output to input.
    Runners joined by `share_arena` take turns in one arena. `weight_budget` bounds the weights
    that are resident at once, and `copy_weights` keeps them out of the cache. Large runs are made
    in pieces of about `tile_bytes`, with the same bits, unless `tiling` is False.
    """

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: Any = None,
        providers: Sequence[str | tuple[str, dict[Any, Any]]] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        *,
        disabled_optimizers: Iterable[str] | None = None,
        enable_fallback: bool = True,
        threads: int | None = None,
        split: str | None = None,
        budget: Size | None = None,
        state: bool | Mapping[str, str] | None = None,
        share_arena: "Runner | None" = None,
        weight_budget: Size | None = None,
        copy_weights: bool = False,
        tiling: bool = True,
        tile_bytes: Size | None = None,
    ) -> None:
        check_providers(providers)
        if threads is None and sess_options is not None:
            threads = sess_options.intra_op_num_threads or None
        settings = settings_of(sess_options, path_or_bytes, disabled_optimizers)
        options = ModelOptions(
            settings,
            threads,
            state,
            weight_budget,
            copy_weights,
            tiling=tiling,
            tile_bytes=tile_bytes,
        )
        returns_memory = sess_options is not None and not sess_options.enable_cpu_mem_arena
        try:
            self._open(path_or_bytes, options, split, budget, share_arena, returns_memory)
        except Error as cause:
            also_onnxruntimes(cause)
            raise
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._sess_options = sess_options

    def get_inputs(self) -> list[NodeArg]:
        return [node_arg(spec) for spec in self._inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [node_arg(spec) for spec in self._outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [node_arg(spec) for spec in self._defaults]

    def get_session_options(self) -> Any:
        import onnxruntime

        return self._sess_options or onnxruntime.SessionOptions()

    def get_providers(self) -> list[str]:
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU: {}}

    def set_providers(
        self, providers: Sequence[Any] | None = None, provider_options: Any = None
    ) -> None:
        if other_providers(providers):
            raise UnsupportedError(f"a Runner uses only {CPU}")

    def disable_fallback(self) -> None:
        """There is no other provider to fall back on."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """There is no profile, so no name of a file."""
        return ""

    def get_profiling_start_time_ns(self) -> int:
        return 0

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        outputs = self.run(output_names, input_dict_ort_values, run_options)
        return [copy_to_ort_value(output) for output in outputs]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Array],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """A new thread gives `callback` the outputs, `user_data`, and "" or an error's text."""
        start_run(self.run, output_names, input_feed, callback, user_data, run_options)

    def io_binding(self) -> IOBinding:
        return IOBinding()

    def run_with_iobinding(self, iobinding: Any, run_options: Any = None) -> None:
        binding = getattr(iobinding, BINDING, iobinding)
        if not isinstance(binding, IOBinding):
            raise UnsupportedError("a Runner needs the binding that its io_binding() returns")
        binding._run(self.run, run_options)

    @property
    def _sess(self) -> Any:
        """Lets optimum make an onnxruntime.IOBinding, which it does not use on the CPU."""
        return session_without_inputs()._sess

    def _check_run_options(self, run_options: Any) -> None:
        if self._defaults:
            check_no_adapters(run_options)
        if run_options.terminate:
            raise CancelledError("the run was cancelled")
