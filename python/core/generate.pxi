# Generators, schedulers and sequences. tenstow/_generate.py and _scheduler.py are their fronts.

@cython.final
@cython.internal
cdef class Generation:
    """One turn of one sequence: its request in C's form, its callbacks and its tokens."""

    cdef tsw_generate_options options
    cdef const int64_t *ids
    cdef size_t count
    cdef Keep keep
    cdef Watch watch
    cdef object on_token, pick
    cdef list tokens
    cdef bint stopped

    def __cinit__(self, request, Lane lane, Watch watch):
        cdef tsw_generate_options *options = &self.options
        self.keep, self.watch, self.tokens = Keep(), watch, []
        self.on_token, self.pick = request.on_token, request.pick
        self.keep.objects.append(request)
        self.ids, self.count = <int64_t *>address_of(request.prompt), len(request.prompt)
        options.struct_size = sizeof(tsw_generate_options)
        if request.max_new_tokens != 0:
            options.max_new_tokens = c_count("max_new_tokens", request.max_new_tokens)
        options.stop_ids = <int64_t *>address_of(request.stop)
        options.stop_count, options.ignore_eos = len(request.stop), request.ignore_eos
        options.chunk_tokens = c_count("chunk", request.chunk)
        options.temperature, options.top_p = request.temperature, request.top_p
        options.top_k, options.seed = c_count("top_k", request.top_k), request.seed
        options.on_token, options.context = take_token, <void *>self
        if self.pick is not None:
            options.pick = pick_token
        cdef tsw_tensor *inputs = <tsw_tensor *>self.keep.zeros(len(request.inputs),
                                                                sizeof(tsw_tensor))
        options.inputs = inputs
        for name, value in request.inputs.items():
            self.keep.objects.append(lane.view_input(&inputs[options.input_count], name, value))
            inputs[options.input_count].name = self.keep.text(c_text(name))
            options.input_count += 1


cdef flag take_token(void *context, int64_t id) noexcept with gil:
    cdef Generation call = <Generation>context
    try:
        call.tokens.append(id)
        if call.on_token is not None and not call.watch.cancelled:
            answer = call.on_token(id)
            call.stopped = answer is False or answer is numpy.False_
    except BaseException as exception:
        return call.watch.stop_for(exception)
    return call.watch.run_signal_handlers() and not (call.stopped or call.watch.cancelled)


cdef int64_t pick_token(void *context, const tsw_tensor *logits) noexcept with gil:
    cdef Generation call = <Generation>context
    cdef Memory memory
    try:
        memory = Memory.__new__(Memory)
        # A copy, since the callback may keep it and the next run reuses the original.
        id = operator.index(call.pick(memory.array_of(logits).copy()))
        if not 0 <= id < logits.shape.dims[0]:
            raise ArgumentError(f"pick returned {id}, for {logits.shape.dims[0]:,} logits")
        return id
    except BaseException as exception:
        call.watch.stop_for(exception)
        return -1


cdef finish_of(uint32_t finish):
    return text_of(tsw_finish_name(finish)) if finish else None


cdef generate_stats_of(const tsw_generate_stats *stats):
    return GenerateStats(stats.new_tokens, stats.chunk_tokens, stats.state_bytes,
                         stats.arena_bytes, stats.needed_bytes, stats.prompt_seconds,
                         stats.decode_seconds, text_of(stats.why_whole), finish_of(stats.finish),
                         stats.batch_rows, stats.shared_tokens, text_of(stats.why_turns))


