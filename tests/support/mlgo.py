"""Logs, policies and programs for the compiler tests, and a Python host to compare with."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

TYPES = {"float": np.float32, "double": np.float64} | {
    f"{sign}int{bits}_t": np.dtype(f"{sign}int{bits}").type
    for sign in ("", "u")
    for bits in (8, 16, 32, 64)
}
FLAGS = {
    "inliner": ("-enable-ml-inliner=release", "-inliner-interactive-channel-base="),
    "regalloc": ("-regalloc-enable-advisor=release", "-regalloc-evict-interactive-channel-base="),
}


def spec(name, type="int64_t", shape=(1,), port=0):
    return {"name": name, "type": type, "port": port, "shape": list(shape)}


def spec_bytes(one):
    return math.prod(one["shape"]) * np.dtype(TYPES[one["type"]]).itemsize


def line(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode() + b"\n"


def frame(body):
    return len(body).to_bytes(8, "little") + body


def record(key, number, *arrays):
    return line({key: number}) + b"".join(array.tobytes() for array in arrays) + b"\n"


def read_tensors(file, specs):
    tensors = {
        one["name"]: np.frombuffer(file.read(spec_bytes(one)), TYPES[one["type"]]).reshape(
            one["shape"]
        )
        for one in specs
    }
    assert file.read(1) == b"\n"
    return tensors


def read_log(path):
    """The header, and for each observation its context and tensors, the score among them."""
    rows, context = [], ""
    with open(path, "rb") as file:
        header = json.loads(file.readline())
        while text := file.readline():
            event = json.loads(text)
            if "observation" in event:
                rows.append((context, read_tensors(file, header["features"])))
            elif "outcome" in event:
                rows[-1][1].update(read_tensors(file, [header["score"]]))
            else:
                context = event["context"]
    return header, rows


def host(base, command, answer):
    """Serves one compilation as LLVM's documentation says to, and returns what it sent."""
    for end in ("in", "out"):
        os.mkfifo(f"{base}.{end}")
    with (
        subprocess.Popen(command) as compiler,
        open(f"{base}.in", "wb", buffering=0) as answers,
        open(f"{base}.out", "rb") as requests,
    ):
        sent = [requests.readline()]
        features = json.loads(sent[0])["features"]
        while text := requests.readline():
            sent.append(text)
            if "observation" in json.loads(text):
                tensors = read_tensors(requests, features)
                sent += [*(tensor.tobytes() for tensor in tensors.values()), b"\n"]
                answers.write(answer(tensors).tobytes())
    assert compiler.returncode == 0
    return b"".join(sent)


def peak_bytes(command):
    """An upper bound: a child's peak starts at its parent's size, here a bare interpreter's."""
    script = (
        "import os, sys; child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ);"
        "_, status, usage = os.wait4(child, 0); print(usage.ru_maxrss); sys.exit(status > 0)"
    )
    output = subprocess.check_output([sys.executable, "-S", "-c", script, *command])
    return int(output.split()[-1]) * 1024


def clang_flags(channel, base):
    enable, path = FLAGS[channel]
    return ["-mllvm", enable, "-mllvm", f"{path}{base}"]


def save_policy(path, nodes, inputs, outputs, constants=None) -> Path:
    """`inputs` and `outputs` are specs, whose shapes may have names and whose type may be bool."""

    def declare(one):
        dtype = np.dtype(TYPES.get(one["type"], one["type"]))
        code = helper.np_dtype_to_tensor_dtype(dtype)
        return helper.make_tensor_value_info(one["name"], code, one["shape"])

    weights = [numpy_helper.from_array(np.asarray(v), k) for k, v in (constants or {}).items()]
    graph = helper.make_graph(
        nodes, "policy", [*map(declare, inputs)], [*map(declare, outputs)], weights
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9), path
    )
    return Path(path)


def constant_policy(path, value, output="inlining_decision", inputs=()):
    node = helper.make_node("Identity", ["value"], [output])
    return save_policy(path, [node], inputs, [spec(output)], {"value": np.int64([value])})


