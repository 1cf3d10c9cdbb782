"""What a service does to a Runner: threads, forks, requests of every size, and the cache."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import tenstow
from support.paths import BUILD
from support.runners import Plain, assert_identical, save_model, seeded

pytestmark = [
    pytest.mark.unsanitized,
    pytest.mark.timeout(120, method="thread"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork"),
]
LOOP = """m (float[8] x, int64 turns, float[8] past_sum) => (float[8] y, float[8] present_sum)
    <bool go = {1}> {
    present_sum = Add(past_sum, x)
    y = Loop(turns, go, x) <body = turn (int64 i, bool on, float[8] a) => (bool still, float[8] b) {
        still = Identity(on)  b = Neg(a) }> }"""
X, ZEROS = seeded(8), np.zeros(8, np.float32)
DENSE = (
    "m (float[n, 600] x) => (float[n, 600] y) { a = MatMul(x, w)  b = Tanh(a)  y = MatMul(b, w) }"
)


@pytest.fixture
def loop(tmp_path):
    return save_model(tmp_path / "loop.onnx", LOOP)


@pytest.fixture
def dense(tmp_path):
    return save_model(tmp_path / "dense.onnx", DENSE, w=seeded(600, 600))


class Busy:
    """Another thread is in an endless run while the block lasts."""

    def __init__(self, runner, **feed):
        self.runner, self.feed = runner, {"x": X, "turns": 1 << 60, **feed}

    def __enter__(self):
        self.pool = ThreadPoolExecutor(1)
        self.running = self.pool.submit(self.runner.run, None, self.feed)
        time.sleep(0.2)
        return self.running

    def __exit__(self, *_):
        while not self.running.done():
            self.runner.cancel()
            time.sleep(0.01)
        self.pool.shutdown()


def in_a_child(check):
    child = os.fork()
    if not child:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        try:
            check()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_a_forgotten_past_is_an_error(loop):
    runner = tenstow.Runner(loop)
    runner.run(None, {"x": X, "turns": 1, "past_sum": X})
    with pytest.raises(ValueError, match='"past_sum" is not set'):
        runner.run(None, {"x": X, "turns": 1})
    keeper = tenstow.Runner(loop, state=True)
    sums = [keeper.run(["present_sum"], {"x": X, "turns": 1})[0] for _ in range(2)]
    assert_identical(sums, [X, X + X])


def test_a_short_request_does_not_wait_for_a_long_one(loop):
    runner = tenstow.Runner(loop, threads=1)
    with Busy(runner, past_sum=ZEROS) as running:
        assert_identical(runner.run(["y"], {"x": X, "turns": 3, "past_sum": X}), [-X])
        assert not running.done()


def test_threads_share_one_runner(dense):
    runner, plain = tenstow.Runner(dense, threads=2), Plain(dense, 2)
    feeds = [{"x": seeded(1 + seed * 37 % 50, 600, seed=seed)} for seed in range(120)]
    with ThreadPoolExecutor(4) as pool:
        for feed, found in zip(feeds, pool.map(lambda f: runner.run(None, f), feeds), strict=True):
            assert_identical(found, plain.run(**feed))


@pytest.mark.parametrize("options", [{}, {"budget": "1MiB"}])
def test_a_child_runs_though_another_thread_was_running(loop, options):
    runner, feed = tenstow.Runner(loop, threads=1, **options), {"x": X, "turns": 1, "past_sum": X}
    with Busy(runner, past_sum=ZEROS):
        in_a_child(lambda: assert_identical(runner.run(["y"], feed), [-X]))


def test_a_child_is_told_that_its_state_was_half_written(loop):
    runner = tenstow.Runner(loop, threads=1, state=True)

    def check():
        with pytest.raises(tenstow.StateError, match="forked"):
            runner.run(None, {"x": X, "turns": 1})
        runner.reset_state()
        assert_identical(runner.run(None, {"x": X, "turns": 1}), [-X, X])

    with Busy(runner):
        in_a_child(check)


def test_a_child_loads_though_another_thread_was_preparing(dense, cache):
    feed, done = {"x": seeded(2, 600)}, threading.Event()
    expected = Plain(dense).run(**feed)

    def prepare_until_done():
        while not done.is_set():
            tenstow.clear_cache()
            tenstow.Runner(dense, threads=1)

    with ThreadPoolExecutor(1) as pool:
        preparing = pool.submit(prepare_until_done)
        try:
            for step in range(11):
                time.sleep(0.003 * step)
                in_a_child(
                    lambda: assert_identical(
                        tenstow.Runner(dense, threads=1).run(None, feed), expected
                    )
                )
        finally:
            done.set()
    preparing.result()


@pytest.mark.parametrize("warm", [False, True])
def test_ctrl_c_stops_a_chain_that_allocates_nothing(tmp_path, warm):
    count = 3000  # Minutes of work, in two buffers that ONNX Runtime reuses.
    steps = " ".join(f"t{i + 1} = MatMul(t{i}, x)" for i in range(count))
    sizes = ", ".join(f"float[n, n] t{i}" for i in range(count + 1))
    text = f"""m (int64[2] shape) => (float y) <float[n, n] x, {sizes}> {{
        x = ConstantOfShape(shape)  t0 = Neg(x)  {steps}
        y = ReduceMax<keepdims = 0>(t{count}) }}"""
    runner = tenstow.Runner(save_model(tmp_path / "m.onnx", text), threads=1)
    for _ in range(3 * warm):
        runner.run(None, {"shape": [2, 2]})
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(1.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            runner.run(None, {"shape": [2000, 2000]})
    finally:
        signal.signal(signal.SIGINT, before)


def test_a_child_can_drop_a_runner_that_has_threads(dense):
    runners = [tenstow.Runner(dense, threads=2)]
    in_a_child(runners.clear)


def test_state_that_cannot_be_kept_is_refused(dense):
    with pytest.raises(ValueError, match="no state to keep"):
        tenstow.Runner(dense, state=True)
    with pytest.raises(TypeError, match="state must be True or a map"):
        tenstow.Runner(dense, state=["y=x"])


@pytest.mark.parametrize("columns", [600, 9000])
def test_a_model_overwritten_while_it_is_copied_is_whole_or_refused(tmp_path, columns):
    text = "m (float[1, 600] x) => (float[1, ?] y) { a = MatMul(x, u)  y = MatMul(a, v) }"
    feed, path, versions, answers = {"x": seeded(1, 600)}, tmp_path / "m.onnx", [], []
    for seed in 1, 2:
        save_model(path, text, u=seeded(600, 600, seed=seed), v=seeded(600, columns, seed=seed))
        versions.append(path.read_bytes())
        answers.append(Plain(path).run(**feed)[0].tobytes())
    for step in range(16):
        writer = threading.Timer(0.0005 * step, path.write_bytes, [versions[step % 2]])
        writer.start()
        with contextlib.suppress(tenstow.FileError, tenstow.FormatError):
            runner = tenstow.Runner(path, threads=1, copy_weights=True)
            assert runner.run(None, feed)[0].tobytes() in answers
        writer.join()


def private_mib():
    return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) >> 10


def test_memory_goes_back_after_large_requests(tmp_path):
    text = """m (float[n, 1] x) => (float y) {
        t = Transpose(x)  a = Add(x, t)  b = Softmax(a)  y = ReduceMax<keepdims = 0>(b) }"""
    runner = tenstow.Runner(save_model(tmp_path / "m.onnx", text), threads=1, tiling=False)
    large, small, before = {"x": seeded(4000, 1)}, {"x": seeded(9, 1)}, private_mib()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda feed: runner.run(None, feed), [large] * 6))
    assert private_mib() > before + 100
    for _ in range(20):
        runner.run(None, small)
    assert private_mib() < before + 16


def test_bytes_and_copied_weights_never_touch_the_disk(dense, cache, tmp_path, system_tool):
    script = """import pathlib, sys, tenstow
