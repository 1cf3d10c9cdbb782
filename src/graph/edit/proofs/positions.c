// Which values of a decoder follow its positions.
//
// An axis holds the run's own positions, the queries, or those from the start, the keys. A value
// follows if each element is a function of its places in the whole sequence, however that is cut
// into runs. One with both axes need do so only where the key is not after the query. An axis of
// the queries may have several consecutive places for each, as where heads are normalised.
//
// Three steps go beyond the axis rules. A past with new positions after it follows, by induction,
// if it is the next run's past. A softmax over the keys follows if every later key is hidden and
// the query's own is not. A sum over the keys follows if every later key has a weight of zero.
#include "graph/edit/proofs/decoder.h"

typedef struct position_axes {
    int32_t query, key; // Or -1.
    bool plain;         // There is no other cut axis.
} position_axes;

static position_axes axes_of(const decoder_flow *self, const ir_shape *shape) {
    position_axes axes = {-1, -1, shape->rank != TSW_ANY};
    uint32_t cut = tsw_flow_cut_axes(&self->flow, shape);
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        ir_sym extent = shape->dims[axis];
        if (extent == self->count && axes.query < 0)
            axes.query = axis;
        else if ((extent == self->total || extent == self->past) && axes.key < 0)
            axes.key = axis;
        else if (cut >> axis & 1)
            axes.plain = false;
    }
    return axes;
}

static ir_sym place(ir_flow *flow, ir_sym extent, ir_sym index) {
    const decoder_flow *self = (const decoder_flow *)flow;
    if (extent == self->count) return tsw_sym_add(&flow->shapes.symbols, index, self->past);
    return extent == self->total || extent == self->past ? index : SYM_UNKNOWN;
}

bool tsw_decoder_element(ir_flow *flow, uint32_t value, const ir_sym *index, ir_sym *out_element) {
    const decoder_flow *self = (const decoder_flow *)flow;
    ir_symbols *s = &flow->shapes.symbols;
    const ir_shape *shape = &flow->shapes.of[value];
    uint32_t input = self->input_of[value], note = flow->of[value].note;
    decoder_feed feed = input == TSW_NO_ID ? FEED_SAME : self->inputs[input].feed;
    *out_element = SYM_ZERO;
    if (feed == FEED_MASK) *out_element = shape->dtype == TSW_F32 ? tsw_sym_real(s, 1) : SYM_ONE;
    if (feed == FEED_POSITIONS) *out_element = tsw_sym_add(s, self->past, index[shape->rank - 1]);
    if (note == NOTE_WEIGHTS) {
        position_axes axes = axes_of(self, shape);
        return tsw_sym_at_least(
            s, index[axes.key],
            tsw_sym_affine(s, place(flow, self->count, index[axes.query]), 1, 1));
    }
    return feed == FEED_MASK || feed == FEED_POSITIONS ||
           (note == NOTE_SCORES && self->zero_scores);
}

// The formulas of a value for each place of the key from `first` to `last`.
static void read_formulas(decoder_flow *self, uint32_t value, key_place first, key_place last,
                          ir_sym *out_formulas) {
    ir_symbols *s = &self->flow.shapes.symbols;
    const ir_shape *shape = tsw_shapes_of(&self->flow.shapes, value);
    position_axes axes = axes_of(self, shape);
    ir_sym index[TSW_MAX_RANK] = {0};
    for (int32_t axis = 0; axis < shape->rank; axis++)
        if (axis != axes.query && axis != axes.key)
            index[axis] = tsw_flow_any_index(&self->flow, shape->dims[axis], 0);
    ir_sym own = tsw_sym_sub(s, self->query, self->past),
           lag = tsw_sym_sub(s, self->query, self->key);
    ir_sym into_run = tsw_sym_sub(s, self->key, self->past);
    const ir_sym facts[][2] = {
        [KEY_IN_PAST] = {tsw_sym_affine(s, into_run, -1, -1), SYM_ZERO},
        [KEY_IN_RUN] = {into_run, lag},
        [KEY_AT_QUERY] = {SYM_ZERO, SYM_ZERO},
        [KEY_AFTER_QUERY] = {tsw_sym_affine(s, lag, -1, -1),
                             tsw_sym_affine(s, tsw_sym_sub(s, self->total, self->key), 1, -1)},
    };
    for (key_place where = first; where <= last; where++) {
        s->facts[0] = own;
        s->facts[1] = tsw_sym_affine(s, tsw_sym_sub(s, self->count, own), 1, -1);
        s->facts[2] = facts[where][0];
        s->facts[3] = facts[where][1];
        s->fact_count = 4;
        if (axes.query >= 0) index[axes.query] = own;
        if (axes.key >= 0) index[axes.key] = where == KEY_AT_QUERY ? self->query : self->key;
        bool readable = axes.plain && (axes.key < 0 || shape->dims[axes.key] == self->total);
        out_formulas[where - first] =
            readable ? tsw_flow_formula(&self->flow, value, index) : SYM_UNKNOWN;
    }
    s->fact_count = 0;
}

