cdef flag keep_fitting(void *watch, uint64_t arena_bytes, uint32_t percent_done) noexcept nogil:
    return keep_going(watch)


@cython.final
cdef class Fitting:
    """Run once. It has a result after that succeeds or raises NoFitError."""

    cdef readonly uint64_t budget_bytes
    cdef bytes original
    cdef tsw_tflite *model
    cdef tsw_fit *fit

    def __dealloc__(self):
        tsw_fit_destroy(self.fit)
        tsw_tflite_destroy(self.model)

    def run(self, model, budget, double max_extra_macs, target, kernels, effort, fast_budget,
            bint quantized_io, bint loops):
        cdef tsw_error error
        cdef tsw_status status
        cdef tsw_fit_options options
        cdef Watch watch = Watch()
        if not max_extra_macs >= 0:
            raise ArgumentError(f"max_extra_macs must be 0 or more, not {max_extra_macs}")
        memset(&options, 0, sizeof(options))
        options.struct_size = sizeof(options)
        cdef bytes chip = None if target is None else c_text(target)
        cdef bytes library = None if kernels is None else c_text(kernels)
        check(tsw_target_parse(NULL if chip is None else <char *>chip,
                               NULL if library is None else <char *>library,
                               &options.target, &options.kernels, &error), &error)
        options.fast_budget_bytes = c_size("fast_budget", fast_budget)
        options.quantized_io, options.no_loops = quantized_io, not loops
        options.budget_bytes = self.budget_bytes = c_size("budget", budget)
        options.max_extra_macs_percent = max_extra_macs or TSW_FIT_NO_EXTRA_MACS
        options.effort_percent = c_count("effort", effort)
        options.progress, options.progress_context = keep_fitting, <void *>watch
        cdef bytes path = None if isinstance(model, bytes) else c_path(model)
        self.original = model if path is None else read_file(path)
        cdef const char *data = self.original
        cdef size_t size = len(self.original)
        with nogil:
            status = tsw_tflite_read(data, size, NULL, &self.model, &error)
            if status == TSW_OK:
                status = tsw_fit_create(self.model, &options, &self.fit, &error)
        if status != TSW_OK and path is not None:
            tsw_error_prefix(&error, status, "%s", <const char *>path)
        watch.check(status, &error)

    def result(self):
        cdef const tsw_fit_result *result = tsw_fit_get_result(self.fit)
        added = [text_of(result.new_operators[i]) for i in range(result.new_operator_count)]
        cdef const tsw_fit_port *port
        inputs, outputs = [], []
        for i in range(result.port_count):
            port = &result.ports[i]
            (inputs if port.io == TSW_INPUT else outputs).append(
                (port.index, text_of(port.name), text_of(tsw_dtype_name(port.dtype)), port.scale,
                 port.zero_point))
        return {
            "model": (<const char *>result.data)[:result.size],
            "before": needs_of(&result.before),
            "after": needs_of(&result.after),
            "extra_macs_percent": result.extra_macs_percent,
            "extra_instructions_percent": result.extra_instructions_percent,
            "extra_copied_bytes": result.extra_copied_bytes,
            "fast_arena_bytes": result.arenas.fast_bytes,
            "slow_arena_bytes": result.arenas.slow_bytes,
            "loops": result.loops,
            "new_operators": added,
            "quantized_inputs": inputs,
            "quantized_outputs": outputs,
            "quantized_io_arena_bytes": result.quantized_io_arena_bytes or None,
            "warning": text_of(result.warning),
            "unchanged": text_of(result.unchanged),
        }

    def render(self, path):
        cdef tsw_error error
        cdef tsw_bytes contents
        memset(&contents, 0, sizeof(contents))
        try:
            check(tsw_fit_render(self.fit, c_path(path), &contents, &error), &error)
            return contents.data[:contents.size]
        finally:
            tsw_bytes_release(&contents)

    def save_report(self, paths):
        save_tables(tsw_fit_get_result(self.fit).layouts, 2, paths)
