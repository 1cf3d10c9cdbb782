"""The .npy reader and writer, against NumPy."""

import io
import itertools
import subprocess

import ml_dtypes
import numpy as np
import pytest

from support.paths import BUILD

DTYPES = "b1 i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16"
SHAPES = [(), (0,), (5,), (3, 0, 2), (1, 7), (3, 4), (2, 3, 70), (67, 3), (2, 1, 3, 1, 2, 2, 1, 3)]


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def by_hand(header, data=b""):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + data


def pass_through(folder, files, dtype="any"):
    arguments = []
    for i, data in enumerate(files):
        (folder / f"{i}").write_bytes(data)
        arguments += [dtype, f"{i}", f"{i}.npy"]
    command = [BUILD / "tests" / "tool_npy", *arguments]
    return subprocess.check_output(command, cwd=folder, text=True).splitlines()


def test_every_layout_gives_the_same_array(tmp_path):
    random, arrays = np.random.default_rng(0), []
    for code, shape, end, order in itertools.product(DTYPES.split(), SHAPES, "<>", "CF"):
        values = random.integers(100, size=shape) * (1 + 2j if code[0] == "c" else 1)
        arrays.append(np.array(values, end + code, order=order))
    files = [npy(array, (1 + i % 3, 0)) for i, array in enumerate(arrays)]
    for i, (array, line) in enumerate(zip(arrays, pass_through(tmp_path, files), strict=True)):
        found = np.load(tmp_path / f"{i}.npy")
        np.testing.assert_array_equal(
            found, array.astype(array.dtype.newbyteorder("=")), strict=True
        )
        plain = not array.size or (array.dtype.isnative and array.flags.c_contiguous)
        assert line.startswith("view" if plain else "copy")


@pytest.mark.parametrize(
    ("name", "memory"),
    [
        ("bfloat16", "803f80bf"),
        ("float8_e4m3fn", "38b80038"),
        ("float8_e5m2", "3cbc003c"),
        ("int4", "f11001"),
        ("int2", "4d01"),
        ("float4_e2m1fn", "a22002"),
        ("float6_e2m3fn", "080a2008"),
        ("float6_e3m2fn", "0c0b300c"),
    ],
)
def test_types_that_numpy_lacks_are_raw_elements(tmp_path, name, memory):
    array = np.array([1, -1, 0, 1, 1]).astype(getattr(ml_dtypes, name))
    assert pass_through(tmp_path, [npy(array)], name)[0].split()[1] == memory
    np.testing.assert_array_equal(np.load(tmp_path / "0.npy").view(array.dtype), array)


def test_headers_from_other_writers(tmp_path):
    data = np.float32([1, 2]).tobytes()
    headers = [
        "{'descr':'<f4','fortran_order':False,'shape':(2L,)}\n",
        '{"shape": (2, ), "fortran_order": True, "descr": "=f4"}\n',
    ]
    for i, _ in enumerate(pass_through(tmp_path, [by_hand(header, data) for header in headers])):
        assert np.load(tmp_path / f"{i}.npy").tolist() == [1, 2]


def shaped(shape):
    return by_hand(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (npy(np.zeros(3)), "holds float64 but float32 is needed"),
        (npy(np.array(["a"])), "holds text"),
        (npy(np.array([None])), "pickled"),
        (npy(np.zeros(2, "f4,f4")), "records"),
        (npy(np.zeros(2, "M8[s]")), "type '<M8[s]'"),
        (npy(np.zeros((1,) * 9, "f4")), "more than 8 dimensions"),
        (npy(np.zeros(9, "f4"))[:-1], "cut short"),
        (npy(np.zeros(9, "f4"))[:40], "expected more bytes"),
        (b"\x93NUMPY\4\0" + bytes(20), "version 4"),
        (shaped((1 << 31, 1 << 31)), "cut short"),
        (shaped((1 << 64,)), "below 2^63"),
        (shaped((-1,)), "expected an extent"),
        (shaped(3), "in parentheses"),
        (by_hand("{'descr': '<f4'}"), "descr, fortran_order and shape"),
        (b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_bad_files_are_refused_with_the_cause(tmp_path, data, words):
    assert words in pass_through(tmp_path, [data], "float32")[0]
