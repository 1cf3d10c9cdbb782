cdef spec_of(const tsw_registry *registry, uint32_t id):
    return python_spec(tsw_registry_spec(registry, id))


cdef python_spec(tsw_spec spec):
    dims = []
    for axis in range(spec.rank):
        if spec.dims[axis].expression:
            dims.append(text_of(spec.dims[axis].expression))
        else:
            dims.append(None if spec.dims[axis].extent == TSW_ANY else spec.dims[axis].extent)
    return Spec(text_of(spec.name), text_of(tsw_dtype_name(spec.dtype)),
                None if spec.rank == TSW_ANY else tuple(dims), text_of(tsw_io_name(spec.io)),
                spec.port)


cdef bytes json_of(const tsw_registry *registry):
    cdef tsw_error error
    cdef tsw_bytes text
    memset(&text, 0, sizeof(text))
    try:
        check(tsw_registry_to_json(registry, &text, &error), &error)
        return text.data[:text.size]
    finally:
        tsw_bytes_release(&text)


cdef list dims_of(name, shape):
    if isinstance(shape, str):
        raise TypeError(f"the shape of {name!r} must be a sequence of dimensions, not a str")
    dims = [dim if dim is None or isinstance(dim, str) else operator.index(dim) for dim in shape]
    if len(dims) > TSW_MAX_RANK:
        raise ArgumentError(f"{name!r} has {len(dims)} dimensions, more than {<int>TSW_MAX_RANK}")
    return dims


