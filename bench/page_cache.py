"""How much of a folder's files the system keeps in memory, and how to make it forget them."""

import ctypes
import mmap
import os
import subprocess
from pathlib import Path

import numpy as np

LIBC = ctypes.CDLL(None, use_errno=True)


def files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file() and path.stat().st_size]


def is_in_memory(folder: Path) -> bool:
    kind = subprocess.check_output(["stat", "--file-system", "--format=%T", folder], text=True)
    return kind.strip() in ("tmpfs", "ramfs")


def stored_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in files(folder))


def cached_bytes(folder: Path) -> int:
    pages = 0
    for path in files(folder):
        contents = np.memmap(path, mode="r")
        flags = np.zeros(-(-contents.size // mmap.PAGESIZE), np.uint8)
        if LIBC.mincore(contents.ctypes, ctypes.c_size_t(contents.size), flags.ctypes):
            raise OSError(ctypes.get_errno(), "mincore failed", str(path))
        pages += int(np.count_nonzero(flags & 1))
    return pages * mmap.PAGESIZE


def flush(folder: Path) -> None:
    for path in files(folder):
        with path.open("rb") as file:
            os.fdatasync(file)


def evict(folder: Path) -> None:
    """No process may have the files mapped: the system keeps such pages."""
    flush(folder)
    for path in files(folder):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if left := cached_bytes(folder):
        raise OSError(f"{left} bytes of {folder} stayed in the page cache")
