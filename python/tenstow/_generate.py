"""Token ids in, token ids out."""

import functools
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Unpack

from tenstow import _core
from tenstow._errors import ArgumentError
from tenstow._request import Choices, make_request
from tenstow._types import Array, ModelOptions, Path, Size


class ContextWarning(UserWarning):
    """A sequence was cut short by the model's context length."""


def for_each(name: str, given: Any, count: int) -> list[Any]:
    """One value for all prompts, or a value for each."""
    if not isinstance(given, Iterable) or isinstance(given, Mapping):
        return [given] * count
    values = list(given)
    if len(values) != count:
        raise ArgumentError(f"{name} has {len(values):,} values for {count:,} prompts")
    return values


class Generator(_core.Generator):
    """An ONNX decoder, by its file or its folder. See Runner for the options."""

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
        on_token: Callable[[int], object] | None = None,
        inputs: Mapping[str, Array] | None = None,
        seed: int | None = None,
        budget: Size | None = None,
        resume: bool = False,
        **choices: Unpack[Choices],
    ) -> list[int]:
        """Returns the new ids, which end after one of `stop` or when `on_token` returns False.

        The likeliest token is taken, unless `temperature`, `top_k` or `top_p` has it sampled, or
        `pick` chooses from one position's logits. `inputs` are those that do not follow from the
        ids. For Whisper, the prompt may be the features of the audio. `budget` bounds the arena and
        the cache, and `chunk` the prompt's tokens in one run. With `resume` the cache is kept:
        start the prompt with the last call's last id, which has not been fed yet.
        """
        request = make_request(prompt, max_new_tokens, inputs, seed, choices, on_token)
        tokens, finish = self._generate(request, budget, resume)
        self._warn([finish])
        return tokens

    def generate_many(
        self,
        prompts: Iterable[Array],
        max_new_tokens: int | Iterable[int],
        *,
        on_token: Callable[[int, int], object] | None = None,
        inputs: Mapping[str, Array] | Iterable[Mapping[str, Array]] | None = None,
        seed: int | Iterable[int] | None = None,
        budget: Size | None = None,
        max_running: int | None = None,
        **choices: Unpack[Choices],
    ) -> list[list[int]]:
        """Returns for each prompt the ids that `generate` would, sharing runs and beginnings.

        `max_new_tokens`, `inputs` and `seed` are one for all prompts, or one for each. `on_token`
        gets a prompt's index and its new id. If a prompt fails, the others are finished first, and
        the exception has all the `tokens`.
        """
        given = list(prompts)
        choices["stop"] = list(choices.get("stop", ()))
        columns = (
            for_each(name, value, len(given))
            for name, value in (
                ("max_new_tokens", max_new_tokens),
                ("inputs", inputs),
                ("seed", seed),
            )
        )
        requests = [
            make_request(
                prompt, count, own, own_seed, choices, on_token and functools.partial(on_token, i)
            )
            for i, (prompt, count, own, own_seed) in enumerate(zip(given, *columns, strict=True))
        ]
        tokens, finishes = self._generate_many(requests, budget, max_running)
        self._warn(finishes)
        return tokens

    def _warn(self, finishes: list[str]) -> None:
        if "context" in finishes:
            which = f"prompt {finishes.index('context')}" if len(finishes) > 1 else "generation"
            message = f"{which} stopped at the model's context length of {self.context_tokens:,}"
            warnings.warn(message, ContextWarning, stacklevel=3)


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
