"""Public and generated problems, through the command. Effort is counted, so nothing is timed."""

import numpy as np
import pytest

from support import lifetimes, shaped

CAPACITY = 1048576


def files(corpus, *folders):
    paths = [path for name in folders for path in sorted(corpus.glob(f"lifetimes/{name}/*.csv"))]
    assert paths
    return paths


def write(path, rows):
    table = np.column_stack([np.arange(len(rows)), rows])
    np.savetxt(path, table, fmt="%d", delimiter=",", header="id,lower,upper,size", comments="")
    return path


def test_every_file_plans_no_worse_than_greedy_by_size(tenstow, corpus, tmp_path):
    for path in files(corpus, "large", "onnxruntime", "tight"):
        plan = tenstow.json("plan", path, "-o", tmp_path / "plan.csv")
        tenstow("verify", tmp_path / "plan.csv", "--capacity", plan["arena_bytes"])
        if plan["arena_bytes"] > plan["lower_bound_bytes"]:
            assert plan["arena_bytes"] <= lifetimes.greedy_by_size(lifetimes.read(path)), path


@pytest.mark.parametrize("folder", ["onnxruntime", "large"])
def test_real_graphs_reach_their_bound(tenstow, corpus, folder):
    for path in files(corpus, folder):
        plan = tenstow.json("plan", path)
        assert (plan["status"], plan["arena_bytes"]) == ("optimal", plan["lower_bound_bytes"]), path


def test_tight_problems_fit_however_they_are_written(tenstow, corpus, tmp_path):
    for path in files(corpus, "tight"):
        assert tenstow.json("plan", path, "--capacity", CAPACITY)["arena_bytes"] <= CAPACITY
        rows = np.random.default_rng(1).permutation(lifetimes.read(path))
        changed = write(tmp_path / "changed.csv", rows[:, (1, 0, 2)] * (-3, -3, 37))
        plan = tenstow.json("plan", changed, "--capacity", 37 * CAPACITY)
        assert plan["arena_bytes"] <= 37 * CAPACITY


@pytest.mark.parametrize("kind", lifetimes.TIGHT_KINDS)
def test_generated_problems_fit_their_known_optimum(tenstow, tmp_path, kind):
    path = write(tmp_path / "tight.csv", lifetimes.tight(kind, 100, 0))
    assert tenstow.json("plan", path, "--capacity", lifetimes.OPTIMUM)["status"] == "optimal"


def test_shaped_files_end_close_to_their_known_plans(tenstow, corpus, tmp_path):
    for path in files(corpus, "shaped"):
        plan = tenstow.json("plan", path, "-o", tmp_path / "plan.csv")
        tenstow("verify", tmp_path / "plan.csv", "--capacity", plan["arena_bytes"])
        known = max(CAPACITY, plan["lower_bound_bytes"])
        assert plan["arena_bytes"] <= known * (1.04 if "pins" in path.name else 1), path


@pytest.mark.parametrize("kind", ["guillotine", "pinwheel", "stacked"])
@pytest.mark.parametrize(
    "features", [*zip(shaped.FEATURES, strict=False), shaped.FEATURES], ids="+".join
)
def test_full_arenas_fit_with_every_feature(tenstow, tmp_path, kind, features):
    path = shaped.write(tmp_path / "shaped.csv", shaped.make(kind, 150, 0, features))
    assert tenstow.json("plan", path, "--capacity", lifetimes.OPTIMUM)["status"] == "optimal"


def test_a_heap_with_every_feature_comes_near_its_known_plan(tenstow, tmp_path):
    path = shaped.write(tmp_path / "shaped.csv", shaped.make("heap", 150, 0))
    goal = int(1.02 * lifetimes.OPTIMUM)
    assert tenstow.json("plan", path, "--strategy", "quick")["arena_bytes"] > goal
    assert tenstow.json("plan", path, "--capacity", goal)["arena_bytes"] <= goal


def test_a_long_training_loop_comes_within_half_a_percent(tenstow, tmp_path):
    rows = lifetimes.training_loop(100_000, seed=0, iterations=5)
    plan = tenstow.json("plan", write(tmp_path / "training.csv", rows))
    assert plan["arena_bytes"] <= 1.005 * plan["lower_bound_bytes"]
