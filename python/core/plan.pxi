cdef flag keep_planning(void *watch, const tsw_plan_progress *progress) noexcept nogil:
    return keep_going(watch)


cdef needs_of(const tsw_micro_needs *needs):
    return MicroNeeds(needs.planned_bytes, needs.persistent_bytes, needs.arena_bytes,
                      needs.estimate_bytes, text_of(needs.assumptions))


cdef save_tables(const tsw_table *tables, uint32_t count, paths):
    cdef tsw_error error
    cdef tsw_status status
    cdef Keep keep = Keep()
    encoded = [c_path(path) for path in paths]
    cdef const char **names = keep.texts(encoded)
    cdef size_t name_count = len(encoded)
    with nogil:
        status = tsw_report_save(tables, count, names, name_count, NULL, &error)
    check(status, &error)


@cython.final
cdef class Table:
    """Buffers from arrays, a graph or a file, to be planned once."""

    cdef tsw_table table
    cdef tsw_workload *workload
    cdef tsw_liveness *liveness
    cdef tsw_plan *solution
    cdef Keep keep
    cdef Watch watch
    cdef uint32_t verdict
    cdef readonly uint64_t arena_bytes, lower_bound_bytes
    cdef readonly int64_t peak_step

    def __cinit__(self):
        self.keep, self.watch = Keep(), Watch()

    def __dealloc__(self):
        tsw_plan_destroy(self.solution)
        tsw_workload_destroy(self.workload)
        tsw_liveness_destroy(self.liveness)

    def __len__(self):
        return self.table.problem.buffer_count

    def plan(self, capacity=None, strategy="best", effort=None, time_limit=None, threads=None):
        cdef tsw_error error
        cdef tsw_status status
        cdef tsw_plan_options options
        memset(&options, 0, sizeof(options))
        options.struct_size = sizeof(options)
        check(tsw_workload_strategy(c_text(strategy), &options.strategy, &error), &error)
        options.capacity_bytes = c_size("capacity", capacity)
        options.effort_steps = c_count("effort", effort, INT64_MAX)
        options.threads = c_count("threads", threads)
        if time_limit is not None:
            if not time_limit > 0:
                raise ArgumentError(f"time_limit must be above zero, not {time_limit}")
            options.time_limit_seconds = time_limit
        if options.strategy != TSW_STRATEGY_BEST and (effort or time_limit or options.threads > 1):
            raise ArgumentError(f"effort, time_limit and threads do not apply to {strategy!r}, "
                                "which does not search")
        options.progress, options.progress_context = keep_planning, <void *>self.watch
        with nogil:
            if self.workload:
                status = self.plan_workload(&options, &error)
            else:
                status = self.plan_arrays(&options, &error)
        self.watch.check(status, &error)

    cdef tsw_status plan_workload(self, tsw_plan_options *options, tsw_error *error) noexcept nogil:
        cdef tsw_workload_result result
        memset(&result, 0, sizeof(result))
        cdef tsw_status status = tsw_workload_plan(self.workload, options, &result, error)
        self.table = tsw_workload_table(self.workload)[0]
        self.verdict, self.peak_step = result.verdict, result.peak_step
        self.arena_bytes, self.lower_bound_bytes = result.arena_bytes, result.lower_bound_bytes
        return status

    cdef tsw_status plan_arrays(self, tsw_plan_options *options, tsw_error *error) noexcept nogil:
        cdef tsw_status status = tsw_plan_create(&self.table.problem, options, &self.solution,
                                                 error)
        if self.solution:
            self.verdict = tsw_plan_verdict(self.solution)
            self.peak_step = tsw_plan_peak_step(self.solution)
            self.arena_bytes = tsw_plan_arena_bytes(self.solution)
            self.lower_bound_bytes = tsw_plan_lower_bound_bytes(self.solution)
            self.table.offsets = tsw_plan_offsets(self.solution)
            self.table.capacity_bytes = options.capacity_bytes
            # Above the bound a proof may rest on pins, which a file does not record.
            if self.arena_bytes == self.lower_bound_bytes:
                self.table.status = tsw_verdict_name(self.verdict)
        return status

    def verify(self, offsets, capacity):
        cdef tsw_error error
        cdef tsw_status status
        cdef uint64_t most = c_size("capacity", capacity), arena = 0
        own = offsets.copy()  # Another thread may write to the caller's.
        cdef const uint64_t *first = <const uint64_t *>address_of(own)
        with nogil:
            status = tsw_problem_verify(&self.table.problem, first, most, NULL, &arena, &error)
        check(status, &error)
        return arena

    def columns(self):
        cdef const tsw_buffer *first = self.table.problem.buffers
        cdef size_t count = len(self) if self.table.offsets else 0
        return [column_of(self, &first.lower, count, sizeof(tsw_buffer)),
                column_of(self, &first.upper, count, sizeof(tsw_buffer)),
                column_of(self, &first.size_bytes, count, sizeof(tsw_buffer)),
                column_of(self, self.table.offsets, count, sizeof(uint64_t))]

    def names(self):
        cdef tsw_label spare
        return [text_of(tsw_table_name(&self.table, i, &spare)) for i in range(len(self))]

    def status(self):
        return text_of(tsw_verdict_name(self.verdict))

    def micro(self):
        cdef const tsw_micro_needs *needs = NULL
        if self.workload:
            needs = tsw_workload_micro_needs(self.workload)
        return needs_of(needs) if needs else None

    def labels(self):
        """The shape of each buffer, and the operator that makes it."""
        return [(text_of(self.table.shapes[i] if self.table.shapes else NULL),
                 text_of(tsw_table_step_name(&self.table, self.table.problem.buffers[i].lower)))
                for i in range(len(self))]

    def tiling(self):
        cdef const tsw_workload_tiling *found = NULL
        if self.workload:
            found = tsw_workload_get_tiling(self.workload)
        if not found:
            return None
        return (found.regions, found.whole_bytes, text_of(found.peak_tensor),
                text_of(found.peak_operator))

    def save(self, paths):
        cdef uint32_t count = 1
        cdef const tsw_table *tables = &self.table
        if self.workload:
            tables = tsw_workload_layouts(self.workload, &count)
        save_tables(tables, count, paths)


