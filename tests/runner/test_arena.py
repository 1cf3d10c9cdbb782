"""Runs out of the arena, against plain ONNX Runtime."""

import numpy as np
import pytest

from support.encoder import encoder_inputs
from support.runners import Plain, RunnerError, assert_identical, save_model, seeded

THREADS = pytest.mark.parametrize("threads", [1, 2])

BRANCHES = """
m (float[n, 64] x) => (float[n, ?] y) <float zero = {0}> {
    a = Tanh(x)
    sum = ReduceSum<keepdims = 0>(x)
    positive = Greater(sum, zero)
    b = If(positive) <
        then_branch = wide () => (float[n, 128] t) {
            e = Exp(a)
            c = Concat<axis = 1>(e, a)
            t = Sigmoid(c)
        },
        else_branch = narrow () => (float[n, 64] f) { f = MatMul(a, w) }>
    y = Neg(b)
}"""

LOOP = """
m (float[n, 64] x, int64 trips) => (float[n, 64] y, float[?, n, 64] steps) <bool yes = {1}> {
    y, steps = Loop(trips, yes, x) <
        body = step (int64 i, bool go, float[n, 64] h)
                => (bool again, float[n, 64] next, float[n, 64] seen) {
            again = Identity(go)
            p = MatMul(h, w)
            next = Tanh(p)
            seen = Add(p, x)
        }>
}"""

NONZERO = """
m (float[n, 64] x) => (int64[2, ?] where, float[?] y) {
    r = Relu(x)
    where = NonZero(r)
    pairs = Transpose(where)
    picked = GatherND(x, pairs)
    y = Sqrt(picked)
}"""

STEP = """
m (float[n, 64] x) => (float[n, 64] y) {
    a = MatMul(x, w)
    b = Tanh(a)
    c = MatMul(b, w)
    y = Add(c, x)
}"""


@pytest.fixture
def model(tmp_path):
    return lambda text: save_model(tmp_path / "m.onnx", text, w=seeded(64, 64) / 8)


def test_the_second_run_is_planned_at_the_bound(tool, encoder):
    runner, inputs = tool.open(encoder), encoder_inputs(4, 64)
    expected = Plain(encoder).run(**inputs)
    assert_identical(runner.run(**inputs), expected)
    assert runner.stats.unplanned > 10
    for _ in range(2):
        assert_identical(runner.run(), expected)
        assert (runner.stats.unplanned, runner.stats.plans, runner.stats.outside) == (0, 1, 0)
    assert runner.stats.bound <= runner.stats.arena <= 1.02 * runner.stats.bound


@THREADS
def test_200_random_shapes(tool, encoder, threads):
    runner, plain = tool.open(encoder, threads=threads), Plain(encoder, threads)
    random = np.random.default_rng(threads)
    for seed in range(200):
        inputs = encoder_inputs(random.integers(1, 9), random.integers(1, 97), seed=seed)
        assert_identical(runner.run(**inputs), plain.run(**inputs))
    assert runner.stats.plans < 20


def test_a_plan_serves_what_it_covers_and_is_remade_otherwise(tool, encoder):
    runner = tool.open(encoder)
    served = []
    for shape in [(4, 32), (2, 32), (4, 9), (8, 40), (8, 40), (4, 32)]:
        runner.run(**encoder_inputs(*shape))
        served.append(runner.stats.unplanned == 0)
    assert served == [False, True, True, False, True, True]


def test_shapes_that_creep_seldom_need_a_plan(tool, model):
    runner = tool.open(model(STEP))
    for rows in range(100, 400):
        runner.run(x=np.zeros((rows, 64), np.float32))
    assert runner.stats.plans < 20


@THREADS
@pytest.mark.parametrize("text", [BRANCHES, LOOP, NONZERO], ids=["If", "Loop", "NonZero"])
def test_runs_that_depend_on_the_data(tool, model, text, threads):
    path = model(text)
    runner, plain = tool.open(path, threads=threads), Plain(path, threads)
    random = np.random.default_rng(threads)
    for seed in range(200):
        rows = random.choice([1, 3, 300, 2000], p=[0.4, 0.4, 0.18, 0.02])
        inputs = {"x": seeded(rows, 64, seed=seed) - random.choice([0, 0, 0, 9]).astype("f")}
        if text is LOOP:
            inputs["trips"] = random.integers(0, 5)
        assert_identical(runner.run(**inputs), plain.run(**inputs))
    for _ in range(2):
        runner.run()
    assert runner.stats.unplanned == 0


def test_an_operator_that_allocates_from_worker_threads(tool, tmp_path):
    text = """m (float16[b, s, 256] q, float16[b, s, 64] k, float16[b, s, 64] v, int32[b] last,
                 int32 total) => (float16[b, s, 256] y, float16[?, ?, ?, ?] keys,
                                  float16[?, ?, ?, ?] values) {
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 8, kv_num_heads = 2>(
            q, k, v, "", "", last, total)
    }"""
    path = save_model(tmp_path / "m.onnx", text)
    runner, plain = tool.open(path, threads=2), Plain(path, 2)
    for seed in range(30):
        widths = {"q": 256, "k": 64, "v": 64}
        inputs = {n: seeded(2, 96, w, seed=seed + ord(n)).astype("e") for n, w in widths.items()}
        inputs |= {"last": np.full(2, 95, np.int32), "total": np.int32(96)}
        assert_identical(runner.run(**inputs), plain.run(**inputs))


