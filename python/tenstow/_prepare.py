"""Filling the cache ahead of time."""

from typing import Any

from tenstow import _core
from tenstow._session_options import settings_of
from tenstow._types import ModelOptions, Path


def prepare(path: Path, sess_options: Any = None, *, generate: bool = False) -> list[str]:
    """Optimises a model and packs its weights into the cache, which its first use would do.

    Give the `sess_options` that it will be opened with. A decoder is prepared for a Runner and for
    a Generator, or with `generate` for a Generator alone. Returns the paths of the entries: none
    for a model with less than 1 MiB of weights.
    """
    return _core.prepare(path, ModelOptions(settings_of(sess_options, path), generates=generate))
