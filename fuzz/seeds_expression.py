"""Seeds for the expression parser."""

from collections.abc import Iterator

TEXTS = [
    "p2o.DynamicDimension.0 + 1",
    "(((height - 1)//8)) + 1",
    "floor(floor(W/2 - 1/2)/2) + ceiling(N/3)**2",
    "past + (PythonMod(-past, 8))",
    "TruncToInt(1.5*ToFloat(height))",
    "Max(1, Min(a, b), round(a % 7 / 2)) * Abs(CeilDiv(a, b) - 2**-b)",
]


def seeds() -> Iterator[bytes]:
    for index, text in enumerate(TEXTS):
        yield index.to_bytes(8, "little") + text.encode()
