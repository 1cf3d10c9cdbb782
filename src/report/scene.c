#include "report/scene.h"

#include <math.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/table/table.h"
#include "plan/input.h"
#include "plan/sort.h"

const char tsw_scene_colours[TSW_COLOURS][8] = {
    "#8fe0cf", "#74d2db", "#6dc0ea", "#76adf3", "#879df5", "#9b90f2",
    "#ffdc85", "#ffcb70", "#ffb964", "#ffa65f", "#fd935f", "#f98163",
};

// How many addresses lie under some range, as ranges come and go: a segment tree over their ends.
typedef struct cover {
    uint64_t *ends; // Ascending.
    uint32_t end_count;
    struct cover_node {
        uint64_t bytes;
        int64_t ranges; // That span the node but not its parent.
    } * nodes;
} cover;

// `node` stands for the addresses from ends[low] to ends[high].
static void cover_change(cover *c, size_t node, uint32_t low, uint32_t high,
                         const tsw_scene_box *box, int change) {
    uint64_t begin = c->ends[low], end = c->ends[high];
    if (box->address >= end || box->address + box->bytes <= begin) return;
    uint32_t middle = low + (high - low) / 2;
    size_t left = node + 1, right = node + 2 * (size_t)(middle - low);
    if (box->address <= begin && end <= box->address + box->bytes) {
        c->nodes[node].ranges += change;
    } else {
        cover_change(c, left, low, middle, box, change);
        cover_change(c, right, middle, high, box, change);
    }
    uint64_t below = high - low > 1 ? c->nodes[left].bytes + c->nodes[right].bytes : 0;
    c->nodes[node].bytes = c->nodes[node].ranges ? end - begin : below;
}

static bool cover_init(cover *c, const tsw_scene *scene, tsw_keyed *keys) {
    uint32_t count = 2 * scene->box_count;
    for (uint32_t i = 0; i < count; i++) {
        const tsw_scene_box *box = &scene->boxes[i / 2];
        keys[i] = (tsw_keyed){box->address + (i % 2 ? box->bytes : 0), i};
    }
    tsw_sort(keys, keys + count, count);
    c->ends = TSW_NEW(scene->allocator, uint64_t, count);
    if (!c->ends) return false;
    for (uint32_t i = 0; i < count; i++)
        if (!i || keys[i].key != keys[i - 1].key) c->ends[c->end_count++] = keys[i].key;
    c->nodes = TSW_NEW(scene->allocator, struct cover_node, 2 * (uint64_t)c->end_count);
    return c->nodes;
}

// Members of a family share bytes, so with any the curve is a union, and otherwise just a sum.
static bool trace_curve(tsw_scene *scene, bool shared, tsw_keyed *keys) {
    cover c = {0};
    bool good = !shared || cover_init(&c, scene, keys);
    uint32_t count = 2 * scene->box_count;
    for (uint32_t i = 0; i < count; i++)
        keys[i] = (tsw_keyed){i % 2 ? scene->boxes[i / 2].upper : scene->boxes[i / 2].lower, i};
    tsw_sort(keys, keys + count, count);
    uint64_t bytes = 0, last = 0;
    for (uint32_t i = 0; good && i < count; i++) {
        const tsw_scene_box *box = &scene->boxes[keys[i].index / 2];
        bool ends = keys[i].index % 2;
        if (shared) cover_change(&c, 0, 0, c.end_count - 1, box, ends ? -1 : 1);
        bytes = shared ? c.nodes[0].bytes : ends ? bytes - box->bytes : bytes + box->bytes;
        if (bytes == last || (i + 1 < count && keys[i + 1].key == keys[i].key)) continue;
        good = TSW_PUSH(scene->allocator, scene->curve, (tsw_level){keys[i].key, bytes});
        last = bytes;
        if (bytes <= scene->bound_bytes) continue;
        scene->bound_bytes = bytes;
        scene->peak = keys[i].key;
    }
    tsw_free(scene->allocator, c.ends);
    tsw_free(scene->allocator, c.nodes);
    return good;
}

static void measure_steps(tsw_scene *scene) {
    const tsw_problem *problem = &scene->table->problem;
    int64_t last = 0;
    for (uint32_t i = 0; i < problem->buffer_count; i++) {
        const tsw_buffer *buffer = &problem->buffers[i];
        if (!i || buffer->lower < scene->origin) scene->origin = buffer->lower;
        if (!i || buffer->upper > last) last = buffer->upper;
    }
    scene->length = (uint64_t)last - (uint64_t)scene->origin;
}

