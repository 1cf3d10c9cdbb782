// Times symbolic plans, permuting copies and schedules for bench_builder.py: a JSON object a line.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/arith.h"
#include "tenstow/schedule.h"

static tsw_error error;

static void must(tsw_status status) {
    if (!status) return;
    (void)fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static void *zeroed(size_t count, size_t bytes) {
    void *block = calloc(count, bytes);
    if (!block) exit(1);
    return block;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

// Lowers `best` to the seconds that the statement takes, at the best of `repeats` tries.
#define TIME(best, repeats, ...)                                                                   \
    for (int try_ = 0; try_ < (repeats); try_++) {                                                 \
        double start_ = now();                                                                     \
        __VA_ARGS__;                                                                               \
        (best) = fmin(best, now() - start_);                                                       \
    }

enum { MOST_BUFFERS = 1024, SHAPES = 100, NONE = -1 };

// Buffer i is the result of operation i, and tensor i of the registry.
typedef struct network {
    tsw_registry *registry;
    tsw_buffer buffers[MOST_BUFFERS];
    uint32_t tensors[MOST_BUFFERS];
    tsw_problem problem;
    bool shares;
} network;

// `dims` is a list such as "B,S,768".
static int op(network *n, const char *dims, int a, int b) {
    int id = (int)n->problem.buffer_count++;
    char name[16], text[64];
    (void)snprintf(name, sizeof name, "t%d", id);
    (void)snprintf(text, sizeof text, "%s", dims);
    tsw_spec spec = {.name = name, .dtype = TSW_F32};
    for (char *dim = strtok(text, ","); dim; dim = strtok(NULL, ","))
        spec.dims[spec.rank++] =
            *dim <= '9' ? (tsw_dim){strtol(dim, NULL, 10), NULL} : (tsw_dim){0, dim};
    must(tsw_registry_add(n->registry, &spec, &n->tensors[id], &error));
    n->buffers[id] = (tsw_buffer){.lower = id, .upper = id + 1};
    if (a != NONE) n->buffers[a].upper = id + 1;
    if (b != NONE) n->buffers[b].upper = id + 1;
    return id;
}

// An elementwise operation that may overwrite `a`.
static int over(network *n, const char *dims, int a, int b) {
    int id = op(n, dims, a, b);
    if (!n->shares) return id;
    n->buffers[id].placement = TSW_PLACE_INSIDE;
    n->buffers[id].parent = n->buffers[a].placement ? n->buffers[a].parent : (uint32_t)a;
    return id;
}

static void add_symbol(network *n, const char *name, int64_t min, int64_t max) {
    must(tsw_registry_add_symbol(n->registry, name, min, max, NULL, &error));
}

// BERT-base.
static void make_encoder(network *n) {
    const char *hidden = "B,S,768", *heads = "B,12,S,64", *scores = "B,12,S,S", *wide = "B,S,3072";
    add_symbol(n, "B", 1, 64);
    add_symbol(n, "S", 1, 512);
    int mask = op(n, "B,1,1,S", NONE, NONE), x = op(n, hidden, op(n, "B,S", NONE, NONE), NONE);
    for (int layer = 0; layer < 12; layer++) {
        int q = op(n, heads, op(n, hidden, x, NONE), NONE);
        int k = op(n, heads, op(n, hidden, x, NONE), NONE);
        int v = op(n, heads, op(n, hidden, x, NONE), NONE);
        int y = over(n, scores, over(n, scores, op(n, scores, q, k), mask), NONE);
        y = op(n, hidden, op(n, hidden, op(n, heads, y, v), NONE), NONE);
        x = op(n, hidden, over(n, hidden, y, x), NONE);
        y = op(n, hidden, over(n, wide, op(n, wide, x, NONE), NONE), NONE);
        x = op(n, hidden, over(n, hidden, y, x), NONE);
    }
    op(n, "B,768", x, NONE);
}

// Llama 3 8B, with P earlier positions in a cache that is outside the arena.
static void make_decoder(network *n) {
    const char *hidden = "B,S,4096", *scores = "B,32,S,P + S", *wide = "B,S,14336";
    const char *small = "B,8,S,128", *repeated = "B,32,P + S,128";
    add_symbol(n, "B", 1, 64);
    add_symbol(n, "S", 1, 4096);
    add_symbol(n, "P", 0, 131072);
    int mask = op(n, "B,1,S,P + S", NONE, NONE), angles = op(n, "B,S,128", NONE, NONE);
    int x = op(n, hidden, NONE, NONE);
    for (int layer = 0; layer < 32; layer++) {
        int normal = op(n, hidden, x, NONE);
        int q = op(n, hidden, normal, NONE), k = op(n, small, normal, NONE);
        int v = op(n, small, normal, NONE);
        q = op(n, "B,32,S,128", q, angles);
        k = op(n, repeated, op(n, small, k, angles), NONE);
        v = op(n, repeated, v, NONE);
        int y = over(n, scores, over(n, scores, op(n, scores, q, k), mask), NONE);
        y = op(n, hidden, op(n, hidden, op(n, "B,32,S,128", y, v), NONE), NONE);
        x = over(n, hidden, x, y);
        normal = op(n, hidden, x, NONE);
        int gate = over(n, wide, op(n, wide, normal, NONE), NONE), up = op(n, wide, normal, NONE);
        x = over(n, hidden, x, op(n, hidden, over(n, wide, gate, up), NONE));
    }
    op(n, "B,128256", op(n, "B,4096", x, NONE), NONE);
}

// Uniform in the values, or in their logarithms.
static void draw(const network *n, bool logarithmic, uint64_t *state, int64_t *values) {
    for (uint32_t i = 0; i < tsw_registry_symbol_count(n->registry); i++) {
        tsw_symbol symbol = tsw_registry_symbol(n->registry, i);
        double at = (double)(tsw_random(state) >> 11) * 0x1p-53;
        double count = (double)(symbol.max - symbol.min + 1);
        values[i] = symbol.min + (int64_t)(logarithmic ? pow(count + 1, at) - 1 : at * count);
    }
}

// Planning afresh is given its sizes for free, while a resolve evaluates them.
static void time_shapes(network *n, tsw_symbolic *plan, bool logarithmic) {
    const tsw_strategy strategies[] = {TSW_STRATEGY_FIRST_FIT, TSW_STRATEGY_WIC,
                                       TSW_STRATEGY_QUICK};
    double resolve = 0, afresh[3] = {0}, excess = 0, worst = 0, afresh_excess[3] = {0};
    uint64_t state = 2024, arena = 0, bound = 0;
    for (int shape = 0; shape < SHAPES; shape++) {
        int64_t values[3];
        draw(n, logarithmic, &state, values);
        double best = INFINITY;
        TIME(best, 3, must(tsw_symbolic_resolve(plan, values, &arena, &error)));
        resolve += best;
        for (uint32_t i = 0; i < n->problem.buffer_count; i++)
            must(tsw_shape_bytes(tsw_symbolic_shape(plan, i), TSW_F32, &n->buffers[i].size_bytes,
                                 &error));
        must(
            tsw_problem_verify(&n->problem, tsw_symbolic_offsets(plan), arena, NULL, NULL, &error));
        must(tsw_problem_lower_bound(&n->problem, NULL, &bound, NULL, &error));
        excess += (double)arena / (double)bound - 1;
        worst = fmax(worst, (double)arena / (double)bound - 1);
        for (int i = 0; i < 3; i++) {
            tsw_plan *fresh = NULL;
            tsw_plan_options options = {.strategy = strategies[i]};
            best = INFINITY;
            TIME(best, 3, tsw_plan_destroy(fresh);
                 must(tsw_plan_create(&n->problem, &options, &fresh, &error)));
            afresh[i] += best;
            afresh_excess[i] += (double)tsw_plan_arena_bytes(fresh) / (double)bound - 1;
            tsw_plan_destroy(fresh);
        }
    }
    int fastest = afresh[1] < afresh[0];
    if (afresh[2] < afresh[fastest]) fastest = 2;
    printf("\"resolve\":%g,\"excess\":%g,\"worst\":%g,\"afresh\":%g,\"afresh_excess\":%g}\n",
           resolve / SHAPES, excess / SHAPES, worst, afresh[fastest] / SHAPES,
           afresh_excess[fastest] / SHAPES);
}

static void time_symbolic(bool decoder, bool shares) {
    static network n;
    n = (network){.problem = {.buffers = n.buffers, .alignment = 64}, .shares = shares};
    must(tsw_registry_create(NULL, &n.registry, &error));
    (decoder ? make_decoder : make_encoder)(&n);
    tsw_symbolic *plan = NULL;
    double create = INFINITY, range = INFINITY, largest = INFINITY;
    uint64_t bytes;
    int64_t value;
    TIME(create, 1,
         must(tsw_symbolic_create(&n.problem, n.registry, n.tensors, NULL, &plan, &error)));
    TIME(range, 3, must(tsw_symbolic_max_bytes(plan, NULL, &bytes, NULL, &error)));
    TIME(
        largest, 3,
        must(tsw_symbolic_largest_value(plan, (int64_t[]){8, 0, 100}, 1, 1 << 26, &value, &error)));
    for (int logarithmic = 0; logarithmic < 2; logarithmic++) {
        printf("{\"layout\":\"%s%s\",\"shapes\":\"%s\",\"buffers\":%u,\"create\":%g,\"range\":%g,"
               "\"largest\":%g,",
               decoder ? "decoder" : "encoder", shares ? ", in place" : "",
               logarithmic ? "log-uniform" : "uniform", n.problem.buffer_count, create, range,
               largest);
        time_shapes(&n, plan, logarithmic);
    }
    tsw_symbolic_destroy(plan);
    tsw_registry_destroy(n.registry);
}

// Each round times memcpy and the permutation in turn, so both meet the same machine.
static void time_permutation(tsw_dtype dtype, int64_t channels, tsw_layout from_layout) {
    int64_t element = tsw_dtype_bits(dtype) / 8, pixels = (16 << 20) / element / channels;
    tsw_shape shape = TSW_SHAPE(1, 64, pixels / 64, channels);
    tsw_tensor from, to;
    tsw_layout_permute_shape(&shape, TSW_LAYOUT_NHWC, from_layout);
    must(tsw_tensor_allocate(&from, "from", dtype, shape, NULL, &error));
    tsw_layout_permute_shape(&shape, from_layout, !from_layout);
    must(tsw_tensor_allocate(&to, "to", dtype, shape, NULL, &error));
    void *source = tsw_span_address(from.storage), *target = tsw_span_address(to.storage);
    memset(source, 1, from.storage.bytes);
    double plain = INFINITY, ours = INFINITY;
    for (int round = 0; round < 10; round++) {
        TIME(plain, 3, memcpy(target, source, from.storage.bytes));
        TIME(ours, 3, must(tsw_layout_copy(&to, !from_layout, &from, from_layout, &error)));
    }
    printf("{\"element\":%d,\"shape\":%s,\"to_planes\":%d,\"memcpy\":%g,\"ours\":%g}\n",
           (int)element, tsw_shape_format(&from.shape).text, !from_layout, plain, ours);
    tsw_tensor_release(&from);
    tsw_tensor_release(&to);
}

typedef struct chain {
    tsw_schedule *schedule;
    bool dynamic;
} chain;

static tsw_status resize_only(void *context, uint32_t index,
                              __attribute__((unused)) const tsw_backend *backend, tsw_error *out) {
    chain *c = context;
    if (!c->dynamic) return TSW_OK;
    return tsw_schedule_resize(c->schedule, index + 2, TSW_SHAPE(64 + index * 37 % 1000), out);
}

// Operation i reads values i and i + 1, and writes value i + 2.
static void time_schedule(uint32_t count, bool dynamic) {
    tsw_value *values = zeroed(count + 2, sizeof *values);
    tsw_op *ops = zeroed(count, sizeof *ops);
    uint32_t *ids = zeroed(count + 2, sizeof *ids);
    for (uint32_t i = 0; i < count + 2; i++) {
        ids[i] = i;
        values[i].spec = tsw_spec_make(
            "t", TSW_F32, TSW_SHAPE(dynamic && i > 1 ? TSW_ANY : 64 * (int64_t)(1 + i / 3 % 5)));
        if (i < count)
            ops[i] = (tsw_op){.kind = i % 3, .inputs = {ids + i, 2}, .outputs = {ids + i + 2, 1}};
    }
    tsw_subgraph main = {0, count, {ids, 2}, {ids + count + 1, 1}};
    tsw_graph graph = {values, ops, &main, count + 2, count, 1};
    chain c = {NULL, dynamic};
    double create = INFINITY, run = INFINITY;
    TIME(create, 2, tsw_schedule_destroy(c.schedule);
         must(tsw_schedule_create(&graph, NULL, &c.schedule, &error)));
    TIME(run, 5, must(tsw_schedule_run(c.schedule, resize_only, &c, &error)));
    printf("{\"operations\":%u,\"dynamic\":%d,\"create\":%g,\"run\":%g}\n", count, dynamic, create,
           run);
    tsw_schedule_destroy(c.schedule);
    free(values);
    free(ops);
    free(ids);
}

int main(int argc, char **argv) {
    const char *part = argc == 2 ? argv[1] : "";
    if (!strcmp(part, "symbolic")) {
        for (int i = 0; i < 4; i++) time_symbolic(i / 2, i % 2);
    } else if (!strcmp(part, "permute")) {
        const tsw_dtype dtypes[] = {TSW_U8, TSW_F16, TSW_F32};
        const int64_t channels[] = {3, 16, 64, 256};
        for (int i = 0; i < 24; i++) time_permutation(dtypes[i / 8], channels[i / 2 % 4], i % 2);
    } else if (!strcmp(part, "schedule")) {
        for (uint32_t count = 10; count <= 100000; count *= 10)
            for (int dynamic = 0; dynamic < 2; dynamic++) time_schedule(count, dynamic);
    } else {
        (void)fprintf(stderr, "usage: bench_builder symbolic|permute|schedule\n");
        return 2;
    }
    return 0;
}
