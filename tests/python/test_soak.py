"""Services under abuse, each for TENSTOW_SOAK_SECONDS. Run with -s to see what they held.

Three models serve requests of random shapes, with no option set. Meanwhile their files are
overwritten with other weights or cut short, the cache is cleared, requests are cancelled, and
models are opened again. Every answer must be plain ONNX Runtime's.
"""

import contextlib
import functools
import hashlib
import itertools
import os
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tenstow
from support.runners import Plain, save_model, seeded

SECONDS = float(os.environ.get("TENSTOW_SOAK_SECONDS", "6"))
SHAPES, ROUNDS = int(8 + SECONDS / 4), 6
ATTENTION = """m (float[n, t, 64] x) => (float[n, t, 64] y) {
    k = Transpose<perm = [0, 2, 1]>(x)  s = MatMul(x, k)  p = Softmax(s)  a = MatMul(p, x)
    h = MatMul(a, u)  r = Relu(h)  y = MatMul(r, v) }"""
CONVOLUTIONS = """m (float[n, 3, h, w] x) => (float[n, 4096] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, u)  b = Sigmoid(a)  c = Mul(a, b)
    d = MaxPool<kernel_shape = [4, 4], strides = [4, 4]>(c)  e = GlobalAveragePool(d)
    f = Flatten(e)  y = MatMul(f, v) }"""
BY_THE_DATA = """m (float[t] x) => (float[?, 16] y) <float zero = {0}> {
    keep = Greater(x, zero)  at = NonZero(keep)  kept = Gather(x, at)  column = Transpose(kept)
    h = MatMul(column, u)  r = Tanh(h)  y = MatMul(r, v) }"""
# The text, the shapes of its two weights, and the least and most extents of its input.
KINDS = {
    "attention": (ATTENTION, (64, 2100), (2100, 64), [(1, 2), (1, 900), (64, 64)]),
    "convolutions": (
        CONVOLUTIONS,
        (64, 3, 3, 3),
        (64, 4096),
        [(1, 2), (3, 3), (8, 260), (8, 260)],
    ),
    "by_the_data": (BY_THE_DATA, (1, 500), (500, 16), [(1, 12_000)]),
}

pytestmark = [
    pytest.mark.unsanitized,
    pytest.mark.timeout(SECONDS + 600, method="thread"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork"),
]


def digest(outputs):
    return hashlib.sha256(outputs[0].tobytes()).digest(), outputs[0].shape


class Model:
    """Two versions take turns in one file. A runner answers as the one that it opened."""

    def __init__(self, folder, kind, threads):
        text, first, second, extents = KINDS[kind]
        pick = random.Random(kind)
        self.path, self.threads = folder / f"{kind}.onnx", threads
        self.shapes = [[pick.randint(*ends) for ends in extents] for _ in range(SHAPES)]
        self.versions, self.answers = [], []
        for seed in 0, 2:
            save_model(self.path, text, u=seeded(*first, seed=seed), v=seeded(*second, seed=seed))
            plain = Plain(self.path, threads)
            self.versions.append(self.path.read_bytes())
            self.answers.append([digest(plain.run(**self.feed(i))) for i in range(SHAPES)])
        self.reopen()

    def feed(self, index):
        return {"x": seeded(*self.shapes[index], seed=index)}

    def reopen(self):
        self.served = tenstow.Runner(self.path, threads=self.threads), {0, 1}

    def serve(self, pick):
        (runner, versions), index = self.served, pick.randrange(SHAPES)
        try:
            found = digest(runner.run(None, self.feed(index)))
        except tenstow.CancelledError:
            return "cancelled"
        versions -= {version for version in (0, 1) if self.answers[version][index] != found}
        assert versions, (self.path, self.shapes[index])
        return "tiled" if runner.stats.tiled_regions else "whole"


def serve(models, pick):
    return pick.choice(models).serve(pick)


def overwrite(models, pick):
    model = pick.choice(models)
    model.path.write_bytes(pick.choice(model.versions)[: pick.choice([None, None, None, 5000])])
    time.sleep(pick.random() / 20)
    return "overwritten"


def disturb(models, pick):
    time.sleep(pick.random() / 8)
    model, chance = pick.choice(models), pick.random()
    if chance < 0.2:
        tenstow.clear_cache()
        return "cleared"
    if chance < 0.7:
        model.served[0].cancel()
        return "cancelling"
    with contextlib.suppress(tenstow.FileError, tenstow.FormatError):
        model.reopen()
        return "opened"
    return "refused"


def fork_and_serve(models, pick):
    seed, child = pick.random(), os.fork()
    if not child:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(120)
        try:
            own = random.Random(seed)
            for _ in range(4):
                serve(models, own)
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    return "forked"


def repeat(models, seeds, until, job):
    pick, counts = random.Random(next(seeds)), Counter()
    while time.monotonic() < until:
        counts[job(models, pick)] += 1
    return counts


def holdings():
    """MiB of private memory, mappings and descriptors."""
    status = Path("/proc/self/status").read_text()
    private = sum(int(status.split(key)[1].split()[0]) for key in ("RssAnon:", "RssShmem:"))
    mappings = Path("/proc/self/maps").read_text().count("\n")
    return private >> 10, mappings, len(os.listdir("/proc/self/fd"))


@pytest.mark.parametrize(
    ("threads", "workers"),
    [(2, [serve] * 3), (1, [serve, fork_and_serve])],
    ids=["threads", "fork"],
)
def test_a_service_stays_right_and_flat(tmp_path, cache, threads, workers):
    models = [Model(tmp_path, kind, threads) for kind in KINDS]
    jobs, seeds = [*workers, overwrite, disturb], itertools.count()
    counts, held = Counter(), []
    with ThreadPoolExecutor(len(jobs)) as pool:
        for _ in range(ROUNDS):
            work = functools.partial(repeat, models, seeds, time.monotonic() + SECONDS / ROUNDS)
            counts += sum(pool.map(work, jobs), Counter())
            # An arena follows the last few requests, which would drown a slow leak.
            for model in models:
                model.served[0].forget_plan()
            held.append(holdings())
    print(dict(counts), held)
    assert {"tiled", "whole", "overwritten", "cleared", "opened", "cancelled"} <= set(counts)
    for column, slack in enumerate([24, 120, 0]):
        early, late = (max(row[column] for row in half) for half in (held[:3], held[3:]))
        assert late <= early + slack, held
