"""fit from Python, beside the command's results."""

import pytest

import tenstow
from support.tflite_models import Net, small_stage

pytestmark = pytest.mark.unsanitized
MODEL = Net.finish(*small_stage())


@pytest.fixture
def path(tmp_path):
    (tmp_path / "in.tflite").write_bytes(MODEL)
    return tmp_path / "in.tflite"


@pytest.mark.parametrize(("kernels", "macs"), [("reference", 15), ("cmsis-nn", 0)])
def test_the_model_is_the_commands(path, tmp_path, command, kernels, macs):
    flags = ["--kernels", kernels, "--max-extra-macs", macs, "--report", tmp_path / "theirs.svg"]
    expected = command.json("fit", path, "-o", tmp_path / "theirs.tflite", *flags)
    fit = tenstow.fit(path.read_bytes(), kernels=kernels, max_extra_macs=macs)
    fit.save(tmp_path / "ours.tflite")
    fit.save_report(tmp_path / "ours.svg")
    for form in "tflite", "svg":
        assert (tmp_path / f"ours.{form}").read_bytes() == (
            tmp_path / f"theirs.{form}"
        ).read_bytes()
    assert fit.before == tenstow.plan(path, kernels=kernels).micro
    assert fit.after.arena_bytes == expected["arena_bytes"]
    assert (fit.new_operators, fit.unchanged) == (expected["new_operators"], expected["unchanged"])


def test_the_options_for_firmware_are_the_commands(path, tmp_path, command):
    net = Net()
    x = net.op("QUANTIZE", [net.input(1, 32, 16, 2, dtype="float32")], net.tensor((1, 32, 16, 2)))
    path.write_bytes(net.finish(net.conv(net.depthwise(net.conv(x, 32, 3), stride=2), 2)))
    flags = ["--target", "cortex-m55", "--quantized-io", "--no-loops", "--fast-budget", "20KiB"]
    (tmp_path / "theirs").mkdir()
    expected = command.json("fit", path, "-o", tmp_path / "theirs" / "model.h", *flags)
    fit = tenstow.fit(
        path, target="cortex-m55", quantized_io=True, loops=False, fast_budget="20KiB"
    )
    fit.save(tmp_path / "model.h")
    assert (tmp_path / "model.h").read_text() == (tmp_path / "theirs" / "model.h").read_text()
    assert fit.before == tenstow.plan(path, target="cortex-m55").micro
    assert fit.quantized_inputs == [(0, "0/0", "int8", pytest.approx(x.scale), x.zero_point)]
    for name in "fast_arena_bytes", "slow_arena_bytes", "extra_copied_bytes", "loops", "warning":
        assert getattr(fit, name) == expected[name]
    for budget in None, "1GiB":
        with pytest.raises(tenstow.NoFitError, match="fast arena") as refusal:
            tenstow.fit(path, budget=budget, fast_budget=1, effort=5)
        assert refusal.value.needed_bytes == refusal.value.best.fast_arena_bytes
    least = tenstow.fit(path, effort=5).after.estimate_bytes
    assert (
        tenstow.fit(path, budget=least, fast_budget="1GiB", effort=5).after.estimate_bytes <= least
    )


def test_a_budget_that_is_too_small_names_one_that_is_not(path):
    with pytest.raises(tenstow.NoFitError, match=r"in\.tflite") as refusal:
        tenstow.fit(path, budget="1KiB")
    best = refusal.value.best
    assert best.after.arena_bytes < best.before.arena_bytes
    assert tenstow.fit(path, budget=refusal.value.needed_bytes).after.estimate_bytes > 1024


def test_mistakes_are_named(path):
    with pytest.raises(ValueError, match="would replace the input"):
        tenstow.fit(path).save(path)
    assert path.read_bytes() == MODEL
    with pytest.raises(tenstow.FormatError):
        tenstow.fit(MODEL[:100])
    with pytest.raises(ValueError, match="fastest"):
        tenstow.fit(path, kernels="fastest")
    with pytest.raises(ValueError, match="has the kernels esp-nn"):
        tenstow.fit(path, target="esp32-s3", kernels="reference")
    with pytest.raises(ValueError, match="max_extra_macs"):
        tenstow.fit(path, max_extra_macs=-1)
