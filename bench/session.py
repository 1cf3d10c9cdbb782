"""One contender's process: a model on ONNX Runtime or on tenstow, driven by python_contender.py.

    session.py defaults|expert|tenstow [NAME=INPUT.npy]...

Each line on stdin is JSON, the name of a method of Session and its arguments, and is answered with
a line. The first answer comes unasked, once the imports are done and the inputs are in memory.
"""

import ctypes
import hashlib
import importlib
import json
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

Reply = dict[str, Any]


def digest(arrays: Iterable[Any]) -> str:
    """Copies nothing, so it adds nothing to the peak."""
    total = hashlib.sha256()
    for array in arrays:
        total.update(f"{array.dtype}{array.shape}".encode())
        total.update(np.ascontiguousarray(array).data)
    return total.hexdigest()


def trim_heap() -> None:
    ctypes.CDLL(None).malloc_trim(0)


class FeedbackLoop:
    """Generator's greedy decoding as ONNX Runtime's users write it: presents become pasts."""

    def __init__(self, session: Any) -> None:
        self.session, self.length = session, 0
        self.pasts: dict[str, Any] = {}

    def generate(
        self, prompt: Any, count: int, on_token: Callable[[int], object], resume: bool
    ) -> list[int]:
        inputs = {item.name: item.shape for item in self.session.get_inputs()}
        if not resume:
            self.length = 0
            self.pasts = {
                name: np.zeros((1, shape[1], 0, shape[3]), np.float32)
                for name, shape in inputs.items()
                if name.startswith("past")
            }
        outputs = ["logits", *(name.replace("past_key_values", "present") for name in self.pasts)]
        tokens: list[int] = []
        while len(tokens) < count:
            ids = np.array([tokens[-1:] or prompt], np.int64)
            start, self.length = self.length, self.length + ids.size
            feed = {"input_ids": ids, "attention_mask": np.ones((1, self.length), np.int64)}
            if "position_ids" in inputs:
                feed["position_ids"] = np.arange(start, self.length)[None]
            logits, *presents = self.session.run(outputs, feed | self.pasts)
            self.pasts = dict(zip(self.pasts, presents, strict=True))
            tokens.append(int(logits[0, -1].argmax()))
            del logits
            on_token(tokens[-1])
        return tokens


class Session:
    def __init__(self, engine: str, *inputs: str) -> None:
        self.engine = engine
        # As in a program that changes one line. The import sets up ONNX Runtime's environment.
        importlib.import_module("onnxruntime")
        self.module = importlib.import_module("tenstow" if engine == "tenstow" else "onnxruntime")
        self.feed = {name: np.load(path) for name, path in (i.split("=", 1) for i in inputs)}
        self.tokens: list[int] = []

    def open_plain(self, path: str, threads: int) -> Any:
        options = self.module.SessionOptions()
        options.log_severity_level = 3  # DINOv2's declared shape draws a warning on every run.
        options.intra_op_num_threads = threads
        if self.engine == "expert":
            options.graph_optimization_level = self.module.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.enable_mem_pattern = False
        session = self.module.InferenceSession(path, options, ["CPUExecutionProvider"])
        if self.engine == "expert":
            trim_heap()
        return session

    def save_optimized(self, path: str, copy: str) -> Reply:
        """Writes the copy that the expert loads, with its packed weights as external data."""
        options = self.module.SessionOptions()
        options.log_severity_level = 3  # It warns that the copy suits only this processor.
        options.optimized_model_filepath = copy
        for key, value in {
            "session.optimized_model_external_initializers_file_name": "weights.bin",
            "session.save_external_prepacked_constant_initializers": "1",
        }.items():
            options.add_session_config_entry(key, value)
        self.module.InferenceSession(path, options, ["CPUExecutionProvider"])
        return {}

    def load(self, path: str, threads: int, decoder: bool, options: dict[str, Any]) -> Reply:
        start = time.perf_counter()
        if self.engine == "tenstow":
            kind = self.module.Generator if decoder else self.module.Runner
            self.model = kind(path, threads=threads, **options)
        else:
            session = self.open_plain(path, threads)
            self.model = FeedbackLoop(session) if decoder else session
        return {"seconds": time.perf_counter() - start}

    def request(self, feed: dict[str, Any]) -> Reply:
        start = time.perf_counter()
        outputs = self.model.run(None, feed)
        return {"seconds": time.perf_counter() - start, "result": digest(outputs)}

    def run(self) -> Reply:
        return self.request(self.feed)

    def run_shaped(self, shapes: dict[str, list[int]]) -> Reply:
        """Runs on the inputs' elements, repeated or cut short to fill these shapes."""
        return self.request({name: np.resize(self.feed[name], shapes[name]) for name in shapes})

    def arena(self) -> Reply:
        return {"arena_bytes": self.model.stats.arena_bytes if self.engine == "tenstow" else None}

    def generate(self, count: int, resume: bool) -> Reply:
        """The result is every id since the prompt, and "seconds" is for one id after the first."""
        prompt = self.tokens[-1:] if resume else self.feed["input_ids"]
        times = [time.perf_counter()]
        new = self.model.generate(
            prompt, count, on_token=lambda _: times.append(time.perf_counter()), resume=resume
        )
        self.tokens = self.tokens + new if resume else new
        first, *later = np.diff(times)
        return {"seconds": np.mean(later), "first_token_seconds": first, "result": self.tokens}

    def first_row(self, length: int) -> dict[str, Any]:
        return {name: array[:1, :length].copy() for name, array in self.feed.items()}

    def run_beside(self, length: int, pause_seconds: float) -> Reply:
        """Sends short requests for as long as another thread runs the whole input."""
        feed, replies = self.first_row(length), list[Reply]()
        self.request(feed)
        with ThreadPoolExecutor(1) as pool:
            whole = pool.submit(self.run)
            time.sleep(pause_seconds)
            while not whole.done():
                replies.append(self.request(feed))
                time.sleep(pause_seconds)
        return {
            "seconds": [reply["seconds"] for reply in replies],
            "result": [whole.result()["result"], *sorted({reply["result"] for reply in replies})],
        }

    def run_together(self, length: int, callers: int, count: int) -> Reply:
        """Shares `count` short requests among threads. "seconds" is the wall time over `count`."""
        feed = self.first_row(length)
        start = time.perf_counter()
        with ThreadPoolExecutor(callers) as pool:
            outputs = list(pool.map(lambda _: self.model.run(None, feed), range(count)))
        seconds = (time.perf_counter() - start) / count
        return {"seconds": seconds, "result": sorted(set(map(digest, outputs)))}


def main() -> None:
    session = Session(*sys.argv[1:])
    trim_heap()  # So that no model can hide in the baseline's free pages.
    print("{}", flush=True)
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(session, method)(*arguments)), flush=True)


if __name__ == "__main__":
    main()
