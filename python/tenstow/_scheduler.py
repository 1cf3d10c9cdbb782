"""Many sequences on one generator, a step at a time."""

import threading
from collections.abc import Mapping
from typing import Unpack

from tenstow import _core
from tenstow._request import Choices, Request, make_request
from tenstow._types import Array, GenerateStats, Size


class Sequence:
    """One of a scheduler's sequences. It holds its cache until it is closed or let go of."""

    tokens: list[int]
    """The ids made since its last prompt."""
    finish: str | None
    """None while it goes on, and then "stop", "length", "context", "cancelled" or "failed"."""
    error: BaseException | None
    """Why it failed."""

    def __init__(self, scheduler: "Scheduler", handle: _core.SequenceHandle) -> None:
        self._scheduler, self._handle = scheduler, handle
        self._begin()

    def _begin(self) -> None:
        self.tokens, self.finish, self.error = [], None, None
        self._scheduler._unfinished[self._handle] = self

    def fork(
        self,
        prompt: Array,
        max_new_tokens: int,
        *,
        seed: int | None = None,
        **choices: Unpack[Choices],
    ) -> "Sequence":
        """A new sequence with this one's ids so far and then `prompt`, which may be empty."""
        request = make_request(prompt, max_new_tokens, None, seed, choices)
        return self._scheduler._add(request, self._handle)

    def resume(
        self,
        prompt: Array,
        max_new_tokens: int,
        *,
        seed: int | None = None,
        **choices: Unpack[Choices],
    ) -> None:
        """Once it has finished, goes on from all of its ids and then `prompt`, as a chat does."""
        with self._scheduler._lock:
            self._handle.resume(make_request(prompt, max_new_tokens, None, seed, choices))
            self._begin()

    def close(self) -> None:
        """Ends it if it is still going, and gives its cache back. The tokens stay."""
        with self._scheduler._lock:
            self._handle.close()
            self._scheduler._unfinished.pop(self._handle, None)
            self.finish = self.finish or "cancelled"


class Scheduler:
    """Sequences that join and leave between steps. Any thread may call; they take turns.

    `budget` bounds the arena and every cache. At most `max_running` sequences run at once.
    """

    def __init__(
        self,
        generator: _core.Generator,
        *,
        budget: Size | None = None,
        max_running: int | None = None,
    ) -> None:
        self._handle = _core.SchedulerHandle(generator, budget, max_running)
        self._unfinished: dict[_core.SequenceHandle, Sequence] = {}
        self._lock = threading.RLock()

    def _add(self, request: Request, source: _core.SequenceHandle | None) -> Sequence:
        with self._lock:
            return Sequence(self, self._handle.add(request, source))

    def add(
        self,
        prompt: Array,
        max_new_tokens: int,
        *,
        inputs: Mapping[str, Array] | None = None,
        seed: int | None = None,
        **choices: Unpack[Choices],
    ) -> Sequence:
        """Queues a sequence. With no new tokens, its prompt is only fed, to be forked."""
        return self._add(make_request(prompt, max_new_tokens, inputs, seed, choices), None)

    def step(self) -> list[tuple[Sequence, int | None]]:
        """Gives each running sequence one more token, or one more chunk of its prompt.

        Returns each sequence that got a token, with that token, and with None each that finished
        without one. A sequence that fails has its `error` set, and nothing is raised.
        """
        with self._lock:
            events = self._handle.step(self._unfinished)
        for sequence, _ in events:
            if sequence.error and not isinstance(sequence.error, Exception):
                raise sequence.error  # Ctrl-C, which happened to come during its `pick`.
        return events

    @property
    def unfinished(self) -> int:
        """How many sequences are waiting or running. Step until there are none."""
        return len(self._unfinished)

    @property
    def state_bytes(self) -> int:
        """The pages that the caches hold now, with each shared one counted once."""
        return self._handle.measure()[0]

    @property
    def stats(self) -> GenerateStats:
        """Of every step so far."""
        return self._handle.measure()[1]
