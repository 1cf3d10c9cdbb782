"""Making a TFLite model fit a microcontroller."""

import os

from tenstow import _core
from tenstow._convert import spare_input
from tenstow._errors import NoFitError
from tenstow._types import Kernels, MicroNeeds, Path, Size


class Fit:
    """A model that stock TensorFlow Lite Micro runs with the same results as the original."""

    def __init__(self, fitting: _core.Fitting, source: Path | None) -> None:
        self._fitting, self._source = fitting, source
        result = fitting.result()
        self.model: bytes = result["model"]
        self.before: MicroNeeds = result["before"]
        self.after: MicroNeeds = result["after"]
        self.extra_macs_percent: float = result["extra_macs_percent"]
        self.new_operators: list[str] = result["new_operators"]
        """What the op resolver needs beyond the original's operators."""
        self.unchanged: str | None = result["unchanged"]
        """Why `model` is a copy of the original, if it is."""

    def save(self, path: Path) -> None:
        """Writes the model, whole or not at all."""
        spare_input(self._source, [path])
        _core.save_file(path, self.model)

    def save_report(self, *paths: Path) -> None:
        """Draws the arena before and after, as .html or .svg."""
        spare_input(self._source, paths)
        self._fitting.save_report(paths)

    def __repr__(self) -> str:
        return f"<Fit from {self.before.arena_bytes:,} to {self.after.arena_bytes:,} bytes>"


def fit(
    model: Path | bytes,
    *,
    budget: Size | None = None,
    max_extra_macs: float = 15,
    kernels: Kernels = "reference",
    effort: int = 100,
) -> Fit:
    """Rewrites a TFLite model, given as a file or as its bytes, to need a smaller arena.

    With a `budget`, it adds the least work that fits, or raises NoFitError. `max_extra_macs` and
    `effort` are percentages.
    """
    source = None if isinstance(model, bytes) else os.path.abspath(model)
    fitting = _core.Fitting()
    try:
        fitting.run(model, budget, max_extra_macs, kernels, effort)
    except NoFitError as error:
        error.best = Fit(fitting, source)
        error.needed_bytes = error.best.after.estimate_bytes
        raise
    return Fit(fitting, source)
