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
