"""Python's values in the forms that the library takes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenstow._errors import ArgumentError


class Bfloat16AsBits:
    """NumPy takes no bfloat16 through DLPack, so this calls it uint16 on the way."""

    CODE_OFFSET, UNSIGNED, BFLOAT = 20, 1, 4  # Of DLTensor's dtype.code, and two of its values.

    def __init__(self, value: Any) -> None:
        self.value, self.renamed = value, False

    def __dlpack__(self, **_: Any) -> Any:
        import ctypes

        get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        capsule = self.value.__dlpack__()
        code = ctypes.c_uint8.from_address(get_pointer(capsule, b"dltensor") + self.CODE_OFFSET)
        if code.value == self.BFLOAT:
            code.value, self.renamed = self.UNSIGNED, True
        return capsule

    def array(self, bfloat16: np.dtype[Any]) -> NDArray[Any]:
        found = np.from_dlpack(self)
        return found.view(bfloat16) if self.renamed else found


def as_array(value: Any, dtype: np.dtype[Any] | None = None) -> NDArray[Any]:
    """A view where `value` has memory to share. Lists and Python's numbers become `dtype`."""
    if type(value).__name__ == "OrtValue":
        from tenstow._ort_values import view_of  # It needs the module that imports this one.

        return view_of(value)
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        if dtype is not None and dtype.name == "bfloat16":
            return Bfloat16AsBits(value).array(dtype)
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