for model, copy in (pathlib.Path(sys.argv[1]).read_bytes(), False), (sys.argv[1], True):
    assert tenstow.Runner(model, copy_weights=copy).weights.private_bytes > 1 << 20"""
    trace = [
        system_tool("strace"),
        "-f",
        "-o",
        tmp_path / "calls",
        "-e",
        "trace=%file,memfd_create",
    ]
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    subprocess.run([*trace, sys.executable, "-B", "-c", script, dense], env=environment, check=True)
    calls = (tmp_path / "calls").read_text()
    assert str(dense) in calls
    assert [word for word in ("O_CREAT", "O_TMPFILE", "mkdir", "memfd") if word in calls] == []


def test_the_cache_from_python(dense, cache):
    assert (tenstow.cache_folder(), tenstow.cache_entries()) == (str(cache), [])
    [path] = tenstow.prepare(dense)
    [entry] = tenstow.cache_entries()
    assert (entry.path, entry.model) == (path, str(dense))
    runner, feed = tenstow.Runner(dense, threads=1, weight_budget="2MiB"), {"x": seeded(2, 600)}
    assert (runner.weights.entry, runner.weights.prepared) == (path, False)
    expected = Plain(dense).run(**feed)
    dense.write_bytes(b"gone")
    assert tenstow.clear_cache() == entry.bytes
    assert_identical(runner.run(None, feed), expected)


def test_without_an_arena_in_the_options_memory_goes_back_after_each_run(tmp_path):
    text = "m (float[n] x) => (float[n] y) { a = Exp(x)  b = Add(a, x)  y = Mul(a, b) }"
    path, x = save_model(tmp_path / "m.onnx", text), seeded(8 << 20)
    expected, options = Plain(path).run(x=x), onnxruntime.SessionOptions()
    for keeps in False, True:
        options.enable_cpu_mem_arena = keeps
        runner = tenstow.Runner(path, options, tiling=False)
        before = private_mib()
        for _ in range(3):
            assert_identical(runner.run(None, {"x": x}), expected)
        assert runner.stats.unplanned_allocations == 0
        held = private_mib() - before
        assert held > 48 if keeps else held < 16, held
