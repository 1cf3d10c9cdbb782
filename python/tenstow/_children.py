"""Patches the interpreters that multiprocessing starts afresh, as a fork would have.

multiprocessing sends each of them a pickled dictionary before anything else. One more entry in it
runs this file as it is unpickled. That imports nothing of tenstow or onnxruntime: it waits until
the child imports onnxruntime itself, so that a child which runs no model pays nothing.
"""

import contextlib
import functools
import importlib.util
import operator
import os
import runpy
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from multiprocessing import spawn
from types import ModuleType
from typing import Any

IN_A_CHILD, AWAITED = "tenstow's child", "onnxruntime"


def as_builtin(value: Any) -> str | int | None:
    """A child cannot unpickle the program's own classes, such as an enum, this early."""
    if isinstance(value, str):
        return str.__str__(value)
    with contextlib.suppress(TypeError):
        return operator.index(value)
    return None if value is None else bool(value)


class Inheritance:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options = {name: as_builtin(value) for name, value in options.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return runpy.run_path, (__file__, {"inherited": self.options}, IN_A_CHILD)


def bequeath(data: dict[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Adds to what `spawn.get_preparation_data` returns. A frozen program has no file to run."""
    return data | {"tenstow": os.access(__file__, os.R_OK) and Inheritance(options)}


class Heir:
    """A finder of modules that only watches. While it waits, it passes the options on too.

    It stays in place afterwards, since another thread may be going through the finders.
    """

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options, self.is_waiting, self.is_finding = options, True, False
        vars(spawn)["get_preparation_data"] = functools.partial(
            self.prepare_child, spawn.get_preparation_data
        )
        sys.meta_path.insert(0, self)
        self.patch_if_imported()

    def prepare_child(self, original: Callable[[str], dict[str, Any]], name: str) -> dict[str, Any]:
        return bequeath(original(name), self.options) if self.is_waiting else original(name)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != AWAITED or not self.is_waiting or self.is_finding:
            return None
        self.is_finding = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_finding = False
        loader: Any = spec and spec.loader
        with contextlib.suppress(AttributeError):  # There is none, or it cannot be changed.
            loader.exec_module = functools.partial(self.load, loader.exec_module)
        return spec

    def load(self, execute: Callable[[ModuleType], None], module: ModuleType) -> None:
        execute(module)
        if module.__name__ == AWAITED:
            self.patch_if_imported()

    def patch_if_imported(self) -> None:
        if AWAITED not in sys.modules or not self.is_waiting:
            return
        self.is_waiting = False
        try:
            import tenstow

            tenstow.patch(**self.options)
        except Exception as cause:  # The child may have other packages than its parent.
            print(f"tenstow leaves a child process to plain ONNX Runtime: {cause}", file=sys.stderr)


def renounce() -> None:
    """Undoes a patch that this process has inherited, and that is still waiting."""
    for finder in sys.meta_path:
        if type(finder).__module__ == IN_A_CHILD:
            vars(finder)["is_waiting"] = False


if __name__ == IN_A_CHILD:
    Heir(globals()["inherited"])
