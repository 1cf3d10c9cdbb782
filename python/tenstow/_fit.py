"""Making a TFLite model fit a microcontroller."""

import os
from typing import NamedTuple

from tenstow import _core
from tenstow._errors import NoFitError
from tenstow._types import Kernels, MicroNeeds, Path, Size, Target


class Port(NamedTuple):
    """An input or output that `quantized_io` changed. A real value is (n - zero_point) * scale."""

    position: int
    name: str
    dtype: str
    scale: float
    zero_point: int


class Fit:
    """A model that stock TensorFlow Lite Micro runs with the same results as the original."""

    def __init__(self, fitting: _core.Fitting, source: Path | None) -> None:
        self._fitting, self._source = fitting, source
        result = fitting.result()
        self.model: bytes = result["model"]
        self.before: MicroNeeds = result["before"]
        self.after: MicroNeeds = result["after"]
        self.extra_macs_percent: float = result["extra_macs_percent"]
        self.extra_instructions_percent: float = result["extra_instructions_percent"]
        """Expected with the target's kernels."""
        self.extra_copied_bytes: int = result["extra_copied_bytes"]
        self.fast_arena_bytes: int = result["fast_arena_bytes"]
        """This and `slow_arena_bytes` are sizes to start from for two arenas."""
        self.slow_arena_bytes: int = result["slow_arena_bytes"]
        self.loops: int = result["loops"]
        self.quantized_inputs = [Port(*port) for port in result["quantized_inputs"]]
        self.quantized_outputs = [Port(*port) for port in result["quantized_outputs"]]
        self.quantized_io_arena_bytes: int | None = result["quantized_io_arena_bytes"]
        """About what the arena would be with `quantized_io`, if that would save bytes."""
        self.warning: str | None = result["warning"]
        self.new_operators: list[str] = result["new_operators"]
        """What the op resolver needs beyond the original's operators."""
        self.unchanged: str | None = result["unchanged"]
        """Why `model` is a copy of the original, if it is."""

    def save(self, path: Path) -> None:
        """Writes the model, whole or not at all, as a C header if `path` ends in .h."""
        _core.spare_input(self._source, [path])
        _core.save_file(path, self._fitting.render(path))

    def save_report(self, *paths: Path) -> None:
        """Draws the arena before and after, as .html or .svg."""
        _core.spare_input(self._source, paths)
        self._fitting.save_report(paths)

    def __repr__(self) -> str:
        return f"<Fit from {self.before.arena_bytes:,} to {self.after.arena_bytes:,} bytes>"


def fit(
    model: Path | bytes,
    *,
    budget: Size | None = None,
    max_extra_macs: float = 15,
    target: Target | None = None,
    kernels: Kernels | None = None,
    effort: int = 100,
    fast_budget: Size | None = None,
    quantized_io: bool = False,
    loops: bool = True,
) -> Fit:
    """Rewrites a TFLite model, given as a file or as its bytes, to need a smaller arena.

    With a `budget`, or a `fast_budget` for the planned part alone, it adds the least work that
    fits, or raises NoFitError. A `target` brings its own `kernels`. `max_extra_macs` and `effort`
    are percentages.
    """
    source = None if isinstance(model, bytes) else os.path.abspath(model)
    fitting = _core.Fitting()
    try:
        fitting.run(
            model, budget, max_extra_macs, target, kernels, effort, fast_budget, quantized_io, loops
        )
    except NoFitError as error:
        error.best = best = Fit(fitting, source)
        whole = best.after.estimate_bytes
        error.needed_bytes = whole if 0 < fitting.budget_bytes < whole else best.fast_arena_bytes
        raise
    return Fit(fitting, source)
