# Models and their runners.
#
# A C runner serves one thread at a time, so each call borrows a lane: a runner with what goes with
# it. Threads that call at once get a lane each, on the one model. But an object with state, a budget
# or a shared arena has a single lane, and its threads take turns.

cdef unsigned long forks = 0


def _count_fork():
    global forks
    forks += 1


os.register_at_fork(after_in_child=_count_fork)


@cython.final
@cython.internal
cdef class Turns:
    """One thread at a time in a lane, or in the lanes that share an arena."""

    cdef void *lock
    cdef unsigned long holder, forks
    # The process forked while another thread had the turn, so its lanes are stuck half-way.
    cdef bint abandoned

    def __cinit__(self):
        self.forks = forks
        self.lock = PyThread_allocate_lock()
        if not self.lock:
            raise MemoryError

    def __dealloc__(self):
        if self.lock:
            PyThread_free_lock(self.lock)

    cdef bint is_abandoned(self) noexcept:
        if self.forks != forks:
            self.forks = forks
            # In a child, the main thread is the one that forked.
            self.abandoned |= self.holder != 0 and self.holder != main_thread
            if not self.holder:  # A thread that was waiting may just have got the lock.
                PyThread_acquire_lock(self.lock, False)
                PyThread_release_lock(self.lock)
        return self.abandoned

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


@cython.final
@cython.internal
cdef class Lane:
    cdef tsw_runner *runner
    cdef tsw_generator *generator  # If there is one, it owns the runner.
    cdef Watch watch
    cdef Turns turns  # Held during the call in progress, if any are.
    # The names of the inputs that are set, and their C forms. Between calls the runner's views of
    # them may dangle, so each call sets or unsets them all.
    cdef dict fed
    cdef uint64_t last_call

    def __cinit__(self):
        self.watch, self.fed = Watch(), {}

    def __dealloc__(self):
        if self.generator:
            tsw_generator_destroy(self.generator)
        else:
            tsw_runner_destroy(self.runner)

    cdef dict describe(self):
        """The engine's tensors by name, with the extents that it has inferred or been given."""
        cdef const tsw_engine *engine = tsw_runner_engine(self.runner)
        cdef tsw_engine_tensor tensor
        cdef dict specs = {}
        for index in range(engine.ops.tensor_count(engine)):
            engine.ops.describe(engine, index, &tensor)
            specs[text_of(tensor.spec.name)] = python_spec(tensor.spec)
        return specs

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


# A lane that this many calls in a row have done without is given up, with its arena.
cdef enum:
    IDLE_CALLS = 16


cdef class Session:
    """What a Runner and a Generator share: a model, its lanes and its state."""

    cdef tsw_model *model
    cdef bint generates, returns_memory
    cdef bytes split
    cdef uint64_t budget_bytes, calls
    cdef Turns turns  # None if threads may run at once.
    cdef list lanes, idle  # All of them, and those not in use, the most recently used last.
    cdef bint has_state, lost_state

    def __dealloc__(self):
        tsw_model_destroy(self.model)

    cdef int open(self, source, options, Session partner) except -1:
        cdef Lane shared = None
        if self.model:
            raise StateError("the model is already open")
        self.lanes, self.idle = [], []
        self.model = open_model(source, options)
        if partner is not None:
            partner.take_turns()
            shared = partner.enter()
        try:
            self.idle.append(self.add_lane(shared))
        except Error as cause:
            if not isinstance(source, bytes):
                cause.args = (f"{os.fsdecode(source)}: {cause}",)
            raise
        finally:
            if partner is not None:
                partner.leave(shared)
        self.has_state = tsw_runner_state((<Lane>self.idle[0]).runner) != NULL
        if partner is not None:
            self.turns = partner.turns
        elif self.has_state or self.generates or self.budget_bytes:
            self.take_turns()
        return 0

    cdef Lane add_lane(self, Lane partner):
        cdef tsw_error error
        cdef tsw_status status
        cdef tsw_runner_options options
        cdef Lane lane = Lane()
        memset(&options, 0, sizeof(options))
        options.budget_bytes, options.returns_memory = self.budget_bytes, self.returns_memory
        options.keep_going, options.context = keep_going, <void *>lane.watch
        if self.split is not None:
            options.split = self.split
        if partner is not None:
            options.share_arena = partner.runner
        if self.generates:
            status = tsw_generator_create(self.model, &options, &lane.generator, &error)
        else:
            status = tsw_runner_create(self.model, &options, &lane.runner, &error)
        check(status, &error)
        if self.generates:
            lane.runner = tsw_generator_runner(lane.generator)
        self.lanes.append(lane)
        return lane

    cdef int take_turns(self) except -1:
        """From now on there is one lane. Others that are in use go when their calls end."""
        if self.turns is None:
            self.turns = Turns()
            self.drop_idle(len(self.idle) - 1)
        return 0

    cdef int drop_idle(self, Py_ssize_t count) except -1:
        for _ in range(count):
            self.lanes.remove(self.idle.pop(0))
        return 0

    cdef Lane enter(self):
        cdef Lane lane
        cdef Turns turns = self.turns
        if not self.model:
            raise StateError("the model is not open")
        if turns is not None and turns.is_abandoned():
            self.lanes, self.idle, self.lost_state = [], [], self.has_state
            turns = self.turns = Turns()
        if turns is not None:
            turns.take()
        try:
            lane = self.idle.pop() if self.idle else self.add_lane(None)
        except BaseException:
            if turns is not None:
                turns.end()
            raise
        lane.turns, lane.watch.cancelled = turns, False
        return lane

    cdef int leave(self, Lane lane) except -1:
        cdef Turns turns = lane.turns
        self.calls += 1
        lane.last_call, lane.turns = self.calls, None
        if turns is self.turns:
            self.idle.append(lane)
        else:
            self.lanes.remove(lane)
        if turns is not None:
            turns.end()
        while len(self.idle) > 1 and (<Lane>self.idle[0]).last_call + IDLE_CALLS < self.calls:
            self.drop_idle(1)
        return 0

    cdef int check_state(self) except -1:
        if self.lost_state:
            raise StateError("the process forked while another thread was changing the state; "
                             "call reset_state() to start again")
        return 0

    @property
    def registry(self):
        """A copy of the description of the model's inputs and outputs."""
        if not self.model:
            raise StateError("the model is not open")
        return Registry.from_json(json_of(tsw_model_registry(self.model)))

    @property
    def weights(self):
        """Where the model's weights are."""
        if not self.model:
            raise StateError("the model is not open")
        return weight_stats_of(self.model)

    def get_modelmeta(self):
        """What the model says about itself."""
        return ask_graph(self.model, metadata_of)

    def cancel(self):
        """From any thread: makes the calls in progress, if there are any, raise CancelledError."""
        cdef Lane lane
        for lane in self.lanes or ():
            lane.watch.cancelled = True
            tsw_runner_cancel(lane.runner)

    @property
    def state_length(self):
        """The positions that have been fed since the last reset."""
        cdef Lane lane = self.enter()
        length = tsw_state_length(tsw_runner_state(lane.runner))
        self.leave(lane)
        return length

    def reset_state(self):
        """Back to zeros and an empty cache."""
        cdef Lane lane = self.enter()
        tsw_state_reset(tsw_runner_state(lane.runner))
        self.lost_state = False
        self.leave(lane)

    def set_state(self, name, value):
        """Copies `value` in as the next run's input `name`, where zeros are not the right start."""
        cdef tsw_error error
        cdef tsw_tensor tensor
        cdef Lane lane = self.enter()
        try:
            self.check_state()
            viewed = lane.view_input(&tensor, name, value)
            status = tsw_state_set(tsw_runner_state(lane.runner), c_text(name), &tensor, &error)
            check(status, &error)
        finally:
            self.leave(lane)

    def truncate_state(self, int64_t length):
        """Forgets all but the first `length` positions of the cache."""
        cdef tsw_error error
        cdef Lane lane = self.enter()
        status = tsw_state_truncate(tsw_runner_state(lane.runner), length, &error)
        self.leave(lane)
        check(status, &error)


