"""A model on ONNX Runtime, behind the interface of onnxruntime.InferenceSession."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tenstow import _core
from tenstow._errors import UnsupportedError
from tenstow._session_options import CPU, fixed_axes, settings_of
from tenstow._types import Dim, ModelOptions, Path, Size, Spec


class NodeArg(NamedTuple):
    """An input or an output, as onnxruntime describes one."""

    name: str
    type: str  # "tensor(float)"
    shape: list[Dim]


def node_arg(spec: Spec) -> NodeArg:
    dtype = {"float32": "float", "float64": "double"}.get(spec.dtype, spec.dtype)
    return NodeArg(spec.name, f"tensor({dtype.replace('_', '')})", list(spec.shape or ()))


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
        check_providers(providers or (), provider_options or ())
        if threads is None and sess_options is not None:
            threads = sess_options.intra_op_num_threads or None
        settings = settings_of(sess_options, path_or_bytes)
        options = ModelOptions(
            settings,
            threads,
            state,
            weight_budget,
            copy_weights,
            tiling=tiling,
            tile_bytes=tile_bytes,
        )
        self._open(path_or_bytes, options, split, budget, share_arena)
        self._fixed = fixed_axes(settings, path_or_bytes)

    def get_inputs(self) -> list[NodeArg]:
        inputs = {spec.name: node_arg(spec) for spec in self._inputs}
        for axis, extent in self._fixed.items():
            if axis.input in inputs:
                inputs[axis.input].shape[axis.axis] = extent
        return list(inputs.values())

    def get_outputs(self) -> list[NodeArg]:
        named: dict[Dim, Dim] = {axis.name: extent for axis, extent in self._fixed.items()}
        outputs = [node_arg(spec) for spec in self._outputs]
        return [item._replace(shape=[named.get(n, n) for n in item.shape]) for item in outputs]

    def get_providers(self) -> list[str]:
        return [CPU]
