"""A model's files as they were when it was opened, for plain ONNX Runtime to load much later.

An open descriptor outlasts renaming and deletion. Only a copy outlasts overwriting in place, so a
small file is copied to one without a name. The sessions on one file share what holds it.
Descriptors are few, and past a limit none is held.
"""

import contextlib
import os
import time
import weakref
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tenstow._errors import UnsupportedError

COPIES = "/var/tmp"  # On a disk, so that a copy costs no private memory.
MOST_COPIED_BYTES = 16 << 20
LEAST_FREE_BYTES = 1 << 30
MOST_DESCRIPTORS = 64
# A file written this recently may be written again without a change to its time.
COARSEST_CLOCK_NS = 2 * 10**9


class Signature(NamedTuple):
    identity: tuple[int, int]
    size: int
    modified_ns: int


def signature_of(file: str | int) -> Signature | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return Signature((status.st_dev, status.st_ino), status.st_size, status.st_mtime_ns)


def copy(source: int, target: int) -> None:
    done = 0
    while sent := os.sendfile(target, source, done, 1 << 30):
        done += sent


def replace_with_copy(descriptor: int) -> None:
    disk = os.statvfs(COPIES)
    if disk.f_bavail * disk.f_frsize < LEAST_FREE_BYTES:
        return
    with open(os.open(COPIES, os.O_TMPFILE | os.O_RDWR, 0o600), "wb") as nameless:
        copy(descriptor, nameless.fileno())
        os.dup2(nameless.fileno(), descriptor, inheritable=False)


def release(descriptor: int, before: Signature | None) -> None:
    """A daemon closes all of its descriptors, and the number may be another file's by now."""
    now = signature_of(descriptor)
    if now and before and now.identity == before.identity:
        os.close(descriptor)


class Content:
    def __init__(self, path: str, may_copy: bool) -> None:
        self.descriptor = os.open(path, os.O_RDONLY)
        if may_copy and os.fstat(self.descriptor).st_size <= MOST_COPIED_BYTES:
            with contextlib.suppress(OSError):
                replace_with_copy(self.descriptor)
        self.signature = signature_of(self.descriptor)
        weakref.finalize(self, release, self.descriptor, self.signature)

    def is_intact(self) -> bool:
        return signature_of(self.descriptor) == self.signature


contents: "weakref.WeakValueDictionary[object, Content]" = weakref.WeakValueDictionary()


class HeldFile:
    def __init__(self, path: str, may_copy: bool) -> None:
        self.path, self.signature = path, signature_of(path)
        settled = self.signature and time.time_ns() - self.signature.modified_ns > COARSEST_CLOCK_NS
        key = (self.signature, may_copy) if settled else object()
        self.content = contents.get(key)
        if not (self.content and self.content.is_intact()) and len(contents) < MOST_DESCRIPTORS:
            self.content = contents[key] = Content(path, may_copy)

    def descriptor(self) -> int:
        if not self.content or not self.content.is_intact():
            raise UnsupportedError(f"plain ONNX Runtime cannot take over: {self.path} has changed")
        return self.content.descriptor


class HeldModel:
    """`data_files` are the real paths of the model's external data.

    Without `may_copy`, nothing of the model is ever written to a disk.
    """

    def __init__(self, path: str, data_files: Sequence[str], may_copy: bool) -> None:
        folder, name = os.path.split(path)
        self.path = os.path.join(os.path.realpath(folder), name)
        self.has_external_data, self.may_copy = bool(data_files), may_copy
        others = set(data_files) - {os.path.realpath(path)}
        self.files = [HeldFile(each, may_copy) for each in (self.path, *others)]

    def has_changed(self) -> bool:
        return any(signature_of(file.path) != file.signature for file in self.files)

    @contextlib.contextmanager
    def as_it_was(self) -> Iterator[str | bytes]:
        """What to load it from, within the block."""
        if not self.has_changed():
            yield self.path
        elif not self.has_external_data:
            # Opened anew, since forked processes share the descriptor's position.
            with open(f"/proc/self/fd/{self.files[0].descriptor()}", "rb") as model:
                yield model.read()
        else:
            import tempfile  # Slow to import, and seldom needed.

            folder = None if self.may_copy else "/dev/shm"
            with tempfile.TemporaryDirectory(prefix="tenstow-", dir=folder) as root:
                for file in self.files:
                    os.makedirs(os.path.dirname(root + file.path), exist_ok=True)
                    with open(root + file.path, "wb") as restored:
                        copy(file.descriptor(), restored.fileno())
                yield root + self.path
