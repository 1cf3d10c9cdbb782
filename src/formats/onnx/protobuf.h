// Protocol Buffers' wire format, read in place and never past a message's end.
#ifndef TENSTOW_FORMATS_PROTOBUF_H
#define TENSTOW_FORMATS_PROTOBUF_H

#include <string.h>

#include "base/bytes.h"
#include "graph/edit/ir.h"

// A tag is a field's number and its wire type, so a field of the wrong type matches no case.
#define PB_VARINT(number) ((number) << 3)
#define PB_FIXED64(number) ((number) << 3 | 1)
#define PB_BYTES(number) ((number) << 3 | 2)
#define PB_FIXED32(number) ((number) << 3 | 5)

// A message, a string or a packed array. All zero is empty.
typedef ir_bytes tsw_pb;

typedef struct tsw_pb_field {
    uint32_t tag;
    uint64_t number; // A varint's value.
    tsw_pb bytes;    // What follows the tag and any length.
    tsw_pb whole;
} tsw_pb_field;

static inline size_t tsw_pb_size(tsw_pb pb) { return pb.at ? (size_t)(pb.end - pb.at) : 0; }

static inline bool tsw_pb_is(tsw_pb pb, const char *text) {
    size_t size = tsw_pb_size(pb);
    return size == strlen(text) && (!pb.at || !memcmp(pb.at, text, size));
}

// Takes the next field off `message`. False at its end, and at damage, which stays in `message`.
bool tsw_pb_next(tsw_pb *message, tsw_pb_field *out_field);

// The last field with `tag`, which is the one that counts. All zero if there is none.
tsw_pb_field tsw_pb_last(tsw_pb message, uint32_t tag);
static inline tsw_pb tsw_pb_bytes(tsw_pb message, uint32_t number) {
    return tsw_pb_last(message, PB_BYTES(number)).bytes;
}
size_t tsw_pb_count(tsw_pb message, uint32_t tag);

// The repeated varint field `number`, packed or not. Stores up to `capacity` and counts them all.
size_t tsw_pb_ints(tsw_pb message, uint32_t number, int64_t *out_ints, size_t capacity);

// The same for floats.
size_t tsw_pb_floats(tsw_pb message, uint32_t number, float *out_floats, size_t capacity);

void tsw_pb_put_float(tsw_bytes *out, uint32_t number, float value);
void tsw_pb_put_bytes(tsw_bytes *out, uint32_t number, const void *data, size_t size);
void tsw_pb_put_int(tsw_bytes *out, uint32_t number, uint64_t value);
void tsw_pb_put_text(tsw_bytes *out, uint32_t number, const char *text);
void tsw_pb_put_raw(tsw_bytes *out, tsw_pb bytes);
// Starts a nested message below 2 GiB. Close it with what this returns.
size_t tsw_pb_open(tsw_bytes *out, uint32_t number);
void tsw_pb_close(tsw_bytes *out, size_t opened);

#endif
