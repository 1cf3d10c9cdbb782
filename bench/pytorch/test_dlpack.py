"""The C library's DLPack calls against PyTorch's."""

import ctypes
import os
from typing import Any

import pytest
import torch

LIBRARY = ctypes.CDLL(os.environ["TENSTOW_LIBRARY"])
CAPSULE = b"dltensor_versioned"
READ, PINNED = 1, 3


class Memory(ctypes.Structure):
    _fields_ = (("ops", ctypes.c_void_p), ("device", ctypes.c_uint32), ("rest", ctypes.c_char * 28))


def through_tenstow(tensor: torch.Tensor, memory: Any) -> torch.Tensor:
    open_capsule, new_capsule = (
        ctypes.pythonapi.PyCapsule_GetPointer,
        ctypes.pythonapi.PyCapsule_New,
    )
    open_capsule.restype, new_capsule.restype = ctypes.c_void_p, ctypes.py_object
    given = ctypes.py_object(tensor.__dlpack__(max_version=(1, 1)))
    managed = ctypes.c_void_p(open_capsule(given, CAPSULE))
    view, error = (ctypes.c_uint64 * 32)(), ctypes.create_string_buffer(4096)
    assert not LIBRARY.tsw_tensor_from_dlpack(managed, memory, READ, view, error), error.raw[4:200]
    assert not LIBRARY.tsw_tensor_to_dlpack(view, None, ctypes.byref(managed), error)
    return torch.from_dlpack(new_capsule(managed, CAPSULE, None))


@pytest.mark.parametrize("pinned", [False, True])
@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.bfloat16, torch.float8_e4m3fn, torch.float4_e2m1fn_x2], ids=str
)
def test_a_tensor_comes_back_as_it_went(dtype: torch.dtype, pinned: bool) -> None:
    LIBRARY.tsw_memory_cpu.restype = ctypes.POINTER(Memory)
    # Host memory stands in for pinned memory, which needs a GPU.
    memory = Memory.from_buffer_copy(LIBRARY.tsw_memory_cpu().contents)
    if pinned:
        memory.device = PINNED
    tensor = torch.arange(24, dtype=torch.uint8).view(2, 12).view(dtype)
    back = through_tenstow(tensor, ctypes.byref(memory))
    assert (back.dtype, back.shape, back.data_ptr()) == (dtype, tensor.shape, tensor.data_ptr())
