"""The library's statuses as exceptions. Running out of memory is Python's own MemoryError."""

from typing import Any


class Error(Exception):
    """The base of every exception below."""


class ArgumentError(Error, ValueError):
    """A name, dtype, shape or value is wrong, missing, or past a limit."""


class FormatError(Error, ValueError):
    """A file is malformed."""


class FileError(Error, OSError):
    """A file cannot be read or written, or changed while it was being opened."""


class NoFitError(Error):
    """Nothing within the capacity or the budget was found."""

    needed_bytes: int = 0
    """A capacity or budget that is known to be enough."""
    best: Any = None
    """From `plan` and `fit`: the smallest Plan or Fit that was found."""


class InvalidPlanError(Error):
    """Offsets overlap, break an alignment, or exceed the capacity."""


class UnsupportedError(Error):
    """The request is well formed, but not something that tenstow does."""


class UnavailableError(Error):
    """ONNX Runtime's library is missing or too old."""


class EngineError(Error, RuntimeError):
    """ONNX Runtime reported a failure."""


class StateError(Error, RuntimeError):
    """The right call at the wrong moment."""


class CancelledError(Error):
    """Another thread called `cancel`."""
