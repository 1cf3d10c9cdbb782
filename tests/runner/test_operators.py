"""Every operator case of the onnx package that plain ONNX Runtime passes."""

from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support.runners import Plain, RunnerError, assert_identical

CASES = sorted((Path(onnx.__file__).parent / "backend" / "test" / "data" / "node").iterdir())


def read_tensors(folder, kind, count):
    return [
        numpy_helper.to_array(onnx.load_tensor(folder / f"{kind}_{i}.pb")) for i in range(count)
    ]


def is_close(found, expected):
    if found.dtype != expected.dtype or found.shape != expected.shape:
        return False
    if found.dtype.kind in "biu":
        return np.array_equal(found, expected)
    wide = np.complex128 if found.dtype.kind == "c" else np.float64
    # The tolerances of ONNX's own test runner.
    return np.allclose(found.astype(wide), expected.astype(wide), 1e-3, 1e-7, equal_nan=True)


def is_supported(value):
    tensor = value.type.tensor_type
    return (
        value.type.HasField("tensor_type")
        and tensor.elem_type != onnx.TensorProto.STRING
        and len(tensor.shape.dim) <= 8
    )


def check_case(tool, case):
    path, data = case / "model.onnx", case / "test_data_set_0"
    graph = onnx.load(path).graph
    if not all(map(is_supported, [*graph.input, *graph.output])):
        with pytest.raises(RunnerError, match=r'unsupported: .*put "[^"]+"'):
            tool.open(path)
        return "refused: not tensors of numbers"
    names = [value.name for value in graph.input]
    inputs = dict(zip(names, read_tensors(data, "input", len(names)), strict=True))
    try:
        plain = Plain(path)
        first = plain.run(**inputs)
    except Exception:
        return "plain ONNX Runtime cannot run it"
    right = all(map(is_close, first, read_tensors(data, "output", len(graph.output))))
    runner = tool.open(path)
    assert_identical(runner.run(**inputs), first)
    assert_identical(runner.run(), plain.run(**inputs))
    assert runner.stats.unplanned == 0
    runner.close()
    return "passed twice" if right else "identical to plain ONNX Runtime, which fails it"


def test_every_case_passes_twice(tool):
    counts = Counter()
    for case in CASES:
        try:
            counts[check_case(tool, case)] += 1
        except (AssertionError, RunnerError) as failure:
            failure.add_note(case.name)
            raise
    print(f"{len(CASES)} cases:", dict(counts))
    assert counts["passed twice"] > 1200
