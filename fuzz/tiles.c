// The search for a tiling, its schedules and its rewrite. What they make must read again, and the
// pieces of each phase must cover its extent once.
#include "formats/onnx/model.h"
#include "fuzz.h"
#include "rewrite/tiles/norm.h"
#include "rewrite/tiles/tiling.h"

static void check_schedule(const tile_study *study, const tile_region *region,
                           const int64_t *numbers, tile_grain grain) {
    tile_schedule *schedule;
    if (tsw_tile_schedule_create(study, region, numbers, grain, &schedule, NULL)) return;
    uint32_t last = region->dimension_count - 1;
    for (size_t i = 0; i < region->members.count; i++) {
        const tile_member *member = &region->members.items[i];
        int64_t done = 0;
        for (int64_t trip = 0; trip < schedule->parts[last]; trip++) {
            tile_span span = tsw_tile_span(schedule, region, member->phase, last, trip);
            FUZZ_CHECK(span.begin == done && span.end >= done);
            done = span.end;
        }
        const ir_shape *shape = tsw_study_shape(study, tsw_member_value(study, member));
        FUZZ_CHECK(done == numbers[shape->dims[member->axes.of[last]]]);
    }
    tsw_free(NULL, schedule);
}

static bool foresee(const tile_study *study, int64_t extent, int64_t *out_numbers) {
    const tsw_ir *ir = study->ir;
    tsw_ids inputs = ir->subgraphs.items[0].inputs;
    tsw_shape *shapes = TSW_NEW(NULL, tsw_shape, inputs.count);
    FUZZ_CHECK(shapes);
    for (uint32_t i = 0; i < inputs.count; i++) {
        const tsw_spec *spec = &ir->values.items[inputs.ids[i]].spec;
        shapes[i].rank = spec->rank;
        for (int32_t axis = 0; axis < spec->rank; axis++) {
            tsw_dim dim = spec->dims[axis];
            shapes[i].dims[axis] = !dim.expression && dim.extent >= 0 ? dim.extent
                                   : axis                             ? extent
                                                                      : 2;
        }
    }
    bool holds = tsw_forecast_evaluate(&study->forecast, shapes, out_numbers);
    if (holds) tsw_study_guess(study, shapes, out_numbers);
    tsw_free(NULL, shapes);
    return holds;
}

static tsw_onnx *read_graph(const uint8_t *data, size_t size) {
    tsw_onnx *onnx;
    if (tsw_onnx_read(data, size, NULL, &onnx, NULL)) return NULL;
    FUZZ_CHECK(!tsw_rewrite_first_norm(&onnx->ir, NULL));
    return onnx;
}

static void check_rewrite(tile_study *study, tile_tiling *tiling, tsw_onnx *onnx) {
    uint32_t input;
    tsw_bytes written = {0};
    tsw_onnx *again;
    if (!tsw_rewrite_tiles(study, tiling, &onnx->ir, &input, NULL)) {
        FUZZ_CHECK(!tsw_onnx_write(onnx, &written, NULL));
        FUZZ_CHECK(!tsw_onnx_read(written.data, written.size, NULL, &again, NULL));
        tsw_onnx_destroy(again);
    }
    tsw_bytes_release(&written);
    tsw_onnx_destroy(onnx);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tsw_onnx *onnx = read_graph(data, size);
    if (!onnx) return 0;
    tile_study study;
    tile_tiling tiling = {0};
    tile_grain grain = {size % 3 ? 2000 : 64, size % 5 ? 0 : 128};
    FUZZ_CHECK(!tsw_study_init(&study, &onnx->ir, 1 + size % 2, 8, NULL));
    int64_t *numbers = TSW_NEW(NULL, int64_t, tsw_study_numbers(&study));
    FUZZ_CHECK(numbers);
    if (foresee(&study, 256, numbers) &&
        !tsw_tiling_search(&study, numbers, grain, &tiling, NULL) && tiling.regions.count) {
        for (size_t i = 0;
             i < tiling.regions.count && foresee(&study, 1 + (int64_t)size % 500, numbers); i++)
            check_schedule(&study, &tiling.regions.items[i], numbers, grain);
        check_rewrite(&study, &tiling, read_graph(data, size));
    }
    tsw_free(NULL, numbers);
    tsw_tiling_release(&tiling, NULL);
    tsw_study_release(&study);
    tsw_onnx_destroy(onnx);
    return 0;
}
