"""tsw_runner through tests/runner/tool_runner.c, and plain ONNX Runtime to compare it with."""

import ctypes
import json
import subprocess
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from support.paths import BUILD


def save_model(path, text, opset=18, **weights):
    """A model from ONNX's text form, with arrays as its initializers."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]>'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    onnx.save(model, path)
    return path


def seeded(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def from_bytes(dtype, shape, data):
    return numpy_helper.to_array(onnx.TensorProto(data_type=dtype, dims=shape, raw_data=data))


def assert_identical(found, expected):
    assert [(a.dtype, a.shape) for a in found] == [(a.dtype, a.shape) for a in expected]
    assert [a.tobytes() for a in found] == [a.tobytes() for a in expected]


class Plain:
    """ONNX Runtime with its defaults. Tensors cross as bytes, so that every type can."""

    def __init__(self, path, threads=1):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def run(self, **inputs):
        values = {}
        for name, array in inputs.items():
            tensor = numpy_helper.from_array(np.asarray(array))
            value = values[name] = onnxruntime.OrtValue.ortvalue_from_shape_and_type(
                list(tensor.dims), tensor.data_type
            )
            ctypes.memmove(value.data_ptr(), tensor.raw_data, len(tensor.raw_data))
        return [
            from_bytes(
                value.element_type(),
                value.shape(),
                ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes()),
            )
            for value in self.session.run_with_ort_values(None, values)
        ]


class RunnerError(Exception):
    """Its text is "STATUS: MESSAGE"."""


class Tool:
    """One process, with up to eight runners open at once."""

    def __init__(self):
        self.process = subprocess.Popen(
            [BUILD / "tests" / "tool_runner"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.free_slots = list(range(8))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()
        assert self.process.returncode == 0

    def open(self, path, **options):
        runner = Runner(self, self.free_slots[-1])
        runner.ask("open", path=str(path), **{"threads": 1, **options})
        self.free_slots.pop()
        return runner


class Runner:
    def __init__(self, tool, slot):
        self.tool, self.slot, self.places, self.stats = tool, slot, {}, None

    def ask(self, verb, data=b"", **fields):
        process = self.tool.process
        process.stdin.write(json.dumps({"do": verb, "slot": self.slot, **fields}).encode())
        process.stdin.write(b"\n" + data)
        process.stdin.flush()
        reply = json.loads(process.stdout.readline())
        self.stats = SimpleNamespace(**reply["stats"] or {})
        if reply["status"] != "ok":
            raise RunnerError(f"{reply['status']}: {reply['message']}")
        return [from_bytes(t, shape, process.stdout.read(n)) for t, shape, n in reply["outputs"]]

    def run(self, **inputs):
        for name, array in inputs.items():
            tensor = numpy_helper.from_array(np.asarray(array))
            place = self.places.setdefault(name, len(self.places))
            about = {"dtype": tensor.data_type, "shape": list(tensor.dims), "place": place}
            self.ask("set", tensor.raw_data, name=name, **about)
        return self.ask("run")

    def feed(self, name, source, output, by_address=False):
        """Sets an input to an output of a runner's last run."""
        self.ask("feed", name=name, output=output, by_address=by_address, **{"from": source.slot})

    def close(self):
        self.ask("close")
        self.tool.free_slots.append(self.slot)
