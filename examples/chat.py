"""Chat with a small language model: a line in, its answer out.

Usage: chat.py FOLDER, where the folder holds a model that speaks ChatML, and its tokenizer.json.
docs/generation.md shows how to get SmolLM2-135M-Instruct. Needs tokenizers 1.
"""

import argparse
import sys
from pathlib import Path

from tokenizers import Tokenizer

import tenstow

SYSTEM = "You are a helpful assistant."


class Chat:
    """The cache lasts from turn to turn, so each token is fed only once."""

    def __init__(self, folder: Path) -> None:
        self.generator = tenstow.Generator(folder)
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        self.start, self.end = self.tokenizer.encode(
            "<|im_start|><|im_end|>", add_special_tokens=False
        ).ids
        self.unfed = [self.start, *self.encode(f"system\n{SYSTEM}"), self.end]

    def encode(self, text: str) -> list[int]:
        """A marker in what the user types stays text."""
        return self.tokenizer.encode(text, add_special_tokens=False, encode_special_tokens=True).ids

    def answer(self, question: str, max_new_tokens: int) -> None:
        turn = [*self.encode("\n"), self.start]
        prompt = [*self.unfed, *turn, *self.encode(f"user\n{question}"), self.end]
        prompt += [*turn, *self.encode("assistant\n")]
        stream = self.tokenizer.decode_stream(skip_special_tokens=True)
        tokens = self.generator.generate(
            prompt,
            max_new_tokens,
            stop=[self.end],
            on_token=lambda token: print(stream.step(token) or "", end="", flush=True),
            resume=True,
        )
        print(flush=True)
        self.unfed = [self.end] if tokens[-1] == self.end else [tokens[-1], self.end]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--max-new-tokens", type=int, default=256)
    arguments = parser.parse_args()
    chat = Chat(arguments.folder)
    try:
        while True:
            chat.answer(input("> " if sys.stdin.isatty() else ""), arguments.max_new_tokens)
    except (EOFError, KeyboardInterrupt):
        pass
    except tenstow.ArgumentError as cause:  # The conversation has outgrown the model's context.
        sys.exit(str(cause))


if __name__ == "__main__":
    main()
