"""Python's values in the forms that the library takes."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenstow._errors import ArgumentError
from tenstow._types import Path


def as_array(value: Any, dtype: np.dtype[Any] | None = None) -> NDArray[Any]:
    """A view where `value` has memory to share. Lists and Python's numbers become `dtype`."""
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        return np.from_dlpack(value)
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint8)
    found = np.asarray(value)
    untyped = type(value) in (list, tuple, range, int, float, bool) and found.dtype.kind in "biuf"
    if dtype is None or not untyped:
        return found
    with np.errstate(invalid="ignore"):
        wanted = found.astype(dtype)
    if dtype.kind in "biu" and not np.array_equal(found, wanted):
        raise ArgumentError(f"its values do not fit {dtype}")
    return wanted


def integers(name: str, value: Any, count: int | None = None, least: int = 0) -> NDArray[np.int64]:
    """One row of int64, with `count` values if that is given."""
    found = as_array(value)
    if found.ndim != 1 or (found.size and found.dtype.kind not in "iu"):
        shape = list(found.shape)
        raise ArgumentError(f"{name} must be one row of integers, not {found.dtype} {shape}")
    if count is not None and len(found) != count:
        raise ArgumentError(f"{name} has {len(found):,} values for {count:,} buffers")
    for index in (found.argmin(), found.argmax()) if found.size else ():
        if not least <= int(found[index]) < 1 << 63:
            raise ArgumentError(f"{name}[{index}] is {found[index]}, which is out of range")
    return np.require(found, np.int64, ["C", "A"])


def spare_input(source: Path | None, outputs: Iterable[Path]) -> None:
    if not source or not os.path.exists(source):
        return
    for output in outputs:
        if os.path.exists(output) and os.path.samefile(source, output):
            raise ArgumentError(
                f"{output}: writing it would replace the input; choose another name"
            )
