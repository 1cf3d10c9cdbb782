"""Where tests and benchmarks find things."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TENSTOW_BUILD", ROOT / "build")).resolve()
CORPUS = Path(os.environ.get("TENSTOW_CORPUS", ROOT.parent / "shared" / "data")).resolve()
# Downloaded and exported models, which outlast a build.
CACHE = Path(os.environ.get("TENSTOW_DOWNLOADS", ROOT / ".cache")).resolve()
