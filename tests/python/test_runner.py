"""tenstow.Runner beside onnxruntime.InferenceSession."""

import array
import gc
import resource
import sys
import tracemalloc
import weakref

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import tenstow
from support.decoders import PlainLoop, decoder, session, voice_detector
from support.encoder import encoder_inputs, save_encoder
from support.runners import assert_identical, save_model, seeded

pytestmark = pytest.mark.unsanitized
TWICE = "m (float[n, 4] x) => (float[n, 4] y, float[n, 4] z) { y = Add(x, x)  z = Neg(y) }"


@pytest.fixture
def open_model(tmp_path):
    def open_it(text, opset=21, **weights):
        return tenstow.Runner(save_model(tmp_path / "m.onnx", text, opset, **weights), threads=1)

    return open_it


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoder") / "encoder.onnx")


def test_it_replaces_a_session(encoder):
    ours, theirs = tenstow.Runner(encoder, threads=1), session(encoder)
    for ends in "get_inputs", "get_outputs":
        expected = [(end.name, end.type, end.shape) for end in getattr(theirs, ends)()]
        assert getattr(ours, ends)() == expected
    assert ours.get_providers() == theirs.get_providers()
    for seed, names in enumerate([None, [], ["pooled"], ("pooled", "hidden"), None]):
        feed = encoder_inputs(3, 9 - seed, seed=seed)
        assert_identical(ours.run(names, input_feed=feed), theirs.run(names, feed))
    assert ours.stats.unplanned_allocations == 0 < ours.stats.lower_bound_bytes
    assert [spec.name for spec in ours.registry] == ["ids", "mask", "hidden", "pooled"]


