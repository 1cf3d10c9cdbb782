"""Makes a BERT-like encoder, and compares plain ONNX Runtime with tenstow on it.

Usage: demo.py [BATCH TOKENS]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from support.encoder import save_encoder
from support.paths import BUILD


def main(batch: str = "16", tokens: str = "256") -> int:
    print(f"An encoder of 4 layers, 384 wide, with seeded weights, on {batch} x {tokens} tokens.\n")
    arguments = ["compare", "encoder.onnx", "--dim", f"batch={batch}", "--dim", f"tokens={tokens}"]
    print("$ tenstow", *arguments, flush=True)
    # In the build folder, since a cache under /tmp may be in memory.
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        model = Path(folder, "encoder.onnx")
        save_encoder(model, layers=4, width=384, heads=12, words=8000, pooled=False)
        variables = os.environ | {"TENSTOW_CACHE": os.path.join(folder, "cache")}
        return subprocess.call([BUILD / "bin" / "tenstow", *arguments], cwd=folder, env=variables)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
