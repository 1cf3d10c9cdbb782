"""A Runner and a patched session, each beside a plain InferenceSession."""

import ctypes
import pickle
import queue
import threading
import time

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import (
    Fail,
    InvalidArgument,
    InvalidProtobuf,
    NoSuchFile,
    RuntimeException,
)

import tenstow
from support.runners import assert_identical, save_model, seeded

TWO = """m (float[n, 4] x, float[n, 4] z, float[600] bias) => (float[] y, float[n, ?] both) {
    product = MatMul(x, w)
    y = Add(product, bias)
    both = Concat<axis = 1>(x, x)
    unused = Relu(z)
}"""
SLOW = """m (float[n, n] x, int64 turns) => (float[n, n] y) {
    y = Loop(turns, , x) <body = g (int64 i, bool c, float[n, n] a) => (bool d, float[n, n] b) {
        d = Identity(c)
        b = Tanh(a)
    }>
}"""
FEED = {"x": seeded(3, 4), "z": seeded(3, 4)}


def patched(*arguments, **keywords):
    with tenstow.patch():
        session = onnxruntime.InferenceSession(*arguments, **keywords)
    assert tenstow.runner_of(session)
    return session


@pytest.fixture(params=[tenstow.Runner, patched], ids=["runner", "patched"])
def ours(request):
    return request.param


@pytest.fixture
def path(tmp_path):
    return save_model(tmp_path / "two.onnx", TWO, w=seeded(4, 600), bias=seeded(600))


def described(session):
    lists = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    about = session.get_modelmeta()
    return [
        [[(item.name, item.type, item.shape) for item in items] for items in lists],
        [getattr(about, name) for name in tenstow.ModelMetadata._fields],
        session.get_providers(),
        session.get_provider_options(),
        session.get_session_options().intra_op_num_threads,
        session._model_path,
    ]


