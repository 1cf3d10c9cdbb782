#include "tenstow/npy.h"

#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "tenstow/format.h"

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = 6, LONGEST_HEADER = 1 << 16 };

typedef struct header {
    char descr[16];
    bool fortran;
    tsw_shape shape;
} header;

// The header is a Python dictionary.
typedef struct cursor {
    const char *at, *end;
} cursor;

static bool take(cursor *c, const char *word) {
    while (c->at < c->end && (*c->at == ' ' || *c->at == '\t' || *c->at == '\n')) c->at++;
    size_t length = strlen(word);
    if ((size_t)(c->end - c->at) < length || memcmp(c->at, word, length)) return false;
    c->at += length;
    return true;
}

static bool take_string(cursor *c, char *out, size_t capacity) {
    if (!take(c, "'") && !take(c, "\"")) return false;
    const char *close = memchr(c->at, c->at[-1], (size_t)(c->end - c->at));
    if (!close) return false;
    (void)snprintf(out, capacity, "%.*s", (int)(close - c->at), c->at);
    c->at = close + 1;
    return true;
}

static tsw_status malformed(const char *expected, tsw_error *error) {
    return TSW_FAIL(error, TSW_ERR_FORMAT, "damaged .npy header: expected %s", expected);
}

static tsw_status take_shape(cursor *c, tsw_shape *shape, tsw_error *error) {
    if (!take(c, "(")) return malformed("a shape in parentheses", error);
    for (*shape = (tsw_shape){0}; !take(c, ")"); take(c, ",")) {
        if (shape->rank == TSW_MAX_RANK)
            return TSW_FAIL(error, TSW_ERR_LIMIT, "the array has more than %d dimensions",
                            TSW_MAX_RANK);
        int64_t *extent = &shape->dims[shape->rank++];
        const char *first = c->at;
        for (; c->at < c->end && *c->at >= '0' && *c->at <= '9'; c->at++)
            if (!TSW_MUL(*extent, 10, extent) || !TSW_ADD(*extent, *c->at - '0', extent))
                return malformed("an extent below 2^63", error);
        if (c->at == first) return malformed("an extent", error);
        take(c, "L"); // Python 2's long integers.
    }
    return TSW_OK;
}

static tsw_status parse_header(cursor c, header *out, tsw_error *error) {
    bool has_order = false;
    *out = (header){.shape.rank = -1};
    if (!take(&c, "{")) return malformed("\"{\"", error);
    for (char key[16]; !take(&c, "}"); take(&c, ",")) {
        if (!take_string(&c, key, sizeof key) || !take(&c, ":")) return malformed("a key", error);
        if (!strcmp(key, "shape")) {
            TSW_TRY(take_shape(&c, &out->shape, error));
        } else if (!strcmp(key, "fortran_order")) {
            out->fortran = take(&c, "True");
            has_order = out->fortran || take(&c, "False");
        } else if (!strcmp(key, "descr") && take(&c, "[")) {
            return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "the array holds records, not numbers");
        } else if (strcmp(key, "descr") || !take_string(&c, out->descr, sizeof out->descr)) {
            break;
        }
    }
    if (out->descr[0] && has_order && out->shape.rank >= 0) return TSW_OK;
    return malformed("descr, fortran_order and shape", error);
}

static uint32_t stored_bytes(tsw_dtype dtype) { return (tsw_dtype_bits(dtype) + 7) / 8; }

// NumPy's code for a type, such as "f4", without the byte order.
static tsw_label code_of(tsw_dtype dtype) {
    char kind = tsw_dtype_kind(dtype);
    uint32_t bits = tsw_dtype_bits(dtype);
    if (bits < 8 || dtype == TSW_BF16 || (kind == TSW_KIND_FLOAT && bits == 8)) kind = 'V';
    tsw_label code;
    (void)snprintf(code.text, sizeof code.text, "%c%" PRIu32, kind, stored_bytes(dtype));
    return code;
}

static tsw_status choose_dtype(const char *descr, tsw_dtype *dtype, tsw_error *error) {
    const char *code = descr + (strchr("<>|=", *descr) != NULL);
    if (!strcmp(code, "f1")) code = "V1"; // ml_dtypes' float8_e5m2.
    if (*dtype && !strcmp(code, code_of(*dtype).text)) return TSW_OK;
    tsw_dtype found = TSW_DTYPE_NONE;
    for (tsw_dtype each = 1; each < TSW_DTYPE_COUNT && *code != 'V'; each++)
        if (tsw_dtype_bits(each) && !strcmp(code, code_of(each).text)) found = each;
    if (found && *dtype)
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "the array holds %s but %s is needed",
                        tsw_dtype_name(found), tsw_dtype_name(*dtype));
    if (found) return *dtype = found, TSW_OK;
    const char *what = *code == 'O'                   ? "pickled Python objects"
                       : *code == 'U' || *code == 'S' ? "text"
                                                      : "elements";
    return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "the array holds %s of type '%s', not %s", what,
                    descr, *dtype ? tsw_dtype_name(*dtype) : "numbers of a known type");
}