cdef uint64_t c_bytes(name, value) except? 0:
    if not 0 <= operator.index(value) <= INT64_MAX:
        raise ArgumentError(f"{name} is {value}, which is out of range")
    return value


cdef uint32_t c_buffer(name, index, uint32_t count) except? 0:
    if not 0 <= operator.index(index) < count:
        raise ArgumentError(f"{name} names buffer {index}, but there are {count:,}")
    return index


cdef set_parents(tsw_buffer *buffers, uint32_t count, parents):
    cdef tsw_buffer *buffer
    for index, (parent, offset) in parents.items():
        buffer = &buffers[c_buffer("parents", index, count)]
        if buffer.placement == TSW_PLACE_PINNED:
            raise ArgumentError(f"buffer {index} is inside another, so pin the outermost instead")
        buffer.placement, buffer.parent = TSW_PLACE_INSIDE, c_buffer("parents", parent, count)
        buffer.offset = c_bytes(f"the offset of buffer {index} in its parent", offset)


cdef set_gaps(Table self, tsw_buffer *buffers, gaps):
    cdef tsw_problem *problem = &self.table.problem
    cdef tsw_buffer *buffer
    listed = [(index, sorted(map(tuple, own))) for index, own in gaps.items()]
    cdef tsw_gap *gap = <tsw_gap *>self.keep.zeros(sum([len(own) for _, own in listed]),
                                                   sizeof(tsw_gap))
    problem.gaps = gap
    for index, own in listed:
        buffer = &buffers[c_buffer("gaps", index, problem.buffer_count)]
        buffer.first_gap, buffer.gap_count = problem.gap_count, len(own)
        for numbers in own:
            if len(numbers) not in (2, 4):
                raise ArgumentError(f"a gap of buffer {index} is {numbers}, not (lower, upper) or "
                                    "(lower, upper, begin, end)")
            gap.lower, gap.upper = operator.index(numbers[0]), operator.index(numbers[1])
            gap.begin, gap.end = [c_bytes(f"a byte in a gap of buffer {index}", byte)
                                  for byte in numbers[2:] or (0, 0)]
            gap += 1
        problem.gap_count += buffer.gap_count


