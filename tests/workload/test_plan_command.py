"""`tenstow plan`, `verify` and `inspect` on tables."""

import json
import os
import pty
import resource
import signal
import subprocess

import numpy as np
import pytest

from support import shaped
from support.paths import CORPUS
from support.tables import EVERY_COLUMN, plan_json, random_csv, read_rows

CHAIN = "id,lower,upper,size\nin,0,2,100\nmid,1,3,50\nout,2,4,100\n"
PLACED = "id,lower,upper,size,offset\n"
LIFETIMES = sorted(CORPUS.glob("lifetimes/*/*.csv"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "chain.csv").write_text(CHAIN)
    return tmp_path


def table(text):
    with open("table", "w") as file:
        file.write(text)
    return "table"


def offsets(path="out.csv"):
    return [int(row["offset"]) for row in read_rows(path)]


@pytest.mark.parametrize("path", LIFETIMES, ids=lambda path: path.stem)
def test_the_corpus_plans_and_verifies(tenstow, path):
    result = tenstow.json("plan", path, "--effort", "1e5", "-o", "out.csv")
    greedy = tenstow.json("plan", path, "--strategy", "wic")
    assert result["lower_bound_bytes"] <= result["arena_bytes"] <= greedy["arena_bytes"]
    verified = tenstow.json("verify", "out.csv", "--capacity", result["arena_bytes"])
    assert verified["arena_bytes"] == result["arena_bytes"]
    rows = read_rows("out.csv")
    for given, written in zip(read_rows(path), rows, strict=True):
        assert all(written[column] == cell for column, cell in given.items() if cell)
    whole = [row for row in rows if not row.get("gaps")]
    columns = ("lower", "upper", "size", "offset")
    lower, upper, size, offset = np.array([[int(row[name]) for row in whole] for name in columns])
    for step in np.random.default_rng(0).choice(lower, 50):
        alive = np.flatnonzero((lower <= step) & (step < upper) & (size > 0))
        alive = alive[np.argsort(offset[alive])]
        assert np.all((offset + size)[alive[:-1]] <= offset[alive[1:]])


def test_a_plan_far_from_the_bound_says_what_to_try(tenstow, folder):
    path = shaped.write(folder / "heap.csv", shaped.make("heap", 150, 0))
    assert "--strategy best" in tenstow("plan", path, "--strategy", "quick").stdout
    assert "--time-limit 30" in tenstow("plan", path, "--effort", "1").stdout
    assert "to try" not in tenstow("plan", path, "--capacity", "2MiB").stdout
    assert "to try" not in tenstow("plan", "chain.csv").stdout


def test_the_result_for_scripts_and_for_people(tenstow):
    result = tenstow.json("plan", "chain.csv")
    assert result.pop("plan_seconds") >= 0
    assert result == {
        **{"status": "optimal", "buffers": 3, "arena_bytes": 150, "lower_bound_bytes": 150},
        **{"pinned": 0, "peak_step": 1, "peak_buffer_count": 2},
        "peak_buffers": [{"id": "in", "bytes": 100}, {"id": "mid", "bytes": 50}],
    }
    done = tenstow("plan", "/dev/stdin", input=CHAIN)
    assert "arena 150 bytes" in " ".join(done.stdout.split())
    assert done.stderr == ""


def test_no_fit_names_the_step_and_its_buffers_and_writes_nothing(tenstow):
    done = tenstow("plan", "chain.csv", "--capacity", 149, "--json", "-o", "out.csv", status=1)
    assert json.loads(done.stdout)["status"] == "infeasible"
    assert 'At step 1, 150 bytes are alive: "in" (100 B), "mid" (50 B)' in done.stderr
    assert os.listdir() == ["chain.csv"]


def test_giving_up_is_not_called_infeasible(tenstow):
    done = tenstow("plan", "chain.csv", "--capacity=200", "--strategy=bump", "--json", status=1)
    assert json.loads(done.stdout)["status"] == "unknown"
    assert "gave up" in done.stderr


def test_alignment_joins_the_files_own(tenstow):
    text = plan_json([{"id": c, "lower": 0, "upper": 1, "size": 1} for c in "ab"], alignment=6)
    tenstow("plan", table(text), "--align", 4, "-o", "out.csv")
    assert sorted(offsets()) == [0, 12]
    tenstow("verify", "out.csv", "--align", 12)
    assert "alignment, 8" in tenstow("verify", "out.csv", "--align", 8, status=1).stderr
    assert "2^63" in tenstow.refuses("plan", "table", "--align", 2**62 + 1)


def test_offsets_pin_unless_ignored(tenstow, folder):
    table(PLACED + "a,0,2,8,100\nb,1,3,8,\nc,1,3,8,-1\n")
    assert tenstow.json("plan", "table", "-o", "out.csv", "-o", "out.json")["pinned"] == 1
    assert json.loads((folder / "out.json").read_text())["status"] == "feasible"
    assert offsets()[0] == 100
    assert tenstow.json("plan", "table", "--ignore-offsets")["arena_bytes"] == 24


def test_a_pinned_child_pins_its_family(tenstow):
    text = "id,lower,upper,size,parent,parent_offset,offset\na,0,2,8,,,{}\nb,0,2,4,a,4,{}\n"
    tenstow("plan", table(text.format("", 20)), "-o", "out.csv")
    assert offsets() == [16, 20]
    for clash in (("", 2), (0, 20)):
        assert "cannot be at" in tenstow("plan", table(text.format(*clash)), status=1).stderr


def test_pins_that_clash_are_infeasible(tenstow):
    done = tenstow("plan", table(PLACED + "a,0,2,8,0\nb,1,3,8,4\n"), "--json", status=1)
    result = json.loads(done.stdout)
    assert (result["status"], result["arena_bytes"]) == ("infeasible", None)
    assert "--ignore-offsets" in done.stderr


@pytest.mark.parametrize(
    ("hints", "kept"),
    [((8, 0), True), ((0, 8), True), ((-1, 0), True), ((0, 4), False), ((0, 9), False)],
)
def test_hints_are_kept_when_they_cost_nothing(tenstow, hints, kept):
    table("id,lower,upper,size,hint\na,0,2,8,{}\nb,1,3,8,{}\n".format(*hints))
    result = tenstow.json("plan", "table", "-o", "out.csv")
    assert (result["hints_kept"], result["arena_bytes"], result["status"]) == (kept, 16, "optimal")
    assert all(hint in (-1, at) for hint, at in zip(hints, offsets(), strict=True)) == kept


def test_verify_judges_a_plan(tenstow):
    assert "valid" in tenstow("verify", table(PLACED + "a,0,2,8,0\nb,2,3,8,4\n")).stdout
    assert "capacity" in tenstow("verify", "table", "--capacity", 11, status=1).stderr
    inclusive = table(PLACED.replace("upper", "end") + "a,0,2,8,0\nb,2,3,8,4\n")
    result = tenstow.json("verify", inclusive, status=1)
    assert not result["valid"]
    assert all(word in result["reason"] for word in ('"a"', '"b"', "step 2"))
    claim = plan_json([{"id": "a", "lower": 0, "upper": 1, "size": 8, "offset": 0}], arena_bytes=7)
    assert "arena_bytes is 7" in tenstow("verify", table(claim), status=1).stderr


def test_verify_needs_a_whole_plan(tenstow):
    assert "not a plan" in tenstow.refuses("verify", "chain.csv")
    assert '"b" has no offset' in tenstow.refuses("verify", table(PLACED + "a,0,1,1,0\nb,0,1,1,\n"))
    assert "binary" in tenstow.refuses("verify", table("\x08\x07\x12\x00"))


def test_inspect(tenstow):
    result = tenstow.json("inspect", "chain.csv")
    assert result["lower_bound_bytes"] == 150
    assert [(t["name"], t["shape"]) for t in result["tensors"]] == [
        *(("in", [100]), ("mid", [50]), ("out", [100]))
    ]
    tenstow("plan", table(EVERY_COLUMN), "-o", "out.json")
    words = " ".join(tenstow("inspect", "out.json").stdout.split())
    assert "buffers 7 with an offset 7 with gaps 1 inside another 2 steps [0, 9)" in words
    assert "arena 210 bytes" in words


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--dim batch=1", "only to an ONNX model"),
        ("--kernels esp-nn", "only to a TFLite model"),
        ("--strategy fast", "unknown strategy"),
        ("--strategy wic --time-limit 1", "--time-limit does not apply"),
        ("--strategy quick --effort 9", "--effort does not apply"),
        ("--strategy bump --threads 2", "--threads does not apply"),
        ("-o out.png", "must end in"),
        ("-o ./chain.csv", "replace the input"),
        ("-o missing/out.svg", "No such file"),
    ],
)
def test_a_refusal_leaves_everything_as_it_was(tenstow, folder, options, cause):
    assert cause in tenstow.refuses("plan", "chain.csv", "-o", "first.json", *options.split())
    assert os.listdir() == ["chain.csv"]
    assert (folder / "chain.csv").read_text() == CHAIN


