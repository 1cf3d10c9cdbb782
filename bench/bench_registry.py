"""Binding against binding by name, and how reading a registry scales."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from support.paths import BUILD


def inspect_seconds(folder: Path, count: int) -> float:
    tensors = [
        {"name": f"block.{i}.x", "dtype": "float16", "shape": ["batch", f"(n + {i})//8", 64]}
        for i in range(count)
    ]
    path = folder / "registry.json"
    path.write_text(json.dumps({"format": "tenstow-registry", "version": 1, "tensors": tensors}))
    times = []
    for _ in range(3):
        start = time.perf_counter()
        command = [str(BUILD / "bin/tenstow"), "inspect", str(path)]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    subprocess.run([BUILD / "bin/bench_binding"], check=True)
    print("\n`tenstow inspect` on a registry whose tensors each have their own expression")
    with tempfile.TemporaryDirectory() as folder:
        for count in (10, 10_000, 100_000):
            print(f"{count:>9,} tensors {inspect_seconds(Path(folder), count) * 1e3:8.1f} ms")


if __name__ == "__main__":
    main()
