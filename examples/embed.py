"""Sentence embeddings under a memory budget: prints each line's nearest other line.

Usage: embed.py [FOLDER] < lines.txt, where the folder holds model.onnx and tokenizer.json.
Without one, all-MiniLM-L6-v2 is downloaded. Needs tokenizers 1 and huggingface_hub.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import CompiledTokenizer, Padding, Tokenizer

import tenstow

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
BATCH = 32


def embed(
    runner: tenstow.Runner, tokenizer: CompiledTokenizer, lines: list[str]
) -> NDArray[np.float32]:
    """The runner slices the batch as finely as its budget demands."""
    encodings = tokenizer.encode_batch(lines, padding=Padding())
    ids = np.array([encoding.ids for encoding in encodings])
    mask = np.array([encoding.attention_mask for encoding in encodings])
    known = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    hidden = runner.run(None, {end.name: known[end.name] for end in runner.get_inputs()})[0]
    summed = np.einsum("btw,bt->bw", hidden, mask.astype(np.float32))
    return summed / np.linalg.norm(summed, axis=1, keepdims=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--budget", default="16MiB", help="for the arena and a batch's output")
    arguments = parser.parse_args()
    lines = [line.strip() for line in sys.stdin if line.strip()]
    if len(lines) < 2:
        sys.exit("embed.py: give it two lines or more")
    if arguments.folder:
        model, words = (str(arguments.folder / name) for name in ("model.onnx", "tokenizer.json"))
    else:
        from huggingface_hub import hf_hub_download

        model, words = (
            hf_hub_download(REPOSITORY, n) for n in ("onnx/model.onnx", "tokenizer.json")
        )

    tokenizer = Tokenizer.from_file(words).compile()
    try:
        runner = tenstow.Runner(model, split="batch", budget=arguments.budget)
        batches = (lines[first : first + BATCH] for first in range(0, len(lines), BATCH))
        vectors = np.concatenate([embed(runner, tokenizer, batch) for batch in batches])
    except tenstow.Error as error:
        sys.exit(f"embed.py: {error}")

    for index, line in enumerate(lines):
        similarity = vectors @ vectors[index]
        similarity[index] = -np.inf
        print(f"{similarity.max():.3f}\t{line}\t{lines[similarity.argmax()]}")
    print(f"{runner.stats.slice_rows} lines a slice within {arguments.budget}", file=sys.stderr)


if __name__ == "__main__":
    main()
