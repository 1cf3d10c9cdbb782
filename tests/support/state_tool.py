"""Talks to tests/runner/tool_state.c."""

import json
import subprocess

import numpy as np
import onnx

from support.paths import BUILD


class Refused(Exception):
    def __init__(self, reply):
        super().__init__(reply["error"])
        self.reply = reply


class StateTool:
    def __init__(self, folder, model, *pairs, mode="run"):
        self.path = str(folder / "exchange.npy")
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, folder / "model.onnx")
            model = folder / "model.onnx"
        command = [BUILD / "tests" / "tool_state", mode, model, *pairs]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def __enter__(self):
        try:
            self.receive()
        except Refused:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.communicate()
        assert self.process.returncode == 0

    def receive(self):
        reply = json.loads(self.process.stdout.readline())
        if reply["error"]:
            raise Refused(reply)
        return reply

    def __call__(self, command, name=None, array=None, **fields):
        if array is not None:
            np.save(self.path, array)
        request = {"command": command, "name": name, "path": self.path, **fields}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return self.receive()

    def get(self, name):
        self("get", name)
        return np.load(self.path)

    def run(self, feeds):
        for name, array in feeds.items():
            self("set", name, array)
        return self("run")

    def scheme(self, name):
        return self("describe", name)["scheme"]
