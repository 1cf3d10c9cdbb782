@cython.final
@cython.internal
cdef class Turns:
    """One thread at a time in a runner, or in the runners that share an arena."""

    cdef void *lock
    cdef unsigned long holder

    def __cinit__(self):
        self.lock = PyThread_allocate_lock()
        if not self.lock:
            raise MemoryError

    def __dealloc__(self):
        if self.lock:
            PyThread_free_lock(self.lock)

    cdef int take(self) except -1:
        cdef bint taken = PyThread_acquire_lock(self.lock, False)
        while not taken:
            if self.holder == PyThread_get_thread_ident():
                raise StateError("a callback cannot use the runner that called it")
            PyErr_CheckSignals()
            with nogil:
                taken = PyThread_acquire_lock_timed(self.lock, -1, True) == PY_LOCK_ACQUIRED
        self.holder = PyThread_get_thread_ident()
        return 0

    cdef void end(self) noexcept:
        self.holder = 0
        PyThread_release_lock(self.lock)


cdef class Session:
    """What a Runner and a Generator share: a model's inputs and its state."""

    cdef tsw_runner *runner
    cdef Turns turns
    cdef Watch watch
    # The names of the inputs that are set, and their C forms. Between calls the runner's views of
    # them may dangle, so each call sets or unsets them all.
    cdef dict fed
    cdef readonly list _inputs, _outputs

    def __cinit__(self):
        self.turns, self.watch, self.fed = Turns(), Watch(), {}

    cdef Keep fill_options(self, tsw_runner_options *options, copy_weights, threads, state):
        cdef Keep keep = Keep()
        if self.runner:
            raise StateError("the model is already open")
        memset(options, 0, sizeof(options[0]))
        options.struct_size = sizeof(options[0])
        options.threads, options.copy_weights = c_count("threads", threads), copy_weights
        options.library = keep.library()
        if state:
            options.state = keep.texts([c_text(f"{key}={value}") for key, value in state.items()])
        options.keep_going, options.context = keep_going, <void *>self.watch
        return keep

    cdef int enter(self) except -1:
        if not self.runner:
            raise StateError("the model is not open")
        self.turns.take()
        self.watch.cancelled = False
        return 0

    cdef view_input(self, tsw_tensor *tensor, name, value):
        cdef const tsw_registry *registry = tsw_runner_registry(self.runner)
        cdef uint32_t id
        try:
            if type(value) is not ndarray:
                id = tsw_registry_find(registry, c_text(name))
                code = 0 if id == TSW_NO_ID else tsw_registry_spec(registry, id).dtype
                value = as_array(value, numpy_dtype(code) if code else None)
            return view_array(tensor, value)
        except (ValueError, BufferError) as cause:
            raise ArgumentError(f'input "{name}": {cause}') from None

    cdef list feed(self, inputs):
        """Sets these inputs and unsets all others. Keep the result until the run is over."""
        cdef tsw_error error
        cdef tsw_tensor tensor
        cdef list arrays = []
        cdef dict given = inputs if type(inputs) is dict else dict(inputs)
        for name, value in given.items():
            arrays.append(self.view_input(&tensor, name, value))
            encoded = self.fed.get(name) or c_text(name)
            check(tsw_runner_set_input(self.runner, encoded, &tensor, &error), &error)
            self.fed[name] = encoded
        if len(self.fed) != len(arrays):
            for name in self.fed.keys() - given.keys():
                check(tsw_runner_set_input(self.runner, self.fed[name], NULL, &error), &error)
                del self.fed[name]
        return arrays

    @property
    def registry(self):
        """A copy of the description of the model's inputs and outputs."""
        self.enter()
        try:
            return Registry.from_json(json_of(tsw_runner_registry(self.runner)))
        finally:
            self.turns.end()

    def cancel(self):
        """From any thread: makes the call in progress, if there is one, raise CancelledError."""
        if self.runner:
            self.watch.cancelled = True
            tsw_runner_cancel(self.runner)

    @property
    def state_length(self):
        """The positions that have been fed since the last reset."""
        self.enter()
        length = tsw_state_length(tsw_runner_state(self.runner))
        self.turns.end()
        return length

    def reset_state(self):
        """Back to zeros and an empty cache."""
        self.enter()
        tsw_state_reset(tsw_runner_state(self.runner))
        self.turns.end()

    def set_state(self, name, value):
        """Copies `value` in as the next run's input `name`, where zeros are not the right start."""
        cdef tsw_error error
        cdef tsw_tensor tensor
        self.enter()
        try:
            viewed = self.view_input(&tensor, name, value)
            status = tsw_state_set(tsw_runner_state(self.runner), c_text(name), &tensor, &error)
            check(status, &error)
        finally:
            self.turns.end()

    def truncate_state(self, int64_t length):
        """Forgets all but the first `length` positions of the cache."""
        cdef tsw_error error
        self.enter()
        status = tsw_state_truncate(tsw_runner_state(self.runner), length, &error)
        self.turns.end()
        check(status, &error)


