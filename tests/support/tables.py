"""Tables of buffers for tests, fuzz seeds and benchmarks, and a slow check of a plan."""

import csv
import json
import random

HOSTILE_NAMES = [
    "</script><script>window.hacked=1</script>",
    "<!--<script>",
    '"><img src=x onerror="window.hacked=1">',
    "*/ #error hacked /*",
    "../x",
    "=1+1",
    "'=1+1",
    " =1+1",
    "+SUM(A1)",
    "-2+3",
    "@cmd",
    "\t=1",
    "a;=1+1",
    "'plain",
    "a,b",
    "a/b",
    "a_b",
    'say "hi"',
    "two\nlines",
    "cr\rlf\r\n",
    "trigraph??/",
    "back\\",
    "%s%n%d",
    "]]>&amp;",
    "__proto__",
    "# comment",
    " spaced ",
    "\u00e9\u5c42\U0001f600\u2028\uffff",
    "x" * 300 + "1",
    "x" * 300 + "2",
]

EVERY_COLUMN = """\
id,lower,upper,size,alignment,hint,gaps,parent,parent_offset,offset
whole,0,6,96,32,-1,,,,
left,0,2,48,1,-1,,whole,0,
right,1,3,48,16,-1,,whole,48,
idle,0,9,64,1,-1,1-3 5-7@16:32,,,
pinned,2,8,10,1,-1,,,,200
wish,7,9,8,4,100,,,,
nothing,4,5,0,1,-1,,,,
"""


def plan_json(buffers, **more):
    return json.dumps({"format": "tenstow-plan", "version": 1, **more, "buffers": buffers})


def named_buffers(names):
    """Each wide and tall enough to be labelled in a picture."""
    return [
        {"id": name, "lower": i // 4, "upper": i // 4 + 1, "size": 4096, "shape": name}
        for i, name in enumerate(names)
    ]


def random_csv(count, seed=0):
    """Short-lived scratch among a few long-lived buffers."""
    rng = random.Random(seed)
    lines = ["id,lower,upper,size"]
    for i in range(count):
        life = rng.randint(1, 2000 if i % 50 == 0 else 12)
        lines.append(f"block{i // 20}/tensor{i % 20},{i},{i + life},{int(2 ** rng.uniform(6, 22))}")
    return "\n".join(lines) + "\n"


def read_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def bytes_in_use(buffers, step):
    """For a plan's JSON: the set of addresses that each buffer holds at `step`."""
    held = {}
    for buffer in buffers:
        begin, end = 0, buffer["size"] * (buffer["lower"] <= step < buffer["upper"])
        for gap in buffer.get("gaps", []):
            if gap["lower"] <= step < gap["upper"]:
                begin, end = gap.get("begin", 0), gap.get("end", 0)
        held[buffer["id"]] = set(range(buffer["offset"] + begin, buffer["offset"] + end))
    return held