def test_a_full_disk_keeps_the_old_outputs(tenstow, folder):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    (folder / "out.csv").write_text("old")
    outputs = ["-o", "out.csv", "-o", "out.html"]
    assert "out.html" in tenstow.refuses("plan", "chain.csv", *outputs, preexec_fn=limit)
    (folder / "full.svg").symlink_to("/dev/full")
    assert "No space" in tenstow.refuses("plan", "chain.csv", *outputs, "-o", "full.svg")
    assert sorted(os.listdir()) == ["chain.csv", "full.svg", "out.csv"]
    assert (folder / "out.csv").read_text() == "old"


@pytest.mark.parametrize("how", ["interrupt", "close"])
def test_stopping_between_outputs_leaves_none(tenstow, folder, how):
    text = random_csv(5000)
    os.mkfifo("pipe.json")
    command = [
        tenstow.path,
        "plan",
        table(text),
        "--strategy=wic",
        "-o",
        "a.csv",
        "-o",
        "pipe.json",
    ]

    def hear_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, preexec_fn=hear_interrupts) as process:
        with open("pipe.json", "rb", buffering=0) as pipe:
            assert pipe.read(1) == b"{"  # So a.csv is written, and the pipe cannot take the rest.
            if how == "interrupt":
                process.send_signal(signal.SIGINT)
                process.wait()
        assert process.wait() != 0
    assert sorted(os.listdir()) == ["chain.csv", "pipe.json", "table"]
    assert (folder / "table").read_text() == text


def test_a_closed_stdout_leaves_whole_outputs(tenstow):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([tenstow.path, "plan", "chain.csv", "-o", "a.csv"], stdout=writer)
    os.close(writer)
    assert done.returncode != 0
    assert tenstow.json("verify", "a.csv")["buffers"] == 3


def test_progress_shows_on_a_terminal_and_is_cleared(tenstow):
    ours, theirs = pty.openpty()
    subprocess.run([tenstow.path, "plan", "chain.csv"], stderr=theirs, check=True)
    os.write(theirs, b"$")
    shown = b""
    while not shown.endswith(b"$"):
        shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"planning" in shown
    assert shown.endswith(b"\r\x1b[K$")
