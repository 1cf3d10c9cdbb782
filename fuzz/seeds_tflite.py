"""Seeds for fuzz/tflite.c."""

from collections.abc import Iterator

from ai_edge_litert import schema_py_generated as schema

from support.tflite_models import Net, control_flow, pack, random_graph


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


def wide_inside(dtype: str, rows: int, columns: int) -> bytes:
    """Gains from groups of channels, which need whole weights. Its ends are float."""
    net = Net(dtype)
    x = net.input(1, rows, columns, 2, dtype="float32")
    if dtype == "int8":
        x = net.op("QUANTIZE", [x], net.tensor(x.shape))
    x = net.conv(net.depthwise(net.conv(x, 48), (min(rows, 3), 3), stride=2), 2)
    if dtype == "int8":
        x = net.op("DEQUANTIZE", [x], net.tensor(x.shape, dtype="float32"))
    return bytes(net.finish(x))


def from_planes() -> bytes:
    """Starts with its channels first, upsamples, and ends in a custom operator."""
    net = Net()
    x = net.conv(net.transpose(net.input(1, 2, 24, 24), 0, 2, 3, 1), 20)
    x = net.mean(net.resize(net.deconv(x, 4)), 2)
    return without_weights(net.finish(net.op("CUSTOM", [x], net.tensor([8]), custom="SignalRfft")))


def searched(model: bytes, choice: int) -> bytes:
    """Adds the byte of options, after one that makes the target search."""
    return model + bytes([-(sum(model) + choice) % 16, choice])


def seeds() -> Iterator[bytes]:
    loop = without_weights(control_flow())
    yield searched(loop, 0)
    yield loop.replace(b"TFL3", b"CIR0")
    for choice in 0, 11, 12, 22, 39:
        yield searched(wide_inside("int8", 12, 40), choice)
    yield searched(wide_inside("float32", 4, 40), 0)
    yield searched(wide_inside("int8", 1, 400), 3)
    yield from (searched(from_planes(), choice) for choice in (2, 3, 4))
    graphs = (without_weights(random_graph(seed)) for seed in range(60))
    small = (data for data in graphs if len(data) < 3500)
    for index, data in enumerate(small):  # A search is slow, so most go without.
        yield data + bytes([index]) if index % 6 else searched(data, index)
