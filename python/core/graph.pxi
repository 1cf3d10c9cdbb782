# A tenstow.Graph as a tsw_graph, and its liveness as a table to plan.

cdef dict VALUE_KINDS = {"activation": TSW_VALUE_ACTIVATION, "variable": TSW_VALUE_VARIABLE,
                         "external": TSW_VALUE_EXTERNAL}
cdef dict OP_KINDS = {"other": TSW_OP_OTHER, "view": TSW_OP_VIEW, "elementwise": TSW_OP_ELEMENTWISE,
                      "concat": TSW_OP_CONCAT, "slice": TSW_OP_SLICE, "split": TSW_OP_SPLIT}


cdef uint32_t kind_code(dict kinds, kind, owner) except? 0:
    if kind not in kinds:
        raise ArgumentError(f"{owner} has the kind {kind!r}; choose {', '.join(kinds)}")
    return kinds[kind]


cdef tsw_ids value_ids(Keep keep, dict numbers, names, owner) except *:
    cdef tsw_ids result
    if isinstance(names, str):
        raise TypeError(f"{owner} must be a list of names, not {names!r}")
    names = list(names)
    cdef uint32_t *ids = <uint32_t *>keep.zeros(len(names), sizeof(uint32_t))
    for i, name in enumerate(names):
        if name not in numbers:
            raise ArgumentError(f"{owner} name {name!r}, which is not among the graph's values")
        ids[i] = numbers[name]
    result.ids, result.count = ids, len(names)
    return result


def table_from_graph(graph, alignment=None, bint share_io=False, bint reuse_inputs=False):
    cdef tsw_error error
    cdef tsw_graph made
    cdef tsw_subgraph main
    cdef tsw_liveness_options options
    cdef Table self = Table()
    cdef Keep keep = self.keep
    named, steps = list(graph.values.items()), list(graph.ops)
    cdef dict numbers = {name: i for i, (name, _) in enumerate(named)}
    cdef tsw_value *values = <tsw_value *>keep.zeros(len(named), sizeof(tsw_value))
    cdef uint64_t *sizes = <uint64_t *>keep.zeros(len(named), sizeof(uint64_t))
    cdef tsw_op *ops = <tsw_op *>keep.zeros(len(steps), sizeof(tsw_op))
    for i, (name, value) in enumerate(named):
        values[i].spec.name = keep.text(c_text(name))
        values[i].spec.dtype = tsw_dtype_from_name(c_text(value.dtype))
        if not values[i].spec.dtype:
            raise ArgumentError(f"{name!r} has the unknown dtype {value.dtype!r}")
        values[i].kind = kind_code(VALUE_KINDS, value.kind, repr(name))
        sizes[i] = c_bytes(f"the size of {name!r}", value.size)
    for i, op in enumerate(steps):
        ops[i].kind = kind_code(OP_KINDS, op.kind, f"operator {i}")
        ops[i].inputs = value_ids(keep, numbers, op.inputs, f"the inputs of operator {i}")
        ops[i].outputs = value_ids(keep, numbers, op.outputs, f"the outputs of operator {i}")
        ops[i].offset_bytes = c_bytes(f"the offset of operator {i}", op.offset)
        if op.offset and op.kind != "slice":
            raise ArgumentError(f"operator {i} has an offset, which only a slice takes")
    main.first_op, main.op_count = 0, len(steps)
    main.inputs = value_ids(keep, numbers, graph.inputs, "the graph's inputs")
    main.outputs = value_ids(keep, numbers, graph.outputs, "the graph's outputs")
    memset(&made, 0, sizeof(made))
    made.values, made.value_count = values, len(named)
    made.ops, made.op_count = ops, len(steps)
    made.subgraphs, made.subgraph_count = &main, 1
    memset(&options, 0, sizeof(options))
    options.struct_size = sizeof(options)
    options.sharing = TSW_SHARE_ALL | TSW_SHARE_IO * share_io | TSW_REUSE_INPUTS * reuse_inputs
    options.alignment, options.value_bytes = c_size("alignment", alignment), sizes
    check(tsw_liveness_create(&made, &options, &self.liveness, &error), &error)
    self.table.problem = tsw_liveness_problem(self.liveness)[0]
    return self
