#include "formats/tflite/flatbuffer.h"

#include <string.h>

#include "base/bytes.h"

static bool holds(tsw_fb *fb, uint64_t at, uint64_t bytes) {
    // Whatever lies past 2 GiB is outside the FlatBuffer.
    uint64_t size = fb->size < INT32_MAX ? fb->size : INT32_MAX;
    if (at <= size && bytes <= size - at) return true;
    if (!fb->bad) fb->bad_at = at;
    fb->bad = true;
    return false;
}

uint64_t tsw_fb_load(tsw_fb *fb, uint64_t at, unsigned width) {
    uint64_t value = 0;
    if (holds(fb, at, width))
        for (unsigned i = 0; i < width; i++) value |= (uint64_t)fb->data[at + i] << 8 * i;
    return value;
}

uint32_t tsw_fb_follow(tsw_fb *fb, uint32_t at) {
    uint64_t target = at + tsw_fb_load(fb, at, 4);
    return holds(fb, target, 4) ? (uint32_t)target : 0;
}

static uint64_t vtable_of(tsw_fb *fb, uint32_t table) {
    return (uint64_t)((int64_t)table - (int32_t)tsw_fb_load(fb, table, 4));
}

uint32_t tsw_fb_field_count(tsw_fb *fb, uint32_t table) {
    uint64_t bytes = table ? tsw_fb_load(fb, vtable_of(fb, table), 2) : 0;
    return bytes < 4 ? 0 : (uint32_t)(bytes - 4) / 2;
}

uint32_t tsw_fb_field(tsw_fb *fb, uint32_t table, unsigned field) {
    if (field >= tsw_fb_field_count(fb, table)) return 0;
    uint32_t offset = (uint32_t)tsw_fb_load(fb, vtable_of(fb, table) + 4 + 2 * field, 2);
    return offset ? table + offset : 0;
}

uint64_t tsw_fb_scalar(tsw_fb *fb, uint32_t table, unsigned field, unsigned width,
                       uint64_t absent) {
    uint32_t at = tsw_fb_field(fb, table, field);
    return at ? tsw_fb_load(fb, at, width) : absent;
}

uint32_t tsw_fb_object(tsw_fb *fb, uint32_t table, unsigned field) {
    uint32_t at = tsw_fb_field(fb, table, field);
    return at ? tsw_fb_follow(fb, at) : 0;
}

tsw_fb_vector tsw_fb_items(tsw_fb *fb, uint32_t table, unsigned field, unsigned width) {
    uint32_t at = tsw_fb_object(fb, table, field);
    uint64_t count = at ? tsw_fb_load(fb, at, 4) : 0;
    if (!at || !holds(fb, at + 4, count * width)) return (tsw_fb_vector){0};
    return (tsw_fb_vector){at + 4, (uint32_t)count};
}

const char *tsw_fb_text(tsw_fb *fb, uint32_t table, unsigned field) {
    tsw_fb_vector text = tsw_fb_items(fb, table, field, 1);
    uint64_t end = (uint64_t)text.at + text.count;
    if (!text.at || !holds(fb, end, 1)) return "";
    if (!fb->data[end]) return (const char *)fb->data + text.at;
    holds(fb, text.at, UINT64_MAX); // It has no NUL.
    return "";
}

static unsigned width_of(char letter) { return letter == 'o' ? 4 : (unsigned)(letter - '0'); }

tsw_fb_table tsw_fb_copy_table(tsw_fb *fb, uint32_t table, const char *layout) {
    tsw_fb_table copy = {.layout = layout};
    for (unsigned i = 0; layout[i]; i++) {
        uint32_t at = tsw_fb_field(fb, table, i);
        if (!at) continue;
        tsw_fb_set(&copy, i,
                   layout[i] == 'o' ? tsw_fb_follow(fb, at)
                                    : tsw_fb_load(fb, at, width_of(layout[i])));
    }
    return copy;
}

// Appends `bytes` zeros at a position that is `before` short of a multiple of `alignment`.
static uint32_t reserve(tsw_fb_writer *writer, size_t bytes, size_t alignment, size_t before) {
    size_t padding = (alignment - (writer->bytes.size + before) % alignment) % alignment;
    char *added = tsw_bytes_extend(&writer->bytes, padding + bytes);
    if (!added) return 0;
    memset(added, 0, padding + bytes);
    return (uint32_t)(writer->bytes.size - bytes);
}

void tsw_fb_store(tsw_fb_writer *writer, uint64_t at, uint64_t value, unsigned width) {
    if (writer->bytes.failed) return;
    for (unsigned i = 0; i < width; i++) writer->bytes.data[at + i] = (char)(value >> 8 * i);
}

void tsw_fb_link_old(tsw_fb_writer *writer, uint32_t slot, uint32_t position) {
    tsw_fb_store(writer, slot, position, 4);
    if (!TSW_PUSH(&writer->bytes.allocator, writer->old_links, slot)) writer->bytes.failed = true;
}

void tsw_fb_put_table(tsw_fb_writer *writer, uint32_t slot, tsw_fb_table *table) {
    unsigned count = 0;
    while (table->present >> count) count++;
    uint32_t vtable = reserve(writer, 4 + 2 * count, 2, 0);
    uint32_t start = reserve(writer, 4, 4, 0);
    for (unsigned width = 8; width; width /= 2) {
        for (unsigned i = 0; i < count; i++) {
            if (!(table->present >> i & 1) || width_of(table->layout[i]) != width) continue;
            uint32_t at = table->slots[i] = reserve(writer, width, width, 0);
            tsw_fb_store(writer, vtable + 4 + 2 * i, at - start, 2);
            tsw_fb_store(writer, at, table->values[i], width);
            if (table->layout[i] == 'o' && table->values[i])
                tsw_fb_link_old(writer, at, (uint32_t)table->values[i]);
        }
    }
    tsw_fb_store(writer, vtable, 4 + 2 * count, 2);
    tsw_fb_store(writer, vtable + 2, writer->bytes.size - start, 2);
    tsw_fb_store(writer, start, start - vtable, 4);
    tsw_fb_store(writer, slot, start - slot, 4);
}

uint32_t tsw_fb_put_vector(tsw_fb_writer *writer, uint32_t slot, uint32_t count, unsigned width) {
    uint32_t start = reserve(writer, 4 + (size_t)count * width, width == 1 ? 16 : width, 4);
    tsw_fb_store(writer, start, count, 4);
    tsw_fb_store(writer, slot, start - slot, 4);
    return start + 4;
}

void tsw_fb_put_text(tsw_fb_writer *writer, uint32_t slot, const char *text) {
    size_t length = strlen(text);
    uint32_t start = reserve(writer, 4, 4, 0);
    tsw_bytes_append(&writer->bytes, text, length + 1);
    tsw_fb_store(writer, start, length, 4);
    tsw_fb_store(writer, slot, start - slot, 4);
}

uint32_t tsw_fb_finish(tsw_fb_writer *writer, const tsw_fb *old) {
    uint32_t shift = reserve(writer, 0, 64, 0);
    tsw_fb written = {.data = (const uint8_t *)writer->bytes.data, .size = writer->bytes.size};
    for (size_t i = 0; i < writer->old_links.count; i++) {
        uint32_t slot = writer->old_links.items[i];
        tsw_fb_store(writer, slot, tsw_fb_load(&written, slot, 4) + shift - slot, 4);
    }
    tsw_free(&writer->bytes.allocator, writer->old_links.items);
    tsw_bytes_append(&writer->bytes, old->data, old->size);
    return shift;
}