cdef class Generator(Session):
    # Schedulers that were let go of during a call, and that the next call destroys.
    cdef list orphans

    def _open(self, source, options):
        self.generates, self.orphans = True, []
        self.open(source, options, None)

    cdef Lane enter(self):
        cdef Lane lane = Session.enter(self)
        self.orphans.clear()
        return lane

    def _generate(self, request, budget, resume):
        """Returns the tokens, and why they end."""
        cdef tsw_error error
        cdef tsw_status status
        cdef Generation call = None
        cdef Lane lane = self.enter()
        cdef const tsw_generate_stats *stats = tsw_generator_get_stats(lane.generator)
        try:
            call = Generation(request, lane, lane.watch)
            call.options.budget_bytes, call.options.resume = c_size("budget", budget), resume
            if resume:
                self.check_state()
            self.lost_state = False
            with nogil:
                status = tsw_generate(lane.generator, call.ids, call.count, &call.options, &error)
            lane.watch.check(TSW_OK if call.stopped else status, &error, stats.needed_bytes)
            return call.tokens, finish_of(stats.finish)
        except Error as cause:
            cause.tokens = [] if call is None else call.tokens
            raise
        finally:
            self.leave(lane)

    def _generate_many(self, list requests, budget, max_running):
        """The requests differ only in what a tsw_prompt has. Returns a list of each result."""
        cdef tsw_error error
        cdef tsw_status status
        cdef tsw_generate_options options
        cdef Generation call
        cdef Keep keep = Keep()
        cdef size_t count = len(requests)
        cdef tsw_prompt *prompts = <tsw_prompt *>keep.zeros(count, sizeof(tsw_prompt))
        cdef list tokens = []
        memset(&options, 0, sizeof(options))
        cdef Lane lane = self.enter()
        try:
            for i in range(count):
                call = Generation(requests[i], lane, lane.watch)
                keep.objects.append(call)
                tokens.append(call.tokens)
                options = call.options
                prompts[i].ids, prompts[i].count = call.ids, call.count
                prompts[i].inputs, prompts[i].input_count = options.inputs, options.input_count
                prompts[i].seed, prompts[i].context = options.seed, options.context
                prompts[i].max_new_tokens = options.max_new_tokens
            options.input_count = options.seed = options.max_new_tokens = 0
            options.struct_size, options.budget_bytes = sizeof(options), c_size("budget", budget)
            options.max_running = c_count("max_running", max_running)
            with nogil:
                status = tsw_generate_many(lane.generator, prompts, count, &options, &error)
            if lane.watch.cancelled and not status:
                status = tsw_error_set(&error, TSW_ERR_CANCELLED, "the generation was cancelled")
            lane.watch.check(status, &error, tsw_generator_get_stats(lane.generator).needed_bytes)
            return tokens, [finish_of(prompts[i].finish) for i in range(count)]
        except Error as cause:
            cause.tokens = tokens
            raise
        finally:
            self.leave(lane)

    @property
    def context_tokens(self):
        """The most positions that the model's configuration or graph allows, or None."""
        cdef Lane lane = self.enter()
        count = tsw_generator_context_tokens(lane.generator)
        self.leave(lane)
        return count or None

    @property
    def stats(self):
        """Of the last call."""
        cdef Lane lane = self.enter()
        try:
            return generate_stats_of(tsw_generator_get_stats(lane.generator))
        finally:
            self.leave(lane)


