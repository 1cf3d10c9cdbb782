"""onnxruntime's OrtValue, and bare addresses, as NumPy arrays and back."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenstow import _core
from tenstow._errors import ArgumentError


class Bytes:
    """Memory at an address, which lasts as long as `owner`."""

    def __init__(self, address: int, size: int, owner: object) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "data": (address, False),
            "shape": (size,),
            "typestr": "|u1",
            "version": 3,
        }


def view_at(
    address: int, element_type: Any, shape: Sequence[int], owner: object = None
) -> NDArray[Any]:
    """`element_type` is NumPy's, or ONNX's number for it."""
    numbered = isinstance(element_type, int)
    dtype = _core.dtype_of_onnx(element_type) if numbered else np.dtype(element_type)
    size = math.prod(shape) * dtype.itemsize
    if size <= 0:
        return np.empty(tuple(shape), dtype)
    if not address:
        raise ArgumentError("the address is zero")
    return np.asarray(Bytes(address, size, owner)).view(dtype).reshape(tuple(shape))


def view_of(value: Any) -> NDArray[Any]:
    if not (value.has_value() and value.is_tensor() and value.device_name().lower() == "cpu"):
        raise ArgumentError("an OrtValue must hold a dense tensor on the CPU")
    return view_at(value.data_ptr(), value.element_type(), value.shape(), value)


def copy_to_ort_value(array: NDArray[Any]) -> Any:
    """A copy, since onnxruntime passes values on without whatever owns their memory."""
    from onnxruntime import OrtValue

    value = OrtValue.ortvalue_from_shape_and_type(array.shape, _core.onnx_code_of(array.dtype))
    view_of(value)[...] = array
    return value
