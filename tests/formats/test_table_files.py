"""CSV and a plan's JSON, as programs, people and spreadsheets write them."""

import json

import pytest

from support.tables import EVERY_COLUMN, HOSTILE_NAMES, named_buffers, plan_json, read_rows

CLEAN = "id,lower,upper,size\na,0,2,1234567\nb,1,3,4096\nc,2,4,10\n"
HEADER = "id,lower,upper,size\n"


@pytest.fixture
def planned(tenstow, tmp_path):
    """Plans some text, and returns the output with that ending."""

    def plan(text, ending="csv", *options):
        (tmp_path / "in").write_bytes(text if isinstance(text, bytes) else text.encode())
        tenstow("plan", tmp_path / "in", "-o", tmp_path / f"out.{ending}", *options)
        return (tmp_path / f"out.{ending}").read_bytes().decode(errors="surrogateescape")

    return plan


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


SAME_AS_CLEAN = {
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " ,\t"),
    "quotes": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "header case": CLEAN.replace(HEADER, "ID,Lower,UPPER,Size\n"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": 'Buffers of "net, size 3\nExported 2026-01-02,,,\n\n' + CLEAN,
    "comments": "# made by hand\n" + CLEAN + "# the end\n",
    "empty columns": each_line(lambda line: "," + line + "," * 100),
    "pandas": CLEAN.replace("4096", "4096.0"),
    "numpy": "# " + CLEAN.replace("4096", "4.096000000000000000e+03"),
    "thousands": CLEAN.replace("1234567", '"1,234,567"').replace("4096", '"4,096"'),
    "german": CLEAN.replace(",", ";").replace("1234567", "1.234.567").replace("4096", "4096,00"),
    "french": CLEAN.replace("4096", "4\u202f096"),
    "signs and zeros": CLEAN.replace("4096", "+004096"),
}


