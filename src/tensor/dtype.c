#include "tensor/dtype.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/names.h"

// Which bit patterns of a float are not ordinary numbers.
enum specials {
    IEEE,      // The top exponent: infinity or NaN.
    NAN_ONES,  // All ones after the sign: NaN.
    NAN_MINUS, // Negative zero: NaN. The bias is one more than usual.
    FINITE,
};

typedef struct entry {
    const char *name, *c_name;
    uint8_t bits;
    char kind;
    int8_t tensorrt, tflite, dlpack; // -1 where the system lacks the type.
    uint8_t exponent_bits, specials; // For floats below 32 bits.
} entry;

// clang-format off
static const entry table[TSW_DTYPE_COUNT] = {
    [TSW_F32]        = {"float32",         "float",    32,  'f',  0,  0,  2, 0, IEEE},
    [TSW_U8]         = {"uint8",           "uint8_t",  8,   'u',  5,  3,  1, 0, IEEE},
    [TSW_I8]         = {"int8",            "int8_t",   8,   'i',  2,  9,  0, 0, IEEE},
    [TSW_U16]        = {"uint16",          "uint16_t", 16,  'u', -1, 16,  1, 0, IEEE},
    [TSW_I16]        = {"int16",           "int16_t",  16,  'i', -1,  7,  0, 0, IEEE},
    [TSW_I32]        = {"int32",           "int32_t",  32,  'i',  3,  2,  0, 0, IEEE},
    [TSW_I64]        = {"int64",           "int64_t",  64,  'i',  8,  4,  0, 0, IEEE},
    [TSW_BOOL]       = {"bool",            NULL,       8,   'b',  4,  6,  6, 0, IEEE},
    [TSW_F16]        = {"float16",         NULL,       16,  'f',  1,  1,  2, 5, IEEE},
    [TSW_F64]        = {"float64",         "double",   64,  'f', -1, 10,  2, 0, IEEE},
    [TSW_U32]        = {"uint32",          "uint32_t", 32,  'u', -1, 15,  1, 0, IEEE},
    [TSW_U64]        = {"uint64",          "uint64_t", 64,  'u', -1, 12,  1, 0, IEEE},
    [TSW_C64]        = {"complex64",       NULL,       64,  'c', -1,  8,  5, 0, IEEE},
    [TSW_C128]       = {"complex128",      NULL,       128, 'c', -1, 11,  5, 0, IEEE},
    [TSW_BF16]       = {"bfloat16",        NULL,       16,  'f',  7, 18,  4, 8, IEEE},
    [TSW_F8E4M3FN]   = {"float8_e4m3fn",   NULL,       8,   'f',  6, 21, 10, 4, NAN_ONES},
    [TSW_F8E4M3FNUZ] = {"float8_e4m3fnuz", NULL,       8,   'f', -1, -1, 11, 4, NAN_MINUS},
    [TSW_F8E5M2]     = {"float8_e5m2",     NULL,       8,   'f', -1, 22, 12, 5, IEEE},
    [TSW_F8E5M2FNUZ] = {"float8_e5m2fnuz", NULL,       8,   'f', -1, -1, 13, 5, NAN_MINUS},
    [TSW_U4]         = {"uint4",           NULL,       4,   'u', -1, 20,  1, 0, IEEE},
    [TSW_I4]         = {"int4",            NULL,       4,   'i',  9, 17,  0, 0, IEEE},
    [TSW_F4E2M1]     = {"float4_e2m1fn",   NULL,       4,   'f', 10, -1, 17, 2, FINITE},
    [TSW_F8E8M0]     = {"float8_e8m0fnu",  NULL,       8,   'f', 11, -1, 14, 8, NAN_ONES},
    [TSW_U2]         = {"uint2",           NULL,       2,   'u', -1, -1,  1, 0, IEEE},
    [TSW_I2]         = {"int2",            NULL,       2,   'i', -1, 19,  0, 0, IEEE},
    [TSW_F6E2M3]     = {"float6_e2m3fn",   NULL,       6,   'f', -1, -1, 15, 2, FINITE},
    [TSW_F6E3M2]     = {"float6_e3m2fn",   NULL,       6,   'f', -1, -1, 16, 3, FINITE},
};
// clang-format on

static const entry *lookup(tsw_dtype dtype) { return &table[dtype < TSW_DTYPE_COUNT ? dtype : 0]; }

uint32_t tsw_dtype_bits(tsw_dtype dtype) { return lookup(dtype)->bits; }
char tsw_dtype_kind(tsw_dtype dtype) { return lookup(dtype)->kind; }
const char *tsw_dtype_c_name(tsw_dtype dtype) { return lookup(dtype)->c_name; }

