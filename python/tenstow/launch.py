"""Runs a Python program with onnxruntime patched, and no edit to it.

usage: python -m tenstow.launch SCRIPT [ARGUMENT]...
       python -m tenstow.launch -m MODULE [ARGUMENT]...
"""

import os
import runpy
import sys

from tenstow import patch


def main(arguments: list[str]) -> None:
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__, end="")
        return
    is_module = arguments[:1] == ["-m"]
    sys.argv = arguments[is_module:]
    if not sys.argv or sys.argv[0].startswith("-"):
        sys.exit(__doc__.rstrip())
    program = sys.argv[0]
    if not is_module and not os.path.exists(program):
        sys.exit(f"tenstow.launch: {program}: no such file")
    patch()
    if is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:  # Python has put the working folder where the script's belongs.
        sys.path[0] = os.path.dirname(os.path.realpath(program))
    runpy.run_path(program, run_name="__main__")


if __name__ == "__main__":
    main(sys.argv[1:])
