#include "formats/onnx/protobuf.h"

// Tags and lengths take at most five bytes. We write every length so, to patch it in afterwards.
enum { SHORT_VARINT = 5, LONG_VARINT = 10 };

static inline bool take_varint(tsw_pb *pb, int most_bytes, uint64_t *out) {
    *out = 0;
    for (int i = 0; i < most_bytes && pb->at != pb->end; i++) {
        uint8_t byte = *pb->at++;
        *out |= (uint64_t)(byte & 127) << (7 * i);
        if (byte < 128) return true;
    }
    return false;
}

bool tsw_pb_next(tsw_pb *message, tsw_pb_field *out_field) {
    tsw_pb rest = *message;
    uint64_t tag, size = 0, number = 0;
    if (!take_varint(&rest, SHORT_VARINT, &tag) || tag < 8 || tag > UINT32_MAX) return false;
    const uint8_t *first = rest.at;
    switch (tag & 7) {
    case PB_VARINT(0):
        if (!take_varint(&rest, LONG_VARINT, &number)) return false;
        break;
    case PB_BYTES(0):
        if (!take_varint(&rest, LONG_VARINT, &size)) return false;
        first = rest.at;
        break;
    case PB_FIXED32(0): size = 4; break;
    case PB_FIXED64(0): size = 8; break;
    default: return false;
    }
    if (size > tsw_pb_size(rest)) return false;
    rest.at += size;
    *out_field = (tsw_pb_field){(uint32_t)tag, number, {first, rest.at}, {message->at, rest.at}};
    *message = rest;
    return true;
}

tsw_pb_field tsw_pb_last(tsw_pb message, uint32_t tag) {
    tsw_pb_field last = {0};
    for (tsw_pb_field field; tsw_pb_next(&message, &field);)
        if (field.tag == tag) last = field;
    return last;
}

size_t tsw_pb_count(tsw_pb message, uint32_t tag) {
    size_t count = 0;
    for (tsw_pb_field field; tsw_pb_next(&message, &field);) count += field.tag == tag;
    return count;
}

size_t tsw_pb_ints(tsw_pb message, uint32_t number, int64_t *out_ints, size_t capacity) {
    size_t count = 0;
    for (tsw_pb_field field; tsw_pb_next(&message, &field);) {
        if (field.tag != PB_VARINT(number) && field.tag != PB_BYTES(number)) continue;
        for (uint64_t value; take_varint(&field.bytes, LONG_VARINT, &value); count++)
            if (count < capacity) out_ints[count] = (int64_t)value;
    }
    return count;
}

size_t tsw_pb_floats(tsw_pb message, uint32_t number, float *out_floats, size_t capacity) {
    size_t count = 0;
    for (tsw_pb_field field; tsw_pb_next(&message, &field);) {
        if (field.tag != PB_FIXED32(number) && field.tag != PB_BYTES(number)) continue;
        for (; tsw_pb_size(field.bytes) >= sizeof(float); field.bytes.at += sizeof(float), count++)
            if (count < capacity) memcpy(&out_floats[count], field.bytes.at, sizeof(float));
    }
    return count;
}

static void put_varint(tsw_bytes *out, uint64_t value) {
    uint8_t bytes[LONG_VARINT];
    size_t size = 0;
    for (; value >= 128; value >>= 7) bytes[size++] = (uint8_t)(value | 128);
    bytes[size++] = (uint8_t)value;
    tsw_bytes_append(out, bytes, size);
}

void tsw_pb_put_int(tsw_bytes *out, uint32_t number, uint64_t value) {
    put_varint(out, PB_VARINT(number));
    put_varint(out, value);
}

void tsw_pb_put_float(tsw_bytes *out, uint32_t number, float value) {
    put_varint(out, PB_FIXED32(number));
    tsw_bytes_append(out, &value, sizeof value);
}

void tsw_pb_put_bytes(tsw_bytes *out, uint32_t number, const void *data, size_t size) {
    put_varint(out, PB_BYTES(number));
    put_varint(out, size);
    tsw_bytes_append(out, data, size);
}

void tsw_pb_put_text(tsw_bytes *out, uint32_t number, const char *text) {
    tsw_pb_put_bytes(out, number, text, strlen(text));
}

void tsw_pb_put_raw(tsw_bytes *out, tsw_pb bytes) {
    tsw_bytes_append(out, bytes.at, tsw_pb_size(bytes));
}

size_t tsw_pb_open(tsw_bytes *out, uint32_t number) {
    put_varint(out, PB_BYTES(number));
    tsw_bytes_extend(out, SHORT_VARINT);
    return out->size;
}

void tsw_pb_close(tsw_bytes *out, size_t opened) {
    if (out->failed) return;
    uint64_t size = out->size - opened;
    for (int left = SHORT_VARINT; left > 0; left--, size >>= 7)
        out->data[opened - left] = (char)((size & 127) | (left > 1 ? 128 : 0));
}
