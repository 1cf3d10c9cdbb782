"""A PyTorch module as ExecuTorch programs, one planned by ExecuTorch and one by tenstow."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from executorch.exir import EdgeProgramManager, ExecutorchBackendConfig, passes
from executorch.runtime import Runtime

import tenstow.executorch


class Result(NamedTuple):
    arena_bytes: int  # Of all the arenas, as the .pte records them.
    outputs: list[bytes]


def run(
    edge: EdgeProgramManager, planner: Any, feeds: Sequence[Sequence[torch.Tensor]], **config: Any
) -> Result:
    """Runs the program once for each feed, in one method, so that state carries over."""
    edge = copy.deepcopy(edge)  # to_executorch changes it.
    made = edge.to_executorch(ExecutorchBackendConfig(memory_planning_pass=planner, **config))
    program = Runtime.get().load_program(made.buffer)
    method = program.load_method("forward")
    arenas = made.executorch_program.execution_plan[0].non_const_buffer_sizes
    outputs = [
        output.contiguous().numpy().tobytes()
        for feed in feeds
        for output in method.execute([tensor.clone() for tensor in feed])
    ]
    return Result(sum(arenas), outputs)


def compare(
    edge: EdgeProgramManager,
    feeds: Sequence[Sequence[torch.Tensor]],
    options: Mapping[str, Any] | None = None,
    **config: Any,
) -> tuple[Result, Result]:
    """Theirs and ours. It fails unless ours is no larger and has the same bits in its outputs."""
    theirs = run(edge, passes.MemoryPlanningPass(**options or {}), feeds, **config)
    ours = run(edge, tenstow.executorch.MemoryPlanningPass(**options or {}), feeds, **config)
    assert ours.outputs == theirs.outputs and any(map(any, ours.outputs)), "the outputs differ"
    assert ours.arena_bytes <= theirs.arena_bytes
    return theirs, ours
