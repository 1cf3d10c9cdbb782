"""Seeds for a registry's JSON."""

import json
from collections.abc import Iterator


def seeds() -> Iterator[bytes]:
    cache = {"dtype": "float16", "shape": [2, "n + 1", None], "layers": 3}
    empty = {"format": "tenstow-registry", "version": 1, "tensors": []}
    full = {
        "symbols": [{"name": "n", "min": 1, "max": 9}, {"name": "a b"}],
        "tensors": [
            {"name": "k%d", **cache},
            {"name": "o%d", "io": "output", **cache},
            {"name": "x", "dtype": "int4", "shape": None, "port": 2.0},
            {"name": "y", "dtype": "double", "shape": ["a b"], "io": "internal"},
        ],
        "state": [{"output": "o%d", "input": "k%d"}],
    }
    yield json.dumps(empty).encode("utf-8-sig")
    yield json.dumps(empty | full, separators=(",", ":")).encode()
