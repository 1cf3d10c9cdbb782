"""Patches the interpreters that multiprocessing starts afresh, as a fork would have.

multiprocessing sends each of them a pickled dictionary before anything else. One more entry in it
runs this file as it is unpickled. That imports nothing of tenstow or onnxruntime: it waits until
the child imports onnxruntime itself, so that a child which runs no model pays nothing.
"""

import functools
import os
import runpy
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from multiprocessing import spawn
from types import ModuleType
from typing import Any

IN_A_CHILD, AWAITED = "tenstow's child", "onnxruntime"


class Inheritance:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options = dict(options)

    def __reduce__(self) -> tuple[Any, ...]:
        return runpy.run_path, (__file__, {"inherited": self.options}, IN_A_CHILD)


def prepare_child(
    options: Mapping[str, Any], original: Callable[[str], dict[str, Any]], name: str
) -> dict[str, Any]:
    """In place of `spawn.get_preparation_data`. A frozen program has no file to run."""
    return original(name) | {"tenstow": os.path.isfile(__file__) and Inheritance(options)}


class Heir:
    """A finder of modules that only watches. Until it patches, it passes the options on too."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options, self.original = options, spawn.get_preparation_data
        vars(spawn)["get_preparation_data"] = functools.partial(
            prepare_child, options, self.original
        )
        sys.meta_path.insert(0, self)
        self.patch_if_imported()

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        others = [finder for finder in sys.meta_path if finder is not self and name == AWAITED]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            vars(spec.loader)["exec_module"] = functools.partial(self.load, spec.loader.exec_module)
        return spec

    def load(self, execute: Callable[[ModuleType], None], module: ModuleType) -> None:
        execute(module)
        if module.__name__ == AWAITED:
            self.patch_if_imported()

    def patch_if_imported(self) -> None:
        if AWAITED not in sys.modules or self not in sys.meta_path:
            return
        sys.meta_path.remove(self)
        vars(spawn)["get_preparation_data"] = self.original
        try:
            import tenstow
        except ImportError as cause:  # The program may have chosen another interpreter.
            print(f"tenstow leaves a child process to plain ONNX Runtime: {cause}", file=sys.stderr)
        else:
            tenstow.patch(**self.options)


if __name__ == IN_A_CHILD:
    Heir(globals()["inherited"])
