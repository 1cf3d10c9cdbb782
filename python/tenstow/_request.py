"""What one sequence is asked for, checked and in the forms that the library takes."""

import operator
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from tenstow._convert import as_array, integers
from tenstow._errors import ArgumentError
from tenstow._types import Array

Pick = Callable[[NDArray[Any]], int]


class Choices(TypedDict, total=False):
    """The options that every way of generating takes."""

    stop: Iterable[int]  # Each ends a sequence, as its last token. So do the folder's,
    ignore_eos: bool  # unless this is set.
    temperature: float | None  # Any of these three has tokens sampled. A temperature of 0 does not.
    top_k: int | None
    top_p: float | None
    pick: Pick | None  # Chooses from one position's logits, in place of those.
    chunk: int | None  # The most tokens of a prompt in one run.


class Request(NamedTuple):
    prompt: NDArray[np.int64]
    max_new_tokens: int
    inputs: Mapping[str, Array]
    seed: int
    on_token: Callable[[int], object] | None
    stop: NDArray[np.int64]
    ignore_eos: bool
    temperature: float
    top_k: int | None
    top_p: float
    pick: Pick | None
    chunk: int | None


def make_request(
    prompt: Array,
    max_new_tokens: int,
    inputs: Mapping[str, Array] | None,
    seed: int | None,
    choices: Choices,
    on_token: Callable[[int], object] | None = None,
) -> Request:
    for name in choices.keys() - Choices.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {name!r}")
    ids, given = as_array(prompt), dict(inputs or {})
    if ids.dtype.kind == "f" and ids.ndim in (2, 3) and ids.size and ids.shape[-2] > 1:
        given["input_features"], ids = ids.reshape(-1, *ids.shape[-2:]), np.zeros(0, np.int64)
    seed = int.from_bytes(os.urandom(8), "little") if seed is None else operator.index(seed)
    if not 0 <= seed < 1 << 64:
        raise ArgumentError(f"seed must be from 0 to 2**64 - 1, not {seed}")
    temperature, top_k, top_p = (
        choices.get("temperature"),
        choices.get("top_k"),
        choices.get("top_p"),
    )
    if top_p == 0:
        raise ArgumentError("top_p must be above 0 and at most 1, not 0")
    if temperature == 0:
        top_k = top_p = None
    return Request(
        integers("prompt", ids[0] if ids.ndim == 2 and len(ids) == 1 else ids),
        operator.index(max_new_tokens),
        given,
        seed,
        on_token,
        integers("stop", list(choices.get("stop", ()))),
        choices.get("ignore_eos", False),
        temperature or 0,
        top_k,
        top_p or 0,
        choices.get("pick"),
        choices.get("chunk"),
    )