cdef class Runner(Session):
    cdef dict output_ids
    cdef list all_output_ids

    def __dealloc__(self):
        tsw_runner_destroy(self.runner)

    def _open(self, path, copy_weights, threads, state, split, budget, Runner partner):
        cdef tsw_error error
        cdef tsw_status status
        cdef tsw_runner_options options
        cdef tsw_runner *runner
        cdef Keep keep = self.fill_options(&options, copy_weights, threads, state)
        cdef const char *name = keep.text(c_path(path))
        if split is not None:
            options.split = keep.text(c_text(split))
        options.budget_bytes = c_size("budget", budget)
        if partner is not None:
            options.share_arena, self.turns = partner.runner, partner.turns
        self.turns.take()
        with nogil:
            status = tsw_runner_open(name, &options, &runner, &error)
        self.turns.end()
        self.watch.check(status, &error)
        self.runner = runner

        cdef uint32_t count
        cdef const tsw_registry *registry = tsw_runner_registry(runner)
        cdef const uint32_t *ids = tsw_runner_output_ids(runner, &count)
        specs = [spec_of(registry, id) for id in range(tsw_registry_count(registry))]
        self.all_output_ids = [ids[i] for i in range(count)]
        self.output_ids = {specs[id].name: id for id in self.all_output_ids}
        self._inputs = [spec for spec in specs if spec.io == "input"]
        self._outputs = [specs[id] for id in self.all_output_ids]

    def run(self, output_names, input_feed, run_options=None):
        """Returns the outputs named, or all of them for None.

        They are the caller's: no later run changes them, and they outlive the Runner. A state
        input that is left out is kept from run to run.
        """
        cdef tsw_error error
        cdef tsw_status status
        cdef Memory memory
        cdef list outputs = []
        if run_options is not None:
            raise UnsupportedError("a Runner takes no run_options; to stop a run, call cancel()")
        self.enter()
        try:
            ids = self.ids_of(output_names) if output_names else self.all_output_ids
            viewed = self.feed(input_feed)
            with nogil:
                status = tsw_runner_run(self.runner, &error)
            self.watch.check(status, &error, tsw_runner_get_stats(self.runner).needed_bytes)
            for id in ids:
                memory = Memory.__new__(Memory)
                check(tsw_runner_take_output(self.runner, id, &memory.tensor, &error), &error)
                outputs.append(memory.array_of(&memory.tensor))
            return outputs
        finally:
            self.turns.end()

    cdef list ids_of(self, names):
        if isinstance(names, str):
            raise TypeError(f"output_names must be a list of names, such as [{names!r}]")
        try:
            return [self.output_ids[name] for name in names]
        except KeyError as missing:
            known = ", ".join([f'"{name}"' for name in self.output_ids])
            raise ArgumentError(
                f'the model has no output "{missing.args[0]}"; its outputs are {known}') from None

    def forget_plan(self):
        """Gives the arena back, so that the next run is planned for its shapes alone."""
        self.enter()
        tsw_runner_forget_plan(self.runner)
        self.turns.end()

    @property
    def stats(self):
        self.enter()
        cdef tsw_runner_stats stats = tsw_runner_get_stats(self.runner)[0]
        state_bytes = tsw_state_bytes(tsw_runner_state(self.runner))
        self.turns.end()
        return RunnerStats(stats.arena_bytes, stats.lower_bound_bytes, stats.unplanned_allocations,
                           stats.outside_bytes, stats.plans, stats.slice_rows, stats.needed_bytes,
                           state_bytes)
