"""A decision's round trip against Python hosts, and a 1 GB log against Python readers.

The observations are real: clang 19 compiles a generated program to make them. Name "hosts" or
"logs" to run only that part.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnxruntime

from support import mlgo
from support.paths import BUILD

TENSTOW, BENCH = BUILD / "bin" / "tenstow", BUILD / "bin" / "bench_advise"
ASKS, ROUNDS, LOG_BYTES = 5000, 5, 10**9

Tensors = dict[str, np.ndarray]
Reader = Callable[[BinaryIO], Tensors]


def plain_reader(features: list[Any]) -> Reader:
    """A read and an array for each feature, as the readers that come with LLVM have."""
    fields = [(f["name"], mlgo.spec_bytes(f), mlgo.TYPES[f["type"]], f["shape"]) for f in features]

    def read(file: BinaryIO) -> Tensors:
        row = {
            name: np.frombuffer(file.read(size), dtype).reshape(shape)
            for name, size, dtype, shape in fields
        }
        file.readline()
        return row

    return read


def tuned_reader(features: list[Any]) -> Reader:
    """One read for each record, into a buffer whose views are made once."""
    buffer = bytearray(sum(map(mlgo.spec_bytes, features)) + 1)
    row, offset = {}, 0
    for f in features:
        row[f["name"]] = np.ndarray(f["shape"], mlgo.TYPES[f["type"]], buffer, offset)
        offset += mlgo.spec_bytes(f)

    def read(file: Any) -> Tensors:
        file.readinto(buffer)
        return row

    return read


def python_host(policy: Path, base: Path, command: list[Any], tuned: bool) -> str:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(policy, options)
    ends = [f"{base}.in", f"{base}.out"]
    for end in ends:
        os.mkfifo(end)
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as compiler,
        open(ends[0], "wb", buffering=0) as answers,
        open(ends[1], "rb") as requests,
    ):
        header = json.loads(requests.readline())
        read = (tuned_reader if tuned else plain_reader)(header["features"])
        binding, answer = None, np.zeros(1, np.int64)
        while text := requests.readline():
            if not (text.startswith(b'{"obs') if tuned else "observation" in json.loads(text)):
                continue
            row = read(requests)
            if not tuned:
                answers.write(session.run(None, row)[0].tobytes())
                continue
            if binding is None:
                binding = session.io_binding()
                for name, view in row.items():
                    binding.bind_input(name, "cpu", 0, view.dtype, view.shape, view.ctypes.data)
                advice = header["advice"]["name"]
                binding.bind_output(advice, "cpu", 0, np.int64, (1,), answer.ctypes.data)
            session.run_with_iobinding(binding)
            answers.write(answer.data)
        output = compiler.communicate()[0]
    for end in ends:
        os.remove(end)
    return str(output)


def capture(folder: Path, channel: str) -> tuple[Any, bytes, bytes]:
    """Clang's header, as a value and as a line, and its records."""
    (folder / "a.c").write_text(mlgo.program(functions=8)[0])
    command = ["clang-19", "-O2", "-c", folder / "a.c", "-o", folder / "a.o"]
    command += mlgo.clang_flags(channel, folder / channel)
    sent = mlgo.host(folder / channel, command, lambda row: np.argmax(row.get("mask", [0, 1])))
    first, _, records = sent.partition(b"\n")
    return json.loads(first), first + b"\n", records


def write_log(path: Path, first: bytes, records: bytes, size: int) -> None:
    with open(path, "wb") as file:
        file.write(first)
        while file.tell() < size:
            file.write(records)


def compare_hosts(folder: Path, channel: str, header: Any, log: Path) -> None:
    policy = mlgo.network_policy(folder / "policy.onnx", header)
    base = folder / "base"
    ours = [TENSTOW, "advise", policy, "--", BENCH, "ask", log, "{channel}", str(ASKS)]
    asker = [BENCH, "ask", log, base, str(ASKS)]
    hosts: list[Callable[[], str]] = [
        lambda: subprocess.check_output(ours, text=True),
        lambda: python_host(policy, base, asker, tuned=False),
        lambda: python_host(policy, base, asker, tuned=True),
    ]
    rounds = [[host().split() for host in hosts] for _ in range(ROUNDS)]
    assert len({answers for results in rounds for _, answers in results}) == 1
    us, plain, tuned = (statistics.median(float(r[i][0]) for r in rounds) * 1e6 for i in range(3))
    print(
        f"{channel:9} round trip  tenstow {us:6.1f} us   Python {plain:6.1f} us ({plain / us:.1f}x)"
        f"   tuned Python {tuned:6.1f} us ({tuned / us:.1f}x)"
    )


def python_scan(log: Path, make_reader: Callable[[list[Any]], Reader]) -> str:
    count = total = 0
    with open(log, "rb") as file:
        features = json.loads(file.readline())["features"]
        read, first = make_reader(features), features[0]["name"]
        while text := file.readline():
            if "observation" in json.loads(text):
                total += read(file)[first].item(0)
                count += 1
    return f"{count} {total}\n"


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def compare_readers(folder: Path, channel: str, first: bytes, records: bytes) -> None:
    log, part = folder / "big.log", folder / "part.log"
    write_log(log, first, records, LOG_BYTES)
    # Python needs minutes for the inliner's three million records, so it reads a tenth of them.
    write_log(part, first, records, LOG_BYTES // (10 if channel == "inliner" else 1))
    scale = log.stat().st_size / part.stat().st_size

    def scan(path: Path) -> str:
        return subprocess.check_output([BENCH, "read", path], text=True)

    us = statistics.median(timed(lambda: scan(log))[0] for _ in range(3))
    plain, found = timed(lambda: python_scan(part, plain_reader))
    tuned, also = timed(lambda: python_scan(part, tuned_reader))
    assert found == also == scan(part)
    plain, tuned = plain * scale, tuned * scale
    print(
        f"{channel:9} 1 GB log    tenstow {us:6.2f} s    Python {plain:6.1f} s  ({plain / us:.0f}x)"
        f"    tuned Python {tuned:6.1f} s  ({tuned / us:.0f}x)"
        + ("   (Python: 0.1 GB, scaled)" if scale > 1 else "")
    )
    write_log(part, first, records, LOG_BYTES // 100)
    for label, more in (("inspect", []), ("--export", ["--export", folder / "out"])):
        small = mlgo.peak_bytes([TENSTOW, "inspect", part, *more])
        seconds, peak = timed(partial(mlgo.peak_bytes, [TENSTOW, "inspect", log, *more]))
        print(
            f"{channel:9} {label:11} {seconds:.2f} s, peak at most {peak / 2**20:.1f} MiB"
            f" ({small / 2**20:.1f} MiB for a 10 MB log)"
        )
    shutil.rmtree(folder / "out")


def main() -> None:
    if not shutil.which("clang-19"):
        print("advise: skipped, since clang-19 is not installed")
        return
    parts = sys.argv[1:] or ["hosts", "logs"]
    for channel in ("inliner", "regalloc"):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            header, first, records = capture(folder, channel)
            if "hosts" in parts:
                row_bytes = sum(map(mlgo.spec_bytes, header["features"]))
                write_log(folder / "asks.log", first, records, 2 * ASKS * row_bytes)
                compare_hosts(folder, channel, header, folder / "asks.log")
            if "logs" in parts:
                compare_readers(folder, channel, first, records)


if __name__ == "__main__":
    main()
