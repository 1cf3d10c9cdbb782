// Element types: all of ONNX's and TensorRT's that have a fixed size.
#ifndef TENSTOW_DTYPE_H
#define TENSTOW_DTYPE_H

#include "tenstow/status.h"

TSW_BEGIN_DECLS

// The values are ONNX's. Types below 8 bits are packed, the first element in the lowest bits.
typedef uint32_t tsw_dtype;
enum {
    TSW_DTYPE_NONE = 0,
    TSW_F32 = 1,
    TSW_U8 = 2,
    TSW_I8 = 3,
    TSW_U16 = 4,
    TSW_I16 = 5,
    TSW_I32 = 6,
    TSW_I64 = 7,
    TSW_BOOL = 9,
    TSW_F16 = 10,
    TSW_F64 = 11,
    TSW_U32 = 12,
    TSW_U64 = 13,
    TSW_C64 = 14,
    TSW_C128 = 15,
    TSW_BF16 = 16,
    TSW_F8E4M3FN = 17,
    TSW_F8E4M3FNUZ = 18,
    TSW_F8E5M2 = 19,
    TSW_F8E5M2FNUZ = 20,
    TSW_U4 = 21,
    TSW_I4 = 22,
    TSW_F4E2M1 = 23,
    TSW_F8E8M0 = 24,
    TSW_U2 = 25,
    TSW_I2 = 26,
    TSW_F6E2M3 = 27,
    TSW_F6E3M2 = 28,
    TSW_DTYPE_COUNT = 29,
};

// NumPy's letters for the kinds of type.
enum {
    TSW_KIND_BOOL = 'b',
    TSW_KIND_SIGNED = 'i',
    TSW_KIND_UNSIGNED = 'u',
    TSW_KIND_FLOAT = 'f',
    TSW_KIND_COMPLEX = 'c',
};

// The systems that number or name element types.
typedef uint32_t tsw_dtype_system;
enum {
    TSW_DTYPE_ONNX = 0,     // TensorProto.DataType.
    TSW_DTYPE_TENSORRT = 1, // nvinfer1::DataType.
    TSW_DTYPE_TFLITE = 2,   // TensorType.
    TSW_DTYPE_DLPACK = 3,   // DLDataType's code times 256, plus its bits.
};

TSW_API uint32_t tsw_dtype_bits(tsw_dtype dtype); // Zero for anything that is not a dtype.
TSW_API char tsw_dtype_kind(tsw_dtype dtype);

// NumPy's and ml_dtypes' names: "float32", "bfloat16", "float8_e4m3fn". Otherwise "none".
TSW_API const char *tsw_dtype_name(tsw_dtype dtype);
// LLVM's names: "float", "double", "int8_t" to "uint64_t". NULL for the types that it lacks.
TSW_API const char *tsw_dtype_c_name(tsw_dtype dtype);
// Takes either name in any letter case. Returns TSW_DTYPE_NONE for any other text.
TSW_API tsw_dtype tsw_dtype_from_name(const char *name);

TSW_API int32_t tsw_dtype_code(tsw_dtype dtype, tsw_dtype_system system); // -1 if it has none.
TSW_API tsw_dtype tsw_dtype_from_code(int32_t code, tsw_dtype_system system);

// Element `index` of a host array. A complex array reads as twice as many floats.
TSW_API double tsw_dtype_read(tsw_dtype dtype, const void *data, uint64_t index);

TSW_END_DECLS
#endif
