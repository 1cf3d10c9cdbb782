"""Runs a BERT-like encoder through tenstow, and prints its memory beside plain ONNX Runtime's.

Usage: demo.py [BATCH TOKENS]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path += [str(ROOT / "tests"), str(ROOT / "bench")]

from contender import MIB, Contender  # noqa: E402
from support.encoder import encoder_inputs, save_encoder  # noqa: E402
from support.paths import BUILD  # noqa: E402

BATCH, TOKENS = map(int, sys.argv[1:] or ["16", "256"])
WORDS = 8000
CONTENDERS = {
    "ONNX Runtime, defaults": ["default"],
    "ONNX Runtime, memory pattern off": ["tuned"],
    "tenstow": ["tenstow"],
    "tenstow --split batch": ["tenstow", "split=batch"],
}


def show_command(model: Path) -> None:
    dims = ["--dim", f"batch={BATCH}", "--dim", f"tokens={TOKENS}"]
    arguments = ["run", model.name, *dims, "--repeat", "2"]
    print("$ tenstow", *arguments, flush=True)
    subprocess.run([BUILD / "bin" / "tenstow", *arguments], cwd=model.parent, check=True)


def compare(model: Path) -> bool:
    print(f"\n{'Each in a process of its own':34}{'peak memory':>14}{'second run':>12}  output")
    hashes = []
    for label, (engine, *options) in CONTENDERS.items():
        contender = Contender(engine, model, 0, *options)
        contender.run(encoder_inputs(BATCH, TOKENS, WORDS))
        last = contender.run()
        contender.close()
        hashes.append(last.hash)
        verdict = "the same bits" if last.hash == hashes[0] else "DIFFERENT"
        peak = max(last.peak, last.load_peak) / MIB
        print(f"{label:34}{peak:10.0f} MiB{last.seconds:10.2f} s  {verdict}", flush=True)
    return len(set(hashes)) == 1


def main() -> int:
    print(f"An encoder of 4 layers, 384 wide, with seeded weights, on {BATCH} x {TOKENS} tokens.\n")
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "encoder.onnx"
        save_encoder(model, layers=4, width=384, heads=12, words=WORDS, pooled=False)
        show_command(model)
        return 0 if compare(model) else 1


if __name__ == "__main__":
    sys.exit(main())
