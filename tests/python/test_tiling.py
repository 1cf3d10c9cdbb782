"""Tiling against plain ONNX Runtime. TENSTOW_TILING_SEEDS sets how many random graphs there are."""

import contextlib
import json
import os
import platform
import random
import resource
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tenstow
from support import random_graphs
from support.runners import Plain, assert_identical, save_model, seeded

SEEDS = int(os.environ.get("TENSTOW_TILING_SEEDS", "30"))
MIB = 1 << 20

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the figures are x86-64's")


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("family", [random_graphs.convolutions, random_graphs.transformer])
def test_random_graphs_keep_their_bits(tmp_path, family, threads):
    tiled = 0
    for seed in range(threads * SEEDS, (threads + 1) * SEEDS):
        path, inputs = family(tmp_path / f"{seed}.onnx", seed)
        pick, plain = random.Random(seed), Plain(path, threads)
        runner = tenstow.Runner(path, threads=threads, tile_bytes=pick.choice([64, 2000, 16_000]))
        for _ in range(3):
            feed = inputs(pick)
            print("seed", seed, feed["x"].shape)
            assert_identical(runner.run(None, feed), plain.run(**feed))
            tiled += runner.stats.tiled_regions > 0
    # A tiled run that fails is answered by the whole graph, and would pass unnoticed.
    assert tiled > 1.25 * SEEDS


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("width", [37, 40])
@pytest.mark.parametrize(
    "call",
    ["Max(b, zero)", "Min(b, zero)", "ReduceMax(b, last)", "ReduceMin(b, last)", "Hardmax(b)"],
)
def test_a_maximum_keeps_the_same_zero_or_nan(tmp_path, call, width, threads):
    text = f"""m (float[1, t, {width}] x, float[1, t, 1] mask) => (float[1, t, ?] y) {{
        a = Neg(x)  b = Mul(a, mask)  c = {call}  y = Neg(c) }}"""
    path = save_model(tmp_path / "m.onnx", text, zero=np.float32(0), last=np.array([-1]))
    x, mask = seeded(1, 4003, width), (seeded(1, 4003, 1) > 0).astype(np.float32)
    x[np.random.default_rng(0).random(x.shape) < 0.02] = np.nan
    runner = tenstow.Runner(path, threads=threads, tile_bytes=2000)
    assert_identical(
        runner.run(None, {"x": x, "mask": mask}), Plain(path, threads).run(x=x, mask=mask)
    )


@pytest.mark.parametrize("length", [10_000, 30_000])
def test_a_resize_is_cut_only_while_floats_hold_its_positions(tmp_path, length):
    text = """m (float[1, 1, t] x) => (float[1, 1, ?] y) {
        a = Resize(x, , scales)  b = Abs(a)  y = Conv<strides = [4]>(b, w) }"""
    path = save_model(tmp_path / "m.onnx", text, scales=np.float32([1, 1, 300]), w=seeded(1, 1, 4))
    stats = run_and_compare(tenstow.Runner(path, threads=1), path, 1, 1, length)
    assert stats.tiled_regions


@pytest.fixture(scope="module")
def attention(tmp_path_factory):
    """Its weights are enough for the cache."""
    text = """m (float[n, t, 64] x) => (float[n, t, 64] y) {
        k = Transpose<perm = [0, 2, 1]>(x)  s = MatMul(x, k)  p = Softmax(s)  a = MatMul(p, x)
        h = MatMul(a, up)  r = Relu(h)  y = MatMul(r, down) }"""
    path = tmp_path_factory.mktemp("tiling") / "attention.onnx"
    return save_model(path, text, up=seeded(64, 2500), down=seeded(2500, 64, seed=1))


def run_and_compare(runner, path, *shape):
    x = seeded(*shape)
    assert_identical(runner.run(None, {"x": x}), Plain(path).run(x=x))
    return runner.stats


def test_only_large_inputs_are_tiled_and_one_option_turns_that_off(attention):
    runner = tenstow.Runner(attention, threads=1)
    assert run_and_compare(runner, attention, 1, 100, 64).tiled_regions == 0
    tiled = run_and_compare(runner, attention, 1, 2500, 64)
    assert run_and_compare(runner, attention, 1, 100, 64).tiled_regions == 0
    off = tenstow.Runner(attention, threads=1, tiling=False)
    whole = run_and_compare(off, attention, 1, 2500, 64)
    assert (tiled.tiled_regions > 0, whole.tiled_regions) == (True, 0)
    assert tiled.arena_bytes < whole.arena_bytes / 5


