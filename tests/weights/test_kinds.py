"""Every kind of weight is shared, and gives plain ONNX Runtime's bits."""

import resource

import numpy as np
import onnx
import pytest

from support.decoders import decoder
from support.runners import Plain, assert_identical, save_model, seeded

RANDOM = np.random.default_rng(0)
SQUARE = seeded(600, 600)


def case(x, body, **weights):
    kind = {"float32": "float", "uint8": "uint8", "int64": "int64", "float16": "float16"}[
        x.dtype.name
    ]
    out = "float" if kind == "int64" else kind
    return x, f"m ({kind}{list(x.shape)} x) => ({out}[] y) {{ {body} }}", weights


def small_bytes(*shape, dtype=np.int8):
    return RANDOM.integers(0, 100, shape).astype(dtype)


SCALES = {"s": np.float32(0.02), "big": np.float32(30), "zu": np.uint8(3), "zs": np.int8(0)}
CASES = {
    "MatMul": case(seeded(5, 600), "y = MatMul(x, w)", w=SQUARE),
    "twins": case(
        seeded(5, 600),
        "a = MatMul(x, w)  b = MatMul(a, v)  y = Gemm<transB = 1>(b, w)",
        w=SQUARE,
        v=SQUARE,
    ),
    "folded": case(
        seeded(5, 600),
        "t = Transpose(w)  s = ReduceSum(w)  a = MatMul(x, t)  y = Add(a, s)",
        w=SQUARE,
    ),
    "cut": case(seeded(2, 600), "y = MatMul(x, w)", w=seeded(600, 4001)),
    "Conv": case(
        seeded(1, 128, 9, 9),
        "a = Conv(x, w)  y = Conv(a, v)",
        w=seeded(128, 128, 3, 3),
        v=seeded(128, 128, 3, 3, seed=1),
    ),
    "ConvTranspose": case(
        seeded(1, 192, 5, 5), "y = ConvTranspose(x, w)", w=seeded(192, 192, 3, 3)
    ),
    "int8": case(
        seeded(5, 1100),
        "y = com.microsoft.DynamicQuantizeMatMul(x, w, s)",
        w=small_bytes(1100, 1100),
        s=SCALES["s"],
    ),
    "QLinearConv": case(
        small_bytes(1, 360, 6, 6, dtype=np.uint8),
        "y = QLinearConv(x, s, zu, w, s, zs, big, zu)",
        w=small_bytes(360, 360, 3, 3),
        **SCALES,
    ),
    "MatMulNBits": case(
        seeded(3, 1536),
        "y = com.microsoft.MatMulNBits"
        "<K = 1536, N = 1536, bits = 4, block_size = 32, accuracy_level = 4>(x, w, s)",
        w=small_bytes(1536, 48, 16, dtype=np.uint8),
        s=seeded(1536 * 48),
    ),
    "LSTM": case(
        seeded(4, 1, 200),
        "y = LSTM<hidden_size = 200>(x, w, r)",
        w=seeded(1, 800, 200) / 9,
        r=seeded(1, 800, 200, seed=1) / 9,
    ),
    "float16": case(
        seeded(5, 800).astype("f2"), "y = MatMul(x, w)", w=seeded(800, 800).astype("f2")
    ),
    "Einsum": case(seeded(5, 600), 'y = Einsum<equation = "ij,kj->ik">(x, w)', w=SQUARE),
    "Gather": case(np.array([7, 19999, 0]), "y = Gather(w, x)", w=seeded(20000, 64)),
    "Split": case(
        seeded(3000, 100),
        f"{', '.join(f'p{i}' for i in range(3000))} = Split(x, sizes)  y = MatMul(p2999, w)",
        sizes=np.ones(3000, np.int64),
        w=seeded(100, 3000),
    ),
}


def run(tenstow, path, x, *options):
    np.save(path.parent / "x.npy", x)
    result = tenstow.json(
        "run",
        path,
        f"--input=x={path.parent}/x.npy",
        "--repeat=2",
        "--output-dir",
        path.parent,
        *options,
    )
    return result, [np.load(path.parent / "y.npy")]


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_each_kind(tenstow, cache, tmp_path, name, external):
    x, text, weights = CASES[name]
    path = save_model(tmp_path / "m.onnx", text, **weights)
    expected = {threads: Plain(path, threads).run(x=x) for threads in (1, 2)}
    if external:
        onnx.save(onnx.load(path), path, save_as_external_data=True, size_threshold=30000)
    for threads, prepared in (1, True), (2, False):
        result, found = run(tenstow, path, x, f"--threads={threads}")
        assert_identical(found, expected[threads])
        stats = result["weights"]
        assert (stats["prepared"], stats["why_private"]) == (prepared, None)
        assert stats["private_bytes"] < 64 << 10 and stats["shared_bytes"] > 1 << 20


def layers(tmp_path, count=24):
    """Its tensors all have one shape, so ONNX Runtime reuses two and allocates nothing between."""
    steps = " ".join(f"t{i + 1} = MatMul(t{i}, w{i})" for i in range(count))
    text = f"m (float[2, 1024] x) => (float[2, 1024] y) {{ t0 = Neg(x) {steps} y = Neg(t{count}) }}"
    weights = {f"w{i}": seeded(1024, 1024, seed=i) / 32 for i in range(count)}
    return save_model(tmp_path / "m.onnx", text, **weights), seeded(2, 1024)


def test_a_weight_budget_keeps_the_bits(tenstow, cache, tmp_path):
    path, x = layers(tmp_path, 6)
    result, found = run(tenstow, path, x, "--threads=2", "--weight-budget=8MiB")
    assert_identical(found, Plain(path, 2).run(x=x))
    assert result["weights"]["resident_bytes"] <= 8 << 20 < result["weights"]["shared_bytes"]
    message = tenstow("run", path, "--weight-budget=1MiB", status=1).stderr
    assert "the smallest budget that would do is 4194304 bytes" in message
    message = tenstow.refuses("run", path, "--weight-budget=8MiB", "--copy-weights")
    assert "a weight budget needs the cache" in message


