// A family is a root and the values inside it. Every rule keeps one invariant: members that are
// alive at one step and overlap hold the same bytes there, except that an elementwise operation
// may be overwriting an input of exactly its output's extent.
#include "graph/sharing.h"

#include "base/arith.h"

// A family with more members alive than this gets no in-place results, which keeps the work linear.
enum { MAX_MEMBERS_CHECKED = 256 };

static uint32_t root_of(tsw_sharing *sharing, uint32_t value) {
    return tsw_root_find(sharing->roots, value).id;
}

static uint64_t bytes_of(const tsw_sharing *sharing, uint32_t value) {
    return value == TSW_NO_ID ? TSW_UNKNOWN_BYTES : sharing->states[value].bytes;
}

static bool may_share(const tsw_sharing *sharing, uint32_t a, uint32_t b) {
    if (a == TSW_NO_ID || b == TSW_NO_ID) return false;
    const tsw_value_state *states = sharing->states;
    return !states[a].alone && !states[b].alone && states[a].subgraph == states[b].subgraph;
}

// Puts the family of the root `inner` at `offset` in the value `outer`, if it may lie there.
static void put_inside(tsw_sharing *sharing, uint32_t inner, uint32_t outer, uint64_t offset) {
    tsw_value_state *states = sharing->states;
    if (!may_share(sharing, inner, outer) || offset > states[outer].bytes ||
        states[inner].bytes > states[outer].bytes - offset || offset % sharing->options.alignment ||
        offset % sharing->options.size_multiple)
        return;
    if (!tsw_root_attach(sharing->roots, inner, outer, offset)) return;
    uint32_t root = sharing->roots[inner].id;
    states[states[root].tail].next = inner;
    states[root].tail = states[inner].tail;
}

static uint32_t bits_of(const tsw_sharing *sharing, uint32_t value) {
    return tsw_dtype_bits(sharing->graph->values[value].spec.dtype);
}

// Whether all that is alive in the bytes of `input` is read by `op` alone, element for element.
static bool may_overwrite(tsw_sharing *sharing, uint32_t input, uint32_t op, int64_t step) {
    tsw_value_state *states = sharing->states;
    uint64_t multiple = sharing->options.size_multiple;
    uint32_t root = root_of(sharing, input), checked = 0;
    uint64_t begin = sharing->roots[input].offset;
    uint64_t end = begin + tsw_round_up(states[input].bytes, multiple);
    for (uint32_t id = root, previous = root; id != TSW_NO_ID; id = states[id].next) {
        const tsw_lifetime *member = &sharing->lifetimes[id];
        if (member->upper <= step) { // Dead for good: drop it from the list.
            if (id == root) continue;
            states[previous].next = states[id].next;
            if (states[root].tail == id) states[root].tail = previous;
            continue;
        }
        previous = id;
        if (++checked > MAX_MEMBERS_CHECKED) return false;
        uint64_t offset = tsw_root_find(sharing->roots, id).offset;
        if (offset >= end || offset + states[id].bytes <= begin) continue;
        if (member->last_op != op || member->upper != step + 1 || offset != begin ||
            states[id].bytes != states[input].bytes ||
            bits_of(sharing, id) != bits_of(sharing, input))
            return false;
    }
    return true;
}

static bool fills_family(tsw_sharing *sharing, uint32_t value) {
    return bytes_of(sharing, root_of(sharing, value)) == bytes_of(sharing, value);
}

static void share_in_place(tsw_sharing *sharing, uint32_t op, int64_t step) {
    tsw_ids inputs = sharing->graph->ops[op].inputs;
    uint32_t output = sharing->graph->ops[op].outputs.ids[0], chosen = TSW_NO_ID;
    for (uint32_t i = 0; i < inputs.count; i++) {
        uint32_t input = inputs.ids[i];
        if (!may_share(sharing, input, output) ||
            bytes_of(sharing, input) != bytes_of(sharing, output) ||
            bits_of(sharing, input) != bits_of(sharing, output) ||
            !may_overwrite(sharing, input, op, step))
            continue;
        chosen = input;
        // Better than a slice: the result stays free to move into a concatenation.
        if (fills_family(sharing, input)) break;
    }
    put_inside(sharing, output, chosen, 0);
}

static void share_parts(tsw_sharing *sharing, tsw_ids parts, uint32_t whole, bool gather) {
    uint64_t offset = 0;
    for (uint32_t i = 0; i < parts.count; i++)
        if (!TSW_ADD(offset, bytes_of(sharing, parts.ids[i]), &offset)) return;
    if (offset != bytes_of(sharing, whole) || offset == TSW_UNKNOWN_BYTES) return;
    offset = 0;
    for (uint32_t i = 0; i < parts.count; i++) {
        uint32_t part = parts.ids[i];
        // A family larger than the part would spill over its neighbours.
        if (!gather || fills_family(sharing, part))
            put_inside(sharing, root_of(sharing, part), whole, offset);
        offset += bytes_of(sharing, part);
    }
}

void tsw_sharing_visit(tsw_sharing *sharing, uint32_t op, int64_t step) {
    static const uint8_t flags[] = {
        [TSW_OP_VIEW] = TSW_SHARE_VIEWS,     [TSW_OP_ELEMENTWISE] = TSW_SHARE_IN_PLACE,
        [TSW_OP_CONCAT] = TSW_SHARE_CONCATS, [TSW_OP_SLICE] = TSW_SHARE_SLICES,
        [TSW_OP_SPLIT] = TSW_SHARE_SLICES,
    };
    const tsw_op *at = &sharing->graph->ops[op];
    if (at->kind >= sizeof flags || !(sharing->options.sharing & flags[at->kind]) ||
        !at->inputs.count || !at->outputs.count || at->subgraphs.count)
        return;
    uint32_t input = at->inputs.ids[0], output = at->outputs.ids[0];
    switch (at->kind) {
    case TSW_OP_VIEW: put_inside(sharing, output, input, 0); break;
    case TSW_OP_SLICE: put_inside(sharing, output, input, at->offset_bytes); break;
    case TSW_OP_ELEMENTWISE: share_in_place(sharing, op, step); break;
    case TSW_OP_CONCAT: share_parts(sharing, at->inputs, output, true); break;
    default: share_parts(sharing, at->outputs, input, false);
    }
}
