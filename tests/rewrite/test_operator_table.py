"""The operator table, against the operators that ONNX Runtime has."""

import re

from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from support.paths import ROOT

TEXT = (ROOT / "src/graph/edit/operator_table.h").read_text()
DOMAINS = {"STANDARD": "", "MICROSOFT": "com.microsoft", "NCHWC": "com.microsoft.nchwc"}
ROWS = {
    (DOMAINS[macro], name): fields
    for macro, name, fields in re.findall(r"^(\w+)\((\w+), (.*?)\)$", TEXT, re.M | re.S)
    if macro != "TENSTOW"
}
SCHEMAS = {
    (schema.domain, schema.name): schema
    for schema in sorted(get_all_operator_schema(), key=lambda schema: schema.since_version)
}


def test_every_row_is_an_operator_of_its_domain():
    assert len(ROWS) > 150
    assert set(ROWS) - set(SCHEMAS) == set()


def test_the_inputs_that_rows_name_are_what_they_say():
    for key, fields in ROWS.items():
        inputs = [formal.name for formal in SCHEMAS[key].inputs]
        assert all(int(index) < len(inputs) for index in re.findall(r"IN\((\d+)", fields)), key
        for index in re.findall(r"cache_input = (\d+)", fields):
            assert inputs[int(index)] in ("past", "past_key"), key