def test_planning_stops_while_the_order_never_repeats(tool, model):
    runner = tool.open(model(LOOP))
    for trips in range(1, 40):
        runner.run(x=seeded(2, 64), trips=np.int64(trips))
    assert runner.stats.plans <= 5


@pytest.mark.parametrize("declared", ["[1, 7]", "[n, n]", "[n + 1, 64]", "[]"])
def test_a_wrongly_declared_output_has_its_true_shape(tool, tmp_path, declared):
    text = "m (float[n, 64] x, int64[?] s) => (float%s y) { y = Reshape(x, s) }"
    path = save_model(tmp_path / "m.onnx", text % declared.replace("n + 1", '"n + 1"'))
    runner, x = tool.open(path), seeded(3, 64)
    for shape in [(6, 32), (6, 32), (2, 96)]:
        assert_identical(runner.run(x=x, s=np.array(shape)), [x.reshape(shape)])


def test_inputs_need_not_agree_on_a_name(tool, tmp_path):
    text = "m (float[n] a, float[n] b) => (float[n] y) { y = Concat<axis = 0>(a, b) }"
    runner, a, b = tool.open(save_model(tmp_path / "m.onnx", text)), seeded(2), seeded(5)
    assert_identical(runner.run(a=a, b=b), [np.concatenate([a, b])])


def test_outputs_that_repeat_an_input_a_weight_or_each_other(tool, model):
    text = """m (float[n, 64] x) => (float[n, 64] x, float[64, 64] w, float[n, 64] y,
                                     float[n, 64] y, float[n, 64] same) {
        y = Neg(x)
        same = Identity(x)
    }"""
    runner = tool.open(model(text))
    for rows in [2, 2, 0, 5]:
        x = seeded(rows, 64, seed=rows)
        assert_identical(runner.run(x=x), [x, seeded(64, 64) / 8, -x, -x, x])


def test_an_input_with_a_default_may_be_set(tool, model):
    runner = tool.open(model(STEP.replace(" x)", " x, float[64, 64] w)", 1)))
    x = seeded(2, 64)
    assert not np.array_equal(runner.run(x=x)[0], x)
    assert_identical(runner.run(w=np.zeros((64, 64), np.float32)), [x])


@pytest.mark.parametrize("by_address", [False, True])
@pytest.mark.parametrize("runs_before", [1, 3])
@pytest.mark.parametrize("rows", [2, 600])
def test_an_output_can_be_the_next_input(tool, model, by_address, runs_before, rows):
    path = model(STEP)
    runner, plain, x = tool.open(path), Plain(path), seeded(rows, 64)
    for _ in range(runs_before):
        (y,) = runner.run(x=x)
    for _ in range(4):
        runner.feed("x", runner, "y", by_address)
        expected = plain.run(x=y)
        for _ in range(2):  # It stays as it was for as long as it is set.
            assert_identical(runner.run(), expected)
        (y,) = expected
    assert (runner.stats.unplanned, runner.stats.outside) == (0, y.nbytes)


def test_a_pipeline_shares_one_arena_and_copies_nothing(tool, encoder, tmp_path):
    text = STEP.replace("[n, 64]", "[n, t, 32]")
    head = save_model(tmp_path / "head.onnx", text, w=seeded(32, 32))
    first = tool.open(encoder)
    first.run(**encoder_inputs(8, 64))
    first.run()
    second = tool.open(head, share_arena=first.slot)
    for seed in range(4):
        inputs = encoder_inputs(8, 64, seed=seed)
        expected = Plain(head).run(x=Plain(encoder).run(**inputs)[0])
        first.run(**inputs)
        second.feed("x", first, "hidden")
        for _ in range(2):
            assert_identical(second.run(), expected)
    assert first.stats.unplanned == second.stats.unplanned == 0
    first.close()
    assert_identical(second.run(), expected)


def test_a_failed_run_leaves_the_runner_usable(tool, encoder):
    runner, inputs = tool.open(encoder), encoder_inputs(2, 8)
    with pytest.raises(RunnerError, match='not found: input "ids" is not set'):
        runner.run()
    expected = runner.run(**inputs)
    bad = {
        "engine error: .*out of data bounds": {"ids": inputs["ids"] + 1000},
        'mismatch: "ids" holds int32, not int64': {"ids": inputs["ids"].astype(np.int32)},
        r'mismatch: cannot bind "mask".*\[16\]': {"mask": inputs["mask"].ravel()},
        'no input "idz"; its inputs are "ids", "mask"': {"idz": inputs["ids"]},
    }
    for message, change in bad.items():
        with pytest.raises(RunnerError, match=message):
            runner.run(**change)
        assert_identical(runner.run(**inputs), expected)
        assert runner.stats.unplanned == 0


def test_a_size_beyond_the_machine_is_an_error(tool, tmp_path):
    text = "m (int64[1] size) => (float[?] y) { y = ConstantOfShape(size) }"
    runner = tool.open(save_model(tmp_path / "m.onnx", text))
    with pytest.raises(RunnerError, match="out of memory"):
        runner.run(size=np.array([1 << 50]))
    assert_identical(runner.run(size=np.array([3])), [np.zeros(3, np.float32)])
