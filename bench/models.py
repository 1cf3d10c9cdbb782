"""The public models that the benchmarks run, fetched or exported once into the cache."""

import os
import shutil
import subprocess
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import hf_hub_download

from support.paths import CACHE, ROOT

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
PREPROCESSOR = ["preprocessor_config.json"]
TOKENIZER = ["tokenizer.json", "tokenizer_config.json"]


def download(repository: str, name: str) -> Path:
    return Path(hf_hub_download(repository, name, cache_dir=CACHE / "huggingface"))


def export_python(name: str = "export") -> Path:
    """The Python of bench/NAME-environment.yml, which has PyTorch."""
    prefix, file = CACHE / f"{name}-environment", ROOT / "bench" / f"{name}-environment.yml"
    stamp = prefix / f".complete-{zlib.crc32(file.read_bytes())}"
    if not stamp.exists():
        conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])))
        shutil.rmtree(prefix, ignore_errors=True)
        subprocess.run([conda, "env", "create", "-q", "-y", "-p", prefix, "-f", file], check=True)
        stamp.touch()
    return prefix / "bin" / "python"


def exported(name: str, repository: str, extra_files: Sequence[str], *command: str) -> Path:
    """The folder that bench/export_EXPORTER.py fills. `command` is EXPORTER and its arguments."""
    folder = CACHE / "models" / name
    if not folder.exists():
        for file in "config.json", "model.safetensors", *extra_files:
            source = download(repository, file).parent
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        exporter, *arguments = command
        script = ROOT / "bench" / f"export_{exporter}.py"
        subprocess.run(
            [export_python(), script, source, partial, *arguments],
            env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"},
            stdout=sys.stderr,
            check=True,
        )
        partial.rename(folder)
    return folder


def bert() -> Path:
    repository = "google-bert/bert-base-uncased"
    return exported("bert", repository, TOKENIZER, "optimum", "feature-extraction") / "model.onnx"


def vit() -> Path:
    repository, task = "google/vit-base-patch16-224", "image-classification"
    return exported("vit", repository, PREPROCESSOR, "optimum", task) / "model.onnx"


def whisper_encoder() -> Path:
    repository, task = "openai/whisper-base", "automatic-speech-recognition"
    files = ["generation_config.json", *PREPROCESSOR]
    return exported("whisper", repository, files, "optimum", task) / "encoder_model.onnx"


def whisper_with_past() -> Path:
    repository, task = "openai/whisper-tiny", "automatic-speech-recognition-with-past"
    files = ["generation_config.json", *PREPROCESSOR]
    return exported("whisper-with-past", repository, files, "optimum", task)


def t5() -> Path:
    repository, task = "google-t5/t5-small", "text2text-generation-with-past"
    return exported("t5", repository, ["generation_config.json"], "optimum", task)


def dinov2() -> Path:
    repository, task = "facebook/dinov2-small", "feature-extraction"
    return exported("dinov2", repository, PREPROCESSOR, "optimum", task) / "model.onnx"


def detr() -> Path:
    repository, task = "facebook/detr-resnet-50", "object-detection"
    return exported("detr", repository, PREPROCESSOR, "optimum", task) / "model.onnx"


def wav2vec2() -> Path:
    repository, task = "facebook/wav2vec2-base-960h", "automatic-speech-recognition"
    return exported("wav2vec2", repository, PREPROCESSOR, "optimum", task) / "model.onnx"


def piper() -> Path:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    download("rhasspy/piper-voices", f"{voice}.json")
    return download("rhasspy/piper-voices", voice)


def minilm() -> Path:
    return download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def minilm_folder() -> Path:
    """With its tokenizer, as fastembed lays it out."""
    folder = CACHE / "models" / "minilm"
    folder.mkdir(parents=True, exist_ok=True)
    for name in "onnx/model.onnx", "config.json", "special_tokens_map.json", *TOKENIZER:
        if not (link := folder / Path(name).name).exists():
            link.symlink_to(download("Xenova/all-MiniLM-L6-v2", name))
    return folder


def minilm_int8() -> Path:
    """Quantized dynamically: DynamicQuantizeLinear and MatMulInteger."""
    return download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")


def resnet50() -> Path:
    return exported("resnet50", "timm/resnet50.a1_in1k", [], "resnet50") / "model.onnx"


def smollm2(variant: str) -> Path:
    """`variant` is "fp32" or "int4" for onnxruntime-genai's builder, or "optimum"."""
    files = ["generation_config.json", *TOKENIZER]
    command = ("optimum", "text-generation-with-past")
    if variant != "optimum":
        command = ("genai", variant)
    return exported(f"smollm2-{variant}", SMOLLM2, files, *command) / "model.onnx"
