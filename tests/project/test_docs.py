"""The manual's code runs, and its links and names lead somewhere."""

import json
import os
import re
import sys
from xml.etree import ElementTree

import onnx
import pytest
from huggingface_hub import hf_hub_download
from onnx import parser

from support.paths import BUILD, CACHE, ROOT
from support.shell import run

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = [
    pytest.param(language, code, id=f"{page.name}-{index}")
    for page in PAGES
    if page.name != "tutorial.md"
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
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", text):
        titles = re.findall(r"^#+ (.*)", (page.parent / (path or page.name)).read_text(), re.M)
        assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in titles]
    code = "".join(
        path.read_text() for path in [*ROOT.glob("include/*/*"), *ROOT.glob("src/*/*.[ch]")]
    )
    names = set(re.findall(r"\b(?:tsw|TSW)_\w+", code))
    assert set(re.findall(r"\b(?:tsw|TSW)_\w*[^\W_]\b", text)) - names == set()


def test_the_guide_to_c_opens_with_the_example():
    page = (ROOT / "docs/onnxruntime.md").read_text()
    assert f"```c\n{(ROOT / 'examples/run.c').read_text()}```" in page


@pytest.mark.unsanitized
def test_the_tutorial(tmp_path, cache):
    page = (ROOT / "docs/tutorial.md").read_text()
    [(repository, name)] = re.findall(r"^curl .*\.co/(\S+)/resolve/main/(\S+)", page, re.M)
    model = hf_hub_download(repository, name, cache_dir=CACHE / "huggingface")
    (tmp_path / "model.onnx").symlink_to(model)
    [program] = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    (tmp_path / "embed.py").write_text(program)
    path = os.pathsep.join([str(BUILD / "bin"), os.path.dirname(sys.executable)])
    env = os.environ | {"PYTHONPATH": str(BUILD / "python"), "PATH": path}
    lines = "".join(re.findall(r"^```sh\n(.*?)^```", page, re.M | re.S)).splitlines()[1:]
    printed = {line: run(*line.split(), cwd=tmp_path, env=env) for line in lines}
    assert len(lines) == 8 and "MiniLM" in printed["tenstow cache"]
    assert len({text for line, text in printed.items() if "embed.py" in line}) == 1


def test_the_chart_is_to_scale(tmp_path):
    sizes = {"defaults": (400, 500), "expert": (100, 300), "tenstow": (25, 250)}
    figures = {
        name: {"private_bytes": private << 20, "resident_bytes": resident << 20}
        for name, (private, resident) in sizes.items()
    }
    results = {"headline": {"1": {"workloads": {"whisper": figures}}}}
    (tmp_path / "in.json").write_text(json.dumps(results))
    command = [sys.executable, ROOT / "bench/draw_memory.py", "in.json", "-o", "out.svg"]
    run(*command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT / "tests")})
    chart = ElementTree.parse(tmp_path / "out.svg")
    widths = [float(bar.get("width")) for bar in chart.findall("{*}rect")[-6:]]
    assert [round(500 * width / widths[0]) for width in widths] == [500, 400, 300, 100, 250, 25]
    assert chart.findall("{*}text")[-1].text == "25 (250)"
