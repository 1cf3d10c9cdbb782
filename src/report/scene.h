// What the page and the picture both draw.
#ifndef TENSTOW_REPORT_SCENE_H
#define TENSTOW_REPORT_SCENE_H

#include "base/alloc.h"
#include "tenstow/table.h"

// From small buffers to large, and then the same for those alive at the peak. Dark text is legible
// on each, and each on a light or a dark page.
enum { TSW_SHADES = 6, TSW_COLOURS = 2 * TSW_SHADES };
extern const char tsw_scene_colours[TSW_COLOURS][8];

// Steps count from the scene's origin.
typedef struct tsw_scene_box {
    uint64_t lower, upper;
    uint64_t address, bytes;
    uint32_t buffer;
    uint32_t colour;
} tsw_scene_box;

// The bytes alive from a step until the next level's.
typedef struct tsw_level {
    uint64_t step, bytes;
} tsw_level;

typedef struct tsw_scene {
    const tsw_table *table;
    const tsw_allocator *allocator;
    tsw_scene_box
        *boxes; // In the order to paint them: a buffer comes after any that it lies inside.
    uint32_t box_count;
    TSW_ARRAY(tsw_level) curve; // Ends at zero.
    int64_t origin;             // The first step of any buffer.
    uint64_t length;            // In steps.
    uint64_t arena_bytes, bound_bytes, peak;
} tsw_scene;

// Release the scene even after a failure.
tsw_status tsw_scene_build(tsw_scene *scene, const tsw_table *table, const tsw_allocator *allocator,
                           tsw_error *error);
void tsw_scene_release(tsw_scene *scene);

static inline const char *tsw_scene_noun(const tsw_scene *scene) {
    return scene->table->partial ? "planned" : "arena";
}

// The highest address to draw, so that tables share one scale. Fails if a buffer has no offset.
tsw_status tsw_scene_top(const tsw_table *tables, uint32_t count, uint64_t *out_top,
                         tsw_error *error);

#endif
