"""Progress of a long preparation, for a person at a terminal."""

import sys
import time

PATIENCE_SECONDS = 1.0
INTERVAL_SECONDS = 0.1


class ProgressLine:
    """One line of standard error, if that is a terminal and the work has taken a while."""

    def __init__(self) -> None:
        self.next_time = time.monotonic() + PATIENCE_SECONDS
        self.shown = False

    def show(self, stage: str, fraction: float) -> None:
        if time.monotonic() < self.next_time:
            return
        self.next_time = time.monotonic() + INTERVAL_SECONDS
        self.shown |= self.write(f"tenstow is preparing the model, once: {stage}, {fraction:.0%}")

    def clear(self) -> None:
        if self.shown:
            self.write("")

    @staticmethod
    def write(text: str) -> bool:
        try:
            if not sys.stderr.isatty():
                return False
            print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)
        except (AttributeError, OSError, ValueError):  # There is none, or it is closed.
            return False
        return True
