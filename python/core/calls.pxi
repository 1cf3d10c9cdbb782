# What every call needs: its arguments in C's forms, its status as an exception, and Ctrl-C.

cdef dict EXCEPTIONS = {
    TSW_ERR_ARGUMENT: ArgumentError,
    TSW_ERR_NO_MEMORY: MemoryError,
    TSW_ERR_LIMIT: LimitError,
    TSW_ERR_NOT_FOUND: ArgumentError,
    TSW_ERR_MISMATCH: ArgumentError,
    TSW_ERR_STATE: StateError,
    TSW_ERR_NO_FIT: NoFitError,
    TSW_ERR_INVALID_PLAN: InvalidPlanError,
    TSW_ERR_FORMAT: FormatError,
    TSW_ERR_UNSUPPORTED: UnsupportedError,
    TSW_ERR_UNAVAILABLE: UnavailableError,
    TSW_ERR_ENGINE: EngineError,
    TSW_ERR_IO: FileError,
    TSW_ERR_CANCELLED: CancelledError,
    TSW_ERR_BUSY: StateError,
}

# The library's messages name an option as the command does, or as its own struct does.
cdef dict ARGUMENT_NAMES = {
    "--dim applies": "dims applies",
    "--kernels applies": "kernels applies",
    "--target applies": "target applies",
    "--ignore-offsets applies": "ignore_offsets applies",
    "(--ignore-offsets drops": "(ignore_offsets=True drops",
    "max_extra_macs_percent is": "max_extra_macs is",
}


cdef int check(tsw_status status, tsw_error *error, uint64_t needed_bytes=0) except -1:
    if status == TSW_OK:
        return 0
    message = error.message.decode("utf-8", "replace")
    for theirs, ours in ARGUMENT_NAMES.items():
        message = message.replace(theirs, ours)
    exception = EXCEPTIONS.get(status, Error)(message)
    if status == TSW_ERR_NO_FIT:
        exception.needed_bytes = needed_bytes
    raise exception


cdef text_of(const char *text):
    return text.decode("utf-8", "surrogateescape") if text else None


cdef bytes c_text(text):
    if not isinstance(text, str):
        raise TypeError(f"expected a str, not {text!r}")
    return without_nul((<str>text).encode("utf-8", "surrogateescape"))


cdef bytes c_path(path):
    return without_nul(os.fsencode(path))


def spare_input(source, outputs):
    cdef tsw_error error
    for output in outputs if source and os.path.exists(source) else ():
        check(tsw_file_spare(c_path(source), c_path(output), &error), &error)


cdef bytes without_nul(bytes text):
    if <Py_ssize_t>strlen(text) != len(text):
        raise ArgumentError(f"{text!r} holds a NUL")
    return text


cdef uint64_t c_count(name, value, uint64_t most=UINT32_MAX) except? 0:
    """None is the default, which the library spells as zero."""
    if value is None:
        return 0
    if not 1 <= operator.index(value) <= most:
        raise ArgumentError(f"{name} must be from 1 to {most:,}, not {value}")
    return value


cdef uint64_t c_size(name, value) except? 0:
    cdef tsw_error error
    cdef uint64_t size
    if isinstance(value, str):
        if tsw_size_parse(c_text(value), &size, &error) != TSW_OK:
            raise ArgumentError(f"{name}: {text_of(error.message)}")
        value = size
    return c_count(name, value, INT64_MAX)


def check_options(options):
    """Refuses a bad value among a Runner's keyword arguments, without opening a model."""
    c_count("threads", options.get("threads"))
    for name in "budget", "weight_budget", "tile_bytes":
        c_size(name, options.get(name))


@cython.final
@cython.internal
cdef class Keep:
    """Memory for C to point at, which lasts as long as this object."""

    cdef list objects

    def __cinit__(self):
        self.objects = []

    cdef void *zeros(self, size_t count, size_t size) except NULL:
        block = numpy.zeros((count + 1, size), numpy.uint8)
        self.objects.append(block)
        return address_of(block)

    cdef const char *text(self, bytes text) except NULL:
        self.objects.append(text)
        return text

    cdef const char **texts(self, list texts) except NULL:
        """The list ends in NULL."""
        cdef const char **pointers = <const char **>self.zeros(len(texts), sizeof(char *))
        for i in range(len(texts)):
            pointers[i] = self.text(texts[i])
        return pointers

    cdef const char *library(self) except NULL:
        return self.text(library_path())


cdef unsigned long main_thread


def _find_main_thread():
    global main_thread
    main_thread = threading.main_thread().ident


_find_main_thread()
os.register_at_fork(after_in_child=_find_main_thread)


@cython.final
@cython.internal
cdef class Watch:
    """Lets a call without the GIL hear signals, and keeps the exception that stopped it."""

    cdef object exception
    cdef object run_options  # Of the call in progress: its `terminate` cancels that.
    cdef double next_look
    cdef bint cancelled

    cdef bint stop_for(self, exception) noexcept:
        self.exception = exception
        self.cancelled = True
        return False

    cdef bint run_signal_handlers(self) noexcept:
        try:
            PyErr_CheckSignals()
            return self.run_options is None or not self.run_options.terminate
        except BaseException as exception:
            return self.stop_for(exception)

    cdef int check(self, tsw_status status, tsw_error *error,
                   uint64_t needed_bytes=0) except -1:
        if self.exception is None:
            return check(status, error, needed_bytes)
        try:
            raise self.exception
        finally:
            self.exception = None


# Taking the GIL from a busy thread costs milliseconds, so it is taken seldom, and only by a
# thread that gets signals or has run options to read.
cdef flag keep_going(void *watch) noexcept nogil:
    cdef timespec time
    cdef double now
    if (<Watch>watch).cancelled:
        return False
    if PyThread_get_thread_ident() != main_thread and (<Watch>watch).run_options is None:
        return True
    clock_gettime(CLOCK_MONOTONIC, &time)
    now = time.tv_sec + time.tv_nsec * 1e-9
    if now < (<Watch>watch).next_look:
        return True
    (<Watch>watch).next_look = now + 0.04
    with gil:
        return (<Watch>watch).run_signal_handlers()


cdef bytes read_file(bytes path):
    cdef tsw_error error
    cdef tsw_status status
    cdef tsw_file file
    cdef const char *name = path
    with nogil:
        status = tsw_file_open(&file, name, NULL, &error)
    check(status, &error)
    try:
        return (<const char *>file.data)[:file.size]
    finally:
        tsw_file_close(&file)


def save_file(path, bytes data not None):
    cdef tsw_error error
    cdef tsw_status status
    encoded = c_path(path)
    cdef const char *name = encoded
    cdef const char *start = data
    cdef size_t size = len(data)
    with nogil:
        status = tsw_file_save(name, start, size, &error)
    check(status, &error)
