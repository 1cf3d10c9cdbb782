"""plan, verify and the registry from Python."""

import gc
import pickle

import numpy as np
import pytest

import tenstow
from support import lifetimes
from support.encoder import save_encoder

pytestmark = pytest.mark.unsanitized
LOWER, UPPER, SIZE = [0, 1, 2], [2, 3, 4], [100, 50, 100]
ROWS = "id,lower,upper,size\na,0,2,100\nb,1,3,50\nc,2,4,100\n"


def test_no_two_live_buffers_overlap():
    lower, upper, size = lifetimes.scattered(300, 1, 40).T
    alignment = np.resize(np.uint8([1, 8, 64]), 300)
    plan = tenstow.plan(lower, upper, size, alignment=alignment, pinned={7: 4096}, effort=10_000)
    begin, end = plan.offsets, plan.offsets + size
    together = (lower[:, None] < upper) & (lower < upper[:, None])
    assert np.array_equal(together & (begin[:, None] < end) & (begin < end[:, None]), np.eye(300))
    assert not (begin % alignment).any() and begin[7] == 4096
    assert plan.arena_bytes == end.max() == tenstow.verify(lower, upper, size, begin)
    alive = (lower <= plan.peak_step) & (plan.peak_step < upper)
    assert plan.lower_bound_bytes == size[alive].sum()
    assert np.array_equal([plan.lower, plan.upper, plan.size], [lower, upper, size])


def test_gaps_and_parents_are_those_of_a_file(tmp_path):
    lower, upper, size = [0, 2, 4, 6, 5, 5], [6, 4, 5, 7, 7, 7], [100, 100, 60, 80, 30, 50]
    shape = {"gaps": {0: [(4, 6, 0, 20), (2, 4)]}, "parents": {4: (3, 50), 5: (3, 0)}}
    plan = tenstow.plan(lower, upper, size, **shape)
    assert plan.arena_bytes == 100 and plan.offsets[3:].tolist() == [20, 70, 20]
    assert tenstow.verify(lower, upper, size, plan.offsets, **shape) == 100
    with pytest.raises(tenstow.InvalidPlanError):
        tenstow.verify(lower, upper, size, plan.offsets)
    plan.save(tmp_path / "plan.csv")
    assert "2-4 4-6@0:20" in (tmp_path / "plan.csv").read_text()
    assert tenstow.verify(tmp_path / "plan.csv") == 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gaps": {3: [(0, 1)]}}, "gaps names buffer 3, but there are 3"),
        ({"gaps": {0: [(0, 1, 5)]}}, r"not \(lower, upper\)"),
        ({"gaps": {0: [(0, 1, 0, 101)]}}, "gap"),
        ({"parents": {1: (-1, 0)}}, "parents names buffer -1"),
        ({"parents": {1: (0, 60)}}, "ends at byte 110 of its parent"),
        ({"parents": {1: (0, 0)}, "pinned": {1: 0}}, "pin the outermost"),
    ],
)
def test_bad_gaps_and_parents_are_named(options, message):
    with pytest.raises(tenstow.ArgumentError, match=message):
        tenstow.plan(LOWER, UPPER, SIZE, **options)


def branches(*kinds, **values):
    """x -> a -> b, x -> c, and y = concat(b, c)."""
    sizes = {"x": 64, "a": 64, "b": 64, "c": 64, "y": 128}
    values = {name: tenstow.Value(size, "float32") for name, size in sizes.items()} | values
    wires = [(["x"], ["a"]), (["a"], ["b"]), (["x"], ["c"]), (["b", "c"], ["y"])]
    ops = [tenstow.Op(*wire, kind) for wire, kind in zip(wires, kinds, strict=True)]
    return tenstow.Graph(values, ops, ["x"], ["y"])


def places(graph, **options):
    plan = tenstow.plan(graph, **options)
    return dict(zip(plan.names, plan.offsets.tolist(), strict=True)), plan.arena_bytes


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"dims": {"n": 1}}, "dims"),
        ({"kernels": "reference"}, "kernels"),
        ({"target": "cortex-m4"}, "target"),
    ],
)
def test_messages_use_pythons_names(tmp_path, given, named):
    (tmp_path / "in.csv").write_text("id,lower,upper,size\na,0,1,8\n")
    with pytest.raises(tenstow.ArgumentError, match=f": {named} applies only"):
        tenstow.plan(tmp_path / "in.csv", **given)