// Fortran order is row-major as well unless two axes are longer than one.
static bool is_transposed(const header *h) {
    int long_axes = 0;
    for (int32_t axis = 0; axis < h->shape.rank; axis++) long_axes += h->shape.dims[axis] > 1;
    return h->fortran && long_axes > 1;
}

static inline void gather(uint8_t *to, const uint8_t *from, size_t count, size_t step,
                          size_t width) {
    for (size_t i = 0; i < count; i++) memcpy(to + i * width, from + i * step * width, width);
}

// Reverses the axes, in bands of the last one so that each cache line of `from` is loaded once.
static void transpose(uint8_t *to, const uint8_t *from, const tsw_shape *shape, size_t count,
                      size_t width) {
    enum { BAND = 64 };
    int32_t last = shape->rank - 1;
    size_t columns = (size_t)shape->dims[last], rows = count / columns;
    for (size_t first = 0; first < columns; first += BAND) {
        size_t band = TSW_MIN(columns - first, BAND);
        for (size_t source = 0; source < rows; source++) {
            size_t row = 0, rest = source;
            for (int32_t axis = 0; axis < last; rest /= (size_t)shape->dims[axis++])
                row = row * (size_t)shape->dims[axis] + rest % (size_t)shape->dims[axis];
            uint8_t *out = to + (row * columns + first) * width;
            const uint8_t *in = from + (source + first * rows) * width;
            if (width == sizeof(float))
                gather(out, in, band, rows, sizeof(float));
            else
                gather(out, in, band, rows, width);
        }
    }
}

static inline void swap_words(uint8_t *data, size_t size, size_t width) {
    for (size_t at = 0; at < size; at += width) {
        uint64_t word = 0;
        memcpy(&word, data + at, width);
        word = __builtin_bswap64(word) >> (64 - 8 * width);
        memcpy(data + at, &word, width);
    }
}

// With a constant width, each word is one load and one store.
static void swap_bytes(uint8_t *data, size_t size, size_t width) {
    if (width == 2) swap_words(data, size, 2);
    if (width == 4) swap_words(data, size, 4);
    if (width == 8) swap_words(data, size, 8);
}

// In place: each packed byte is written after the last of its elements is read.
static void pack(uint8_t *data, size_t count, uint32_t bits) {
    uint8_t *out = data;
    uint32_t pending = 0, pending_bits = 0;
    for (size_t i = 0; i < count; i++) {
        pending |= (data[i] & ((1u << bits) - 1)) << pending_bits;
        if ((pending_bits += bits) < 8) continue;
        *out++ = (uint8_t)pending;
        pending >>= 8;
        pending_bits -= 8;
    }
    if (pending_bits) *out = (uint8_t)pending;
}

static tsw_status read_elements(const header *h, tsw_dtype dtype, const uint8_t *data, size_t size,
                                const tsw_memory *memory, tsw_tensor *tensor, tsw_error *error) {
    uint64_t count, bytes;
    size_t width = stored_bytes(dtype);
    TSW_TRY(tsw_shape_volume(&h->shape, &count, error));
    if (!TSW_MUL(count, width, &bytes) || bytes > size)
        return TSW_FAIL(error, TSW_ERR_FORMAT,
                        "the file is cut short: %s %s does not fit in its %s bytes of data",
                        tsw_dtype_name(dtype), tsw_shape_format(&h->shape).text, TSW_COUNT(size));
    size_t word = tsw_dtype_kind(dtype) == TSW_KIND_COMPLEX ? width / 2 : width;
    bool swapped = h->descr[0] == '>' && word > 1, packed = tsw_dtype_bits(dtype) < 8;
    if (!count || !(swapped || packed || is_transposed(h) || (uintptr_t)data % word))
        return tsw_tensor_wrap(tensor, NULL, dtype, h->shape, (void *)data, error);

    if (memory && !tsw_device_can_address(TSW_DEVICE_CPU, memory))
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "the host cannot address the memory");
    // With room for one packed element to a byte.
    tsw_shape room = TSW_SHAPE((int64_t)(packed ? count * 8 / tsw_dtype_bits(dtype) + 1 : count));
    TSW_TRY(tsw_tensor_allocate(tensor, NULL, dtype, room, memory, error));
    uint8_t *copy = tsw_span_address(tensor->storage);
    if (is_transposed(h))
        transpose(copy, data, &h->shape, count, width);
    else
        memcpy(copy, data, bytes);
    if (swapped) swap_bytes(copy, bytes, word);
    if (packed) pack(copy, count, tsw_dtype_bits(dtype));
    return tsw_tensor_reshape(tensor, h->shape, error);
}

