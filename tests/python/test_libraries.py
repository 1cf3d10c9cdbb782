"""Real libraries, unmodified, with and without the patch. The first run installs them."""

import sys
from pathlib import Path

import pytest

from support.paths import CACHE, ROOT

sys.path.append(str(ROOT / "bench"))

from library_process import SMALL_REQUIREMENTS, Process, environment_with

pytestmark = pytest.mark.unsanitized


def plain_and_patched(name):
    python = environment_with(Path(sys.executable), CACHE / "small-libraries", [SMALL_REQUIREMENTS])
    both = []
    for patched in False, True:
        both.append(Process(python, name, patched, jobs=1, variables={}))
        printed = both[-1].close()
        assert both[-1].process.returncode == 0, printed
    assert both[0].digests == both[1].digests
    return both


@pytest.mark.parametrize("name", ["rapidocr", "fastembed", "piper", "magika", "faster_whisper_vad"])
def test_the_result_is_the_same_in_less_memory(name):
    plain, patched = plain_and_patched(name)
    assert patched.fallbacks == []
    assert patched.peak.private_bytes < plain.peak.private_bytes  # Even while it fills the cache.


@pytest.mark.parametrize(
    ("name", "why"), [("scikit_learn", "sequence"), ("scikit_learn_strings", "string")]
)
def test_what_is_not_tensors_of_numbers_runs_with_one_warning(name, why):
    [warning] = plain_and_patched(name)[1].fallbacks
    assert why in warning
