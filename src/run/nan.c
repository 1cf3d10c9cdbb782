#include "run/nan.h"

#include <math.h>
#include <string.h>

bool tsw_holds_nan(const tsw_tensor *tensor) {
    if (tsw_dtype_kind(tensor->dtype) != TSW_KIND_FLOAT) return false;
    const char *bytes = tsw_span_address(tensor->storage);
    uint64_t count = tsw_tensor_bytes(tensor) * 8 / tsw_dtype_bits(tensor->dtype);
    int found = 0;
    if (tensor->dtype != TSW_F32) {
        for (uint64_t i = 0; i < count && !found; i++)
            found = isnan(tsw_dtype_read(tensor->dtype, bytes, i));
        return found;
    }
    // With no early exit, this loop is vectorised.
    for (uint64_t i = 0; i < count; i++) {
        float item;
        memcpy(&item, bytes + i * sizeof item, sizeof item);
        found |= isnan(item);
    }
    return found;
}
