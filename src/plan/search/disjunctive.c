// Puts every item as low as the precedences so far allow. Where two pieces then overlap, one of
// them must lie below the other, and the search tries both.
#include "plan/search/disjunctive.h"

// The lowest offset for the upper item of a precedence.
static uint64_t offset_above(const tsw_packing *model, const uint64_t *offsets,
                             const tsw_precedence *r, int upper, bool aligned) {
    uint64_t floor = offsets[r->items[!upper]] + model->pieces[r->pieces[!upper]].end;
    uint64_t begin = model->pieces[r->pieces[upper]].begin;
    floor -= TSW_MIN(floor, begin);
    return aligned ? tsw_item_lift(&model->items[r->items[upper]], floor) : floor;
}

// Lifts the items until every precedence holds. A circle of them that cannot hold would climb to
// the target a few bytes a lap, so alignments are left out at first: without them, a lift after as
// many passes as there are items proves such a circle.
static tsw_outcome settle(const tsw_disjunctive *disjunctive, const tsw_packing *model,
                          uint64_t target, tsw_meter *meter, uint64_t *offsets) {
    for (int aligned = 0; aligned < 2; aligned++) {
        for (uint32_t i = 0; i < model->item_count; i++) offsets[i] = model->items[i].least;
        for (uint32_t pass = 0, moved = 1; moved; pass++) {
            if (!aligned && pass > model->item_count) return TSW_EXHAUSTED;
            moved = 0;
            for (size_t i = 0; i < disjunctive->precedences.count; i++) {
                const tsw_precedence *r = &disjunctive->precedences.items[i];
                uint64_t offset = offset_above(model, offsets, r, !r->reversed, aligned);
                uint32_t upper = r->items[!r->reversed];
                if (offset <= offsets[upper]) continue;
                if (offset + model->items[upper].size > target) return TSW_EXHAUSTED;
                offsets[upper] = offset;
                moved = 1;
            }
            if (!tsw_meter_spend(meter, 8 + 4 * disjunctive->precedences.count)) return TSW_PAUSED;
        }
    }
    return TSW_FOUND;
}

// Finds the overlap that is hardest to undo, with its easier way round first.
static bool find_overlap(const tsw_packing *model, const uint64_t *offsets, tsw_precedence *out) {
    const tsw_item *items = model->items;
    uint64_t worst = 0;
    for (uint32_t i = 0, p = 0; p < model->piece_count; p++) {
        i += p == items[i].first_piece + items[i].piece_count;
        const tsw_piece *a = &model->pieces[p];
        for (uint32_t j = 0, q = 0; q < items[i].first_piece; q++) {
            j += q == items[j].first_piece + items[j].piece_count;
            const tsw_piece *b = &model->pieces[q];
            if (a->first > b->last || b->first > a->last ||
                offsets[i] + a->begin >= offsets[j] + b->end ||
                offsets[j] + b->begin >= offsets[i] + a->end)
                continue;
            tsw_precedence r = {{i, j}, {p, q}, false};
            uint64_t j_on_top = offset_above(model, offsets, &r, 1, true) + items[j].size;
            uint64_t i_on_top = offset_above(model, offsets, &r, 0, true) + items[i].size;
            if (TSW_MIN(i_on_top, j_on_top) <= worst) continue;
            worst = TSW_MIN(i_on_top, j_on_top);
            *out = j_on_top <= i_on_top ? r : (tsw_precedence){{j, i}, {q, p}, false};
        }
    }
    return worst;
}

tsw_outcome tsw_disjunctive_step(tsw_disjunctive *disjunctive, const tsw_packing *model,
                                 uint64_t target, const tsw_allocator *allocator, tsw_meter *meter,
                                 uint64_t *offsets) {
    tsw_outcome outcome = settle(disjunctive, model, target, meter, offsets);
    if (outcome == TSW_FOUND) {
        tsw_precedence precedence;
        meter->steps += (uint64_t)model->piece_count * model->piece_count / 2;
        if (!find_overlap(model, offsets, &precedence)) return TSW_FOUND;
        return TSW_PUSH(allocator, disjunctive->precedences, precedence) ? TSW_PAUSED
                                                                         : TSW_OUT_OF_MEMORY;
    }
    if (outcome == TSW_PAUSED) return TSW_PAUSED;
    while (disjunctive->precedences.count &&
           disjunctive->precedences.items[disjunctive->precedences.count - 1].reversed)
        disjunctive->precedences.count--;
    if (!disjunctive->precedences.count) return TSW_EXHAUSTED;
    disjunctive->precedences.items[disjunctive->precedences.count - 1].reversed = true;
    return TSW_PAUSED;
}
