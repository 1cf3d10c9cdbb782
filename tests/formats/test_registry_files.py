"""Registry files, as `tenstow inspect` reads them."""

import json
import resource

import pytest

TENSOR = {"name": "past_%d", "dtype": "float16", "shape": [1, "n + 1", None], "layers": 2}


def registry(**changes):
    return {"format": "tenstow-registry", "version": 1, "tensors": [TENSOR]} | changes


def with_tensor(**changes):
    return registry(tensors=[TENSOR | changes])


@pytest.fixture
def save(tmp_path):
    def write(content):
        path = tmp_path / "model.json"
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return path

    return write


@pytest.mark.parametrize(
    "content",
    [
        registry(),
        "\ufeff\r\n" + json.dumps(registry(), indent="\t", sort_keys=True).replace("\n", "\r\n"),
        with_tensor(dtype="Float16", io="INPUT", shape=[1.0, "n + 1", -1]),
    ],
)
def test_lists_expanded_tensors(tenstow, save, content):
    found = tenstow.json("inspect", save(content))
    assert found["tensors"] == [
        {"name": name, "dtype": "float16", "shape": [1, "n + 1", None], "io": "input"}
        for name in ("past_0", "past_1")
    ]
    assert found["symbols"] == [{"name": "n", "min": 0, "max": None}]


def test_the_table_keeps_names_as_text(tenstow, save):
    content = registry(
        symbols=[{"name": "n", "min": 1, "max": 2048}],
        tensors=[
            {"name": "\x1b[2J\nx", "dtype": "int8", "shape": [2048]},
            {"name": "y", "dtype": "int8", "shape": ["n"], "io": "output"},
        ],
        state=[{"output": "y", "input": "\x1b[2J\nx"}],
    )
    rows = [line.split() for line in tenstow("inspect", save(content)).stdout.splitlines()]
    assert ["input", "?[2J?x", "int8", "[2048]", "2.0", "KiB"] in rows
    assert ["symbols", "n", "from", "1", "to", "2,048"] in rows
    assert ["state", "pairs", "1"] in rows


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (json.dumps(registry())[:-1] + ",}", "line 1, column"),
        ("// mine\n" + json.dumps(registry()), "JSON with a comment"),
        (registry(version="1"), '"version", as a number'),
        (registry(version=2), "has version 2"),
        (registry(format="other"), 'needs "format"'),
        (registry(colour=1), 'no key "colour"; the keys are "format", "version", "symbols"'),
        (with_tensor(Shape=[]), 'tensors[0]: there is no key "Shape"; the keys are "name", '),
        (with_tensor(name=3), 'tensors[0]: "name" must be text'),
        (with_tensor(io=None), '"io" must be text'),
        (registry(tensors=[{"name": "x", "shape": []}]), 'tensors[0]: "dtype" is missing'),
        (registry(symbols=["n"]), 'symbols[0]: it must be an object with the key "name"'),
        (registry(state=[{"output": "a"}]), 'state[0]: "input" is missing'),
        (registry(symbols=[{"name": "n ", "max": 9}]), 'no shape uses "n "'),
        (registry(symbols={}), '"symbols" must be a list'),
        (registry(symbols=[{"name": "n"}] * 2), 'symbols[1]: the name "n" is taken'),
        (registry(symbols=[{"name": "n", "max": 1.5}]), '"max" must be a whole number'),
        (
            registry(tensors=[TENSOR] * 2),
            'tensors[1]: tensor "past_%d": the name "past_0" is taken',
        ),
        (registry(state=[{"output": "a", "input": "b"}]), 'no output "a"'),
        (with_tensor(dtype="half"), '"half" is not a dtype'),
        (with_tensor(io="both"), '"both" is not input'),
        (with_tensor(shape=3), '"shape" must be a list'),
        (with_tensor(shape=[1] * 9), "rank is 9"),
        (with_tensor(shape=[-2]), 'an extent of "shape" must be'),
        (with_tensor(shape=["n +"]), "at character 4"),
        (with_tensor(name="past"), "no %d"),
    ],
)
def test_errors_give_the_file_the_place_and_the_cause(tenstow, save, content, words):
    message = tenstow.refuses("inspect", save(content))
    assert "model.json: " in message
    assert words in message


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (with_tensor(layers=2**31), "from 0 to 1000000"),
        (with_tensor(layers=10**6, name="%d" + "x" * 9999), "more than 64.0 MiB"),
        (with_tensor(layers=10**6, name="%d" * 9999), "more than 64.0 MiB"),
        (with_tensor(shape=["(" * 4000]), "nests"),
        ('{"tensors":' + "[" * 10**6, "depth"),
    ],
    ids=["layers", "text", "name", "expression", "json"],
)
def test_limits_hold_within_256_mib_and_a_cpu_second(tenstow, save, content, words):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (256 << 20, 256 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (1, 1))

    assert words in tenstow.refuses("inspect", save(content), preexec_fn=limit)
