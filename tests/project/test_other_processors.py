"""The core on Arm: its size for a Cortex-M4, and its tests under qemu-user."""

import os
import re

import pytest

from support.paths import ROOT
from support.shell import run

pytestmark = pytest.mark.unsanitized


def build(folder, *options):
    environment = {key: value for key, value in os.environ.items() if not key.endswith("FLAGS")}
    run(
        "cmake",
        "-S",
        ROOT,
        "-B",
        folder,
        "-GNinja",
        "-DTENSTOW_WERROR=ON",
        *options,
        env=environment,
    )
    run("cmake", "--build", folder)


def test_the_core_fits_a_cortex_m4(system_tool, tmp_path):
    size, nm = system_tool("arm-none-eabi-size"), system_tool("arm-none-eabi-nm")
    build(tmp_path, "--toolchain", ROOT / "cmake/cortex-m4.cmake")
    library = tmp_path / "lib/libtenstow.a"
    sections = re.findall(r"^\.(text|rodata|data|bss)\S* +(\d+)", run(size, "-A", library), re.M)
    total = dict.fromkeys(("text", "rodata", "data", "bss"), 0)
    for kind, count in sections:
        total[kind] += int(count)
    print(total)
    assert 0 < total["text"] <= 48 * 1024
    assert total["data"] == total["bss"] == 0  # No mutable globals.

    needed = set(re.findall(r" U (\w+)", run(nm, library)))
    assert "memcpy" in needed
    forbidden = {"printf", "puts", "fprintf", "fopen", "fwrite", "exit", "abort", "__assert_func"}
    assert not needed & forbidden


@pytest.mark.parametrize(
    ("target", "qemu"), [("arm-linux-gnueabihf", "qemu-arm"), ("aarch64-linux-gnu", "qemu-aarch64")]
)
def test_the_cores_tests_pass(system_tool, tmp_path, target, qemu):
    build(
        tmp_path,
        "-DCMAKE_SYSTEM_NAME=Linux",
        f"-DCMAKE_C_COMPILER={system_tool(f'{target}-gcc')}",
        f"-DCMAKE_CROSSCOMPILING_EMULATOR={system_tool(qemu)}",
        f"-DCMOCKA_LIBRARY={system_tool(f'/usr/lib/{target}/libcmocka.so')}",
        "-DCMOCKA_INCLUDE_DIR=/usr/include",
        "-DTENSTOW_HOSTED=OFF",
        "-DTENSTOW_TESTS=ON",
    )
    output = run("ctest", "--test-dir", tmp_path, "-j2", "--output-on-failure", "--no-tests=error")
    assert "100% tests passed" in output
