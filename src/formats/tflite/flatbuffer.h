// FlatBuffers: bounds-checked reading in place, and writing in front of an existing buffer.
#ifndef TENSTOW_FORMATS_FLATBUFFER_H
#define TENSTOW_FORMATS_FLATBUFFER_H

#include "base/alloc.h"

// Objects are named by their positions, and position 0 is one that is absent: its fields have
// their defaults. A read out of bounds gives zero and sets `bad`, so callers check now and then.
typedef struct tsw_fb {
    const uint8_t *data;
    size_t size;
    bool bad;
    uint64_t bad_at; // The first position that was wrong.
} tsw_fb;

typedef struct tsw_fb_vector {
    uint32_t at, count; // `at` is where the items start. All of them are in bounds.
} tsw_fb_vector;

uint64_t tsw_fb_load(tsw_fb *fb, uint64_t at, unsigned width); // Little-endian, unaligned.
uint32_t tsw_fb_follow(tsw_fb *fb, uint32_t at);               // The object that an offset names.
uint32_t tsw_fb_field_count(tsw_fb *fb, uint32_t table);
uint32_t tsw_fb_field(tsw_fb *fb, uint32_t table, unsigned field); // Where it is stored, or 0.
uint64_t tsw_fb_scalar(tsw_fb *fb, uint32_t table, unsigned field, unsigned width, uint64_t absent);
uint32_t tsw_fb_object(tsw_fb *fb, uint32_t table, unsigned field);
tsw_fb_vector tsw_fb_items(tsw_fb *fb, uint32_t table, unsigned field, unsigned width);
const char *tsw_fb_text(tsw_fb *fb, uint32_t table, unsigned field); // "" if absent.

static inline int32_t tsw_fb_int(tsw_fb *fb, uint32_t table, unsigned field) {
    return (int32_t)tsw_fb_scalar(fb, table, field, 4, 0);
}

// Items of a vector of int32 and of a vector of tables. Zero past the end.
static inline int32_t tsw_fb_int_at(tsw_fb *fb, tsw_fb_vector vector, uint32_t i) {
    return i < vector.count ? (int32_t)tsw_fb_load(fb, vector.at + 4ull * i, 4) : 0;
}

static inline uint32_t tsw_fb_table_at(tsw_fb *fb, tsw_fb_vector vector, uint32_t i) {
    return i < vector.count ? tsw_fb_follow(fb, vector.at + 4 * i) : 0;
}

// Offsets point forward, so new objects go before the old bytes, and parents before children.
typedef struct tsw_fb_writer {
    tsw_bytes bytes;
    TSW_ARRAY(uint32_t) old_links; // Slots that hold a position in the old bytes for now.
} tsw_fb_writer;

enum { TSW_FB_MAX_FIELDS = 16 };

// A table to write. A layout has a letter for each field: '1', '4' or '8' for a scalar of that
// many bytes, and 'o' for an offset.
typedef struct tsw_fb_table {
    const char *layout;
    uint32_t present; // A bit for each field.
    // An offset's value is a position in the old bytes, or 0 for an object yet to be written.
    uint64_t values[TSW_FB_MAX_FIELDS];
    uint32_t slots[TSW_FB_MAX_FIELDS]; // Where tsw_fb_put_table put each field.
} tsw_fb_table;

tsw_fb_table tsw_fb_copy_table(tsw_fb *fb, uint32_t table, const char *layout);

static inline void tsw_fb_set(tsw_fb_table *table, unsigned field, uint64_t value) {
    table->present |= 1u << field;
    table->values[field] = value;
}

static inline void tsw_fb_unset(tsw_fb_table *table, unsigned field) {
    table->present &= ~(1u << field);
}

// These append an object and make the offset at `slot` name it. A vector's items are zero; it
// returns where they start, which is a multiple of `width`, or of 16 if that is 1.
void tsw_fb_put_table(tsw_fb_writer *writer, uint32_t slot, tsw_fb_table *table);
uint32_t tsw_fb_put_vector(tsw_fb_writer *writer, uint32_t slot, uint32_t count, unsigned width);
void tsw_fb_put_text(tsw_fb_writer *writer, uint32_t slot, const char *text);

void tsw_fb_store(tsw_fb_writer *writer, uint64_t at, uint64_t value, unsigned width);
void tsw_fb_link_old(tsw_fb_writer *writer, uint32_t slot, uint32_t position);
// Appends the old bytes at a multiple of 64, which keeps their alignment, and returns where.
uint32_t tsw_fb_finish(tsw_fb_writer *writer, const tsw_fb *old);

#endif
