"""A release of ONNX Runtime that knows `sliding_window_cache`, which the oldest that we support
does not."""

import shutil
import sys
import tempfile

from support.paths import CACHE
from support.shell import run

VERSION = "1.32.0"


def newer_runtime():
    """The path of its library. The wheel is unpacked into the cache the first time."""
    library = CACHE / f"libonnxruntime.so.{VERSION}"
    if not library.exists():
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            options = "-q", "--no-deps", "--no-compile", "--target", folder
            run(sys.executable, "-m", "pip", "install", *options, f"onnxruntime=={VERSION}")
            shutil.move(f"{folder}/onnxruntime/capi/{library.name}", library)
    return library
