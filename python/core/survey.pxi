# What can be learnt of a model from its file, without loading it.

cdef extern from "tenstow/onnx.h" nogil:
    ctypedef struct tsw_onnx_stub:
        const char *const *files
        uint32_t file_count
    tsw_status tsw_onnx_stub_create(const tsw_onnx *, const char *, const void *, tsw_onnx_stub **,
                                    tsw_error *)
    void tsw_onnx_stub_destroy(tsw_onnx_stub *)
    tsw_status tsw_onnx_registry(const tsw_onnx *, tsw_registry **, tsw_error *)
    flag tsw_onnx_op_is(const tsw_onnx *, uint32_t, const char *)


cdef ask_file(source, object (*question)(const tsw_onnx *, object)):
    cdef tsw_error error
    cdef tsw_file file
    cdef tsw_onnx *onnx = NULL
    memset(&file, 0, sizeof(file))
    try:
        if isinstance(source, bytes):
            check(tsw_onnx_read(<const char *>source, len(source), NULL, &onnx, &error), &error)
        else:
            check(tsw_file_open(&file, c_path(source), NULL, &error), &error)
            check(tsw_onnx_read(file.data, file.size, NULL, &onnx, &error), &error)
        return question(onnx, source)
    finally:
        tsw_onnx_destroy(onnx)
        tsw_file_close(&file)


cdef names_of(const tsw_onnx *onnx, source):
    cdef size_t length
    cdef const char *denotation
    cdef const tsw_spec *spec
    cdef const tsw_graph *graph = tsw_onnx_graph(onnx)
    values = {<bytes>graph.values[id].spec.name for id in range(graph.value_count)}
    axes = []
    for i in range(graph.subgraphs.inputs.count):
        spec = &graph.values[graph.subgraphs.inputs.ids[i]].spec
        for axis in range(spec.rank):
            denotation = tsw_onnx_denotation(onnx, i, axis, &length)
            axes.append(DeclaredAxis(text_of(spec.dims[axis].expression) or "",
                                     denotation[:length].decode("utf-8", "surrogateescape")))
    return sorted(values), axes, tsw_onnx_get_info(onnx).external_bytes > 0


def names_in_model(source):
    """The names of a model's values, a DeclaredAxis for each axis of its inputs, and whether it has
    external data."""
    return ask_file(source, names_of)


cdef list ends_of(const tsw_onnx *onnx):
    cdef tsw_error error
    cdef tsw_registry *registry
    check(tsw_onnx_registry(onnx, &registry, &error), &error)
    try:
        return [spec_of(registry, id) for id in range(tsw_registry_count(registry))]
    finally:
        tsw_registry_destroy(registry)


cdef bint is_random(const tsw_onnx *onnx) noexcept:
    cdef const tsw_graph *graph = tsw_onnx_graph(onnx)
    cdef uint32_t op
    for op in range(graph.op_count):
        if tsw_onnx_op_is(onnx, op, "Bernoulli Multinomial RandomNormal RandomNormalLike "
                                    "RandomUniform RandomUniformLike"):
            return True
        # Without its third input, a dropout is never in training mode.
        if tsw_onnx_op_is(onnx, op, "Dropout") and graph.ops[op].inputs.count > 2:
            return True
    return False


cdef list data_files_of(const tsw_onnx *onnx, source):
    cdef tsw_error error
    cdef tsw_onnx_stub *stub
    if isinstance(source, bytes) or not tsw_onnx_get_info(onnx).external_bytes:
        return []
    check(tsw_onnx_stub_create(onnx, c_path(source), NULL, &stub, &error), &error)
    try:
        return [os.fsdecode(<bytes>stub.files[i]) for i in range(stub.file_count)]
    finally:
        tsw_onnx_stub_destroy(stub)


cdef survey_of(const tsw_onnx *onnx, source):
    return ModelSurvey(ends_of(onnx), is_random(onnx), data_files_of(onnx, source))


def survey_model(source):
    return ask_file(source, survey_of)
