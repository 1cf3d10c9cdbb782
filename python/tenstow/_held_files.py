"""A model's files as they were when it was opened, for plain ONNX Runtime to load much later.

An open descriptor outlasts renaming and deletion. Only a copy outlasts overwriting in place, so a
small file is copied to one without a name. Descriptors are few, and past a limit none is held.
"""

import contextlib
import os
import weakref
from collections.abc import Iterator, Sequence

from tenstow._errors import UnsupportedError

MOST_COPIED_BYTES = 16 << 20
MOST_DESCRIPTORS = 64
descriptors: set[int] = set()


def signature_of(file: str | int) -> object:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def copy(source: int, target: int) -> None:
    done = 0
    while sent := os.sendfile(target, source, done, 1 << 30):
        done += sent


def release(descriptor: int) -> None:
    descriptors.discard(descriptor)
    os.close(descriptor)


class HeldFile:
    def __init__(self, path: str, may_copy: bool) -> None:
        self.path, self.signature = path, signature_of(path)
        self.held: tuple[int, object] | None = None  # A descriptor, and its signature.
        if len(descriptors) >= MOST_DESCRIPTORS:
            return
        descriptor = os.open(path, os.O_RDONLY)
        if may_copy and os.fstat(descriptor).st_size <= MOST_COPIED_BYTES:
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                # On a disk, it costs no private memory.
                nameless = os.open("/var/tmp", os.O_TMPFILE | os.O_RDWR, 0o600)
                stack.callback(os.close, nameless)
                copy(descriptor, nameless)
                os.dup2(nameless, descriptor, inheritable=False)
        descriptors.add(descriptor)
        weakref.finalize(self, release, descriptor)
        self.held = descriptor, signature_of(descriptor)

    def restore(self, path: str) -> None:
        if not self.held or signature_of(self.held[0]) != self.held[1]:
            raise UnsupportedError(f"plain ONNX Runtime cannot take over: {self.path} has changed")
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            copy(self.held[0], file.fileno())


class HeldModel:
    """`data_files` are the real paths of the model's external data."""

    def __init__(self, path: str, data_files: Sequence[str], may_copy: bool) -> None:
        folder, name = os.path.split(path)
        self.path = os.path.join(os.path.realpath(folder), name)
        others = set(data_files) - {os.path.realpath(path)}
        self.files = [HeldFile(each, may_copy) for each in (self.path, *others)]

    def has_changed(self) -> bool:
        return any(signature_of(file.path) != file.signature for file in self.files)

    @contextlib.contextmanager
    def as_it_was(self) -> Iterator[str]:
        """A path to load it from, within the block."""
        if not self.has_changed():
            yield self.path
            return
        import tempfile  # Slow to import, and seldom needed.

        with tempfile.TemporaryDirectory(prefix="tenstow-") as root:
            for file in self.files:
                file.restore(root + file.path)
            yield root + self.path
