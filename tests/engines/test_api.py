"""Our declarations of ONNX Runtime's C API, against its own header.

One program is built with each. It asserts every member's type as we wrote it, and prints every
place, size and constant.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.paths import ROOT
from support.shell import run

pytestmark = pytest.mark.unsanitized
OURS = ROOT / "src/engines/onnxruntime/api.h"
THEIRS = Path(sys.prefix, "include/onnxruntime/core/session/onnxruntime_c_api.h")


def checks_of(header):
    """Statements about all that `header` declares."""
    source = re.sub(r"#include.*", "", header.read_text())
    text = " ".join(run("cc", "-E", "-P", "-", input=source).split())
    text = re.sub(r"struct \{ tsw_ort_unused [^;]*;([^}]*)\} ?;", r"\1", text)
    shown, typed = [], []
    for constants, name in re.findall(r"typedef enum \{(.*?)\} (\w+);", text):
        shown += [f"sizeof({name})", *re.findall(r"(\w+) =", constants)]
    for kind, table, members in re.findall(r"(struct|union) (Ort\w+) \{(.*?)\};", text):
        shown += [f"sizeof({table})"] * (kind == "struct")
        for member in filter(str.strip, members.split(";")):
            if "tsw_ort_unused" not in member:
                name = re.search(r"\w+(?=\)\(|$)", member)[0]
                shown.append(f"offsetof({table}, {name})")
                typed.append(
                    (f"(({table} *)0)->{name}", re.sub(rf"\b{name}\b", "", member, count=1))
                )
    return [f'printf("{what} %ld\\n", (long){what});' for what in shown] + [
        f'_Static_assert(_Generic({member}, {kind}: 1, default: 0), "{member}");'
        for member, kind in typed
    ]


def facts(header, checks, folder):
    lines = ["#include <stddef.h>", "#include <stdio.h>", f'#include "{header}"']
    program = "\n".join([*lines, "int main(void) {", *checks, "}"])
    command = ["cc", "-xc", "-", "-o", folder / "facts"]
    built = subprocess.run(command, input=program, capture_output=True, text=True)
    return built.stderr.splitlines() if built.returncode else run(folder / "facts").splitlines()


def test_every_declaration_agrees(tmp_path):
    checks = checks_of(OURS)
    ours = facts(OURS, checks, tmp_path)
    assert ours == facts(THEIRS, checks, tmp_path)
    assert "#define ORT_API_VERSION 24\n" in THEIRS.read_text()  # The tables' sizes are of 24.
    declared = re.findall(r"TSW_ORT_AT\(\d+,[^,]+,\s+(\w+)|\(\*([A-Z]\w+)\)", OURS.read_text())
    assert {"".join(name) for name in declared} <= set(re.findall(r"(\w+)\) \d", "\n".join(ours)))


@pytest.mark.parametrize(
    ("right", "wrong", "named"),
    [
        ("(9, OrtStatus *, Run,", "(8, OrtStatus *, Run,", "Run"),
        ("(390, bool,", "(390, int,", "TensorTypeAndShape_HasShape"),
        ("ORT_ENABLE_ALL = 99", "ORT_ENABLE_ALL = 4", "ORT_ENABLE_ALL"),
        ("rest[12]", "rest[11]", "sizeof(OrtEp)"),
    ],
)
def test_a_mistake_would_show(tmp_path, right, wrong, named):
    mistaken = tmp_path / "api.h"
    mistaken.write_text(OURS.read_text().replace(right, wrong))
    checks = checks_of(mistaken)
    differing = set(facts(THEIRS, checks, tmp_path)) - set(facts(mistaken, checks, tmp_path))
    assert any(named in line for line in differing)
