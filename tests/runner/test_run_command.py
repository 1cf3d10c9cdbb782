"""tenstow run, and the example that does the same in C."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from support.encoder import encoder_inputs
from support.paths import BUILD, ROOT
from support.runners import Plain, assert_identical, save_model, seeded
from support.shell import run

DOUBLE = "m (float[batch, 4] x) => (float[batch, 4] y) { y = Add(x, x) }"


@pytest.fixture
def double(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return save_model(tmp_path / "model.onnx", DOUBLE)


def test_the_example(double):
    assert subprocess.check_output([BUILD / "bin" / "run"], text=True) == "y starts with 2\n"
    done = subprocess.run([BUILD / "bin" / "run", "no.onnx"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "no.onnx: No such file or directory\n")


@pytest.mark.unsanitized
def test_the_demo_needs_no_python_onnxruntime_and_shows_less_memory():
    hide = (
        "import runpy, sys; sys.modules['onnxruntime'] = None; runpy.run_path(%r, None, '__main__')"
    )
    command = [sys.executable, "-c", hide % str(ROOT / "examples" / "demo.py"), "4", "192"]
    printed = subprocess.check_output(command, text=True)
    [gain] = re.findall(r"peak private memory .* (\S+)x less", printed)
    assert float(gain) > 2 and "identical, bit for bit" in printed


def test_inputs_from_files_and_outputs_to_files(tenstow, encoder, tmp_path):
    ids = encoder_inputs(3, 20)["ids"]
    np.save(tmp_path / "ids.npy", np.asfortranarray(ids).astype(">i8"))
    folder = tmp_path / "new" / "folder"
    options = ["--input", f"ids={tmp_path}/ids.npy", "--output-dir", folder, "--threads", 1]
    result = tenstow.json("run", encoder, *options, "--repeat", 3)
    found = [np.load(folder / f"{name}.npy") for name in ("hidden", "pooled")]
    assert_identical(found, Plain(encoder).run(ids=ids, mask=np.ones_like(ids)))
    assert result["unplanned_allocations"] == 0
    assert 0 < result["lower_bound_bytes"] <= result["arena_bytes"] < result["peak_rss_bytes"]
    assert result["run_seconds"] > 0
    assert result["outputs"][1] == {
        "name": "pooled",
        "dtype": "float32",
        "shape": [3, 32],
        "io": "output",
    }
    table = tenstow("run", encoder, *options, "--split", "batch").stdout
    assert f"hidden: float32 [3,20,32] in {folder}/hidden.npy" in table
    assert "rows in a slice" in table


def test_seeded_inputs_are_finite_repeatable_and_safe_as_indices(tenstow, tmp_path):
    types = [
        "float",
        "double",
        "float16",
        "bfloat16",
        "float8e4m3fn",
        "float8e5m2",
        "float8e4m3fnuz",
    ]
    types += ["float8e5m2fnuz", "int64", "int32", "bool", "uint8", "int16"]
    inputs = ", ".join(f'{kind}[n, "2*n"] in_{kind}' for kind in types)
    outputs = ", ".join(f"float[?, ?] out_{kind}" for kind in types)
    casts = " ".join(f"out_{kind} = Cast<to = 1>(in_{kind})" for kind in types)
    path = save_model(tmp_path / "m.onnx", f"m ({inputs}) => ({outputs}) {{ {casts} }}", 21)

    def run(*options):
        tenstow("run", path, "--dim", "n=20", "--output-dir", tmp_path, *options)
        return {kind: np.load(tmp_path / f"out_{kind}.npy") for kind in types}

    first, again, other = run(), run(), run("--seed", 7)
    for kind, values in first.items():
        assert values.shape == (20, 40)
        assert np.array_equal(values, again[kind])
        assert not np.array_equal(values, other[kind])
        if "float" in kind or kind == "double":
            assert -1 <= values.min() < 0 < values.max() < 1
    assert {*first["int64"].flat} == {*first["int32"].flat} == {*first["bool"].flat} == {0, 1}
    assert first["uint8"].max() > 200


def test_missing_dimensions_are_listed_and_can_be_given(tenstow, tmp_path):
    text = 'm (float[n, "m + n", ?] x) => (float[k, ?, ?] y) { y = Neg(x) }'
    path = save_model(tmp_path / "m.onnx", text)
    assert '"n", "m", "x:2"; add --dim' in tenstow.refuses("run", path)
    assert 'for "m", "x:2";' in tenstow.refuses("run", path, "--dim", "n=2")
    assert 'no input has dimension "k"' in tenstow.refuses("run", path, "--dim", "k=2")
    result = tenstow.json("run", path, "--dim=n=2", "--dim=m=3", "--dim=x:2=7")
    assert result["outputs"][0]["shape"] == [2, 5, 7]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--dim rows=2", 'no dimension "rows"; it has "batch"'),
        ("--dim batch=2 --dim batch=3", '"batch" is given twice'),
        ("--dim batch=9223372036854775807", 'input "x"'),
        ("--dim batch=3 --input x=two.npy", "batch"),
        ("--input x=two.npy --input x=two.npy", "given twice"),
        ("--input z=two.npy", 'no input "z"; its inputs are "x"'),
        ("--input x=none.npy", "none.npy: No such file"),
        ("--input x=model.onnx", 'model.onnx, for "x"'),
        ("--input x=doubles.npy", "float64"),
        ("--input x=wide.npy", "[2,5]"),
        ("--input x=y.npy --output-dir .", "would replace the input"),
        ("--dim batch=1 --output-dir two.npy/in", "two.npy"),
        ("--dim batch=2 --split rows", 'no dimension "rows"'),
        ("--dim batch=2 --state y=x --split batch", "spoil the state"),
    ],
)
def test_bad_input_is_named_and_leaves_no_output(tenstow, double, tmp_path, options, cause):
    for name in ("two", "y"):
        np.save(name, seeded(2, 4))
    np.save("doubles", np.ones((2, 4)))
    np.save("wide", seeded(2, 5))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    folder = [] if "--output-dir" in options else ["--output-dir", "out"]
    assert cause in tenstow.refuses("run", "model.onnx", *options.split(), *folder)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("m (string[2] x) => (string[2] y) { y = Identity(x) }", "string"),
        ("m (seq(float[2]) x) => (int64 y) { y = SequenceLength(x) }", "sequence"),
        ("m (float[2] x) => (float[2] y) { y = NoSuchOperator(x) }", "NoSuchOperator"),
        ("m (float[] x) => (float[] y) { y = Neg(x) }", '"x" declares no shape'),
    ],
)
def test_a_model_that_cannot_run(tenstow, tmp_path, text, cause):
    message = tenstow.refuses("run", save_model(tmp_path / "m.onnx", text))
    assert cause in message
    assert "m.onnx: " in message


def test_a_budget_that_is_too_small_is_status_1(tenstow, double):
    options = ["run", double, "--dim", "batch=1000000", "--budget", "1MiB", "--json"]
    done = tenstow(*options, status=1)
    assert done.stdout == '{"needed_bytes": 16000000}\n'
    assert "smallest budget that would do is 16000000 bytes" in done.stderr


def test_state_is_carried_from_repeat_to_repeat(tenstow, double):
    np.save("start", seeded(2, 4))
    tenstow("run", double, "--input=x=start.npy", "--state=y=x", "--repeat=3", "--output-dir=.")
    assert_identical([np.load("y.npy")], [8 * seeded(2, 4)])


def test_an_outputs_name_stays_one_file_name(tenstow, double, tmp_path):
    model = onnx.load(double)
    model.graph.output[0].name = model.graph.node[0].output[0] = "../up/y"
    onnx.save(model, double)
    tenstow("run", double, "--dim", "batch=1", "--output-dir", "out")
    assert [path.parent.name for path in tmp_path.rglob("*.npy")] == ["out"]


def test_a_model_from_a_pipe(tenstow, encoder):
    with subprocess.Popen(["cat", encoder], stdout=subprocess.PIPE) as cat:
        options = ["--dim=batch=2", "--dim=tokens=3", "--split=batch"]
        assert tenstow.json("run", "/dev/stdin", *options, stdin=cat.stdout)["slice_rows"] == 1


def test_the_library_of_the_python_wheel(tenstow, double, monkeypatch):
    (library,) = Path(onnxruntime.__path__[0]).glob("capi/libonnxruntime.so*")
    monkeypatch.setenv("TENSTOW_ONNXRUNTIME", str(library))
    assert tenstow.json("run", double, "--dim=batch=1")["arena_bytes"] == 64
    monkeypatch.setenv("TENSTOW_ONNXRUNTIME", "/no/such/library.so")
    assert "/no/such/library.so" in tenstow.refuses("run", double, "--dim=batch=1")


def test_state_is_kept_only_on_request(tenstow, tmp_path):
    text = "m (float[1] x, float[1] past_sum) => (float[1] present_sum) "
    path = save_model(tmp_path / "m.onnx", text + "{ present_sum = Add(past_sum, x) }")
    np.save(tmp_path / "one.npy", np.ones(1, np.float32))
    inputs = [f"--input={name}={tmp_path}/one.npy" for name in ("x", "past_sum")]
    for more, total in ([], 2), (["--keep-state"], 4):
        tenstow("run", path, *inputs, "--repeat=3", "--output-dir", tmp_path, *more)
        assert np.load(tmp_path / "present_sum.npy") == total


def test_an_input_named_logits_is_no_decoder(tenstow, tmp_path):
    text = "m (int64[1, n] input_ids, float[1, 4] logits) => (float[1, 4] y) { y = Relu(logits) }"
    np.save(tmp_path / "ids.npy", [1])
    asked = [save_model(tmp_path / "m.onnx", text), f"--input=input_ids={tmp_path}/ids.npy"]
    assert 'no output "logits"' in tenstow.refuses("generate", *asked, "--max-new-tokens=1")


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("fast", "not KEY=VALUE"),
        ("speed=1", "no such key"),
        ("graph_optimization_level=3", "basic, extended"),
        ("dimension.n=-1", "from 0 to"),
        ("session.use_env_allocators=1", "tenstow decides"),
    ],
)
def test_a_setting_that_is_not_honoured_is_refused(tenstow, tmp_path, setting, words):
    path = save_model(tmp_path / "m.onnx", "m (float[1] x) => (float[1] y) { y = Neg(x) }")
    assert words in tenstow.refuses("run", path, "--setting", setting)


@pytest.mark.parametrize(("chosen", "seen"), [({}, "1"), ({"ORT_DISABLE_TELEMETRY": "0"}, "0")])
def test_telemetry_is_off_unless_the_user_has_chosen(tenstow, tmp_path, chosen, seen):
    """In place of ONNX Runtime, the command loads a library that prints the variable."""
    (tmp_path / "spy.c").write_text(
        "#include <stdio.h>\n#include <stdlib.h>\n__attribute__((constructor)) void spy(void) "
        '{ fprintf(stderr, "[%s]", getenv("ORT_DISABLE_TELEMETRY")); }'
    )
    run("cc", "-shared", "-fPIC", "spy.c", "-o", "spy.so", cwd=tmp_path)
    path = save_model(tmp_path / "m.onnx", "m (float[1] x) => (float[1] y) { y = Neg(x) }")
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    environment |= chosen | {"TENSTOW_ONNXRUNTIME": str(tmp_path / "spy.so")}
    assert f"[{seen}]" in tenstow.refuses("run", path, env=environment)


def test_a_new_folder_does_not_lead_back_to_an_input(tenstow, double):
    np.save("y", seeded(2, 4))
    message = tenstow.refuses("run", "model.onnx", "--input", "x=y.npy", "--output-dir", "new/..")
    assert "would replace the input" in message
    assert np.array_equal(np.load("y.npy"), seeded(2, 4))
