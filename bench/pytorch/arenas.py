"""The planned bytes of public models under ExecuTorch's planner and under tenstow's.

The vision models have seeded weights, and the others their published ones. Name models to run only
those.
"""

import statistics
import sys
from typing import Any

import programs
import torch
import torchvision
import transformers
from executorch.exir import ExecutorchBackendConfig, to_edge

import tenstow.executorch

VISION = ("mobilenet_v2", "mobilenet_v3_small", "efficientnet_b0", "resnet18", "squeezenet1_1")
TEXT = {
    "MiniLM-L6": "sentence-transformers/all-MiniLM-L6-v2",
    "distilgpt2": "distilbert/distilgpt2",
}


class HiddenStates(torch.nn.Module):
    def __init__(self, repository: str) -> None:
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(repository, attn_implementation="eager")

    def forward(self, ids: torch.Tensor) -> Any:
        return self.model(input_ids=ids, use_cache=False).last_hidden_state


def load(name: str) -> tuple[torch.nn.Module, torch.Tensor]:
    torch.manual_seed(0)
    if name in TEXT:
        return HiddenStates(TEXT[name]).eval(), torch.randint(1000, (1, 128))
    model = torchvision.models.get_model(name)
    # Untrained, the deep ones answer almost zero unless their batch norms have seen some data.
    with torch.no_grad():
        for _ in range(20):
            model(torch.randn(2, 3, 64, 64))
    return model.eval(), torch.randn(1, 3, 224, 224)


def row(name: str, *cells: object) -> None:
    print(f"{name:<20}" + "".join(f"{cell!s:>18}" for cell in cells), flush=True)


def main() -> None:
    row("", "ExecuTorch", "with reinplace", "no sharing", "tenstow", "saved", "of reinplace")
    savings = []
    for name in sys.argv[1:] or (*VISION, *TEXT):
        model, example = load(name)
        edge = to_edge(torch.export.export(model, (example,)))
        theirs, ours = programs.compare(edge, [[example]])
        default = ExecutorchBackendConfig().memory_planning_pass
        reinplaced = programs.run(edge, default, [], run_reinplace_pass=True)
        placed = programs.run(edge, tenstow.executorch.MemoryPlanningPass(share_storage=False), [])
        savings.append([1 - ours.arena_bytes / peer.arena_bytes for peer in (theirs, reinplaced)])
        sizes = (f"{one.arena_bytes:,}" for one in (theirs, reinplaced, placed, ours))
        row(name, *sizes, *(f"{saved:.1%}" for saved in savings[-1]))
    row("mean", *[""] * 4, *(f"{statistics.mean(each):.1%}" for each in zip(*savings, strict=True)))


if __name__ == "__main__":
    main()
