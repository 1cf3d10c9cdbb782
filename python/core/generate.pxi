@cython.final
@cython.internal
cdef class Generation:
    """One call's callbacks and tokens."""

    cdef Watch watch
    cdef object on_token, pick
    cdef list tokens
    cdef bint stopped


cdef flag take_token(void *context, int64_t id) noexcept with gil:
    cdef Generation call = <Generation>context
    try:
        call.tokens.append(id)
        if call.on_token is not None:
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


cdef class Generator(Session):
    def _open(self, source, options):
        self.generates = True
        self.open(source, options, None)

    def _generate(self, prompt, max_new_tokens, stop, on_token, pick, inputs, budget, chunk,
                  resume):
        cdef tsw_error error
        cdef tsw_status status
        cdef tsw_generate_options options
        cdef Generation call = Generation()
        call.on_token, call.pick, call.tokens = on_token, pick, []
        cdef const int64_t *ids = <int64_t *>address_of(prompt)
        cdef size_t count = len(prompt)
        memset(&options, 0, sizeof(options))
        options.struct_size = sizeof(options)
        options.max_new_tokens = c_count("max_new_tokens", max_new_tokens)
        options.stop_ids, options.stop_count = <int64_t *>address_of(stop), len(stop)
        options.on_token, options.context = take_token, <void *>call
        if pick is not None:
            options.pick = pick_token
        options.budget_bytes = c_size("budget", budget)
        options.chunk_tokens, options.resume = c_count("chunk", chunk), resume
        cdef Lane lane = self.enter()
        try:
            if resume:
                self.check_state()
            call.watch, self.lost_state = lane.watch, False
            viewed = lane.feed(inputs)
            with nogil:
                status = tsw_generate(lane.generator, ids, count, &options, &error)
            lane.watch.check(TSW_OK if call.stopped else status, &error,
                             tsw_generator_get_stats(lane.generator).needed_bytes)
            return call.tokens
        finally:
            self.leave(lane)

    @property
    def stats(self):
        """Of the last call."""
        cdef Lane lane = self.enter()
        cdef const tsw_generate_stats *stats = tsw_generator_get_stats(lane.generator)
        try:
            return GenerateStats(stats.new_tokens, stats.chunk_tokens, stats.state_bytes,
                                 stats.arena_bytes, stats.needed_bytes, stats.prompt_seconds,
                                 stats.decode_seconds, text_of(stats.why_whole))
        finally:
            self.leave(lane)
