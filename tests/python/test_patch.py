"""Patching onnxruntime: who is served, who is left to it, and how it is undone."""

import gc
import os
import pickle
import queue
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
import weakref
import zipapp

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import InferenceSession
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

import tenstow
from support.paths import BUILD
from support.runners import assert_identical, save_model, seeded
from support.shell import run

TANH = "m (float[n, 4] x) => (float[n, 4] y) { y = Tanh(x) }"
FEED = {"x": seeded(3, 4)}
LAUNCH = [sys.executable, "-m", "tenstow.launch"]
ENV = os.environ | {"PYTHONPATH": os.pathsep.join([str(BUILD / "python"), *sys.path])}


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
    assert "run" not in vars(InferenceSession) and "_sess" not in vars(InferenceSession)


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


def save_product(folder, seed, width=300, **options):
    folder.mkdir(exist_ok=True)
    text = f"m (float[n, 4] x) => (float[n, {width}] y) {{ y = MatMul(x, w) }}"
    model = onnx.load(save_model(folder / "m.onnx", text, w=seeded(4, width) + np.float32(seed)))
    (folder / "w.data").unlink(missing_ok=True)
    onnx.save(model, folder / "m.onnx", location="w.data", **options)
    return folder / "m.onnx"


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("change", ["deleted", "replaced", "overwritten"])
def test_plain_takes_over_from_the_files_as_they_were(tmp_path, change, external):
    path = save_product(tmp_path / "model", 0, save_as_external_data=external)
    # Without a copy, only the descriptors are left.
    with tenstow.patch(copy_weights=change != "overwritten"):
        session = InferenceSession(path)
    before = session.run(None, FEED)
    if change != "overwritten":
        shutil.rmtree(path.parent)
    if change != "deleted":
        save_product(path.parent, 1, save_as_external_data=external)
    with pytest.warns(tenstow.FallbackWarning, match="get_input_memory_infos"):
        assert session.get_input_memory_infos()
    assert session._model_path == str(path) and tenstow.runner_of(session) is None
    assert_identical(session.run(None, FEED), before)


def test_a_large_file_that_was_overwritten_never_takes_over(tmp_path):
    path = save_product(tmp_path, 0, width=1_100_000)
    session = InferenceSession(path)
    before = session.run(None, FEED)
    save_product(tmp_path, 1)
    with pytest.raises(tenstow.UnsupportedError, match="has changed"):
        session.get_input_memory_infos()
    assert session.end_profiling() == ""
    assert_identical(session.run(None, FEED), before)