def test_threads_get_longer_pieces_unless_a_size_or_a_tight_budget_is_given(tmp_path):
    text = """m (float[t, 64] x) => (float[t, 64] y) {
        h = MatMul(x, up)  r = Relu(h)  y = MatMul(r, down) }"""
    path = save_model(tmp_path / "m.onnx", text, up=seeded(64, 512), down=seeded(512, 64))
    x = seeded(24_000, 64)

    def working_bytes(**options):
        runner = tenstow.Runner(path, threads=2, **options)
        assert_identical(runner.run(None, {"x": x}), Plain(path, 2).run(x=x))
        return runner.stats.arena_bytes - x.nbytes  # The output is as large.

    usual = working_bytes(tile_bytes="1536KiB")
    assert 1.8 * usual < working_bytes() < 2.2 * usual
    assert working_bytes(budget="16MiB") == usual


@pytest.mark.parametrize("is_tiled", [True, False])
def test_threads_rest_after_a_run_that_is_tiled_or_has_many_weights(attention, tmp_path, is_tiled):
    """If they spun, they would hold up the threads of whatever runs next."""
    path, x = attention, seeded(1, 2500, 64)
    if not is_tiled:
        text = "m (float[1, 4096] x) => (float[1, 4096] y) { y = MatMul(x, w) }"
        path, x = save_model(tmp_path / "m.onnx", text, w=seeded(4096, 4096)), seeded(1, 4096)
    runner = tenstow.Runner(path, threads=2)
    busy_seconds = []
    for _ in range(5):
        runner.run(None, {"x": x})
        before = time.process_time()
        time.sleep(0.05)
        busy_seconds.append(time.process_time() - before)
    assert bool(runner.stats.tiled_regions) == is_tiled
    assert min(busy_seconds) < 0.005


@pytest.mark.parametrize("past", [0, 7])
def test_a_prompt_is_tiled_though_its_past_is_empty(tmp_path, past):
    text = """m (float[1, t, 64] x, float[1, p, 64] past) => (float[1, t, 64] y) {
        all = Concat<axis = 1>(past, x)  k = Transpose<perm = [0, 2, 1]>(all)
        s = MatMul(x, k)  w = Softmax(s)  y = MatMul(w, all) }"""
    path = save_model(tmp_path / "m.onnx", text)
    feed = {"x": seeded(1, 2500, 64), "past": seeded(1, past, 64)}
    runner = tenstow.Runner(path, threads=1)
    assert_identical(runner.run(None, feed), Plain(path).run(**feed))
    assert runner.stats.arena_bytes < 8 * MIB


@pytest.mark.parametrize("reduction", ["ReduceSum(all, last)", "ArgMax<axis = -1>(all)"])
def test_an_empty_tensor_is_reduced_to_the_shape_that_onnx_runtime_gives(tmp_path, reduction):
    """That is not the standard's in version 1.24, so it cannot be foreseen."""
    text = f"""m (float[p, 4] past, float[t, 16] x) => (int64[2] shape, float[t, 16] y) {{
        all = Concat<axis = 0>(past, past)  reduced = {reduction}  shape = Shape(reduced)
        h = MatMul(x, up)  r = Tanh(h)  y = MatMul(r, down) }}"""
    weights = {"up": seeded(16, 64), "down": seeded(64, 16), "last": np.array([-1])}
    path = save_model(tmp_path / "m.onnx", text, **weights)
    runner = tenstow.Runner(path, threads=1, tile_bytes=1024)
    for past in 0, 3:
        feed = {"past": seeded(past, 4), "x": seeded(200, 16)}
        assert_identical(runner.run(None, feed), Plain(path).run(**feed))
    assert runner.stats.tiled_regions


