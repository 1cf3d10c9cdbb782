"""FetchContent, `make wheel`, and pip from a git URL. Each builds all of tenstow again.

They prove packaging alone, so they compile without optimising.
"""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest

from support.consumer import NO_ENVIRONMENT, check_main_job, write_project
from support.paths import ROOT
from support.shell import run

pytestmark = pytest.mark.unsanitized
BUILDING = os.environ | {"SKBUILD_CMAKE_BUILD_TYPE": "None", "CFLAGS": "", "PYTHONPATH": ""}
BUILDING.pop("CONDA_PREFIX", None)  # pip finds the C dependencies beside its Python.


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed or not, as a repository of its own."""
    folder = tmp_path_factory.mktemp("repository")
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), names.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in ["init", "-b", "main"], ["add", "."], [*author, "commit", "-m", "Snapshot"]:
        run("git", *arguments, cwd=folder)
    return folder


def test_fetch_content_leaves_the_parent_alone(repository, tmp_path):
    write_project(
        tmp_path,
        f"""project(user VERSION 7 LANGUAGES C)
        enable_testing()
        include(FetchContent)
        FetchContent_Declare(tenstow GIT_REPOSITORY {repository.as_uri()} GIT_TAG main)
        FetchContent_MakeAvailable(tenstow)
        add_executable(main main.c)
        target_link_libraries(main tenstow::static)
        add_executable(main_shared main.c)
        target_link_libraries(main_shared tenstow::tenstow)""",
    )
    build = tmp_path / "build"
    run("cmake", "-GNinja", "-Bbuild", cwd=tmp_path, env=BUILDING | {"CONDA_PREFIX": sys.prefix})
    run("cmake", "--build", build)
    check_main_job(tmp_path, build / "main")
    check_main_job(tmp_path, build / "main_shared")

    compile_main = run("ninja", "-C", build, "-t", "commands", "CMakeFiles/main.dir/main.c.o")
    flags = [word for word in compile_main.splitlines()[-1].split() if word.startswith("-")]
    assert flags == [f"-I{build}/_deps/tenstow-src/include", "-MD", "-MT", "-MF", "-o", "-c"]
    assert "CMAKE_BUILD_TYPE:STRING=\n" in (build / "CMakeCache.txt").read_text()
    assert "Total Tests: 0" in run("ctest", "-N", cwd=build)
    assert not (build / "_deps/tenstow-build/bin/tenstow").exists()
    run("cmake", "--install", build, "--prefix", tmp_path / "installed")
    assert not (tmp_path / "installed").exists()


@pytest.mark.parametrize(
    ("header", "text", "message"),
    [
        ("jansson.h", None, r"needs jansson 2\.14 .* -DTENSTOW_FORMATS=OFF"),
        ("xxhash.h", "XXH64", r"xxHash 0\.8 .* is older"),
    ],
)
def test_a_missing_or_old_dependency_is_named(tmp_path, header, text, message):
    (tmp_path / "include").mkdir()
    (tmp_path / "lib").mkdir()
    for name in "include/jansson.h", "lib/libjansson.so":
        (tmp_path / name).symlink_to(Path(sys.prefix, name))
    (tmp_path / "include" / header).unlink(missing_ok=True)
    if text:
        (tmp_path / "include" / header).write_text(text)
    only_there = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    assert re.search(message, refusal(tmp_path, *only_there, f"-DCMAKE_PREFIX_PATH={tmp_path}"))


@pytest.mark.parametrize("named", ["a C compiler", "jansson"])
def test_pips_error_gives_the_readmes_apt_line(tmp_path, monkeypatch, named):
    if "compiler" in named:
        monkeypatch.setenv("CC", str(tmp_path / "absent"))
    nowhere = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    said = refusal(tmp_path, "-DSKBUILD=2", *nowhere)
    [packages] = re.findall(r"sudo apt-get install (.*)", (ROOT / "README.md").read_text())
    assert f"tenstow needs {named}" in said and f"sudo apt-get install {packages} " in said
    assert f" {packages}\n" in (ROOT / ".ci/packages").read_text()


def test_the_python_package_is_never_reduced(tmp_path):
    said = refusal(tmp_path, "-DTENSTOW_PYTHON=ON", "-DTENSTOW_FORMATS=OFF")
    assert "The Python package needs" in said


def refusal(folder, *options):
    command = ["cmake", "-GNinja", "-S", ROOT, "-B", folder / "build", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode != 0
    return " ".join(done.stderr.split())


def install_and_check(folder, base_python, requirement, env):
    """In a clean virtual environment, with the dependencies that the package declares."""
    run(base_python, "-m", "venv", folder / "venv", env=env)
    python = folder / "venv/bin/python"
    pins = [f"{name}=={version(name)}" for name in ("numpy", "onnxruntime")]
    (folder / "pins.txt").write_text("\n".join(pins))
    pip = [python, "-m", "pip", "install", "--no-compile"]
    run(*pip, "--constraint", folder / "pins.txt", requirement, env=env)
    write_project(folder)
    check_main_job(folder, python, "main.py")

    # The loader lists each library that it starts.
    command = [folder / "venv/bin/tenstow", "run", "model.onnx", "--dim", "batch=2"]
    traced = NO_ENVIRONMENT | {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(folder / "loaded")}
    assert "arena" in run(*command, cwd=folder, env=traced)
    trace = "".join(path.read_text() for path in folder.glob("loaded.*"))
    loaded = re.findall(r"calling init: (.*lib(?:jansson|onnxruntime)[-.].*)", trace)
    assert len(loaded) == 2 and all(path.startswith(str(folder / "venv")) for path in loaded)
    shutil.rmtree(folder / "venv")


def test_make_wheel(tmp_path):
    dist = tmp_path / "dist"
    run("make", "wheel", f"DIST={dist}", cwd=ROOT, env=BUILDING)
    [sdist], [wheel] = dist.glob("*.tar.gz"), dist.glob("*-cp311-abi3-manylinux_2_28_*.whl")
    with tarfile.open(sdist) as archive:
        assert not [name for name in archive.getnames() if re.search(r"/(build|\.conda)/", name)]
    with zipfile.ZipFile(wheel) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
        extension = archive.extract("tenstow/_core.abi3.so", tmp_path / "unpacked")
    assert {"tenstow/py.typed", "tenstow/_core.pyi"} <= set(files)
    assert any(name.endswith("LICENSE.jansson") for name in files)
    for place in sys.prefix, os.path.realpath(sys.prefix), str(tmp_path.parent):
        assert [name for name, data in files.items() if f"{place}/".encode() in data] == []
    needed = set(re.findall(r"Shared library: \[(\S+?)\.so", run("readelf", "-d", extension)))
    glibc = {"libc", "libm", "libdl", "libpthread", "ld-linux-x86-64", "ld-linux-aarch64"}
    assert needed - glibc == {"libjansson-tenstow"}
    assert run("nm", "-Dj", "--defined-only", extension).split() == [
        "PyInit__core",
        "RegisterCustomOps",
    ]
    install_and_check(tmp_path, sys.executable, wheel, BUILDING)


def test_pip_installs_a_git_url_with_debians_packages_alone(repository, tmp_path, system_tool):
    for header in "jansson.h", "xxhash.h":
        system_tool(f"/usr/include/{header}")
    tools = re.compile(r"CONDA|CMAKE|CC$|CXX$|.*FLAGS$")
    env = {name: value for name, value in BUILDING.items() if not tools.match(name)}
    env["PATH"] = "/usr/bin:/bin"
    install_and_check(tmp_path, system_tool("/usr/bin/python3"), f"git+{repository.as_uri()}", env)
