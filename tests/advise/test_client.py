"""The compiler's end, against hosts in Python that open the FIFOs as the usual ones do."""

import json
import os
import subprocess

import numpy as np
import pytest

from support import mlgo
from support.mlgo import frame, line, spec
from support.paths import BUILD

CLIENT = BUILD / "tests" / "tool_client"
Z = np.float32([1.5, 0.1])


def test_llvm(tmp_path, capfd):
    base = tmp_path / "base"
    sent = mlgo.host(base, [CLIENT, "0", base], lambda row: np.int32([row["n"][0], -1]))
    header = {"features": [spec("z", "float", [2]), spec("n")]}
    rows = [mlgo.record("observation", i, Z, np.int64(10 + i)) for i in range(2)]
    assert sent == line(header | {"advice": spec("choice", "int32_t", [2])}) + b"".join(rows)
    assert capfd.readouterr().out == "10 -1 11 -1 "


def converse(tmp_path, protocol, answers):
    base = tmp_path / "base"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    requests = []
    with subprocess.Popen([CLIENT, protocol, base], **pipes) as client:
        os.mkfifo(f"{base}.in")
        os.mkfifo(f"{base}.out")
        with open(f"{base}.in", "wb", buffering=0) as to, open(f"{base}.out", "rb") as source:
            for answer in answers:
                requests.append(source.read(int.from_bytes(source.read(8), "little")))
                to.write(frame(answer))
        return requests, client.communicate()[0]


def test_bitstream(tmp_path):
    requests, output = converse(tmp_path, "1", [np.int32([4, 5, 6]).tobytes(), bytes(4)])
    header = line({"features": [spec("z", "float", [2], 6020), spec("n", port=6020)]})
    assert requests == [header + Z.tobytes() + np.int64(n).tobytes() + b"\n" for n in (10, 11)]
    assert output == "4 5 6 0 "


def test_json(tmp_path):
    answers = [json.dumps({"out": value}).encode() for value in ([4, 5, 6], 7)]
    requests, output = converse(tmp_path, "2", answers)
    assert requests[1] == b'{"n":[11],"z":[1.5,0.10000000149011612]}'
    assert output == "4 5 6 7 "


@pytest.mark.parametrize(
    ("protocol", "answer", "words"),
    [
        ("1", b"abc", "3 bytes is not made of int32"),
        ("2", b'{"result":1}', 'no "out"'),
        ("2", b'{"out":1}', "closed the channel"),
    ],
)
def test_bad_hosts(tmp_path, protocol, answer, words):
    assert words in converse(tmp_path, protocol, [answer])[1]
