"""Inferred shapes and axis rules, through tests/rewrite/tool_proof.c, judged by ONNX Runtime."""

import functools
import json
import subprocess
from collections import Counter

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from support.paths import BUILD

BLOCKED = "com.microsoft.nchwc"
OrtError = tuple(
    getattr(onnxruntime.capi.onnxruntime_pybind11_state, name)
    for name in ("Fail", "InvalidArgument", "InvalidGraph", "NotImplemented", "RuntimeException")
)


def run(model, feeds, threads=1):
    """Every output by name, with no optimisation."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def open_input(name, array):
    dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, dtype, [None] * array.ndim)


def all_values(model, feeds, threads=1):
    shown = onnx.ModelProto()
    shown.CopyFrom(model)
    del shown.graph.output[:], shown.graph.value_info[:]
    names = [name for node in model.graph.node for name in node.output if name]
    shown.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    constants = {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}
    return constants | feeds | run(shown, feeds, threads)


def take(array, axis, begin, end, block=1):
    """With a `block`, the array is really [batch, channels / block, height, width, block]."""
    if block == 1:
        return np.ascontiguousarray(array[(slice(None),) * axis + (slice(begin, end),)])
    part = take(array.reshape(len(array), -1, *array.shape[2:], block), axis, begin, end)
    return part.reshape(len(part), -1, *part.shape[2:4])


@functools.cache
def channel_block():
    node = helper.make_node("ReorderInput", ["x"], ["y"], domain=BLOCKED)
    x = np.zeros((1, 4, 1, 1), np.float32)
    graph = helper.make_graph([node], "g", [open_input("x", x)], [open_input("y", x)])
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid(BLOCKED, 1)]
    return run(helper.make_model(graph, opset_imports=opsets, ir_version=10), {"x": x})["y"].shape[
        1
    ]


def blocks(node):
    """Those of a node's inputs and of its output."""
    block = channel_block() if node.domain == BLOCKED else 1
    return [1 if node.op_type == f"Reorder{end}" else block for end in ("Input", "Output")]


def reach(need, a, b, extent):
    """The positions that [a, b) needs, found by trying them all, and the padding or cropping."""
    stride, span, pad = need["stride"], need["span"], need["numbers"][2]
    if need["transposed"]:
        read = [i for i in range(extent) if a - span < i * stride - pad < b]
        if not read:
            return 0, 0, 0, 0
        return read[0], read[-1] + 1, a - read[0] * stride + pad, read[-1] * stride - pad + span - b
    read = np.arange(a * stride - pad, (b - 1) * stride - pad + span)
    inside = read[(read >= 0) & (read < extent)]
    begin = inside[0] if len(inside) else 0
    return begin, begin + len(inside), int((read < 0).sum()), int((read >= extent).sum())


def set_attributes(node, **changes):
    kept = [item for item in node.attribute if item.name not in changes]
    del node.attribute[:]
    node.attribute.extend(kept)
    node.attribute.extend(helper.make_attribute(k, v) for k, v in changes.items() if v is not None)


def set_pads(node, rule, rank, before, after):
    pads, axis = list(rule["pads"]), rule["axis"]
    pixels = [k for k in range(rank) if pads[k] is not None]
    pads[axis], pads[rank + axis] = before, max(after, 0)
    set_attributes(node, auto_pad=None, pads=[pads[k + end] for end in (0, rank) for k in pixels])
    if rule["change"] == "transposed":
        given = [list(item.ints) for item in node.attribute if item.name == "output_padding"]
        extra = given[0] if given else [0] * (rank - 2)
        extra[axis - 2] = max(-after, 0)
        set_attributes(node, output_padding=extra)


