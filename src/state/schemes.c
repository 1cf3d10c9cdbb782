#include "state/schemes.h"

#include <assert.h>

const tsw_scheme_ops *tsw_scheme_get(tsw_state_scheme scheme) {
    static const tsw_scheme_ops *const schemes[] = {
        [TSW_STATE_IN_PLACE] = &tsw_scheme_in_place,
        [TSW_STATE_ROTATING] = &tsw_scheme_rotating,
        [TSW_STATE_TWO_BUFFERS] = &tsw_scheme_two_buffers,
        [TSW_STATE_COPIED] = &tsw_scheme_copied,
    };
    assert(scheme != TSW_STATE_NONE && scheme <= TSW_STATE_COPIED);
    return schemes[scheme];
}

const char *tsw_state_scheme_name(tsw_state_scheme scheme) {
    return scheme && scheme <= TSW_STATE_COPIED ? tsw_scheme_get(scheme)->name : "none";
}

tsw_state_scheme tsw_scheme_choose(const tsw_state *state, const tsw_state_slot *slot) {
    const tsw_pair *pair = slot->pair, *all = state->pairs->pairs;
    if (slot->rule == TSW_RULE_NONE || pair->kept_from_first) return TSW_STATE_COPIED;
    if (slot->rule == TSW_RULE_APPENDS && pair->in_place) return TSW_STATE_IN_PLACE;
    if (slot->rule == TSW_RULE_APPENDS && (pair->follows || pair->leads)) return TSW_STATE_ROTATING;
    if (pair->appends || (slot->rule == TSW_RULE_SAME && pair->declared_equal))
        return TSW_STATE_TWO_BUFFERS;
    // A rule that only a run has shown may fail any day, so the run must be one we can repeat.
    for (uint32_t i = 0; i < state->pairs->count && all[i].appends; i++)
        if (all[i].in_place || all[i].leads) return TSW_STATE_COPIED;
    return TSW_STATE_TWO_BUFFERS;
}