def test_sessions_hold_few_descriptors_and_give_them_back(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    sessions = [InferenceSession(path, options) for _ in range(80)]
    assert len(os.listdir("/proc/self/fd")) <= before + 64
    with pytest.warns(tenstow.FallbackWarning):
        assert sessions[-1]._sess
    del sessions
    assert len(os.listdir("/proc/self/fd")) == before


def descriptors():
    """What each open descriptor refers to, by its number."""
    links = {int(name): f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd")}
    return {number: os.readlink(link) for number, link in links.items() if os.path.lexists(link)}


def test_sessions_on_one_file_share_one_copy(tmp_path):
    path = save_product(tmp_path, 0)
    os.utime(path, (1, 1))
    gc.collect()
    before = descriptors()
    sessions = [InferenceSession(path) for _ in range(3)]
    assert len(descriptors().keys() - before.keys()) == 1
    expected = sessions[0].run(None, FEED)
    save_product(tmp_path, 1)
    for session in sessions:
        with pytest.warns(tenstow.FallbackWarning):
            assert session._sess
        assert session._model_bytes is None
        assert_identical(session.run(None, FEED), expected)


def test_a_descriptor_that_the_program_has_reused_stays_open(path, tmp_path):
    gc.collect()
    before = descriptors()
    session = InferenceSession(path)
    [held] = descriptors().keys() - before.keys()
    with open(tmp_path / "log", "wb") as log:
        os.dup2(log.fileno(), held)
    del session
    assert os.write(held, b"line") == 4
    os.close(held)


@pytest.mark.parametrize("external", [False, True])
def test_with_copy_weights_nothing_reaches_the_disk(tmp_path, monkeypatch, external):
    path = save_product(tmp_path / "model", 0, save_as_external_data=external)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    before = descriptors()
    with tenstow.patch(copy_weights=True):
        session = InferenceSession(path)
    held = [file for number, file in descriptors().items() if number not in before]
    assert sorted(held) == sorted(map(str, path.parent.iterdir()))
    expected = session.run(None, FEED)
    shutil.rmtree(path.parent)
    with pytest.warns(tenstow.FallbackWarning):
        assert session._sess
    assert_identical(session.run(None, FEED), expected)


def test_changing_a_description_changes_no_later_one(path):
    session = InferenceSession(path)
    for describe in session.get_inputs, session.get_outputs:
        describe()[0].shape[0] = 1
        assert describe()[0].shape == ["n", 4]
    session.get_modelmeta().custom_metadata_map["key"] = "value"
    assert session.get_modelmeta().custom_metadata_map == {}


def run_later(session, feed):
    results = queue.SimpleQueue()
    session.run_async(["y"], feed, lambda outputs, _, why: results.put(why or outputs), None)
    return results.get(timeout=30)


def run_values(session, feed):
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(it) for name, it in feed.items()}
    return [it.numpy() for it in session.run_with_ort_values(["y"], input_dict_ort_values=values)]


@pytest.mark.parametrize("way", [run_later, run_values])
def test_every_way_to_run_falls_back(tmp_path, way):
    arguments, feed = rank_nine(tmp_path)
    session = InferenceSession(*arguments)
    assert_identical(way(session, feed | {"shape": np.array([12])}), [FEED["x"].ravel()])
    assert tenstow.runner_of(session)
    with pytest.warns(tenstow.FallbackWarning, match="rank"):
        assert_identical(way(session, feed), plain_session(*arguments).run(None, feed))


def test_what_describes_a_session_is_of_onnxruntimes_types(path):
    ours, theirs = InferenceSession(path), plain_session(path)
    [x], [y] = ours.get_inputs(), ours.get_outputs()
    assert isinstance(x, onnxruntime.NodeArg) and str(x) == str(theirs.get_inputs()[0])
    assert {x: 1, y: 2}[ours.get_inputs()[0]] == 1
    assert isinstance(ours.get_modelmeta(), onnxruntime.ModelMetadata)
    assert ours._inputs_meta == [x] and ours._providers == theirs._providers
    assert ours.get_session_options() is ours.get_session_options()
    assert tenstow.runner_of(ours)


class Forwarding(InferenceSession):
    def __getattr__(self, name):
        return getattr(self._sess, name)


def test_a_subclass_may_have_its_own_getattr(path):
    session = Forwarding(path)
    before = session.run(None, FEED)
    assert session.get_inputs()[0].name == "x" and tenstow.runner_of(session)
    with pytest.warns(tenstow.FallbackWarning, match="reads _sess"):
        assert session.inputs_meta[0].name == "x"
    assert_identical(session.run(None, FEED), before)


@pytest.mark.parametrize("into", ["nothing", "memory", "value"])
def test_a_bindings_own_object_has_what_was_bound(path, into):
    session, x = InferenceSession(path), FEED["x"].copy()
    binding, y = session.io_binding(), np.zeros_like(x)
    binding.bind_cpu_input("x", x)
    if into == "value":
        binding.bind_ortvalue_output("y", onnxruntime.OrtValue.ortvalue_from_numpy(y))
    else:
        binding.bind_output("y", "cpu", 0, *(y.dtype, y.shape, y.ctypes.data) * (into == "memory"))
    session.run_with_iobinding(binding)
    x += 1
    expected = session.run(None, {"x": x})
    with pytest.warns(tenstow.FallbackWarning, match="_iobinding"):
        theirs = binding._iobinding
    session._sess.run_with_iobinding(theirs, None)
    assert_identical(binding.copy_outputs_to_cpu() if into == "nothing" else [y], expected)


def test_options_reach_each_runner(tmp_path):
    path = save_product(tmp_path, 0, width=100_000)

    def is_shared():
        return bool(tenstow.runner_of(InferenceSession(path)).weights.shared_bytes)

    with tenstow.patch(copy_weights=True):
        with tenstow.patch(budget="1KiB"):
            assert not is_shared()
            with pytest.raises(tenstow.NoFitError):
                InferenceSession(path).run(None, {"x": FEED["x"].tolist()})
        assert InferenceSession(path).run(None, FEED) and not is_shared()
    assert is_shared()
    with tenstow.patch(weight_budget=1), pytest.raises(tenstow.NoFitError):
        InferenceSession(path)
    with pytest.raises(TypeError, match="no option 'tile'; its options are threads, "):
        tenstow.patch(tile=False)
    with pytest.raises(tenstow.ArgumentError, match=r"weight_budget: .*lots"):
        tenstow.patch(weight_budget="lots")
    assert is_shared()


def test_filters_inside_a_branch_are_shared(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        m (float[1, 600, 9] x, bool c) => (float[1, 600, 9] y) {
            y = If<then_branch = a () => (float[1, 600, 9] p) { p = Conv(x, w) },
                   else_branch = b () => (float[1, 600, 9] q) { q = Neg(x) }>(c) }""")
    [branch] = [it.g for it in model.graph.node[0].attribute if it.name == "then_branch"]
    branch.initializer.append(onnx.numpy_helper.from_array(seeded(600, 600, 1), "w"))
    onnx.save(model, path := tmp_path / "m.onnx")
    session, feed = InferenceSession(path), {"x": seeded(1, 600, 9), "c": np.array(True)}
    assert_identical(session.run(None, feed), plain_session(path).run(None, feed))
    assert tenstow.runner_of(session).weights.why_private is None


def test_a_fallback_loads_the_model_once(tmp_path, cache):
    text = """m (float[n, 4] x) => (float8e4m3fn[n, 100000] y) {
        product = MatMul(x, w)  y = Cast<to = 17>(product) }"""
    with pytest.warns(tenstow.FallbackWarning, match="float8"):
        InferenceSession(save_model(tmp_path / "m.onnx", text, w=seeded(4, 100_000)))
    assert tenstow.cache_entries() == []


def test_a_call_that_both_refuse_keeps_the_runner(path):
    session = InferenceSession(path)
    with pytest.raises(Exception, match=r"\[ONNXRuntimeError\]"):
        session.run(None, {"x": None})
    assert tenstow.runner_of(session)


@pytest.mark.parametrize("wrong", [{"x": [[1.0]]}, {"shape": [5]}])
def test_a_bad_request_in_lists_does_not_load_the_model_again(tmp_path, monkeypatch, wrong):
    arguments, _ = rank_nine(tmp_path)
    session = InferenceSession(*arguments)
    monkeypatch.delattr("tenstow._served.Served.plain_twin")
    with pytest.raises(InvalidArgument):
        session.run(None, {"x": [[1.0] * 4], "shape": [4]} | wrong)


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
served = [bool(tenstow.runner_of(onnxruntime.InferenceSession(path))) for path in sys.argv[1:3]]
def report():
    pickle.dumps(report)
    print(__name__, os.path.basename(sys.argv[0]), sys.argv[3:], served)
atexit.register(report)
"""


@pytest.mark.unsanitized
def test_launching_patches_a_program_and_a_seed_is_followed(path, tmp_path):
    noise = save_model(tmp_path / "noise.onnx", TANH.replace("Tanh", "RandomNormalLike"))
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "beside.py").touch()
    for program, folder in ([tmp_path / "program.py"], "/"), (["-m", "program"], tmp_path):
        printed = run(*LAUNCH, *program, path, noise, "--", "-h", "--budget", cwd=folder, env=ENV)
        assert printed == "__main__ program.py ['--', '-h', '--budget'] [True, False]\n"


@pytest.mark.unsanitized
@pytest.mark.parametrize("program", ["app/__main__.py", "app", "app.pyz"])
def test_a_launched_program_sees_what_python_gives_it(tmp_path, program):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/__main__.py").write_text(
        "import sys; __builtins__.print(sorted(globals()), __file__, type(__loader__), sys.argv,"
        " sys.path)"
    )
    zipapp.create_archive(tmp_path / "app")
    expected = run(sys.executable, program, cwd=tmp_path, env=ENV)
    assert run(*LAUNCH, program, cwd=tmp_path, env=ENV) == expected


