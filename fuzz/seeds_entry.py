"""A sound entry, with and without a weight budget. entry.c has the layout."""

import struct
from collections.abc import Iterator

from onnx import TensorProto, helper

BLOCK_BYTES = 20 << 10


def weight(name: str, offset: int) -> TensorProto:
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=[64, 64])
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in ("location", "nowhere"), ("offset", offset), ("length", 16 << 10):
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def seeds() -> Iterator[bytes]:
    nodes = [
        helper.make_node("Gather", ["u", "x"], ["h"]),
        helper.make_node("MatMul", ["h", "v"], ["y"]),
    ]
    x = helper.make_tensor_value_info("x", TensorProto.INT64, ["n"])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "m", [x], [y], [weight("u", 4096), weight("v", 32768)])
    runs = [(4096, 16 << 10, 0), (32768, 16 << 10, 0), (65536, 0, 0)]
    runs += [(i * BLOCK_BYTES, BLOCK_BYTES, 0) for i in range(3)]
    recipe = bytes(64) + b"".join(struct.pack("=3Q", *run) for run in runs)
    for budget in 0, 20_000:
        tail = struct.pack("=I4B", budget, 0, 0, 7, 0)
        yield recipe + tail + helper.make_model(graph).SerializeToString()
