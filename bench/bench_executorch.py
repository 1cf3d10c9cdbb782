"""tenstow's memory planning pass beside ExecuTorch's own, and the tests that need PyTorch.

Both run in the environment of executorch-environment.yml, from the folder pytorch/.
"""

import os
import subprocess

from models import export_python
from support.paths import BUILD, CACHE, ROOT


def main() -> None:
    python, folder = export_python("executorch"), ROOT / "bench" / "pytorch"
    environment = os.environ | {
        "PYTHONPATH": str(BUILD / "python"),
        "TENSTOW_LIBRARY": str(BUILD / "lib" / "libtenstow.so"),
        "HF_HUB_CACHE": str(CACHE / "huggingface"),
    }
    for arguments in (["-m", "pytest", "-q", "-c", os.devnull, "--rootdir=.", "."], ["arenas.py"]):
        subprocess.run([python, *arguments], cwd=folder, env=environment, check=True)


if __name__ == "__main__":
    main()