def table_from_arrays(lower, upper, size, alignments, alignment, names, pinned, gaps, parents):
    """The arrays are contiguous rows of int64, and they and `names` have one length."""
    cdef Table self = Table()
    cdef uint32_t i, count = len(lower)
    cdef tsw_buffer *buffers = <tsw_buffer *>self.keep.zeros(count, sizeof(tsw_buffer))
    cdef const int64_t *lowers = <int64_t *>address_of(lower)
    cdef const int64_t *uppers = <int64_t *>address_of(upper)
    cdef const int64_t *sizes = <int64_t *>address_of(size)
    cdef const int64_t *multiples = NULL
    if alignments is not None:
        multiples = <int64_t *>address_of(alignments)
    for i in range(count):
        buffers[i].lower, buffers[i].upper, buffers[i].size_bytes = lowers[i], uppers[i], sizes[i]
        buffers[i].alignment = multiples[i] if multiples else 0
    for index, offset in pinned.items():
        if not (0 <= operator.index(index) < count and 0 <= operator.index(offset) <= INT64_MAX):
            raise ArgumentError(f"cannot pin buffer {index} of {count:,} at offset {offset}")
        i = index
        buffers[i].placement, buffers[i].offset = TSW_PLACE_PINNED, offset
    self.table.problem.buffers, self.table.problem.buffer_count = buffers, count
    set_parents(buffers, count, parents)
    set_gaps(self, buffers, gaps)
    self.table.problem.alignment = c_size("alignment", alignment)
    if names is not None:
        self.table.problem.names = self.keep.texts([c_text(name) for name in names])
    return self


def table_from_file(path, alignment=None, dims=None, kernels=None, bint ignore_offsets=False,
                    target=None, bint tiling=True):
    cdef tsw_error error
    cdef tsw_status status
    cdef tsw_workload_options options
    cdef Table self = Table()
    cdef const char *name = self.keep.text(c_path(path))
    items = list(dims.items()) if dims else []
    cdef tsw_extent *extents = <tsw_extent *>self.keep.zeros(len(items), sizeof(tsw_extent))
    for i, (dimension, extent) in enumerate(items):
        extents[i].name = self.keep.text(c_text(dimension))
        extents[i].value = operator.index(extent)
    memset(&options, 0, sizeof(options))
    options.struct_size = sizeof(options)
    options.extents, options.extent_count = extents, len(items)
    if target is not None:
        options.target = self.keep.text(c_text(target))
    if kernels is not None:
        options.kernels = self.keep.text(c_text(kernels))
    options.alignment, options.ignore_offsets = c_size("alignment", alignment), ignore_offsets
    options.no_tiling = not tiling
    options.library = self.keep.library()
    options.keep_going, options.context = keep_going, <void *>self.watch
    with nogil:
        status = tsw_workload_open(name, &options, &self.workload, &error)
    self.watch.check(status, &error)
    return self


def verify_file(path, capacity, alignment=None):
    cdef tsw_error error
    cdef tsw_status status
    cdef tsw_table *table
    cdef uint64_t most = c_size("capacity", capacity), multiple = c_size("alignment", alignment)
    cdef uint64_t arena_bytes = 0
    name = c_path(path)
    data = read_file(name)
    cdef const char *start = data
    cdef size_t size = len(data)
    with nogil:
        status = tsw_table_read(start, size, NULL, &table, &error)
        if status == TSW_OK:
            status = tsw_table_verify(table, most, multiple, NULL, &arena_bytes, &error)
            tsw_table_destroy(table)
    if status != TSW_OK:
        check(tsw_error_prefix(&error, status, "%s", <const char *>name), &error)
    return arena_bytes


include "graph.pxi"
