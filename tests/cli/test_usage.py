"""What every command shares: help, options, exit statuses and files saved by mistake."""

import subprocess

import pytest

COMMANDS = ["compare", "inspect", "plan", "verify", "run", "generate", "prepare", "fit", "advise"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(tenstow, command):
    assert f"\n  {command} " in tenstow("--help").stdout
    assert f"Example:\n  tenstow {command} " in tenstow(command, "--help").stdout
    assert f"see tenstow {command} --help" in tenstow.refuses(command)


def test_version(tenstow):
    assert tenstow("--version").stdout.startswith("tenstow 0.")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Usage:"),
        (["pack"], 'no command "pack"'),
        (["inspect", "a", "b"], '"b" follows "a"'),
        (["inspect", "a", "--capacity", "1"], "no option --capacity"),
        (["inspect", "-xy", "a"], "no option -x"),
        (["inspect", "--", "-a"], "-a: No such file"),
        (["plan", "a", "--capacity"], "--capacity needs a value"),
        (["plan", "a", "--capacity", "lots"], "not a size"),
        (["plan", "a", "--capacity", "0"], "above zero"),
        (["plan", "a", "--align", "1", "--align=2"], "given twice"),
        (["plan", "a", "--threads", "1.5"], "not a whole number"),
        (["plan", "a", "--time-limit", "nan"], "not a number"),
    ],
)
def test_bad_usage(tenstow, tmp_path, arguments, words):
    assert words in tenstow.refuses(*arguments, cwd=tmp_path)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"\n\n<!DOCTYPE html>\n<html></html>", "web page"),
        (b"```json\n{}\n```", "code fence"),
        (b"PK\3\4rest", "ZIP"),
        ("id,lower".encode("utf-16"), "UTF-16"),
    ],
)
@pytest.mark.parametrize("command", ["compare", "inspect", "plan", "verify", "run", "fit"])
def test_files_saved_by_mistake(tenstow, tmp_path, command, content, words):
    (tmp_path / "model").write_bytes(content)
    more = ["-o", "out.tflite"] if command == "fit" else []
    message = tenstow.refuses(command, "model", *more, cwd=tmp_path)
    assert message.startswith("tenstow: model: ")
    assert words in message
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_full_stdout_is_an_error(tenstow):
    with open("/dev/full", "w") as full:
        done = subprocess.run([tenstow.path, "--help"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 2
    assert b"No space left" in done.stderr