@pytest.mark.unsanitized
def test_launching_takes_options(path, tmp_path):
    (tmp_path / "program.py").write_text(
        f"import onnxruntime; onnxruntime.InferenceSession({str(path)!r})"
        ".run(None, {'x': [[1, 2, 3, 4]] * 999})"
    )

    def complaint(*options):
        command = [*LAUNCH, *options, tmp_path / "program.py"]
        return subprocess.run(command, env=ENV, capture_output=True, text=True).stderr

    assert complaint("--no-tiling", "--threads", "1", "--budget=1MiB") == ""
    assert "NoFitError" in complaint("--budget", "1KiB")
    assert "error: budget: " in complaint("--budget", "lots")


PARENT = """
import importlib.util, multiprocessing, sys
from concurrent.futures import ProcessPoolExecutor

class Answer(tuple):
    pass

def in_a_child(work):
    with ProcessPoolExecutor(1, multiprocessing.get_context(sys.argv[1])) as pool:
        return pool.submit(work).result()

def idle():
    return sorted({"numpy", "onnxruntime", "tenstow"} & set(sys.modules))

def serve():
    importlib.util.find_spec("onnxruntime")
    import onnxruntime
    session = onnxruntime.InferenceSession(sys.argv[2])
    try:
        session.run(None, {"x": [[1, 2, 3, 4]] * 999})
    except Exception as refusal:
        return Answer([type(refusal).__name__])
    return Answer(["plain"])

def manage():
    return in_a_child(serve)

if __name__ == "__main__":
    print(in_a_child(idle), *in_a_child(serve), *in_a_child(manage), end=" ")
    import tenstow
    tenstow.unpatch()
    print(*in_a_child(serve))
"""