def test_a_graph_shares_what_its_operators_allow():
    assert places(branches(*["other"] * 4))[1] == 320
    graph = branches("elementwise", "view", "elementwise", "concat")
    at, arena = places(graph)
    assert at["a"] == at["b"] != at["x"] != at["c"] and arena == 320
    at, arena = places(graph, share_io=True, reuse_inputs=True)
    assert at == {"y": 0, "a": 0, "b": 0, "x": 64, "c": 64} and arena == 128
    narrow = branches("other", "elementwise", "other", "other", b=tenstow.Value(64, "int8"))
    assert places(narrow)[0]["a"] != places(narrow)[0]["b"]
    outside = branches(*["other"] * 4, x=tenstow.Value(64, "float32", "external"))
    assert "x" not in places(outside)[0]


def test_a_slice_lies_in_its_source():
    values = {"whole": tenstow.Value(256, "uint8"), "part": tenstow.Value(64, "uint8")}
    ops = [tenstow.Op([], ["whole"]), tenstow.Op(["whole"], ["part"], "slice", offset=128)]
    assert places(tenstow.Graph(values, ops)) == ({"whole": 0, "part": 128}, 256)
    assert places(tenstow.Graph(values, ops), alignment=256)[1] == 320


@pytest.mark.parametrize(
    ("op", "value", "message"),
    [
        ((["x"], ["z"]), (4, "int8"), "outputs of operator 0 name 'z'"),
        ((["x"], ["y"], "relu"), (4, "int8"), "choose other, view"),
        ((["x"], ["y"], "view", 4), (4, "int8"), "only a slice"),
        ((["y"], ["x"]), (4, "int8"), '"y" is read before it is written'),
        ((["x"], ["y"]), (4, "char"), "unknown dtype 'char'"),
        ((["x"], ["y"]), (-4, "int8"), "the size of 'x' is -4"),
    ],
)
def test_a_bad_graph_is_named(op, value, message):
    graph = tenstow.Graph(dict.fromkeys("xy", tenstow.Value(*value)), [tenstow.Op(*op)], ["x"])
    with pytest.raises(tenstow.Error, match=message):
        tenstow.plan(graph)


def test_a_plans_arrays_are_read_only_and_outlive_it():
    offsets = tenstow.plan(LOWER, UPPER, SIZE, strategy="bump", alignment="1KiB").offsets
    gc.collect()
    tenstow.plan(LOWER, UPPER, SIZE)
    assert offsets.tolist() == [0, 1024, 2048]
    with pytest.raises(ValueError, match="WRITEABLE"):
        offsets.flags.writeable = True
    empty = tenstow.plan([], [], [])
    assert (empty.arena_bytes, empty.offsets.shape, empty.names) == (0, (0,), [])


@pytest.mark.parametrize("form", ["csv", "json", "html", "svg", "h"])
def test_a_files_plan_is_the_commands(tmp_path, command, form):
    (tmp_path / "in.csv").write_text(ROWS)
    ours, theirs = (tmp_path / folder / f"plan.{form}" for folder in ("ours", "theirs"))
    ours.parent.mkdir(), theirs.parent.mkdir()
    command("plan", tmp_path / "in.csv", "--align", 16, "-o", theirs)
    tenstow.plan(tmp_path / "in.csv", alignment=16).save(ours)
    assert ours.read_bytes() == theirs.read_bytes()


def test_arrays_are_saved_and_read_again(tmp_path):
    names = ["</script>", "näme, quoted", "c"]
    plan = tenstow.plan(LOWER, UPPER, SIZE, names=np.array(names))
    assert repr(plan) == "<Plan of 3 buffers in 150 bytes, lower bound 150, optimal>"
    paths = tmp_path / "p.csv", str(tmp_path / "p.json")
    plan.save(*paths)
    for path in paths:
        again = tenstow.plan(path)
        assert (again.names, again.offsets.tolist()) == (names, plan.offsets.tolist())
        assert tenstow.verify(path, capacity=150) == 150
        with pytest.raises(tenstow.InvalidPlanError, match=r"p\.(csv|json)"):
            tenstow.verify(path, capacity=149)
        with pytest.raises(ValueError, match="would replace the input"):
            again.save(path)
    with pytest.raises(ValueError, match=r"\.svg"):
        plan.save(tmp_path / "q.csv", tmp_path / "q.png")
    assert not (tmp_path / "q.csv").exists()


def test_a_model_is_recorded(tmp_path, command):
    path = save_encoder(tmp_path / "m.onnx")
    expected = command.json("plan", path, "--dim", "batch=2", "--dim", "tokens=9")
    plan = tenstow.plan(path, dims={"batch": 2, "tokens": 9})
    assert (plan.arena_bytes, len(plan.names)) == (expected["arena_bytes"], expected["buffers"])
    with pytest.raises(ValueError, match="tokens"):
        tenstow.plan(path, dims={"batch": 2})


