"""Decoders without their weights, and models with scopes, functions and external data."""

from collections.abc import Iterator

import onnx
import onnx.parser

from support.decoders import decoder, voice_detector

SCOPES = """
<ir_version: 10, opset_import: ["": 18, "f": 1]>
g (int64[1, n] input_ids, float["a b", "n + 1"] past_0)
=> (float[1, n, 2] logits, float[?, ?] present_0)
<float[2, 2] w = {1, 2, 3, 4}, int8[2] s = {-3, 4}, bool c = {1}> {
    logits = MatMul(h, w)
    h = If(c) <then_branch = a () => (t) { t = f.Look(w, input_ids) }, else_branch = b () => (w) {}>
    present_0 = Concat<axis = -1>(past_0, k)
    k = Constant<value_ints = [5, -6]>()
}
<domain: "f", opset_import: ["": 18]>
Look <axis: int = 0> (w, i) => (y) { y = Gather<axis: int = @axis>(w, i) }
"""


def strip(graph: onnx.GraphProto) -> None:
    for tensor in graph.initializer:
        if len(tensor.raw_data) > 64:
            tensor.ClearField("raw_data")
    for node in graph.node:
        node.ClearField("name")
        for attribute in node.attribute:
            strip(attribute.g)


def seeds() -> Iterator[bytes]:
    scopes = onnx.parser.parse_model(SCOPES)
    yield scopes.SerializeToString()
    scopes.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    scopes.graph.initializer[0].external_data.add(key="location", value="a/../b")
    scopes.graph.sparse_initializer.add().values.name = "sparse"
    yield scopes.SerializeToString()
    kinds = [("gqa", None), ("concat", "longrope_if"), ("concat", "late_body"), ("merged", "trilu")]
    for model in voice_detector(), *(decoder(*kind, layers=2) for kind in kinds):
        strip(model.graph)
        yield model.SerializeToString()
