"""These tests import the package that the build leaves in build/python."""

import sys

import pytest

from support.paths import BUILD

sys.path.insert(0, str(BUILD / "python"))

# The sanitizers' builds have no package, since Python itself is not built with them.
if "TENSTOW_SANITIZE:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text():
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture
def command(tenstow):
    """The command, under a name that leaves `tenstow` to the package."""
    return tenstow
