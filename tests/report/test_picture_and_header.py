"""The SVG through an XML parser, and the header through a C and a C++ compiler."""

import json
import re
import subprocess
from xml.etree import ElementTree

import pytest

from support.paths import ROOT
from support.tables import HOSTILE_NAMES, named_buffers, plan_json, random_csv

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def render(tenstow, tmp_path):
    def plan(text, name, *options):
        (tmp_path / "in").write_bytes(text.encode(errors="surrogateescape"))
        outputs = ["-o", tmp_path / name, "-o", tmp_path / "plan.json"]
        tenstow("plan", tmp_path / "in", *outputs, *options)
        return tmp_path / name, json.loads((tmp_path / "plan.json").read_text())

    return plan


def texts(path):
    return ["".join(text.itertext()) for text in ElementTree.parse(path).iter(f"{SVG}text")]


def test_rectangles_are_to_scale(render):
    text = "id,lower,upper,size,offset\nlow,0,2,1024,0\nhigh,1,4,3072,1024\n"
    path, _ = render(text, "plan.svg", "--capacity", "5KiB")
    found = re.findall(r"M(\d+) (\d+)h(\d+)v-(\d+)h-\d+z", path.read_text())
    (x, y, width, height), high = ([int(number) for number in box] for box in found[:2])
    expected = [x + width / 2, y - height, 1.5 * width, 3 * height]
    assert high == pytest.approx(expected, abs=3)
    assert {"low", "high", "peak at step 1", "capacity"} <= set(texts(path))
    assert "2 buffers \u00b7 lower bound 4 KiB \u00b7 arena 4 KiB" in texts(path)


def test_names_stay_text_in_the_picture(render):
    names = [*HOSTILE_NAMES, "bell\a"]
    path, _ = render(plan_json(named_buffers(names), title="<a>&", steps=["<b>"]), "plan.svg")
    tags = {element.tag.removeprefix(SVG) for element in ElementTree.parse(path).iter()}
    assert tags == {"svg", "title", "g", "path", "circle", "text", "tspan"}
    wanted = {"<a>&", "peak at step 0, <b>", "<!--<script>", "]]>&amp;", "=1+1", "bell\ufffd"}
    assert wanted <= set(texts(path))
    path, _ = render("id,lower,upper,size\ncaf\udce9,0,1,1\n", "plan.svg")
    assert "caf\ufffd" in texts(path)


def test_a_large_plan_makes_a_small_picture(render):
    path, _ = render(random_csv(60_000), "plan.svg", "--strategy", "first-fit")
    assert any(text.startswith("60,000 buffers") for text in texts(path))
    assert path.stat().st_size < 2**20


def test_the_readmes_picture_has_the_examples_figures(render):
    path, _ = render((ROOT / "examples" / "unet.csv").read_text(), "plan.svg")
    assert texts(path)[1] == texts(ROOT / "docs" / "plan.svg")[1]


PROGRAM = r"""
#include "7 my-net.h"
#include "7 my-net.h"
#include <stdio.h>
static const PLAN_7_MY_NET_BYTES_T offsets[] = PLAN_7_MY_NET_OFFSETS, sizes[] = PLAN_7_MY_NET_SIZES;
static const char *const names[] = PLAN_7_MY_NET_NAMES;
static unsigned char arena[PLAN_7_MY_NET_ARENA_BYTES];
int main(void) {
    unsigned i;
    printf("%zu %u %u%c", sizeof arena, PLAN_7_MY_NET_ARENA_ALIGNMENT,
           PLAN_7_MY_NET_OFFSET_a_b__15, 0);
    for (i = 0; i < PLAN_7_MY_NET_BUFFER_COUNT; i++)
        printf("%u %u %s%c", (unsigned)offsets[i], (unsigned)sizes[i], names[i], 0);
    return arena[0];
}
"""
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]


@pytest.mark.parametrize("compiler", [["cc", "-std=c99"], ["c++", "-std=c++11", "-xc++"]])
def test_the_header_compiles_and_holds_the_plan(render, tmp_path, compiler):
    buffers = named_buffers([*HOSTILE_NAMES, "???", "!!!"])
    buffers[0]["alignment"] = 64
    _, plan = render(plan_json(buffers), "7 my-net.h", "--align", "16")
    (tmp_path / "main.c").write_text(PROGRAM)
    subprocess.run([*compiler, *STRICT, "main.c", "-o", "main"], cwd=tmp_path, check=True)
    first, *rest = subprocess.check_output(tmp_path / "main").decode().split("\0")[:-1]
    assert first == f"{plan['arena_bytes']} 64 {plan['buffers'][15]['offset']}"
    assert rest == [f"{b['offset']} {b['size']} {b['id']}" for b in plan["buffers"]]


@pytest.mark.parametrize(("rows", "bits"), [("", 32), (f"a,0,1,{2**33}\n", 64)])
def test_empty_and_huge_headers_compile(render, rows, bits):
    path, _ = render("id,lower,upper,size\n" + rows, "plan.h")
    source = path.read_text() + "const PLAN_BYTES_T sizes[] = PLAN_SIZES;\n"
    assert f"typedef uint{bits}_t" in source
    subprocess.run(["cc", *STRICT, "-fsyntax-only", "-xc", "-"], input=source.encode(), check=True)
