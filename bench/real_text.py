"""The part of bench_generate.py that makes real text, with optimum as the judge."""

import json
import os
import subprocess
import sys
import wave
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

import models
from support.decoders import session
from support.paths import BUILD, CACHE, ROOT

SENTENCES = [
    "translate English to German: The house is wonderful, and the garden behind it is larger.",
    "translate English to French: We will meet at the station tomorrow morning.",
    "summarize: The storm closed the harbour for three days. No ship could leave, and the market "
    "had no fish. On Friday the wind fell, and the boats went out again.",
]
PHONEMES = [  # For Piper to say.
    "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ.",  # noqa: RUF001
    "wiː wɪl mˈiːt æt ðə stˈeɪʃən təmˈɑːɹoʊ mˈɔːɹnɪŋ.",  # noqa: RUF001
]
MIB = 1 << 20


def output_of(*command: object, **options: Any) -> str:
    variables = {"ORT_DISABLE_TELEMETRY": "1", "PYTHONPATH": str(BUILD / "python")}
    return str(
        subprocess.check_output(
            list(map(str, command)), env=os.environ | variables, text=True, **options
        )
    )


def speak(phonemes: str, path: Path) -> Path:
    voice = json.loads(Path(f"{models.piper()}.json").read_text())
    ids = [id for sign in f"^{phonemes}$" for id in (*voice["phoneme_id_map"][sign], 0)][:-1]
    feeds = {"input": [ids], "input_lengths": [len(ids)], "scales": np.array([0, 1, 0], np.float32)}
    sound = session(models.piper()).run(None, feeds)[0].ravel()
    count = len(sound) * 16_000 // voice["audio"]["sample_rate"]
    sound = np.fft.irfft(np.fft.rfft(sound), count)
    with wave.open(str(path), "wb") as audio:
        audio.setparams((1, 2, 16_000, 0, "NONE", ""))
        audio.writeframes((sound / np.abs(sound).max() * 30_000).astype("<i2").tobytes())
    return path


def layouts(export: Path, words: Path) -> dict[str, Path]:
    """Folders of links: one with the two decoders, and one for the merged decoder."""
    folders = {name: CACHE / "models" / f"{export.name}-{name}" for name in ("two", "merged")}
    for name, folder in folders.items():
        folder.mkdir(exist_ok=True)
        for file in *export.iterdir(), words:
            if (name == "two" or "decoder" not in file.name) and not (folder / file.name).exists():
                (folder / file.name).symlink_to(file)
    return folders


def compare(export: Path, repository: str, sources: list[Any], scratch: Path) -> None:
    words = models.download(repository, "tokenizer.json")
    folders, tokenizer = layouts(export, words), Tokenizer.from_file(str(words)).compile()
    judge = models.export_python(), ROOT / "bench/optimum_text.py", export, words.parent
    printed = output_of(*judge, folders["merged"], *sources, stderr=subprocess.DEVNULL)
    expected = json.loads(printed.splitlines()[-1])
    print(f"\n{repository}, as optimum gives it:", *expected, sep="\n  ")
    for name, folder in folders.items():
        command = BUILD / "bin/tenstow", "generate", folder, "--json", "--max-new-tokens", 100
        texts, path = [], scratch / "source.npy"
        for source in sources:
            if isinstance(source, Path):
                example = ROOT / "examples/transcribe.py"
                texts.append(output_of(sys.executable, example, folder, source).strip())
                np.save(path, np.zeros((1, 80, 3000), np.float32))
                result = json.loads(output_of(*command, "--input", f"input_features={path}"))
            else:
                np.save(path, tokenizer.encode(source).ids)
                result = json.loads(output_of(*command, "--input", f"input_ids={path}"))
                texts.append(tokenizer.decode(result["tokens"], skip_special_tokens=True).strip())
        same = sum(ours == theirs for ours, theirs in zip(texts, expected, strict=True))
        state = result["state_bytes"] / MIB
        print(f"  {name}: {same} of {len(texts)} the same, state {state:.2f} MiB")


def texts(scratch: Path) -> None:
    speech = [speak(phonemes, scratch / f"{i}.wav") for i, phonemes in enumerate(PHONEMES)]
    compare(models.whisper_with_past(), "openai/whisper-tiny", speech, scratch)
    compare(models.t5(), "google-t5/t5-small", SENTENCES, scratch)
    chat = sys.executable, ROOT / "examples/chat.py", models.smollm2("fp32").parent
    question = "What is the capital of France?\n"
    print("\nchat.py:", question, output_of(*chat, "--max-new-tokens", 24, input=question))
