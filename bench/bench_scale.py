"""Opening and running a model at the extremes of size, through C, Python and the command.

The models are three operators, 50,000 nodes, and 2.25 GiB of weights. Each figure is one fresh
process on one thread, beside plain ONNX Runtime through the same interface. "Cold" is from an empty
cache. The command's figures are whole processes. Usage: bench_scale.py [tiny|nodes|bytes]...
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from contender import Contender
from memory_tables import print_table
from support.paths import BUILD
from support.runners import seeded

PYTHON = """import sys, time, numpy, onnxruntime, tenstow
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
feed, times = {"x": numpy.load(sys.argv[3])}, [time.perf_counter()]
kind = tenstow.Runner if sys.argv[1] == "tenstow" else onnxruntime.InferenceSession
session = kind(sys.argv[2], options)
for _ in range(4):
    times.append(time.perf_counter())
    session.run(None, feed)
times = numpy.diff([*times, time.perf_counter()])
print(times[0], times[1], times[2:].min())"""


def save(path: Path, nodes: list[onnx.NodeProto], weights: list[TensorProto], width: int) -> None:
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, ["n", width]) for n in "xy")
    nodes[0].input[0], nodes[-1].output[0] = "x", "y"
    graph = helper.make_graph(nodes, "m", [x], [y], weights)
    opsets = [helper.make_opsetid("", 18)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)


def chain(path: Path, count: int, width: int, rows: int) -> np.ndarray:
    """Products, each with a weight of its own, between activations."""
    nodes, weights = [], []
    for i in range(count):
        if i % 2:
            nodes.append(helper.make_node("Tanh", [f"t{i}"], [f"t{i + 1}"]))
        else:
            nodes.append(helper.make_node("MatMul", [f"t{i}", f"w{i}"], [f"t{i + 1}"]))
            weights.append(numpy_helper.from_array(seeded(width, width, seed=i), f"w{i}"))
    save(path, nodes, weights, width)
    return seeded(rows, width)


def heavy(path: Path) -> np.ndarray:
    width, count = 4096, 36
    block, weights = seeded(width, width) / 64, []
    with (path.parent / "weights.bin").open("wb") as file:
        for i in range(count):
            weight = TensorProto(name=f"w{i}", data_type=TensorProto.FLOAT, dims=block.shape)
            weight.data_location = TensorProto.EXTERNAL
            place = {"location": "weights.bin", "offset": file.tell(), "length": block.nbytes}
            for key, value in place.items():
                weight.external_data.add(key=key, value=str(value))
            weights.append(weight)
            np.roll(block, i).tofile(file)
    nodes = [helper.make_node("MatMul", [f"t{i}", f"w{i}"], [f"t{i + 1}"]) for i in range(count)]
    save(path, nodes, weights, width)
    return seeded(8, width)


MODELS: dict[str, Callable[[Path], np.ndarray]] = {
    "tiny": lambda path: chain(path, 3, 16, 1),
    "nodes": lambda path: chain(path, 50_000, 16, 8),
    "bytes": heavy,
}


def through_c(engine: str, model: Path, x: np.ndarray) -> list[float]:
    process = Contender(engine, model, 1)
    first, *later = (process.run({"x": x}) for _ in range(4))
    process.close()
    return [first.load_seconds, first.seconds, min(run.seconds for run in later)]


def through_python(engine: str, model: Path, x: np.ndarray) -> list[float]:
    np.save(model.parent / "x.npy", x)
    command = [sys.executable, "-c", PYTHON, engine, str(model), str(model.parent / "x.npy")]
    return [float(word) for word in subprocess.check_output(command).split()]


def command_seconds(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.check_output([BUILD / "bin" / "tenstow", *map(str, arguments)])
    return time.perf_counter() - start


def row(title: str, seconds: list[float]) -> list[str]:
    return [
        title,
        *(f"{each * 1e3:,.3f}" if each < 0.01 else f"{each * 1e3:,.0f}" for each in seconds),
    ]


def measure(name: str, folder: Path) -> None:
    model, cache = folder / "m.onnx", folder / "cache"
    os.environ |= {"TENSTOW_CACHE": str(cache), "PYTHONPATH": str(BUILD / "python")}
    x, rows = MODELS[name](model), []
    for title, through in ("C", through_c), ("Python", through_python):
        shutil.rmtree(cache, ignore_errors=True)
        plain, cold, warm = (through(e, model, x) for e in ("default", "tenstow", "tenstow"))
        rows.append(row(title, [plain[0], cold[0], warm[0], plain[1], warm[1], plain[2], warm[2]]))
    heads = ["Plain: open", "Cold", "Warm", "Plain: first run", "Ours", "Plain: later", "Ours"]
    print_table([f"{name}, ms"], heads, rows)
    sized = [f"--dim=n={len(x)}"]
    commands = {"inspect": [], "plan": sized, "run": [*sized, "--threads=1"], "prepare": []}
    seconds = [command_seconds(verb, model, *more) for verb, more in commands.items()]
    print_table([f"{name}, ms"], list(commands), [row("Command", seconds)])


def main() -> None:
    for name in sys.argv[1:] or MODELS:
        # Not in /tmp, which may be memory.
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            measure(name, Path(folder))


if __name__ == "__main__":
    main()