class Judge:
    """`checked` counts the extents and the rules that were compared, the rules by operator."""

    def __init__(self, folder):
        self.path, self.checked = folder / "judged.onnx", Counter()
        self.random = np.random.default_rng(0)
        self.process = subprocess.Popen(
            [BUILD / "tests" / "tool_proof"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def close(self):
        self.process.communicate()
        assert self.process.returncode == 0

    def ask(self, model, shapes):
        onnx.save(model, self.path)
        words = [",".join(map(str, shape)) or "-" for shape in shapes]
        self.process.stdin.write(f"{self.path} {' '.join(words)}\n".encode())
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())

    def check(self, model, feeds, values, threads=1):
        """False if the inputs break a condition."""
        said = self.ask(model, [feeds[item.name].shape for item in model.graph.input])
        if not said["holds"]:
            return False
        for name in said["values"].keys() & values.keys():
            self.check_value(name, said["values"][name], values[name])
        writers = {name: node for node in model.graph.node for name in node.output}
        for rule in said["rules"]:
            self.check_rule(model, writers[rule["value"]], rule, values, threads)
        return True

    def check_value(self, name, said, real):
        assert said["dtype"] in (0, helper.np_dtype_to_tensor_dtype(real.dtype)), name
        assert len(said["shape"]) == real.ndim, name
        elements = real.view(np.uint32) if real.dtype == np.float32 else real
        pairs = [*zip(said["shape"], real.shape), *zip(said["contents"], elements.flat)]  # noqa: B905
        assert all(a is None or a == b for a, b in pairs), (name, said, real.shape)
        self.checked["extents"] += real.ndim - said["shape"].count(None)
        self.checked["unknown"] += said["shape"].count(None)

    def choose_range(self, rule, extent, threads):
        """A piece, as small as the rule allows if it can be, and whether it must keep the bits."""
        per = max([need["numbers"][0] or 1 for need in rule["needs"]]) * rule["multiple"]
        by_shape, threaded = (2**31 if x is None else x for x in rule["more"])
        least = max(
            rule["least"], by_shape, max(threaded, 2 * threads) * (threaded > 0 and threads > 1)
        )
        exact = not rule["never"] and least < extent
        length = -(-(least if exact else 1) // per) + int(self.random.integers(2))
        a = int(self.random.integers(max(extent // per - length, 0) + 1)) * per
        return a, min(a + length * per, extent), exact

    def check_rule(self, model, whole_node, rule, values, threads):
        """Computes a piece as the rule says, from nothing but the parts that it names."""
        whole, axis, change = values[rule["value"]], rule["axis"], rule["change"]
        used = {"blocks": slice(2), "window": slice(2, 3)}
        unknown = any(None in n["numbers"][used.get(n["kind"], slice(0))] for n in rule["needs"])
        if whole.shape[axis] < 2 or not whole.size or unknown:
            return
        a, b, exact = self.choose_range(rule, whole.shape[axis], threads)
        block_in, block_out = blocks(whole_node)
        expected, node = take(whole, axis, a, b, block_out), onnx.NodeProto()
        node.CopyFrom(whole_node)
        feeds, constants, offset = {}, [], 0
        for i, (name, need) in enumerate(zip(whole_node.input, rule["needs"], strict=True)):
            if not name:
                continue
            x, kind, (per, each, _) = values[name], need["kind"], need["numbers"]
            if kind == "same":
                x = take(x, need["axis"], a, b, block_in)
            elif kind == "blocks":
                x = take(x, need["axis"], a // per * each, b // per * each)
            elif kind == "extents":
                x = np.array(expected.shape)
            elif kind == "repeats":
                x = np.where(np.arange(len(x)) == axis, b - a, x)
            elif kind == "window":
                begin, end, before, after = reach(need, a, b, x.shape[axis])
                if begin == end and change != "join":
                    return
                x, offset = take(x, axis, begin, end, block_in), a - begin * need["stride"]
            node.input[i] = f"in{i}"
            if kind == "whole" and any(t.name == name for t in model.graph.initializer):
                constants.append(numpy_helper.from_array(x, node.input[i]))
            else:
                feeds[node.input[i]] = x
        if change in ("pads", "transposed"):
            set_pads(node, rule, whole.ndim, before, after)
        elif change == "groups":
            set_attributes(node, group=b - a)
        elif change in ("slice", "amounts"):
            self.check_others_unread(model, whole_node, rule, values, (a, b), (begin, end))
            return
        elif change == "crop" and len(node.input) > 3:
            del feeds[node.input.pop()]
            constants = [t for t in constants if t.name != "in2"]
            node.input[2] = "scales"
            feeds["scales"] = np.float32(whole.shape) / np.float32(
                values[whole_node.input[0]].shape
            )
        found = self.run_node(model, node, feeds, constants, rule["value"], threads)
        if change == "crop":
            found = take(found, axis, offset, offset + b - a, block_out)
        pixels = min(np.prod(x.shape[2:]) for x in (found, feeds.get("in0", found)))
        about = f"{helper.printable_node(whole_node)} [{a}, {b}) of {whole.shape}: {rule}"
        if exact and pixels >= rule["pixels"] * threads:
            np.testing.assert_array_equal(found, expected, about, strict=True)
            self.checked["bits"] += 1
        else:
            rounding = 1e-2 if whole.dtype == np.float16 else 1e-4
            size = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0)
            np.testing.assert_allclose(
                found, expected, 0, rounding * size + 1e-6, err_msg=about, strict=True
            )
        self.checked[node.domain, node.op_type] += 1

    def check_others_unread(self, model, node, rule, values, piece, read):
        feeds = {name: values[name] for name in node.input if name}
        x, axis = np.zeros_like(feeds[node.input[0]]), rule["axis"]
        part = (slice(None),) * axis + (slice(*read),)
        x[part] = feeds[node.input[0]][part]
        found = self.run_node(model, node, feeds | {node.input[0]: x}, [], rule["value"], 1)
        np.testing.assert_array_equal(
            take(found, axis, *piece), take(values[rule["value"]], axis, *piece)
        )
        self.checked[node.domain, node.op_type] += 1

    @staticmethod
    def run_node(model, node, feeds, constants, output, threads):
        inputs = [open_input(name, x) for name, x in feeds.items()]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        graph = helper.make_graph([node], "piece", inputs, outputs, constants)
        piece = helper.make_model(graph, opset_imports=model.opset_import, ir_version=10)
        return run(piece, feeds, threads)[output]
