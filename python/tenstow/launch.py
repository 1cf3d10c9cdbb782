"""Runs a Python program with onnxruntime patched, and no edit to it.

usage: python -m tenstow.launch SCRIPT [ARGUMENT]...
       python -m tenstow.launch -m MODULE [ARGUMENT]...
"""

import os
import runpy
import sys
import types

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
    if not is_module and not os.path.isfile(program):
        sys.exit(f"tenstow.launch: {program}: no such file")
    if not is_module and not sys.flags.safe_path:
        # Python has put the working folder where the script's belongs.
        sys.path[0] = os.path.dirname(os.path.realpath(program))
    patch()
    # The public calls of runpy take the program's module away when its last line has run, though
    # its threads and exit handlers still need that.
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    if is_module:
        vars(runpy)["_run_module_as_main"](program)  # What `python -m` itself calls.
        return
    module.__file__ = os.path.abspath(program)
    with open(program, "rb") as file:
        code = compile(file.read(), module.__file__, "exec", dont_inherit=True)
    exec(code, vars(module))


if __name__ == "__main__":
    main(sys.argv[1:])
