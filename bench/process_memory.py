"""The memory of another process and its descendants, read from /proc."""

import re
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

SAMPLE_SECONDS = 0.0002
SAMPLES_PER_FAMILY_SCAN = 8
FIELDS = re.compile(rb"\n(VmHWM|VmRSS|RssAnon|RssShmem|Pss):\s+(\d+) kB")


class Usage(NamedTuple):
    private_bytes: int
    resident_bytes: int


def read_bytes(pid: int, file: str = "status") -> dict[bytes, int]:
    """Empty for a process that has ended."""
    with suppress(FileNotFoundError, ProcessLookupError), open(f"/proc/{pid}/{file}", "rb", 0) as f:
        return {key: int(kib) * 1024 for key, kib in FIELDS.findall(f.read(8192))}
    return {}


def family(pid: int) -> list[int]:
    children: list[str] = []
    with suppress(FileNotFoundError, ProcessLookupError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):
                children += (task / "children").read_text().split()
    return [pid, *(member for child in children for member in family(int(child)))]


def usage(pids: list[int]) -> Usage:
    """Pages that a forked child still shares with its parent count twice."""
    statuses = list(filter(None, map(read_bytes, pids)))
    return Usage(
        sum(status[b"RssAnon"] + status[b"RssShmem"] for status in statuses),
        sum(status[b"VmRSS"] for status in statuses),
    )


def proportional_bytes(pid: int) -> int:
    """PSS: each page counts as its size over the number of processes that map it."""
    return sum(read_bytes(member, "smaps_rollup").get(b"Pss", 0) for member in family(pid))


class PeakWatch:
    """Finds a process's peaks from now on, above what it holds now.

    The kernel keeps a high-water mark for resident memory only, so a thread samples the rest during
    each `with` block. That slows the process: time nothing meanwhile.
    """

    def __init__(self, pid: int) -> None:
        if not Path(f"/proc/{pid}/task/{pid}/children").exists():
            raise OSError("this kernel does not list a process's children (CONFIG_PROC_CHILDREN)")
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # Resets VmHWM.
        self.pid = pid
        self.baseline = self.highest = usage(family(pid))

    def __enter__(self) -> Self:
        self.stopped = False
        self.thread = threading.Thread(target=self.sample_until_stopped)
        self.thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stopped = True
        self.thread.join()

    def record(self, sample: Usage) -> None:
        self.highest = Usage(*map(max, self.highest, sample))

    def sample_until_stopped(self) -> None:
        while not self.stopped:
            pids = family(self.pid)
            for _ in range(SAMPLES_PER_FAMILY_SCAN):
                self.record(usage(pids))
                time.sleep(SAMPLE_SECONDS)

    def peak(self) -> Usage:
        """Takes one more sample, so call it while the process lives."""
        self.record(usage(family(self.pid)))
        self.record(Usage(0, read_bytes(self.pid).get(b"VmHWM", 0)))
        return Usage(*(high - base for high, base in zip(self.highest, self.baseline, strict=True)))
