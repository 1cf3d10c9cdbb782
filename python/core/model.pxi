# Opening and preparing models, and the cache.

cdef extern from "<fenv.h>" nogil:
    ctypedef struct fenv_t:
        pass
    int fegetenv(fenv_t *)
    int fesetenv(const fenv_t *)


@cython.final
@cython.internal
cdef class Opening:
    """One call's options in C's form, and its progress."""

    cdef tsw_model_options options
    cdef Keep keep
    cdef Watch watch
    cdef object line

    def __cinit__(self, given):
        self.keep, self.watch, self.line = Keep(), Watch(), ProgressLine()
        cdef tsw_model_options *options = &self.options
        options.threads = c_count("threads", given.threads)
        options.library = self.keep.library()
        options.settings = self.pairs(given.settings)
        options.weight_budget_bytes = c_size("weight_budget", given.weight_budget)
        options.no_tiling = not given.tiling
        options.tile_bytes = c_size("tile_bytes", given.tile_bytes)
        options.progress, options.context = show_progress, <void *>self
        options.copy_weights, options.last_logits = given.copy_weights, given.generates
        if isinstance(given.state, (bool, numpy.bool_)):
            options.keep_state = given.state
        elif hasattr(given.state, "items"):
            options.state = self.pairs(given.state)
        elif given.state is not None:
            raise TypeError(f"state must be True or a map of output to input, not {given.state!r}")
        options.keep_state |= <bint>given.generates

    cdef const char **pairs(self, mapping) except NULL:
        return self.keep.texts([c_text(f"{key}={value}") for key, value in mapping.items()])

    cdef int check(self, tsw_status status, tsw_error *error) except -1:
        self.line.clear()
        return self.watch.check(status, error)


cdef flag show_progress(void *context, const char *stage, double fraction) noexcept with gil:
    cdef Opening opening = <Opening>context
    try:
        opening.line.show(text_of(stage), fraction)
    except BaseException as exception:
        return opening.watch.stop_for(exception)
    return opening.watch.run_signal_handlers()


cdef tsw_model *open_model(source, options) except NULL:
    """`source` is a path, or the model's bytes."""
    cdef tsw_error error
    cdef tsw_status status
    cdef tsw_model *model
    cdef Opening opening = Opening(options)
    cdef bint is_bytes = isinstance(source, bytes)
    cdef bytes given = bytes(source) if is_bytes else c_path(source)
    cdef const char *data = given
    cdef size_t size = len(given)
    cdef fenv_t callers
    with nogil:
        # Whether this thread flushes denormal numbers is for the onnxruntime package to say.
        fegetenv(&callers)
        if is_bytes:
            status = tsw_model_open_bytes(data, size, &opening.options, &model, &error)
        elif opening.options.last_logits:
            status = tsw_model_open_decoder(data, &opening.options, &model, &error)
        else:
            status = tsw_model_open(data, &opening.options, &model, &error)
        fesetenv(&callers)
    try:
        opening.check(status, &error)
    except BaseException:
        tsw_model_destroy(model)
        raise
    return model


cdef weight_stats_of(const tsw_model *model):
    cdef tsw_weight_stats stats = tsw_model_weight_stats(model)
    return WeightStats(stats.private_bytes, stats.shared_bytes, stats.resident_bytes,
                       text_of(stats.entry), text_of(stats.why_private), stats.prepared)


cdef str str_of(tsw_onnx_text text):
    return text.start[:text.length].decode("utf-8", "surrogateescape")


cdef metadata_of(const tsw_onnx *onnx):
    cdef size_t cursor = 0
    cdef tsw_onnx_text key, value
    cdef tsw_onnx_about about = tsw_onnx_get_about(onnx)
    properties = {}
    while tsw_onnx_next_property(onnx, &cursor, &key, &value):
        properties[str_of(key)] = str_of(value)
    return ModelMetadata(str_of(about.producer), str_of(about.graph_name), str_of(about.domain),
                         str_of(about.description), str_of(about.graph_description),
                         about.version, properties)


cdef ask_graph(const tsw_model *model, object (*question)(const tsw_onnx *)):
    cdef tsw_error error
    cdef tsw_onnx *onnx
    if not model:
        raise StateError("the model is not open")
    check(tsw_model_read_graph(model, &onnx, &error), &error)
    try:
        return question(onnx)
    finally:
        tsw_onnx_destroy(onnx)


def prepare(path, options):
    cdef tsw_error error
    cdef tsw_status status
    cdef tsw_bytes entries
    cdef Opening opening = Opening(options)
    cdef const char *name = opening.keep.text(c_path(path))
    memset(&entries, 0, sizeof(entries))
    cdef fenv_t callers
    with nogil:
        fegetenv(&callers)
        status = tsw_model_prepare(name, &opening.options, &entries, &error)
        fesetenv(&callers)
    try:
        opening.check(status, &error)
        paths = entries.data[:entries.size] if entries.size else b""
        return [os.fsdecode(entry) for entry in paths.split(b"\0")[:-1]]
    finally:
        tsw_bytes_release(&entries)


cdef void note_entry(void *context, const tsw_cache_entry *entry) noexcept with gil:
    (<list>context).append(
        CacheEntry(text_of(entry.path), text_of(entry.model), entry.bytes, entry.last_used))


def cache_folder():
    """The folder of prepared models: $TENSTOW_CACHE, or else tenstow in the user's cache folder."""
    cdef tsw_error error
    cdef tsw_bytes folder
    memset(&folder, 0, sizeof(folder))
    try:
        check(tsw_cache_folder(&folder, &error), &error)
        return text_of(folder.data)
    finally:
        tsw_bytes_release(&folder)


def cache_entries():
    """The prepared models, from the most recently used."""
    cdef tsw_error error
    cdef list entries = []
    check(tsw_cache_list(NULL, note_entry, <void *>entries, &error), &error)
    return entries


def clear_cache():
    """Removes the prepared models and returns their bytes. Models that are open keep working."""
    cdef tsw_error error
    cdef tsw_status status
    cdef uint64_t removed
    with nogil:
        status = tsw_cache_clear(NULL, &removed, &error)
    check(status, &error)
    return removed
