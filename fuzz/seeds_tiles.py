"""Random graphs that can be tiled. Their weights are external, so that mutations hit the nodes."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx

from support import random_graphs


def seeds() -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(16):
            family = random_graphs.convolutions if seed % 4 < 2 else random_graphs.transformer
            path, _ = family(Path(folder) / f"{seed}.onnx", seed)
            onnx.save(
                onnx.load(path),
                path,
                save_as_external_data=True,
                location=f"{seed}.data",
                size_threshold=100,
            )
            yield path.read_bytes()
