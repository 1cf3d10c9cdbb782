"""Public and generated problems, through the command. Effort is counted, so nothing is timed."""

import numpy as np
import pytest

from support import lifetimes

CAPACITY = 1048576


def files(corpus, folder):
    paths = sorted((corpus / "lifetimes").glob(f"{folder}/*.csv"))
    assert paths
    return paths


def write(path, rows):
    table = np.column_stack([np.arange(len(rows)), rows])
    np.savetxt(path, table, fmt="%d", delimiter=",", header="id,lower,upper,size", comments="")
    return path


def test_every_file_plans_no_worse_than_greedy_by_size(tenstow, corpus, tmp_path):
    for path in files(corpus, "*"):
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


def test_a_long_training_loop_comes_within_half_a_percent(tenstow, tmp_path):
    rows = lifetimes.training_loop(100_000, seed=0, iterations=5)
    plan = tenstow.json("plan", write(tmp_path / "training.csv", rows))
    assert plan["arena_bytes"] <= 1.005 * plan["lower_bound_bytes"]
