# NumPy arrays as tensors and back, through the buffer protocol.

cdef object ndarray = numpy.ndarray
cdef dict dtype_codes = {}, numpy_dtypes = {}


cdef void *address_of(array) except? NULL:
    """Of a contiguous array, which the caller keeps alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, 0)
    cdef void *address = view.buf
    PyBuffer_Release(&view)
    return address


cdef numpy_dtype(uint32_t code):
    dtype = numpy_dtypes.get(code)
    if dtype is not None:
        return dtype
    name = text_of(tsw_dtype_name(code))
    if tsw_dtype_bits(code) < 8:
        raise UnsupportedError(f"{name} is packed, and NumPy has no packed types")
    if name in numpy.sctypeDict:
        dtype = numpy.dtype(name)
    else:
        import ml_dtypes
        dtype = numpy.dtype(getattr(ml_dtypes, name))
    numpy_dtypes[code] = dtype
    return dtype


cdef uint32_t dtype_code(dtype) except? 0:
    """Zero unless a tensor can view elements of `dtype` as they are."""
    code = dtype_codes.get(dtype)
    if code is None:
        code = tsw_dtype_from_name(c_text(dtype.name)) if dtype.isnative else 0
        code = dtype_codes[dtype] = code if tsw_dtype_bits(code) >= 8 else 0
    return code


cdef view_array(tsw_tensor *tensor, array):
    """Makes `tensor` a view of the array returned: `array`, or a copy if its layout needs one."""
    cdef tsw_error error
    cdef tsw_shape shape
    cdef Py_buffer view
    dtype = array.dtype
    cdef uint32_t code = dtype_code(dtype)
    if not code and not dtype.isnative:
        return view_array(tensor, array.astype(dtype.newbyteorder("="), "C"))
    if not code:
        raise ArgumentError(f"a tensor cannot hold an array of {dtype}")
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef void *data = view.buf
    cdef bint dense = (PyBuffer_IsContiguous(&view, b"C")
                       and <uintptr_t>data % <uintptr_t>min(view.itemsize, 8) == 0)
    memset(&shape, 0, sizeof(shape))
    shape.rank = view.ndim
    for axis in range(min(view.ndim, <int>TSW_MAX_RANK)):
        shape.dims[axis] = view.shape[axis]
    PyBuffer_Release(&view)
    if not dense:
        return view_array(tensor, array.copy("C"))
    check(tsw_tensor_wrap(tensor, NULL, code, shape, data, &error), &error)
    return array


cdef tuple tuple_of(const tsw_shape *shape):
    return tuple([shape.dims[axis] for axis in range(shape.rank)])


@cython.final
@cython.internal
cdef class Memory:
    """The base of an array: a tensor that it owns, or read-only bytes that `owner` does."""

    cdef tsw_tensor tensor
    cdef object owner
    cdef const void *data
    cdef Py_ssize_t size

    def __dealloc__(self):
        tsw_tensor_release(&self.tensor)

    def __getbuffer__(self, Py_buffer *view, int flags):
        cdef void *data = <void *>self.data if self.size else <void *>self
        PyBuffer_FillInfo(view, self, data, self.size, self.owner is not None, flags)

    cdef array_of(self, const tsw_tensor *tensor):
        self.data, self.size = tsw_span_address(tensor.storage), tsw_tensor_bytes(tensor)
        return ndarray(tuple_of(&tensor.shape), numpy_dtype(tensor.dtype), self)


cdef column_of(owner, const void *first, size_t count, size_t stride):
    cdef Memory memory = Memory.__new__(Memory)
    memory.owner, memory.data = owner, first
    memory.size = (count - 1) * stride + sizeof(int64_t) if count else 0
    return ndarray(count, numpy.int64, memory, 0, stride)


def dtype_of_onnx(int code):
    cdef uint32_t dtype = tsw_dtype_from_code(code, TSW_DTYPE_ONNX)
    if not dtype:
        raise UnsupportedError(f"a tensor cannot hold ONNX's element type {code}")
    return numpy_dtype(dtype)


def onnx_code_of(dtype):
    return tsw_dtype_code(dtype_code(dtype), TSW_DTYPE_ONNX)
