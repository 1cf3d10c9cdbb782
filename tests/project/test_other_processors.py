"""The core elsewhere: its size on a Cortex-M4, its tests on Arm, and other C libraries."""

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


KIB = 1024
# What a runtime links: everything but the graph analyses and the schedule built on them.
RUNTIME = "allocator dtype shape spec memory tensor registry map engine binding problem plan"
RUNTIME += " backend builder symbolic layout"


@pytest.fixture(scope="module")
def cortex_m4(system_tool, tmp_path_factory):
    """The library with and without the planner's search."""
    system_tool("arm-none-eabi-gcc")
    libraries = {}
    for search in ("ON", "OFF"):
        folder = tmp_path_factory.mktemp("m4")
        build(folder, "--toolchain", ROOT / "cmake/cortex-m4.cmake", f"-DTENSTOW_SEARCH={search}")
        libraries[search] = folder / "lib/libtenstow.a"
    return libraries


def section_bytes(path, kind):
    sizes = re.findall(rf"^\.{kind}\S* +(\d+)", run("arm-none-eabi-size", "-A", path), re.M)
    total = sum(map(int, sizes))
    print(f"{path.name}: {total:,} bytes of {kind}")
    return total


@pytest.mark.xfail(strict=True, reason="the whole core is above its goal of 48 KiB")
def test_the_whole_core_fits_48_kib(cortex_m4):
    assert section_bytes(cortex_m4["ON"], "text") <= 48 * KIB


def test_the_core_does_not_grow(cortex_m4):
    assert (
        0
        < section_bytes(cortex_m4["OFF"], "text")
        < section_bytes(cortex_m4["ON"], "text")
        <= 80.25 * KIB
    )


def test_a_runtime_without_the_search_fits_48_kib(cortex_m4, tmp_path):
    headers = "".join((ROOT / f"include/tenstow/{name}.h").read_text() for name in RUNTIME.split())
    roots = [f"-u{name}" for name in re.findall(r"^TSW_API[^(]*\b(tsw_\w+)\(", headers, re.M)]
    linked = tmp_path / "runtime.o"
    run("arm-none-eabi-ld", "-r", "--gc-sections", *roots, cortex_m4["OFF"], "-o", linked)
    assert " U tsw_" not in run("arm-none-eabi-nm", linked)
    assert 0 < section_bytes(linked, "text") <= 48 * KIB


def test_the_core_has_no_globals_and_never_prints_or_exits(cortex_m4):
    library = cortex_m4["ON"]
    assert section_bytes(library, "data") == section_bytes(library, "bss") == 0
    needed = set(re.findall(r" U (\w+)", run("arm-none-eabi-nm", library)))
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


@pytest.mark.parametrize(
    ("system", "compiler", "flags"),
    [
        ("Linux", "musl-gcc", []),
        ("Windows", "x86_64-w64-mingw32-gcc", []),
        ("Generic", "clang-19", ["--target=wasm32-wasi"]),
    ],
    ids=["musl", "mingw-w64", "wasi"],
)
def test_the_whole_core_links(system_tool, tmp_path, system, compiler, flags):
    compiler = system_tool(compiler)
    if flags:
        system_tool("/usr/lib/wasm32-wasi/libc.a")
    build(
        tmp_path,
        f"-DCMAKE_SYSTEM_NAME={system}",
        f"-DCMAKE_C_COMPILER={compiler}",
        f"-DCMAKE_C_FLAGS={' '.join(flags)}",
        "-DCMAKE_BUILD_TYPE=Debug",
        "-DTENSTOW_HOSTED=OFF",
    )
    main = tmp_path / "main.c"
    main.write_text("int main(void) { return 0; }\n")
    # Every object is kept, so that any call which the C library lacks is an error.
    whole = ["-Wl,--whole-archive", tmp_path / "lib/libtenstow.a", "-Wl,--no-whole-archive"]
    run(compiler, *flags, main, *whole, "-Wl,--no-gc-sections", "-lm", "-o", tmp_path / "all.exe")
    assert b"tsw_plan_create" in (tmp_path / "all.exe").read_bytes()