def test_what_does_not_fit_says_what_would(tmp_path):
    (tmp_path / "in.csv").write_text(ROWS)
    for problem in (LOWER, UPPER, SIZE), [tmp_path / "in.csv"]:
        with pytest.raises(tenstow.NoFitError, match="149") as refusal:
            tenstow.plan(*problem, capacity=149)
        best = refusal.value.best
        assert (best.status, best.arena_bytes) == ("infeasible", refusal.value.needed_bytes)
        assert tenstow.verify(LOWER, UPPER, SIZE, best.offsets) == best.arena_bytes
    with pytest.raises(tenstow.InvalidPlanError, match=r'"a".*"b"'):
        tenstow.verify(LOWER, UPPER, SIZE, [0, 99, 200], names=["a", "b", "c"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": [1, -2, 3]}, r"size\[1\] is -2"),
        ({"size": np.uint64([1, 1 << 63, 3])}, r"size\[1\]"),
        ({"size": [1.5, 2, 3]}, "size must be one row of integers, not float64"),
        ({"size": [1 << 62] * 3, "strategy": "bump"}, "bytes"),
        ({"upper": [1, 2]}, "upper has 2 values for 3"),
        ({"upper": [2, 0, 4]}, "buffer #1"),
        ({"lower": [LOWER]}, "one row"),
        ({"names": ["a"]}, "names has 1 values"),
        ({"pinned": {3: 0}}, "cannot pin buffer 3"),
        ({"capacity": 0}, "capacity must be from 1"),
        ({"capacity": "lots"}, "lots"),
        ({"strategy": "worst"}, "unknown strategy"),
        ({"strategy": "wic", "time_limit": 1}, "does not search"),
        ({"time_limit": float("nan")}, "time_limit"),
    ],
)
def test_mistakes_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        tenstow.plan(**{"lower": LOWER, "upper": UPPER, "size": SIZE} | change)


def test_the_registry():
    registry = tenstow.Registry()
    registry.add_symbol("past", 0, 2048)
    registry.add("past.%d", np.float16, ["batch", 2, "past", 64], layers=2)
    registry.add("present.%d", "float16", ("batch", 2, "past + 1", 64), "output", layers=2)
    registry.add("any", "bfloat16", None, "internal", port=3)
    registry.add("open", "int8", [None, np.int64(3)])
    registry.add_state("present.%d", "past.%d")
    for same in (
        tenstow.Registry.from_json(registry.to_json()),
        pickle.loads(pickle.dumps(registry)),
    ):
        assert list(same) == list(registry)
    assert len(registry) == 6 and "past.1" in registry and "past.2" not in registry
    assert registry["any"] == ("any", "bfloat16", None, "internal", 3)
    assert registry["open"].shape == (None, 3)
    assert registry.symbols["past"] == (0, 2048)
    assert registry.state == {"present.0": "past.0", "present.1": "past.1"}
    values = registry.solve({"present.0": (4, 2, 10, 64)})
    assert values == {"batch": 4, "past": 9}
    assert registry.resolve("past.1", values) == (4, 2, 9, 64)

    with pytest.raises(KeyError):
        registry["absent"]
    for mistake, message in [
        (lambda: registry.resolve("past.0", {"batch": 1, "past": 2049}), "2,?048"),
        (lambda: registry.resolve("past.0", {"batch": 1}), "past"),
        (lambda: registry.add("any", "int8", []), "any"),
        (lambda: registry.add("x", None, []), "dtype"),
        (lambda: registry.add("x", "int8", [1] * 9), "9 dimensions"),
        (lambda: registry.add("x", "int8", [], "sideways"), "sideways"),
        (lambda: tenstow.Registry.from_json("{"), "line 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()
    assert len(registry) == 6


def test_one_odd_gap_among_a_few_large_buffers_is_no_cliff():
    lower, upper = [3, 15, 0, 14, 0, 15, 0, 8, 15, 0], [8, 16, 3, 15, 14, 16, 14, 16, 16, 0]
    size = [1024 * kib for kib in (199, 96, 199, 65, 23, 4, 42, 199, 1, 65)]
    shape = {
        "alignment": [2, 1, 1, 1, 2, 4, 8, 8, 1, 1],
        "parents": {8: (9, 61440), 3: (9, 0)},
        "pinned": {2: 103424},
    }
    with_gap = tenstow.plan(lower, upper, size, gaps={6: [(10, 13, 9099, 12841)]}, **shape)
    assert with_gap.arena_bytes <= tenstow.plan(lower, upper, size, **shape).arena_bytes