cdef class Runner(Session):
    cdef readonly list _inputs, _outputs, _defaults
    cdef dict output_ids
    cdef list all_output_ids
    cdef tsw_runner_stats last_stats

    def _open(self, source, options, split, budget, Runner partner, returns_memory):
        self.returns_memory = returns_memory
        self.split = None if split is None else c_text(split)
        self.budget_bytes = c_size("budget", budget)
        self.open(source, options, partner)

        cdef uint32_t count
        cdef const tsw_registry *registry = tsw_model_registry(self.model)
        cdef const uint32_t *ids = tsw_model_output_ids(self.model, &count)
        specs = [spec_of(registry, id) for id in range(tsw_registry_count(registry))]
        self.all_output_ids = [ids[i] for i in range(count)]
        self.output_ids = {specs[id].name: id for id in self.all_output_ids}
        described = (<Lane>self.idle[0]).describe()
        self._outputs = [described[specs[id].name] for id in self.all_output_ids]
        self._inputs = [described.pop(spec.name) for spec in specs if spec.io == "input"]
        self._defaults = [spec for spec in described.values() if spec.io == "input"]

    def run(self, output_names, input_feed, run_options=None):
        """Returns the outputs named, or all of them for None.

        They are the caller's: no later run changes them, and they outlive the Runner.
        """
        cdef tsw_error error
        cdef tsw_status status
        cdef Memory memory
        cdef list outputs = []
        cdef Lane lane = self.enter()
        try:
            self.check_state()
            if run_options is not None:
                self._check_run_options(run_options)
                lane.watch.run_options = run_options
            ids = self.ids_of(output_names) if output_names else self.all_output_ids
            viewed = lane.feed(input_feed)
            with nogil:
                status = tsw_runner_run(lane.runner, &error)
            self.last_stats = tsw_runner_get_stats(lane.runner)[0]
            lane.watch.check(status, &error, self.last_stats.needed_bytes)
            for id in ids:
                memory = Memory.__new__(Memory)
                check(tsw_runner_take_output(lane.runner, id, &memory.tensor, &error), &error)
                outputs.append(memory.array_of(&memory.tensor))
            if self.returns_memory:
                check(tsw_runner_drop_outputs(lane.runner, &error), &error)
            return outputs
        except Error as cause:
            also_onnxruntimes(cause)
            raise
        finally:
            lane.watch.run_options = None
            self.leave(lane)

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
        cdef Lane lane = self.enter()
        tsw_runner_forget_plan(lane.runner)
        self.last_stats = tsw_runner_get_stats(lane.runner)[0]
        self.drop_idle(len(self.idle))
        self.leave(lane)

    @property
    def stats(self):
        """Of the run that ended last."""
        cdef Lane lane
        cdef uint64_t state_bytes = 0
        if self.has_state or not self.model:
            lane = self.enter()
            state_bytes = tsw_state_bytes(tsw_runner_state(lane.runner))
            self.leave(lane)
        cdef const tsw_runner_stats *stats = &self.last_stats
        return RunnerStats(stats.arena_bytes, stats.lower_bound_bytes, stats.unplanned_allocations,
                           stats.outside_bytes, stats.plans, stats.slice_rows, stats.needed_bytes,
                           state_bytes, stats.tiled_regions, text_of(stats.peak_tensor),
                           text_of(stats.peak_operator))