@pytest.mark.unsanitized
def test_a_weight_budget_holds_through_loading_and_every_run(tenstow, cache, tmp_path):
    path, x = layers(tmp_path)
    whole, budget = (run(tenstow, path, x, *more)[0] for more in ([], ["--weight-budget=8MiB"]))
    assert budget["peak_rss_bytes"] < 48 << 20 and whole["peak_rss_bytes"] > 96 << 20


def test_a_table_stays_out_of_memory_until_it_is_read(tenstow, cache, tmp_path):
    x, text, _ = CASES["Gather"]
    path = save_model(tmp_path / "m.onnx", text, w=seeded(20000, 512))
    assert run(tenstow, path, x)[0]["weights"]["resident_bytes"] < 3 << 20


def test_a_decoder_is_prepared_for_both_uses(tenstow, cache, tmp_path):
    onnx.save(decoder(vocabulary=30000), tmp_path / "m.onnx")
    np.save(tmp_path / "ids.npy", [1, 2, 3])
    [entry] = tenstow.json("prepare", tmp_path / "m.onnx", "--generate")["entries"]
    assert tenstow.json("prepare", tmp_path / "m.onnx")["entries"][1:] == [entry]
    asked = [
        "generate",
        tmp_path / "m.onnx",
        f"--input=input_ids={tmp_path}/ids.npy",
        "--max-new-tokens=9",
    ]
    result = tenstow.json(*asked)
    assert result["weights"]["entry"] == entry and not result["weights"]["prepared"]
    assert result["tokens"] == tenstow.json(*asked, "--copy-weights")["tokens"]


@pytest.mark.parametrize("copy", [[], ["--copy-weights"]])
def test_external_files_hold_no_descriptors(tenstow, cache, tmp_path, copy):
    names = [f"w{i}" for i in range(300)]
    text = f"m (float[16384] x) => (float[16384] y) {{ y = Sum(x, {', '.join(names)}) }}"
    path = save_model(
        tmp_path / "m.onnx", text, **{n: seeded(16384, seed=i) for i, n in enumerate(names)}
    )
    onnx.save(onnx.load(path), path, save_as_external_data=True, all_tensors_to_one_file=False)
    tenstow(
        "run", path, *copy, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
    )
    assert cache.exists() != bool(copy)


BODY = "<body = b (int64 i, bool go) => (bool on, {out}) {{ on = Identity(go)  {steps} }}>"
AWKWARD = {
    "dequantized": (
        "t0 = Identity(x) "
        + " ".join(
            f"d{i} = DequantizeLinear(q{i}, s)  t{i + 1} = Mul(t{i}, d{i})" for i in range(12)
        )
        + " y = Identity(t12)"
    ),
    "no turns": "y = Loop(zero, yes) " + BODY.format(out="z", steps="n = Neg(x)  z = MatMul(n, w)"),
    "sequence": "a = SequenceConstruct(x)  b = SequenceInsert(a, w) "
    "y = ConcatFromSequence<axis = 0>(b)",
}


@pytest.mark.parametrize("name", AWKWARD)
def test_a_weight_budget_on_awkward_graphs(tenstow, cache, tmp_path, name):
    weights = {f"q{i}": small_bytes(1024, 1024) for i in range(12)}
    weights |= {"s": SCALES["s"], "zero": np.int64(0), "yes": np.True_, "w": seeded(1024, 1024)}
    x, text, _ = case(seeded(1024, 1024), AWKWARD[name])
    # It is an input too, so it stays, and puts the model above the budget.
    text = text.replace(" x)", " x, int8[1024, 1024] q0)", 1) if name != "dequantized" else text
    path = save_model(tmp_path / "m.onnx", text, **weights)
    result, found = run(tenstow, path, x, "--threads=1", "--weight-budget=4MiB")
    assert_identical(found, Plain(path).run(x=x))
    assert result["weights"]["resident_bytes"] <= 8 << 20


def test_weights_two_bodies_deep_are_shared(tenstow, cache, tmp_path):
    inner = """z = If(go) <then_branch = t () => (a) { a = MatMul(x, w) },
        else_branch = e () => (b) { b = Neg(x) }>"""
    x, text, _ = case(seeded(5, 600), "y = Loop(two, yes) " + BODY.format(out="z", steps=inner))
    path = save_model(tmp_path / "m.onnx", text, two=np.int64(2), yes=np.True_)
    model = onnx.load(path)
    model.graph.node[0].attribute[0].g.initializer.append(onnx.numpy_helper.from_array(SQUARE, "w"))
    onnx.save(model, path)
    result, found = run(tenstow, path, x, "--threads=1")
    assert_identical(found, Plain(path).run(x=x))
    assert result["weights"]["private_bytes"] < 1024


def test_an_entry_above_the_limit_evicts_nothing(tenstow, cache, tmp_path, monkeypatch):
    x, text, weights = CASES["MatMul"]
    [kept] = tenstow.json("prepare", save_model(tmp_path / "m.onnx", text, **weights))["entries"]
    _, text, _ = case(x, "t = Tile(w, times)  y = MatMul(x, t)")
    path = save_model(tmp_path / "folds.onnx", text, times=np.array([1, 6]), **weights)
    monkeypatch.setenv("TENSTOW_CACHE_LIMIT", "8MiB")
    assert "TENSTOW_CACHE_LIMIT is 8.0 MiB" in tenstow.refuses("prepare", path)
    assert [str(entry) for entry in cache.iterdir()] == [kept]
