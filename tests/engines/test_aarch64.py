"""The runner on an emulated aarch64, with ONNX Runtime's wheel for it, against plain ONNX Runtime.

TENSTOW_TILING_SEEDS sets how many random graphs there are.
"""

import os
import random
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from support import random_graphs
from support.paths import CACHE, ROOT
from support.shell import run
from support.tiled_cases import CASES, beside_plain

pytestmark = pytest.mark.unsanitized

SEEDS = int(os.environ.get("TENSTOW_TILING_SEEDS", "30")) // 7
TARGET = "aarch64-linux-gnu"
NEON, SVE, SME = "neoverse-n1", "max,sme=off,sve256=on", "max"


@pytest.fixture(scope="module")
def library():
    version = onnxruntime.__version__
    folder, member = CACHE / f"{TARGET}-{version}", f"onnxruntime/capi/libonnxruntime.so.{version}"
    if not (folder / member).exists():
        options = "--no-deps", "--only-binary=:all:", "--platform=manylinux_2_28_aarch64"
        run(
            sys.executable,
            "-m",
            "pip",
            "download",
            *options,
            "-d",
            folder,
            f"onnxruntime=={version}",
        )
        zipfile.ZipFile(next(folder.glob("*.whl"))).extract(member, folder)
    return folder / member


@pytest.fixture(scope="module")
def tool(system_tool, tmp_path_factory):
    folder, headers = tmp_path_factory.mktemp("aarch64"), Path(sys.prefix) / "include"
    compiler, jansson = (
        system_tool(f"{TARGET}-gcc"),
        system_tool(f"/usr/lib/{TARGET}/libjansson.so"),
    )
    system_tool(f"/usr/lib/{TARGET}/libstdc++.so.6")
    environment = {key: value for key, value in os.environ.items() if not key.endswith("FLAGS")}
    settings = {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_C_COMPILER": compiler,
        "CMAKE_BUILD_TYPE": "None",
        "JANSSON_INCLUDE_DIR": headers,
        "JANSSON_LIBRARY": jansson,
        "XXHASH_INCLUDE_DIR": headers,
        "TENSTOW_OPENCL": "OFF",
        "TENSTOW_DLPACK": "OFF",
        "TENSTOW_INSTALL": "OFF",
        "TENSTOW_WERROR": "ON",
    }
    options = (f"-D{name}={value}" for name, value in settings.items())
    run("cmake", "-S", ROOT, "-B", folder, "-GNinja", *options, env=environment)
    run("cmake", "--build", folder, "--target", "tenstow_static")
    api = next(headers.glob("onnxruntime/**/onnxruntime_c_api.h")).parent
    sources = ROOT / "tests/engines/tool_beside_plain.c", folder / "lib/libtenstow.a", jansson
    run(compiler, "-I", ROOT / "include", "-I", api, *sources, "-lm", "-o", folder / "tool")
    return folder / "tool"


@pytest.fixture
def compare(system_tool, tool, library):
    emulator = system_tool("qemu-aarch64")
    return lambda processor, runs: beside_plain([emulator, "-cpu", processor, tool, library], runs)


def random_runs(folder, family, seeds):
    for seed in seeds:
        path, inputs = family(folder / f"{seed}.onnx", seed)
        pick = random.Random(seed)
        yield path, inputs(pick), 1 + seed // 2 % 2, pick.choice([64, 2000, 16_000])


@pytest.mark.parametrize(
    ("family", "processor"),
    [
        (random_graphs.convolutions, NEON),
        (random_graphs.transformer, NEON),
        (random_graphs.transformer, SVE),
    ],
)
def test_random_graphs_keep_their_bits(compare, tmp_path, family, processor):
    regions = compare(processor, random_runs(tmp_path, family, range(SEEDS)))
    print(f"{np.count_nonzero(regions)} of {SEEDS} were tiled")
    assert np.count_nonzero(regions) >= SEEDS / 3


def test_the_hard_cases_keep_their_bits(compare, tmp_path):
    runs = []
    for i, make in enumerate(CASES.values()):
        path = tmp_path / f"{i}.onnx"
        runs.append((path, make(path), 1 + i % 2, 8000))
    regions = compare(NEON, runs)
    assert [run[0] for run, count in zip(runs, regions, strict=True) if not count] == []


def test_the_kernels_of_the_matrix_extension_are_not_tiled(compare, tmp_path):
    path = tmp_path / "m.onnx"
    runs = [(path, CASES["Relu(b) of both zeros in rows that fill no vectors"](path), 1, 8000)]
    assert compare(SME, runs) == [0]