@pytest.mark.parametrize("text", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_ordinary_csv_gives_the_clean_result(planned, text):
    assert planned(text) == planned(CLEAN)


def test_a_plan_is_the_inputs_rows_plus_offset(planned):
    text = "size,end,buffer_id,begin,gaps\n8,3,a,-2,'-1-0 2-2@0:4\n8,0,b,-1,\n"
    assert planned(text) == (
        "size,end,buffer_id,begin,gaps,offset\n8,3,a,-2,'-1-0 2-2@0:4,0\n8,0,b,-1,,0\n"
    )
    assert json.loads(planned(text, "json"))["buffers"][0] == {
        **{"id": "a", "lower": -2, "upper": 4, "size": 8, "offset": 0},
        "gaps": [{"lower": -1, "upper": 1}, {"lower": 2, "upper": 3, "begin": 0, "end": 4}],
    }


def test_every_column_survives_csv_and_json(planned):
    first = planned(EVERY_COLUMN)
    for given, written in zip(EVERY_COLUMN.splitlines(), first.splitlines(), strict=True):
        assert written.startswith(given)
    assert planned(first) == first
    assert planned(planned(first, "json")) == first


def test_json_as_other_programs_write_it(planned):
    plan = json.loads(planned(EVERY_COLUMN, "json"))
    expected = planned(json.dumps(plan))
    plan["buffers"][0] |= {"size": 96.0, "parent": None}
    text = "\ufeff" + json.dumps(plan, indent="\t", sort_keys=True).replace("\n", "\r\n")
    assert planned(text) == expected


def test_names_stay_text_and_come_back(tenstow, planned, tmp_path):
    planned(plan_json(named_buffers(HOSTILE_NAMES)))
    for row in read_rows(tmp_path / "out.csv"):
        assert row["id"].lstrip()[0] not in "=+-@"
    assert tenstow.json("verify", tmp_path / "out.csv")["valid"]
    back = json.loads(planned((tmp_path / "out.csv").read_bytes(), "json"))
    assert [buffer["id"] for buffer in back["buffers"]] == HOSTILE_NAMES


def test_a_control_character_does_not_make_csv_a_model(tenstow, planned, tmp_path):
    assert planned(HEADER + "\x1b[1m,0,1,1\n").endswith("\n\x1b[1m,0,1,1,0\n")
    assert tenstow.json("inspect", tmp_path / "in")["buffers"] == 1


def test_names_that_are_not_utf8_stay_apart(planned):
    text = HEADER.encode() + b"caf\xe9,0,1,1\ncaf\xe8,0,1,1\n\xed\xa0\x80,0,1,1\n"
    assert "caf\udce9," in planned(text)
    names = [buffer["id"] for buffer in json.loads(planned(text, "json"))["buffers"]]
    assert names == ["caf\\xE9", "caf\\xE8", "\\xED\\xA0\\x80"]


ONE = {"id": "a", "lower": 0, "upper": 1, "size": 1}
GAPS = "id,lower,upper,size,gaps\na,0,9,8,"
PARENTS = "id,lower,upper,size,parent,parent_offset\n"
REFUSED = [
    ("", "empty"),
    ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ("<!DOCTYPE html><p>Not found", "web page"),
    (CLEAN.encode("utf-16"), "UTF-16"),
    ("some prose\n", "line 1: expected a header"),
    ("title\nz,0,1,2\n" + CLEAN, "line 2: expected a header"),
    ("id,lower,size\n", 'line 1: the column "upper" is missing'),
    ("\nid,lower,upper,size,pool\n", 'line 2: unknown column "pool"'),
    ("id,lower,upper,end,size\n", 'duplicate column: "end" says the same as "upper"'),
    (",id,lower,upper,size\n7,a,0,1,1\n", 'line 2: "7" is in column 1, which has no name'),
    (HEADER + "a,0,1\n", "line 2: the header has 4 columns but this row has 3"),
    (HEADER + "a,0,1,4,096\n", "but this row has 5"),
    (HEADER + "a" + ",1" * 70, "more than 64 cells"),
    (HEADER + '"a\nb",0,1,1\r\nc,x,1,1\n', 'line 4: lower "x" is not a whole number'),
    (HEADER + "a,0,1,\n", 'size "" is empty'),
    (HEADER + "a,0,1,-1\n", "is negative"),
    (HEADER + "a,0,1,1.5\n", "not a whole number"),
    (HEADER + "a,0,1,4KiB\n", "not a whole number"),
    (HEADER + "a,0,1,1.000\n", "decimal point or a thousands mark"),
    ("id;lower;upper;size\na;0;1;4,096\n", "decimal point or a thousands mark"),
    (HEADER + "a,0,1,1.05E+06\n", "may have been rounded"),
    (HEADER + f"a,0,1,{2**63}\n", "too large"),
    (HEADER + f"a,0,1,{2**64 + 5}\n", "too large"),
    (f"id,lower,end,size\na,0,{2**63 - 1},1\n", "too large"),
    (HEADER + "a,5,4,1\n", 'line 2: "a" ends before it starts'),
    (CLEAN + "Total,3,9,1238673\n", "is the sum of the others"),
    (CLEAN + "a\0,0,1,1\n", "line 5: a name holds a NUL byte"),
    ("x" * (2**16 - 20) + "\nid,lower,upper,size,alignment\n", "line 2: expected a header"),
    (HEADER + "a,0,1,1E+06\n", "may have been rounded"),
    (HEADER + ",0,1,1\n", "the id is empty"),
    (CLEAN + "a,0,1,1\n", "line 5: duplicate id"),
    (HEADER + '"a,0,1,1\n', "line 2: a quote is never closed"),
    (HEADER + '"a"b,0,1,1\n', "text follows the quote"),
    ("id,lower,upper,size,alignment\na,0,1,1,0\n", "must be at least 1"),
    (GAPS + "3-May", 'the gap "3-May" is not like'),
    (GAPS + "1-2@4", "is not like"),
    (GAPS + "5-3", "ends before it starts"),
    (GAPS + "5-10", "not within the buffer's lifetime"),
    (GAPS + "4-6 1-5", "overlaps"),
    (GAPS + "1-2@0:9", "bytes that the buffer does not have"),
    (PARENTS + "a,0,1,1,b,0\n", 'the parent of "a" is "b", but no buffer has that id'),
    (PARENTS + "a,0,1,1,,4\n", "no parent"),
    (PARENTS + "a,0,1,1,b,0\nb,0,1,1,a,0\n", "inside itself"),
    (PARENTS + "a,0,1,8,,\nb,0,1,8,a,1\n", "its parent"),
    ("[]", "not a plan"),
    ('{"tensors": []}', "not a plan"),
    ('{"buffers": []}', 'no "format"'),
    ('{"format": "other"}', '"format" must be'),
    ('{"format": "tenstow-plan",\n"version": 2}', "line 2: this is version 2"),
    ('{"version": 1, "version": 1}', "duplicate key"),
    ('{"version": 1, 2: 1}', "expected a key"),
    (plan_json([ONE])[:-1], "the file ends"),
    (plan_json([ONE]) + "\n{}", "line 2: text follows"),
    (plan_json([ONE]).replace("0,", "01,"), "invalid token"),
    (plan_json([ONE]).replace('"size"', '"size": 2, "size"'), "duplicate object key"),
    (plan_json([ONE, ONE]).replace("}, ", "},\n"), "line 2: duplicate id"),
    (plan_json([ONE], pool=1), 'unknown key "pool"'),
    (plan_json([ONE | {"pool": 1}]), 'unknown key "pool"'),
    (plan_json([{"id": "a"}]), 'no "lower"'),
    (plan_json([ONE | {"id": 1}]), '"id" must be a string'),
    (plan_json([ONE | {"size": 1.5}]), '"size" must be a whole number'),
    (plan_json([ONE | {"size": -1}]), '"size" is negative'),
    (plan_json([ONE | {"size": 2**64}]), "too big"),
    (plan_json([ONE | {"gaps": "0-1"}]), "must be a list"),
    (plan_json([ONE], title="x" * 2**20), "longer than 1 MiB"),
    ('{"buffers": [' + "[" * 100_000, "depth"),
]


@pytest.mark.parametrize(("text", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_bad_input_names_the_file_the_place_and_the_cause(tenstow, tmp_path, text, cause):
    path = tmp_path / "bad"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    message = tenstow.refuses("plan", path, "-o", tmp_path / "out.csv")
    assert message.startswith(f"tenstow: {path}: ")
    assert message.count(str(path)) == 1
    assert cause in message
    assert list(tmp_path.iterdir()) == [path]
