"""What `tenstow plan` says of TFLite Micro's arena, against the real interpreter."""

import csv

import pytest

from support import micro
from support.tflite_models import Net, control_flow, random_graph


def check_estimate(result, data):
    estimate = result["arena_estimate_bytes"]
    assert micro.accepts(data, estimate)
    assert not micro.accepts(data, max(int(min(estimate / 1.1, estimate - 4096)) - 16, 1024))
    assert result["arena_bytes"] <= result["tflm_planned_bytes"]


def test_the_estimate_is_never_too_small_and_at_most_a_tenth_or_4_kib_too_large(plan, corpus):
    models = [path.read_bytes() for path in corpus.glob("tflite/*.tflite")]
    models = [data for data in models if micro.accepts(data)]
    assert len(models) >= 19
    for data in models:
        check_estimate(plan(data), data)


@pytest.mark.parametrize(
    ("target", "kernels"),
    [("cortex-m7", "cmsis-nn"), ("cortex-m55", "cmsis-nn"), ("esp32-s3", "esp-nn")],
)
def test_the_estimate_for_a_chip_is_what_its_build_needs(tenstow, corpus, target, kernels):
    with (corpus / "tflite-arenas.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert len(rows) >= 24
    for row in rows:
        needed = int(row[target.replace("-", "_")])
        named, unnamed = (
            tenstow.json("plan", corpus / row["model"], "--strategy", "quick", *options)
            for options in (["--target", target], ["--kernels", kernels])
        )
        assert needed <= named["arena_estimate_bytes"] <= 1.03 * needed + 1024, row["model"]
        assert named["arena_estimate_bytes"] <= unnamed["arena_estimate_bytes"], row["model"]


def test_a_target_must_exist_and_agree_with_the_kernels(plan, tenstow, tmp_path):
    assert "Cortex-M4" in plan(control_flow(), "--target", "cortex-m4")["estimate_assumes"]
    model = tmp_path / "m.tflite"
    assert "cortex-m55" in tenstow.refuses("plan", model, "--target", "m4")
    message = tenstow.refuses("plan", model, "--target", "esp32-s3", "--kernels", "reference")
    assert "has the kernels esp-nn, not reference" in message
    (tmp_path / "b.csv").write_text("id,lower,upper,size\na,0,1,4\n")
    assert "only to a TFLite" in tenstow.refuses("plan", tmp_path / "b.csv", "--target", "esp32-s3")


def test_the_estimate_holds_for_other_graphs(plan):
    for data in [control_flow(), *map(random_graph, range(200, 220))]:
        check_estimate(plan(data), data)


def test_the_memory_that_planning_borrows_can_set_the_arena(plan):
    net = Net()
    x = net.input(4)
    for _ in range(300):
        x = net.unary("RELU", x)
    check_estimate(plan(net.finish(x)), net.finish(x))


def test_tflms_planner_is_followed_to_the_byte(plan, capfd):
    for data in [control_flow(), *map(random_graph, range(220, 230))]:
        micro.load(data).PrintAllocations()
        assert f"head {plan(data)['tflm_planned_bytes']} bytes" in capfd.readouterr().err


def scratch_bytes(result):
    return sum(
        entry["bytes"] for entry in result["peak_buffers"] if entry["id"].startswith("scratch")
    )


# The last two columns are what the libraries' own size functions return, rounded up to 16:
# CMSIS-NN's larger of DSP and Helium, and ESP-NN's for the ESP32-S3.
@pytest.mark.parametrize(
    ("rows", "depth", "size", "stride", "valid", "multiplier", "channels", "cmsis", "esp"),
    [
        (20, 3, 3, 2, False, 0, 8, 128, 416),
        (20, 12, 1, 1, False, 0, 16, 0, 7296),
        (20, 16, 3, 1, False, 0, 16, 576, 20928),
        (20, 16, 3, 1, False, 1, 16, 4464, 8256),
        (60, 32, 3, 2, False, 1, 32, 4464, 6352),
        (20, 24, 3, 1, True, 1, 24, 4464, 24736),
        (20, 8, 3, 1, False, 1, 8, 4464, 6896),
        (12, 320, 5, 1, False, 1, 320, 16000, 57632),
        (20, 5, 3, 1, False, 1, 5, 4464, 10336),
        (20, 1, 3, 2, False, 8, 8, 144, 1024),
    ],
)
def test_scratch_is_what_the_kernel_libraries_ask_for(
    plan, rows, depth, size, stride, valid, multiplier, channels, cmsis, esp
):
    net = Net()
    x = net.input(1, rows, rows + 1, depth)
    data = net.finish(net.conv(x, channels, size, stride, valid, multiplier=multiplier))
    found = [scratch_bytes(plan(data, "--kernels", k)) for k in ("reference", "cmsis-nn", "esp-nn")]
    assert found == [0, cmsis, esp]


def test_calls_that_multiply_are_refused(tenstow, tmp_path):
    nets = [Net("float32")]
    nets += [Net("float32", parent=nets[0]) for _ in range(40)]
    for net in nets[:-1]:
        net.op(
            "IF", [], [], "If", thenSubgraphIndex=net.number + 1, elseSubgraphIndex=net.number + 1
        )
    (tmp_path / "m").write_bytes(nets[0].finish())
    assert "more than 262,144 steps" in tenstow.refuses("plan", tmp_path / "m")