def last_legal_policy(path, output="index_to_evict"):
    node = helper.make_node("ArgMax", ["mask"], [output], axis=1, keepdims=0, select_last_index=1)
    return save_policy(path, [node], [spec("mask", shape=["batch", 33])], [spec(output)])


def network_policy(path, header, hidden=64, seed=0):
    """A seeded two-layer network over every feature, which masks its choice where it must."""
    features, decision = header["features"], header["advice"]["name"]
    masked = decision == "index_to_evict"
    width, choices = sum(math.prod(one["shape"]) for one in features), 33 if masked else 2
    nodes, parts = [], []
    # Features of one type and rank are joined first, as an exporter would join them.
    for kind in sorted({(one["type"], len(one["shape"])) for one in features}):
        names = [one["name"] for one in features if (one["type"], len(one["shape"])) == kind]
        part = f"part{len(parts)}"
        nodes += [
            helper.make_node("Concat", names, [f"{part}_joined"], axis=-1),
            helper.make_node("Cast", [f"{part}_joined"], [f"{part}_real"], to=TensorProto.FLOAT),
            helper.make_node("Reshape", [f"{part}_real", "row"], [part]),
        ]
        parts.append(part)
    nodes += [
        helper.make_node("Concat", parts, ["all"], axis=1),
        helper.make_node("Gemm", ["all", "w1"], ["h"]),
        # Unlike the usual activations it never saturates, so untrained weights give varied answers.
        helper.make_node("Sin", ["h"], ["a"]),
        helper.make_node("Gemm", ["a", "w2"], ["logits"]),
    ]
    if masked:
        nodes += [
            helper.make_node("IsNaN", ["logits"], ["undefined"]),
            helper.make_node("Where", ["undefined", "zero", "logits"], ["finite"]),
            helper.make_node("Cast", ["mask"], ["legal"], to=TensorProto.BOOL),
            helper.make_node("Where", ["legal", "finite", "lowest"], ["allowed"]),
        ]
    scores = "allowed" if masked else "logits"
    nodes.append(helper.make_node("ArgMax", [scores], [decision], axis=1, keepdims=0))
    random = np.random.default_rng(seed)
    constants = {
        "row": np.int64([1, -1]),
        "w1": random.normal(size=(width, hidden)).astype(np.float32),
        "w2": random.normal(size=(hidden, choices)).astype(np.float32),
    } | ({"lowest": np.float32(-1e30), "zero": np.float32(0)} if masked else {})
    return save_policy(path, nodes, features, [header["advice"]], constants)


def program(functions=3, live=20):
    """C with calls to inline and more live values than registers, and what it prints."""
    mask = 2**64 - 1
    text = ["int printf(const char *, ...);", "typedef unsigned long long u64;"]
    total = 1
    for f in range(functions):
        text.append(f"static u64 mix{f}(u64 a, u64 b) {{ return (a ^ b >> 7) * {2 * f + 31}; }}")
        text.append(f"__attribute__((noinline)) u64 work{f}(u64 x, int n) {{")
        text += [f"  u64 v{i} = x + {i};" for i in range(live)]
        text.append("  while (n--) {")
        text += [f"    v{i} += mix{f}(v{(i + 1) % live}, v{(i + 5) % live});" for i in range(live)]
        text += ["  }", f"  return {' ^ '.join(f'v{i}' for i in range(live))};", "}"]
        v = [(total + i) & mask for i in range(live)]
        for _ in range(9):
            for i in range(live):
                v[i] = (v[i] + (v[(i + 1) % live] ^ v[(i + 5) % live] >> 7) * (2 * f + 31)) & mask
        total = int(np.bitwise_xor.reduce(np.uint64(v)))
    text.append("int main(int argc, char **argv) {\n  u64 x = argc;")
    text += [f"  x = work{f}(x, argc + 8);" for f in range(functions)]
    text.append('  return printf("%llu\\n", x) < 0 || !argv;\n}\n')
    return "\n".join(text), f"{total}\n"
