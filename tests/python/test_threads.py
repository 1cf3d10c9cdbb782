"""Long calls let other threads run and stop on Ctrl-C; threads take turns in one runner."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import tenstow
from support import lifetimes
from support.decoders import decoder
from support.encoder import encoder_inputs, save_encoder
from support.runners import assert_identical, save_model, seeded
from support.tflite_models import vision_model

pytestmark = [pytest.mark.unsanitized, pytest.mark.timeout(60, method="thread")]
LOOP = """m (float[8] x, int64 turns) => (float[8] y) <bool go = {1}> {
    y = Loop(turns, go, x) <body = turn (int64 i, bool on, float[8] a) => (bool still, float[8] b) {
        still = Identity(on)  b = Neg(a) }> }"""
X = seeded(8)
FOREVER = {"x": X, "turns": 1 << 60}


@pytest.fixture
def looper(tmp_path):
    return tenstow.Runner(save_model(tmp_path / "loop.onnx", LOOP), threads=1)


def interrupt(call):
    """The signal comes from a Python thread, so it arrives only if the call let go of the GIL."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            call()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_a_run(looper):
    interrupt(lambda: looper.run(None, FOREVER))
    assert_identical(looper.run(None, {"x": X, "turns": 3}), [-X])


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_plan(threads):
    rows = lifetimes.tight("holed", 1500, 1)  # The search stays well above its bound.
    interrupt(lambda: tenstow.plan(*rows.T, time_limit=1e6, threads=threads))


def test_ctrl_c_stops_generation(tmp_path):
    onnx.save(decoder(), tmp_path / "m.onnx")
    generator = tenstow.Generator(tmp_path / "m.onnx", threads=1)
    expected = generator.generate([1, 2], 3)
    interrupt(lambda: generator.generate([1, 2], 1 << 30))
    assert generator.generate([1, 2], 3) == expected


def test_ctrl_c_stops_a_fit():
    model = vision_model("densenet")
    interrupt(lambda: tenstow.fit(model, effort=1_000_000))


def test_another_thread_cancels_a_run(looper):
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(looper.run, None, FOREVER)
        while not running.done():
            looper.cancel()
            threading.Event().wait(0.01)
    assert isinstance(running.exception(), tenstow.CancelledError)
    assert_identical(looper.run(None, {"x": X, "turns": 2}), [X])


def test_threads_take_turns(tmp_path):
    path = save_encoder(tmp_path / "m.onnx")
    first = tenstow.Runner(path, threads=1)
    runners = [first, first, tenstow.Runner(path, threads=1, share_arena=first)]
    feeds = [encoder_inputs(1 + seed % 3, 4 + seed % 17, seed=seed) for seed in range(300)]
    expected = [[np.copy(output) for output in first.run(None, feed)] for feed in feeds]
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda n: runners[n % 3].run(None, feeds[n]), range(300)))
    for outputs, wanted in zip(found, expected, strict=True):
        assert_identical(outputs, wanted)
