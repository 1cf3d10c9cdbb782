"""`tenstow advise` around a real clang, and around stand-ins that misbehave."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

from support import mlgo
from support.mlgo import line, spec
from support.paths import BUILD

SOURCE, OUTPUT = mlgo.program()
HEADER = line({"features": [spec("x")], "advice": spec("inlining_decision")})


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Every test works in its own folder, and must leave no FIFO behind."""
    (tmp_path / "temp").mkdir()
    monkeypatch.setenv("TMPDIR", "temp")
    monkeypatch.chdir(tmp_path)
    Path("a.c").write_text(SOURCE)
    mlgo.constant_policy("always.onnx", 1)
    yield
    assert not list((tmp_path / "temp").glob("tenstow-*"))


@pytest.fixture
def clang(system_tool):
    return system_tool("clang-19")


def run(program):
    return subprocess.check_output([f"./{program}"], text=True)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_gone(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    return True


def stand_in(sent, then="head -c 8 <&3 > answer"):
    """A shell that opens the channel as LLVM does and sends these bytes."""
    Path("sent").write_bytes(sent)
    return ["sh", "-c", f'exec 3<"$0.in" 4>"$0.out"; cat sent >&4; {then}', "{channel}"]


def ask(number=0):
    return mlgo.record("observation", number, np.int64(5))


def test_always_and_never_inline(tenstow, clang):
    mlgo.constant_policy("never.onnx", 0)
    for name in ("always", "never"):
        command = [clang, "-O2", "-c", "a.c", "-o", f"{name}.o"]
        result = tenstow.json("advise", f"{name}.onnx", "--", *command)
        assert (result["channel"], result["compilations"]) == ("inliner", 1)
        assert result["decisions"] > 10
        subprocess.run([clang, f"{name}.o", "-o", name], check=True)
        assert run(name) == OUTPUT
    assert b"mix0" in Path("never.o").read_bytes()
    assert b"mix0" not in Path("always.o").read_bytes()


@pytest.mark.parametrize("channel", ["inliner", "regalloc"])
def test_a_network_decides_as_it_does_in_python(tenstow, clang, channel):
    command = [clang, "-O2", "-c", "a.c", "-o"]

    def python_host(name, answer):
        return mlgo.host(name, [*command, f"{name}.o", *mlgo.clang_flags(channel, name)], answer)

    sent = python_host("probe", lambda row: np.argmax(row.get("mask", 0)))
    header = json.loads(sent.partition(b"\n")[0])
    session = onnxruntime.InferenceSession(mlgo.network_policy("net.onnx", header))
    Path("python.log").write_bytes(python_host("python", lambda row: session.run(None, row)[0]))

    result = tenstow.json("advise", "net.onnx", "--log", "our.log", "--", *command, "our.o")
    assert Path("our.o").read_bytes() == Path("python.o").read_bytes()
    subprocess.run([clang, "our.o", "-o", "our"], check=True)
    assert run("our") == OUTPUT

    (logged, ours), (_, theirs) = mlgo.read_log("our.log"), mlgo.read_log("python.log")
    assert logged == {"features": [*header["features"], header["advice"]]}
    assert (result["channel"], result["decisions"]) == (channel, len(theirs))
    decisions = set()
    for (our_context, our_row), (context, row) in zip(ours, theirs, strict=True):
        decision = our_row.pop(header["advice"]["name"])
        assert our_context == context
        assert decision == session.run(None, row)[0]
        assert [v.tobytes() for v in our_row.values()] == [v.tobytes() for v in row.values()]
        decisions.add(int(decision[0]))
    assert len(decisions) > 1


def test_register_policies_are_recognised_by_their_inputs(tenstow, clang):
    mlgo.last_legal_policy("evict.onnx", output="action")
    nodes = [helper.make_node("Cast", ["li_size"], ["y"], to=TensorProto.FLOAT)]
    mlgo.save_policy("order.onnx", nodes, [spec("li_size")], [spec("y", "float")])
    for policy, channel in (("evict.onnx", "regalloc"), ("order.onnx", "priority")):
        result = tenstow.json("advise", policy, "--", clang, "-O2", "a.c", "-o", channel)
        assert result["channel"] == channel
        assert result["decisions"] > 0
        assert run(channel) == OUTPUT


@pytest.mark.parametrize(
    ("output", "value", "words"),
    [
        ("index_to_evict", 31, 'in "work0": the policy gave index_to_evict = 31, where "mask" is'),
        ("index_to_evict", 33, "past the ends"),
        ("index_to_evict", -1, "past the ends"),
        ("inlining_decision", -1, "neither 0 nor 1"),
    ],
)
def test_illegal_answers_stop_the_compiler(tenstow, clang, output, value, words):
    mlgo.constant_policy("bad.onnx", value, output)
    before = sorted(os.listdir())
    message = tenstow.refuses("advise", "bad.onnx", "--log", "log", "--", clang, "-O2", "-c", "a.c")
    assert "bad.onnx: decision 1: " in message
    assert words in message
    assert sorted(os.listdir()) == before


def test_a_feature_that_is_not_a_number_is_named(tenstow):
    weight, priority = spec("weight", "float"), spec("priority", "float")
    nodes = [helper.make_node("Identity", ["weight"], ["priority"])]
    mlgo.save_policy("p.onnx", nodes, [weight], [priority])
    sent = line({"features": [spec("x"), weight], "advice": priority})
    sent += mlgo.record("observation", 0, np.int64(1), np.float32("nan"))
    message = tenstow.refuses("advise", "p.onnx", "--", *stand_in(sent))
    assert 'not from 0 to 2^32; its input "weight" was not finite' in message


def test_a_mismatch_lists_every_difference(tenstow, clang):
    inputs = [spec("calee_users"), spec("node_count", "float"), spec("edge_count", shape=[2])]
    inputs += [spec("threshold", shape=["batch", 1]), spec("num_loops", shape=[])]
    nodes = [helper.make_node("Identity", ["node_count"], ["score"])]
    mlgo.save_policy("bad.onnx", nodes, inputs, [spec("score", "float")])
    message = tenstow.refuses("advise", "bad.onnx", "--", clang, "-O2", "-c", "a.c")
    assert [text.strip() for text in message.splitlines()[1:]] == [
        'output "score" is float32 [1], but the compiler\'s is int64 [1]',
        'input "calee_users" is not one of the compiler\'s features',
        'input "node_count" is float32 [1], but the compiler\'s is int64 [1]',
        'input "edge_count" is int64 [2], but the compiler\'s is int64 [1]',
    ]
    assert not Path("a.o").exists()
    mlgo.constant_policy("wide.onnx", 1, inputs=[spec(f"f{i}") for i in range(99)])
    message = tenstow.refuses("advise", "wide.onnx", "--", *stand_in(HEADER, "true"))
    assert f"and {99 - message.count('is not one of')} more" in message


def test_a_driver_that_compiles_twice_links_or_does_neither(tenstow, clang):
    Path("b.c").write_text("static int one(int x) { return x; } int b(int x) { return one(x); }")

    def advise(*arguments, **options):
        command = ["env", clang, "-Werror", *arguments]
        return tenstow.json("advise", "always.onnx", "--log", "log", "--", *command, **options)

    result = advise("-O2", "-c", "--", "a.c", "b.c")
    assert result["compilations"] == 2
    logged = tenstow.json("inspect", "log")
    assert (logged["contexts"], logged["observations"]) == (2, result["decisions"])
    assert advise("a.o", "b.o", "-o", "both")["compilations"] == 0
    assert run("both") == OUTPUT
    assert tenstow.json("inspect", "log")["observations"] == 0
    assert advise("--version")["exit_status"] == 0
    done = tenstow("advise", "always.onnx", "--", clang, "-E", "-P", "-", input="#define A 7\nA\n")
    assert (done.stdout.strip(), done.stderr) == ("7", "")


def test_the_exit_status_is_passed_on(tenstow, clang):
    Path("bad.c").write_text("int int;")
    done = tenstow("advise", "always.onnx", "--log", "log", "--", clang, "-c", "bad.c", status=1)
    assert "error: " in done.stderr
    assert not Path("log").exists()
    for sent, then, status in (
        (b"", "exit 42", 42),
        (HEADER + ask(), "kill -KILL $$", 137),
        (HEADER + ask()[:-3], "exit 3", 3),
    ):
        assert not tenstow(
            "advise", "always.onnx", "--", *stand_in(sent, then), status=status
        ).stderr


@pytest.mark.parametrize(
    ("sent", "then", "words"),
    [
        (HEADER + ask()[:-3], "exit 0", "cut short at byte"),
        (b"hello\n", "sleep 600", "the compiler's channel: header: line 1"),
        (line({"features": []}) + b'{"observation":0}\n\n', "sleep 600", "no spec for the advice"),
        (HEADER + ask(0) + ask(0), "sleep 600", "a channel of their own"),
        (HEADER + ask() + HEADER, "sleep 600", "left an answer unread"),
    ],
    ids=["cut", "noise", "no advice", "two at once", "one died"],
)
def test_a_compiler_that_breaks_the_protocol(tenstow, sent, then, words):
    assert words in tenstow.refuses("advise", "always.onnx", "--", *stand_in(sent, then))


def test_outputs(tenstow):
    nodes = [helper.make_node("Greater", ["x", "four"], ["inlining_decision"])]
    nodes.append(helper.make_node("Tile", ["x", "x"], ["five"]))
    yes, five = spec("inlining_decision", "bool"), spec("five", shape=["n"])

    def advise(outputs, **options):
        mlgo.save_policy("p.onnx", nodes, [spec("x")], outputs, {"four": np.int64(4)})
        return tenstow("advise", "p.onnx", "--", *stand_in(HEADER + ask()), **options).stderr

    advise([five, yes])
    assert Path("answer").read_bytes() == np.int64(1).tobytes()
    assert 'gave int64 [5] for "inlining_decision"' in advise([five], status=2)
    assert "none of the outputs is named" in advise([five, spec("x")], status=2)


def test_an_input_with_a_default_needs_no_feature(tenstow):
    nodes = [helper.make_node("Less", ["x", "limit"], ["y"])]
    inputs, outputs = [spec("x"), spec("limit")], [spec("y", "bool")]
    mlgo.save_policy("p.onnx", nodes, inputs, outputs, {"limit": np.int64([6])})
    tenstow("advise", "p.onnx", "--", *stand_in(HEADER + ask()))
    assert Path("answer").read_bytes() == np.int64(1).tobytes()


def test_another_program_with_advice_of_its_own(tenstow):
    nodes = [helper.make_node("Cast", ["z"], ["choice"], to=TensorProto.INT32)]
    mlgo.save_policy("p.onnx", nodes, [spec("z", "float", [2])], [spec("choice", "int32_t", [2])])
    done = tenstow("advise", "p.onnx", "--", BUILD / "tests" / "tool_client", 0, "{channel}")
    assert done.stdout == "1 0 1 0 "


def test_bad_usage(tenstow):
    def refusal(*arguments):
        return tenstow.refuses("advise", "always.onnx", *arguments)

    assert "cannot start the compiler: ./none: No such file" in refusal("--", "./none")
    assert 'no channel "loops"' in refusal("--channel", "loops", "--", "true")
    assert "would replace" in refusal("--log", "./a.c", "--", "true", "a.c")
    assert "would replace" in refusal("--log", "always.onnx", "--", "true")
    assert "none/log: No such file" in refusal("--log", "none/log", "--", "true")
    assert "a.c" in tenstow.refuses("advise", "a.c", "--", "true")
    assert Path("a.c").read_text() == SOURCE
    chosen = tenstow.json("advise", "always.onnx", "--channel", "regalloc", "--", "true")
    assert chosen["channel"] == "regalloc"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("whole_group", [False, True])
def test_nothing_outlives_a_signal(tenstow, number, whole_group):
    # The grandchild is in a session of its own, where no signal to the group reaches it.
    then = "setsid sleep 600 & echo $$ $! > new; mv new pids; wait"
    command = [tenstow.path, "advise", "always.onnx", "--log", "log", "--", *stand_in(HEADER, then)]
    with subprocess.Popen(
        command, process_group=0, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as advisor:
        wait_until(Path("pids").exists)
        (os.killpg if whole_group else os.kill)(advisor.pid, number)
    assert advisor.returncode == -number
    if number == signal.SIGKILL:
        wait_until(lambda: not os.listdir("temp"))
    assert all(map(is_gone, Path("pids").read_text().split()))
    assert not Path("log").exists()


@pytest.mark.parametrize(
    ("victim", "number", "status"),
    [("us", signal.SIGKILL, -9), ("us", signal.SIGTERM, -15), ("clang", signal.SIGTERM, 143)],
)
def test_either_side_dies_during_an_endless_decision(tenstow, clang, victim, number, status):
    body = onnx.parser.parse_graph(
        "body (int64 i, bool go, int64[1] v) => (bool on, int64[1] w)"
        "{ on = Identity(go)  w = Neg(v) }"
    )
    loop = helper.make_node("Loop", ["n", "yes", "num_loops"], ["y"], body=body)
    constants = {"n": np.int64(2**60), "yes": np.True_}
    mlgo.save_policy("slow.onnx", [loop], [spec("num_loops")], [spec("y")], constants)
    script = 'echo $$ > new; mv new pid; exec "$0" "$@"'
    command = ["sh", "-c", script, clang, "-O2", "-c", "a.c"]
    with subprocess.Popen([tenstow.path, "advise", "slow.onnx", "--", *command]) as advisor:
        try:
            wait_until(Path("pid").exists)
            pid = int(Path("pid").read_text())
            wait_until(lambda: any(map(is_channel, Path(f"/proc/{pid}/fd").iterdir())))
            # Either order must work, but by now clang has usually asked.
            time.sleep(0.2)
            os.kill(advisor.pid if victim == "us" else pid, number)
            assert advisor.wait(60) == status
        finally:
            advisor.kill()
    wait_until(lambda: not os.listdir("temp"))
    assert is_gone(pid)
    assert not [*Path().glob("*.o"), *Path().glob("*.tmp")]


def is_channel(link):
    with contextlib.suppress(OSError):
        return os.readlink(link).endswith("channel.out")
    return False


def test_what_the_command_leaves_running_is_ended(tenstow):
    then = "trap '' TERM; sleep 600 & echo $! > pid"
    tenstow("advise", "always.onnx", "--", *stand_in(b"", then))
    assert is_gone(int(Path("pid").read_text()))


def test_the_advisor_from_c():
    mlgo.constant_policy("p.onnx", 1, inputs=[spec("x")])
    subprocess.run(
        [BUILD / "tests" / "tool_advisor", "p.onnx", *stand_in(HEADER + ask())], check=True
    )
    assert mlgo.read_log("log")[1] == [("", {"x": 5, "inlining_decision": 1})]