def test_a_tensor_that_the_data_empties_is_reduced_to_that_shape_too(tmp_path):
    text = """m (bool[3] keep, float[3, w] rows, float[t, 16] x)
        => (int64[?] shape, float[t, 16] y) {
        found = NonZero(keep)  ids = Reshape(found, flat)  picked = Gather(rows, ids)
        sums = ReduceSum(picked, outer)  shape = Shape(sums)
        h = MatMul(x, up)  r = Tanh(h)  y = MatMul(r, down) }"""
    numbers = {"flat": np.array([-1]), "outer": np.array([-2])}
    path = save_model(tmp_path / "m.onnx", text, up=seeded(16, 64), down=seeded(64, 16), **numbers)
    runner = tenstow.Runner(path, threads=1, tile_bytes=1024)
    for keep in False, True:
        feed = {"keep": np.full(3, keep), "rows": seeded(3, 4), "x": seeded(200, 16)}
        assert_identical(runner.run(None, feed), Plain(path).run(**feed))
        assert runner.stats.tiled_regions


def test_the_many_parts_of_a_joined_tensor_are_not_all_kept(tmp_path):
    """That is how a vocabulary's product is stored, and no part of it is large."""
    parts = range(24)
    products = " ".join(f"p{i} = MatMul(x, w{i})" for i in parts)
    text = f"""m (float[t, 16] x) => (float[t, 6144] y) {{
        {products}  y = Concat<axis = 1>({", ".join(f"p{i}" for i in parts)}) }}"""
    weights = {f"w{i}": seeded(16, 256, seed=i) for i in parts}
    path = save_model(tmp_path / "m.onnx", text, **weights)
    stats = run_and_compare(tenstow.Runner(path, threads=1), path, 2000, 16)
    assert stats.arena_bytes < 1.2 * 2000 * 6144 * 4


def test_the_command_reports_tiling_and_can_turn_it_off(command, attention):
    arguments = "run", attention, "--threads=1", "--dim=n=1", "--dim=t=2000"
    assert command.json(*arguments)["tiled_regions"] > 0
    assert "tiled regions" in command(*arguments).stdout
    assert command.json(*arguments, "--no-tiling")["tiled_regions"] == 0


def test_programs_are_loaded_when_they_are_needed_though_the_cache_is_cleared(attention, cache):
    runner = tenstow.Runner(attention, threads=1)
    assert tenstow.clear_cache() > 0
    for length, is_tiled in (2000, True), (50, False), (2100, True), (60, False):
        assert (run_and_compare(runner, attention, 1, length, 64).tiled_regions > 0) == is_tiled
    assert runner.weights.resident_bytes > MIB > 4 * runner.weights.private_bytes


def test_a_process_that_is_short_of_descriptors_keeps_none_for_it(attention, cache):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    held = [os.open(os.devnull, os.O_RDONLY) for _ in range(100)]
    resource.setrlimit(resource.RLIMIT_NOFILE, (2 * held[-1], limits[1]))
    try:
        before = len(os.listdir("/proc/self/fd"))
        first, second = (tenstow.Runner(attention, threads=1) for _ in range(2))
        assert run_and_compare(first, attention, 1, 2000, 64).tiled_regions > 0
        assert len(os.listdir("/proc/self/fd")) <= before
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        for descriptor in held:
            os.close(descriptor)
    assert tenstow.clear_cache() > 0
    assert run_and_compare(first, attention, 1, 50, 64).tiled_regions == 0
    assert run_and_compare(second, attention, 1, 2000, 64).tiled_regions == 0


def test_small_and_large_runs_race_to_be_first(attention):
    for seed in range(4):
        runner, lengths = tenstow.Runner(attention, threads=1), [1500, 20, 1501, 21]
        random.Random(seed).shuffle(lengths)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda t, r=runner: run_and_compare(r, attention, 1, t, 64), lengths))