static ir_sym formula_at(decoder_flow *self, const shaped_node *n, uint32_t input,
                         key_place where) {
    ir_sym formula;
    read_formulas(self, tsw_ir_input(n->ir, n->id, input), where, where, &formula);
    return formula;
}

static bool follows_by_formula(decoder_flow *self, uint32_t value) {
    ir_sym formulas[2];
    read_formulas(self, value, KEY_IN_PAST, KEY_IN_RUN, formulas);
    return formulas[0] == formulas[1] &&
           !(tsw_sym_marks(&self->flow.shapes.symbols, formulas[0]) & (MARK_CUT | MARK_DATA));
}

// Whether an input, which is added to scores or holds them, hides later keys and not a query's own.
static bool hides_later_keys(decoder_flow *self, const shaped_node *n, uint32_t input) {
    const ir_shape *x = tsw_node_input(n, input);
    position_axes axes = axes_of(self, x);
    if (axes.query < 0 || axes.key < 0) return false;
    self->zero_scores = true;
    ir_sym own = formula_at(self, n, input, KEY_AT_QUERY),
           later = formula_at(self, n, input, KEY_AFTER_QUERY);
    self->zero_scores = false;
    if (x->dtype == TSW_BOOL) return own == SYM_ONE && later == SYM_ZERO;
    float shown, hidden;
    return tsw_sym_is_real(n->symbols, own, &shown) &&
           tsw_sym_is_real(n->symbols, later, &hidden) && shown > -1e3F && hidden <= -1e4F;
}

static bool is_along(const decoder_flow *self, const shaped_node *n, uint32_t input, int32_t axis,
                     ir_sym extent) {
    const ir_shape *x = tsw_node_input(n, input);
    return tsw_flow_input(&self->flow, n, input).kind == FLOW_FOLLOWS && axis >= 0 &&
           axis < x->rank && tsw_flow_cut_axes(&self->flow, x) == 1U << axis &&
           x->dims[axis] == extent;
}

// The note of a past with new positions after it, or zero. Only one node may make that of each
// past, since only one of them can be the next run's past.
static uint32_t append_to(decoder_flow *self, const shaped_node *n, uint32_t input, int32_t axis,
                          bool claim) {
    uint32_t note = tsw_flow_input(&self->flow, n, input).note;
    if (note < NOTE_PAST || (note - NOTE_PAST) % 2 || !is_along(self, n, input, axis, self->past))
        return 0;
    bool *appended = &self->appended[(note - NOTE_PAST) / 2];
    if (claim && *appended) return 0;
    *appended |= claim;
    return note + 1;
}

// An attention operator hides later keys itself, or by the mask in one of its inputs.
static bool is_causal(decoder_flow *self, const shaped_node *n, uint32_t *out_checked) {
    if (n->op->code == OP_ms_GroupQueryAttention) {
        *out_checked = 3 << 5 | 1 << 9 | 1 << 10;
        return tsw_node_int(n, "causal", 1) &&
               formula_at(self, n, 6, KEY_AT_QUERY) == self->total &&
               formula_at(self, n, 5, KEY_AT_QUERY) ==
                   tsw_sym_affine(n->symbols, self->total, 1, -1) &&
               (!tsw_node_has(n, 9) || is_along(self, n, 9, 1, self->count)) &&
               (!tsw_node_has(n, 10) || tsw_flow_input(&self->flow, n, 10).kind == FLOW_FOLLOWS);
    }
    bool standard = n->op->code == OP_Attention;
    uint32_t mask = standard ? 3 : 5;
    position_axes axes = axes_of(self, tsw_node_input(n, mask));
    *out_checked = 1U << mask;
    if (n->op->traits & TRAIT_PROJECTS || n->inputs.count > (standard ? 6 : 8) ||
        (tsw_node_has(n, mask) && (tsw_flow_input(&self->flow, n, mask).kind != FLOW_FOLLOWS ||
                                   axes.key != tsw_node_input(n, mask)->rank - 1)))
        return false;
    return tsw_node_int(n, standard ? "is_causal" : "unidirectional", 0) ||
           hides_later_keys(self, n, mask);
}

