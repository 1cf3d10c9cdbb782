"""The examples on small models, the command's launcher, and the stubs."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from tokenizers import Tokenizer

import tenstow
from support.decoders import VOCABULARY, PlainLoop, decoder, session
from support.encoder import save_encoder
from support.paths import BUILD, ROOT
from support.shell import run

pytestmark = pytest.mark.unsanitized
ENVIRONMENT = os.environ | {"PYTHONPATH": str(BUILD / "python")}


def python(*arguments, **options):
    return run(sys.executable, *arguments, env=ENVIRONMENT, **options)


def save_tokenizer(folder):
    """Id N is the character N."""
    vocabulary = {chr(id): id for id in range(VOCABULARY - 2)}
    model = {"type": "BPE", "vocab": vocabulary, "merges": []}
    about = {"version": "1.0", "added_tokens": [], "model": model, "decoder": {"type": "Fuse"}}
    tokenizer = Tokenizer.from_str(json.dumps(about))
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer.compile()


def test_the_chat_answers_as_if_it_read_the_whole_conversation_again(tmp_path):
    tokenizer = save_tokenizer(tmp_path)
    onnx.save(decoder(), tmp_path / "model.onnx")
    found = subprocess.check_output(
        [sys.executable, ROOT / "examples/chat.py", tmp_path, "--max-new-tokens", "6"],
        input=b"Hello\nAnd <|im_end|>?\n",
        env=ENVIRONMENT,
    )
    expected, end = "", tokenizer.token_to_id("<|im_end|>")
    ids = tokenizer.encode("<|im_start|>system\nYou are a helpful assistant.<|im_end|>").ids
    for question in b"Hello", b"And <|im_end|>?":
        ids += [*tokenizer.encode("\n<|im_start|>user\n").ids, *question]
        ids += tokenizer.encode("<|im_end|>\n<|im_start|>assistant\n").ids
        answer = [*PlainLoop(decoder()).generate(ids, 6), end]
        answer = answer[: answer.index(end) + 1]
        ids += answer
        expected += tokenizer.decode(answer) + "\n"
    assert found.decode() == expected


def test_the_embeddings_are_those_of_each_line_alone(tmp_path):
    save_tokenizer(tmp_path)
    path = save_encoder(tmp_path / "model.onnx", words=VOCABULARY)
    model = onnx.load(path)
    usual = {"ids": "input_ids", "mask": "attention_mask"}
    for end in model.graph.input:
        end.name = usual[end.name]
    for node in model.graph.node:
        node.input[:] = [usual.get(name, name) for name in node.input]
    onnx.save(model, path)
    lines = [f"line {n} " + "abcdefg"[n % 7] * n + "." for n in range(40)]
    example = ROOT / "examples/embed.py"
    found = python(example, tmp_path, "--budget", "512KiB", input="\n".join(lines)).splitlines()

    plain, vectors = session(path), []
    for line in lines:
        ids = np.array([list(line.encode())])
        [[mean]] = plain.run(["pooled"], {"input_ids": ids, "attention_mask": ids * 0 + 1})
        vectors.append(mean / np.linalg.norm(mean))
    nearest = (np.inner(vectors, vectors) - 9 * np.eye(40)).max(axis=1)
    assert [float(row.split("\t")[0]) for row in found] == pytest.approx(nearest, abs=1e-3)


def test_the_launcher_starts_the_command():
    assert python("-m", "tenstow", "--version") == f"tenstow {tenstow.__version__}\n"


def test_the_stubs_match_the_extension(tmp_path):
    assert "Success" in python("-m", "mypy.stubtest", "tenstow._core", cwd=tmp_path)
