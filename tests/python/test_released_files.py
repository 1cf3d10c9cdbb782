"""Files that a release wrote open whole in every later one. These were written by 0.1.0."""

import json

import pytest

import tenstow
from support.paths import ROOT

pytestmark = pytest.mark.unsanitized
RELEASED = ROOT / "tests" / "formats" / "released"


def test_version_1_of_a_registry():
    text = (RELEASED / "registry-1.json").read_text()
    registry = tenstow.Registry.from_json(text)
    assert registry.resolve("present_1", {"batch": 3, "past": 5, "tokens": 2}) == (3, 2, 7, 64)
    assert registry["scratch"] == ("scratch", "uint8", None, "internal", 3)
    assert registry.symbols["batch"] == (1, 8)
    assert registry.state == {"present_0": "past_0", "present_1": "past_1"}


def test_version_1_of_a_plan(command, tmp_path):
    stored = RELEASED / "plan-1.json"
    assert command.json("verify", stored)["arena_bytes"] == 172
    command("plan", stored, "-o", tmp_path / "again.json")
    buffers = [
        json.loads(path.read_text())["buffers"] for path in (stored, tmp_path / "again.json")
    ]
    assert buffers[0] == buffers[1]
