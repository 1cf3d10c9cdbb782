"""Seeds for fuzz/tflite.c."""

from collections.abc import Iterator

from ai_edge_litert import schema_py_generated as schema

from support.tflite_models import control_flow, pack, random_graph


def without_weights(data: bytes) -> bytes:
    """Leaves mostly structure for the fuzzer to change."""
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    for buffer in model.buffers[1:]:
        buffer.data = buffer.data[:32]
    for graph in model.subgraphs:
        for tensor in graph.tensors:
            if quantization := tensor.quantization:
                quantization.scale = quantization.scale[:2]
                quantization.zeroPoint = quantization.zeroPoint[:2]
    return bytes(pack(model))


def seeds() -> Iterator[bytes]:
    loop = without_weights(control_flow())
    yield loop
    yield loop.replace(b"TFL3", b"CIR0")
    graphs = (without_weights(random_graph(seed)) for seed in range(60))
    yield from (data for data in graphs if len(data) < 3500)
