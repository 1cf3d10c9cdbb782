"""Patching onnxruntime: who is served, who is left to it, and how it is undone."""

import gc
import os
import pickle
import sys
import warnings
import weakref

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import InferenceSession

import tenstow
from support.paths import BUILD
from support.runners import assert_identical, save_model, seeded
from support.shell import run

TANH = "m (float[n, 4] x) => (float[n, 4] y) { y = Tanh(x) }"
FEED = {"x": seeded(3, 4)}


@pytest.fixture(autouse=True)
def _patched():
    with tenstow.patch():
        yield


@pytest.fixture
def path(tmp_path):
    return save_model(tmp_path / "tanh.onnx", TANH)


def plain_session(*arguments):
    tenstow.unpatch()
    session = InferenceSession(*arguments)
    tenstow.patch()
    assert tenstow.runner_of(session) is None
    return session


class Doubled(InferenceSession):
    def __init__(self, path):
        self.path = path
        super().__init__(path_or_bytes=path, providers=["CPUExecutionProvider"])

    def run(self, names, feed):
        return [2 * y for y in super().run(names, feed)]

    def __getstate__(self):
        return self.path

    def __setstate__(self, path):
        self.__init__(path)


def test_earlier_imports_and_subclasses_are_served(path):
    [y] = plain_session(path).run(None, FEED)
    session = pickle.loads(pickle.dumps(Doubled(path)))
    assert_identical(session.run(None, FEED), [2 * y])
    assert tenstow.runner_of(session).stats.plans == 1
    assert not hasattr(session, "anything_else")
    gc.disable()
    try:
        runner = weakref.ref(tenstow.runner_of(session))
        del session
        assert runner() is None
    finally:
        gc.enable()


def test_it_can_be_undone(path):
    session = InferenceSession(path)
    with tenstow.patch():
        pass
    assert tenstow.runner_of(InferenceSession(path))
    tenstow.unpatch()
    assert tenstow.runner_of(InferenceSession(path)) is None
    assert_identical(session.run(None, FEED), InferenceSession(path).run(None, FEED))
    assert tenstow.runner_of(session)
    del session
    gc.collect()
    tenstow.unpatch()
    assert "run" not in vars(InferenceSession) and "__getattr__" not in vars(InferenceSession)


