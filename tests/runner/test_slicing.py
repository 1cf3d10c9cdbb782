"""--split and --budget."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from support.encoder import encoder_inputs, save_encoder
from support.runners import Plain, RunnerError, assert_identical, save_model, seeded
from support.tangles import tangle


@pytest.fixture
def model(tmp_path):
    def save(body, inputs="float[batch, 8] x", outputs="float[?, ?] y", opset=18, after=""):
        constants = "<int64[1] first = {0}, int64[1] last = {-1}, int64 zero = {0}, float f = {0}>"
        text = f"m ({inputs}) => ({outputs}) {constants} {{ {body} }} {after}"
        return save_model(tmp_path / "m.onnx", text, opset, w=seeded(8, 8))

    return save


def assert_same_encoding(found, expected):
    assert_identical(found[:1], expected[:1])
    # ONNX Runtime's ReduceMean sums one row in another order than several.
    np.testing.assert_allclose(found[1], expected[1], rtol=0, atol=1e-6, strict=True)


@pytest.mark.parametrize("threads", [1, 2])
def test_slices_give_the_same_bits_in_less_memory(tool, encoder, threads):
    whole, plain = tool.open(encoder), Plain(encoder, threads)
    sliced = tool.open(encoder, split="batch", threads=threads)
    for seed, shape in enumerate([(5, 7), (1, 7), (2, 7), (37, 7), (16, 64), (16, 64)]):
        inputs = encoder_inputs(*shape, seed=seed)
        assert_same_encoding(sliced.run(**inputs), plain.run(**inputs))
    whole.run(**inputs)
    assert (sliced.stats.unplanned, sliced.stats.slice_rows) == (0, 2)
    assert sliced.stats.arena <= whole.stats.arena / 8
    assert sliced.stats.outside == 16 * 65 * 32 * 4


def test_a_large_tables_rows_do_not_add_up_over_slices(tool, tmp_path):
    path = save_encoder(tmp_path / "m.onnx", layers=1, words=40000)
    runner, inputs = tool.open(path, split="batch"), encoder_inputs(8, 64, words=40000)
    assert_same_encoding(runner.run(**inputs), Plain(path).run(**inputs))
    maps = Path(f"/proc/{tool.process.pid}/smaps").read_text()
    mappings = re.findall(r"\.entry\n(?s:.*?)Rss: +(\d+)(?s:.*?)VmFlags:(.*)", maps)
    assert {kib for kib, flags in mappings if " nh" in flags} == {"0"}  # The table's pieces.


COUPLED = {
    "DynamicQuantizeLinear.* quantizes dynamically": """
        q, s, z = DynamicQuantizeLinear(x)
        y = DequantizeLinear(q, s, z)""",
    "DynamicQuantizeMatMul.* quantizes": """
        b = Cast<to = 3>(w)
        y = com.microsoft.DynamicQuantizeMatMul(x, b, f)""",
    "ReduceMean works across rows": "h = MatMul(x, w) m = ReduceMean(h, first) y = Sub(x, m)",
    "ReduceMax works across": "h = Reshape(x, last) m = ReduceMax(h) y = Sub(x, m)",
    "ReduceSum works across": "t = Transpose<perm = [1, 0]>(x) m = ReduceSum(t, last) y = Neg(m)",
    "Softmax works across": "h = Add(x, f) y = Softmax<axis = -2>(h)",
    "CumSum works across": "h = Gemm(x, w) y = CumSum(h, zero)",
    "LayerNormalization works across": "h = Flatten(x) y = LayerNormalization<axis = 0>(h, f)",
    "LpNormalization works across": "y = LpNormalization<axis = 0>(x)",
    "ArgMax works across": "i = ArgMax(x) y = Cast<to = 1>(i)",
    "Einsum works across": 'm = Einsum<equation = "ij->j">(x) y = Sub(x, m)',
    "Size counts the rows": "n = Size(x) c = Cast<to = 1>(n) y = Div(x, c)",
    "MatMul works across": "t = Transpose(x) y = MatMul(x, t)",
    'Transpose gives output "y", which is not made of rows': "y = Transpose(x)",
    "Gather works across": "row = Gather(x, first) y = Sub(x, row)",
    "RandomNormalLike draws random": "r = RandomNormalLike(w) y = MatMul(x, r)",
    "Det is not known": "a = Unsqueeze(x, last) b = Unsqueeze(a, last) y = Det(b)",
    "If takes one branch": """
        row = Gather(x, zero)
        item = Gather(row, zero)
        c = Greater(item, f)
        y = If(c) <then_branch = a () => (t) { t = Neg(x) },
                   else_branch = b () => (e) { e = Abs(x) }>""",
    "ReduceMin works across": """
        m0 = ReduceMax<keepdims = 0>(w)
        c = Greater(m0, f)
        y = If(c) <then_branch = a () => (t) { m = ReduceMin(x) t = Add(x, m) },
                   else_branch = b () => (e) { e = Abs(x) }>""",
}


@pytest.mark.parametrize("cause", COUPLED)
def test_the_graph_shows_that_rows_are_coupled(tool, model, cause):
    with pytest.raises(RunnerError, match=f'unsupported: .*cannot split "batch": {cause}'):
        tool.open(model(COUPLED[cause]), split="batch")


def test_dynamic_quantization_is_found_inside_a_function(tool, model):
    function = """<domain: "local", opset_import: ["": 18]> Round8 (a) => (b) {
        q, s, z = DynamicQuantizeLinear(a)
        b = DequantizeLinear(q, s, z)
    }"""
    with pytest.raises(RunnerError, match="quantizes dynamically"):
        tool.open(model("y = local.Round8(x)", after=function), split="batch")


def test_a_real_dynamically_quantized_model_is_refused(tool, encoder, tmp_path):
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(encoder, tmp_path / "q.onnx")
    with pytest.raises(RunnerError, match="quantizes dynamically"):
        tool.open(tmp_path / "q.onnx", split="batch")


@pytest.mark.parametrize(
    "body",
    [
        "h = MatMul(x, w) y = Softmax(h)",
        "m = ReduceMax(x, last) y = Sub(x, m)",
        "m = ReduceMax(w) q, s, z = DynamicQuantizeLinear(w) h = Mul(x, s) y = Add(h, m)",
        "t = Transpose<perm = [1, 0]>(x) m = ReduceSum(t, first) y = Transpose(m)",
        "s = Shape(x) m = ReduceMin(s) z = Sub(m, m) c = Cast<to = 1>(z) y = Add(x, c)",
        "h = Reshape(x, last) y = Unsqueeze(h, last)",
    ],
)
def test_independent_rows_are_not_refused(tool, model, body):
    path, x = model(body), seeded(20, 8)
    (y,) = tool.open(path, split="batch").run(x=x)
    np.testing.assert_allclose(y, Plain(path).run(x=x)[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "operator"),
    [("loudness_floor", "ReduceMax"), ("lag_two", "Pad"), ("first_eight", "Slice")],
)
def test_couplings_that_two_rows_do_not_show(tool, corpus, tmp_path, name, operator):
    text = (corpus / "onnx-cases" / f"{name}.txt").read_text()
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    with pytest.raises(RunnerError, match=f'cannot split "batch": {operator} works across rows'):
        tool.open(tmp_path / "m.onnx", split="batch")


def test_random_graphs_are_split_right_or_refused(tool, tmp_path):
    split = refused = 0
    for seed in range(100):
        model, shape = tangle(seed, length=3)
        path, x = tmp_path / f"{seed}.onnx", seeded(3, *shape)
        onnx.save(model, path)
        runner = None
        try:
            runner = tool.open(path, split="batch")
            (y,) = runner.run(x=x)
        except RunnerError as error:
            assert re.search(r'unsupported: .*cannot split "batch": \w+ "v\d+" ', str(error))
            refused += 1
        else:
            np.testing.assert_allclose(y, Plain(path).run(x=x)[0], 1e-4, 1e-4, strict=True)
            split += runner.stats.slice_rows < 3
        if runner:
            runner.close()
    assert split > 60
    assert refused > 10


def test_a_graph_that_treats_some_batch_sizes_specially(tool, model):
    body = """n = Shape<end = 1>(x) s = Squeeze(n) t = Equal(s, one)
              y = If(t) <then_branch = a () => (p) { p = Neg(x) },
                         else_branch = b () => (q) { q = Abs(x) }>"""
    runner = tool.open(model("one = Constant<value_int = 1>() " + body), split="batch")
    with pytest.raises(RunnerError, match="If does not treat every number of rows alike"):
        runner.run(x=seeded(6, 8))


def test_rows_that_are_numbered_only_to_pick_from_each(tool, model):
    def body(shift):
        return f"""eight = Constant<value_int = 8>() one = Constant<value_int = 1>()
            a = Constant<value_int = {shift}>() b = Add(a, eight)
            picks = Range(a, b, one) s = Shape(x) n = Gather(s, zero)
            r = Range(zero, n, one) c = Unsqueeze(r, last) m = Mul(c, eight) i = Add(m, picks)
            flat = Reshape(x, last) y = Gather(flat, i)"""

    x = seeded(6, 8)
    assert_identical(tool.open(model(body(0)), split="batch").run(x=x), [x])
    with pytest.raises(RunnerError, match="cannot split"):
        tool.open(model(body(-1)), split="batch").run(x=x)


def test_a_function_is_followed_anew_for_each_call(tool, model):
    function = '<domain: "local", opset_import: ["": 18]> F (a) => (b) { b = Softmax(a) }'
    x, path = seeded(6, 8), model("v = local.F(w) h = local.F(x) y = MatMul(h, v)", after=function)
    np.testing.assert_allclose(tool.open(path, split="batch").run(x=x), Plain(path).run(x=x), 1e-5)
    body = "h = local.F(x) t = Transpose(h) u = local.F(t) y = Transpose(u)"
    with pytest.raises(RunnerError, match="Softmax works across rows"):
        tool.open(model(body, after=function), split="batch")


@pytest.mark.parametrize(
    ("inputs", "name", "cause"),
    [
        ("float[n, 8] x", "rows", 'no dimension "rows"; it has "n"'),
        ("float[4, 8] x", "batch", 'no dimension "batch"'),
        ("float[8, n] x", "n", r'"x" is \[8,n\], and only a whole outer dimension'),
        ("float[n, n] x", "n", "only a whole outer dimension"),
        ("float[a, 8] x, float[b, 8] z", "batch", 'it has "a", "b"'),
    ],
)
def test_a_dimension_that_cannot_be_sliced(tool, model, inputs, name, cause):
    with pytest.raises(RunnerError, match=cause):
        tool.open(model("y = Neg(x)", inputs), split=name)


@pytest.mark.parametrize("outer", ["?", "batch_size"])
def test_batch_means_the_outer_dimension(tool, model, outer):
    runner, x = tool.open(model("y = Neg(x)", f"float[{outer}, 8] x"), split="batch"), seeded(9, 8)
    assert_identical(runner.run(x=x), [-x])
    assert runner.stats.slice_rows == 1


def test_inputs_and_outputs_of_every_kind(tool, model):
    inputs = "float[batch, 8] x, float[batch, 8] z, int64[2] shape"
    outputs = "float[1, 1] y, float[batch, 8] x, float[batch, 8] same"
    path = model("s = Add(x, z) y = Reshape(s, shape) same = Identity(z)", inputs, outputs)
    runner, x, z = tool.open(path, split="batch"), seeded(24, 8), seeded(24, 8, seed=1)
    for width in [8, 4]:
        found = runner.run(x=x, z=z, shape=np.array([-1, width]))
        assert_identical(found, [(x + z).reshape(-1, width), x, z])
    with pytest.raises(RunnerError, match='"x" has 24 rows but "z" has 5'):
        runner.run(z=z[:5])


def test_one_row_is_broadcast_to_every_slice(tool, model):
    path = model("y = Add(x, z)", "float[batch, 8] x, float[batch, 8] z")
    x, z = seeded(1, 8), seeded(9, 8, seed=1)
    assert_identical(tool.open(path, split="batch").run(x=x, z=z), [x + z])


@pytest.mark.parametrize("split", [None, "batch"])
def test_a_refused_budget_names_the_smallest_that_works(tool, encoder, split):
    inputs = encoder_inputs(48, 32)
    runner = tool.open(encoder, split=split, budget=1000, no_tiling=True)
    with pytest.raises(RunnerError, match="does not fit") as refusal:
        runner.run(**inputs)
    needed = runner.stats.needed
    assert f"would do is {needed} bytes" in str(refusal.value)
    assert ('split on "batch"' in str(refusal.value)) == (split is None)
    assert runner.stats.unplanned < 100  # No more than a row or two was run.

    with pytest.raises(RunnerError, match="does not fit"):
        tool.open(encoder, split=split, budget=needed - 1, no_tiling=True).run(**inputs)
    runner = tool.open(encoder, split=split, budget=needed, no_tiling=True)
    for _ in range(3):
        assert_same_encoding(runner.run(**inputs), Plain(encoder).run(**inputs))
        assert runner.stats.arena + runner.stats.outside <= needed


def test_a_budget_is_spent_on_larger_slices_where_they_are_faster(tool, model):
    path, x = model("h = Neg(x) y = Abs(h)"), seeded(8, 8)
    runner = tool.open(path, split="batch", budget=1 << 20)
    sizes = set()
    for _ in range(20):
        assert_identical(runner.run(x=x), [abs(x)])
        sizes.add(runner.stats.slice_rows)
    assert sizes <= {1, 2, 4, 8}
    assert runner.stats.plans > 3  # It tried another size, whichever the clock then favoured.


def test_a_budget_holds_when_later_rows_need_more(tool, model):
    body = """r = Relu(x) i = NonZero(r) c = Cast<to = 1>(i) e = Exp(c)
              s = Shape(e) t = Cast<to = 1>(s) u = Sub(t, t) v = Gather(u, zero) y = Add(x, v)"""
    path, x = model(body, "float[batch, 1000] x"), np.zeros((64, 1000), np.float32)
    x[0, 0] = x[1, 1] = x[2:] = 1
    runner = tool.open(path, split="batch", budget=400_000)
    assert_identical(runner.run(x=x), [x])
    assert runner.stats.arena + runner.stats.outside <= 400_000


def test_a_fixed_shape_is_measured_by_its_first_run(tool, model):
    runner = tool.open(model("h = Neg(x) y = Concat<axis = 1>(h, x)", "float[50, 8] x"), budget=99)
    for _ in range(2):
        with pytest.raises(RunnerError, match="would do is 4800 bytes"):
            runner.run(x=seeded(50, 8))
    assert runner.stats.unplanned == 0


@pytest.mark.parametrize("rows", range(2, 9))
def test_the_arena_is_reported_while_the_slice_size_is_still_sought(tenstow, tmp_path, rows):
    text = "m (float[batch, 256] x) => (float[batch, 256] y) { a = Exp(x)  y = Softmax(a) }"
    path = save_model(tmp_path / "m.onnx", text)
    found = tenstow.json("run", path, f"--dim=batch={rows}", "--split=batch", "--budget=1MiB")
    assert found["arena_bytes"] >= found["lower_bound_bytes"] > 0
