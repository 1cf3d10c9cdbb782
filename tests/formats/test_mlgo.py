"""LLVM's specs, logs and frames, against captures, a real clang and a Python reader."""

import json
import os
import re
import resource
import subprocess

import numpy as np
import pytest

from support import mlgo
from support.mlgo import frame, line, record, spec
from support.paths import BUILD

LOGS = ["clang19-inliner.log", "clang19-regalloc.log", "llvm19-training.log"]


@pytest.fixture
def rewrite(tmp_path):
    def run(form, data, status=0):
        (tmp_path / "input").write_bytes(data)
        command = [BUILD / "tests" / "tool_mlgo", form, tmp_path / "input"]
        done = subprocess.run(command, capture_output=True, check=False)
        assert done.returncode == status, done.stderr
        return done.stdout, done.stderr.decode()

    return run


def sample_log(rows=5):
    """Every type, unaligned, with newlines among the raw bytes, and a context that resumes."""
    features = [spec("byte", "uint8_t", [3]), spec("none", "float", [0, 2])]
    features += [spec(name, name, [2, 1]) for name in mlgo.TYPES] + [spec("a/b", "double", [])]
    score = spec("reward", "float")
    random = np.random.default_rng(rows)
    parts, numbers = [line({"features": features, "score": score})], {}
    for row in range(rows):
        context = ["A", "B", "A"][row * 3 // rows]
        if row == 0 or row * 3 // rows != (row - 1) * 3 // rows:
            parts.append(line({"context": context}))
        numbers[context] = numbers.get(context, -1) + 1
        raw = random.integers(0, 16, sum(map(mlgo.spec_bytes, features)), np.uint8)
        parts.append(record("observation", numbers[context], raw))
        parts.append(record("outcome", numbers[context], np.float32(row)))
    return parts


def check_export(log, folder):
    _, rows = mlgo.read_log(log)
    assert len(os.listdir(folder)) == len(rows[0][1]) + 1
    for name in rows[0][1]:
        expected = np.stack([tensors[name] for _, tensors in rows if name in tensors])
        found = np.load(folder / f"{name.replace('/', '%2F')}.npy")
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert found.tobytes() == expected.tobytes()
    contexts = []
    for run in map(json.loads, (folder / "contexts.jsonl").read_text().splitlines()):
        assert run["first_row"] == len(contexts)
        contexts += [run["context"]] * run["rows"]
    assert contexts == [context for context, _ in rows]


def test_specs_get_llvms_answers(corpus, rewrite):
    cases = (corpus / "mlgo" / "llvm19-spec-answers.txt").read_text().splitlines()
    assert len(cases) == 12
    for text, answer in (case.split(" => ") for case in cases):
        if "[-1,3]" in text:
            assert "negative" in rewrite("spec", text.encode(), 2)[1]
        elif answer == "none":
            assert 'unknown type "int32"' in rewrite("spec", text.encode(), 2)[1]
        elif answer.endswith("none"):
            key = re.search(r"'(\w+)' property", answer)
            words = f'"{key[1]}" is missing' if key else "a spec is an object"
            assert words in rewrite("spec", text.encode(), 2)[1]
        else:
            expected = answer.replace("65536]} count=0", f"65536]}} count={2**32}")
            assert rewrite("spec", text.encode())[0].decode() == expected


@pytest.mark.parametrize("name", LOGS)
def test_captured_logs(corpus, rewrite, tenstow, tmp_path, name):
    log = corpus / "mlgo" / name
    assert rewrite("log", log.read_bytes())[0] == log.read_bytes()
    header, rows = mlgo.read_log(log)
    found = tenstow.json("inspect", log, "--export", tmp_path / "out")
    assert found["observations"] == len(rows)
    specs = header["features"] + [header[key] for key in ("score", "advice") if key in header]
    assert [(one["name"], one["dtype"], one["shape"]) for one in found["tensors"]] == [
        (one["name"], np.dtype(mlgo.TYPES[one["type"]]).name, one["shape"]) for one in specs
    ]
    check_export(log, tmp_path / "out")


@pytest.mark.parametrize("form", ["bitstream", "json"])
def test_captured_frames(corpus, rewrite, form):
    data = (corpus / "mlgo" / f"mlbridge-{form}.bin").read_bytes()
    written, tensors = rewrite(form, data)
    assert written == data
    assert re.search(r"z: float\d+ \[2\] on cpu = \[1.5, 0.1", tensors)
    assert re.search(r"n: int64 .* = \[?10\b", tensors)
    assert "s: uint8 [2] on cpu = [104, 105]" in tensors


def test_names_are_escaped_as_clang_escapes_them(system_tool, rewrite, tmp_path):
    source, _ = mlgo.program(functions=1)
    label = r'"a\"b\\c\t\n\r\b\f\037\177/é😀"'
    declaration = f"unsigned long long work0(unsigned long long, int) __asm__({label});\n"
    (tmp_path / "a.c").write_text(declaration + source)
    command = [system_tool("clang-19"), "-O2", "-c", tmp_path / "a.c", "-o", tmp_path / "a.o"]
    command += mlgo.clang_flags("regalloc", tmp_path / "base")
    sent = mlgo.host(tmp_path / "base", command, lambda tensors: np.argmax(tensors["mask"]))
    assert rb"\t\n\r\u0008\u000c\u001f" in sent
    assert rewrite("log", sent)[0] == sent


@pytest.mark.parametrize("rows", [1, 5, 16000])
def test_generated_logs(rewrite, tenstow, tmp_path, rows):
    data = b"".join(sample_log(rows))
    assert rewrite("log", data)[0] == data
    found = tenstow.json("inspect", tmp_path / "input", "--export", tmp_path / "out")
    assert (found["observations"], found["outcomes"]) == (rows, rows)
    assert (found["score"], found["advice"], found["truncated"]) == ("reward", None, False)
    check_export(tmp_path / "input", tmp_path / "out")


def test_logs_from_python_pipes_and_cat(rewrite, tenstow, tmp_path):
    header = line({"features": [spec("x", "uint8_t")]})
    loose = b'{"context": "caf\\u00e9"}\n{"observation": 0}\na\n{ "observation" : 1.0 }\nb\n'
    clean = header + '{"context":"café"}\n{"observation":0}\na\n{"observation":1}\nb\n'.encode()
    assert rewrite("log", header + loose)[0] == clean
    assert tenstow.json("inspect", "/dev/stdin", input=clean.decode() * 3)["observations"] == 6
    assert re.search(r"observations +2\n", tenstow("inspect", tmp_path / "input").stdout)


def test_a_truncated_log_gives_its_complete_records(rewrite, tenstow, tmp_path):
    parts = sample_log()
    whole = b"".join(parts[:-2])
    for extra in (1, 17, 18, 19, len(parts[-2]) - 1):
        written, message = rewrite("log", whole + parts[-2][:extra], 2)
        assert written == whole
        assert f"record at byte {len(whole)}: cut short at byte {len(whole) + extra}" in message
    done = tenstow("inspect", "--json", tmp_path / "input", "--export", tmp_path / "out", status=2)
    found = json.loads(done.stdout)
    assert (found["observations"], found["complete_bytes"]) == (4, len(whole))
    assert found["truncated"]
    assert f"input: record at byte {len(whole)}" in done.stderr
    (tmp_path / "whole").write_bytes(whole)
    check_export(tmp_path / "whole", tmp_path / "out")


X = spec("x", "uint8_t")
PLAIN, SCORED = line({"features": [X]}), line({"features": [X], "score": spec("s", "uint8_t")})
ROW = b'{"observation":0}\na\n'


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (PLAIN[:-1], f"cut short at byte {len(PLAIN) - 1}"),
        ((PLAIN + ROW).replace(b"\n", b"\r\n"), "copied as text"),
        (PLAIN + ROW + b'{"observation":1}\nab\n', f"byte {len(PLAIN + ROW)}: no newline follows"),
        (PLAIN + b'{"outcome":0}\na\n', "declares no score"),
        (PLAIN + b'{"observation":-1}\na\n', "expected a context"),
        (PLAIN + b"\n", "record at byte"),
        (PLAIN + SCORED, "a second header differs"),
        (line({"features": 1}), "not a list of specs"),
        (line({"features": [X, X]}), 'two features are named "x"'),
        (line({"features": [X, spec("y", "half")]}), 'feature 2: spec "y": unknown type "half"'),
        (line({"features": [], "advice": 1}), "advice: a spec is an object"),
        (line({"features": [spec("x", shape=[1 << 30])]}), "past the limit"),
        (line({"features": [0] * 900_000}), "too many"),
        (b'{"features":' + b" " * (3 << 20), "longer than the limit"),
        (line({"features": [spec("x", shape=[1] * 8)]}), "rank above 8"),
        (line({"features": [X], "score": X}), "both named"),
        (SCORED + ROW + b'{"observation":1}\na\n{"outcome":1}\na\n', "would not line up"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_logs_export_nothing(tenstow, tmp_path, data, words):
    (tmp_path / "bad.log").write_bytes(data)
    message = tenstow.refuses("inspect", tmp_path / "bad.log", "--export", tmp_path / "out")
    assert "bad.log: " in message
    assert words in message
    assert os.listdir(tmp_path) == ["bad.log"]


def test_export_harms_nothing(tenstow, tmp_path):
    (tmp_path / "x.npy").write_bytes(PLAIN + ROW)
    assert "replace the log" in tenstow.refuses("inspect", tmp_path / "x.npy", "--export", tmp_path)
    assert (tmp_path / "x.npy").read_bytes() == PLAIN + ROW
    (tmp_path / "up.log").write_bytes(line({"features": [spec("../up", "uint8_t")]}) + ROW * 9000)
    arguments = ["inspect", tmp_path / "up.log", "--export", tmp_path / "out"]
    message = tenstow.refuses(
        *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    )
    assert "File too large" in message
    assert not (tmp_path / "out").exists()
    tenstow(*arguments)
    assert sorted(os.listdir(tmp_path)) == ["out", "up.log", "x.npy"]


@pytest.mark.unsanitized
def test_a_long_log_is_exported_in_constant_memory(tenstow, tmp_path):
    row = record("observation", 0, np.ones(4096, np.uint8))
    (tmp_path / "log").write_bytes(line({"features": [spec("x", "uint8_t", [4096])]}) + row * 20000)
    arguments = ["inspect", tmp_path / "log", "--export", tmp_path / "out"]
    assert mlgo.peak_bytes([tenstow.path, *arguments]) < 16 << 20
    assert np.load(tmp_path / "out" / "x.npy", mmap_mode="r").shape == (20000, 4096)


def test_spec_lists(rewrite, tenstow, tmp_path):
    specs = [spec("call", port=0), spec("call", "float", [1, 4], port=1)]
    outputs = [
        {"logging_name": name, "tensor_spec": one}
        for name, one in zip(["inlining_decision", "logits"], specs, strict=True)
    ]
    for value, io in ((specs, "input"), (outputs, "output")):
        saved = b"\xef\xbb\xbf" + json.dumps(value, indent=4).replace("\n", "\r\n").encode()
        assert rewrite("list", saved)[0] + b"\n" == line(value)
        found = tenstow.json("inspect", tmp_path / "input")
        assert found["tensors"][1] == {
            "name": "call",
            "dtype": "float32",
            "shape": [1, 4],
            "io": io,
        }
        assert found["ports"] == [0, 1]
    assert found["logging_names"] == ["inlining_decision", "logits"]
    assert "inlining_decision = call:0" in tenstow("inspect", tmp_path / "input").stdout
    assert rewrite("list", line(specs[0]))[0] + b"\n" == line(specs[:1])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b'[{"name":"a",\n"type"]', "line 2"),
        (line([X, {"name": "a"}]), 'entry 2: spec "a": "type" is missing'),
        (line([{"logging_name": "a"}]), '"tensor_spec" is missing'),
        (line([{"tensor_spec": X}]), '"logging_name" is missing'),
        (line(spec("a", port=2**31)), '"port" is missing or is not a 32-bit integer'),
        (line(spec("a", "float32")), "unknown type"),
        (line(spec("a", shape=[1] * 9)), "rank"),
        (line(spec("a", shape=[2**40, 2**40])), 'spec "a"'),
        (line([X] * 50000), "past the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_specs(tenstow, tmp_path, text, words):
    (tmp_path / "bad.json").write_bytes(text)
    assert words in tenstow.refuses("inspect", tmp_path / "bad.json")


def test_json_values(rewrite):
    body = b'{"a":[],"b":[true,false],"c":[1,2.5,1e+100],"d":-9223372036854775808,"e":""}'
    written, tensors = rewrite("json", frame(body))
    assert written == frame(body)
    assert "b: bool [2]" in tensors
    assert "c: float64 [3]" in tensors


@pytest.mark.parametrize(
    ("form", "data", "words"),
    [
        ("json", frame(b"[1]"), "an object of names"),
        ("json", frame(b'{"a":["x"]}'), 'value 1 of "a" is no int64'),
        ("json", frame(b'{"a":null}'), 'value 1 of "a"'),
        ("json", frame(b'{"a":1}')[:-1], "cut short at byte 14"),
        ("json", b"\xff" * 8, "past the limit"),
        ("bitstream", frame(b"{}"), "no line of specs"),
        ("bitstream", frame(PLAIN + b"ab\n"), "call for 1 bytes and a newline, but 3"),
        ("bitstream", frame(PLAIN + b"ab"), "no newline"),
    ],
)
def test_bad_frames(rewrite, form, data, words):
    assert words in rewrite(form, data, 2)[1]