def zip_map(folder):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 1]>
        m (float[n, 4] x) => (seq(map(int64, float)) y) {
            y = ai.onnx.ml.ZipMap<classlabels_int64s = [1, 2, 3, 4]>(x)
        }""")
    return [model.SerializeToString()], FEED


def strings(folder):
    text = "m (string[n] x) => (float[n] y) { y = Cast<to = 1>(x) }"
    return [save_model(folder / "m.onnx", text)], {"x": np.array(["1.5", "2"])}


def ort_file(folder):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(folder / "m.ort")
    plain_session(save_model(folder / "m.onnx", TANH), options)
    return [folder / "m.ort"], FEED


def parallel(folder):
    options = onnxruntime.SessionOptions()
    options.execution_mode = onnxruntime.ExecutionMode.ORT_PARALLEL
    return [save_model(folder / "m.onnx", TANH), options], FEED


def float8(folder):
    text = "m (float[n, 4] x) => (float8e4m3fn[n, 4] y) { y = Cast<to = 17>(x) }"
    return [save_model(folder / "m.onnx", text)], FEED


def rank_nine(folder):
    text = "m (float[n, 4] x, int64[r] shape) => (float[] y) { y = Reshape(x, shape) }"
    return [save_model(folder / "m.onnx", text)], FEED | {"shape": np.array([12] + [1] * 8)}


def rounded_list(folder):
    text = "m (int64[n] x) => (int64[n] y) { y = Neg(x) }"
    return [save_model(folder / "m.onnx", text)], {"x": [1.5, 2.5]}


def row_for_a_scalar(folder):
    text = "m (float x) => (float[] y) { y = Neg(x) }"
    return [save_model(folder / "m.onnx", text)], {"x": seeded(1)}


@pytest.mark.parametrize(
    ("case", "why"),
    [
        (zip_map, "a model in memory .* sequence"),
        (strings, "string"),
        (ort_file, r"ONNX Runtime's own \.ort format"),
        (parallel, "execution_mode"),
        (float8, "float8"),
        (rank_nine, "rank"),
        (rounded_list, "do not fit"),
        (row_for_a_scalar, "shape"),
    ],
)
def test_what_cannot_be_served_runs_with_one_warning(tmp_path, case, why):
    arguments, feed = case(tmp_path)
    expected = plain_session(*arguments).run(None, feed)
    with pytest.warns(tenstow.FallbackWarning, match=why) as caught:
        session = InferenceSession(*arguments)
        results = [session.run(None, feed) for _ in range(2)]
    assert len(caught) == 1 and tenstow.runner_of(session) is None
    np.testing.assert_equal(results, [expected] * 2)


def test_other_providers_are_left_alone_if_they_exist(path, monkeypatch):
    providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    assert tenstow.runner_of(InferenceSession(path, providers=providers))
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)
    with pytest.warns(UserWarning) as caught:
        assert tenstow.runner_of(InferenceSession(path, providers=providers)) is None
    assert "to run on CUDAExecutionProvider" in str(caught[-1].message)


@pytest.mark.parametrize(
    "use", [lambda session: session._sess, lambda session: session.get_input_memory_infos()]
)
def test_the_rest_of_the_interface_makes_a_session_plain(path, use, monkeypatch):
    monkeypatch.chdir(path.parent)
    options = onnxruntime.SessionOptions()
    session = InferenceSession(path.name, options)
    options.optimized_model_filepath = later = str(path.parent / "for another.onnx")
    binding = onnxruntime.IOBinding(session)
    monkeypatch.chdir("/")
    with pytest.warns(tenstow.FallbackWarning, match="the program"):
        assert use(session)
    assert options.optimized_model_filepath == later and not os.path.exists(later)
    binding.bind_cpu_input("x", FEED["x"])
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_identical(binding.copy_outputs_to_cpu(), session.run(None, FEED))


def test_a_changed_file_never_takes_over(path):
    session = InferenceSession(path)
    before = session.run(None, FEED)
    save_model(path, TANH.replace("Tanh", "Sigmoid"))
    with pytest.raises(tenstow.UnsupportedError, match="has changed"):
        session.get_input_memory_infos()
    assert session.end_profiling() == ""
    assert_identical(session.run(None, FEED), before)


def test_a_call_that_both_refuse_keeps_the_runner(path):
    session = InferenceSession(path)
    with pytest.raises(Exception, match=r"\[ONNXRuntimeError\]"):
        session.run(None, {"x": [[1.0]]})
    assert tenstow.runner_of(session)


def test_a_warning_never_stops_the_program(tmp_path, capsys):
    arguments, feed = strings(tmp_path)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert InferenceSession(*arguments).run(None, feed)[0][0] == 1.5
    assert "plain ONNX Runtime" in capsys.readouterr().err


PROGRAM = """
import atexit, os, pickle, sys, onnxruntime, tenstow
import beside
onnxruntime.set_seed(1)
served = [bool(tenstow.runner_of(onnxruntime.InferenceSession(path))) for path in sys.argv[1:]]
def report():
    pickle.dumps(report)
    print(__name__, os.path.basename(sys.argv[0]), served)
atexit.register(report)
"""


@pytest.mark.unsanitized
def test_launching_patches_a_program_and_a_seed_is_followed(path, tmp_path):
    noise = save_model(tmp_path / "noise.onnx", TANH.replace("Tanh", "RandomNormalLike"))
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "beside.py").touch()
    launch = [sys.executable, "-m", "tenstow.launch"]
    env = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    for program, folder in ([tmp_path / "program.py"], "/"), (["-m", "program"], tmp_path):
        printed = run(*launch, *program, path, noise, cwd=folder, env=env)
        assert printed == "__main__ program.py [True, False]\n"
