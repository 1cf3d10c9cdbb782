"""The pass on ExecuTorch's own runtime: the same bits as under its planner, in no more memory."""

from collections.abc import Callable
from typing import Any

import programs
import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import EdgeProgramManager, to_edge, to_edge_transform_and_lower
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from torch import Tensor
from torch.nn import functional

import tenstow.executorch

SHAPE = (2, 5, 259)  # Its rows take the vectorised paths, and leave a tail.
WEIGHTS = torch.linspace(0.5, 2, 259)
ROWS = torch.linspace(0.5, 2, 5)
# Any other operator that runs in place is the function of its name.
OPERATORS: dict[str, Callable[[Tensor], Tensor]] = {
    "add": lambda x: WEIGHTS + x + x.shape[0],
    "sub": lambda x: torch.sub(WEIGHTS, x, alpha=2) - WEIGHTS,
    "mul": lambda x: x * x * ROWS[:, None],
    "div": lambda x: WEIGHTS / x / 3,
    "pow": lambda x: x**1.5,
    "clamp": lambda x: x.clamp(0.3, 0.6),
    "hardtanh": lambda x: functional.hardtanh(x, 0.3, 0.6),
    "elu": lambda x: functional.elu(x - 0.5),
    "gelu": lambda x: functional.gelu(functional.gelu(x), approximate="tanh"),
    "leaky_relu": lambda x: functional.leaky_relu(x - 0.5),
    "maximum": lambda x: torch.maximum(x, WEIGHTS),
    "minimum": lambda x: torch.minimum(WEIGHTS, x),
    "where": lambda x: torch.where(WEIGHTS > 1, x, WEIGHTS),
    "masked_fill": lambda x: x.masked_fill(WEIGHTS > 1, 7),
    "_softmax": lambda x: x.softmax(1).softmax(2),
    "native_layer_norm": lambda x: functional.layer_norm(x, [259], WEIGHTS, WEIGHTS),
    "_native_batch_norm_legit_no_training": lambda x: functional.batch_norm(x, ROWS, ROWS),
    "copies": lambda x: x.unsqueeze(0).expand(1, *SHAPE).squeeze(0).clone() * 2,
}


class Function(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Any:
        return self.function(x)


def feeds(*shape: int) -> list[list[Tensor]]:
    torch.manual_seed(0)
    return [[torch.rand(shape or SHAPE) + 0.01] for _ in range(3)]


def edge_of(function: Any, example: list[Tensor], **options: Any) -> EdgeProgramManager:
    module = function if isinstance(function, torch.nn.Module) else Function(function)
    return to_edge(torch.export.export(module.eval(), tuple(example), **options))


@pytest.mark.parametrize("name", sorted({*tenstow.executorch._IN_PLACE, *OPERATORS}))
def test_an_operator_runs_in_place(name: str) -> None:
    function = OPERATORS.get(name) or getattr(torch, name)
    _, ours = programs.compare(edge_of(function, feeds()[0]), feeds())
    assert ours.arena_bytes < 1.5 * feeds()[0][0].nbytes


def test_an_input_that_is_read_again_is_spared() -> None:
    def function(x: Tensor) -> Any:
        kept = x.exp()
        view, copy = kept.view(-1, 259), kept.clone()
        return (kept.sin() + 1).view(-1, 259) * view, copy.cos(), kept

    programs.compare(edge_of(function, feeds()[0]), feeds())


@pytest.mark.parametrize(("axis", "copies"), [(0, 2), (1, 2), (2, 4)])
def test_a_concatenation_holds_its_inputs_if_they_are_contiguous(axis: int, copies: int) -> None:
    given = feeds(1, 4, 64)
    edge = edge_of(lambda x: torch.cat([x.sin(), x.cos()], axis).relu(), given[0])
    assert programs.compare(edge, given)[1].arena_bytes == copies * given[0][0].nbytes


def test_a_change_of_memory_format_is_a_real_copy() -> None:
    def function(x: Tensor) -> Tensor:
        last = x.sin().to(memory_format=torch.channels_last)
        return (last * last).contiguous() + x

    given = feeds(2, 3, 4, 5)
    programs.compare(edge_of(function, given[0]), given)


def test_dynamic_shapes_share_nothing_since_their_parts_move() -> None:
    def function(x: Tensor) -> Any:
        sine, cosine = x.sin(), x.cos()
        return torch.cat([sine, x.exp(), cosine]).sum(1), cosine + sine

    rows = {"x": {0: torch.export.Dim("rows", max=40)}}
    edge = edge_of(function, feeds(8, 16)[0], dynamic_shapes=rows)
    programs.compare(edge, [feeds(count, 16)[0] for count in (40, 2, 17)])


class Stateful(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.ones(SHAPE))

    def forward(self, x: Tensor) -> Tensor:
        before = self.total.clone()
        self.total.copy_(x.sin())
        return (before * 0.5 + x).exp()


@pytest.mark.parametrize("reinplace", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"alloc_graph_input": False}, {"share_mutable_buffers": True}, {"alignment": 256}],
    ids=str,
)
def test_state_and_options(options: dict[str, Any], reinplace: bool) -> None:
    config = {"passes": [InitializedMutableBufferPass(["total"])], "run_reinplace_pass": reinplace}
    programs.compare(edge_of(Stateful(), feeds()[0]), feeds(), options, **config)


def test_control_flow() -> None:
    def function(x: Tensor) -> Tensor:
        y = x.sin().exp().sqrt()
        chosen = torch.cond(x[0, 0, 0] > 0.5, lambda y: y.cos().exp(), lambda y: y * 2 + 1, (y,))
        return (chosen.relu() + y).tanh()

    given = feeds()
    given[0][0][0, 0, 0], given[1][0][0, 0, 0] = 0, 1
    theirs, ours = programs.compare(edge_of(function, given[0]), given)
    assert ours.arena_bytes < theirs.arena_bytes


def test_delegates_among_other_operators() -> None:
    linear = torch.nn.Linear(259, 259)
    module = torch.nn.Sequential(linear, Function(lambda x: x.erf().cumsum(1).erf()), linear)
    exported = torch.export.export(module.eval(), tuple(feeds()[0]))
    edge = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()])
    programs.compare(edge, feeds())
