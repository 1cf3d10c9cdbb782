"""Starts the `tenstow` command that the wheel carries.

It stands outside the package so that the command does not wait for NumPy to load.
"""

import importlib.util
import os
import signal
import sys

VARIABLE = "TENSTOW_ONNXRUNTIME"


def onnxruntime_library() -> str | None:
    """The library that the environment names, or else the one in the `onnxruntime` wheel."""
    if named := os.environ.get(VARIABLE):
        return named
    package = importlib.util.find_spec("onnxruntime")
    for folder in (package and package.submodule_search_locations) or []:
        capi = os.path.join(folder, "capi")
        for name in os.listdir(capi) if os.path.isdir(capi) else []:
            if name.startswith("libonnxruntime.so"):
                return os.path.join(capi, name)
    return None


def main() -> None:
    if library := onnxruntime_library():
        os.environ[VARIABLE] = library
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    command = os.path.join(os.path.dirname(__file__), "tenstow", "bin", "tenstow")
    os.execv(command, [command, *sys.argv[1:]])
