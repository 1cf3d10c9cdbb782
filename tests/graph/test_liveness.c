#include "support/check.h"

#include "base/arith.h"
#include "tenstow/liveness.h"
#include "tenstow/plan.h"

enum { MOST = 96, SHARE = TSW_SHARE_ALL | TSW_SHARE_IO | TSW_REUSE_INPUTS };

#define IDS(...) ((tsw_ids){(uint32_t[]){__VA_ARGS__}, TSW_LENGTH(((uint32_t[]){__VA_ARGS__}))})
#define OP(how, in, out)                                                                           \
    { .type = "op", .kind = TSW_OP_##how, .inputs = (in), .outputs = (out) }

typedef struct example {
    tsw_value values[MOST];
    tsw_subgraph main;
    tsw_graph graph;
} example;

// One subgraph of byte arrays, from value 0 to the last.
static tsw_graph *flat(example *e, tsw_ids sizes, const tsw_op *ops, uint32_t op_count) {
    static const uint32_t ids[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
    for (uint32_t i = 0; i < sizes.count; i++)
        e->values[i] = (tsw_value){.spec = tsw_spec_make("v", TSW_I8, TSW_SHAPE(sizes.ids[i]))};
    e->main = (tsw_subgraph){0, op_count, {ids, 1}, {ids + sizes.count - 1, 1}};
    e->graph = (tsw_graph){e->values, ops, &e->main, sizes.count, op_count, 1};
    return &e->graph;
}

static void lifetimes_of(const tsw_graph *graph, tsw_liveness_options options, tsw_lifetime *out) {
    tsw_error error;
    tsw_liveness *liveness;
    assert_ok(tsw_liveness_create(graph, &options, &liveness, &error));
    memcpy(out, tsw_liveness_lifetimes(liveness), graph->value_count * sizeof *out);
    tsw_liveness_destroy(liveness);
}

#define assert_alive(life, from, to) assert_true((life).lower == (from) && (life).upper == (to))
#define assert_inside(life, value, at) assert_true((life).root == (value) && (life).offset == (at))

TEST(outputs_are_claimed_before_inputs_are_released) {
    example e;
    tsw_lifetime life[6];
    tsw_op ops[] = {OP(OTHER, IDS(0, 3), IDS(1)), OP(OTHER, IDS(1, TSW_NO_ID), IDS(2)),
                    OP(OTHER, IDS(2), IDS(5))};
    tsw_graph *graph = flat(&e, IDS(8, 8, 8, 8, 8, 8), ops, 3);
    e.values[3].kind = TSW_VALUE_CONSTANT;
    e.values[4].kind = TSW_VALUE_VARIABLE;
    lifetimes_of(graph, (tsw_liveness_options){0}, life);
    assert_alive(life[0], 0, 3);
    assert_alive(life[1], 0, 2);
    assert_alive(life[2], 1, 3);
    assert_alive(life[4], 0, 3);
    assert_true(life[1].first_op == 0 && life[1].last_op == 1 && life[5].last_op == TSW_NO_ID);
    assert_true(life[3].buffer == TSW_NO_ID && life[4].buffer == 3);
    lifetimes_of(graph, (tsw_liveness_options){.sharing = TSW_REUSE_INPUTS}, life);
    assert_alive(life[0], 0, 1);
}

TEST(a_result_overwrites_only_what_nothing_reads_again) {
    example e;
    tsw_lifetime life[5];
    tsw_op ops[] = {OP(VIEW, IDS(0), IDS(1)), OP(ELEMENTWISE, IDS(1), IDS(2)),
                    OP(ELEMENTWISE, IDS(2), IDS(3)), OP(ELEMENTWISE, IDS(0, 3), IDS(4))};
    tsw_graph *graph = flat(&e, IDS(8, 8, 8, 8, 8), ops, 4);
    lifetimes_of(graph, (tsw_liveness_options){.sharing = SHARE}, life);
    assert_inside(life[1], 0, 0);
    assert_inside(life[2], 2, 0); // Value 0 is read again.
    assert_inside(life[3], 2, 0);
    assert_inside(life[4], 0, 0);
    lifetimes_of(graph, (tsw_liveness_options){.sharing = TSW_SHARE_ALL}, life);
    assert_true(life[1].root == 1 && life[2].root == 1 && life[4].root == 4);
    e.values[2].kind = TSW_VALUE_EXTERNAL;
    lifetimes_of(graph, (tsw_liveness_options){.sharing = SHARE}, life);
    assert_true(life[2].root == 2 && life[3].root == 3);
}

TEST(parts_share_unless_they_would_be_misaligned) {
    example e;
    tsw_lifetime life[4];
    tsw_op ops[] = {OP(OTHER, IDS(0), IDS(1, 2)), OP(CONCAT, IDS(1, 2, 1), IDS(3))};
    tsw_graph *graph = flat(&e, IDS(4, 12, 16, 40), ops, 2);
    lifetimes_of(graph, (tsw_liveness_options){.sharing = SHARE, .alignment = 4}, life);
    assert_inside(life[1], 3, 0);
    assert_inside(life[2], 3, 12);
    lifetimes_of(graph, (tsw_liveness_options){.sharing = SHARE, .size_multiple = 16}, life);
    assert_true(life[1].root == 3 && life[2].root == 2);
}

// Operation 1, and perhaps 2, runs a subgraph that reads the caller's value 1.
static tsw_status nested(const tsw_allocator *allocator, void *calls) {
    example e;
    tsw_error error;
    tsw_op ops[] = {OP(OTHER, IDS(0), IDS(1)), OP(OTHER, IDS(0), IDS(2)), OP(OTHER, IDS(2), IDS(3)),
                    OP(ELEMENTWISE, IDS(1), IDS(5)), OP(OTHER, IDS(4, 5), IDS(6))};
    tsw_subgraph subgraphs[] = {{0, 3, IDS(0), IDS(3)}, {3, 2, IDS(4), IDS(6)}};
    tsw_graph *graph = flat(&e, IDS(8, 8, 8, 8, 8, 8, 8), ops, 5);
    uint32_t body = 1;
    ops[1].subgraphs = (tsw_ids){&body, 1};
    if (calls) ops[2].subgraphs = ops[1].subgraphs;
    graph->subgraphs = subgraphs;
    graph->subgraph_count = 2;
    tsw_liveness *liveness;
    tsw_liveness_options options = {.sharing = SHARE, .allocator = allocator};
    tsw_status status = tsw_liveness_create(graph, &options, &liveness, &error);
    if (status != TSW_OK) return status;
    const tsw_lifetime *life = tsw_liveness_lifetimes(liveness);
    assert_int_equal(tsw_liveness_step_count(liveness), calls ? 7 : 6);
    assert_true(tsw_liveness_op_at(liveness, 2) == 3 && tsw_liveness_op_at(liveness, 4) == 1);
    assert_int_equal(tsw_liveness_op_at(liveness, 7), TSW_NO_ID);
    assert_alive(life[1], 0, calls ? 7 : 5); // A loop would read it again.
    assert_alive(life[4], 1, calls ? 7 : 5);
    assert_alive(life[5], 2, calls ? 7 : 4);
    assert_true(life[1].last_op == 1 && life[5].root == 5);
    tsw_liveness_destroy(liveness);
    tsw_lifetime brief[7];
    lifetimes_of(graph, (tsw_liveness_options){.sharing = TSW_REUSE_BODIES}, brief);
    assert_alive(brief[4], 2, calls ? 7 : 4);
    assert_alive(brief[6], 3, calls ? 7 : 4);
    return TSW_OK;
}

TEST(bodies_nest_inside_their_callers) {
    fail_each_allocation(nested, NULL);
    fail_each_allocation(nested, "twice");
}

TEST(malformed_graphs_are_refused) {
    example e;
    tsw_error error;
    tsw_liveness *out;
    tsw_op op = OP(OTHER, IDS(1), IDS(2));
    tsw_graph *graph = flat(&e, IDS(8, 8, 8), &op, 1);
    assert_fails(tsw_liveness_create(graph, NULL, &out, &error), TSW_ERR_FORMAT, "before it is");
    op.inputs = IDS(3);
    assert_fails(tsw_liveness_create(graph, NULL, &out, &error), TSW_ERR_FORMAT, "no value 3");
    op.inputs = IDS(0);
    e.values[2].spec.rank = TSW_ANY;
    assert_fails(tsw_liveness_create(graph, NULL, &out, &error), TSW_ERR_NOT_FOUND, "size of");
    op.subgraphs = IDS(0);
    assert_fails(tsw_liveness_create(graph, NULL, &out, &error), TSW_ERR_FORMAT, "calls itself");
    e.main.op_count = 2;
    assert_fails(tsw_liveness_create(graph, NULL, &out, &error), TSW_ERR_FORMAT, "do not exist");

    tsw_op ops[MOST];
    tsw_subgraph subgraphs[MOST];
    uint32_t callees[MOST];
    for (uint32_t i = 0; i < MOST; i++) {
        callees[i] = i + 1;
        ops[i] = (tsw_op){.subgraphs = {&callees[i], i + 1 < MOST}};
        subgraphs[i] = (tsw_subgraph){.first_op = i, .op_count = 1};
    }
    tsw_graph deep = {NULL, ops, subgraphs, 0, MOST, MOST};
    assert_fails(tsw_liveness_create(&deep, NULL, &out, &error), TSW_ERR_LIMIT, "nest");
}

typedef struct program {
    example e;
    tsw_op ops[MOST];
    uint32_t ids[MOST][5], outputs[2];
    uint64_t sizes[MOST];
} program;

static void random_program(program *p, uint64_t seed) {
    static const uint32_t input = 0;
    uint32_t count = 1, op_count = 0;
    p->sizes[0] = 16;
    for (; count < 24; op_count++) {
        uint32_t *in = p->ids[op_count], *out = in + 3, inputs = 1 + tsw_random(&seed) % 3;
        for (uint32_t i = 0; i < 3; i++) in[i] = count - 1 - tsw_random(&seed) % TSW_MIN(count, 4);
        uint64_t size = p->sizes[in[0]], offset = tsw_random(&seed) % size;
        tsw_op_kind kind = size > 64 ? TSW_OP_SLICE : tsw_random(&seed) % 6;
        if (kind == TSW_OP_CONCAT && p->sizes[in[1]] + p->sizes[in[2]] > 128) inputs = 1;
        if (kind == TSW_OP_SPLIT && !offset) kind = TSW_OP_ELEMENTWISE;
        if (kind == TSW_OP_OTHER) size = 4 + tsw_random(&seed) % 4 * 4;
        if (kind == TSW_OP_SLICE) size = 1 + tsw_random(&seed) % (size - offset);
        for (uint32_t i = 1; kind == TSW_OP_CONCAT && i < inputs; i++) size += p->sizes[in[i]];
        p->ops[op_count] = (tsw_op){.kind = kind,
                                    .inputs = {in, inputs},
                                    .outputs = {out, kind == TSW_OP_SPLIT ? 2 : 1},
                                    .offset_bytes = offset};
        if (kind == TSW_OP_SPLIT) p->sizes[ *out++ = count++] = offset, size -= offset;
        p->sizes[ *out = count++] = size;
    }
    for (uint32_t i = 0; i < count; i++) p->e.values[i] = (tsw_value){.spec.dtype = TSW_I8};
    p->outputs[0] = count - 1;
    p->outputs[1] = tsw_random(&seed) % count;
    p->e.main = (tsw_subgraph){0, op_count, {&input, 1}, {p->outputs, 2}};
    p->e.graph = (tsw_graph){p->e.values, p->ops, &p->e.main, count, op_count, 1};
}

// Runs byte by byte, as a kernel would, and returns a hash of all that was read and of the outputs.
static uint64_t execute(const program *p, uint8_t *const *at) {
    uint64_t hash = 0;
    for (uint8_t i = 0; i < 16; i++) at[0][i] = (uint8_t)tsw_mix(i + 1u);
    for (const tsw_op *op = p->ops; op < p->ops + p->e.graph.op_count; op++) {
        const uint32_t *in = op->inputs.ids;
        uint64_t from = op->kind == TSW_OP_SLICE ? op->offset_bytes : 0;
        bool computes = op->kind == TSW_OP_OTHER || op->kind == TSW_OP_ELEMENTWISE;
        for (const uint32_t *out = op->outputs.ids; out < op->outputs.ids + op->outputs.count;
             out++) {
            for (uint64_t i = 0; i < p->sizes[*out]; i++) {
                if (!computes && from == p->sizes[*in]) in++, from = 0;
                uint64_t byte = computes ? i : at[*in][from++];
                for (uint32_t j = 0; computes && j < op->inputs.count; j++)
                    byte = tsw_mix(byte + at[in[j]][(op->kind ? i : 7 * i + 3) % p->sizes[in[j]]]);
                at[*out][i] = (uint8_t)byte;
                hash = tsw_mix(hash + byte);
            }
        }
    }
    for (int j = 0; j < 2; j++)
        for (uint64_t i = 0; i < p->sizes[p->outputs[j]]; i++)
            hash = tsw_mix(hash + at[p->outputs[j]][i]);
    return hash;
}

TEST(sharing_never_changes_a_result) {
    static program p;
    static uint8_t apart[MOST][256], arena[MOST * 256];
    tsw_error error;
    uint32_t shared = 0;
    for (uint64_t seed = 0; seed < 3000; seed++) {
        random_program(&p, seed);
        tsw_liveness_options options = {.sharing = SHARE,
                                        .alignment = 1 + (seed % 3 == 1),
                                        .size_multiple = seed % 3 == 2 ? 4 : 1,
                                        .value_bytes = p.sizes};
        tsw_liveness *liveness;
        tsw_plan *plan;
        assert_ok(tsw_liveness_create(&p.e.graph, &options, &liveness, &error));
        assert_ok(tsw_plan_create(tsw_liveness_problem(liveness),
                                  &(tsw_plan_options){.strategy = TSW_STRATEGY_FIRST_FIT}, &plan,
                                  &error));
        uint8_t *own[MOST] = {apart[0]}, *planned[MOST] = {arena};
        for (uint32_t i = 0; i < p.e.graph.value_count; i++) {
            const tsw_lifetime *life = &tsw_liveness_lifetimes(liveness)[i];
            assert_int_equal(tsw_liveness_values(liveness)[life->buffer], i);
            own[i] = apart[i];
            planned[i] = arena + tsw_plan_offsets(plan)[life->buffer];
            shared += life->root != i;
        }
        assert_true(execute(&p, own) == execute(&p, planned));
        tsw_plan_destroy(plan);
        tsw_liveness_destroy(liveness);
    }
    assert_true(shared > 20000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(outputs_are_claimed_before_inputs_are_released),
        cmocka_unit_test(a_result_overwrites_only_what_nothing_reads_again),
        cmocka_unit_test(parts_share_unless_they_would_be_misaligned),
        cmocka_unit_test(bodies_nest_inside_their_callers),
        cmocka_unit_test(malformed_graphs_are_refused),
        cmocka_unit_test(sharing_never_changes_a_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