def test_a_bad_input_gets_its_error_once_only_the_tiled_program_is_left(tmp_path):
    text = """m (int64[t] x) => (float[t, 8] y) {
        h = Gather(table, x)  r = Relu(h)  y = MatMul(r, down) }"""
    path = save_model(tmp_path / "m.onnx", text, table=seeded(4, 500), down=seeded(500, 8))
    runner, x = tenstow.Runner(path, threads=1, tile_bytes=10_000), np.arange(900) % 4
    for _ in range(5):
        assert_identical(runner.run(None, {"x": x}), Plain(path).run(x=x))
        assert runner.stats.tiled_regions
        with pytest.raises(tenstow.Error, match="out of data bounds"):
            runner.run(None, {"x": x + 1})


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    """A norm over time stands between two convolutions."""
    text = """m (float[n, 1, t] x) => (float[n, 2, ?] y) {
        a = Conv<strides = [5]>(x, up, offset)  b = Reshape(a, groups)
        c = InstanceNormalization<epsilon = 0.001>(b, scale, bias)  all = Shape(a)
        d = Reshape(c, all)  e = Relu(d)  y = Conv<strides = [2]>(e, down) }"""
    weights = {"up": seeded(96, 1, 10), "down": seeded(2, 96, 3), "groups": np.array([0, 96, -1])}
    lists = {name: seeded(96, seed=i) for i, name in enumerate(["offset", "scale", "bias"])}
    return save_model(tmp_path_factory.mktemp("tiling") / "speech.onnx", text, **weights, **lists)


@pytest.mark.parametrize("threads", [1, 2])
def test_strips_pass_a_norm_after_a_cheap_convolution(speech, threads):
    runner = tenstow.Runner(speech, threads=threads, tile_bytes=100_000)
    plain = Plain(speech, threads)
    for frames in range(9000, 9009):  # Each way in which the vectors of a sum can lie.
        x = seeded(1, 1, 5 * frames + 5, seed=frames) * (frames % 3)  # Some are silence.
        assert_identical(runner.run(None, {"x": x}), plain.run(x=x))
        assert runner.stats.tiled_regions == 2
        assert runner.stats.arena_bytes < 96 * frames * 4 / 2


def test_the_whole_graph_answers_for_a_norm_that_is_not_finite(speech):
    runner, x = tenstow.Runner(speech, threads=1, tile_bytes=100_000), seeded(1, 1, 40_000)
    for sample in [np.nan, 0, np.inf, 0] * 2:
        x[0, 0, 77] = sample
        assert_identical(runner.run(None, {"x": x}), Plain(speech).run(x=x))
        assert (runner.stats.tiled_regions > 0) == (sample == 0)


def test_a_pyramid_of_resized_maps_is_joined_in_strips(tmp_path):
    text = """m (float[1, 4, h, w] x) => (float[1, 2, ?, ?] y) {
        a = Conv<strides = [2, 2]>(x, w0)  b = Conv<strides = [2, 2]>(a, w1)
        c = Conv<strides = [2, 2]>(b, w1)  big_c = Resize(c, , four)  big_b = Resize(b, , two)
        all = Concat<axis = 1>(big_c, big_b, a)  y = Conv<pads = [1, 1, 1, 1]>(all, w2) }"""
    weights = {"w0": seeded(32, 4, 1, 1), "w1": seeded(32, 32, 1, 1), "w2": seeded(2, 96, 3, 3)}
    scales = {"four": np.float32([1, 1, 4, 4]), "two": np.float32([1, 1, 2, 2])}
    path = save_model(tmp_path / "m.onnx", text, **weights, **scales)
    stats = run_and_compare(tenstow.Runner(path, threads=1, tile_bytes=30_000), path, 1, 4, 640, 96)
    assert stats.arena_bytes < 96 * 320 * 48 * 4 / 2


def test_tiled_and_whole_runs_share_a_weight_budget(tmp_path):
    steps = " ".join(
        f"h{i} = MatMul(t{i}, up{i})  r{i} = Tanh(h{i})  t{i + 1} = MatMul(r{i}, down{i})"
        for i in range(12)
    )
    weights = {f"up{i}": seeded(128, 4000, seed=i) for i in range(12)}
    weights |= {f"down{i}": seeded(4000, 128, seed=i) for i in range(12)}
    text = f"m (float[n, 128] x) => (float[n, 128] t12) {{ t0 = Neg(x)  {steps} }}"
    path = save_model(tmp_path / "m.onnx", text, **weights)
    runner = tenstow.Runner(path, threads=1, weight_budget="12MiB")
    for rows, is_tiled in (1000, True), (3, False), (1100, True):
        assert (run_and_compare(runner, path, rows, 128).tiled_regions > 0) == is_tiled
        mapped = Path("/proc/self/smaps").read_text().split(runner.weights.entry)[1:]
        assert 0 < sum(int(part.split("Rss:")[1].split()[0]) for part in mapped) <= 12 << 10


