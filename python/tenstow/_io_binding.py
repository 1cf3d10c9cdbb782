"""Inputs and outputs named ahead of a run, behind the interface of onnxruntime.IOBinding."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenstow._convert import as_array
from tenstow._errors import EngineError, Error
from tenstow._ort_values import copy_to_ort_value, view_at
from tenstow._types import Array

# The attribute under which a patched onnxruntime.IOBinding keeps one of these.
BINDING = "_tenstow_binding"


def check_device(device_type: str) -> None:
    if device_type != "cpu":
        raise EngineError(f"a binding takes memory on the cpu, not on {device_type}")


class IOBinding:
    """Inputs are read in place at each run. An output with memory of its own is copied there.

    A run that fails raises a RuntimeError, as onnxruntime's does.
    """

    def __init__(self) -> None:
        self._inputs: dict[str, Any] = {}
        # Each output's OrtValue or array, or None if the run is to allocate it.
        self._targets: dict[str, Any] = {}
        self._results: dict[str, Any] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        is_strided = isinstance(arr_on_cpu, np.ndarray) and not arr_on_cpu.flags.c_contiguous
        self._inputs[name] = np.array(arr_on_cpu, order="C") if is_strided else arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        check_device(device_type)
        self._inputs[name] = view_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        check_device(device_type)
        target = None
        if buffer_ptr is not None:
            if element_type is None or shape is None:
                raise ValueError("an output with a buffer_ptr needs its element_type and shape")
            target = view_at(buffer_ptr, element_type, shape)
        self._targets[name] = self._results[name] = target

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        self._targets[name] = self._results[name] = ortvalue

    def synchronize_inputs(self) -> None:
        """Memory on the CPU needs nothing."""

    synchronize_outputs = synchronize_inputs

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._results.clear()

    def get_outputs(self) -> list[Any]:
        """As OrtValues, in the order in which they were bound."""
        for name, result in self._made().items():
            if isinstance(result, np.ndarray):
                self._results[name] = copy_to_ort_value(result)
        return list(self._results.values())

    def get_outputs_as_ortvaluevector(self) -> Any:
        from onnxruntime.capi._pybind_state import OrtValueVector

        vector = OrtValueVector()
        for value in self.get_outputs():
            vector.push_back(value._get_c_value())
        return vector

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [as_array(result).copy() for result in self._made().values()]

    def _copy_to(self, theirs: Any) -> None:
        """Binds the same in an onnxruntime.IOBinding, which then needs this one to live."""
        for name, value in self._inputs.items():
            is_value = isinstance(value, sys.modules["onnxruntime"].OrtValue)
            (theirs.bind_ortvalue_input if is_value else theirs.bind_cpu_input)(name, value)
        for name, result in self._results.items():
            if result is None:
                theirs.bind_output(name)
            elif isinstance(result, np.ndarray):
                theirs.bind_output(name, "cpu", 0, result.dtype, result.shape, result.ctypes.data)
            else:
                theirs.bind_ortvalue_output(name, result)

    def _made(self) -> dict[str, Any]:
        for name, result in self._results.items():
            if result is None:
                raise EngineError(f'no run has made output "{name}"')
        return self._results

    def _run(self, run: Callable[..., list[Any]], run_options: Any) -> None:
        if not self._targets:
            raise EngineError("no output is bound")
        try:
            outputs = run(list(self._targets), self._inputs, run_options)
        except Error as cause:
            raise EngineError(*cause.args) from cause
        for (name, target), output in zip(self._targets.items(), outputs, strict=True):
            # An OrtValue that has been handed out is filled again, as onnxruntime's is.
            holder = self._results[name]
            is_free = target is None and (holder is None or isinstance(holder, np.ndarray))
            room = output if is_free else as_array(holder)
            fits = (room.dtype, room.shape) == (output.dtype, output.shape)
            if fits and not is_free:
                room[...] = output
            elif target is None:
                self._results[name] = output
            else:
                raise EngineError(
                    f'output "{name}" is {output.dtype} {list(output.shape)}, but is bound as '
                    f"{room.dtype} {list(room.shape)}"
                )
