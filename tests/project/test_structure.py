"""The layer order, and headers that stand alone."""

import re

import pytest

from support.paths import ROOT
from support.shell import run

LAYERS = re.findall(
    r"\w+",
    " ".join(re.findall(r"tenstow_layers ([a-z ]+)\)", (ROOT / "cmake/library.cmake").read_text())),
)
CORE = LAYERS[: LAYERS.index("builder") + 1]
HEADERS = sorted((ROOT / "include/tenstow").glob("*.h"))
STANDARD = {"ctype", "float", "inttypes", "limits", "math", "stdarg", "stdbool", "stddef"}
STANDARD |= {"stdint", "stdio", "stdlib", "string", "time", "assert"}


def includes(path):
    return re.findall(r'^#include "(\w+)/([^"]+)"', path.read_text(), re.M)


def layer_of_each_header():
    """A public header belongs to the last layer that defines a function of its, or of one that it
    includes."""
    defined = {}
    for index, layer in enumerate(LAYERS):
        for path in (ROOT / "src" / layer).rglob("*.c"):
            defined |= dict.fromkeys(
                re.findall(r"^\w[^(;]*\b(tsw_\w+)\(", path.read_text(), re.M), index
            )

    def layer(path):
        declared = re.findall(r"^TSW_API[^(]*\b(tsw_\w+)\(", path.read_text(), re.M)
        below = [layer(path.parent / name) for _, name in includes(path)]
        return max([defined[name] for name in declared] + below + [0])

    return {path.name: layer(path) for path in HEADERS}


def test_every_folder_is_a_layer():
    assert sorted(LAYERS) == sorted(path.name for path in (ROOT / "src").iterdir())


def test_no_include_goes_against_the_layer_order():
    public = layer_of_each_header()
    wrong = [
        f"{path.relative_to(ROOT)} includes {folder}/{name}"
        for index, layer in enumerate(LAYERS)
        for path in (ROOT / "src" / layer).rglob("*.[ch]")
        for folder, name in includes(path)
        if (public[name] if folder == "tenstow" else LAYERS.index(folder)) > index
    ]
    assert wrong == []


def test_the_umbrella_header_has_exactly_the_core():
    public = layer_of_each_header()
    core = {name for name, index in public.items() if index < len(CORE)} - {"tenstow.h"}
    assert {name for _, name in includes(ROOT / "include/tenstow/tenstow.h")} == core


def test_the_core_includes_only_standard_c():
    for layer in CORE:
        for path in (ROOT / "src" / layer).rglob("*.[ch]"):
            text = re.sub(r"#ifdef TSW_HOSTED.*?#(else|endif)", "", path.read_text(), flags=re.S)
            assert set(re.findall(r"#include <(.+)\.h>", text)) <= STANDARD, path


def test_the_front_ends_use_only_public_headers():
    paths = [
        path for folder in ("cli", "examples", "python") for path in (ROOT / folder).rglob("*.[ch]")
    ]
    assert {folder for path in paths for folder, _ in includes(path)} == {"tenstow"}


@pytest.mark.unsanitized
@pytest.mark.parametrize("compiler", [["cc", "-xc", "-std=c11"], ["c++", "-xc++", "-std=c++11"]])
def test_each_header_compiles_alone(compiler):
    flags = ["-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{ROOT}/include"]
    assert run(*compiler, *flags, *HEADERS) == ""


def sources():
    return list((ROOT / "src").rglob("*.[ch]"))


def test_only_its_own_folder_knows_onnx_runtime():
    found = [
        (path.relative_to(ROOT).as_posix(), line.strip())
        for path in [*sources(), *(ROOT / "cli").glob("*.[ch]")]
        if "engines/onnxruntime" not in path.parent.as_posix()
        for line in path.read_text().splitlines()
        if re.search(r"\btsw_ort_|onnxruntime_c_api|\bOrt[A-Z]", line)
    ]
    assert found == [("src/model/model.c", ".create_loader = tsw_ort_loader_create,")]


def test_one_file_maps_pages():
    calls = re.compile(r"\b(mmap|munmap|mremap|madvise|mprotect)\(")
    assert [path.name for path in sources() if calls.search(path.read_text())] == ["pages.c"]


@pytest.mark.unsanitized
def test_all_headers_compile_together(tmp_path):
    """So no name stands for two types."""
    apart = ("engines/onnxruntime", "operator_table.h", "transpose_tiles.h")
    inner = [path for path in (ROOT / "src").rglob("*.h") if not any(a in str(path) for a in apart)]
    (tmp_path / "all.c").write_text("".join(f'#include "{path}"\n' for path in HEADERS + inner))
    folders = [f"-I{ROOT}/include", f"-I{ROOT}/src"]
    assert run("cc", "-fsyntax-only", "-D_GNU_SOURCE", *folders, tmp_path / "all.c") == ""
