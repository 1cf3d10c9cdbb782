"""Small arrays in every layout."""

import io
import itertools
from collections.abc import Iterator

import numpy as np


def seeds() -> Iterator[bytes]:
    dtypes = ["|b1", "<i2", ">f4", ">c16", "|V1", "|V2"]
    for i, (dtype, shape) in enumerate(itertools.product(dtypes, [(), (0, 2), (5,), (2, 3, 2)])):
        stream = io.BytesIO()
        array = np.zeros(shape, dtype)
        np.lib.format.write_array(stream, array.T if i % 3 else array, (1 + i % 3, 0))
        yield stream.getvalue()