static flow_value judge_attention(decoder_flow *self, const shaped_node *n, uint32_t output) {
    uint32_t checked = 0, past = n->op->cache_input;
    bool proved = output <= 2 && is_causal(self, n, &checked) && tsw_node_has(n, 0) &&
                  tsw_node_output(n, output)->rank != TSW_ANY;
    for (uint32_t i = 0; i < n->inputs.count; i++) {
        flow_value x = tsw_flow_input(&self->flow, n, i);
        if (!tsw_node_has(n, i) || (proved && checked >> i & 1)) continue;
        if (x.kind == FLOW_MIXED && !(checked >> i & 1)) return x;
        if (i < 3)
            proved &= is_along(self, n, i, tsw_node_input(n, i)->rank - 2, self->count);
        else if (i != past && i != past + 1)
            proved &= x.kind == FLOW_FREE;
    }
    // What it attends to is what it appends, so both must be given out.
    uint32_t keys = append_to(self, n, past, 2, output == 1),
             values = append_to(self, n, past + 1, 2, output == 2);
    proved &= keys && values && n->outputs.count > 2 && n->outputs.ids[1] != TSW_NO_ID &&
              n->outputs.ids[2] != TSW_NO_ID;
    if (!proved) return tsw_flow_mixed(n, FAULT_LOOKS_AHEAD);
    return (flow_value){FLOW_FOLLOWS, .note = output == 1 ? keys : output == 2 ? values : 0};
}

static bool picks_last(const decoder_flow *self, const shaped_node *n) {
    int32_t axis = axes_of(self, tsw_node_input(n, 0)).query;
    ir_sym last = tsw_sym_affine(n->symbols, self->count, 1, -1);
    axis_slice slices[TSW_MAX_RANK];
    if (!is_along(self, n, 0, axis, self->count)) return false;
    if (n->op->code == OP_Gather) {
        sym_list picked = tsw_node_list(n, 1, NULL);
        return tsw_node_axis(n, tsw_node_input(n, 0)->rank) == axis && picked.count == 1 &&
               (picked.items[0] == last || picked.items[0] == tsw_sym_number(n->symbols, -1));
    }
    if (n->op->code != OP_Slice || !tsw_node_slices(n, 0, slices)) return false;
    for (int32_t other = 0; other < tsw_node_input(n, 0)->rank; other++)
        if (other != axis && !slices[other].whole) return false;
    return slices[axis].start == last && slices[axis].count == SYM_ONE;
}

static bool is_product(const shaped_node *n) {
    return n->op->rule == AXES_MATMUL || n->op->rule == AXES_PRODUCT || n->op->rule == AXES_EINSUM;
}

// For a node whose output follows by the axis rules.
static uint32_t note_after(const decoder_flow *self, const shaped_node *n) {
    ir_opcode code = n->op->code;
    uint32_t note = tsw_flow_input(&self->flow, n, 0).note;
    if (is_product(n)) return NOTE_SCORES;
    tsw_dtype dtype = tsw_node_input(n, 0)->dtype;
    if (code == OP_Identity || (code == OP_Cast && dtype && dtype == tsw_node_output(n, 0)->dtype))
        return note;
    bool scales =
        (code == OP_Mul || code == OP_Div) && tsw_flow_input(&self->flow, n, 1).kind == FLOW_FREE;
    return note == NOTE_SCORES && (scales || code == OP_Tanh) ? note : 0;
}

