"""Runs a Python program with onnxruntime patched, and no edit to it."""

import argparse
import os
import runpy
import sys
import types

from tenstow import ArgumentError, patch


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m tenstow.launch",
        "%(prog)s [OPTION]... {SCRIPT | -m MODULE} [ARGUMENT]...",
        __doc__,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--threads", type=int, metavar="N", help="threads within an operator")
    add("--budget", metavar="BYTES", help="for each session's arena and outputs")
    add("--weight-budget", metavar="BYTES", help="for each session's resident weights")
    add("--copy-weights", action="store_true", help="hold the weights in private memory")
    add("--no-tiling", action="store_false", dest="tiling", help="never run a graph in pieces")
    add("--tile-bytes", metavar="BYTES", help="the size of those pieces")
    add("-m", action="store_true", help="the program is a module")
    add("program", nargs=argparse.PARSER, help=argparse.SUPPRESS)
    options = vars(parser.parse_args())
    is_module, sys.argv = options.pop("m", False), options.pop("program")
    program = sys.argv[0]
    if not is_module and not os.path.isfile(program):
        parser.error(f"{program}: no such file")
    if not is_module and not sys.flags.safe_path:
        # Python has put the working folder where the script's belongs.
        sys.path[0] = os.path.dirname(os.path.realpath(program))
    try:
        patch(**options)
    except ArgumentError as cause:
        parser.error(str(cause))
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
    main()
