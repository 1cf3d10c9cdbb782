"""bench/ort.c in Python: the same arguments and lines, less the interpreter's own memory."""

import ctypes
import json
import re
import sys
import time
import zlib
from pathlib import Path
from typing import Any

import numpy as np


def status_bytes(key: str) -> int:
    return int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def open_session(engine: str, model: str, threads: int, split: str | None) -> Any:
    if engine == "tenstow":
        import tenstow

        return tenstow.Runner(model, threads=threads, split=split)
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_mem_pattern = threads, engine == "default"
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def main(engine: str, model: str, threads: str, *options: str) -> None:
    interpreter = status_bytes("VmRSS")
    session = open_session(
        engine, model, int(threads), "batch" if "split=batch" in options else None
    )
    if "trim" in options:
        ctypes.CDLL(None).malloc_trim(0)
    result: dict[str, float] = {"load_peak": status_bytes("VmHWM") - interpreter}
    feed = {}
    for line in sys.stdin:
        count, *pairs = line.split()
        feed.update({name: np.load(path) for name, path in (pair.split("=") for pair in pairs)})
        if "loaded" not in result:
            Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
            result["loaded"], files = status_bytes("VmRSS") - interpreter, status_bytes("RssFile")
        start = time.perf_counter()
        for _ in range(int(count)):
            outputs = session.run(None, feed)
        result["seconds"] = (time.perf_counter() - start) / int(count)
        result["hash"] = sum(map(zlib.crc32, outputs))
        del outputs
        result["peak"] = status_bytes("VmHWM") - interpreter
        result["paged_in"] = status_bytes("RssFile") - files
        stats = getattr(session, "stats", None)
        result["arena"] = stats.arena_bytes if stats else 0
        result["unplanned"] = stats.unplanned_allocations if stats else 0
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
