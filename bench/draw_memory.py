"""Draws the README's chart from bench_memory.py's figures: its headline section on one thread."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from xml.sax.saxutils import escape

from memory_tables import Results, mib
from support.paths import CACHE, ROOT
from workloads import WORKLOADS

# A contender's label and colour. The colours differ in lightness too.
CONTENDERS = {
    "defaults": ("ONNX Runtime's defaults", "#6b7280"),
    "expert": ("Set up by an expert", "#d98c1f"),
    "tenstow": ("tenstow", "#0b57d0"),
}
WIDTH, LEFT, RIGHT, TOP = 820, 190, 110, 84
BAR, GAP = 14, 12
TITLE = "Peak memory in MiB, over loading and two runs"
NOTE = "Solid: private memory, which the system cannot take back. Pale, in brackets: all resident."


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(words)}</text>'


def bar(x: float, y: float, width: float, colour: str, opacity: float = 1) -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{BAR - 2}"'
    return f'<rect {place} fill="{colour}" opacity="{opacity}"/>'


def draw(results: Results) -> Iterator[str]:
    group = len(CONTENDERS) * BAR + GAP
    height = TOP + group * len(results)
    most = max(each["resident_bytes"] for row in results.values() for each in row.values())
    scale = (WIDTH - LEFT - RIGHT) / most
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {height}" '
        'font-family="sans-serif" font-size="12" fill="#1f2328">'
    )
    yield f"<title>{TITLE}</title>"
    yield '<rect width="100%" height="100%" fill="white"/>'
    yield text(16, 24, TITLE, ' font-size="15" font-weight="bold"')
    yield text(16, 43, NOTE)
    for column, (label, colour) in enumerate(CONTENDERS.values()):
        yield bar(LEFT + 190 * column, 56, BAR - 2, colour)
        yield text(LEFT + 190 * column + BAR + 4, 66, label)
    for row, (workload, contenders) in enumerate(results.items()):
        top = TOP + row * group
        yield text(LEFT - 10, top + 1.7 * BAR, WORKLOADS[workload].title, ' text-anchor="end"')
        for line, (name, (_, colour)) in enumerate(CONTENDERS.items()):
            y, figures = top + line * BAR, contenders[name]
            private, resident = figures["private_bytes"], figures["resident_bytes"]
            yield bar(LEFT, y, resident * scale, colour, 0.2)
            yield bar(LEFT, y, private * scale, colour)
            weight = ' font-weight="bold"' * (name == "tenstow")
            label = f"{mib(private)} ({mib(resident)})"
            yield text(LEFT + resident * scale + 5, y + 10, label, f' font-size="11"{weight}')
    yield "</svg>\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", nargs="?", type=Path, default=CACHE / "bench-memory.json")
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "docs" / "memory.svg")
    arguments = parser.parse_args()
    try:
        results = json.loads(arguments.json.read_text())["headline"]["1"]["workloads"]
        drawing = "\n".join(draw(results))
    except KeyError as missing:
        parser.error(
            f"{arguments.json} lacks {missing}: it needs bench_memory.py's headline section, "
            "on one thread, with all contenders"
        )
    arguments.output.write_text(drawing)


if __name__ == "__main__":
    main()
