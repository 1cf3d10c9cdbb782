"""--split and --budget."""

import re
from pathlib import Path

import numpy as np
import pytest

from support.encoder import encoder_inputs, save_encoder
from support.runners import Plain, RunnerError, assert_identical, save_model, seeded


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
    "If takes one branch": """
        row = Gather(x, zero)
        item = Gather(row, zero)
        c = Greater(item, f)
        y = If(c) <then_branch = a () => (t) { t = Neg(x) },
                   else_branch = b () => (e) { e = Abs(x) }>""",
    "ReduceMin works across": """
        c = Cast<to = 9>(zero)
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


HIDDEN = {
    'rows 0 and 1 gave another "y"': 'm = Einsum<equation = "ij->j">(x) y = Sub(x, m)',
    "gave another": "n = Size(x) c = Cast<to = 1>(n) y = Div(x, c)",
    r'"y" is not made of rows: it is \[1,1\] for one row and \[2,2\] for 2': """
        t = Transpose(x) y = MatMul(x, t)""",
    r"it is \[8,1\] for one row and \[8,2\]": "y = Transpose(x)",
}


@pytest.mark.parametrize("cause", HIDDEN)
def test_a_trial_finds_what_the_graph_does_not_show(tool, model, cause):
    runner = tool.open(model(HIDDEN[cause]), split="batch")
    for _ in range(2):
        with pytest.raises(RunnerError, match=f'unsupported: cannot split "batch": .*{cause}'):
            runner.run(x=seeded(6, 8))


def test_a_trial_on_equal_rows_does_not_count(tool, model):
    body = "row = Gather(x, first) y = Sub(x, row)"
    runner, x = tool.open(model(body), split="batch"), np.ones((6, 8), np.float32)
    assert not runner.run(x=x)[0].any()
    x[4] = 2
    with pytest.raises(RunnerError, match="rows 3 and 4 gave another"):
        runner.run(x=x)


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
    runner = tool.open(encoder, split=split, budget=1000)
    with pytest.raises(RunnerError, match="does not fit") as refusal:
        runner.run(**inputs)
    needed = runner.stats.needed
    assert f"would do is {needed:,} bytes" in str(refusal.value)
    assert ('split on "batch"' in str(refusal.value)) == (split is None)
    assert runner.stats.unplanned < 100  # No more than a row or two was run.

    with pytest.raises(RunnerError, match="does not fit"):
        tool.open(encoder, split=split, budget=needed - 1).run(**inputs)
    runner = tool.open(encoder, split=split, budget=needed)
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
        with pytest.raises(RunnerError, match="would do is 4,800 bytes"):
            runner.run(x=seeded(50, 8))
    assert runner.stats.unplanned == 0


@pytest.mark.parametrize("rows", range(2, 9))
def test_the_arena_is_reported_while_the_slice_size_is_still_sought(tenstow, tmp_path, rows):
    text = "m (float[batch, 256] x) => (float[batch, 256] y) { a = Exp(x)  y = Softmax(a) }"
    path = save_model(tmp_path / "m.onnx", text)
    found = tenstow.json("run", path, f"--dim=batch={rows}", "--split=batch", "--budget=1MiB")
    assert found["arena_bytes"] >= found["lower_bound_bytes"] > 0
