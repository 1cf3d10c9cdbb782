"""Takes models through the reader, passes and writer, and runs them on plain ONNX Runtime."""

from pathlib import Path
from typing import NamedTuple

import onnx
import onnxruntime

from support.paths import BUILD
from support.shell import run


class Rewritten(NamedTuple):
    path: Path
    reads: int
    filled_bytes: int
    cut: int

    def load(self):
        return onnx.load(self.path, load_external_data=False)


def rewrite_files(steps, folder, paths):
    out = folder / "rewritten"
    out.mkdir(exist_ok=True)
    lines = run(BUILD / "tests" / "tool_rewrite", steps, out, *paths).splitlines()
    return [Rewritten(out / f"{i}.onnx", *map(int, line.split())) for i, line in enumerate(lines)]


def rewrite(steps, folder, model, **saving):
    """Saves `model` as `folder`/model.onnx first."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    onnx.save(copy, folder / "model.onnx", **saving)
    return rewrite_files(steps, folder, [folder / "model.onnx"])[0]


def open_session(path, threads=1, optimise=True, packed=True):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.disable_prepacking", "0" if packed else "1")
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options)


def bits(session, feeds):
    return [(array.shape, array.tobytes()) for array in session.run(None, feeds)]
