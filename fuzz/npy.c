#include "tenstow/npy.h"

#include <string.h>

#include "fuzz.h"

// What was read must come back the same from our own header.
static void check(const uint8_t *data, size_t size, tsw_dtype dtype) {
    tsw_tensor tensor, again;
    if (tsw_npy_read(data, size, dtype, NULL, &tensor, NULL)) return;
    size_t bytes = tsw_tensor_bytes(&tensor);
    FUZZ_CHECK(bytes <= size && (!dtype || tensor.dtype == dtype));
    char *file = malloc(TSW_NPY_HEADER_BYTES + bytes);
    FUZZ_CHECK(file && !tsw_npy_header(tensor.dtype, &tensor.shape, file, NULL));
    if (bytes) memcpy(file + TSW_NPY_HEADER_BYTES, tsw_span_address(tensor.storage), bytes);
    if (tsw_dtype_bits(tensor.dtype) >= 8) {
        FUZZ_CHECK(!tsw_npy_read(file, TSW_NPY_HEADER_BYTES + bytes, dtype, NULL, &again, NULL));
        FUZZ_CHECK(!again.owned && again.dtype == tensor.dtype);
        FUZZ_CHECK(tsw_shape_equal(&again.shape, &tensor.shape));
    }
    free(file);
    tsw_tensor_release(&tensor);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const tsw_dtype dtypes[] = {TSW_DTYPE_NONE, TSW_BF16, TSW_I4, TSW_U2};
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) check(data, size, dtypes[i]);
    return 0;
}
