#include "oracle.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

uint32_t random_below(uint64_t *seed, uint32_t limit) {
    return (uint32_t)(tsw_random(seed) % limit);
}

int sample_rounds(int usual) {
    const char *factor = getenv("TENSTOW_ROUNDS");
    return usual * (factor ? (int)strtol(factor, NULL, 10) : 1);
}

static void add_gaps(sample *out, tsw_buffer *buffer, uint64_t *seed) {
    buffer->first_gap = out->problem.gap_count;
    for (int64_t step = buffer->lower; step < buffer->upper && buffer->gap_count < 2;) {
        tsw_gap *gap = &out->gaps[out->problem.gap_count++];
        gap->lower = step + random_below(seed, (uint32_t)(buffer->upper - step));
        step = gap->upper =
            gap->lower + 1 + random_below(seed, (uint32_t)(buffer->upper - gap->lower));
        gap->begin = random_below(seed, (uint32_t)buffer->size_bytes + 1);
        gap->end = gap->begin + random_below(seed, (uint32_t)(buffer->size_bytes - gap->begin) + 1);
        buffer->gap_count++;
    }
}

void sample_make(sample *out, uint64_t *seed, uint32_t buffer_count, unsigned features) {
    memset(out, 0, sizeof *out);
    out->problem = (tsw_problem){out->buffers, buffer_count, 0, out->gaps, NULL, 0};
    if (features & WITH_ALIGNMENT && !random_below(seed, 3))
        out->problem.alignment = 2 + random_below(seed, 3);
    for (uint32_t i = 0; i < buffer_count; i++) {
        tsw_buffer *buffer = &out->buffers[i];
        buffer->lower = random_below(seed, SAMPLE_STEPS);
        buffer->upper = buffer->lower + 1 + random_below(seed, 4);
        buffer->upper = TSW_MIN(buffer->upper, SAMPLE_STEPS);
        buffer->size_bytes = 1 + random_below(seed, 5);
        if (features & WITH_EMPTY && !random_below(seed, 10)) buffer->size_bytes = 0;
        if (features & WITH_EMPTY && !random_below(seed, 10)) buffer->upper = buffer->lower;
        if (features & WITH_ALIGNMENT && !random_below(seed, 3))
            buffer->alignment = random_below(seed, 5);
        if (features & WITH_FAMILIES && i && !random_below(seed, 3)) {
            buffer->placement = TSW_PLACE_INSIDE;
            buffer->parent = random_below(seed, i);
            uint64_t room = out->buffers[buffer->parent].size_bytes;
            buffer->size_bytes = TSW_MIN(buffer->size_bytes, room);
            buffer->offset = random_below(seed, (uint32_t)(room - buffer->size_bytes) + 1);
        } else if (features & WITH_PINS && !random_below(seed, 6)) {
            buffer->placement = TSW_PLACE_PINNED;
            buffer->offset =
                tsw_round_up(random_below(seed, 9), TSW_MAX(out->problem.alignment, 1));
        }
        if (features & WITH_GAPS && !random_below(seed, 2)) add_gaps(out, buffer, seed);
    }
}

void sample_make_full(sample *out, uint64_t *seed, unsigned features) {
    sample_make(out, seed, 0, features);
    uint32_t height = 6 + random_below(seed, 8), loads[SAMPLE_STEPS] = {0}, count = 0;
    for (uint32_t step = 0; step < SAMPLE_STEPS; step++) {
        for (uint32_t spare = !random_below(seed, 4);
             loads[step] + spare < height && count < SAMPLE_BUFFERS; count++) {
            tsw_buffer *buffer = &out->buffers[count];
            uint32_t size = 2 + random_below(seed, 5), upper = step + 1 + random_below(seed, 5);
            buffer->size_bytes = size = TSW_MIN(size, height - loads[step]);
            buffer->lower = step;
            buffer->upper = upper = TSW_MIN(upper, SAMPLE_STEPS);
            for (uint32_t at = step; at < upper; at++) loads[at] += size;
            if (features & WITH_GAPS && !random_below(seed, 4)) {
                add_gaps(out, buffer, seed);
                for (uint32_t i = 0; i < buffer->gap_count; i++) {
                    const tsw_gap *gap = &out->gaps[buffer->first_gap + i];
                    for (int64_t at = gap->lower; at < gap->upper; at++)
                        loads[at] -= size - (uint32_t)(gap->end - gap->begin);
                }
            }
            uint32_t parent =
                features & WITH_FAMILIES ? random_below(seed, 3 * SAMPLE_BUFFERS) : count;
            if (parent < count && out->buffers[parent].size_bytes >= size) {
                buffer->placement = TSW_PLACE_INSIDE;
                buffer->parent = parent;
                buffer->offset =
                    random_below(seed, (uint32_t)out->buffers[parent].size_bytes - size + 1);
                continue;
            }
            if (features & WITH_ALIGNMENT && !out->problem.alignment && !random_below(seed, 4))
                buffer->alignment = 2 + random_below(seed, 2);
            if (features & WITH_PINS && !random_below(seed, 10)) {
                buffer->placement = TSW_PLACE_PINNED;
                buffer->offset = random_below(seed, height - size + 1);
            }
        }
    }
    out->problem.buffer_count = count;
}

