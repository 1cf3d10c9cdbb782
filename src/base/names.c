#include "base/names.h"

#include <string.h>

#include "base/arith.h"

// Linear probing, at most half full.
struct tsw_name_slot {
    uint32_t hash;
    uint32_t id_plus_one; // Zero in a free slot.
    uint32_t length;
};

uint64_t tsw_hash(const char *text, size_t length) {
    uint64_t hash = length, word = 0;
    for (; length >= sizeof word; text += sizeof word, length -= sizeof word) {
        memcpy(&word, text, sizeof word);
        hash = tsw_mix(hash ^ word);
    }
    for (word = 0; length > 0; length--) word = word << 8 | (unsigned char)text[length - 1];
    return tsw_mix(hash ^ word);
}

bool tsw_text_is(const char *text, size_t length, const char *word) {
    for (size_t i = 0; i < length; i++) {
        int lower = text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i];
        if (!word[i] || lower != word[i]) return false;
    }
    return !word[length];
}

// The slot that holds `text`, or the free one where it belongs.
static struct tsw_name_slot *probe(const tsw_names *names, const char *text, size_t length,
                                   uint32_t hash) {
    for (size_t i = hash;; i++) {
        struct tsw_name_slot *slot = &names->slots[i & (names->slot_count - 1)];
        if (!slot->id_plus_one) return slot;
        if (slot->hash == hash && slot->length == length &&
            (!length || !memcmp(names->texts.items[slot->id_plus_one - 1], text, length)))
            return slot;
    }
}

static bool double_slots(tsw_names *names) {
    size_t count = names->slot_count ? names->slot_count * 2 : 8;
    struct tsw_name_slot *slots = TSW_NEW(&names->region.allocator, struct tsw_name_slot, count);
    if (!slots) return false;
    for (size_t i = 0; i < names->slot_count; i++) {
        if (!names->slots[i].id_plus_one) continue;
        size_t at = names->slots[i].hash;
        while (slots[at & (count - 1)].id_plus_one) at++;
        slots[at & (count - 1)] = names->slots[i];
    }
    tsw_free(&names->region.allocator, names->slots);
    names->slots = slots;
    names->slot_count = count;
    return true;
}

uint32_t tsw_names_find(const tsw_names *names, const char *text, size_t length) {
    if (!names->slots) return TSW_NO_ID;
    return probe(names, text, length, (uint32_t)tsw_hash(text, length))->id_plus_one - 1;
}

uint32_t tsw_names_intern(tsw_names *names, const char *text, size_t length) {
    uint32_t hash = (uint32_t)tsw_hash(text, length);
    uint32_t id = names->slots ? probe(names, text, length, hash)->id_plus_one - 1 : TSW_NO_ID;
    if (id != TSW_NO_ID || names->texts.count >= INT32_MAX || length > INT32_MAX) return id;
    if ((!names->slots || names->texts.count >= names->slot_count / 2) && !double_slots(names))
        return TSW_NO_ID;
    const char *copy = tsw_region_text(&names->region, text, length);
    if (!copy || !TSW_PUSH(&names->region.allocator, names->texts, copy)) return TSW_NO_ID;
    id = (uint32_t)names->texts.count - 1;
    *probe(names, text, length, hash) = (struct tsw_name_slot){hash, id + 1, (uint32_t)length};
    return id;
}

void tsw_names_truncate(tsw_names *names, size_t count) {
    size_t mask = names->slot_count - 1;
    for (; names->texts.count > count; names->texts.count--) {
        const char *text = names->texts.items[names->texts.count - 1];
        size_t length = strlen(text);
        size_t hole =
            (size_t)(probe(names, text, length, (uint32_t)tsw_hash(text, length)) - names->slots);
        // Pull back each later entry of the run whose search would now stop at the hole.
        for (size_t i = (hole + 1) & mask; names->slots[i].id_plus_one; i = (i + 1) & mask) {
            if (((i - names->slots[i].hash) & mask) < ((i - hole) & mask)) continue;
            names->slots[hole] = names->slots[i];
            hole = i;
        }
        names->slots[hole].id_plus_one = 0;
    }
}

void tsw_names_release(tsw_names *names) {
    tsw_allocator allocator = names->region.allocator;
    tsw_free(&allocator, names->slots);
    tsw_free(&allocator, names->texts.items);
    tsw_region_release(&names->region);
    *names = (tsw_names){.region.allocator = allocator};
}
