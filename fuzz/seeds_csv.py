"""Seeds for fuzz/csv.c."""

from collections.abc import Iterator

from support.tables import EVERY_COLUMN, HOSTILE_NAMES, named_buffers, plan_json, random_csv


def seeds() -> Iterator[bytes]:
    gap = {"lower": 1, "upper": 2, "begin": 0, "end": 4}
    parent = {"id": "a", "lower": 0, "upper": 3, "size": 8, "offset": 0, "gaps": [gap]}
    child = {"id": "b", "lower": 0, "upper": 3, "size": 4, "offset": 4, "hint": 4, "alignment": 2}
    child |= {"parent": "a", "parent_offset": 4}
    texts = [
        EVERY_COLUMN,
        random_csv(12),
        '\ufeffTitle\r\n\r\nBuffer;Start;End;Size;Gaps\r\n"a""b";-3;4;1.048.576;\'-2-0\r\n',
        '# id,begin,upper,size,offset\n\'=1,0,1.0e+00,"4,096",0\n# note\nb,1,2,1 024,-1\n',
        f"id\tlower\tupper\tsize\toffset\na\t{1 - 2**63}\t{2**63 - 1}\t{2**62}\t{2**62 - 1}\n",
        plan_json(named_buffers(HOSTILE_NAMES[:12])),
        plan_json([parent, child], title="t", status="optimal", steps=["ADD"], arena_bytes=8),
        plan_json([], alignment=16, lower_bound_bytes=0),
    ]
    return (text.encode() for text in texts)
