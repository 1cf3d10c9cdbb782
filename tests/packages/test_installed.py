"""`cmake --install` of this build, moved elsewhere, and used from outside the checkout."""

import os
import re
import shlex
import shutil

import pytest

from support.consumer import NO_ENVIRONMENT, check_main_job, write_project
from support.paths import BUILD, ROOT
from support.shell import run

pytestmark = pytest.mark.unsanitized


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def lib(prefix):
    return next(prefix.glob("lib*/**/libtenstow.a")).parent


def test_find_package(prefix, tmp_path):
    write_project(
        tmp_path,
        """project(user C CXX)
        find_package(tenstow 0.1 REQUIRED COMPONENTS onnxruntime)
        foreach(language c cpp)
          foreach(kind tenstow static)
            add_executable(${language}_${kind} main.${language})
            target_link_libraries(${language}_${kind} tenstow::${kind})
          endforeach()
        endforeach()""",
    )
    run("cmake", "-GNinja", "-Bbuild", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    for name in "c_tenstow", "c_static", "cpp_tenstow", "cpp_static":
        check_main_job(tmp_path, tmp_path / "build" / name)
        shared = "[libtenstow.so.0]" in run("readelf", "-d", tmp_path / "build" / name)
        assert shared == name.endswith("tenstow")


@pytest.mark.parametrize("static", [False, True])
def test_pkg_config(lib, tmp_path, static):
    write_project(tmp_path)
    search = os.environ | {"PKG_CONFIG_PATH": str(lib / "pkgconfig")}
    asked = ["--cflags", "--libs", *["--static"] * static]
    flags = shlex.split(run("pkg-config", *asked, "tenstow", env=search))
    flags = ["-l:libtenstow.a" if static and flag == "-ltenstow" else flag for flag in flags]
    run("cc", "main.c", *flags, f"-Wl,-rpath,{lib}", "-omain", cwd=tmp_path)
    check_main_job(tmp_path, tmp_path / "main")


def test_only_our_names_are_exported(lib):
    def symbols(*arguments):
        listed = run("nm", "--defined-only", "--extern-only", *arguments)
        return set(re.findall(r"^\w+ \w (\S+)$", listed, re.M))

    headers = "".join(path.read_text() for path in (ROOT / "include/tenstow").glob("*.h"))
    declared = set(re.findall(r"^TSW_API[^(]*\b(tsw_\w+)\(", headers, re.M))
    assert symbols("--dynamic", lib / "libtenstow.so") == declared
    assert [name for name in symbols(lib / "libtenstow.a") if not name.startswith("tsw_")] == []


def test_nothing_points_into_the_checkout(prefix, lib):
    for path in [*lib.glob("cmake/*/*"), *lib.glob("pkgconfig/*")]:
        assert str(BUILD) not in path.read_text() and f"{ROOT}/include" not in path.read_text()
    for binary in prefix / "bin/tenstow", lib / "libtenstow.so":
        assert str(BUILD) not in run("readelf", "-d", binary).replace(str(binary), "")


def test_the_command_runs(prefix, tmp_path):
    write_project(tmp_path)
    arguments = ["run", "model.onnx", "--dim", "batch=2"]
    assert "arena" in run(prefix / "bin/tenstow", *arguments, cwd=tmp_path, env=NO_ENVIRONMENT)


def test_the_man_page_says_all_that_help_does(prefix, tenstow, system_tool):
    page = prefix / "share/man/man1/tenstow.1"
    groff = [system_tool("groff"), "-man", "-Tascii", "-P-cbou", "-rLL=500n", "-ww", page]
    assert run("sh", "-c", '"$@" -z 2>&1', "sh", *groff) == ""
    text = " ".join(run(*groff).split())
    commands = re.findall(r"^  ([a-z]+)  ", tenstow("--help").stdout, re.M)
    assert "plan" in commands
    for command in commands:
        for line in tenstow(command, "--help").stdout.splitlines():
            assert " ".join(re.sub("^(Usage|Options):", "", line).split()) in text


def test_the_core_alone_is_a_package_too(tmp_path):
    core = ["-DTENSTOW_HOSTED=OFF", "-DCMAKE_BUILD_TYPE=None", f"--install-prefix={tmp_path}/core"]
    run("cmake", "-GNinja", "-S", ROOT, "-B", tmp_path / "build", *core)
    run("cmake", "--build", tmp_path / "build", "--target", "install")
    shutil.rmtree(tmp_path / "build")
    write_project(
        tmp_path,
        """project(user C)
        find_package(tenstow QUIET COMPONENTS onnxruntime)
        message(STATUS "with a runner: ${tenstow_FOUND}")
        unset(tenstow_FOUND)
        find_package(tenstow REQUIRED)
        add_executable(main main.c)
        target_compile_definitions(main PRIVATE CORE_ONLY)
        target_link_libraries(main tenstow::tenstow)""",
    )
    said = run("cmake", "-GNinja", "-Bbuild", f"-DCMAKE_PREFIX_PATH={tmp_path}/core", cwd=tmp_path)
    assert "with a runner: 0" in said
    run("cmake", "--build", "build", cwd=tmp_path)
    assert run(tmp_path / "build/main") == "arena 150\n"
