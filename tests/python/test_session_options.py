"""Each thing that a SessionOptions can hold is applied, or refused."""

import os
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import tenstow
from support.paths import BUILD
from support.runners import assert_identical, save_model, seeded
from support.shell import run
from tenstow._config_keys import CONFIG_KEYS

pytestmark = pytest.mark.unsanitized
GELU = """m (float[batch, 600] x) => (float[batch, 600] y)
    <float r = {1.41421356}, float one = {1}, float minus = {-0.5}> {
    h = MatMul(x, w)  d = Div(h, r)  e = Erf(d)  a = Add(e, one)  p = Mul(h, a)
    half = Neg(minus)  y = Mul(p, half) }"""
FEED = {"x": seeded(3, 600) / 20}
LEVELS = onnxruntime.GraphOptimizationLevel


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path / "m.onnx", GELU, w=seeded(600, 600))


@pytest.fixture
def options():
    made = onnxruntime.SessionOptions()
    made.intra_op_num_threads = 1
    return made


def plain(model, options, feed=FEED):
    return onnxruntime.InferenceSession(model, options).run(None, feed)


@pytest.mark.parametrize("as_bytes", [False, True])
def test_config_entries_are_applied(model, options, as_bytes):
    before = plain(model, options)
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.add_session_config_entry("optimization.disable_specified_optimizers", "GeluFusionL2")
    after = plain(model, options)
    assert before[0].tobytes() != after[0].tobytes()
    runner = tenstow.Runner(model.read_bytes() if as_bytes else model, options)
    assert_identical(runner.run(None, FEED), after)


@pytest.mark.parametrize("level", LEVELS.__members__.values())
def test_every_optimization_level(model, options, level):
    options.graph_optimization_level, options.use_deterministic_compute = level, True
    assert_identical(tenstow.Runner(model, options).run(None, FEED), plain(model, options))


@pytest.mark.parametrize("by_name", [True, False])
def test_dimension_overrides_are_applied(model, options, by_name):
    proto = onnx.load(model)
    proto.graph.input[0].type.tensor_type.shape.dim[0].denotation = "Rows"
    onnx.save(proto, model)
    if by_name:
        options.add_free_dimension_override_by_name("batch", 3)
    else:
        options.add_free_dimension_override_by_denotation("rows", 3)
    runner = tenstow.Runner(model, options)
    assert_identical(runner.run(None, FEED), plain(model, options))
    assert runner.get_inputs()[0].shape == runner.get_outputs()[0].shape == [3, 600]
    with pytest.raises(ValueError, match='"x"'):
        runner.run(None, {"x": seeded(2, 600)})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("one", np.float32(7)),
        ("half", np.float32(7)),
        ("w", seeded(600, 600)),
        ("w", np.zeros(999, np.int64)),
    ],
)
def test_a_replaced_initializer_is_refused(model, options, name, value):
    kept = onnxruntime.OrtValue.ortvalue_from_numpy(np.asarray(value))
    options.add_initializer(name, kept)
    with pytest.raises(tenstow.UnsupportedError, match="initializer"):
        tenstow.Runner(model, options)


@pytest.mark.parametrize("as_files", [False, True])
def test_external_initializers_are_refused(model, options, as_files):
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="w.bin")
    assert_identical(tenstow.Runner(model, options).run(None, FEED), plain(model, options))
    other = seeded(600, 600, seed=1)
    kept = onnxruntime.OrtValue.ortvalue_from_numpy(other)
    if as_files:
        options.add_external_initializers_from_files_in_memory(["w.bin"], [other], [other.nbytes])
    else:
        options.add_external_initializers(["w"], [kept])
    with pytest.raises(tenstow.UnsupportedError, match="initializers"):
        tenstow.Runner(model, options)


def test_what_cannot_be_honoured_is_named(model, options):
    options.enable_mem_reuse = False
    with pytest.raises(tenstow.UnsupportedError, match="enable_mem_reuse"):
        tenstow.Runner(model, options)
    options.enable_mem_reuse = True
    options.add_session_config_entry("session.prepack.enable_parallel", "1")
    with pytest.raises(tenstow.UnsupportedError, match=r"session\.prepack"):
        tenstow.Runner(model, options)


def test_every_key_of_onnx_runtimes_header_is_known():
    folder = Path(os.environ["CONDA_PREFIX"], "include")
    header = next(folder.rglob("onnxruntime_session_options_config_keys.h")).read_text()
    keys = set(re.findall(r'=\s*"((?:session|mlas|optimization)\.[\w.]+)"', header))
    idle = "allocator|model_format|optimized_model_ext|save_external|use_ort_model_bytes"
    assert len(keys) > 30
    assert {key for key in keys - set(CONFIG_KEYS) if not re.search(idle, key)} == set()


@pytest.mark.parametrize("flushing", ["host", "ours"])
def test_a_runner_leaves_the_threads_denormals_alone(model, flushing):
    script = f"""import numpy as np, onnxruntime, tenstow
flush = onnxruntime.SessionOptions()
flush.add_session_config_entry("session.set_denormal_as_zero", "1")
onnxruntime.InferenceSession("{model}", flush if "{flushing}" == "host" else None)
tenstow.Runner("{model}", flush if "{flushing}" == "ours" else None)
print((np.float32(1e-20) * np.float32(1e-20)).view("i4") == 0)"""
    found = run(
        sys.executable, "-c", script, env=os.environ | {"PYTHONPATH": str(BUILD / "python")}
    )
    assert found.split()[-1] == str(flushing == "host")