def test_threads_share_the_tiled_program(attention):
    runner = tenstow.Runner(attention, threads=1)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda t: run_and_compare(runner, attention, 1, t, 64), range(1500, 1508)))
    assert runner.stats.tiled_regions > 0


def test_slices_of_a_batch_are_tiled_too(attention):
    runner = tenstow.Runner(attention, threads=1, split="n")
    assert run_and_compare(runner, attention, 3, 1500, 64).tiled_regions > 0


def test_a_budget_chooses_finer_pieces_or_refuses_before_the_run(attention):
    x = seeded(1, 3000, 64)
    free = run_and_compare(tenstow.Runner(attention, threads=1), attention, *x.shape)
    runner = tenstow.Runner(attention, threads=1, budget="1MiB")
    with pytest.raises(tenstow.NoFitError, match="smallest budget") as refusal:
        runner.run(None, {"x": x})
    needed = refusal.value.needed_bytes
    assert runner.stats.unplanned_allocations == 0
    assert needed < free.arena_bytes
    runner = tenstow.Runner(attention, threads=1, budget=needed)
    for _ in range(3):
        stats = run_and_compare(runner, attention, *x.shape)
        assert stats.arena_bytes + stats.outside_bytes <= needed


@pytest.mark.parametrize("length", [20, 500])
def test_the_budget_that_is_named_does_for_every_run(attention, length):
    with pytest.raises(tenstow.NoFitError) as refusal:
        tenstow.Runner(attention, threads=1, budget=1000).run(None, {"x": seeded(1, length, 64)})
    runner = tenstow.Runner(attention, threads=1, budget=refusal.value.needed_bytes)
    for _ in range(3):
        stats = run_and_compare(runner, attention, 1, length, 64)
        assert stats.arena_bytes + stats.outside_bytes <= refusal.value.needed_bytes


def test_a_budget_that_a_large_run_fits_refuses_no_smaller_one(attention):
    for lengths in [1200], [500], [1200, 500, 300, 20]:
        runner = tenstow.Runner(attention, threads=1, budget="3MiB")
        for length in lengths:
            stats = run_and_compare(runner, attention, 1, length, 64)
            assert stats.arena_bytes + stats.outside_bytes <= 3 * MIB
            assert (stats.tiled_regions > 0) == (length > 20)


@pytest.mark.parametrize("budget", [None, "8MiB"])
def test_a_batch_is_tiled_after_one_input_that_could_not_be(tmp_path, budget):
    text = """m (float[n, t, 8] x) => (float[n, t, 8] y) <int64 one = {1}, int64 two = {2}> {
        h = MatMul(x, up)  a = CumSum(h, one)  b = CumSum(a, two)  y = MatMul(b, down) }"""
    path = save_model(tmp_path / "m.onnx", text, up=seeded(8, 1000), down=seeded(1000, 8))
    runner = tenstow.Runner(path, threads=1, budget=budget)
    with pytest.raises(tenstow.NoFitError) if budget else contextlib.nullcontext():
        runner.run(None, {"x": seeded(1, 3000, 8)})
    stats = run_and_compare(runner, path, 30, 100, 8)
    assert stats.tiled_regions
    assert stats.arena_bytes < 8 * MIB


def test_the_allocator_keeps_a_budget_that_the_data_breaks(tmp_path):
    text = """m (float[t, 1000] x) => (float y) {
        e = Exp(x)  n = Neg(e)  i = NonZero(n)  f = Cast<to = 1>(i)
        y = ReduceMax<keepdims = 0>(f) }"""
    runner = tenstow.Runner(save_model(tmp_path / "m.onnx", text), threads=1, budget="24MiB")
    with pytest.raises(tenstow.NoFitError) as refusal:
        runner.run(None, {"x": np.zeros((2000, 1000), np.float32)})
    assert refusal.value.needed_bytes > 24 * MIB
    assert runner.stats.arena_bytes == 0  # No run was completed.