static uint64_t byte_mask(uint64_t begin, uint64_t end) {
    return (UINT64_C(1) << end) - (UINT64_C(1) << begin);
}

static uint32_t root_of(const tsw_problem *problem, uint32_t index, uint64_t *out_shift) {
    for (*out_shift = 0; problem->buffers[index].placement == TSW_PLACE_INSIDE;
         index = problem->buffers[index].parent)
        *out_shift += problem->buffers[index].offset;
    return index;
}

typedef struct picture {
    uint64_t held[SAMPLE_STEPS];
} picture;

// What the family of `root` holds when it lies at offset zero.
static picture draw(const tsw_problem *problem, uint32_t root) {
    picture out = {{0}};
    for (uint32_t i = 0; i < problem->buffer_count; i++) {
        const tsw_buffer *buffer = &problem->buffers[i];
        uint64_t shift;
        if (root_of(problem, i, &shift) != root) continue;
        for (int64_t step = buffer->lower; step < buffer->upper; step++) {
            uint64_t mask = byte_mask(0, buffer->size_bytes);
            for (uint32_t g = 0; g < buffer->gap_count; g++) {
                const tsw_gap *gap = &problem->gaps[buffer->first_gap + g];
                if (gap->lower <= step && step < gap->upper) mask = byte_mask(gap->begin, gap->end);
            }
            out.held[step] |= mask << shift;
        }
    }
    return out;
}

static bool paint(picture *arena, const picture *family, uint64_t offset) {
    for (int step = 0; step < SAMPLE_STEPS; step++) {
        if (arena->held[step] & family->held[step] << offset) return false;
        arena->held[step] |= family->held[step] << offset;
    }
    return true;
}

static bool allows(const tsw_problem *problem, uint32_t root, uint64_t offset) {
    const tsw_buffer *buffers = problem->buffers;
    if (buffers[root].placement == TSW_PLACE_PINNED && offset != buffers[root].offset) return false;
    if (problem->alignment && offset % problem->alignment) return false;
    for (uint32_t i = 0; i < problem->buffer_count; i++) {
        uint64_t shift;
        if (root_of(problem, i, &shift) == root && buffers[i].alignment &&
            (offset + shift) % buffers[i].alignment)
            return false;
    }
    return true;
}

uint64_t oracle_peak(const tsw_problem *problem, int64_t *out_step) {
    uint64_t loads[SAMPLE_STEPS] = {0};
    for (uint32_t i = 0; i < problem->buffer_count; i++) {
        picture family = draw(problem, i);
        for (int step = 0; step < SAMPLE_STEPS; step++)
            loads[step] += (uint64_t)__builtin_popcountll(family.held[step]);
    }
    *out_step = 0;
    for (int step = 0; step < SAMPLE_STEPS; step++)
        if (loads[step] > loads[*out_step]) *out_step = step;
    return loads[*out_step];
}

bool oracle_is_valid(const tsw_problem *problem, const uint64_t *offsets) {
    picture arena = {{0}};
    for (uint32_t i = 0; i < problem->buffer_count; i++) {
        uint64_t shift;
        uint32_t root = root_of(problem, i, &shift);
        if (offsets[i] != offsets[root] + shift) return false;
        picture family = draw(problem, i);
        if (root == i && !(allows(problem, i, offsets[i]) && paint(&arena, &family, offsets[i])))
            return false;
    }
    return true;
}

typedef struct choice {
    picture family;
    uint64_t offsets; // A bit for each that is still possible.
} choice;

// Tries every offset of the family with the fewest left, and strikes out what each rules out.
static bool try_all(const choice *choices, uint32_t count) {
    if (!count) return true;
    uint32_t pick = 0;
    for (uint32_t i = 1; i < count; i++)
        if (__builtin_popcountll(choices[i].offsets) < __builtin_popcountll(choices[pick].offsets))
            pick = i;
    bool alone = true;
    for (uint64_t left = choices[pick].offsets; left; left &= left - 1) {
        choice rest[SAMPLE_BUFFERS];
        for (uint32_t i = 0, n = 0; i < count; i++) {
            if (i == pick) continue;
            rest[n] = choices[i];
            for (int step = 0; step < SAMPLE_STEPS; step++) {
                uint64_t taken = choices[pick].family.held[step] << __builtin_ctzll(left);
                for (uint64_t own = rest[n].family.held[step]; own && taken; own &= own - 1) {
                    rest[n].offsets &= ~(taken >> __builtin_ctzll(own));
                    alone = false;
                }
            }
            n++;
        }
        if (try_all(rest, count - 1)) return true;
        if (alone) break;
    }
    return false;
}

bool oracle_fits(const tsw_problem *problem, uint64_t capacity) {
    int64_t step;
    if (oracle_peak(problem, &step) > capacity) return false;
    choice choices[SAMPLE_BUFFERS];
    uint32_t count = 0;
    for (uint32_t i = 0; i < problem->buffer_count; i++) {
        if (problem->buffers[i].placement == TSW_PLACE_INSIDE) continue;
        choices[count] = (choice){draw(problem, i), 0};
        for (uint64_t offset = 0; offset + problem->buffers[i].size_bytes <= capacity; offset++)
            choices[count].offsets |= (uint64_t)allows(problem, i, offset) << offset;
        count++;
    }
    return try_all(choices, count);
}
