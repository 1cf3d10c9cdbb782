"""docs/commands.md against each command's --help."""

import re

from support.paths import ROOT


def test_the_page_lists_exactly_the_options_that_exist(tenstow):
    page = (ROOT / "docs" / "commands.md").read_text()
    shared = re.findall(r"\| `(--[a-z-]+)", (ROOT / "docs" / "options.md").read_text())
    sections = dict(re.findall(r"^## ([a-z]+)\n(.*?)(?=^## )", page, re.M | re.S))
    assert list(sections) == re.findall(r"^  ([a-z]+)  ", tenstow("--help").stdout, re.M)
    for command, text in sections.items():
        offered = re.findall(r"^  (?:-o, )?(--[a-z-]+)", tenstow(command, "--help").stdout, re.M)
        listed = re.findall(r"`(--[a-z-]+)", " ".join(re.findall(r"^\|[^|]*", text, re.M)))
        for row in re.findall(r"^\|([^|]*)\| See \[options\]", text, re.M):
            assert [name for name in re.findall(r"--[a-z-]+", row) if name not in shared] == []
        assert {*listed, "--json", "--help"} == set(offered), command
