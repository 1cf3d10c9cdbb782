"""Weights, wherever a model keeps them."""

import os
import shutil

import numpy as np
import onnx
import pytest

from support.runners import Plain, RunnerError, assert_identical, save_model, seeded

X = seeded(512, 512, seed=1)


@pytest.fixture(params=["inside", "external"])
def saved(request, tmp_path):
    """A model whose weight is read on every run, and the file that holds the weight."""
    text = "m (float[512, 512] x) => (float[512, 512] y) { y = Add(x, w) }"
    path = save_model(tmp_path / "m.onnx", text, w=seeded(512, 512))
    if request.param == "inside":
        return path, path
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="w.bin")
    return path, tmp_path / "w.bin"


def overwrite(path):
    with path.open("r+b") as file:
        file.seek(100_000)
        file.write(bytes(1000))


def overwrite_and_hide(path):
    before = path.stat()
    overwrite(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def is_mapped(tool, path):
    with open(f"/proc/{tool.process.pid}/maps") as maps:
        return str(path) in maps.read()


def overwrite_and_chmod(path):
    overwrite_and_hide(path)
    path.chmod(0o400)


@pytest.mark.parametrize(
    "change",
    [overwrite, overwrite_and_hide, overwrite_and_chmod, os.utime, lambda p: os.truncate(p, 10)],
)
@pytest.mark.parametrize("copy", [False, True])
def test_a_file_changed_in_place_does_not_matter(tool, saved, change, copy):
    path, weights = saved
    runner, expected = tool.open(path, copy_weights=copy), [X + seeded(512, 512)]
    change(weights)
    assert_identical(runner.run(x=X), expected)
    assert not is_mapped(tool, weights)
    assert is_mapped(tool, ".entry") != copy


def test_a_small_model_does_not_depend_on_its_file(tool, tmp_path):
    text = "m (float[200, 512] x) => (float[200, 512] y) { y = Add(x, w) }"
    path = save_model(tmp_path / "m.onnx", text, w=X[:200])
    runner = tool.open(path)
    overwrite(path)
    assert_identical(runner.run(x=X[:200]), [2 * X[:200]])


def test_a_file_may_be_linked_renamed_replaced_or_deleted(tool, saved, tmp_path):
    path, weights = saved
    runner, other = tool.open(path), tmp_path / "other"
    for change in [
        lambda: weights.chmod(0o400),
        lambda: os.link(weights, tmp_path / "link"),
        lambda: weights.rename(other),
        lambda: weights.write_bytes(b"new"),
        lambda: os.replace(weights, other),
        (tmp_path / "link").unlink,
    ]:
        change()
        assert_identical(runner.run(x=X), [X + seeded(512, 512)])


@pytest.mark.parametrize("copy", [False, True])
def test_the_layout_of_hugging_faces_cache(tool, saved, tmp_path, copy):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "abc"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    for number, file in enumerate(set(saved)):
        shutil.move(file, blobs / str(number))
        (snapshot / file.name).symlink_to(f"../../blobs/{number}")
    runner = tool.open(snapshot / "m.onnx", copy_weights=copy)
    assert_identical(runner.run(x=X), [X + seeded(512, 512)])


def test_external_data_cannot_climb_out_of_the_folder(tool, tmp_path):
    (tmp_path / "outside.bin").write_bytes(bytes(16))
    (tmp_path / "model").mkdir()
    text = 'm (float[4] x) => (float[4] y) <float[4] w = ["location": "../outside.bin"]> '
    path = save_model(tmp_path / "model" / "m.onnx", text + "{ y = Add(x, w) }")
    with pytest.raises(RunnerError, match="leaves the model's folder"):
        tool.open(path)


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("copy", [False, True])
def test_weights_in_branches_and_constants(tool, tmp_path, external, copy):
    text = """m (float[512, 512] x, bool c) => (float[512, 512] y) {
        k = Constant<value = float {0}>()
        z = If(c) <then_branch = a () => (t) { t = Add(x, u) },
                   else_branch = b () => (e) { e = Sub(x, v) }>
        y = Mul(z, k)
    }"""
    model = onnx.load(save_model(tmp_path / "m.onnx", text))
    constant, branch, _ = model.graph.node
    constant.attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(seeded(512, 512)))
    for attribute, name in zip(branch.attribute, "uv", strict=True):
        attribute.g.initializer.append(onnx.numpy_helper.from_array(X * ord(name), name))
    path = tmp_path / "nested.onnx"
    onnx.save(model, path, save_as_external_data=external, convert_attribute=True)
    runner, plain = tool.open(path, copy_weights=copy), Plain(path)
    for c in [True, False]:
        assert_identical(runner.run(x=X, c=c), plain.run(x=X, c=c))


@pytest.mark.parametrize("padding", range(4))
def test_weights_at_any_offset(tool, tmp_path, padding):
    text = """m (float[1, 16, 96, 96] x) => (float[?, ?, ?, ?] y) {
        c = Conv<pads = [2, 2, 2, 2]>(x, filter)
        a = Add(c, bias)
        p = Pow(a, powers)
        d = Div(p, bias)
        y = MatMul(columns, d)
    }"""
    weights = {
        "filter": seeded(16, 16, 5, 5),
        "bias": seeded(16, 96, 96),
        "powers": np.full((16, 96, 96), 2, np.float32),
        "columns": seeded(16, 96, 96),
    }
    path = save_model(
        tmp_path / "m.onnx", text.replace("m (", "m" * (padding + 1) + " ("), **weights
    )
    x = seeded(1, 16, 96, 96)
    assert_identical(tool.open(path).run(x=x), Plain(path).run(x=x))


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


@pytest.mark.unsanitized
@pytest.mark.parametrize("external", [False, True])
def test_a_model_above_2_gb(tenstow, tmp_path, external):
    """The table is a hole in a sparse file, but for its last row."""
    rows, last = 700_000, seeded(1024)
    size = rows * last.nbytes
    text = "m (int64[n] ids) => (float[n, 1024] y) { y = Gather(table, ids) }"
    path = save_model(tmp_path / "m.onnx", text)
    model = onnx.load(path)
    table = onnx.TensorProto(name="table", data_type=1, dims=[rows, 1024])
    if external:
        table.data_location = table.EXTERNAL
        table.external_data.add(key="location", value="table.bin")
        model.graph.initializer.append(table)
        onnx.save(model, path)
        head = b""
    else:
        graph = model.graph.SerializeToString()
        model.ClearField("graph")
        head = table.SerializeToString() + b"\x4a" + varint(size)
        head = graph + b"\x2a" + varint(len(head) + size) + head
        head = model.SerializeToString() + b"\x3a" + varint(len(head) + size) + head
    with (tmp_path / "table.bin" if external else path).open("wb") as file:
        file.write(head)
        file.seek(size - last.nbytes, os.SEEK_CUR)
        file.write(last.tobytes())
    np.save(tmp_path / "ids.npy", [5, rows - 1])
    result = tenstow.json("run", path, f"--input=ids={tmp_path}/ids.npy", "--output-dir", tmp_path)
    assert_identical([np.load(tmp_path / "y.npy")], [np.stack([0 * abs(last), last])])
    assert result["peak_rss_bytes"] < 100 << 20