tsw_status tsw_npy_read(const void *data, size_t size, tsw_dtype dtype, const tsw_memory *memory,
                        tsw_tensor *out_tensor, tsw_error *error) {
    *out_tensor = (tsw_tensor){0};
    TSW_TRY(tsw_format_expect(data, size, TSW_FORMAT_NPY, error));
    const uint8_t *bytes = data;
    if (size < MAGIC_BYTES + 6) return malformed("more bytes", error);
    uint8_t version = bytes[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, ".npy version %d is not 1, 2 or 3", version);
    size_t start = MAGIC_BYTES + (version == 1 ? 4 : 6), length = 0;
    for (size_t i = start; i-- > MAGIC_BYTES + 2;) length = length << 8 | bytes[i];
    if (length > size - start) return malformed("more bytes", error);
    if (length > LONGEST_HEADER) return malformed("at most 64 KiB", error);
    header h;
    const char *text = (const char *)data + start;
    TSW_TRY(parse_header((cursor){text, text + length}, &h, error));
    TSW_TRY(choose_dtype(h.descr, &dtype, error));
    start += length;
    return read_elements(&h, dtype, bytes + start, size - start, memory, out_tensor, error);
}

tsw_status tsw_npy_header(tsw_dtype dtype, const tsw_shape *shape,
                          char out_header[TSW_NPY_HEADER_BYTES], tsw_error *error) {
    enum { START = MAGIC_BYTES + 4, LENGTH = TSW_NPY_HEADER_BYTES - START };
    uint64_t bytes;
    TSW_TRY(tsw_shape_bytes(shape, dtype, &bytes, error));
    tsw_shape_text dims = tsw_shape_format(shape);
    tsw_label code = code_of(dtype);
    memcpy(out_header, MAGIC "\1\0", MAGIC_BYTES + 2);
    out_header[START - 2] = (char)LENGTH;
    out_header[START - 1] = 0;
    int used = snprintf(out_header + START, LENGTH,
                        "{'descr': '%c%s', 'fortran_order': False, 'shape': (%.*s%s), }",
                        stored_bytes(dtype) > 1 && code.text[0] != 'V' ? '<' : '|', code.text,
                        (int)strlen(dims.text) - 2, dims.text + 1, shape->rank == 1 ? "," : "");
    memset(out_header + START + used, ' ', (size_t)(LENGTH - used));
    out_header[TSW_NPY_HEADER_BYTES - 1] = '\n';
    return TSW_OK;
}

static tsw_status write_unpacked(const uint8_t *data, uint64_t count, uint32_t bits,
                                 tsw_output *output, tsw_error *error) {
    uint8_t block[4096];
    for (uint64_t first = 0; first < count; first += sizeof block) {
        size_t size = (size_t)TSW_MIN(count - first, sizeof block);
        for (size_t i = 0; i < size; i++) {
            uint64_t bit = (first + i) * bits;
            uint32_t pair = data[bit / 8] + 256u * data[(bit + bits - 1) / 8];
            block[i] = (uint8_t)(pair >> bit % 8 & ((1u << bits) - 1));
        }
        TSW_TRY(tsw_output_write(output, block, size, error));
    }
    return TSW_OK;
}

tsw_status tsw_npy_write(const tsw_tensor *tensor, tsw_output *output, tsw_error *error) {
    char text[TSW_NPY_HEADER_BYTES];
    TSW_TRY(tsw_npy_header(tensor->dtype, &tensor->shape, text, error));
    TSW_TRY(tsw_output_write(output, text, sizeof text, error));
    uint64_t count = tsw_tensor_element_count(tensor);
    if (!count) return TSW_OK;
    tsw_mapping mapping;
    TSW_TRY(tsw_memory_map(tensor->memory, tsw_tensor_span(tensor), TSW_READ, &mapping, error));
    uint32_t bits = tsw_dtype_bits(tensor->dtype);
    tsw_status status = bits < 8
                            ? write_unpacked(mapping.data, count, bits, output, error)
                            : tsw_output_write(output, mapping.data, mapping.span.bytes, error);
    tsw_status unmapped = tsw_memory_unmap(&mapping, status ? NULL : error);
    return status ? status : unmapped;
}
