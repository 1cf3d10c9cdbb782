"""Running other programs from a test."""

import subprocess


def run(*command, **options):
    """Returns what the command printed. If it fails, so does the test, with that output."""
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, errors="replace", **options
    )
    assert done.returncode == 0, (done.stdout + done.stderr)[-8000:]
    return done.stdout
