"""Runs a Python program with onnxruntime patched, and no edit to it."""

import argparse
import builtins
import importlib.machinery
import os
import pkgutil
import runpy
import sys
import types

from tenstow import ArgumentError, patch


def run(program: str, is_module: bool) -> None:
    """As Python does.

    The public calls of runpy take the program's module away when its last line has run, though its
    threads and exit handlers still need that.
    """
    run_module = vars(runpy)["_run_module_as_main"]  # What `python -m` itself calls.
    # multiprocessing, which the patch has imported, knows the program by a second name.
    module = sys.modules["__main__"] = sys.modules["__mp_main__"] = types.ModuleType("__main__")
    vars(module).update(__builtins__=builtins, __annotations__={}, __cached__=None)
    if is_module:
        run_module(program)
        return
    if not sys.flags.safe_path:
        del sys.path[0]  # Python has put the working folder where the script's belongs.
    path = os.path.abspath(program)
    if pkgutil.get_importer(path):  # A folder or a zip file.
        sys.path.insert(0, path)
        run_module("__main__", False)
        return
    if not sys.flags.safe_path:
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    module.__file__ = path
    module.__loader__ = importlib.machinery.SourceFileLoader("__main__", path)
    with open(path, "rb") as file:
        code = compile(file.read(), path, "exec", dont_inherit=True)
    exec(code, vars(module))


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
    if not is_module and not os.path.exists(program):
        parser.error(f"{program}: no such file")
    try:
        patch(**options)
    except ArgumentError as cause:
        parser.error(str(cause))
    run(program, is_module)


if __name__ == "__main__":
    main()