def test_the_operator_that_stops_tiling_is_named(tmp_path):
    text = """m (float[t, 8] x) => (float[t, 8] y) <int64 zero = {0}, int64 one = {1}> {
        h = MatMul(x, up)  down_rows = CumSum(h, zero)  c = CumSum(down_rows, one)
        y = MatMul(c, down) }"""
    path = save_model(tmp_path / "m.onnx", text, up=seeded(8, 1000), down=seeded(1000, 8))
    stats = run_and_compare(tenstow.Runner(path, threads=1), path, 2000, 8)
    assert stats.peak_operator == "CumSum"
    assert stats.peak_tensor in ("h", "down_rows")


def test_a_length_that_depends_on_the_data(tmp_path):
    text = """m (float[t] x) => (float[1, 1, u] y) <float zero = {0}, int64[1] front = {0}> {
        keep = Greater(x, zero)  at = NonZero(keep)  kept = Gather(x, at)
        a = Unsqueeze(kept, front)
        b = ConvTranspose<strides = [4], pads = [2, 2]>(a, up)  c = Relu(b)
        y = Conv<pads = [3, 3]>(c, down) }"""
    path = save_model(tmp_path / "m.onnx", text, up=seeded(1, 32, 8), down=seeded(1, 32, 7))
    runner = tenstow.Runner(path, threads=1, tile_bytes=20_000)
    for length in 5000, 3001, 7777:
        assert run_and_compare(runner, path, length).tiled_regions == 1


def test_a_resize_to_sizes_from_a_shape_does_not_stop_tiling(tmp_path):
    text = """m (float[1, 8, h, w] x) => (float[1, 8, h, w] y)
        <int64[1] two = {2}, int64[1] four = {4}, int64[2] front = {1, 8}> {
        all = Shape(x)  back = Slice(all, two, four)  sizes = Concat<axis = 0>(front, back)
        places = Resize<mode = "cubic">(table, , , sizes)  placed = Add(x, places)
        wide = Conv(placed, up)  y = Conv<pads = [1, 1, 1, 1]>(wide, down) }"""
    weights = {"table": seeded(1, 8, 4, 4), "up": seeded(96, 8, 1, 1), "down": seeded(8, 96, 3, 3)}
    path = save_model(tmp_path / "m.onnx", text, **weights)
    runner = tenstow.Runner(path, threads=1, tile_bytes=20_000)
    assert run_and_compare(runner, path, 1, 8, 90, 50).tiled_regions > 0


def test_seeded_random_numbers_go_on_from_run_to_run(tmp_path):
    text = """m (float[t, 8] x) => (float[t, 8] y) {
        noise = RandomNormalLike<seed = 1.0>(x)  h = MatMul(noise, up)  y = MatMul(h, down) }"""
    path = save_model(tmp_path / "m.onnx", text, up=seeded(8, 500), down=seeded(500, 8))
    runner, plain = tenstow.Runner(path, threads=1, tile_bytes=10_000), Plain(path)
    for rows in 2, 900:
        x = seeded(rows, 8)
        assert_identical(runner.run(None, {"x": x}), plain.run(x=x))


@pytest.mark.parametrize("family", [random_graphs.convolutions, random_graphs.transformer])
def test_the_bits_hold_on_an_older_processor(command, system_tool, tmp_path, family):
    """Without AVX, ONNX Runtime has other kernels. The whole graph is the reference here."""
    emulated = [system_tool("qemu-x86_64"), "-cpu", "Nehalem", command.path, "run", "--json"]
    tiled = 0
    for seed in range(1, 1 + max(SEEDS // 15, 2)):
        path, inputs = family(tmp_path / f"{seed}.onnx", seed)
        arguments = [path, f"--threads={1 + seed // 2 % 2}"]
        for name, array in inputs(random.Random(seed)).items():
            np.save(tmp_path / f"{name}.npy", array)
            arguments.append(f"--input={name}={tmp_path / name}.npy")
        results = []
        for option in "--no-tiling", "--tile-bytes=2000":
            folder = tmp_path / f"{seed}{option}"
            folder.mkdir()
            stats = json.loads(
                subprocess.check_output([*emulated, *arguments, option, "--output-dir", folder])
            )
            results.append({file.name: file.read_bytes() for file in folder.iterdir()})
        assert results[0] and results[0] == results[1], seed
        tiled += stats["tiled_regions"] > 0
    assert tiled
