"""The library's statuses as exceptions. Running out of memory is Python's own MemoryError."""

import functools
import sys
from typing import Any


class Error(Exception):
    """The base of every exception below."""

    tokens: Any = None
    """From `generate` and `generate_many`: what they had made by then."""


class ArgumentError(Error, ValueError):
    """A name, dtype, shape or value is wrong, missing, or past a limit."""


class LimitError(ArgumentError):
    """It is past one of tenstow's own limits."""


class FormatError(Error, ValueError):
    """A file is malformed."""


class FileError(Error, OSError):
    """A file cannot be read or written, or changed while it was being opened."""


class NoFitError(Error):
    """Nothing within the capacity or the budget was found."""

    needed_bytes: int = 0
    """A capacity or budget that what was refused would fit. Zero for a weight budget."""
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
    """Another thread called `cancel`, or set `terminate`."""


# What onnxruntime may raise where we raise each of these. The library does not keep ONNX Runtime's
# own code, so one exception has to stand for several.
COUNTERPARTS: dict[type[Error], tuple[str, ...]] = {
    ArgumentError: ("InvalidArgument",),
    FileError: ("NoSuchFile", "Fail"),
    FormatError: ("InvalidProtobuf", "InvalidGraph", "InvalidArgument", "Fail"),
    EngineError: ("Fail", "InvalidArgument", "RuntimeException", "InvalidGraph", "NotImplemented"),
    CancelledError: ("Fail",),
}


def imported_onnxruntime() -> Any:
    """That package's extension module, or None if the program has not imported it."""
    return sys.modules.get("onnxruntime.capi.onnxruntime_pybind11_state")


def also_onnxruntimes(error: Error) -> Error:
    """Lets `error` be caught as onnxruntime's too, in a program that has imported that."""
    theirs = imported_onnxruntime()
    ours: type = type(error)
    if theirs and ours in COUNTERPARTS:
        error.__class__ = joint_class(ours, theirs)
    return error


@functools.cache
def joint_class(ours: type[Error], theirs: Any) -> type[Error]:
    bases = (ours, *(getattr(theirs, name) for name in COUNTERPARTS[ours]))
    members = {
        "__module__": ours.__module__,
        "__reduce__": lambda error: (also_onnxruntimes, (ours(*error.args),)),
    }
    return type(ours.__name__, bases, members)
