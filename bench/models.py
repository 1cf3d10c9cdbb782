"""The public models that the benchmarks run, fetched or exported once into the cache."""

import shutil
import subprocess
from pathlib import Path

from huggingface_hub import hf_hub_download

from support.paths import CACHE, ROOT


def download(repository: str, name: str) -> Path:
    return Path(hf_hub_download(repository, name, cache_dir=CACHE / "huggingface"))


def export_python() -> Path:
    """The Python of bench/export-environment.yml, which has PyTorch."""
    prefix = CACHE / "export-environment"
    if not (prefix / ".complete").exists():
        conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])))
        shutil.rmtree(prefix, ignore_errors=True)
        file = ROOT / "bench" / "export-environment.yml"
        subprocess.run([conda, "env", "create", "-q", "-y", "-p", prefix, "-f", file], check=True)
        (prefix / ".complete").touch()
    return prefix / "bin" / "python"


def minilm() -> Path:
    return download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def resnet50() -> Path:
    path = CACHE / "resnet50.onnx"
    if not path.exists():
        weights = download("timm/resnet50.a1_in1k", "model.safetensors")
        partial = path.with_suffix(".partial")
        script = ROOT / "bench" / "export_resnet50.py"
        subprocess.run([export_python(), script, weights, partial], check=True)
        partial.rename(path)
    return path
