"""A memory planning pass for ExecuTorch. Importing this module needs `executorch`.

    config = ExecutorchBackendConfig(memory_planning_pass=tenstow.executorch.MemoryPlanningPass())

ExecuTorch says which tensors need a place and when each is alive. This module turns that into a
tenstow.Graph for each of its arenas, marks the operators that can share storage, and plans.
"""

import functools
from collections.abc import Collection, Iterator
from typing import Any

import torch
from executorch.exir import memory, memory_planning, passes
from executorch.exir.tensor import TensorSpec
from torch.fx import GraphModule, Node

from tenstow._graph import Graph, Op, OpKind, Value
from tenstow._plan import plan

# Their portable and optimised kernels finish reading each element before they write its result.
_IN_PLACE = frozenset(
    [
        "abs",
        "add",
        "clamp",
        "cos",
        "div",
        "elu",
        "erf",
        "exp",
        "gelu",
        "hardtanh",
        "leaky_relu",
        "log",
        "masked_fill",
        "maximum",
        "minimum",
        "mul",
        "neg",
        "pow",
        "reciprocal",
        "relu",
        "rsqrt",
        "sigmoid",
        "sin",
        "sqrt",
        "sub",
        "tanh",
        "where",
        "_native_batch_norm_legit_no_training",
        "native_layer_norm",
        "_softmax",
    ]
)
# Their kernels only copy. Where the bytes stay the same, copying them onto themselves is harmless.
_COPIES = frozenset(
    [
        "alias_copy",
        "clone",
        "expand_copy",
        "squeeze_copy",
        "unsqueeze_copy",
        "view_copy",
        "_clone_dim_order",
        "_to_dim_order_copy",
    ]
)


def _schema(node: Node) -> Any:
    return getattr(node.target, "_schema", None)


def _specs(*nodes: Any) -> Iterator[TensorSpec]:
    """Of the nodes in any nest of lists. A view stands for its base."""
    for node in memory_planning.filter_nodes(nodes):
        yield from memory_planning.get_node_tensor_specs(node)


def _storage(spec: TensorSpec) -> tuple[TensorSpec, int]:
    """The tensor whose bytes `spec` lies in, as after an in-place operator, and where."""
    offset = 0
    while getattr(spec, "storage_base", None) is not None:
        spec, offset = spec.storage_base, offset + spec.storage_base_offset
    return spec, offset


def _is_row_major(spec: TensorSpec) -> bool:
    return list(spec.dim_order) == sorted(spec.dim_order)


def _kind(node: Node) -> OpKind:
    """What the first result of a node may share with its arguments."""
    namespace, _, name = _schema(node).name.partition("::") if _schema(node) else ("", "", "")
    given = [one.meta.get("spec") for one in memory_planning.filter_nodes(node.args)]
    result = next(_specs(node), None)
    tensors = [one for one in given if isinstance(one, TensorSpec)]
    if namespace not in ("aten", "dim_order_ops") or result is None or not tensors:
        return "other"
    # A dynamic shape is only a bound: in some run an input is broadcast, or a part lies elsewhere.
    if not all(one.is_static_shape_tensor for one in (result, *tensors)):
        return "other"
    row_major = all(map(_is_row_major, (result, *tensors)))
    alike = all(
        list(one.dim_order) == list(result.dim_order)
        for one in tensors
        if one.nbytes() == result.nbytes()
    )
    same_type = all(one.dtype == result.dtype for one in tensors)
    if name in _IN_PLACE and (row_major or alike):
        return "elementwise"
    if name in _COPIES and same_type and tensors[0].nbytes() == result.nbytes():
        keeps_order = alike and list(tensors[0].shape) == list(result.shape)
        return "view" if row_major or keeps_order else "other"
    if name == "cat" and same_type and row_major:
        axis: Any = node.args[1] if len(node.args) > 1 else node.kwargs.get("dim", 0)
        return "concat" if all(extent == 1 for extent in result.shape[:axis]) else "other"
    return "other"


def _written(node: Node) -> Iterator[TensorSpec]:
    """What a node may write, beside the tensors that first appear there."""
    if isinstance(node.target, torch._ops.HigherOrderOperator):
        # Control flow moves tensors to and from its bodies. A delegate only reads its arguments.
        if node.target is not memory_planning.executorch_call_delegate:
            yield from _specs(node, node.args)
        return
    for index, argument in enumerate(_schema(node).arguments if _schema(node) else ()):
        if argument.alias_info and argument.alias_info.is_write:
            by_position = index < len(node.args)
            yield from _specs(node.args[index] if by_position else node.kwargs.get(argument.name))