@pytest.mark.parametrize("width", [600, 100_000], ids=["private", "cached"])
def test_it_describes_itself_as_a_session_does(ours, tmp_path, width):
    text = TWO.replace("600", str(width))
    path = save_model(tmp_path / "m.onnx", text, w=seeded(4, width), bias=seeded(width))
    assert described(ours(path)) == described(onnxruntime.InferenceSession(path))
    model = onnx.load(path)
    model.doc_string, model.graph.doc_string, model.domain = "of the model", "of the graph", "a.b"
    model.model_version, model.producer_name = 7, "a test"
    onnx.helper.set_model_props(model, {"character": "a\n\0語", "empty": ""})
    onnx.save(model, path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_free_dimension_override_by_name("n", 3)
    providers = [("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})]
    for source in path, path, path.read_bytes():
        plain = onnxruntime.InferenceSession(source, options, providers)
        assert described(ours(source, options, providers)) == described(plain)
    assert plain.get_outputs()[0].shape == [3, width]


def test_a_name_in_two_shapes_binds_neither(ours, path):
    feed = FEED | {"z": seeded(5, 4)}
    assert_identical(ours(path).run(None, feed), onnxruntime.InferenceSession(path).run(None, feed))


def test_disabled_optimizers_change_the_bits_as_they_do_there(ours, tmp_path):
    text = """m (float[n, 64] x) => (float[n, 64] y) {
        a = Mul(x, scale) b = MatMul(a, w) y = Add(b, scale)
    }"""
    path = save_model(tmp_path / "m.onnx", text, w=seeded(64, 64), scale=np.float32(0.3))
    feed, off = {"x": seeded(8, 64)}, ["ConstantFolding", "MatMulScaleFusion", "NchwcTransformer"]
    [fused] = onnxruntime.InferenceSession(path).run(None, feed)
    [apart] = onnxruntime.InferenceSession(path, disabled_optimizers=off).run(None, feed)
    assert not np.array_equal(fused, apart)
    assert_identical(ours(path, disabled_optimizers=off).run(None, feed), [apart])


def test_ort_values_go_in_and_come_out(ours, path):
    expected = onnxruntime.InferenceSession(path).run(None, FEED)
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x) for name, x in FEED.items()}
    session = ours(path)
    assert_identical(session.run(None, values), expected)
    outputs = session.run_with_ort_values(None, values)
    del session
    assert_identical([output.numpy() for output in outputs], expected)


def bound_runs(session):
    x, y = FEED["x"].copy(), np.zeros((3, 600), np.float32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_ortvalue_input("z", onnxruntime.OrtValue.ortvalue_from_numpy(FEED["z"]))
    binding.bind_output("both")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    results = [*binding.copy_outputs_to_cpu(), y.copy()]
    kept = binding.get_outputs()
    x *= 2
    session.run_with_iobinding(binding)
    results += [value.numpy().copy() for value in (*kept, *binding.get_outputs())]
    assert len(binding.get_outputs_as_ortvaluevector()) == 2

    binding.clear_binding_outputs()
    target = onnxruntime.OrtValue.ortvalue_from_shape_and_type([3, 8], np.float32)
    binding.bind_ortvalue_output("both", target)
    strided = np.asfortranarray(-x)
    binding.bind_cpu_input("x", strided)
    strided *= 3
    session.run_with_iobinding(binding)
    results.append(target.numpy().copy())
    binding.bind_cpu_input("x", seeded(2, 4))
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    binding.clear_binding_inputs()
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    return results


def test_io_binding(ours, path):
    assert_identical(bound_runs(ours(path)), bound_runs(onnxruntime.InferenceSession(path)))
    assert onnxruntime.IOBinding(ours(path))


def test_run_async(ours, path):
    session, answers = ours(path), queue.Queue()
    session.run_async(["y"], FEED, lambda *answer: answers.put(answer), 7)
    outputs, user_data, failure = answers.get(timeout=60)
    assert (user_data, failure) == (7, "")
    assert_identical(outputs, session.run(["y"], FEED))
    session.run_async(["y"], FEED | {"x": seeded(3, 5)}, lambda *answer: answers.put(answer), 8)
    assert '"x"' in answers.get(timeout=60)[2]


@pytest.mark.parametrize("on_main_thread", [True, False])
def test_terminate_stops_a_run(ours, tmp_path, on_main_thread):
    session, options = ours(save_model(tmp_path / "m.onnx", SLOW)), onnxruntime.RunOptions()
    feed, stopped = {"x": seeded(64, 64), "turns": np.array(1 << 40)}, []

    def run():
        with pytest.raises(Fail):
            session.run(None, feed, options)
        stopped.append(True)

    def stop():
        time.sleep(0.2)
        options.terminate = True

    here, there = (run, stop) if on_main_thread else (stop, run)
    thread = threading.Thread(target=there)
    thread.start()
    here()
    thread.join()
    feed["turns"] = np.array(1)
    run()
    assert len(stopped) == 2
    options.terminate = False
    assert session.run(None, feed, options)[0].shape == (64, 64)


def test_an_adapter_is_never_ignored(path, tmp_path):
    written, adapter = onnxruntime.AdapterFormat(), onnxruntime.LoraAdapter()
    bias = np.full(600, 5, np.float32)
    written.set_parameters({"bias": onnxruntime.OrtValue.ortvalue_from_numpy(bias)})
    written.export_adapter(str(tmp_path / "a.onnx_adapter"))
    adapter.Load(str(tmp_path / "a.onnx_adapter"))
    options, runner = onnxruntime.RunOptions(), tenstow.Runner(path)
    assert_identical(runner.run(None, FEED, options), runner.run(None, FEED))
    options.add_active_adapter(adapter)
    with pytest.raises(tenstow.UnsupportedError, match="adapter"):
        runner.run(None, FEED, options)
    session = patched(path)
    with pytest.warns(tenstow.FallbackWarning, match="adapter"):
        outputs = session.run(None, FEED, options)
    assert_identical(outputs, runner.run(None, FEED | {"bias": bias}))


def test_onnxruntimes_exceptions_catch_ours(ours, path, tmp_path):
    text = "m (float[n] x, int64[m] at) => (float[2] y) { a = Gather(x, at) y = Reshape(a, two) }"
    gather = save_model(tmp_path / "gather.onnx", text, two=np.array([2]))
    (tmp_path / "junk.onnx").write_text("junk")
    for model, names, feed in [
        (path, None, {"x": FEED["x"]}),
        (path, None, FEED | {"x": seeded(3, 5)}),
        (path, None, FEED | {"x": np.zeros((3, 4))}),
        (path, None, FEED | {"other": seeded(1)}),
        (path, ["other"], FEED),
        (gather, None, {"x": seeded(3), "at": np.array([0, 9])}),
        (gather, None, {"x": seeded(3), "at": np.array([0, 1, 2])}),
    ]:
        with pytest.raises((ValueError, InvalidArgument, Fail, RuntimeException)) as plain:
            onnxruntime.InferenceSession(model).run(names, feed)
        with pytest.raises(plain.type) as caught:
            ours(model).run(names, feed)
        copy = pickle.loads(pickle.dumps(caught.value))
        assert isinstance(copy, tenstow.Error) and isinstance(copy, plain.type)
    with pytest.raises(NoSuchFile):
        ours(tmp_path / "none.onnx")
    with pytest.raises(InvalidProtobuf):
        ours(tmp_path / "junk.onnx")


class Bfloat16Exporter:
    """Exports bfloat16 through DLPack, as PyTorch does and NumPy cannot."""

    def __init__(self, array):
        self.bits = array.view(np.uint16)

    def __dlpack__(self, **_):
        get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        capsule = self.bits.__dlpack__()
        tensor = get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_uint8.from_address(tensor + 20).value = 4
        return capsule


def test_bfloat16_comes_through_dlpack(tmp_path):
    text = "m (bfloat16[n, m] x) => (float[n, m] y) { y = Cast<to = 1>(x) }"
    runner = tenstow.Runner(save_model(tmp_path / "m.onnx", text))
    x = seeded(3, 5).astype(ml_dtypes.bfloat16).T
    assert_identical(runner.run(None, {"x": Bfloat16Exporter(x)}), [x.astype(np.float32)])