# Destroying a scheduler or a sequence touches the generator. Python may let go of one at any time,
# so during a call that is put off until the next.
@cython.final
@cython.no_gc_clear
cdef class SchedulerHandle:
    cdef tsw_scheduler *scheduler
    cdef Generator generator
    cdef Lane lane
    cdef list orphans  # The generator's.
    cdef list dropped  # The addresses of sequences.

    def __init__(self, Generator generator not None, budget, max_running):
        cdef tsw_error error
        cdef tsw_scheduler_options options
        memset(&options, 0, sizeof(options))
        options.budget_bytes = c_size("budget", budget)
        options.max_running = c_count("max_running", max_running)
        self.generator, self.orphans, self.dropped = generator, generator.orphans, []
        self.lane = generator.enter()
        status = tsw_scheduler_create(self.lane.generator, &options, &self.scheduler, &error)
        generator.leave(self.lane)
        check(status, &error)

    def __dealloc__(self):
        cdef SchedulerHandle orphan
        if self.scheduler and self.orphans is not None and self.lane.turns is not None:
            orphan = SchedulerHandle.__new__(SchedulerHandle)
            orphan.scheduler, orphan.lane = self.scheduler, self.lane
            self.orphans.append(orphan)
        else:
            tsw_scheduler_destroy(self.scheduler)

    cdef int enter(self) except -1:
        if not self.scheduler:
            raise StateError("the scheduler is not open")
        cdef Lane lane = self.generator.enter()
        if lane is not self.lane:
            self.generator.leave(lane)
            raise StateError("the process forked while another thread was using the generator; "
                             "make a new scheduler")
        while self.dropped:
            tsw_sequence_destroy(<tsw_sequence *><uintptr_t>self.dropped.pop())
        return 0

    cdef int leave(self) except -1:
        return self.generator.leave(self.lane)

    def add(self, request, SequenceHandle source):
        """A new sequence, which is a fork of `source` unless that is None."""
        cdef tsw_error error
        cdef tsw_status status
        cdef SequenceHandle made = SequenceHandle.__new__(SequenceHandle)
        cdef Generation call
        self.enter()
        try:
            made.owner = self
            call = made.turn(request)
            made.call = call
            if source is None:
                status = tsw_scheduler_add(self.scheduler, call.ids, call.count, &call.options,
                                           &made.sequence, &error)
            else:
                status = tsw_sequence_fork(source.get(), call.ids, call.count, &call.options,
                                           &made.sequence, &error)
            check(status, &error)
            call.keep = None
            return made
        finally:
            self.leave()

    def step(self, dict running):
        """Brings the Sequence of each handle in `running` up to date, even if the step is
        cancelled, and returns the events. No Python code does that, since Ctrl-C could stop it."""
        cdef tsw_error error
        cdef tsw_status status
        cdef SequenceHandle handle
        cdef list events = []
        self.enter()
        try:
            with nogil:
                status = tsw_scheduler_step(self.scheduler, &error)
            for handle in list(running):
                sequence = running[handle]
                token, finish, exception = handle.news()
                if token is not None:
                    sequence.tokens.append(token)
                if finish:
                    sequence.finish, sequence.error = finish, exception
                    del running[handle]
                if token is not None or finish:
                    events.append((sequence, token))
            self.lane.watch.check(status, &error)
            return events
        finally:
            self.leave()

    def measure(self):
        """The bytes of state now, and the statistics."""
        self.enter()
        try:
            return (tsw_scheduler_state_bytes(self.scheduler),
                    generate_stats_of(tsw_scheduler_get_stats(self.scheduler)))
        finally:
            self.leave()


@cython.final
@cython.no_gc_clear
cdef class SequenceHandle:
    cdef tsw_sequence *sequence
    cdef SchedulerHandle owner
    cdef Generation call
    cdef size_t told  # How many of its tokens `news` has given.

    def __dealloc__(self):
        if self.sequence and self.owner.lane.turns is not None:
            self.owner.dropped.append(<uintptr_t>self.sequence)
        else:
            tsw_sequence_destroy(self.sequence)

    cdef tsw_sequence *get(self) except NULL:
        if not self.sequence:
            raise StateError("the sequence is closed")
        return self.sequence

    cdef Generation turn(self, request):
        """It has a watch of its own, so that an exception in `pick` stops no other sequence."""
        cdef Generation call = Generation(request, self.owner.lane, Watch())
        call.options.on_token = NULL
        return call

    cdef tuple news(self):
        """Its new token or None, why it finished, and its exception."""
        cdef size_t count
        cdef uint64_t needed_bytes
        if not self.sequence:
            return None, "cancelled", None
        cdef const int64_t *ids = tsw_sequence_tokens(self.sequence, &count)
        cdef const tsw_error *error = tsw_sequence_error(self.sequence, &needed_bytes)
        token, self.told = ids[count - 1] if count > self.told else None, count
        try:
            self.call.watch.check(error.status if error else TSW_OK, <tsw_error *>error,
                                  needed_bytes)
        except BaseException as exception:
            return token, "failed", exception
        return token, finish_of(tsw_sequence_finish(self.sequence)), None

    def resume(self, request):
        cdef tsw_error error
        cdef Generation call
        self.get()
        self.owner.enter()
        try:
            call = self.turn(request)
            check(tsw_sequence_resume(self.get(), call.ids, call.count, &call.options, &error),
                  &error)
            self.call, self.told = call, 0
        finally:
            self.owner.leave()

    def close(self):
        if self.sequence:
            self.owner.enter()
            tsw_sequence_destroy(self.sequence)
            self.sequence = NULL
            self.owner.leave()
