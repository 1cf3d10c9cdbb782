"""Token ids in, token ids out."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from numpy.typing import NDArray

from tenstow import _core
from tenstow._convert import as_array, integers
from tenstow._types import Array, ModelOptions, Path, Size


class Generator(_core.Generator):
    """An ONNX decoder and its cache, for one sequence at a time. See Runner for the options."""

    def __init__(
        self,
        path: Path,
        *,
        threads: int | None = None,
        state: Mapping[str, str] | None = None,
        weight_budget: Size | None = None,
        copy_weights: bool = False,
    ) -> None:
        options = ModelOptions({}, threads, state, weight_budget, copy_weights, generates=True)
        self._open(os.fsdecode(path), options)

    def generate(
        self,
        prompt: Array,
        max_new_tokens: int,
        *,
        stop: Iterable[int] = (),
        on_token: Callable[[int], object] | None = None,
        pick: Callable[[NDArray[Any]], int] | None = None,
        inputs: Mapping[str, Array] | None = None,
        budget: Size | None = None,
        chunk: int | None = None,
        resume: bool = False,
    ) -> list[int]:
        """Returns the new ids, which end after one of `stop` or when `on_token` returns False.

        `pick` chooses from one position's logits; the default takes the greatest. `inputs` are
        those that do not follow from the ids, such as an encoder's output. `budget` bounds the
        arena and the cache, and `chunk` the prompt's tokens in one run. With `resume` the cache is
        kept: start the prompt with the last call's last id, which has not been fed yet.
        """
        ids = as_array(prompt)
        ids = integers("prompt", ids[0] if ids.ndim == 2 and len(ids) == 1 else ids)
        stops = integers("stop", list(stop))
        return self._generate(
            ids, max_new_tokens, stops, on_token, pick, inputs or {}, budget, chunk, resume
        )


def generate(
    path: Path,
    prompt: Array,
    max_new_tokens: int,
    *,
    threads: int | None = None,
    stop: Iterable[int] = (),
    budget: Size | None = None,
) -> list[int]:
    """Loads a decoder for one greedy generation. For anything more, keep a Generator."""
    generator = Generator(path, threads=threads)
    return generator.generate(prompt, max_new_tokens, stop=stop, budget=budget)