const char *tsw_dtype_name(tsw_dtype dtype) {
    return lookup(dtype)->name ? lookup(dtype)->name : "none";
}

uint32_t tsw_dtype_alignment(tsw_dtype dtype) {
    const entry *type = lookup(dtype);
    return type->bits < 8 ? 1 : type->bits / (type->kind == TSW_KIND_COMPLEX ? 16 : 8);
}

tsw_status tsw_dtype_check(tsw_dtype dtype, tsw_error *error) {
    if (lookup(dtype)->bits) return TSW_OK;
    return dtype ? TSW_FAIL(error, TSW_ERR_ARGUMENT, "%" PRIu32 " is not a dtype", dtype)
                 : TSW_FAIL(error, TSW_ERR_ARGUMENT, "no dtype is given");
}

tsw_dtype tsw_dtype_from_name(const char *name) {
    size_t length = strlen(name);
    for (tsw_dtype dtype = 0; dtype < TSW_DTYPE_COUNT; dtype++) {
        const entry *type = &table[dtype];
        if (type->name && tsw_text_is(name, length, type->name)) return dtype;
        if (type->c_name && tsw_text_is(name, length, type->c_name)) return dtype;
    }
    return TSW_DTYPE_NONE;
}

int32_t tsw_dtype_code(tsw_dtype dtype, tsw_dtype_system system) {
    const entry *type = lookup(dtype);
    if (!type->bits) return -1;
    switch (system) {
    case TSW_DTYPE_ONNX: return (int32_t)dtype;
    case TSW_DTYPE_TENSORRT: return type->tensorrt;
    case TSW_DTYPE_TFLITE: return type->tflite;
    case TSW_DTYPE_DLPACK: return type->dlpack * 256 + type->bits;
    default: return -1;
    }
}

tsw_dtype tsw_dtype_from_code(int32_t code, tsw_dtype_system system) {
    for (tsw_dtype dtype = 0; code >= 0 && dtype < TSW_DTYPE_COUNT; dtype++)
        if (tsw_dtype_code(dtype, system) == code) return dtype;
    return TSW_DTYPE_NONE;
}

static double small_float(const entry *type, uint32_t pattern) {
    // E8M0 is all exponent: no sign, no fraction and no zero.
    if (type->exponent_bits == type->bits)
        return pattern == 0xFF ? NAN : ldexp(1, (int)pattern - 127);
    int fraction_bits = type->bits - 1 - type->exponent_bits, top = (1 << type->exponent_bits) - 1;
    uint32_t sign = 1u << (type->bits - 1), magnitude = pattern & (sign - 1);
    uint32_t fraction = magnitude & ((1u << fraction_bits) - 1);
    int exponent = (int)(magnitude >> fraction_bits),
        bias = top / 2 + (type->specials == NAN_MINUS);
    if (type->specials == NAN_ONES && magnitude == sign - 1) return NAN;
    if (type->specials == NAN_MINUS && pattern == sign) return NAN;
    double value = exponent ? ldexp(fraction | 1u << fraction_bits, exponent - bias - fraction_bits)
                            : ldexp(fraction, 1 - bias - fraction_bits);
    if (type->specials == IEEE && exponent == top) value = fraction ? NAN : INFINITY;
    return pattern & sign ? -value : value;
}

double tsw_dtype_read(tsw_dtype dtype, const void *data, uint64_t index) {
    const entry *type = lookup(dtype == TSW_C64 ? TSW_F32 : dtype == TSW_C128 ? TSW_F64 : dtype);
    if (!type->bits) return NAN;
    union {
        uint8_t u8[2]; // Six bits may lie in two bytes.
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
        float f32;
        double f64;
    } cell = {.u64 = 0};
    uint32_t shift = (uint32_t)(index * type->bits % 8);
    memcpy(&cell, (const char *)data + index * type->bits / 8, (shift + type->bits + 7u) / 8);
    uint64_t sign = (uint64_t)1 << (type->bits - 1);
    uint64_t pattern = type->bits == 64   ? cell.u64
                       : type->bits == 32 ? cell.u32
                       : type->bits == 16
                           ? cell.u16
                           : (cell.u8[0] + 256u * cell.u8[1]) >> shift & (2 * sign - 1);
    switch (type->kind) {
    case TSW_KIND_BOOL: return pattern != 0;
    case TSW_KIND_UNSIGNED: return (double)pattern;
    case TSW_KIND_SIGNED: return (double)(int64_t)((pattern ^ sign) - sign);
    default: break;
    }
    if (type->bits < 32) return small_float(type, (uint32_t)pattern);
    return type->bits == 32 ? cell.f32 : cell.f64;
}
