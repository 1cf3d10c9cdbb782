#include "base/arith.h"
#include "model/dependence.h"
#include "support/check.h"

// Operation N writes value INPUTS + N. The last one is the body of one of the others.
enum { INPUTS = 3, OPS = 10, VALUES = INPUTS + OPS + 1 };

typedef struct sample {
    tsw_op ops[OPS + 1];
    uint32_t reads[OPS + 1][2], writes[OPS + 1], body, caller, result;
    tsw_flow flows[OPS];
    tsw_subgraph subgraphs[2];
    tsw_graph graph;
} sample;

static void make_sample(sample *s, uint64_t seed) {
    static const tsw_flow flows[] = {TSW_FLOW_OPAQUE,  TSW_FLOW_SHAPE,  TSW_FLOW_ORDERED,
                                     TSW_FLOW_ORDERED, TSW_FLOW_KERNEL, TSW_FLOW_KERNEL,
                                     TSW_FLOW_KERNEL,  TSW_FLOW_KERNEL};
    *s = (sample){.body = 1, .caller = (uint32_t)(tsw_random(&seed) % OPS)};
    for (uint32_t op = 0; op <= OPS; op++) {
        uint32_t known = INPUTS + (op < OPS ? op : s->caller);
        s->reads[op][0] = (uint32_t)(tsw_random(&seed) % known);
        s->reads[op][1] = tsw_random(&seed) % 4 ? known - 1 : TSW_NO_ID;
        s->writes[op] = INPUTS + op;
        s->ops[op] = (tsw_op){.inputs = {s->reads[op], 2}, .outputs = {&s->writes[op], 1}};
        if (op < OPS) s->flows[op] = flows[tsw_random(&seed) % TSW_LENGTH(flows)];
    }
    s->ops[s->caller].subgraphs = (tsw_ids){&s->body, 1};
    s->flows[s->caller] = TSW_FLOW_OPAQUE;
    s->result = (uint32_t)(tsw_random(&seed) % (INPUTS + OPS));
    s->subgraphs[0] = (tsw_subgraph){.op_count = OPS, .outputs = {&s->result, 1}};
    s->subgraphs[1] = (tsw_subgraph){.first_op = OPS, .op_count = 1};
    s->graph = (tsw_graph){NULL, s->ops, s->subgraphs, VALUES, OPS + 1, 2};
}

static bool reads_input(const sample *s, uint32_t op, uint32_t input);

static bool may_be(const sample *s, uint32_t value, uint32_t input) {
    if (value < INPUTS || value == TSW_NO_ID) return value == input;
    return s->flows[value - INPUTS] != TSW_FLOW_KERNEL && reads_input(s, value - INPUTS, input);
}

static bool reads_input(const sample *s, uint32_t op, uint32_t input) {
    if (op < OPS && s->flows[op] == TSW_FLOW_SHAPE) return false;
    return may_be(s, s->reads[op][0], input) || may_be(s, s->reads[op][1], input) ||
           (op == s->caller && reads_input(s, OPS, input));
}

static bool waits_for(const sample *s, uint32_t later, uint32_t earlier) {
    if (s->flows[later] == TSW_FLOW_OPAQUE || s->flows[later] == TSW_FLOW_SHAPE) return false;
    for (int i = 0; i < 2; i++) {
        uint32_t writer = s->reads[later][i] - INPUTS;
        if (writer < OPS && (writer == earlier || waits_for(s, writer, earlier))) return true;
    }
    return false;
}

static const uint32_t values[INPUTS] = {0, 1, 2}, writers[INPUTS] = {OPS - 1, OPS - 2, OPS - 4};

TEST(it_agrees_with_following_every_path) {
    int dead_count = 0, trials = 3000;
    for (int seed = 0; seed < trials; seed++) {
        sample s;
        tsw_error error;
        uint64_t masks[INPUTS];
        make_sample(&s, (uint64_t)seed);
        assert_ok(tsw_dependence_find_dead(&s.graph, s.flows, values, writers, INPUTS, NULL, masks,
                                           &error));
        for (uint32_t v = 0; v < INPUTS; v++) {
            for (uint32_t w = 0; w < INPUTS; w++) {
                bool dead = !may_be(&s, s.result, v);
                for (uint32_t op = 0; op < OPS; op++)
                    dead &= !reads_input(&s, op, v) || waits_for(&s, writers[w], op);
                assert_int_equal(masks[v] >> w & 1, dead);
                dead_count += dead;
            }
        }
    }
    assert_true(dead_count > trials && dead_count < 8 * trials);
}

static tsw_status analyse(const tsw_allocator *allocator, void *context) {
    const sample *s = context;
    uint64_t masks[INPUTS];
    return tsw_dependence_find_dead(&s->graph, s->flows, values, writers, INPUTS, allocator, masks,
                                    NULL);
}

TEST(it_fails_cleanly) {
    sample s;
    tsw_error error;
    make_sample(&s, 1);
    fail_each_allocation(analyse, &s);
    assert_fails(
        tsw_dependence_find_dead(&s.graph, s.flows, values, writers, 65, NULL, NULL, &error),
        TSW_ERR_LIMIT, "64");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_with_following_every_path),
        cmocka_unit_test(it_fails_cleanly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
