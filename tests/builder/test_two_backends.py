"""The example that splits a CNN between the CPU and a real OpenCL device."""

import re
import subprocess

from support.paths import BUILD


def test_the_split_network_agrees_with_the_cpu_alone():
    done = subprocess.run(
        [BUILD / "bin" / "two_backends"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("10 of 10 scores equal") == 4
    assert len(set(re.findall(r"(\d+) likely", done.stdout))) > 1
    assert "2 migrant inputs, 4 results in place" in done.stdout
    mixed, alone = map(int, re.findall(r"arenas? of (\d+) bytes", done.stdout))
    assert 0 < mixed < alone