static bool cut_boxes(tsw_scene *scene, const tsw_input *input, tsw_keyed *keys) {
    const tsw_problem *problem = input->problem;
    uint32_t count = problem->buffer_count, most_gaps = 0;
    for (uint32_t i = 0; i < count; i++) {
        const tsw_buffer *buffer = &problem->buffers[i];
        keys[i] = (tsw_keyed){~buffer->size_bytes * 2 + (buffer->placement == TSW_PLACE_INSIDE), i};
        most_gaps = TSW_MAX(most_gaps, buffer->gap_count);
    }
    if (input->roots) tsw_sort(keys, keys + count, count);
    scene->boxes = TSW_NEW(scene->allocator, tsw_scene_box, input->most_holds);
    tsw_hold *holds = TSW_NEW(scene->allocator, tsw_hold, 2 * (uint64_t)most_gaps + 1);
    bool good = scene->boxes && holds;
    uint64_t origin = (uint64_t)scene->origin;
    for (uint32_t i = 0; good && i < count; i++) {
        uint32_t buffer = keys[i].index;
        uint32_t held =
            tsw_input_holds(input, buffer, tsw_table_offset(scene->table, buffer), holds);
        for (const tsw_hold *h = holds; h < holds + held; h++)
            scene->boxes[scene->box_count++] = (tsw_scene_box){.lower = (uint64_t)h->lower - origin,
                                                               .upper = (uint64_t)h->upper - origin,
                                                               .address = h->begin,
                                                               .bytes = h->end - h->begin,
                                                               .buffer = buffer};
    }
    tsw_free(scene->allocator, holds);
    return good;
}

// The shades span the sizes that are large enough to see: down to a 256th of the largest.
static void choose_colours(tsw_scene *scene) {
    const tsw_buffer *buffers = scene->table->problem.buffers;
    uint64_t largest = 1, smallest = UINT64_MAX;
    for (uint32_t i = 0; i < scene->box_count; i++) {
        largest = TSW_MAX(largest, buffers[scene->boxes[i].buffer].size_bytes);
        smallest = TSW_MIN(smallest, buffers[scene->boxes[i].buffer].size_bytes);
    }
    double octaves = fmin(fmax(log2((double)largest / (double)smallest), 1), 8);
    for (uint32_t i = 0; i < scene->box_count; i++) {
        tsw_scene_box *box = &scene->boxes[i];
        double down = log2((double)largest / (double)buffers[box->buffer].size_bytes) / octaves;
        box->colour = TSW_SHADES - 1 - (uint32_t)fmin(down * TSW_SHADES, TSW_SHADES - 1);
        if (box->lower <= scene->peak && scene->peak < box->upper) box->colour += TSW_SHADES;
    }
}

tsw_status tsw_scene_build(tsw_scene *scene, const tsw_table *table, const tsw_allocator *allocator,
                           tsw_error *error) {
    *scene = (tsw_scene){.table = table, .allocator = allocator};
    scene->arena_bytes = tsw_table_arena_bytes(table);
    tsw_input input;
    TSW_TRY(tsw_input_read(&input, &table->problem, allocator, error));
    measure_steps(scene);
    // Two keys for each box, and as many again to sort them.
    tsw_keyed *keys = input.most_holds <= UINT32_MAX / 2
                          ? TSW_NEW(allocator, tsw_keyed, 4 * (uint64_t)input.most_holds)
                          : NULL;
    bool good = keys && cut_boxes(scene, &input, keys) && trace_curve(scene, input.roots, keys);
    tsw_free(allocator, keys);
    tsw_free(allocator, input.roots);
    if (!good) return tsw_no_memory(error);
    choose_colours(scene);
    return TSW_OK;
}

void tsw_scene_release(tsw_scene *scene) {
    tsw_free(scene->allocator, scene->boxes);
    tsw_free(scene->allocator, scene->curve.items);
}

tsw_status tsw_scene_top(const tsw_table *tables, uint32_t count, uint64_t *out_top,
                         tsw_error *error) {
    if (!count) return TSW_FAIL(error, TSW_ERR_ARGUMENT, "a report needs a table");
    uint64_t top = 1, capacity = 0;
    for (const tsw_table *table = tables; table < tables + count; table++) {
        TSW_TRY(tsw_table_check_placed(table, error));
        uint64_t arena = tsw_table_arena_bytes(table);
        top = TSW_MAX(top, arena);
        capacity = TSW_MAX(capacity, table->capacity_bytes);
    }
    if (top > TSW_MOST_BYTES)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "the arena is above 2^63 bytes");
    // A capacity far above the plan would flatten it.
    *out_top = capacity > top && capacity / 2 <= top ? capacity : top;
    return TSW_OK;
}
