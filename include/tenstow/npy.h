// NumPy's .npy files, versions 1 to 3.
//
// Types that NumPy lacks are stored as raw elements, as ml_dtypes stores them: "|V2" for bfloat16,
// and "|V1" for the 8-bit floats and for packed types, one element to a byte.
#ifndef TENSTOW_NPY_H
#define TENSTOW_NPY_H

#include "tenstow/file.h"
#include "tenstow/tensor.h"

#define TSW_NPY_HEADER_BYTES 256

TSW_BEGIN_DECLS

// Gives a read-only view of `data` where it can. Fortran order, big-endian, packed or misaligned
// elements give a tensor that owns a copy on `memory`, which the host must be able to address and
// which may be NULL. Release the tensor either way. Unless `dtype` is TSW_DTYPE_NONE, a file of
// any other type is refused; raw elements need it.
TSW_API tsw_status tsw_npy_read(const void *data, size_t size, tsw_dtype dtype,
                                const tsw_memory *memory, tsw_tensor *out_tensor, tsw_error *error);

// Every header has the same length, so a writer that learns the shape last can patch it in.
TSW_API tsw_status tsw_npy_header(tsw_dtype dtype, const tsw_shape *shape,
                                  char out_header[TSW_NPY_HEADER_BYTES], tsw_error *error);

// Writes the header and the elements of a tensor on any memory. The caller commits.
TSW_API tsw_status tsw_npy_write(const tsw_tensor *tensor, tsw_output *output, tsw_error *error);

TSW_END_DECLS
#endif