static flow_value judge_by_rules(decoder_flow *self, const shaped_node *n, uint32_t output) {
    const ir_shape *x = tsw_node_input(n, 0);
    int32_t key = axes_of(self, x).key;
    uint32_t settled[IR_MOST_NEEDS] = {0};
    product_axes axes;
    if (key >= 0 && n->op->code == OP_Softmax && tsw_node_mixed_axes(n) == 1 << key) {
        settled[0] = 1U << key;
        flow_value found = tsw_flow_by_rules(&self->flow, n, output, settled, settled[0]);
        if (found.kind != FLOW_FOLLOWS) return found;
        return hides_later_keys(self, n, 0) ? (flow_value){FLOW_FOLLOWS, .note = NOTE_WEIGHTS}
                                            : tsw_flow_mixed(n, FAULT_LOOKS_AHEAD);
    }
    if (key >= 0 && n->op->code == OP_MatMul && tsw_node_product(n, &axes) &&
        axes.inner[0] == key && axes_of(self, x).query >= 0 &&
        formula_at(self, n, 0, KEY_AFTER_QUERY) == SYM_ZERO) {
        settled[0] = 1U << key;
        settled[1] = 1U << axes.inner[1];
    }
    flow_value found = tsw_flow_by_rules(&self->flow, n, output, settled, 0);
    if (found.kind == FLOW_FOLLOWS) found.note = note_after(self, n);
    return found;
}

// The only cut axis, if it has the same number of places for each of the run's positions. Else -1.
static int32_t axis_by_queries(decoder_flow *self, const ir_shape *shape) {
    ir_symbols *s = &self->flow.shapes.symbols;
    uint32_t axes = tsw_flow_cut_axes(&self->flow, shape);
    if (!axes || axes & (axes - 1)) return -1;
    int32_t axis = __builtin_ctz(axes);
    return tsw_sym_marks(s, tsw_sym_divide(s, shape->dims[axis], self->count)) ? -1 : axis;
}

// Whether a view keeps the elements of each position together, as from [1, positions, heads *
// width] to [1, positions * heads, width] and back.
static bool regroups(decoder_flow *self, const shaped_node *n) {
    const ir_shape *x = tsw_node_input(n, 0), *y = tsw_node_output(n, 0);
    int32_t from = axis_by_queries(self, x), to = axis_by_queries(self, y);
    if (n->op->rule != AXES_RESHAPE || from < 0 || to < 0 ||
        tsw_flow_input(&self->flow, n, 0).kind != FLOW_FOLLOWS ||
        !tsw_flow_only_shapes(&self->flow, n, 1))
        return false;
    ir_sym outer = tsw_shapes_product(n->shapes, x, 0, from);
    return outer && outer == tsw_shapes_product(n->shapes, y, 0, to);
}

static flow_value judge(ir_flow *flow, const shaped_node *n, uint32_t output) {
    decoder_flow *self = (decoder_flow *)flow;
    const ir_shape *y = tsw_node_output(n, output);
    position_axes axes = axes_of(self, y);
    if (n->op->rule == AXES_ATTENTION && tsw_node_has(n, n->op->cache_input))
        return judge_attention(self, n, output);
    if (picks_last(self, n)) return (flow_value){.kind = FLOW_LAST};
    if (n->op->code == OP_Concat && n->inputs.count == 2 && axes.plain &&
        is_along(self, n, 1, tsw_node_axis(n, y->rank), self->count)) {
        uint32_t note = append_to(self, n, 0, axes.key, true);
        if (note) return (flow_value){FLOW_FOLLOWS, .note = note};
    }
    flow_value found = judge_by_rules(self, n, output);
    if (found.kind == FLOW_FOLLOWS)
        return axes.plain || axis_by_queries(self, y) >= 0 ? found
                                                           : tsw_flow_mixed(n, FAULT_UNSHAPED);
    if (regroups(self, n)) return (flow_value){.kind = FLOW_FOLLOWS};
    bool has_positions = axes.query >= 0 || axes.key >= 0;
    return has_positions && follows_by_formula(self, n->outputs.ids[output])
               ? (flow_value){.kind = FLOW_FOLLOWS}
               : found;
}

const flow_proof tsw_positions_proof = {judge, tsw_decoder_element, place};
