"""`tenstow compare`: its figures against sizes that are known, and its verdict on the outputs."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from support.runners import save_model, seeded

MIB = 1 << 20
# The weights are 16 MiB, and each row has 32 KiB in the middle.
WIDE = """m (float[n, 256] x) => (float[n, 256] y) {
    up = MatMul(x, a)  bent = Tanh(up)  y = MatMul(bent, b) }"""
NOISY = """m (float[n] x, float[0] none)
    => (float[n] same, float[n] noise, float[n] x, float[0] empty) {
    same = Log(x)  noise = RandomUniformLike(x)  empty = Neg(none) }"""


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    path = tmp_path_factory.mktemp("wide") / "wide.onnx"
    return save_model(path, WIDE, a=seeded(256, 8192), b=seeded(8192, 256))


@pytest.mark.unsanitized
def test_memory_is_that_of_each_engine(tenstow, wide, cache):
    def compare(*options):
        return tenstow.json("compare", wide, "--dim", "n=2048", "--repeat", 1, *options)

    found, whole = compare(), compare("--no-tiling", "--copy-weights")
    plain, ours = found["onnxruntime"], found["tenstow"]
    assert found["identical"] and found["differing_outputs"] == [] and not found["why_private"]
    assert found["prepare_seconds"] > 0 and whole["prepare_seconds"] is None
    assert "copy_weights" in whole["why_private"]
    for holds_all in plain, whole["tenstow"]:
        assert (16 + 64) * MIB < holds_all["private_bytes"] < holds_all["resident_bytes"]
    assert plain["private_bytes"] == pytest.approx(whole["onnxruntime"]["private_bytes"], rel=0.1)
    assert ours["private_bytes"] < 32 * MIB
    assert ours["resident_bytes"] > ours["private_bytes"] + 16 * MIB
    assert min(plain["run_seconds"], ours["run_seconds"], ours["load_seconds"]) > 0


def test_the_table(tenstow, wide, tmp_path):
    np.save(tmp_path / "x.npy", seeded(3, 256))
    lines = tenstow("compare", wide, "--input", f"x={tmp_path / 'x.npy'}").stdout.splitlines()
    assert lines[0].split() == ["ONNX", "Runtime", "tenstow"]
    assert lines[1].startswith("peak private memory") and "MiB" in lines[1]
    assert lines[5].split() == ["outputs", "identical,", "bit", "for", "bit"]


def test_only_outputs_that_differ_are_named(tenstow, tmp_path):
    model = save_model(tmp_path / "m.onnx", NOISY)  # Half of `same` is NaN.
    found = tenstow.json("compare", model, "--dim", "n=64", status=1)
    assert not found["identical"] and found["differing_outputs"] == ["noise"]
    assert '"noise" differs' in tenstow("compare", model, "--dim", "n=64", status=1).stdout


def test_both_get_the_settings(tenstow, tmp_path):
    # The optimiser folds the factor into the product, which rounds differently.
    text = "m (float[9, 99] x) => (float[9, 99] y) { p = Mul(x, k)  y = MatMul(p, w) }"
    model = save_model(tmp_path / "m.onnx", text, k=np.array(0.3, np.float32), w=seeded(99, 99))
    setting = ["--setting", "graph_optimization_level=disable_all"]
    for folder, options in ("off", setting), ("on", []):
        tenstow("run", model, "--output-dir", tmp_path / folder, *options)
    assert (tmp_path / "off/y.npy").read_bytes() != (tmp_path / "on/y.npy").read_bytes()
    assert tenstow.json("compare", model, *setting)["identical"]


@pytest.mark.parametrize("victim", [0, 1])
def test_a_process_that_is_killed_is_named(tenstow, wide, victim):
    command = [tenstow.path, "compare", wide, "--dim", "n=1", "--repeat", "999"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as parent:
        children = Path(f"/proc/{parent.pid}/task/{parent.pid}/children")
        while len(trials := children.read_text().split()) < 2:
            assert parent.poll() is None
            time.sleep(0.01)
        os.kill(int(trials[victim]), signal.SIGKILL)
        said = parent.communicate()[1]
    assert parent.returncode == 2
    assert f"running on {['ONNX Runtime', 'tenstow'][victim]}: Killed, perhaps for want" in said


def test_failures_are_told_once(tenstow, wide, tmp_path):
    assert tenstow.refuses("compare", wide).count("add --dim NAME=N") == 1
    os.mkfifo(tmp_path / "pipe")
    assert "must be a regular file" in tenstow.refuses("compare", tmp_path / "pipe")
    assert "budget" in tenstow("compare", wide, "--dim", "n=99", "--budget", 1, status=1).stderr


@pytest.mark.unsanitized
def test_a_full_disk_is_told(tenstow, wide):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    said = tenstow.refuses(
        "compare", wide, "--dim", "n=99", "--copy-weights", preexec_fn=limit_files
    )
    assert "cannot write a temporary file" in said