def _graph(
    module: GraphModule, names: dict[TensorSpec, str], state: set[TensorSpec], share: bool
) -> Graph:
    """The graph over the tensors in `names`. All others are one external value, with no name."""
    values = {"": Value(0, "uint8", "external")}
    last_uses: dict[int, list[str]] = {}
    for spec, name in names.items():
        # Only the size of an element matters, and some of PyTorch's types have no other name.
        dtype = f"uint{8 * spec.dtype.itemsize}" if spec.dtype.itemsize <= 8 else "complex128"
        values[name] = Value(spec.nbytes(), dtype, "variable" if spec in state else "activation")
        last_uses.setdefault(spec.lifetime[1], []).append(name)

    def name_at(step: int, spec: TensorSpec) -> str:
        spec = _storage(spec)[0]
        return names[spec] if spec in names and step <= spec.lifetime[1] else ""

    ops: list[Op] = []
    inputs: list[str] = []
    outputs: list[str] = []
    seen = {""}
    for step, node in enumerate(module.graph.nodes):
        # An allocation runs nothing, so a tensor begins only at the operator that writes it.
        if node.target is memory.alloc and step not in last_uses:
            continue
        read = [name_at(step, spec) for spec in _specs(node.args)]
        used = [name_at(step, spec) for spec in _specs(node, node.args, list(node.kwargs.values()))]
        used += last_uses.get(step, ())
        new = [name for name in dict.fromkeys(used) if name not in seen]
        # Writing a value a second time keeps it from sharing its storage.
        written = [name_at(step, spec) for spec in _written(node)]
        again = [name for name in written if name and (name in seen or not _schema(node))]
        others = [
            name for name in dict.fromkeys(used) if name and name in seen and name not in read
        ]
        result = name_at(step, spec) if (spec := next(_specs(node), None)) else ""
        plain = not again and not others and new[:1] == [result] and seen.issuperset(read)
        if node.op == "placeholder":
            inputs += new
        else:
            kind: OpKind = _kind(node) if share and plain else "other"
            ops.append(Op([name for name in read if name in seen] + others, new + again, kind))
        if node.op == "output":
            outputs += filter(None, read)
        seen.update(new)
    return Graph(values, ops, inputs, outputs)


def _plan_arenas(
    owner: "MemoryPlanningPass",
    alignment: int,
    specs: Collection[TensorSpec],
    module: GraphModule,
    signature: Any,
    extra_padding: int = 0,
) -> memory_planning.MemoryAlgoResult:
    """One of ExecuTorch's planning algorithms."""
    arenas: dict[int, dict[TensorSpec, str]] = {}
    for number, spec in enumerate(specs):
        spec.realign(alignment)
        if _storage(spec)[0] is spec:
            arenas.setdefault(1 if spec.mem_id is None else spec.mem_id, {})[spec] = str(number)
    # Placeholders that ExecuTorch keeps to the last node hold their contents from run to run.
    nodes = list(module.graph.nodes)
    placeholders = _specs([node for node in nodes if node.op == "placeholder"])
    state = {spec for spec in placeholders if spec.lifetime[1] == len(nodes) - 1}
    reserved = getattr(module, "input_mem_buffer_sizes", None) or []  # For control flow's bodies.
    share = owner.share_storage and module is owner._main_module
    sizes = [0] * (max(arenas, default=1) + 1)
    places: dict[TensorSpec, tuple[int, int]] = {}
    for arena, names in arenas.items():
        graph = _graph(module, names, state, share)
        made = plan(graph, alignment=alignment, share_io=True, reuse_inputs=True)
        offsets = dict(zip(made.names, made.offsets.tolist(), strict=True))
        start = -(-reserved[arena] // alignment) * alignment if arena < len(reserved) else 0
        places |= {spec: (arena, start + offsets.get(name, 0)) for spec, name in names.items()}
        sizes[arena] = start + -(-made.arena_bytes // alignment) * alignment + extra_padding
    results = {}
    for spec in specs:
        base, shift = _storage(spec)
        arena, offset = places[base]
        results[spec] = memory_planning.SpecAllocResult(arena, 0, offset + shift)
    return memory_planning.MemoryAlgoResult(results, sizes)


class MemoryPlanningPass(passes.MemoryPlanningPass):
    """ExecuTorch's pass, with its options, planned by tenstow. It never takes more memory.

    With `share_storage`, an elementwise result overwrites an input that nothing reads again, and a
    copy or a concatenation lies on its source. That is safe with ExecuTorch's portable and
    optimised kernels. Turn it off if you replace an ATen kernel with one that cannot run in place.
    """

    def __init__(self, *, share_storage: bool = True, **options: Any) -> None:
        # The suite runs both planners and keeps the smaller result.
        planners = [memory_planning.greedy, functools.partial(_plan_arenas, self)]
        super().__init__(
            memory_planning_algo=memory_planning.MemoryPlanningAlgorithmSuite(planners),
            allow_lifetime_and_storage_overlap=share_storage,
            **options,
        )
        self.share_storage = share_storage
        self._main_module: GraphModule | None = None

    def run(self, graph_module: GraphModule, graph_signature: Any = None) -> Any:
        self._main_module = graph_module
        try:
            return super().run(graph_module, graph_signature)
        finally:
            self._main_module = None