@pytest.mark.unsanitized
@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_new_interpreters_inherit_the_patch_when_they_import_onnxruntime(path, tmp_path, method):
    (tmp_path / "parent.py").write_text(PARENT)
    printed = run(*LAUNCH, "--budget=1KiB", tmp_path / "parent.py", method, path, env=ENV)
    assert printed == "[] NoFitError NoFitError plain\n"


ODD_CHILDREN = """
import enum, multiprocessing, pathlib, sys

class Count(enum.IntEnum):
    ONE = 1

class Size(enum.StrEnum):
    SMALL = "1MiB"

class OldFinder:
    def find_module(self, name, path=None):
        return None

class AskingFinder:
    def find_spec(self, *request):
        others = (finder for finder in sys.meta_path if finder is not self)
        return next(filter(None, (finder.find_spec(*request) for finder in others)), None)

def serve(oddity):
    import tenstow
    if oddity == "unpatch":
        tenstow.unpatch()
    elif oddity == "stub":
        sys.path.insert(0, str(pathlib.Path(__file__).with_name("stubs")))
        import onnxruntime
        return onnxruntime.kind
    else:
        sys.meta_path.insert(0, globals()[oddity]())
    import onnxruntime
    return "served" if tenstow.runner_of(onnxruntime.InferenceSession(sys.argv[1])) else "plain"

if __name__ == "__main__":
    import tenstow
    from concurrent.futures import ProcessPoolExecutor
    tenstow.patch(threads=Count.ONE, budget=Size.SMALL, weight_budget=None, tiling=False)
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(2, context, max_tasks_per_child=1) as pool:
        print(*pool.map(serve, ["OldFinder", "AskingFinder", "unpatch", "stub"]))
"""


@pytest.mark.unsanitized
def test_an_inherited_patch_breaks_no_child_and_can_be_undone(path, tmp_path):
    (tmp_path / "parent.py").write_text(ODD_CHILDREN)
    (tmp_path / "stubs").mkdir()
    (tmp_path / "stubs" / "onnxruntime.py").write_text("kind = 'stub'")
    printed = run(sys.executable, tmp_path / "parent.py", path, env=ENV)
    assert printed == "served served plain stub\n"


SEEDED_FIRST = """
import sys, numpy, onnxruntime
onnxruntime.set_seed(5)
import tenstow
if sys.argv[2] == "patched":
    tenstow.patch()
session = onnxruntime.InferenceSession(sys.argv[1])
print(session.run(None, {"x": numpy.zeros((2, 4), numpy.float32)}))
assert bool(tenstow.runner_of(session)) == (sys.argv[2] == "patched")
assert "libonnxruntime.so" not in open("/proc/self/maps").read()
"""


@pytest.mark.unsanitized
def test_the_programs_own_onnx_runtime_is_used_with_its_seed(tmp_path):
    noise = save_model(tmp_path / "noise.onnx", TANH.replace("Tanh", "RandomNormalLike"))
    env = ENV | {"TENSTOW_ONNXRUNTIME": ""}
    program = [sys.executable, "-c", SEEDED_FIRST, noise]
    assert run(*program, "patched", env=env) == run(*program, "plain", env=env)


HOST = """
import os, sys, numpy, onnxruntime as ort, tenstow
path, feed = sys.argv[1], {"x": numpy.ones((2, 4), numpy.float32)}
def open_runner():
    if sys.argv[2] == "beside":
        runner = tenstow.Runner(path, threads=1)
        runner.run(None, feed)
        return runner
first = open_runner()
ort.set_global_thread_pool_sizes(3, 1)
memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType(0))
ort.create_and_register_allocator(memory, ort.OrtArenaCfg(4 << 20, -1, -1, -1))
second = open_runner()
options = ort.SessionOptions()
options.use_per_session_threads = False
options.add_session_config_entry("session.use_env_allocators", "1")
os.dup2(1, 2)
session = ort.InferenceSession(path, options)
del first, second
print(session.run(None, feed), len(os.listdir("/proc/self/task")))
last = open_runner()
try:
    session.run(None, {"x": numpy.ones((1 << 20, 4), numpy.float32)})
except Exception:
    print("The arena is full")
"""


@pytest.mark.unsanitized
def test_the_programs_logger_pools_and_allocator_are_left_alone(tmp_path):
    path = save_model(tmp_path / "m.onnx", TANH, unused=seeded(1))
    env = ENV | {"TENSTOW_ONNXRUNTIME": ""}
    alone, beside = (
        re.sub(r"\d+-\d+-\d+ [\d:.]+", "", run(sys.executable, "-c", HOST, path, case, env=env))
        for case in ("alone", "beside")
    )
    assert "Removing initializer 'unused'" in alone and "The arena is full" in alone
    assert beside == alone
