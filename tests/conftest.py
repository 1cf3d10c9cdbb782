"""Fixtures for every Python test: the build, the command and the public corpus."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.paths import BUILD, CORPUS

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session", autouse=True)
def cache_of_the_tests(tmp_path_factory):
    """Keeps prepared models out of the user's own cache."""
    folder = tmp_path_factory.mktemp("cache")
    os.environ["TENSTOW_CACHE"] = str(folder)
    os.environ.pop("TENSTOW_CACHE_LIMIT", None)
    yield
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache for this test's processes. The folder does not exist yet."""
    monkeypatch.setenv("TENSTOW_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


class Command:
    """The built `tenstow` command."""

    path = BUILD / "bin" / "tenstow"

    def __call__(self, *arguments, status=0, **options):
        done = subprocess.run(
            [self.path, *map(str, arguments)],
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
            **options,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, command, *arguments, **options):
        return json.loads(self(command, "--json", *arguments, **options).stdout)

    def refuses(self, *arguments, **options):
        """Expects exit status 2 and an empty stdout, and returns the message."""
        done = self(*arguments, status=2, **options)
        assert done.stdout == ""
        return done.stderr


@pytest.fixture(scope="session")
def tenstow():
    return Command()


@pytest.fixture(scope="session")
def corpus():
    if not CORPUS.is_dir():
        pytest.skip("no corpus: set TENSTOW_CORPUS")
    return CORPUS


@pytest.fixture(scope="session")
def system_tool():
    """Finds a program or a path from a Debian package. Without it: a skip, or in CI a failure."""

    def find(name):
        if path := shutil.which(name, os.F_OK):
            return Path(path)
        assert not os.environ.get("TENSTOW_NO_SKIP"), f"{name} is not installed"
        pytest.skip(f"{name} is not installed: see .ci/packages")

    return find
