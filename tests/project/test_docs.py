"""The manual's code runs, and its links and names lead somewhere."""

import os
import re
import sys

import onnx
import pytest
from onnx import parser

from support.paths import BUILD, ROOT
from support.shell import run

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = [
    pytest.param(language, code, id=f"{page.name}-{index}")
    for page in PAGES
    for index, (language, code) in enumerate(
        re.findall(r"^```(c|python)\n(.*?)^```", page.read_text(), re.M | re.S)
    )
]
MODEL = """<ir_version: 10, opset_import: ["": 21]>
    twice (float[batch, 4] x) => (float[batch, 4] y) { sum = Add(x, x)  y = Relu(sum) }"""


@pytest.mark.unsanitized
@pytest.mark.parametrize(("language", "code"), BLOCKS)
def test_code_runs(language, code, tmp_path):
    onnx.save(parser.parse_model(MODEL), tmp_path / "model.onnx")
    source = tmp_path / ("main.c" if language == "c" else "main.py")
    source.write_text(code)
    if language == "python":
        run(
            sys.executable,
            source,
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(BUILD / "python")},
        )
        return
    flags = ["-std=c11", "-Wall", "-Werror", f"-I{ROOT}/include", f"-L{BUILD}/lib"]
    run("cc", *flags, source, "-ltenstow", "-lm", f"-Wl,-rpath,{BUILD}/lib", "-omain", cwd=tmp_path)
    run(tmp_path / "main", cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_names_exist(page):
    text = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    code = "".join(
        path.read_text() for path in [*ROOT.glob("include/*/*"), *ROOT.glob("src/*/*.[ch]")]
    )
    names = set(re.findall(r"\b(?:tsw|TSW)_\w+", code))
    assert set(re.findall(r"\b(?:tsw|TSW)_\w*[^\W_]\b", text)) - names == set()


def test_the_readme_opens_with_the_example():
    assert f"```c\n{(ROOT / 'examples/run.c').read_text()}```" in (ROOT / "README.md").read_text()