@pytest.mark.parametrize("rows", [0, 1, 20_000])
def test_outputs_outlast_later_runs_and_the_runner(open_model, rows):
    runner = open_model(TWICE)
    inputs = [seeded(rows, 4, seed=seed) for seed in range(6)]
    kept = [runner.run(None, {"x": x}) for x in inputs]
    tail = runner.run(["z"], {"x": inputs[0]})[0][rows // 2 :]
    runner.forget_plan()
    gone = weakref.ref(runner)
    del runner
    assert gone() is None
    open_model(TWICE).run(None, {"x": seeded(rows, 4, seed=9)})
    for x, outputs in zip(inputs, kept, strict=True):
        assert_identical(outputs, [x + x, -(x + x)])
    assert_identical([tail], [kept[0][1][rows // 2 :]])


def test_writing_to_an_output_changes_nothing_else(open_model):
    text = """m (float[64, 128] x) => (float[64, 128] x, float[64, 128] w, float[8192] flat,
                 float[8192] fixed, float[64, 128] sum) <int64[1] all = {-1}> {
        flat = Reshape(x, all)  fixed = Reshape(w, all)  sum = Add(x, w) }"""
    w, x = seeded(64, 128), seeded(64, 128, seed=1)
    runner, expected = open_model(text, w=w), [x.copy(), w, x.flatten(), w.ravel(), x + w]
    for _ in range(3):
        for output, wanted in zip(runner.run(None, {"x": x}), expected, strict=True):
            assert_identical([output], [wanted])
            output[...] = 7


def test_an_output_can_be_the_next_input(open_model):
    runner, chain = open_model(TWICE), [seeded(5000, 4)]
    for _ in range(5):
        chain.append(runner.run(["y"], {"x": chain[-1][1:]})[0])
    assert_identical(chain, [chain[0][n:] * np.float32(2**n) for n in range(6)])


class OnlyDLPack:
    def __init__(self, source):
        self.source = source

    def __dlpack__(self, **options):
        return self.source.__dlpack__(**options)


@pytest.mark.parametrize("wrap", [np.asarray, memoryview, OnlyDLPack])
def test_arrays_cross_without_a_copy(open_model, wrap):
    runner, x = open_model(TWICE), seeded(1 << 16, 4)
    x.flags.writeable = wrap is OnlyDLPack
    tracemalloc.start()  # NumPy reports to it.
    y, _ = runner.run(None, {"x": wrap(x)})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 20
    assert_identical([y, np.from_dlpack(y)], [x + x] * 2)


def test_an_input_is_not_kept_but_is_read_afresh(open_model):
    runner, x = open_model(TWICE), seeded(2, 4)
    references = sys.getrefcount(x)
    for _ in range(3):
        x += 1
        assert_identical(runner.run(["y"], {"x": x}), [x + x])
    assert sys.getrefcount(x) == references


def test_other_layouts_give_the_same_result(open_model):
    runner, x = open_model(TWICE), np.arange(12, dtype=np.float32).reshape(3, 4)
    misaligned = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(3, 4)
    for same in [
        np.asfortranarray(x),
        x.astype(">f4"),
        np.repeat(x, 2, axis=0)[::2],
        x[::-1].copy()[::-1],
        misaligned,
        x.tolist(),
        x.astype(int).tolist(),
        memoryview(array.array("f", x.ravel())).cast("B").cast("f", [3, 4]),
    ]:
        assert_identical(runner.run(["y"], {"x": same}), [x + x])


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int16", "uint64", "float16", "float64", ml_dtypes.bfloat16]
)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_types_and_shapes(open_model, dtype, shape):
    x = np.asarray(abs(seeded(*shape)) * 9).astype(dtype)
    kind = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(x.dtype)).lower()
    declared = kind + (str(list(shape)) if shape else "")
    runner = open_model(f"m ({declared} x) => ({declared} y) {{ y = Identity(x) }}")
    assert_identical(runner.run(None, {"x": x[()]}), [x])
    assert runner.get_inputs() == [("x", f"tensor({kind})", list(shape))]


def test_a_default_comes_back_when_its_input_is_left_out(open_model):
    text = "m (float[2] x, float[2] bias) => (float[2] y) { y = Add(x, bias) }"
    x, bias = seeded(2), seeded(2, seed=1)
    runner = open_model(text, bias=bias)
    assert_identical(runner.run(None, {"x": x, "bias": x}), [x + x])
    assert_identical(runner.run(None, {"x": x}), [x + bias])


def test_mistakes_are_named_and_leave_it_usable(encoder):
    runner, good = tenstow.Runner(encoder, threads=1), encoder_inputs(2, 5)
    expected, ids = runner.run(None, good), good["ids"]
    for names, feed, kind, message in [
        (None, {"ids": ids}, ValueError, '"mask" is not set'),
        (None, good | {"idz": ids}, ValueError, 'no input "idz"; its inputs are'),
        (None, good | {"ids\0": ids}, ValueError, "NUL"),
        (None, good | {3: ids}, TypeError, "expected a str"),
        (None, good | {"ids": ids * 1.0}, ValueError, "ids.*float64"),
        (None, good | {"ids": [[0.5] * 5] * 2}, ValueError, '"ids": its values do not fit int64'),
        (None, good | {"ids": [[None] * 5] * 2}, ValueError, '"ids": .* object'),
        (None, good | {"ids": None}, ValueError, '"ids": .* object'),
        (None, good | {"ids": ids.astype(str)}, ValueError, '"ids": .*U'),
        (None, good | {"ids": ids.reshape([1] * 8 + [10])}, ValueError, '"ids": .*9'),
        (None, good | {"ids": ids[0]}, ValueError, "ids"),
        (None, good | {"ids": ids + 1000}, tenstow.EngineError, "out of data bounds"),
        (["ids"], good, ValueError, 'no output "ids"; its outputs are "hidden", "pooled"'),
        ("pooled", good, TypeError, "a list of names"),
    ]:
        with pytest.raises(kind, match=message):
            runner.run(names, feed)
        assert_identical(runner.run(None, good), expected)
    with pytest.raises(tenstow.StateError, match="already open"):
        runner.__init__(encoder)
    with pytest.raises(tenstow.StateError, match="not open"):
        tenstow.Runner.__new__(tenstow.Runner).run(None, good)


def test_a_packed_output_is_refused(open_model):
    runner = open_model("m (float[2] x) => (int4[2] y) { y = Cast<to = 22>(x) }")
    with pytest.raises(tenstow.UnsupportedError, match="int4 is packed"):
        runner.run(None, {"x": seeded(2)})


def test_files_that_are_no_model(tmp_path, encoder, monkeypatch):
    with pytest.raises(OSError, match=r"absent\.onnx"):
        tenstow.Runner(tmp_path / "absent.onnx")
    with pytest.raises(tenstow.FormatError, match="web page"):
        tenstow.Runner(b"<!DOCTYPE html><html></html>")
    monkeypatch.setenv("TENSTOW_ONNXRUNTIME", str(tmp_path / "absent.so"))
    with pytest.raises(tenstow.UnavailableError, match=r"absent\.so"):
        tenstow.Runner(encoder)


def test_a_sessions_arguments_are_honoured_or_refused(tmp_path):
    path = save_encoder(tmp_path / "wide.onnx", width=128)
    settings, feed = onnxruntime.SessionOptions(), encoder_inputs(2, 5)
    settings.intra_op_num_threads, settings.enable_mem_pattern = 1, False
    runner = tenstow.Runner(path.read_bytes(), settings, onnxruntime.get_available_providers())
    assert_identical(runner.run(None, feed), session(path).run(None, feed))

    cpu, cuda = "CPUExecutionProvider", "CUDAExecutionProvider"
    with pytest.warns(UserWarning, match=f"not {cuda}"):
        tenstow.Runner(path, settings, providers=[(cuda, {"device_id": 0}), cpu])
    with pytest.raises(tenstow.UnsupportedError, match=cpu):
        tenstow.Runner(path, providers=[cuda])
    settings.intra_op_num_threads = 5000
    with pytest.raises(ValueError, match="5000 threads"):
        tenstow.Runner(path, settings)
    settings.execution_mode = onnxruntime.ExecutionMode.ORT_PARALLEL
    with pytest.raises(tenstow.UnsupportedError, match="execution_mode"):
        tenstow.Runner(path, sess_options=settings)


def test_split_and_budget(encoder):
    feed = encoder_inputs(16, 64)
    runner = tenstow.Runner(encoder, threads=1, split="batch", budget="1KiB")
    with pytest.raises(tenstow.NoFitError) as refusal:
        runner.run(None, feed)
    runner = tenstow.Runner(encoder, threads=1, split="batch", budget=refusal.value.needed_bytes)
    assert_identical(runner.run(["hidden"], feed), session(encoder).run(["hidden"], feed))
    assert 0 < runner.stats.slice_rows < 16
    with pytest.raises(ValueError, match="budget must be from 1"):
        tenstow.Runner(encoder, budget=0)


def test_a_shared_arena_outlives_its_first_runner(encoder):
    first, feed = tenstow.Runner(encoder, threads=1), encoder_inputs(2, 30)
    second = tenstow.Runner(encoder, threads=1, share_arena=first)
    kept = first.run(None, feed)
    del first
    gc.collect()
    second.run(None, encoder_inputs(2, 30, seed=1))
    assert_identical(second.run(None, feed), kept)


def test_a_cache_is_kept_or_fed_by_hand(tmp_path):
    onnx.save(decoder(), tmp_path / "m.onnx")
    plain, by_hand = PlainLoop(decoder()), PlainLoop(decoder())
    by_hand.session = tenstow.Runner(tmp_path / "m.onnx", threads=1)
    keeper = tenstow.Runner(tmp_path / "m.onnx", threads=1, state=True)
    for ids in [5, 6, 7], [8], [9], None, [3]:
        if ids is None:
            for loop in plain, by_hand:
                loop.truncate(2)
            keeper.truncate_state(2)
            continue
        found = keeper.run(["logits"], plain.feeds(ids))
        assert_identical([*found, by_hand.step(ids)], [plain.step(ids)] * 2)
    assert keeper.state_length == 3 and keeper.stats.state_bytes > 0
    keeper.reset_state()
    assert keeper.state_length == 0


def test_state_under_other_names(tmp_path):
    text = "m (float[2] x, float[2] so_far) => (float[2] total) { total = Add(x, so_far) }"
    runner = tenstow.Runner(save_model(tmp_path / "sum.onnx", text), state={"total": "so_far"})
    runner.set_state("so_far", [10, 20])
    totals = [runner.run(None, {"x": [1, 2]})[0] for _ in range(3)]
    assert np.array_equal(totals, [[11, 22], [12, 24], [13, 26]])
    assert runner.registry.state == {"total": "so_far"}
    listener = tenstow.Runner(voice_detector().SerializeToString())
    assert listener.get_inputs()[1].shape == [2, None, 32]


@pytest.mark.unsanitized
def test_a_new_plan_keeps_the_pages_that_outputs_take_turns_in(tmp_path):
    text = """m (float[n] x, float[k] a) => (float[n] y, float[1] sum) {
        y = Neg(x)  b = Sin(a)  c = Cos(b)  sum = ReduceSum(c) }"""
    runner = tenstow.Runner(save_model(tmp_path / "m.onnx", text), threads=1, tiling=False)
    x = np.ones(400_000, np.float32)
    for _ in range(6):
        [x] = runner.run(["y"], {"x": x, "a": np.ones(1, np.float32)})
    plans, faults = runner.stats.plans, resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    for size in 100, 400, 1600, 1600:
        [x] = runner.run(["y"], {"x": x, "a": np.ones(size, np.float32)})
    faults = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - faults
    assert runner.stats.plans > plans and faults * resource.getpagesize() < x.nbytes / 2