# Its methods keep the GIL and call no Python code between sizing an array and using it, which is
# what lets threads share one.
@cython.final
cdef class Registry:
    """A model's tensors, described once. Dimensions are expressions over named symbols."""

    cdef tsw_registry *registry

    def __cinit__(self, *arguments):
        cdef tsw_error error
        if arguments:
            raise TypeError("a Registry starts empty; to read one, use Registry.from_json")
        check(tsw_registry_create(NULL, &self.registry, &error), &error)

    def __dealloc__(self):
        tsw_registry_destroy(self.registry)

    @staticmethod
    def from_json(text):
        cdef tsw_error error
        cdef tsw_registry *read
        cdef bytes data = text.encode() if isinstance(text, str) else bytes(memoryview(text))
        cdef Registry self = Registry()
        check(tsw_registry_from_json(<const char *>data, len(data), NULL, &read, &error), &error)
        tsw_registry_destroy(self.registry)
        self.registry = read
        return self

    def to_json(self):
        return json_of(self.registry).decode()

    def __reduce__(self):
        return _registry_from_json, (self.to_json(),)

    def add(self, name, dtype, shape, io="input", *, layers=None, port=0):
        """Adds a tensor, or with `layers` one for each number that "%d" in `name` stands for."""
        cdef tsw_error error
        cdef tsw_spec spec
        cdef Keep keep = Keep()
        memset(&spec, 0, sizeof(spec))
        spec.name, spec.layers, spec.port = keep.text(c_text(name)), c_count("layers", layers), port
        spec.dtype = tsw_dtype_from_name(c_text(dtype)) if isinstance(dtype, str) else 0
        if not spec.dtype and dtype is not None:
            spec.dtype = tsw_dtype_from_name(c_text(numpy.dtype(dtype).name))
        directions = {"input": TSW_INPUT, "output": TSW_OUTPUT, "internal": TSW_INTERNAL}
        if io not in directions:
            raise ArgumentError(f"io must be input, output or internal, not {io!r}")
        spec.io = directions[io]
        dims = [] if shape is None else dims_of(name, shape)
        spec.rank = TSW_ANY if shape is None else len(dims)
        for axis, dim in enumerate(dims):
            if isinstance(dim, str):
                spec.dims[axis].expression = keep.text(c_text(dim))
            else:
                spec.dims[axis].extent = TSW_ANY if dim is None else dim
        check(tsw_registry_add(self.registry, &spec, NULL, &error), &error)

    def add_symbol(self, name, int64_t min=0, max=None):
        """Adds a symbol, or sets the range of one. Both ends are inclusive."""
        cdef tsw_error error
        cdef int64_t most = INT64_MAX if max is None else max
        check(tsw_registry_add_symbol(self.registry, c_text(name), min, most, NULL, &error), &error)

    def add_state(self, output, input):
        """Declares that an output becomes an input on the next step."""
        cdef tsw_error error
        check(tsw_registry_add_state(self.registry, c_text(output), c_text(input), &error), &error)

    @property
    def symbols(self):
        """Each symbol's least and greatest value."""
        cdef tsw_symbol symbol
        ranges = {}
        for id in range(tsw_registry_symbol_count(self.registry)):
            symbol = tsw_registry_symbol(self.registry, id)
            ranges[text_of(symbol.name)] = symbol.min, symbol.max
        return ranges

    @property
    def state(self):
        """The input that each state output becomes."""
        cdef uint32_t id, partner
        pairs = {}
        for id in range(tsw_registry_count(self.registry)):
            partner = tsw_registry_state_partner(self.registry, id)
            if partner != TSW_NO_ID and tsw_registry_spec(self.registry, id).io == TSW_OUTPUT:
                name = text_of(tsw_registry_name(self.registry, id))
                pairs[name] = text_of(tsw_registry_name(self.registry, partner))
        return pairs

    def resolve(self, name, values):
        """The shape of a tensor, given the values of the symbols that it uses."""
        cdef tsw_error error
        cdef tsw_shape shape
        cdef uint32_t id = self.find(name)
        given = [(c_text(symbol), operator.index(value)) for symbol, value in values.items()]
        cdef int64_t *known = self.unset_values()
        try:
            for symbol, value in given:
                check(tsw_registry_set_value(self.registry, known, symbol, value, &error), &error)
            check(tsw_registry_resolve(self.registry, id, known, &shape, &error), &error)
        finally:
            free(known)
        return tuple_of(&shape)

    def solve(self, shapes):
        """Checks tensors' shapes, and returns the symbols' values that follow from them."""
        cdef tsw_error error
        cdef Keep keep = Keep()
        items = list(shapes.items())
        cdef uint32_t *ids = <uint32_t *>keep.zeros(len(items), sizeof(uint32_t))
        cdef tsw_shape *given = <tsw_shape *>keep.zeros(len(items), sizeof(tsw_shape))
        for i, (name, shape) in enumerate(items):
            ids[i], dims = self.find(name), dims_of(name, shape)
            given[i].rank = len(dims)
            for axis, dim in enumerate(dims):
                given[i].dims[axis] = dim
        cdef uint32_t count = tsw_registry_symbol_count(self.registry)
        cdef int64_t *known = self.unset_values()
        try:
            check(tsw_registry_solve(self.registry, ids, given, len(items), known, &error), &error)
            return {text_of(tsw_registry_symbol(self.registry, id).name): known[id]
                    for id in range(count) if known[id] != TSW_UNSET}
        finally:
            free(known)

    def __len__(self):
        return tsw_registry_count(self.registry)

    def __contains__(self, name):
        return isinstance(name, str) and tsw_registry_find(self.registry, c_text(name)) != TSW_NO_ID

    def __getitem__(self, name):
        return spec_of(self.registry, self.find(name))

    def __iter__(self):
        return iter([spec_of(self.registry, id) for id in range(tsw_registry_count(self.registry))])

    cdef uint32_t find(self, name) except? 0:
        cdef uint32_t id = tsw_registry_find(self.registry, c_text(name))
        if id == TSW_NO_ID:
            raise KeyError(name)
        return id

    cdef int64_t *unset_values(self) except NULL:
        cdef size_t count = tsw_registry_symbol_count(self.registry)
        cdef int64_t *values = <int64_t *>malloc((count + 1) * sizeof(int64_t))
        if not values:
            raise MemoryError
        tsw_registry_clear_values(self.registry, values)
        return values


def _registry_from_json(text):
    return Registry.from_json(text)
